"""What computes a program's nodes: the runtime that ran the model whole."""

import ctypes
import sys
import tempfile
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from graphkit.formats import save_document
from graphkit.ir import Attribute, Document, Fact, Graph, Node, Value, ValueInfo, Wiring
from graphkit.limits import MAX_VERIFY_LOOP_TRIPS
from graphkit.ops.traits import MAY_BE_RANDOM
from graphkit.runtime.backends.reference import RUNTIME as REFERENCE
from graphkit.runtime.base import Feeds, Run, Runtime
from graphkit.runtime.containers import CONTAINER_OPS
from graphkit.runtime.node_runner import NodeRunner
from graphkit.runtime.staging import DEFAULT_RUNTIME
from graphkit.runtime.stepping import Stepper, Visit

_TRIM_BYTES = 2**27


class Runner:
    """A random node draws the same numbers each time, and the same as its counterpart in a copy of the model."""

    def __init__(self, wiring: Wiring, runtime: Runtime) -> None:
        self._wiring, self._runtime = wiring, runtime
        self._default = NodeRunner(wiring)
        self._loaded: dict[Hashable, Callable[[Feeds], Run]] = {}
        self._written = 0

    def compute(self, visit: Visit) -> Sequence[Any]:
        results = self._computed(visit)
        self._written += sum(getattr(result, "nbytes", 0) for result in results)
        if self._written > _TRIM_BYTES:
            self._written = 0
            _trim_heap()
        return results

    def _computed(self, visit: Visit) -> Sequence[Any]:
        node = visit.node
        if node.op in MAY_BE_RANDOM:
            return NodeRunner(self._wiring)(visit)
        if node.op == "Constant" or node.op in CONTAINER_OPS or self._runtime.name == DEFAULT_RUNTIME.name:
            return self._default(visit)
        return self._default.by_meaning(visit) if self._runtime.name == REFERENCE.name else self._alone(visit)

    def whole(
        self, node: Node, given: Mapping[Value, Any], callers: tuple[Node, ...], bindings: Mapping[str, Attribute]
    ) -> Sequence[Any]:
        """A node with subgraphs, given all that it and they read."""
        stepper = Stepper(self._wiring, self.compute, prune=True, max_trips=MAX_VERIFY_LOOP_TRIPS)
        return stepper.results_of(node, given, callers, bindings)

    def _alone(self, visit: Visit) -> list[Any]:
        """Other runtimes only load files, so the node becomes a model of its own."""
        node = visit.bound
        inputs = tuple("" if operand is None else f"x{at}" for at, operand in enumerate(visit.operands))
        outputs = tuple(name and f"y{at}" for at, name in enumerate(node.outputs))
        feeds = {name: operand for name, operand in zip(inputs, visit.operands, strict=True) if name}
        ports = tuple(ValueInfo(name, _fact(operand)) for name, operand in feeds.items())
        if (key := (node.domain, node.op, node.attributes, ports, outputs)) not in self._loaded:
            alone = replace(node, inputs=inputs, outputs=outputs)
            graph = Graph((alone,), ports, tuple(map(ValueInfo, filter(None, outputs))), name="node")
            opsets = {**self._wiring.document.opsets, **self._wiring.scope_of[visit.node].opsets}
            with tempfile.TemporaryDirectory(prefix="graphkit-", ignore_cleanup_errors=True) as folder:
                path = Path(folder, "node.onnx")
                save_document(Document(graph, opsets=opsets, ir_version=self._wiring.document.ir_version), path)
                self._loaded[key] = self._runtime.load(path, (), False)
        results = iter(self._loaded[key](feeds).outputs)
        return [next(results) if name else None for name in outputs]


def _trim_heap() -> None:
    """glibc cannot reuse the holes that a runtime's aligned blocks leave, which would double the peak."""
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)


def _fact(operand: Any) -> Fact:
    if isinstance(operand, np.ndarray):
        return Fact(operand.dtype.name, operand.shape)
    return Fact(next((item.dtype.name for item in operand), "float32"), container=("sequence",))
