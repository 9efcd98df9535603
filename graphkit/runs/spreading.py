"""What one node does with NaN and infinities: which it makes, which it passes on, and which vanish in it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import reduce
from typing import Any, Literal, TypeAlias

import numpy as np

from graphkit.ir import Node, Wiring, dtypes
from graphkit.ops.traits import BROADCASTING, RESHAPING, SELECTING, SHAPE_READERS
from graphkit.runs import reasons
from graphkit.runs.statistics import Statistics

# A "wrong" element is a finite number that was computed from one of the others, and is not what it should be.
Kind: TypeAlias = Literal["nan", "+inf", "-inf", "wrong"]
# An operand's or a result's position, and a kind of element that it holds.
Port: TypeAlias = tuple[int, Kind]

_INFINITE: tuple[Kind, ...] = ("+inf", "-inf")
_ELEMENTWISE = BROADCASTING.union(
    ["Abs", "Neg", "Sign", "Ceil", "Floor", "Round", "Reciprocal", "Sqrt", "Exp", "Log", "Erf", "Not", "Clip"],
    ["Sin", "Cos", "Tan", "Asin", "Acos", "Atan", "Sinh", "Cosh", "Tanh", "Asinh", "Acosh", "Atanh"],
    ["Relu", "LeakyRelu", "Elu", "Selu", "Celu", "Gelu", "Mish", "Swish", "HardSwish", "ThresholdedRelu", "Shrink"],
    ["Sigmoid", "HardSigmoid", "Softplus", "Softsign", "Cast", "CastLike", "IsNaN", "IsInf", "Identity"],
)
_MOVING = SELECTING.union(
    ["Concat", "Pad", "Trilu", "Compress", "GatherElements", "GatherND", "ScatterElements", "ScatterND", "Dropout"],
    ["DepthToSpace", "SpaceToDepth", "ReverseSequence", "OneHot", "SplitToSequence", "ConcatFromSequence"],
    ["SequenceAt", "SequenceConstruct", "SequenceErase", "SequenceInsert", "Optional", "OptionalGetElement"],
)
_CHOOSING = frozenset(["ReduceMax", "ReduceMin", "MaxPool", "GlobalMaxPool", "TopK"])
_BLIND = SHAPE_READERS.union(
    ["EyeLike", "RandomNormalLike", "RandomUniformLike", "SequenceLength", "OptionalHasElement"]
)
# These give for an infinity what they give for any very large number.
_SATURATING = frozenset(
    {"Exp", "Sigmoid", "HardSigmoid", "Tanh", "Erf", "Atan", "Sign", "Softplus", "Relu", "Elu", "Selu", "Celu"}
    | {"Gelu", "Mish", "Swish", "HardSwish", "ThresholdedRelu", "Less", "LessOrEqual", "Greater", "GreaterOrEqual"}
    | {"Equal"}
)
_IGNORE_NEGATIVE_INFINITY = frozenset(["ArgMax", "Hardmax", "ReduceLogSumExp", "Multinomial", "NonMaxSuppression"])


@dataclass(slots=True)
class Spread:
    """`born` has a reason for each kind that a result holds and did not get from an operand.

    `passed` leads from operands to results. A `lost` operand spoils the results in elements that cannot be told;
    `wrong` marks those of the first result that can.
    """

    born: dict[Port, str] = field(default_factory=dict)
    passed: list[tuple[Port, Port]] = field(default_factory=list)
    lost: list[Port] = field(default_factory=list)
    wrong: np.ndarray | None = None


def kinds_in(found: Statistics) -> tuple[Kind, ...]:
    if not (found.nan or found.inf):
        return ()
    counts: dict[Kind, int] = {"nan": found.nan, "+inf": found.inf - found.negative_inf, "-inf": found.negative_inf}
    return tuple(kind for kind, count in counts.items() if count)


@dataclass(frozen=True, slots=True)
class Computation:
    """One visit of a node. `given` and `found` are what its operands and results hold; `wrong` marks, by operand."""

    wiring: Wiring
    node: Node
    operands: Sequence[Any]
    results: Sequence[Any]
    given: Sequence[Port]
    found: Sequence[Port]
    wrong: dict[int, np.ndarray]

    def spread(self) -> Spread:
        op = "" if self.node.domain else self.node.op
        arrays = [one for one in (*self.operands, *self.results) if one is not None]
        is_numeric = all(isinstance(one, np.ndarray) and one.dtype.kind not in "Oc" for one in arrays)
        if op in _BLIND:
            return Spread()
        with np.errstate(all="ignore"):
            if op in _ELEMENTWISE and is_numeric and self._broadcasts():
                return self._by_element(op)
            spread = self._by_row(op) if op in ("Softmax", "LogSoftmax") else self._by_tensor(op)
        for place, marked in self.wrong.items():
            if op in RESHAPING and place == 0:
                spread.wrong = marked.reshape(self.results[0].shape)
                spread.passed.append(((0, "wrong"), (0, "wrong")))
            else:
                spread.lost.append((place, "wrong"))
        return spread

    def _broadcasts(self) -> bool:
        """Before opset 7, an attribute says how."""
        return self.node.attribute("broadcast") is None and (self.node.op != "PRelu" or self.operands[1].size == 1)

    def _by_element(self, op: str) -> Spread:
        result, spread = self.results[0], Spread()
        read = self.operands[:1] if op == "CastLike" else self.operands
        held = {port: _where(read[port[0]], port[1]) for port in self.given if port[0] < len(read)}
        held |= {(place, "wrong"): marked for place, marked in self.wrong.items() if place < len(read)}
        if op == "Where":
            held = {port: marked & (True, read[0], ~read[0])[port[0]] for port, marked in held.items()}
        old_nan = _any_of([marked for (_, kind), marked in held.items() if kind == "nan"])
        old_inf = _any_of([marked for (_, kind), marked in held.items() if kind in _INFINITE])
        made = {kind: _where(result, kind) for _, kind in self.found}
        for kind, marked in made.items():
            if (new := marked & ~(old_nan if kind == "nan" else old_nan | old_inf)).any():
                at = np.unravel_index(new.argmax(), new.shape)
                numbers = [float(np.broadcast_to(one, new.shape)[at]) for one in read if one is not None]
                spread.born[0, kind] = reasons.of_element(op, numbers, float(result[at]), result.dtype.name)
        finite = ~_any_of(list(made.values()))
        for port, marked in held.items():
            marked = marked if port[1] == "nan" else marked & ~old_nan
            if op == "Add" and port[1] == "-inf":  # A mask is not to blame for the overflow that it is added to.
                marked = marked & ~held.get((1 - port[0], "+inf"), np.False_)
            spread.passed += [(port, (0, kind)) for kind in made if (marked & made[kind]).any()]
            vanished = np.broadcast_to(marked & finite, result.shape)
            if vanished.any() and not self._absorbs(op, port, vanished):
                spread.wrong = vanished if spread.wrong is None else spread.wrong | vanished
                spread.passed.append((port, (0, "wrong")))
        return spread

    def _absorbs(self, op: str, port: Port, vanished: np.ndarray) -> bool:
        """Whether the finite results at these elements are right."""
        kind, result, reads = port[1], self.results[0], self.wiring.reads[self.node]
        if kind == "wrong":
            return False
        if op in ("IsNaN", "IsInf") or (op == "Equal" and reads[0] is reads[1]):
            return True
        if kind == "nan":
            return False
        if op in ("Clip", "Min", "Max"):
            # An overflow may since have passed through a root, so only a low bound is sure to be what it should give.
            return kind == "-inf" or bool(result[vanished].max() <= reasons.largest(result.dtype.name) ** 0.5)
        if op in ("Div", "Reciprocal"):
            return self._is_logistic()
        return op in _SATURATING or result.dtype == bool

    def _is_logistic(self) -> bool:
        """Whether it divides by c + exp(x), which rightly gives 0 for a large x."""
        total = (divisor := self.wiring.reads[self.node][-1]) and divisor.producer
        terms = self.wiring.reads[total] if total and total.op == "Add" else ()
        has_exp = any(term and term.producer and term.producer.op == "Exp" for term in terms)
        return has_exp and any(term and term.constant for term in terms)

    def _by_row(self, op: str) -> Spread:
        scores, spread = self.operands[0], Spread()
        is_old = (self.wiring.opset(self.node) or 13) < 13
        axis = self.node.attr("axis", 1 if is_old else -1) % scores.ndim
        axes = tuple(range(axis, scores.ndim)) if is_old else axis
        rows = {kind: _where(scores, kind).any(axes) for _, kind in self.given if kind != "-inf"}
        if (0, "-inf") in self.given:
            rows["-inf"] = _where(scores, "-inf").all(axes)
        if "+inf" in rows and "nan" in rows:
            rows["+inf"] &= ~rows["nan"]
        gives_nan = np.isnan(self.results[0]).any(axes) if (0, "nan") in self.found else np.False_
        for kind, marked in rows.items():
            if (marked & gives_nan).any():
                spread.passed.append(((0, kind), (0, "nan")))
                if kind != "nan":
                    spread.born[0, "nan"] = reasons.FULLY_MASKED if kind == "-inf" else reasons.INFINITE_SCORE
            if (marked & ~gives_nan).any():
                spread.lost.append((0, kind))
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
        for port in self.given:
            onward = list(self._onward(op, port, "nan" in kinds))
            spread.passed += [(port, to) for to in onward]
            if not onward and not self._drops(op, port):
                spread.lost.append(port)
        return spread

    def _onward(self, op: str, port: Port, reads_nan: bool) -> Iterator[Port]:
        keeps_kinds = port[1] == "nan" or (op in _MOVING | _CHOOSING and not self.node.attribute("reduction"))
        if self._is_attention_mask(port) and len(self.given) > 1:
            return
        for to in self.found:
            if to[1] == port[1] or not (keeps_kinds or (to[1] == "nan" and reads_nan)):
                yield to

    def _drops(self, op: str, port: Port) -> bool:
        """Whether the results are right although this is not among them."""
        if op in _MOVING or self._is_attention_mask(port):
            return True
        if port[1] != "nan" and (op in _CHOOSING or any(kind == "nan" for _, kind in self.found)):
            return True
        return port[1] == "-inf" and op in _IGNORE_NEGATIVE_INFINITY

    def _is_attention_mask(self, port: Port) -> bool:
        return self.node.op.endswith("Attention") and port[0] > 2 and port[1] == "-inf"

    def _reason(self, port: Port) -> str:
        node, result = self.node, self.results[port[0]]
        if node.op in ("Constant", "ConstantOfShape") or (node.op == "Pad" and not self.given):
            return "it is a constant of the model"
        reads_infinity = any(kind in _INFINITE for _, kind in self.given)
        if port[1] == "nan" and self.given and all(map(self._is_attention_mask, self.given)):
            return reasons.FULLY_MASKED
        return reasons.of_tensor(node.op, port[1] == "nan", reads_infinity, _dtype(result))


def _dtype(item: Any) -> str:
    name = getattr(item[0] if isinstance(item, list) else item, "dtype", np.dtype("float32")).name
    return name if dtypes.is_float(name) else "float32"


def _where(array: np.ndarray, kind: Kind) -> np.ndarray:
    found: np.ndarray = np.isnan(array) if kind == "nan" else array == (np.inf if kind == "+inf" else -np.inf)
    return found


def _any_of(masks: list[np.ndarray]) -> Any:
    return reduce(np.logical_or, masks, np.False_)
