"""What a workbench calls "before"."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, TypeAlias

from graphkit.diff import Comparison, compare
from graphkit.display.comparison_state import ComparisonExplorer
from graphkit.messages import counted
from graphkit.model import Model, analysis_of
from graphkit.workbench.history import History, HistoryStep
from graphkit.workbench.opening import name_of
from graphkit.workbench.wording import reworded_findings

Baseline: TypeAlias = Literal["opened", "previous", "other"]


@dataclass(eq=False)
class BeforeAfter:
    """Two models side by side. Nothing is compared or drawn until someone looks."""

    before: Model
    after: Model
    revision: int

    @cached_property
    def comparison(self) -> Comparison:
        return compare(analysis_of(self.before), analysis_of(self.after))

    @cached_property
    def explorer(self) -> ComparisonExplorer:
        return ComparisonExplorer(self.comparison, reworded_findings(self.before), reworded_findings(self.after))


@dataclass(frozen=True, slots=True)
class Lineage:
    """A model, and the steps that led to it from its opening."""

    model: Model
    steps: Sequence[HistoryStep]

    @property
    def label(self) -> str:
        taken = len(self.steps) - 1
        return f"{name_of(self.model)} after {counted(taken, 'step')}" if taken else name_of(self.model)

    def label_beside(self, other: "Lineage") -> str:
        """Two exports often have one name, in two folders."""
        files = self.steps[0].sources
        return files[0].name if files and len(self.steps) == 1 and self.label == other.label else self.label


class Before:
    """The choice among the model as opened, the previous step and another model."""

    def __init__(self, history: History) -> None:
        self._history = history
        self.choice: Baseline = "opened"
        self.other: Lineage | None = None
        # It is compared again after every step, so it alone among earlier models keeps its analysis.
        self.analysed: tuple[HistoryStep, Model] | None = None

    @property
    def chosen_other(self) -> Lineage | None:
        return self.other if self.choice == "other" else None

    @property
    def exists(self) -> bool:
        return self.chosen_other is not None or len(self._history.since_opening()) > 1

    @property
    def steps(self) -> Sequence[HistoryStep]:
        if other := self.chosen_other:
            return other.steps
        steps = self._history.since_opening()
        return steps[: max(1, len(steps) - 1) if self.choice == "previous" else 1]

    def model(self, current: Model) -> Model:
        if other := self.chosen_other:
            return other.model
        if not self.exists:
            return current
        step = self.steps[-1]
        self.analysed = (step, self.model_after(step, like=current))
        return self.analysed[1]

    def model_after(self, step: HistoryStep, like: Model) -> Model:
        return self.analysed[1] if self.analysed and self.analysed[0] is step else step.result.restored(like)

    def labels(self, current: Lineage) -> tuple[str, str]:
        """What "before" is, and what "after" is."""
        if other := self.chosen_other:
            return other.label_beside(current), current.label_beside(other)
        return "the previous step" if self.choice == "previous" else "the model as opened", current.label
