"""Which axes Resize and Upsample can interpolate, and which of their options go together."""

import math
from collections.abc import Iterator, Sequence

from graphkit.ir.dims import product
from graphkit.messages import listed
from graphkit.repairs.kernel_limits.checking import OPERAND_SHAPE, OPERAND_VALUE, Fault, Use, limit
from graphkit.rewrite.rewriter import setting

_ROUNDINGS = ("round_prefer_floor", "round_prefer_ceil", "floor", "ceil")
# By mode and rank, the axes that must keep their size: one of these sets.
_KEPT: dict[str, dict[int, Sequence[tuple[int, ...]]]] = {
    "linear": {2: [()], 3: [()], 4: [(0, 1), (0, 3)], 5: [(0, 1)]},
    "cubic": {2: [()], 4: [(0, 1), (0, 3)]},
}


@limit("Resize", stage=0)
def compatible_options(use: Use) -> Iterator[Fault]:
    attr = use.node.attr
    mode = attr("mode", "nearest")
    if mode == "nearest" and attr("nearest_mode", "") not in ("", *_ROUNDINGS):
        yield use.refuses("nearest_mode", listed(map(repr, _ROUNDINGS), "or"))
    if mode == "nearest" and attr("antialias"):
        remedy = "removed antialias from {}, where it means nothing"
        yield use.refuses("antialias", "0 in nearest mode", setting(antialias=None), remedy)
    if attr("exclude_outside") and (mode == "nearest" or (mode == "linear" and not attr("antialias"))):
        yield use.refuses("exclude_outside", "0 unless the mode is cubic, or linear with antialias")


def _scales(use: Use, rank: int) -> tuple[int, list[float | None]]:
    """The position of the operand that gives the scales, and one for each axis where it is known."""
    shape, axes = use.dims(0, rank), use.node.attr("axes") or range(rank)
    by_sizes = use.has(3) and use.fact(3).shape != (0,)
    position = 3 if by_sizes else min(2, len(use.node.inputs) - 1)
    given = use.numbers(position) if position else use.node.attr("scales", ())
    is_stretched = not by_sizes or use.node.attr("keep_aspect_ratio_policy", "stretch") == "stretch"
    scales: list[float | None] = [1] * rank
    for axis, number in zip(axes, given if len(given) == len(axes) and is_stretched else [None] * rank, strict=False):
        size = shape[axis % rank] if by_sizes else 1
        scales[axis % rank] = number / size if number is not None and isinstance(size, int) and size else None
    return position, scales


@limit("Resize", "Upsample")
def resized_axes(use: Use) -> Iterator[Fault]:
    rank, mode = use.fact(0).rank, use.node.attr("mode", "nearest")
    if not rank:
        return
    position, scales = _scales(use, rank)
    changed = {axis: scale for axis, scale in enumerate(scales) if scale is not None and scale != 1}
    if not all(0 < scale < math.inf for scale in changed.values()):
        yield Fault(OPERAND_VALUE, "has a scale or a size that is not a positive number", (position,))
    elif mode in _KEPT and rank not in _KEPT[mode]:
        ranks = listed(map(str, _KEPT[mode]), "or")
        yield Fault(OPERAND_SHAPE, f"reads rank {rank}, and onnxruntime's {mode} mode takes rank {ranks}", (0,))
    elif mode in _KEPT and all(changed.keys() & kept for kept in _KEPT[mode][rank]):
        kept = listed((f"axes {first} and {second}" for first, second in _KEPT[mode][rank]), "or")
        resized = f"{'axes' if len(changed) > 1 else 'axis'} {listed(map(str, changed))}"
        yield Fault(OPERAND_VALUE, f"resizes {resized}, where onnxruntime's {mode} mode must keep {kept}", (position,))
    elif (mode, rank) == ("cubic", 4) and 1 in changed and min(changed.values()) < 1 and not use.node.attr("antialias"):
        yield Fault(OPERAND_VALUE, "shrinks a channels-last image, for which onnxruntime needs antialias", (position,))


@limit("Resize")
def region_of_interest(use: Use) -> Iterator[Fault]:
    rank, shape = use.fact(0).rank, use.fact(1).shape
    if use.node.attr("coordinate_transformation_mode") == "tf_crop_and_resize" and rank and shape is not None:
        counts = {2 * rank, 2 * len(use.node.attr("axes") or range(rank))}
        if product(shape) not in (0, *counts):
            yield from use.expect(1, *((count,) for count in sorted(counts)))
