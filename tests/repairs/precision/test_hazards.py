import numpy as np
import pytest

import graphkit as gk
from graphkit.repairs.precision import search
from tests.repairs.helpers import parse, run
from tests.repairs.precision.helpers import Converted, X, all_half, reference_error, sandwich

NORM = "s = Mul (a, k) q = Mul (s, s) m = ReduceMean (q, last) v = Add (m, eps) r = Sqrt (v) b = Div (s, r)"
SOFTMAX = "s = Add (a, k) e = Exp (s) t = ReduceSum (e, last) b = Div (e, t)"
PRODUCT = "p = Sigmoid (a) s = Mul (p, k) t = ReduceProd (s, last) l = Log (t) b = Add (a, l)"
# The nodes, their constants, and a part of the reason that must be given.
CASES = {
    "large squares": (NORM, "float k = {400}, float eps = {1e-5}", "'q' reaches"),
    "tiny squares": (NORM, "float k = {1e-4}, float eps = {0}", "is only about"),
    "large exponentials": (SOFTMAX, "float k = {15}", "'e' reaches"),
    "tiny exponentials": (SOFTMAX, "float k = {-25}", "'e' is only about"),
    "large product": (PRODUCT, "float k = {9}", "'t' reaches"),
    "tiny product": (PRODUCT, "float k = {0.2}", "'t' is only about"),
    "large constant": ("s = Mul (a, k) b = Div (s, k)", "float k = {1e6}", "reaches 1e+06"),
    "logarithm of a probability": ("s = Mul (a, k) p = Softmax (s) b = Log (p)", "float k = {9}", "'p' falls to"),
    "running sum": (
        "p = Abs (a) s = Mul (p, k) c = CumSum (s, axis) b = Div (c, k)",
        "float k = {9000}, int64 axis = {1}",
        "reaches",
    ),
    "long mean": (
        "p = Abs (a) e = Expand (p, many) b = ReduceMean <keepdims = 0> (e, first)",
        "int64[3] many = {5000, 1, 1}, int64[1] first = {0}",
        "sums 5,000 numbers",
    ),
    "cancellation": ("s = Add (a, k) b = Sub (s, k)", "float k = {3000}", "the check showed the need"),
    "variance by moments": (
        """s = Add (a, k) m = ReduceMean (s, last) q = Mul (s, s) n2 = ReduceMean (q, last) mm = Mul (m, m)
        v = Sub (n2, mm) r = Sqrt (v) c = Sub (s, m) b = Div (c, r)""",
        "float k = {30}",
        "the check showed the need",
    ),
    "logarithm near one": ("s = Div (a, k) t = Add (s, one) l = Log (t) b = Mul (l, k)", "float k = {4000}", "check"),
}


@pytest.mark.parametrize("case", CASES)
def test_what_breaks_in_float16_is_kept_and_the_products_are_not(case):
    middle, constants, reason = CASES[case]
    proto = sandwich(middle, constants)
    assert reference_error(proto, all_half(proto), {"x": X}) > 0.05
    half = Converted(proto)
    assert half.error() < 0.01
    assert half.wide("a", "w1", "w2") == []
    assert half.casts == 4
    assert reason in half.said


def test_a_sound_model_is_converted_whole():
    half = Converted(sandwich(NORM, "float k = {2}, float eps = {1e-5}"))
    assert half.wide(*half.dtypes) == ["x", "y"]
    assert half.error() < 0.005
    assert "kept" not in half.said


def test_there_is_headroom_for_larger_inputs():
    assert Converted(sandwich(NORM, "float k = {40}, float eps = {1e-5}")).error(x=3 * X) < 0.01


def test_an_epsilon_is_kept_for_the_inputs_that_need_it():
    half = Converted(sandwich(NORM, "float k = {1}, float eps = {1e-12}"))
    assert half.error(x=np.vstack([X, 0 * X])) < 0.01


def test_a_tiny_bias_keeps_nothing():
    half = Converted(sandwich("b = Add (a, bias)", f"float[16] bias = {{{', '.join(['1e-9', '2e-9'] * 8)}}}"))
    assert half.wide("b", "bias") == []


@pytest.mark.parametrize("masking", ["s = Where (m, low, a)", "f = Cast <to = 1> (m) t = Mul (f, low) s = Add (a, t)"])
def test_a_mask_is_kept_although_the_run_masked_nothing(masking):
    proto = sandwich(f"{masking} b = Softmax (s)", "float low = {-3.4028235e38}", inputs="bool[n,16] m")
    half = Converted(proto, inputs={"x": X, "m": np.zeros((6, 16), bool)})
    assert half.error(m=np.tri(6, 16, dtype=bool) | (np.arange(6) == 2)[:, None]) < 0.01
    assert "'low' fills a mask" in half.said


def test_positions_stay_exact_on_longer_inputs():
    proto = sandwich(
        """size = Shape (a) rows = Gather (size, zero) at = Range (zero, rows, step) f = Cast <to = 1> (at)
        column = Unsqueeze (f, last) angle = Mul (column, rate) wave = Sin (angle) b = Mul (a, wave)""",
        "int64 zero = {0}, int64 step = {1}, float rate = {0.75}",
    )
    half = Converted(proto)
    assert half.error(x=np.tile(X, (1000, 1))) < 0.01
    assert half.wide("angle", "b") == ["angle"]


def test_a_growing_residual_stream_stays_wide_and_its_branches_do_not():
    layer = (
        "n{1} = LayerNormalization (h{0}, gain) p{1} = MatMul (n{1}, w1) s{1} = Mul (p{1}, k) h{1} = Add (h{0}, s{1})"
    )
    layers = " ".join(layer.format(at, at + 1) for at in range(3))
    gain = f"float[16] gain = {{{', '.join('1' * 16)}}}"
    half = Converted(
        sandwich(f"h0 = Relu (a) {layers} b = LayerNormalization (h3, gain)", f"float k = {{3e4}}, {gain}")
    )
    assert half.wide("h1", "h2", "h3", "p1", "p2", "p3", "w1") == ["h1", "h2", "h3"]
    assert half.error() < 0.01


def test_every_set_of_inputs_counts():
    proto = sandwich("e = Exp (a) t = Add (e, one) b = Log (t)")
    assert Converted(proto).error(x=20 * X) > 1
    half = Converted(proto, inputs=[{"x": X}, {"x": 20 * X}])
    assert half.error(x=20 * X) < 0.01
    assert "the 2 sets of inputs given" in half.said


def test_an_operand_that_takes_no_float16_stays():
    proto = sandwich("b = Resize (a, , scales)", "float[2] scales = {1, 1}")
    assert Converted(proto).wide("b", "scales") == ["scales"]


def test_an_operator_that_takes_no_float16_stays():
    half = Converted(sandwich("b = Celu (a)"))
    assert half.error() < 0.01
    assert "takes no float16" in half.said


def test_random_numbers_stay_and_the_rest_is_still_checked():
    half = Converted(
        sandwich("r = RandomNormalLike (a) s = Add (r, k) t = Add (s, a) b = Sub (t, k)", "float k = {3000}")
    )
    assert half.wide("r", "s", "t", "a") == ["r", "s", "t"]
    assert "the same random numbers" in half.said
    assert not any(node.attribute for node in half.proto.graph.node if node.op_type == "RandomNormalLike")


def test_a_mask_in_an_output_does_not_hide_an_error():
    proto = parse("""g (float[6,16] x) => (float[6,16] y) <float k = {3000}, float low = {-1e30}, float zero = {0}> {
        r = Relu (x) s = Add (r, k) t = Sub (s, k) u = Tanh (t) m = Less (x, zero) y = Where (m, low, u)
    }""")
    half = Converted(proto)
    np.testing.assert_allclose(run(half.proto, {"x": X})[0], run(proto, {"x": X})[0], atol=0.01)
    assert half.wide("s") == ["s"]


def test_a_time_step_stays_exact_although_the_run_had_a_small_one():
    proto = sandwich(
        "angle = Mul (t, rate) wave = Sin (angle) b = Mul (a, wave)", "float rate = {0.77}", inputs="float t"
    )
    half = Converted(proto, inputs={"x": X, "t": np.array(1, "float32")})
    assert half.error(t=np.array(987.3, "float32")) < 0.01
    assert half.wide("angle", "b") == ["angle"]


def test_an_inverse_root_of_an_epsilon_stays_finite():
    middle = "q = Mul (a, a) m = ReduceMean (q, last) v = Add (m, eps) r = Sqrt (v) i = Div (one, r) b = Mul (a, i)"
    assert Converted(sandwich(middle, "float eps = {1e-12}")).error(x=np.vstack([X, 0 * X])) < 0.01


def test_what_float16_can_express_keeps_nothing():
    middle = (
        "c = Clip (a, low, high) m = Less (one, a) s = Where (m, never, c) p = Softmax (s) n = ReduceMean (a, last)"
    )
    constants = "float low = {-3e38}, float high = {3e38}, float never = {-inf}"
    half = Converted(sandwich(f"{middle} b = Add (p, n)", constants, width=1024))
    assert half.wide(*half.dtypes) == ["x", "y"]
    assert half.error() < 0.005


def test_a_label_does_not_hide_an_error_in_its_scores():
    proto = parse("""g (float[6,16] x) => (int64[6,1] y) <float k = {300}> {
        r = Tanh (x) s = Add (x, k) t = Sub (s, k) u = Sigmoid (t) v = Mul (u, r) y = ArgMax <axis = 1> (v)
    }""")
    half = Converted(proto, inputs={"x": X + 9 * np.eye(6, 16, dtype="float32")})
    assert half.wide("s") == ["s"]
    assert "the scores behind them" in half.said


def test_a_large_output_does_not_hide_an_error_in_a_small_one():
    proto = parse("""g (float[n,16] x) => (float[n,32] y) <float k = {3000}, float gain = {900}> {
        big = Mul (x, gain) s = Add (x, k) t = Sub (s, k) p = Sigmoid (t) y = Concat <axis = 1> (big, p)
    }""")
    inputs = {"x": np.vstack([X, -X])}
    half = Converted(proto, inputs=inputs)
    assert half.wide("s") == ["s"]
    assert gk.verify(proto, half.model, inputs=inputs).status == "same"
    assert Converted(proto, inputs=inputs, tolerance=0.02).wide("s") == []


def test_a_search_that_is_cut_short_still_holds_and_says_so(monkeypatch):
    monkeypatch.setattr(search, "_MAX_TRIALS", 12)
    layer = "p{1} = MatMul (h{0}, w1) r{1} = Tanh (p{1}) s{1} = Add (r{1}, k) h{1} = Sub (s{1}, k)"
    layers = " ".join(layer.format(at, at + 1) for at in range(6))
    half = Converted(sandwich(f"h0 = Relu (a) {layers} b = Relu (h6)", "float k = {3000}"))
    assert half.error() < 0.01
    assert half.wide(*(f"p{at}" for at in range(1, 7))) == []
    assert "cut short" in half.said


def test_the_mean_of_large_squares_stays_with_them():
    half = Converted(sandwich(NORM, "float k = {30}, float eps = {1e-5}"))
    assert half.error(x=30 * X) < 0.01
    assert half.casts == 4


def test_an_id_among_the_features_stays_exact_although_the_run_had_small_ones():
    middle = "i = Gather <axis = 1> (x, zero) j = Cast <to = 7> (i) r = Mod (j, two) c = Cast <to = 9> (r)"
    middle += " u = Unsqueeze (c, last) n1 = Neg (a) b = Where (u, a, n1)"
    half = Converted(sandwich(middle, "int64 zero = {0}, int64 two = {2}"), inputs={"x": np.abs(X)})
    assert half.error(x=np.hstack([np.full((6, 1), 4001, np.float32), X[:, 1:]])) < 0.01


@pytest.mark.parametrize("total", ["ReduceMean", "ReduceSum"])
def test_a_sum_along_an_open_axis_holds_on_longer_inputs(total):
    middle = f"q = Mul (a, a) s = {total} (q, first) r = Sqrt (s) b = Div (a, r)"
    half = Converted(sandwich(middle, "int64[1] first = {0}"))
    assert half.error(x=np.tile(X, (20_000, 1))) < 0.01
    assert "sums along an axis of open size" in half.said


@pytest.mark.parametrize("middle", ["e = Exp (s) t = Add (e, one) b = Log (t)", "p = Softmax (s) b = Log (p)"])
def test_an_exponential_has_room_for_a_larger_exponent(middle):
    proto = sandwich(f"l = Tanh (a) s = Mul (l, gain) {middle}", inputs="float gain")
    gain = np.array(7.5 if "Exp" in middle else 3.5, np.float32)
    half = Converted(proto, inputs={"x": X, "gain": gain})
    assert half.error(gain=np.array(14, np.float32)) < 0.01


def test_a_small_divisor_of_either_sign_is_kept_from_where_it_is_computed():
    middle = "s = Mul (a, scales) t = Transpose (s) u = Transpose (t) r = Div (u, u) b = Mul (a, r)"
    half = Converted(sandwich(middle, "float[16] scales = {1e-9" + ", 1" * 15 + "}"))
    assert "the check showed" not in half.said and half.error() < 0.01
