"""What running a model showed, as a diagram uses it: colours, marks, and sections of the inspector."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from graphkit.display.sections import Json, row, section
from graphkit.draw import Group, Metric, Outline, node_id, value_id
from graphkit.draw.metrics.measured import error_metrics, profile_metrics, relative_error, run_metrics
from graphkit.draw.text import clip, compact_bytes, compact_number, compact_seconds, percentage
from graphkit.draw.units import Port, Unit
from graphkit.ir import Fact, Node, Value
from graphkit.verification import Verification

if TYPE_CHECKING:
    from graphkit.runs.activations import Activations
    from graphkit.runs.profiling import Profile

_SHOWN_OUTPUTS = 4


@dataclass(frozen=True)
class Readings:
    """`errors` is a verification whose deviations and suspects are at hand."""

    run: "Activations | None" = None
    profile: "Profile | None" = None
    errors: Verification | None = None

    @cached_property
    def metrics(self) -> dict[str, Metric]:
        made = [
            *(run_metrics(self.run) if self.run else ()),
            *(profile_metrics(self.profile) if self.profile else ()),
            *(error_metrics(self.errors) if self.errors else ()),
        ]
        return {metric.name: metric for metric in made}

    @property
    def marks(self) -> dict[int, str]:
        births = self.run.births if self.run else ()
        return {birth.node.uid: birth.kind for birth in reversed(births) if birth.node and not birth.harmless}

    def sections(self, outline: Outline, unit: Unit) -> list[Json]:
        subject = (unit.node or unit.value) if isinstance(unit, Port) else unit
        if subject is None or not self.metrics:
            return []
        if isinstance(subject, Group):
            return [section("Measured", self._extremes(outline, subject) + self._costs(outline, subject))]
        if isinstance(subject, Value):
            return [section("Measured", self._errors([subject])), self._numbers(subject, is_first=True)]
        values = [value for value in outline.analysis.wiring.writes[subject] if value][:_SHOWN_OUTPUTS]
        rows = [*self._births(subject), *self._blame(subject), *self._errors(values), *self._costs(outline, subject)]
        return [section("Measured", rows), *(self._numbers(value, value is values[0]) for value in values)]

    def _extremes(self, outline: Outline, group: Group) -> list[Json]:
        """For each metric, the node that gives a folded group its colour, or most of it."""
        rows = [birth for node in outline.nodes_in(group) for birth in self._births(node, link=True)][:3]
        titles = {"range": "largest value", "error": "largest error", "blame": "most harm", "time": "slowest"}
        for name in [name for name in titles if name in self.metrics]:
            amounts = outline.measured(self.metrics[name])
            if node := max(filter(amounts.get, outline.nodes_in(group)), key=amounts.__getitem__, default=None):
                rows.append(row(titles[name], self.metrics[name].format(amounts[node]), node.handle, node_id(node)))
        return rows

    def _costs(self, outline: Outline, unit: Node | Group) -> list[Json]:
        if self.profile is None:
            return []
        time, memory = self.metrics["time"], self.metrics["live_memory"]
        seconds, whole = (outline.total(time, part).least for part in (unit, outline.root))
        return [
            row("time", f"{compact_seconds(seconds)} ({seconds / whole:.1%})" if seconds else "none"),
            row("live memory", compact_bytes(int(outline.total(memory, unit).least))),
        ]

    def _births(self, node: Node, link: bool = False) -> list[Json]:
        return [
            row("harmless" if birth.harmless else "born here", birth.message, link=node_id(node) if link else "")
            | ({} if birth.harmless else {"tone": "error"})
            for birth in (self.run.births if self.run else ())
            if birth.node is node and not (link and birth.harmless)
        ]

    def _blame(self, node: Node) -> list[Json]:
        ranked = enumerate(self.errors.suspects if self.errors else (), 1)
        return [
            row(f"blame #{rank}", suspect.evidence)
            for rank, suspect in ranked
            if any(other.uid == node.uid for other in suspect.nodes_after)
        ][:1]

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
            return section(title, [row("", "The run gave no tensor here.")])
        figures = {name: getattr(numbers, name) for name in ("min", "max", "mean", "std")}
        faults = [f"{count:,} {what}" for count, what in ((numbers.nan, "NaN"), (numbers.inf, "infinite")) if count]
        about = [str(Fact(numbers.dtype, numbers.shape)), numbers.visits > 1 and f"{numbers.visits:,} visits"]
        about += [numbers.zeros and f"{numbers.zeros:,} zeros"]
        return {
            "title": title,
            "about": " · ".join(filter(None, about)),
            "faults": " and ".join(faults),
            "figures": [[name, compact_number(number)] for name, number in figures.items() if number is not None],
            "tensor": {"item": value_id(value), "eager": is_first},
        }
