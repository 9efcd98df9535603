"""One set of inputs for a run: the user's, with the others seeded."""

from collections.abc import Iterator, Mapping
from numbers import Integral, Real
from typing import Any

from graphkit.errors import GraphkitError
from graphkit.infer.analysis import Analysis
from graphkit.ir.lookup import not_found
from graphkit.runtime.base import Feeds
from graphkit.runtime.inputs import Seeder
from graphkit.runtime.user_arrays import as_input, by_name, read_sets


def candidate_feeds(analysis: Analysis, given: Feeds, seed: int, sizes: Mapping[str, int] | None) -> Iterator[Feeds]:
    """The sets that `verify` would try, to take in turn until the model runs on one. For an ONNX graph."""
    if not isinstance(seed, Integral) or seed < 0:
        raise GraphkitError(f"seed= takes a whole number that is not negative, not {seed!r}")
    seeder = Seeder(analysis, given, {} if sizes is None else sizes, {})
    for name, number in seeder.sizes_of(given).items():
        if sizes and sizes.get(name, number) != number:
            raise GraphkitError(f"sizes= makes {name!r} {sizes[name]}, but it is {number} in the inputs given")
    for trials in seeder.rounds(int(seed)):
        yield from trials


def given_inputs(analysis: Analysis, inputs: Any) -> dict[str, Any]:
    given, *others = given_sets(analysis, inputs)
    if others:
        raise GraphkitError(f"a run takes one set of inputs, and inputs= holds {len(others) + 1}")
    return given


def given_sets(analysis: Analysis, inputs: Any) -> list[dict[str, Any]]:
    """A set is a mapping by name, a list in order, the one array, or a file of them; it may leave inputs out."""
    ports = {value.name: value for value in analysis.wiring.main.inputs}
    required = [name for name, value in ports.items() if value.tensor is None]

    def read(items: Any) -> dict[str, Any]:
        given = by_name(items, required, "inputs")
        for name in given.keys() - ports.keys():
            raise not_found("input", name, ports, required)
        return {name: as_input(item, analysis.fact(ports[name]), name) for name, item in given.items()}

    return read_sets(inputs, analysis, read)


def check_timeout(timeout: object) -> None:
    if timeout is not None and not (isinstance(timeout, Real) and float(timeout) > 0):
        raise GraphkitError(f"timeout= takes a number of seconds above 0, or None, not {timeout!r}")
