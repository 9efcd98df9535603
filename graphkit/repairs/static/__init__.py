"""The pass that turns what inference knows into constants."""

from collections.abc import Iterator

from graphkit.infer.analysis import Analysis
from graphkit.infer.what_if import allowing_empty_axes
from graphkit.ir import Patch
from graphkit.repairs.shapes.declared_shapes import declarations
from graphkit.repairs.static.assumed_sizes import note_assumed_sizes
from graphkit.repairs.static.branches import inline_taken_branches
from graphkit.repairs.static.folding import fold_shapes
from graphkit.repairs.static.pooling import drop_idle_ceil_modes
from graphkit.repairs.static.unproven_values import unproven_values
from graphkit.rewrite.registry import define_pass


def dynamic_to_static(analysis: Analysis) -> Iterator[Patch]:
    given, analysis = analysis, allowing_empty_axes(analysis)
    unproven = unproven_values(analysis) | unproven_values(given)
    # Branches go first, as the sizes in one that is never taken mean nothing. The runner repeats until all is done.
    steps = inline_taken_branches, fold_shapes, drop_idle_ceil_modes
    if replacements := next(filter(None, (step(analysis, unproven) for step in steps)), None):
        yield Patch.replace_all(replacements) + note_assumed_sizes(analysis, replacements)
        return
    for declaration in declarations(analysis):
        claimed, known = declaration.shape, analysis.fact(declaration.value).shape
        if declaration.role == "inputs" or declaration.value in unproven or known is None or len(known) != len(claimed):
            continue
        pairs = zip(claimed, known, strict=True)
        shape = tuple(new if isinstance(new, int) and not isinstance(old, int) else old for old, new in pairs)
        if shape != claimed:
            yield declaration.with_shape(shape)


define_pass(
    "dynamic_to_static",
    "Folds shape computations into constant operands, and replaces each If whose condition is known by its branch.",
    run=dynamic_to_static,
    safe=False,
)
