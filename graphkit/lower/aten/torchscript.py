"""How the walk treats a TorchScript graph: its inputs, its outputs and its printed types."""

from dataclasses import replace
from typing import Any

from graphkit.formats.jit import printed_types
from graphkit.ir import Fact, Node, Value, ValueInfo
from graphkit.lower import Builder, Wire, declaration, is_number, is_tensor
from graphkit.lower.aten.builder import AtenBuilder, as_number
from graphkit.lower.aten.operands import Opaque, tensor
from graphkit.lower.aten.rules import RESULTS, Sharing
from graphkit.lower.aten.signatures import check_signature
from graphkit.lower.registry import LoweringRule

_NONE_TYPES = ("None", "NoneType", "Undefined", "UndefinedTensor")


class TorchScriptBuilder(AtenBuilder):
    def _no_rule(self, node: Node) -> tuple[str, str]:
        if node.domain == "prim" and node.op in ("CallMethod", "CallFunction"):
            return "method-call", f"{node.label} calls code that this TorchScript IR lacks; print `.inlined_graph`"
        if node.domain == "python":
            advice = "script that code, or register a rule with graphkit.extend.lowering('python', ...)"
            return "python-op", f"{node.label} calls Python code, which TorchScript IR does not hold; {advice}"
        return super()._no_rule(node)

    def call(self, rule: LoweringRule, node: Node, operands: list[Any]) -> list[Any]:
        return self._as_outputs(node, self.result(rule, node, operands), RESULTS.get(rule.function))

    def _check_operands(self, node: Node, operands: list[Any]) -> None:
        check_signature(self, node, operands)

    def _as_outputs(self, node: Node, returned: Any, kind: Sharing | None) -> list[Any]:
        """Early releases list a chunk's parts as outputs, where later ones give one list."""
        printed = self.declared_output().spelling
        is_one_part = kind is Sharing.VIEW and printed and not printed.endswith("[]")
        is_spread = isinstance(returned, list) and (len(node.outputs) > 1 or is_one_part)
        return list(returned) if isinstance(returned, tuple) or is_spread else [returned]

    def _input_operand(self, value: Value, info: ValueInfo) -> Any:
        if info.spelling and _was_retyped(info):
            self._retyped.add(value)
        if "opaque" in info.type.container:
            is_none = info.spelling in _NONE_TYPES or info.spelling.endswith("[Undefined]")
            return None if is_none else Opaque(value.name, info.spelling)
        if info.spelling.endswith("?") and not any(consumer.op == "GetAttr" for consumer in value.consumers):
            given = info.type.dtype is not None
            taken = "given, not None" if given else "None; give it a type with inputs= to pass a value"
            self.report(
                "optional-input", f"the optional input {value.name!r} is taken to be {taken}", [value.name], "note"
            )
            if not given:
                return None
        port = self.input(value.name, info.type)
        port.scalar = printed_types.is_number(info.spelling)
        return port

    def _written(self, node: Node, value: Value, operand: Any) -> Any:
        info = declaration(value)
        if any(source in self._retyped for source in self.wiring.needs(node)):
            self._retyped.add(value)
        if printed_types.is_number(info.spelling):
            return as_number(self, operand, info.type.dtype)
        if is_number(operand) and info.spelling and not info.type.container and not info.spelling.endswith("]"):
            operand = replace(tensor(self, operand), scalar=False)  # Until mid-2018, a size was a tensor.
        if is_tensor(operand) and not info.type.container:
            self._check(node, value, operand, info)
        return operand

    def _check(self, node: Node, value: Value, wire: Wire, info: ValueInfo) -> None:
        found, printed = wire.fact, info.type
        if value in self._retyped:
            return
        if _contradict(found, printed):
            self._retyped.add(value)
            message = f"{value.name!r} is printed as {printed}, but {node.op} gives {found}"
            self.report("printed-type-mismatch", message, [value.name], "warning")
        elif printed.shape is not None and None in (found.shape or ()) and _has_fixed_operands(self, node):
            pairs = zip(found.shape or (), printed.shape, strict=True)
            shape = tuple(stated if size is None else size for size, stated in pairs)
            wire.fact = self.facts[wire.name] = replace(found, dtype=found.dtype or printed.dtype, shape=shape)
        elif found.dtype is None or found.shape is None:
            # A trace's sizes are those of one run, so only the dtype and the rank are taken on trust.
            ranked = (None,) * printed.rank if found.shape is None and printed.rank is not None else found.shape
            wire.fact = self.facts[wire.name] = replace(found, dtype=found.dtype or printed.dtype, shape=ranked)

    def _fallback(self, value: Value) -> Any:
        info = declaration(value)
        return replace(self.placeholder(info.type), scalar=printed_types.is_number(info.spelling))


def _has_fixed_operands(b: Builder, node: Node) -> bool:
    """Whether the traced sizes hold for every run: all that is unknown is a module tensor's shape, which is fixed."""

    def is_fixed(operand: Any) -> bool:
        if not isinstance(operand, Wire):
            return all(map(is_fixed, operand)) if isinstance(operand, list | tuple) else True
        shape = operand.fact.shape
        return not operand.scalar and shape is not None and all(isinstance(size, int) for size in shape)

    def is_module_tensor(value: Value) -> bool:
        return value.producer is not None and value.producer.op == "GetAttr" and is_tensor(b.operand(value))

    operands = [value for value in b.wiring.reads[node] if value is not None]
    others = [value for value in operands if not is_module_tensor(value)]
    is_plain = node not in b.wiring.children and len(others) < len(operands)
    return is_plain and all(is_fixed(b.operand(value)) for value in others)


def _was_retyped(info: ValueInfo) -> bool:
    printed = printed_types.fact_of(info.spelling)
    sizes = zip(printed.shape or (), info.type.shape or (), strict=False)
    return _contradict(info.type, printed) or any(old is not None and old != new for old, new in sizes)


def _contradict(found: Fact, printed: Fact) -> bool:
    if found.dtype and printed.dtype and found.dtype != printed.dtype:
        return True
    if found.shape is None or printed.shape is None:
        return False
    pairs = zip(found.shape, printed.shape, strict=False)
    return found.rank != printed.rank or any(isinstance(a, int) and isinstance(c, int) and a != c for a, c in pairs)
