"""What is particular to walking a Caffe2 net."""

from typing import Any

from graphkit.ir import Value
from graphkit.lower.builder import Builder
from graphkit.lower.dialect import Dialect
from graphkit.lower.wires import Wire


class Caffe2(Dialect):
    def outputs(self, b: Builder, value: Value, operand: Any) -> list[tuple[str, Wire]]:
        """Exporters list every unread blob as an output, the workspaces of Do operators too."""
        return [] if isinstance(operand, Scope) else super().outputs(b, value, operand)


class Scope:
    """The blob in which a Do keeps its workspace."""
