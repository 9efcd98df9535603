"""What the walk over a foreign graph leaves to the graph's framework."""

from __future__ import annotations

from collections.abc import Mapping
from functools import reduce
from typing import TYPE_CHECKING, Any

from graphkit.ir import UNKNOWN, Fact, Node, Value, ValueInfo, dtypes
from graphkit.lower.registry import LoweringRule, find_rule
from graphkit.lower.wires import CannotLower, Wire

if TYPE_CHECKING:
    from graphkit.lower.builder import Builder

_NUMBER_DTYPES = {bool: "bool", int: "int64", float: "float64"}


def declaration(value: Value) -> ValueInfo:
    return value.scope.declared.get(value.name) or ValueInfo(value.name)


class Frontend:
    """One instance serves one walk. An operand is a Wire, or whatever else the framework's rules hand each other."""

    def rule(self, node: Node) -> LoweringRule | None:
        return find_rule(node.domain, node.op)

    def call(self, b: Builder, rule: LoweringRule, node: Node, operands: list[Any]) -> list[Any]:
        """Runs the rule. Gives an operand for each of the node's outputs; further ones are dropped."""
        returned = rule.function(b, node, *operands)
        return list(returned) if isinstance(returned, tuple | list) else [returned]

    def carrier(self, b: Builder, op: str, dtype: str, attributes: Mapping[str, Any]) -> str:
        """The dtype in which the ONNX operator is to compute on tensors of `dtype`. Its results are cast back."""
        return dtype

    def no_rule(self, node: Node) -> tuple[str, str]:
        """The code and the message for an operator without a rule."""
        return "no-lowering", f"{node.label} has no ONNX lowering; register one with graphkit.extend.lowering"

    def input(self, b: Builder, value: Value, info: ValueInfo) -> Any:
        """The operand for an input of the main graph."""
        return b.input(value.name, info.type)

    def written(self, b: Builder, node: Node, value: Value, operand: Any) -> Any:
        """Sees each output of a lowered node, and may check or replace it."""
        return operand

    def fallback(self, b: Builder, value: Value) -> Any:
        """The operand for a value that could not be lowered."""
        return b.placeholder(declaration(value).type)

    def outputs(self, b: Builder, value: Value, operand: Any) -> list[tuple[str, Wire]]:
        """The named ONNX outputs for one output of the main graph."""
        return [(value.name, self.wire(b, operand))]

    def fact(self, operand: Any) -> Fact:
        """How an operand shows in tables and on edges."""
        if isinstance(operand, Wire):
            return operand.fact
        if type(operand) in _NUMBER_DTYPES:
            return Fact(_NUMBER_DTYPES[type(operand)], (), (operand,))
        if not isinstance(operand, list | tuple):
            return Fact(container=("opaque",))
        members = tuple(self.fact(member) for member in operand)
        if isinstance(operand, tuple):
            return Fact(container=("opaque",), members=members)
        common = reduce(Fact.join, members) if members else UNKNOWN
        return Fact(common.dtype, common.shape, None, ("sequence", *common.container), members)

    def wire(self, b: Builder, operand: Any, like: Fact = UNKNOWN) -> Wire:
        """The operand as one ONNX value, to leave a branch or a loop. `like` is the type that it has to take."""
        if isinstance(operand, Wire):
            return operand
        if type(operand) in _NUMBER_DTYPES:
            return b.const(operand, like.dtype or _NUMBER_DTYPES[type(operand)])
        if isinstance(operand, list) and operand:
            return b.op("SequenceConstruct", *[self.wire(b, member) for member in operand])
        if isinstance(operand, list):
            return b.op("SequenceEmpty", dtype=dtypes.to_onnx(like.dtype or "float32"))
        raise CannotLower(f"ONNX has no value for {'None' if operand is None else f'a {type(operand).__name__}'}")
