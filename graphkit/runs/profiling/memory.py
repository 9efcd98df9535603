"""The bytes of activations that are alive while each kernel runs.

A value lives from the start of the kernel that writes it to the end of the last that reads it; a graph's results live
to its end. Weights are not counted, and neither is the runtime's sharing of buffers.
"""

import math
from collections.abc import Mapping

from graphkit.ir import Node, Scope, Value, Wiring, dtypes
from graphkit.runs.profiling.trace import GraphCall, KernelCall

_BITS = {dtypes.schema_name(dtype): dtypes.bits(dtype) for dtype in dtypes.ALL if dtype != "object"}


def live_bytes(kernels: Wiring, run: GraphCall, inputs: Mapping[Value, int]) -> dict[Node, int]:
    """In the order of running. For a kernel that runs more than once, the most."""
    lifetimes = _Lifetimes(kernels)
    lifetimes.follow(run, {value: size for value, size in inputs.items() if value.is_used}, 0)
    return lifetimes.found


class _Lifetimes:
    def __init__(self, kernels: Wiring) -> None:
        self._kernels = kernels
        self._endings: dict[Scope, dict[Node | None, list[Value]]] = {}
        self.found: dict[Node, int] = {}

    def follow(self, graph: GraphCall, alive: dict[Value, int], outside: int) -> list[int]:
        """Gives the bytes of each of the graph's results."""
        if graph.scope is None:
            return []
        endings, total = self._last_uses(graph, graph.scope), outside + sum(alive.values())
        for call in graph.calls:
            if (kernel := call.kernel) is None:
                continue
            self._follow_bodies(call, kernel, total)
            written = _written_bytes(call, [value for value in self._kernels.writes[kernel] if value])
            alive |= written
            total += sum(written.values())
            self.found[kernel] = max(self.found.get(kernel, 0), total)
            total -= sum(alive.pop(value, 0) for value in endings.get(kernel, ()))
        return [alive.get(value, 0) for value in graph.scope.results]

    def _follow_bodies(self, call: KernelCall, kernel: Node, outside: int) -> None:
        """A trip starts with what the last one carried over, and all that the earlier ones put by."""
        carried: dict[Value, int] = {}
        for body in call.bodies:
            results = self.follow(body, carried, outside)
            ports = body.scope.inputs if body.scope else []
            ports = ports[1:] if kernel.op == "Loop" else ports[: -kernel.attr("num_scan_inputs", 0)]
            carried = {port: size for port, size in zip(ports, results, strict=False) if port.is_used}
            outside += sum(results[len(ports) :])

    def _last_uses(self, graph: GraphCall, scope: Scope) -> dict[Node | None, list[Value]]:
        """The values that each kernel is the last to touch. Every call of a graph has the same order."""
        if scope not in self._endings:
            last: dict[Value | None, Node] = {}
            for kernel in filter(None, (call.kernel for call in graph.calls)):
                last |= dict.fromkeys((*self._kernels.needs(kernel), *self._kernels.writes[kernel]), kernel)
            endings = self._endings[scope] = {}
            for value, kernel in last.items():
                if value is not None and not value.returned:
                    endings.setdefault(kernel, []).append(value)
        return self._endings[scope]


def _written_bytes(call: KernelCall, values: list[Value]) -> dict[Value, int]:
    """The profiler lists only tensors, so beside a sequence or a map their bytes cannot be told apart."""
    if len(values) == 1 or len(values) != len(call.results):
        return dict.fromkeys(values[:1], call.result_bytes)
    bits = (_BITS.get(dtype, 0) * math.prod(shape) for result in call.results for dtype, shape in result.items())
    return {value: -(-count // 8) for value, count in zip(values, bits, strict=True)}
