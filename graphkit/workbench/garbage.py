"""Freeing what earlier steps knew of a model.

An analysis is full of cycles and long-lived, so Python's collector would leave several of them lying.
"""

import gc

_NODES_WORTH_A_COLLECTION = 2000


class Garbage:
    def __init__(self) -> None:
        self._nodes = 0

    def add(self, nodes: int) -> None:
        self._nodes += nodes

    @property
    def is_plenty(self) -> bool:
        return self._nodes >= _NODES_WORTH_A_COLLECTION

    def collect(self) -> None:
        if self.is_plenty:
            self._nodes = 0
            gc.collect()
