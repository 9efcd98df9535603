"""Two models on one set of inputs: each value's error, and the nodes to blame. Either is worked out when asked for."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import median
from typing import Any, NamedTuple

import numpy as np

from graphkit.blame.forms import is_quantized_op
from graphkit.blame.measures import Error, error_between
from graphkit.blame.ranking import RankedPart
from graphkit.blame.recording import Place, Recording
from graphkit.blame.worker import Case, Report, investigate
from graphkit.errors import GraphkitError
from graphkit.ir import Node, Value, Wiring
from graphkit.ir.placement import module_paths
from graphkit.messages import percentage
from graphkit.rewrite.progress import report_progress
from graphkit.runtime.base import Feeds, Runtime
from graphkit.runtime.process import ProcessLost, isolated
from graphkit.runtime.sharing import shared

# The time limit is for one run of a model, and an inquiry makes many.
_RUNS = 20
_MATTERS = 1e-3
_FAR_MORE = 3
_FLOAT32_ROUNDING = 1e-6


class Side(NamedTuple):
    """A model, and how it was run. It `is_narrow` if it has float16 or bfloat16 values."""

    wiring: Wiring
    runtime: Runtime | Recording
    feeds: Feeds
    is_narrow: bool

    @property
    def rounds(self) -> bool:
        return self.is_narrow or any(is_quantized_op(node.op) for node in self.wiring.nodes())


class Deviation(NamedTuple):
    """How far a value of the second model is from its counterpart, with all that it inherits.

    `module` is the one that computes it, if the first model is a PyTorch module.
    """

    before: Value
    after: Value
    max_error: float
    sqnr_db: float
    cosine: float
    module: str | None = None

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
    `value_name` is that result's name in the second model; in the first, where the second only has a quantised copy.
    If the first model is a PyTorch module, `place` is the submodule at fault, and `node` is the export's.
    """

    nodes: tuple[Node, ...]
    callers: tuple[Node, ...]
    nodes_after: tuple[Node, ...]
    own: Deviation
    value_name: str
    harm: float
    is_measured: bool
    evidence: str
    scope: str
    place: Place | None = None

    @property
    def node(self) -> Node:
        return (self.nodes_after if self.place and self.nodes_after else self.nodes)[0]

    @property
    def module(self) -> str:
        return self.place.module if self.place else self.scope


class Setting(NamedTuple):
    """`inputs` and `outputs` pair values of the two models for certain; `hints` pair those that look alike.

    `second` is what the evidence calls the second model.
    """

    before: Side
    after: Side
    inputs: Sequence[tuple[Value, Value]]
    outputs: Sequence[tuple[Value, Value]]
    hints: Mapping[Value, Value]
    second: str = "the second model"


class Inquiry:
    def __init__(self, setting: Callable[[], Setting], *, differs: bool, timeout: float) -> None:
        self._make_setting, self._differs, self._timeout = setting, differs, timeout

    @cached_property
    def _setting(self) -> Setting:
        return self._make_setting()

    @property
    def _sides(self) -> tuple[Side, Side]:
        return self._setting.before, self._setting.after

    @property
    def is_prompt(self) -> bool:
        """Whether the suspects come soon enough for a display, which has not asked for them, to wait."""
        return True

    @property
    def deviations(self) -> tuple[Deviation, ...]:
        """In the order in which the first model computes them."""
        olds, news = self._values
        return tuple(Deviation.of(olds[old], news[new], error) for old, new, error in self._errors.errors)

    @property
    def unmatched(self) -> list[str]:
        return self._errors.unmatched

    @property
    def suspects(self) -> tuple[Suspect, ...]:
        """Worst first."""
        return tuple(map(self._suspect, self._causes.ranked_parts))

    @property
    def origin(self) -> Suspect | None:
        """The earliest fault that matters. Rounding is everywhere, so it is one only where it stands out."""
        if not (ranked_parts := self._causes.ranked_parts):
            return None
        worst = ranked_parts[0]
        least = min(worst.harm, 1) / 10 if worst.is_rounding else min(worst.harm / 10, _MATTERS)
        faults = [one for one in ranked_parts if not one.is_rounding and one.harm >= least]
        faults += [worst] if _stands_out(*ranked_parts) else []
        return self._suspect(min(faults, key=lambda one: one.depth)) if faults else None

    def _suspect(self, found: RankedPart) -> Suspect:
        old, new = found.parts[::-1] if self._is_reversed else found.parts
        (olds, news), (nodes, nodes_after) = self._values, self._nodes
        own = Deviation.of(olds[old.value], news[new.value], found.error)
        return Suspect(
            tuple(nodes[row] for row in old.nodes),
            tuple(nodes[row] for row in old.callers),
            tuple(nodes_after[row] for row in (*new.nodes, *new.callers)),
            own,
            (own.before if new.is_encoded else own.after).name,
            found.harm,
            found.is_measured,
            _evidence(found, self._causes.total),
            self._scope([nodes[row] for row in old.callers], nodes[old.nodes[0]]),
        )

    def _scope(self, callers: Sequence[Node], node: Node) -> str:
        levels = [*(call.handle.strip("/") for call in callers), module_paths(self._sides[0].wiring)[node]]
        return "/".join(filter(None, levels))

    @cached_property
    def _values(self) -> list[list[Value]]:
        return [list(side.wiring.values()) for side in self._sides]

    @cached_property
    def _nodes(self) -> list[list[Node]]:
        return [list(side.wiring.nodes()) for side in self._sides]

    @cached_property
    def _is_reversed(self) -> bool:
        """Harm is measured in the model that does not round, so that no cure is lost to the next rounding."""
        before, after = self._sides
        return before.rounds and not after.rounds and not any(old.producer for old, _ in self._setting.inputs)

    @cached_property
    def _errors(self) -> Report:
        return self._causes if "_causes" in vars(self) and not self._is_reversed else self._ask(causes=False)

    @cached_property
    def _causes(self) -> Report:
        return self._ask(causes=True)

    def _ask(self, *, causes: bool) -> Report:
        before, after = self._sides
        olds, news = ({value: row for row, value in enumerate(values)} for values in self._values)
        paired = self._setting.inputs, self._setting.outputs, self._setting.hints.items()
        inputs, outputs, hints = ([(olds[old], news[new]) for old, new in pairs] for pairs in paired)
        with shared(before.wiring.document) as first, shared(after.wiring.document) as second:
            runtimes, feeds = (before.runtime, after.runtime), (before.feeds, after.feeds)
            case = Case((first, second), runtimes, feeds, inputs, outputs, hints, self._differs, self._setting.second)
            case = case.reversed() if causes and self._is_reversed else case
            try:
                return isolated(investigate, case, causes, timeout=_RUNS * self._timeout, progress=report_progress)
            except ProcessLost as error:
                raise GraphkitError(f"the models' values could not be compared: {error}") from error


def _stands_out(worst: RankedPart, *others: RankedPart) -> bool:
    """It does far more harm than all the others; or a good part of it, by rounding far more coarsely than they do."""
    rest = math.hypot(*(one.harm for one in others))
    if worst.harm > _FAR_MORE * rest or not others:
        return True
    return worst.harm >= rest / 2 and worst.estimate >= _FAR_MORE * median(one.estimate for one in others)


def _evidence(found: RankedPart, total: float) -> str:
    if found.harm == math.inf:
        effect = "By itself it ruins an output"
    else:
        effect = (
            f"By itself it puts an output {'' if found.is_measured else 'an estimated '}{percentage(found.harm)} off"
        )
        effect += f", of {percentage(total)} in all" if found.harm <= total < math.inf else ""
    own = f"on sound operands its result is {percentage(found.error.relative)} off"
    is_amplified = 0 < found.error.relative < _FLOAT32_ROUNDING and found.harm > _MATTERS
    amplified = " Its own error is as small as rounding, and the model amplifies it." if is_amplified else ""
    return f"{effect}: {found.clue or own}.{amplified}"
