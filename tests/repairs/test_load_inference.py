"""What onnxruntime infers at load decides which nodes it refuses and which wrong declarations do harm."""

import numpy as np
import pytest

import graphkit as gk
from tests.repairs.helpers import assert_gives, codes, errors, findings, parse, repaired, run, runtime_refuses

X = {"x": np.float32([1, -2])}


def error_codes(model):
    return [found.code for found in errors(model)]


@pytest.mark.parametrize(
    "text",
    [
        'g (float[2,3] a, float[2,2,3] b) => (float[] y) { y = Einsum<equation = "...i,...i->...">(a, b) }',
        "g (float[2,3] s, int64[2,3] t) => (float y) { y = SoftmaxCrossEntropyLoss(s, t) }",
        "g (float[2] x, float s, int8 z) => (int8[2] y) { y = QuantizeLinear<output_dtype = 2>(x, s, z) }",
        "g (float[1,2] x) => (int32[1,1] y) { y = Multinomial<dtype = 0>(x) }",
    ],
)
def test_a_node_that_onnx_rejects_is_an_error(text):
    model = parse(text, opset=21, ir_version=10)
    assert runtime_refuses(model)
    assert errors(model)[0].values[-1] == "y"


@pytest.mark.parametrize(("operand", "is_refused"), [("b", True), ("hidden", False)])
def test_a_branch_never_taken_is_refused_only_for_shapes_that_the_runtime_knows(operand, is_refused):
    model = parse(f"""g (float[2] x) => (float[2] y) <bool k = {{1}}, float[3] b = {{1, 2, 3}}, int64[1] n = {{-3}}> {{
        size = Neg(n)
        hidden = ConstantOfShape(size)
        y = If(k) <then_branch = t () => (float[2] r) {{ r = Neg(x) }},
                   else_branch = e () => (float[2] e) {{ e = Add(x, {operand}) }}> }}""")
    assert runtime_refuses(model) == is_refused
    assert error_codes(model) == ["invalid-node"] * is_refused


@pytest.mark.parametrize(
    ("attribute", "is_refused"),
    [
        ("scan_output_axes = [0, 0]", True),
        ("scan_input_axes = [0, 0]", True),
        ("scan_output_directions = [2]", True),
        ("scan_input_directions = [1, 1]", True),
        ("scan_input_directions = [1]", False),
    ],
)
def test_a_scans_attributes_fit_its_operands(attribute, is_refused):
    model = parse(f"""g (float[2] x, float start) => (float last, float[2] y) {{
        last, y = Scan(start, x) <num_scan_inputs = 1, {attribute},
            body = b (float s, float e) => (float t, float o) {{ t = Add(s, e) o = Neg(e) }}> }}""")
    assert runtime_refuses(model) == is_refused
    assert error_codes(model) == ["scan-attribute"] * is_refused


def test_constant_int32_axes_of_a_pad_become_int64():
    text = "g (float[2] x) => (float[3] y) <int64[2] p = {1, 0}, int32[1] a = {-1}> { y = Pad(x, p, , a) }"
    model = parse(text, opset=18)
    assert runtime_refuses(model)
    assert_gives(repaired(model), X, np.float32([0, 1, -2]))


@pytest.mark.parametrize("declared", ["float[7] h", "float[2,1] h", "float[7] x"])
def test_a_declared_shape_that_the_runtime_corrects_is_a_warning(declared):
    model = parse(f"g (float[2] x) => (int64[?] y) <{declared}> {{ h = Neg(x) y = Shape(h) }}")
    assert_gives(model, X, np.int64([2]))
    assert [(found.code, found.severity) for found in findings(model)] == [("stale-shape", "warning")]


def test_a_declared_shape_that_the_runtime_believes_is_an_error():
    model = parse("g (float[N] x) => (int64[1] y) <float[7] h> { h = Neg(x) y = Shape(h) }")
    assert_gives(model, X, np.int64([7]))
    assert error_codes(model) == ["stale-shape"]
    assert_gives(repaired(model), X, np.int64([2]))


CACHE = {"x": np.float32([[1], [2]]), "past": np.float32([[3], [4], [5]])}


def cached(declared, joining="Concat<axis = 0>(past, new)"):
    return parse(f"""g (float[T,1] x, float[P,1] past) => (float[?,1] y) <{declared}> {{
        h = Neg(x) new = Abs(h) keys = {joining} y = Softmax<axis = 0>(keys) }}""")


@pytest.mark.parametrize("declared", ["float[T,1] keys", "float[S,1] h, float[S,1] keys"])
@pytest.mark.parametrize("joining", ["Concat<axis = 0>(past, new)", "Concat<axis = 0>(new, new)"])
def test_a_name_for_two_sizes_is_found_and_separated(declared, joining):
    model = cached(declared, joining)
    with pytest.raises(Exception, match="re-use buffer"):
        run(model, CACHE)
    assert ["keys" in found.values for found in errors(model)] == [True]
    assert_gives(repaired(model), CACHE, *run(cached("float[?,1] keys", joining), CACHE))


def test_a_reused_name_on_an_output_does_no_harm():
    model = parse("g (float[T,1] x, float[P,1] past) => (float[T,1] y) { y = Concat<axis = 0>(past, x) }")
    assert len(run(model, CACHE)[0]) == 5
    assert [(found.code, found.severity) for found in findings(model)] == [("reused-dim-name", "warning")]


def test_a_name_that_may_be_right_is_left_alone():
    model = parse("""g (float[T,1] x, float[P,1] past, float[total,1] mask) => (float[total,1] y) <float[total,1] k> {
        k = Concat<axis = 0>(past, x) y = Add(k, mask) }""")
    assert codes(model) == ["size-requirement"]


def test_new_input_types_declare_no_size_that_an_empty_axis_breaks():
    model = parse("""g (float[0] x) => (int64[1] y) <int64[1] start = {0}, int64[1] end = {1}, float[0] first> {
        first = Slice(x, start, end) y = Shape(first) }""")
    opened = gk.load(model, inputs={"x": "float32[N]"}).to_onnx()
    for length in (0, 3):
        assert_gives(opened, {"x": np.zeros(length, np.float32)}, np.int64([min(length, 1)]))


def test_a_top_k_of_none_runs_although_onnx_objects():
    model = parse("g (float[2] x) => (float[0] y, int64[0] i) <int64[1] k = {0}> { y, i = TopK(x, k) }")
    assert_gives(model, X, np.float32([]), np.int64([]))
    assert errors(model) == []
