"""What computes a program's nodes: the runtime that ran the model whole."""

import ctypes
import sys
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from graphkit.ir import Attribute, Node, Value, Wiring
from graphkit.limits import MAX_VERIFY_LOOP_TRIPS
from graphkit.messages import listed
from graphkit.runtime.alone import AloneRunner, draws
from graphkit.runtime.base import Runtime
from graphkit.runtime.node_runner import NodeRunner
from graphkit.runtime.process import report
from graphkit.runtime.staging import OWN_RUNTIMES
from graphkit.runtime.stepping import Stepper, Visit

_TRIM_BYTES = 2**27


class Runner:
    """A random node draws the same numbers each time, and the same as its counterpart in a copy of the model."""

    def __init__(self, wiring: Wiring, runtime: Runtime) -> None:
        self._wiring, self._runtime = wiring, runtime
        self._alone = AloneRunner(wiring, runtime, runs_whole=True)
        self._written = 0
        self._seen: set[Node] = set()

    def compute(self, visit: Visit) -> Sequence[Any]:
        results = self._computed(visit)
        self._seen.add(visit.node)
        if self._runtime.name not in OWN_RUNTIMES:  # Loading a node for the first time is what takes long there.
            report(len(self._seen), len(self._wiring.scope_of))
        self._written += sum(getattr(result, "nbytes", 0) for result in results)
        if self._written > _TRIM_BYTES:
            self._written = 0
            _trim_heap()
        return results

    def stand_ins(self) -> Iterator[str]:
        if nodes := listed((node.label for node in self._alone.stood_in), limit=3):
            yield f"onnxruntime stood in for {nodes}, which {self._runtime.name} takes only within the model"

    def _computed(self, visit: Visit) -> Sequence[Any]:
        return NodeRunner(self._wiring)(visit) if draws(visit) else self._alone(visit)

    def whole(
        self, node: Node, given: Mapping[Value, Any], callers: tuple[Node, ...], bindings: Mapping[str, Attribute]
    ) -> Sequence[Any]:
        """A node with subgraphs, given all that it and they read."""
        stepper = Stepper(self._wiring, self.compute, prune=True, max_trips=MAX_VERIFY_LOOP_TRIPS)
        return stepper.results_of(node, given, callers, bindings)


def _trim_heap() -> None:
    """glibc cannot reuse the holes that a runtime's aligned blocks leave, which would double the peak."""
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)
