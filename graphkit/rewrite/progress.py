"""How slow work tells its progress to whoever began it. A pass cannot use its options, which are replayed as code."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_listener: ContextVar[Callable[[int, int], None] | None] = ContextVar("listener", default=None)


@contextmanager
def listening(progress: Callable[[int, int], None]) -> Iterator[None]:
    """An outer listener keeps its place."""
    token = _listener.set(_listener.get() or progress)
    try:
        yield
    finally:
        _listener.reset(token)


def report_progress(done: int, total: int) -> None:
    if listener := _listener.get():
        listener(done, total)
