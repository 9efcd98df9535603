"""What a rule is handed: one node, its operands' facts, and ways to report a conflict."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from graphkit.errors import GraphkitError
from graphkit.infer.analysis import Analysis
from graphkit.infer.state import NodeContext
from graphkit.ir import UNKNOWN, Dim, Expr, Fact, Node, Shape
from graphkit.ir.dims import provably_differ
from graphkit.limits import MAX_RANK

ABSENT = Fact()  # An omitted operand. It equals UNKNOWN, and `is` tells them apart.
NEWEST_OPSET = 10**6


class ShapeConflict(GraphkitError):
    """Raised by a shape rule when the operands provably do not fit."""


class Undecided(Exception):
    """A rule cannot go on: the node is malformed, or a conflict has been recorded. Only dtypes are then given."""


def show(shape: Iterable[Any]) -> str:
    return f"[{','.join('?' if size is None else str(size) for size in shape)}]"


class Call:
    """The attribute getters take any kind that has the same meaning, since wrong kinds are reported elsewhere."""

    __slots__ = ("conflict", "context", "inputs", "node", "opsets")

    def __init__(self, node: Node, inputs: Sequence[Fact], opsets: Mapping[str, int], context: NodeContext) -> None:
        self.node, self.inputs, self.opsets, self.context = node, inputs, opsets, context
        self.conflict: tuple[str, str, tuple[int, ...]] | None = None

    @property
    def opset(self) -> int:
        return self.opsets.get(self.node.domain) or NEWEST_OPSET

    def operand(self, position: int) -> Fact:
        return self.inputs[position] if position < len(self.inputs) else ABSENT

    def declared(self, position: int = 0) -> Fact:
        """What the file claims of an output."""
        return self.context.declared(position) if position < len(self.node.outputs) else UNKNOWN

    def fresh(self, position: int, axis: int) -> Expr:
        """The name of one axis of one of the node's outputs."""
        node = getattr(self.context, "node", self.node)
        name = node.outputs[position] or f"{node.handle}_{position}"
        return self.context.walk.symbols.fresh(self.context.place(position), node, name, axis)

    def with_inputs(self, *inputs: Fact) -> "Call":
        """For handing the node to a rule that takes other operands."""
        return Call(self.node, inputs, self.opsets, self.context)

    def integer(self, name: str, default: int | None = None) -> int:
        """Without a default, the attribute is required."""
        value = self.node.attr(name, default)
        if type(value) is int:
            return value
        return _integer(value[0] if isinstance(value, tuple) and len(value) == 1 else value)

    def integers(self, name: str) -> tuple[int, ...] | None:
        value = self.node.attr(name)
        if value is None:
            return None
        return tuple(map(_integer, value)) if isinstance(value, tuple) else (_integer(value),)

    def text(self, name: str, default: str = "") -> str:
        value = self.node.attr(name, default)
        if not isinstance(value, str):
            raise Undecided
        return value

    def given(self, name: str, position: int) -> bool:
        return self.operand(position) is not ABSENT or self.node.attr(name) is not None

    def sizes(self, name: str, position: int) -> Shape | None:
        """A list that is an attribute in some opsets and an operand in others; None if not even its length is known."""
        fact = self.operand(position)
        return self.integers(name) if fact is ABSENT else sizes_of(fact)

    def numbers(self, name: str, position: int) -> tuple[int, ...] | None:
        """As `sizes`, but None unless each is a plain number."""
        sizes = self.sizes(name, position)
        numbers = tuple(size for size in sizes or () if isinstance(size, int))
        return numbers if sizes is not None and len(numbers) == len(sizes) else None

    def report(self, code: str, message: str, *operands: int) -> None:
        """Records a conflict among the operands at these positions. The rule goes on with what it still knows."""
        if self.conflict is None:
            self.conflict = (code, message, operands)

    def refuse(self, code: str, message: str, *operands: int) -> Undecided:
        """Records a conflict and gives the exception that ends the rule."""
        self.report(code, message, *operands)
        return Undecided()

    def axis(self, axis: int, rank: int, operand: int = 0) -> int:
        """The axis counted from the front."""
        if not -rank <= axis < rank:
            raise self.refuse("axis-out-of-range", f"axis {axis} does not exist at rank {rank}", operand)
        return axis % rank

    def dims(self, position: int, rank: int) -> Shape:
        """The shape of an operand that must have this rank."""
        shape = self.operand(position).shape
        if shape is not None and len(shape) != rank:
            self.report("rank-mismatch", f"operand {position} needs rank {rank}, not {len(shape)}", position)
        return shape if shape is not None and len(shape) == rank else (None,) * rank

    def require_rank(self, position: int, at_least: int) -> None:
        rank = self.operand(position).rank
        if rank is not None and rank < at_least:
            raise self.refuse(
                "rank-mismatch", f"operand {position} needs rank {at_least} or more, not {rank}", position
            )

    def same(self, left: Dim, right: Dim, what: str, *operands: int) -> Dim:
        """The size that two must share, in its simpler spelling."""
        if left == right or right is None:
            return left
        if provably_differ(left, right):
            self.report("shape-mismatch", f"{what} are {left} and {right}", *operands)
            return None
        return simpler(left, right)


def operands_of(analysis: Analysis, node: Node) -> list[Fact]:
    """As a rule is handed them."""
    return [ABSENT if value is None else analysis.fact(value) for value in analysis.wiring.reads[node]]


def shapes_differ(left: Shape, right: Shape) -> bool:
    """Whether they provably do."""
    return len(left) != len(right) or any(map(provably_differ, left, right))


def simpler(left: Dim, right: Dim) -> Dim:
    """Of two spellings of one size: a number, else one in the inputs' symbols, else the shorter."""

    def weight(size: Dim) -> tuple[int, int]:
        if not isinstance(size, Expr):
            return (3 if size is None else 0), 0
        return (1 if all(least for _, least in size.symbols) else 2), size.size

    return min(left, right, key=weight)


def _integer(value: Any) -> int:
    if isinstance(value, int) or (isinstance(value, float) and value.is_integer()):
        return int(value)
    raise Undecided


def size_of(item: Any) -> Dim:
    if isinstance(item, Expr):
        return item
    return int(item) if isinstance(item, int) or (isinstance(item, float) and item.is_integer()) else None


def sizes_of(fact: Fact) -> Shape | None:
    """The contents of a list of sizes, with None for each unknown one."""
    if fact.items is not None:
        return tuple(map(size_of, fact.items))
    if fact.shape == ():
        return (None,)
    if fact.shape is not None and len(fact.shape) == 1 and isinstance(count := fact.shape[0], int):
        return (None,) * count if count <= 2 * MAX_RANK else None
    return None


def scalar_of(fact: Fact) -> Any:
    """The item of a one-element tensor, or None."""
    return fact.items[0] if fact.items is not None and len(fact.items) == 1 else None


def unknown_dims(rank: int | None) -> Shape | None:
    return None if rank is None or not 0 <= rank <= MAX_RANK else (None,) * rank


def with_dim(shape: Shape, axis: int, size: Dim) -> Shape:
    return (*shape[:axis], size, *shape[axis + 1 :])
