"""What a workbench calls "before"."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, TypeAlias

from graphkit.diff import Comparison, compare
from graphkit.display.comparison_state import ComparisonExplorer
from graphkit.messages import counted
from graphkit.model import Model, analysis_of
from graphkit.workbench.history import HistoryStep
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
