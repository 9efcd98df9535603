"""Constant folding, equal constants and repeated work."""

import itertools

import numpy as np
import onnx
import pytest

import graphkit as gk
from graphkit.formats.stores import SourceFile
from tests.repairs.simplify.cases import graph, left, noise, stays
from tests.repairs.simplify.helpers import model_of, ops, simplified


def weights_of(model):
    return [tensor.name for tensor in model.to_onnx().graph.initializer]


def test_a_chain_of_constants_folds():
    body = "t = Transpose(w) e = Erf(t) m = MatMul(e, w) y = Add(x, m)"
    assert left(graph("(float[n,20,20] x) => (float[n,20,20] y)", body, w=noise(30, 20))) == "Add"


def test_the_sign_of_a_folded_zero_is_kept():
    assert left(graph("(float[n] x) => (float[n] y)", "z = Neg(zero) y = Div(x, z)", zero=0.0)) == "Div"


@pytest.mark.parametrize("mode", ["linear", "cubic"])
@pytest.mark.parametrize("coordinates", ["half_pixel", "asymmetric", "align_corners"])
def test_a_table_of_positions_is_interpolated_as_the_runtime_does(mode, coordinates):
    node = f'Resize<mode="{mode}", coordinate_transformation_mode="{coordinates}">(w, "", "", sizes)'
    for height, width in itertools.combinations((2, 3, 5, 7), 2):
        proto = graph("() => (float[?,?,?,?] y)", f"y = {node}", w=noise(1, 2, 4, 5), sizes=[1, 2, height, width])
        assert left(proto) == ""


def test_an_initializer_that_can_be_overridden_is_no_constant():
    proto = graph("(float[n] x, float w) => (float[n] y)", "e = Abs(w) m = Mul(x, w) y = Add(m, e)", w=1.0)
    assert stays(proto, [{"x": noise(3)}, {"x": noise(3), "w": np.array(-2, "float32")}])


def test_before_ir_4_weights_are_constants_though_they_are_inputs():
    text = "g (float[n,2] x, float[2,2] w) => (float[n,2] y) { t = Neg(w) a = Abs(t) y = MatMul(x, a) }"
    assert left(model_of(text, 8, 3, w=noise(2, 2))) == "MatMul"


def test_quantized_weights_stay_quantized():
    body = "q = QuantizeLinear(w, s) d = DequantizeLinear(q, s) y = Add(x, d)"
    assert stays(graph("(float[4] x) => (float[4] y)", body, w=noise(4), s=0.1))


def test_random_operators_are_neither_folded_nor_shared():
    body = "a = RandomUniformLike(w) b = RandomUniformLike(w) y = Sub(a, b)"
    simple = gk.load(graph("() => (float[4] y)", body, w=noise(4))).apply("simplify")
    assert ops(simple) == ["RandomUniformLike", "RandomUniformLike", "Sub"]


def test_a_large_result_is_not_stored_but_a_small_one_that_follows_from_it_is():
    grid = "r = Range(zero, end, one) e = Expand(r, shape)"
    lists = {"zero": 0.0, "one": 1.0, "end": 10.0, "shape": [300, 10]}
    assert left(graph("() => (float[300,10] y)", f"{grid} y = Sin(e)", **lists)) == "Expand Sin"
    assert left(graph("() => (float y)", f"{grid} y = ReduceMax<keepdims=0>(e)", **lists)) == ""


@pytest.mark.parametrize(
    ("start", "step", "expected"),
    [(0.0, 1.0, "Cast"), (-9.0, 1.0, "Cast"), (0.5, 1.0, "Cast"), (0.0, 0.1, "Concat")],
)
def test_a_grid_is_stored_in_a_narrower_dtype_only_if_that_is_exact(start, step, expected):
    body = "e = Expand(row, shape) t = Transpose(e) y = Concat<axis=0>(e, t)"
    proto = graph("() => (float[44,22] y)", body, row=[start + step * at for at in range(22)], shape=[22, 22])
    assert left(proto, tolerance=0).split()[-1] == expected


@pytest.mark.parametrize(
    ("body", "dtype", "weights"),
    [
        ("ReduceL2<keepdims=0>(a)", "float16", {"a": np.full(200, 40, "float16")}),
        ("MatMul(a, b)", "float16", {"a": np.full(200, 300, "float16"), "b": np.float16([300, -300] * 100)}),
        ("Div(a, b)", "int64[200]", {"a": np.full(200, 2**62 + 3), "b": -3}),
        ("OneHot(a, b, c)", "float[2,3]", {"a": [0, 4], "b": 3, "c": [0.0, 1.0]}),
        ("OneHot(a, b, c)", "float[2,3]", {"a": [0, 2], "b": 3, "c": [-1e9, 1.0]}),
        ('ScatterElements<reduction="mul">(a, b, c)', "float[2]", {"a": [2.0, 3.0], "b": [1], "c": [5.0]}),
    ],
)
def test_what_the_reference_computes_otherwise_than_runtimes(body, dtype, weights):
    simplified(graph(f"() => ({dtype} y)", f"y = {body}", **weights), tolerance=1e-3)


def test_an_enormous_result_is_not_even_computed():
    proto = graph("() => (float[?,?] y)", "y = ConstantOfShape(shape)", shape=[2**24, 2**24])
    assert ops(gk.load(proto).apply("simplify")) == ["ConstantOfShape"]


def test_a_tied_weight_is_not_stored_twice():
    body = "e = Gather(w, ids) t = Transpose(w) y = MatMul(e, t)"
    assert stays(graph("(int64[2,n] ids) => (float[2,n,90] y)", body, w=noise(90, 30)))


@pytest.mark.parametrize("size", [4, 3000])
def test_only_weights_that_are_equal_bit_for_bit_merge(size):
    w = np.zeros(size, "float32")
    other = np.concatenate([w[1:], [-0.0]]).astype("float32")
    proto = graph(f"(float[{size}] x) => (float[?] y)", "y = Concat<axis=0>(x, a, b, c)", a=w, b=other, c=w)
    assert weights_of(simplified(proto)) == ["a", "b"]


def test_repeated_work_is_done_once():
    body = "a = Add(x, z) b = Add(z, x) c = Elu<alpha=2.0>(a) d = Elu<alpha=2.0>(b) e = Elu(b) y = Sum(c, d, e)"
    assert left(graph("(float[3] x, float[3] z) => (float[3] y)", body)) == "Add Elu Elu Sum"


def test_two_equal_outputs_keep_their_names():
    assert left(graph("(float[n] x) => (float[n] y, float[n] z)", "y = Sin(x) z = Sin(x)")) == "Sin Identity"


@pytest.fixture
def with_external_weights(tmp_path):
    body = "i = Identity(x) r = Reshape(a, shape) m = MatMul(i, r) y = MatMul(m, b)"
    weights = {"a": noise(200 * 200), "b": noise(200, 200), "shape": [200, 200]}
    gk.load(graph("(float[n,200] x) => (float[n,200] y)", body, **weights)).save(
        tmp_path / "m.onnx", external_data=True
    )
    return tmp_path / "m.onnx"


def test_weights_are_not_read_without_need(with_external_weights, monkeypatch):
    model, read, sizes = gk.load(with_external_weights), SourceFile.read, []
    monkeypatch.setattr(SourceFile, "read", lambda self, at, size: sizes.append(size) or read(self, at, size))
    simple = model.apply("simplify")
    assert ops(simple) == ["MatMul", "MatMul"]
    assert sum(sizes) < 1000
    onnx.checker.check_model(simple.to_onnx(), full_check=True)
    assert gk.verify(model, simple).status == "same"


def test_missing_weights_leave_the_rest_to_simplify(with_external_weights):
    with_external_weights.with_suffix(".onnx.data").unlink()
    assert ops(gk.load(with_external_weights).apply("simplify")) == ["Reshape", "MatMul", "MatMul"]
