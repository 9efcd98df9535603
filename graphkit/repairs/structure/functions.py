"""Local functions that are recursive, are defined twice, or do not fit their calls."""

from collections import Counter
from collections.abc import Iterator

from graphkit.infer.analysis import Analysis
from graphkit.ir import Value, Wiring
from graphkit.ir.traversal import call_order
from graphkit.messages import counted, listed
from graphkit.repairs.structure.subgraphs import ARITY
from graphkit.rewrite.finding import Finding, finding
from graphkit.rewrite.registry import code, document_check
from graphkit.rewrite.rewriter import operand
from graphkit.runtime.schemas import signature

RECURSION = code("recursive-function", "A local function calls itself, directly or through others.")
DUPLICATE_FUNCTION = code("duplicate-function", "Two local functions have the same domain, name and overload.")


@document_check
def call_arity(analysis: Analysis) -> Iterator[Finding]:
    wiring = analysis.wiring
    for function, calls in wiring.callers.items():
        body = wiring.bodies[function]
        required = [port for port in body.inputs if _is_required(wiring, port)]
        for node in calls:
            for side, given, ports in (("input", node.inputs, body.inputs), ("output", node.outputs, body.results)):
                if len(given) > len(ports):
                    message = f"{node.label} has {counted(len(given), side)}, but its function has {len(ports)}"
                    yield finding(ARITY, message, node).superseding()
            if absent := [repr(port.name) for port in required if not operand(node, port.position)]:
                message = f"{node.label} gives no value for {listed(absent)}, which its function cannot do without"
                yield finding(ARITY, message, node).superseding()


def _is_required(wiring: Wiring, port: Value) -> bool:
    """Whether the body hands this input to an operand that is not optional."""
    for consumer in port.consumers:
        defined = signature(consumer.domain, consumer.op, wiring.opset(consumer))
        for position, value in enumerate(wiring.reads[consumer]):
            if value is port and defined and (formal := defined.input(position)) and not formal.optional:
                return True
    return False


@document_check
def function_definitions(analysis: Analysis) -> Iterator[Finding]:
    wiring = analysis.wiring
    for cycle in call_order(wiring)[1]:
        members = set(cycle)
        inner = (node for function in cycle for graph in function.body.walk() for node in graph.nodes)
        nodes = [node for node in inner if wiring.callee(node) in members]
        names = listed(function.name for function in cycle)
        problem = f"the function {names} calls itself" if len(cycle) == 1 else f"the functions {names} call each other"
        yield finding(RECURSION, f"{problem}; ONNX has no recursion, so write it as a Loop", *nodes)
    for (domain, name, _), count in Counter(function.identifier for function in wiring.bodies).items():
        if count > 1:
            yield finding(DUPLICATE_FUNCTION, f"the function {name} of the domain {domain!r} is defined {count} times")
