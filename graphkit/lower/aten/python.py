"""Python's own operators in an fx graph, on sizes and on tensors, as the ATen operators that they stand for."""

from dataclasses import replace
from functools import reduce
from typing import Any

from graphkit.ir import Node, dtypes
from graphkit.lower import CannotLower, Malformed, Wire, is_number, is_tensor
from graphkit.lower.aten.arithmetic import where
from graphkit.lower.aten.builder import AtenBuilder, as_number
from graphkit.lower.aten.containers import concatenate_lists, item_at, slice_list
from graphkit.lower.aten.indexing import is_mask
from graphkit.lower.aten.operands import Ignored, members, size, tensor
from graphkit.lower.aten.promotion import promoted
from graphkit.lower.aten.rules import Sharing, aten

_AUGMENTED = {
    **{f"i{op}": (op, f"{op}_") for op in ("add", "sub", "mul", "pow")},
    **{f"i{op}": (f"__{op}__", f"__i{op}__") for op in ("and", "or", "xor", "lshift", "rshift")},
    "itruediv": ("div", "div_"),
    "ifloordiv": ("floordiv", "floor_divide_"),
    "imod": ("remainder", "remainder_"),
}
_FUNCTIONS = ("acos", "asin", "atan", "cos", "cosh", "log2", "sin", "sinh", "sqrt", "tan", "tanh")
_IN_ATEN = {
    **{f"operator::{op}": op for op in ("add", "sub", "mul", "floordiv", "pow", "neg", "abs", "matmul")},
    **{f"operator::{op}": op for op in ("eq", "ne", "lt", "le", "gt", "ge")},
    **{f"operator::{op}": f"__{op.rstrip('_')}__" for op in ("and_", "or_", "xor", "not_", "lshift", "rshift")},
    **{f"operator::{op}": plain for op, (plain, _) in _AUGMENTED.items()},
    "operator::truediv": "div",
    "operator::mod": "remainder",
    "operator::pos": "alias",
    "operator::invert": "bitwise_not",
    "builtins::abs": "abs",
    "builtins::len": "len",
    "math::pow": "pow",
    **{f"math::{op}": op for op in (*_FUNCTIONS, "exp", "log", "floor", "ceil", "trunc")},
    **{f"torch::{prefix}sym_{op}": op for op in _FUNCTIONS for prefix in ("", "_")},
    "torch::sym_max": "maximum",
    "torch::sym_min": "minimum",
    "torch::sym_not": "__not__",
    "torch::sym_float": "item",
    "torch::sym_int": "item",
    "builtins::float": "item",
    "builtins::int": "item",
    "builtins::max": "maximum",
    "builtins::min": "minimum",
    "builtins::round": "round",
}
_RESULT_DTYPES = dict.fromkeys(("floor", "ceil", "trunc", "sym_int", "int", "len"), "int64")
_RESULT_DTYPES |= dict.fromkeys(("sym_float", "float"), "float64")


@aten(*_IN_ATEN, result=Sharing.AS_RETURNED, takes_complex=True)
def python_operator(b: AtenBuilder, node: Node, x: Any, *others: Any) -> tuple[Any]:
    others = () if (node.op, others) == ("round", (None,)) else others
    op, operands = _IN_ATEN[f"{node.domain}::{node.op}"], (x, *others)
    if op == "add" and len(others) == 1 and isinstance(x, list | tuple):
        return (concatenate_lists(b, list(x), members(b, others[0])),)
    if len(others) > 1:
        raise Malformed(f"it has {len(operands)} arguments")
    if node.op in _AUGMENTED and is_tensor(x):
        return (b.apply(_AUGMENTED[node.op][1], *operands),)
    dtype = "int64" if (op, others) == ("round", ()) else _RESULT_DTYPES.get(node.op)
    if not all(map(is_number, operands)):
        if node.domain != "operator" and op not in ("abs", "len", "item"):
            raise CannotLower("it takes Python's numbers, and is given something else")
        result = b.apply(op, *operands)
        return (as_number(b, result, dtype) if dtype else result,)
    if op == "pow" and node.domain == "operator" and _is_whole_power(b, *operands):
        operands = (replace(tensor(b, x), scalar=False), *others)
    return (as_number(b, b.apply(op, *operands), dtype),)


def _is_whole_power(b: AtenBuilder, *operands: Any) -> bool:
    is_negative = isinstance(operands[-1], int) and operands[-1] < 0
    return not is_negative and all(dtypes.is_integer(tensor(b, operand).dtype) for operand in operands)


@aten("torch::sym_ite")
def if_then_else(b: AtenBuilder, node: Node, test: Wire, then: Any, otherwise: Any) -> Any:
    return as_number(b, where(b, test, *promoted(b, then, otherwise)), None)


@aten("torch::sym_sum")
def sum_of_sizes(b: AtenBuilder, node: Node, *terms: Any) -> Any:
    listed = terms[0] if len(terms) == 1 and isinstance(terms[0], list) else terms
    return reduce(lambda total, term: as_number(b, b.apply("add", total, term), None), listed, 0)


@aten("F::normalize")
def normalize(
    b: AtenBuilder, node: Node, input: Wire, p: Any = 2.0, dim: Any = 1, eps: Any = 1e-12, out: Ignored = None
) -> Any:
    return b.apply("div", input, b.apply("clamp_min", b.apply("linalg_vector_norm", input, p, dim, True), eps))


@aten("operator::getitem", result=Sharing.AS_RETURNED)
def get_item(b: AtenBuilder, node: Node, x: Any, index: Any) -> tuple[Any]:
    if is_tensor(x) and not b.declared_input(0).spelling.endswith("[]"):
        view, arrays = _basic_indexing(b, x, index)
        return (b.apply("index", view, arrays) if arrays else view,)
    if isinstance(index, list) and len(index) == 1 and isinstance(part := index[0], slice):
        return (slice_list(b, x, part.start, part.stop, 1 if part.step is None else part.step),)
    return (item_at(b, x, size(b, index)),)


@aten("operator::setitem", result=Sharing.AS_RETURNED)
def set_item(b: AtenBuilder, node: Node, x: Wire, index: Any, value: Any) -> tuple[None]:
    view, arrays = _basic_indexing(b, x, index)
    values = replace(tensor(b, value, x.dtype), scalar=False)
    b.apply(*(("index_put_", view, arrays, values) if arrays else ("copy_", view, values)))
    return (None,)


def _basic_indexing(b: AtenBuilder, x: Wire, index: Any) -> tuple[Wire, list[Wire | None]]:
    """The view that numbers, slices and None give, and the tensors that then index its axes."""
    parts = [_index(b, part) for part in (index if isinstance(index, list | tuple) else [index])]
    taken = sum(part.rank if is_mask(part) else part is not None and part is not ... for part in parts)
    elided = x.rank - taken if ... in parts else 0
    axis, covered = 0, 0
    arrays: list[Wire | None] = []
    for part in parts:
        if part is ...:
            axis += elided
        elif part is None:
            x, axis = b.apply("unsqueeze", x, axis), axis + 1
        elif isinstance(part, slice):
            x, axis = b.apply("slice", x, axis, part.start, part.stop, part.step), axis + 1
        elif is_tensor(part) and (part.rank or is_mask(part)):
            arrays += [*[None] * (axis - covered), part]
            covered = axis = axis + (part.rank if is_mask(part) else 1)
        else:
            x = b.apply("select", x, axis, part)
    return x, arrays


def _index(b: AtenBuilder, part: Any) -> Any:
    if isinstance(part, bool):
        raise CannotLower("it indexes with a Python bool")
    return b.apply("tensor", part) if isinstance(part, list) else part
