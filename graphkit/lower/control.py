"""ONNX If and Loop around operands of any kind, in-place changes to outer values included."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

from graphkit.ir import Fact, Graph, Node, ValueInfo
from graphkit.lower.builder import Builder
from graphkit.lower.emitter import OnnxBlock
from graphkit.lower.mutations import Changes
from graphkit.lower.refusals import CannotLower, Malformed, ShapeFault
from graphkit.lower.wires import Wire, next_serial

_MAX_ROUNDS = 32
_FLAG = Fact("bool", ())


class Unset:
    """What a path yields for a value that it never defines, such as a branch that raises. It joins with anything."""


@dataclass(frozen=True, slots=True)
class _Varying:
    """A part of an operand that varies, and so passes through the ONNX node. `empty` is a list with no members yet."""

    fact: Fact
    scalar: bool
    empty: bool = False


@dataclass(frozen=True, slots=True)
class _Parts:
    kind: type
    parts: tuple[Any, ...]

    def fits(self, operand: Any) -> bool:
        return isinstance(operand, list | tuple) and type(operand) is self.kind and len(operand) == len(self.parts)


@dataclass(frozen=True, slots=True, eq=False)
class _Fixed:
    operand: Any


class _LoopBody(NamedTuple):
    """A loop's body, lowered. `start` and `ends` hold what is carried, then the outer operands that it `changed`."""

    block: OnnxBlock
    inputs: list[Wire]
    results: list[Any]
    plan: Any
    changed: list[Any]
    start: tuple[Any, ...]
    ends: tuple[Any, ...]


def condition(b: Builder, operand: Any) -> Wire:
    """A 0-d bool."""
    flag = b.cast(b.wire(operand), "bool")
    return flag if flag.fact.shape == () else b.op("Reshape", flag, [])


def branch(
    b: Builder, test: Any, then: Callable[[], Sequence[Any]], otherwise: Callable[[], Sequence[Any]]
) -> list[Any]:
    """The results of whichever function `test` selects. Where `test` is known there is no If."""
    flag = condition(b, test)
    if flag.numbers is not None:
        taken, skipped = (then, otherwise) if flag.numbers[0] else (otherwise, then)
        mark = b.mark()
        with suppress(CannotLower):
            _run(b, skipped)
        bindings = b.take_back(mark).bindings  # Its values still have types to show.
        b.bindings += bindings
        return list(taken())
    since = next_serial()
    first_block, first, first_changes = _run(b, then)
    second_block, second, second_changes = _run(b, otherwise)
    if len(first) != len(second):
        raise Malformed(f"one branch yields {len(first)} values and the other {len(second)}")
    count = len(first)
    changed = _outer_changes(b, first_changes | second_changes, since)
    for results, changes in ((first, first_changes), (second, second_changes)):
        results += [changes[id(old)][1] if id(old) in changes else b.mutations.current(old) for old in changed]
    plan = _join(b, _Parts(tuple, tuple(map(_Fixed, first))), tuple(second))
    graphs = []
    for block, results in ((first_block, first), (second_block, second)):
        with b.inside(block):
            graphs.append(_graph(b, "branch", [], list(_flatten(b, plan, tuple(results)))))
    outputs = [_result(b, port, "If") for port in _ports(plan)]
    if outputs:
        names = [wire.name for wire in outputs]
        b.block.nodes.append(Node.of("If", [flag.name], names, then_branch=graphs[0], else_branch=graphs[1]))
    return _settle(b, _assemble(plan, iter(outputs)), count, changed)


def loop(b: Builder, trips: Any, test: Any, carried: Sequence[Any], body: Callable[..., Sequence[Any]]) -> list[Any]:
    """Repeats `body(index, *carried) -> (go on, *carried, *scanned)` at most `trips` times, if `test` holds at first.

    `trips` may be None. Gives the final carried values, then each scanned one stacked along a new first axis.
    The body is lowered again until the types of what it carries are stable.
    """
    count, flag, since = len(carried), condition(b, test), next_serial()
    limit = None if trips is None else b.cast(b.wire(trips), "int64")
    step = _stable_step(b, body, carried, since)
    with b.inside(step.block):
        go_on = condition(b, step.results[0])
        scanned = [b.wire(result) for result in step.results[count + 1 :]]
        inputs = [step.inputs[0], b.define(b.fresh_name("go_on"), _FLAG), *step.inputs[1:]]
        graph = _graph(b, "body", inputs, [go_on, *_flatten(b, step.plan, step.ends), *scanned])
    finals = [_result(b, port, "Loop") for port in _ports(step.plan)]
    length = _trip_count(limit, flag, go_on)
    stacks = [b.define(b.fresh_name("Loop"), _stacked(wire.fact, length)) for wire in scanned]
    if finals or stacks:
        starts = [wire.name for wire in _flatten(b, step.plan, step.start)]
        outputs = [wire.name for wire in finals + stacks]
        b.block.nodes.append(Node.of("Loop", [limit.name if limit else "", flag.name, *starts], outputs, body=graph))
    return _settle(b, _assemble(step.plan, iter(finals)), count, step.changed) + stacks


def _stable_step(b: Builder, body: Callable[..., Sequence[Any]], carried: Sequence[Any], since: int) -> _LoopBody:
    """Lowers the body until it widens no type that it carries, and changes no further outer operand."""
    # An enclosing loop lowers this one repeatedly. Starting from what was learnt keeps that from multiplying.
    key, count = (b.node, getattr(body, "__code__", None)), len(carried)
    learnt, changed = b.loop_memory.get(key, (None, []))
    if changed and b.node is not None and not b.reachable(b.node).issuperset(map(id, changed)):
        changed = []
    plan: Any = None
    for _ in range(_MAX_ROUNDS):
        start = (*carried, *map(b.mutations.current, changed))
        plan = plan or _resume(b, learnt, start)
        mark = b.mark()
        inputs = [_port_wire(b, port, "carried") for port in (_Varying(Fact("int64", ()), True), *_ports(plan))]
        block, results, changes = _run(b, partial(_call_body, b, body, inputs, plan, count, changed))
        if len(results) <= count:
            raise Malformed(f"its body yields {len(results)} values for a condition and {count} carried ones")
        known = set(map(id, changed))
        found = [old for old in _outer_changes(b, changes, since) if id(old) not in known]
        changed = [*changed, *found]
        ends = (*results[1 : count + 1], *[changes[id(old)][1] for old in changed])
        wider = _join(b, _Parts(tuple, (*plan.parts, *[_Fixed(b.mutations.current(old)) for old in found])), ends)
        if not found and wider == plan:
            b.loop_memory[key] = (plan, changed)
            return _LoopBody(block, inputs, results, plan, changed, start, ends)
        plan = wider
        b.take_back(mark)
    raise CannotLower("the types of the values that it carries do not settle")


def _call_body(b: Builder, body: Any, inputs: list[Wire], plan: Any, count: int, changed: list[Any]) -> Any:
    return body(inputs[0], *_settle(b, _assemble(plan, iter(inputs[1:])), count, changed))


def _trip_count(limit: Wire | None, *conditions: Wire) -> int | None:
    """The limit, if it is known and nothing ends the loop before it."""
    if limit is None or not limit.fact.items or not all(wire.numbers and wire.numbers[0] for wire in conditions):
        return None
    return max(limit.fact.items[0], 0) if isinstance(limit.fact.items[0], int) else None


def _stacked(fact: Fact, length: int | None) -> Fact:
    return Fact(fact.dtype, None if fact.shape is None else (length, *fact.shape))


def _run(b: Builder, function: Callable[[], Sequence[Any]]) -> tuple[OnnxBlock, list[Any], Changes]:
    b.mutations.open()
    try:
        with b.inside(OnnxBlock()) as block:
            results = [b.mutations.current(result) for result in function()]
    finally:
        changes = b.mutations.close()
    return block, results, changes


def _outer_changes(b: Builder, changes: Changes, since: int) -> list[Any]:
    """The changed operands that existed before the Wire with the serial number `since`."""
    reachable = b.reachable(b.node) if changes and b.node is not None else set()
    return [
        old for old, _ in changes.values() if id(old) in reachable or (isinstance(old, Wire) and old.serial < since)
    ]


def _settle(b: Builder, operands: Sequence[Any], count: int, changed: list[Any]) -> list[Any]:
    for old, new in zip(changed, operands[count:], strict=True):
        b.rebind(old, new)
    return list(operands[:count])


def _resume(b: Builder, learnt: Any, start: tuple[Any, ...]) -> Any:
    parts = [_port_of(b, part) if isinstance(part, Wire) else _Fixed(part) for part in start]
    for place, earlier in enumerate(learnt.parts[: len(parts)] if learnt else ()):
        if isinstance(earlier, _Fixed):
            continue
        try:
            parts[place] = _join(b, _without_fixed(b, earlier, start[place]), start[place])
        except CannotLower:
            continue  # An unrolled copy of the loop had operands of other types.
    return _Parts(tuple, tuple(parts))


def _without_fixed(b: Builder, plan: Any, operand: Any) -> Any:
    """A plan from an earlier lowering, with today's operands in place of those it held fixed."""
    if isinstance(plan, _Varying):
        return plan
    if isinstance(plan, _Parts) and plan.fits(operand):
        return _Parts(plan.kind, tuple(_without_fixed(b, *pair) for pair in zip(plan.parts, operand, strict=True)))
    return _Fixed(operand)


def _port_of(b: Builder, operand: Any) -> _Varying:
    if isinstance(operand, Wire):
        return _Varying(operand.fact, operand.scalar)
    with b.inside(OnnxBlock()):
        fact = b.wire(operand).fact
    return _Varying(fact, isinstance(operand, int | float), isinstance(operand, list) and not operand)


def _join(b: Builder, plan: Any, operand: Any) -> Any:
    """The narrowest plan that fits both `plan` and `operand`."""
    if isinstance(plan, _Fixed):
        held = plan.operand
        if held is operand or (type(held) is type(operand) and isinstance(held, int | float | str) and held == operand):
            return plan
        if isinstance(held, Unset):
            return _loosened(b, operand)
        if isinstance(operand, Unset):
            return _loosened(b, held)
        is_group = type(held) in (list, tuple)
        plan = _Parts(type(held), tuple(map(_Fixed, held))) if is_group else _port_of(b, held)
    if isinstance(operand, Unset):
        return plan
    if isinstance(plan, _Parts):
        if plan.fits(operand):
            return _Parts(plan.kind, tuple(_join(b, *pair) for pair in zip(plan.parts, operand, strict=True)))
        plan = _port_of(b, _assemble(plan, (_port_wire(b, port, "part") for port in _ports(plan))))
    other = _port_of(b, operand)
    if plan.empty or other.empty:
        return _Varying(replace((other if plan.empty else plan).fact, members=None, items=None), False)
    if len({plan.fact.dtype, other.fact.dtype} - {None}) > 1:
        raise ShapeFault(f"a value is {plan.fact} on one path and {other.fact} on another")
    fact = plan.fact.join(other.fact)
    return _Varying(replace(fact, dtype=plan.fact.dtype or other.fact.dtype), plan.scalar and other.scalar)


def _loosened(b: Builder, operand: Any) -> Any:
    """A plan that passes out each Wire in the operand."""
    if type(operand) in (list, tuple):
        return _Parts(type(operand), tuple(_loosened(b, part) for part in operand))
    return _port_of(b, operand) if isinstance(operand, Wire) else _Fixed(operand)


def _ports(plan: Any) -> Iterator[_Varying]:
    if isinstance(plan, _Varying):
        yield plan
    elif isinstance(plan, _Parts):
        for part in plan.parts:
            yield from _ports(part)


def _port_wire(b: Builder, port: _Varying, hint: str) -> Wire:
    return replace(b.define(b.fresh_name(hint), port.fact), scalar=port.scalar)


def _result(b: Builder, port: _Varying, hint: str) -> Wire:
    """A size that differs between paths depends on data, and so gets a name."""
    fact = port.fact
    if fact.shape and not fact.container:
        fact = replace(fact, shape=tuple(b.data_size() if size is None else size for size in fact.shape))
    return _port_wire(b, replace(port, fact=fact), hint)


def _flatten(b: Builder, plan: Any, operand: Any) -> Iterator[Wire]:
    if isinstance(operand, Unset):
        yield from (_dummy(b, port.fact) for port in _ports(plan))
    elif isinstance(plan, _Varying):
        yield b.wire(operand, plan.fact)
    elif isinstance(plan, _Parts):
        for part, member in zip(plan.parts, operand, strict=True):
            yield from _flatten(b, part, member)


def _dummy(b: Builder, fact: Fact) -> Wire:
    if fact.container:
        return b.wire([], fact)
    return b.full([size if isinstance(size, int) else 0 for size in fact.shape or ()], 0, fact.dtype or "float32")


def _assemble(plan: Any, wires: Iterator[Wire]) -> Any:
    if isinstance(plan, _Parts):
        return plan.kind([_assemble(part, wires) for part in plan.parts])
    return next(wires) if isinstance(plan, _Varying) else plan.operand


def _graph(b: Builder, name: str, inputs: list[Wire], results: list[Wire]) -> Graph:
    """The current block as a subgraph. ONNX wants each output to be written by a node of its own."""
    outputs = [b.op("Identity", wire) for wire in results]
    return Graph(
        tuple(b.block.nodes), tuple(map(declare, inputs)), tuple(map(declare, outputs)), name=b.fresh_name(name)
    )


def declare(wire: Wire) -> ValueInfo:
    return ValueInfo(wire.name, Fact(wire.fact.dtype, wire.fact.shape, container=wire.fact.container))
