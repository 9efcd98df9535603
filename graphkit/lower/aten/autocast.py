"""The casts that autocast makes. The program holds none of them, only the dtype that each result came to have."""

from typing import Any

from graphkit.ir import Node
from graphkit.lower import Builder, CannotLower, declaration, is_tensor

_ELIGIBLE = ("float16", "bfloat16", "float32")
# They are cast down even where an operand has the lower precision already.
_PRODUCTS = {
    *("addbmm", "addmm", "addmv", "addr", "baddbmm", "bmm", "einsum", "linalg_matmul", "linear", "matmul", "mm", "mv"),
    *("_convolution", "convolution", "prelu", "scaled_dot_product_attention", "tensordot"),
    *(f"{op}{spatial}d" for op in ("conv", "conv_transpose") for spatial in (1, 2, 3)),
}


def autocast_operands(b: Builder, node: Node, operands: list[Any], dtype: str) -> list[Any]:
    """Which operators autocast touches depends on the device and the release, so the stated result decides."""
    flat = [item for operand in operands for item in (operand if isinstance(operand, list) else [operand])]
    found = {item.fact.dtype for item in flat if is_tensor(item)}.intersection(_ELIGIBLE)
    result = next(filter(None, b.wiring.writes[node]), None)
    if not found or result is None or node.domain == "higher_order":
        return operands
    stated = declaration(result)
    if stated.type.dtype is None and stated.spelling in ("", "Tensor"):
        raise CannotLower("it runs under autocast, and the graph does not state which dtype that gave it")
    target = stated.type.dtype or ""
    if target not in (dtype, "float32") or (target in found and node.op not in _PRODUCTS):
        return operands

    def recast(item: Any) -> Any:
        if isinstance(item, list):
            return list(map(recast, item))
        return b.cast(item, target) if is_tensor(item) and item.fact.dtype in _ELIGIBLE else item

    return list(map(recast, operands))
