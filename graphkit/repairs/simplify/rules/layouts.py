"""Chains of Transposes and Reshapes, which together only put the same numbers in another order."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

from graphkit.ir import Node
from graphkit.ir.dims import Dim, Shape, floordiv, mul, product
from graphkit.ops.traits import RESHAPING
from graphkit.repairs.simplify.forms import permutation
from graphkit.repairs.simplify.registry import rule
from graphkit.repairs.simplify.reshaping import reshaped, reshapes_alike, same_sizes
from graphkit.repairs.simplify.site import Site
from graphkit.rewrite.rewriter import Refusal, become

_LAYOUT = (*RESHAPING, "Transpose")
_MAX_CHAIN = 8


@rule(*_LAYOUT, order=1)
def shorten_layout_chain(node: Node, site: Site) -> str | None:
    """Rewrites a chain of Reshapes and Transposes with fewer of them, such as a Transpose between two Reshapes that
    only join and part the batch axes."""
    chain = [node]
    while len(chain) < _MAX_CHAIN and (inner := site.private_source(chain[0].inputs[0], *_LAYOUT)):
        chain.insert(0, inner)
    while len(chain) > 1 and any(one.op == "Transpose" for one in chain):
        try:
            return _shortened(site, chain)
        except Refusal:
            site.reset()
            del chain[0]
    return None


@dataclass(eq=False)
class _Part:
    """A factor of the number of elements that the chain moves as a whole."""

    size: Dim


class _Order:
    """The same parts, outermost first, as they lie `before` the chain and `after` it."""

    def __init__(self, shape: Shape) -> None:
        self.before = [_Part(size) for size in shape if size != 1]
        self.after = list(self.before)

    def axes(self, parts: list[_Part], shape: Shape) -> list[list[_Part]]:
        """The parts of each axis, where one of the two lists is read in this shape. Splits parts to fit."""
        axes: list[list[_Part]] = []
        at = 0
        for size in shape:
            start = at
            while size != 1:
                if at == len(parts):
                    raise Refusal("the sizes cannot be matched")
                if (rest := _quotient(size, parts[at].size)) is None:
                    self._split(parts[at], size)
                size, at = rest or 1, at + 1
            axes.append(parts[start:at])
        if at < len(parts):
            raise Refusal("the sizes cannot be matched")
        return axes

    def _split(self, part: _Part, outer: Dim) -> None:
        if (inner := _quotient(part.size, outer)) is None:
            raise Refusal("an axis is cut across another")
        part.size, rest = outer, _Part(inner)
        for parts in (self.before, self.after):
            parts.insert(parts.index(part) + 1, rest)

    def whole_axes(self, parts: list[_Part], shape: Shape) -> list[list[_Part]] | None:
        """As `axes`, if the chain keeps each of them in one piece."""
        try:
            axes = self.axes(parts, shape)
        except Refusal:
            return None
        joined = set(itertools.pairwise(self.before)) & set(itertools.pairwise(self.after))
        return axes if all(joined.issuperset(itertools.pairwise(axis)) for axis in axes) else None

    def runs(self) -> list[list[_Part]]:
        """The fewest axes for which one Transpose gives the order."""
        joined, runs = set(itertools.pairwise(self.after)), [self.before[:1]]
        for pair in itertools.pairwise(self.before):
            if pair not in joined:
                runs.append([])
            runs[-1].append(pair[1])
        return runs


def _quotient(whole: Dim, factor: Dim) -> Dim:
    if whole == factor:
        return 1
    quotient = floordiv(whole, factor)
    return quotient if quotient is not None and mul(quotient, factor) == whole else None


def _known_shape(site: Site, name: str) -> Shape:
    shape = site[name].shape
    if shape is None or None in shape or 0 in shape:
        raise Refusal(f"the shape of {name!r} is unknown or empty")
    return shape


def _shortened(site: Site, chain: Sequence[Node]) -> str:
    x, last = chain[0].inputs[0], chain[-1]
    old, new = _known_shape(site, x), _known_shape(site, last.outputs[0])
    order = _Order(old)
    for node in (node for node in chain if node.op == "Transpose"):
        axes = order.axes(order.after, _known_shape(site, node.inputs[0]))
        order.after = [part for axis in permutation(site, node) or () for part in axes[axis]]
    shape = old
    if order.before != order.after:
        middle, perm = _transposition(order, old, new)
        shape = tuple(middle[axis] for axis in perm)
        if 1 + (middle != old) + (shape != new) >= len(chain):
            raise Refusal("the chain is as short as it can be")
        x = site.op("Transpose", reshaped(site, x, old, middle), perm=perm)
    if not same_sizes(shape, new) and reshapes_alike(site, last, shape):
        site.add(become(last, "Reshape", x, last.inputs[1], allowzero=last.attr("allowzero")))
        return last.outputs[0]
    return reshaped(site, x, shape, new)


def _transposition(order: _Order, old: Shape, new: Shape) -> tuple[Shape, list[int]]:
    """The operand's shape and the `perm` of a Transpose that gives the order; where it can, it needs no Reshape."""
    if (axes := order.whole_axes(order.before, old)) is not None:
        return old, _sorted_axes(axes, order.after, new)
    if (axes := order.whole_axes(order.after, new)) is not None:
        inverse = _sorted_axes(axes, order.before, ())
        return tuple(new[axis] for axis in inverse), [inverse.index(axis) for axis in range(len(new))]
    runs = order.runs()
    return tuple(product(part.size for part in run) for run in runs), _sorted_axes(runs, order.after, ())


def _sorted_axes(axes: list[list[_Part]], parts: list[_Part], wanted: Shape) -> list[int]:
    """In the order of `parts`. Axes of size 1 go where the `wanted` shape has such, or else stay."""
    perm = sorted((axis for axis, held in enumerate(axes) if held), key=lambda axis: parts.index(axes[axis][0]))
    ones = [axis for axis, held in enumerate(axes) if not held]
    places = [axis for axis, size in enumerate(wanted) if size == 1]
    for axis, place in zip(ones, places if len(places) == len(ones) else ones, strict=True):
        perm.insert(place, axis)
    return perm
