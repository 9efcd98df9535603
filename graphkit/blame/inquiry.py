"""Two models on one set of inputs: each value's error, and the nodes to blame. Either is worked out when asked for."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import median
from typing import Any, NamedTuple

import numpy as np

from graphkit.blame.explanation import percentage
from graphkit.blame.investigation import Case, Finding, Report, investigate
from graphkit.blame.measures import Error, error_between
from graphkit.errors import GraphkitError
from graphkit.ir import Node, Value, Wiring
from graphkit.ir.modules import module_path
from graphkit.runtime.base import Feeds, Runtime
from graphkit.runtime.process import ProcessLost, isolated
from graphkit.runtime.sharing import shared

# The time limit is for one run of a model, and an inquiry makes many.
_RUNS = 20
_MATTERS = 1e-3
_FAR_MORE = 3


class Side(NamedTuple):
    wiring: Wiring
    runtime: Runtime
    feeds: Feeds


class Deviation(NamedTuple):
    """How far a value of the second model is from its counterpart, with all that it inherits."""

    before: Value
    after: Value
    max_error: float
    sqnr_db: float
    cosine: float

    @classmethod
    def of(cls, before: Value, after: Value, error: Error) -> "Deviation":
        return cls(before, after, error.largest, error.sqnr_db, error.cosine)

    @classmethod
    def between(cls, value: Value, want: Any, got: Any) -> "Deviation":
        with np.errstate(all="ignore"):
            return cls.of(value, value, error_between(want, got))


@dataclass(frozen=True, slots=True)
class Suspect:
    """`nodes` of the first model, which the second computes with `nodes_after`; `callers` are the calls around them.

    `harm` is the outputs' relative error if only these were wrong, and `own` the error that they put into their result.
    It `is_rounding` if they compute in a narrower type. `depth` orders suspects as the first model computes them.
    """

    nodes: tuple[Node, ...]
    callers: tuple[Node, ...]
    nodes_after: tuple[Node, ...]
    own: Deviation
    harm: float
    is_measured: bool
    is_rounding: bool
    is_quantized_copy: bool
    depth: int
    evidence: str

    @property
    def node(self) -> Node:
        return self.nodes[0]

    @property
    def value_name(self) -> str:
        """Its result's name in the second model; in the first, where the second only has a quantised copy."""
        return (self.own.before if self.is_quantized_copy else self.own.after).name

    @property
    def module(self) -> str:
        levels = [*(node.handle.strip("/") for node in self.callers), module_path(self.node)]
        return "/".join(filter(None, levels))


class Inquiry:
    """`inputs` and `outputs` pair values of the two models for certain; `hints` pair those that look alike."""

    def __init__(
        self,
        before: Side,
        after: Side,
        inputs: Sequence[tuple[Value, Value]],
        outputs: Sequence[tuple[Value, Value]],
        hints: Mapping[Value, Value],
        *,
        differs: bool,
        timeout: float,
    ) -> None:
        self._sides, self._pairs = (before, after), (inputs, outputs, hints.items())
        self._differs, self._timeout = differs, timeout
        self._report: Report | None = None

    @cached_property
    def deviations(self) -> tuple[Deviation, ...]:
        """In the order in which the first model computes them."""
        olds, news = self._values
        return tuple(Deviation.of(olds[old], news[new], error) for old, new, error in self._ask(causes=False).errors)

    @cached_property
    def suspects(self) -> tuple[Suspect, ...]:
        """Worst first."""
        report, (olds, news) = self._ask(causes=True), self._values
        nodes, nodes_after = (list(side.wiring.nodes()) for side in self._sides)
        return tuple(
            Suspect(
                tuple(nodes[row] for row in found.nodes),
                tuple(nodes[row] for row in found.callers),
                tuple(nodes_after[row] for row in found.nodes_after),
                Deviation.of(olds[found.value], news[found.value_after], found.error),
                found.harm,
                found.is_measured,
                found.is_rounding,
                found.is_quantized_copy,
                found.depth,
                _evidence(found, report.total),
            )
            for found in report.findings or ()
        )

    @property
    def origin(self) -> Suspect | None:
        """The earliest fault that matters. Rounding is everywhere, so it is one only where it stands out."""
        if not (suspects := self.suspects):
            return None
        worst = suspects[0]
        least = min(worst.harm, 1) / 10 if worst.is_rounding else min(worst.harm / 10, _MATTERS)
        faults = [one for one in suspects if not one.is_rounding and one.harm >= least]
        if _stands_out(*self._ask(causes=True).findings or ()):
            faults.append(worst)
        return min(faults, key=lambda one: one.depth, default=None)

    @property
    def unmatched(self) -> list[str]:
        return self._ask(causes=False).unmatched

    @cached_property
    def _values(self) -> list[list[Value]]:
        return [list(side.wiring.values()) for side in self._sides]

    def _ask(self, *, causes: bool) -> Report:
        if self._report is None or (causes and self._report.findings is None):
            before, after = self._sides
            olds, news = ({value: row for row, value in enumerate(values)} for values in self._values)
            inputs, outputs, hints = ([(olds[old], news[new]) for old, new in pairs] for pairs in self._pairs)
            with shared(before.wiring.document) as first, shared(after.wiring.document) as second:
                runtimes, feeds = (before.runtime, after.runtime), (before.feeds, after.feeds)
                case = Case((first, second), runtimes, feeds, inputs, outputs, hints, self._differs)
                try:
                    self._report = isolated(investigate, case, causes, timeout=_RUNS * self._timeout)
                except ProcessLost as error:
                    raise GraphkitError(f"the models' values could not be compared: {error}") from error
        return self._report


def _stands_out(worst: Finding, *others: Finding) -> bool:
    """It does far more harm than all the others; or a good part of it, by rounding far more coarsely than they do."""
    rest = math.hypot(*(one.harm for one in others))
    if worst.harm >= min(_FAR_MORE * rest, 1):
        return True
    return worst.harm >= rest / 2 and worst.estimate >= _FAR_MORE * median(one.estimate for one in others)


def _evidence(found: Finding, total: float) -> str:
    if found.harm == math.inf:
        effect = "By itself it ruins an output"
    else:
        effect = (
            f"By itself it puts an output {'' if found.is_measured else 'an estimated '}{percentage(found.harm)} off"
        )
        effect += f", of {percentage(total)} in all" if total < math.inf else ""
    own = f"on sound operands its result is {percentage(found.error.relative)} off"
    return f"{effect}: {found.clue or own}."
