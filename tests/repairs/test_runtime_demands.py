"""Models that onnxruntime loads, or that ONNX allows, and that still fail or give garbage when they run."""

import numpy as np
import pytest
from onnx import numpy_helper
from onnx.reference import ReferenceEvaluator
from onnxruntime.capi.onnxruntime_pybind11_state import Fail, InvalidArgument, RuntimeException

import graphkit as gk
from tests.repairs.helpers import assert_gives, codes, errors, findings, parse, repaired, run

RANDOM = np.random.default_rng(0)
X = RANDOM.standard_normal((3, 4), np.float32)


def assert_refused(proto, feeds, code):
    with pytest.raises((Fail, InvalidArgument, RuntimeException)):
        run(proto, feeds)
    assert [found.code for found in errors(proto)] == [code]


@pytest.mark.parametrize("opset", [7, 8])
def test_spatial_zero_with_a_parameter_for_each_channel(opset):
    text = """g (float[N,2,2] x) => (float[N,2,2] y) <float[2] s = {1, 4}, float[2] z = {0, 0}> {
        y = BatchNormalization<spatial = 0, epsilon = 0.0>(x, s, z, z, s) }"""
    proto, feeds = parse(text, opset), {"x": X.reshape(3, 2, 2)}
    assert_refused(proto, feeds, "batchnorm-spatial")
    assert_gives(repaired(proto), feeds, feeds["x"] * np.float32([[1], [2]]))
    assert codes(parse(text.replace("N,2,2", "N,2"), opset)) == []


@pytest.mark.parametrize(("op", "gates"), [("GRU", 3), ("LSTM", 4)])
@pytest.mark.parametrize(("dtype", "layout", "code"), [("double", 0, "no-kernel"), ("float", 1, "rnn-layout")])
def test_recurrent_nodes_that_the_kernels_turn_down(op, gates, dtype, layout, code):
    proto = parse(f"""g ({dtype}[3,3,2] x, {dtype}[A,B,4] h) => ({dtype}[C,D,E,4] y, {dtype}[A,B,4] last) {{
        y, last = {op}<hidden_size = 4, layout = {layout}>(x, w, r, "", "", h) }}""")
    shapes = {"x": (3, 3, 2), "h": (3, 1, 4) if layout else (1, 3, 4), "w": (1, 4 * gates, 2), "r": (1, 4 * gates, 4)}
    feeds = {name: RANDOM.standard_normal(shape).astype("f" if layout else "d") for name, shape in shapes.items()}
    proto.graph.initializer.extend(numpy_helper.from_array(feeds.pop(name), name) for name in "wr")
    assert_refused(proto, feeds, code)
    assert_gives(repaired(proto), feeds, *ReferenceEvaluator(proto).run(None, feeds))
    assert gk.verify(proto, repaired(proto), inputs=feeds).status == "same"


@pytest.mark.parametrize(
    ("constants", "body", "want"),
    [
        ("int64 k = {-1}", "y = Reshape(x, k)", X.ravel()),
        ("int64 k = {1}", "y = ReduceSum<keepdims = 0>(x, k)", X.sum(1)),
        ("int64 k = {1}, int64[1] e = {2}", "s = Slice(x, k, e)  y = Squeeze(s)", X[1]),
        ("int64 k = {0}", "s = Shape(x)  n = Gather(s, k)  y = ConstantOfShape(n)", np.zeros(3, np.float32)),
        ("float[1] a = {1}, float[1] b = {3}", "y = Range(a, b, a)", np.float32([1, 2])),
    ],
)
def test_a_scalar_for_a_list_and_the_reverse(constants, body, want):
    proto = parse(f"g (float[N,4] x) => (float[K] y) <{constants}> {{ {body} }}")
    assert_refused(proto, {"x": X}, "argument-rank")
    assert_gives(repaired(proto), {"x": X}, want)
    assert gk.verify(proto, repaired(proto), inputs={"x": X}).status == "same"


def test_a_table_of_pads_is_not_flattened_by_guess():
    (found,) = errors(parse("g (float[3,4] x) => (float[A,B] y) <int64[2,2] p = {0, 1, 0, 1}> { y = Pad(x, p) }"))
    assert (found.code, found.fix) == ("argument-rank", None)


def test_a_branch_that_returns_one_value_twice():
    proto = parse("""g (bool c, float[3,4] x) => (float[3,4] y, float[3,4] z) { y, z = If(c) <
        then_branch = t () => (a, a) { a = Neg(x) }, else_branch = e () => (b, d) { b = Abs(x)  d = Abs(x) }> }""")
    assert "returns-outer-value" in codes(proto)
    assert_gives(repaired(proto), {"c": np.array(True), "x": X}, -X, -X)


@pytest.mark.parametrize(
    ("results", "want"), [("total, float[4] total", (X.sum(0) + 1, X.cumsum(0) + 1)), ("a, float[4] total", None)]
)
def test_a_scan_that_returns_a_value_twice_or_its_own_input(results, want):
    proto = parse(f"""g (float[3,4] x) => (float[4] y, float[3,4] z) <float[4] s = {{1, 1, 1, 1}}> {{
        y, z = Scan<num_scan_inputs = 1, body = b (float[4] a, float[4] row) => (float[4] {results}) {{
            total = Add(a, row) }}>(s, x) }}""")
    assert codes(proto) == ["returns-outer-value"]
    assert_gives(repaired(proto), {"x": X}, *(want or (np.ones(4, np.float32), X + 1)))


@pytest.mark.parametrize(("condition", "severity"), [("c", "error"), ("single", "warning")])
def test_a_built_in_batch_size_in_a_branch_is_an_error_unless_the_size_chooses_the_branch(condition, severity):
    proto = parse(f"""g (bool c, float[N,2,2] x) => (float[N,4] y) <int64[2] t = {{1, 4}}, int64 four = {{4}}> {{
        count = Size(x)  single = Equal(count, four)
        y = If({condition}) <then_branch = t () => (float[N,4] a) {{ a = Reshape(x, t) }},
                             else_branch = e () => (float[N,4] b) {{ b = Flatten(x) }}> }}""")
    assert [found.severity for found in findings(proto) if found.code == "baked-batch-size"] == [severity]
    assert_gives(repaired(proto), {"c": np.array(True), "x": X.reshape(3, 2, 2)}, X)


def test_a_slice_of_an_open_axis_may_be_declared_with_its_full_length():
    text = """g (float[N,4] x) => (float[2,4] y) <int64[1] s = {0}, int64[1] e = {2}, float[%d,4] head> {
        head = Slice(x, s, e)  y = Neg(head) }"""
    assert codes(parse(text % 2)) == []
    assert "stale-shape" in codes(parse(text % 1))


def test_branches_of_different_shapes_take_opset_11():
    model = parse(
        """g (float[2] x, bool c) => (float[?] y) {
            y = If (c) <
                then_branch = once () => (float[2] a) { a = Identity (x) },
                else_branch = twice () => (float[4] b) { b = Concat <axis = 0> (x, x) }
            >
        }""",
        opset=9,
    )
    feeds = {"x": np.float32([1, 2]), "c": np.array(False)}
    assert_refused(model, feeds, "branch-shapes")
    assert_gives(repaired(model), feeds, np.float32([1, 2, 1, 2]))
