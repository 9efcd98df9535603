"""A constant that was made for one length, for any: a fill, a count of positions, a causal mask, or a table."""

from collections.abc import Mapping
from typing import TypeAlias

import numpy as np

from graphkit.infer.call import with_dim
from graphkit.ir import Dim
from graphkit.ir.dims import add, sub
from graphkit.repairs.batch.shaping import ShapeWriter

Grown: TypeAlias = Mapping[int, Dim]  # The sizes that some axes are to have.

_LEAST_PATTERN = 3  # Any two numbers go up in even steps, or lie on either side of a diagonal.


def has_pattern(array: np.ndarray, sizes: Grown) -> bool:
    core, axes = _without_repeats(array, sizes)
    return not axes or _steps(core, axes) is not None or _diagonal(core, axes) is not None


def regrown(writer: ShapeWriter, name: str, array: np.ndarray, sizes: Grown) -> str:
    """What has no pattern is taken for a table of positions, of which a shorter input reads the first."""
    core, axes = _without_repeats(array, sizes)
    if not axes:
        result = writer.add_constant(core, role="fill")
    elif (steps := _steps(core, axes)) is not None:
        result = _counted(writer, core, steps, sizes)
    elif (diagonal := _diagonal(core, axes)) is not None:
        result = _triangle(writer, core, axes, diagonal, sizes)
    else:
        return writer.sliced(name, {axis: (0, size, 1) for axis, size in sizes.items()})
    counts = tuple(1 if axis in axes else sizes.get(axis, 1) for axis in range(array.ndim))
    return writer.stretched(result, counts) if len(axes) < len(sizes) else result


def _without_repeats(array: np.ndarray, sizes: Grown) -> tuple[np.ndarray, list[int]]:
    """The array with one entry on each axis along which it repeats, and the other axes that are to grow."""
    for axis in sizes:
        if (array == (first := array.take([0], axis))).all():
            array = first
    return array, sorted(axis for axis in sizes if array.shape[axis] > 1)


def _first(array: np.ndarray, axes: list[int]) -> np.ndarray:
    return array[tuple(slice(1 if axis in axes else None) for axis in range(array.ndim))]


def _steps(array: np.ndarray, axes: list[int]) -> dict[int, np.ndarray] | None:
    """The whole numbers by which it changes along each axis, as positions and grids do.

    A countdown from elsewhere than 0, or a count that is centred on 0, starts at a number that the length decides.
    """
    if array.dtype.kind not in "if" or not np.isfinite(array).all() or float(np.abs(array).max()) > 2**24:
        return None
    start, steps = _first(array, axes), {}
    for axis in axes:
        changes = np.diff(array, axis=axis)
        steps[axis] = step = _first(changes, axes)
        is_even = (changes == step).all() and (step == step.round()).all()
        if not is_even or (array.shape[axis] < _LEAST_PATTERN and step.max() > 1) or ((step < 0) & (start != 0)).any():
            return None
    is_offset = any(array.shape[axis] in start for axis in axes) and not start.all()  # Rows laid end to end.
    return steps if start.min() > -1 and not is_offset else None


def _diagonal(array: np.ndarray, axes: list[int]) -> int | None:
    """For one number up to a diagonal and another after it: 0 if that ends in the last corner, -1 if just before."""
    if len(axes) != 2 or array.shape[axes[0]] < _LEAST_PATTERN:
        return None
    planes = np.moveaxis(array, axes, (-2, -1))
    rows, columns = planes.shape[-2:]
    for diagonal in (0, -1):
        below = np.tri(rows, columns, columns - rows + diagonal, dtype=bool)
        if (planes == np.where(below, planes[..., -1:, :1], planes[..., :1, -1:])).all():
            return diagonal
    return None


def _positions(writer: ShapeWriter, rank: int, axis: int, size: Dim) -> str:
    return writer.reshaped(writer.count_to(size), with_dim((1,) * rank, axis, size))


def _counted(writer: ShapeWriter, array: np.ndarray, steps: Mapping[int, np.ndarray], sizes: Grown) -> str:
    start, dtype = _first(array, list(steps)), "int64" if array.dtype.kind == "i" else "float32"
    total = writer.add_constant(start, dtype, "start") if start.size > 1 or start.any() else ""
    for axis, step in steps.items():
        part = writer.cast(_positions(writer, array.ndim, axis, sizes[axis]), dtype)
        part = part if (step == 1).all() else writer.modern("Mul", part, writer.add_constant(step, dtype, "step"))
        total = writer.modern("Add", total, part) if total else part
    return writer.cast(total, array.dtype.name)


def _triangle(writer: ShapeWriter, array: np.ndarray, axes: list[int], diagonal: int, sizes: Grown) -> str:
    row, column = (_positions(writer, array.ndim, axis, sizes[axis]) for axis in axes)
    if (reach := add(sub(sizes[axes[1]], sizes[axes[0]]), diagonal)) != 0:
        row = writer.modern("Add", row, writer.vector((reach,)))
    above = writer.cast(writer.modern("Greater", column, row), "int64")
    corners = [array.take([-1], axes[0]).take([0], axes[1]), array.take([0], axes[0]).take([-1], axes[1])]
    if all((corner == corner.flat[0]).all() for corner in corners):
        # Unlike Where, Gather has a kernel for every dtype.
        mask = writer.modern(
            "Gather", writer.add_constant(np.array([one.flat[0] for one in corners]), role="mask"), above
        )
        counts = tuple(1 if axis in axes else size for axis, size in enumerate(array.shape))
        return writer.stretched(mask, counts) if max(counts) > 1 else mask
    below, beyond = (writer.add_constant(corner, role="mask") for corner in corners)
    return writer.modern("Where", writer.cast(above, "bool"), beyond, below)
