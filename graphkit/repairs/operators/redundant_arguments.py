"""One thing said in two ways, where ONNX allows only one of them.

If the two agree, one is dropped. If they may not, which was meant is the user's choice, so that repair is opt-in.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from fractions import Fraction
from functools import partial
from typing import Any

from graphkit.infer import constant_of
from graphkit.infer.analysis import Analysis
from graphkit.ir import Dim, Fact, Node, dtypes
from graphkit.ir.dims import mul
from graphkit.ops.traits import CONVOLUTIONS
from graphkit.repairs.queries import only_consumer, same_pads
from graphkit.rewrite.finding import Finding, finding
from graphkit.rewrite.offers import offer
from graphkit.rewrite.opsets.conversion import opset_at
from graphkit.rewrite.registry import code, define_pass, node_check
from graphkit.rewrite.rewriter import Rewriter, operand, setting
from graphkit.runtime import optimizer_faults

SAID_TWICE = code("redundant-arguments", "A node says one thing in two ways, such as Resize by scales and by sizes.")
DROP_REDUNDANT = define_pass("drop_redundant_arguments", "Drops one of two arguments of a node that say the same.")
DROP_CONFLICTING = define_pass(
    "drop_conflicting_arguments",
    "Drops one of two arguments that may disagree; a Resize's sizes, a Conv's auto_pad or a zero point's dtype stays.",
    safe=False,
)

_MAX_DENOMINATOR = 4096


def _without_input(position: int, node: Node, rewriter: Rewriter) -> Node:
    rewriter.step_opset = max(rewriter.step_opset, 13)  # Resize lets its scales be left out only from there.
    return replace(node, inputs=node.inputs[:-1]) if position == len(node.inputs) - 1 else node.with_input(position, "")


@node_check("Split")
def sizes_and_count(node: Node, analysis: Analysis) -> Iterator[Finding]:
    if not operand(node, 1) or node.attribute("num_outputs") is None or opset_at(analysis, node) < 18:
        return
    message = f"{node.label} has both the sizes {node.inputs[1]!r} and num_outputs, and ONNX allows only one"
    found, shape = finding(SAID_TWICE, message, node), analysis.inputs(node)[1].shape
    if shape == (0,):
        remedy = f"removed the empty sizes of {node.label}"
        yield offer(found.superseding(), analysis, node, DROP_REDUNDANT, partial(_without_input, 1), remedy)
    elif len(node.outputs) in (node.attr("num_outputs"), *(shape or ())):
        remedy = f"removed num_outputs from {node.label}"
        yield offer(found, analysis, node, DROP_REDUNDANT, setting(num_outputs=None), remedy)
    else:
        yield found


@node_check("Resize")
def scales_and_sizes(node: Node, analysis: Analysis) -> Iterator[Finding]:
    if len(node.inputs) != 4 or not all(node.inputs[2:]) or opset_at(analysis, node) < 11:
        return
    data, _, scales, sizes = analysis.inputs(node)
    if not scales.shape or not isinstance(scales.shape[0], int) or not scales.shape[0]:
        return  # Empty scales count as left out.
    message = f"{node.label} has both scales and sizes, and ONNX allows only one"
    spare = "sizes" if sizes.shape == (0,) else _spare_of_resize(node, data, scales, sizes)
    if spare is None:
        message += "; they may not say the same"
    found = finding(SAID_TWICE, message, node, values=node.inputs[2:]).superseding()
    rule = partial(_without_input, 3 if spare == "sizes" else 2)
    remedy = f"removed the {spare or 'scales'} of {node.label}"
    yield offer(found, analysis, node, DROP_REDUNDANT if spare else DROP_CONFLICTING, rule, remedy)


def _spare_of_resize(node: Node, data: Fact, scales: Fact, sizes: Fact) -> str | None:
    """Which of the two can go. Sizes that are the rounded products are not enough: the samples would lie elsewhere."""
    if data.shape is None or scales.items is None or sizes.items is None:
        return None
    rank, axes = len(data.shape), node.attr("axes", range(len(data.shape)))
    if not isinstance(axes, tuple | range) or not all(axis in range(-rank, rank) for axis in axes):
        return None
    if not len(axes) == len(scales.items) == len(sizes.items):
        return None
    spares = set(map(_spare_of_axis, (data.shape[int(axis)] for axis in axes), scales.items, sizes.items))
    if None in spares:
        return None
    return "sizes" if "sizes" in spares else "scales"


def _spare_of_axis(before: Dim, scale: Any, after: Dim) -> str | None:
    """Where the input's size is open, a fixed size states one case of what the scale says for all."""
    if not isinstance(scale, int | float) or not 0 < scale < math.inf or after is None:
        return None
    ratio = Fraction(scale).limit_denominator(_MAX_DENOMINATOR)
    if not math.isclose(ratio, scale, rel_tol=1e-6):
        return None
    if before is not None and mul(before, ratio.numerator) == mul(after, ratio.denominator):
        return "scales"
    return "sizes" if not isinstance(before, int) and isinstance(after, int) and after % ratio == 0 else None


@node_check(*CONVOLUTIONS)
def pads_and_auto_pad(node: Node, analysis: Analysis) -> Iterator[Finding]:
    pads, mode = node.attribute("pads"), node.attr("auto_pad")
    if pads is None or pads.kind != "ints" or not pads.value or mode not in ("VALID", "SAME_UPPER", "SAME_LOWER"):
        return
    agree = not any(pads.value) if mode == "VALID" else list(pads.value) == _implied_pads(node, analysis)
    message = f"{node.label} has both auto_pad={mode!r} and pads={list(pads.value)}, and ONNX allows only one"
    found = finding(SAID_TWICE, message if agree else f"{message}; they may not say the same", node).superseding()
    name = DROP_REDUNDANT if agree else DROP_CONFLICTING
    yield offer(found, analysis, node, name, setting(pads=None), f"removed the pads of {node.label}")


def _implied_pads(node: Node, analysis: Analysis) -> list[int] | None:
    """The pads that auto_pad=SAME stands for, if they are known."""
    facts, place = analysis.inputs(node), 3 if node.op == "QLinearConv" else 1
    if node.op == "ConvTranspose" or len(facts) <= place or not facts[0].shape:
        return None
    sizes = [size or None for size in facts[0].shape[2:]]
    kernel: tuple[Any, ...] = (facts[place].shape or ())[2:]
    strides, dilations = (node.attr(name, (1,) * len(sizes)) for name in ("strides", "dilations"))
    if not all(isinstance(listed, tuple) and len(listed) == len(sizes) for listed in (kernel, strides, dilations)):
        return None
    if not all(isinstance(number, int) and number > 0 for number in (*kernel, *strides, *dilations)):
        return None
    spans = [(width - 1) * gap + 1 for width, gap in zip(kernel, dilations, strict=True)]
    return same_pads(node, sizes, spans, strides)


@node_check("QuantizeLinear")
def output_dtype_and_zero_point(node: Node, analysis: Analysis) -> Iterator[Finding]:
    number = node.attr("output_dtype")
    if not isinstance(number, int) or not operand(node, 2) or opset_at(analysis, node) < 21:
        return
    stated, actual = dtypes.from_onnx(number), analysis.inputs(node)[2].dtype
    if stated is None or actual is None:
        return
    rule, remedy = setting(output_dtype=None), f"removed output_dtype from {node.label}"
    if stated != actual:
        message = f"{node.label} has the output_dtype {stated}, but its zero point {node.inputs[2]!r} is {actual}"
        yield offer(finding(SAID_TWICE, message, node).superseding(), analysis, node, DROP_CONFLICTING, rule, remedy)
    elif actual == "int8" and _zero_point(node, analysis) is not None and optimizer_faults.forgets_output_dtype():
        message = (
            f"{node.label} says int8 both by its zero point and by output_dtype; where the runtime's optimiser turns "
            "it into uint8, it changes only the zero point and then refuses the model"
        )
        found = finding(SAID_TWICE, message, node, severity="error" if _is_plain_pair(node, analysis) else "warning")
        yield offer(found, analysis, node, DROP_REDUNDANT, rule, remedy)


def _zero_point(node: Node, analysis: Analysis) -> int | None:
    """If it is one constant number."""
    if not operand(node, 2):
        return 0
    known = constant_of(analysis, analysis.wiring.reads[node][2])
    return int(known.item()) if known is not None and known.size == 1 and known.dtype.kind in "iu" else None


def _is_plain_pair(node: Node, analysis: Analysis) -> bool:
    """The optimiser rewrites a pair with one zero point, unless it first copies the second for several consumers."""
    second = only_consumer(analysis, node)
    result = analysis.wiring.first_output(second) if second and second.op == "DequantizeLinear" else None
    if second is None or result is None or len(result.consumers) + result.returned > 1:
        return False
    return _zero_point(second, analysis) == _zero_point(node, analysis)
