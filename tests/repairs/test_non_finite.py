"""NaN and infinity in weights. Whether one does harm is read from onnxruntime's outputs."""

import tracemalloc

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

import graphkit as gk
from graphkit.formats.stores import SourceFile
from graphkit.repairs.weights import non_finite
from tests.repairs.helpers import codes, parse, run

MASK, TABLE = "float[2,2] w = {0, -inf, 0, 0}", "float[2,2] w = {0.5, -inf, 2, 3}"


@pytest.mark.parametrize(
    ("weight", "body"),
    [
        ("float[2,2] w = {nan, 1, 2, 3}", "y = MatMul(x, w)"),
        ("float[2,2] w = {inf, 1, 1, 1}", "t = Transpose(w)  y = MatMul(x, t)"),
        ("float[2] w = {nan, 1}", "s = Add(x, w)  y = Softmax(s)"),
        ("float[2] w = {inf, 1}", "s = Mul(x, w)  y = Softmax(s)"),
        ("float w = {nan}", "y = Max(x, w)"),
        ("float w = {-inf}", "y = Clip(x, w)"),
        ("float[2] w = {inf, 1}", "y = Min(x, w)"),
        ("float w = {inf}", "y = Div(x, w)"),
        ("float w = {-inf}", "c = Less(x, w)  s = Where(c, w, x)  y = Softmax(s)"),
        ("float w = {nan}", "c = Less(x, x)  y = Where(c, w, x)"),
        (MASK, "s = Add(x, w)  y = Softmax(s)"),
        (MASK, "s = Add(x, w)  y = MatMul(s, x)"),
        (TABLE, "t = Transpose(w)  s = Add(x, t)  y = Softmax(s)"),
        (TABLE, "y = Add(x, w)"),
        (TABLE, "s = Sub(x, w)  y = Softmax(s)"),
        (TABLE, "s = Gemm(x, x, w)  y = Softmax(s)"),
        ("float w = {1}", "c = Constant<value_floats = [nan, 1.0]>()  y = Mul(x, c)"),
    ],
)
def test_a_weight_is_reported_where_it_spoils_the_output(weight, body):
    model = parse(f"g (float[2,2] x) => (float[2,2] y) <{weight}> {{ {body} }}")
    (output,) = run(model, {"x": np.array([[1, 2], [3, 4]], "float32")})
    assert ("non-finite-weight" in codes(model)) == (not np.isfinite(output).all())


def saved(path, *weights, **options):
    tensors = [numpy_helper.from_array(weight, f"w{place}") for place, weight in enumerate(weights)]
    nodes = [helper.make_node("Mul", [one.name, one.name], [f"y{one.name}"]) for one in tensors]
    outputs = [helper.make_tensor_value_info(f"y{one.name}", one.data_type, one.dims) for one in tensors]
    graph = helper.make_graph(nodes, "g", [], outputs, tensors)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8), path, **options)
    return gk.load(path)


@pytest.mark.parametrize("external", [False, True])
@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_every_part_of_a_stored_weight_is_counted(tmp_path, dtype, external):
    weight = np.ones(1_000_003, dtype)
    weight[[0, -1]], weight[600_000] = np.nan, -np.inf
    (found,) = saved(tmp_path / "m.onnx", weight, save_as_external_data=external).diagnose()
    assert "2 NaN and 1 -inf in 1,000,003 numbers" in found.message
    assert found.values[0] == "w0"


def test_past_the_budget_only_small_weights_are_read_until_asked(tmp_path, monkeypatch):
    monkeypatch.setattr(non_finite, "_ALL_UP_TO", 2**20)
    large, small = np.ones(6_000_000, "float32"), np.ones(9000, "float32")
    large[-1] = small[-1] = np.nan
    model, sizes, read = saved(tmp_path / "m.onnx", large, small), [], SourceFile.read
    monkeypatch.setattr(SourceFile, "read", lambda source, at, size: sizes.append(size) or read(source, at, size))
    assert [(found.code, found.values[:1]) for found in model.diagnose()] == [
        ("non-finite-weight", ("w1",)),
        ("weights-not-scanned", ()),
    ]
    assert sum(sizes) == small.nbytes
    tracemalloc.start()
    for _ in range(2):
        assert [found.values[0] for found in non_finite.unscanned_weights(model._analysis)] == ["w0"]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert sum(sizes) == small.nbytes + large.nbytes
    assert peak < large.nbytes / 4
