"""Models that are float16, bfloat16 or quantised already."""

import numpy as np
import onnx
import pytest
from onnx.inliner import inline_local_functions
from onnx.reference import ReferenceEvaluator

import graphkit as gk
from tests.repairs.helpers import parse, run
from tests.repairs.precision.helpers import Converted, X, all_half, reference_error, sandwich

SOFTPLUS = "s = Mul (a, k) e = Exp (s) t = Add (e, one) b = Log (t)"
OVERFLOWING, SOUND = sandwich(SOFTPLUS, "float k = {9}"), sandwich(SOFTPLUS, "float k = {0.5}")


def test_a_broken_conversion_is_mended():
    broken = all_half(OVERFLOWING)
    half = Converted(broken)
    assert reference_error(OVERFLOWING, broken, {"x": X}) > 1
    assert reference_error(OVERFLOWING, half.proto, {"x": X}) < 0.005
    assert (half.wide("a", "e", "w1"), half.casts) == (["e"], 4)
    assert "own float16 does not hold" in half.said
    assert gk.verify(OVERFLOWING, half.model, inputs={"x": X}).status == "same"


def test_a_broken_conversion_keeps_its_float16_ports():
    broken = all_half(OVERFLOWING, ports=True)
    half = Converted(broken)
    assert (half.proto.graph.input, half.proto.graph.output) == (broken.graph.input, broken.graph.output)
    assert half.casts == 2
    (got,) = ReferenceEvaluator(half.proto).run(None, {"x": X.astype(np.float16)})
    np.testing.assert_allclose(got, run(OVERFLOWING, {"x": X})[0], atol=0.05)


def test_a_conversion_that_left_dtypes_unmatched_is_mended():
    broken = all_half(SOUND)
    broken.graph.initializer[1].CopyFrom(SOUND.graph.initializer[1])
    assert reference_error(SOUND, Converted(broken).proto, {"x": X}) < 0.005


def test_a_weight_that_overflowed_is_named_and_no_check_is_claimed():
    half = Converted(all_half(sandwich("s = Mul (a, k) b = Div (s, k)", "float k = {1e6}")))
    assert "may have clamped or overflowed 'k'" in half.said
    assert "a fault in float32 too" in half.said
    assert "checked on" not in half.said


def test_a_sound_conversion_changes_only_on_request():
    sound = all_half(SOUND)
    assert Converted(sound).proto == sound
    assert Converted(sound, keep="Exp").wide("s", "e") == ["e"]
    ported = Converted(sound, float16_ports=True)
    assert (ported.wide("x", "y"), ported.casts) == ([], 0)


def test_the_rest_of_a_partly_float16_model_joins_its_float16():
    proto = sandwich("h = Cast <to = 10> (a) r = Relu (h) f = Cast <to = 1> (r) b = Tanh (f)")
    half = Converted(proto)
    assert (half.wide(*half.dtypes), half.casts) == (["x", "y"], 2)
    assert half.error() < 0.005


def test_bfloat16_becomes_float16_where_that_has_the_range():
    half = Converted(all_half(OVERFLOWING, onnx.TensorProto.BFLOAT16))
    assert (half.dtypes["w1"], half.dtypes["e"]) == ("float16", "float32")
    assert reference_error(OVERFLOWING, half.proto, {"x": X}) < 0.01


def test_nodes_between_quantisers_stay_and_the_others_do_not():
    middle = """q = QuantizeLinear (a, step, zero) d = DequantizeLinear (q, step, zero)
        w = DequantizeLinear (wq, step, zero) p = MatMul (d, w)
        q2 = QuantizeLinear (p, step, zero) c = DequantizeLinear (q2, step, zero) b = Add (c, a)"""
    weights = f"int8[16,16] wq = {{{', '.join(str(at % 7 - 3) for at in range(256))}}}"
    proto = sandwich(middle, f"float step = {{0.03125}}, int8 zero = {{0}}, {weights}", opset=21)
    half = Converted(proto, tolerance=0.05)
    assert half.wide("p", "step", "w2") == ["p", "step"]
    assert half.error() < 0.05


@pytest.mark.parametrize("float32_ports", [False, True])
def test_to_float32_widens_subgraphs_and_functions(float32_ports):
    proto = parse("""<ir_version: 10, opset_import: ["": 18, "local": 1]>
        g (float16[2] x, bool c) => (float16[2] y, float16[2] x) <float16[2] w = {15360, 15360}> {
            y = If (c) <then_branch = t () => (float16[2] p) { p = local.Root (x, w) },
                        else_branch = e () => (float16[2] q) { q = Cast <to = 10> (x) }>
        }
        <domain: "local", opset_import: ["": 18]> Root (v, w) => (o) {
            k = Constant <value = float16 {15360}> () s = Mul (v, v) t = Sum (s, w, k) o = Sqrt (t)
        }""")
    wide = gk.load(proto).apply("to_float32", float32_ports=float32_ports).to_onnx()
    onnx.checker.check_model(wide, full_check=True)
    x = np.array([1000, 1], "float32" if float32_ports else "float16")
    y, same = ReferenceEvaluator(inline_local_functions(wide)).run(None, {"x": x, "c": np.array(True)})
    assert y.dtype == same.dtype == x.dtype
    np.testing.assert_allclose(y, [1000, 3**0.5], rtol=1e-3)
