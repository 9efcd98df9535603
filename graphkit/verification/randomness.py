"""Outputs that random numbers reach, which two runs need not agree on."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from graphkit.infer.analysis import Analysis
from graphkit.ir import UNKNOWN, Value
from graphkit.ops.traits import MAY_BE_RANDOM, is_random, is_shape_result
from graphkit.repairs.queries import follows_inputs
from graphkit.runtime.base import Feeds, Run
from graphkit.runtime.staging import StagedModel
from graphkit.runtime.tolerance import Closeness, Tolerance, closeness
from graphkit.verification.dataflow import Dataflow
from graphkit.verification.execution import RunResult

_REPEATS = 4


class Randomness:
    """Of one model. Noise may be scaled to nothing, so an output that repeats exactly may still be "same"."""

    def __init__(self, flow: Dataflow, outputs: Sequence[Value]) -> None:
        analysis = flow.analysis
        candidates = (node for node in analysis.wiring.nodes() if node.op in MAY_BE_RANDOM)
        sources = {node for node in candidates if is_random(node, analysis.inputs(node))}
        is_known_shape = partial(_is_steady_shape, analysis)
        self.reached = {
            output
            for output in (outputs if sources else ())
            if any(value.producer in sources for value in flow.upstream([output], stops_at=is_known_shape).values)
        }

    def varying(
        self, model: StagedModel, feeds: Feeds, result: RunResult, places: Mapping[Value, int], timeout: float
    ) -> set[Value]:
        """The outputs that do change when the run that gave `result` is repeated."""
        if not self.reached or result.run is None:
            return set()
        runs, first = model.on(result.runtime).run([feeds] * _REPEATS, timeout=timeout), result.run.outputs
        return {
            value
            for value, place in places.items()
            if value in self.reached
            and not all(isinstance(run, Run) and _repeats(first[place], run.outputs[place]) for run in runs)
        }


def as_random(row: Closeness, varies: bool, *, is_new: bool = False) -> Closeness:
    """For an output that random numbers reach. Noise that `is_new` in the second model may just be rare."""
    if not (varies or is_new or row.status == "different"):
        return row
    where = " in the second model only" if is_new else ""
    return Closeness("not compared", note=f"random{where}: it {'changes' if varies else 'may change'} from run to run")


def _repeats(first: Any, again: Any) -> bool:
    return closeness(first, again, Tolerance(), same_dtype=False).status != "different"


def _is_steady_shape(analysis: Analysis, value: Value) -> bool:
    """Whether it is the shape of a value, which follows from the shapes of the model's inputs."""
    operands = analysis.inputs(value.producer) if value.producer and is_shape_result(value) else ()
    shape = next(iter(operands), UNKNOWN).shape
    return shape is not None and all(isinstance(size, int) or follows_inputs(analysis, size) for size in shape)
