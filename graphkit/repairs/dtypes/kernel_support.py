"""Whether the runtime can run a well-typed node, and in which other types it could."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, TypeAlias

import onnx

from graphkit.formats.onnx import attribute_proto, from_proto, type_proto
from graphkit.ir import Attribute, Document, Fact, Node, dtypes
from graphkit.ops.schema import Signature, type_name
from graphkit.repairs.dtypes.constraints import CastPlan, TypeGroup, Types, check_types
from graphkit.repairs.dtypes.promotion import FLOATS, INTEGERS, NUMERIC, holds, wider_types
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
    if _matches(defined, opset, given, results):
        return True
    if "float16" not in given:
        return False
    given, results = (tuple("float32" if one == "float16" else one for one in side) for side in (given, results))
    return _matches(defined, opset, given, results)


def _matches(defined: Signature, opset: int, given: Types, results: Types) -> bool:
    bound: dict[str, str] = {}
    for formal_at, side in ((defined.input, given), (defined.output, results)):
        for position, name in enumerate(side):
            if name is not None and (formal := formal_at(position)):
                bound.setdefault(formal.variable, name)
                bound.setdefault(formal.name, name)
    return any(
        all(bound[key] in map(type_name, types) for key, types in kernel.types.items() if key in bound)
        for kernel in kernels.kernels(defined.domain, defined.op, opset)
    )


def _can_run(query: KernelQuery, runs_whole: RunsWhole) -> bool | None:
    """None where the runtime would expand the operator, but into what cannot be told."""
    defined = query.defined
    if has_kernel(defined, query.opset, query.given, query.results):
        return True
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
    known = [name for position, name in enumerate(query.given) if position not in query.absent]
    if not dtypes.ALL.issuperset(known) or any(attribute.graphs or attribute.ref for attribute in query.attributes):
        return None
    inputs = ["" if position in query.absent else f"x{position}" for position in range(len(query.given))]
    node = onnx.helper.make_node(schema.name, inputs, [f"y{position}" for position in range(len(query.results))])
    node.attribute.extend(map(attribute_proto, query.attributes))
    types = [type_proto(Fact(name)) for name in query.given]
    try:
        if version in schema.function_opset_versions:
            body = schema.get_function_with_opset_version(version)
        else:
            typed = [one.SerializeToString() for one in types]
            body = schema.get_context_dependent_function_with_opset_version(version, node.SerializeToString(), typed)
    except (RuntimeError, ValueError, onnx.defs.SchemaError, onnx.shape_inference.InferenceError):
        return None
    function = onnx.FunctionProto.FromString(body)
    function.name, function.domain, node.domain = schema.name, "expansion", "expansion"
    function.attribute_proto.extend(one.default_value for one in schema.attributes.values() if one.default_value.name)
    imports = [onnx.helper.make_opsetid("", query.opset)]
    del function.opset_import[:]
    function.opset_import.extend(imports)
    ports = [onnx.helper.make_value_info(name, one) for name, one in zip(inputs, types, strict=True) if name]
    graph = onnx.helper.make_graph([node], "expansion", ports, [])
    return from_proto(onnx.helper.make_model(graph, opset_imports=imports, functions=[function]))


@lru_cache(maxsize=1024)
def plan_kernel_casts(query: KernelQuery, runs_whole: RunsWhole) -> CastPlan | None:
    """For a query that `has_kernel` turned down; None if the runtime can expand it instead. Its node is a blank."""
    if _can_run(query, runs_whole) is not False:
        return None
    groups = [
        group for group in check_types(query.defined, query.given, len(query.results)).groups if _type(query, group)
    ]
    blank = Node(query.defined.op, (), ())
    for changes in _retypings(query, groups):
        given, results = list(query.given), list(query.results)
        for group, dtype in changes:
            for side, positions in ((given, group.inputs), (results, group.outputs)):
                for position in positions:
                    side[position] = dtype
        if _can_run(replace(query, given=tuple(given), results=tuple(results)), runs_whole):
            return CastPlan(
                "kernel",
                blank,
                changes[0][0],
                tuple(dict.fromkeys(_type(query, group) for group, _ in changes)),
                casts=tuple((position, dtype) for group, dtype in changes for position in group.inputs),
                restores=tuple((position, _type(query, group)) for group, _ in changes for position in group.outputs),
                dtype_attribute=next((dtype for group, dtype in changes if not group.inputs), ""),
                rounds=any(_truncates(_type(query, group), dtype) for group, dtype in changes)
                and query.defined.op != "NonZero",
            )
    defined = query.defined
    group = groups[0] if groups else TypeGroup((*defined.inputs, *defined.outputs)[0], (), ())
    found = tuple(dict.fromkeys(_type(query, one) for one in groups))
    return CastPlan("kernel", blank, group, found, opset=_last_opset_that_runs(query, runs_whole))


def _last_opset_that_runs(query: KernelQuery, runs_whole: RunsWhole) -> int:
    """The runtime's kernels can lag behind an operator's newest definition. 0 if no earlier one has any."""
    for opset in range(query.opset - 1, FIRST_OPSET_WITH_KERNELS - 1, -1) if not query.defined.domain else ():
        earlier = signature("", query.defined.op, opset)
        if earlier and _can_run(replace(query, defined=earlier, opset=opset), runs_whole):
            return opset
    return 0


def _type(query: KernelQuery, group: TypeGroup) -> str:
    return (query.given[group.inputs[0]] if group.inputs else query.results[group.outputs[0]]) or ""


def _truncates(dtype: str, computed: str) -> bool:
    """Floats may round, and float64 holds integers up to 2**53; anything less could corrupt an ordinary integer."""
    return dtype in INTEGERS and not holds(computed, dtype) and computed != "float64"


def _retypings(query: KernelQuery, groups: list[TypeGroup]) -> Iterator[list[tuple[TypeGroup, str]]]:
    """Other types for the groups: exact ones first, then those that keep equal types equal, then the fewest."""
    options = [(group, choices) for group in groups if (choices := _compute_dtypes(query, group))][:_MAX_RETYPED_GROUPS]
    ranked = []
    for choice in itertools.product(*([None, *choices] for _, choices in options)):
        changes = [(group, dtype) for (group, _), dtype in zip(options, choice, strict=True) if dtype]
        pairs = [(_type(query, group), dtype) for group, dtype in changes]
        moves = {(_type(query, group), dtype) for (group, _), dtype in zip(options, choice, strict=True)}
        inexact = sum(not holds(new, old) for old, new in pairs)
        cost = sum(_truncates(*pair) for pair in pairs), inexact, len(moves), len(pairs)
        if changes:
            ranked.append((cost, changes))
    return (changes for _, changes in sorted(ranked, key=lambda entry: entry[0]))


def _compute_dtypes(query: KernelQuery, group: TypeGroup) -> list[str]:
    dtype, allowed = _type(query, group), group.formal.allowed
    is_quantized = dtype not in FLOATS and allowed.isdisjoint({"float32", "int64", "uint64"})
    is_settable = group.inputs or "dtype" in query.defined.attributes
    if dtype not in NUMERIC or is_quantized or not is_settable or query.defined.op in _NEVER_RETYPED:
        return []
    inexact = ["float32"] if dtype in FLOATS else ["float64", "int64", "int32", "float32"]
    if query.defined.op == "NonZero":
        return ["bool"]  # A narrower float would turn tiny numbers into zeros.
    if query.defined.op == "OneHot" and not group.outputs:
        inexact = ["int64"]  # It casts its indices and its depth so itself.
    return [one for one in dict.fromkeys((*wider_types(dtype), *inexact)) if one != dtype and one in allowed]
