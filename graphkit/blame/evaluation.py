"""Any value of a program on demand, in bounded memory: what had to be dropped is computed again."""

import heapq
from collections import Counter, OrderedDict
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from graphkit.errors import GraphkitError, LimitError
from graphkit.ir import Node, Value
from graphkit.ops.traits import SHAPE_READERS

# What a step gives if it fails, and so does every step that reads it.
MISSING: Any = object()

_SPARE_BYTES = 2**25
_SPARE_VALUES = 4
# Shapes and scalars are never dropped: they are read far from where they were computed.
_TINY_BYTES = 128


@dataclass(eq=False, slots=True, repr=False)
class Step:
    """`node` is None for an input or a weight. `owners` are the calls, branches and loops that the node lies in."""

    node: Node | None
    op: str
    operands: list["Slot | None"]
    compute: Callable[[list[Any]], Sequence[Any]]
    order: int
    owners: tuple[Node, ...]
    results: list["Slot"] = field(default_factory=list)
    failure: str = ""

    @property
    def sources(self) -> list["Slot"]:
        return [slot for slot in self.operands if slot]

    def operand(self, position: int) -> "Slot | None":
        return self.operands[position] if position < len(self.operands) else None

    def run(self, read: Callable[["Slot"], Any]) -> Iterator[tuple["Slot", Any]]:
        operands, results = [slot and read(slot) for slot in self.operands], list[Any]()
        try:
            results += [] if any(operand is MISSING for operand in operands) else self.compute(operands)
        except LimitError:
            raise
        except GraphkitError as error:
            self.failure = f"{self.node.label}: {error}" if self.node else str(error)
        return zip(self.results, results + [MISSING] * len(self.results), strict=False)


@dataclass(eq=False, slots=True, repr=False)
class Slot:
    """A value, one of the times that it is computed.

    It `is_data` if the inputs' numbers reach it, and `is_constant` if not even their shapes do. It `is_weight` if it
    is a stored tensor, at most converted or rearranged.
    """

    step: Step
    value: Value | None
    is_data: bool
    is_constant: bool
    is_weight: bool
    visit: int = 0
    readers: list[Step] = field(default_factory=list)

    @property
    def order(self) -> int:
        return self.step.order


def steps_for(slots: Iterable[Slot], known: Callable[[Slot], bool], limit: float = float("inf")) -> list[Step] | None:
    """In order, the steps that lead from known values to these; None if there are more than `limit`."""
    found: set[Step] = set()
    pending = list(slots)
    while pending and len(found) <= limit:
        if (slot := pending.pop()).step not in found and not known(slot):
            found.add(slot.step)
            pending += slot.step.sources
    return sorted(found, key=lambda step: step.order) if len(found) <= limit else None


def replay(steps: Iterable[Step], given: Mapping[Slot, Any], wanted: Slot) -> Any:
    """Runs the steps on the given values alone, and holds each result only until its last use."""
    steps, held = list(steps), dict(given)
    last = {slot: step for step in steps for slot in step.sources}
    for step in steps:
        held.update(pair for pair in step.run(held.__getitem__) if pair[0] not in given)
        for slot in step.sources:
            if last[slot] is step and slot is not wanted:
                held.pop(slot, None)
    return held[wanted]


class Evaluation:
    """Holds what later steps will read, as a plain run does, and a few recent values besides."""

    def __init__(self) -> None:
        self._held: OrderedDict[Slot, Any] = OrderedDict()
        self._forced: dict[Slot, Callable[[], Any]] = {}
        self._stand_ins: Mapping[Step, Step] = {}
        self._done: set[Step] = set()
        self._bytes = self._kept_bytes = self._largest = 0

    def __getitem__(self, wanted: Slot) -> Any:
        if not self._has(wanted):
            steps = self._plan(wanted)
            uses = Counter(slot for step in steps for slot in self._stand_ins.get(step, step).sources)
            uses[wanted] += 1
            for step in steps:
                run = self._stand_ins.get(step, step)
                for slot, array in run.run(self._read):
                    if slot not in self._forced:
                        self._hold(slot, array)
                self._done.add(step)
                for slot in run.sources:
                    uses[slot] -= 1
                    if not uses[slot]:
                        del uses[slot]
                self._trim(uses)
        return self._read(wanted)

    def force(self, slot: Slot, make: Callable[[], Any]) -> None:
        """From now on, steps that read the slot get what `make` gives."""
        self._forced[slot] = make
        self._bytes -= _nbytes(self._held.pop(slot, None))

    def rewind(self) -> None:
        """Before going through the program again."""
        self._done.clear()

    def release(self) -> None:
        """Keeps only the tiny values."""
        self._held = OrderedDict(item for item in self._held.items() if _nbytes(item[1]) <= _TINY_BYTES)
        self._bytes, self._kept_bytes = sum(map(_nbytes, self._held.values())), 0

    def fork(self, stand_ins: Mapping[Step, Step] | None = None) -> "Evaluation":
        """Goes on from here without disturbing this one. Each stand-in runs in the place of its step."""
        fork, stale = Evaluation(), downstream(stand_ins or ())
        fork._forced, fork._stand_ins, fork._done = dict(self._forced), stand_ins or {}, self._done - stale
        for slot, array in self._held.items():
            if slot.step not in stale:
                fork._hold(slot, array)
        return fork

    def _plan(self, wanted: Slot) -> list[Step]:
        found, pending = {wanted.step}, [wanted.step]
        for step in pending:
            for slot in self._stand_ins.get(step, step).sources:
                if slot.step not in found and not self._has(slot):
                    found.add(slot.step)
                    pending.append(slot.step)
        return sorted(found, key=lambda step: step.order)

    def _has(self, slot: Slot) -> bool:
        return slot in self._held or slot in self._forced

    def _read(self, slot: Slot) -> Any:
        if slot not in self._held:
            self._hold(slot, self._forced[slot]())
        self._held.move_to_end(slot)
        return self._held[slot]

    def _hold(self, slot: Slot, array: Any) -> None:
        size = _nbytes(array)
        self._bytes += size - _nbytes(self._held.get(slot))
        self._held[slot] = array
        self._largest = max(self._largest, 0 if slot.is_constant else size)

    def _trim(self, needed: Container[Slot]) -> None:
        """Drops the longest unread first, and half of the allowance at once, so that it is seldom called on."""
        allowance = max(_SPARE_BYTES, _SPARE_VALUES * self._largest)
        if self._bytes <= self._kept_bytes + allowance:
            return
        large = (slot for slot, array in self._held.items() if _nbytes(array) > _TINY_BYTES)
        spare = sorted((s for s in large if s not in needed and not self._is_live(s)), key=lambda s: not s.is_constant)
        excess = sum(_nbytes(self._held[slot]) for slot in spare)
        self._kept_bytes = self._bytes - excess
        for slot in spare:
            if excess > allowance // 2:
                freed = _nbytes(self._held.pop(slot))
                self._bytes, excess = self._bytes - freed, excess - freed

    def _is_live(self, slot: Slot) -> bool:
        waiting = (step for step in slot.readers if step not in self._done)
        return not slot.is_constant and any(not all(map(self._has, step.results)) for step in waiting)


def downstream(steps: Iterable[Step]) -> set[Step]:
    """The steps, and all that depend on them."""
    pending = list(steps)
    found = set(pending)
    for step in pending:
        for slot in step.results:
            new = [reader for reader in slot.readers if reader not in found]
            found.update(new)
            pending += new
    return found


def ahead(slot: Slot) -> Iterator[Step]:
    """In order, the steps that the slot's numbers reach."""
    heap, seen, readers = list[tuple[int, Step]](), set[Step](), slot.readers
    while True:
        for step in readers:
            if step not in seen and step.op not in SHAPE_READERS:
                seen.add(step)
                heapq.heappush(heap, (step.order, step))
        if not heap:
            return
        _, step = heapq.heappop(heap)
        yield step
        readers = [reader for result in step.results for reader in result.readers]


def _nbytes(item: Any) -> int:
    return sum(map(_nbytes, item)) if isinstance(item, list) else getattr(item, "nbytes", 0)
