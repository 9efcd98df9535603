"""The parts of the second model between one recognised value and the next, each of which can be run by itself."""

from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from typing import Any

import numpy as np

from graphkit.blame.evaluation import MISSING, Slot, Step, replay, steps_for
from graphkit.blame.forms import CONVERSIONS, PASSIVE, Form
from graphkit.blame.measures import Error, distances, error_between, is_discrete, is_numeric, sample, tamed
from graphkit.blame.pairing import Pairing
from graphkit.diff.matching import operator_family
from graphkit.ops.traits import RESHAPING, SHAPE_READERS

_WEIGHTED = frozenset({"Conv", "ConvTranspose", "Gemm", "MatMul"})


class Site:
    """The second model's `steps` up to `result`, and the first model's `old_steps` up to its partner, `target`.

    `anchors` are the recognised slots that it starts from, each with its partner. `noise` is the error of sound
    rounding in its steps. After `measure`, `error` is what it gets wrong by itself, and `typical` the same for a
    typical element, which an outlier does not drown.
    """

    def __init__(self, pairing: Pairing, cuts: Mapping[Slot, Slot], targets: set[Slot], result: Slot) -> None:
        self.pairing, self.result, self.target, self._targets = pairing, result, cuts[result], targets

        def is_known(slot: Slot) -> bool:
            return slot is not result and (slot in cuts or slot.step.op in SHAPE_READERS)

        self.steps = steps_for([result], is_known) or []
        known = dict.fromkeys(slot for step in self.steps for slot in step.sources if is_known(slot))
        self.anchors = {slot: cuts[slot] for slot in known if slot in cuts}
        self._fixed = {slot: pairing.values[slot] for slot in known if slot not in cuts}
        self._lossy = [slot for slot in self.anchors if slot in pairing.forms and pairing.forms[slot].is_lossy]
        self.noise = max(pairing.noises.get(slot, 0) for step in self.steps for slot in step.results)
        self.error, self.typical, self.failure = Error(), 0.0, ""
        self._late: dict[Slot, Any] = {}

    @cached_property
    def old_steps(self) -> list[Step]:
        """Empty if the second model only does more to a value that it has already."""
        if self.target in self.anchors.values():
            return []
        target = self.target
        return (
            steps_for([target], lambda slot: slot is not target and (slot in self._targets or not slot.is_data)) or []
        )

    @cached_property
    def reads(self) -> list[Slot]:
        """The first model's values that `outcome` asks for."""
        inner = set(self.old_steps if self._lossy else ())
        needed = (slot for step in self.old_steps if inner for slot in step.sources if slot.step not in inner)
        return [slot for slot in dict.fromkeys([*self.anchors.values(), *needed]) if slot.order < self.target.order]

    def measure(self) -> None:
        old = self.pairing.old
        late = (slot for slot in self.anchors.values() if slot.order >= self.target.order and slot is not self.target)
        self._late = {slot: old.values[slot] for slot in late}
        want = old.real(self.target)
        got = self.outcome(old.values[self.target], old.values.__getitem__)
        self.error = Error() if want is MISSING else error_between(want, got)
        if is_numeric(want) and is_numeric(got) and want.size == got.size:
            self.typical = float(distances(tamed(sample(want)), tamed(sample(got))))

    def given(self, read: Callable[[Slot], Any]) -> dict[Slot, Any]:
        """What the steps start from: the first model's numbers, rounded as the second model holds them."""
        old, forms, given = self.pairing.old, self.pairing.forms, dict(self._fixed)
        for slot, partner in self.anchors.items():
            real = _real(old.forms.get(partner), read(partner))
            given[slot] = forms[slot].holding(real, rounded=True) if slot in forms else real
        return given

    def outcome(self, current: Any, others: Callable[[Slot], Any]) -> Any:
        """The target's real numbers with this part's own error in them, given the target's array and those it reads.

        The rounding of the anchors is the fault of whatever wrote them, so its effect is taken out again.
        """

        def read(slot: Slot) -> Any:
            return current if slot is self.target else self._late[slot] if slot in self._late else others(slot)

        old, forms, given = self.pairing.old, self.pairing.forms, self.given(read)
        want = _real(old.forms.get(self.target), current)
        got = self._checked(want, replay(self.steps, given, self.result))
        if not (self._lossy and is_numeric(want) and is_numeric(got) and want.size == got.size):
            return got
        operands = {slot: read(slot) for slot in (self.reads if self.old_steps else [self.target])}
        for slot in self._lossy:
            if form := old.forms.get(self.anchors[slot]):
                operands[self.anchors[slot]] = form.holding(forms[slot].real(given[slot]))
        expected = _real(old.forms.get(self.target), replay(self.old_steps, operands, self.target))
        if not (is_numeric(expected) and expected.size == want.size):
            return got
        return _transplanted(want, expected.reshape(want.shape), got.reshape(want.shape))

    def _checked(self, want: Any, array: Any) -> Any:
        if array is MISSING:
            self.failure = self.failure or next((step.failure for step in self.steps if step.failure), "")
        elif isinstance(want, np.ndarray) and isinstance(array, np.ndarray):
            is_misshapen_output = self.result in self.pairing.ports and want.shape != array.shape
            if want.size != array.size or is_misshapen_output:
                self.failure = self.failure or f"its result has the shape {list(array.shape)}, not {list(want.shape)}"
            if is_misshapen_output:
                return MISSING
        return _real(self.pairing.forms.get(self.result), array)


def _real(form: Form | None, array: Any) -> Any:
    return form.real(array) if form else array


def _transplanted(want: np.ndarray, expected: np.ndarray, got: np.ndarray) -> np.ndarray:
    """`want`, with the error that `got` has against `expected`; within their range, so that no sign flips."""
    if is_discrete(want) or not want.size:
        return np.where(got == expected, want, got)
    wide = np.promote_types(np.float32, want.dtype) if want.dtype.kind == "f" else np.float32
    want, expected, got = (one.astype(wide, copy=False) for one in (want, expected, got))
    own, inherited = got - expected, want - expected
    # The smaller difference is added, or a mask's huge fill value would swallow the narrower one that replaces it.
    moved = np.where(np.abs(inherited) < np.abs(own), got + inherited, want + own)
    if not np.isfinite(moved).all():
        moved = np.where(np.isfinite(expected) & np.isfinite(want), moved, want)
    low, high = np.fmin(want.min(), got.min()), np.fmax(want.max(), got.max())
    return np.asarray(moved if np.isnan(low) else np.clip(moved, low, high))


def sites(pairing: Pairing) -> Iterator[Site]:
    """In the second model's order."""
    cuts = _cuts(pairing)
    targets = set(cuts.values())
    return (Site(pairing, cuts, targets, slot) for slot in cuts if slot.step.node)


def _cuts(pairing: Pairing) -> dict[Slot, Slot]:
    """The pairs at which parts end. Where a value is recognised twice, the steps between join one side.

    A conversion is made for the sake of what reads it, and joins that, unless it ends a quantised operator.
    """
    partners, ports = pairing.partners, pairing.ports
    cuts = dict(partners)
    for slot in partners:
        earlier, steps = _restated(slot, partners)
        if earlier is None:
            continue
        ops = {step.op for step in steps}
        if ops <= CONVERSIONS | RESHAPING and not (
            "QuantizeLinear" in ops and _is_quantized_operator(earlier.step, slot)
        ):
            if slot not in ports:
                del cuts[slot]
        elif earlier not in ports and all(step in steps or step.op in SHAPE_READERS for step in earlier.readers):
            cuts.pop(earlier, None)
    return cuts


def _restated(slot: Slot, partners: Mapping[Slot, Slot]) -> tuple[Slot | None, list[Step]]:
    """The paired slot that this one gives again or quantises, if any, and the steps from there."""
    steps = [*(steps_for(slot.step.sources, lambda one: one in partners or not one.is_data) or ()), slot.step]
    sources = {source for step in steps for source in step.sources if source.is_data and source in partners}
    if len(sources) != 1:
        return None, steps
    (earlier,), ops = sources, {step.op for step in steps}
    is_quantized_copy = ops <= CONVERSIONS and "QuantizeLinear" in ops
    return earlier if is_quantized_copy or partners[earlier] is partners[slot] else None, steps


def _is_quantized_operator(step: Step, result: Slot) -> bool:
    """Whether it reads quantised numbers alone, as the QDQ format marks an operator that is to run on them.

    An activation between two quantised products looks the same, though its `result` is quantised for the second.
    """
    decoded = {source: source.step.op == "DequantizeLinear" for source in step.sources}
    if step.op in _WEIGHTED or step.op in PASSIVE or step.op == "Where":
        return any(decoded.values())
    is_arithmetic = step.op in ("Add", "Sub", "Mul", "Div", "Pow")
    data = [is_decoded for source, is_decoded in decoded.items() if source.is_data]
    if is_arithmetic or len(data) > 1:
        return all(decoded.values() if is_arithmetic else data)
    return any(data) and not any(operator_family(reader.op) in ("conv", "matmul") for reader in result.readers)
