"""Sizes that are declared open, and that the graph runs at only in part."""

from collections.abc import Iterator
from itertools import islice

from graphkit.infer.analysis import Analysis
from graphkit.infer.declarations import SIZE_REFUSED
from graphkit.infer.requirements import Requirement, requirements
from graphkit.ir import Expr
from graphkit.rewrite.finding import Finding, finding
from graphkit.rewrite.registry import code, document_check

SIZE_REQUIREMENT = code(
    "size-requirement", "The model runs only where the sizes of its inputs meet a condition.", generic=True
)
SIZE_NOT_OPEN = code(
    "size-not-open", "A size is declared open, but the model runs at only one value of it, or at none.", generic=True
)
code(SIZE_REFUSED, "The sizes that were set break a condition of the model; the nearest that work are named.")


@document_check
def size_requirements(analysis: Analysis) -> Iterator[Finding]:
    found = requirements(analysis)
    pinned: set[str] = set()
    for one in found.conditions:
        inputs = [analysis.origins[name].value for name in sorted(one.names & analysis.origins.keys())]
        if not one.names and not one.when:
            yield finding(SIZE_NOT_OPEN, one.message, *one.nodes, severity="warning")
        elif only := _only_value(analysis, one):
            ((name, failing),) = one.failing.items()
            message = (
                f"{name!r} is declared open, but the model runs only at {only}, and fails at {failing}. {one.message}"
            )
            if name not in pinned:
                yield finding(SIZE_NOT_OPEN, message, *one.nodes, values=inputs, severity="warning")
            pinned.add(name)
        else:
            needed = f"needs {one.condition}" if one.names else "fails"
            message = f"{f'where {one.when}, ' if one.when else ''}the model {needed}. {one.message}"
            yield finding(SIZE_REQUIREMENT, message, *one.nodes, values=inputs, severity="note")


def _only_value(analysis: Analysis, one: Requirement) -> str:
    """A size of 1 beside one other fits only by broadcasting, so it does not make the size open."""
    if one.when or len(one.failing) != 1 or _declares_formula(analysis):
        return ""
    (name,) = one.failing
    match list(islice(requirements(analysis).domain(name), 3)):
        case [only]:
            return f"{name} = {only}"
        case [1, only] if only > 2:
            return f"{name} = {only} (and at 1)"
    return ""


def _declares_formula(analysis: Analysis) -> bool:
    """Exporters declare `past + 1` for what may be any size, and no runtime holds them to it."""
    sizes = (size for value in analysis.wiring.main.inputs for size in analysis.fact(value).shape or ())
    return any(isinstance(size, Expr) and not size.atom for size in sizes)
