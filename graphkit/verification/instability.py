"""Seeded numbers far outside a model's range may make it so unstable that no narrow float could hold."""

import numpy as np

from graphkit.ir import dtypes
from graphkit.runtime.base import Feeds, Run
from graphkit.runtime.tolerance import Tolerance, closeness
from graphkit.verification.model_runner import ModelRunner

# The root mean square from which an input is wider than standard normal.
_WIDE = 2
# A deep model rounds at every layer, which does a few times the harm of rounding its inputs alone.
_MAX_GROWTH = 10


def explicable_errors(model: ModelRunner, feeds: Feeds, run: Run, seeded: set[str], narrow: str) -> list[float]:
    """For each compared value, the largest error that follows from how it reacts to rounding the wide seeded inputs."""
    with np.errstate(all="ignore"):
        rounded = {
            name: item.astype(dtypes.to_numpy(narrow)).astype(item.dtype)
            for name, item in feeds.items()
            if name in seeded and _is_wide(item)
        }
    moved = model.run([{**feeds, **rounded}], by_reference=model.needs_reference)[0].run if rounded else None
    pairs = ((model.output(run, value), model.output(moved or run, value)) for value in model.compared)
    errors = (closeness(*pair, Tolerance(), same_dtype=False).max_abs_error or 0 for pair in pairs)
    return [_MAX_GROWTH * error if np.isfinite(error) else 0 for error in errors]


def _is_wide(item: object) -> bool:
    return isinstance(item, np.ndarray) and item.dtype.kind == "f" and np.linalg.norm(item) > _WIDE * item.size**0.5
