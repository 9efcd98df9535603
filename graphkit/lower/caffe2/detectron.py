"""Detectron's operators. Those that pick boxes get only shapes and dtypes."""

from graphkit.ir import Dim, Fact, Node
from graphkit.ir.dims import floordiv
from graphkit.lower import Builder, ShapeFault, Wire
from graphkit.lower.caffe2.common import integer, number, rule
from graphkit.lower.caffe2.layouts import channels_first, in_order, is_nhwc


def _dims(x: Wire, rank: int, role: str = "input") -> tuple[Dim, ...]:
    x.require_rank(rank, role)
    return x.fact.shape or (None,) * rank


def _floats(*shape: Dim) -> Fact:
    return Fact("float32", shape)


@rule("RoIAlign")
def roi_align(b: Builder, node: Node, x: Wire, rois: Wire) -> Wire:
    """A row of `rois` is a box, after its image's index unless there is only one image."""
    x.require_rank(4)
    rois.require_rank(2, "boxes")
    if rois.known(1) not in (None, 4, 5):
        raise ShapeFault("a box has 4 numbers, or 5 with its image's index")
    if rois.known(1) != 5:
        rois = b.op("Pad", rois, [0, 1, 0, 0])
    images = b.cast(b.op("Gather", rois, -5, axis=1), "int64")
    rois = b.op("Gather", rois, [-4, -3, -2, -1], axis=1)
    y = b.op(
        "RoiAlign",
        channels_first(b, node, x),
        rois,
        images,
        output_height=integer(node, "pooled_h", 1),
        output_width=integer(node, "pooled_w", 1),
        sampling_ratio=max(integer(node, "sampling_ratio", -1), 0),
        spatial_scale=number(node, "spatial_scale", 1.0),
        coordinate_transformation_mode="half_pixel" if integer(node, "aligned", 0) else "output_half_pixel",
    )
    return in_order(b, node, y)


@rule("RoIPool", "RoIPoolF", "RoIAlignRotated", shapes_only=True)
def roi_pool(b: Builder, node: Node, x: Wire, rois: Wire) -> list[Fact]:
    count, image = _dims(rois, 2, "boxes")[0], _dims(x, 4)
    pooled = integer(node, "pooled_h", 1), integer(node, "pooled_w", 1)
    shape = (count, *pooled, image[3]) if is_nhwc(node) else (count, image[1], *pooled)
    return [_floats(*shape), Fact("int32", shape)]


@rule("PSRoIPool", shapes_only=True)
def position_sensitive_pool(b: Builder, node: Node, x: Wire, rois: Wire) -> list[Fact]:
    side = integer(node, "group_size", 1)
    shape = (_dims(rois, 2, "boxes")[0], integer(node, "output_dim", 1), side, side)
    return [_floats(*shape), Fact("int32", shape)]


@rule("GenerateProposals", "GenerateProposalsCPP", shapes_only=True)
def generate_proposals(b: Builder, node: Node, scores: Wire, deltas: Wire, info: Wire, anchors: Wire) -> list[Fact]:
    images, kinds, _, _ = _dims(scores, 4, "scores")
    # A rotated box has five numbers.
    width = anchors.known(1) or floordiv(deltas.known(1), scores.known(1) or None)
    b.assume(info, "float32", [images, 3])
    b.assume(anchors, "float32", [kinds, width])
    count = b.data_size()
    return [_floats(count, None if width is None else width + 1), _floats(count)]


@rule("BBoxTransform", shapes_only=True)
def bbox_transform(b: Builder, node: Node, rois: Wire, deltas: Wire, info: Wire) -> list[Fact]:
    b.assume(info, "float32", [None, 3])
    return [_floats(*_dims(deltas, 2, "deltas")), _floats(_dims(info, 2, "image info")[0])]


@rule("BoxWithNMSLimit", shapes_only=True)
def box_with_nms(b: Builder, node: Node, scores: Wire, boxes: Wire, splits: Wire | None = None) -> list[Fact]:
    count, images = b.data_size(), 1 if splits is None else _dims(splits, 1, "batch splits")[0]
    classes = scores.fact.shape[1] if scores.fact.shape and scores.rank > 1 else None
    kept = [_floats(count), _floats(count, 5 if integer(node, "rotated", 0) else 4), _floats(count)]
    return [*kept, _floats(images), Fact("int32", (count,)), Fact("int32", (images, classes))]


@rule("CollectRpnProposals", "CollectAndDistributeFpnRpnProposals", "DistributeFpnProposals", shapes_only=True)
def fpn_proposals(b: Builder, node: Node, rois: Wire, *others: Wire) -> list[Fact]:
    """The collected boxes, then those of each level, then the order that restores the collected ones."""
    collects, width = node.op.startswith("Collect"), _dims(rois, 2, "boxes")[1]
    count = b.data_size() if collects else _dims(rois, 2)[0]
    collected = [_floats(count, width)] if collects else []
    levels = [_floats(b.data_size(), width) for _ in range(len(node.outputs) - len(collected) - 1)]
    return [*collected, *levels, Fact("int32", (count,))]


@rule("HeatmapMaxKeypoint", shapes_only=True)
def heatmap_max_keypoint(b: Builder, node: Node, heatmaps: Wire, boxes: Wire) -> Fact:
    count, keypoints, _, _ = _dims(heatmaps, 4)
    return _floats(count, 4, keypoints)


@rule("BatchPermutation")
def batch_permutation(b: Builder, node: Node, x: Wire, order: Wire) -> Wire:
    return b.op("Gather", x, order)


@rule("SpatialNarrowAs")
def spatial_narrow_as(b: Builder, node: Node, x: Wire, model: Wire) -> Wire:
    return b.op("Slice", x, [0, 0], b.op("Shape", model, start=-2), [-2, -1])
