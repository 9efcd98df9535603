import numpy as np
import pytest

from tests.repairs.precision.helpers import Converted, X, function, sandwich

SOFTPLUS = "s = Mul ({0}, k) e = Exp (s) t = Add (e, one) l = Log (t) {1} = Div (l, k)"
BRANCHES = f"""b = If (c) <
    then_branch = t () => (float[n,16] p) {{ m = MatMul (a, w1) {SOFTPLUS.format("m", "p")} }},
    else_branch = e () => (float[n,16] q) {{ q = MatMul (a, w2) }}
>"""
YES, NO = np.array(True), np.array(False)


def test_a_branch_that_no_run_took_stays_float32():
    half = Converted(sandwich(BRANCHES, "float k = {9}", inputs="bool c"), inputs={"x": X, "c": NO})
    assert "no run entered 'b/then_branch'" in half.said
    assert half.wide("m", "e") == ["m", "e"]
    assert max(half.error(c=YES), half.error(c=NO)) < 0.01


def test_both_branches_are_converted_given_inputs_for_both():
    proto = sandwich(BRANCHES, "float k = {9}", inputs="bool c")
    half = Converted(proto, inputs=[{"x": X, "c": NO}, {"x": X, "c": YES}])
    assert half.wide("m", "e", "q", "w1", "w2") == ["e"]
    assert max(half.error(c=YES), half.error(c=NO)) < 0.01


@pytest.mark.parametrize(("gain", "kept"), [(1, []), (30, ["h", "grown"])])
def test_a_carried_value_is_judged_over_all_trips(gain, kept):
    loop = """end = Loop (trips, yes, a) <body = g (int64 i, bool go, float[n,16] h) => (bool on, float[n,16] grown) {
        on = Identity (go) unit = Tanh (h) p = MatMul (unit, w1) s = Mul (h, k) grown = Add (s, p)
    }> b = LpNormalization (end)"""
    half = Converted(sandwich(loop, f"float k = {{{gain}}}, int64 trips = {{5}}, bool yes = {{1}}"))
    assert half.wide("h", "grown", "p") == kept
    assert half.error() < 0.01


def test_a_scan_keeps_only_its_overflowing_part():
    scan = f"""total, b = Scan (start, a) <num_scan_inputs = 1,
        body = body (float[16] h, float[16] row) => (float[16] next, float[16] out) {{
            p = MatMul (row, w1) next = Add (h, p) {SOFTPLUS.format("next", "out")}
        }}>"""
    half = Converted(sandwich(f"start = ConstantOfShape (width) {scan}", "float k = {5}, int64[1] width = {16}"))
    assert half.wide("start", "p", "e") == ["e"]
    assert half.error() < 0.01


@pytest.mark.parametrize(("gain", "kept"), [(1, []), (1e5, ["empty", "one_", "two"])])
def test_a_sequence_has_one_dtype_throughout(gain, kept):
    middle = """empty = SequenceEmpty () s = Mul (a, k) one_ = SequenceInsert (empty, a) two = SequenceInsert (one_, s)
        c = SequenceAt (two, at) b = Div (c, k)"""
    half = Converted(sandwich(middle, f"float k = {{{gain}}}, int64 at = {{1}}"))
    assert half.wide("empty", "one_", "two") == kept
    assert half.error() < 0.01


def test_a_function_is_copied_only_for_the_call_that_differs():
    layer = function("Layer (v, w, k, one) => (o) { m = MatMul (v, w) o = local.Soft (m, k, one) }")
    soft = function(f"Soft (v, k, one) => (o) {{ {SOFTPLUS.format('v', 'o')} }}")
    calls = "c = local.Layer (a, w1, one, one) d = local.Layer (c, w2, big, one) b = local.Layer (d, w1, half, one)"
    half = Converted(sandwich(calls, "float big = {20}, float half = {0.5}", functions=soft + layer))
    assert sorted(one.name for one in half.proto.functions) == ["Layer", "Layer_1", "Soft", "Soft_1"]
    assert half.wide("w1", "w2") == []
    assert half.error() < 0.01


def test_a_function_serves_other_dtypes_and_attributes_as_before():
    twice = function("Twice (v) => (o) { o = Add (v, v) }")
    scale = function("Scale <by> (v) => (o) { k = Constant <value_float: float = @by> () o = Mul (v, k) }")
    middle = """c = local.Twice (a) axes = local.Twice (last) d = local.Scale <by = 2.0> (c)
        m = ReduceMax (d, axes) b = Sub (d, m)"""
    half = Converted(sandwich(middle, functions=twice + scale))
    assert half.wide("c", "d") == []
    assert half.error() < 0.01
