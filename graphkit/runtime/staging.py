"""A document as a temporary file, which a runtime runs in the worker process."""

import re
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from graphkit.errors import GraphkitError, LimitError, WeightsError
from graphkit.formats import save_document
from graphkit.ir import Document
from graphkit.runtime.backends import onnxruntime
from graphkit.runtime.base import Failure, Feeds, Probe, Run, Runtime
from graphkit.runtime.kernels import CPU
from graphkit.runtime.process import ProcessLost, isolated

DEFAULT_RUNTIME = onnxruntime.RUNTIME
# The runtimes that graphkit judges by, and steps through without a file for each node.
OWN_RUNTIMES = (DEFAULT_RUNTIME.name, "reference")
DEFAULT_TIMEOUT = 120.0
# An input that no model has makes the run fail at once, after the load.
LOAD_ONLY: list[Feeds] = [{"\0": None}]
# Past this, weights go to the second file one at a time, rather than through one message in memory.
_MAX_EMBEDDED_BYTES = 2**26
# How onnxruntime, C++, NumPy and the system say that memory, disk space, threads or file handles ran out.
SHORTAGE = re.compile(
    r"bad.alloc|(failed|unable) to allocate|cannot allocate memory|MemoryError|out of memory|not enough (memory|space)"
    r"|no space left|quota exceeded|file too large|too many open files|pthread_create|temporarily unavailable",
    re.IGNORECASE,
)


@dataclass(frozen=True, slots=True)
class StagedModel:
    """A model in a temporary file. `failure` is what kept that from being written, and so the model from running."""

    path: str
    runtime: Runtime
    failure: Failure | None = None

    def on(self, runtime: Runtime) -> "StagedModel":
        return replace(self, runtime=runtime)

    def run(self, trials: Sequence[Feeds], *, timeout: float | None, optimize: bool = False) -> list[Run | Failure]:
        """A result for each set of inputs. The model is loaded once, in another process."""
        if self.failure:
            return [self.failure] * len(trials)
        try:
            runs = isolated(self.run_here, list(trials), (), optimize, timeout=timeout)
        except ProcessLost as error:
            # C++ also aborts where it cannot report that memory or threads ran out. Others may exit on a refusal.
            is_ours = self.runtime.provider == CPU
            if not (error.crashed or (not is_ours and "(exit code" in str(error))):
                return [Failure("limit", str(error))] * len(trials)
            if len(trials) > 1:  # One trial's crash says nothing of the others.
                return [self.run([feeds], timeout=timeout, optimize=optimize)[0] for feeds in trials]
            runs = [Failure("limit" if is_ours and "SIGABRT" in str(error) else "crash", str(error))] * len(trials)
        return [
            Failure("limit", f"the machine ran short: {run.message}")
            if isinstance(run, Failure) and SHORTAGE.search(run.message)
            else run
            for run in runs
        ]

    def run_here(
        self, trials: Sequence[Feeds], probes: Sequence[Probe] = (), optimize: bool = False
    ) -> list[Run | Failure]:
        """Only for code that is already in the worker process."""
        results: list[Run | Failure] = []
        try:
            run = self.runtime.load(Path(self.path), probes, optimize)
            for feeds in trials:
                try:
                    results.append(run(feeds))
                except LimitError:
                    raise  # The further trials would only take as long to reach it.
                except GraphkitError as error:
                    results.append(Failure("run", str(error)))
        except GraphkitError as error:
            failure = Failure("limit" if isinstance(error, LimitError) else "load", str(error))
            results += [failure] * (len(trials) - len(results))
        return results


@contextmanager
def staged(document: Document, runtime: Runtime = DEFAULT_RUNTIME) -> Iterator[StagedModel]:
    try:
        folder = tempfile.TemporaryDirectory(prefix="graphkit-", ignore_cleanup_errors=True)
    except OSError as error:
        yield StagedModel("", runtime, Failure("limit", f"no temporary folder can be made: {error.strerror}"))
        return
    with folder:
        path = str(Path(folder.name, "model.onnx"))
        yield StagedModel(path, runtime, _save(document, path))


def _save(document: Document, path: str) -> Failure | None:
    """A reference to a missing file is never passed on to the runtime."""
    tensors = list(document.tensors())
    for tensor in tensors:
        if problem := tensor.problem():
            return Failure("load", f"tensor {tensor.name!r} cannot be read: {problem}")
    try:
        save_document(document, path, external_data=sum(tensor.nbytes for tensor in tensors) > _MAX_EMBEDDED_BYTES)
    except MemoryError:
        return Failure("limit", "there is not enough memory to write its temporary copy")
    except GraphkitError as error:
        if isinstance(error.__cause__, OSError) and not isinstance(error, WeightsError):
            cause = f"its temporary copy cannot be written in {tempfile.gettempdir()}: {error.__cause__.strerror}"
            return Failure("limit", cause)
        return Failure("load", str(error))
    return None
