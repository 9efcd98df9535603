"""What If, Loop, Scan and SequenceMap do with their subgraphs.

`enter(body, arguments)` is a generator that runs a body once and returns its results; what it yields is passed on.
"""

from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, TypeAlias

import numpy as np

from graphkit.errors import GraphkitError
from graphkit.ir import Node, Scope, dtypes

_Results: TypeAlias = Generator[Any, None, list[Any]]
_Enter: TypeAlias = Callable[[Scope, Sequence[Any]], _Results]

# Exporters write a while loop with the largest count that a 32-bit or a 64-bit integer holds.
_ANY_NUMBER_OF_TRIPS = 2**31 - 1


def run_bodies(
    node: Node, opset: int | None, bodies: Mapping[str, Scope], operands: list[Any], enter: _Enter
) -> _Results:
    if node.op == "If":
        with _checked("its condition is not one truth value"):
            name = "then_branch" if operands[0].item() else "else_branch"
        return (yield from enter(_body(bodies, name), []))
    body = _body(bodies, "body")
    if node.op == "Loop":
        return (yield from _loop(enter, body, *operands))
    if node.op == "SequenceMap":
        return (yield from _map(enter, body, operands))
    return (yield from (_batched_scan if opset == 8 else _scan)(enter, body, node, operands))


def planned_trips(node: Node, operands: list[Any]) -> int:
    """How often the node will enter a body, to show progress by; 0 if there is no telling."""
    count = operands[0] if node.op == "Loop" and operands else None
    if isinstance(count, np.ndarray) and count.size == 1 and count.dtype.kind == "i":
        return int(count.item()) if 0 < count.item() < _ANY_NUMBER_OF_TRIPS else 0
    scanned = operands[-1] if node.op == "Scan" and operands and not any(node.attr("scan_input_axes", ())) else None
    return len(scanned) if isinstance(scanned, np.ndarray) and scanned.ndim else 0


@contextmanager
def _checked(fault: str) -> Iterator[None]:
    """Around what NumPy does with operands that may make no sense."""
    try:
        yield
    except (ValueError, TypeError, IndexError, AttributeError) as error:
        raise GraphkitError(f"{fault} ({error})") from error


def _body(bodies: Mapping[str, Scope], name: str) -> Scope:
    if name not in bodies:
        raise GraphkitError(f"it has no {name}")
    return bodies[name]


def _loop(enter: _Enter, body: Scope, count: Any = None, condition: Any = None, *carried: Any) -> _Results:
    """Any number that is not zero is a true condition. A body may declare the counter and the condition as vectors."""
    if len(body.inputs) < 2 or len(body.results) <= len(carried):
        raise GraphkitError("its body has too few inputs or outputs")
    counter_shape, condition_shape = ((1,) if port.type.rank == 1 else () for port in body.graph.inputs[:2])
    state, scanned, trip = list(carried), list[list[Any]](), 0
    while True:
        with _checked("its count or its condition is not one number"):
            if not ((condition is None or condition.item()) and (count is None or trip < count.item())):
                break
        ports = np.full(counter_shape, trip, np.int64), np.ones(condition_shape, bool)
        condition, *results = yield from enter(body, [*ports, *state])
        state, trip = results[: len(carried)], trip + 1
        if len(results) > len(carried):
            scanned.append(results[len(carried) :])
    return state + _stacked(body, scanned, 1 + len(carried))


def _scan(enter: _Enter, body: Scope, node: Node, operands: list[Any]) -> _Results:
    with _checked("its operands cannot be scanned"):
        count = node.attr("num_scan_inputs")
        state, sequences = operands[: len(operands) - count], operands[len(operands) - count :]
        axes = node.attr("scan_input_axes", [0] * count)
        backwards = node.attr("scan_input_directions", node.attr("directions", [0] * count))
        sequences = [
            np.moveaxis(sequence, axis, 0)[:: -1 if backward else 1]
            for sequence, axis, backward in zip(sequences, axes, backwards, strict=True)
        ]
    if len(lengths := set(map(len, sequences))) != 1:
        raise GraphkitError(f"the operands that it scans have the lengths {sorted(lengths)}")
    scanned = []
    for trip in range(len(sequences[0])):
        results = yield from enter(body, [*state, *(sequence[trip, ...] for sequence in sequences)])
        state = results[: len(state)]
        scanned.append(results[len(state) :])
    stacks = _stacked(body, scanned, len(state))
    axes, backwards = (node.attr(f"scan_output_{what}", [0] * len(stacks)) for what in ("axes", "directions"))
    with _checked("its outputs' axes or directions do not fit them"):
        return state + [
            np.moveaxis(stack[:: -1 if backward else 1], 0, axis)
            for stack, axis, backward in zip(stacks, axes, backwards, strict=True)
        ]


def _batched_scan(enter: _Enter, body: Scope, node: Node, operands: list[Any]) -> _Results:
    """Opset 8 scans each sample of a batch, up to its length, and pads with zeros."""
    with _checked("its operands cannot be scanned"):
        lengths, *batches = operands
        states, steps = len(batches) - node.attr("num_scan_inputs"), batches[-1].shape[1]
        ends = [steps if lengths is None else int(lengths[index]) for index in range(len(batches[0]))]
        samples = [
            [batch[index, ...] if place < states else batch[index, :end] for place, batch in enumerate(batches)]
            for index, end in enumerate(ends)
        ]
    rows = []
    for sample in samples:
        results = yield from _scan(enter, body, node, sample)
        padded = [np.pad(stack, [(0, steps - len(stack))] + [(0, 0)] * (stack.ndim - 1)) for stack in results[states:]]
        rows.append(results[:states] + padded)
    return _stacked(body, rows, 0)


def _map(enter: _Enter, body: Scope, operands: list[Any]) -> _Results:
    if len({len(operand) for operand in operands if isinstance(operand, list)}) != 1 or type(operands[0]) is not list:
        raise GraphkitError("it takes a sequence first, and sequences of one length")
    rows = []
    for index in range(len(operands[0])):
        rows.append((yield from enter(body, [one[index] if isinstance(one, list) else one for one in operands])))
    return [[row[column] for row in rows] for column in range(len(body.results))]


def _stacked(body: Scope, rows: list[list[Any]], skipped: int) -> list[np.ndarray]:
    if rows:
        with _checked("what its trips give cannot be stacked"):
            return [np.stack(column) for column in zip(*rows, strict=True)]
    return [
        np.zeros(
            [0, *(size if isinstance(size, int) and size > 0 else 0 for size in port.type.shape or ())],
            dtypes.to_numpy(port.type.dtype or "float32"),
        )
        for port in body.graph.outputs[skipped:]
    ]
