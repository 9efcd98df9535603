"""What one node does with NaN and infinities: which it makes, which it passes on, and which vanish in it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import reduce
from operator import or_
from typing import Any, Literal, TypeAlias

import numpy as np

from graphkit.ir import Node, Wiring, dtypes
from graphkit.ops.traits import BROADCASTING, SELECTING, SHAPE_READERS
from graphkit.runs import reasons
from graphkit.runs.statistics import Statistics

# A "wrong" element is a finite number that was computed from one of the others, and is not what it should be.
Kind: TypeAlias = Literal["nan", "+inf", "-inf", "wrong"]
# An operand's or a result's position, and a kind of element that it holds.
Port: TypeAlias = tuple[int, Kind]

ELEMENTWISE = BROADCASTING.union(
    ["Abs", "Neg", "Sign", "Ceil", "Floor", "Round", "Reciprocal", "Sqrt", "Exp", "Log", "Erf", "Not", "Clip"],
    ["Sin", "Cos", "Tan", "Asin", "Acos", "Atan", "Sinh", "Cosh", "Tanh", "Asinh", "Acosh", "Atanh"],
    ["Relu", "LeakyRelu", "Elu", "Selu", "Celu", "Gelu", "Mish", "Swish", "HardSwish", "ThresholdedRelu", "Shrink"],
    ["Sigmoid", "HardSigmoid", "Softplus", "Softsign", "Cast", "CastLike"],
)
MOVING = SELECTING.union(
    ["Concat", "Pad", "Trilu", "Compress", "GatherElements", "GatherND", "ScatterElements", "ScatterND", "Dropout"],
    ["DepthToSpace", "SpaceToDepth", "ReverseSequence", "OneHot", "SplitToSequence", "ConcatFromSequence"],
)
_INFINITE: tuple[Kind, ...] = ("+inf", "-inf")
_CHOOSING = frozenset(["ReduceMax", "ReduceMin", "MaxPool", "GlobalMaxPool", "TopK"])
_BLIND = SHAPE_READERS | {"EyeLike", "RandomNormalLike", "RandomUniformLike", "IsNaN", "IsInf"}


@dataclass(slots=True)
class Spread:
    """`born` has a reason for each kind that a result holds and did not get from an operand.

    `passed` leads from operands to results. What `vanished` went into finite results, which may or may not be right.
    """

    born: dict[Port, str] = field(default_factory=dict)
    passed: list[tuple[Port, Port]] = field(default_factory=list)
    vanished: list[Port] = field(default_factory=list)


def kinds_in(found: Statistics) -> tuple[Kind, ...]:
    if not (found.nan or found.inf):
        return ()
    counts: dict[Kind, int] = {"nan": found.nan, "+inf": found.inf - found.negative_inf, "-inf": found.negative_inf}
    return tuple(kind for kind, count in counts.items() if count)


def where(array: np.ndarray, kind: Kind) -> np.ndarray:
    found: np.ndarray = np.isnan(array) if kind == "nan" else array == (np.inf if kind == "+inf" else -np.inf)
    return found


def is_blind(wiring: Wiring, node: Node) -> bool:
    """Whether it reads no numbers, or is the model's own test for NaN or infinity."""
    reads = wiring.reads[node]
    return not node.domain and (node.op in _BLIND or (node.op == "Equal" and reads[0] is reads[-1]))


@dataclass(frozen=True, slots=True)
class Computation:
    """One visit of a node. `given` and `found` are what its operands and its results hold."""

    node: Node
    opset: int | None
    operands: Sequence[Any]
    results: Sequence[Any]
    given: Sequence[Port]
    found: Sequence[Port]

    def spread(self) -> Spread:
        op = "" if self.node.domain else self.node.op
        arrays = [one for one in (*self.operands, *self.results) if one is not None]
        is_numeric = all(isinstance(one, np.ndarray) and one.dtype.kind not in "Oc" for one in arrays)
        if op in ELEMENTWISE and is_numeric and self._broadcasts():
            return self._by_element(op)
        return self._by_row() if op in ("Softmax", "LogSoftmax") and is_numeric else self._by_tensor(op)

    def _broadcasts(self) -> bool:
        """Before opset 7, an attribute says how."""
        return (self.opset or 7) >= 7 or len(self.operands) == 1

    def _by_element(self, op: str) -> Spread:
        result, spread = self.results[0], Spread()
        read = self.operands[:1] if op == "CastLike" else self.operands
        held = self._held(op, read)
        old_nan = _any_of([marked for (_, kind), marked in held.items() if kind == "nan"])
        old = _any_of(list(held.values()))
        made = {kind: where(result, kind) for _, kind in self.found}
        for kind, marked in made.items():
            if (new := marked & ~(old_nan if kind == "nan" else old)).any():
                spread.born[0, kind] = _first_reason(op, read, result, new)
        finite = ~_any_of(list(made.values()))
        for port, marked in held.items():
            marked = marked if port[1] == "nan" else marked & ~old_nan
            if op == "Add" and port[1] == "-inf":  # A mask is not to blame for the overflow that it is added to.
                marked = marked & ~held.get((1 - port[0], "+inf"), np.False_)
            spread.passed += [(port, (0, kind)) for kind in made if (marked & made[kind]).any()]
            # An infinity compares as it should, and `x == -inf` is how a model finds its own mask.
            if (port[1] == "nan" or result.dtype != bool) and (marked & finite).any():
                spread.vanished.append(port)
        return spread

    def _held(self, op: str, read: Sequence[Any]) -> dict[Port, np.ndarray]:
        """The elements of each kind that an elementwise operator takes in."""
        held = {port: where(read[port[0]], port[1]) for port in self.given if port[0] < len(read)}
        if op == "Where":
            return {port: marked & (True, read[0] != 0, read[0] == 0)[port[0]] for port, marked in held.items()}
        return held

    def _spoilt_rows(self, axes: int | tuple[int, ...]) -> dict[Kind, Any]:
        """Those of a Softmax that each kind would turn into NaN."""
        scores, rows = self.operands[0], dict[Kind, Any]()
        for _, kind in self.given:
            if kind != "-inf":
                rows[kind] = where(scores, kind).any(axes) & ~rows.get("nan", np.False_)
            elif self.found:
                rows[kind] = where(scores, kind).all(axes)
        return rows

    def _by_row(self) -> Spread:
        scores, spread = self.operands[0], Spread()
        is_old = (self.opset or 13) < 13
        axis = self.node.attr("axis", 1 if is_old else -1) % max(scores.ndim, 1)
        axes = tuple(range(axis, scores.ndim)) if is_old else axis
        gives_nan = np.isnan(self.results[0]).any(axes) if (0, "nan") in self.found else np.False_
        for kind, marked in self._spoilt_rows(axes).items():
            if (marked & gives_nan).any():
                spread.passed.append(((0, kind), (0, "nan")))
                if kind != "nan":
                    spread.born[0, "nan"] = reasons.FULLY_MASKED if kind == "-inf" else reasons.INFINITE_SCORE
            if (marked & ~gives_nan).any():
                spread.vanished.append((0, kind))
        if (0, "-inf") in self.found and (0, "-inf") in self.given:
            spread.passed.append(((0, "-inf"), (0, "-inf")))
        reached = {to for _, to in spread.passed}
        spread.born |= {port: self._reason(port) for port in self.found if port not in reached}
        return spread

    def _by_tensor(self, op: str) -> Spread:
        spread, kinds = Spread(), {kind for _, kind in self.given}
        for port in self.found:
            if ("nan" not in kinds) if port[1] == "nan" else kinds.isdisjoint(_INFINITE):
                spread.born[port] = self._reason(port)
        is_hidden = op in MOVING or op == "Multinomial" or any(kind == "nan" for _, kind in self.found)
        for port in self.given:
            onward = list(self._onward(op, port, "nan" in kinds))
            spread.passed += [(port, to) for to in onward]
            if not onward and not is_hidden:
                spread.vanished.append(port)
        return spread

    def _onward(self, op: str, port: Port, reads_nan: bool) -> Iterator[Port]:
        keeps_kinds = port[1] == "nan" or (op in MOVING | _CHOOSING and not self.node.attribute("reduction"))
        if self._is_attention_mask(port) and len(self.given) > 1:
            return
        for to in self.found:
            if to[1] == port[1] or not (keeps_kinds or (to[1] == "nan" and reads_nan)):
                yield to

    def _is_attention_mask(self, port: Port) -> bool:
        return self.node.op.endswith("Attention") and port[0] > 2 and port[1] == "-inf"

    def _reason(self, port: Port) -> str:
        node, result = self.node, self.results[port[0]]
        if node.op in ("Constant", "ConstantOfShape") or (node.op == "Pad" and not self.given):
            return reasons.STORED
        reads_infinity = any(kind in _INFINITE for _, kind in self.given)
        if port[1] == "nan" and self.given and all(map(self._is_attention_mask, self.given)):
            return reasons.FULLY_MASKED
        return reasons.of_tensor(node.op, port[1] == "nan", reads_infinity, _dtype(result))


def _first_reason(op: str, operands: Sequence[Any], result: np.ndarray, born: np.ndarray) -> str:
    at = np.unravel_index(born.argmax(), born.shape)
    numbers = [float(np.broadcast_to(one, born.shape)[at]) for one in operands if one is not None]
    return reasons.of_element(op, numbers, float(result[at]), result.dtype.name)


def _dtype(item: Any) -> str:
    name = getattr(item[0] if isinstance(item, list) else item, "dtype", np.dtype("float32")).name
    return name if dtypes.is_float(name) else "float32"


def _any_of(masks: list[Any]) -> Any:
    return reduce(or_, masks) if masks else np.False_
