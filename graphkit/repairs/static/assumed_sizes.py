"""Which of the inputs' sizes the folded values and the chosen branches rest on."""

from collections.abc import Mapping, Sequence

from graphkit.infer import array_of
from graphkit.infer.analysis import Analysis
from graphkit.infer.what_if import input_facts, with_input_facts
from graphkit.ir import Fact, GraphEdit, Node, Patch
from graphkit.ir.built_in import needed_shapes, with_built_in
from graphkit.ops.traits import POOLS
from graphkit.repairs.shapes.declared_shapes import taken_branch
from graphkit.repairs.static.folding import constant_target


def note_built_in_sizes(analysis: Analysis, replacements: Mapping[Node, Sequence[Node]]) -> Patch:
    wiring, kinds = analysis.wiring, ("Reshape", *POOLS)
    pools = [node for node, new in replacements.items() if new and node.op in POOLS]
    folded = {node for node, new in replacements.items() if new and node.op != "If" and new[-1].op not in kinds}
    branches = [node for node, new in replacements.items() if node.op == "If"]
    reshapes = [node for node, new in replacements.items() if new and node.op == "Reshape" and node not in folded]

    def matters(node: Node) -> bool:
        """A Shape is folded whole, though the nodes that stay may need only one of its sizes."""
        return any(
            value.returned
            or any(reader not in folded or _was_evaluated(analysis, reader) for reader in value.consumers)
            for value in filter(None, wiring.writes[node])
        )

    kept = list(filter(matters, folded))

    def basis(facts: Analysis) -> object:
        return (
            [fact.items for node in kept for fact in facts.outputs(node)],
            [taken_branch(facts, node) for node in branches],
            [constant_target(facts, node) for node in reshapes],
            [(facts.inputs(node)[0].shape or ())[2:] for node in pools],
        )

    # As text, since a NaN differs from itself.
    wanted = repr(basis(analysis))
    inputs = [
        Fact() if value.tensor else fact for value, fact in zip(wiring.main.inputs, input_facts(analysis), strict=True)
    ]

    def holds(facts: list[Fact]) -> bool:
        given = [
            analysis.fact(value) if value.tensor else fact
            for value, fact in zip(wiring.main.inputs, facts, strict=True)
        ]
        return repr(basis(with_input_facts(analysis, given))) == wanted

    shapes = zip(wiring.main.inputs, needed_shapes(inputs, len(wiring.reads), holds), strict=True)
    needed = {value.name: shape for value, shape in shapes if shape and set(shape) != {None}}

    graph = wiring.main.graph
    noted = {at: port for at, port in enumerate(graph.inputs) if port.name in needed}
    edit = GraphEdit(
        inputs={at: with_built_in(port, "dynamic_to_static", needed[port.name]) for at, port in noted.items()}
    )
    return edit.on(graph)


def _was_evaluated(analysis: Analysis, node: Node) -> bool:
    """Its result is too large for inference to follow, so only its operands show what it rests on."""
    return any(array_of(fact) is None for fact in analysis.outputs(node))
