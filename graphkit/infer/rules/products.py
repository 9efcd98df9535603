"""Matrix products, in floats and quantised."""

import re

from graphkit.infer.call import ABSENT, NEWEST_OPSET, Call, Undecided, show
from graphkit.infer.registry import rule
from graphkit.infer.rules.elementwise import broadcast_operands, common_dtype
from graphkit.ir import Dim, Fact, Shape
from graphkit.ir.dims import product, provably_differ


def _require_inner(call: Call, left: Shape, right: Shape, inner: tuple[Dim, Dim], *operands: int) -> None:
    if inner[0] == inner[1]:
        return
    if not provably_differ(*inner):
        call.require_equal(*inner, "the inner sizes of its product")
    else:
        message = f"cannot multiply {show(left)} by {show(right)}: the inner sizes are {inner[0]} and {inner[1]}"
        call.report("shape-mismatch", message, *operands)


def matmul_shape(call: Call, left: Shape | None, right: Shape | None, second: int = 1) -> Shape | None:
    """As numpy.matmul. `second` is the right operand's position."""
    if left is None or right is None:
        return None
    if not left or not right:
        raise call.refuse("rank-mismatch", "cannot multiply a scalar as a matrix", 0, second)
    _require_inner(call, left, right, (left[-1], right[-min(2, len(right))]), 0, second)
    batch = broadcast_operands(call, (left[:-2], right[:-2]), 0, second) or ()
    return (*batch, *left[-2:-1], *(right[-1:] if len(right) > 1 else ()))


@rule("MatMul")
def matmul(call: Call, a: Fact, b: Fact) -> Fact:
    return Fact(a.dtype if a.dtype == b.dtype else common_dtype(call, (0, 1)), matmul_shape(call, a.shape, b.shape))


@rule("MatMulInteger")
def matmul_integer(call: Call, a: Fact, b: Fact) -> Fact:
    call.leave_open(operands=(2, 3))
    return Fact("int32", matmul_shape(call, a.shape, b.shape))


@rule("QLinearMatMul")
def qlinear_matmul(call: Call, a: Fact) -> Fact:
    call.leave_open(operands=(1, 2, 4, 5, 6, 7))
    return Fact(call.operand(7).dtype, matmul_shape(call, a.shape, call.operand(3).shape, 3))


def gemm_shape(call: Call, second: int = 1) -> Shape:
    """[M, K] x [K, N] -> [M, N], after the optional transposes."""
    first = call.operand(0).shape
    if call.opset >= 29 and not call.node.domain and first and len(first) != 2:
        swapped = (*first[:-2], *first[:-3:-1]) if call.integer("transA", 0) else first
        right = call.dims(second, 2)
        return matmul_shape(call, swapped, right[::-1] if call.integer("transB", 0) else right) or ()
    if call.opset < 7 and not call.node.domain and first is not None and len(first) > 2:
        first = (first[0], product(first[1:]))  # As Caffe2's FC, which early exports relied on.
    left = first if first is not None and len(first) == 2 else call.dims(0, 2)
    right = call.dims(second, 2)
    left = left[::-1] if call.integer("transA", 0) else left
    right = right[::-1] if call.integer("transB", 0) else right
    _require_inner(call, left, right, (left[1], right[0]), 0, second)
    return left[0], right[1]


@rule("Gemm")
@rule("FusedGemm", domain="com.microsoft")
def gemm(call: Call, a: Fact, b: Fact, bias: Fact) -> Fact:
    if a.shape is None and 29 <= call.opset < NEWEST_OPSET:  # From then on, A may have any rank.
        return Fact(common_dtype(call, (0, 1, 2)))
    shape = gemm_shape(call)
    if bias is not ABSENT:
        call.require_broadcast(2, shape, 1)
    return Fact(common_dtype(call, (0, 1, 2)), shape)


@rule("Det")
def determinant(call: Call, x: Fact) -> Fact:
    call.require_rank(0, 2)
    if x.shape is not None:
        call.same(x.shape[-2], x.shape[-1], "the matrix's sides", 0)
    return Fact(x.dtype, x.shape and x.shape[:-2])


def _einsum_terms(call: Call) -> tuple[list[str], str]:
    """The term of each operand and that of the result, with "." for "..."."""
    equation = call.text("equation").replace(" ", "").replace("...", ".")
    if not re.fullmatch(r"[A-Za-z.,]*(->[A-Za-z.]*)?", equation):
        raise Undecided
    operands, arrow, result = equation.partition("->")
    terms = operands.split(",")
    if len(terms) != len(call.inputs):
        raise call.refuse("shape-mismatch", f"its equation has {len(terms)} terms for {len(call.inputs)} operands")
    if not arrow:
        once = sorted(letter for letter in set(operands) if letter.isalpha() and operands.count(letter) == 1)
        result = "." * ("." in operands) + "".join(once)
    if strays := sorted(set(result) - set(operands) - {"."}):
        raise call.refuse("shape-mismatch", f"its result has the letter {strays[0]!r}, which no operand has")
    return terms, result


def einsum_sizes(call: Call) -> tuple[dict[str, Dim], Shape, str] | None:
    """Each letter's size, the shape that "..." stands for, and the result's term, in which "." is that shape."""
    terms, result = _einsum_terms(call)
    sizes: dict[str, Dim] = {}
    spread: list[Shape] = [()]
    for position, (term, fact) in enumerate(zip(terms, call.inputs, strict=True)):
        if fact.shape is None and "." in term:
            return None
        before, dots, after = term.partition(".")
        shape = (None,) * len(term) if fact.shape is None else fact.shape
        if len(shape) < len(before + after) or (not dots and len(shape) > len(term)):
            message = f"the term {term.replace('.', '...')!r} does not fit rank {len(shape)}"
            raise call.refuse("rank-mismatch", message, position)
        end = len(shape) - len(after)
        spread.append(shape[len(before) : end])
        for letter, size in zip(before + after, shape[: len(before)] + shape[end:], strict=True):
            known = sizes.get(letter, 1)
            if term.count(letter) > 1 and known not in (1, size):
                call.leave_open()  # A diagonal does not broadcast.
            if provably_differ(known, size) and provably_differ(known, 1) and provably_differ(size, 1):
                message = f"the sizes of {letter!r} are {known} and {size}"
                raise call.refuse("shape-mismatch", message, *range(position + 1))
            (sizes[letter],) = broadcast_operands(call, ((known,), (size,))) or (None,)
    return sizes, broadcast_operands(call, spread, *range(len(terms))) or (), result


@rule("Einsum")
def einsum(call: Call, *operands: Fact) -> Fact:
    dtype, found = common_dtype(call, range(len(operands))), einsum_sizes(call)
    if found is None:
        return Fact(dtype)
    sizes, spread, result = found
    return Fact(dtype, tuple(size for letter in result for size in (spread if letter == "." else (sizes[letter],))))
