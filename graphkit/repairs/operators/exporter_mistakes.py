"""Places where PyTorch's exporter wrote something other than what the network computed."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from graphkit.formats import format_of
from graphkit.infer import constant_of
from graphkit.infer.analysis import Analysis
from graphkit.ir import Document, Node, Value
from graphkit.ops.versions import written_for
from graphkit.repairs.queries import only_consumer
from graphkit.repairs.versions.operator_forms import REPLACE_SUPERSEDED
from graphkit.rewrite.finding import Finding, finding
from graphkit.rewrite.offers import offer
from graphkit.rewrite.opsets.conversion import as_written_for, opset_at
from graphkit.rewrite.opsets.resize import COORDINATES
from graphkit.rewrite.opsets.translation import translate
from graphkit.rewrite.pattern import Pattern, match
from graphkit.rewrite.registry import code, define_pass, node_check
from graphkit.rewrite.rewriter import Rewriter, setting

BILINEAR = code(
    "pytorch-bilinear", "PyTorch exported half-pixel linear resizing as an operator that samples elsewhere."
)
SLOPE_AXIS = code("prelu-slope-axis", "PRelu has a slope for each channel, but broadcasts it along the last axis.")
ACTIVATIONS = code("rnn-activations", "An RNN's activations are misspelled, or listed once for two directions.")
SHRINKING = code("upsample-shrinks", "Upsample has a scale below 1, which only Resize takes.")
PIXEL_SHUFFLE = code("pytorch-pixel-shuffle", "PyTorch up to 1.1 exported pixel_shuffle with its axes out of order.")

SPELL_ACTIVATIONS = define_pass("spell_rnn_activations", "Spells an RNN's activations as ONNX does, one a direction.")
REORDER_SHUFFLE = define_pass(
    "reorder_pixel_shuffle", "Shuffles pixels as the PyTorch network did. The results change.", safe=False
)
HALF_PIXEL = define_pass(
    "upsample_to_half_pixel",
    "Resizes linearly at half-pixel centres, as the PyTorch network did. The results change.",
    safe=False,
)
ALIGN_SLOPES = define_pass("align_prelu_slopes", "Reshapes a PRelu's slopes that fit only the channel axis.")
SLOPES_TO_CHANNELS = define_pass(
    "prelu_slopes_to_channels",
    "Applies PRelu's slopes along the channels, as the PyTorch network did. The results change.",
    safe=False,
)


def _is_from_pytorch(document: Document) -> bool:
    return "pytorch" in (format_of(document).producer, getattr(document.proto, "producer_name", ""))


@node_check("Upsample", "Resize")
def bilinear_resizing(node: Node, analysis: Analysis) -> Iterator[Finding]:
    """Before opset 11 the exporter had no way to say half-pixel; from then on it never wrote linear with asymmetric."""
    if node.attr("mode") not in ("linear", "bilinear") or not _is_from_pytorch(analysis.document):
        return
    source = written_for(node, opset_at(analysis, node))
    if source >= 11 and node.attr(COORDINATES) != "asymmetric":
        return

    def half_pixel(bound: Node, rewriter: Rewriter) -> None:
        *feeders, resize = translate(as_written_for(source), bound, source, rewriter)
        rewriter.add_all([*feeders, resize.with_attrs(**{COORDINATES: "pytorch_half_pixel"})], rewriter.target)

    message = (
        f"{node.label} samples from the corner of each pixel. PyTorch wrote this for linear resizing with "
        "align_corners=False, which samples from the centres, so the results probably differ from the network's"
    )
    found = finding(BILINEAR, message, node, severity="warning")
    yield offer(found, analysis, node, HALF_PIXEL, half_pixel, f"made {node.label} sample at half-pixel centres", 11)


@node_check("Upsample")
def shrinking_upsample(node: Node, analysis: Analysis) -> Iterator[Finding]:
    """The exporter wrote Upsample for any interpolation, also with a scale factor below 1."""
    opset, reads = opset_at(analysis, node), analysis.wiring.reads[node]
    scales = np.asarray(constant_of(analysis, reads[1]) if len(reads) > 1 else node.attr("scales"))
    if opset in (7, 8, 9) and scales.dtype.kind == "f" and (scales > 0).all() and (scales < 1).any():
        message = f"{node.label} has the scale {scales.min():g}, but it only enlarges; Resize shrinks too"
        found, remedy = finding(SHRINKING, message, node).superseding(), f"replaced {node.label} by Resize"
        yield offer(found, analysis, node, REPLACE_SUPERSEDED, as_written_for(written_for(node, opset)), remedy, 11)


@node_check("PRelu")
def slope_axis(node: Node, analysis: Analysis) -> Iterator[Finding]:
    """PyTorch up to 1.1 kept writing the slopes as opset 6 wanted them."""
    shapes = [fact.shape or () for fact in analysis.inputs(node)]
    if opset_at(analysis, node) < 7 or len(shapes) != 2 or len(shapes[0]) < 3 or len(shapes[1]) != 1:
        return
    (_, channels, *_, last), (count,) = shapes
    if not isinstance(count, int) or count == 1 or count != channels:
        return
    message = f"{node.label} has a slope for each of {count} channels, but since opset 7 slopes run along the last axis"
    remedy = f"lined the slopes of {node.label} up with the channels"
    if isinstance(last, int) and last != count:
        found = finding(SLOPE_AXIS, f"{message}, whose size is {last}", node).superseding("broadcast-mismatch")
        yield offer(found, analysis, node, ALIGN_SLOPES, as_written_for(6), remedy)
    elif _is_from_pytorch(analysis.document):
        found = finding(SLOPE_AXIS, f"{message}, which is not what PyTorch computed", node, severity="warning")
        yield offer(found, analysis, node, SLOPES_TO_CHANNELS, as_written_for(6), remedy)


@node_check("RNN")
def rnn_activations(node: Node, analysis: Analysis) -> Iterator[Finding]:
    """PyTorch up to 1.1 wrote "tanh" and "relu", and only once for a bidirectional layer."""
    attribute = node.attribute("activations")
    if attribute is None or attribute.kind != "strings" or not attribute.value:
        return
    given = attribute.value
    spelled = tuple(name.capitalize() if name.lower() in ("relu", "sigmoid", "tanh") else name for name in given)
    if len(spelled) == 1 and node.attr("direction") == "bidirectional":
        spelled *= 2
    if spelled != given:
        message = f"{node.label} has the activations {list(given)}, where the runtime needs {list(spelled)}"
        found, remedy = finding(ACTIVATIONS, message, node), f"gave {node.label} the activations {list(spelled)}"
        yield offer(found, analysis, node, SPELL_ACTIVATIONS, setting(activations=spelled), remedy)


_SPLIT_CHANNELS = Pattern("Reshape", "x", "split")
_SHUFFLE_ORDER = (0, 1, 4, 2, 5, 3)
_SHUFFLE = Pattern("Reshape", Pattern("Transpose", _SPLIT_CHANNELS, perm=_SHUFFLE_ORDER), "merged")


def _reshape_target(analysis: Analysis, target: Value) -> list[int]:
    sizes = constant_of(analysis, target)
    return [] if sizes is None or sizes.dtype.kind != "i" else sizes.ravel().tolist()


@node_check("Transpose")
def pixel_shuffle(node: Node, analysis: Analysis) -> Iterator[Finding]:
    """The exporter split the channels as (r, r, C), and then transposed them as if they were (C, r, r)."""
    if node.attr("perm") != _SHUFFLE_ORDER or not _is_from_pytorch(analysis.document):
        return
    bound = match(analysis, _SHUFFLE, merge) if (merge := only_consumer(analysis, node)) else None
    if bound is None or node not in bound.values() or len(sizes := _reshape_target(analysis, bound["split"])) != 6:
        return
    batch, factor, again, channels, height, width = sizes
    merged, split = _reshape_target(analysis, bound["merged"]), bound[_SPLIT_CHANNELS]
    if factor == again != channels and merged == [batch, channels, height * factor, width * factor]:
        message = (
            f"{split.label} and {node.label} are PyTorch's pixel_shuffle with the channels split in the wrong order, "
            "so the results differ from the network's"
        )
        right = [batch, channels, factor, factor, height, width]
        found = finding(PIXEL_SHUFFLE, message, split, node, severity="warning")
        remedy = f"gave {split.label} the target {right}"
        yield offer(found, analysis, split, REORDER_SHUFFLE, partial(_with_target, right), remedy)


def _with_target(sizes: list[int], node: Node, rewriter: Rewriter) -> Node:
    return node.with_input(1, rewriter.add_ints(sizes, role="shape"))
