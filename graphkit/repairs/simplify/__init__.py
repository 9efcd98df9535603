"""The pass that makes a graph smaller and easier to read, by the rules in `rules/`."""

from collections.abc import Iterator, Sequence

from graphkit.ir import Document
from graphkit.rewrite.registry import define_pass


def simplify(document: Document, skip: Sequence[str] = ()) -> Iterator[Document | str]:
    from graphkit.repairs.simplify.driver import simplified

    result, lines = simplified(document, skip)
    return iter([result, *lines])


define_pass(
    "simplify",
    "Folds constants and shape computations, removes no-ops and repeated work, and merges and fuses operators. "
    "The option skip names rules to leave out.",
    run=simplify,
    safe=False,
    repeats=False,
    infers=True,
)
