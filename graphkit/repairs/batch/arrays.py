"""Inputs and results at another batch size or length than they were made at."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from graphkit.ir import Shape


def picked(parts: Sequence[np.ndarray], axis: int, size: int, order: Sequence[int], run: int = 0) -> np.ndarray:
    """A batch of these samples, out of batches of `size`. They take turns after `run` entries, or lie end to end."""
    shape = parts[0].shape
    run = run or shape[axis] // size
    split = (*shape[:axis], shape[axis] // max(size * run, 1), size, run, *shape[axis + 1 :])
    samples = np.concatenate([part.reshape(split) for part in parts], axis + 1).take(order, axis + 1, mode="wrap")
    return samples.reshape(*shape[:axis], shape[axis] // size * len(order), *shape[axis + 1 :])


def resized(item: Any, shape: Shape | None) -> Any:
    """Cut short, or continued from its start."""
    for axis, size in enumerate(shape or () if isinstance(item, np.ndarray) else ()):
        if isinstance(size, int) and size != item.shape[axis]:
            item = item.take(range(size), axis, mode="wrap")
    return item


def paddings(short: Mapping[str, Any], like: Mapping[str, Any]) -> list[dict[str, Any]]:
    """Filled up with zeros, which a mask of numbers takes for padding. A mask of booleans may mean either."""

    def padded(name: str, flag: bool) -> Any:
        if not isinstance(like[name], np.ndarray):
            return like[name]
        whole = np.full_like(like[name], flag and like[name].dtype == bool)
        whole[tuple(map(slice, short[name].shape))] = short[name]
        return whole

    has_flags = any(getattr(item, "dtype", None) == np.bool_ for item in like.values())
    return [{name: padded(name, flag) for name in like} for flag in (False, True)[: 1 + has_flags]]


def start_of(whole: Any, part: Any) -> np.ndarray | None:
    """As much of a padded input's result as the short input's has; None if that could show nothing."""
    is_fit = isinstance(whole, np.ndarray) and isinstance(part, np.ndarray) and whole.ndim == part.ndim
    return start if is_fit and (start := np.asarray(whole[tuple(map(slice, part.shape))])).any() else None
