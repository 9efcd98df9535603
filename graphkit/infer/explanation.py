"""Why a value has its dtype or one of its sizes."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Literal, TypeAlias, get_args

from graphkit.errors import GraphkitError
from graphkit.infer.analysis import Analysis
from graphkit.infer.call import Call, operands_of, with_dim
from graphkit.infer.context import NodeContext
from graphkit.infer.engine import Engine
from graphkit.infer.fact_sizes import length_of, with_length
from graphkit.infer.registry import RULES
from graphkit.ir import Expr, Fact, Node, Value, symbol
from graphkit.ops.schema import nearest_signature
from graphkit.ops.traits import BROADCASTING

_PROBE = symbol("size being traced")
_Part: TypeAlias = Literal["shape", "items", "length"]
_MAX_PROBES = 64


@dataclass(frozen=True, slots=True)
class Step:
    """One value on the way back to a cause. `node` writes it; `axis` is None for its dtype and for its contents."""

    value: str
    node: Node | None
    axis: int | None
    fact: Fact
    reason: str


def _held(fact: Fact, part: _Part) -> tuple[Any, ...]:
    if part == "shape":
        return fact.shape or ()
    if fact.container:
        return (length_of(fact),) if part == "length" and fact.items else ()
    return fact.items or () if part == "items" else ()


@dataclass(frozen=True, slots=True)
class _Spot:
    """Where a size stands: on an axis of a value, among its contents, or as a sequence's length."""

    value: Value
    part: _Part
    index: int

    def of(self, fact: Fact) -> Any:
        held = _held(fact, self.part)
        return held[self.index] if self.index < len(held) else None

    def __str__(self) -> str:
        if self.part == "length":
            return f"the length of {self.value.name!r}"
        return f"{'axis' if self.part == 'shape' else 'element'} {self.index} of {self.value.name!r}"


def explain(analysis: Analysis, value: Value, axis: int | None = None) -> list[Step]:
    """The values that decided this one's dtype, or its size on `axis`, from itself back to the cause."""
    if axis is None:
        return list(_explain_dtype(analysis, value))
    fact = analysis.fact(value)
    if isinstance(axis, bool) or not isinstance(axis, int):
        raise GraphkitError(f"an axis is a whole number, not {axis!r}")
    if fact.shape is None:
        return list(_explain_unknown_rank(analysis, value))
    if not -len(fact.shape) <= axis < len(fact.shape):
        raise GraphkitError(f"{value.name!r} is {fact}, so it has no axis {axis}")
    return list(_explain_size(analysis, _Spot(value, "shape", axis % len(fact.shape))))


def _source(value: Value) -> str:
    """Why a value that nothing else decides is as it is."""
    if value.origin == "undefined":
        return "nothing defines it"
    if value.producer is not None:
        return f"set by {value.producer.op}"
    return "stored in the model" if value.tensor is not None else "declared by the input"


def _inner_sources(analysis: Analysis, value: Value) -> list[Value]:
    """What a value is bound to across the border of a subgraph."""
    wiring, scope, node = analysis.wiring, value.scope, value.producer
    if value.origin == "input" and scope.owner is not None:
        operands = wiring.reads[scope.owner]
        position = value.position + len(operands) - len(scope.inputs)
        is_counter = scope.owner.op == "Loop" and value.position == 0
        return [operand for operand in operands[position : position + 1] if operand is not None and not is_counter]
    if node is None:
        return []
    back = value.position - len(node.outputs)
    return [child.results[back] for child in wiring.children.get(node, ()) if len(child.results) >= -back]


def _explain_dtype(analysis: Analysis, start: Value) -> Iterator[Step]:
    seen: set[Value] = set()
    value: Value | None = start
    while value is not None and value not in seen:
        seen.add(value)
        fact = analysis.fact(value)
        candidates = _inner_sources(analysis, value) or _typed_alike(analysis, value)
        cause = next((other for other in candidates if analysis.fact(other).dtype == fact.dtype), None)
        reason = _source(value) if cause is None else f"the dtype of {cause.name!r}"
        if fact.dtype is None and cause is None:
            reason = _why_unknown(analysis, value)
        yield Step(value.name, value.producer, None, fact, reason)
        value = cause


def _typed_alike(analysis: Analysis, value: Value) -> list[Value]:
    """The operands whose dtype the operator may hand on to this result."""
    node = value.producer
    if node is None or node.attr("dtype") is not None:
        return []
    operands = analysis.wiring.reads[node]
    defined = nearest_signature(node.domain, node.op, analysis.wiring.opset(node))
    if defined is None or (result := defined.output(value.position)) is None or analysis.fact(value).container:
        return list(filter(None, operands))
    if result.variable.startswith("tensor("):
        return []
    return [
        operand
        for position, operand in enumerate(operands)
        if operand is not None
        and (analysis.fact(operand).container or getattr(defined.input(position), "variable", "") == result.variable)
    ]


def _why_unknown(analysis: Analysis, value: Value) -> str:
    node = value.producer
    if node is None:
        return _source(value) if value.origin == "undefined" else "the input does not declare it"
    conflict = next((conflict for conflict in analysis.conflicts if conflict.node is node), None)
    if conflict is not None:
        return f"unknown because of a conflict: {conflict.message}"
    return f"{node.op} gives no way to know it"


def _explain_unknown_rank(analysis: Analysis, start: Value) -> Iterator[Step]:
    seen: set[Value] = set()
    value: Value | None = start
    while value is not None and value not in seen:
        seen.add(value)
        operands = _inner_sources(analysis, value) or (analysis.wiring.needs(value.producer) if value.producer else [])
        cause = next((operand for operand in operands if analysis.fact(operand).shape is None), None)
        reason = _why_unknown(analysis, value) if cause is None else f"the rank of {cause.name!r} is unknown"
        yield Step(value.name, value.producer, None, analysis.fact(value), reason)
        value = cause


def _names(size: Any) -> frozenset[str]:
    size = getattr(size, "dividend", size)
    return size.names if isinstance(size, Expr) else frozenset()


def _explain_size(analysis: Analysis, start: _Spot) -> Iterator[Step]:
    pending, seen = [start], {start}
    while pending:
        spot = pending.pop()
        value = spot.value
        fact = analysis.fact(value)
        size = spot.of(fact)
        origin = analysis.origins.get(str(size))
        is_origin = origin is not None and origin.node is not None and origin.value == value.name
        causes = [] if is_origin else _causes(analysis, spot, size)
        if is_origin:
            cause = "changes from one trip to the next" if value.origin == "input" else "is known only once it runs"
            reason = f"{size} {cause}"
        elif not causes:
            reason = _why_unknown(analysis, value) if size is None else f"{size}, {_source(value)}"
        elif [cause.of(analysis.fact(cause.value)) for cause in causes] == [size]:
            reason = f"{'?' if size is None else size}, as {causes[0]}"
        else:
            listed = " and ".join(f"{cause} ({cause.of(analysis.fact(cause.value))})" for cause in causes)
            reason = f"{size}, computed from {listed}"
        yield Step(value.name, value.producer, spot.index if spot.part == "shape" else None, fact, reason)
        pending += [cause for cause in reversed(causes) if cause not in seen]
        seen.update(causes)


def _causes(analysis: Analysis, spot: _Spot, size: Any) -> list[_Spot]:
    """The one place that holds the same size, else places that between them account for all its symbols."""
    node = spot.value.producer
    inner = _inner_sources(analysis, spot.value)
    operands = inner or ([value for value in analysis.wiring.reads[node] if value is not None] if node else [])
    rank = analysis.fact(spot.value).rank or 0
    candidates = [
        _Spot(value, part, index)
        for value in operands
        for part in get_args(_Part)
        for index in range(len(_held(analysis.fact(value), part)))
    ]
    sizes = {other: other.of(analysis.fact(other.value)) for other in candidates}

    def is_in_line(other: _Spot) -> bool:
        shift = rank - (analysis.fact(other.value).rank or 0) if spot.part == "shape" else 0
        return other.part == spot.part and other.index + shift == spot.index

    candidates.sort(key=lambda other: (sizes[other] != size, not is_in_line(other)))
    if node is not None and not inner and (node.domain, node.op) in RULES and size is not None:
        elementwise = node.op in BROADCASTING and spot.part == "shape"
        probed = [] if elementwise else [c for c in candidates[:_MAX_PROBES] if _decides(analysis, node, c, spot)]
        candidates = probed or [c for c in candidates if is_in_line(c) and (sizes[c] == size or _names(sizes[c]))]
    elif not _names(size):
        candidates = [other for other in candidates if sizes[other] == size and is_in_line(other)]
    if candidates and sizes[candidates[0]] == size:
        return candidates[:1]
    if not _names(size):
        return candidates[:3]
    chosen, missing = [], _names(size)
    for other in candidates:
        if _names(sizes[other]) & missing:
            chosen.append(other)
            missing -= _names(sizes[other])
    return chosen


def _decides(analysis: Analysis, node: Node, candidate: _Spot, spot: _Spot) -> bool:
    """Whether the size at `spot` follows when the rule is handed another size at `candidate`."""
    operands = operands_of(analysis, node)
    position = analysis.wiring.reads[node].index(candidate.value)
    fact = operands[position]
    held = with_dim(_held(fact, candidate.part), candidate.index, _PROBE)
    if candidate.part == "shape":
        operands[position] = replace(fact, shape=held, items=None)
    else:
        operands[position] = with_length(fact, _PROBE) if fact.container else replace(fact, items=held)
    engine = Engine()
    results = engine.evaluate(Call(node, operands, analysis.wiring.scope_of[node].opsets, NodeContext(engine)), node)
    return bool(_names(spot.of(results[spot.value.position])) & _PROBE.names)
