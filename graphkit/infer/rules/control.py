"""If, Loop, Scan and SequenceMap: operators whose results come from a body."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from graphkit.infer.call import ABSENT, Call, Undecided, scalar_of, shapes_differ, show, size_of
from graphkit.infer.demands import Branch
from graphkit.infer.fact_sizes import length_of, with_length, without_symbols
from graphkit.infer.registry import rule
from graphkit.ir import UNKNOWN, Dim, Expr, Fact, Shape
from graphkit.ir.dims import add, lowest, maximum, mul, sub

_MAX_UNROLLED_TRIPS = 32
_MAX_ROUNDS = 8


def _truth(fact: Fact) -> bool | None:
    item = scalar_of(fact)
    return bool(item) if isinstance(item, int | float) else None


@contextmanager
def _unreported(call: Call, *, runs: bool = False) -> Iterator[None]:
    """For a body that never runs on these facts, or is inferred once more: what does not fit there is no fault."""
    reported, call.state.conflicts, first = call.state.conflicts, {}, len(call.state.demands)
    try:
        yield
    finally:
        call.state.conflicts = reported
        if not runs:
            del call.state.demands[first:]


@contextmanager
def _conditional(call: Call, attribute: str, *, runs: bool = False) -> Iterator[None]:
    """What a body demands applies only where it runs."""
    first, branch = len(call.state.demands), () if runs else (Branch(call.original, attribute),)
    try:
        yield
    finally:
        demands = call.state.take_demands(first)
        call.state.demands.extend(demand._replace(when=(*branch, *demand.when)) for demand in demands)


class _Subgraph:
    """A subgraph, and the fresh names that belong to a single run of it."""

    def __init__(self, call: Call, attribute: str = "body") -> None:
        children = call.state.wiring.children.get(call.original, ())
        if (scope := next((child for child in children if child.attribute == attribute), None)) is None:
            raise Undecided
        self.inference, self.scope = call.state, scope
        self._call, self._first_name = call, len(self.inference.symbols.log)

    def run(self, inputs: Sequence[Fact], outputs: int = 0) -> list[Fact]:
        """Where nothing is known of an input, its declared dtype is used."""
        declared = [port.type for port in self.scope.graph.inputs]
        typed = [
            Fact(claim.dtype, fact.shape, container=claim.container) if fact.dtype is None and claim.dtype else fact
            for fact, claim in zip(inputs, declared, strict=False)
        ]
        results = self.inference.run(self.scope, [UNKNOWN if fact is ABSENT else fact for fact in typed])
        return results + [UNKNOWN] * (outputs - len(results))

    def outside(self, facts: Sequence[Fact]) -> list[Fact]:
        """Without the sizes that mean something only within one run."""
        own = set(self.inference.symbols.log[self._first_name :])
        return without_symbols(facts, own) if own else list(facts)

    def named(self, fact: Fact, position: int) -> Fact:
        """An input's fact, with a name for each size that changes from one run to the next."""
        if position >= len(self.scope.inputs):
            return fact
        value, node = self.scope.inputs[position], self._call.original
        fresh = self.inference.symbols.fresh
        if fact.container == ("sequence",) and length_of(fact) is None:
            return with_length(fact, fresh(self.scope.path, node, value.name, 0))
        if not fact.shape or fact.container or None not in fact.shape:
            return fact
        shape = [fresh(self.scope.path, node, value.name, a) if s is None else s for a, s in enumerate(fact.shape)]
        return replace(fact, shape=tuple(shape))

    def fixed_point(
        self, initial: Sequence[Fact], offset: int, step: Callable[[list[Fact]], list[Fact]]
    ) -> tuple[list[Fact], list[Fact]]:
        """Facts that hold for the carried values before every run, and the results of a run on them.

        `step` runs the body on the carried values, which are its inputs from `offset` on and its first results.
        """
        state = list(initial)
        for attempt in range(_MAX_ROUNDS + 1):
            is_last = attempt == _MAX_ROUNDS or self.inference.spare_visits < 0
            if is_last:
                state = [Fact(fact.dtype, container=fact.container) for fact in state]
            named = [self.named(fact, offset + place) for place, fact in enumerate(state)]
            results = step(named)
            widened = list(map(_widen, state, self.outside(results[: len(state)])))
            if is_last or widened == state:
                break
            state = widened
        return named, results


def _widen(before: Fact, after: Fact) -> Fact:
    """A carried value keeps its dtype, whatever a faulty body makes of it."""
    if after.dtype is None and after.shape is None:
        return Fact(before.dtype, container=before.container)
    joined = before.join(after)
    return joined if joined.dtype == before.dtype else replace(joined, dtype=before.dtype)


@rule("If", data_dependent=True)
def branch(call: Call, condition: Fact) -> list[Fact]:
    then_body, else_body = _Subgraph(call, "then_branch"), _Subgraph(call, "else_branch")
    truth = _truth(condition)
    if truth is not None:
        with _unreported(call):
            (else_body if truth else then_body).run(())
        return (then_body if truth else else_body).run(())
    results = []
    for body in (then_body, else_body):
        with _conditional(call, body.scope.attribute):
            results.append(body.run(()))
    return then_body.outside(list(map(_either, *results)))


def _either(left: Fact, right: Fact) -> Fact:
    """Both branches must give one dtype, so one that is known is the type of both."""
    joined = left.join(right)
    if None in (left.dtype, right.dtype) and (left.dtype or right.dtype):
        known = left if left.dtype else right
        return Fact(known.dtype, joined.shape, container=known.container)
    return joined


def _stacked(element: Fact, count: Dim, axis: int = 0) -> Fact:
    if element.shape is None or element.container:
        return Fact(element.dtype)
    return Fact(element.dtype, (*element.shape[:axis], count, *element.shape[axis:]))


class _LoopSubgraph(_Subgraph):
    """`starts` tells whether the first trip's condition holds, and `goes_on` whether the latest run's did."""

    def __init__(self, call: Call, condition: Fact, carried: int) -> None:
        super().__init__(call)
        self.starts = True if condition is ABSENT else _truth(condition)
        self.goes_on: bool | None = None
        self._outputs = max(len(call.node.outputs), carried) + 1
        # The condition is true whenever the body runs.
        given = Fact("bool", (), (True,)) if condition is ABSENT else condition
        truth = given.items if self.starts else (True,) if given.dtype == "bool" else None
        self._condition = Fact(given.dtype, self._single(1, (1,) * (given.rank or 0)), truth)

    def _single(self, position: int, default: Shape) -> Shape:
        """The shape of the counter or the condition: onnxruntime feeds a list of one if the body declares that."""
        ports = self.scope.graph.inputs
        rank = ports[position].type.rank if position < len(ports) else None
        return default if rank is None else (1,) * min(rank, 1)

    def step(self, state: list[Fact], trip: int | None = None) -> list[Fact]:
        counter = Fact("int64", self._single(0, ()), None if trip is None else (trip,))
        condition, *results = self.run([counter, self._condition, *state], self._outputs)
        self.goes_on = _truth(condition)
        return results

    def unroll(self, state: list[Fact], most: int) -> list[Fact] | None:
        """The exact results of a short loop, or None if it is not known when it ends."""
        scanned: list[Fact] = []
        for trip in range(most):
            if not self.inference.can_refine:
                return None
            with _unreported(self._call, runs=True):
                results = self.outside(self.step(state, trip))
            state = list(map(_carried, state, results))
            scanned = list(map(Fact.join, scanned, results[len(state) :])) if trip else results[len(state) :]
            if self.goes_on is None and trip + 1 < most:
                return None
            if not self.goes_on:
                break
        return [*state, *(_stacked(fact, trip + 1) for fact in scanned)]


def _carried(before: Fact, after: Fact) -> Fact:
    """What one trip hands to the next."""
    if after.dtype == before.dtype:
        return after
    return Fact(before.dtype or after.dtype, after.shape, None, after.container)


@rule("Loop", data_dependent=True)
def loop(call: Call, limit: Fact, condition: Fact, *initial: Fact) -> list[Fact]:
    body = _LoopSubgraph(call, condition, len(initial))
    most = None if limit is ABSENT else maximum(size_of(scalar_of(limit)), 0)
    if body.starts is not False and most != 0:
        runs = bool(body.starts) and (limit is ABSENT or (most is not None and lowest(most) >= 1))
        with _conditional(call, "body", runs=runs):
            return _loop_results(call, body, initial, most, runs)
    with _unreported(call):
        scanned = body.outside(body.fixed_point(initial, 2, body.step)[1])[len(initial) :]
    return [*initial, *(Fact(fact.dtype) for fact in scanned)]


def _loop_results(call: Call, body: _LoopSubgraph, initial: Sequence[Fact], most: Dim, runs: bool) -> list[Fact]:
    """For a loop of at most `most` trips that may run; `runs` if it provably does."""
    carried = len(initial)
    state, results = body.fixed_point(initial, 2, body.step)
    trips = most if body.starts and body.goes_on else None
    outside = body.outside(results)
    finals = []
    for first, before, after, last in zip(initial, state, results, outside, strict=False):
        final = _widen(replace(last, dtype=first.dtype or last.dtype) if runs else first, last)
        finals.append(_extrapolated(body, final, first, before, after, trips))
    is_settled = trips is not None and all(map(_is_settled, [*finals, *outside[carried:]]))
    may_unroll = body.starts and not is_settled and body.inference.can_refine
    if may_unroll and isinstance(most, int) and most <= _MAX_UNROLLED_TRIPS:
        unrolled = body.unroll(list(initial), most)
        body.step(state)  # Again, so that the body shows what holds on every trip.
        if unrolled is not None:
            return unrolled
    if trips is None and len(call.node.outputs) > carried:
        trips = call.fresh(carried, 0)
    return [*finals, *(_stacked(fact, trips) for fact in outside[carried:])]


def _is_settled(fact: Fact) -> bool:
    """Whether unrolling could tell no more. A few integers may be sizes."""
    if fact.container or fact.shape is None or None in fact.shape:
        return False
    return fact.dtype != "int64" or len(fact.shape) > 1 or (fact.items is not None and None not in fact.items)


def _extrapolated(body: _Subgraph, final: Fact, first: Fact, before: Fact, after: Fact, trips: Dim) -> Fact:
    """A size that grows by the same amount on each trip ends at its first value plus that many steps."""

    def grown(start: Dim, old: Dim, new: Dim) -> Dim:
        (growth,) = body.outside([Fact(shape=(sub(new, old),))])[0].shape or (None,)
        return add(start, mul(growth, trips)) if isinstance(old, Expr) else None

    if final.container == ("sequence",) and length_of(final) is None:
        return with_length(final, grown(length_of(first), length_of(before), length_of(after)))
    if final.container or not (final.shape and first.shape and before.shape and after.shape):
        return final
    shape = list(final.shape)
    for axis, (start, old, new) in enumerate(zip(first.shape, before.shape, after.shape, strict=False)):
        if shape[axis] is None:
            shape[axis] = grown(start, old, new)
    return replace(final, shape=tuple(shape))


def _scanned_elements(call: Call, scanned: Sequence[Fact], first: int) -> tuple[Dim, list[Fact]]:
    """The common length of the scanned operands, which start at position `first`, and one slice of each."""
    length: Dim = None
    elements = []
    axes = call.integers("scan_input_axes") or ()
    for place, fact in enumerate(scanned):
        shape = fact.shape
        if shape is not None:
            axis = call.axis(axes[place] if place < len(axes) else 0, len(shape), first + place)
            length = call.same(length, shape[axis], "the scanned lengths", first, first + place)
            shape = shape[:axis] + shape[axis + 1 :]
        elements.append(Fact(fact.dtype, shape))
    return length, elements


def _require_steady(call: Call, states: Sequence[Fact], results: Sequence[Fact], first_position: int) -> None:
    for position, (first, last) in enumerate(zip(states, results, strict=False), first_position):
        if first.shape is not None and last.shape is not None and shapes_differ(first.shape, last.shape):
            message = f"its body turns a state of {show(first.shape)} into {show(last.shape)}; only a Loop's may change"
            call.report("shape-mismatch", message, position)
        elif first.shape != last.shape:
            call.leave_open()


@rule("Scan", data_dependent=True)
def scan(call: Call, *operands: Fact) -> list[Fact]:
    body, scanned_count = _Subgraph(call), call.integer("num_scan_inputs")
    batched = call.opset < 9  # Then every operand had a batch axis first, after a list of lengths.
    skipped = 1 if batched else 0
    operands = operands[skipped:]
    carried = len(operands) - scanned_count
    if carried < 0 or scanned_count < 1:
        return []
    batch: Dim = None
    if batched:
        for position, fact in enumerate(operands, skipped):
            if fact.shape:
                batch = call.same(batch, fact.shape[0], "the batch sizes", skipped, position)
        operands = tuple(Fact(fact.dtype, fact.shape[1:] if fact.shape else None) for fact in operands)
    length, elements = _scanned_elements(call, operands[carried:], skipped + carried)
    count = max(len(call.node.outputs), carried)
    if not (runs := lowest(length or 0) >= 1):
        call.leave_open()  # onnxruntime fails on most scans of nothing.
    with _conditional(call, "body", runs=runs):
        _, results = body.fixed_point(operands[:carried], 0, lambda state: body.run([*state, *elements], count))
    results = body.outside(results)
    _require_steady(call, operands[:carried], results, skipped)
    outputs = list(map(_widen, operands[:carried], results))
    axes = call.integers("scan_output_axes") or ()
    for place, fact in enumerate(results[carried:]):
        axis = axes[place] if place < len(axes) and fact.shape is not None else 0
        outputs.append(_stacked(fact, length, call.axis(axis, (fact.rank or 0) + 1)))
    return [_stacked(fact, batch) for fact in outputs] if batched else outputs


@rule("SequenceMap")
def sequence_map(call: Call, *operands: Fact) -> list[Fact]:
    body = _Subgraph(call)
    elements = [Fact(fact.dtype, fact.shape) if fact.container else fact for fact in operands]
    members = call.operand(0).members
    with _conditional(call, "body", runs=bool(members)):
        results = body.outside(body.run([body.named(fact, place) for place, fact in enumerate(elements)]))
    return [
        Fact(fact.dtype, fact.shape, None, ("sequence",), None if members is None else (fact,) * len(members))
        for fact in results
    ]
