"""Fetching the tensor that the inspector shows: a weight from the file, or any other value from a run."""

from typing import Any

import numpy as np

from graphkit.diff.contents import constant_tensor
from graphkit.display.distribution import describe_numbers
from graphkit.display.readings import Readings
from graphkit.display.sections import Json
from graphkit.display.slices import describe_slice
from graphkit.errors import GraphkitError
from graphkit.ir import Value


class Slices:
    """Keeps the last array, since the next request is most often for another slice of it."""

    def __init__(self) -> None:
        self._last: tuple[Value, int, np.ndarray] | None = None

    def describe(self, readings: Readings, value: Value, index: str | None, visit: int | None) -> Json:
        """A slice; of an activation also the histogram of the whole, and which of how many visits this is."""
        if (weight := constant_tensor(value)) is not None:
            return {"slice": describe_slice(weight.numpy(), index)}
        run, last = readings.run, self._last
        if run is None or value not in run.statistics:
            raise GraphkitError("no run of this model has computed that value")
        visit = readings.visit_to_show(value) if visit is None else visit
        is_kept = last is not None and last[:2] == (value, visit)
        array = last[2] if last and is_kept else _as_array(run.array(value, visit))
        self._last = value, visit, array
        shown = {"slice": describe_slice(array, index), "visit": visit, "visits": run.statistics[value].visits}
        return (
            shown if is_kept and index is not None else shown | {"histogram": describe_numbers(array).get("histogram")}
        )


def _as_array(item: Any) -> np.ndarray:
    """A sequence of tensors of one shape has its members along a first axis."""
    if isinstance(item, np.ndarray):
        return item
    if isinstance(item, list) and all(isinstance(one, np.ndarray) and one.shape == item[0].shape for one in item):
        return np.array(item)
    raise GraphkitError("only a tensor, or a sequence of tensors of one shape, has a slice")
