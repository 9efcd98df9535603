"""The result of a verification, and how its status follows from the evidence."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from graphkit.blame import Deviation, Inquiry, ModuleInquiry, Place, Suspect, blame_table, values_table
from graphkit.errors import GraphkitError
from graphkit.frames import from_columns
from graphkit.infer.analysis import Analysis
from graphkit.ir import Value
from graphkit.messages import counted, listed
from graphkit.runtime.base import Feeds, Run, Runtime
from graphkit.runtime.staging import DEFAULT_RUNTIME
from graphkit.runtime.tolerance import Closeness, Status, Tolerance

if TYPE_CHECKING:
    import pandas as pd


SECOND_MODEL = "the second model"
UNSTABLE = "unstable"
NOT_SOUGHT = "The search for the node at fault was cut short; blame() finishes it, which can take minutes."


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


class Divergence(NamedTuple):
    """A value's name, and the nodes that write it in either model. Where there is no such value, `remark` says why.

    `place` is the submodule that computes it, if a PyTorch module is the judge.
    """

    name: str | None = None
    uids: tuple[int, ...] = ()
    remark: str = ""
    place: Place | None = None

    @classmethod
    def at(cls, value: Value, *others: Value) -> "Divergence":
        uids = dict.fromkeys(written.producer.uid for written in (value, *others) if written.producer)
        return cls(value.name, tuple(uids))


@dataclass(frozen=True, eq=False, repr=False)
class Verification:
    """`judge` is where the outputs to match came from: a runtime's name, "expected" or "pytorch".

    `inputs` are those on which the models differed, if they did. `warning` says that the second model does not run,
    which every display puts first. `caveats` limit the status. `wrong` is the first value that was seen to differ;
    the `inquiry` looks behind it, when asked. Without one, `given` holds the errors against expected values.
    """

    before: Analysis
    after: Analysis
    status: Status
    finding: str
    judge: str | None = None
    outputs: tuple[OutputResult, ...] = ()
    inputs: Feeds = field(default_factory=dict)
    wrong: Divergence = Divergence()  # noqa: RUF009  # It is immutable.
    warning: str = ""
    caveats: tuple[str, ...] = ()
    inquiry: Inquiry | None = None
    given: tuple[Deviation, ...] = ()

    @cached_property
    def _divergence(self) -> Divergence:
        if self.wrong.name is None or self.inquiry is None:
            return self.wrong
        try:
            suspects, origin = self.inquiry.suspects, self.inquiry.origin
        except GraphkitError as error:
            return Divergence(remark=f"where they diverge is not known, as {error}")
        if origin is None:
            spread = f"no one node stands out: rounding adds up over {counted(len(suspects), 'node')}"
            return Divergence(remark=spread) if suspects else self.wrong
        uids = tuple(dict.fromkeys([origin.nodes_after[0].uid, origin.node.uid]))
        return Divergence(origin.value_name, uids, place=origin.place)

    @property
    def divergent_place(self) -> str:
        """In words, the submodule and the user's line at which a PyTorch module and its export first part."""
        return place.whereabouts if (place := self._divergence.place) else ""

    @property
    def first_divergence(self) -> str | None:
        return self._divergence.name

    @property
    def divergent_uids(self) -> tuple[int, ...]:
        """Also in the second model as the user has it, where its lowering was run."""
        name, uids, *_ = self._divergence
        if name is None or self.after.document.is_onnx:
            return uids
        named = [value for value in self.after.wiring.values() if value.name == name][-1:]
        return (*(value.producer.uid for value in named if value.producer), *uids)

    @cached_property
    def deviations(self) -> tuple[Deviation, ...]:
        return self.given or self._inquiry().deviations

    @cached_property
    def suspects(self) -> tuple[Suspect, ...]:
        return self._inquiry().suspects

    @property
    def unmatched(self) -> tuple[str, ...]:
        """In sentences, what `values()` and `blame()` do not cover."""
        return () if self.given else tuple(map(sentence, self._inquiry().unmatched))

    def values(self) -> "pd.DataFrame":
        """A row for each value that both models compute: name, name_after, max_error, sqnr_db, cosine, node, graph."""
        return values_table(self.deviations, of_module=isinstance(self.inquiry, ModuleInquiry))

    def blame(self) -> "pd.DataFrame":
        """The first model's nodes by the harm that the second model's version of each does by itself, worst first."""
        return blame_table(self.suspects, of_module=isinstance(self.inquiry, ModuleInquiry))

    def _inquiry(self) -> Inquiry:
        if self.inquiry is None and self.judge == "expected":
            raise GraphkitError("blame() runs both models, and expected= took the first one's place; leave it out")
        if self.inquiry is None:
            raise GraphkitError(f"the models were not run side by side, so no values can be compared. {self.finding}")
        return self.inquiry

    @property
    def explanation(self) -> str:
        """The reason, without the warning and the caveats."""
        place = NOT_SOUGHT
        if self.wrong.name is None or is_prompt(self):
            name, _, remark, _ = self._divergence
            inside = self.divergent_place and f", in {self.divergent_place}"
            place = sentence(remark) if name is None else f"They first diverge at {name!r}{inside}."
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


def is_prompt(result: Verification) -> bool:
    """Whether a display may ask where the models differ."""
    return result.status != "different" or result.inquiry is None or result.inquiry.is_prompt


class NotCompared(Exception):
    """Ends a verification early, with the reason. `refused` tells that its runtime refused the second model."""

    def __init__(self, reason: str, *, refused: bool = False) -> None:
        super().__init__(reason)
        self.refused = refused


def conclusion(
    outputs: Sequence[OutputResult], gaps: Sequence[str], source: str, trials: int, model: str = SECOND_MODEL
) -> tuple[Status, str]:
    """`gaps` are what keeps agreement from meaning "same", apart from outputs that were not compared."""

    def described(status: Status) -> str:
        return listed((f"{row.name!r} ({row.note})" for row in outputs if row.status == status), limit=3)

    if wrong := described("different"):
        return "different", sentence(f"{model} differs from {source} in {wrong}")
    agreeing, skipped = sum(row.status == "same" for row in outputs), described("not compared")
    has_numbers = any(row.note.startswith(UNSTABLE) for row in outputs)
    none = "no verdict can be given on" if has_numbers else "there was nothing to compare in"
    lacking = "; and ".join([f"{none} {skipped}"] * bool(skipped) + list(gaps))
    if not agreeing:
        return "not compared", sentence(lacking)
    finding = f"{counted(agreeing, 'output')} matched {source} on {counted(trials, 'set')} of inputs"
    return ("not compared", sentence(f"{finding}, but {lacking}")) if lacking else ("same", sentence(finding))


def on_runtimes(finding: str, first: Runtime | None, second: Runtime) -> str:
    """The finding, led by the runtimes, unless all ran on the default. Without a `first`, there is one model."""
    if first and first.name != second.name:
        where = f"With the first model in {first.name} and the second in {second.name}"
    else:
        where = "" if second.name == DEFAULT_RUNTIME.name else f"In {second.name}"
    return led_by(where, finding) if where else finding


def led_by(words: str, finding: str) -> str:
    return f"{words}, {finding[:1].lower()}{finding[1:]}"


def remarks_of(runs: Iterable[Run | None]) -> Iterator[str]:
    """As they are, since a runtime's name keeps its letter case."""
    return (f"{remark}." for remark in dict.fromkeys(remark for run in runs if run for remark in run.remarks))


def tolerance_caveats(tolerances: Iterable[tuple[Value, Tolerance]]) -> Iterator[str]:
    loose = [(value, tolerance) for value, tolerance in tolerances if tolerance.rtol is None or tolerance.atol is None]
    for precision in ("float16", "bfloat16"):
        if names := listed((repr(value.name) for value, own in loose if own.precision == precision), limit=3):
            yield f"the tolerances for {names} are those of {precision}, to which numbers are rounded on the way"


def does_not_run(runtime: Runtime, detail: str = "", model: str = SECOND_MODEL) -> str:
    return f"{model.capitalize()} does not run in {runtime.name}{detail}."


def sentence(text: str) -> str:
    return text and f"{text if text.startswith('onnx') else text[0].upper() + text[1:]}."
