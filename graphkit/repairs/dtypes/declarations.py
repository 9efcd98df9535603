"""Declared dtypes that are wrong or missing, on outputs, in value_info and on a subgraph's ports."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from graphkit.infer.analysis import Analysis
from graphkit.ir import Fact, GraphEdit, Node, Patch, Scope, Value, ValueInfo, dtypes
from graphkit.messages import listed
from graphkit.ops.schema import type_of
from graphkit.repairs.dtypes.casts import cast_node, loop_input_shape
from graphkit.repairs.dtypes.control_flow import numeric_conditions
from graphkit.repairs.dtypes.operands import FINISH_HALF, HALF
from graphkit.repairs.dtypes.walk import Disagreement, condition_copies, type_walk
from graphkit.rewrite.finding import Finding, finding
from graphkit.rewrite.registry import code, define_pass, document_check

WRONG_DTYPE = code("wrong-declared-dtype", "An output, a port or value_info declares another type than its value has.")
UNTYPED = code("untyped-value", "A subgraph's port or a value_info entry lacks the type that the runtime needs.")
CORRECT_DTYPES = define_pass("correct_declared_dtypes", "Corrects each declared dtype to the one that the value has.")
TYPE_PORTS = define_pass(
    "type_subgraph_ports",
    "Declares the dtypes of a subgraph's inputs and outputs. A carried value gets no shape: it may grow.",
)


def newer_declared_type(info: ValueInfo) -> str:
    """What to say of a declared element type that the installed onnx is too old for, else "". Repairs leave it."""
    return "" if info.proto is None else dtypes.newer_type(info.proto.type.tensor_type.elem_type)


def has_empty_type(info: ValueInfo) -> bool:
    """A declaration may be left out, but the runtime refuses one that says "tensor" and names no dtype."""
    if info.type.dtype is not None or "opaque" in info.type.container or newer_declared_type(info):
        return False
    return info.type != Fact() or (info.proto is not None and info.proto.type.HasField("tensor_type"))


def _fact(name: str, shape: Fact) -> Fact:
    """The declaration `shape` with the type that `type_of` spells `name`."""
    *container, dtype = name.rstrip(">").split("<")
    return Fact(dtype if dtype in dtypes.ALL else None, shape.shape, container=tuple(container))


@document_check
def declared_dtypes(analysis: Analysis) -> Iterator[Finding]:
    walk = type_walk(analysis)
    disputed = {(scope, at) for fault in walk.settled_faults(Disagreement) for scope, at, _ in fault.places}
    for scope in filter(walk.is_settled, analysis.wiring.scopes):
        reported = set()
        for value, info in _declarations(analysis, scope, disputed):
            actual = walk.types.get(value)
            if actual and value not in reported and _contradicts(info.type, actual):
                reported.add(value)
                yield _wrong_dtype(analysis, scope, value, info, actual)


def _declarations(
    analysis: Analysis, scope: Scope, disputed: set[tuple[Scope | None, int]]
) -> Iterator[tuple[Value, ValueInfo]]:
    """Without those that the repair of a Loop's condition, or of `disputed` results, will rewrite."""
    graph, is_numeric = scope.graph, scope in numeric_conditions(analysis)
    for port, value in zip(graph.inputs, scope.inputs, strict=True):
        if value.tensor or (scope.parent and not (is_numeric and value.position == 1)):
            yield value, port
    for position, (port, value) in enumerate(zip(graph.outputs, scope.results, strict=True)):
        if not (is_numeric and position == 0) and (scope, position) not in disputed:
            yield value, port
    if graph.value_info:
        copies = condition_copies(analysis.wiring, scope) if is_numeric else ()
        latest = {value.name: value for value in scope.captures}
        latest |= {value.name: value for value in scope.values if value.origin != "input"}
        for info in graph.value_info:
            if (named := latest.get(info.name)) and not named.version and named not in copies:
                yield named, info


def _contradicts(declared: Fact, actual: str) -> bool:
    """A Loop may carry as optional what it was handed as it is."""
    if type_of(declared) in (None, actual):
        return False
    return ("optional" in declared.container) == actual.startswith("optional") and "(" not in actual


def _wrong_dtype(analysis: Analysis, scope: Scope, value: Value, info: ValueInfo, actual: str) -> Finding:
    declared, producer, halves = type_of(info.type), value.producer, type_walk(analysis).halves
    nodes = [node for node in (producer or scope.owner,) if node is not None]
    is_output = scope is analysis.wiring.main and value.returned
    source = f"{producer.label} gives" if producer else "it is handed" if value.tensor is None else "its tensor is"
    message = f"{'the output ' if is_output else ''}{value.name!r} is declared as {declared}, but {source} {actual}"
    if is_output and producer and not value.consumers and actual == "float32" and declared in halves:
        patch = partial(_cast_output, analysis, producer, value, str(declared))
        remedy = f"cast the output {value.name!r} to {declared}"
        return finding(HALF, message, *nodes, values=[value.name]).fixed_by(FINISH_HALF, patch, remedy)
    is_tolerated = value.scope is scope and _is_ignored(value, info)
    found = finding(WRONG_DTYPE, message, *nodes, values=[value.name], severity="warning" if is_tolerated else "error")
    remedy = f"declared {value.name!r} as {actual} instead of {declared}"
    return found.fixed_by(CORRECT_DTYPES, partial(_redeclare, scope, info, actual), remedy)


def _is_ignored(value: Value, info: ValueInfo) -> bool:
    """The runtime takes a type from the first that states one: a weight, an input, an output, then value_info."""
    if value.producer is None:
        return value.origin == "initializer" or info is not value.scope.graph.inputs[value.position]
    return value.producer.op == "Constant" or info is not value.scope.declared.get(value.name)


def _redeclare(scope: Scope, info: ValueInfo, actual: str) -> Patch:
    fact = _fact(actual, info.type)
    if fact.dtype is not None and fact.container == info.type.container:
        return GraphEdit({info.name: fact.dtype}).on(scope.graph)
    new = replace(info, type=replace(fact, shape=None))
    edit = GraphEdit.redeclaring(scope.graph, lambda role, old: new if old.name == info.name else old)
    return replace(edit, value_info={info.name: None}).on(scope.graph)


def _cast_output(analysis: Analysis, producer: Node, value: Value, dtype: str) -> Patch:
    name = analysis.names.fresh(f"{value.name}_uncast")
    renamed = replace(producer, outputs=tuple(name if old == value.name else old for old in producer.outputs))
    cast = cast_node(value.scope, name, value.name, dtype)
    return Patch.replace(producer, renamed, cast) + GraphEdit({value.name: dtype}).on(value.scope.graph)


@document_check
def missing_dtypes(analysis: Analysis) -> Iterator[Finding]:
    for scope in analysis.wiring.scopes:
        if scope.owner is not None and (found := _untyped_ports(analysis, scope.owner, scope)):
            yield found
        if empty := [info.name for info in scope.graph.value_info if has_empty_type(info)]:
            names = listed(map(repr, empty))
            patch = partial(GraphEdit(value_info=dict.fromkeys(empty)).on, scope.graph)
            message = f"value_info declares {names} as a tensor of no dtype"
            is_read = not _typed_by_value_info(scope).isdisjoint(empty)
            found = finding(UNTYPED, message, values=empty, severity="error" if is_read else "warning")
            yield found.fixed_by(TYPE_PORTS, patch, f"removed the empty declaration of {names}")


def _typed_by_value_info(scope: Scope) -> set[str]:
    """The values whose value_info the runtime reads: not the ports, the weights, or names that nothing uses."""
    computed = {value.name for value in scope.values if value.producer and value.producer.op != "Constant"}
    return (computed | {value.name for value in scope.captures}) - {port.name for port in scope.graph.outputs}


def _untyped_ports(analysis: Analysis, owner: Node, scope: Scope) -> Finding | None:
    walk, graph = type_walk(analysis), scope.graph
    is_loop = (owner.domain, owner.op) == ("", "Loop") and len(graph.inputs) >= 2

    def typed(port: ValueInfo, value: Value) -> ValueInfo:
        actual = walk.types.get(value) if walk.is_settled(scope) else None
        # Old exporters wrote an empty shape with the empty type; it does not mean a scalar.
        shape = Fact(shape=port.type.shape or None)
        return replace(port, type=_fact(actual, shape)) if actual else ValueInfo(port.name)

    edit = GraphEdit()
    for position, (port, value) in enumerate(zip(graph.inputs, scope.inputs, strict=True)):
        if is_loop and position < 2:
            is_numeric = position == 1 and scope in numeric_conditions(analysis)
            needed = Fact(port.type.dtype or ("int64", "bool")[position], loop_input_shape(analysis, scope, position))
            if needed != port.type and not port.type.container and not is_numeric:
                edit.inputs[position] = replace(port, type=needed)
        elif has_empty_type(port):
            edit.inputs[position] = typed(port, value)
    for position, (port, value) in enumerate(zip(graph.outputs, scope.results, strict=True)):
        if has_empty_type(port):
            edit.outputs[position] = typed(port, value)
    names = list(dict.fromkeys(port.name for port in (*edit.inputs.values(), *edit.outputs.values()) if port))
    if not names:
        return None
    quoted = listed(map(repr, names))
    message = f"the {scope.attribute} of {owner.label} does not declare the type that the runtime needs for {quoted}"
    remedy = f"declared {quoted} in the {scope.attribute} of {owner.label}"
    return finding(UNTYPED, message, owner, values=names).fixed_by(TYPE_PORTS, partial(edit.on, graph), remedy)
