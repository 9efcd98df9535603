import numpy as np
import onnx
import onnx.inliner
import pytest

import graphkit as gk
from graphkit.edits import node_reference
from graphkit.model import analysis_of
from graphkit.repairs.kernel_limits.miscomputed import ignores_overloads
from tests.repairs.helpers import parse, run
from tests.repairs.random_graphs import random_inputs, random_model

X = np.array([[-1, 2], [3, -4]], np.float32)
DENSE = """g (float[N,2] x) => (float[N,2] y) <float[2] b = {1, 2}, float[2] s = {3, 3}> {
    [shift] h = Add(b, x)  [act] r = LeakyRelu<alpha = 0.5>(h)  [scale] y = Mul(r, s)
}"""
LOOP = """g (float[2,2] x, bool flag) => (float[2,2] y) <int64 n = {3}, bool go = {1}> {
    outer = Neg(x)
    y = Loop(n, go, x) <body = b (int64 i, bool c, float[2,2] v) => (bool again, float[2,2] w) {
        again = Identity(c)
        sum = Add(v, outer)
        w = If(flag) <then_branch = t () => (float[2,2] p) { deep = Abs(sum)  p = Neg(deep) },
                      else_branch = e () => (float[2,2] q) { q = Identity(sum) }>
    }>
}"""
FEEDS = {"x": X, "flag": np.array(False)}


def model(text, opset=17):
    return gk.load(parse(text, opset))


def outputs(edited, feeds):
    proto = edited.to_onnx()
    onnx.checker.check_model(proto, full_check=True)
    return run(proto, feeds)


@pytest.mark.parametrize("seed", range(4))
def test_renaming_every_value_changes_no_result(seed):
    proto = random_model(seed, functions=True)
    edited = gk.load(proto)
    for name in dict.fromkeys(edited.values().name):
        edited = edited.rename(name, f"new {name}")
    assert all(name.startswith("new ") for name in edited.values().name[~edited.values().graph.str.contains("::")])
    feeds = random_inputs(proto)
    renamed_feeds = {f"new {name}": array for name, array in feeds.items()}
    np.testing.assert_equal(outputs(edited, renamed_feeds), run(proto, feeds))


def test_renaming_a_dangling_value_connects_it():
    edited = model("g (float[2,2] x) => (float[2,2] y) { hidden = Neg(x)  y = Abs(hiden) }").rename("hiden", "hidden")
    np.testing.assert_array_equal(outputs(edited, {"x": X})[0], abs(X))


def test_any_node_can_be_named():
    twins = model("g (float[2] x) => (h) { [same] h = Neg(x)  [same] h = Abs(h)  [same] other = Relu(x) }")
    analysis = analysis_of(twins)
    assert [node_reference(analysis, node) for node in analysis.wiring.nodes()] == [0, 1, "other"]
    assert list(twins.rename(1, "second").nodes().name) == ["same", "second", "same"]
    with pytest.raises(gk.GraphkitError, match=r"names 3 nodes.*1 \(Abs → h\)"):
        twins.bypass("same")


def test_an_attribute_takes_the_schemas_kind():
    edited = model(DENSE).set_attribute("act", "alpha", 2)
    np.testing.assert_array_equal(outputs(edited, {"x": X})[0], [[0, 12], [12, -12]])
    default = model(DENSE).set_attribute("r", "alpha", None)
    np.testing.assert_allclose(outputs(default, {"x": X})[0], [[0, 12], [12, -0.06]])


def test_declarations_follow_an_edit():
    edited = model("g (float[2,2] x) => (double[2,2] y) { y = Cast<to = 11>(x) }").set_attribute("y", "to", "int32")
    assert outputs(edited.fix(), {"x": X})[0].dtype == np.int32
    edited = model("g (float[2,2] x) => (int64[1,2] y) { y = ArgMax(x) }").bypass("y")
    np.testing.assert_array_equal(outputs(edited, {"x": X})[0], X, strict=True)


def test_plain_numbers_keep_a_constants_dtype():
    constant = model("g () => (float[1] y) { y = Constant<value = float[1] {1}>() }")
    (result,) = outputs(constant.set_attribute("y", "value", [2, 3]), {})
    np.testing.assert_array_equal(result, np.array([2, 3], np.float32), strict=True)


def test_exposing_values_at_any_depth():
    edited = model(LOOP).expose("outer", "sum", "deep", "y")
    assert [port.name for port in edited.to_onnx().graph.output] == ["y", "outer", "sum_exposed", "deep_exposed"]
    _, outer, sums, deep = outputs(edited, FEEDS)
    np.testing.assert_array_equal(outer, -X)
    np.testing.assert_array_equal(sums, [0 * X, -X, -2 * X])
    assert deep.shape == (3, 0, 0)
    np.testing.assert_array_equal(outputs(edited, {**FEEDS, "flag": np.array(True)})[3][1], abs(X))


def test_bypass_passes_the_computed_input_and_drops_the_weight():
    edited = model(DENSE).bypass("shift")
    assert list(edited.values().name) == ["x", "s", "r", "y"]
    np.testing.assert_array_equal(outputs(edited, {"x": X})[0], [[-1.5, 6], [9, -6]])


def test_bypass_reaches_readers_in_subgraphs_and_keeps_what_they_return():
    np.testing.assert_array_equal(outputs(model(LOOP).bypass("outer"), FEEDS)[0], 4 * X)
    np.testing.assert_array_equal(outputs(model(LOOP).bypass("w", "flag").bypass("y", "x"), FEEDS)[0], X)
    np.testing.assert_array_equal(outputs(model(LOOP).bypass("sum", 1), FEEDS)[0], -X)


def test_bypass_minds_a_name_that_is_written_again():
    rewritten = model("g (float[2,2] x) => (float[2,2] y) { h = Neg(x)  a = Abs(h)  h = Relu(x)  y = Add(a, h) }")
    np.testing.assert_array_equal(outputs(rewritten.bypass("a").fix(), {"x": X})[0], np.maximum(X, 0) - X)


def test_extract_keeps_only_what_is_needed():
    part = model(DENSE).extract(["h"], ["y"])
    assert [tensor.name for tensor in part.to_onnx().graph.initializer] == ["s"]
    np.testing.assert_array_equal(outputs(part, {"h": X})[0], [[-1.5, 6], [9, -6]])


def test_extract_from_a_body_brings_what_it_captures():
    part = model(LOOP).extract(["v"], ["deep"])
    assert list(part.nodes().op) == ["Neg", "Add", "Abs"]
    np.testing.assert_array_equal(outputs(part, {"v": 3 * X, "x": X})[0], abs(2 * X))


def test_extract_keeps_a_fault_and_only_the_functions_called():
    text = """<ir_version: 8, opset_import: ["": 17, "l": 1]> g (float[2] x, int64[2] k) => (float[2] y) {
        a = l.First(x)  b = l.Second(a)  bad = Add(b, k)  y = Mystery(bad) }"""
    for name in ("First", "Second"):
        text += f'<domain: "l", opset_import: ["": 17]> {name} (p) => (q) {{ q = Neg(p) }}'
    part = model(text).extract("a", "bad")
    assert [function.name for function in part.to_onnx().functions] == ["Second"]
    assert [found.nodes for found in part.diagnose() if found.severity == "error"] == [("bad",)]


def test_extract_cuts_one_output_of_a_node_that_it_keeps():
    split = model("g (float[2,2] x) => (float[1,2] y) { a, b = Split(x)  y = Sub(a, b) }", opset=13)
    np.testing.assert_array_equal(outputs(split.extract(["b"], ["y"]), {"x": X, "b": X[:1]})[0], [[0, 0]])


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda m: m.rename("shif", "a"), "did you mean 'shift'"),
        (lambda m: m.rename("h", "r"), "already called 'r'"),
        (lambda m: m.rename("act", "scale"), "already called 'scale'"),
        (lambda m: m.rename("h", ""), "not empty"),
        (lambda m: m.rename("h", "\ud800"), "not valid Unicode"),
        (lambda m: m.set_attribute("act", "alpah", 1), "did you mean 'alpha'"),
        (lambda m: m.set_attribute("act", "alpha", "big"), "takes a number"),
        (lambda m: m.set_attribute("scale", "alpha", None), "no attribute"),
        (lambda m: m.bypass(3), "has 3 nodes"),
        (lambda m: m.bypass(None), "name a node"),
        (lambda m: m.bypass("act", "x"), "no input"),
        (lambda m: m.expose("Y"), "did you mean 'y'"),
        (lambda m: m.expose(), "at least one"),
        (lambda m: m.extract(["x"], []), "at least one"),
        (lambda m: m.extract(None, ["y"]), "list of value names"),
    ],
)
def test_bad_arguments(edit, message):
    with pytest.raises(gk.GraphkitError, match=message):
        edit(model(DENSE))


def test_bypass_does_not_pass_on_a_condition():
    branch = "then_branch = t () => (a) { a = Neg(w) }, else_branch = e () => (b) { b = Abs(w) }"
    text = f"g (bool c, float[2] x) => (float[2] y) {{ n = Neg(x)  w = Where(c, x, n)  y = If(c) <{branch}> }}"
    model = gk.load(parse(text))
    feeds = {"c": np.array(True), "x": np.float32([1, -2])}
    np.testing.assert_array_equal(run(model.bypass("w").to_onnx(), feeds)[0], [-1, 2])
    with pytest.raises(gk.GraphkitError, match="condition"):
        model.bypass("y")


def test_a_call_gets_its_attribute_in_the_kind_that_the_function_reads():
    model = gk.load(
        parse("""<ir_version: 8, opset_import: ["": 17, "own": 1]>
        g (float[2] x) => (float[2] y) { y = own.Leaky<slope = 0.5>(x) }
        <domain: "own", opset_import: ["": 17]>
        Leaky<slope>(a) => (b) { b = LeakyRelu<alpha: float = @slope>(a) }""")
    )
    (got,) = run(model.set_attribute("y", "slope", 2).to_onnx(), {"x": np.float32([1, -2])})
    np.testing.assert_array_equal(got, [1, -4])


OVERLOADS = """<ir_version: 10, opset_import: ["": 17, "own": 1]>
g (float[2] x) => (float[2] y) { h = own.F:leaky<slope = 0.5>(x)  y = own.F:scaled<gain = 2.0>(h) }
<domain: "own", overload: "leaky", opset_import: ["": 17]>
F <slope> (a) => (b) { b = LeakyRelu<alpha: float = @slope>(a) }
<domain: "own", overload: "scaled", opset_import: ["": 17]>
F <gain> (a) => (b) { k = Constant<value_float: float = @gain>()  b = Mul(a, k) }"""


def test_a_call_takes_the_attributes_of_its_own_overload():
    edited = gk.load(parse(OVERLOADS)).set_attribute("y", "gain", 3).to_onnx()
    edited = onnx.inliner.inline_local_functions(edited) if ignores_overloads() else edited
    np.testing.assert_array_equal(run(edited, {"x": np.float32([1, -2])})[0], [3, -3])


def test_extract_keeps_only_the_overloads_that_are_called():
    part = gk.load(parse(OVERLOADS)).extract(["h"], ["y"]).to_onnx()
    assert [function.overload for function in part.functions] == ["scaled"]
    np.testing.assert_array_equal(run(part, {"h": np.float32([1, -2])})[0], [2, -4])


def test_bypass_does_not_pass_on_a_torchscript_constant():
    text = """graph(%x : Float(2)):
      %two : Float() = prim::Constant[value={2}]()
      %h : Float(2) = aten::mul(%two, %x)
      %y : Float(2) = aten::neg(%h)
      return (%y)"""
    lowered = gk.load(text).bypass("h").lower()
    np.testing.assert_array_equal(outputs(lowered, {"x": np.float32([1, -2])})[0], [-1, 2])
