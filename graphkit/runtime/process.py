"""Calling a function in a process of its own, so that a hang or a crash costs only that process.

This uses `subprocess`, not `multiprocessing`: that one imports the user's script again, and refuses to start from a
daemonic worker.
"""

import atexit
import math
import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from importlib import import_module
from typing import IO, Any, NamedTuple, TypeAlias, TypeVar

from graphkit.errors import GraphkitError, bug_report

T = TypeVar("T")
# Is told how much is done, and of how much.
Progress: TypeAlias = Callable[[int, int], object]

_IDLE_SECONDS = 60
_START_SECONDS = 300
_POLL_SECONDS = 0.1
# The exit codes are Windows's, for a bad address, a division by zero, a stack overflow and an abort.
_CRASHES = {"SIGSEGV", "SIGFPE", "SIGABRT", "SIGTRAP"} | {
    f"exit code {code}" for code in (0xC0000005, 0xC0000094, 0xC00000FD, 0xC0000409)
}
_GREETING = b"graphkit worker\n"
# The first message is the caller's `sys.path`, so that the worker imports what the caller would.
_BOOTSTRAP = (
    "import pickle, sys; sys.path[:] = pickle.load(sys.stdin.buffer); "
    "from graphkit.runtime.process import serve; serve()"
)
_stop_event: ContextVar[threading.Event | None] = ContextVar("stop_event", default=None)
_time_limit: ContextVar[float] = ContextVar("time_limit", default=math.inf)


class _Report(NamedTuple):
    done: int
    total: int


class ProcessLost(GraphkitError):
    """The process gave no answer. `crashed` only if its own code did that, and not the machine or a timeout."""

    def __init__(self, message: str, *, timed_out: bool = False, crashed: bool = False) -> None:
        super().__init__(message)
        self.timed_out, self.crashed = timed_out, crashed


class OutOfTime(BaseException):
    """Ends the work inside `time_limit`. Like an interrupt, it is no failure of a model, and no handler takes it."""


class Worker:
    def __init__(self) -> None:
        self.parent = os.getpid()
        self._answers: queue.SimpleQueue[Any] = queue.SimpleQueue()
        try:
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-c", _BOOTSTRAP],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                env={**os.environ, "ORT_DISABLE_TELEMETRY": "1", "OPENVINO_TELEMETRY_OPTOUT": "1"},
                creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
            )
            threading.Thread(target=self._listen, daemon=True).start()
            self.exchange(sys.path, _START_SECONDS)
        except (OSError, ProcessLost) as error:
            raise ProcessLost(f"cannot start a worker process: {error}") from error

    def _listen(self) -> None:
        """Waiting on a pipe with a timeout needs a thread on Windows."""
        assert self.process.stdout is not None
        with self.process.stdout as pipe, suppress(EOFError, pickle.UnpicklingError, OSError, MemoryError):
            for line in pipe:
                if line.endswith(_GREETING):  # Start-up code may print before the worker takes the pipe over.
                    self._answers.put(pickle.load(pipe))
        self._answers.put(None)

    def exchange(self, request: object, timeout: float | None, progress: Progress | None = None) -> Any:
        assert self.process.stdin is not None
        try:
            with suppress(OSError):  # A dead worker shows as the end of its answers.
                pickle.dump(request, self.process.stdin, pickle.HIGHEST_PROTOCOL)
                self.process.stdin.flush()
            answer = self._wait(timeout, progress)
        except BaseException:
            self.stop()
            raise
        if answer is None:
            with suppress(subprocess.TimeoutExpired):
                self.process.wait(5)
            self.stop()
            cause = _cause(self.process.returncode)
            if cause in _CRASHES:
                raise ProcessLost(f"its process crashed ({cause})", crashed=True)
            raise ProcessLost(f"its process was ended ({cause}), perhaps for want of memory")
        return answer

    def _wait(self, timeout: float | None, progress: Progress | None) -> Any:
        deadline, stop = time.monotonic() + (math.inf if timeout is None else timeout), _stop_event.get()
        while stop is None or not stop.is_set():
            if time.monotonic() > _time_limit.get():
                raise OutOfTime
            if (left := deadline - time.monotonic()) <= 0:
                raise ProcessLost(f"it was stopped after {timeout:g} seconds", timed_out=True)
            try:
                answer = self._answers.get(timeout=min(left, _POLL_SECONDS))
            except queue.Empty:
                continue
            if not isinstance(answer, _Report):
                return answer
            if progress is not None:
                progress(*answer)
        raise KeyboardInterrupt

    def call(
        self, function: Callable[..., T], *arguments: Any, timeout: float | None, progress: Progress | None = None
    ) -> T:
        """`function(*arguments)`, for an importable function. Raises ProcessLost, or a GraphkitError that it raised.

        `progress` gets what the function gives to `report`, in this thread. If it raises, the worker is stopped.
        """
        answer: tuple[T, Exception | None] = self.exchange((function, arguments), timeout, progress)
        result, error = answer
        if isinstance(error, GraphkitError):
            raise error
        if error is not None:
            raise ProcessLost(f"it ended with an error: {bug_report('running in a worker process', error)}")
        return result

    def stop(self) -> None:
        assert self.process.stdin is not None
        self.process.kill()
        self.process.wait()
        with suppress(OSError):
            self.process.stdin.close()


def _cause(code: int) -> str:
    with suppress(ValueError):
        return signal.Signals(-code).name
    return f"exit code {code}"


class WorkerPool:
    """Lends each worker to one caller at a time, so that a crash or a hang is known to be that call's.

    Starting costs about a second, so a worker waits a while for the next call. A new one first calls `prepare`.
    """

    def __init__(self, prepare: Callable[[], object] | None = None) -> None:
        self._prepare, self._is_closed = prepare, False
        self._workers: set[Worker] = set()
        # With the timer that retires each. Whoever pops one owns it.
        self._idle: dict[Worker, threading.Timer] = {}

    @contextmanager
    def worker(self) -> Iterator[Worker]:
        worker = self._take() or self._start()
        try:
            yield worker
        finally:
            if worker.process.poll() is None:
                timer = self._idle[worker] = threading.Timer(_IDLE_SECONDS, self._retire, [worker])
                timer.daemon = True
                timer.start()
            else:
                self._stop(worker)

    def close(self) -> None:
        """Ends the workers, even those in the middle of a call."""
        self._is_closed = True
        for timer in list(self._idle.values()):
            timer.cancel()
        for worker in list(self._workers):
            self._stop(worker)

    def _take(self) -> Worker | None:
        for worker in list(self._idle):
            if worker.parent == os.getpid() and (timer := self._idle.pop(worker, None)):
                timer.cancel()
                if worker.process.poll() is None:
                    return worker
                self._stop(worker)
        return None

    def _start(self) -> Worker:
        self._workers.add(worker := Worker())
        if self._is_closed:
            self._stop(worker)
        if self._prepare is not None:
            worker.call(self._prepare, timeout=_START_SECONDS)
        return worker

    def _retire(self, worker: Worker) -> None:
        if self._idle.pop(worker, None):
            self._stop(worker)

    def _stop(self, worker: Worker) -> None:
        self._workers.discard(worker)
        if worker.parent == os.getpid():  # A forked process leaves its parent's workers alone.
            worker.stop()


_shared = WorkerPool()
atexit.register(_shared.close)


def isolated(function: Callable[..., T], *arguments: Any, timeout: float | None, progress: Progress | None = None) -> T:
    """As `Worker.call`, in a worker of the pool that all runs share."""
    with _shared.worker() as worker:
        return worker.call(function, *arguments, timeout=timeout, progress=progress)


@contextmanager
def starting_worker(*modules: str) -> Iterator[None]:
    """While the caller does other work, a worker starts and imports these."""

    def start() -> None:
        with suppress(GraphkitError):  # The call that follows reports it.
            isolated(_import, modules, timeout=_START_SECONDS)

    thread = threading.Thread(target=start, daemon=True)
    thread.start()
    yield
    thread.join()


def _import(modules: tuple[str, ...]) -> None:
    for name in modules:
        import_module(name)


@contextmanager
def stoppable(event: threading.Event) -> Iterator[None]:
    """Inside, setting the event from another thread does to a wait on a worker what Ctrl-C does."""
    token = _stop_event.set(event)
    try:
        yield
    finally:
        _stop_event.reset(token)


@contextmanager
def time_limit(seconds: float) -> Iterator[None]:
    """Past it, a wait on a worker stops that worker and raises OutOfTime."""
    token = _time_limit.set(time.monotonic() + seconds)
    try:
        yield
    finally:
        _time_limit.reset(token)


class _Outbox:
    """The worker's end of the pipe to its caller."""

    pipe: IO[bytes] | None = None
    next_report = 0.0

    def send(self, message: object) -> None:
        assert self.pipe is not None
        self.pipe.write(_GREETING)
        pickle.dump(message, self.pipe, pickle.HIGHEST_PROTOCOL)
        self.pipe.flush()


_outbox = _Outbox()


def report(done: int, total: int, *, now: bool = False) -> None:
    """Tells the caller's `progress`, a few times a second unless `now`. Does nothing outside a worker."""
    if _outbox.pipe is not None and (now or time.monotonic() >= _outbox.next_report):
        _outbox.next_report = time.monotonic() + _POLL_SECONDS
        _outbox.send(_Report(done, total))


def serve() -> None:
    """The worker's side: answers calls until the caller's end of the pipe closes."""
    _outbox.pipe = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # Native code prints too.
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # An interrupted caller stops the worker itself.
    requests: queue.SimpleQueue[Any] = queue.SimpleQueue()
    threading.Thread(target=_read_requests, args=[requests], daemon=True).start()
    _outbox.send("ready")
    while True:
        _outbox.next_report = 0
        _outbox.send(_answer(*requests.get()))


def _read_requests(requests: "queue.SimpleQueue[Any]") -> None:
    """Ends the process when the caller is gone, even in the middle of a model that never finishes."""
    try:
        # On Windows, loading a library blocks while another thread reads standard input itself.
        pipe = os.fdopen(os.dup(sys.stdin.fileno()), "rb")
        os.dup2(os.open(os.devnull, os.O_RDONLY), sys.stdin.fileno())
        while True:
            requests.put(pickle.load(pipe))
    finally:
        os._exit(1)


def _answer(function: Callable[..., Any], arguments: tuple[Any, ...]) -> tuple[Any, Exception | None]:
    """The result, or a plain copy of the error, as not every exception can be pickled."""
    try:
        return function(*arguments), None
    except GraphkitError as error:
        return None, GraphkitError(str(error))
    except (MemoryError, OSError) as error:
        return None, ProcessLost(f"it ended with {''.join(traceback.format_exception_only(error)).strip()}")
    except Exception:
        bug = RuntimeError(traceback.format_exc().splitlines()[-1])
        bug.add_note(traceback.format_exc())
        return None, bug
