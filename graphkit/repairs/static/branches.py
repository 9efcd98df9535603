"""Replaces an If whose condition is known by the branch that it takes."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from onnx import SparseTensorProto

from graphkit.infer.analysis import Analysis
from graphkit.ir import Namespace, Node, Scope, Value
from graphkit.ir.renaming import renamed
from graphkit.repairs.queries import taken_branch
from graphkit.rewrite.opsets.conversion import opset_at


def inline_taken_branches(
    analysis: Analysis, unproven: set[Value], names: Namespace | None = None
) -> dict[Node, Sequence[Node]]:
    """Replacements for the outermost of these Ifs. Their branches' own nodes are listed as removed."""
    wiring = analysis.wiring
    replacements: dict[Node, Sequence[Node]] = {}
    definitions: Counter[str] = Counter()
    for node in wiring.nodes():
        taken = None if node.op != "If" or node in replacements else taken_branch(analysis, node)
        branch = next((child for child in wiring.children.get(node, ()) if child.attribute == taken), None)
        if branch is None or wiring.reads[node][0] in unproven or not _can_move(analysis, node, branch):
            continue
        definitions = definitions or Counter(one.name for part in (wiring.values(), wiring.nodes()) for one in part)
        replacements[node] = _inlined(names or analysis.names, node, branch, definitions)
        for child in wiring.children[node]:
            replacements.update((inner, ()) for graph in child.graph.walk() for inner in graph.nodes)
    return replacements


def _can_move(analysis: Analysis, node: Node, branch: Scope) -> bool:
    """Not a malformed branch, nor one that gives a name a second meaning."""
    own = Counter(value.name for value in branch.values)
    return (
        len(branch.results) == len(node.outputs)
        and not branch.inputs
        and not any(count > 1 for count in own.values())
        and not any(value.name in own for value in branch.captures)
        and not any(value.origin == "undefined" for value in branch.values)
        and not any(isinstance(tensor.proto, SparseTensorProto) for tensor in branch.graph.initializers)
        and (opset_at(analysis, node) >= 9 or not branch.graph.initializers)
    )


def _inlined(namespace: Namespace, node: Node, branch: Scope, definitions: Counter[str]) -> list[Node]:
    def unique(name: str) -> str:
        return namespace.fresh(name) if name and definitions[name] > 1 else name

    results = [(result, output) for result, output in zip(branch.results, node.outputs, strict=True) if output]
    names = {value.name: unique(value.name) for value in branch.values}
    names |= {result.name: output for result, output in reversed(results) if result.scope is branch}
    # Constant nodes can stand in a function's body, and at any IR version; initializers cannot.
    constants = [Node.of("Constant", [], [tensor.name], value=tensor) for tensor in branch.graph.initializers]
    moved = (renamed(inner, lambda name: names.get(name, name)) for inner in (*constants, *branch.graph.nodes))
    nodes = [replace(inner, name=unique(inner.name)) for inner in moved]
    for result, output in results:
        if (source := names.get(result.name, result.name)) != output:
            nodes.append(Node.of("Identity", [source], [output]))
    return nodes
