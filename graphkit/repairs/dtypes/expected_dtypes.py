"""The dtype that the rest of a graph expects of each value, traced back from the outputs."""

from collections import Counter, defaultdict

from graphkit.infer.analysis import Analysis, per_analysis
from graphkit.ir import Node, Scope, Value
from graphkit.ir.traversal import call_order
from graphkit.ops.control_flow import ports
from graphkit.repairs.dtypes.constraints import check_types
from graphkit.repairs.dtypes.promotion import FLOATS, HALVES
from graphkit.runtime.schemas import signature


@per_analysis
def expected_dtypes(analysis: Analysis) -> dict[Value, str]:
    wanted: dict[Value, str] = {}
    wiring = analysis.wiring
    _trace(analysis, wiring.main, {}, wanted)
    for function in reversed(call_order(wiring)[0]):
        _trace(analysis, wiring.bodies[function], _of_calls(analysis, wiring.callers[function], wanted), wanted)
    return wanted


def _of_calls(analysis: Analysis, callers: list[Node], wanted: dict[Value, str]) -> dict[int | None, str]:
    """What a function should return: what all of its calls agree on."""
    found: dict[int, set[str | None]] = defaultdict(set)
    for node in callers:
        for position, value in enumerate(analysis.wiring.writes[node]):
            if value is not None:
                found[position].add(wanted.get(value))
    return {position: dtype for position, (dtype, *others) in found.items() if dtype and not others}


def _trace(analysis: Analysis, scope: Scope, of_results: dict[int | None, str], wanted: dict[Value, str]) -> None:
    wiring = analysis.wiring
    for position, (value, port) in enumerate(zip(scope.results, scope.graph.outputs, strict=True)):
        if (dtype := of_results.get(position) or port.type.dtype) and not port.type.container:
            wanted.setdefault(value, dtype)
    for node in reversed(scope.order):
        for child in wiring.children.get(node, ()):
            _trace(analysis, child, _of_results(analysis, node, child, wanted), wanted)
        defined = signature(node.domain, node.op, scope.opsets.get(node.domain))
        if defined is None:
            continue
        reads, writes = wiring.reads[node], wiring.writes[node]
        # Only the grouping is of use here, so any type will do for an operand that is there.
        for group in check_types(defined, tuple(value and "float32" for value in reads), len(writes)).groups:
            operands = list(filter(None, (reads[position] for position in group.inputs)))
            result = writes[group.outputs[0]] if group.outputs else None
            after = wanted.get(result) if result else None
            if not group.outputs and group.formal.allowed == {"int64"}:
                after = "int64"  # A shape or an axis.
            _pass_back(analysis, operands, after if after in group.formal.allowed else None, wanted)


def _pass_back(analysis: Analysis, operands: list[Value], after: str | None, wanted: dict[Value, str]) -> None:
    """An expectation passes to an operand only if the others agree with it; beside halves, a half is expected."""
    if len(operands) == 1:
        if after:
            wanted.setdefault(operands[0], after)
        return
    own = {value: dtype for value in operands if (dtype := _own_dtype(analysis, value))}
    tally = Counter(own.values())
    for value in operands:
        others = [dtype for dtype, count in tally.items() if count > (own.get(value) == dtype)]
        if after and others in ([], [after]):
            wanted.setdefault(value, after)
        elif len(others) == 1 and others[0] in HALVES:
            wanted.setdefault(value, others[0])


def _own_dtype(analysis: Analysis, value: Value) -> str | None:
    """The type that an operand stands for. A mask and a scalar constant go along with any."""
    if (tensor := value.constant) is not None and tensor.size == 1:
        return None
    declared = value.scope.declared.get(value.name) if value.producer else None
    dtype = declared.type.dtype if declared and declared.type.dtype in HALVES else analysis.fact(value).dtype
    return None if dtype == "bool" else dtype


def _of_results(analysis: Analysis, node: Node, body: Scope, wanted: dict[Value, str]) -> dict[int | None, str]:
    """What a subgraph should return: what is wanted of its node's outputs, else the floats that a Loop starts with."""
    wiring = analysis.wiring
    found: dict[int | None, str] = {}
    for role, operand, _, result, output in ports(node, body.graph, wiring.opset(node)):
        written = wiring.writes[node][output] if output is not None and output < len(node.outputs) else None
        start = analysis.fact(wiring.reads[node][operand]).dtype if role == "carried" and operand else None
        if written in wanted:
            found[result] = wanted[written]
        elif role == "condition":
            found[result] = "bool"
        elif node.op == "Loop" and start in FLOATS:
            found[result] = start
    return found
