"""What "same" takes, and what is said beside it."""

from importlib import import_module

import numpy as np
import pytest

import graphkit as gk
from tests.verification.helpers import model

FORK = """g (float[n,3] x, float[n,3] w) => (float[n,3] a, float[n,3] b) {
    t = Sub(x, w)  u = Neg(t)  a = Relu(u)  b = Tanh(x) }"""
X = np.array([1, 2], "float32")


def unary(body, port="float[n] x", outputs="y", opset=17):
    return model(f"g ({port}) => ({outputs}) {{ {body} }}", opset)


def displays(result):
    return [result.reason, repr(result), str(result), result._repr_mimebundle_()["text/html"]]


def test_size_one_and_an_empty_axis_are_tried():
    first = unary("k = Constant<value = int64[1] {1}>()  y = Squeeze(x, k)", "float[n,1] x")
    assert gk.verify(first, unary("y = Squeeze(x)", "float[n,1] x")).status == "different"
    flat = unary("k = Constant<value = int64[2] {-1, 0}>()  y = Reshape(x, k)", "float[2,n] x")
    result = gk.verify(unary("y = Identity(x)", "float[2,n] x"), flat)
    assert (result.status, result.inputs["x"].shape) == ("different", (2, 0))
    assert gk.verify(flat, unary("y = Identity(x)", "float[2,n] x")).status == "same"


def test_leading_sizes_differ():
    body = "t = Transpose(k)  d = MatMul(q, t)  s = Shape<end = 1>(%s)  f = Cast<to = 1>(s)  y = Div(d, f)"
    first, second = (unary(body % name, "float[n,4] q, float[m,4] k") for name in "kq")
    assert gk.verify(first, second).status == "different"


@pytest.mark.parametrize(
    "bodies",
    [
        ["k = Constant<value = float {-1000}>()  u = Add(x, k)  y = " + op for op in ("Log(u)", "Sqrt(u)")],
        [f"k = Constant<value = float {{{k}}}>()  y = Mul(x, k)" for k in ("1e-8", "-1e-8")],
    ],
)
def test_one_output_that_was_not_compared_is_enough(bodies):
    result = gk.verify(*(unary(f"{body}  s = Shape(x)", outputs="y, s") for body in bodies))
    assert (result.status, "'y'" in result.reason) == ("not compared", True)


def test_tolerance_follows_each_outputs_own_path():
    body = "h = Cast<to = 16>(x)  f = Cast<to = 1>(h)  a = Mul(f, j)  b = Mul(x, k)"

    def scaled(j, k):
        return model(f"g (float[n] x) => (a, b) <float j = {{{j}}}, float k = {{{k}}}> {{ {body} }}")

    assert list(gk.verify(scaled(1, 1), scaled(1.04, 1.04)).table().status) == ["same", "different"]
    result = gk.verify(scaled(1, 1), scaled(1.04, 1))
    assert result.status == "same"
    assert all("those of bfloat16" in text for text in displays(result))


@pytest.mark.parametrize(
    "edit",
    [
        lambda m: m.rename("a", "z", kind="value").expose("t"),
        lambda m: m.expose("t").rename("t", "z", kind="value").rename("x", "v", kind="value"),
        lambda m: m.rename("a", "z", kind="value").rename("t", "a", kind="value").expose("a"),
        lambda m: m.extract([], ["t"]),
        lambda m: m.extract([], ["b"]).rename("x", "v", kind="value"),
        lambda m: m.extract(["t"], ["a"]),
        lambda m: m.extract(["t"], ["u"]).rename("t", "p", kind="value").rename("u", "q", kind="value"),
        lambda m: m.rename("t", "p", kind="value").extract(["p"], ["a", "b"]).expose("u"),
    ],
)
def test_edits_verify_in_any_combination(edit):
    before = model(FORK)
    result = gk.verify(before, edit(before))
    assert result.status == "same", result.reason
    assert result.caveats


def test_a_wrong_part_is_different():
    before = unary("t = Neg(x)  u = Elu<alpha = 1.0>(t)  y = Exp(u)")
    assert gk.verify(before, before.extract(["t"], ["u"]).set_attribute("u", "alpha", 2.0)).first_divergence == "u"


def test_a_part_that_was_saved_is_compared_with_the_inner_value():
    before = unary("t = Neg(x)  y = Relu(t)")
    result = gk.verify(before, before.extract([], ["t"]).to_onnx())
    assert {row.name: row.status for row in result.outputs} == {"t": "same", "y": "not compared"}


def test_a_lost_output_is_different():
    assert gk.verify(model(FORK), model(FORK.replace(", float[n,3] b)", ")"))).status == "different"


@pytest.mark.parametrize(("first", "second"), [("a", "b"), ("x", "w")])
def test_another_order_of_ports_is_reported(first, second):
    swapped = FORK.replace(f"{first}, float[n,3] {second})", f"{second}, float[n,3] {first})")
    result = gk.verify(model(FORK), model(swapped))
    assert result.status == "same"
    assert all("order of the" in text for text in displays(result))


def test_a_random_output_is_never_different():
    text = "g (float[64] x) => (y) <float p = {0.0005}, bool on = {1}> { y = Dropout(x, p, on) }"
    rare = model(text)
    assert "different" not in {gk.verify(rare, rare).status for _ in range(15)}
    result = gk.verify(unary("y = Identity(x)"), unary("y = RandomNormalLike(x)"))
    assert (result.status, "second model only" in result.reason) == ("not compared", True)


def test_the_shape_of_noise_is_not_random():
    first, second = (unary(f"r = RandomNormalLike(x)  y = {op}(r)") for op in ("Shape", "Size"))
    assert gk.verify(first, second).status == "different"


@pytest.mark.parametrize("size", [1, 2])
@pytest.mark.parametrize(
    ("body", "status"),
    [
        ("y = Softmax<axis = 1>(x)", "same"),
        ("t = Transpose(x)  y = Relu(t)", "same"),
        ("k = Constant<value = int64[1] {-1}>()  y = Reshape(x, k)", "same"),
        ("k = Constant<value = int64[2] {%d, 4}>()  y = Reshape(x, k)", "different"),
        ("k = Constant<value = int64[2] {%d, -1}>()  y = Reshape(x, k)", "different"),
    ],
)
def test_a_freed_batch_is_tried(body, status, size):
    fixed, free = (unary(body.replace("%d", str(size)), f"float[{batch},4] x") for batch in (size, "batch"))
    result = gk.verify(fixed, free)
    assert (result.status, result.caveats) == (status, ()), result.reason


def test_samples_that_mix_in_a_freed_batch_are_different():
    body = "m = ReduceMean(x)  y = Sub(x, m)"
    result = gk.verify(unary(body, "float[1,4] x"), unary(body, "float[N,4] x"))
    assert (result.status, "alone" in repr(result), len(result.inputs["x"])) == ("different", True, 3)


@pytest.mark.parametrize(
    ("body", "fixed", "free"),
    [
        ("y = Softmax<axis = 1>(x)", "1,4", "1,length"),
        ("y = Softmax<axis = 0>(x)", "4", "n"),
        ("y = ReduceSum<keepdims = 0>(x)", "1,4", "N,4"),
    ],
)
def test_a_freed_size_that_cannot_be_checked_is_a_caveat(body, fixed, free):
    result = gk.verify(unary(body, f"float[{fixed}] x"), unary(body, f"float[{free}] x"))
    assert result.status == "same"
    assert all("second model frees" in text for text in displays(result))


def test_a_freed_length_that_does_not_run_is_not_the_same():
    body = "k = Constant<value = float[4] {1, 2, 3, 4}>()  y = MatMul(x, k)"
    assert gk.verify(unary(body, "float[1,4] x"), unary(body, "float[1,width] x")).status == "not compared"


def test_a_refused_model_is_the_same_only_with_an_error_and_says_so_first():
    first = unary("s = Shape(x)  y = ConstantOfShape(s)", "float[2] x", opset=9)
    second = unary("y = ConstantLike(x)", "float[2] x", opset=9)
    result = gk.verify(first, second)
    assert result.status == "same"
    assert all(text.startswith("The second model does not run") for text in displays(result)[:3])
    html = displays(result)[3]
    assert html.index("does not run") < html.index("Same.")
    assert gk.verify(first, second, inputs=[X], expected=[0 * X]).status == "not compared"


def test_a_refusal_without_an_error_is_not_the_same(monkeypatch):
    refused = unary("y = ConstantLike(x)", "float[2] x", opset=9)
    monkeypatch.setattr(import_module("graphkit.verification.execution"), "diagnose", lambda analysis: [])
    result = gk.verify(refused, refused)
    assert (result.status, bool(result.warning)) == ("not compared", True)


@pytest.mark.parametrize("wrap", [lambda x: {"x": x}, lambda x: [x], lambda x: x])
def test_a_list_of_input_sets(wrap):
    first, second = unary("y = Relu(x)"), unary("y = Abs(x)")
    assert "2 sets" in gk.verify(first, second, inputs=[wrap(X), wrap(X[:1])]).reason
    result = gk.verify(first, second, inputs=[wrap(X), wrap(-X)])
    assert (result.status, result.inputs["x"].tolist()) == ("different", [-1, -2])
    assert gk.verify(first, first, inputs=[wrap(X), wrap(-X)], expected=[X, 0 * X]).status == "same"
    assert gk.verify(first, first, inputs=[wrap(X), wrap(-X)], expected=[X, X]).status == "different"
    with pytest.raises(gk.GraphkitError, match="2 sets"):
        gk.verify(first, first, inputs=[wrap(X), wrap(-X)], expected={"y": X})


def test_an_input_set_that_the_first_model_refuses_is_named():
    subject = unary("y = Add(x, z)", "float[n] x, float[m] z")
    result = gk.verify(subject, subject, inputs=[[X, X], [X, np.ones(3)]])
    assert (result.status, "input set 1" in result.reason) == ("not compared", True)


@pytest.mark.parametrize("exposed", [True, False])
def test_expected_inner_values_give_the_first_divergence(exposed):
    subject = unary("a = Neg(x)  b = Exp(a)  y = Sqrt(b)")
    subject = subject.expose("b", "a") if exposed else subject
    expected = {"y": np.sqrt(np.exp(X)), "b": np.exp(X), "a": X}
    assert gk.verify(subject, subject, inputs=[X], expected=expected).first_divergence == "a"
    assert gk.verify(subject, subject, inputs=[X], expected={**expected, "a": -X}).first_divergence == "b"


def test_inner_values_alone_do_not_vouch_for_the_outputs():
    subject = unary("a = Neg(x)  y = Exp(a)")
    assert gk.verify(subject, subject, inputs=[X], expected={"a": -X}).status == "not compared"
