import numpy as np
import onnx
import pytest

from graphkit.formats import load_document
from graphkit.infer import analyze
from graphkit.repairs import diagnose, fix
from tests.repairs.helpers import analysis_of, applied, assert_gives, codes, findings, parse, repaired, runtime_refuses

X = np.array([-1.0, 2.0], np.float32)
PORTS = "g (float[2] x) => (float[2] y)"
WITH_FUNCTION = """<ir_version: 8, opset_import: ["": 17, "local": 1]> %s { %s }
    <domain: "local", opset_import: ["": 17, "local": 1]> F %s"""


def calling(function, call="y = local.F (x)"):
    return WITH_FUNCTION % (PORTS, call, function)


def branching(then_branch):
    return f"""{PORTS} <bool yes = {{1}}> {{
        h = Abs (x)
        y = If (yes) <then_branch = t () => {then_branch}, else_branch = e () => (float[2] q) {{ q = Neg (h) }}>
    }}"""


@pytest.mark.parametrize(
    ("code", "text", "expected"),
    [
        ("value-written-twice", PORTS + "{ y = Neg (x) y = Relu (y) y = Add (y, x) }", np.maximum(-X, 0) + X),
        ("value-written-twice", PORTS + "{ x = Neg (x) y = Relu (x) }", np.maximum(-X, 0)),
        ("value-written-twice", PORTS + "<float w = {2}> { a = Mul (x, w) w = Neg (x) y = Add (a, w) }", X),
        ("value-written-twice", branching("(float[2] h) { h = Add (h, x) }"), abs(X) + X),
        ("value-written-twice", calling("(a) => (b) { b = Neg (a) b = Add (b, b) }"), -2 * X),
        ("unsorted-nodes", branching("(float[2] p) { p = Neg (r) r = Add (h, h) }"), -2 * abs(X)),
        ("unsorted-nodes", calling("(a) => (b) { b = Neg (c) c = Abs (a) }"), -abs(X)),
        ("returns-outer-value", branching("(float[2] x) {}"), X),
        ("returns-outer-value", calling("(a) => (a) {}"), X),
        ("duplicate-node-name", calling("(a) => (b) { [n] c = Neg (a) [n] b = Abs (c) }"), abs(X)),
        ("duplicate-source", "g (float[2] x, float[2] x) => (float[2] y) { y = Neg (x) }", -X),
        ("operand-count", PORTS + '{ y = Neg (x, "") }', -X),
        ("attribute-type", PORTS + "{ y = LeakyRelu <alpha = 2> (x) }", np.float32([-2, 2])),
        ("attribute-type", PORTS + "{ y = LeakyRelu <alpha = 2.0, alpha = 2.0> (x) }", np.float32([-2, 2])),
        ("attribute-type", PORTS + "{ y = Transpose <perm = 0> (x) }", X),
    ],
)
def test_a_refused_structure_is_found_and_repaired(code, text, expected):
    model = parse(text)
    assert runtime_refuses(model)
    assert [(found.code, found.severity) for found in findings(model)] == [(code, "error")]
    assert_gives(repaired(model), {"x": X}, expected)


@pytest.mark.parametrize(
    ("code", "text", "ir_version"),
    [
        ("duplicate-source", PORTS + "<float w = {5}, float w = {-1}> { y = Mul (x, w) }", 8),
        ("initializer-not-an-input", PORTS + "<float w = {-1}> { y = Mul (x, w) }", 3),
        ("attribute-type", PORTS + "{ w = Constant <value = -1.0> () y = Mul (x, w) }", 8),
        ("untyped-output", "g (float[2] x) => (y) { y = Neg (x) }", 8),
        ("untyped-output", "g (float[2] x) => (float[] y) { y = Neg (x) }", 8),
        ("unnamed-graph", '"" (float[2] x) => (float[2] y) { y = Neg (x) }', 8),
    ],
)
def test_what_only_the_checker_refuses_is_a_warning_and_repaired(code, text, ir_version):
    model = parse(text, opset=8, ir_version=ir_version)
    assert not runtime_refuses(model)
    with pytest.raises(onnx.checker.ValidationError):
        onnx.checker.check_model(model)
    assert [(found.code, found.severity) for found in findings(model)] == [(code, "warning")]
    assert_gives(repaired(model), {"x": X}, -X)


@pytest.mark.parametrize(
    ("code", "text", "advice"),
    [
        ("undefined-value", PORTS + "<float fc_bias = {1}> { y = Add (x, fc_bais) }", "did you mean 'fc_bias'?"),
        ("undefined-value", PORTS + "{ out = Neg (x) }", "nothing uses 'out'"),
        ("undefined-value", branching("(float[2] p) { p = Neg (q) }"), "exists only in"),
        ("cycle", PORTS + "{ y = Neg (x) a = Add (x, b) b = Neg (a) }", "reads 'b'"),
        ("unknown-operator", PORTS + "{ y = relu (x) }", "did you mean 'Relu'?"),
        ("unknown-operator", PORTS + "{ y = FastGelu (x, x, x) }", "com.microsoft"),
        ("unknown-attribute", PORTS + "{ y = Elu <alhpa = 2.0> (x) }", "did you mean 'alpha'?"),
        ("missing-attribute", PORTS + "{ y = Concat (x) }", "'axis'"),
        ("operand-count", PORTS + "{ y = Add (x) }", "has 1 input, but Add has 2"),
        ("operand-count", PORTS + '{ y = Add ("", x) }', "input A empty"),
        ("attribute-type", PORTS + "{ y = Cast <to = 99> (x) }", "no dtype"),
        ("attribute-type", PORTS + "{ y = Softmax <axis = 0.5> (x) }", "needs int"),
        ("subgraph-arity", branching("(float[2] p, float[2] r) { p = Neg (h) r = Neg (h) }"), "2 outputs"),
        ("subgraph-arity", calling("(a) => (b) { b = Neg (a) }", "y = local.F (x, x)"), "its function has 1"),
        ("subgraph-arity", calling("(a, c) => (b) { b = Add (a, c) }"), "no value for 'c'"),
        ("recursive-function", calling("(a) => (b) { b = local.F (a) }"), "calls itself"),
        ("untyped-input", "g (x) => (float[2] y) { y = Neg (x) }", "inputs="),
    ],
)
def test_a_fault_beyond_repair_gets_advice_and_the_model_is_left_alone(code, text, advice):
    model = parse(text)
    assert runtime_refuses(model)
    analysis = analysis_of(model)
    (found,) = diagnose(analysis)
    assert (found.code, found.severity) == (code, "error")
    assert advice in found.message
    assert fix(analysis).analysis is analysis


@pytest.mark.parametrize(
    "text",
    [
        branching("(float[2] y) { y = Neg (h) }"),
        branching("(float[2] p) <float[2] x = {1, 2}> { p = Neg (x) }"),
        PORTS + "{ y = LayerNormalization <stray = 1> (x, x) }",
    ],
)
def test_what_both_runtime_and_checker_allow_is_no_fault(text):
    model = parse(text)
    onnx.checker.check_model(model)
    assert not runtime_refuses(model)
    assert codes(model) == []


def test_a_condition_of_two_elements_is_an_error():
    model = parse(branching("(float[2] p) { p = Abs (h) }").replace("bool yes = {1}", "bool[2] yes = {1, 0}"))
    with pytest.raises(Exception, match="single boolean element"):
        assert_gives(model, {"x": X}, X)
    assert codes(model) == ["condition-size"]


def test_dropping_an_unknown_attribute_is_opt_in():
    model = parse(PORTS + "{ y = Neg <inplace = 1> (x) }")
    assert_gives(applied(model, "drop_unknown_attributes"), {"x": X}, -X)


def test_weights_stay_among_the_inputs_before_ir_version_4():
    text = "g (float[2] x, float w) => (float[2] y) <float w = {2}> { y = Mul (x, w) }"
    assert codes(parse(text, opset=8, ir_version=3)) == []
    assert [port.name for port in repaired(parse(text, opset=9, ir_version=4)).graph.input] == ["x"]


def test_dead_code_goes_at_every_depth_and_nothing_else():
    model = parse(branching("(float[2] p) <float spare = {1}> { a = Neg (x) b = Neg (a) p = Abs (h) }"))
    fixed = repaired(model)
    branch = fixed.graph.node[1].attribute[0].g
    assert ([node.op_type for node in branch.node], len(branch.initializer)) == (["Abs"], 0)
    assert fixed.graph.node[0] == model.graph.node[0]


def test_a_fault_in_a_function_that_is_never_called_is_no_error():
    model = parse(calling("(a) => (b) { b = Foo (a) }", "y = Neg (x)"))
    assert not runtime_refuses(model)
    assert [found.severity for found in findings(model)] == ["warning", "note"]
    assert len(repaired(model).functions) == 0


def test_a_tensor_that_holds_too_few_numbers_is_damaged():
    model = parse(PORTS + "<float[2] w = {1, 2}> { y = Mul (x, w) }")
    del model.graph.initializer[0].float_data[1]
    assert runtime_refuses(model)
    assert [(found.code, found.values[0]) for found in findings(model)] == [("damaged-tensor", "w")]


def test_one_missing_file_is_one_finding(tmp_path):
    model = parse(PORTS + "{ h = Mul (x, w) y = Add (h, b) }")
    model.graph.initializer.extend(onnx.numpy_helper.from_array(X, name) for name in "wb")
    onnx.save(model, tmp_path / "m.onnx", save_as_external_data=True, location="m.data", size_threshold=0)
    (tmp_path / "m.data").unlink()
    (found,) = diagnose(analyze(load_document(tmp_path / "m.onnx")))
    assert (found.code, found.values[:2], found.fix) == ("missing-external-data", ("w", "b"), None)
    assert "m.data" in found.message
