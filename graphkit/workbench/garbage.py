"""Freeing what earlier steps knew of a model.

An analysis is full of cycles and long-lived, so Python's collector would leave several of them lying.
"""

import gc
import threading

_NODES_WORTH_A_COLLECTION = 2000
_IDLE_SECONDS = 1.0


class Garbage:
    def __init__(self) -> None:
        self._nodes = 0
        self._timer: threading.Timer | None = None

    def add(self, nodes: int) -> None:
        self._nodes += nodes

    def collect(self) -> None:
        if self._nodes >= _NODES_WORTH_A_COLLECTION:
            self._nodes = 0
            gc.collect()

    def collect_when_idle(self) -> None:
        """A click brings further requests, which should not wait for the collector."""
        if self._timer is not None:
            self._timer.cancel()
        if self._nodes >= _NODES_WORTH_A_COLLECTION:
            self._timer = threading.Timer(_IDLE_SECONDS, self.collect)
            self._timer.daemon = True
            self._timer.start()
