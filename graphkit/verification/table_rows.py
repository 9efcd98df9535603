"""Changed rows of tables that a run reads only in part: embeddings, positions, rotary angles, masks."""

import math
from collections.abc import Callable, Iterator
from itertools import chain
from typing import Any

import numpy as np

from graphkit.ir import Attribute, Tensor, Value
from graphkit.ir.lists import list_array
from graphkit.messages import counted, listed
from graphkit.ops.traits import SHAPE_READERS, is_shape_result
from graphkit.runtime.tolerance import change_in_roundings
from graphkit.verification.changes import Changes, Target
from graphkit.verification.dataflow import Dataflow
from graphkit.verification.probing import Visits
from graphkit.verification.table_lookups import KEEPS_ORDER, Lookup, lookups_of, tables_of

_MAX_LABELS = 2**20


class TableRows(Target):
    """`missing` holds labels. There is one for each place along the axes that the lookups pick from."""

    def __init__(self, name: str, lookups: list[list[Lookup]], axis: int, change: np.ndarray, required: bool) -> None:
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

    def _read(self, steps: list[Lookup], visits: Visits) -> list[int] | None:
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


def table_targets(changes: Changes, contents: Callable[[Dataflow, Value], Any]) -> Iterator[TableRows]:
    """A table that both models have is watched in the first. `contents` gives a constant's numbers, or None."""
    lookups: dict[Value, list[Lookup]] = {}
    for node in changes.live_nodes:
        for step in lookups_of(changes.flow, node):
            table = changes.wiring.reads[node][step.place]
            if table is not None and table in changes.flow.constants:
                lookups.setdefault(table, []).append(step)
    for table, steps in lookups.items():
        for partner in dict.fromkeys(_partner_table(changes, table, step) for step in steps):
            if partner is not None and not (changes.is_first and _may_differ(changes, table, partner)):
                continue
            own = contents(changes.flow, table)
            if isinstance(own, np.ndarray) and own.size and own.ndim:
                other = None if partner is None else contents(changes.other, partner)
                chains = [_chain(changes, step, own.size) for step in steps]
                yield from _target(changes, table, chains, own, other)


def changed_entries(changes: Changes) -> Iterator[str]:
    """Edits to the tables that the operators of ai.onnx.ml keep in attributes: labels, thresholds and leaves.

    No run shows which entries it read. A change to most of them is taken to be reached.
    """
    for node in changes.live_nodes:
        if node.domain == "ai.onnx.ml" and (partner := changes.nodes.get(node)) and partner is not node:
            for name, *sides in changes.contents.changed_attributes(node.attributes, partner.attributes):
                own, other = (_entries(attribute) for attribute in sides)
                if own.size and other.size and 0 < (change_in_roundings(own, other, [0]) > 1).mean() <= 0.5:
                    yield f"the changed {name} of {node.label}"


def _entries(attribute: Attribute | None) -> np.ndarray:
    held = attribute.value if attribute and attribute.kind == "tensor" else None
    return held.numpy().reshape(-1) if isinstance(held, Tensor) and not held.problem() else list_array(attribute)


def picked_constants(changes: Changes) -> set[Value]:
    """The tables, and the weights that they are computed from. What a fixed pick leaves out of one is dead."""
    flow = changes.flow
    tables = (flow.operands(node, (0,) if node.op == "Split" else tables_of(node)) for node in changes.live_nodes)
    return set(flow.upstream(flow.constants.intersection(chain(*tables)), stops_at=is_shape_result).values)


def _target(
    changes: Changes, table: Value, chains: list[list[Lookup]], own: np.ndarray, other: Any
) -> Iterator[TableRows]:
    picked = sorted({axis for steps in chains for axis in steps[0].axes(changes.flow, own.ndim)})
    axes = list(range(own.ndim)) if any(len(steps) > 1 for steps in chains) else picked
    axis = max(picked, key=lambda axis: own.shape[axis])
    is_comparable = isinstance(other, np.ndarray) and other.ndim == own.ndim
    shape = [size if place in axes else 1 for place, size in enumerate(own.shape)]
    change = change_in_roundings(own, other, axes) if is_comparable else np.ones(shape, np.float32)
    # Another consumer, such as an output layer tied to the embedding, reads every row in every run.
    is_read_whole = any(
        node in changes.live_nodes and not (tables_of(node) or node.op in SHAPE_READERS) for node in table.consumers
    )
    if change.any():
        yield TableRows(table.name, chains, axis, change, required=is_comparable and not is_read_whole)


def _chain(changes: Changes, first: Lookup, size: int) -> list[Lookup]:
    """A lookup, and those that pick again from its result alone."""
    steps, length = [first], 1
    while size <= _MAX_LABELS and first.node.op == "Slice":
        step = _next_lookup(changes, steps[-1])
        if step is None or step in steps:
            break
        steps.append(step)
        length = len(steps) if lookups_of(changes.flow, step.node) else length
    return steps[:length]


def _next_lookup(changes: Changes, step: Lookup) -> Lookup | None:
    wiring, result = changes.wiring, changes.wiring.first_output(step.node)
    if result is None or result.returned:
        return None
    match [node for node in result.consumers if node in changes.live_nodes and node.op not in SHAPE_READERS]:
        case [node] if node.op in {*KEEPS_ORDER, "Slice", "Gather"} and wiring.operand(node, 0) is result:
            return Lookup(node) if wiring.scope_of[node] is result.scope else None
    return None


def _partner_table(changes: Changes, table: Value, step: Lookup) -> Value | None:
    partner = changes.nodes.get(step.node)
    found = changes.partner_operand(step.node, step.place) if partner and partner.op == step.node.op else None
    return next((value for value in (found, changes.values.get(table)) if value in changes.other.constants), None)


def _may_differ(changes: Changes, table: Value, partner: Value) -> bool:
    return not changes.same_value(table, partner) or changes.lead_to([table])
