"""Telling a write to a file from a change of its metadata, which its times cannot. Linux's inotify knows."""

import ctypes
import os
import struct
import sys
import threading
import weakref
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

_MODIFY, _ATTRIB, _CLOSE_WRITE, _OPEN, _MOVE_SELF, _OVERFLOW = 0x2, 0x4, 0x8, 0x20, 0x800, 0x4000
_EVENT = struct.Struct("iIII")


@dataclass(frozen=True, slots=True)
class Activity:
    """Counts of what happened to a file. `doubts` are chances to write unseen: through a mapping, or in lost events."""

    writes: int = 0
    touches: int = 0
    doubts: int = 0


class Watch:
    """One file's activity, by whatever name it is reached. Other machines' goes unseen."""

    def __init__(self, notifier: "_Notifier") -> None:
        self._notifier = notifier
        self._activity = Activity()
        self._last_event = 0

    def activity(self) -> Activity:
        self._notifier.deliver()
        return self._activity

    def record(self, event: int) -> None:
        seen = self._activity
        # The `touch` command opens a file for writing, sets its times and closes it.
        is_doubtful = event & _OVERFLOW or (event & _CLOSE_WRITE and not self._last_event & _ATTRIB)
        self._activity = Activity(
            seen.writes + bool(event & _MODIFY),
            seen.touches + bool(event & (_ATTRIB | _MOVE_SELF)),
            seen.doubts + bool(is_doubtful),
        )
        self._last_event = event


class _Notifier:
    """The process's one inotify instance. It needs no thread: events wait in the kernel until they are asked for."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._watches: weakref.WeakValueDictionary[int, Watch] = weakref.WeakValueDictionary()
        self._libc: Any = None
        self._descriptor = -1

    def watch(self, descriptor: int) -> Watch | None:
        with self._lock:
            if self._descriptor < 0 and sys.platform == "linux":
                self._libc = ctypes.CDLL(None)
                self._descriptor = self._libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)
            if self._descriptor < 0:
                return None
            events = _MODIFY | _ATTRIB | _CLOSE_WRITE | _OPEN | _MOVE_SELF
            number = self._libc.inotify_add_watch(self._descriptor, b"/proc/self/fd/%d" % descriptor, events)
            if number < 0:
                return None
            if (watch := self._watches.get(number)) is None:
                watch = self._watches[number] = Watch(self)
                weakref.finalize(watch, self._forget, number)
            return watch

    def _forget(self, number: int) -> None:
        if self._descriptor >= 0:
            self._libc.inotify_rm_watch(self._descriptor, number)

    def deliver(self) -> None:
        with self._lock:
            for number, event in self._events():
                for watch in list(self._watches.values()) if event & _OVERFLOW else [self._watches.get(number)]:
                    if watch is not None:
                        watch.record(event)

    def _events(self) -> Iterator[tuple[int, int]]:
        with suppress(BlockingIOError):
            while self._descriptor >= 0:
                for number, event, _, _ in _EVENT.iter_unpack(os.read(self._descriptor, 4096)):
                    yield number, event

    def leave_to_parent(self) -> None:
        """A forked child would take events from its parent. Its inherited watches see nothing more."""
        if self._descriptor >= 0:
            os.close(self._descriptor)
        for watch in list(self._watches.values()):
            watch.record(_OVERFLOW)
        self._lock, self._descriptor = threading.RLock(), -1


_notifier = _Notifier()


def watch(descriptor: int) -> Watch | None:
    """A watch on an open file, or None where the system gives none."""
    return _notifier.watch(descriptor)


def _start_anew() -> None:
    global _notifier
    _notifier.leave_to_parent()
    _notifier = _Notifier()


if sys.platform == "linux":
    os.register_at_fork(after_in_child=_start_anew)
