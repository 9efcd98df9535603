"""Types that cross the border of a subgraph: a Loop's condition and counter, carried values, an If's results."""

from collections import Counter
from collections.abc import Iterator
from functools import partial

from graphkit.infer.analysis import Analysis, per_analysis
from graphkit.ir import GraphEdit, Node, Patch, Scope, Value
from graphkit.messages import listed
from graphkit.repairs.dtypes.casts import cast_inputs, redeclare_input, reroute_result, retype_constant
from graphkit.repairs.dtypes.operands import CAST_INDICES, INDEX, MIXED, UNIFY
from graphkit.repairs.dtypes.promotion import NUMERIC
from graphkit.repairs.dtypes.walk import Disagreement, LoopCondition, condition_copies, loop_body, type_walk
from graphkit.rewrite.finding import Finding, finding
from graphkit.rewrite.registry import code, define_pass, document_check, node_check

LOOP_CONDITION = code("loop-condition-not-bool", "A Loop's condition is a number, as old exporters wrote it.")
LOOP_COND_TO_BOOL = define_pass(
    "loop_cond_to_bool",
    "Makes a Loop's numeric condition bool, in the Loop and in its body. Other consumers keep the number.",
)


@document_check
def control_flow_types(analysis: Analysis) -> Iterator[Finding]:
    walk = type_walk(analysis)
    yield from (_loop_condition(analysis, fault) for fault in walk.settled_faults(LoopCondition))
    yield from (_disagreement(analysis, fault) for fault in walk.settled_faults(Disagreement))


@per_analysis
def numeric_conditions(analysis: Analysis) -> set[Scope]:
    """The bodies whose condition ports `loop_cond_to_bool` rewrites, so that other checks leave them alone."""
    return {fault.body for fault in type_walk(analysis).settled_faults(LoopCondition)}


def _loop_condition(analysis: Analysis, fault: LoopCondition) -> Finding:
    node, graph = fault.node, fault.body.graph
    returned = fault.returned if fault.returned != "bool" else graph.outputs[0].type.dtype
    places = [
        ("its input", node.inputs[1], fault.outer),
        ("its body's input", graph.inputs[1].name, graph.inputs[1].type.dtype),
        ("its body's output", graph.outputs[0].name, returned),
    ]
    wrong = [(place, name, dtype) for place, name, dtype in places if dtype not in (None, "bool")]
    where = listed(f"{place} {name!r} is {dtype}" for place, name, dtype in wrong)
    message = f"the condition of {node.label} must be bool, but {where}"
    found = finding(LOOP_CONDITION, message, node, values=[name for _, name, _ in wrong])
    remedy = f"made the condition of {node.label} bool"
    return found.fixed_by(LOOP_COND_TO_BOOL, partial(_condition_to_bool, analysis, fault), remedy)


@per_analysis
def _times_returned(analysis: Analysis) -> Counter[Value]:
    return Counter(value for scope in analysis.wiring.scopes for value in scope.results)


def _condition_to_bool(analysis: Analysis, fault: LoopCondition) -> Patch:
    body = fault.body
    outer, result = analysis.wiring.reads[fault.node][1], body.results[0]
    patch = redeclare_input(analysis, body, 1, "bool", fault.inner if fault.read_as_number else None)
    if not fault.read_as_number:
        patch += GraphEdit({copy.name: "bool" for copy in condition_copies(analysis.wiring, body)}).on(body.graph)

    def is_private(value: Value) -> bool:
        """A constant becomes bool itself if it serves as this Loop's condition and nothing else."""
        return len(value.consumers) == (value is outer) and _times_returned(analysis)[value] == (value is result)

    numbers = [one for one, dtype in {outer: fault.outer or "bool", result: fault.returned}.items() if dtype != "bool"]
    retyped = {one: new for one in numbers if one and is_private(one) and (new := retype_constant(one, "bool"))}
    if fault.outer not in (None, "bool") and outer not in retyped:
        patch += cast_inputs(analysis, fault.node, {1: "bool"}, keep_constants=True)
    port, needs_cast = body.graph.outputs[0].with_dtype("bool"), result in numbers and result not in retyped
    if needs_cast or result.scope is not body:
        return sum(retyped.values(), patch + reroute_result(analysis, body, 0, port, needs_cast))
    return sum(retyped.values(), patch + GraphEdit(outputs={0: port}).on(body.graph))


@node_check("Loop")
def loop_counter(node: Node, analysis: Analysis) -> Iterator[Finding]:
    body = loop_body(analysis.wiring, node)
    if body and (declared := body.graph.inputs[0].type.dtype) in NUMERIC - {"int64"}:
        counter = body.inputs[0]
        message = f"the body of {node.label} declares its counter {counter.name!r} as {declared}; it is int64"
        patch = partial(redeclare_input, analysis, body, 0, "int64", declared if counter.is_used else None)
        found = finding(INDEX, message, node, values=[counter.name])
        yield found.fixed_by(CAST_INDICES, patch, f"made the counter of {node.label} int64")


def _disagreement(analysis: Analysis, fault: Disagreement) -> Finding:
    node = fault.node
    names = [scope.graph.outputs[at].name if scope else node.inputs[at] for scope, at, _ in fault.places]
    first, second = (f"{name!r} ({dtype})" for name, (_, _, dtype) in zip(names, fault.places, strict=True))
    if node.op == "If":
        message = f"the branches of {node.label} return {first} and {second}, which must have one type"
    else:
        message = f"{node.label} starts with {first}, but its body returns {second} in its place"
    found = finding(MIXED, message, node, values=names)
    if fault.target is None:
        return found
    cast = [repr(name) for name, (_, _, dtype) in zip(names, fault.places, strict=True) if dtype != fault.target]
    remedy = f"cast {listed(cast)} to {fault.target} for {node.label}"
    return found.fixed_by(UNIFY, partial(_agree, analysis, fault, fault.target), remedy)


def _agree(analysis: Analysis, fault: Disagreement, target: str) -> Patch:
    patch = Patch()
    for scope, position, dtype in fault.places:
        if dtype != target and scope is not None:
            patch += reroute_result(analysis, scope, position, scope.graph.outputs[position].with_dtype(target), True)
        elif dtype != target:
            patch += cast_inputs(analysis, fault.node, {position: target})
    return patch
