"""The steps of a session, with undo and redo."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from graphkit.workbench.checkpoint import Checkpoint
from graphkit.workbench.sources import Source


@dataclass(frozen=True, slots=True)
class Opening:
    """What `gk.load` was given, kept so that another graph of the same TorchScript IR can be chosen.

    `uploaded` marks files that came from the browser: the code names them without their temporary folder.
    """

    source: Any
    options: Mapping[str, Any] = field(default_factory=dict)
    uploaded: bool = False


@dataclass(frozen=True, slots=True, eq=False)
class HistoryStep:
    """A step with an `opening` owes nothing to the steps before it, and read the files in `sources`.

    `statement` assigns to `target`. `saved` has the files that the result was written to in place of those sources.
    """

    label: str
    result: Checkpoint
    statement: str
    changes: tuple[str, ...] = ()
    opening: Opening | None = None
    sources: tuple[Source, ...] = ()
    target: str = "model"
    saved: list[tuple[Source, ...]] = field(default_factory=list)


class History:
    def __init__(self) -> None:
        self.steps: list[HistoryStep] = []
        self.position = -1

    def push(self, step: HistoryStep) -> None:
        """What was undone is dropped."""
        self.position += 1
        self.steps[self.position :] = [step]

    def since_opening(self) -> list[HistoryStep]:
        """The steps that led to the current model, from the one that opened it."""
        done = self.steps[: self.position + 1]
        return done[max((index for index, step in enumerate(done) if step.opening), default=0) :]
