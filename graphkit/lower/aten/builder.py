"""How the walk treats a TorchScript graph: its inputs and outputs, in-place operators and printed types."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from graphkit.formats.jit import printed_types
from graphkit.ir import UNKNOWN, Fact, Namespace, Node, Value, ValueInfo, Wiring
from graphkit.lower import Builder, CannotLower, Oracle, Unset, Wire, declaration, is_number, is_tensor
from graphkit.lower.aten.carriers import carrier
from graphkit.lower.aten.numbers import fold
from graphkit.lower.aten.operands import Opaque, bind, constant, tensor
from graphkit.lower.aten.rules import ATTRIBUTES, RESULTS, Sharing
from graphkit.lower.aten.signatures import check_signature
from graphkit.lower.aten.state import state
from graphkit.lower.registry import LoweringRule, find_rule, load_rules
from graphkit.ops.aten import base_name

_NONE_TYPES = ("None", "NoneType", "Undefined", "UndefinedTensor")
_PYTHON_TYPES = {"int64": int, "float64": float, "bool": bool}


class TorchScriptBuilder(Builder):
    def __init__(self, wiring: Wiring, oracle: Oracle, names: Namespace) -> None:
        super().__init__(wiring, oracle, names)
        load_rules("aten")  # Among them are those of early onnx:: nodes, a domain that names no dialect.
        self.aliases = state(self).aliases
        # Values whose type is not the printed one, and those computed from them: only the first is worth a finding.
        self._retyped: set[Value] = set()

    def _rule(self, node: Node) -> LoweringRule | None:
        return find_rule(node.domain, node.op) or find_rule(node.domain, base_name(node.op))

    def _no_rule(self, node: Node) -> tuple[str, str]:
        if node.domain == "prim" and node.op in ("CallMethod", "CallFunction"):
            return "method-call", f"{node.label} calls code that this TorchScript IR lacks; print `.inlined_graph`"
        if node.domain == "python":
            advice = "script that code, or register a rule with graphkit.extend.lowering('python', ...)"
            return "python-op", f"{node.label} calls Python code, which TorchScript IR does not hold; {advice}"
        return super()._no_rule(node)

    def call(self, rule: LoweringRule, node: Node, operands: list[Any]) -> list[Any]:
        operands = [self.aliases.read(self, operand) for operand in operands]
        kind = RESULTS.get(rule.function)
        if kind is not None:
            if (folded := fold(node, operands)) is not None:
                return [folded]
            check_signature(self, node, operands)
        arguments, keywords = bind(self, rule.function, node, operands, ATTRIBUTES.get(rule.function, ("*",)))
        returned = rule.function(self, node, *arguments, **keywords)
        if rule.op != node.op and operands:
            return [self._store(operands[0], returned, kind)]
        on_list = bool(operands) and isinstance(operands[0], list) and kind is not Sharing.VIEW_OR_COPY
        if on_list and (isinstance(returned, list) or kind is Sharing.VIEW):
            return [returned]  # Made of the list's own members.
        if kind is not Sharing.AS_RETURNED:
            returned = _detached(returned)
        if kind is Sharing.VIEW and operands and isinstance(operands[0], Wire):
            self._note_views(returned, operands[0], partial(_again, self, rule, node, arguments[1:], keywords))
        elif kind is Sharing.VIEW_OR_COPY and operands:
            self._note_possible_views(returned, operands[0])
        return self._as_outputs(node, returned, kind)

    def _as_outputs(self, node: Node, returned: Any, kind: Sharing | None) -> list[Any]:
        """Early releases list a chunk's parts as outputs, where later ones give one list."""
        printed = self.declared_output().spelling
        is_one_part = kind is Sharing.VIEW and printed and not printed.endswith("[]")
        is_spread = isinstance(returned, list) and (len(node.outputs) > 1 or is_one_part)
        return list(returned) if isinstance(returned, tuple) or is_spread else [returned]

    def _note_possible_views(self, returned: Any, parents: Any) -> None:
        for result in returned if isinstance(returned, list) else [returned]:
            self.aliases.may_share(self, result, parents if isinstance(parents, list) else [parents])

    def _carrier(self, op: str, dtype: str, attributes: Mapping[str, Any]) -> str:
        return carrier(self, op, dtype, attributes)

    def _note_views(self, returned: Any, parent: Wire, redo: Any) -> None:
        if isinstance(returned, list | tuple):
            for place, part in enumerate(returned):
                self.aliases.add_view(self, part, parent, lambda x, place=place: redo(x)[place])  # type: ignore[misc]
        elif is_tensor(returned) and is_tensor(parent):
            self.aliases.add_view(self, returned, parent, redo)
        elif isinstance(returned, Wire):
            self.aliases.may_share(self, returned, [parent])

    def _store(self, target: Any, result: Any, kind: Sharing | None) -> Any:
        if result is target:
            return target
        if not is_tensor(target):
            return result if is_number(target) else self.rebind(target, result)
        if kind is Sharing.VIEW:  # As with `unsqueeze_`: the shape changes and the storage does not.
            if self.aliases.has_views(self, target):
                raise CannotLower("it changes the shape of a tensor that shares its storage with a view")
            return self.rebind(target, result)
        return self.aliases.write(self, target, replace(tensor(self, result, target.dtype), scalar=False))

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
            return _as_number(self, operand, info.type.dtype)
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

    def _output_wires(self, value: Value, operand: Any) -> list[tuple[str, Wire]]:
        return self._flatten(value.name, value, self.aliases.read(self, operand))

    def _flatten(self, name: str, value: Value | None, operand: Any) -> list[tuple[str, Wire]]:
        """A tuple's or list's members are outputs of their own, under their own names where they have any."""
        if operand is None or isinstance(operand, Unset):
            return []
        if isinstance(operand, dict):
            parts = {key: self.aliases.read(self, self.mutations.current(part)) for key, part in operand.items()}
            return [pair for key, part in parts.items() for pair in self._flatten(f"{name}.{key}", None, part)]
        if not isinstance(operand, list | tuple) or _is_number_list(operand):
            return [(name, self.wire(operand))]
        maker = value.producer if value else None
        sources = self.wiring.reads[maker] if maker and maker.op == "TupleConstruct" else ()
        flat = []
        for place, part in enumerate(operand):
            source = sources[place] if len(sources) == len(operand) else None
            flat += self._flatten(source.name if source else f"{name}.{place}", source, part)
        return flat

    def fact(self, operand: Any) -> Fact:
        if not _is_number_list(operand):
            return super().fact(operand)
        facts = list(map(super().fact, operand))
        return Fact(facts[0].dtype, (len(facts),), tuple(fact.items[0] if fact.items else None for fact in facts))

    def wire(self, operand: Any, like: Fact = UNKNOWN) -> Wire:
        """A list of numbers is a vector, whose length is left open: the other path's may differ."""
        if _is_number_list(operand) or (operand == [] and like.rank == 1 and not like.container):
            dtype = like.dtype or self.fact(operand).dtype
            pieces = [self.op("Reshape", tensor(self, member, dtype), [1]) for member in operand]
            return self.refine(
                self.op("Concat", *pieces, axis=0) if pieces else self.const([], dtype), Fact(dtype, (None,))
            )
        return super().wire(operand, like)


def _again(b: Builder, rule: LoweringRule, node: Node, arguments: list[Any], keywords: dict[str, Any], x: Wire) -> Any:
    """Runs a view's rule on another tensor. Rules look at the builder's node, which by now is a later one."""
    current, b.node = b.node, node
    try:
        return rule.function(b, node, x, *arguments, **keywords)
    finally:
        b.node = current


def _is_number_list(operand: Any) -> bool:
    return isinstance(operand, list) and bool(operand) and all(map(is_number, operand))


def _detached(returned: Any) -> Any:
    """A rule may return its operand where PyTorch makes a copy; as the same object, it would count as an alias."""
    if isinstance(returned, list | tuple):
        return type(returned)(map(_detached, returned))
    return replace(returned) if isinstance(returned, Wire) else returned


def _as_number(b: Builder, operand: Any, dtype: str | None) -> Any:
    if isinstance(operand, Wire):
        if operand.numbers is None:
            single = operand if operand.fact.shape == () else b.op("Reshape", operand, [])
            return replace(tensor(b, single, dtype), scalar=True)
        operand = constant(operand)
    if not isinstance(operand, int | float):
        return operand
    python_type = _PYTHON_TYPES.get(dtype or "", type(operand))
    if python_type is int and not -(2**63) <= operand < 2**63:
        raise CannotLower("its result does not fit in an int64")
    return python_type(operand)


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
