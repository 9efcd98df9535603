"""Running a document under one of the two judges, safely."""

import re
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from graphkit.errors import GraphkitError, WeightsError
from graphkit.formats import save_document
from graphkit.ir import Document
from graphkit.runtime.base import Failure, Feeds, Judge, Probe, Run
from graphkit.runtime.process import ProcessLost, isolated

DEFAULT_TIMEOUT = 120.0
# Past this, weights go to the second file one at a time, rather than through one message in memory.
_MAX_EMBEDDED_BYTES = 2**26
# How onnxruntime, C++, NumPy and the system say that memory, disk space, threads or file handles ran out.
_SHORTAGE = re.compile(
    r"bad.alloc|(failed|unable) to allocate|cannot allocate memory|MemoryError|out of memory|not enough (memory|space)"
    r"|no space left|quota exceeded|file too large|too many open files|pthread_create|temporarily unavailable",
    re.IGNORECASE,
)


@dataclass(frozen=True, slots=True)
class StagedModel:
    """A model in a temporary file. `problem` is a fault that keeps it from running; `obstacle` is the machine's."""

    path: str
    problem: str = ""
    obstacle: str = ""

    def run(
        self, judge: Judge, trials: Sequence[Feeds], *, timeout: float, optimize: bool = False
    ) -> list[Run | Failure]:
        """A result for each set of inputs. The model is loaded once, in another process."""
        if self.problem:
            return [Failure("load", self.problem)] * len(trials)
        if self.obstacle:
            return [Failure("limit", self.obstacle)] * len(trials)
        try:
            runs = isolated(self.run_here, judge, list(trials), (), optimize, timeout=timeout)
        except ProcessLost as error:
            if not error.crashed:
                return [Failure("limit", str(error))] * len(trials)
            if len(trials) > 1:  # One trial's crash says nothing of the others.
                return [self.run(judge, [feeds], timeout=timeout, optimize=optimize)[0] for feeds in trials]
            # C++ also aborts where it cannot report that memory or threads ran out.
            runs = [Failure("limit" if "SIGABRT" in str(error) else "crash", str(error))] * len(trials)
        except GraphkitError as error:
            runs = [Failure("load", str(error))] * len(trials)
        return [
            Failure("limit", f"the machine ran short: {run.message}")
            if isinstance(run, Failure) and _SHORTAGE.search(run.message)
            else run
            for run in runs
        ]

    def run_here(
        self, judge: Judge, trials: Sequence[Feeds], probes: Sequence[Probe] = (), optimize: bool = False
    ) -> list[Run | Failure]:
        """Only for code that is already in the separate process."""
        if judge == "reference":
            from graphkit.runtime.reference import run_by_reference

            return run_by_reference(self.path, trials, probes)
        from graphkit.runtime.backends.onnxruntime import run_in_onnxruntime

        return run_in_onnxruntime(self.path, trials, probes, optimize)


@contextmanager
def staged(document: Document) -> Iterator[StagedModel]:
    try:
        folder = tempfile.TemporaryDirectory(prefix="graphkit-", ignore_cleanup_errors=True)
    except OSError as error:
        yield StagedModel("", obstacle=f"no temporary folder can be made: {error.strerror}")
        return
    with folder:
        yield _save(document, Path(folder.name, "model.onnx"))


def _save(document: Document, path: Path) -> StagedModel:
    """A reference to a missing file is never passed on to the runtime."""
    tensors = list(document.tensors())
    for tensor in tensors:
        if problem := tensor.problem():
            return StagedModel(str(path), f"tensor {tensor.name!r} cannot be read: {problem}")
    try:
        save_document(document, path, external_data=sum(tensor.nbytes for tensor in tensors) > _MAX_EMBEDDED_BYTES)
    except MemoryError:
        return StagedModel(str(path), obstacle="there is not enough memory to write its temporary copy")
    except GraphkitError as error:
        if isinstance(error.__cause__, OSError) and not isinstance(error, WeightsError):
            obstacle = f"its temporary copy cannot be written in {tempfile.gettempdir()}: {error.__cause__.strerror}"
            return StagedModel(str(path), obstacle=obstacle)
        return StagedModel(str(path), str(error))
    return StagedModel(str(path))
