"""Whether the runtime can run a well-typed node, and in which other types it could."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, TypeAlias

import onnx

from graphkit.formats.onnx import from_proto
from graphkit.ir import Attribute, Document, Fact, Graph, Node, ValueInfo, dtypes
from graphkit.ops.schema import Signature
from graphkit.ops.versions import newest_opset
from graphkit.repairs.dtypes.constraints import CastPlan, TypeGroup, Types, check_types
from graphkit.repairs.dtypes.promotion import FLOATS, INTEGERS, NUMERIC, holds, wider_types
from graphkit.rewrite.opsets.expansion import onnx_function
from graphkit.runtime import kernels
from graphkit.runtime.schemas import signature

# Tells whether the runtime has kernels for a whole document: the expansion of an operator.
RunsWhole: TypeAlias = Callable[[Document], bool]

FIRST_OPSET_WITH_KERNELS = 7
_MAX_RETYPED_GROUPS = 4
# Their bodies fix their types, or the width of the type is their meaning.
_NEVER_RETYPED = frozenset({"If", "Loop", "Scan", "BitCast", "CastLike"})


@dataclass(frozen=True, slots=True)
class KernelQuery:
    """All that decides whether a node can run. A left-out operand is in `absent`."""

    defined: Signature
    opset: int
    given: Types
    results: Types
    absent: tuple[int, ...] = ()
    attributes: tuple[Attribute, ...] = ()


@lru_cache(maxsize=16384)
def has_kernel(defined: Signature, opset: int, given: Types, results: Types) -> bool:
    """Also true where the runtime casts float16 to float32 by itself, and where it cannot be told."""
    newest = kernels.max_opset(defined.domain)
    if (defined.domain, defined.op) == ("", "Constant") or (newest is not None and opset > newest):
        return True
    if kernels.has_exact_kernel(defined, opset, given, results):
        return True
    if "float16" not in given:
        return False
    given, results = (tuple("float32" if one == "float16" else one for one in side) for side in (given, results))
    return kernels.has_exact_kernel(defined, opset, given, results)


def _can_run(query: KernelQuery, runs_whole: RunsWhole) -> bool | None:
    """None where the runtime would expand the operator, but into what cannot be told."""
    defined = query.defined
    if has_kernel(defined, query.opset, query.given, query.results):
        return True
    if defined.schema is None and not defined.domain and defined.since > newest_opset():
        return None  # Only a newer onnx could show its function.
    if defined.schema is None:
        # The runtime does not show which of its own operators it can expand; these are the ones that it does.
        return defined.op == "QuickGelu" or (defined.op in ("Gelu", "FastGelu") and "float64" not in query.given)
    versions = [*defined.schema.function_opset_versions, *defined.schema.context_dependent_function_opset_versions]
    version = max((one for one in versions if one <= query.opset), default=None)
    if version is None or kernels.runtime_schema(defined.domain, defined.op, query.opset) is None:
        return False
    expansion = _expansion(query, defined.schema, version)
    if expansion is None:
        return None
    # A fixed body is used only while none of its operators has changed since the opset that it was written for.
    ops = {node.op for node in expansion.functions[0].body.nodes}
    is_current = all(one is None or one.since <= version for one in (signature("", op, query.opset) for op in ops))
    return (is_current or version not in defined.schema.function_opset_versions) and runs_whole(expansion)


def _expansion(query: KernelQuery, schema: Any, version: int) -> Document | None:
    """A model that calls the operator's function body; None where that cannot be built."""
    inputs = ["" if position in query.absent else f"x{position}" for position in range(len(query.given))]
    ports = tuple(ValueInfo(name, Fact(dtype)) for name, dtype in zip(inputs, query.given, strict=True) if name)
    if any(port.type.dtype not in dtypes.ALL for port in ports) or any(a.graphs or a.ref for a in query.attributes):
        return None
    call = Node(schema.name, tuple(inputs), tuple(f"y{at}" for at in range(len(query.results))), query.attributes)
    if (proto := onnx_function(schema, version, call, map(Fact, query.given))) is None:
        return None
    proto.attribute_proto.extend(one.default_value for one in schema.attributes.values() if one.default_value.name)
    (function,), opsets = from_proto(onnx.ModelProto(functions=[proto])).functions, {"": query.opset}
    function = replace(function, name=schema.name, domain="expansion", opsets=opsets)
    graph = Graph((replace(call, domain="expansion"),), ports)
    return Document(graph, opsets=opsets, ir_version=onnx.IR_VERSION, functions=(function,))


@lru_cache(maxsize=1024)
def plan_kernel_casts(query: KernelQuery, runs_whole: RunsWhole) -> CastPlan | None:
    """For a query that `has_kernel` turned down; None if the runtime can expand it instead. Its node is a blank."""
    if _can_run(query, runs_whole) is not False:
        return None
    defined, blank = query.defined, Node(query.defined.op, (), ())
    groups = check_types(defined, query.given, len(query.results)).groups
    firsts = (query.given[group.inputs[0]] if group.inputs else query.results[group.outputs[0]] for group in groups)
    current = {group: dtype for group, dtype in zip(groups, firsts, strict=True) if dtype}
    for changes in _retypings(defined, current):
        casts = {position: dtype for group, dtype in changes.items() for position in group.inputs}
        written = {position: dtype for group, dtype in changes.items() for position in group.outputs}
        given = tuple(itertools.starmap(casts.get, enumerate(query.given)))
        results = tuple(itertools.starmap(written.get, enumerate(query.results)))
        if _can_run(replace(query, given=given, results=results), runs_whole):
            return CastPlan(
                "kernel",
                blank,
                next(iter(changes)),
                tuple(dict.fromkeys(current[group] for group in changes)),
                casts=tuple(casts.items()),
                restores=tuple((position, current[group]) for group in changes for position in group.outputs),
                dtype_attribute=next((dtype for group, dtype in changes.items() if not group.inputs), ""),
                rounds=defined.op != "NonZero" and any(_truncates(current[one], changes[one]) for one in changes),
            )
    group = next(iter(current), None) or TypeGroup((*defined.inputs, *defined.outputs)[0], (), ())
    found = tuple(dict.fromkeys(current.values()))
    return CastPlan("kernel", blank, group, found, opset=_last_opset_that_runs(query, runs_whole))


def _last_opset_that_runs(query: KernelQuery, runs_whole: RunsWhole) -> int:
    """The runtime's kernels can lag behind an operator's newest definition. 0 if no earlier one has any."""
    for opset in range(query.opset - 1, FIRST_OPSET_WITH_KERNELS - 1, -1) if not query.defined.domain else ():
        earlier = signature("", query.defined.op, opset)
        if earlier and _can_run(replace(query, defined=earlier, opset=opset), runs_whole):
            return opset
    return 0


def _truncates(dtype: str, computed: str) -> bool:
    """Floats may round, and float64 holds integers up to 2**53; anything less could corrupt an ordinary integer."""
    return dtype in INTEGERS and not holds(computed, dtype) and computed != "float64"


def _retypings(defined: Signature, current: dict[TypeGroup, str]) -> Iterator[dict[TypeGroup, str]]:
    """Other types for the groups: exact ones first, then those that keep equal types equal, then the fewest."""
    options = {group: [old, *new] for group, old in current.items() if (new := _compute_dtypes(defined, group, old))}
    groups = list(options)[:_MAX_RETYPED_GROUPS]

    def cost(choice: tuple[str, ...]) -> tuple[int, ...]:
        moves = [(current[group], new) for group, new in zip(groups, choice, strict=True)]
        inexact, changed = sum(not holds(new, old) for old, new in moves), sum(old != new for old, new in moves)
        return sum(_truncates(*move) for move in moves), inexact, len(set(moves)), changed

    _unchanged, *choices = sorted(itertools.product(*(options[group] for group in groups)), key=cost)
    return ({group: new for group, new in zip(groups, one, strict=True) if new != current[group]} for one in choices)


def _compute_dtypes(defined: Signature, group: TypeGroup, dtype: str) -> list[str]:
    allowed = group.formal.allowed
    is_quantized = dtype not in FLOATS and allowed.isdisjoint({"float32", "int64", "uint64"})
    is_settable = group.inputs or "dtype" in defined.attributes
    if dtype not in NUMERIC or is_quantized or not is_settable or defined.op in _NEVER_RETYPED:
        return []
    inexact = ["float32"] if dtype in FLOATS else ["float64", "int64", "int32", "float32"]
    if defined.op == "NonZero":
        return ["bool"]  # A narrower float would turn tiny numbers into zeros.
    if defined.op == "OneHot" and not group.outputs:
        inexact = ["int64"]  # It casts its indices and its depth so itself.
    return [one for one in dict.fromkeys((*wider_types(dtype), *inexact)) if one != dtype and one in allowed]
