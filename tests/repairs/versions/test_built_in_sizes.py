"""What a conversion or a folding builds in: never that an axis is filled, and a size only with a note of it."""

import numpy as np
import onnx
import pytest

import graphkit as gk
from tests.repairs.helpers import parse, run
from tests.repairs.versions.helpers import seeded

SUM_OF_ROWS = """graph(%x : Tensor):
  %zero : int = prim::Constant[value=0]()
  %one : int = prim::Constant[value=1]()
  %go : bool = prim::Constant[value=1]()
  %rows : Tensor[] = aten::unbind(%x, %zero)
  %count : int = aten::len(%rows)
  %first : Tensor = aten::select(%x, %zero, %zero)
  %y : Tensor = prim::Loop(%count, %go, %first)
    block0(%i : int, %total : Tensor):
      %row : Tensor = aten::__getitem__(%rows, %i)
      %next : Tensor = aten::add(%total, %row, %one)
      -> (%go, %next)
  return (%y)
"""
BY_WIDTH = """graph(%x : Tensor):
  %one : int = prim::Constant[value=1]()
  %width : int = aten::size(%x, %one)
  %y : Tensor = aten::mul(%x, %width)
  return (%y)
"""
IS_EMPTY = 'op { input: "x" output: "y" type: "IsEmpty" } external_output: "y"'
SPLIT = 'op { input: "x" output: "a" output: "y" type: "Split" } external_output: "y"'
SCALED = """g (float[%s] x) => (float[?,?] y) <int64 one = {1}> {
    s = Shape(x)  width = Gather(s, one)  f = Cast<to=1>(width)  y = Mul(x, f) }"""


def errors(model):
    return [found.code for found in model.diagnose() if found.severity == "error"]


def made_for_3_by_4(name):
    if name == "folded":
        return gk.load(parse(SCALED % "3,4")).apply("dynamic_to_static")
    text = {"loop": SUM_OF_ROWS, "size": BY_WIDTH, "split": SPLIT}[name]
    return gk.load(text, inputs={"x": "float32[3,4]"}).lower()


@pytest.mark.parametrize(
    ("name", "shape"), [("loop", [5, 4]), ("size", [3, 6]), ("split", [3, 6]), ("folded", [3, "n"])]
)
def test_changing_a_size_that_was_built_in_is_an_error(name, shape, tmp_path):
    model = made_for_3_by_4(name)
    assert not errors(model)
    assert "built-in-size" in errors(model.with_inputs({"x": shape}).fix())
    model.rename("x", "renamed").save(tmp_path / "model.onnx")
    assert "built-in-size" in errors(gk.load(tmp_path / "model.onnx", inputs={"renamed": shape}))
    assert not errors(model.with_inputs({"x": shape}).with_inputs({"x": [3, 4]}))


@pytest.mark.parametrize(
    ("name", "shape", "truth"),
    [
        ("loop", (3, 7), lambda x: x[0] + x.sum(0)),
        ("size", (5, 4), lambda x: x * 4),
        ("split", (5, 4), lambda x: x[:, 2:]),
        ("folded", (5, 4), lambda x: x * 4),
    ],
)
def test_the_other_sizes_stay_free(name, shape, truth):
    model, x = made_for_3_by_4(name).with_inputs({"x": shape}), seeded(*shape)
    assert not errors(model)
    np.testing.assert_allclose(run(model.to_onnx(), {"x": x})[0], truth(x), rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize(
    "body",
    [
        "t = Slice(x, last, end, axis)  s = Shape<start=1>(t)  y = ConstantOfShape(s)",
        "n = Shape<start=1>(x)  s = Min(n, axis)  y = ConstantOfShape(s)",
        """t = Slice(x, last, end, axis)  n = Size(t)  c = Cast<to=9>(n)
           y = If(c) <then_branch = a () => (float[?] p) { p = ConstantOfShape(axis) },
                      else_branch = b () => (float[?] q) { q = Constant<value = float[2] {1, 2}>() }>""",
        "t = Slice(x, last, end, axis)  y = Squeeze(t, first)",
    ],
)
@pytest.mark.parametrize("length", [0, 3])
def test_folding_holds_for_an_empty_axis(body, length):
    constants = f"int64[1] last = {{-1}}, int64[1] end = {{{2**62}}}, int64[1] axis = {{1}}, int64[1] first = {{0}}"
    proto = parse(f"g (float[1,past] x) => (float[?] y) <{constants}> {{ {body} }}")
    folded, feeds = gk.load(proto).apply("dynamic_to_static").to_onnx(), {"x": seeded(1, length)}
    np.testing.assert_array_equal(run(folded, feeds)[0], run(proto, feeds)[0], strict=True)
    assert not folded.graph.output[0].type.tensor_type.shape.dim[0].HasField("dim_value")


EMPTY_OR_NOT = """graph(%x : Tensor):
  %zero : int = prim::Constant[value=0]()
  %n : int = aten::size(%x, %zero)
  %filled : bool = aten::gt(%n, %zero)
  %y : Tensor = prim::If(%filled)
    block0():
      %a : Tensor = aten::neg(%x)
      -> (%a)
    block1():
      %b : Tensor = aten::t(%x)
      -> (%b)
  return (%y)
"""


@pytest.mark.parametrize("length", [0, 3])
def test_a_conversion_holds_for_an_empty_axis(length):
    x, types = seeded(length, 2), {"x": "float32[n,2]"}
    got = run(gk.load(EMPTY_OR_NOT, inputs=types).to_onnx(), {"x": x})[0]
    np.testing.assert_array_equal(got, -x if length else x.T, strict=True)
    assert run(gk.load(IS_EMPTY, inputs=types).to_onnx(), {"x": x})[0] == (length == 0)


def test_a_part_of_a_converted_model_keeps_the_note():
    part = made_for_3_by_4("loop").extract(["first"], ["y"])
    assert "built-in-size" in errors(part.with_inputs({"first": [5]}))


def test_a_corrected_declaration_holds_for_an_empty_axis():
    proto = parse("""g (float[n] x) => (int64[1] y) <float[7,7] t, int64[1] a = {0}, int64[1] b = {1}> {
        t = Slice(x, a, b)  y = Shape(t) }""")
    assert run(gk.load(proto).fix().to_onnx(), {"x": seeded(0)})[0].tolist() == [0]


@pytest.mark.parametrize(
    "node",
    [
        "MaxPool<kernel_shape=[2], strides=[2], pads=[1,1], ceil_mode=1>(x)",
        'AveragePool<kernel_shape=[1], strides=[2], auto_pad="VALID", ceil_mode=1>(x)',
        'LpPool<kernel_shape=[1], strides=[3], auto_pad="SAME_UPPER", ceil_mode=1>(x)',
        'ConvTranspose<strides=[2], auto_pad="SAME_UPPER", output_padding=[1]>(x, w)',
    ],
)
@pytest.mark.parametrize("length", [5, 6])
def test_no_size_is_declared_that_onnx_and_onnxruntime_dispute(node, length):
    proto = parse(f"g (float[1,1,n] x) => (float[1,1,?] y) <float[1,1,2] w = {{1,2}}> {{ y = {node} }}", 19, 9)
    static = gk.load(proto).with_inputs({"n": length}).apply("dynamic_to_static").to_onnx()
    onnx.checker.check_model(static, full_check=True)
    declared, feeds = static.graph.output[0].type.tensor_type.shape.dim[2], {"x": seeded(1, 1, length)}
    assert not declared.HasField("dim_value") or declared.dim_value == run(proto, feeds)[0].shape[2]


def test_folding_settles_a_disputed_pooling_size():
    pool = "MaxPool<kernel_shape=[2], strides=[2], pads=[1,1], ceil_mode=1>(x)"
    proto, feeds = parse(f"g (float[n,1,5] x) => (float[n,1,?] y) {{ y = {pool} }}"), {"x": seeded(2, 1, 5)}
    static = gk.load(proto).apply("dynamic_to_static")
    np.testing.assert_array_equal(run(static.to_onnx(), feeds)[0], run(proto, feeds)[0], strict=True)
    assert static.to_onnx().graph.output[0].type.tensor_type.shape.dim[2].dim_value == 3
    assert errors(static.with_inputs({"x": ["n", 1, 6]})) == ["built-in-size"]
