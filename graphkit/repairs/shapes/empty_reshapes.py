"""A Reshape that goes wrong when a selection, such as the boxes that a detector keeps, is empty."""

from collections.abc import Iterator
from functools import partial

from graphkit.infer.analysis import Analysis, per_analysis
from graphkit.ir import Dim, Expr, Node, Patch, Shape
from graphkit.ir.dims import lowest
from graphkit.ir.expr import exact_quotient
from graphkit.rewrite.finding import Finding, finding
from graphkit.rewrite.offers import offer
from graphkit.rewrite.opsets.empty_axes import is_multiple
from graphkit.rewrite.registry import code, define_pass, node_check
from graphkit.rewrite.rewriter import Refusal, Rewriter

EMPTY_RESHAPE = code("reshape-of-nothing", "A Reshape fails, or gives another shape, when a selection is empty.")
STATE_SIZES = define_pass(
    "reshape_empty_selections", "States every size of a Reshape that fails when a NonZero or the like selects nothing."
)
KEEP_EMPTY_AXIS = define_pass(
    "keep_empty_axes",
    "Makes a Reshape keep the empty axis when a NonZero or the like selects nothing. The shape of that result changes.",
    safe=False,
)

_SELECTIONS = frozenset({"Compress", "NonMaxSuppression", "NonZero"})


@per_analysis
def _counts(analysis: Analysis) -> dict[str, Node]:
    """The symbols that count what a node selects. Other open sizes are seldom 0, and would flag most models."""
    origins = analysis.origins.items()
    return {name: origin.node for name, origin in origins if origin.node and origin.node.op in _SELECTIONS}


def _selection(size: Dim, analysis: Analysis) -> Node | None:
    if not isinstance(size, Expr) or lowest(size) > 0:
        return None
    counts = _counts(analysis)
    return next((counts[name] for name in sorted(size.names) if name in counts), None)


@node_check("Reshape")
def reshape_of_nothing(node: Node, analysis: Analysis) -> Iterator[Finding]:
    if not _counts(analysis) or len(node.inputs) != 2 or len(node.outputs) != 1 or node.attr("allowzero"):
        return
    (data, target), after = analysis.inputs(node), analysis.outputs(node)[0].shape
    if data.shape is not None and target.items is not None and after is not None and len(after) == len(target.items):
        yield from _empty_selection(node, analysis, data.shape, target.items, after)


def _empty_selection(node: Node, analysis: Analysis, before: Shape, wanted: Shape, after: Shape) -> Iterator[Finding]:
    empty = {axis: by for axis, size in enumerate(after) if wanted[axis] != -1 and (by := _selection(size, analysis))}
    # A computed size that comes to 0 is read as "keep the input's size".
    misread = [axis for axis in empty if axis >= len(before) or not is_multiple(before[axis], after[axis])]
    if not misread and not (empty and -1 in wanted):
        return
    still_runs = -1 in wanted and misread == list(empty) and max(misread) < len(before)
    problem = "reads a size of 0 as 'keep the input's size'" if misread else "cannot work out its size of -1"
    message = f"when {empty[min(empty)].label} selects nothing, {node.label} {problem}"
    found = finding(EMPTY_RESHAPE, message, node, values=node.inputs[1:], severity="warning")
    name, rule = KEEP_EMPTY_AXIS if still_runs else STATE_SIZES, partial(_with_every_size, after, bool(misread))
    yield offer(found, analysis, node, name, rule, f"made {node.label} take an empty input")


def _with_every_size(after: Shape, is_misread: bool, node: Node, rewriter: Rewriter) -> Node:
    data, target = node.inputs
    wanted = rewriter[target].items or ()
    # A size that is computed in place of -1 may come to 0 as well.
    needs_allowzero = is_misread or any(
        size == -1 and not isinstance(result, int) for size, result in zip(wanted, after, strict=True)
    )
    stated = []
    for axis, size in enumerate(wanted):
        if size == -1:
            stated.append(_computed(rewriter, data, after[axis]))
        elif size == 0 and needs_allowzero:
            stated.append(rewriter.size(data, axis, "place"))
        elif isinstance(size, int):
            stated.append(rewriter.add_ints([size], "size"))
        else:
            stated.append(rewriter.op("Gather", target, rewriter.add_ints([axis], "place")))
    whole = rewriter.op("Concat", *stated, axis=0)
    known = rewriter.small_constant(whole)
    node = node.with_input(1, whole if known is None else rewriter.add_ints(known, role="shape"))
    if not needs_allowzero:
        return node
    rewriter.step_opset = max(rewriter.step_opset, 14)
    return node.with_attrs(allowzero=1)


def _computed(rewriter: Rewriter, data: str, size: Dim) -> str:
    """`size` as a number times some sizes of `data`."""
    factors = []
    for axis, own in enumerate(rewriter[data].shape or ()):
        if isinstance(size, Expr) and isinstance(own, Expr) and (rest := exact_quotient(size, own)) is not None:
            size = rest
            factors.append(rewriter.size(data, axis, "place"))
    if not isinstance(size, int):
        raise Refusal("the size that -1 stands for is unknown")
    result = rewriter.add_ints([size], role="size")
    for factor in factors:
        result = rewriter.op("Mul", result, factor)
    return result


def drop_allowzero(analysis: Analysis) -> Iterator[Patch]:
    for node in analysis.wiring.nodes():
        if node.op == "Reshape" and not node.domain and node.attribute("allowzero"):
            yield Patch.replace(node, node.with_attrs(allowzero=None))


define_pass(
    "drop_allowzero",
    "Removes allowzero, so that a Reshape stays one node below opset 14. It can then not be asked for an empty axis.",
    run=drop_allowzero,
    safe=False,
)
