"""Reaching the subgraphs of a model. A runtime may be wrong in any of them, though nothing was changed there."""

from collections.abc import Iterator

from graphkit.ir import Node
from graphkit.messages import listed
from graphkit.runtime.base import Feeds
from graphkit.verification.candidate_inputs import Candidates
from graphkit.verification.changes import Changes
from graphkit.verification.coverage import Coverage
from graphkit.verification.evidence import Evidence
from graphkit.verification.input_search import InputSearch


class _Subgraphs(Changes):
    def is_changed(self, node: Node) -> bool:
        return self.wiring.scope_of[node].owner is not None and node.op != "Identity" and not node.constant


def reach_subgraphs(evidence: Evidence, candidates: Candidates, bases: list[Feeds]) -> Iterator[str]:
    """Adds trials, and gives a caveat for what none of them reached."""
    pair = evidence.pair
    if not pair.new.analysis.wiring.children:
        return
    coverage = Coverage(_Subgraphs(pair, is_first=False), [])
    search = InputSearch(pair, [coverage], candidates)
    further = search.record(evidence.trials)
    if bases:
        evidence.trials += search.search([*bases, *further, *bases])
    search.record(evidence.trials, empty=True)
    if not evidence.is_settled and (unreached := listed(dict.fromkeys(coverage.unreached_branches()), "or", 3)):
        yield f"no input reached {unreached}, so the runtimes were not compared there"
