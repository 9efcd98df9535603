"""Running a document under one of the two judges, safely."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from graphkit.errors import GraphkitError
from graphkit.formats import save_document
from graphkit.ir import Document
from graphkit.runtime.process import ProcessLost, isolated
from graphkit.runtime.runs import Failure, Feeds, Judge, Probe, Run

DEFAULT_TIMEOUT = 120.0
# Past this, weights go to the second file one at a time, rather than through one message in memory.
_MAX_EMBEDDED_BYTES = 2**26


@dataclass(frozen=True, slots=True)
class StagedModel:
    """A model in a temporary file. `problem` tells why it cannot run at all."""

    path: str
    problem: str = ""

    def run(
        self, judge: Judge, trials: Sequence[Feeds], *, timeout: float, optimize: bool = False
    ) -> list[Run | Failure]:
        """A result for each set of inputs. The model is loaded once, in another process."""
        if self.problem:
            return [Failure("load", self.problem)] * len(trials)
        try:
            return isolated(self.run_here, judge, list(trials), (), optimize, timeout=timeout)
        except ProcessLost as error:
            return [Failure("limit" if error.timed_out else "crash", str(error))] * len(trials)
        except GraphkitError as error:
            return [Failure("load", str(error))] * len(trials)

    def run_here(
        self, judge: Judge, trials: Sequence[Feeds], probes: Sequence[Probe] = (), optimize: bool = False
    ) -> list[Run | Failure]:
        """Only for code that is already in the separate process."""
        if judge == "reference":
            from graphkit.runtime.reference import run_by_reference

            return run_by_reference(self.path, trials, probes)
        from graphkit.runtime.session import run_in_onnxruntime

        return run_in_onnxruntime(self.path, trials, probes, optimize)


@contextmanager
def staged(document: Document) -> Iterator[StagedModel]:
    with tempfile.TemporaryDirectory(prefix="graphkit-", ignore_cleanup_errors=True) as folder:
        path = Path(folder, "model.onnx")
        yield StagedModel(str(path), _save(document, path))


def _save(document: Document, path: Path) -> str:
    """Says what went wrong, if anything. A reference to a missing file is never passed on to the runtime."""
    tensors = list(document.tensors())
    for tensor in tensors:
        if problem := tensor.problem():
            return f"tensor {tensor.name!r} cannot be read: {problem}"
    try:
        save_document(document, path, external_data=sum(tensor.nbytes for tensor in tensors) > _MAX_EMBEDDED_BYTES)
    except GraphkitError as error:
        return str(error)
    return ""
