"""Exact rounding in onnxruntime, against NumPy and ONNX's reference evaluator."""

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator

from graphkit import infer
from graphkit.formats.onnx import from_proto
from graphkit.runtime.base import Failure
from graphkit.runtime.rounding import exactly_rounded, plain_runtime_caveat
from graphkit.runtime.staging import staged
from tests import installed

CODES = {"float16": 10, "bfloat16": 16}
DTYPES = {"float16": np.float16, "bfloat16": ml_dtypes.bfloat16}
both = pytest.mark.parametrize("dtype", list(CODES))
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def parsed(text, dtype="float16", opset=18):
    header = f'<ir_version: 10, opset_import: ["": {installed.opset(opset)}, "local": 1, "com.microsoft": 1]>'
    return onnx.parser.parse_model(header + text.replace("HALF", dtype).replace("CODE", str(CODES[dtype])))


def analysed(proto):
    return infer.analyze(from_proto(proto))


def run(document, **feeds):
    with staged(document) as model:
        (result,) = model.run_here([feeds])
    return result if isinstance(result, Failure) else result.outputs


def run_exactly(proto, **feeds):
    result = run(exactly_rounded(analysed(proto)), **feeds)
    assert not isinstance(result, Failure), result.message
    return result


def numbers(dtype, count=1003):
    """From below the subnormals of float16 to where its squares overflow."""
    rng = np.random.default_rng(0)
    return (rng.choice([-1, 1], count) * 10 ** rng.uniform(-5, 3, count)).astype(DTYPES[dtype])


def assert_same(got, want):
    assert got.dtype == want.dtype
    np.testing.assert_array_equal(got.astype(np.float64), want.astype(np.float64))


CHAIN = "g (HALF[n] x) => (HALF[n] y) { s = Mul(x, x) q = Div(s, x) y = Sub(q, x) }"


@pytest.mark.parametrize(("dtype", "opset"), [("float16", 7), ("float16", 23), ("bfloat16", 13), ("bfloat16", 23)])
def test_a_chain_overflows_and_underflows_as_in_numpy(dtype, opset):
    x = numbers(dtype)
    assert_same(run_exactly(parsed(CHAIN, dtype, opset), x=x)[0], x * x / x - x)


@both
def test_a_cast_rounds_every_float32_as_numpy_does(dtype):
    bits = np.random.default_rng(0).integers(2**32, size=50_001, dtype=np.uint32)
    x = np.concatenate([bits, bits & 0xFFFF8000, bits & 0xFFFFF000]).view(np.float32)  # With ties of both types.
    text = "g (float[n] x) => (float[n] y) { h = Cast<to=CODE>(x) n = Neg(h) y = Cast<to=1>(n) }"
    assert_same(run_exactly(parsed(text, dtype), x=x)[0], -x.astype(DTYPES[dtype]).astype(np.float32))


@both
@pytest.mark.parametrize("to", ["int8", "uint8", "int32", "bool"])
def test_two_casts_are_not_merged(dtype, to):
    x = np.float32([2.99999, 1e-45, 0.99999])
    code = onnx.helper.np_dtype_to_tensor_dtype(np.dtype(to))
    text = f"g (float[n] x) => ({to}[n] y) {{ h = Cast<to=CODE>(x) y = Cast<to={code}>(h) }}"
    assert_same(run_exactly(parsed(text, dtype), x=x)[0], x.astype(DTYPES[dtype]).astype(to))


FUNCTION = """<domain: "local", opset_import: ["": 18]> f (a) => (c) { b = Mul(a, a) c = Div(b, a) }"""
NESTED = {
    "function": "g (HALF[n] x) => (HALF[n] y) { q = local.f(x) y = Sub(q, x) }" + FUNCTION,
    "branch": """g (HALF[n] x) => (HALF[n] y) { c = Constant<value = bool {1}>()
        q = If(c) <then_branch = t () => (HALF[n] a) { s = Mul(x, x) a = Div(s, x) },
                   else_branch = e () => (HALF[n] b) { b = Neg(x) }>
        y = Sub(q, x) }""",
    "loop": """g (HALF[n] x) => (HALF[n] y) { k = Constant<value = int64 {3}>() c = Constant<value = bool {1}>()
        y = Loop(k, c, x) <body = b (int64 i, bool go, HALF[n] v) => (bool again, HALF[n] w) {
            again = Identity(go) s = Mul(v, x) w = Div(s, x) }> }""",
    "moved": """g (HALF[n] x) => (HALF[n] y) {
        s = Mul(x, x) t = Transpose(s) size = Shape(x) e = Expand(t, size) y = Div(e, x) }""",
    "several outputs": """g (HALF[n] x) => (HALF[5] y, int64[5] at) {
        k = Constant<value = int64[1] {5}>() top, at = TopK(x, k) s = Mul(top, top) y = Div(s, top) }""",
}


@both
@pytest.mark.parametrize("case", NESTED)
def test_it_agrees_with_the_reference_evaluator(dtype, case):
    proto, x = parsed(NESTED[case], dtype, 24 if case == "several outputs" else 18), numbers(dtype)
    if (case, dtype) == ("several outputs", "bfloat16") and installed.opset(24) < 24:  # TopK takes it from then on.
        assert isinstance(run(exactly_rounded(analysed(proto)), x=x), Failure)
        return
    assert_same(run_exactly(proto, x=x)[0], ReferenceEvaluator(proto).run(None, {"x": x})[0])


def test_a_function_that_serves_several_types():
    text = """g (HALF[n] x, double[n] d) => (HALF[n] y, double[n] z) {
        n = Neg(x) t = Mul(n, x) y = local.f(t) z = local.f(d) }"""
    x = numbers("float16")
    d, t = x.astype(np.float64) / 3, -x * x
    y, z = run_exactly(parsed(text + FUNCTION), x=x, d=d)
    assert_same(y, t * t / t)
    assert_same(z, d * d / d)


@both
def test_a_contrib_operator(dtype):
    text = "g (HALF[1,1] x) => (HALF[1,1] y) { s = com.microsoft.FusedMatMul<alpha=1.0>(x, x) y = Div(s, x) }"
    x = np.array([[301]], DTYPES[dtype])
    assert_same(run_exactly(parsed(text, dtype), x=x)[0], x * x / x)


def test_values_keep_their_names_types_and_uids():
    analysis = analysed(parsed(NESTED["loop"]))
    rounded = infer.analyze(exactly_rounded(analysis))
    found = {(value.producer.uid, value.name): value for value in rounded.wiring.values() if value.producer}
    pairs = {value: found[value.producer.uid, value.name] for value in analysis.wiring.values() if value.producer}
    assert {value.name for value in pairs} == {"k", "c", "y", "again", "s", "w"}
    assert all(analysis.fact(old).dtype == rounded.fact(new).dtype for old, new in pairs.items())


def test_a_float32_model_is_left_as_it_is():
    analysis = analysed(parsed(CHAIN.replace("HALF", "float")))
    assert exactly_rounded(analysis) is analysis.document


def test_mixed_types_stay_refused():
    analysis = analysed(parsed("g (HALF[1] x, float[1] w) => (HALF[1] y) { y = Add(x, w) }"))
    assert isinstance(run(exactly_rounded(analysis), x=np.float16([1]), w=np.float32([1])), Failure)


@pytest.mark.parametrize(
    ("dtype", "number", "said"),
    [("float16", 300, "NaN or infinity in 1 of 1"), ("float16", 1e-4, "100% off"), ("bfloat16", 3, "cannot run")],
)
def test_the_plain_runtime_is_told_on(dtype, number, said):
    proto = parsed("g (HALF[1] x) => (HALF[1] y) { s = Mul(x, x) y = Div(s, x) }", dtype)
    x = np.array([number], DTYPES[dtype])
    assert said in plain_runtime_caveat(analysed(proto), {"x": x}, {"y": x * x / x})


def test_sound_rounding_needs_no_caveat():
    x = np.float16([3.3, 7.1])
    proto = parsed("g (HALF[2] x) => (HALF[2] y) { s = Mul(x, x) y = Div(s, x) }")
    assert plain_runtime_caveat(analysed(proto), {"x": x}, {"y": x * x / x}) == ""
