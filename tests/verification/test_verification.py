import json

import numpy as np
import pytest

import graphkit as gk
from tests.verification.helpers import model, renumbered

CHAIN = """g (float[N,4] x) => (float[N,4] y, float[N,4] z) {
    a = Tanh(x)  b = LeakyRelu<alpha = 0.1>(a)  c = Neg(b)  y = Exp(c)  z = Abs(a)
}"""
LOOP = """g (float[2] x) => (float[2] y) <int64 n = {3}, int64 go = {1}> {
    y = Loop(n, go, x) <body = b (i, c, v) => (go, w) { t = Tanh(v)  u = Elu<alpha = 1.0>(t)  w = Sub(u, x) }>
}"""


def unary(body, port="float[2,3] x", opset=17):
    return model(f"g ({port}) => (y) {{ {body} }}", opset)


def test_equal_models_are_the_same_whatever_their_names():
    result = gk.verify(model(CHAIN), renumbered(model(CHAIN).to_onnx(), 0)[0])
    assert (result.status, result.judge, result.first_divergence) == ("same", "onnxruntime", None)
    assert list(result.table().max_abs_error) == [0, 0]


def test_a_difference_is_measured_and_traced_to_its_first_value():
    before, x = model(CHAIN), np.full((1, 4), -1, np.float32)
    result = gk.verify(before, before.set_attribute("b", "alpha", 0.3), inputs={"x": x})
    assert (result.status, result.first_divergence) == ("different", "b")
    assert list(result.table().status) == ["different", "same"]
    assert result.outputs[0].max_abs_error == pytest.approx(np.exp(0.3 * np.tanh(1)) - np.exp(0.1 * np.tanh(1)), 1e-5)
    assert [node.op for node in result.after.wiring.nodes() if node.uid in result.divergent_uids] == ["LeakyRelu"]


def test_a_difference_without_consequence_is_not_the_divergence():
    text = "t = Constant<value = float {%s}>()  m = Mul(x, t)  s = Sign(m)  y = Elu<alpha = %s>(s)"
    assert gk.verify(unary(text % (2, 1.0)), unary(text % (3, 2.0))).first_divergence == "y"


def test_a_wrong_repair_is_traced_into_the_loop():
    broken = model(LOOP, opset=11)
    assert gk.verify(broken, broken.fix()).status == "same"
    result = gk.verify(broken, broken.fix().set_attribute("u", "alpha", 2.0))
    assert (result.status, result.judge, result.first_divergence) == ("different", "reference", "u")


def test_an_old_softmax_under_a_newer_opset_is_caught():
    body = "a = Add<broadcast = 1>(x, x)  p = Softmax<axis = 1>(a)  y = Neg(p)"
    redeclared = unary(body.replace("<broadcast = 1>", ""), "float[2,3,4] x", 13)
    result = gk.verify(unary(body, "float[2,3,4] x", 6), redeclared)
    assert (result.status, result.judge, result.first_divergence) == ("different", "reference", "p")


def test_both_branches_of_a_flag_are_tried():
    body = "y = If(flag) <then_branch = t () => (a) { a = Abs(x) }, else_branch = e () => (b) { b = %s(x) }>"
    ports = "bool flag, float[2] x"
    assert gk.verify(unary(body % "Neg", ports), unary(body % "Tanh", ports)).first_divergence == "b"


def test_small_outputs_are_not_lost_in_the_tolerance():
    body = "k = Constant<value = float {%s}>()  y = Mul(x, k)"
    assert gk.verify(unary(body % "1e-5"), unary(body % "2e-5")).status == "different"
    assert gk.verify(unary(body % "1e-5"), unary(body % "2e-5"), atol=1e-3).status == "same"


@pytest.mark.parametrize(
    ("body", "note"),
    [
        ("y = Cast<to = 11>(x)", "dtype float64, not float32"),
        ("y = Transpose(x)", "shape [3, 2], not [2, 3]"),
        ("y = SequenceConstruct(x)", "a sequence, not a tensor"),
    ],
)
def test_another_type_is_a_difference(body, note):
    result = gk.verify(unary("y = Identity(x)"), unary(body))
    assert (result.status, result.outputs[0].note) == ("different", note)


def test_large_integers_are_compared_exactly():
    body = "k = Constant<value = int64 {%d}>()  y = Add(x, k)"
    assert gk.verify(unary(body % 2**60, "int64[2] x"), unary(body % (2**60 + 1), "int64[2] x")).status == "different"


def test_a_model_that_stops_running_is_different():
    assert gk.verify(unary("y = Relu(x)"), unary("y = Relu(x)", opset=99)).status == "different"


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("z = Sub(x, x)  y = Div(z, z)", "NaN"),
        ("z = Sub(x, x)  y = NonZero(z)", "empty"),
        ("y = RandomNormalLike(x)", "random"),
        ("r = RandomUniformLike<seed = 1.0>(x)  y = Add(r, x)", "random"),
        ("y = Mystery(x)", "nothing to compare with"),
        ("y = Add(x, nothing)", "'nothing' is not defined"),
    ],
)
def test_no_evidence_is_not_compared(body, cause):
    result = gk.verify(unary(body), unary(body))
    assert result.status == "not compared"
    assert cause in result.reason


def test_noise_that_is_scaled_to_nothing_does_not_count():
    noisy = unary("r = RandomNormalLike(x)  n = Mul(r, level)  y = Add(x, n)", "float[8,8] x, float level")
    assert gk.verify(noisy, noisy, inputs={"level": 0}).status == "same"


def test_a_loop_past_the_limit_is_refused_without_running():
    endless = model(LOOP.replace("{3}", "{1000000000000}"), opset=11)
    result = gk.verify(endless, endless.fix())
    assert (result.status, "100,000 trips" in result.reason) == ("not compared", True)


def test_a_loop_that_never_ends_is_stopped_at_the_limit():
    endless = model("""g (float[1] x) => (float[1] y) <bool go = {1}> {
        y = Loop("", go, x) <body = b (int64 i, bool c, float[1] v) => (bool again, float[1] w) {
            w = Abs(v)  again = GreaterOrEqual(i, i) }> }""")
    assert "100,000 trips" in gk.verify(endless, endless).reason


def test_inputs_past_the_limit_are_not_made():
    huge = unary("y = Relu(x)", "float[100000,100000] x")
    assert "limit" in gk.verify(huge, huge).reason


@pytest.mark.parametrize(
    ("port", "body", "opset"),
    [
        ("string[3] x", "y = StringConcat(x, x)", 20),
        ("seq(float[2]) x", "y = Identity(x)", 17),
        ("bfloat16[3] x", "y = Identity(x)", 17),
        ("float8e4m3fn[3] x", "y = Cast<to = 1>(x)", 21),
        ("optional(float[2]) x", "y = OptionalGetElement(x)", 18),
    ],
)
def test_other_kinds_of_values(port, body, opset):
    subject = model(f"g ({port}) => (y) {{ {body} }}", opset, ir_version=10)
    result = gk.verify(subject, subject)
    assert (result.status, result.judge) == ("same", "onnxruntime")


def test_symbols_follow_the_other_model_the_inputs_and_sizes():
    subject = unary("y = Add(x, z)", "float[N,M] x, float[N,M] z")
    assert gk.verify(subject, subject.with_inputs({"N": 9, "M": 11})).inputs["z"].shape == (9, 11)
    assert gk.verify(subject, subject, inputs={"x": np.ones((1, 13))}).inputs["z"].shape == (1, 13)
    assert gk.verify(subject, subject, sizes={"N": 6, "M": 1}).inputs["z"].shape == (6, 1)


def test_expected_outputs_take_the_first_models_place():
    subject, x = unary("y = Relu(x)"), np.arange(-3, 3.0).reshape(2, 3)
    for expected in (np.maximum(x, 0), [np.maximum(x, 0)], {"y": np.maximum(x, 0)}, {"0": np.maximum(x, 0)}):
        result = gk.verify(subject, subject, inputs=[x], expected=expected)
        assert (result.status, result.judge) == ("same", "expected")
    assert gk.verify(subject, subject, inputs=x, expected=x).status == "different"


def test_a_lowering_is_never_checked_against_itself():
    printed = gk.load("graph(%x : Float(2, 3)):\n  %y : Tensor = aten::relu(%x)\n  return (%y)")
    assert gk.verify(printed, printed.lower()).status == "not compared"
    assert gk.verify(printed.lower(), printed).status == "not compared"
    x = np.arange(-3, 3.0).reshape(2, 3)
    assert gk.verify(printed, printed, inputs=[x], expected=[np.maximum(x, 0)]).status == "same"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"inputs": {"X": np.ones((2, 3))}}, "did you mean 'x'"),
        ({"inputs": {"x": np.ones(3)}}, r"is float32\[2,3\]"),
        ({"inputs": {"x": [[1], [1, 2]]}}, "not an array"),
        ({"inputs": "x.npz"}, "cannot read arrays"),
        ({"expected": [np.ones(1)]}, "needs the inputs"),
        ({"sizes": {"N": 2}}, "no input has a size"),
        ({"rtol": "1"}, "rtol="),
        ({"seed": -1}, "seed="),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(gk.GraphkitError, match=message):
        gk.verify(unary("y = Relu(x)"), unary("y = Relu(x)"), **options)


def test_every_repair_in_the_corpus_verifies(corpus):
    for path in sorted([*corpus.glob("repair/*/model.onnx"), *corpus.glob("legacy/*/model.onnx")]):
        truth, broken = json.loads((path.parent / "truth.json").read_text()), gk.load(path)
        result = gk.verify(broken, broken.fix())
        assert result.status == ("not compared" if truth.get("repairable") is False else "same"), (path, result.reason)
        assert "refuses the second" not in result.reason, path


def test_a_wrong_node_in_any_repair_of_the_corpus_is_found_at_its_value(corpus):
    checked = 0
    for path in sorted(corpus.glob("repair/*/outputs.npz")):
        broken = gk.load(path.parent / "model.onnx")
        proto = broken.fix().to_onnx()
        for node in proto.graph.node:
            if node.op_type in ("Relu", "Tanh", "Sigmoid", "Abs"):
                node.op_type = "Neg"
                result = gk.verify(broken, proto)
                assert (result.status, result.first_divergence) == ("different", node.output[0]), path
                checked += 1
                break
    assert checked > 10


def test_seeded_inputs_reach_where_an_activation_saturates():
    relu6 = unary("six = Constant<value = float {6}>()  r = Relu(x)  y = Min(r, six)", "float[4,8] x")
    assert gk.verify(relu6, unary("y = Relu(x)", "float[4,8] x")).status == "different"


def test_seeded_flags_also_disagree_with_each_other():
    ports = "bool p, float[4] x, bool q"
    mixed = unary("c = Xor(p, q)  n = Neg(x)  y = Where(c, n, x)", ports)
    assert gk.verify(mixed, unary("y = Identity(x)", ports)).status == "different"


def test_outputs_below_the_default_tolerance_prove_nothing():
    up, down = (unary(f"k = Constant<value = float {{{k}}}>()  y = Mul(x, k)") for k in ("1e-8", "-1e-8"))
    assert gk.verify(up, down).status == "not compared"
    assert gk.verify(up, down, atol=0).status == "different"
    assert gk.verify(up, up).status == "same"


def test_outputs_that_are_infinite_throughout_prove_nothing():
    first, second = (unary(f"a = {op}(x)  z = Sub(x, x)  y = Div(a, z)") for op in ("Abs", "Exp"))
    assert gk.verify(first, second).status == "not compared"
