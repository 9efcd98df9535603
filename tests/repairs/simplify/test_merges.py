"""Slices, Casts, Concats, reductions and Clips that merge."""

import itertools

import numpy as np
import pytest

from tests.repairs.simplify.cases import graph, left, noise, stays

END = 2**63 - 1


@pytest.mark.parametrize("size", ["n", "7"])
def test_two_slices_of_one_axis(size):
    cuts = [(1, END, 1), (0, -1, 1), (1, 5, 2), (-3, END, 1), (2, -2, 3), (0, 4, 1), (-1, -END, -1)]
    feeds = [{"x": noise(count)} for count in (range(9) if size == "n" else [7])]
    merged = 0
    for first, second in itertools.product(cuts, repeat=2):
        weights = {name: [number] for name, number in zip("abcdef", first + second, strict=True)}
        body = "m = Slice(x, a, b, axes, c) y = Slice(m, d, e, axes, f)"
        merged += left(graph(f"(float[{size}] x) => (float[?] y)", body, axes=[-1], **weights), feeds) != "Slice Slice"
    assert merged >= (15 if size == "n" else 36)


@pytest.mark.parametrize(
    ("opset", "body"),
    [
        (9, "m = Slice<starts=[1], ends=[3]>(x) y = Slice<starts=[0], ends=[-1], axes=[1]>(m)"),
        (17, "m = Slice(x, one, three) y = Slice(m, last, first, last, last)"),
    ],
)
def test_two_slices_of_different_axes(opset, body):
    weights = {"one": [1], "three": [3], "last": [-1], "first": [-END]} if opset > 9 else {}
    weights["unused"] = noise(64)  # Pays for the longer bounds.
    assert left(graph("(float[n,m] x) => (float[?,?] y)", body, opset, **weights)) == "Slice"


@pytest.mark.parametrize("opset", [11, 13, 18])
@pytest.mark.parametrize(
    ("size", "start", "expected"),
    [
        ("6", 2, "Split Concat"),
        ("6", 3, "Slice Slice Concat"),
        ("6", 1, "Slice Slice Concat"),
        ("m", 2, "Slice Slice Concat"),
    ],
)
def test_slices_that_share_an_axis_out(opset, size, start, expected):
    body = "b = Slice(x, start, end, axes) a = Slice(x, zero, two, axes) y = Concat<axis=1>(b, a)"
    weights = {"zero": [0], "two": [2], "start": [start], "end": [END], "axes": [-1]}
    assert left(graph(f"(float[n,{size}] x) => (float[n,?] y)", body, opset, **weights)) == expected


@pytest.mark.parametrize(("rest", "expected"), [([1, -1], "Split"), ([2, 1], "Gather Gather")])
def test_gathers_that_share_an_axis_out(rest, expected):
    body = "y = Gather<axis=1>(x, first) z = Gather<axis=-1>(x, rest)"
    assert left(graph("(float[n,3] x) => (float[n,1] y, float[n,2] z)", body, first=[0], rest=rest)) == expected


@pytest.mark.parametrize(
    ("body", "index", "axis", "result", "expected"),
    [
        ("a = Gather<axis=1>(x, i) y = Unsqueeze(a, k)", -1, 1, "n,1,1", "Gather"),
        ("a = Gather<axis=1>(x, i) y = Unsqueeze(a, k)", -1, 0, "1,n,1", "Gather Unsqueeze"),
        ("a = Gather<axis=-2>(x, i) y = Squeeze(a, k)", [2], 1, "n,1", "Gather"),
        ("a = Gather<axis=1>(x, i) y = Squeeze(a, k)", [2, 0], 2, "n,2", "Gather Squeeze"),
        ("a = Slice(x, k, i, k) y = Squeeze(a, k)", [2], 1, "n,1", "Gather"),
    ],
)
def test_one_position_and_its_axis(body, index, axis, result, expected):
    assert left(graph(f"(float[n,3,1] x) => (float[{result}] y)", body, i=index, k=[axis])) == expected


TYPES = {"float": 1, "uint8": 2, "int8": 3, "int32": 6, "int64": 7, "bool": 9, "float16": 10, "double": 11}


@pytest.mark.parametrize(
    ("first", "middle", "last", "count"),
    [
        ("float16", "float", "float16", 0),
        ("int32", "int64", "float", 1),
        ("bool", "int64", "float", 1),
        ("int32", "double", "int64", 1),
        ("float", "double", "int32", 1),
        ("float", "int64", "float", 2),
        ("double", "float", "double", 2),
        ("int32", "float", "int32", 2),
        ("int64", "double", "int64", 2),
        ("int32", "bool", "float", 2),
        ("int8", "uint8", "int32", 2),
        ("int32", "double", "int8", 2),
    ],
)
def test_two_casts(first, middle, last, count):
    body = f"a = Cast<to={TYPES[middle]}>(x) y = Cast<to={TYPES[last]}>(a)"
    numbers = np.array([-3.7, 0, 0.1, 100]).astype({"float": "float32"}.get(first, first))
    assert left(graph(f"({first}[n] x) => ({last}[n] y)", body), [{"x": numbers}], 0).count("Cast") == count


@pytest.mark.parametrize(("axis", "expected"), [(-1, "Concat"), (1, "Concat"), (0, "Concat Concat")])
def test_nested_concats(axis, expected):
    signature = f"(float[2,3] x, float[2,3] z, float[{'2,3' if axis else '4,3'}] v) => (float[?,?] y)"
    assert left(graph(signature, f"a = Concat<axis={axis}>(x, z) y = Concat<axis=1>(v, a)")) == expected


@pytest.mark.parametrize(
    ("joined", "expected"),
    [("<axis=-1>(z, a, b)", "Concat"), ("<axis=1>(b, a, z)", "Split Concat"), ("<axis=0>(a, b)", "Split Concat")],
)
def test_a_split_that_is_joined_again(joined, expected):
    body = f"a, b = Split<axis=1>(x) y = Concat{joined}"
    assert left(graph("(float[n,4] x, float[n,1] z) => (float[?,?] y)", body)) == expected


@pytest.mark.parametrize(
    ("opset", "body", "result", "count"),
    [
        (17, "a = ReduceSum<keepdims=0>(x, last) y = Unsqueeze(a, two)", "n,m,1", 1),
        (11, "a = ReduceMean<keepdims=0, axes=[2,0]>(x) y = Unsqueeze<axes=[0,-1]>(a)", "1,m,1", 1),
        (18, "a = ReduceMax(x, two) y = Squeeze(a, last)", "n,m", 1),
        (11, "a = ReduceMin(x) y = Squeeze<axes=[0,1,2]>(a)", "", 1),
        (11, "a = ReduceMin(x) y = Squeeze<axes=[0,1]>(a)", "1", 2),
        (17, "a = ReduceMean<keepdims=0, axes=[1]>(x) y = Unsqueeze(a, two)", "n,4,1", 2),
        (17, "a = ArgMax<keepdims=0, axis=-1>(x) b = Unsqueeze(a, two) y = Cast<to=1>(b)", "n,m,1", 2),
    ],
)
def test_a_reduction_and_its_axes(opset, body, result, count):
    signature = f"(float[n,m,4] x) => (float{result and f'[{result}]'} y)"
    assert len(left(graph(signature, body, opset, last=[-1], two=[2])).split()) == count


@pytest.mark.parametrize(
    ("opset", "body", "expected"),
    [
        (17, "a = Relu(x) y = Relu(a)", "Relu"),
        (17, 'a = Relu(x) y = Clip(a, "", six)', "Clip"),
        (17, "a = Clip(x, low, six) y = Relu(a)", "Clip"),
        (17, 'a = Clip(x, six) y = Clip(a, "", low)', "Clip"),
        (17, "a = Max(low, x) y = Min(a, six)", "Clip"),
        (17, "a = Min(x, low) y = Max(a, six)", "Clip"),
        (17, "a = Relu(x) y = Max(a, six)", "Relu Max"),
        (17, "a = Clip(x, six, low) y = Relu(a)", "Clip Relu"),
        (17, "a = Relu(x) y = Min(a, each)", "Relu Min"),
        (10, "a = Relu(x) y = Clip<max=6.0>(a)", "Clip"),
    ],
)
def test_two_clips(opset, body, expected):
    numbers = np.array([-np.inf, -9, -0.5, 0, 3, 9, np.inf, np.nan], "float32")
    proto = graph("(float[8] x) => (float[8] y)", body, opset, low=-1.0, six=6.0, each=noise(8))
    assert left(proto, [{"x": numbers}], 0) == expected


def test_a_bound_that_adds_an_axis_stays():
    assert stays(graph("(float[n] x) => (float[1,n] y)", "a = Relu(x) y = Min(a, six)", six=[[6.0]]))


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("a = Not(c) y = Where(a, x, z)", "Where"),
        ("a = Not(c) b = Not(a) y = Cast<to=1>(b)", "Cast"),
        ("a = Neg(x) b = Neg(a) y = Sin(b)", "Sin"),
        ("a = Neg(x) b = Relu(a) y = Neg(b)", "Neg Relu Neg"),
    ],
)
def test_negations(body, expected):
    assert left(graph("(bool[n] c, float[n] x, float[n] z) => (float[n] y)", body)) == expected


@pytest.mark.parametrize(("mask", "expected"), [(np.full(6, 2, "float32"), "Add"), (noise(6), "Resize Add")])
def test_a_resized_mask_of_one_number(mask, expected):
    body = 'a = Resize(mask, "", "", sizes) y = Add(x, a)'
    assert left(graph("(float[4] x) => (float[4] y)", body, mask=mask, sizes=[4])) == expected
