"""Which of a module's tensors each port of its export stands for: by name, else by order and shape."""

from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any

import numpy as np

from graphkit.blame.measures import error_between
from graphkit.ir import Fact
from graphkit.pytorch.leaves import Leaf, without_number

_MAX_WAYS = 8
_MAX_TRIES = 10_000


def match_inputs(
    ports: Mapping[str, Fact], given: Sequence[Leaf], parameters: Container[str], written: Sequence[str] = ()
) -> list[dict[str, int]]:
    """Each way to feed all ports, as places among `given`. There are several if an exporter dropped an argument.

    A port that is named after one of forward's `parameters` takes no other. `written` are the arguments in the order
    of the call, which the default exporter keeps.
    """
    named = _by_name(list(ports), given)
    left = [port for port in ports if port not in named]
    if any(port in parameters and not any(leaf.keys[0] == port for leaf in given) for port in left):
        return []
    free = [place for place in range(len(given)) if place not in named.values()]
    tensors = [place for place in free if given[place].is_tensor]
    order = {name: place for place, name in enumerate(written)}
    ways: list[tuple[int, ...]] = []
    for places in (tensors, free):
        as_written = sorted(places, key=lambda place: order.get(given[place].keys[0], -1))
        for ordered in (places, as_written, _by_kind(places, given)):
            ways += _in_order(len(left), ordered, lambda port, place: given[place].fits(ports[left[port]]))
        if ways:
            break
    return [named | dict(zip(left, way, strict=True)) for way in dict.fromkeys(ways)]


def forced_inputs(ports: Mapping[str, Fact], given: Sequence[Leaf]) -> dict[str, int] | None:
    """Where nothing fits: the only way that the names and the count leave, so that an error can name the misfit."""
    named = _by_name(list(ports), given)
    left = [port for port in ports if port not in named]
    free = [place for place, leaf in enumerate(given) if leaf.is_tensor and place not in named.values()]
    return named | dict(zip(left, free, strict=False)) if len(left) == len(free) else None


def match_outputs(results: Mapping[str, Any], returned: Sequence[Leaf]) -> dict[str, int]:
    """The export's outputs, to their places among what the module `returned`.

    Only where one side has more do shapes and numbers choose, and order is kept even then.
    """
    named = _by_name(list(results), returned)
    left = [name for name in results if name not in named]
    free = [place for place in range(len(returned)) if place not in named.values()]
    tensors = [place for place in free if returned[place].is_tensor]

    def likeness(name: str, place: int) -> float:
        want, got = returned[place].item, results[name]
        if getattr(want, "shape", ()) != getattr(got, "shape", None):
            return 0
        return 2 - min(error_between(np.asarray(want), got).relative, 1)

    for places in (free, tensors, [place for place in tensors if not returned[place].is_state]):
        if len(places) == len(left):
            if (regrouped := _by_kind(places, returned)) != places:
                places = max(places, regrouped, key=lambda order: sum(map(likeness, left, order)))
            return named | dict(zip(left, places, strict=True))
    pairs = _aligned(len(left), len(free), lambda row, column: likeness(left[row], free[column]))
    return named | {left[row]: free[column] for row, column in pairs}


def _by_kind(places: list[int], given: Sequence[Leaf]) -> list[int]:
    """A cache is exported layer by layer, or else with all its keys before its values, as here."""
    held = [place for place in places if given[place].is_state]
    kinds = list(dict.fromkeys(given[place].keys[-1] for place in held))
    regrouped = iter(sorted(held, key=lambda place: kinds.index(given[place].keys[-1])))
    return [next(regrouped) if given[place].is_state else place for place in places]


def _by_name(ports: Sequence[str], given: Sequence[Leaf]) -> dict[str, int]:
    found: dict[str, int] = {}
    stems = [without_number(port) for port in ports]
    for in_full in (True, False):
        for port, stem in zip(ports, stems, strict=True):
            places = [place for place, leaf in enumerate(given) if leaf.is_called(port, in_full=in_full)]
            # Of `input.1` and `input.5`, either may be `input`.
            is_clear = len(places) == 1 and (stems.count(stem) == 1 or given[places[0]].name == port)
            if is_clear and port not in found and places[0] not in found.values():
                found[port] = places[0]
    return found


def _in_order(count: int, places: Sequence[int], fits: Callable[[int, int], bool]) -> list[tuple[int, ...]]:
    """The first few choices of `count` places, each of which fits its turn."""
    tries = iter(range(_MAX_TRIES))

    def extend(chosen: tuple[int, ...], start: int) -> Iterator[tuple[int, ...]]:
        if len(chosen) == count:
            yield chosen
            return
        for at, _ in zip(range(start, len(places) - count + len(chosen) + 1), tries, strict=False):
            if fits(len(chosen), places[at]):
                yield from extend((*chosen, places[at]), at + 1)

    return list(islice(extend((), 0), _MAX_WAYS))


def _aligned(rows: int, columns: int, likeness: Callable[[int, int], float]) -> list[tuple[int, int]]:
    """The pairs that keep both orders and are most alike in sum."""
    best: list[tuple[float, list[tuple[int, int]]]] = [(0, [])] * (columns + 1)
    for row in range(rows):
        above, best = best, best[:1]
        for column in range(columns):
            score, pairs = above[column]
            paired = (score + likeness(row, column), [*pairs, (row, column)])
            best.append(max(best[-1], above[column + 1], paired, key=lambda option: option[0]))
    return best[-1][1]
