"""NaN and infinity in weights, told apart from the infinities that masks and bounds hold on purpose."""

import math
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

import numpy as np
from onnx import SparseTensorProto, TensorProto

from graphkit.errors import GraphkitError
from graphkit.formats.stores import Slice
from graphkit.infer.analysis import Analysis, Memo, per_analysis
from graphkit.ir import Node, Tensor, Value, dtypes
from graphkit.messages import counted, listed
from graphkit.ops.traits import SELECTING
from graphkit.rewrite.finding import Finding, finding
from graphkit.rewrite.registry import code, dialect_free_check

# Weights of up to this size are all read. Of more, only the smallest are, up to the second size.
_ALL_UP_TO, _SOME_UP_TO = 128 * 2**20, 8 * 2**20
_CHUNK_BYTES = 2**20
_MAX_FOLLOWED = 2000
_SIGNS = {0: "NaN", 1: "+inf", -1: "-inf"}

NON_FINITE = code("non-finite-weight", "A weight holds NaN, or an infinity that is no mask's or bound's.")
NOT_SCANNED = code(
    "weights-not-scanned",
    f"Of over {_ALL_UP_TO >> 20} MiB of weights, only the smallest {_SOME_UP_TO >> 20} MiB are searched for NaN and "
    "infinity, unless `runtime=True`.",
)
_FLOAT_BYTES = Memo[Tensor, int]()
_NON_FINITE = Memo[Any, "_Census | None"]()


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


_HAND_ON = SELECTING | _names("Cast CastLike Concat Trilu GatherElements GatherND Neg")
_ADD = _names("Add Sum Sub")
_SPOILED = _names(
    "MatMul Gemm Einsum Conv ConvTranspose FusedConv FusedMatMul FusedGemm FC Mul PRelu RNN GRU LSTM "
    "BatchNormalization InstanceNormalization GroupNormalization LayerNormalization RMSNormalization "
    "QuantizeLinear DequantizeLinear MatMulNBits"
)
_SELECT = _names("Where Pad ScatterElements ScatterND Equal IsNaN IsInf Shape Size")
_ORDER = _names("Clip Min Max Less LessOrEqual Greater GreaterOrEqual ArgMax ArgMin TopK ReduceMax ReduceMin Sigmoid")
_EXPONENTIATE = _names("Softmax LogSoftmax Exp ReduceLogSumExp Multinomial")
# The operands that are added to the scores.
_ADDED = {"Attention": (3, 5), "MultiHeadAttention": (5,), "GroupQueryAttention": (10,)}


@dataclass(frozen=True, slots=True)
class _Census:
    """`counts` go by sign, 0 for NaN. `is_uniform`: all finite numbers are equal, as in a mask or a single bound."""

    counts: Counter[int]
    is_uniform: bool


@dialect_free_check
def non_finite_weights(analysis: Analysis) -> Iterator[Finding]:
    read, unread = _within_budget(analysis)
    yield from _findings(analysis, read)
    if unread:
        size = math.ceil(sum(tensor.nbytes for _, tensor in unread) / 2**20)
        message = (
            f"the largest {counted(len(unread), 'weight')}, {size:,} MiB in all, went unsearched for NaN and infinity; "
            "diagnose(runtime=True) or `check --runtime` reads every weight"
        )
        yield finding(NOT_SCANNED, message, severity="note")


def unscanned_weights(analysis: Analysis) -> list[Finding]:
    """The findings in the weights that `diagnose` leaves unread."""
    return list(_findings(analysis, _within_budget(analysis)[1]))


@per_analysis
def _within_budget(analysis: Analysis) -> tuple[list[tuple[Value, Tensor]], list[tuple[Value, Tensor]]]:
    """The float weights to read, and those to leave."""
    weights, sizes = [], _FLOAT_BYTES.of(analysis)
    for value in analysis.wiring.values():
        tensor = value.tensor
        if value.producer is not None and value.producer.op == "Constant":
            tensor = _constant(value.producer)
        if tensor is not None and value.is_used:
            if tensor not in sizes:
                sizes[tensor] = max(tensor.nbytes, 0) if dtypes.is_float(tensor.dtype) else 0
            if sizes[tensor]:
                weights.append((value, tensor))
    if sum(sizes[tensor] for _, tensor in weights) <= _ALL_UP_TO:
        return weights, []
    weights = sorted((pair for pair in weights if not pair[1].problem()), key=lambda pair: sizes[pair[1]])
    count = bisect_right(list(accumulate(sizes[tensor] for _, tensor in weights)), _SOME_UP_TO)
    return weights[:count], weights[count:]


def _constant(node: Node) -> Tensor | None:
    """Unlike `Node.constant`, this reads TorchScript's floats too, and makes no tensor of finite plain numbers."""
    for attribute in node.attributes:
        if attribute.kind in ("float", "floats") and not np.isfinite(attribute.value or 0).all():
            return Tensor.of(attribute.value, "float32")
        if attribute.tensors:
            return attribute.tensors[0]
    return None


def _findings(analysis: Analysis, weights: Iterable[tuple[Value, Tensor]]) -> Iterator[Finding]:
    known = _NON_FINITE.of(analysis)
    for value, tensor in weights:
        key = (tensor.store, tensor.dtype) if isinstance(tensor.store, Slice) else tensor
        if key not in known:
            try:
                known[key] = None if _is_plainly_finite(analysis, value) else _census(tensor)
            except GraphkitError:  # An unreadable tensor is a finding of its own.
                continue
        if (census := known[key]) is not None and (harmed := _harmed(analysis, value, census)) is not None:
            held = listed(f"{census.counts[sign]:,} {name}" for sign, name in _SIGNS.items() if census.counts[sign])
            reach = f"will reach {harmed[0].label}" if harmed else "will reach the outputs"
            message = f"the weight {value.name!r} holds {held} in {counted(tensor.size, 'number')}, which {reach}"
            nodes = dict.fromkeys((*value.consumers[:1], *harmed))
            yield finding(NON_FINITE, message, *nodes, values=[value.name], severity="warning")


def _is_plainly_finite(analysis: Analysis, value: Value) -> bool:
    """A quick answer for the small tensors that a graph has thousands of: a sum keeps NaN and infinity."""
    items = analysis.fact(value).items
    return items is not None and all(type(item) is float for item in items) and math.isfinite(sum(items))


def _chunks(tensor: Tensor) -> Iterator[np.ndarray]:
    store, proto, element = tensor.store, tensor.proto, dtypes.to_numpy(tensor.dtype or "")
    is_plain = dtypes.bits(tensor.dtype or "") >= 8
    if is_plain and isinstance(store, Slice) and not tensor.problem():
        for start in range(0, store.size, _CHUNK_BYTES):
            yield np.frombuffer(store.source.read(store.offset + start, min(_CHUNK_BYTES, store.size - start)), element)
    elif isinstance(proto, SparseTensorProto):
        yield np.zeros(1, element)
        yield Tensor(tensor.name, tensor.dtype, tuple(proto.values.dims), proto.values).numpy().ravel()
    elif is_plain and store is None and isinstance(proto, TensorProto) and len(raw := proto.raw_data) == tensor.nbytes:
        yield np.frombuffer(raw, element)
    else:
        yield tensor.numpy().ravel()


@np.errstate(invalid="ignore")
def _census(tensor: Tensor) -> _Census | None:
    """None if every number is finite."""
    counts: Counter[int] = Counter()
    levels: set[float] = set()
    for chunk in _chunks(tensor):
        finite = np.isfinite(chunk)
        if not finite.all():
            odd, chunk = chunk[~finite].astype(np.float32), chunk[finite]
            counts.update({0: int(np.isnan(odd).sum()), 1: int((odd > 0).sum()), -1: int((odd < 0).sum())})
        if len(levels) < 2 and chunk.size and (counts or tensor.nbytes > _CHUNK_BYTES):
            levels |= {float(chunk.min()), float(chunk.max())}
    return _Census(counts, len(levels) < 2) if counts else None


def _harmed(analysis: Analysis, weight: Value, census: _Census) -> tuple[Node, ...] | None:
    """The first node that the odd numbers spoil, none if that is an output, or None if they do no harm."""
    is_single = all(size == 1 for size in analysis.fact(weight).shape or ())
    pending = [(weight, sign) for sign in _SIGNS if census.counts[sign]]
    seen = set(pending)
    for value, sign in pending:
        is_deliberate = census.is_uniform and (sign != 0 or is_single)
        if value.returned and not is_deliberate:
            return ()
        for node in dict.fromkeys(value.consumers):
            position = analysis.wiring.reads[node].index(value)
            if _is_absorbed(node, position, sign, is_deliberate, is_single):
                continue
            if (turned := _sign_after(node, position, sign)) is not None:
                reached = [(result, turned) for result in filter(None, analysis.wiring.writes[node])]
                pending += [step for step in reached if step not in seen and len(seen) < _MAX_FOLLOWED]
                seen.update(reached)
            elif not sign or node.op in _SPOILED or not is_deliberate:
                return (node,)
    return None


def _sign_after(node: Node, position: int, sign: int) -> int | None:
    """None unless the node hands NaN or infinity on, as one of its results."""
    if node.op in _HAND_ON or (sign and (node.op in _ADD or (node.op, position) == ("Gemm", 2))):
        return -sign if (node.op, position) in (("Neg", 0), ("Sub", 1)) else sign
    return None


def _is_absorbed(node: Node, position: int, sign: int, is_deliberate: bool, is_single: bool) -> bool:
    """`sign` is 0 for NaN. A single infinite factor of a mask has a check of its own."""
    if node.op in _SELECT or (node.op, position) == ("CastLike", 1):
        return is_deliberate or sign != 0 or node.op in ("Shape", "Size", "CastLike", "IsNaN")
    if not sign:
        return False
    if node.op in _ORDER or (node.op, position) == ("Div", 1) or (node.op == "Mul" and is_single):
        return True
    return sign < 0 and (node.op in _EXPONENTIATE or position in _ADDED.get(node.op, ()))
