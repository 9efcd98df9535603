"""Operators that copy, reshape, join, cut and index."""

from graphkit.ir import Node
from graphkit.limits import MAX_RANK
from graphkit.lower import END, Builder, Malformed, NotKnown, ShapeFault, Size, Wire
from graphkit.lower.caffe2.common import integer, integers, require_one_dtype, reshape_like, rule
from graphkit.lower.caffe2.layouts import is_nhwc


@rule("Copy", "Alias", "StopGradient", "EnsureDense", "EnsureCPUOutput", "NanCheck")
@rule("CopyCPUToGPU", "CopyGPUToCPU", "CopyFromCPUInput", "CopyOnDeviceLike")
def copy(b: Builder, node: Node, x: Wire, *others: Wire) -> Wire:
    return b.op("Identity", x)


@rule("Print", "EnforceFinite")
def only_observes(b: Builder, node: Node, x: Wire) -> list[Wire]:
    return []


@rule("Shape")
def shape(b: Builder, node: Node, x: Wire) -> Wire:
    axes = integers(node, "axes")
    return b.op("Gather", b.op("Shape", x), axes) if axes else b.op("Shape", x)


@rule("Size")
def size(b: Builder, node: Node, x: Wire) -> Wire:
    return b.op("Size", x)


@rule("IsEmpty", "HasElements")
def is_empty(b: Builder, node: Node, x: Wire) -> Wire:
    return b.op("Equal" if node.op == "IsEmpty" else "Greater", b.op("Size", x), 0)


@rule("Reshape")
def reshape(b: Builder, node: Node, x: Wire, sizes: Wire | None = None) -> list[Wire]:
    """Also gives the old shape, in the dtype of the new."""
    old = b.op("Shape", x)
    if sizes is None:
        return [b.op("Reshape", x, integers(node, "shape")), old]
    return [b.op("Reshape", x, b.ints(sizes)), b.cast(old, sizes.dtype)]


@rule("ResizeLike")
def resize_like(b: Builder, node: Node, x: Wire, model: Wire) -> Wire:
    return reshape_like(b, x, model)


@rule("Flatten")
def flatten(b: Builder, node: Node, x: Wire) -> Wire:
    return b.op("Flatten", x, axis=integer(node, "axis", 1))


@rule("FlattenToVec")
def flatten_to_vector(b: Builder, node: Node, x: Wire) -> Wire:
    return b.op("Reshape", x, [-1])


@rule("MergeDim")
def merge_dim(b: Builder, node: Node, x: Wire) -> Wire:
    sizes = b.sizes(x)
    return b.reshape(x, [b.product(sizes[:2]), *sizes[2:]])


@rule("PrependDim")
def prepend_dim(b: Builder, node: Node, x: Wire) -> Wire:
    return b.reshape(x, [integer(node, "dim_size"), -1, *b.sizes(x)[1:]])


@rule("ExpandDims", "Squeeze")
def change_rank(b: Builder, node: Node, x: Wire) -> Wire:
    axes = sorted(set(integers(node, "dims")))
    if not axes:
        raise Malformed("it needs the argument 'dims'")
    return b.op("Squeeze" if node.op == "Squeeze" else "Unsqueeze", x, axes)


@rule("Transpose")
def transpose(b: Builder, node: Node, x: Wire) -> Wire:
    return b.op("Transpose", x, perm=integers(node, "axes") or None)


def _joined_axis(node: Node) -> tuple[int, bool]:
    """The axis, and whether it is a new one. Without `axis` it is the channels', and add_axis is ignored."""
    if node.attribute("axis"):
        return integer(node, "axis"), bool(integer(node, "add_axis", 0))
    return 3 if is_nhwc(node) else 1, False


@rule("Concat", "DepthConcat")
def concat(b: Builder, node: Node, *parts: Wire) -> list[Wire]:
    """Also gives each part's size along the axis."""
    axis, is_new = _joined_axis(node)
    require_one_dtype(*parts)
    if is_new:
        parts = tuple(b.op("Unsqueeze", part, [axis]) for part in parts)
    joined = b.op("Concat", *parts, axis=axis)
    return [joined, b.cast(b.ints([b.size(part, axis) for part in parts]), "int32")]


@rule("Split", "DepthSplit")
def split(b: Builder, node: Node, x: Wire, sizes: Wire | None = None) -> list[Wire]:
    (axis, is_dropped), count = _joined_axis(node), len(node.outputs)
    if is_dropped:
        return [b.op("Squeeze", part, [axis]) for part in b.ops("Split", count, x, [1] * count, axis=axis)]
    if sizes is not None:
        b.assume(sizes, "int32", [count])
        return b.ops("Split", count, x, b.ints(sizes), axis=axis)
    if listed := integers(node, "split"):
        if len(listed) != count:
            raise Malformed(f"it lists {len(listed)} sizes for {count} outputs")
        return b.ops("Split", count, x, listed, axis=axis)
    if (x.known(axis) or 0) % count:
        raise ShapeFault(f"axis {axis} cannot be split into {count} equal parts")
    whole = b.size(x, axis)
    share = whole // count if isinstance(whole, int) else b.op("Div", whole, count)
    return b.ops("Split", count, x, [share] * count, axis=axis)


def _bounds(b: Builder, x: Wire, bounds: Wire) -> Wire:
    """A negative bound counts from one past the end, so -1 is the end itself."""
    if bounds.numbers is not None:
        return b.ints([END if bound == -1 else bound + (bound < 0) for bound in bounds.numbers])
    if (count := bounds.known(0)) is None or count > MAX_RANK:
        raise NotKnown("the number of its starts and ends is unknown")
    bounds = b.ints(bounds)
    past_end = b.op("Add", b.op("Shape", x, end=count), 1)
    return b.op("Where", b.op("Less", bounds, 0), b.op("Add", bounds, past_end), bounds)


@rule("Slice")
def slice_axes(b: Builder, node: Node, x: Wire, starts: Wire | None = None, ends: Wire | None = None) -> Wire:
    if starts is None or ends is None:
        starts, ends = b.ints(integers(node, "starts")), b.ints(integers(node, "ends"))
    count = starts.known(0)
    if count != ends.known(0):
        raise Malformed("it needs as many starts as ends")
    if count == 0:
        return b.op("Identity", x)
    return b.op("Slice", x, _bounds(b, x, starts), _bounds(b, x, ends))


@rule("Tile")
def tile(b: Builder, node: Node, x: Wire, tiles: Wire | None = None, axis: Wire | None = None) -> Wire:
    if axis is not None and not axis.numbers:
        raise NotKnown("its axis is not a constant")
    place = b.axis(x, axis.numbers[0] if axis is not None and axis.numbers else integer(node, "axis", 0))
    repeats: list[Size] = [1] * x.rank
    repeats[place] = integer(node, "tiles", 1) if tiles is None else tiles
    return b.op("Tile", x, repeats)


@rule("NumpyTile")
def numpy_tile(b: Builder, node: Node, x: Wire, repeats: Wire) -> Wire:
    return b.op("Tile", x, b.ints(repeats))


@rule("Expand")
def expand(b: Builder, node: Node, x: Wire, sizes: Wire) -> Wire:
    """A size of -1 keeps the input's."""
    return b.op("Expand", x, b.op("Abs", b.ints(sizes)))


@rule("Gather", "BatchGather")
def gather(b: Builder, node: Node, data: Wire, indices: Wire) -> Wire:
    axis = integer(node, "axis", int(node.op == "BatchGather"))
    if integer(node, "match_outer", 0) and axis:
        batch = b.axis(data, axis)
        return b.op("GatherND", data, b.op("Unsqueeze", b.cast(indices, "int64"), [-1]), batch_dims=batch)
    return b.op("Gather", data, indices, axis=axis or None)


@rule("BooleanMask")
def boolean_mask(b: Builder, node: Node, data: Wire, mask: Wire) -> list[Wire]:
    b.assume(mask, "bool", [data.known(0)])
    mask.require_rank(1, "mask")
    indices = b.op("Squeeze", b.op("NonZero", mask), [0])
    return [b.op("Gather", data, indices), indices]


@rule("OneHot")
def one_hot(b: Builder, node: Node, indices: Wire, depth: Wire) -> Wire:
    b.assume(indices, "int64", [None])
    return b.op("OneHot", indices, b.op("Reshape", depth, []), [0.0, 1.0])
