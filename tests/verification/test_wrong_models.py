"""Models that agree on ordinary inputs and are still wrong. onnxruntime shows each to be so on a witness input."""

import numpy as np
import onnxruntime
import pytest

import graphkit as gk
from graphkit.repairs.kernel_limits.miscomputed import ignores_overloads

HEAD = '<ir_version: 10, opset_import: ["": 18, "local": 1, "ai.onnx.ml": 3]>'
FUNCTION = '<domain: "local", opset_import: ["": 18]%s>'
NUMBERS = "<float far = {500}, float zero = {0}, float near = {0.0001}, int64 one = {1}>"
IS_FAR = "top = ReduceMax<keepdims = 0>(x)  c = Greater(top, far)"
FAR = np.array([1, 600], "float32")


def graph(body, functions="", port="float[n] x"):
    return gk.load(f"{HEAD} g ({port}) => (y) {NUMBERS} {{ {body} }} {functions}")


def rarely(body):
    return f"y = If(c) <then_branch = t () => (p) {{ {body} }}, else_branch = e () => (q) {{ q = Relu(x) }}>"


def run(subject, x):
    return onnxruntime.InferenceSession(subject.to_onnx().SerializeToString()).run(None, {"x": x})[0]


def other_overload(wrong):
    functions = "".join(FUNCTION % f', overload: "{op}"' + f"f (a) => (b) {{ b = {op}(a) }}" for op in ("Sin", "Cos"))
    return graph(IS_FAR + rarely(f"p = local.f:{'Cos' if wrong else 'Sin'}(x)"), functions)


def other_default(wrong):
    function = FUNCTION % "" + f"f <k: float = {2.0 if wrong else 1.0}> (a) => (b) "
    function += "{ s = Constant<value_float: float = @k>()  b = Mul(a, s) }"
    return graph(IS_FAR + rarely("p = local.f(x)"), function)


def swapped_outputs(wrong):
    return graph(IS_FAR + rarely(f"{'b, a' if wrong else 'a, b'} = Split<num_outputs = 2>(x)  p = Sub(a, b)"))


def branch_in_a_function(wrong):
    function = FUNCTION % "" + f"f (c, x, v) => (y) {{ {rarely('p = Neg(v)')} }}"
    return graph(f"{IS_FAR}  v = {'Cos' if wrong else 'Sin'}(x)  y = local.f(c, x, v)", function)


def attribute_for_a_branch(wrong):
    body = rarely("s = Constant<value_float: float = @k>()  p = Mul(x, s)")
    function = FUNCTION % "" + f"f <k> (c, x) => (y) {{ {body} }}"
    return graph(f"{IS_FAR}  y = local.f<k = {2.0 if wrong else 1.0}>(c, x)", function)


def multiplied_by_a_mask(wrong):
    return graph(
        f"c = Greater(x, far)  m = Cast<to = 1>(c)  v = {'Cos' if wrong else 'Sin'}(x)  r = Mul(v, m)  y = Add(r, x)"
    )


def nested_where(wrong):
    inner = f"v = {'Cos' if wrong else 'Sin'}(x)  d = Less(x, near)  w = Where(d, v, x)"
    return graph(f"{inner}  c = Greater(x, zero)  y = Where(c, w, x)")


def zero_throughout(wrong):
    return graph(f"d = Sub(x, far)  r = Relu(d)  y = {'Sqrt' if wrong else 'Abs'}(r)")


def rare_label(wrong):
    values = f"values_int64s = [5, 6, {8 if wrong else 7}]"
    return graph(f"y = ai.onnx.ml.LabelEncoder<keys_int64s = [0, 1, 9000], {values}>(x)", port="int64[n] x")


def scaled_condition(wrong):
    scale = f"k = Constant<value = float {{{0.5 if wrong else 1}}}>()"
    return graph(f"{scale}  s = Mul(x, k)  c = Greater(s, far)  y = Where(c, zero, x)")


def fewer_trips(wrong):
    return graph(f"""m = Constant<value = int64 {{{100 if wrong else 1000}}}>()  go = Constant<value = bool {{1}}>()
        y = Loop(m, go, x) <body = b (int64 i, bool on, float[n] v) => (bool c, float[n] w) {{
            u = Cast<to = 1>(one)  w = Sub(v, u)  top = ReduceMax<keepdims = 0>(w)  c = Greater(top, zero) }}>""")


def rare_class(wrong):
    bias = f"b = Constant<value = float[3] {{0, 0, {-600 if wrong else -500}}}>()"
    return graph(f"{bias}  scores = Add(x, b)  y = ArgMax(scores)", port="float[3] x")


def fewer_boxes(wrong):
    return graph(
        f"""most = Constant<value = int64[1] {{{50 if wrong else 100}}}>()  last = Constant<value = int64[1] {{2}}>()
        top = ReduceMax(x, last)  scores = Transpose<perm = [0, 2, 1]>(top)  y = NonMaxSuppression(x, scores, most)""",
        port="float[1,n,4] x",
    )


def moved_range(wrong):
    return graph(f"""s = Constant<value = float {{1}}>()  z = Constant<value = uint8 {{{150 if wrong else 100}}}>()
        q = QuantizeLinear(x, s, z)  y = DequantizeLinear(q, s, z)""")


@pytest.mark.parametrize(
    ("build", "witness"),
    [
        (other_overload, FAR),
        (other_default, FAR),
        (swapped_outputs, FAR),
        (branch_in_a_function, FAR),
        (attribute_for_a_branch, FAR),
        (multiplied_by_a_mask, FAR),
        (nested_where, np.array([0.00005], "float32")),
        (zero_throughout, FAR),
        (rare_label, np.array([9000])),
        (scaled_condition, FAR),
        (fewer_trips, FAR),
        (rare_class, np.array([0, 0, 550], "float32")),
        (fewer_boxes, np.arange(240, dtype="float32").reshape(1, 60, 4)),
        (moved_range, FAR),
    ],
)
def test_a_wrong_model_is_not_the_same(build, witness):
    right, wrong = build(wrong=False), build(wrong=True)
    if build is other_overload and ignores_overloads():
        assert "miscomputed" in [found.code for found in wrong.diagnose()]
        return
    want, got = run(right, witness), run(wrong, witness)
    assert want.shape != got.shape or not np.allclose(want, got)
    result = gk.verify(right, wrong)
    assert result.status != "same", result.reason
    assert gk.compare(right, wrong).summary() != "no differences"
    assert gk.verify(right, build(wrong=False)).status == "same"


def test_a_softmax_dropped_before_an_argmax_is_no_difference():
    before = graph("scores = Neg(x)  shares = Softmax(scores)  y = ArgMax(shares)")
    assert gk.verify(before, before.bypass("shares")).status == "same"


def test_float64_has_a_tolerance_of_its_own():
    def scaled(factor, dtype):
        return graph(f"k = Constant<value = {dtype} {{{factor}}}>()  y = Mul(x, k)", port=f"{dtype}[n] x")

    statuses = [gk.verify(scaled(1, dtype), scaled(1.0002, dtype)).status for dtype in ("float", "double")]
    assert statuses == ["same", "different"]


def test_a_model_that_takes_another_size_is_not_said_never_to_run():
    result = gk.verify(graph("y = Neg(x)", port="float[3] x"), graph("y = Neg(x)", port="float[4] x"))
    assert (result.status, result.warning) == (
        "different",
        "The second model does not run in onnxruntime on some inputs.",
    )


def test_a_share_of_a_size_is_not_taken_for_a_fixed_limit():
    def clipped(result):
        return graph(f"size = Size(x)  n = Cast<to = 1>(size)  share = Div(n, far)  y = {result}")

    assert gk.verify(clipped("Min(x, share)"), clipped("Min(share, x)")).status == "same"
