"""What running the current model has shown."""

import operator
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from graphkit.display.readings import Readings
from graphkit.rewrite import Finding
from graphkit.verification import Verification
from graphkit.workbench.feeding import Feeding
from graphkit.workbench.replay import Variable, statement
from graphkit.workbench.trial import Trial


@dataclass(frozen=True, slots=True)
class RunReport:
    """Its findings, marks and code join the model's until the next step."""

    value: Any = None
    findings: Sequence[Finding] = ()
    marks: Mapping[int, str] = field(default_factory=dict)
    uses_baseline: bool = False
    statement: str = ""
    feeding: Feeding | None = None


def verification_report(result: Verification, options: Mapping[str, Any]) -> RunReport:
    code = statement("gk.verify", [Variable("before"), Variable("model")], options, "result")
    marks = dict.fromkeys(result.divergent_uids, "divergent")
    return RunReport(result, marks=marks, uses_baseline=True, statement=code)


class Runs(dict[str, RunReport]):
    """The last report of each kind, the latest last."""

    _readings: Readings | None = None

    def _value(self, name: str) -> Any:
        return self[name].value if name in self else None

    @property
    def verification(self) -> Verification | None:
        result: Verification | None = self._value("verification")
        return result

    @property
    def trial(self) -> Trial | None:
        result: Trial | None = self._value("runtime check")
        return result

    @property
    def readings(self) -> Readings:
        """The same object for as long as the results are the same."""
        results, kept = tuple(map(self._value, ("run", "profile", "blame"))), self._readings
        if kept is None or not all(map(operator.is_, results, (kept.run, kept.profile, kept.errors))):
            kept = self._readings = Readings(*results)
        return kept

    def drop_comparisons(self) -> None:
        for name in [name for name, run in self.items() if run.uses_baseline]:
            del self[name]
