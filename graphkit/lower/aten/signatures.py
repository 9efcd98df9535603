"""The operands that PyTorch's own overloads of each operator take, so that no rule mistakes a form that it lacks.

Operators share rules, and TorchScript IR names no overload: without this, `floor(x, out)` could pass for
`round(x, decimals)`.
"""

import re
from functools import cache
from typing import Any

from graphkit.ir import Node
from graphkit.lower import Builder, Malformed, is_tensor
from graphkit.ops.aten import base_name, schemas

# Until named tensors were removed, these had an overload with one more option.
_TOOK_NAMES = ("empty", "full", "ones", "rand", "randn", "unflatten", "zeros")
_TAKES_TENSOR = re.compile(r"(Tensor|Any|Future|t\w*)\??")


@cache
def _tensor_places(op: str) -> list[bool] | None:
    """For each place of the longest overload, whether some overload takes a tensor there."""
    forms = [schema.parameters for schema in (*schemas("aten", op), *schemas("aten", f"{op}_"))]
    if not forms:
        return None
    places = range(max(map(len, forms)) + (op in _TOOK_NAMES))
    return [any(_TAKES_TENSOR.fullmatch(form[place].type) for form in forms if place < len(form)) for place in places]


def check_signature(b: Builder, node: Node, operands: list[Any]) -> None:
    """IR with braces is left to the rules: it gives lists as several operands, and numbers as tensors."""
    if node.domain != "aten" or b.wiring.document.braces or node.attributes or not operands:
        return
    if (places := _tensor_places(base_name(node.op))) is None:
        return
    last = len(operands) - 1
    ends_in_tensor = is_tensor(operands[last]) and "[]" not in b.declared_input(last).spelling
    if last >= len(places) or (ends_in_tensor and not places[last]):
        hint = "; `out=` cannot be converted" if ends_in_tensor else ""
        raise Malformed(f"graphkit knows no form of it with these {len(operands)} operands{hint}")
