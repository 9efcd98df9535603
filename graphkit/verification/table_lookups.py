"""Changed rows of tables that a run reads only in part: embeddings, positions, rotary angles, masks."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from graphkit.diff.contents import constant_tensor
from graphkit.ir import Node, Value, dtypes
from graphkit.messages import counted, listed
from graphkit.ops.traits import SHAPE_READERS
from graphkit.verification.changes import Changes
from graphkit.verification.dataflow import Paths
from graphkit.verification.probing import Operands, Visits
from graphkit.verification.thresholds import Target

# For operators that pick rows: each table's operand position, and that of its indices. Without indices, the operator
# counts along the sequence.
_TABLES: dict[str, dict[int, int]] = {
    "Gather": {0: 1},
    "GatherND": {0: 1},
    "GatherElements": {0: 1},
    "GatherBlockQuantized": {0: 1},
    "EmbedLayerNormalization": {2: 0, 3: 8, 4: 1},
    "RotaryEmbedding": {1: 3, 2: 3},
    "Slice": {0: 1},
}
_CONTRIB_ROTARY = {2: 1, 3: 1}
_KEEPS_ORDER = frozenset({"Identity", "Cast", "Unsqueeze", "Squeeze"})
_MAX_LABELS = 2**20
# Storing a weight as float16 moves it by less; the row that moved most then speaks for the rest.
_RTOL, _ATOL = 1e-3, 1e-7
_ROWS_AT_ONCE = 1024


@dataclass(frozen=True, slots=True)
class Step:
    """A node that takes a part of its operand at `place`, or passes it on."""

    node: Node
    place: int = 0

    @property
    def index_place(self) -> int | None:
        """None if the operator is given no indices."""
        place = None if self.node.op == "Slice" else _tables(self.node).get(self.place)
        return place if place is not None and any(self.node.inputs[place:][:1]) else None

    @property
    def watched(self) -> Sequence[int]:
        if self.node.op in _KEEPS_ORDER or self.node.op == "Slice":
            return range(1, len(self.node.inputs))
        return (self.index_place or 0,)

    def axes(self, paths: Paths, rank: int) -> list[int]:
        """Those along which it picks."""
        node, facts = self.node, paths.analysis.inputs(self.node)
        axes: Any = [node.attr("gather_axis" if node.op == "GatherBlockQuantized" else "axis", 0)]
        if node.op == "Slice":
            given = paths.analysis.wiring.reads[node][3:4]
            count = (facts[1].shape or (None,))[0] if facts[1:] else None
            axes = paths.numbers(given[0]) if any(given) else range(count) if isinstance(count, int) else None
        elif node.op in ("GatherND", "GatherElements"):
            axes = None
        fits = axes and all(isinstance(axis, int) and -rank <= axis < rank for axis in axes)
        return sorted({axis % rank for axis in axes}) if fits else list(range(rank))

    def apply(self, table: np.ndarray, operands: Operands) -> Any:
        node = self.node
        match node.op:
            case "Identity" | "Cast":
                return table
            case "Unsqueeze" | "Squeeze":
                axes = operands.get(1, node.attr("axes"))
                axes = None if axes is None else tuple(np.ravel(axes).tolist())
                return np.expand_dims(table, axes or ()) if node.op == "Unsqueeze" else np.squeeze(table, axes)
            case "Slice":
                starts, ends, axes, steps = (np.ravel(operands.get(p, ())).tolist() for p in (1, 2, 3, 4))
                index = [slice(None)] * table.ndim
                for place, axis in enumerate(axes or range(len(starts))):
                    index[axis] = slice(starts[place], ends[place], steps[place] if steps else 1)
                return table[tuple(index)]
            case "GatherElements":
                whole = list(np.indices(operands[1].shape, sparse=True))
                whole[node.attr("axis", 0)] = operands[1]
                return table[tuple(whole)]
            case "GatherND":
                return table[(*[slice(None)] * node.attr("batch_dims", 0), *np.moveaxis(operands[1], -1, 0))]
        if self.index_place is None:
            return table[: operands[0].shape[1]] if node.op == "EmbedLayerNormalization" else table
        axis = node.attr("gather_axis" if node.op == "GatherBlockQuantized" else "axis", 0)
        return np.take(table, operands[self.index_place], axis)


class Table(Target):
    """`missing` holds labels. There is one for each place along the axes that the lookups pick from."""

    def __init__(self, name: str, lookups: list[list[Step]], axis: int, change: np.ndarray, required: bool) -> None:
        self.name, self.lookups, self._axis, self._change = name, lookups, axis, change.reshape(-1)
        self._labels = np.arange(change.size).reshape(change.shape)
        self.missing = set(np.flatnonzero(change > 1).tolist())
        self.required = required and bool(self.missing)
        if not self.required:
            self.missing = {change.size - 1 - int(self._change[::-1].argmax())}
        self.watched = {step.node: step.watched for steps in lookups for step in steps}
        self.length = change.shape[axis]

    @property
    def numbers(self) -> list[float]:  # type: ignore[override]
        return [int(along.max()) + 1 for along in self._places(self.missing)]

    def rows(self) -> list[int]:
        """Those still missing; the most changed first."""
        labels = np.array(sorted(self.missing), np.int64)
        ordered = labels[np.argsort(-self._change[labels], kind="stable")]
        return list(dict.fromkeys(self._places(ordered)[self._axis].tolist()))

    def reached(self, visits: Visits) -> set[int]:
        return {label for steps in self.lookups for label in self._read(steps, visits) or ()}

    def last_row(self, visits: Visits) -> float:
        """How far the lookups went into the table; infinite if past its end."""
        reads = [self._read(steps[:1], visits) for steps in self.lookups]
        labels = {label for read in reads for label in read or ()}
        if None in reads or not any(node in visits for node in self.watched):
            return math.inf
        return int(self._places(labels)[self._axis].max(initial=-1))

    def _read(self, steps: list[Step], visits: Visits) -> list[int] | None:
        labels = []
        for visit in zip(*(visits.get(step.node, ()) for step in steps), strict=False):
            part = self._labels
            try:
                for step, operands in zip(steps, visit, strict=True):
                    part = step.apply(part, operands)
            except (IndexError, ValueError, TypeError):  # The runtime refuses these operands too.
                return None
            labels += np.unique(part).tolist()
        return labels

    def _places(self, labels: Any) -> tuple[np.ndarray, ...]:
        return np.unravel_index(np.array(list(labels), np.int64), self._labels.shape)

    def __str__(self) -> str:
        rows = sorted(self.rows())
        if len(rows) > 2 and rows[-1] - rows[0] + 1 == len(rows):
            return f"the changed rows {rows[0]} to {rows[-1]} of {self.name!r}"
        if len(rows) > 4:
            return f"{counted(len(rows), 'changed row')} of {self.name!r}, from {rows[0]} on"
        return f"the changed row{'s' * (len(rows) > 1)} {listed(map(str, rows))} of {self.name!r}"


def table_targets(changes: Changes, is_first: bool, contents: Callable[[Paths, Value], Any]) -> Iterator[Table]:
    """A table that both models have is watched in the first. `contents` gives a constant's numbers, or None."""
    live, lookups = set(changes.live_nodes), dict[Value, list[Step]]()
    for node in changes.live_nodes:
        for step in _picks(changes.paths, node):
            table = changes.wiring.reads[node][step.place]
            if table is not None and table in changes.paths.constants:
                lookups.setdefault(table, []).append(step)
    for table, steps in lookups.items():
        partners = dict.fromkeys(_partner_table(changes, table, step) for step in steps)
        for partner in partners:
            if partner is not None and not (is_first and _may_differ(changes, table, partner)):
                continue
            own = contents(changes.paths, table)
            if isinstance(own, np.ndarray) and own.size and own.ndim:
                other = None if partner is None else contents(changes.other, partner)
                chains = [_chain(changes, step, live, own.size) for step in steps]
                yield from _target(changes, table, chains, own, other, live)


def picked_constants(changes: Changes) -> set[Value]:
    """The tables, and the weights that they are computed from. What a fixed pick leaves out of one is dead."""
    paths, reads = changes.paths, changes.wiring.reads
    places = ((node, (0,) if node.op == "Split" else _tables(node)) for node in changes.live_nodes)
    tables = (value for node, own in places for place in own for value in reads[node][place:][:1])
    found = paths.upstream((value for value in tables if value and value in paths.constants), stops_at=paths.is_shape)
    return set(found.values)


def _target(
    changes: Changes, table: Value, chains: list[list[Step]], own: np.ndarray, other: Any, live: set[Node]
) -> Iterator[Table]:
    picked = sorted({axis for steps in chains for axis in steps[0].axes(changes.paths, own.ndim)})
    axes = list(range(own.ndim)) if any(len(steps) > 1 for steps in chains) else picked
    axis = max(picked, key=lambda axis: own.shape[axis])
    is_comparable = isinstance(other, np.ndarray) and other.ndim == own.ndim
    shape = [size if place in axes else 1 for place, size in enumerate(own.shape)]
    change = change_in_roundings(own, other, axes) if is_comparable else np.ones(shape, np.float32)
    # Another reader, such as an output layer tied to the embedding, reads every row in every run.
    is_read_whole = any(node in live and not (_tables(node) or node.op in SHAPE_READERS) for node in table.consumers)
    if change.any():
        yield Table(table.name, chains, axis, change, required=is_comparable and not is_read_whole)


def _tables(node: Node) -> dict[int, int]:
    return _CONTRIB_ROTARY if node.op == "RotaryEmbedding" and node.domain else _TABLES.get(node.op, {})


def _picks(paths: Paths, node: Node) -> list[Step]:
    """What the node reads of its tables must depend on the inputs."""
    operands = paths.analysis.wiring.reads[node]
    if not _tables(node) or all(
        value is None or value in paths.constants for value in operands[node.op in ("Gather", "Slice") :]
    ):
        return []
    return [Step(node, place) for place in _tables(node) if place < len(operands)]


def _chain(changes: Changes, first: Step, live: set[Node], size: int) -> list[Step]:
    """A lookup, and those that pick again from its result alone."""
    steps, length = [first], 1
    while size <= _MAX_LABELS and first.node.op == "Slice":
        result = changes.wiring.writes[steps[-1].node][0]
        readers = [node for node in result.consumers if node in live and node.op not in SHAPE_READERS] if result else []
        if result is None or result.returned or len(readers) != 1 or changes.wiring.reads[readers[0]][0] is not result:
            break
        (reader,) = readers
        if reader.op not in {*_KEEPS_ORDER, "Slice", "Gather"} or changes.wiring.scope_of[reader] is not result.scope:
            break
        if Step(reader) in steps:
            break
        steps.append(Step(reader))
        length = len(steps) if _picks(changes.paths, reader) else length
    return steps[:length]


def _partner_table(changes: Changes, table: Value, step: Step) -> Value | None:
    partner = changes.nodes.get(step.node)
    found = changes.partner_operand(step.node, step.place) if partner and partner.op == step.node.op else None
    return next((value for value in (found, changes.values.get(table)) if value in changes.other.constants), None)


def _may_differ(changes: Changes, table: Value, partner: Value) -> bool:
    if not changes.same_value(table, partner):
        return True
    sources = () if constant_tensor(table) else changes.paths.upstream([table]).values
    return any(value.producer and changes.is_changed(value.producer) for value in sources)


def change_in_roundings(own: np.ndarray, other: np.ndarray, axes: list[int]) -> np.ndarray:
    """The largest change along the other axes, as a multiple of rounding. What `other` lacks counts as changed."""
    rest = tuple(axis for axis in range(own.ndim) if axis not in axes)
    common = [min(sizes) for sizes in zip(own.shape, other.shape, strict=True)]
    change = np.full([1 if axis in rest else size for axis, size in enumerate(own.shape)], np.inf, np.float32)
    change[tuple(slice(size) for size in common)] = 0
    rtol = 2**-8 if "bfloat16" in (own.dtype.name, other.dtype.name) else _RTOL
    for start in range(0, common[0] if all(common) else 0, _ROWS_AT_ONCE):
        block = (slice(start, min(start + _ROWS_AT_ONCE, common[0])), *(slice(size) for size in common[1:]))
        first, second = own[block], other[block]
        if dtypes.is_float(own.dtype.name) and dtypes.is_float(other.dtype.name):
            first, second = first.astype(np.float64), second.astype(np.float64)
            with np.errstate(all="ignore"):
                moved = np.abs(first - second) / (_ATOL + rtol * np.abs(first))
            equal = (first == second) | (np.isnan(first) & np.isnan(second))
            moved = np.where(equal, 0, np.nan_to_num(moved, nan=1e30).clip(max=1e30))
        else:
            moved = 2.0 * (first != second)
        part = change[tuple(cut if axis in axes else slice(None) for axis, cut in enumerate(block))]
        np.maximum(part, moved.max(rest, keepdims=True), out=part)
    return change
