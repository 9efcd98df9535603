"""A model stepped through with every node computed by its intended meaning."""

import warnings
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import onnx

from graphkit.errors import GraphkitError
from graphkit.ir import Wiring
from graphkit.limits import MAX_VERIFY_LOOP_TRIPS
from graphkit.ops.schema import onnx_signature
from graphkit.runtime.base import Feeds, Probe, Run
from graphkit.runtime.kernels import plain_message
from graphkit.runtime.reference.operators import evaluate
from graphkit.runtime.stepping import Stepper, Visit

_VISITS_KEPT = 16


class Meaning:
    """A `Compute` for the stepper."""

    def __init__(self, wiring: Wiring) -> None:
        self._wiring = wiring

    @cached_property
    def default_opset(self) -> int:
        return self._wiring.document.opsets.get("") or _likely_opset(self._wiring)

    def __call__(self, visit: Visit) -> list[Any]:
        opset = self._wiring.opset(visit.node) or (1 if visit.node.domain else self.default_opset)
        try:
            with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
                results = evaluate(visit.bound, opset, visit.operands)
        except GraphkitError:
            raise
        except Exception as error:  # Operators raise anything on operands that make no sense.
            raise GraphkitError(plain_message(error.__cause__ or error)[:300]) from error
        return [np.asarray(result) if isinstance(result, np.generic) else result for result in results]


class Interpreter:
    """Nodes that no output needs are skipped, as their faults change no result. `watch` is as for the stepper."""

    def __init__(self, wiring: Wiring, probes: Sequence[Probe], watch: Callable[[Visit], None] | None = None) -> None:
        nodes = list(wiring.nodes())
        self._probed = {wiring.writes[nodes[row]][position]: (row, position) for row, position in probes}
        self._stepper = Stepper(wiring, Meaning(wiring), prune=True, max_trips=MAX_VERIFY_LOOP_TRIPS, watch=watch)

    def run(self, feeds: Feeds) -> Run:
        seen: dict[Probe, list[Any]] = {}
        for step in self._stepper.steps(feeds):
            for value, result in zip(step.values, step.results, strict=False):
                if value and value in self._probed:
                    visits = seen.setdefault(self._probed[value], [])
                    visits += [result] if len(visits) < _VISITS_KEPT else []
        return Run(self._stepper.outputs, seen)


def _likely_opset(wiring: Wiring) -> int:
    """For a model that imports none: the newest of its IR version's time at which most attributes are known."""
    releases = [row[2] for row in onnx.helper.VERSION_TABLE if row[1] <= wiring.document.ir_version]
    spellings = {(node.op, item.name) for node in wiring.nodes() if not node.domain for item in node.attributes}

    def known(opset: int) -> int:
        return sum(name in defined.attributes for op, name in spellings if (defined := onnx_signature("", op, opset)))

    return max(range(max(releases, default=onnx.defs.onnx_opset_version()), 0, -1), key=known)
