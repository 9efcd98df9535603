"""A sample of each of the first model's values, by which the second model's values are recognised."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np

from graphkit.blame.evaluation import Evaluation, Slot
from graphkit.blame.forms import Form, form_of
from graphkit.blame.program import Program
from graphkit.blame.recording import Recording

# Of the values of one size, so many are looked at before and after a place.
_BEHIND, _AHEAD = 16, 112
_ACCUMULATING = frozenset({"MatMulInteger", "ConvInteger"})


def is_internal(slot: Slot) -> bool:
    """Whether it is a stage of a quantised operation, and so stands for no value by itself."""
    step = slot.step
    if step.op == "DynamicQuantizeLinear" or step.op in _ACCUMULATING:
        return True
    if step.op == "QuantizeLinear" or (step.op == "Gather" and step.sources[0].is_weight):
        return bool(slot.readers) and all(reader.op == "DequantizeLinear" for reader in slot.readers)
    data = [source for source in step.sources if source.is_data]
    is_scale = step.op == "Mul" and len(data) == 1 and data[0].step.op == "DynamicQuantizeLinear"
    return is_scale or (step.op == "Cast" and any(source.step.op in _ACCUMULATING for source in data))


class Landmarks:
    """Runs the program once. `values` then gives any of its values again. It may replay a `recording`."""

    def __init__(self, program: Program, recording: Recording | None = None) -> None:
        self.program, self.values, self.is_recorded = program, Evaluation(), recording is not None
        self.precision = recording.precision if recording else "float32"
        self.forms: dict[Slot, Form] = {}
        self.samples: dict[Slot, np.ndarray] = {}
        # By an image's height and width, the counts of channels that it occurs with.
        self.channels: dict[tuple[int, ...], set[int]] = defaultdict(set)
        self._by_size: dict[int, list[Slot]] = defaultdict(list)
        for slot in program.computed():
            if form := form_of(slot, self.values, self.forms):
                self.forms[slot] = form
                if form.size and slot.value and not is_internal(slot):
                    self.samples[slot] = form.sampled(self.values[slot])
                    self._by_size[form.size].append(slot)
                    self.channels[form.shape[2:]].update(form.shape[1:2])
        self._tables = {size: np.stack([self.samples[s] for s in slots]) for size, slots in self._by_size.items()}

    def real(self, slot: Slot, values: Evaluation | None = None) -> Any:
        array = (values or self.values)[slot]
        return self.forms[slot].real(array) if slot in self.forms else array

    def around(self, size: int, order: int) -> tuple[list[Slot], np.ndarray]:
        """The values of that size near a place in the program, and their samples."""
        slots = self._by_size.get(size, [])
        place = bisect_left(slots, order, key=lambda slot: slot.order)
        window = slice(max(place - _BEHIND, 0), place + _AHEAD)
        return slots[window], self._tables[size][window] if slots else np.empty((0, 0))

    def following(self, slot: Slot, limit: int) -> Iterator[Slot]:
        """What is computed from the slot's numbers, nearest first."""
        found, seen = [slot], {slot}
        for one in found:
            for result in (result for step in one.readers[:limit] for result in step.results):
                if len(found) > limit:
                    return
                if result.is_data and result not in seen:
                    seen.add(result)
                    found.append(result)
                    yield result
