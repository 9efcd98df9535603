"""A copy of a model on which onnxruntime's CPU provider gives what float16 and bfloat16 mean.

The provider has almost no kernels for either. It refuses bfloat16. Around a float16 node it puts Casts of its own, and
then drops each that meets another Cast, so that whole chains run in float32 and nothing in them overflows. It does keep
a narrowing Cast of the model's that only the model's nodes read. So here every such node gets its Casts beforehand.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from graphkit import infer
from graphkit.formats.onnx import to_proto
from graphkit.infer.analysis import Analysis, per_analysis
from graphkit.ir import Document, DocumentEdit, Fact, Namespace, Node, Patch, apply_patches, dtypes
from graphkit.messages import percentage
from graphkit.ops.schema import FormalParameter, Signature
from graphkit.ops.traits import MAY_BE_RANDOM, SELECTING, SHAPE_READERS, is_random
from graphkit.ops.versions import refused_type
from graphkit.runtime.backends import onnxruntime
from graphkit.runtime.base import Failure, Feeds, Runtime
from graphkit.runtime.instrumenting import Instrumented, LoadedModel, read_structure
from graphkit.runtime.kernels import has_exact_kernel, plain_message
from graphkit.runtime.schemas import signature
from graphkit.runtime.staging import DEFAULT_TIMEOUT, staged

NARROW = frozenset({"float16", "bfloat16"})
HIDES_A_FAULT = "onnxruntime's CPU provider hides a fault"

_Types: TypeAlias = tuple[str | None, ...]
# By position, the dtype to cast an operand or a result to; None passes it through an Identity instead.
_Casts: TypeAlias = Mapping[int, str | None]

_FLOAT32 = dtypes.to_onnx("float32")
NARROW_CODES = tuple(map(dtypes.to_onnx, NARROW))
DTYPE_ATTRIBUTES = ("dtype", "output_dtype", "output_datatype", "type")
# These compute nothing, and widening a whole table to pick a few rows would be slow.
_MOVING = SELECTING | SHAPE_READERS | {"Concat", "GatherElements", "GatherND"}
_TYPE_IS_MEANING = frozenset({"BitCast", "Constant", "ConstantOfShape"})
_FIRST_OPSET_TO_CAST = {"float16": 6, "bfloat16": 13}
# Sound rounding moves the outputs of deep models by up to about 1%.
_HIDDEN_ERROR = 0.02


@per_analysis
def narrow_dtypes(analysis: Analysis) -> frozenset[str]:
    """Which of float16 and bfloat16 the model's values have."""
    return NARROW.intersection(fact.dtype for fact in analysis.facts.values())


@per_analysis
def exactly_rounded(analysis: Analysis) -> Document:
    """Each node computes in float32 and its results are rounded. Run it with the runtime's optimisations off.

    Every value keeps its name and dtype. The Cast that now writes it has the uid of the node that did, as that node
    still has. A node whose types break its schema is left alone, so that the runtime refuses it as before.
    """
    document = analysis.document
    if not document.is_onnx or not narrow_dtypes(analysis):
        return document
    names = Namespace.of(document)
    nodes = {node: found for node in analysis.wiring.nodes() if (found := _rounded(analysis, node, names))}
    if not nodes:
        return document
    opset = _cast_opset(document)
    imports = DocumentEdit({"": opset}, {(one, ""): opset for one in document.functions if "" not in one.opsets})
    return apply_patches(document, [Patch.replace_all(nodes), imports.patch()])


def _cast_opset(document: Document) -> int:
    """A model of contrib operators alone may import no opset of ONNX's."""
    imports = (document.opsets, *(function.opsets for function in document.functions))
    return next((opsets[""] for opsets in imports if "" in opsets), max(_FIRST_OPSET_TO_CAST.values()))


def _rounded(analysis: Analysis, node: Node, names: Namespace) -> list[Node]:
    """What takes the node's place; nothing if it can stay."""
    wiring, inputs, outputs = analysis.wiring, analysis.inputs(node), analysis.outputs(node)
    facts = [fact for name, fact in zip((*node.inputs, *node.outputs), (*inputs, *outputs), strict=True) if name]
    if not any(fact.dtype is None or fact.dtype in NARROW for fact in facts) or any(fact.container for fact in facts):
        return []
    opset = wiring.opset(node)
    defined = None if node in wiring.children or wiring.callee(node) else signature(node.domain, node.op, opset)
    if defined is None or opset is None or refused_type(defined, inputs, outputs):
        return []
    bound = defined.bind(inputs)
    given, results = (
        _types(node.inputs, inputs, defined.input, bound),
        _types(node.outputs, outputs, defined.output, bound),
    )
    if any(_cast_opset(analysis.document) < _FIRST_OPSET_TO_CAST.get(name or "", 0) for name in (*given, *results)):
        return []
    before, after = _casts(defined, opset, given, results)
    return _wrapped(node, before, after, names) if before or after else []


def _types(
    names: tuple[str, ...], facts: list[Fact], formal_at: Callable[[int], FormalParameter | None], bound: dict[str, str]
) -> _Types:
    """Empty for what is left out. An unknown dtype is that of an operand which it must agree with, if any."""
    formals = map(formal_at, range(len(names)))
    return tuple(
        name and (fact.dtype or (bound.get(formal.variable) if formal else None))
        for name, fact, formal in zip(names, facts, formals, strict=True)
    )


@lru_cache(maxsize=4096)
def _casts(defined: Signature, opset: int, given: _Types, results: _Types) -> tuple[_Casts, _Casts]:
    """For the operands and for the results."""
    op = "" if defined.domain else defined.op
    if op in ("Cast", "CastLike"):
        # The runtime would merge a narrowing Cast with a following one to a byte, and so skip the rounding.
        return {0: "float32"} if given and given[0] in NARROW and not any(map(dtypes.is_float, results)) else {}, {}
    is_native = has_exact_kernel(defined, opset, *([name or None for name in side] for side in (given, results)))
    if op in _TYPE_IS_MEANING or (is_native and (defined.domain or op in _MOVING) and NARROW.intersection(given)):
        return {}, {}
    before, after = dict(_detours(given, defined.input)), dict(_detours(results, defined.output))
    return {position: dtype and "float32" for position, dtype in before.items()}, after


def _detours(types: _Types, formal_at: Callable[[int], FormalParameter | None]) -> Iterator[tuple[int, str | None]]:
    """The narrow ones that may be float32 instead, and the unknown ones that may be float16.

    Between two Identities, which do have float16 kernels, the runtime has to store a value in its own type.
    """
    for position, dtype in enumerate(types):
        formal = formal_at(position)
        if formal and {"float32", dtype or "float16"} <= formal.allowed and (dtype is None or dtype in NARROW):
            yield position, dtype


def _wrapped(node: Node, before: _Casts, after: _Casts, names: Namespace) -> list[Node]:
    def link(source: str, result: str, dtype: str | None) -> Node:
        return Node.of("Cast" if dtype else "Identity", [source], [result], to=dtype and dtypes.to_onnx(dtype))

    def renamed(own: tuple[str, ...], casts: _Casts, suffix: str) -> tuple[str, ...]:
        return tuple(names.fresh(f"{name} {suffix}") if at in casts else name for at, name in enumerate(own))

    inner = replace(
        node, inputs=renamed(node.inputs, before, "widened"), outputs=renamed(node.outputs, after, "unrounded")
    )
    if after:
        inner = inner.with_attrs(**{name: _FLOAT32 for name in DTYPE_ATTRIBUTES if node.attr(name) in NARROW_CODES})
    return [
        *(link(node.inputs[at], inner.inputs[at], dtype) for at, dtype in before.items()),
        inner,
        *(replace(link(inner.outputs[at], node.outputs[at], dtype), uid=node.uid) for at, dtype in after.items()),
    ]


def _open_rounded(path: Path, optimize: bool) -> LoadedModel:
    rounded = path.with_name("rounded.onnx")  # Beside the original, where its external data is found.
    rounded.write_bytes(to_proto(exactly_rounded(infer.analyze(read_structure(path)))).SerializeToString())
    return onnxruntime.open_model(rounded, optimize)


# Runs a staged model exactly rounded. Probes go by the rows of the model as it was staged.
ROUNDING_RUNTIME = Runtime(onnxruntime.RUNTIME.name, Instrumented(_open_rounded, plain_message))


def plain_runtime_caveat(
    analysis: Analysis, feeds: Feeds, outputs: Mapping[str, Any], timeout: float = DEFAULT_TIMEOUT
) -> str:
    """A sentence if onnxruntime refuses the model as it is, or gives much else than these exactly rounded outputs."""
    if exactly_rounded(analysis) is analysis.document:
        return ""
    with staged(analysis.document) as model:
        (plain,) = model.run([feeds], timeout=timeout)
    if isinstance(plain, Failure):
        refusal = f"onnxruntime's CPU provider cannot run this model as it is: {plain.message.rstrip('.')}."
        return "" if plain.stage == "limit" else refusal
    if any(is_random(node, analysis.inputs(node)) for node in analysis.wiring.nodes() if node.op in MAY_BE_RANDOM):
        return ""
    names = (port.name for port in analysis.document.graph.outputs)
    faults = (hidden_fault(name, outputs.get(name), loose) for name, loose in zip(names, plain.outputs, strict=True))
    return next((f"{fault}." for fault in faults if fault), "")


def hidden_fault(name: str, exact: Any, loose: Any, model: str = "the model") -> str:
    """Words for an output that is much else with every value rounded than in the plain runtime."""
    how = difference(exact, loose)
    return how and (
        f"{HIDES_A_FAULT} of {model} by computing float16 in float32: with every value rounded, {name!r} {how}"
    )


def difference(exact: Any, loose: Any) -> str:
    """How the exactly rounded floats are off, if by more than sound rounding moves them."""
    if not (isinstance(exact, np.ndarray) and isinstance(loose, np.ndarray) and dtypes.is_float(exact.dtype.name)):
        return ""
    if exact.shape != loose.shape:
        return ""
    finite = np.isfinite(loose)
    got, want = exact[finite].astype(np.float64), loose[finite].astype(np.float64)
    if count := np.count_nonzero(~np.isfinite(got)):
        return f"has NaN or infinity in {count:,} of {exact.size:,} elements"
    error, size = float(np.linalg.norm(got - want)), float(np.linalg.norm(want))
    return f"is {percentage(error / size)} off" if size and error > _HIDDEN_ERROR * size else ""
