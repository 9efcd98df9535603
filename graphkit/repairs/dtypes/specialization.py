"""A local function whose dtype faults differ between its calls: it is copied, so that each can be repaired."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from graphkit.infer.analysis import Analysis
from graphkit.ir import DocumentEdit, Function, Graph, Patch, map_subgraphs
from graphkit.ir.graph import next_uid
from graphkit.repairs.dtypes.constraints import CastPlan
from graphkit.repairs.dtypes.operands import describe
from graphkit.repairs.dtypes.promotion import FLOATS, INTEGERS
from graphkit.repairs.dtypes.walk import TypeWalk, type_walk
from graphkit.rewrite.finding import Finding, finding
from graphkit.rewrite.registry import code, define_pass, document_check

BY_CALL = code("function-dtypes", "A local function has type faults that differ from one call to another.")
SPECIALIZE = define_pass("specialize_functions", "Copies a local function for each set of argument dtypes.")


@document_check
def function_types(analysis: Analysis) -> Iterator[Finding]:
    walk = type_walk(analysis)
    for function, bindings in walk.bindings.items():
        if not bindings or not walk.differs_by_call(function):
            continue
        given, binding = next(entry for entry in bindings.items() if entry[1].faults)
        fault = binding.faults[0]
        problem = (
            describe(analysis, fault) if isinstance(fault, CastPlan) else f"the types of {fault.node.label} disagree"
        )
        arguments = ", ".join(name or "?" for name in given)
        found = finding(BY_CALL, f"when {function.name} is called with ({arguments}), {problem}", fault.node)
        # A caller that itself serves several types has to be copied first; then this one's turn comes.
        root = _outermost_shared(walk, function, {function})
        remedy = f"copied the function {root.name} for each set of argument types"
        yield found.fixed_by(SPECIALIZE, partial(_specialize, analysis, root), remedy)


def _outermost_shared(walk: TypeWalk, function: Function, seen: set[Function]) -> Function:
    homes = (walk.wiring.scope_of[node].function for body in walk.bindings[function].values() for node in body.callers)
    shared = next((home for home in homes if home and home not in seen and len(walk.bindings[home]) > 1), None)
    return function if shared is None else _outermost_shared(walk, shared, seen | {shared})


def _specialize(analysis: Analysis, function: Function) -> Patch:
    taken = {other.name for other in analysis.document.functions}
    copies, replacements = [], {}
    for given, binding in list(type_walk(analysis).bindings[function].items())[1:]:
        name = "_".join([function.name, *(dtype for dtype in dict.fromkeys(given) if dtype in FLOATS + INTEGERS)])
        while (name := analysis.names.fresh(name)) in taken:
            pass
        copies.append(replace(function, name=name, body=replace(_copied(function.body), name=name, value_info=())))
        replacements.update({node: [replace(node, op=name)] for node in binding.callers})
    return Patch.replace_all(replacements) + DocumentEdit(new_functions=copies).patch()


def _copied(graph: Graph) -> Graph:
    nodes = (replace(map_subgraphs(node, _copied), uid=next_uid()) for node in graph.nodes)
    return replace(graph, nodes=tuple(nodes))
