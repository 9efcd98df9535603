"""Local functions: a body is inferred for each call, and then shows what all its calls have in common."""

from collections.abc import Hashable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

from graphkit.infer.call import ABSENT, Call
from graphkit.infer.fact_sizes import map_sizes, symbols_in
from graphkit.ir import Attribute, Expr, Fact, Node, Scope, Value
from graphkit.ir.dims import substitute
from graphkit.limits import MAX_NESTING

if TYPE_CHECKING:
    from graphkit.infer.engine import Engine


def bind_attributes(node: Node, bindings: Mapping[str, Attribute]) -> Node:
    """The node with the caller's value for each attribute that refers to one; those without are left out."""
    if not any(attribute.ref for attribute in node.attributes):
        return node
    bound = [
        replace(bindings[attribute.ref], name=attribute.name, proto=None) if attribute.ref else attribute
        for attribute in node.attributes
        if not attribute.ref or attribute.ref in bindings
    ]
    return replace(node, attributes=tuple(bound))


class Functions:
    def __init__(self, engine: "Engine") -> None:
        self._engine = engine
        self._bodies: dict[tuple[str, str], dict[str, Scope]] = {}
        self._values: dict[Scope, list[Value]] = {}
        body = engine.wiring.main
        for scope in engine.wiring.scopes:
            if scope.function is not None:
                if scope.parent is None:
                    body, function = scope, scope.function
                    self._bodies.setdefault((function.domain, function.name), {})[function.overload] = scope
                self._values.setdefault(body, []).extend(scope.values)
        self._active: list[Scope] = []
        self._results: dict[Hashable, tuple[list[Fact], frozenset[str]]] = {}
        self._common: dict[Value, Fact] = {}

    def defines(self, node: Node) -> bool:
        return bool(self._bodies) and (node.domain, node.op) in self._bodies

    def call(self, call: Call) -> list[Fact]:
        node, engine = call.node, self._engine
        body = self._bodies[node.domain, node.op].get(node.detail("overload"))
        if body is None or body in self._active:
            return []
        key = (body, tuple(call.inputs), tuple(fact is ABSENT for fact in call.inputs), node.attributes)
        if key not in self._results:
            if engine.spare_visits < 0 or engine.depth > 2 * MAX_NESTING:
                self._common.update(dict.fromkeys(self._values[body], Fact()))
                return []
            self._results[key] = self._infer(body, call)
        results, own_names = self._results[key]
        # Each call has its own data, so a size that depends on it is named after the call.
        renamed: dict[str, Expr] = {}
        for position, fact in enumerate(results[: len(node.outputs)] if own_names else ()):
            for name in symbols_in(fact):
                if name in own_names and name not in renamed:
                    renamed[name] = self._call_symbol(call, position, fact, name, renamed)
        engine.spare_visits -= 4 * len(renamed)
        return [map_sizes(fact, lambda size: substitute(size, renamed)) for fact in results] if renamed else results

    def _call_symbol(self, call: Call, position: int, fact: Fact, name: str, taken: Mapping[str, Expr]) -> Expr:
        shape = fact.shape or ()
        axis = next((axis for axis, size in enumerate(shape) if str(size) == name), len(shape) + len(taken))
        return self._engine.fresh(call, position, axis)

    def _infer(self, body: Scope, call: Call) -> tuple[list[Fact], frozenset[str]]:
        engine = self._engine
        assert body.function is not None
        offered = (*body.function.attributes, *call.node.attributes)
        outer, first_name = engine.bindings, len(engine.symbols.log)
        engine.bindings = {attribute.name: attribute for attribute in offered if attribute.value is not None}
        self._active.append(body)
        try:
            results = engine.run(body, [call.operand(position) for position in range(len(body.inputs))])
        finally:
            self._active.pop()
            engine.bindings = outer
        for value in self._values[body]:
            fact = engine.fact(value)
            if fact is not ABSENT:
                self._common[value] = self._common.get(value, fact).join(fact)
        return results, frozenset(engine.symbols.log[first_name:])

    def finish(self) -> None:
        self._engine.facts.update(self._common)
