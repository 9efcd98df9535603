"""Numbers for an input that suit its role: an index, a mask, a length, a shape, a flag or plain data."""

import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from graphkit.infer.analysis import Analysis
from graphkit.ir import Expr, Node, Value, Wiring, dtypes
from graphkit.ir.dims import evaluated
from graphkit.ops.control_flow import ports
from graphkit.ops.traits import SELECTING

_MOVES_NUMBERS = SELECTING | {"Cast", "CastLike", "Compress"}
_FOLLOWED = 200
_WIDE_SPREAD = 5  # Enough to reach where activations saturate: Relu6 is Relu on standard normal numbers.
_FLAGS = {("If", 0), ("Loop", 1), ("Where", 0), ("Not", 0), ("Compress", 1)} | {
    (op, place) for op in ("And", "Or", "Xor") for place in (0, 1)
}
_COUNTS = {("Loop", 0), ("Div", 1), ("Mod", 1), ("Range", 1), ("Range", 2), ("Tile", 1), ("ConstantOfShape", 0)}
# The least and the greatest number for starts, ends, steps, pads and depths.
_RANGES = {
    **dict.fromkeys([("Slice", 1), ("DynamicSlice", 1), ("Range", 0), ("Pad", 1)], (0, 1)),
    **dict.fromkeys([("Slice", 2), ("DynamicSlice", 2), ("OneHot", 1)], (2, 4)),
    ("Slice", 4): (1, 1),
}
_AXES = {("Slice", 3), ("DynamicSlice", 3), ("Pad", 3), ("Unsqueeze", 1), ("CumSum", 1)}


@dataclass(frozen=True, slots=True)
class Draw:
    """One input of one trial. `sizes` are the symbols' values."""

    random: np.random.Generator
    trial: int
    shape: tuple[int, ...]
    sizes: Mapping[str, int]

    @property
    def count(self) -> int:
        return math.prod(self.shape)

    @property
    def is_cautious(self) -> bool:
        return self.trial == 2

    def integers(self, low: int, high: int) -> np.ndarray:
        """Both bounds are included."""
        high = min(max(low, high), 2**31 - 1)
        return self.random.integers(low, high, self.shape, np.int32, endpoint=True)

    def cycled(self, numbers: list[float] | list[int]) -> np.ndarray:
        return np.resize(np.array(numbers), self.shape)


def suitable_numbers(analysis: Analysis, value: Value, dtype: str, draw: Draw) -> np.ndarray:
    uses = list(_uses(analysis, value))
    bounds = [bound for node, place in uses if (bound := _index_bound(analysis, node, place, draw)) is not None]
    if bounds and dtype != "bool":
        return draw.integers(0, min(*bounds, 2 ** (dtypes.bits(dtype) - 1)) - 1)
    for node, place in sorted(uses, key=lambda use: use[0].op == "GroupQueryAttention"):  # Any other use goes first.
        if (numbers := _for_operand(analysis, node, place, dtype, draw)) is not None:
            return numbers
    if "mask" in value.name.lower() and draw.shape:
        return _padding_mask(draw)
    if dtype == "bool" or any((node.op, place) in _FLAGS for node, place in uses):
        return draw.cycled([_flag(analysis, value, draw.trial)]) if draw.count == 1 else draw.integers(0, 1)
    if not dtypes.is_integer(dtype):
        return _plain_floats(dtype, draw)
    if re.search(r"len(gth)?s?($|_)", value.name.lower()) and (length := _longest_axis(analysis, value, draw)):
        return draw.cycled([length])
    return _plain_integers(dtype, draw)


def branch_flags(analysis: Analysis, inputs: list[Value], trial: int) -> dict[Value, int]:
    """What a trial sets each input to that is one truth value, and so may choose a branch."""
    flags: dict[Value, int] = {}
    for value in inputs:
        fact = analysis.fact(value)
        if fact.container or fact.shape is None or any(size != 1 for size in fact.shape):
            continue
        if fact.dtype == "bool":
            flags[value] = bool(_flag(analysis, value, trial))
        elif dtypes.is_integer(fact.dtype) and any(node.op == "If" for node, _ in _uses(analysis, value)):
            flags[value] = _flag(analysis, value, trial)
    return flags


def _flag(analysis: Analysis, value: Value, trial: int) -> int:
    """All flags on, then all off, then every other one on."""
    if trial < 2:
        return 1 - trial
    earlier = analysis.wiring.main.inputs[max(value.position - _FOLLOWED, 0) : value.position]
    return 1 - sum(analysis.fact(other).dtype == analysis.fact(value).dtype for other in earlier) % 2


def _uses(analysis: Analysis, value: Value) -> Iterator[tuple[Node, int]]:
    """Each node and operand position that the value's numbers reach unchanged, nearest first."""
    wiring, reached = analysis.wiring, [value]
    for source in reached:
        for node in dict.fromkeys(source.consumers[:_FOLLOWED]):
            for place in (place for place, operand in enumerate(wiring.reads[node][:_FOLLOWED]) if operand is source):
                yield node, place
                onward = _passed_on(wiring, node, place)
                reached += [item for item in onward if item and len(reached) < _FOLLOWED and item not in reached]


def _passed_on(wiring: Wiring, node: Node, place: int) -> Iterator[Value | None]:
    """The results, and the inputs of subgraphs or of a function, that get this operand's numbers."""
    if (node.op in _MOVES_NUMBERS and place == 0) or node.op == "Concat":
        yield from wiring.writes[node]
    elif callee := wiring.callee(node):
        yield from wiring.bodies[callee].inputs[place:][:1]
    for body in wiring.children.get(node, ()):
        for port in ports(node, body.graph, wiring.opset(node)):
            if port.operand == place and port.role != "counter":
                yield from body.inputs[port.body_input :][:1]


def _sizes(analysis: Analysis, value: Value | None, draw: Draw) -> list[int]:
    """A size that is unknown counts as 1, which keeps an index valid."""
    sizes = (evaluated(size, draw.sizes) for size in analysis.fact(value).shape or ())
    return [size if isinstance(size, int) and 0 <= size < 2**31 else 1 for size in sizes]


def _along(sizes: list[int], axis: object) -> int:
    return sizes[axis] if isinstance(axis, int) and -len(sizes) <= axis < len(sizes) else 1


def _index_bound(analysis: Analysis, node: Node, place: int, draw: Draw) -> int | None:
    """How many things the operand chooses from, if it is an index."""
    operands = analysis.wiring.reads[node]
    data = _sizes(analysis, operands[0], draw)
    match node.op, place:
        case ("Gather" | "GatherElements" | "Scatter" | "ScatterElements" | "GatherBlockQuantized", 1):
            return _along(data, node.attr("axis", 0))
        case ("GatherND" | "ScatterND", 1):
            return min(data, default=1)
        case ("SoftmaxCrossEntropyLoss" | "NegativeLogLikelihoodLoss", 1):
            return _along(data, 1)
        case ("RoiAlign", 2):
            return _along(data, 0)
        case ("EmbedLayerNormalization", 0 | 1) if len(operands) > 4:
            return _along(_sizes(analysis, operands[2 + 2 * place], draw), 0)
        case ("RotaryEmbedding", _) if place == (1 if node.domain else 3) and len(operands) > 3:
            # com.microsoft's takes a lone position as that of the first token.
            return _along(_sizes(analysis, operands[2], draw), 0) if draw.count > 1 else 1
        case ("OneHot", 0) if len(operands) > 1:
            depth = (analysis.fact(operands[1]).items or (1,))[0]
            return depth if isinstance(depth, int) else 1
        case ("SequenceAt" | "SequenceErase" | "SequenceInsert", _) if place == len(operands) - 1 > 0:
            return 1
    return None


def _for_operand(analysis: Analysis, node: Node, place: int, dtype: str, draw: Draw) -> np.ndarray | None:
    """For operands that are sizes, axes or counts."""
    operands, count = analysis.wiring.reads[node], min(draw.count, 64)
    data, use = _sizes(analysis, operands[0], draw), (node.op, place)
    if (sizes := _sizes_or_axes(node, place, data, count)) is not None:
        return draw.cycled(sizes)
    if bounds := _RANGES.get(use) or _length_range(node, place, data):
        return draw.integers(*bounds)
    if use in _AXES or (place == 1 and node.op.startswith("Reduce")):
        return draw.cycled(list(range(count)))
    if node.op == "GroupQueryAttention" and place in (5, 6):  # The last token's position, and the number of tokens.
        cache = _sizes(analysis, operands[3], draw)
        return draw.cycled([_along(data, 1) + (_along(cache, 2) if cache else 0) - (place == 5)])
    return draw.integers(2, 4) if use in _COUNTS and dtypes.is_integer(dtype) else None


def _sizes_or_axes(node: Node, place: int, data: list[int], count: int) -> list[int] | None:
    """`count` numbers that fit `data`, the shape of the node's first operand."""
    match node.op, place:
        case ("Reshape", 1) if count:
            return [*(data + [1] * count)[: count - 1], math.prod(data[count - 1 :]) % 2**31]
        case ("Expand", 1) if count:
            return [size if size != 1 else 2 for size in ([1] * count + data)[-count:]]
        case ("Resize" | "Upsample", _) if place and not (node.op == "Resize" and place == 1 and len(node.inputs) > 2):
            factors = [1, 1, *[2] * count][:count]
            return [size * factor for size, factor in zip(data, factors, strict=False)] if place == 3 else factors
        case ("Split", 1) if count:
            total = _along(data, node.attr("axis", 0))
            return [total // count] * (count - 1) + [total - total // count * (count - 1)]
        case ("Squeeze", 1):
            return [axis for axis, size in enumerate(data) if size == 1] or [0]
    return None


def _length_range(node: Node, place: int, data: list[int]) -> tuple[int, int] | None:
    """For an operand that counts along an axis of the first."""
    match node.op, place:
        case ("TopK", 1):
            return 1, min(3, _along(data, node.attr("axis", -1)))
        case ("RNN" | "GRU" | "LSTM", 4):
            return 1, _along(data, 1 if node.attr("layout") else 0)
        case ("ReverseSequence", 1):
            return 1, _along(data, node.attr("time_axis", 0))
    return None


def _padding_mask(draw: Draw) -> np.ndarray:
    """Ones, then zeros, along the last axis; no row is all zeros."""
    length = draw.shape[-1]
    kept = draw.random.integers(length if draw.is_cautious else (length + 1) // 2, length + 1, (*draw.shape[:-1], 1))
    return np.asarray(np.arange(length) < kept)


def _longest_axis(analysis: Analysis, lengths: Value, draw: Draw) -> int | None:
    """The size that a vector of lengths most likely counts: another input's last symbolic axis after the first."""
    for value in analysis.wiring.main.inputs:
        symbolic = [size for size in (analysis.fact(value).shape or ())[1:] if isinstance(size, Expr)]
        if value is not lengths and symbolic and isinstance(length := evaluated(symbolic[-1], draw.sizes), int):
            return length
    return None


def _plain_floats(dtype: str, draw: Draw) -> np.ndarray:
    if draw.is_cautious:
        return 0.1 + 0.8 * draw.random.random(draw.shape, np.float32)
    spread = _WIDE_SPREAD if draw.trial == 1 and dtypes.bits(dtype) >= 32 else 1
    return spread * draw.random.standard_normal(draw.shape, np.float32)


def _plain_integers(dtype: str, draw: Draw) -> np.ndarray:
    if draw.is_cautious:
        return draw.integers(int(draw.count == 1), 1)
    bits, signed = dtypes.bits(dtype), dtype.startswith("int")
    if bits <= 8:
        return draw.integers(-(2 ** (bits - 1)) * signed, 2 ** (bits - signed) - 1)
    if draw.count == 1:
        return draw.integers(0, 0) if draw.trial else draw.integers(2, 5)
    return draw.integers(-9 * (signed and draw.trial == 1), 9)
