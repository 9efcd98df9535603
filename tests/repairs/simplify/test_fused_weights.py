"""Scales, shifts, Transposes and Pads that a layer takes in."""

import numpy as np
import pytest

from tests.repairs.simplify.cases import graph, left, noise, stays
from tests.repairs.simplify.helpers import seeded_feeds

IMAGES = "(float[n,4,5,5] x) => (float[n,6,?,?] y)"
MATRICES = "(float[n,4] x) => (float[n,6] y)"
NORMALIZE = "y = BatchNormalization<epsilon=0.01>(a, scale, shift, mean, variance)"
LAYERS = {
    "Conv<group=2>(x, w, b)": (IMAGES, (6, 2, 3, 3)),
    "Conv(x, w)": (IMAGES, (6, 4, 1, 1)),
    "ConvTranspose<group=2>(x, w, b)": (IMAGES, (4, 3, 2, 2)),
    "ConvTranspose(x, w)": (IMAGES, (4, 6, 2, 2)),
    "Gemm<alpha=0.5, beta=2.0, transB=1>(x, w, b)": (MATRICES, (6, 4)),
    "Gemm<beta=3.0>(x, w)": (MATRICES, (4, 6)),
    "MatMul(x, w)": (MATRICES, (4, 6)),
}


def statistics(dtype="float32"):
    rows = noise(4, 6, dtype=dtype)
    return {"scale": rows[0], "shift": rows[1], "mean": rows[2], "variance": abs(rows[3])}


@pytest.mark.parametrize("layer", LAYERS)
@pytest.mark.parametrize("after", [NORMALIZE, "y = Mul(c, a)", "y = Div(a, c)", "y = Add(c, a)", "y = Sub(a, c)"])
def test_each_layer_takes_each_change_of_its_channels(layer, after):
    signature, shape = LAYERS[layer]
    each = noise(1, 6, *(1,) * (len(shape) - 2))
    proto = graph(signature, f"a = {layer} {after}", w=noise(*shape), b=noise(6), c=each, **statistics())
    assert len(left(proto).split()) == (2 if layer.startswith("MatMul") and "Sub" in after else 1)


@pytest.mark.parametrize("layer", LAYERS)
@pytest.mark.parametrize(("before", "count"), [("Mul(c, x)", 1), ("Div(x, c)", 1), ("Add(x, c)", 2), ("Div(c, x)", 2)])
def test_a_scale_before_a_layer(layer, before, count):
    signature, shape = LAYERS[layer]
    body = f"a = {before} y = {layer.replace('(x', '(a')}"
    assert len(left(graph(signature, body, w=noise(*shape), b=noise(6), c=0.3)).split()) == count


@pytest.mark.parametrize(
    ("after", "shape", "result"),
    [
        ("Add(a, c)", (6,), "n,6,6,6"),
        ("Mul(a, c)", (6, 1), "n,6,6,6"),
        ("Mul(a, c)", (1, 1, 6, 1, 1), "1,n,6,6,6"),
        ("Div(c, a)", (6, 1, 1), "n,6,6,6"),
        ("Sub(c, a)", (6, 1, 1), "n,6,6,6"),
    ],
)
def test_what_is_no_change_of_the_channels_stays(after, shape, result):
    signature = f"(float[n,4,6,6] x) => (float[{result}] y)"
    assert stays(graph(signature, f"a = Conv(x, w) y = {after}", w=noise(6, 4, 1, 1), c=noise(*shape)))


@pytest.mark.parametrize(
    ("inputs", "outputs", "more"),
    [
        ("", ", float[n,6,3,3] a", ""),
        ("", ", float[n,6,3,3] z", "z = Relu(a)"),
        (", float[n,4,5,5] v", ", float[n,6,3,3] z", "z = Conv(v, w)"),
        (", float[6,4,3,3] w", "", ""),
        (", float[6] mean", "", ""),
    ],
    ids=["returned", "read", "shared weight", "overridable weight", "overridable mean"],
)
def test_a_layer_that_others_depend_on_stays(inputs, outputs, more):
    signature = f"(float[n,4,5,5] x{inputs}) => (float[n,6,3,3] y{outputs})"
    assert stays(graph(signature, f"a = Conv(x, w) {NORMALIZE} {more}", w=noise(6, 4, 3, 3), **statistics()))


def test_a_result_that_a_branch_reads_stays():
    branches = (
        "then_branch = t () => (float[n,6] p) { p = Sin(a) }, else_branch = e () => (float[n,6] q) { q = Cos(a) }"
    )
    signature = "(float[n,4] x, bool c) => (float[n,6] y, float[n,6] z)"
    proto = graph(signature, f"a = Gemm(x, w) {NORMALIZE} z = If<{branches}>(c)", w=noise(4, 6), **statistics())
    assert "BatchNormalization" in left(proto)


def test_a_normalization_that_trains_stays():
    body = "a = Conv(x, w) y, m, v = BatchNormalization<training_mode=1>(a, scale, shift, mean, variance)"
    assert stays(graph(IMAGES, body, w=noise(6, 4, 3, 3), **statistics()))


def test_a_normalization_of_another_axis_than_the_columns_stays():
    assert stays(
        graph("(float[n,6,4] x) => (float[n,6,6] y)", f"a = MatMul(x, w) {NORMALIZE}", w=noise(4, 6), **statistics())
    )


@pytest.mark.parametrize(("size", "scale", "count"), [(1, 2, 1), (300, 300, 2), (1e-3, 1e-3, 2)])
def test_float16_weights_must_hold_the_scale(size, scale, count):
    weights = {"w": (noise(4, 6) * size).astype("float16"), "c": np.float16(scale)}
    proto = graph("(float16[n,4] x) => (float16[n,6] y)", "a = MatMul(x, w) y = Mul(a, c)", **weights)
    assert len(left(proto, [{"x": (noise(3, 4) / size).astype("float16")}], 1e-2).split()) == count


@pytest.mark.parametrize(
    "layer", ["BatchNormalization(x, scale, shift, mean, variance)", "InstanceNormalization(x, scale, shift)"]
)
def test_a_normalization_takes_a_scale_and_a_shift(layer):
    body = f"a = {layer} b = Mul(a, c) y = Add(b, c)"
    proto = graph("(float[n,6,5] x) => (float[n,6,5] y)", body, c=noise(6, 1), **statistics())
    assert left(proto) == layer.partition("(")[0]


def test_quantized_weights_keep_their_layer_as_it_is():
    weights = {"q": (noise(4, 6) * 20).astype("int8"), "s": 0.1, "c": noise(6)}
    assert stays(graph(MATRICES, "w = DequantizeLinear(q, s) a = MatMul(x, w) y = Add(a, c)", **weights))


@pytest.mark.parametrize(
    ("dtype", "given", "bias", "result", "expected"),
    [
        ("float", "n,4", "6", "n,6", "Gemm"),
        ("double", "3,4", "3,1", "3,6", "Gemm"),
        ("float16", "3,4", "3,6", "3,6", "Gemm"),
        ("float", "n,4", "n,6", "n,6", "MatMul Add"),  # Nothing keeps the first n from being 1.
        ("int32", "n,4", "6", "n,6", "MatMul Add"),
        ("float", "1,4", "n,6", "n,6", "MatMul Add"),
        ("float", "n,4", "1,1,6", "1,n,6", "MatMul Add"),
        ("float", "2,n,4", "6", "2,n,6", "MatMul Add"),
    ],
)
def test_a_product_and_a_bias(dtype, given, bias, result, expected):
    signature = f"({dtype}[{given}] x, {dtype}[4,6] w, {dtype}[{bias}] b) => ({dtype}[{result}] y)"
    assert left(graph(signature, "a = MatMul(x, w) y = Add(b, a)"), tolerance=1e-2) == expected


@pytest.mark.parametrize(
    ("opset", "product", "expected"),
    [
        (17, "Gemm<transA=1>(a, b)", "Gemm"),
        (17, "MatMul(a, b)", "Gemm"),
        (10, "MatMul(a, b)", "Transpose Transpose MatMul"),
    ],
)
def test_transposed_matrices(opset, product, expected):
    body = f"a = Transpose(x) b = Transpose<perm=[1,0]>(w) y = {product}"
    assert left(graph("(float[n,n] x, float[m,n] w) => (float[n,m] y)", body, opset)) == expected


AROUND = [0, 0, 1, 0, 0, 0, 1, 2]


@pytest.mark.parametrize(
    ("pad", "pads", "layer", "fuses"),
    [
        ("Pad(x, p)", AROUND, "Conv<pads=[1,0,0,1], strides=[2,2]>(a, w)", True),
        ("Pad(x, p, zero, axes)", [1, 4, 0, 2], 'Conv<auto_pad="VALID">(a, w)', True),
        ("Pad(x, p)", AROUND, 'Conv<auto_pad="SAME_UPPER", strides=[2,2]>(a, w)', False),
        ("Pad(x, p, one)", AROUND, "Conv(a, w)", False),
        ('Pad<mode="edge">(x, p)', AROUND, "Conv(a, w)", False),
        ("Pad(x, p)", [0, 0, -1, 0, 0, 0, 1, 1], "Conv(a, w)", False),
        ("Pad(x, p)", [1, 0, 1, 0, 0, 0, 1, 1], "Conv(a, w)", False),
        ("Pad(x, p)", AROUND, "AveragePool<kernel_shape=[3,3]>(a)", True),
        ("Pad(x, p)", AROUND, "AveragePool<kernel_shape=[2,2]>(a)", False),
        ("Pad(x, p)", AROUND, "AveragePool<kernel_shape=[3,3], pads=[1,0,0,0]>(a)", False),
        ("Pad(x, p)", AROUND, "AveragePool<kernel_shape=[3,3], strides=[3,3], ceil_mode=1>(a)", False),
        ("Pad(x, p)", AROUND, "MaxPool<kernel_shape=[3,3]>(a)", False),
        ("Pad(r, p)", AROUND, "MaxPool<kernel_shape=[3,3]>(a)", True),
    ],
)
def test_a_pad_before_a_window(pad, pads, layer, fuses):
    weights = {"p": pads, "w": noise(2, 2, 3, 3), "zero": 0.0, "one": 1.0, "axes": [-1, 2]}
    proto = graph("(float[n,2,5,6] x) => (float[?,2,?,?] y)", f"r = Relu(x) a = {pad} y = {layer}", 18, **weights)
    assert ("Pad" not in left(proto)) == fuses


@pytest.mark.parametrize("layer", ["Conv(a, w)", "AveragePool<kernel_shape=[3]>(a)"])
def test_a_pad_of_an_axis_that_may_be_empty(layer):
    body = f"a = Pad<pads=[0,0,2,0,0,2]>(x) y = {layer}"
    proto = graph("(float[1,2,n] x) => (float[1,2,?] y)", body, 10, w=noise(2, 2, 3))
    feeds = [seeded_feeds(proto, sizes={"n": size}) for size in (0, 1, 4)]
    assert ("Pad" in left(proto, feeds)) == ("Pool" in layer)


@pytest.mark.parametrize(
    ("body", "result", "expected"),
    [
        ("a = MatMul(x, w) c = Add(b, a) y = Reshape(c, rows)", "?,6", "Reshape Gemm"),
        (f"c = MatMul(x, w) a = Reshape(c, rows) {NORMALIZE}", "?,6", "Reshape Gemm"),
        ("r = Reshape(x, pairs) a = MatMul(r, w) c = Add(a, b) y = Reshape(c, heads)", "?,2,3", "Reshape Gemm Reshape"),
        ("a = MatMul(x, w) c = Add(a, b) y = Reshape(c, heads)", "?,2,3", "MatMul Add Reshape"),
        ("a = MatMul(x, w) c = Add(a, wide) y = Reshape(c, rows)", "?,6", "MatMul Add Reshape"),
    ],
)
def test_a_product_of_a_stack_of_rows(body, result, expected):
    weights = {"w": noise(4, 6), "b": noise(6), "wide": noise(2, 6), "rows": [-1, 6], "heads": [-1, 2, 3]}
    proto = graph(f"(float[n,2,4] x) => (float[{result}] y)", body, pairs=[-1, 1, 2, 4], **weights, **statistics())
    assert left(proto, [seeded_feeds(proto, sizes={"n": size}) for size in (0, 3)]) == expected


@pytest.mark.parametrize(("heads", "count"), [([-1, 5, 2, 3], 5), ([0, 0, 2, 3], 6)])
def test_projections_of_one_value_share_its_rows(heads, count):
    body = " ".join(
        f"{one}1 = MatMul(x, w{one}) {one}2 = Add({one}1, b) {one} = Reshape({one}2, heads)" for one in "qk"
    )
    weights = {"wq": noise(4, 6), "wk": -noise(4, 6), "b": noise(6), "heads": heads}
    proto = graph("(float[n,5,4] x) => (float[n,5,2,3] q, float[n,5,2,3] k)", body, **weights)
    assert len(left(proto).split()) == count


@pytest.mark.parametrize(
    ("projection", "scale", "fuses"),
    [
        ("q = MatMul(x, w)", 0.25, True),
        ("q = MatMul(x, w)", 4.0, False),
        ("q = MatMul(x, w)", [[[[[0.25]]]]], False),
        ("p = MatMul(x, w) q = Add(p, b)", 0.25, False),
    ],
)
def test_the_scale_of_an_attention(projection, scale, fuses):
    body = f"{projection} r = Reshape(q, heads) t = Transpose<perm=[0,2,1,3]>(r) a = MatMul(t, k) y = Mul(a, c)"
    signature = f"(float[n,5,4] x, float[n,2,3,5] k) => (float[{'1,' * (np.ndim(scale) > 4)}n,2,5,5] y)"
    proto = graph(signature, body, w=noise(4, 6), b=noise(6), heads=[0, 0, 2, 3], c=scale)
    assert ("Mul" not in left(proto).split()) == fuses
