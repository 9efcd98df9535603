"""Activations that an exporter spelled out."""

import math
from collections.abc import Iterator

from graphkit.ir import Node
from graphkit.repairs.simplify.registry import rule
from graphkit.repairs.simplify.site import Site
from graphkit.repairs.simplify.terms import factors, is_near, polynomial, scalar, with_scalar
from graphkit.rewrite.rewriter import Refusal, become, operand

# onnxruntime runs none of these activations in another dtype.
_DTYPES = ("float32", "float16")
_TANH_SLOPE = math.sqrt(2 / math.pi)
_GELU_ARGUMENTS = {"Erf": {1: math.sqrt(0.5)}, "Tanh": {1: _TANH_SLOPE, 3: 0.044715 * _TANH_SLOPE}}
_CLIP_BOUNDS_AS_INPUTS = 11


def _gated(node: Node, site: Site, coefficient: float, *ops: str) -> Iterator[tuple[str, Node]]:
    """Each way to read the node as `coefficient * x * gate`, where one of `ops` computes the gate for it alone."""
    if (dtype := site[node.outputs[0]].dtype) not in _DTYPES:
        return
    number, names = factors(site, node) if coefficient != 1 else (1, list(node.inputs))
    if len(names) == 2 and is_near(number, coefficient, dtype):
        for x, other in (names, names[::-1]):
            if gate := site.private_source(other, *ops):
                yield x, gate


@rule("Mul", "Div")
def fuse_gelu(node: Node, site: Site) -> Node | None:
    """Makes a Gelu of its formula with Erf or with Tanh, from opset 20."""
    for x, gate in _gated(node, site, 0.5, "Add") if site.target >= 20 else ():
        name, one = with_scalar(site, gate) or ("", 0)
        curve = site.private_source(name, *_GELU_ARGUMENTS) if one == 1 else None
        if curve and is_near(polynomial(site, curve.inputs[0], x), _GELU_ARGUMENTS[curve.op], site[x].dtype):
            return become(node, "Gelu", x, approximate="tanh" if curve.op == "Tanh" else None)
    return None


@rule("Mul")
def fuse_swish(node: Node, site: Site) -> Node | None:
    """Makes a Swish of `x * Sigmoid(alpha * x)`, at opset 24. onnxruntime runs it at no later one."""
    for x, gate in _gated(node, site, 1, "Sigmoid") if site.target == 24 else ():
        if (argument := polynomial(site, gate.inputs[0], x)).keys() == {1}:
            return become(node, "Swish", x, alpha=None if argument[1] == 1 else float(argument[1]))
    return None


@rule("Mul")
def fuse_mish(node: Node, site: Site) -> Node | None:
    """Makes a Mish of `x * Tanh(Softplus(x))`, from opset 18."""
    for x, gate in _gated(node, site, 1, "Tanh") if site.target >= 18 else ():
        if (softplus := site.source(gate.inputs[0], "Softplus")) and softplus.inputs[0] == x:
            return become(node, "Mish", x)
    return None


@rule("Mul")
def fuse_hard_swish(node: Node, site: Site) -> Node | None:
    """Makes a HardSwish of `x * HardSigmoid(x)`, from opset 14."""
    for x, gate in _gated(node, site, 1, "HardSigmoid") if site.target >= 14 else ():
        is_sixth = is_near(gate.attr("alpha", 0.2), 1 / 6, site[x].dtype)
        if gate.inputs[0] == x and is_sixth and gate.attr("beta", 0.5) == 0.5:
            return become(node, "HardSwish", x)
    return None


@rule("Mul", "Div")
def fuse_hard_sigmoid(node: Node, site: Site) -> str | None:
    """Makes a HardSigmoid of `Clip(x + 3, 0, 6) / 6` and its like, alone or as the gate of a product."""
    if not any(site.source(name, "Clip", "Mul") for name in node.inputs):
        return None
    if (dtype := site[node.outputs[0]].dtype) not in _DTYPES:
        return None
    number, names = factors(site, node)
    for name in names if len(names) <= 2 and len(set(names)) == len(names) else ():
        if (clip := site.private_source(name, "Clip")) is None:
            continue
        low, high = _bounds(site, clip)
        if low == 0 and high and high != 1 and is_near(number * high, 1, dtype):
            x, shift = with_scalar(site, site.private_source(clip.inputs[0], "Add")) or (clip.inputs[0], 0)
            gate = site.op("HardSigmoid", x, alpha=1 / high, beta=shift / high)
            return gate if len(names) == 1 else site.op("Mul", *(gate if one == name else one for one in names))
    return None


@rule("Relu", "Clip", "Min", "Max")
def merge_clips(node: Node, site: Site) -> Node | str | None:
    """Makes one Clip of two Relus, Clips, or Mins and Maxes with a constant."""
    x = _clipped(site, node)
    if site[x].dtype not in _DTYPES or (inner := site.source(x, "Relu", "Clip", "Min", "Max")) is None:
        return None
    first, second = _bounds(site, inner), _bounds(site, node)
    low, high = _composed(first, second)
    # onnxruntime takes a bound that is left out for the largest finite number, which changes an infinity.
    has_clip = "Clip" in (node.op, inner.op)
    if (low, high) == first and (inner.op == "Clip" or not has_clip):
        return x
    if not site.private_source(x, inner.op) or (None in (low, high) and not has_clip):
        return None
    x = _clipped(site, inner)
    if site.target < _CLIP_BOUNDS_AS_INPUTS:
        return become(node, "Clip", x, min=low, max=high)
    names = ["" if one is None else site.constant_like(one, x, role) for role, one in (("min", low), ("max", high))]
    return become(node, "Clip", x, *(names if names[1] else names[:1]))


_Bounds = tuple[float | None, float | None]


def _composed(first: _Bounds, second: _Bounds) -> _Bounds:
    def clipped(number: float) -> float:
        number = number if second[0] is None else max(number, second[0])
        return number if second[1] is None else min(number, second[1])

    low, high = (outer if inner is None else clipped(inner) for inner, outer in zip(first, second, strict=True))
    return low, high


def _clipped(site: Site, node: Node) -> str:
    if node.op in ("Relu", "Clip"):
        return node.inputs[0]
    return pair[0] if len(node.inputs) == 2 and (pair := with_scalar(site, node)) else ""


def _bounds(site: Site, node: Node) -> _Bounds:
    """None for a side that is open. Raises Refusal unless the others are finite numbers, in order."""
    bounds: _Bounds
    if node.op == "Relu":
        return 0.0, None
    if node.op != "Clip":
        number = pair[1] if len(node.inputs) == 2 and (pair := with_scalar(site, node)) else math.nan
        bounds = (number, None) if node.op == "Max" else (None, number)
    elif site.target < _CLIP_BOUNDS_AS_INPUTS:
        bounds = node.attr("min"), node.attr("max")
    else:
        bounds = _bound(site, operand(node, 1)), _bound(site, operand(node, 2))
    given = [one for one in bounds if one is not None]
    if not given or not all(map(math.isfinite, given)) or given != sorted(given):
        raise Refusal("its bounds are not finite constants in order")
    return bounds


def _bound(site: Site, name: str) -> float | None:
    number = scalar(site, name, name) if name else None
    return math.nan if name and number is None else number
