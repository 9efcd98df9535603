"""Einstein summation, in the plain form that runtimes agree on: lower case, no ellipsis, an explicit result."""

import re
import string
from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import replace
from functools import reduce

from graphkit.ir import Node, dtypes
from graphkit.lower import Builder, CannotLower, Malformed, ShapeFault, Wire
from graphkit.lower.aten.operands import Ignored, Tensors
from graphkit.lower.aten.promotion import promote_types
from graphkit.lower.aten.reductions import summed
from graphkit.lower.aten.rules import Sharing, aten
from graphkit.lower.aten.state import state

_TERM = re.compile(r"([A-Za-z]*)(\.\.\.)?([A-Za-z]*)")


def _labels(term: str, count: int) -> list[str | int]:
    """The `count` axes under an ellipsis are numbered from the last, as they broadcast."""
    if not (match := _TERM.fullmatch(term)):
        raise Malformed(f"{term!r} is not a term of an equation")
    return [*match[1], *(range(count, 0, -1) if match[2] else ()), *match[3]]


@aten("einsum", result=Sharing.AS_RETURNED)
def einsum(b: Builder, node: Node, equation: str, tensors: Tensors, path: Ignored = None) -> Wire:
    left, arrow, right = equation.replace(" ", "").partition("->")
    terms = left.split(",")
    if len(terms) != len(tensors):
        raise Malformed(f"its equation has {len(terms)} terms for {len(tensors)} tensors")
    counts = [x.rank - len(term) + 3 if "..." in term else 0 for term, x in zip(terms, tensors, strict=True)]
    if not arrow:
        right = "..." + "".join(sorted(letter for letter in left if letter.isalpha() and left.count(letter) == 1))
    inputs, output = list(map(_labels, terms, counts)), _labels(right, max(counts))
    result = contracted(b, tensors, inputs, output)
    if len(tensors) == 1 and set(inputs[0]) == set(output):  # It only transposes, or takes a diagonal.
        return state(b).aliases.perhaps_copy(b, result, tensors[0])
    return replace(result)


def contracted(b: Builder, tensors: Tensors, inputs: Sequence[Sequence[Hashable]], output: Sequence[Hashable]) -> Wire:
    used = dict.fromkeys(label for labels in inputs for label in labels)
    if len(set(output)) != len(output) or not set(output) <= set(used):
        raise Malformed("its equation's result repeats a letter, or has one that no operand has")
    if len(used) > len(string.ascii_lowercase):
        raise CannotLower(f"it has {len(used)} different axes, and ONNX has letters for 26")
    letters = dict(zip(used, string.ascii_lowercase, strict=False))
    known = [x.fact.dtype for x in tensors if x.fact.dtype]
    uses = Counter(label for labels in (*inputs, output) for label in labels)
    operands, terms = [], []
    for x, labels in zip(tensors, inputs, strict=True):
        if x.fact.rank not in (None, len(labels)):
            raise ShapeFault(f"its equation names {len(labels)} axes of {x.fact}")
        x = b.cast(x, reduce(promote_types, known)) if known else x
        x, kept = _with_own_axes_summed(b, x, labels, uses, "int64" if len(tensors) == 1 else None)
        operands.append(x)
        terms.append("".join(map(letters.__getitem__, kept)))
    return _einsum_node(b, operands, terms, "".join(map(letters.__getitem__, output)))


def _with_own_axes_summed(
    b: Builder, x: Wire, labels: Sequence[Hashable], uses: Counter[Hashable], dtype: str | None
) -> tuple[Wire, Sequence[Hashable]]:
    """Einsum would add up integers in float64."""
    own = [axis for axis, label in enumerate(labels) if uses[label] == 1]
    if not own or dtypes.is_float(x.fact.dtype or "float32"):
        return x, labels
    return summed(b, x, own, dtype=dtype), [label for label in labels if uses[label] > 1]


def _einsum_node(b: Builder, operands: Tensors, terms: list[str], result: str) -> Wire:
    if any(0 in (x.fact.shape or ()) for x in operands):  # onnxruntime's Einsum would end the process.
        pairs = [pair for x, term in zip(operands, terms, strict=True) for pair in zip(term, b.sizes(x), strict=True)]
        lengths = {letter: length for letter, length in pairs if length != 1}
        return b.full([lengths.get(letter, 1) for letter in result], 0, operands[0].dtype)
    return operands[0] if terms == [result] else b.op("Einsum", *operands, equation=f"{','.join(terms)}->{result}")
