"""The module's runs: on the user's inputs, with those that are left out seeded."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

from graphkit.errors import GraphkitError
from graphkit.infer.analysis import Analysis
from graphkit.messages import listed
from graphkit.pytorch.calls import Call, Interface
from graphkit.pytorch.judge import Judge, ModuleFailed, Outcome
from graphkit.runtime.base import Feeds
from graphkit.runtime.inputs import Seeder
from graphkit.runtime.user_arrays import as_input
from graphkit.verification.result import NotCompared


def outcomes_of(
    judge: Judge, interface: Interface, export: Analysis, inputs: Any, seed: int, sizes: Mapping[str, int]
) -> list[Outcome]:
    """For the first reading of the inputs that the module takes. Raises NotCompared if it takes none."""
    failures = []
    for calls in [[Call()]] if inputs is None else interface.readings(inputs):
        found: list[Outcome] = []
        try:
            for call in calls:
                is_open = inputs is None or interface.left_out(call)
                found += (
                    _Seeding(judge, interface, export, call, sizes).outcomes(seed) if is_open else [judge.run(call)]
                )
        except ModuleFailed as error:
            given = listed(repr(leaf.name) for leaf in interface.leaves(call) if not leaf.is_default)
            which = f"input set {len(found)}" if len(calls) > 1 else given or "seeded inputs"
            failures.append(f"the module cannot be run on {which}, so there is nothing to compare with ({error})")
        else:
            return found
    raise NotCompared(failures[0] + "; give inputs=" * (inputs is None))


class _Seeding:
    def __init__(
        self, judge: Judge, interface: Interface, export: Analysis, call: Call, sizes: Mapping[str, int]
    ) -> None:
        self._judge, self._interface, self._call = judge, interface, call
        ports = interface.ports.items()
        given = {name: as_input(call.kwargs[name], fact, name) for name, fact in ports if name in call.kwargs}
        self._seeder = Seeder(export, given, sizes, {})

    def outcomes(self, seed: int) -> list[Outcome]:
        """Of the first round of sizes that the module takes."""
        failures = []
        for sets in self._rounds(seed):
            try:
                return [*map(self._run, sets), *self._at_other_sizes(sets, seed)]
            except ModuleFailed as error:
                failures.append(error)
        raise failures[0]

    def _rounds(self, seed: int) -> Iterator[list[Feeds]]:
        try:
            yield from self._seeder.rounds(seed)
        except GraphkitError as error:
            raise NotCompared(f"{error}; give inputs=") from error

    def _at_other_sizes(self, sets: list[Feeds], seed: int) -> Iterator[Outcome]:
        """Seeding fits the sizes to the export, which would hide one that is declared free and was traced as fixed."""
        seen = [self._seeder.sizes_of(feeds) for feeds in sets]
        for name in self._seeder.free_sizes:
            if len(numbers := {sizes[name] for sizes in seen if name in sizes}) == 1:
                with suppress(GraphkitError):  # The module need not take it.
                    yield self._run(self._seeder.trials(seed, {name: 2 * numbers.pop()}, sets[0])[0])

    def _run(self, feeds: Feeds) -> Outcome:
        given = self._call.kwargs
        call = replace(self._call, kwargs={**feeds, **given}) if given else self._interface.from_feeds(feeds)
        if call is None:
            names = listed(map(repr, self._interface.ports)) or "none"
            raise NotCompared(f"the export's inputs ({names}) do not tell how to call the module; give inputs=")
        return self._judge.run(call)
