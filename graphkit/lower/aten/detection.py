"""torchvision's operators on boxes, and its deformable convolution."""

from graphkit.ir import Fact, Node
from graphkit.lower import END, Builder, CannotLower, Wire
from graphkit.lower.aten.rules import aten
from graphkit.lower.aten.views import sliced


@aten("torchvision::nms")
def nms(b: Builder, node: Node, dets: Wire, scores: Wire, iou_threshold: float) -> Wire:
    """ONNX takes a batch of images and a list of classes; here there is one of each."""
    if iou_threshold < 0:
        raise CannotLower("ONNX takes no negative iou_threshold")
    near, far = b.ops("Split", 2, dets, axis=1, num_outputs=2)
    # ONNX would put a box's corners in order. To torchvision such a box is empty, and overlaps nothing.
    boxes = b.op("Concat", near, b.op("Max", near, far), axis=1)
    boxes, ranks = b.op("Unsqueeze", boxes, [0]), b.op("Unsqueeze", scores, [0, 1])
    kept = b.op("NonMaxSuppression", boxes, ranks, [END], b.const([min(iou_threshold, 1.0)]))
    return b.op("Gather", kept, 2, axis=1)


@aten("torchvision::roi_align")
def roi_align(
    b: Builder,
    node: Node,
    input: Wire,
    rois: Wire,
    spatial_scale: float,
    pooled_height: int,
    pooled_width: int,
    sampling_ratio: int,
    aligned: bool,
) -> Wire:
    """A row of `rois` is an image's index and a box."""
    return b.op(
        "RoiAlign",
        input,
        sliced(b, rois, 1, 1),
        b.cast(b.op("Gather", rois, 0, axis=1), "int64"),
        output_height=pooled_height,
        output_width=pooled_width,
        sampling_ratio=max(sampling_ratio, 0),
        spatial_scale=spatial_scale,
        coordinate_transformation_mode="half_pixel" if aligned else "output_half_pixel",
    )


@aten("torchvision::roi_pool")
def roi_pool(
    b: Builder, node: Node, input: Wire, rois: Wire, spatial_scale: float, pooled_height: int, pooled_width: int
) -> tuple[Wire, Fact]:
    if b.is_used(1):
        raise CannotLower("only its first output can be lowered")
    pooled = b.op("MaxRoiPool", input, rois, pooled_shape=[pooled_height, pooled_width], spatial_scale=spatial_scale)
    return pooled, Fact("int32", pooled.fact.shape)


@aten("torchvision::deform_conv2d")
def deform_conv2d(
    b: Builder,
    node: Node,
    input: Wire,
    weight: Wire,
    offset: Wire,
    mask: Wire,
    bias: Wire,
    stride_h: int,
    stride_w: int,
    pad_h: int,
    pad_w: int,
    dilation_h: int,
    dilation_w: int,
    groups: int,
    offset_groups: int,
    use_mask: bool,
) -> Wire:
    return b.op(
        "DeformConv",
        input,
        weight,
        offset,
        bias,
        mask if use_mask else None,
        strides=[stride_h, stride_w],
        pads=[pad_h, pad_w] * 2,
        dilations=[dilation_h, dilation_w],
        group=groups,
        offset_group=offset_groups,
    )
