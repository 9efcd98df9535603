"""Which of the inputs' sizes the folded values and the chosen branches rest on."""

from collections.abc import Callable, Mapping, Sequence

from graphkit.infer import array_of
from graphkit.infer.analysis import Analysis
from graphkit.infer.what_if import supposing
from graphkit.ir import Fact, GraphEdit, Node, Patch, Value
from graphkit.ir.built_in import needed_shapes, with_built_in
from graphkit.ops.traits import POOLS
from graphkit.repairs.queries import taken_branch
from graphkit.repairs.static.folding import constant_target


def note_assumed_sizes(analysis: Analysis, replacements: Mapping[Node, Sequence[Node]]) -> Patch:
    """Notes on each input the sizes without which these replacements could come out differently."""
    main, basis = analysis.wiring.main, _basis(analysis, replacements)
    wanted = basis(analysis)

    def holds(facts: list[Fact]) -> bool:
        given = {value: fact for value, fact in zip(main.inputs, facts, strict=True) if not value.tensor}
        return basis(supposing(analysis, given)) == wanted

    inputs = [Fact() if value.tensor else analysis.fact(value) for value in main.inputs]
    edit = GraphEdit()
    for position, shape in enumerate(needed_shapes(inputs, len(analysis.wiring.reads), holds)):
        if shape and set(shape) != {None}:
            edit.inputs[position] = with_built_in(main.graph.inputs[position], "dynamic_to_static", shape)
    return edit.on(main.graph)


def _basis(analysis: Analysis, replacements: Mapping[Node, Sequence[Node]]) -> Callable[[Analysis], str]:
    """Reads the facts that the replacements were made from. As text, since a NaN differs from itself."""
    folded = {node for node, new in replacements.items() if new and node.op != "If" and new[-1].op != node.op}

    def matters(value: Value) -> bool:
        """A Shape is folded whole, though the nodes that stay may need only one of its sizes."""
        return value.returned or any(node not in folded or _was_evaluated(analysis, node) for node in value.consumers)

    def read(facts: Analysis, node: Node) -> object:
        if node in folded:
            return [fact.items for fact in facts.outputs(node)]
        if node.op in POOLS:
            return (facts.inputs(node)[0].shape or ())[2:]
        return taken_branch(facts, node) if node.op == "If" else constant_target(facts, node)

    nodes = [node for node in folded if any(map(matters, filter(None, analysis.wiring.writes[node])))]
    nodes += [node for node, new in replacements.items() if node not in folded and (new or node.op == "If")]
    return lambda facts: repr([read(facts, node) for node in nodes])


def _was_evaluated(analysis: Analysis, node: Node) -> bool:
    """Its result is too large for inference to follow, so only its operands show what it rests on."""
    return any(array_of(fact) is None for fact in analysis.outputs(node))
