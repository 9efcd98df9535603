"""How the walk treats ATen's operators in any graph: views, in-place writes, Python's numbers and containers."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from graphkit.ir import UNKNOWN, Fact, Namespace, Node, Tensor, Value, Wiring
from graphkit.lower import Builder, CannotLower, Oracle, Unset, Wire, is_number, is_tensor
from graphkit.lower.aten.carriers import carrier
from graphkit.lower.aten.complex_numbers import PART_DTYPES, Complex, holds_complex, on_parts
from graphkit.lower.aten.numbers import fold
from graphkit.lower.aten.operands import bind, constant, tensor
from graphkit.lower.aten.rules import ATTRIBUTES, RESULTS, TAKE_COMPLEX, Sharing
from graphkit.lower.aten.state import state
from graphkit.lower.registry import LoweringRule, find_rule, load_rules
from graphkit.ops.aten import base_name

_PYTHON_TYPES = {"int64": int, "float64": float, "bool": bool}


class AtenBuilder(Builder):
    def __init__(self, wiring: Wiring, oracle: Oracle, names: Namespace) -> None:
        super().__init__(wiring, oracle, names)
        load_rules("aten")  # Among them are those of early onnx:: nodes, a domain that names no dialect.
        self.aliases = state(self).aliases
        # Values whose type is not the stated one, and those computed from them: only the first is worth a finding.
        self._retyped: set[Value] = set()

    def _rule(self, node: Node) -> LoweringRule | None:
        return find_rule(node.domain, node.op) or find_rule(node.domain, base_name(node.op))

    def apply(self, op: str, *operands: Any) -> Any:
        """The result of an ATen operator that has only one, as a step of the node being lowered."""
        call = Node(op, ("",) * len(operands), ("",), domain="aten")
        rule = self._rule(call)
        assert rule is not None
        returned = self.result(rule, call, list(map(self.mutations.current, operands)))
        return returned[0] if isinstance(returned, tuple) else returned

    def result(self, rule: LoweringRule, node: Node, operands: list[Any]) -> Any:
        """Runs the rule on operands in the order of the schema. A tuple has a member for each result."""
        operands = [self.aliases.read(self, operand) for operand in operands]
        kind = RESULTS.get(rule.function)
        if kind is not None and holds_complex(operands) and rule.function not in TAKE_COMPLEX:
            return (on_parts(self.apply, node.op, kind is Sharing.VIEW and rule.op == node.op, operands),)
        if kind is not None:
            if (folded := fold(node, operands)) is not None:
                return (folded,)
            self._check_operands(node, operands)
        arguments, keywords = bind(self, rule.function, node, operands, ATTRIBUTES.get(rule.function, ("*",)))
        returned = rule.function(self, node, *arguments, **keywords)
        if rule.op != node.op and operands:
            return (self._store(operands[0], returned, kind),)
        redo = partial(_again, self, self.node, partial(rule.function, self, node), arguments[1:], keywords)
        return self._shared(returned, kind, operands, redo)

    def _shared(self, returned: Any, kind: Sharing | None, operands: list[Any], redo: Any) -> Any:
        """Notes what the result shares with the first operand. `redo` computes it again from another."""
        on_list = bool(operands) and isinstance(operands[0], list) and kind is not Sharing.VIEW_OR_COPY
        if on_list and (isinstance(returned, list) or kind is Sharing.VIEW):
            return (returned,)  # Made of the list's own members.
        if kind is not Sharing.AS_RETURNED:
            returned = _detached(returned)
        if kind is Sharing.VIEW and operands and isinstance(operands[0], Wire):
            self._note_views(returned, operands[0], redo)
        elif kind is Sharing.VIEW_OR_COPY and operands:
            self._note_possible_views(returned, operands[0])
        return returned

    def _check_operands(self, node: Node, operands: list[Any]) -> None:
        """Sees the operands of a built-in rule first, and may refuse them."""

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

    def weight(self, tensor: Tensor) -> Any:
        if tensor.dtype not in PART_DTYPES or tensor.problem():
            return super().weight(tensor)
        array = tensor.numpy()
        parts = (
            Tensor.of(getattr(array, part).copy(), name=self.names.fresh(f"{tensor.name}_{part}"))
            for part in ("real", "imag")
        )
        return Complex(*map(super().weight, parts))

    def fact(self, operand: Any) -> Fact:
        if isinstance(operand, Complex):
            return operand.fact
        if not _is_number_list(operand):
            return super().fact(operand)
        facts = list(map(super().fact, operand))
        return Fact(facts[0].dtype, (len(facts),), tuple(fact.items[0] if fact.items else None for fact in facts))

    def wire(self, operand: Any, like: Fact = UNKNOWN) -> Wire:
        """A list of numbers is a vector, whose length is left open: the other path's may differ."""
        if isinstance(operand, Complex):
            raise CannotLower("ONNX runtimes have no complex tensors; use view_as_real of it")
        if _is_number_list(operand) or (operand == [] and like.rank == 1 and not like.container):
            dtype = like.dtype or self.fact(operand).dtype
            pieces = [self.op("Reshape", tensor(self, member, dtype), [1]) for member in operand]
            return self.refine(
                self.op("Concat", *pieces, axis=0) if pieces else self.const([], dtype), Fact(dtype, (None,))
            )
        return super().wire(operand, like)


def _again(b: Builder, node: Node | None, rule: Any, arguments: list[Any], keywords: dict[str, Any], x: Wire) -> Any:
    """Runs a view's rule on another tensor. Rules look at the builder's node, which by now is a later one."""
    current, b.node = b.node, node
    try:
        return rule(x, *arguments, **keywords)
    finally:
        b.node = current


def _is_number_list(operand: Any) -> bool:
    return isinstance(operand, list) and bool(operand) and all(map(is_number, operand))


def _detached(returned: Any) -> Any:
    """A rule may return its operand where PyTorch makes a copy; as the same object, it would count as an alias."""
    if isinstance(returned, list | tuple):
        return type(returned)(map(_detached, returned))
    return replace(returned) if isinstance(returned, Wire) else returned


def as_number(b: Builder, operand: Any, dtype: str | None) -> Any:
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
