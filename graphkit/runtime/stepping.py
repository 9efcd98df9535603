"""Going through a model node by node, holding only the values that are still to be read.

The walk follows the wiring, so order, rewritten names and returned outer values are no obstacle. It enters subgraphs
and functions itself, and hands every other node to a `Compute`.
"""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

from graphkit.errors import GraphkitError, LimitError
from graphkit.ir import Attribute, Function, Node, Scope, Value, Wiring
from graphkit.ir.editor import bind_attributes
from graphkit.ir.traversal import ancestors, producers
from graphkit.limits import MAX_NESTING
from graphkit.ops.control_flow import CONTROL_FLOW
from graphkit.runtime.base import Feeds
from graphkit.runtime.bodies import planned_trips, run_bodies


class Visit(NamedTuple):
    """A node about to be computed. `bound` has the attributes that `callers`, the function calls around it, give.

    `captured` is for a runtime's own operators that have subgraphs, such as BeamSearch: the outer values, by name.
    """

    node: Node
    bound: Node
    operands: list[Any]
    callers: tuple[Node, ...] = ()
    captured: tuple[tuple[str, Any], ...] = ()


class Step(NamedTuple):
    """`values` now hold `results`; whoever replaces an item of `results` changes what later nodes read.

    `visit` is None for inputs and weights. A node that runs a subgraph or a function comes after the steps inside it.
    """

    visit: Visit | None
    values: Sequence[Value | None]
    results: list[Any]


Compute: TypeAlias = Callable[[Visit], Sequence[Any]]
_Bindings: TypeAlias = Mapping[str, Attribute]
_Steps: TypeAlias = Generator[Step, None, list[Any]]
# A scope's nodes in order, each with the values that nothing reads after it.
_Plan: TypeAlias = list[tuple[Node, list[Value]]]


class NodeFailed(GraphkitError):
    def __init__(self, node: Node, operands: list[Any], cause: str) -> None:
        super().__init__(f"{node.label} cannot be evaluated: {cause}")
        self.node, self.operands, self.cause = node, operands, cause


def needed_nodes(wiring: Wiring, scope: Scope, wanted: Iterable[Value]) -> list[Node]:
    """In order, the scope's nodes that lead to the values."""
    needed = producers(ancestors(wiring, wanted, stop=lambda value: value.scope is not scope))
    return [node for node in scope.order if node in needed]


def stored_array(value: Value) -> Any:
    """For a value that is read though no node has written it."""
    if value.tensor is None:
        raise GraphkitError(f"{value.name!r} {'depends on itself' if value.producer else 'is not defined'}")
    return value.tensor.numpy()


def call_bindings(function: Function, call: Node, callers: Sequence[Node]) -> _Bindings:
    """The attributes that the body sees: the call's, else the function's defaults."""
    if len(callers) > 2 * MAX_NESTING:
        raise LimitError(f"functions call each other more than {2 * MAX_NESTING} deep")
    return {item.name: item for item in (*function.attributes, *call.attributes) if item.value is not None}


class Stepper:
    """`compute` raises GraphkitError for a node that it cannot compute, and the walk then raises NodeFailed.

    With `prune`, nodes that no result needs are skipped. `done` and `total` count the nodes of the walk under way;
    the total grows as subgraphs and functions are entered. `watch` is told of each node beforehand, even one entered.
    """

    def __init__(
        self,
        wiring: Wiring,
        compute: Compute,
        *,
        prune: bool = False,
        max_trips: int | None = None,
        watch: Callable[[Visit], object] | None = None,
    ) -> None:
        self.wiring, self._compute, self._prune, self._max_trips = wiring, compute, prune, max_trips
        self._watch = watch
        self.outputs: list[Any] = []
        self.done = self.total = self._trips = 0
        self._plans: dict[Scope, _Plan] = {}
        self._held: dict[Value, Any] = {}

    def steps(self, feeds: Feeds, until: Iterable[Value] | None = None) -> Iterator[Step]:
        """Afterwards `outputs` holds the model's outputs; or the values `until`, for which alone it then works.

        Those are values of the main graph. A weight has its step just before its first use, and none if it has none.
        """
        main = self.wiring.main
        wanted = main.results if until is None else list(until)
        plan = self._plan(main, wanted, self._prune or until is not None)
        self.done, self.total, self._trips = 0, len(plan), 0
        fed = [value for value in main.inputs if value.name in feeds]
        try:
            yield from self._bind(Step(None, fed, [feeds[value.name] for value in fed]))
            for node, spent in plan:
                yield from self._node(node, (), {})
                self._release(spent)
                for scope in self.wiring.children.get(node, ()):  # Their weights were kept from trip to trip.
                    self._release(scope.values)
            self.outputs = yield from self._read(wanted)
        finally:
            self._held.clear()

    def enters(self, node: Node) -> bool:
        """Whether the node's results come from steps inside it."""
        is_control_flow = node in self.wiring.children and not node.domain and node.op in CONTROL_FLOW
        return is_control_flow or self.wiring.callee(node) is not None

    def results_of(
        self, node: Node, given: Mapping[Value, Any], callers: tuple[Node, ...] = (), bindings: _Bindings | None = None
    ) -> list[Any]:
        """One node, even one with bodies, on these operands and captured values. A walk under way is not disturbed."""
        alone = Stepper(self.wiring, self._compute, prune=self._prune, max_trips=self._max_trips)
        alone._plans, alone._held = self._plans, dict(given)
        return deque(alone._node(node, callers, bindings or {}), maxlen=1)[0].results

    def _plan(self, scope: Scope, wanted: Sequence[Value], prune: bool) -> _Plan:
        wiring = self.wiring
        nodes = needed_nodes(wiring, scope, wanted) if prune else scope.order
        last = {value: node for node in nodes for value in (*wiring.needs(node), *wiring.writes[node])}
        spent: dict[Node, list[Value]] = {node: [] for node in nodes}
        for value in wanted:
            last.pop(value, None)
        for found, node in last.items():
            if found and found.scope is scope and not (found.tensor and scope.parent):
                spent[node].append(found)
        return list(spent.items())

    def _release(self, values: Iterable[Value]) -> None:
        for value in values:
            self._held.pop(value, None)

    def _bind(self, step: Step) -> Iterator[Step]:
        yield step
        self._held.update(pair for pair in zip(step.values, step.results, strict=False) if pair[0])  # type: ignore[misc]

    def _read(self, values: Sequence[Value | None]) -> _Steps:
        held = self._held
        for value in values:
            if value is not None and value not in held:
                yield from self._bind(Step(None, [value], [stored_array(value)]))
        return [value and held[value] for value in values]

    def _node(self, node: Node, callers: tuple[Node, ...], bindings: _Bindings) -> Iterator[Step]:
        wiring = self.wiring
        operands: list[Any] = []
        try:
            operands = yield from self._read(wiring.reads[node])
            visit = Visit(node, bind_attributes(node, bindings) if callers else node, operands, callers)
            if self._watch is not None:
                self._watch(visit)
            if wiring.callee(node):
                results = yield from self._function(visit)
            elif node not in wiring.children:
                results = list(self._compute(visit))
            elif self.enters(node):
                results = yield from self._control_flow(visit, bindings)
            else:
                outer = {value.name: value for body in wiring.children[node] for value in body.captures}
                held = yield from self._read(list(outer.values()))
                results = list(self._compute(visit._replace(captured=tuple(zip(outer, held, strict=True)))))
        except (NodeFailed, LimitError):
            raise
        except GraphkitError as error:
            raise NodeFailed(node, operands, str(error)) from error
        written = wiring.writes[node]
        for position in range(len(results), len(written)):
            if (value := written[position]) and value.is_used:
                raise NodeFailed(node, operands, f"it gives no output {position}")
        self.done += 1
        yield from self._bind(Step(visit, written[: len(results)], results[: len(written)]))

    def _function(self, call: Visit) -> _Steps:
        function = self.wiring.callee(call.node)
        assert function is not None
        body, bindings = self.wiring.bodies[function], call_bindings(function, call.bound, call.callers)
        arguments = call.operands + [None] * (len(body.inputs) - len(call.operands))
        self.total += len(self._body_plan(body))
        return (yield from self._enter(body, arguments, (*call.callers, call.node), bindings))

    def _control_flow(self, visit: Visit, bindings: _Bindings) -> _Steps:
        bodies = {scope.attribute: scope for scope in self.wiring.children[visit.node]}
        size = max(len(self._body_plan(body)) for body in bodies.values())
        left = planned_trips(visit.bound, visit.operands)
        self.total += left * size

        def enter(body: Scope, arguments: Sequence[Any]) -> _Steps:
            nonlocal left
            self._trips += visit.node.op != "If"
            if self._max_trips is not None and self._trips > self._max_trips:
                raise LimitError(f"its loops make more than {self._max_trips:,} trips")
            self.total += len(self._body_plan(body)) - (size if left else 0)
            left = max(left - 1, 0)
            return self._enter(body, arguments, visit.callers, bindings)

        results = yield from run_bodies(visit.bound, self.wiring.opset(visit.node), bodies, visit.operands, enter)
        self.total -= left * size
        return results

    def _body_plan(self, body: Scope) -> _Plan:
        if body not in self._plans:
            self._plans[body] = self._plan(body, body.results, self._prune)
        return self._plans[body]

    def _enter(self, body: Scope, arguments: Sequence[Any], callers: tuple[Node, ...], bindings: _Bindings) -> _Steps:
        if len(arguments) > len(body.inputs):
            raise GraphkitError(f"{body.path} takes {len(body.inputs)} inputs, not {len(arguments)}")
        if arguments:
            yield from self._bind(Step(None, body.inputs[: len(arguments)], list(arguments)))
        for node, spent in self._body_plan(body):
            yield from self._node(node, callers, bindings)
            self._release(spent)
        results = yield from self._read(body.results)
        self._release(value for value in (*body.inputs, *body.results) if value.scope is body and not value.tensor)
        return results
