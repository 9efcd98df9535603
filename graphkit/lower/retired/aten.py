"""ATen, through which PyTorch exported an operator that ONNX lacked, for Caffe2 to hand back to PyTorch's library."""

from dataclasses import replace
from typing import Any

from graphkit.ir import Node
from graphkit.lower import Builder, CannotLower, Malformed, Wire, find_rule, lowering
from graphkit.lower.aten.operands import bind

# They say how to compute the result, not what it is.
_IGNORED = ("operator", "overload_name", "cudnn_enable", "cudnn_enabled")


@lowering("", "ATen")
def aten_call(b: Builder, node: Node, *operands: Wire | None) -> Any:
    """Constant arguments are attributes under PyTorch's names for them, as in early TorchScript IR."""
    name = node.attr("operator")
    if not isinstance(name, str):
        raise Malformed("it names no operator")
    call = replace(node, op=name, domain="aten").with_attrs(**dict.fromkeys(_IGNORED))
    rule = find_rule("aten", name)
    function = _EXPORTED_ONLY.get(name) if rule is None else rule.function
    if function is None:
        raise CannotLower(f"graphkit does not know PyTorch's {name!r}; register it with graphkit.extend.lowering")
    given: list[Any] = list(operands)
    if name == "index_put":  # The list of indices is spread over the operands.
        given = [given[0], given[1:-2], *given[-2:]]
    elif name == "index":
        given = [given[0], given[1:]]
    arguments, keywords = bind(b, function, call, given, attributes=())
    return function(b, call, *arguments, **keywords)


def _conv_tbc(b: Builder, node: Node, x: Wire, weight: Wire, bias: Wire, pad: int = 0) -> Wire:
    """The input is (time, batch, channels) and the weight (width, in, out)."""
    signal, kernel = b.op("Transpose", x, perm=[1, 2, 0]), b.op("Transpose", weight, perm=[2, 1, 0])
    return b.op("Transpose", b.op("Conv", signal, kernel, bias, pads=[pad, pad]), perm=[2, 0, 1])


_EXPORTED_ONLY: dict[str, Any] = {"conv_tbc": _conv_tbc}
