"""What is particular to walking a Caffe2 net."""

from dataclasses import dataclass, field, fields
from typing import Any

from graphkit.formats.netdef.arguments import unaccounted
from graphkit.ir import Attribute, Node, Value
from graphkit.lower import Builder, CannotLower, LoweringRule, Malformed, Wire
from graphkit.messages import listed


@dataclass(frozen=True, slots=True, eq=False)
class _Watched(Node):
    """A node that notes which of its arguments are looked up."""

    read: set[str] = field(default_factory=set)

    def attribute(self, name: str) -> Attribute | None:
        self.read.add(name)
        return Node.attribute(self, name)

    def attr(self, name: str, default: Any = None) -> Any:
        self.read.add(name)
        return Node.attr(self, name, default)


class Caffe2Builder(Builder):
    def call(self, rule: LoweringRule, node: Node, operands: list[Any]) -> list[Any]:
        """Objects to an argument that a built-in rule has not read. The shapes still follow."""
        if "" in node.inputs:
            raise Malformed("one of its operands has no name")
        if not node.attributes or rule.shapes_only or not rule.function.__module__.startswith(f"{__package__}."):
            return super().call(rule, node, operands)
        watched = _Watched(*(getattr(node, one.name) for one in fields(Node)))
        results = super().call(rule, watched, operands)
        if unread := unaccounted(node, watched.read):
            reason = f"{listed(map(repr, unread))} may change its result, and its conversion has no place for that"
            advice = "if Caffe2 ignores the argument, remove it with set_attribute"
            self.report(CannotLower.code, f"{node.label} cannot be lowered: {reason}; {advice}")
        return results

    def _output_wires(self, value: Value, operand: Any) -> list[tuple[str, Wire]]:
        """Exporters list every unread blob as an output, the workspaces of Do operators too."""
        return [] if isinstance(operand, WorkspaceBlob) else super()._output_wires(value, operand)


class WorkspaceBlob:
    """The blob in which a Do keeps its workspace."""
