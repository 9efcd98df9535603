"""One node at a time on any runtime: a `Compute` for the stepper, for code in the worker process.

A runtime only loads files, so each node becomes a model of its own. Nodes that are alike share one.
"""

import tempfile
from collections import OrderedDict
from collections.abc import Callable, Container, Hashable, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from graphkit.errors import GraphkitError, LimitError
from graphkit.formats import save_document
from graphkit.ir import Document, Fact, Graph, Node, Tensor, Value, ValueInfo, Wiring
from graphkit.ir.graph import FIRST_IR_WITH_PLAIN_WEIGHTS
from graphkit.ir.traversal import descendants
from graphkit.ops.traits import MAY_BE_RANDOM, SHAPE_READERS, is_shape_result
from graphkit.runtime.backends.onnxruntime import RUNTIME as DEFAULT
from graphkit.runtime.backends.reference import RUNTIME as REFERENCE
from graphkit.runtime.base import Feeds, Refused, Run, Runtime
from graphkit.runtime.containers import CONTAINER_OPS
from graphkit.runtime.node_runner import NodeRunner
from graphkit.runtime.staging import SHORTAGE
from graphkit.runtime.stepping import Visit

# Sizes, axes and scales have no more elements than this.
_SETTING = 16
_KEPT_MODELS, _KEPT_BYTES = 512, 2**28


class AloneRunner:
    """A runtime may take a node only among others, as when it folds it away. If it is known to `run_whole`,
    onnxruntime computes such a node, and `stood_in` holds it. Random nodes are always onnxruntime's, for their seed.
    So is arithmetic on sizes then: it is most of an export's nodes, and loading each takes far longer than running it.
    """

    def __init__(self, wiring: Wiring, runtime: Runtime, seed: int = 0, *, runs_whole: bool = False) -> None:
        self._wiring, self._runtime, self._runs_whole = wiring, runtime, runs_whole
        self.default = NodeRunner(wiring, seed)
        self.stood_in: dict[Node, None] = {}
        self._loaded: OrderedDict[Hashable, _Loaded] = OrderedDict()
        self._bytes = 0

    def __call__(self, visit: Visit) -> Sequence[Any]:
        node = visit.node
        is_shared = not node.domain and (node.op == "Constant" or node.op in CONTAINER_OPS or draws(visit))
        if is_shared or self._runtime.name == DEFAULT.name:
            return self.default(visit)
        if self._runtime.name == REFERENCE.name:
            return self.default.by_meaning(visit)
        if node not in self.stood_in and not (self._runs_whole and self._is_on_sizes(visit)):
            try:
                return self._alone(visit)
            except GraphkitError as error:
                if not self._runs_whole or isinstance(error, LimitError):
                    raise
                results = self.default(visit)  # If this fails too, the operands are at fault.
                self.stood_in[node] = None
                return results
        return self.default(visit)

    @cached_property
    def _data(self) -> Container[Value]:
        """What the inputs' numbers may reach."""
        sources = (value for scope in self._wiring.scopes for value in scope.inputs)
        reached = descendants(self._wiring, sources, stop=is_shape_result, deep=True)
        return {value for value in reached if not is_shape_result(value)}

    def _is_on_sizes(self, visit: Visit) -> bool:
        if visit.node.domain or any(value in self._data for value in self._wiring.writes[visit.node]):
            return False
        are_sizes = (
            one is None or (getattr(one, "dtype", "") == np.int64 and one.size <= _SETTING) for one in visit.operands
        )
        return visit.node.op in SHAPE_READERS or all(are_sizes)

    def _alone(self, visit: Visit) -> list[Any]:
        """What is stored stays so, as kernels differ by that. Some runtimes need computed sizes to be constant too."""
        arrays = {at: one for at, one in enumerate(visit.operands) if isinstance(one, np.ndarray)}
        reads = self._wiring.reads[visit.node]
        stored = [at for at in arrays if (value := reads[at]) and value.origin != "input" and value.constant]
        settings = [at for at, array in arrays.items() if at in stored or (at and array.size <= _SETTING)]
        try:
            return self._run(visit, stored)
        except Refused:
            if settings == stored:
                raise
            return self._run(visit, settings)

    def _run(self, visit: Visit, constant: list[int]) -> list[Any]:
        node, operands, reads = visit.bound, visit.operands, self._wiring.reads[visit.node]
        inputs = tuple("" if operand is None else f"x{at}" for at, operand in enumerate(operands))
        outputs = tuple(name and f"y{at}" for at, name in enumerate(node.outputs))
        feeds = {name: operands[at] for at, name in enumerate(inputs) if name and at not in constant}
        ports = tuple(ValueInfo(name, fact_of(operand)) for name, operand in feeds.items())
        contents = tuple((at, _contents(operands[at]) or reads[at]) for at in constant)
        opsets = {**self._wiring.document.opsets, **self._wiring.scope_of[visit.node].opsets}
        key = (node.domain, node.op, opsets.get(node.domain), node.attributes, ports, contents, outputs, visit.callers)
        if visit.captured or key not in self._loaded:
            named = [*((inputs[at], operands[at]) for at in constant), *visit.captured]
            weights = tuple(Tensor.of(array, name=name) for name, array in named)
            results = tuple(map(ValueInfo, filter(None, outputs)))
            graph = Graph((replace(node, inputs=inputs, outputs=outputs),), ports, results, weights, name="node")
            ir_version = max(self._wiring.document.ir_version, FIRST_IR_WITH_PLAIN_WEIGHTS)
            self._keep(key, _Loaded(Document(graph, opsets=opsets, ir_version=ir_version), self._runtime))
        self._loaded.move_to_end(key)
        found = iter(self._loaded[key].run(feeds).outputs)
        return [next(found) if name else None for name in outputs]

    def _keep(self, key: Hashable, loaded: "_Loaded") -> None:
        self._bytes += loaded.size - (self._loaded.pop(key).size if key in self._loaded else 0)
        while self._loaded and (len(self._loaded) >= _KEPT_MODELS or self._bytes > _KEPT_BYTES):
            self._bytes -= self._loaded.popitem(last=False)[1].size
        self._loaded[key] = loaded


class _Loaded:
    """Its file stays for as long as it does, since a runtime may read that late."""

    def __init__(self, document: Document, runtime: Runtime) -> None:
        graph = document.graph
        # A runtime keeps buffers for the operands and results too.
        fed = sum(
            int(np.prod([size for size in port.type.shape or () if isinstance(size, int)])) for port in graph.inputs
        )
        self.size = sum(tensor.nbytes for tensor in graph.initializers) + 8 * fed
        self._folder = tempfile.TemporaryDirectory(prefix="graphkit-", ignore_cleanup_errors=True)
        self._run: Callable[[Feeds], Run] | None = None
        self._refusal = ""
        save_document(document, path := Path(self._folder.name, "node.onnx"))
        try:
            self._run = runtime.load(path, (), False)
        except LimitError:
            raise
        except GraphkitError as error:
            if SHORTAGE.search(str(error)):
                raise LimitError(f"the machine ran short: {error}") from error
            self._refusal = str(error)

    def run(self, feeds: Feeds) -> Run:
        if self._run is None:
            raise Refused(self._refusal)
        return self._run(feeds)

    def __del__(self) -> None:
        self._folder.cleanup()


def draws(visit: Visit) -> bool:
    """A Dropout does only in training mode."""
    if visit.node.op != "Dropout":
        return visit.node.op in MAY_BE_RANDOM
    return any(bool(np.any(mode)) for mode in visit.operands[2:]) or visit.bound.attr("is_test") == 0


def _contents(array: np.ndarray) -> Hashable:
    """None for a weight that is too large to compare."""
    return (array.dtype, array.shape, str(array.tolist())) if array.size <= _SETTING else None


def fact_of(item: Any) -> Fact:
    if isinstance(item, np.ndarray):
        return Fact(item.dtype.name, item.shape)
    return Fact(next((one.dtype.name for one in item if hasattr(one, "dtype")), "float32"), container=("sequence",))
