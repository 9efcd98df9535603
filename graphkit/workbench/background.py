"""Long requests on a thread of their own, so that the kernel is free to hear "stop"."""

import contextvars
import threading
import time
from collections.abc import Callable
from contextlib import nullcontext

from graphkit.rewrite.progress import listening

_INTERVAL = 0.15


class Background:
    """Runs one job at a time, in the order given."""

    def __init__(self) -> None:
        self._last: threading.Thread | None = None
        self._stopped = threading.Event()

    @property
    def is_busy(self) -> bool:
        return self._last is not None and self._last.is_alive()

    def start(self, work: Callable[[], object], on_progress: Callable[[float], None] | None = None) -> None:
        """Only a job with `on_progress` can be stopped."""
        from graphkit.runtime.process import stoppable

        earlier, stopped, due = self._last, self._stopped, 0.0

        def progress(done: int, total: int) -> None:
            nonlocal due
            if on_progress and time.monotonic() >= due:
                due = time.monotonic() + _INTERVAL
                on_progress(done / max(total, 1))

        def job() -> None:
            if earlier is not None:
                earlier.join()
            with listening(progress), stoppable(stopped) if on_progress else nullcontext():
                work()

        # The context tells the kernel which message an output answers.
        self._last = threading.Thread(target=contextvars.copy_context().run, args=[job], daemon=True)
        self._last.start()

    def stop(self) -> None:
        """Ends the jobs given so far, at their next wait for a model."""
        self._stopped.set()
        self._stopped = threading.Event()
