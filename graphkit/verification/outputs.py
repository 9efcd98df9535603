"""Which output of the second model is compared with which value of the first."""

from collections.abc import Iterable, Iterator

from graphkit.diff.matching import Matching
from graphkit.infer.analysis import Analysis
from graphkit.ir import Value
from graphkit.messages import listed
from graphkit.runtime.tolerance import Closeness
from graphkit.verification.dataflow import Dataflow
from graphkit.verification.ports import PortPairs, inner_values
from graphkit.verification.result import OutputResult


class OutputPairs:
    """`pairs` holds each value of the first model that is compared, with the second's output in its place.

    If the second model is a part of the first, those values include inner ones, and the outputs that it is `missing`
    are not lost but left out. `unmatched` are its outputs that stand for nothing in the first.
    """

    def __init__(self, matching: Matching, after: Analysis, is_cut: bool = False) -> None:
        olds, news = matching.before.main.results, matching.after.main.results
        self._places = places = PortPairs(matching.before.document.graph.outputs, after.document.graph.outputs)
        found = inner_values(matching, news, places.right()) if places.left() else {}
        behind = {new: value for new, value in found.items() if value not in olds}
        places.finish([matching.values.get(old) for old in olds], news, behind)
        self.missing = [olds[old] for old in places.left()]
        self.is_edit = matching.one_is_an_edit
        may_be_part = bool(self.missing and (self.is_edit or is_cut or behind))
        self.is_part = may_be_part and not _leaves_dead(after, map(matching.values.get, self.missing))
        inner = behind if self.is_part else {}
        self.pairs = [(olds[old], news[places[old]]) for old in sorted(places)]
        self.pairs += [(value, news[new]) for new, value in inner.items()]
        self.unmatched = [news[new] for new in places.right() if new not in inner]
        self._shared_names = {value.name for value in olds} & {value.name for value in news}

    def unpaired(self) -> Iterator[OutputResult]:
        """A row for each output that counts against "same" because only one model has it."""
        if not (self.is_part and self.is_edit):
            absent = Closeness(
                "not compared" if self.is_part else "different", note="the second model has no such output"
            )
            yield from (OutputResult.of(value.name, absent) for value in self.missing)
        if self.is_part:
            foreign = Closeness("not compared", note="the first model has no such value")
            yield from (OutputResult.of(value.name, foreign) for value in self.unmatched)

    def caveats(self) -> Iterator[str]:
        is_shifted = not self.missing and any(old != new for old, new in self._places.items())
        yield from self._places.caveats("output", self._shared_names, is_shifted=is_shifted)
        if self.is_part and self.is_edit:
            yield f"the second model is a part of the first, without {_names(self.missing)}"
        if self.unmatched and not self.is_part:
            yield f"only the second model has the output {_names(self.unmatched)}, so nothing checked it"


def _leaves_dead(after: Analysis, former_outputs: Iterable[Value | None]) -> bool:
    """Cutting a part out leaves nothing dead behind; losing an output does."""
    live = Dataflow(after).upstream(after.wiring.main.results).values
    return any(value and value.producer and value not in live for value in former_outputs)


def _names(values: list[Value]) -> str:
    return listed(repr(value.name) for value in values)
