import json
import subprocess
import sys

import numpy as np
import pytest

from graphkit.formats import load_document
from graphkit.runtime.backends import runtime_named
from graphkit.runtime.staging import staged
from tests.repairs.helpers import parse, run
from tests.repairs.random_graphs import random_inputs, random_model

X = np.random.default_rng(0).normal(size=(2, 3, 4, 5)).astype(np.float32)


def evaluate(source, feeds):
    with staged(load_document(source), runtime_named("reference")) as model:
        return model.run_here([feeds])[0]


def unary(body, opset):
    return parse(f"g (float[2,3,4,5] x) => (y) {{ {body} }}", opset, ir_version=4)


def constant(name, kind, *items):
    return f"{name} = Constant<value = {kind}[{len(items)}] {{{', '.join(map(str, items))}}}>() "


STATISTICS = constant("s", "float", 1, 2, 3)
SCAN_BODY = "body = b (float[4,5] e) => (float[4,5] o) { o = Neg(e) }"


@pytest.mark.parametrize(
    ("opset", "body"),
    [
        *((opset, f"y = {op}<axis = 1>(x)") for opset in (9, 13) for op in ("Softmax", "LogSoftmax", "Hardmax")),
        (13, "y = Softmax<axis = 0>(x)"),
        (9, "y = Softmax(x)"),
        (9, STATISTICS + "y = BatchNormalization<momentum = 0.5>(x, s, s, s, s)"),
        (9, "y = Clip<min = -0.5>(x)"),
        (9, "y = Pad<pads = [0, 0, 1, 0, 0, 0, 0, 2], value = 1.5>(x)"),
        (9, "y = Slice<starts = [1], ends = [-1], axes = [3]>(x)"),
        (9, "v, y = TopK<k = 2>(x)"),
        (9, "a, y = Split<axis = 2>(x)"),
        (9, "a, y = Split<axis = 3, split = [2, 3]>(x)"),
        (9, "y = ReduceMean<axes = [1, 2], keepdims = 0>(x)"),
        (9, "y = Dropout<ratio = 0.5>(x)"),
        (9, "y = LRN<size = 3>(x)"),
        (7, 'y = Upsample<mode = "linear", scales = [1.0, 1.0, 1.5, 2.0]>(x)'),
        (9, constant("s", "float", 1, 1, 2.5, 1.5) + "y = Upsample(x, s)"),
        (10, constant("s", "float", 1, 1, 0.6, 1.7) + "y = Resize(x, s)"),
        (10, constant("s", "float", 1, 1, 0.6, 1.7) + 'y = Resize<mode = "linear">(x, s)'),
        (13, constant("s", "float", 1, 1, 0.6, 1.7) + 'y = Resize<mode = "linear">(x, "", s)'),
        (8, "y = MeanVarianceNormalization(x)"),
        (8, "y = MeanVarianceNormalization<across_channels = 1, normalize_variance = 0>(x)"),
        (9, "y = MeanVarianceNormalization(x)"),
        (9, "y = Affine<alpha = 2.0, beta = 0.5>(x)"),
        (9, "y = ImageScaler<scale = 2.0, bias = [1.0, 2.0, 3.0]>(x)"),
        (9, "y = Crop<border = [1, 0, 2, 1]>(x)"),
        (9, "y = Crop<border = [1, 1, 0, 0], scale = [2, 3]>(x)"),
        (9, "y = ParametricSoftplus<alpha = 2.0, beta = 0.5>(x)"),
        (9, "y = ScaledTanh<alpha = 2.0, beta = 0.5>(x)"),
        (9, "y = Scale<scale = 3.0>(x)"),
        (9, "y = ThresholdedRelu<alpha = 0.5>(x)"),
        (8, f'y = Scan<num_scan_inputs = 1, directions = [1], {SCAN_BODY}>("", x)'),
        (
            11,
            "y = Scan<num_scan_inputs = 1, scan_input_axes = [2], scan_output_axes = [1], "
            "scan_output_directions = [1], body = b (float[2,3,5] e) => (float[2,3,5] o) { o = Neg(e) }>(x)",
        ),
    ],
)
def test_old_operators_mean_what_onnxruntime_computes(opset, body):
    proto = unary(body, opset)
    (got,), (want,) = evaluate(proto, {"x": X}).outputs, run(proto, {"x": X})
    np.testing.assert_allclose(got, want, rtol=1e-4, atol=1e-5, strict=True)


@pytest.mark.parametrize(
    ("opset", "body", "want"),
    [
        (6, STATISTICS + "y = Mul<broadcast = 1, axis = 1>(x, s)", X * np.arange(1, 4)[:, None, None]),
        (6, STATISTICS + "y = PRelu(x, s)", np.where(X > 0, X, X * np.arange(1, 4)[:, None, None])),
        (1, "y = Concat(x, x)", np.concatenate([X, X], 1)),
        (1, "y = Reshape<shape = [0, -1], consumed_inputs = [0]>(x)", X.reshape(2, -1)),
        (1, 'y = Cast<to = "INT32">(x)', X.astype(np.int32)),
        (13, "y = ReduceSum<axes = [1], keepdims = 0>(x)", X.sum(1)),
        (11, constant("a", "int32", 0) + "y = Unsqueeze(x, a)", X[None]),
        (13, constant("k", "int64", 3) + "y = Div(x, k)", X / 3),
        (13, "m = Relu(x)  n = Neg(x)  y = Where(m, n, x)", -abs(X)),
        (13, constant("s", "int64", -1, 3, -1, 5) + "y = Expand(x, s)", X),
        (13, "n = Neg(x)  m = Less(n, x)  y = ReduceMean(m)", (X > 0).mean(keepdims=True)),
        (13, "y = Neg(h)  h = Abs(x)", -abs(X)),
        (13, "y = Abs(x)  y = Neg(y)", -abs(X)),
        (9, "y = ConstantFill<value = 2.0, extra_shape = [2]>(x)", np.full((*X.shape, 2), 2)),
        (9, "y = ConstantLike<value = 2.0, dtype = 7>(x)", np.full(X.shape, 2)),
    ],
)
def test_what_onnxruntime_refuses_means_what_was_intended(opset, body, want):
    (got,) = evaluate(unary(body, opset), {"x": X}).outputs
    assert got.shape == want.shape
    np.testing.assert_allclose(got, want, rtol=1e-5, atol=1e-6)


def test_a_built_in_batch_size_is_run_sample_by_sample():
    proto = parse("g (float[N,2,2] x) => (y) <int64[2] s = {4, 4}> { f = Reshape(x, s)  y = Neg(f) }")
    x = np.arange(12, dtype=np.float32).reshape(3, 2, 2)
    result = evaluate(proto, {"x": x})
    assert result.sample_by_sample
    np.testing.assert_array_equal(result.outputs[0], -x.reshape(3, 4))


def test_an_attribute_of_unknown_meaning_is_not_ignored():
    assert "'slope'" in evaluate(unary("y = Relu<slope = 0.1>(x)", 13), {"x": X}).message


def test_a_function_that_calls_itself_is_stopped():
    header = '<ir_version: 8, opset_import: ["": 17, "l": 1]> g (float[1] x) => (y) { y = l.F(x) }'
    proto = parse(header + '<domain: "l", opset_import: ["": 17, "l": 1]> F (a) => (b) { b = l.F(a) }')
    assert evaluate(proto, {"x": np.ones(1, np.float32)}).stage == "limit"


@pytest.mark.parametrize("seed", range(20))
def test_random_graphs_agree_with_onnxruntime(seed):
    proto = random_model(seed, functions=True)
    feeds = random_inputs(proto, seed)
    for got, want in zip(evaluate(proto, feeds).outputs, run(proto, feeds), strict=True):
        np.testing.assert_allclose(got, want, rtol=1e-3, atol=1e-4, strict=True)


def test_the_corpus_gives_its_recorded_outputs(corpus):
    for path in sorted([*corpus.glob("repair/*/outputs.npz"), *corpus.glob("legacy/*/outputs.npz")]):
        if not json.loads((path.parent / "truth.json").read_text()).get("opt_in"):
            result = evaluate(path.parent / "model.onnx", dict(np.load(path.parent / "inputs.npz")))
            for position, want in np.load(path).items():
                np.testing.assert_allclose(result.outputs[int(position)], want, 1e-3, 1e-4, err_msg=str(path))


def test_the_reference_loads_no_code_that_it_is_to_check(tmp_path):
    path = tmp_path / "model.onnx"
    path.write_bytes(parse("g (float[1] x) => (y) { y = Neg(x) }").SerializeToString())
    script = (
        "import pathlib, sys, numpy; from graphkit.runtime.backends.reference import RUNTIME;"
        "RUNTIME.load(pathlib.Path(sys.argv[1]), (), False)({'x': numpy.ones(1, 'float32')}); print(*sys.modules)"
    )
    modules = subprocess.run([sys.executable, "-c", script, path], capture_output=True, text=True, check=True).stdout
    assert "graphkit.runtime.reference.operators" in modules.split()
    assert not {"graphkit.lower", "graphkit.rewrite", "graphkit.repairs"}.intersection(modules.split())
