"""The pass that makes a graph smaller and easier to read, by the rules in `rules/`."""

from collections.abc import Iterator, Sequence

from graphkit.infer.analysis import Analysis
from graphkit.ir import Document
from graphkit.rewrite.registry import define_pass


def simplify(analysis: Analysis, skip: Sequence[str] = ()) -> Iterator[Document | str]:
    from graphkit.repairs.simplify.driver import simplified

    return simplified(analysis, skip)


define_pass(
    "simplify",
    "Folds constants and shape computations, removes no-ops and repeated work, and merges and fuses operators. "
    "`skip` names rules to leave out.",
    run=simplify,
    safe=False,
    repeats=False,
)
