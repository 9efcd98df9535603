"""A Pad that the convolution or the pool after it can do itself."""

from graphkit.ir import Node
from graphkit.ir.dims import lowest
from graphkit.repairs.simplify.forms import from_front, listed
from graphkit.repairs.simplify.registry import rule
from graphkit.repairs.simplify.site import Site
from graphkit.repairs.simplify.terms import scalar
from graphkit.rewrite.rewriter import operand


@rule("Conv", "AveragePool", "MaxPool")
def fuse_pad(node: Node, site: Site) -> Node | None:
    """Moves a Pad with zeros into the `pads` of a Conv or an AveragePool, or of a MaxPool that follows a Relu."""
    pad = site.source(node.inputs[0], "Pad")
    if pad is None or node.attr("auto_pad", "NOTSET") not in ("NOTSET", "VALID") or not _adds_zeros(site, pad):
        return None
    kernel = node.attr("kernel_shape") or (site[operand(node, 1)].shape or ())[2:]
    if not kernel or (added := _spatial_pads(site, pad, len(kernel) + 2)) is None:
        return None
    own = (node.attr("auto_pad") != "VALID" and node.attr("pads")) or [0] * len(added)
    pads = [one + other for one, other in zip(own, added, strict=True)]
    fused = node.with_input(0, pad.inputs[0]).with_attrs(pads=pads, auto_pad=None)
    if node.op == "Conv":
        return fused
    # A pool needs a number of its operand in each window.
    sizes = (site[pad.inputs[0]].shape or (None,) * 3)[2:]
    if any(size is None or lowest(size) < 1 for size in sizes) or node.attr("ceil_mode", 0):
        return None
    if any(one >= size for one, size in zip(pads, kernel * 2, strict=True)) or max(node.attr("dilations") or [1]) > 1:
        return None
    if node.op == "MaxPool":
        return fused if site.source(pad.inputs[0], "Relu") and not any(node.outputs[1:]) else None
    return fused.with_attrs(count_include_pad=1) if node.attr("count_include_pad", 0) or not any(own) else None


def _adds_zeros(site: Site, pad: Node) -> bool:
    fill = operand(pad, 2)
    number = scalar(site, fill, fill) if fill else pad.attr("value", 0)
    return pad.attr("mode", "constant") == "constant" and number == 0


def _spatial_pads(site: Site, pad: Node, rank: int) -> list[int] | None:
    """None if the Pad crops, or touches the batch or the channels."""
    stated, axes = listed(site, pad, "pads", 1), from_front(listed(site, pad, "axes", 3), rank)
    if not stated or axes is None or min(stated) < 0:
        return None
    axes = axes or list(range(rank))
    if len(stated) != 2 * len(axes) or max(axes) >= rank:
        return None
    starts, ends = [0] * rank, [0] * rank
    for at, axis in enumerate(axes):
        starts[axis], ends[axis] = stated[at], stated[at + len(axes)]
    return None if any(starts[:2] + ends[:2]) else starts[2:] + ends[2:]
