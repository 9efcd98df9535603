"""The whole model's NaN or infinity as the test of a part, for `graphkit reduce --nan`."""

from dataclasses import dataclass

from graphkit.reducing.failures import Verdict
from graphkit.reducing.result import Part
from graphkit.runs.births import Birth, verdict
from graphkit.runtime.process import ProcessLost


@dataclass(frozen=True, slots=True)
class _Fault:
    """Where it is born. `others` are the values of the other births, and `carried` the inputs of the loops around."""

    kind: str
    value: str
    op: str | None
    others: frozenset[str]
    carried: frozenset[str]

    def is_shown_by(self, birth: Birth) -> bool:
        if birth.harmless or birth.kind != self.kind:
            return False
        if birth.value.name == self.value:
            return True
        if birth.node is None:  # A later trip is fed what an earlier one spoiled, and so leads the search there.
            return birth.value.name in self.carried
        # What is taken out of a function or a branch may get another name.
        return birth.node.op == self.op and birth.value.name not in self.others


class NonFinite:
    """A cut makes outputs of inner values, so a mask's harmless -inf seems to do harm. Only the first fault counts."""

    def __init__(self, runtime: str, timeout: float) -> None:
        self._runtime, self._timeout = runtime, timeout
        self._fault: _Fault | None = None

    def __call__(self, part: Part) -> Verdict:
        try:
            run = part.run(partial=True, runtime=self._runtime, timeout=self._timeout)
        except ProcessLost as error:
            return Verdict(None, str(error))
        if self._fault is None and (culprit := run.culprit):
            value = culprit.value
            self._fault = _Fault(
                culprit.kind,
                value.name,
                culprit.node.op if culprit.node else None,
                frozenset(birth.value.name for birth in run.births[1:]),
                frozenset(port.name for scope in value.scope.outwards() if scope.parent for port in scope.inputs),
            )
        for birth in run.births:
            if self._fault and self._fault.is_shown_by(birth):
                return Verdict(True, birth.message)
        return Verdict(False, run.summary if run.failure else verdict(run.births))
