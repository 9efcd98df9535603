"""How far the outputs move through one wrong part, measured in the export, as a recording cannot be run again."""

import math
from collections.abc import Iterable, Sequence
from functools import partial
from statistics import median
from typing import Any

from graphkit.blame.evaluation import MISSING, Evaluation, Slot, downstream
from graphkit.blame.harm import Cause, Harms
from graphkit.blame.measures import harm_between
from graphkit.blame.pairing import Pairing
from graphkit.blame.sites import Site


class ExportHarms(Harms):
    """The export runs on from a part twice, with its own result and with the module's, so that later faults cancel."""

    def __init__(self, pairing: Pairing, outputs: Iterable[tuple[Slot, Slot]]) -> None:
        self._pairing, self._outputs = pairing, list(outputs)
        super().__init__(pairing.old, (old for old, _ in self._outputs))

    def assess(self, causes: Sequence[Cause], likely: Sequence[Cause]) -> None:
        ranked = sorted(likely, key=lambda cause: -cause.estimate)
        measured = ranked[: self._runs]
        for cause in measured:
            cause.harm, cause.is_measured = self._moved(cause.worst, is_alone=len(ranked) == 1)
        gains = [cause.harm / cause.estimate for cause in measured if max(cause.harm, cause.estimate) < math.inf]
        for cause in ranked[self._runs :]:
            cause.harm = cause.estimate * median(gains or [1])

    def _moved(self, site: Site, *, is_alone: bool) -> tuple[float, bool]:
        wrong = self._run_from(site, cured=False)
        sound = [self._wanted.get(old) for old, _ in self._outputs] if is_alone else self._run_from(site, cured=True)
        if any(array is MISSING for array in sound):  # A later node fails whatever this part gives.
            return site.error.relative, False
        return (math.inf if site.failure else max(map(harm_between, sound, wrong), default=0)), True

    def _run_from(self, site: Site, *, cured: bool) -> list[Any]:
        pairing, values, later = self._pairing, Evaluation(), downstream([site.result.step])
        for slot in pairing.partners:
            if slot.step not in later or (cured and slot is site.result):
                values.force(slot, partial(self._recorded, slot))
        arrays = ((new, values[new]) for _, new in self._outputs)
        return [pairing.forms[new].real(array) if new in pairing.forms else array for new, array in arrays]

    def _recorded(self, slot: Slot) -> Any:
        real, form = self._old.real(self._pairing.partners[slot]), self._pairing.forms.get(slot)
        return form.holding(real) if form else real
