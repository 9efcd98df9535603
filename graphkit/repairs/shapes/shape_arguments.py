"""Shapes, axes and fill values in forms that PyTorch takes and ONNX does not."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from graphkit.infer.analysis import Analysis
from graphkit.infer.constants import small_array
from graphkit.ir import Node, Tensor
from graphkit.messages import listed
from graphkit.ops.traits import REDUCTIONS
from graphkit.rewrite.finding import Finding, finding
from graphkit.rewrite.offers import offer
from graphkit.rewrite.opsets.conversion import opset_at
from graphkit.rewrite.opsets.references import resolved
from graphkit.rewrite.registry import code, define_pass, document_check, node_check
from graphkit.rewrite.rewriter import Refusal, Rewriter, reshape_operand

FILL_VALUE = code("constant-of-shape-value", "ConstantOfShape's value is not a tensor of shape [1].")
ARGUMENT_RANK = code("argument-rank", "A shape, an axis or a bound is a scalar where a list is needed, or the reverse.")

EXPAND_ONES = define_pass("expand_minus_one_to_one", "Replaces -1 in an Expand's shape by 1, which keeps a size.")
VALUE_TO_VECTOR = define_pass("reshape_fill_value", "Gives ConstantOfShape its value as a tensor of shape [1].")
FIT_RANKS = define_pass("reshape_arguments", "Reshapes a scalar argument to a list of one, or back, as its node needs.")

# Schemas give ranks only in prose. These are the inputs on which the runtime insists: their rank and positions.
_RANKS = {
    **dict.fromkeys(("Reshape", "Tile", "TopK", "Squeeze", "Pad", *REDUCTIONS), (1, (1,))),
    "ConstantOfShape": (1, (0,)),
    "Slice": (1, (1, 2, 3, 4)),
    "Range": (0, (0, 1, 2)),
}


@node_check(*_RANKS)
def argument_ranks(node: Node, analysis: Analysis) -> Iterator[Finding]:
    rank, positions = _RANKS[node.op]
    given = analysis.inputs(node)
    wrong = [place for place in positions if place < len(given) and given[place].rank not in (None, rank)]
    if not wrong or opset_at(analysis, node) < 7:
        return
    # The runtime's Range takes a list of one, unless it can see all three numbers when it loads the model.
    is_tolerated = node.op == "Range" and not all(value.constant for value in analysis.wiring.reads[node] if value)
    names = [node.inputs[place] for place in wrong]
    has = listed(dict.fromkeys(f"{node.inputs[place]!r} ({given[place]})" for place in wrong))
    message = f"{node.label} reads {has}, where it needs {'a list, with one axis' if rank else 'a scalar'}"
    found = finding(ARGUMENT_RANK, message, node, values=names, severity="warning" if is_tolerated else "error")
    remedy = f"reshaped {listed(map(repr, dict.fromkeys(names)))} for {node.label}"
    yield offer(found, analysis, node, FIT_RANKS, partial(_with_rank, rank, wrong), remedy)


def _with_rank(rank: int, positions: list[int], node: Node, rewriter: Rewriter) -> Node:
    for position in positions:
        name = node.inputs[position]
        # The order of a table's numbers would be a guess: TensorFlow lists pads axis by axis, and ONNX does not.
        if sum(size != 1 for size in rewriter[name].shape or ()) > rank:
            raise Refusal(f"{name!r} is not {'one row' if rank else 'one number'}")
        if (known := rewriter.small_constant(name)) is None:
            node = reshape_operand(position, rank, node, rewriter)
        else:
            node = node.with_input(position, rewriter.add_constant(known.reshape([-1] * rank), role="argument"))
    return node


@document_check
def expand_minus_one(analysis: Analysis) -> Iterator[Finding]:
    for conflict in analysis.conflicts:
        if conflict.code == "expand-minus-one" and (node := conflict.node) is not None:
            found = finding(conflict.code, conflict.message, node, values=conflict.values).superseding()
            yield offer(found, analysis, node, EXPAND_ONES, _ones_for_minus_ones, f"gave {node.label} 1 for -1")


def _ones_for_minus_ones(node: Node, rewriter: Rewriter) -> Node:
    """Other consumers of the shape, such as a Reshape, keep their -1."""
    data, shape = node.inputs[:2]
    sizes, rank = rewriter[shape].items or (), rewriter[data].rank
    if rank is not None and -1 in sizes[: max(len(sizes) - rank, 0)]:
        raise Refusal("a new axis has no size to keep")
    known = rewriter.small_constant(shape)
    if known is None:
        return node.with_input(1, rewriter.op("Abs", shape))
    return node.with_input(1, rewriter.add_ints(np.where(known == -1, 1, known), role="shape"))


@node_check("ConstantOfShape")
def fill_value(node: Node, analysis: Analysis) -> Iterator[Finding]:
    try:
        value = resolved(node, analysis).attr("value")
    except Refusal:
        return
    if isinstance(value, Tensor) and value.shape != (1,):
        given = f"a tensor of shape {list(value.shape)}" if value.shape else "a scalar"
    elif isinstance(value, int | float):
        given, value = "a plain number", Tensor.of(value, "int64" if isinstance(value, int) else "float32")
    else:
        return
    found = finding(FILL_VALUE, f"the value of {node.label} is {given}, where a tensor of shape [1] is required", node)
    rule, remedy = partial(_as_vector, value), f"gave the value of {node.label} the shape [1]"
    yield offer(found.superseding(), analysis, node, VALUE_TO_VECTOR, rule, remedy)


def _as_vector(value: Tensor, node: Node, rewriter: Rewriter) -> Node:
    numbers = small_array(value)
    if numbers is None or not numbers.size or (numbers.size > 1 and (numbers != numbers.flat[0]).any()):
        raise Refusal("its value is not one number")
    return node.with_attrs(value=numbers.ravel()[:1])
