"""Many files at once: a row a file, whatever goes wrong with it."""

import os
import threading
from collections import Counter
from collections.abc import Iterable, Iterator
from concurrent.futures import BrokenExecutor, Executor, Future, ThreadPoolExecutor, as_completed
from pathlib import Path
from queue import SimpleQueue
from typing import TYPE_CHECKING, Any, TypeAlias

import loky

from graphkit.errors import GraphkitError
from graphkit.frames import from_rows
from graphkit.model import Model, analysis_of, findings_of, load

if TYPE_CHECKING:
    import pandas as pd

Row: TypeAlias = dict[str, Any]
Paths: TypeAlias = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]

_COLUMNS = [
    "path",
    "format",
    "opset",
    "size",
    "nodes",
    "operators",
    "errors",
    "warnings",
    "findings",
    "fix_clears",
    "problem",
]
_MODEL_SUFFIXES = {".onnx", ".pb", ".pbtxt", ".prototxt", ".textproto", ".txtpb", ".onnxtxt", ".onnxtext", ".expect"}
# In a folder, such a file is a row only if it holds a graph.
_MAYBE_SUFFIXES = {".txt", ".json", ".log"}


def survey(
    paths: Paths, executor: Executor | None = None, *, progress: bool = True, timeout: float = 600
) -> "pd.DataFrame":
    """Diagnoses files and folders, in local processes or on `executor`. A bad file is a row with a `problem`.

    `timeout` is the seconds that a local process may spend on one file.
    """
    from tqdm.auto import tqdm

    if not (executor is None or hasattr(executor, "submit")) or hasattr(executor, "get_executor"):
        raise GraphkitError("executor= takes a concurrent.futures.Executor, such as Dask's client.get_executor()")
    if not (isinstance(timeout, int | float) and timeout > 0):
        raise GraphkitError("timeout= takes a positive number of seconds")
    timeout = min(timeout, threading.TIMEOUT_MAX)
    files = _files(paths if isinstance(paths, Iterable) and not isinstance(paths, str | bytes) else [paths])
    finished = _locally(list(files), timeout) if executor is None else _on(executor, list(files), timeout)
    rows = dict(tqdm(finished, total=len(files), unit="file", leave=False, disable=not progress))
    listed = [rows[path] | {"path": path} for path, wanted in files.items() if wanted or "format" in rows[path]]
    table = from_rows(([row.get(column) for column in _COLUMNS] for row in listed), _COLUMNS)
    counts = dict.fromkeys(["opset", "size", "nodes", "errors", "warnings"], "Int64")
    return table.astype({**counts, "fix_clears": "boolean"})


def _files(paths: Iterable[str | os.PathLike[str]]) -> dict[str, bool]:
    """Each file, and whether it is a row even if it holds no graph."""
    files: dict[str, bool] = {}

    def unreadable(error: OSError) -> None:
        files[error.filename] = True

    for given in paths:
        if not isinstance(given, str | os.PathLike):
            raise GraphkitError(f"survey takes paths, not a {type(given).__name__}")
        path = os.path.expanduser(given)
        if not os.path.isdir(path):
            files[path] = True
            continue
        for folder, subfolders, names in os.walk(path, onerror=unreadable):
            subfolders[:] = sorted(name for name in subfolders if not name.startswith("."))
            for name in sorted(names):
                suffix = Path(name).suffix.lower()
                if suffix in _MODEL_SUFFIXES | _MAYBE_SUFFIXES:
                    files.setdefault(os.path.join(folder, name), suffix in _MODEL_SUFFIXES)
    return files


def _survey_file(path: Path) -> Row:
    row: Row = {}
    try:
        if path.is_dir():
            return {"problem": "this folder cannot be listed"}
        row["size"] = path.stat().st_size
        for part in _describe(load(path)):
            row |= part
    except OSError as error:
        row["problem"] = error.strerror
    except GraphkitError as error:
        row["problem"] = str(error).removeprefix(f"{path}: ")
    except Exception as error:  # Even a fault in graphkit costs only this row.
        row["problem"] = f"{type(error).__name__}: {error}"
    return row


def _describe(model: Model) -> Iterator[Row]:
    wiring = analysis_of(model).wiring
    operators = Counter(node.op for node in wiring.nodes())
    opset = wiring.document.opsets.get("")
    yield {
        "format": model.format,
        "opset": opset,
        "nodes": operators.total(),
        "operators": dict(operators.most_common()),
    }
    severities = Counter(finding.severity for finding in findings_of(model))
    codes = tuple(dict.fromkeys(finding.code for finding in findings_of(model)))
    yield {"errors": severities["error"], "warnings": severities["warning"], "findings": codes}
    if severities["error"]:
        yield {"fix_clears": all(finding.severity != "error" for finding in findings_of(model.fix()))}


def _on(executor: Executor, files: list[str], timeout: float) -> Iterator[tuple[str, Row]]:
    """A dying worker fails innocent tasks too, so what the executor fails is tried again locally."""
    futures: dict[Future[Row], str] = {}
    failed: list[str] = []
    try:
        for path in files:
            try:
                futures[executor.submit(_survey_file, Path(path).absolute())] = path
            except BrokenExecutor:
                failed.append(path)
            except RuntimeError as error:
                raise GraphkitError(f"the executor takes no work: {error}") from error
        for future in as_completed(futures):
            path = futures[future]
            try:
                yield path, future.result()
            except Exception as error:
                if os.path.exists(path):
                    failed.append(path)
                else:
                    yield path, {"problem": f"its worker failed: {type(error).__name__}"}
    finally:
        for future in futures:
            future.cancel()
    yield from _locally(failed, timeout)


class _Worker:
    """One process that takes one file at a time, so that a crash or a hang is known to be that file's."""

    def __init__(self, timeout: float) -> None:
        self._timeout = timeout
        self._process: Any = None

    def survey(self, path: str) -> Row:
        self._process = self._process or loky.ProcessPoolExecutor(max_workers=1)
        try:
            row: Row = self._process.submit(_survey_file, Path(path).absolute()).result(self._timeout)
        except (BrokenExecutor, TimeoutError) as error:
            self.stop()
            hung = isinstance(error, TimeoutError)
            row = {
                "problem": f"it took over {self._timeout:g} s"
                if hung
                else "its worker died, perhaps for lack of memory"
            }
        return row

    def stop(self) -> None:
        process, self._process = self._process, None
        if process is not None:
            process.shutdown(kill_workers=True)


def _locally(files: list[str], timeout: float) -> Iterator[tuple[str, Row]]:
    workers = [_Worker(timeout) for _ in range(min(loky.cpu_count(), len(files)))]
    idle: SimpleQueue[_Worker] = SimpleQueue()
    for worker in workers:
        idle.put(worker)

    def run(path: str) -> tuple[str, Row]:
        worker = idle.get()
        try:
            return path, worker.survey(path)
        finally:
            idle.put(worker)

    threads = ThreadPoolExecutor(len(workers) or 1)
    try:
        for future in as_completed([threads.submit(run, path) for path in files]):
            yield future.result()
    finally:
        threads.shutdown(wait=False, cancel_futures=True)
        for worker in workers:
            worker.stop()
