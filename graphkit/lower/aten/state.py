"""What the rules of one walk share."""

from dataclasses import dataclass, field
from typing import Any

from graphkit.lower import Builder
from graphkit.lower.aten.aliasing import Aliases

_MAX_UNROLLED_NODES = 20_000


@dataclass(slots=True)
class State:
    aliases: Aliases = field(default_factory=Aliases)
    # The tracer records a Python number as a constant tensor, which still promotes as a number. These are their names.
    traced_numbers: set[str] = field(default_factory=set)
    nested_containers: dict[int, Any] = field(default_factory=dict)  # By id.
    run_time_branches: int = 0
    unroll_budget: int = _MAX_UNROLLED_NODES
    before_1_2: bool | None = None


def state(b: Builder) -> State:
    dialect: Any = b.dialect
    return dialect.state  # type: ignore[no-any-return]


def before_bool_tensors(b: Builder) -> bool:
    """Whether PyTorch 1.1 or earlier printed the graph: comparisons gave uint8, and nothing promoted to float."""
    shared = state(b)
    if shared.before_1_2 is None:
        # Release 1.1 has no braces, but still these operators.
        ops = {node.op for node in b.wiring.nodes() if node.domain == "prim"}
        shared.before_1_2 = b.wiring.document.braces or bool(ops & {"Bool", "Float", "Int", "None", "Undefined"})
    return shared.before_1_2
