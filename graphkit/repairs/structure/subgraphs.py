"""Subgraphs that do not fit the nodes that hold them, and results that no node of their graph writes."""

from collections.abc import Iterator
from functools import partial

from graphkit.infer.analysis import Analysis
from graphkit.ir import Node, Scope, Value
from graphkit.messages import counted
from graphkit.ops.control_flow import CONTROL_FLOW
from graphkit.repairs.dtypes.casts import reroute_result
from graphkit.repairs.dtypes.control_flow import numeric_conditions
from graphkit.rewrite.finding import Finding, finding
from graphkit.rewrite.registry import code, define_pass, document_check, node_check

OUTER_RESULT = code(
    "returns-outer-value",
    "A subgraph returns an outer value directly; or a function, a branch or a Scan's body returns an input of its own, "
    "or one value twice.",
)
ARITY = code("subgraph-arity", "A subgraph or a function has another number of ports than its node needs.")
CONDITION_SIZE = code("condition-size", "The condition of an If or a Loop is not a single element.")
SCAN_ATTRIBUTE = code("scan-attribute", "A Scan's counts, axes or directions do not fit its operands.")
COPY_RESULTS = define_pass(
    "copy_returned_values",
    "Adds an Identity where a subgraph or a function returns an outer value, an input, or one value twice.",
)


@document_check
def outer_results(analysis: Analysis) -> Iterator[Finding]:
    for scope in analysis.wiring.scopes[1:]:
        nodes = [scope.owner] if scope.owner else []
        where = f"the {scope.attribute} of {nodes[0].label}" if nodes else f"the function {scope.graph.name}"
        for position, value, problem in _unwritten_results(analysis, scope):
            message = f"{where} returns {problem}; a node in it must write each result"
            patch = partial(reroute_result, analysis, scope, position, scope.graph.outputs[position])
            found = finding(OUTER_RESULT, message, *nodes, values=[value.name])
            yield found.fixed_by(COPY_RESULTS, patch, f"copied {value.name!r} in {where}")


def _unwritten_results(analysis: Analysis, scope: Scope) -> Iterator[tuple[int, Value, str]]:
    # For any other, the runtime leaves such a result unset or fills it with whatever its memory held.
    copies_results = scope.owner is not None and scope.owner.op not in ("If", "Scan")
    seen = set()
    for position, value in enumerate(scope.results):
        if value.origin == "undefined" or (position == 0 and scope in numeric_conditions(analysis)):
            continue
        if value.scope is not scope:
            yield position, value, f"{value.name!r} of an outer graph directly"
        elif not copies_results and value.origin == "input" and value.tensor is None:
            yield position, value, f"its input {value.name!r} directly"
        elif not copies_results and value in seen:
            yield position, value, f"{value.name!r} twice"
        seen.add(value)


@node_check(*CONTROL_FLOW)
def subgraph_arity(node: Node, analysis: Analysis) -> Iterator[Finding]:
    inputs, outputs, why = len(node.inputs), len(node.outputs), ""
    if node.op == "If":
        inputs = 0
    elif node.op == "Loop":
        outputs, why = outputs + 1, " (the counter and the condition go in first, and the condition comes out first)"
    elif node.op == "Scan" and analysis.wiring.opset(node) == 8:
        inputs -= 1
    carried = len(node.inputs) - 2
    if node.op == "Loop" and len(node.outputs) < carried:
        has = counted(len(node.outputs), "output")
        message = f"{node.label} carries {counted(carried, 'value')}, but has only {has}"
        yield finding(ARITY, message, node).superseding()
        return
    for scope in analysis.wiring.children.get(node, ()):
        # Before IR version 4, a subgraph's weights had to be listed among its inputs too.
        fed = sum(value.tensor is None for value in scope.inputs)
        if inputs not in (fed, len(scope.inputs)) or len(scope.results) != outputs:
            has = f"{counted(fed, 'input')} and {counted(len(scope.results), 'output')}"
            message = f"the {scope.attribute} of {node.label} has {has}, but the node needs {inputs} and {outputs}{why}"
            yield finding(ARITY, message, node).superseding()


@node_check("Scan")
def scan_attributes(node: Node, analysis: Analysis) -> Iterator[Finding]:
    scanned, inputs = node.attr("num_scan_inputs"), len(node.inputs) - (analysis.wiring.opset(node) == 8)
    if not isinstance(scanned, int):
        return
    stacked = len(node.outputs) - (inputs - scanned)
    if not 1 <= scanned <= inputs or stacked < 0:
        has = f"{counted(inputs, 'input')} and {counted(len(node.outputs), 'output')}"
        yield finding(SCAN_ATTRIBUTE, f"{node.label} has num_scan_inputs={scanned}, which does not fit its {has}", node)
        return
    for attribute in node.attributes:
        if attribute.kind != "ints" or attribute.value is None:
            continue
        name, entries = attribute.name, list(attribute.value)
        count, side = (stacked, "scan output") if "output" in name else (scanned, "scan input")
        if len(entries) != count:
            yield finding(SCAN_ATTRIBUTE, f"{node.label} has {name}={entries}, but {counted(count, side)}", node)
        elif name.endswith("directions") and not set(entries) <= {0, 1}:
            yield finding(SCAN_ATTRIBUTE, f"{node.label} has {name}={entries}; 0 is forward and 1 is reverse", node)


@node_check("If", "Loop")
def condition_size(node: Node, analysis: Analysis) -> Iterator[Finding]:
    reads, bodies = analysis.wiring.reads[node], analysis.wiring.children.get(node, [])
    conditions = reads[:1] if node.op == "If" else (*reads[1:2], *(body.results[0] for body in bodies if body.results))
    for value in filter(None, dict.fromkeys(conditions)):
        fact = analysis.fact(value)
        if any(isinstance(size, int) and size != 1 for size in fact.shape or ()):
            message = f"the condition {value.name!r} of {node.label} is {fact}, but must be a single element"
            advice = "reduce it, or choose element by element with Where"
            yield finding(CONDITION_SIZE, f"{message}; {advice}", node, values=[value.name])
