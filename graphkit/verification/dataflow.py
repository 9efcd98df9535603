"""What leads to a model's outputs, and which branches it has to pass on the way."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice
from typing import NamedTuple

from graphkit.infer.analysis import Analysis
from graphkit.ir import UNKNOWN, Document, Expr, Node, Scope, Value, ValueInfo, dtypes
from graphkit.ops.traits import SELECTING, SHAPE_READERS

# These round nothing, so a narrow type in them is only stored narrow.
_EXACT = SELECTING | {"Constant", "Concat"}


class Gate(NamedTuple):
    """A way through a node that a run may not take: one of its subgraphs, or a Where's "second" or "third" operand."""

    node: Node
    way: str

    def __str__(self) -> str:
        return f"the {self.way}{' operand' * (self.node.op == 'Where')} of {self.node.label}"


@dataclass(slots=True)
class Upstream:
    """`values` are in the order found, nearest first."""

    values: dict[Value, None]
    gates: dict[Gate, None] = field(default_factory=dict)

    def sites(self) -> dict[Node | Gate, None]:
        return dict.fromkeys([*(value.producer for value in self.values if value.producer), *self.gates])


class Paths:
    """Follows values backwards, into subgraphs and functions. A branch that a constant rules out is no path."""

    def __init__(self, analysis: Analysis) -> None:
        self.analysis, self._wiring = analysis, analysis.wiring
        self._functions = {
            (scope.function.domain, scope.function.name, scope.function.overload): scope
            for scope in self._wiring.scopes
            if scope.function and scope.parent is None
        }

    def upstream(
        self,
        starts: Iterable[Value],
        is_open: Callable[[Gate], bool] = lambda gate: True,
        stops_at: Callable[[Value], bool] = lambda value: False,
        limit: int | None = None,
    ) -> Upstream:
        found = Upstream(dict.fromkeys(starts))
        pending = list(found.values)
        for value in islice(pending, limit):
            for gate, source in () if stops_at(value) else self._sources(value):
                if gate is not None:
                    if not is_open(gate):
                        continue
                    found.gates[gate] = None
                if source not in found.values:
                    found.values[source] = None
                    pending.append(source)
        return found

    def gates_after(self, sites: Iterable[Node | Gate], live: Upstream) -> dict[Gate, None]:
        """The gates between the sites and the outputs, nearest first."""
        onward: dict[Value | None, list[tuple[Gate | None, Value]]] = {}
        for value in live.values:
            for gate, source in self._sources(value):
                onward.setdefault(source, []).append((gate, value))
        sites = list(sites)
        gates = dict.fromkeys(site for site in sites if isinstance(site, Gate))
        pending = [v for site in sites for v in self._wiring.writes[site.node if isinstance(site, Gate) else site]]
        seen = set(pending)
        for start in pending:
            for gate, value in onward.get(start, ()):
                if gate is not None:
                    gates[gate] = None
                if value not in seen:
                    seen.add(value)
                    pending.append(value)
        return gates

    @staticmethod
    def is_shape(value: Value) -> bool:
        return value.producer is not None and value.producer.op in SHAPE_READERS

    def inputs_read(self, values: Iterable[Value]) -> list[Value]:
        """The model's inputs whose numbers, and not only their sizes, may reach the values."""
        found = [value for value in self.upstream(values, stops_at=self.is_shape).values if value.origin == "input"]
        if any(value.scope.function and value.scope.parent is None for value in found):
            return self._wiring.main.inputs
        return [value for value in found if value.scope is self._wiring.main]

    def precision(self, output: Value) -> str:
        """The coarsest float type that the output's numbers are computed in."""
        if not self._narrow:
            return "float32"

        def holds_no_floats(value: Value) -> bool:
            dtype = self.analysis.fact(value).dtype
            return dtype is not None and not dtypes.is_float(dtype)

        found = {self._narrow.get(value) for value in self.upstream([output], stops_at=holds_no_floats).values}
        return next((name for name in ("bfloat16", "float16") if name in found), "float32")

    @cached_property
    def _narrow(self) -> dict[Value, str]:
        return {
            value: fact.dtype
            for value, fact in self.analysis.facts.items()
            if fact.dtype in ("bfloat16", "float16") and value.producer and value.producer.op not in _EXACT
        }

    @cached_property
    def constants(self) -> set[Value]:
        """The values that no input bears on. A weight that is listed as an input counts, if it has several numbers."""
        wiring = self._wiring
        found = {v for v in wiring.values() if v.tensor is not None and (v.origin != "input" or v.tensor.size > 1)}
        for node in (node for scope in wiring.scopes for node in scope.order):
            is_constant = found.issuperset(wiring.needs(node))
            found.update(v for v in wiring.writes[node] if v and (is_constant or self.numbers(v) is not None))
        return found

    def numbers(self, value: Value | None) -> tuple[float, ...] | None:
        """A small value's contents, if inference knows them all."""
        items = self.analysis.fact(value).items
        return (
            None
            if items is None or any(item is None or isinstance(item, Expr | str | bytes) for item in items)
            else items
        )

    def function(self, node: Node) -> Scope | None:
        return self._functions.get((node.domain, node.op, node.detail("overload"))) if self._functions else None

    def _sources(self, value: Value) -> Iterator[tuple[Gate | None, Value]]:
        node = value.producer
        if node is None:
            yield from self._carried(value)
            return
        operands = self._wiring.reads[node]
        bodies = self._wiring.children.get(node, ())
        if node.op == "Loop" and bodies:
            operands = operands[:2] + operands[value.position + 2 :][:1]
        elif node.op == "CastLike":
            operands = operands[:1]
        for place, operand in enumerate(operands):
            if operand is not None:
                yield self.operand_gate(node, place), operand
        for body in bodies:
            if self._may_run(node, body):
                yield from ((Gate(node, body.attribute), result) for result in _results_for(value, body))
        if function := self.function(node):
            yield from ((None, result) for result in function.results[value.position :][:1])

    def _carried(self, value: Value) -> Iterator[tuple[None, Value]]:
        """A loop's variable comes from its start and from the last trip."""
        owner, place = value.scope.owner, value.position
        if value.origin == "input" and owner is not None and owner.op == "Loop" and place:
            sources = (*self._wiring.reads[owner][place:][:1], *value.scope.results[place - 1 :][:1])
            yield from ((None, source) for source in sources if source)

    def operand_gate(self, node: Node, place: int) -> Gate | None:
        if node.op != "Where" or place not in (1, 2) or self._wiring.reads[node][0] in self.constants:
            return None
        # Exporters spell "keep this size" as a Where whose other side is never taken.
        chosen = self.analysis.fact(self._wiring.writes[node][0]) if node.outputs else UNKNOWN
        is_shape = chosen.dtype == "int64" and chosen.rank in (None, 1)
        return None if is_shape else Gate(node, ("second", "third")[place - 1])

    def _may_run(self, node: Node, body: Scope) -> bool:
        known = [self.numbers(operand) for operand in self._wiring.reads[node][:2]]
        if node.op == "If" and known and known[0]:
            return bool(known[0][0]) == (body.attribute == "then_branch")
        return node.op != "Loop" or not any(numbers and numbers[0] == 0 for numbers in known)


def _results_for(value: Value, body: Scope) -> list[Value]:
    match body.owner and body.owner.op:
        case "If":
            return body.results[value.position :][:1]
        case "Loop":
            return body.results[:1] + body.results[value.position + 1 :][:1]
    return body.results


def with_outputs(analysis: Analysis, values: Iterable[Value]) -> Document:
    """The model, which also returns these values of its main graph."""
    graph = analysis.document.graph
    known = set(analysis.wiring.main.results)
    extra = tuple(ValueInfo(value.name) for value in dict.fromkeys(values) if value not in known)
    return (
        replace(analysis.document, graph=replace(graph, outputs=graph.outputs + extra)) if extra else analysis.document
    )


def up_to(analysis: Analysis, values: list[Value]) -> Document:
    """As much of the model as computes these values of its main graph, and returns them."""
    wiring, graph = analysis.wiring, analysis.document.graph
    pending, needed, nodes = list(values), set(values), set()
    for value in pending:
        if value.producer is not None and value.producer not in nodes:
            nodes.add(value.producer)
            pending += [operand for operand in wiring.needs(value.producer) if operand not in needed]
            needed.update(wiring.needs(value.producer))
    part = replace(
        graph,
        nodes=tuple(node for node in graph.nodes if node in nodes),
        inputs=tuple(port for port, value in zip(graph.inputs, wiring.main.inputs, strict=True) if value in needed),
        outputs=tuple(ValueInfo(value.name) for value in values),
        initializers=tuple(value.tensor for value in wiring.main.values if value.tensor and value in needed),
        value_info=(),
    )
    return replace(analysis.document, graph=part)
