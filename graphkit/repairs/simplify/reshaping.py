"""The plainest single node that gives a value another shape."""

from collections.abc import Hashable, Sequence

from graphkit.ir import Node
from graphkit.ir.dims import Expr, highest, lowest, product
from graphkit.repairs.simplify.forms import add_with_axes
from graphkit.repairs.simplify.site import Site
from graphkit.rewrite.rewriter import Refusal

# A size may be any token that stands for it. None equals nothing.
Sizes = Sequence[Hashable]


def same_sizes(left: Sizes | None, right: Sizes | None) -> bool:
    return left is not None and right is not None and None not in left and tuple(left) == tuple(right)


def added_ones(narrow: Sizes, wide: Sizes) -> list[int] | None:
    """The axes of size 1 that `wide` has more, if that is all the difference."""
    axes: list[int] = []
    for axis, size in enumerate(wide):
        at = axis - len(axes)
        if at < len(narrow) and size is not None and size == narrow[at]:
            continue
        if size != 1:
            return None
        axes.append(axis)
    return axes if len(wide) - len(axes) == len(narrow) else None


def reshaped(site: Site, x: str, old: Sizes, new: Sizes) -> str:
    """`x`, of shape `old`, in the shape `new`. Raises Refusal if no constant operand says that at every size."""
    if (axes := added_ones(old, new)) is not None:
        return add_with_axes(site, "Unsqueeze", x, axes) if axes else x
    if axes := added_ones(new, old):
        return add_with_axes(site, "Squeeze", x, axes)
    if (target := _constant_target(old, new)) is not None:
        return site.op("Reshape", x, site.add_ints(target, "shape"))
    if len(new) == 2 and site.target >= 9:  # Before that, Flatten takes only floats.
        sizes = [size if isinstance(size, int | Expr) else None for size in old]
        for axis in range(len(old) + 1):
            if same_sizes((product(sizes[:axis]), product(sizes[axis:])), new):
                return site.op("Flatten", x, axis=axis)
    raise Refusal("its shape would have to be computed")


def _constant_target(old: Sizes, new: Sizes) -> list[int] | None:
    target = [
        size if isinstance(size, int) and size > 0 else 0 if same_sizes([size], old[axis : axis + 1]) else -1
        for axis, size in enumerate(new)
    ]
    # A -1 cannot be worked out beside a size of 0.
    is_clear = all(_is_nonzero(size) for size, stated in zip(new, target, strict=True) if stated == 0)
    return target if -1 not in target or (target.count(-1) == 1 and is_clear) else None


def _is_nonzero(size: object) -> bool:
    return isinstance(size, int | Expr) and (lowest(size) > 0 or highest(size) < 0)


def reshapes_alike(site: Site, reshape: Node, other: Sizes | None) -> bool:
    """Whether the Reshape would give the same from the same numbers in an `other` shape: a 0 copies a size."""
    if reshape.op != "Reshape" or len(reshape.inputs) < 2:
        return False
    if reshape.attr("allowzero", 0):
        return True
    own, target = site[reshape.inputs[0]].shape, site[reshape.inputs[1]].items

    def copies_alike(axis: int) -> bool:
        return own is not None and other is not None and same_sizes(own[axis : axis + 1], other[axis : axis + 1])

    return target is not None and all(_is_nonzero(size) or copies_alike(axis) for axis, size in enumerate(target))
