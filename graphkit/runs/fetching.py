"""Getting a value's array after a run, by computing it again from the same inputs."""

import copy
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice, zip_longest
from typing import Any

import numpy as np

from graphkit.convert.counterparts import Counterparts
from graphkit.errors import GraphkitError
from graphkit.ir import dtypes
from graphkit.runs.elsewhere import Engine
from graphkit.runs.recording import recompute
from graphkit.runs.statistics import Statistics
from graphkit.runtime.base import Feeds
from graphkit.runtime.process import ProcessLost, Progress, isolated
from graphkit.runtime.sharing import shared

# Whoever asks for one value soon asks for those around it, so this much of them is fetched along and kept. For whoever
# goes through them in order, it grows.
_LEAST_KEPT_BYTES, _MOST_KEPT_BYTES = 2**25, 2**28
_BYTES_PER_ARRAY = 256
_NEAR = 8

# A value's row, and a visit.
Key = tuple[int, int]


@dataclass(frozen=True, slots=True)
class Setting:
    """All that makes the run come out the same again. `seeded` names the inputs that the user did not give."""

    feeds: Feeds
    seeded: list[str]
    seed: int
    timeout: float | None
    engine: Engine


class Fetcher:
    def __init__(self, model: Counterparts, setting: Setting, statistics: Mapping[int, Statistics]) -> None:
        self._model, self._setting, self._statistics = model, setting, statistics
        self._kept: dict[Key, Any] = {}
        self._budget = _LEAST_KEPT_BYTES

    @cached_property
    def _places(self) -> dict[int, int]:
        return {row: place for place, row in enumerate(self._statistics)}

    def fetch(self, keys: list[Key], progress: Progress | None) -> list[Any]:
        """Arrays that the caller may write into."""
        kept = self._kept
        if missing := [key for key in keys if key not in kept]:
            along = list(self._around(*missing[0])) if len(keys) == 1 else []
            kept, self._kept = {key: kept[key] for key in keys if key in kept}, {}
            kept |= self._recomputed([*missing, *along], progress)
            self._kept = {key: kept[key] for key in along if key in kept}
        if lost := [self._model.values[key[0]].name for key in keys if key not in kept]:
            raise GraphkitError(f"the model took another course this time, and did not compute {lost[0]!r}")
        return [_handed_over(kept[key], len(keys) > 1 or key in self._kept) for key in keys]

    def _recomputed(self, keys: list[Key], progress: Progress | None) -> dict[Key, Any]:
        setting = self._setting
        try:
            with shared(self._model.onnx.document) as document:
                arguments = document, setting.feeds, setting.seed, setting.engine, keys
                return isolated(recompute, *arguments, timeout=setting.timeout, progress=progress)
        except ProcessLost as error:
            raise GraphkitError(f"the value could not be computed again: {error}") from error

    def _around(self, row: int, visit: int) -> Iterator[Key]:
        """The value, its later visits, and the values computed around it in its graph."""
        rows, place = list(self._places), self._places[row]
        earlier = self._side(rows[:place][::-1], row, visit)
        is_in_order = bool(self._kept) and any(key in self._kept for key in islice(earlier, _NEAR))
        self._budget = left = min(2 * self._budget, _MOST_KEPT_BYTES) if is_in_order else _LEAST_KEPT_BYTES
        sides = (
            self._side(rows[place:], row, visit),
            ((row, later) for later in range(visit + 1, self._statistics[row].visits)),
            () if is_in_order else self._side(rows[:place][::-1], row, visit),
        )
        for key in filter(None, chain.from_iterable(zip_longest(*sides))):
            found = self._statistics[key[0]]
            left -= found.size // found.visits * dtypes.to_numpy(found.dtype or "float64").itemsize + _BYTES_PER_ARRAY
            if left < 0:
                return
            yield key

    def _side(self, rows: list[int], row: int, visit: int) -> Iterator[Key]:
        """It ends short of a subgraph, which may take long."""
        values, statistics = self._model.values, self._statistics
        for other in rows:
            value = values[other]
            if value.scope is not values[row].scope:
                if not value.tensor:
                    return
            elif not value.constant and statistics[other].visits == statistics[row].visits:
                yield from [(other, visit)] if value.producer or value.scope.path else ()


def _handed_over(item: Any, may_be_shared: bool) -> Any:
    is_own = isinstance(item, np.ndarray) and item.flags.writeable and not may_be_shared
    return item if is_own else copy.deepcopy(item)
