"""The result of a verification, and how its status follows from the evidence."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

from graphkit.frames import from_columns
from graphkit.infer.analysis import Analysis
from graphkit.ir import Value
from graphkit.messages import counted, listed
from graphkit.runtime.base import Feeds, Runtime
from graphkit.runtime.tolerance import Closeness, Status, Tolerance

if TYPE_CHECKING:
    import pandas as pd


class OutputResult(NamedTuple):
    """`max_rel_error` is the largest error as a share of the largest magnitude in the output to match."""

    name: str
    status: Status
    max_abs_error: float | None
    max_rel_error: float | None
    note: str

    @classmethod
    def of(cls, name: str, row: Closeness) -> "OutputResult":
        return cls(name, row.status, row.max_abs_error, row.max_rel_error, row.note)


@dataclass(frozen=True, eq=False, repr=False)
class Verification:
    """`judge` is where the outputs to match came from: a runtime's name, or "expected".

    `inputs` are those on which the models differed, if they did. `warning` says that the second model does not run,
    which every display puts first. `caveats` limit the status.
    """

    before: Analysis
    after: Analysis
    status: Status
    finding: str
    judge: str | None = None
    outputs: tuple[OutputResult, ...] = ()
    inputs: Feeds = field(default_factory=dict)
    first_divergence: str | None = None
    divergent_uids: tuple[int, ...] = ()
    warning: str = ""
    caveats: tuple[str, ...] = ()

    @property
    def explanation(self) -> str:
        """The reason, without the warning and the caveats."""
        place = "" if self.first_divergence is None else f"They first diverge at {self.first_divergence!r}."
        empty = listed(repr(name) for name, feed in self.inputs.items() if getattr(feed, "size", None) == 0)
        when = f"That is with an empty {empty}." if empty and self.status == "different" else ""
        return " ".join(filter(None, (self.finding, place, when)))

    @property
    def evidence(self) -> str:
        """The reason, without the warning."""
        return " ".join(filter(None, (self.explanation, *self.caveats)))

    @property
    def reason(self) -> str:
        return f"{self.warning} {self.evidence}".lstrip()

    def table(self) -> "pd.DataFrame":
        """A row for each output: name, status, max_abs_error, max_rel_error, note."""
        return from_columns({name: [getattr(row, name) for row in self.outputs] for name in OutputResult._fields})

    def __repr__(self) -> str:
        return f"{self.warning} {self.status}: {self.evidence}".lstrip()


class NotCompared(Exception):
    """Ends a verification early, with the reason. `refused` tells that its runtime refused the second model."""

    def __init__(self, reason: str, *, refused: bool = False) -> None:
        super().__init__(reason)
        self.refused = refused


def conclusion(outputs: Sequence[OutputResult], gaps: Sequence[str], source: str, trials: int) -> tuple[Status, str]:
    """`gaps` are what keeps agreement from meaning "same", apart from outputs that were not compared."""

    def described(status: Status) -> str:
        return listed((f"{row.name!r} ({row.note})" for row in outputs if row.status == status), limit=3)

    if wrong := described("different"):
        return "different", sentence(f"the second model differs from {source} in {wrong}")
    agreeing, skipped = sum(row.status == "same" for row in outputs), described("not compared")
    lacking = "; and ".join([f"there was nothing to compare in {skipped}"] * bool(skipped) + list(gaps))
    if not agreeing:
        return "not compared", sentence(lacking)
    finding = f"{counted(agreeing, 'output')} matched {source} on {counted(trials, 'set')} of inputs"
    return ("not compared", sentence(f"{finding}, but {lacking}")) if lacking else ("same", sentence(finding))


def tolerance_caveats(tolerances: Iterable[tuple[Value, Tolerance]]) -> Iterator[str]:
    loose = [(value, tolerance) for value, tolerance in tolerances if tolerance.rtol is None or tolerance.atol is None]
    for precision in ("float16", "bfloat16"):
        if names := listed((repr(value.name) for value, own in loose if own.precision == precision), limit=3):
            yield f"the tolerances for {names} are those of {precision}, to which numbers are rounded on the way"


def located(value: Value, *others: Value) -> dict[str, Any]:
    """Fields for the first divergence: its name, and the nodes that write it in the graphs as the user has them."""
    uids = dict.fromkeys(written.producer.uid for written in (value, *others) if written.producer)
    return {"first_divergence": value.name, "divergent_uids": tuple(uids)}


def does_not_run(runtime: Runtime, detail: str = "") -> str:
    return f"The second model does not run in {runtime.name}{detail}."


def sentence(text: str) -> str:
    return text and f"{text if text.startswith('onnx') else text[0].upper() + text[1:]}."
