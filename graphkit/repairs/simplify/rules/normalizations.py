"""Normalizations that an exporter spelled out."""

import math
from dataclasses import dataclass, replace

import numpy as np

from graphkit.ir import Node
from graphkit.repairs.simplify.forms import from_front, listed
from graphkit.repairs.simplify.registry import rule
from graphkit.repairs.simplify.site import Site
from graphkit.repairs.simplify.terms import is_weight, scalar, weight, with_scalar
from graphkit.rewrite.rewriter import become, operand

# The fused operators take their statistics in float32, which would lose a float64's digits.
_DTYPES = ("float32", "float16")


@dataclass(frozen=True, slots=True)
class _Normalized:
    """`x / sqrt(mean(x * x) + epsilon)` over the last axes, which have these `sizes`."""

    x: str
    sizes: tuple[int, ...]
    epsilon: float


@rule("Div", "Mul", order=-1)
def fuse_layer_normalization(node: Node, site: Site) -> Node | None:
    """Makes a LayerNormalization of its formula, with the scale if there is one, from opset 17."""
    if site.target < 17 or (found := _scaled(site, node)) is None:
        return None
    normalized, scale = found
    if (centring := site.source(normalized.x, "Sub")) is None:
        return None
    x, mean = centring.inputs[0], site.source(centring.inputs[1], "ReduceMean")
    if mean is None or mean.inputs[0] != x or _reduced_sizes(site, mean) != normalized.sizes:
        return None
    # Older onnxruntimes make a SkipLayerNormalization of these two, which then refuses a scale of several axes.
    if len(normalized.sizes) > 1 and site[x].rank == 3 and site.source(x, "Add"):
        return None
    return _fused(site, node, "LayerNormalization", x, normalized, scale)


@rule("Div", "Mul")
def fuse_rms_normalization(node: Node, site: Site) -> Node | None:
    """Makes an RMSNormalization of its formula, with the scale if there is one, from opset 23."""
    if site.target < 23 or (found := _scaled(site, node)) is None:
        return None
    return _fused(site, node, "RMSNormalization", found[0].x, *found)


@rule("Add", order=-1)
def fuse_normalization_bias(node: Node, site: Site) -> Node | None:
    """Makes an Add the bias of the LayerNormalization before it."""
    for name, bias in (node.inputs, node.inputs[::-1]):
        layer = site.private_source(name, "LayerNormalization")
        if layer is None or operand(layer, 2) or any(layer.outputs[1:]) or (shape := site[name].shape) is None:
            continue
        sizes = shape[layer.attr("axis", -1) :]
        if site[layer.inputs[1]].shape == sizes and _is_parameter(site, bias, sizes, name):
            return replace(layer, outputs=node.outputs).with_input(2, _parameter(site, bias, len(sizes)))
    return None


def _fused(site: Site, node: Node, op: str, x: str, normalized: _Normalized, scale: str) -> Node:
    rank = len(normalized.sizes)
    if scale:
        scale = _parameter(site, scale, rank)
    else:
        scale = site.add_constant(np.ones(normalized.sizes), site[x].dtype, "scale")
    return become(node, op, x, scale, axis=None if rank == 1 else -rank, epsilon=normalized.epsilon)


def _scaled(site: Site, node: Node) -> tuple[_Normalized, str] | None:
    """What the node normalizes, and its scale or "". None too if the scale is yet to come, at the next node."""
    if normalized := _normalized(site, node):
        name = node.outputs[0]
        reader = site.value(name).only_consumer
        if reader and reader.op == "Mul" and site.draft.wiring.scope_of[reader] is site.scope:
            scale = reader.inputs[reader.inputs[0] == name]
            if _is_parameter(site, scale, normalized.sizes, name):
                return None
        return normalized, ""
    for name, scale in (node.inputs, node.inputs[::-1]) if node.op == "Mul" else ():
        inner = site.private_source(name, "Div", "Mul")
        if inner and (normalized := _normalized(site, inner)) and _is_parameter(site, scale, normalized.sizes, name):
            return normalized, scale
    return None


def _is_parameter(site: Site, name: str, sizes: tuple[object, ...], normalized: str) -> bool:
    """Not every runtime broadcasts a scale or a bias, so it must have the normalized sizes, or be able to get them."""
    shape, rank = site[name].shape, site[normalized].rank
    if shape is None or rank is None or name == normalized or None in sizes:
        return False
    leading = len(shape) - len(sizes) if is_weight(site, name) else 0
    return len(shape) <= rank and shape == (1,) * leading + sizes


def _parameter(site: Site, name: str, rank: int) -> str:
    """Without its leading axes of size 1."""
    if site[name].rank == rank:
        return name
    array = weight(site, name)
    return site.add_constant(array.reshape(array.shape[-rank:]), role="parameter")


def _normalized(site: Site, node: Node) -> _Normalized | None:
    for x, other in (node.inputs, node.inputs[::-1]) if node.op == "Mul" else (node.inputs,):
        radicand = _under_root(site, other, inverse=node.op == "Mul")
        if not radicand or site[x].dtype not in _DTYPES:
            continue
        name, epsilon = with_scalar(site, site.private_source(radicand, "Add")) or ("", math.nan)
        mean = site.private_source(name, "ReduceMean")
        if mean and epsilon > 0 and _squared(site, mean.inputs[0]) == x and (sizes := _reduced_sizes(site, mean)):
            return _Normalized(x, sizes, epsilon)
    return None


def _under_root(site: Site, name: str, inverse: bool) -> str:
    """The value of which this is the square root, or one over that; else ""."""
    if (node := site.private_source(name, "Sqrt", "Pow", "Reciprocal", "Div")) is None:
        return ""
    x = node.inputs[0]
    if node.op == "Sqrt":
        return "" if inverse else x
    if node.op == "Pow":
        return x if scalar(site, node.inputs[1], x) == (-0.5 if inverse else 0.5) else ""
    is_inverse = node.op == "Reciprocal" or scalar(site, x, node.inputs[1]) == 1
    return _under_root(site, node.inputs[-1], False) if inverse and is_inverse else ""


def _squared(site: Site, name: str) -> str:
    if (node := site.source(name, "Pow", "Mul")) is None:
        return ""
    x, other = node.inputs
    return x if (other == x if node.op == "Mul" else scalar(site, other, x) == 2) else ""


def _reduced_sizes(site: Site, mean: Node) -> tuple[int, ...] | None:
    """The sizes of the last axes, if they are fixed, and the ones that the node reduces and keeps."""
    shape = site[mean.inputs[0]].shape or ()
    axes = from_front(listed(site, mean, "axes", 1), len(shape))
    if not axes or not mean.attr("keepdims", 1) or sorted(axes) != list(range(len(shape)))[-len(axes) :]:
        return None
    sizes = tuple(size for size in shape[-len(axes) :] if isinstance(size, int) and size > 0)
    return sizes if len(sizes) == len(axes) else None
