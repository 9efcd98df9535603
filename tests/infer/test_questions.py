"""What users ask of an analysis: other inputs, explanations, costs, and rules of their own."""

import numpy as np
import pytest

from graphkit.errors import GraphkitError
from graphkit.formats.onnx import from_proto, to_proto
from graphkit.infer import (
    ShapeConflict,
    analyze,
    constant_of,
    costs,
    explain,
    scope_costs,
    shape_rule,
    with_input_types,
)
from graphkit.infer.notation import parse_type
from graphkit.infer.registry import RULES
from graphkit.ir import Fact
from tests.infer.helpers import analysis_of, parse, type_of, value_named

NET = """g (float[n,3,h,8] x) => (float[n,k] y) <int64[1] rest = {-1}, float[2,3,1,1] w = {1,2,3,4,5,6}> {
    ["/stem/Conv"] c = Conv <strides=[2,2]> (x, w)
    ["/stem/again/Conv"] d = Conv(x, w)
    half = Cast <to=10> (c)
    batch = Shape <end=1> (x)
    target = Concat <axis=0> (batch, rest)
    flat = Reshape(half, target)
    turned = Transpose(flat)
    ["/head/MatMul"] y = MatMul(flat, turned)
}"""


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("float32[batch,3]", "float32[batch,3]"),
        (" Float [ 2*n , ?, -1 ] ", "float32[2*n,?,?]"),
        ("int64[]", "int64[]"),
        ("double(min(n, 4), 3,)", "float64[min(n, 4),3]"),
        ("[1,2]", "?[1,2]"),
        ("sequence<bool>", "sequence<bool>"),
    ],
)
def test_parse_type(text, expected):
    assert str(parse_type(text)) == expected


@pytest.mark.parametrize(
    "text", ["", "flaot32[1]", "float32[1", "float32[1,,2]", "float32[-2]", "float32[1.5]", "int8[2**99]", "[" * 999]
)
def test_parse_type_refuses(text):
    with pytest.raises(GraphkitError):
        parse_type(text)


@pytest.mark.parametrize(
    "types", [{"x": "float32[2,3,6,8]"}, {"x": (2, 3, 6, 8)}, {"x": np.zeros((2, 3, 6, 8), "f")}, {"n": 2, "h": 6}]
)
def test_new_inputs_reach_every_value_and_declaration(types):
    document = with_input_types(from_proto(parse(NET)), types)
    assert type_of(analyze(document), "flat") == "float16[2,24]"
    assert document.graph.outputs[0].type.shape == (2, 2)


def test_an_unknown_input_is_refused_with_advice():
    with pytest.raises(GraphkitError, match="its inputs are 'x'"):
        with_input_types(from_proto(parse(NET)), {"image": (1,)})


def test_sizes_without_a_real_name_are_not_taken_to_be_equal():
    proto = parse('g (float["?","?",-1,?] x, float[a,"a + 1","my size"] z) => (y) { y = Relu(x) }')
    analysis = analyze(from_proto(proto))
    assert type_of(analysis, "y") == "float32[x_dim0,x_dim1,x_dim2,x_dim3]"
    assert type_of(analysis, "z").startswith("float32[a,a + 1,my_size_")
    assert to_proto(analysis.document) == proto


def test_an_unnamed_size_is_called_after_its_input_and_can_be_set_by_that_name():
    document = from_proto(parse('g (float[?,?] "gpu_0/data", float[?] "gpu_0.data") => (y) { y = Relu("gpu_0/data") }'))
    analysis = analyze(document)
    assert type_of(analysis, "y") == "float32[gpu_0_data_dim0,gpu_0_data_dim1]"
    assert type_of(analysis, "gpu_0.data").startswith("float32[gpu_0_data_dim0_")
    assert type_of(analyze(with_input_types(document, {"gpu_0_data_dim1": 4})), "y") == "float32[gpu_0_data_dim0,4]"


def chain(name, axis=None, text=NET):
    analysis = analysis_of(text)
    return [(step.value, step.axis) for step in explain(analysis, value_named(analysis, name), axis)]


def test_explain_a_dtype():
    assert chain("y") == [("y", None), ("flat", None), ("half", None)]


def test_explain_follows_a_size_through_shape_arithmetic():
    assert chain("turned", 1) == [("turned", 1), ("flat", 0), ("target", None), ("batch", None), ("x", 0)]
    assert chain("flat", 1) == [("flat", 1), ("half", 2), ("c", 2), ("x", 2)]
    assert chain("c", 1) == [("c", 1), ("w", 0)]


def test_explain_tells_equal_numbers_apart():
    text = "g (float[4,4] x, float[4,4] w) => (y) { t = Transpose(w)  y = MatMul(x, t) }"
    assert chain("y", 1, text) == [("y", 1), ("t", 1), ("w", 0)]


def test_explain_follows_both_terms_of_a_sum():
    assert chain("y", 0, "g (float[a] x, float[b] z) => (y) { y = Concat <axis=0> (x, z) }")[1:] == [("x", 0), ("z", 0)]


def test_costs():
    analysis = analyze(with_input_types(from_proto(parse(NET)), {"h": 6}))
    found = {node.outputs[0]: cost for node, cost in costs(analysis).items()}
    assert (found["c"].parameters, found["c"].weight_bytes, found["d"].parameters) == (6, 24, 0)
    assert (str(found["c"].macs), str(found["c"].bytes), str(found["y"].macs)) == ("72*n", "96*n", "24*n*n")
    scopes = scope_costs(analysis)
    assert [str(scopes[name].macs) for name in ("stem/again", "stem", "")] == ["288*n", "360*n", "24*n*n + 360*n"]


def test_costs_tell_overloads_apart():
    text = """g (float[8,8] x) => (y) { p = local.F:product(x)  y = local.F:sum(p) }
    <domain: "local", overload: "product", opset_import: ["": 18]> F (a) => (b) { b = MatMul(a, a) }
    <domain: "local", overload: "sum", opset_import: ["": 18]> F (a) => (b) { b = Add(a, a) }"""
    analysis = analysis_of(text, ir_version=10)
    assert [costs(analysis)[node].macs for node in analysis.document.graph.nodes] == [512, 0]
    assert scope_costs(analysis)[""].macs == 512


def test_costs_find_scopes_in_dotted_names():
    text = """g (float[2,2] x) => (y) {
        ["encoder.block0.fc"] a = MatMul(x, x)
        ["encoder.block1.fc"] b = MatMul(a, x)
        ["head"] y = MatMul(b, x)
    }"""
    macs = {scope: cost.macs for scope, cost in scope_costs(analysis_of(text)).items()}
    assert macs == {"": 24, "encoder": 16, "encoder/block0": 8, "encoder/block1": 8}


def test_constant_of():
    analysis = analyze(with_input_types(from_proto(parse(NET)), {"n": 5}))
    assert constant_of(analysis, value_named(analysis, "target")).tolist() == [5, -1]
    assert constant_of(analysis, value_named(analysis, "c")) is None


def test_a_users_rule(monkeypatch):
    monkeypatch.setitem(RULES, ("local", "Halve"), None)

    @shape_rule("Halve", domain="local")
    def halve(node, x):
        if x.shape[0] == 1:
            raise ShapeConflict("cannot halve one row")
        return Fact(x.dtype, (x.shape[0] // 2,))

    analysis = analysis_of(
        "g (float[n] x, float[1] z) => (y) { y = local.Halve(x)  bad = local.Halve(z)  later = local.Halve(bad) }"
    )
    assert type_of(analysis, "y") == "float32[n//2]"
    assert ["cannot halve one row" in conflict.message for conflict in analysis.conflicts] == [True]
    with pytest.raises(GraphkitError, match="shape rule"):
        analysis_of("g (float x) => (y) { y = local.Halve(x) }")
