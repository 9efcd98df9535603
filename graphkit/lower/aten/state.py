"""What the rules of one walk share."""

import re
from functools import cached_property
from typing import Any

from graphkit.ir import Severity, Wiring
from graphkit.lower import Builder, declaration
from graphkit.lower.aten.aliasing import Aliases

_MAX_UNROLLED_NODES = 20_000
_OLD_SPELLING = re.compile(r"^None$|\d:\d|\d!")  # Later NoneType and strides=[...].
_NEW_SPELLING = re.compile(r"NoneType|strides=")


class State:
    """TorchScript IR names no release of PyTorch, but its operators and its spellings of types give bounds."""

    def __init__(self, wiring: Wiring) -> None:
        self._wiring = wiring
        self.aliases = Aliases()
        self.is_export = wiring.document.dialect.name == "export"  # Every operator then has today's meaning.
        # The names of Python numbers that the tracer recorded as constant tensors. They still promote as numbers.
        self.traced_numbers: set[str] = set()
        self.nested_containers: dict[int, Any] = {}  # By id.
        self.autocast: list[str] = []  # The dtype of each enclosing autocast region; "" where it is switched off.
        self.run_time_branches = 0
        self.unroll_budget = _MAX_UNROLLED_NODES

    @cached_property
    def has_convolutions(self) -> bool:
        return any("conv" in node.op for node in self._wiring.nodes())

    @cached_property
    def before_1_2(self) -> bool:
        """Then comparisons gave uint8, and nothing promoted to float."""
        ops = {node.op for node in self._wiring.nodes() if node.domain == "prim"}
        return self._wiring.document.braces or bool(ops & {"Bool", "Float", "Int", "None", "Undefined"})

    @cached_property
    def before_1_9(self) -> bool:
        return self.before_1_2 or self._spells(_OLD_SPELLING)

    @cached_property
    def is_undated(self) -> bool:
        """Whether any release since 1.2 could have printed the graph."""
        return not self.is_export and not self.before_1_9 and not self._spells(_NEW_SPELLING)

    def _spells(self, pattern: re.Pattern[str]) -> bool:
        return any(pattern.search(declaration(value).spelling) for value in self._wiring.values())


def state(b: Builder) -> State:
    if not isinstance(b.state, State):
        b.state = State(b.wiring)
    return b.state


def report_once(b: Builder, code: str, reason: str, severity: Severity) -> None:
    """One finding for each reason, at the first node that has it, however many layers repeat it."""
    if b.node and not any((problem.code, problem.reason) == (code, reason) for problem in b.problems):
        b.report(code, f"{b.node.label}, and any like it: {reason}", b.node.outputs, severity, reason)
