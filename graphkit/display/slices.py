"""A bounded part of a tensor for the inspector: a few numbers, a heat map, or an image."""

import base64
import re
from typing import Any, TypeAlias

import numpy as np

from graphkit.draw.metrics.measured import MASK
from graphkit.draw.text import clip
from graphkit.errors import GraphkitError

Index: TypeAlias = list[int | slice]

_MAX_SIDE = 128
_GRID_ROWS, _GRID_COLUMNS = 8, 4
_LEAST_IMAGE_SIDE = 8
_NUMBER = r"\s*(-?[0-9]{1,18})?\s*"
_ENTRY = re.compile(rf"{_NUMBER}(?:(:){_NUMBER}(?::{_NUMBER})?)?")


def describe_slice(array: np.ndarray, text: str | None = None) -> dict[str, Any]:
    """`text` is an index as NumPy takes it, such as "0, 3, :, 10:20". The default shows the first NaN or infinity."""
    index = _opening_index(array) if text is None else _parsed(text, array.shape)
    part = array[(*index, ...)]
    spans = [
        {"axis": axis, "start": range(size)[entry].start, "step": range(size)[entry].step}
        for axis, (entry, size) in enumerate(zip(index, array.shape, strict=True))
        if isinstance(entry, slice)
    ]
    shown = {"index": [_entry_text(entry) for entry in index], "shape": list(array.shape)}
    if not part.size:
        return shown | {"cells": []}
    is_numeric = array.dtype.kind not in "OSUc"
    if part.ndim == 3 and is_numeric and (channel := _channel_axis(part.shape, least=1)) is not None:
        del spans[channel]
        return shown | {"spans": spans, "picture": _picture(np.moveaxis(part, channel, -1))}
    if part.ndim > 2:
        raise GraphkitError("keep at most two axes, or three if the first or the last holds 3 colours")
    is_short = part.ndim < 2 and part.size <= _GRID_ROWS * _GRID_COLUMNS
    plane = np.atleast_2d(part)
    if is_short:
        flat = plane[0]
        rows = [flat[start : start + _GRID_COLUMNS] for start in range(0, flat.size, _GRID_COLUMNS)]
    elif is_numeric and (plane.shape[0] > _GRID_ROWS or plane.shape[1] > _GRID_COLUMNS):
        return shown | {"spans": spans, "picture": _picture(plane[..., None])}
    else:
        rows = list(plane[:_GRID_ROWS, :_GRID_COLUMNS])
    cells = [[_cell(item) for item in row.tolist()] for row in rows]
    return shown | {"cells": cells, "left_out": part.size - sum(map(len, cells))}


def _cell(item: object) -> str:
    return f"{item:.4g}" if isinstance(item, float | complex) else clip(str(item), 24)


def _channel_axis(shape: tuple[int, ...], least: int) -> int | None:
    """Of three axes, the one that holds red, green and blue."""
    if shape[0] == 3 and min(shape[1:]) >= least:
        return 0
    return 2 if shape[2] == 3 and min(shape[:2]) >= least else None


def _opening_index(array: np.ndarray) -> Index:
    wide = [axis for axis, size in enumerate(array.shape) if size != 1]
    is_image = array.dtype.kind not in "OSUc" and len(wide) >= 3
    is_image = is_image and _channel_axis(tuple(array.shape[axis] for axis in wide[-3:]), _LEAST_IMAGE_SIDE) is not None
    kept = wide[-3:] if is_image else wide[-2:]
    place = _first_fault(array)
    return [slice(None) if axis in kept or not size else place[axis] for axis, size in enumerate(array.shape)]


def _first_fault(array: np.ndarray) -> list[int]:
    if array.size and array.dtype.kind in "fV":
        for is_faulty in (np.isnan, np.isinf):
            if (faulty := is_faulty(array)).any():
                return [int(place) for place in np.unravel_index(faulty.argmax(), array.shape)]
    return [0] * array.ndim


def _parsed(text: str, shape: tuple[int, ...]) -> Index:
    entries = [entry for entry in text.strip().strip("[]").split(",") if entry.strip()]
    if (dots := [entry.strip() for entry in entries]).count("...") == 1:
        entries[dots.index("...") : dots.index("...") + 1] = [":"] * (len(shape) - len(entries) + 1)
    if len(entries) > len(shape):
        raise GraphkitError(f"the shape {list(shape)} has fewer axes than this index")
    entries += [":"] * (len(shape) - len(entries))
    return [_entry(entry, axis, size) for axis, (entry, size) in enumerate(zip(entries, shape, strict=True))]


def _entry(text: str, axis: int, size: int) -> int | slice:
    match = _ENTRY.fullmatch(text)
    if match is None or (match[4] and int(match[4]) == 0):
        raise GraphkitError(f"{clip(text.strip(), 20)!r} is no index: write one such as 0, : or 10:20")
    start, stop, step = (None if number is None else int(number) for number in match.group(1, 3, 4))
    if match[2] or start is None:
        return slice(start, stop, step)
    if not -size <= start < size:
        raise GraphkitError(f"axis {axis} has size {size:,}, so it has no index {start}")
    return start % size


def _entry_text(entry: int | slice) -> str:
    if isinstance(entry, int):
        return str(entry)
    return ":".join("" if part is None else str(part) for part in (entry.start, entry.stop, entry.step)).removesuffix(
        ":"
    )


def _picture(pixels: np.ndarray) -> dict[str, Any]:
    """Of [rows, columns, channels]. A block becomes one pixel that keeps its NaN, else its largest magnitude."""
    blocks = [-(-size // _MAX_SIDE) for size in pixels.shape[:2]]
    is_image = pixels.shape[2] == 3
    if is_image:
        blocks = [max(blocks)] * 2
    lowest = highest = pixels if pixels.dtype.kind in "biuf" else pixels.astype(np.float32)
    for axis, block in enumerate(blocks):
        starts = np.arange(0, pixels.shape[axis], block)
        lowest, highest = np.minimum.reduceat(lowest, starts, axis), np.maximum.reduceat(highest, starts, axis)
    lowest, highest = lowest.astype(np.float64), highest.astype(np.float64)
    with np.errstate(over="ignore", invalid="ignore"):
        numbers = lowest / 2 + highest / 2 if is_image else np.where(-lowest > highest, lowest, highest)
    largest = np.finfo(np.float32).max
    numbers = np.where(np.isfinite(numbers), numbers.clip(-largest, largest), numbers).astype("<f4")
    ordinary = numbers[(numbers > MASK) & (numbers < np.inf)]  # A mask would leave one colour for all the rest.
    return {
        "size": list(numbers.shape),
        "blocks": blocks,
        "numbers": base64.b64encode(numbers.tobytes()).decode(),
        "range": [float(ordinary.min()), float(ordinary.max())] if ordinary.size else [0, 0],
    }
