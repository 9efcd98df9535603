"""Shape computations fold only as far as holds at every size, 0 and 1 included."""

import itertools

import numpy as np
import pytest

from tests.repairs.simplify.cases import graph, left, noise, stays
from tests.repairs.simplify.helpers import seeded_feeds, simplified

LISTS = {"a0": [0], "a1": [1], "a2": [2], "a4": [4], "a8": [8], "rest": [-1], "i0": 0, "i1": 1}
SIZES = "s = Shape(x) b = Gather(s, a0) t = Gather(s, a1)"


def at_all_sizes(proto, least=0):
    return [seeded_feeds(proto, 0, {"b": b, "t": t}) for b, t in itertools.product(range(least, 3), repeat=2)]


@pytest.mark.parametrize("allowzero", [0, 1])
@pytest.mark.parametrize(
    ("target", "rank", "least", "expected"),
    [
        ("b, t, a2, a4", 4, 0, "Reshape"),
        ("b, t, rest, a4", 4, 1, "Reshape"),
        ("bt, a8", 2, 1, "Reshape"),
        ("a1, b, t, a8", 4, 1, "Unsqueeze"),
    ],
)
def test_a_reshape_gets_a_constant_target(target, rank, least, expected, allowzero):
    body = f"{SIZES} bt = Mul(b, t) c = Concat<axis=0>({target}) y = Reshape<allowzero={allowzero}>(x, c)"
    proto = graph(f"(float[b,t,8] x) => (float[{','.join('?' * rank)}] y)", body, **LISTS)
    assert left(proto, at_all_sizes(proto, 0 if allowzero and "rest" not in target else least)) == expected


@pytest.mark.parametrize("first", ["b", "rest"])
def test_no_minus_one_comes_beside_a_size_that_may_be_0(first):
    body = f"{SIZES} width = Mul(t, a8) c = Concat<axis=0>({first}, width) y = Reshape(x, c)"
    proto = graph("(float[b,t,8] x) => (float[?,?] y)", body, **LISTS)
    assert left(proto, [{"x": noise(0, 2, 8)}, {"x": noise(3, 2, 8)}]) != "Reshape"


def test_a_computed_0_may_copy_a_size():
    body = """found = NonZero(mask) n = Shape<start=1>(found) c = Concat<axis=0>(n, rest)
        r = Reshape(x, c) y = Shape(r)"""
    feeds = [{"x": noise(3, 4), "mask": np.array(mask)} for mask in ([False, False], [True, True])]
    assert "Reshape" in left(graph("(float[3,4] x, bool[2] mask) => (int64[2] y)", body, **LISTS), feeds)


def test_axes_of_one_name_need_not_be_equal():
    body = "p = Shape(x) q = Shape(z) y = Sub(p, q)"
    assert stays(graph("(float[n] x, float[n] z) => (int64[1] y)", body), [{"x": noise(3), "z": noise(5)}])


def test_a_broadcast_size_is_that_of_neither_operand():
    body = "p = Shape(x) q = Shape(z) m = Add(x, z) r = Shape(m) y = Concat<axis=0>(p, q, r)"
    feeds = [{"x": noise(a), "z": noise(b)} for a, b in ((1, 3), (3, 1), (0, 1), (1, 0))]
    assert stays(graph("(float[n] x, float[m] z) => (int64[3] y)", body), feeds)


def test_an_open_size_is_not_taken_to_be_positive():
    proto = graph("(float[n] x) => (bool[1] y)", "s = Shape(x) y = Greater(s, a0)", **LISTS)
    assert stays(proto, [{"x": noise(0)}, {"x": noise(2)}])


def test_a_declared_shape_is_not_believed():
    proto = graph("(float[n] x) => (int64[1] y) <float[3] a>", "a = Relu(x) y = Shape(a)")
    assert left(proto, [{"x": noise(3)}]) == "Shape"


@pytest.mark.parametrize("opset", [13, 15])
def test_equal_sizes_are_computed_once(opset):
    body = """s = Shape(x) i = Gather(s, i1) p = Unsqueeze(i, a0) r = Transpose(x) u = Shape(r) q = Slice(u, a0, a1)
        y = Concat<axis=0>(p, q)"""
    assert left(graph("(float[b,t] x) => (int64[2] y)", body, opset, **LISTS)) == "Shape Gather"


def test_an_expand_gets_a_constant_target():
    body = f"{SIZES} c = Concat<axis=0>(b, t, a4) y = Expand(x, c)"
    proto = graph("(float[b,t,1] x) => (float[b,t,4] y)", body, **LISTS)
    assert left(proto, at_all_sizes(proto)) == "Expand"


def test_a_slice_counts_from_the_end_only_where_its_bound_cannot_be_negative():
    body = f"{SIZES} m = Concat<axis=0>(x, w) y = Slice(m, a0, b)"
    proto = graph("(float[b,1] x) => (float[?,1] y)", body, w=noise(2, 1), **LISTS)
    assert left(proto, at_all_sizes(proto)) == "Concat Slice"
    proto = graph("(float[b,t] x) => (float[?,t] y)", f"{SIZES} e = Sub(b, a4) y = Slice(x, a0, e)", **LISTS)
    simplified(proto, [{"x": noise(count, 2)} for count in range(7)])


def test_a_reshape_to_two_open_sizes_becomes_a_flatten():
    body = f"{SIZES} width = Mul(t, a8) c = Concat<axis=0>(b, width) y = Reshape<allowzero=1>(x, c)"
    proto = graph("(float[b,t,8] x) => (float[?,?] y)", body, **LISTS)
    assert left(proto, at_all_sizes(proto)) == "Flatten"


def test_no_shape_is_read_from_a_sequence():
    body = "s = SplitToSequence<axis=1, keepdims=0>(x) e = SequenceAt(s, i0) y = Shape(e)"
    simplified(graph("(float[b,4] x) => (int64[1] y)", body, **LISTS))
