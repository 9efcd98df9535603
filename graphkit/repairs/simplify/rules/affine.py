"""A scale or a shift for each channel, folded into the weights of the layer beside it."""

from dataclasses import dataclass, replace

import numpy as np

from graphkit.ir import Node
from graphkit.ops.traits import RESHAPING
from graphkit.repairs.simplify.registry import rule
from graphkit.repairs.simplify.site import Site
from graphkit.repairs.simplify.terms import is_own_weight, is_weight, scalar, weight, with_scalar
from graphkit.rewrite.rewriter import Refusal, operand

_DTYPES = ("float32", "float64", "float16")
# Each has its weight as its second operand and, but for MatMul, its bias as its third.
_NORMALIZATIONS = ("BatchNormalization", "InstanceNormalization", "LayerNormalization")
_LAYERS = ("Conv", "ConvTranspose", "Gemm", "MatMul", *_NORMALIZATIONS)


@dataclass(frozen=True, slots=True)
class _Layer:
    """A node whose result has `channels` along an `axis`, which is counted from the back."""

    node: Node
    rank: int
    axis: int
    channels: int


@rule("BatchNormalization")
def fuse_batch_normalization(node: Node, site: Site) -> Node | None:
    """Folds a BatchNormalization into the weights of the Conv, ConvTranspose, Gemm or MatMul before it."""
    layer = _layer(site, node.inputs[0])
    if layer is None or layer.axis != 1 - layer.rank or not _is_inference(node):
        return None
    if not all(is_weight(site, name) and site[name].shape == (layer.channels,) for name in node.inputs[1:]):
        return None
    scale, shift, mean, variance = (weight(site, name).astype(np.float64) for name in node.inputs[1:])
    with np.errstate(all="ignore"):
        scale = scale / np.sqrt(variance + node.attr("epsilon", 1e-5))
        return _folded(site, layer, node, scale, shift - mean * scale)


@rule("Mul", "Div", order=1)
def fuse_scale(node: Node, site: Site) -> Node | None:
    """Folds a Mul or a Div by a constant for each channel into the weights of the layer before it."""
    for name, other in (node.inputs, node.inputs[::-1]) if node.op == "Mul" else (node.inputs,):
        if is_weight(site, other) and (layer := _layer(site, name)):
            scale = _for_each_channel(site, layer, other)
            with np.errstate(all="ignore"):
                return _folded(site, layer, node, scale if node.op == "Mul" else 1 / scale, None)
    return None


@rule("Add", "Sub", order=1)
def fuse_bias(node: Node, site: Site) -> Node | None:
    """Folds an Add or a Sub of a constant for each channel into the bias of the layer before it."""
    for name, other in (node.inputs, node.inputs[::-1]) if node.op == "Add" else (node.inputs,):
        if is_weight(site, other) and (layer := _layer(site, name)) and layer.node.op != "MatMul":
            shift = _for_each_channel(site, layer, other)
            return _folded(site, layer, node, None, shift if node.op == "Add" else -shift)
    return None


@rule("Conv", "ConvTranspose", "Gemm", "MatMul", order=1)
def fuse_input_scale(node: Node, site: Site) -> Node | None:
    """Folds a Mul or a Div by a number into the weights of the convolution or the matrix product after it."""
    x, name = node.inputs[:2]
    if (scaling := site.private_source(x, "Mul", "Div")) is None or site.value(x).only_consumer is None:
        return None
    if site[x].dtype not in _DTYPES or site[name].dtype != site[x].dtype or not is_own_weight(site, name):
        return None
    x, number = _scaled_operand(site, scaling)
    if not number:
        return None
    return node.with_input(0, x).with_input(1, _add_scaled(site, weight(site, name), np.array(number)))


@rule("Mul", "Div", order=2)
def fuse_projection_scale(node: Node, site: Site) -> str | None:
    """Folds a Mul or a Div by a number into the weights of a MatMul further up, past Reshapes, Transposes and other
    MatMuls: an attention's scale goes into a projection that has no bias."""
    x, number = _scaled_operand(site, node)
    if not 0 < abs(number) <= 1 or site[x].dtype not in _DTYPES:  # A larger one could overflow on the way.
        return None
    steps: list[Node] = []
    while (step := site.private_source(x, "MatMul", "Transpose", *RESHAPING)) and site.value(x).only_consumer:
        if step.op == "MatMul" and is_own_weight(site, step.inputs[1]):
            x = site.reroute(step.with_input(1, _add_scaled(site, weight(site, step.inputs[1]), np.array(number))))
            for later in reversed(steps):
                x = site.reroute(later.with_input(0, x))
            return x
        steps.append(step)
        x = step.inputs[0]
    return None


def _scaled_operand(site: Site, node: Node) -> tuple[str, float]:
    """What a Mul or a Div scales, and by which number; 0 if by none."""
    if node.op == "Mul":
        return with_scalar(site, node) or ("", 0)
    divisor = scalar(site, node.inputs[1], node.inputs[0])
    return node.inputs[0], 1 / divisor if divisor else 0


def _is_inference(node: Node) -> bool:
    return not any(node.outputs[1:]) and not node.attr("training_mode", 0) and node.attr("spatial", 1) == 1


def _layer(site: Site, name: str) -> _Layer | None:
    node = site.private_source(name, *_LAYERS)
    if node is None or not _is_inference(node) or site[name].dtype not in _DTYPES:
        return None
    # Weights that are computed or dequantized stay as they are, and so does their bias.
    if not all(is_weight(site, one) and site[one].dtype == site[name].dtype for one in node.inputs[1:3] if one):
        return None
    rank, shape = site[name].rank, site[node.inputs[1]].shape
    if not rank or not shape or not all(isinstance(size, int) and size > 0 for size in shape):
        return None
    match node.op:
        case "Conv" | "BatchNormalization" | "InstanceNormalization":
            axis, channels = 1 - rank, shape[0]
        case "ConvTranspose":
            axis, channels = 1 - rank, shape[1] * node.attr("group", 1)
        case "Gemm" | "MatMul" if len(shape) == 2:
            axis, channels = -1, shape[not node.attr("transB", 0)]
        case "LayerNormalization" if node.attr("axis", -1) in (-1, rank - 1) and shape == (site[name].size(-1),):
            axis, channels = -1, shape[0]
        case _:
            return None
    return _Layer(node, rank, axis, channels) if isinstance(channels, int) and axis < 0 else None


def _for_each_channel(site: Site, layer: _Layer, name: str) -> np.ndarray:
    shape = site[name].shape or ()
    wide = [(axis, size) for axis, size in enumerate(shape, -len(shape)) if size != 1]
    if len(shape) > layer.rank or wide not in ([], [(layer.axis, layer.channels)]):
        raise Refusal(f"{name!r} varies along another axis than the channels")
    return np.broadcast_to(weight(site, name).astype(np.float64).ravel(), layer.channels)


def _folded(site: Site, layer: _Layer, last: Node, scale: np.ndarray | None, shift: np.ndarray | None) -> Node:
    """The layer, giving `scale * result + shift` in place of the `last` node."""
    node, bias = replace(layer.node, outputs=last.outputs[:1]), operand(layer.node, 2)
    if scale is not None and node.op not in _NORMALIZATIONS and not is_own_weight(site, node.inputs[1]):
        raise Refusal("a weight that is shared would be stored twice")
    if node.op == "MatMul" and shift is not None:
        if site[node.inputs[0]].rank != 2:
            raise Refusal("only a Gemm has a bias")
        node = replace(node, op="Gemm")
    if bias or shift is not None:
        total = weight(site, bias).astype(np.float64) * node.attr("beta", 1.0) if bias else np.zeros(layer.channels)
        total = total * (1 if scale is None else scale) + (0 if shift is None else shift)
        held = _finite(total, site[last.outputs[0]].dtype)
        node = node.with_input(2, site.add_constant(held, role="bias")).with_attrs(beta=None)
    if scale is not None:
        array = weight(site, node.inputs[1])
        node = node.with_input(1, _add_scaled(site, array, _spread(node, scale, array.shape)))
    return node


def _spread(node: Node, scale: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """The channels' scales, in a shape that broadcasts to the weight's."""
    if node.op == "ConvTranspose":
        groups = node.attr("group", 1)
        scale = scale.reshape(groups, -1).repeat(shape[0] // groups, axis=0)
    elif node.op in ("Gemm", "MatMul") and not node.attr("transB", 0):
        return scale
    return scale.reshape(scale.shape + (1,) * (len(shape) - scale.ndim))


def _add_scaled(site: Site, array: np.ndarray, scale: np.ndarray) -> str:
    """Refuses a product that overflows the dtype, or that loses digits among its smallest numbers."""
    if not array.size:
        raise Refusal("the weight is empty")
    wide = np.result_type(array.dtype, np.float32)
    with np.errstate(all="ignore"):
        exact = array * _finite(scale, wide.name)
        held = _finite(exact, array.dtype.name)
        smallest = np.finfo(array.dtype).smallest_normal
        spread = (1,) * (array.ndim - scale.ndim) + scale.shape
        others = tuple(axis for axis, size in enumerate(spread) if size == 1)
        peaks = np.maximum(array.max(others, keepdims=True), -array.min(others, keepdims=True)).astype(np.float64)
        scaled = peaks * np.abs(scale)
        if ((scaled > 0) & (scaled < peaks) & (scaled < smallest)).any():
            raise Refusal("a channel's weights would underflow")
    return site.add_constant(held, role="weight")


def _finite(numbers: np.ndarray, dtype: str | None) -> np.ndarray:
    with np.errstate(all="ignore"):
        held = numbers.astype(dtype, copy=False)
    if not np.isfinite(held).all():
        raise Refusal(f"the folded numbers do not fit {dtype}")
    return held
