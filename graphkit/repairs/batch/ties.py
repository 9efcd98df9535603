"""Which axes of a node's operands and of its result must have one size."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from graphkit.infer import infer_node
from graphkit.infer.call import with_dim
from graphkit.ir import Fact, Node, Shape, symbol
from graphkit.ir.dims import product
from graphkit.ops.traits import BROADCASTING

_PROBE = symbol("probed_size")


class Tie(NamedTuple):
    """`operands` are positions, each with an axis. One that has no `result` axis is summed over."""

    result: int | None
    operands: list[tuple[int, int]]


def ties_between(node: Node, operands: Sequence[Fact], result: Fact) -> list[Tie]:
    """For the operators that pair the entries of several operands. An axis that is broadcast has no tie."""
    shapes, rank = [fact.shape or () for fact in operands], result.rank or 0

    def tie(axis: int, positions: Sequence[int]) -> Tie:
        places = [(position, axis - rank + len(shapes[position])) for position in positions]
        return Tie(axis, [(at, own) for at, own in places if own >= 0 and shapes[at][own] == result.size(axis)])

    if node.domain or result.shape is None:
        return []
    if node.op in BROADCASTING or node.op == "Expand":
        return [tie(axis, range(1 if node.op == "Expand" else len(shapes))) for axis in range(rank)]
    if node.op == "Concat":
        return [
            tie(axis, range(len(shapes))) for axis in range(rank) if node.attr("axis", 1) not in (axis, axis - rank)
        ]
    if node.op == "MatMul" and min(map(len, shapes)) > 1:
        inner = Tie(None, [(0, len(shapes[0]) - 1), (1, len(shapes[1]) - 2)])
        return [*(tie(axis, (0, 1)) for axis in range(rank - 2)), tie(rank - 2, (0,)), tie(rank - 1, (1,)), inner]
    return []


def sources_of(
    node: Node, operands: Sequence[Fact], result: Fact, axis: int, opsets: Mapping[str, int]
) -> Iterator[tuple[int, int]]:
    """The operands' axes from which an axis of the node's first result has its size."""
    if ties := ties_between(node, operands, result):
        yield from (place for tie in ties if tie.result == axis for place in tie.operands)
    elif node.op == "Reshape":
        yield from ((0, own) for own in same_axes(operands[0].shape or (), result.shape or (), axis))
    else:  # The shape rule knows: it hands a marked size on.
        for position, fact in enumerate(operands):
            for own in (own for own, size in enumerate(fact.shape or ()) if size == result.size(axis)):
                marked = dict(zip(node.inputs, operands, strict=True))
                marked[node.inputs[position]] = Fact(fact.dtype, with_dim(fact.shape or (), own, _PROBE))
                if infer_node(node, marked, opsets)[0][0].size(axis) == _PROBE:
                    yield position, own


def same_axes(before: Shape, after: Shape, axis: int) -> list[int]:
    """The axes that reshaping leaves whole, as this one of the result."""
    ahead = product(after[:axis])
    return [own for own, size in enumerate(before) if size == after[axis] and product(before[:own]) == ahead]
