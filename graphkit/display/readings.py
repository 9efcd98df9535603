"""What running a model showed, as a diagram uses it: colours, marks, and sections of the inspector."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from graphkit.display.errors import Errors, harm_text
from graphkit.display.sections import Json, row, section
from graphkit.draw import Group, Metric, Outline, node_id, value_id
from graphkit.draw.metrics.costs import MACS, MEMORY, at_sizes
from graphkit.draw.metrics.measured import error_metrics, profile_metrics, relative_error, run_metrics
from graphkit.draw.text import clip
from graphkit.draw.units import Port, Unit
from graphkit.infer.analysis import Analysis
from graphkit.infer.given_sizes import with_shapes
from graphkit.ir import Fact, Node, Value
from graphkit.messages import compact_number, compact_seconds, percentage

if TYPE_CHECKING:
    from graphkit.runs.activations import Activations
    from graphkit.runs.births import Birth
    from graphkit.runs.profiling import Profile

_SHOWN_OUTPUTS = 4
_SHOWN_BIRTHS = 3


@dataclass(frozen=True)
class Readings:
    run: "Activations | None" = None
    profile: "Profile | None" = None
    errors: Errors | None = None

    @property
    def sizes(self) -> dict[str, int]:
        """The number that each named size had, by label."""
        return source.sizes if (source := self.run or self.profile) else {}

    @cached_property
    def sized(self) -> Analysis | None:
        """The model with the shapes that it had."""
        if (source := self.run or self.profile) is None:
            return None
        shapes = {value: one.shape for value, one in self.run.statistics.items()} if self.run else {}
        return with_shapes(source.analysis, self.sizes, shapes)

    @cached_property
    def metrics(self) -> dict[str, Metric]:
        made = [
            *(at_sizes(cost, lambda: self.sized) for cost in (MACS, MEMORY) if self.sizes),
            *(run_metrics(self.run) if self.run else ()),
            *(profile_metrics(self.profile) if self.profile else ()),
            *(error_metrics(self.errors.deviations, self.errors.suspects) if self.errors else ()),
        ]
        return {metric.name: metric for metric in made}

    @property
    def marks(self) -> dict[int, str]:
        if self.run is None:
            return {}
        marks: dict[int, str] = {birth.node.uid: birth.kind for birth in harmful(self.run)[::-1] if birth.node}
        return marks | ({self.run.failure.node.uid: "failed"} if self.run.failure else {})

    def visit_to_show(self, value: Value) -> int:
        """Of a value in a loop: the visit on which it first held NaN or infinity, if born there, or else the last."""
        assert self.run is not None
        born = (birth.visit for birth in harmful(self.run) if birth.value.scope is value.scope)
        found = self.run.statistics[value]
        return min(next(born, found.visits) if found.nan or found.inf else found.visits, found.visits - 1)

    def sections(self, outline: Outline, unit: Unit) -> list[Json]:
        subject = (unit.node or unit.value) if isinstance(unit, Port) else unit
        if subject is None or not self.metrics:
            return []
        if isinstance(subject, Group):
            return [section("Measured", self._extremes(outline, subject) + self._costs(outline, subject))]
        if isinstance(subject, Value):
            return [section("Measured", self._errors([subject])), self._numbers(subject, is_first=True)]
        values = [value for value in outline.analysis.wiring.writes[subject] if value][:_SHOWN_OUTPUTS]
        rows = [*self._faults(subject), *self._blame(subject), *self._errors(values)]
        rows += [*self._costs(outline, subject), *self._kernel(subject)]
        return [section("Measured", rows), *(self._numbers(value, value is values[0]) for value in values)]

    def _extremes(self, outline: Outline, group: Group) -> list[Json]:
        """For each metric, the node that gives a folded group its colour, or most of it."""
        nodes = outline.nodes_in(group)
        inside, births = set(nodes), harmful(self.run) if self.run else ()
        born = [(birth.kind, birth.node) for birth in births if birth.node and birth.node in inside]
        rows = [
            row(f"{'NaN' if kind == 'nan' else kind} born", node.handle, link=node_id(node)) | {"tone": "error"}
            for kind, node in born[:_SHOWN_BIRTHS]
        ]
        titles = {"range": "largest value", "error": "largest error", "blame": "most harm", "time": "slowest"}
        for name in [name for name in titles if name in self.metrics]:
            amounts = outline.measured(self.metrics[name])
            if node := max(filter(amounts.get, nodes), key=amounts.__getitem__, default=None):
                rows.append(row(titles[name], self.metrics[name].format(amounts[node]), node.handle, node_id(node)))
        return rows

    def _costs(self, outline: Outline, unit: Node | Group) -> list[Json]:
        rows = []
        if self.profile is not None:
            whole = self.profile.whole_seconds
            seconds = whole if unit is outline.root else outline.total(self.metrics["time"], unit).least
            share = f" ({seconds / whole:.1%})" if seconds else ""
            rows.append(row("time", compact_seconds(seconds) + share if seconds else "none"))
        for name in [name for name in ("live_memory", "macs") if name in self.metrics]:
            metric = self.metrics[name]
            if (amount := outline.total(metric, unit)).least and amount.exact:
                rows.append(row(metric.label.lower(), metric.format(amount.least)))
        return rows

    def _kernel(self, node: Node) -> list[Json]:
        if (profile := self.profile) is None:
            return []
        kernel, calls = profile.kernels.get(node, node.op), profile.calls.get(node, 0)
        texts = {"kernel": kernel != node.op and kernel, "calls": calls > 1 and f"{calls:,}"}
        return [row(label, text) for label, text in (*texts.items(), ("note", profile.notes.get(node))) if text]

    def _faults(self, node: Node) -> list[Json]:
        """The panel's head has named the node already."""
        if (run := self.run) is None:
            return []
        rows = [
            row("", birth.message.replace(f"at {node.label}", "here", 1))
            | ({} if birth.harmless else {"tone": "error"})
            for birth in run.births
            if birth.node is node
        ]
        if run.failure and run.failure.node is node:
            rows.append(row("", run.failure.message.replace(node.label, "It", 1)) | {"tone": "error"})
        return rows

    def _blame(self, node: Node) -> list[Json]:
        for rank, suspect in enumerate(self.errors.suspects if self.errors else (), 1):
            if any(other.uid == node.uid for other in suspect.nodes_after):
                return [row("own harm", f"{harm_text(suspect)}, rank {rank}"), row("", suspect.evidence)]
        return []

    def _errors(self, values: list[Value]) -> list[Json]:
        wanted = set(map(value_id, values))
        return [
            row("error", percentage(relative_error(one.sqnr_db)), f"{one.sqnr_db:.1f} dB, largest {one.max_error:.3g}")
            for one in (self.errors.deviations if self.errors else ())
            if value_id(one.after) in wanted
        ][:_SHOWN_OUTPUTS]

    def _numbers(self, value: Value, is_first: bool) -> Json:
        if self.run is None or value.constant is not None:
            return {}
        title = f"Numbers of {clip(value.name.rpartition('/')[2] or value.name, 60)}"
        numbers = self.run.statistics.get(value)
        if numbers is None:
            return section(title, [row("", "The run did not compute it.")])
        figures = {name: getattr(numbers, name) for name in ("min", "max", "mean", "std")}
        faults = [f"{count:,} {what}" for count, what in ((numbers.nan, "NaN"), (numbers.inf, "infinite")) if count]
        about = [str(Fact(numbers.dtype, numbers.shape)), f"over {numbers.visits:,} visits" * (numbers.visits > 1)]
        about += [f"{numbers.zeros:,} of {numbers.size:,} zero" * (numbers.zeros > 0)]
        return {
            "title": title,
            "about": " · ".join(filter(None, about)),
            "faults": " and ".join(faults),
            "figures": [[name, compact_number(number)] for name, number in figures.items() if number is not None],
            "tensor": {"item": value_id(value), "eager": is_first},
        }


def harmful(run: "Activations") -> "list[Birth]":
    return [birth for birth in run.births if not birth.harmless]
