"""What the rules of one walk share."""

import re
import sys
from dataclasses import dataclass, field
from typing import Any

from graphkit.lower import Builder, declaration
from graphkit.lower.aten.aliasing import Aliases

_MAX_UNROLLED_NODES = 20_000
_OLD_SPELLING = re.compile(r"^None$|\d:\d|\d!")  # Later NoneType and strides=[...].


@dataclass(slots=True)
class State:
    aliases: Aliases = field(default_factory=Aliases)
    # The tracer records a Python number as a constant tensor, which still promotes as a number. These are their names.
    traced_numbers: set[str] = field(default_factory=set)
    nested_containers: dict[int, Any] = field(default_factory=dict)  # By id.
    run_time_branches: int = 0
    unroll_budget: int = _MAX_UNROLLED_NODES
    release_before: tuple[int, int] | None = None


def state(b: Builder) -> State:
    dialect: Any = b.dialect
    return dialect.state  # type: ignore[no-any-return]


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
    return shared.release_before


def before_bool_tensors(b: Builder) -> bool:
    """Whether PyTorch 1.1 or earlier printed the graph: comparisons gave uint8, and nothing promoted to float."""
    return _release_before(b) <= (1, 2)


def before_1_9(b: Builder) -> bool:
    return _release_before(b) <= (1, 9)
