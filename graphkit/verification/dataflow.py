"""What leads to a model's outputs, and which branches it has to pass on the way."""

from collections.abc import Callable, Collection, Container, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice

from graphkit.infer.analysis import Analysis
from graphkit.ir import Node, Scope, Value, dtypes
from graphkit.ir.traversal import producers
from graphkit.ops.control_flow import BodyPort, ports
from graphkit.ops.traits import SELECTING, is_shape_result
from graphkit.runtime.rounding import NARROW, narrow_dtypes
from graphkit.runtime.tolerance import coarsest
from graphkit.verification.gates import Gate, operand_gate

# These round nothing, so a narrow type in them is only stored narrow.
_EXACT = SELECTING | {"Constant", "Concat"}


@dataclass(slots=True)
class Upstream:
    """`values` are in the order found, nearest first."""

    values: dict[Value, None]
    gates: dict[Gate, None] = field(default_factory=dict)

    def sites(self) -> dict[Node | Gate, None]:
        return dict.fromkeys([*producers(self.values), *self.gates])


class Dataflow:
    """Follows values backwards, into subgraphs and functions. A branch that a constant rules out is no path.

    Unlike `ancestors`, it keeps a node's outputs apart, and tells which gates lie on the way.
    """

    def __init__(self, analysis: Analysis) -> None:
        self.analysis, self.wiring = analysis, analysis.wiring

    def upstream(
        self,
        starts: Iterable[Value],
        open_gates: Container[Gate] | None = None,
        stops_at: Callable[[Value], bool] = lambda value: False,
        limit: int | None = None,
    ) -> Upstream:
        """By any gate, unless the open ones are given. At most `limit` values are passed."""
        found = Upstream(dict.fromkeys(starts))
        pending = list(found.values)
        for value in islice(pending, limit):
            for gate, source in () if stops_at(value) else self._sources(value, found.values):
                if gate is not None:
                    if open_gates is not None and gate not in open_gates:
                        continue
                    found.gates[gate] = None
                if source not in found.values:
                    found.values[source] = None
                    pending.append(source)
        return found

    def gates_after(self, sites: Collection[Node | Gate], live: Upstream) -> dict[Gate, None]:
        """The gates between the sites and the outputs, nearest first."""
        onward: dict[Value | None, list[tuple[Gate | None, Value]]] = {}
        for value in live.values if sites else ():
            for gate, source in self._sources(value, live.values):
                onward.setdefault(source, []).append((gate, value))
        gates = dict.fromkeys(site for site in sites if isinstance(site, Gate))
        pending = [v for site in sites for v in self.wiring.writes[site.node if isinstance(site, Gate) else site]]
        seen = set(pending)
        for start in pending:
            for gate, value in onward.get(start, ()):
                if gate is not None:
                    gates[gate] = None
                if value not in seen:
                    seen.add(value)
                    pending.append(value)
        return gates

    def inputs_read(self, values: Iterable[Value]) -> list[Value]:
        """The model's inputs whose numbers, and not only their sizes, may reach the values."""
        found = self.upstream(values, stops_at=is_shape_result).values
        return [value for value in found if value.origin == "input" and value.scope is self.wiring.main]

    def operands(self, node: Node, places: Iterable[int | None]) -> list[Value]:
        return _at(self.wiring.reads[node], places)

    def precision(self, output: Value) -> str:
        """The coarsest float type that the output's numbers are computed in."""
        return coarsest(self.narrow_types(output)[0])

    def narrow_types(self, output: Value) -> tuple[set[str], set[str]]:
        """Those that the output's numbers are computed in, and those of the weights and inputs on their way."""
        if not narrow_dtypes(self.analysis):
            return set(), set()

        def holds_no_floats(value: Value) -> bool:
            dtype = self.analysis.fact(value).dtype
            return dtype is not None and not dtypes.is_float(dtype)

        values = self.upstream([output], stops_at=holds_no_floats).values
        narrow = {value: dtype for value in values if (dtype := self.analysis.fact(value).dtype or "") in NARROW}
        held = {dtype for value, dtype in narrow.items() if value.origin == "input" or value.constant}
        return {dtype for value, dtype in narrow.items() if self._is_rounded(value)}, held

    def _is_rounded(self, value: Value) -> bool:
        """A narrow value may also be just stored, moved or made of a mask."""
        node = value.producer
        if node is None or node.op in _EXACT or node in self.wiring.children or self.wiring.callee(node):
            return False
        return node.op != "Cast" or self.analysis.fact(self.wiring.operand(node, 0)).dtype != "bool"

    def is_double(self, output: Value) -> bool:
        """Whether every float on the way to the output is a float64."""
        if self.analysis.fact(output).dtype != "float64":
            return False
        found = {self.analysis.fact(value).dtype for value in self.upstream([output]).values if not value.constant}
        return all(dtype == "float64" or (dtype and not dtypes.is_float(dtype)) for dtype in found)

    @cached_property
    def constants(self) -> set[Value]:
        """The values that no input bears on. A weight that is listed as an input counts, if it has several numbers."""
        wiring = self.wiring
        found = {v for v in wiring.values() if v.tensor is not None and (v.origin != "input" or v.tensor.size > 1)}
        for node in (node for scope in wiring.scopes for node in scope.order):
            is_constant = found.issuperset(wiring.needs(node))
            found.update(v for v in wiring.writes[node] if v and (is_constant or self.numbers(v) is not None))
        return found

    def numbers(self, value: Value | None) -> tuple[float, ...] | None:
        return self.analysis.fact(value).numbers

    def gate(self, node: Node, place: int) -> Gate | None:
        """The operand's gate, unless a constant decides it."""
        gate = operand_gate(self.analysis, node, place)
        return None if gate and self.constants.issuperset(self.operands(node, gate.conditions)) else gate

    def _sources(self, value: Value, reached: Container[Value]) -> Iterator[tuple[Gate | None, Value]]:
        node, wiring = value.producer, self.wiring
        if node is None:
            yield from ((None, source) for source in self._bound_to(value, reached))
            return
        unread = self._unread_places(node, value.position, reached)
        for place, operand in enumerate(wiring.reads[node]):
            if operand is not None and place not in unread:
                yield self.gate(node, place), operand
        for body in wiring.children.get(node, ()):
            if self._may_run(node, body):
                yield from ((Gate(node, body.attribute), result) for result in self._results(body, value.position))
        if function := wiring.callee(node):
            yield from ((None, result) for result in _at(wiring.bodies[function].results, [value.position]))

    def _unread_places(self, node: Node, output: int, reached: Container[Value]) -> Container[int | None]:
        """The operands that bear on the output only if the walk gets to them through the node's body."""
        if function := self.wiring.callee(node):
            return {port.position for port in self.wiring.bodies[function].inputs if port not in reached}
        if bodies := self.wiring.children.get(node):
            return {port.operand for port in self._ports(bodies[0]) if port.role == "carried" and port.output != output}
        return (1,) if node.op == "CastLike" else ()

    def _bound_to(self, value: Value, reached: Container[Value]) -> Iterator[Value]:
        """A loop's variable comes from its start and from the last trip; a function's input from the calls reached."""
        scope, wiring = value.scope, self.wiring
        if value.origin == "input" and scope.owner is not None:
            own = [port for port in self._ports(scope) if port.body_input == value.position]
            yield from self.operands(scope.owner, (port.operand for port in own))
            yield from _at(scope.results, (port.body_output for port in own))
        elif value.origin == "input" and scope.function is not None:
            calls = wiring.callers[scope.function]
            for call in [call for call in calls if any(v in reached for v in wiring.writes[call] if v)] or calls:
                yield from self.operands(call, [value.position])

    def _results(self, body: Scope, output: int) -> list[Value]:
        """Those of the subgraph's results that an output of its node follows from."""
        known = self._ports(body)
        places = (port.body_output for port in known if port.output == output or port.role == "condition")
        return _at(body.results, places) if known else body.results

    def _ports(self, body: Scope) -> list[BodyPort]:
        return ports(body.owner, body.graph, self.wiring.opset(body.owner)) if body.owner else []

    def _may_run(self, node: Node, body: Scope) -> bool:
        known = [self.numbers(operand) for operand in self.wiring.reads[node][:2]]
        if node.op == "If" and known and known[0]:
            return bool(known[0][0]) == (body.attribute == "then_branch")
        return node.op != "Loop" or not any(numbers and numbers[0] == 0 for numbers in known)


def _at(values: Sequence[Value | None], places: Iterable[int | None]) -> list[Value]:
    """A malformed graph may lack a port."""
    return [value for place in places if place is not None and place < len(values) and (value := values[place])]
