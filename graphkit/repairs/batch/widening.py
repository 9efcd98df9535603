"""Operands that must have an entry for each sample and have only one: a class token, a recurrent layer's state."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from graphkit.infer.call import with_dim
from graphkit.ir import Fact, Node
from graphkit.ops.traits import RECURRENT
from graphkit.rewrite.rewriter import Rewriter

JOINING = ("Concat", *RECURRENT)


@dataclass(frozen=True, slots=True)
class Widened:
    """The operands at `positions` are repeated along `axis`, as often as the one at `model` is long there."""

    assumed: Mapping[str, int]
    positions: tuple[int, ...]
    model: int
    axis: int
    absorbs = False

    def preview(self, node: Node, facts: list[Fact]) -> tuple[Node, list[Fact]]:
        size = (facts[self.model].shape or ())[self.axis]
        widened = list(facts)
        for at in self.positions:
            widened[at] = replace(facts[at], shape=with_dim(facts[at].shape or (), self.axis, size), items=None)
        return node, widened

    def rewrite(self, node: Node, rewriter: Rewriter) -> Node:
        model = node.inputs[self.model]
        size = rewriter.size(model, self.axis)
        if trailing := rewriter.rank(model) - self.axis - 1:
            size = rewriter.op("Concat", size, rewriter.add_ints([1] * trailing, role="ones"), axis=0)
        for position in self.positions:
            repeated = rewriter.op("Expand", node.inputs[position], size, opset=max(rewriter.step_opset, 8))
            node = node.with_input(position, repeated)
        return node


def narrow_operands(node: Node, facts: Sequence[Fact], batch: str) -> Widened | None:
    """The repair for a node that runs only where `batch` is 1."""
    if node.domain or node.op not in JOINING or not isinstance(joined := node.attr("axis", 1), int):
        return None
    for model, fact in enumerate(facts if node.op == "Concat" else facts[:1]):
        shape = fact.shape or ()
        axis = next((axis for axis, size in enumerate(shape) if str(size) == batch), None)
        if axis is None:
            continue
        if node.op == "Concat":
            others = range(len(facts) if axis != joined % len(shape) else 0)
        else:
            others = range(5, min(len(facts), 7) if axis == int(not node.attr("layout")) else 0)
        narrow = [place for place in others if len(own := facts[place].shape or ()) == len(shape) and own[axis] == 1]
        return Widened({batch: 1}, tuple(narrow), model, axis) if narrow else None
    return None
