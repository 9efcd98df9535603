"""What the rules of one walk share."""

import re
import sys
from dataclasses import dataclass, field
from typing import Any

from graphkit.ir import Severity
from graphkit.lower import Builder, declaration
from graphkit.lower.aten.aliasing import Aliases

_MAX_UNROLLED_NODES = 20_000
_OLD_SPELLING = re.compile(r"^None$|\d:\d|\d!")  # Later NoneType and strides=[...].
_NEW_SPELLING = re.compile(r"NoneType|strides=")


@dataclass(slots=True)
class State:
    aliases: Aliases = field(default_factory=Aliases)
    # The tracer records a Python number as a constant tensor, which still promotes as a number. These are their names.
    traced_numbers: set[str] = field(default_factory=set)
    nested_containers: dict[int, Any] = field(default_factory=dict)  # By id.
    run_time_branches: int = 0
    unroll_budget: int = _MAX_UNROLLED_NODES
    release_before: tuple[int, int] | None = None
    is_undated: bool = False
    convolves: bool | None = None


def state(b: Builder) -> State:
    if not isinstance(b.state, State):
        b.state = State()
    return b.state


def report_once(b: Builder, code: str, reason: str, severity: Severity) -> None:
    """One finding for each reason, at the first node that has it, however many layers repeat it."""
    if b.node and not any((problem.code, problem.reason) == (code, reason) for problem in b.problems):
        b.report(code, f"{b.node.label}, and any like it: {reason}", b.node.outputs, severity, reason)


def has_convolutions(b: Builder) -> bool:
    shared = state(b)
    if shared.convolves is None:
        shared.convolves = any("conv" in node.op for node in b.wiring.nodes())
    return shared.convolves


def _release_before(b: Builder) -> tuple[int, int]:
    """A print names no release, but its spellings give a bound."""
    shared = state(b)
    if shared.release_before is None:
        ops = {node.op for node in b.wiring.nodes() if node.domain == "prim"}
        if b.wiring.document.braces or ops & {"Bool", "Float", "Int", "None", "Undefined"}:
            shared.release_before = (1, 2)
        elif any(_OLD_SPELLING.search(declaration(value).spelling) for value in b.wiring.values()):
            shared.release_before = (1, 9)
        else:
            shared.release_before = (sys.maxsize, 0)
            spellings = (declaration(value).spelling for value in b.wiring.values())
            shared.is_undated = not any(map(_NEW_SPELLING.search, spellings))
    return shared.release_before


def before_bool_tensors(b: Builder) -> bool:
    """Whether PyTorch 1.1 or earlier printed the graph: comparisons gave uint8, and nothing promoted to float."""
    return _release_before(b) <= (1, 2)


def before_1_9(b: Builder) -> bool:
    return _release_before(b) <= (1, 9)


def is_undated(b: Builder) -> bool:
    """Whether any release since 1.2 could have printed the graph."""
    return not before_1_9(b) and state(b).is_undated
