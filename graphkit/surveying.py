"""Many files at once: a row a file, whatever goes wrong with it."""

import math
import os
import pickle
import secrets
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor, Executor, Future, ThreadPoolExecutor, as_completed
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, TypeAlias

import cloudpickle

from graphkit.errors import GraphkitError, bug_report
from graphkit.examples import example
from graphkit.formats.registry import USER_FORMATS, formats, register_format
from graphkit.frames import from_rows
from graphkit.infer.registry import USER_RULES, shape_rule
from graphkit.lower.registry import coverage, lowering, user_rules
from graphkit.model import Model, analysis_of, findings_of, load
from graphkit.rewrite import registry
from graphkit.runtime.process import ProcessLost, WorkerPool

if TYPE_CHECKING:
    import pandas as pd

Row: TypeAlias = dict[str, Any]
PathsLike: TypeAlias = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]

_COLUMN_DTYPES = {
    "path": "object",
    "format": "object",
    "opset": "Int64",
    "size": "Int64",
    "nodes": "Int64",
    "operators": "object",
    "errors": "Int64",
    "warnings": "Int64",
    "findings": "object",
    "fix_clears": "boolean",
    "problem": "object",
}
# In a folder, such a file is a row only if it holds a graph.
_MAYBE_SUFFIXES = {".txt", ".json", ".log"}


def survey(
    paths: PathsLike, executor: Executor | None = None, *, progress: bool = True, timeout: float = 600
) -> "pd.DataFrame":
    """Diagnoses files and folders, in local processes or on `executor`. A bad file is a row with a `problem`.

    `timeout` is the seconds that a local process may spend on one file.
    """
    from tqdm.auto import tqdm

    if not (executor is None or hasattr(executor, "submit")) or hasattr(executor, "get_executor"):
        raise GraphkitError("executor= takes a concurrent.futures.Executor, such as Dask's client.get_executor()")
    if not (isinstance(timeout, int | float) and timeout > 0):
        raise GraphkitError("timeout= takes a positive number of seconds")
    files = _files(paths if isinstance(paths, Iterable) and not isinstance(paths, str | bytes) else [paths])
    work = list(files), _Extensions(), timeout
    finished = _locally(*work) if executor is None else _on(executor, *work)
    rows = dict(tqdm(finished, total=len(files), unit="file", leave=False, disable=not progress))
    shown = (path for path, wanted in files.items() if wanted or rows[path].keys() & {"format", "unfinished"})
    cells = ([(rows[path] | {"path": path}).get(column) for column in _COLUMN_DTYPES] for path in shown)
    return from_rows(cells, list(_COLUMN_DTYPES)).astype(_COLUMN_DTYPES)


def _files(paths: Iterable[str | os.PathLike[str]]) -> dict[str, bool]:
    """Each file or unreadable folder, and whether it is a row even if it holds no graph."""
    files: dict[str, bool] = {}
    known = {suffix for format in formats() for suffix in format.suffixes}
    for given in paths:
        if not isinstance(given, str | os.PathLike):
            raise GraphkitError(f"survey takes paths, not a {type(given).__name__}")
        path = os.path.expanduser(given)
        if not os.path.isdir(path):
            files[path] = True
            continue
        for folder, subfolders, names in os.walk(path, onerror=lambda error: files.update({error.filename: True})):
            subfolders[:] = sorted(name for name in subfolders if not name.startswith("."))
            for name in sorted(names):
                file, suffix = os.path.join(folder, name), Path(name).suffix.lower()
                # Reading a pipe, a socket or a device may wait for ever, or take what another program was to read.
                if suffix in known | _MAYBE_SUFFIXES and (os.path.isfile(file) or not os.path.exists(file)):
                    files.setdefault(file, suffix in known)
    return files


class _Extensions:
    """The caller's own shape rules, formats, lowerings and checks, for workers to diagnose files as it would."""

    # The tokens of those that this process already has.
    _present: ClassVar[set[str]] = set()

    def __init__(self) -> None:
        self._token = secrets.token_hex(8)
        self._pickled: list[tuple[str, bytes]] = []
        for (domain, op), function in USER_RULES.items():
            self._add(f"shape rule for {op}", partial(shape_rule, op, domain=domain), function)
        for format in USER_FORMATS.values():
            self._add(f"format {format.name}", lambda: register_format, format)
        for rule in user_rules():
            decorator = partial(lowering, rule.domain, rule.op, shapes_only=rule.shapes_only)
            self._add(f"lowering for {rule.op}", decorator, rule.function)
        for code, check in registry.USER_CHECKS.items():
            self._add(f"check {code}", lambda: registry.USER_CHECKS.update, {code: check})
        self._present.add(self._token)

    def _add(self, name: str, decorator: Callable[[], Any], function: Any) -> None:
        try:
            self._pickled.append((name, cloudpickle.dumps((decorator, function))))
        except Exception as error:  # Pickling runs the user's code.
            warnings.warn(f"surveying without your {name}, which cannot be sent to a worker: {error}", stacklevel=4)

    def install(self) -> None:
        if self._token in self._present:
            return
        for name, pickled in self._pickled:
            try:
                decorator, function = pickle.loads(pickled)
            except Exception as error:
                raise GraphkitError(f"a worker cannot load your {name}: {error!r}") from error
            decorator()(function)
        self._present.add(self._token)


def _survey_file(path: Path, extensions: _Extensions) -> Row:
    extensions.install()
    row: Row = {}
    try:
        if path.is_dir():
            return {"problem": "this folder cannot be listed"}
        row["size"] = path.stat().st_size
        _describe(load(path), row)
    except OSError as error:
        row["problem"] = error.strerror
    except GraphkitError as error:
        row["problem"] = str(error).removeprefix(f"{path}: ")
    except MemoryError:
        row.update(problem="there was not enough memory", unfinished=True)
    except Exception as error:  # Even a fault in graphkit costs only this row.
        row.update(problem=bug_report("surveying this file", error), unfinished=True)
    return row


def _describe(model: Model, row: Row) -> None:
    """Fills the row step by step, so that it keeps what was found before a fault."""
    wiring = analysis_of(model).wiring
    operators = Counter(node.op for node in wiring.nodes())
    row.update(format=model.format, opset=wiring.document.opsets.get(""))
    row.update(nodes=operators.total(), operators=dict(operators.most_common()))
    severities = Counter(finding.severity for finding in findings_of(model))
    codes = tuple(dict.fromkeys(finding.code for finding in findings_of(model)))
    row.update(errors=severities["error"], warnings=severities["warning"], findings=codes)
    if severities["error"]:
        row["fix_clears"] = all(finding.severity != "error" for finding in findings_of(model.fix()))


def _on(executor: Executor, files: list[str], extensions: _Extensions, timeout: float) -> Iterator[tuple[str, Row]]:
    """A dying worker fails innocent tasks too, so what the executor fails is tried again locally."""
    futures: dict[Future[Row], str] = {}
    failed: list[str] = []
    try:
        for path in files:
            try:
                futures[executor.submit(_survey_file, Path(path).absolute(), extensions)] = path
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
    yield from _locally(failed, extensions, timeout)


def _prepare(extensions: _Extensions) -> None:
    """Does a new worker's imports, which are no file's time."""
    coverage()
    findings_of(example("classifier").fix())
    extensions.install()


def _core_count() -> int:
    """The cores that this process may use, within a container's quota."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    for names in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):
        with suppress(OSError, ValueError):
            quota, period = map(int, " ".join(Path("/sys/fs/cgroup", name).read_text() for name in names).split())
            if quota > 0:
                cores = min(cores, math.ceil(quota / period))
    return cores


def _locally(files: list[str], extensions: _Extensions, timeout: float) -> Iterator[tuple[str, Row]]:
    """In workers of its own, as the caller's extensions stay in them."""

    def run(path: str) -> tuple[str, Row]:
        with pool.worker() as worker:
            try:
                return path, worker.call(_survey_file, Path(path).absolute(), extensions, timeout=timeout)
            except ProcessLost as error:
                worker.stop()
                cause = f"it took over {timeout:g} s" if error.timed_out else f"its worker died: {error}"
                return path, {"problem": cause, "unfinished": True}

    pool, threads = WorkerPool(partial(_prepare, extensions)), ThreadPoolExecutor(_core_count())
    try:
        for future in as_completed([threads.submit(run, path) for path in files]):
            yield future.result()
    finally:
        threads.shutdown(wait=False, cancel_futures=True)
        pool.close()
