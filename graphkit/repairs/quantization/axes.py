"""Scales and zero points that do not line up with the axis that the node names."""

from collections.abc import Iterator
from functools import partial

from graphkit.infer.analysis import Analysis
from graphkit.ir import Node, Shape
from graphkit.ir.dims import product
from graphkit.repairs.queries import numbers_differ
from graphkit.rewrite.finding import Finding, finding
from graphkit.rewrite.offers import offer
from graphkit.rewrite.registry import code, define_pass, node_check
from graphkit.rewrite.rewriter import Rewriter, operand

QUANTIZATION_AXIS = code("quantization-axis", "A quantisation's scales or zero points do not line up with its axis.")
ALIGN_SCALES = define_pass("align_quantization_axis", "Sets a quantisation's axis to the only one its scales fit.")
SCALES_TO_FILTERS = define_pass(
    "quantization_axis_to_filters",
    "Applies the quantisation scales of square weights along their output channels. The results change.",
    safe=False,
)

_FIRST_OPSET_WITH_AXIS = 13


@node_check("QuantizeLinear", "DequantizeLinear")
def quantization_axis(node: Node, analysis: Analysis) -> Iterator[Finding]:
    facts, axis, block = analysis.inputs(node), node.attr("axis", 1), node.attr("block_size", 0)
    if len(facts) < 2 or any(one.ref for one in node.attributes) or not isinstance(axis, int):
        return
    data, scale = facts[0].shape, facts[1].shape
    if not data or not scale or scale == (1,) or not isinstance(block, int) or block < 0:
        return
    if not all(isinstance(size, int) for size in scale):
        return
    fitting = [place for place in range(len(data)) if _fits(data, scale, place, block)]
    if axis not in (*fitting, *(place - len(data) for place in fitting)) or (len(scale) > 1 and not block):
        yield _misaligned(node, analysis, _meant_axis(node, analysis, data, fitting))
    elif not block:
        yield from _aligned_faults(node, analysis, axis, fitting)


def _meant_axis(node: Node, analysis: Analysis, data: Shape, fitting: list[int]) -> int | None:
    """An open size may happen to fit, but one that is known to is what the scales were made for."""
    sure = [place for place in fitting if isinstance(data[place], int)] or fitting
    usual = _axis_of_filters(node, analysis, len(data))
    return sure[0] if len(sure) == 1 else usual if usual in sure else None


def _aligned_faults(node: Node, analysis: Analysis, axis: int, fitting: list[int]) -> Iterator[Finding]:
    """What may still be wrong where the scales fit the node's axis."""
    data, scale, *zero_point = analysis.inputs(node)
    usual = _axis_of_filters(node, analysis, data.rank or 0)
    if zero_point and zero_point[0].shape in ((), (1,)):
        message = f"{node.label} has {product(scale.shape or ())} scales and one zero point, and needs as many of each"
        found, remedy = finding(QUANTIZATION_AXIS, message, node), f"repeated the zero point of {node.label}"
        yield offer(found.superseding(), analysis, node, ALIGN_SCALES, partial(_with_axis, axis), remedy)
    elif usual in fitting and usual != axis and node.attribute("axis") is None:
        message = (
            f"{node.label} names no axis and so scales along axis 1, though the output channels of these weights are "
            f"axis {usual}, which has the same size"
        )
        found, remedy = finding(QUANTIZATION_AXIS, message, node, severity="warning"), f"gave {node.label} axis={usual}"
        yield offer(found, analysis, node, SCALES_TO_FILTERS, partial(_with_axis, usual), remedy)


def _fits(data: Shape, scale: Shape, axis: int, block: int) -> bool:
    """A scale of higher rank without blocks is read as NumPy would broadcast it."""
    size, needed = data[axis], list(data)
    if block:
        needed[axis] = -(-size // block) if isinstance(size, int) else None
    elif len(scale) == 1:
        needed = [size]
    else:
        needed = [size if place == axis else 1 for place in range(len(data))]
        scale = (*[1] * (len(data) - len(scale)), *scale)
    return not numbers_differ(tuple(needed), scale)


def _misaligned(node: Node, analysis: Analysis, meant: int | None) -> Finding:
    data, scale = analysis.inputs(node)[:2]
    axis = f"axis {node.attr('axis')}" if node.attribute("axis") else "axis 1, the default"
    blocks = f" in blocks of {node.attr('block_size')}" if node.attr("block_size") else ""
    message = f"the scales of {node.label} ({scale}) do not fit {data}{blocks} along {axis}"
    if meant is None:
        return finding(QUANTIZATION_AXIS, message, node, values=node.inputs[1:2]).superseding()
    found = finding(QUANTIZATION_AXIS, f"{message}; they are for axis {meant}", node, values=node.inputs[1:2])
    remedy = f"lined the scales of {node.label} up with axis {meant}"
    return offer(found.superseding(), analysis, node, ALIGN_SCALES, partial(_with_axis, meant), remedy)


def _axis_of_filters(node: Node, analysis: Analysis, rank: int) -> int | None:
    """Weights are quantised for each output channel, whose axis their consumers tell."""
    axes: set[int | None] = set()
    for value in filter(None, analysis.wiring.writes[node]):
        for consumer in value.consumers:
            if consumer.op == "DequantizeLinear" and node.op == "QuantizeLinear":
                axes.add(_axis_of_filters(consumer, analysis, rank))
                continue
            by_op = {"Conv": 0, "ConvTranspose": 1, "MatMul": rank - 1, "Gemm": 0 if consumer.attr("transB") else 1}
            axes.add(by_op.get(consumer.op) if operand(consumer, 1) == value.name else None)
    return axes.pop() if len(axes) == 1 else None


def _with_axis(axis: int, node: Node, rewriter: Rewriter) -> Node:
    rewriter.step_opset = max(rewriter.step_opset, _FIRST_OPSET_WITH_AXIS)
    if not node.attr("block_size"):
        count = max(size for size in rewriter[node.inputs[1]].shape or () if isinstance(size, int))
        for position, name in enumerate(node.inputs[1:3], 1):
            if name and rewriter[name].shape != (count,):
                node = node.with_input(position, _as_vector(rewriter, name, count))
    return node.with_attrs(axis=axis)


def _as_vector(rewriter: Rewriter, name: str, count: int) -> str:
    known = rewriter.small_constant(name)
    if known is not None and known.size in (1, count):
        return rewriter.add_constant(known.ravel().repeat(count // known.size), known.dtype.name, "per_axis")
    return rewriter.op("Expand", rewriter.op("Reshape", name, rewriter.add_ints([-1])), rewriter.add_ints([count]))
