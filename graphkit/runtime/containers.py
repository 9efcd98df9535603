"""The operators that only hand arrays on, in and out of sequences and optionals.

A sequence is a list, and an optional is its content or None. Passing a sequence to a runtime would copy all of it.
"""

from collections.abc import Callable
from typing import Any

import numpy as np


def _place(sequence: Any, position: Any, *, past_the_end: bool = False) -> int:
    """By default, the last one."""
    if not isinstance(sequence, list):
        raise TypeError("its first operand is not a sequence")
    last = len(sequence) - (not past_the_end)
    index = last if position is None else int(position.item())
    if not -len(sequence) <= index <= last or last < 0:
        raise IndexError(f"a sequence of length {len(sequence)} has no position {index}")
    return index + len(sequence) if index < 0 else index


def _insert(sequence: Any, tensor: Any, position: Any = None) -> list[Any]:
    place = _place(sequence, position, past_the_end=True)
    if sequence and sequence[0].dtype != tensor.dtype:
        raise TypeError(f"a sequence of {sequence[0].dtype} cannot take {tensor.dtype}")
    return [*sequence[:place], tensor, *sequence[place:]]


def _erase(sequence: Any, position: Any = None) -> list[Any]:
    place = _place(sequence, position)
    return [*sequence[:place], *sequence[place + 1 :]]


def _content(optional: Any) -> Any:
    if optional is None:
        raise ValueError("the optional is empty")
    return optional


CONTAINER_OPS: dict[str, Callable[..., Any]] = {
    "Identity": lambda operand: operand,
    "Optional": lambda operand=None: operand,
    "OptionalGetElement": _content,
    "OptionalHasElement": lambda optional=None: np.array(optional is not None),
    "SequenceAt": lambda sequence, position: sequence[_place(sequence, position)],
    "SequenceConstruct": lambda *tensors: list(tensors),
    "SequenceEmpty": list,
    "SequenceErase": _erase,
    "SequenceInsert": _insert,
    "SequenceLength": lambda sequence: np.array(_place(sequence, None, past_the_end=True), np.int64),
}
