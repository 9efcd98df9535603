"""Local functions: a body is inferred for each call, and then shows what all its calls have in common."""

from collections.abc import Hashable

from graphkit.infer.call import ABSENT, Call
from graphkit.infer.demands import Demand
from graphkit.infer.fact_sizes import map_sizes, symbols_in
from graphkit.infer.state import InferenceState
from graphkit.ir import Expr, Fact, Function, Value
from graphkit.ir.dims import substitute
from graphkit.limits import MAX_NESTING


class Functions:
    def __init__(self, state: InferenceState) -> None:
        self._state = state
        self._values: dict[Function, list[Value]] = {}
        for scope in state.wiring.scopes:
            if scope.function is not None:
                self._values.setdefault(scope.function, []).extend(scope.values)
        self._active: list[Function] = []
        self._results: dict[Hashable, tuple[list[Fact], frozenset[str], list[Demand]]] = {}
        self._common: dict[Value, Fact] = {}

    def call(self, call: Call, callee: Function) -> list[Fact]:
        if callee in self._active:
            return []
        node, state = call.node, self._state
        key = (callee, tuple(call.inputs), tuple(fact is ABSENT for fact in call.inputs), node.attributes)
        if key not in self._results:
            if state.spare_visits < 0 or state.depth > 2 * MAX_NESTING:
                self._common.update(dict.fromkeys(self._values[callee], Fact()))
                return []
            self._results[key] = self._infer(callee, call)
        results, own_names, demands = self._results[key]
        state.demands += demands
        # Each call has its own data, so a size that depends on it is named after the call.
        renamed: dict[str, Expr] = {}
        for position, fact in enumerate(results[: len(node.outputs)] if own_names else ()):
            for name in symbols_in(fact):
                if name in own_names and name not in renamed:
                    axes = list(map(str, fact.shape or ()))
                    renamed[name] = call.fresh(position, axes.index(name) if name in axes else len(axes) + len(renamed))
        state.spare_visits -= 4 * len(renamed)
        return [map_sizes(fact, lambda size: substitute(size, renamed)) for fact in results] if renamed else results

    def _infer(self, callee: Function, call: Call) -> tuple[list[Fact], frozenset[str], list[Demand]]:
        state, body = self._state, self._state.wiring.bodies[callee]
        offered = (*callee.attributes, *call.node.attributes)
        outer, first_name, first_demand = state.bindings, len(state.symbols.log), len(state.demands)
        state.bindings = {attribute.name: attribute for attribute in offered if attribute.value is not None}
        self._active.append(callee)
        try:
            results = state.run(body, [call.operand(position) for position in range(len(body.inputs))])
        finally:
            self._active.pop()
            state.bindings = outer
        for value in self._values[callee]:
            fact = state.fact(value)
            if fact is not ABSENT:
                self._common[value] = self._common.get(value, fact).join(fact)
        return results, frozenset(state.symbols.log[first_name:]), state.take_demands(first_demand)

    def finish(self) -> None:
        self._state.facts.update(self._common)
