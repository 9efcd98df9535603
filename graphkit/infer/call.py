"""What a rule is handed: one node, its operands' facts, and ways to state what it needs of them."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from onnx import TensorProto

from graphkit.errors import GraphkitError
from graphkit.infer.analysis import Analysis
from graphkit.infer.demands import Case, Demand
from graphkit.infer.state import InferenceState
from graphkit.ir import UNKNOWN, Dim, Expr, Fact, Node, Shape, Value, dtypes
from graphkit.ir.dims import lowest, may_stretch, provably_differ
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
    """The attribute getters take any kind that has the same meaning, since wrong kinds are reported elsewhere.

    `original` is the node in the document, whose attributes may refer to those of a local function; `node` has them
    bound. `is_reusable` holds as long as the results follow from the operands' facts alone.
    """

    __slots__ = ("conflict", "demands", "inputs", "is_reusable", "node", "opsets", "original", "state")

    def __init__(self, node: Node, inputs: Sequence[Fact], opsets: Mapping[str, int], state: InferenceState) -> None:
        self.node = self.original = node
        self.inputs, self.opsets, self.state = inputs, opsets, state
        self.is_reusable = True
        self.demands: tuple[Demand, ...] = ()
        self.conflict: tuple[str, str, tuple[int, ...]] | None = None

    @property
    def opset(self) -> int:
        return self.opsets.get(self.node.domain) or NEWEST_OPSET

    def operand(self, position: int) -> Fact:
        return self.inputs[position] if position < len(self.inputs) else ABSENT

    def value(self, position: int) -> Value | None:
        """An operand in its graph; None for a node that is evaluated apart from any."""
        self.is_reusable = False
        reads = self.state.wiring.reads.get(self.original)
        return reads[position] if reads else None

    def _result(self, position: int) -> Value | None:
        self.is_reusable = False
        writes = self.state.wiring.writes.get(self.original, ())
        return writes[position] if position < len(writes) else None

    def declared(self, position: int = 0) -> Fact:
        """What the file claims of an output."""
        value = self._result(position)
        return info.type if value and (info := value.scope.declared.get(value.name)) else UNKNOWN

    def fresh(self, position: int, axis: int) -> Expr:
        """The name of one axis of one of the node's outputs."""
        node, value = self.original, self._result(position)
        scope = self.state.wiring.scope_of.get(node)
        place = (scope.path if scope else "") + (f"#{value.version}" if value and value.version else "")
        return self.state.symbols.fresh(place, node, node.outputs[position] or f"{node.handle}_{position}", axis)

    def with_inputs(self, *inputs: Fact) -> "Call":
        """For handing the node to a rule that takes other operands, and looks at nothing but them."""
        other = Call(self.node, inputs, self.opsets, self.state)
        other.original, self.is_reusable = self.original, False
        return other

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

    def dtype(self, name: str, default: str | None = None) -> str | None:
        """A dtype, given by its code or, as in opset 1, by its name."""
        value = self.node.attr(name)
        if isinstance(value, str):
            return dtypes.from_onnx(dict(TensorProto.DataType.items()).get(value.upper(), 0))
        return (dtypes.from_onnx(self.integer(name)) or None) if value else default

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

    def _demand(self, demand: Demand) -> None:
        self.demands += (demand,)
        self.state.demands.append(demand)

    def require(self, what: str, *cases: Case, shown: tuple[Dim | Shape, ...] = ()) -> None:
        """The node fails unless one of the cases holds. Numbers that do not fit are for `report`.

        `what` follows the node's label, and has {0} and {1} for the sides of the first case, and {2} on for `shown`.
        """
        for left, _, right in cases:
            if type(left) is not int or type(right) is not int:
                return self._demand(Demand("need", self.original, what, cases, shown))
        return None

    def require_least(self, size: Dim, least: int, what: str, *unless: Case, shown: Shape = ()) -> None:
        if size is None or (isinstance(size, Expr) and lowest(size) < least):
            self.require(what, (size, ">=", least), *unless, shown=shown)

    def require_sizes(self, sizes: Iterable[Dim]) -> None:
        """Computed sizes of a result must not be negative."""
        for size in sizes:
            if size is None or type(size) is Expr:  # Not a number, nor read from a shape.
                self.require_least(size, 0, "makes an axis of the size {0}, which must not be negative")

    def require_equal(self, left: Dim, right: Dim, what: str, *unless: Case) -> None:
        """`what` names the two sizes."""
        if left != right and left is not None and right is not None:
            self.require(f"needs {what} to be equal, and they are {{0}} and {{1}}", (left, "==", right), *unless)

    def require_indices(self, position: int, *sizes: Dim) -> None:
        """The operand's numbers must lie within an axis, counted from either end. With several sizes, its last axis
        has an index for each.
        """
        self._demand(Demand("index", self.original, "", tuple((position, ">=", size) for size in sizes)))

    def assume(self, case: Case) -> None:
        """The inferred results are right only where this holds, though the node may run elsewhere too."""
        self._demand(Demand("assumption", self.original, "gives a shape that later nodes cannot take", (case,)))

    def takes_shortcut(self) -> bool:
        """Whether the rule may give a formula that is wrong at a few small sizes, which is then noted."""
        if not self.state.is_exact:
            self._demand(Demand("shortcut", self.original))
        return not self.state.is_exact

    def leave_open(self, first_axis: int = 0, operands: Iterable[int] | None = None) -> None:
        """The node may demand more of symbolic sizes than its rule states: from this axis on, in these operands."""
        facts = self.inputs if operands is None else map(self.operand, operands)
        if not all(isinstance(size, int) for fact in facts for size in (fact.shape or ())[first_axis:]):
            self._demand(Demand("unknown", self.original))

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
            message = f"operand {position} needs rank {at_least} or more, not {rank}"
            raise self.refuse("rank-mismatch", message, position)

    def require_broadcast(self, position: int, target: Shape | None, *others: int) -> None:
        """The operand must stretch to `target`, which does not stretch."""
        shape = self.operand(position).shape
        if shape is not None and target is not None and not may_stretch(shape, target):
            self.report("broadcast-mismatch", f"cannot broadcast {show(shape)} to {show(target)}", position, *others)
            return
        for size, full in zip(reversed(shape or ()), reversed(target or ()), strict=False):
            if size != 1 and size != full and full is not None:
                self.require("broadcasts a size of {0} to {1}", (size, "==", full), (size, "==", 1))

    def require_shape(self, position: int, needed: Shape, *others: int) -> None:
        """None stands for any size."""
        shape = self.operand(position).shape
        if shape is not None and shapes_differ(shape, needed):
            code = "shape-mismatch" if len(shape) == len(needed) else "rank-mismatch"
            message = f"operand {position} needs the shape {show(needed)}, not {show(shape)}"
            self.report(code, message, position, *others)
            return
        for axis, (size, wanted) in enumerate(zip(shape or (), needed, strict=False)):
            if size != wanted and size is not None and wanted is not None:
                what = f"needs the size {{1}} on axis {axis} of operand {position}, which has {{0}}"
                self.require(what, (size, "==", wanted))

    def same(self, left: Dim, right: Dim, what: str, *operands: int, unless: Sequence[Case] = ()) -> Dim:
        """The size that two must share, in its simpler spelling. In the cases of `unless` they may differ."""
        if left == right or right is None:
            return left
        if provably_differ(left, right):
            self.report("shape-mismatch", f"{what} are {left} and {right}", *operands)
            return None
        self.require_equal(left, right, what, *unless)
        if unless and left is not None:
            self.assume((left, "==", right))
        return min(left, right, key=_complexity)


def operands_of(analysis: Analysis, node: Node) -> list[Fact]:
    """As a rule is handed them."""
    return [ABSENT if value is None else analysis.fact(value) for value in analysis.wiring.reads[node]]


def shapes_differ(left: Shape, right: Shape) -> bool:
    """Whether they provably do."""
    return len(left) != len(right) or any(map(provably_differ, left, right))


def if_empty(shape: Shape, but: int | None = None) -> list[Case]:
    """The cases in which a tensor has no elements, leaving one axis aside. Kernels often check nothing then."""
    sizes = (size for axis, size in enumerate(shape) if axis != but)
    return [(size, "==", 0) for size in sizes if size is None or lowest(size) < 1]


def _complexity(size: Dim) -> tuple[int, int]:
    """Orders the spellings of one size: a number, then one in the inputs' symbols, then the shorter."""
    if not isinstance(size, Expr):
        return (3 if size is None else 0), 0
    return (1 if all(least for _, least in size.symbols) else 2), size.size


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
