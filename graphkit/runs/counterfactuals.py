"""What a node would have given with numbers in the place of NaN and infinity.

That tells a finite result that is right, such as tanh(inf), from one that is not, such as x / inf in a norm.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from graphkit.errors import GraphkitError
from graphkit.ir import Node, Wiring, dtypes
from graphkit.runs.reasons import largest
from graphkit.runs.spreading import ELEMENTWISE, MOVING, Port, where
from graphkit.runtime.node_runner import NodeRunner
from graphkit.runtime.stepping import Visit

_TOLERANCE = 0.02
_FOR_NAN = (100.0, -100.0)


class Counterfactuals:
    """Each method gives the node's results, or None if there is no telling."""

    def __init__(self, wiring: Wiring) -> None:
        self._runner = NodeRunner(wiring)  # Its own, so that the run's random numbers are left alone.

    def without_overflow(self, visit: Visit, results: Sequence[Any], meant: Mapping[int, np.ndarray]) -> Any:
        """In a wider type, and with what some operands were `meant` to be."""
        given = [meant.get(place, operand) for place, operand in enumerate(visit.operands)]
        narrow = {item.dtype for item in (*(visit.operands[place] for place in meant), *results) if _is_float(item)}
        needed = [item.dtype for item in meant.values() if _is_float(item)] or list(map(_wider, narrow))
        if needed:
            wide = np.result_type(*needed, *(dtype for dtype in narrow if dtype.itemsize >= 4))
            given = [
                item.astype(wide, copy=False) if _is_float(own) and own.dtype in narrow else item
                for own, item in zip(visit.operands, given, strict=True)
            ]
        return self._computed(visit, results, given)

    def with_stand_ins(self, visit: Visit, results: Sequence[Any], port: Port, is_arbitrary: bool) -> Iterator[Any]:
        """For an infinity the largest finite number; for NaN, or if it `is_arbitrary`, two numbers in turn."""
        place, kind = port
        if not _is_float(operand := visit.operands[place]):
            yield None
            return
        bound = largest(operand.dtype.name)
        for number in _FOR_NAN if kind == "nan" or is_arbitrary else [bound if kind == "+inf" else -bound]:
            given = list(visit.operands)
            given[place] = np.where(where(operand, kind), np.array(number, operand.dtype), operand)
            yield self._computed(visit, results, given)

    def _computed(self, visit: Visit, results: Sequence[Any], operands: list[Any]) -> Any:
        if not all(result is None or isinstance(result, np.ndarray) for result in results):
            return None
        if visit.node.op in ("Cast", "CastLike") and not visit.node.domain:
            return _cast(visit.operands[0], operands[0], results[0])
        try:
            found = self._runner(visit._replace(operands=operands))[: len(results)]
        except GraphkitError:
            return None
        return found if list(map(np.shape, found)) == list(map(np.shape, results)) else None


def _is_float(item: Any) -> bool:
    return isinstance(item, np.ndarray) and dtypes.is_float(item.dtype.name)


def _wider(dtype: np.dtype) -> np.dtype:
    return np.dtype("float32" if largest(dtype.name) < 1e30 else "float64")


def _cast(operand: np.ndarray, meant: np.ndarray, result: np.ndarray) -> list[np.ndarray] | None:
    if "O" in (operand.dtype.kind, result.dtype.kind):
        return None
    if _is_float(result):
        return [meant.astype("float64" if meant.itemsize == 8 else "float32", copy=False)]
    # No whole number is right for an infinity.
    is_undefined = ~np.isfinite(operand) if _is_float(operand) and result.dtype != bool else False
    return [np.where(is_undefined, (result == 0).astype(result.dtype), meant.astype(result.dtype))]


class Comparison:
    """One node's results beside what they would otherwise have been. `found` is what they hold.

    Through a node that keeps elements apart, wrong ones are followed on, as they may yet be left out or prove too small
    to matter. At any other the verdict `is_final`. `meant` has what results should be, where that is to be followed.
    """

    def __init__(self, node: Node, results: Sequence[Any], found: Sequence[Port]) -> None:
        self.results, self._found = results, found
        self.has_nan = any(kind == "nan" for _, kind in found)
        self._is_followed = not (node.domain or self.has_nan) and (node.op in ELEMENTWISE or node.op in MOVING)
        self.is_final = False
        self.wrong: set[int] = set()
        self.meant: dict[int, np.ndarray] = {}

    def add(self, others: Sequence[Any] | None, *, keeps_overflows: bool = False) -> bool:
        """Whether some result is wrong."""
        if others is None:
            self.is_final = True
            return True
        is_wrong = False
        for place, (result, other) in enumerate(zip(self.results, others, strict=True)):
            if result is None:
                continue
            taken = wrong_elements(result, other, visibly=not self._is_followed)
            if taken.any():
                is_wrong = True
                self.is_final |= not self._is_followed
                self.wrong.add(place)
            if keeps_overflows and not self.has_nan and any(at == place for at, _ in self._found):
                taken = taken | (np.isinf(result) & np.isfinite(other))
            if taken.any():
                self.meant[place] = np.where(taken, other, self.meant.get(place, result).astype(other.dtype))
        return is_wrong


def wrong_elements(result: np.ndarray, meant: np.ndarray, *, visibly: bool = False) -> np.ndarray:
    """The finite ones that are off; with `visibly`, also beside the size of the others."""
    if not _is_float(result):
        return np.asarray(result != meant)
    compared = np.isfinite(result) & np.isfinite(meant)
    wide = _wider(result.dtype)
    want = np.where(compared, meant.astype(result.dtype).astype(wide), 0)
    scale = np.abs(want) + (np.abs(want).sum() / max(np.count_nonzero(compared), 1) if visibly else 0)
    return np.asarray(compared & (np.isinf(want) | (np.abs(result.astype(wide) - want) > _TOLERANCE * scale)))
