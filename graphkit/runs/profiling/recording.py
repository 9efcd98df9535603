"""Running a model under onnxruntime's profiler. All of this happens in the worker process."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

from graphkit.runtime.base import Failure, Feeds, Runtime
from graphkit.runtime.kernels import CPU, plain_message, session_on, session_options
from graphkit.runtime.node_runner import FOREIGN_TYPES, to_runtime
from graphkit.runtime.providers import left_to_the_cpu

# Runs go on while they are within any of these pairs of a count and seconds.
PROFILED_BUDGET = ((32, 1.0), (5, 6.0), (2, 30.0))
PLAIN_BUDGET = ((15, 0.3), (3, 2.0))


@dataclass(frozen=True, slots=True)
class Recording:
    """`graph` is the file of the model as the runtime rewrote it, and `trace` that of the profiler's events.

    `first_seconds` is the time of the first profiled run, and `plain_seconds` that of a run without the profiler.
    """

    graph: Path
    trace: Path
    first_seconds: float
    plain_seconds: float
    remarks: tuple[str, ...]


def record(runtime: Runtime, path: Path, feeds: Feeds, optimize: bool) -> Recording | Failure:
    """Writes its files beside the model's."""
    graph, session, provider = path.with_name("kernels.onnx"), None, runtime.provider or CPU
    try:
        session = _open(path, graph, provider, runtime.level or ("all" if optimize else "none"))
        run = _runner(session, feeds)
        first, *_ = timed(run, PROFILED_BUDGET)
        trace = Path(session.end_profiling())
        remarks = () if provider == CPU else tuple(filter(None, [left_to_the_cpu(session, provider)]))
        return Recording(graph, trace, first, median(timed(run, PLAIN_BUDGET)), remarks)
    except Exception as error:
        if not type(error).__module__.startswith("onnxruntime") and not isinstance(error, RuntimeError | ValueError):
            raise
        return Failure("load" if session is None else "run", plain_message(error))


def _open(path: Path, graph: Path, provider: str, level: str, weights: str = "kernels.data") -> Any:
    """With the runtime's own choice of threads, as a user's session would have."""
    options = session_options(level)
    options.enable_profiling, options.profile_file_prefix = True, str(path.with_name("trace"))
    options.optimized_model_filepath = str(graph)
    options.add_session_config_entry("session.optimized_model_external_initializers_file_name", weights)
    try:
        return session_on(provider, str(path), options)
    except Exception as error:
        # onnxruntime 1.22 cannot put the weights aside once it has expanded an operator that has a body.
        if not weights or "AddExternalInitializers" not in str(error):
            raise
    return _open(path, graph, provider, level, weights="")


def _runner(session: Any, feeds: Feeds) -> Callable[[], object]:
    """`run` converts only NumPy's own types, so bfloat16 and the like go in and out as the runtime's values."""
    if any(port.type in FOREIGN_TYPES for port in session.get_outputs()):
        return partial(session.run_with_ort_values, None, {name: to_runtime(array) for name, array in feeds.items()})
    foreign = (port.name for port in session.get_inputs() if port.type in FOREIGN_TYPES)
    return partial(session.run, None, {**feeds, **{name: to_runtime(feeds[name]) for name in foreign}})


def timed(run: Callable[[], object], budget: tuple[tuple[int, float], ...]) -> list[float]:
    times: list[float] = []
    while any(len(times) < count and sum(times) < seconds for count, seconds in budget):
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return times
