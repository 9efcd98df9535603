"""Why a value has its dtype or one of its sizes."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import product
from typing import Any, Literal, TypeAlias, get_args

from graphkit.errors import GraphkitError
from graphkit.infer.analysis import Analysis
from graphkit.infer.call import Call, operands_of, with_dim
from graphkit.infer.engine import Engine
from graphkit.infer.fact_sizes import length_of, with_length
from graphkit.infer.registry import RULES
from graphkit.infer.size_labels import named_sizes, origin_sentence, with_labels
from graphkit.ir import Expr, Fact, Node, Value, symbol
from graphkit.ops.schema import nearest_signature
from graphkit.ops.traits import BROADCASTING

_PROBE = symbol("size being traced")
_Part: TypeAlias = Literal["shape", "items", "length"]
_Role: TypeAlias = Literal["passed", "computed", "cause", "unknown"]
_Cause: TypeAlias = tuple[Value | None, str]  # The value to follow next, if any, and why.
_MAX_PROBES = 64


@dataclass(frozen=True, slots=True)
class ExplanationStep:
    """One value on the way back to a cause. `node` writes it; `axis` is None for its dtype and for its contents.

    The step has "passed" the dtype or size on, "computed" it from others, or is its "cause" or why it is "unknown".
    """

    source: Value
    axis: int | None
    fact: Fact
    reason: str
    role: _Role

    @property
    def value(self) -> str:
        return self.source.name

    @property
    def node(self) -> Node | None:
        return self.source.producer


def _held(fact: Fact, part: _Part) -> tuple[Any, ...]:
    if part == "shape":
        return fact.shape or ()
    if fact.container:
        return (length_of(fact),) if part == "length" and fact.items else ()
    return fact.items or () if part == "items" else ()


@dataclass(frozen=True, slots=True)
class _SizeRef:
    """A size and where it stands: on an axis of a value, among its contents, or as a sequence's length."""

    value: Value
    part: _Part
    index: int
    size: Any = field(compare=False)

    def __str__(self) -> str:
        if self.part == "length":
            return f"the length of {self.value.name!r}"
        return f"{'axis' if self.part == 'shape' else 'element'} {self.index} of {self.value.name!r}"


def explain(analysis: Analysis, value: Value, axis: int | None = None) -> list[ExplanationStep]:
    """The values that decided this one's dtype, or its size on `axis`, from itself back to the cause."""
    if axis is None:
        return _trace(analysis, value, _dtype_cause)
    fact = analysis.fact(value)
    if isinstance(axis, bool) or not isinstance(axis, int):
        raise GraphkitError(f"an axis is a whole number, not {axis!r}")
    if fact.shape is None:
        return _trace(analysis, value, _unknown_rank_cause)
    if not -len(fact.shape) <= axis < len(fact.shape):
        raise GraphkitError(f"{value.name!r} is {fact}, so it has no axis {axis}")
    return list(_explain_size(analysis, _SizeRef(value, "shape", axis % len(fact.shape), fact.shape[axis])))


def _source(value: Value) -> str:
    """Why a value that nothing else decides is as it is."""
    if value.origin == "undefined":
        return "nothing defines it"
    if value.producer is not None:
        return f"set by {value.producer.op}"
    return "stored in the model" if value.tensor is not None else "declared by the input"


def _inner_sources(analysis: Analysis, value: Value) -> list[Value]:
    """What a value is bound to across the border of a subgraph. Ports line up from the end, in TorchScript too."""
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


def _trace(analysis: Analysis, start: Value, find_cause: Callable[[Analysis, Value], _Cause]) -> list[ExplanationStep]:
    steps: dict[Value, ExplanationStep] = {}
    value: Value | None = start
    while value is not None and value not in steps:
        cause, reason = find_cause(analysis, value)
        fact = analysis.fact(value)
        is_known = fact.dtype is not None and find_cause is _dtype_cause
        steps[value] = ExplanationStep(
            value, None, fact, reason, "passed" if cause else "cause" if is_known else "unknown"
        )
        value = cause
    return list(steps.values())


def _dtype_cause(analysis: Analysis, value: Value) -> _Cause:
    dtype = analysis.fact(value).dtype
    for other in _inner_sources(analysis, value) or _typed_alike(analysis, value):
        if analysis.fact(other).dtype == dtype:
            return other, f"the dtype of {other.name!r}"
    return None, _why_unknown(analysis, value) if dtype is None else _source(value)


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


def _unknown_rank_cause(analysis: Analysis, value: Value) -> _Cause:
    for other in _inner_sources(analysis, value) or (analysis.wiring.needs(value.producer) if value.producer else []):
        if analysis.fact(other).shape is None:
            return other, f"the rank of {other.name!r} is unknown"
    return None, _why_unknown(analysis, value)


def _names(size: Any) -> frozenset[str]:
    size = getattr(size, "dividend", size)
    return size.names if isinstance(size, Expr) else frozenset()


def _explain_size(analysis: Analysis, start: _SizeRef) -> Iterator[ExplanationStep]:
    pending, seen = [start], {start}
    while pending:
        ref = pending.pop()
        value, size = ref.value, ref.size
        origin = analysis.origins.get(str(size))
        is_origin = origin is not None and origin.node is not None and origin.value == value.name
        causes = [] if is_origin else _causes(analysis, ref)
        role: _Role = "unknown" if is_origin or size is None else "cause"
        if is_origin:
            reason = _why_named(analysis, str(size), value)
        elif not causes:
            reason = _why_unknown(analysis, value) if size is None else f"{size}, {_source(value)}"
        elif [cause.size for cause in causes] == [size]:
            role, reason = "passed", f"{'?' if size is None else size}, as {causes[0]}"
        else:
            listed = " and ".join(f"{cause} ({cause.size})" for cause in causes)
            role, reason = "computed", f"{size}, computed from {listed}"
        axis = ref.index if ref.part == "shape" else None
        reason = reason if is_origin else with_labels(analysis, reason)
        yield ExplanationStep(value, axis, analysis.fact(value), reason, role)
        pending += [cause for cause in reversed(causes) if cause not in seen]
        seen.update(causes)


def _why_named(analysis: Analysis, name: str, value: Value) -> str:
    size = named_sizes(analysis)[name]
    called = name if size.label == name else f"{size.label}, or {name},"
    if value.origin == "input":
        return f"{called} changes from one trip to the next"
    return f"{called} is known only once it runs. {origin_sentence(analysis, size)}"


def _causes(analysis: Analysis, ref: _SizeRef) -> list[_SizeRef]:
    """The one place that holds the same size, else places that between them account for all its symbols."""
    candidates = _candidates(analysis, ref)
    if candidates and candidates[0].size == ref.size:
        return candidates[:1]
    chosen, missing = [], _names(ref.size)
    if not missing:
        return candidates[:3]
    for other in candidates:
        if _names(other.size) & missing:
            chosen.append(other)
            missing -= _names(other.size)
    return chosen


def _size_refs(analysis: Analysis, values: Iterable[Value | None]) -> Iterator[_SizeRef]:
    for value, part in product(filter(None, values), get_args(_Part)):
        for index, size in enumerate(_held(analysis.fact(value), part)):
            yield _SizeRef(value, part, index, size)


def _candidates(analysis: Analysis, ref: _SizeRef) -> list[_SizeRef]:
    """The sizes one step back that may have decided this one, the likeliest first."""
    node, size, rank = ref.value.producer, ref.size, analysis.fact(ref.value).rank or 0

    def is_in_line(other: _SizeRef) -> bool:
        shift = rank - (analysis.fact(other.value).rank or 0) if ref.part == "shape" else 0
        return other.part == ref.part and other.index + shift == ref.index

    inner = _inner_sources(analysis, ref.value)
    found = list(_size_refs(analysis, inner or (analysis.wiring.reads[node] if node else ())))
    found.sort(key=lambda other: (other.size != size, not is_in_line(other)))
    if node is None or inner or (node.domain, node.op) not in RULES or size is None:
        return found if _names(size) else [other for other in found if other.size == size and is_in_line(other)]
    probes = [] if node.op in BROADCASTING and ref.part == "shape" else found[:_MAX_PROBES]
    deciding = [other for other in probes if _decides(analysis, node, other, ref)]
    return deciding or [other for other in filter(is_in_line, found) if other.size == size or _names(other.size)]


def _decides(analysis: Analysis, node: Node, candidate: _SizeRef, ref: _SizeRef) -> bool:
    """Whether the size at `ref` follows when the rule is handed another size at `candidate`."""
    operands = operands_of(analysis, node)
    position = analysis.wiring.reads[node].index(candidate.value)
    fact = operands[position]
    held = with_dim(_held(fact, candidate.part), candidate.index, _PROBE)
    if candidate.part == "shape":
        operands[position] = replace(fact, shape=held, items=None)
    else:
        operands[position] = with_length(fact, _PROBE) if fact.container else replace(fact, items=held)
    engine = Engine()
    results = engine.evaluate(Call(node, operands, analysis.wiring.scope_of[node].opsets, engine))
    sizes = _held(results[ref.value.position], ref.part)
    return ref.index < len(sizes) and bool(_names(sizes[ref.index]) & _PROBE.names)
