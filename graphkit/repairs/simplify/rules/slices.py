"""Slices and Gathers that merge, or that together are a Split."""

from dataclasses import dataclass, replace

from graphkit.ir import Node
from graphkit.repairs.simplify.forms import TO_THE_END, add_split, from_front, listed, unit_axes
from graphkit.repairs.simplify.registry import rule
from graphkit.repairs.simplify.site import Site
from graphkit.rewrite.rewriter import become

_BOUNDS_AS_INPUTS = 10


@dataclass(frozen=True, slots=True)
class _Cut:
    start: int
    end: int
    step: int

    def taken(self, size: object) -> range | None:
        """The positions in an axis of this size, if that is fixed and the cut goes forwards."""
        return range(size)[self.start : self.end : self.step] if isinstance(size, int) and self.step > 0 else None


def _cuts(site: Site, node: Node) -> dict[int, _Cut] | None:
    """What a Slice with constant bounds does to each axis."""
    starts, ends = listed(site, node, "starts", 1), listed(site, node, "ends", 2)
    if not starts or not ends:
        return None
    axes, steps = from_front(listed(site, node, "axes", 3), site[node.inputs[0]].rank), listed(site, node, "steps", 4)
    if axes is None or steps is None:
        return None
    columns = zip(axes or range(len(starts)), starts, ends, steps or [1] * len(starts), strict=False)
    return {axis: _Cut(start, end, step) for axis, start, end, step in columns}


@rule("Slice")
def merge_slices(node: Node, site: Site) -> Node | None:
    """Makes one Slice of two with constant bounds."""
    if (inner := site.source(node.inputs[0], "Slice")) is None:
        return None
    middle = site.value(node.inputs[0])
    if middle.returned or any(reader.op != "Slice" for reader in middle.consumers):
        return None
    if not (cuts := _cuts(site, inner)) or not (later := _cuts(site, node)):
        return None
    x = inner.inputs[0]
    for axis, cut in later.items():
        if (both := _composed(cuts[axis], cut, site[x].size(axis)) if axis in cuts else cut) is None:
            return None
        cuts[axis] = both
    axes = sorted(cuts)
    columns = {role: [getattr(cuts[axis], role[:-1]) for axis in axes] for role in ("starts", "ends", "steps")}
    steps = columns.pop("steps")
    columns |= {"axes": axes} if set(steps) == {1} else {"axes": axes, "steps": steps}
    if site.target < _BOUNDS_AS_INPUTS:
        return become(node, "Slice", x, **columns)
    return become(node, "Slice", x, *(site.add_ints(column, role) for role, column in columns.items()))


def _composed(first: _Cut, second: _Cut, size: object) -> _Cut | None:
    if min(first.step, second.step) < 1:
        return None
    if (taken := first.taken(size)) is not None:
        taken = taken[second.start : second.end : second.step]
        return _Cut(taken[0], taken[-1] + 1, taken.step if len(taken) > 1 else 1) if taken else _Cut(0, 0, 1)
    # On an open axis, only bounds that count from the same side add up.
    start, step = first.start + second.start * first.step, first.step * second.step
    if min(first.start, second.start) < 0 or max(start, step) >= 2**31:
        return None
    if second.end == TO_THE_END:
        return _Cut(start, first.end, step)
    if min(first.end, second.end) >= 0:
        return _Cut(start, min(first.end, first.start + second.end * first.step), step)
    if second.end < 0 and first.step == 1 and (first.end == TO_THE_END or first.end < 0):
        return _Cut(start, max(second.end + min(first.end, 0), -TO_THE_END), step)
    return None


def _stretch(site: Site, node: Node) -> tuple[int, range] | None:
    """The axis, of a fixed size, and the neighbouring positions in it that a Slice or a Gather takes."""
    fact = site[node.inputs[0]]
    if node.op == "Slice":
        cuts = _cuts(site, node) or {}
        axis = next(iter(cuts), 0)
        taken = cuts[axis].taken(fact.size(axis)) if len(cuts) == 1 else None
        return (axis, range(taken[0], taken[-1] + 1)) if taken and (taken.step == 1 or len(taken) == 1) else None
    axis, indices = node.attr("axis", 0), site[node.inputs[1]]
    size = fact.size(axis)
    if indices.rank != 1 or not isinstance(size, int) or not fact.rank:
        return None
    picked = from_front(site.ints(node.inputs[1]), size)
    if not picked or not 0 <= picked[0] <= size - len(picked):
        return None
    taken = range(picked[0], picked[0] + len(picked))
    return (axis % fact.rank, taken) if picked == list(taken) else None


@rule("Slice", "Gather", order=1)
def fuse_split(node: Node, site: Site) -> str | None:
    """Makes a Split of the Slices or Gathers that share an axis out between them."""
    x = node.inputs[0]
    readers = site.value(x).consumers
    # The parts of a shape are better folded one by one.
    if len(readers) < 2 or site[x].items is not None or (own := _stretch(site, node)) is None or own[1].start:
        return None
    axis, parts = own[0], {node: own[1]}
    others: dict[int, list[tuple[Node, range]]] = {}
    for reader in readers:
        is_near = site.draft.wiring.scope_of[reader] is site.scope and site.draft.is_plain(reader)
        found = _stretch(site, reader) if is_near and reader.op in ("Slice", "Gather") else None
        if found and found[0] == axis and reader.inputs[0] == x:
            others.setdefault(found[1].start, []).append((reader, found[1]))
    end = own[1].stop
    while end in others:
        reader, taken = others[end][0]
        parts[reader], end = taken, taken.stop
    if len(parts) < 2 or end != site[x].size(axis):
        return None
    add_split(site, x, axis, [len(taken) for taken in parts.values()], [part.outputs[0] for part in parts])
    for part in list(parts)[1:]:
        site.replace(part, part.outputs[0])
    return node.outputs[0]


@rule("Squeeze", "Unsqueeze")
def fuse_gather_axis(node: Node, site: Site) -> Node | None:
    """Makes one Gather of a Gather or a Slice at one position and the Squeeze or Unsqueeze of that axis."""
    inner = site.private_source(node.inputs[0], "Gather", "Slice")
    if inner is None or (axes := unit_axes(site, node)) is None or len(axes) > 1:
        return None
    x, adds = inner.inputs[0], node.op == "Unsqueeze"
    if inner.op == "Slice":
        found = None if adds else _stretch(site, inner)
        if found is None or [found[0]] != axes or len(found[1]) != 1:
            return None
        return become(node, "Gather", x, site.add_ints(found[1].start, "index"), axis=axes[0])
    indices = site.ints(inner.inputs[1])
    if indices is None or site[inner.inputs[1]].shape != (() if adds else (1,)):
        return None
    if from_front([inner.attr("axis", 0)], site[x].rank) != axes:
        return None
    return replace(inner, inputs=(x, site.add_ints(indices if adds else indices[0], "index")), outputs=node.outputs)
