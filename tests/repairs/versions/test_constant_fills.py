import numpy as np
import onnx
import pytest

from graphkit.repairs import apply_pass
from tests.repairs.helpers import analysis_of, applied, assert_gives, errors, findings, parse, repaired, run
from tests.repairs.versions.helpers import ops, opset, seeded

BUTTON = "constant_fill_to_constant_like"
X = seeded(2, 3)


def filled(body, result="float[?,?]", version=9):
    return parse(f"g (float[N,3] x) => ({result} y) {{ {body} }}", version, ir_version=3)


def test_a_fill_of_a_tensors_shape_becomes_constant_like():
    model = filled("s = Shape(x) [fill] y = ConstantFill<input_as_shape=1, dtype=7, value=2.0>(s)", "int64[N,3]")
    (node,) = applied(model, BUTTON).graph.node
    assert (node.op_type, node.name, node.input, node.output) == ("ConstantLike", "fill", ["x"], ["y"])
    kinds = onnx.AttributeProto
    assert {one.name: (one.type, one.i or one.f) for one in node.attribute} == {
        "dtype": (kinds.INT, 7),
        "value": (kinds.FLOAT, 2),
    }
    assert ops(repaired(model)) == ["Shape", "ConstantOfShape"]
    assert_gives(repaired(model), {"x": X}, np.full((2, 3), 2))


def test_a_shape_goes_with_its_last_reader_only():
    fills = "s = Shape(x) a = ConstantFill<input_as_shape=1>(s) b = ConstantFill<input_as_shape=1, value=1.0>(s) "
    assert ops(applied(filled(fills + "y = Add(a, b)"), BUTTON)) == ["ConstantLike", "ConstantLike", "Add"]
    assert "Shape" in ops(applied(filled(fills + "c = Add(a, b) y = Reshape(c, s)"), BUTTON))


@pytest.mark.parametrize(
    ("body", "truth"),
    [
        ("y = ConstantFill<shape=[4,2], value=1.5>()", np.full((4, 2), 1.5, np.float32)),
        ("s = Shape(x) y = ConstantFill<input_as_shape=1, extra_shape=[2]>(s)", np.zeros((2, 3, 2), np.float32)),
        ("y = ConstantFill<extra_shape=[1], dtype=9, value=1.0>(x)", np.ones((2, 3, 1), bool)),
        (
            "s = Shape(x) t = Concat<axis=0>(s, s) y = ConstantFill<input_as_shape=1, dtype=6, value=3.0>(t)",
            np.full((2, 3, 2, 3), 3, np.int32),
        ),
        ("s = Shape(x) y = ConstantFill<input_as_shape=1, dtype=7, value=16777217>(s)", np.full((2, 3), 16777217)),
    ],
)
@pytest.mark.parametrize("version", [6, 7, 9, 13])
def test_any_other_shape_gives_constant_of_shape(body, truth, version):
    kind = {"float32": "float"}.get(truth.dtype.name, truth.dtype.name)
    result = applied(filled(body, f"{kind}[{','.join('?' * truth.ndim)}]", version), BUTTON)
    assert ops(result)[-1] == "ConstantOfShape"
    assert opset(result) == max(version, 9)
    assert_gives(result, {"x": X}, truth)


def test_a_fill_in_a_branch_of_a_shape_outside_it():
    model = parse("""g (float[N,3] x, bool c) => (float[N,3] y) { s = Shape(x) y = If(c) <
        then_branch = a () => (float[N,3] t) { t = ConstantFill<input_as_shape=1, value=4.0>(s) },
        else_branch = b () => (float[N,3] e) { e = Neg(x) }> }""")
    assert ops(applied(model, BUTTON)) == ["If"]
    assert_gives(repaired(model), {"x": X, "c": np.array(True)}, np.full_like(X, 4))


def test_constant_like_takes_its_inputs_type_by_default():
    model = parse("g (double[N] x) => (double[N] y) { y = ConstantLike<value=2.5>(x) }", 9)
    assert [found.code for found in errors(model)] == ["constant-like"]
    assert_gives(repaired(model), {"x": np.zeros(2)}, np.full(2, 2.5))


@pytest.mark.parametrize(
    ("body", "left", "value"),
    [
        ("y = Sub(x, x)", ["ConstantLike"], 0),
        ("z = Sub(x, x) v = Constant<value=float {2.5}>() y = Add(z, v)", ["ConstantLike"], 2.5),
        (
            "z = Sub(x, x) v = Constant<value=float {2}>() f = Add(v, z) y = Sub(f, z)",
            ["ConstantLike"] * 2 + ["Sub"],
            2,
        ),
        ("z = Sub(x, x) v = Constant<value=float[3] {1,1,1}>() y = Add(z, v)", ["ConstantLike", "Add"], 1),
    ],
)
def test_self_subtraction_is_rewritten_only_on_request(body, left, value):
    model, feeds = filled(body), {"x": np.float32([[1, np.inf, np.nan]])}
    assert {(found.severity, found.fix) for found in findings(model)} == {("note", "zeros_like_to_constant_like")}
    assert np.isnan(run(repaired(model), feeds)[0][0, 1:]).all()
    changes = apply_pass(analysis_of(model), "zeros_like_to_constant_like").changes
    assert all("NaN or infinity" in change.message for change in changes)
    rewritten = applied(model, "zeros_like_to_constant_like")
    assert ops(rewritten) == left
    assert_gives(repaired(rewritten), feeds, np.full((1, 3), value, np.float32))
