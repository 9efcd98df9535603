"""A node that needs more elements than a search in the data may find."""

from collections.abc import Iterator

from graphkit.infer.analysis import Analysis
from graphkit.infer.requirements.comparisons import Comparison, is_too_large, solutions
from graphkit.rewrite.finding import Finding, finding
from graphkit.rewrite.registry import code, document_check

TOO_FEW = code("too-few-found", "A node needs a least number of elements, and the data decides how many it gets.")

_SEARCHES = ("Compress", "NonZero", "NonMaxSuppression", "Unique")


@document_check
def too_few_found(analysis: Analysis) -> Iterator[Finding]:
    """One for each search. What fails only on nothing at all is left to the checks of empty values, but for TopK."""
    reported = set()
    for demand in analysis.demands:
        if demand.kind != "need" or len(demand.cases) != 1 or demand.when:
            continue
        left, relation, right = demand.cases[0]
        if (
            relation != ">="
            or left is None
            or right is None
            or len((case := Comparison(left, relation, right)).names) != 1
        ):
            continue
        origin = analysis.origins.get(min(case.names))
        if origin is None or (search := origin.node) is None or search.op not in _SEARCHES or search in reported:
            continue
        least = 1 if search.op == "Unique" or demand.node.op != "TopK" else 0
        if not is_too_large(case) and (sizes := solutions(case)) and sizes.first > least:
            reported.add(search)
            message = f"{demand.node.label} fails on data in which {search.label} finds fewer than {sizes.first}"
            yield finding(TOO_FEW, message, demand.node, search, severity="note")
