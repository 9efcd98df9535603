"""The operands that PyTorch's own overloads of each operator take, so that no rule mistakes a form that it lacks.

Operators share rules, and the IR names no overload: without this, `floor(x, out)` could pass for `round(x, decimals)`.
signatures.txt, which tests/jit/record_torch.py writes, has a mark for each place of the longest overload without
`out=`: `T` where some overload takes a tensor, and `-` where none does.
"""

from functools import cache
from importlib.resources import files
from typing import Any

from graphkit.ir import Node
from graphkit.lower import Builder, Malformed, is_tensor
from graphkit.lower.aten.rules import base_name


@cache
def _signatures() -> dict[str, str]:
    words = files(__package__).joinpath("signatures.txt").read_text(encoding="utf-8").split()
    return {op: marks for op, _, marks in (word.partition(":") for word in words)}


def check_signature(b: Builder, node: Node, operands: list[Any]) -> None:
    """IR with braces is left to the rules: it gives lists as several operands, and numbers as tensors."""
    marks = _signatures().get(base_name(node.op))
    if marks is None or node.domain != "aten" or b.wiring.document.braces or node.attributes or not operands:
        return
    last = len(operands) - 1
    ends_in_tensor = is_tensor(operands[last]) and "[]" not in b.declared_input(last).spelling
    if last >= len(marks) or (ends_in_tensor and marks[last] != "T"):
        hint = "; `out=` cannot be converted" if ends_in_tensor else ""
        raise Malformed(f"graphkit knows no form of it with these {len(operands)} operands{hint}")
