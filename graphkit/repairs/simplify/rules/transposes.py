"""Transposes that merge, cancel, or become a part of a matrix product."""

from dataclasses import replace

from graphkit.ir import Node
from graphkit.ops.traits import BROADCASTING, UNARY
from graphkit.repairs.simplify.forms import permutation
from graphkit.repairs.simplify.registry import rule
from graphkit.repairs.simplify.site import Site
from graphkit.repairs.simplify.terms import is_own_weight, weight
from graphkit.rewrite.rewriter import Refusal

_ELEMENTWISE = (*UNARY, *BROADCASTING, "Clip")
_MAX_REGION = 16


@rule("Transpose")
def merge_transposes(node: Node, site: Site) -> str | None:
    """Makes one Transpose of two, or none if the second undoes the first."""
    if (inner := site.source(node.inputs[0], "Transpose")) is None:
        return None
    first, second = permutation(site, inner), permutation(site, node)
    if first is None or second is None or len(first) != len(second):
        return None
    return _transposed(site, inner.inputs[0], [first[axis] for axis in second])


def _transposed(site: Site, x: str, perm: list[int]) -> str:
    return x if perm == sorted(perm) else site.op("Transpose", x, perm=perm)


@rule("Transpose", order=2)
def move_transpose(node: Node, site: Site) -> str | None:
    """Moves a Transpose up through elementwise operators to the Transposes before them, where that leaves fewer."""
    if not site.private_source(node.inputs[0], *_ELEMENTWISE) or (perm := permutation(site, node)) is None:
        return None
    region = _region(site, node, len(perm))
    inner = {one.outputs[0] for one in region}
    leaves = [name for name in dict.fromkeys(name for one in region for name in one.inputs) if name not in inner]
    leaves = [name for name in leaves if name and not _is_uniform(site, name)]
    if not region or not any(site.source(name, "Transpose") for name in leaves):
        return None
    if sum(_cost(site, name, perm, region) for name in leaves) > 0:
        return None
    names = {name: _moved(site, name, perm) for name in leaves}
    for one in reversed(region):
        names[one.outputs[0]] = output = site.fresh(one.op.lower())
        site.add(replace(one, inputs=tuple(names.get(name, name) for name in one.inputs), outputs=(output,)))
    return names[node.inputs[0]]


def _region(site: Site, transpose: Node, rank: int) -> list[Node]:
    """The elementwise nodes that compute only for the Transpose, each before those that it reads from."""
    readers = [transpose]
    for reader in readers:
        for name in reader.inputs:
            inner = site.source(name, *_ELEMENTWISE)
            if inner is None or inner in readers or site[name].rank != rank or len(readers) > _MAX_REGION:
                continue
            if _is_only_for(site, name, readers):
                readers.append(inner)
    return readers[1:]


def _is_only_for(site: Site, name: str, readers: list[Node]) -> bool:
    value = site.value(name)
    return value.scope is site.scope and not value.returned and all(one in readers for one in value.consumers)


def _is_uniform(site: Site, name: str) -> bool:
    shape = site[name].shape
    return shape is not None and all(size == 1 for size in shape)


def _cost(site: Site, name: str, perm: list[int], region: list[Node]) -> int:
    """How many more nodes there are once the region reads this operand transposed."""
    if is_own_weight(site, name):
        return 0
    inner = site.source(name, "Transpose")
    if site[name].rank != len(perm):
        raise Refusal(f"{name!r} is broadcast to a higher rank")
    if inner is None or (first := permutation(site, inner)) is None:
        return 1
    return ([first[axis] for axis in perm] != sorted(perm)) - _is_only_for(site, name, region)


def _moved(site: Site, name: str, perm: list[int]) -> str:
    if is_own_weight(site, name):
        array = weight(site, name)
        array = array.reshape((1,) * (len(perm) - array.ndim) + array.shape)
        return site.add_constant(array.transpose(perm), role="transposed")
    if (inner := site.source(name, "Transpose")) and (first := permutation(site, inner)):
        return _transposed(site, inner.inputs[0], [first[axis] for axis in perm])
    return _transposed(site, name, perm)
