"""Walks a graph by its wiring, so that order, rewritten names and returned outer values are no obstacle."""

import warnings
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import onnx

from graphkit.errors import GraphkitError, LimitError
from graphkit.ir import Attribute, Node, Scope, Value, Wiring, dtypes
from graphkit.ir.editor import bind_attributes
from graphkit.ir.traversal import ancestors, producers
from graphkit.limits import MAX_NESTING, MAX_VERIFY_LOOP_TRIPS
from graphkit.ops.schema import onnx_signature
from graphkit.runtime.base import Feeds, Probe, Run
from graphkit.runtime.kernels import plain_message
from graphkit.runtime.reference.operators import evaluate

_VISITS_KEPT = 16


class Interpreter:
    """`watch(node, operands)` is called before each node is computed."""

    def __init__(self, wiring: Wiring, probes: Sequence[Probe], watch: Callable[..., None] = lambda *_: None) -> None:
        self._wiring, self._watch = wiring, watch
        nodes = list(wiring.nodes())
        self._probed = {wiring.writes[nodes[row]][position]: (row, position) for row, position in probes}
        self._needed = {scope: _needed_nodes(wiring, scope) for scope in wiring.scopes}
        self._default_opset = wiring.document.opsets.get("") or _likely_opset(wiring)
        self._values: dict[Value, Any] = {}
        self._seen: dict[Probe, list[Any]] = {}
        self._call_attributes: list[Mapping[str, Attribute]] = []
        self._trips = 0

    def run(self, feeds: Feeds) -> Run:
        main = self._wiring.main
        self._values, self._seen, self._call_attributes, self._trips = {}, {}, [], 0
        self._values.update((value, feeds[value.name]) for value in main.inputs if value.name in feeds)
        needed = self._needed[main]
        uses = Counter(value for node in needed for value in self._wiring.needs(node))
        with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
            for node in needed:
                self._evaluate(node)
                for value in self._wiring.needs(node):
                    uses[value] -= 1
                    if not uses[value] and not value.returned:
                        self._values.pop(value, None)
        return Run([self._read(value) for value in main.results], self._seen)

    def _read(self, value: Value) -> Any:
        if value not in self._values:
            if value.tensor is None:
                cause = "depends on itself" if value.producer else "is not defined"
                raise GraphkitError(f"{value.name!r} {cause}")
            self._values[value] = value.tensor.numpy()
        return self._values[value]

    def _call(self, scope: Scope, arguments: Sequence[Any]) -> list[Any]:
        if len(arguments) > len(scope.inputs):
            raise GraphkitError(f"{scope.path} takes {len(scope.inputs)} inputs, not {len(arguments)}")
        self._values.update(zip(scope.inputs, arguments, strict=False))
        for node in self._needed[scope]:
            self._evaluate(node)
        return [self._read(value) for value in scope.results]

    def _evaluate(self, node: Node) -> None:
        operands = [None if value is None else self._read(value) for value in self._wiring.reads[node]]
        try:
            results = self._compute(node, operands)
        except GraphkitError:
            raise
        except Exception as error:  # Operators raise anything on operands that make no sense.
            cause = plain_message(error.__cause__ or error)[:300]
            raise GraphkitError(f"{node.label} cannot be evaluated: {cause}") from error
        for position, value in enumerate(self._wiring.writes[node]):
            if value is not None and position < len(results):
                result = results[position]
                self._values[value] = result = np.asarray(result) if isinstance(result, np.generic) else result
                if value in self._probed and len(seen := self._seen.setdefault(self._probed[value], [])) < _VISITS_KEPT:
                    seen.append(result)
            elif value is not None and (value.consumers or value.returned):
                raise GraphkitError(f"{node.label} gives no output {position}")

    def _compute(self, node: Node, operands: list[Any]) -> Sequence[Any]:
        self._watch(node, operands)
        bound = bind_attributes(node, self._call_attributes[-1] if self._call_attributes else {})
        if function := self._wiring.callee(node):
            return self._call_function(self._wiring.bodies[function], bound, operands)
        opset = self._wiring.opset(node) or (1 if node.domain else self._default_opset)
        if bodies := {scope.attribute: scope for scope in self._wiring.children.get(node, ())}:
            match node.domain, node.op:
                case "", "If":
                    return self._call(bodies["then_branch" if operands[0].item() else "else_branch"], [])
                case "", "Loop":
                    return self._loop(bodies["body"], *operands)
                case "", "Scan":
                    return (self._scan if opset > 8 else self._batched_scan)(bound, bodies["body"], operands)
                case "", "SequenceMap":
                    return self._map(bodies["body"], operands)
        return evaluate(bound, opset, operands)

    def _call_function(self, body: Scope, call: Node, operands: list[Any]) -> list[Any]:
        assert body.function is not None
        if len(self._call_attributes) > 2 * MAX_NESTING:
            raise LimitError(f"functions call each other more than {2 * MAX_NESTING} deep")
        attributes = (*body.function.attributes, *call.attributes)
        self._call_attributes.append({item.name: item for item in attributes if item.value is not None})
        results = self._call(body, operands + [None] * (len(body.inputs) - len(operands)))
        self._call_attributes.pop()
        return results

    def _trip(self, body: Scope, arguments: Sequence[Any]) -> list[Any]:
        self._trips += 1
        if self._trips > MAX_VERIFY_LOOP_TRIPS:
            raise LimitError(f"its loops make more than {MAX_VERIFY_LOOP_TRIPS:,} trips")
        return self._call(body, arguments)

    def _loop(self, body: Scope, count: Any = None, condition: Any = None, *carried: Any) -> list[Any]:
        """Any number that is not zero is a true condition."""
        condition = np.array(True) if condition is None else condition
        state, scanned = list(carried), list[list[Any]]()
        while condition.item() and (count is None or len(scanned) < count.item()):
            condition, *results = self._trip(body, [np.array(len(scanned), np.int64), condition, *state])
            state = results[: len(carried)]
            scanned.append(results[len(carried) :])
        return state + _stacked(body, scanned, 1 + len(carried))

    def _scan(self, node: Node, body: Scope, operands: list[Any]) -> list[Any]:
        count = node.attr("num_scan_inputs")
        state, sequences = operands[: len(operands) - count], operands[len(operands) - count :]
        axes = node.attr("scan_input_axes", [0] * count)
        backwards = node.attr("scan_input_directions", node.attr("directions", [0] * count))
        sequences = [
            np.moveaxis(sequence, axis, 0)[:: -1 if backward else 1]
            for sequence, axis, backward in zip(sequences, axes, backwards, strict=True)
        ]
        scanned = []
        for slices in zip(*sequences, strict=True):
            results = self._trip(body, [*state, *map(np.asarray, slices)])
            state = results[: len(state)]
            scanned.append(results[len(state) :])
        stacks = _stacked(body, scanned, len(state))
        axes, backwards = (node.attr(f"scan_output_{what}", [0] * len(stacks)) for what in ("axes", "directions"))
        return state + [
            np.moveaxis(stack[:: -1 if backward else 1], 0, axis)
            for stack, axis, backward in zip(stacks, axes, backwards, strict=True)
        ]

    def _batched_scan(self, node: Node, body: Scope, operands: list[Any]) -> list[Any]:
        """Opset 8 scans each sample of a batch, up to its length, and pads with zeros."""
        lengths, *batches = operands
        states, steps = len(batches) - node.attr("num_scan_inputs"), batches[-1].shape[1]
        samples = []
        for index in range(len(batches[0])):
            length = steps if lengths is None else int(lengths[index])
            sample = [np.asarray(batch[index]) for batch in batches]
            results = self._scan(node, body, sample[:states] + [sequence[:length] for sequence in sample[states:]])
            padded = [np.pad(stack, [(0, steps - length)] + [(0, 0)] * (stack.ndim - 1)) for stack in results[states:]]
            samples.append(results[:states] + padded)
        return [np.stack(parts) for parts in zip(*samples, strict=True)]

    def _map(self, body: Scope, operands: list[Any]) -> list[Any]:
        rows = [
            self._trip(body, [operand[index] if isinstance(operand, list) else operand for operand in operands])
            for index in range(len(operands[0]))
        ]
        return [[row[column] for row in rows] for column in range(len(body.results))]


def _needed_nodes(wiring: Wiring, scope: Scope) -> list[Node]:
    """Nodes that no output needs are skipped, as their faults change no result."""
    needed = producers(ancestors(wiring, scope.results, stop=lambda value: value.scope is not scope))
    return [node for node in scope.order if node in needed]


def _stacked(body: Scope, rows: list[list[Any]], skipped: int) -> list[np.ndarray]:
    if rows:
        return [np.stack(column) for column in zip(*rows, strict=True)]
    return [
        np.zeros(
            [0, *(size if isinstance(size, int) else 0 for size in port.type.shape or ())],
            dtypes.to_numpy(port.type.dtype or "float32"),
        )
        for port in body.graph.outputs[skipped:]
    ]


def _likely_opset(wiring: Wiring) -> int:
    """For a model that imports none: the newest of its IR version's time at which most attributes are known."""
    releases = [row[2] for row in onnx.helper.VERSION_TABLE if row[1] <= wiring.document.ir_version]
    spellings = {(node.op, item.name) for node in wiring.nodes() if not node.domain for item in node.attributes}

    def known(opset: int) -> int:
        return sum(name in defined.attributes for op, name in spellings if (defined := onnx_signature("", op, opset)))

    return max(range(max(releases, default=onnx.defs.onnx_opset_version()), 0, -1), key=known)
