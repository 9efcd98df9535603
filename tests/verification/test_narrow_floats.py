"""Conversions to float16 and bfloat16: sound ones are the same, and faulty ones are not."""

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

import graphkit as gk
from graphkit.runtime.tolerance import Tolerance, closeness

CODES = {"float": 1, "float16": 10, "bfloat16": 16}
WIDTH = 48
X = np.random.default_rng(1).standard_normal((64, WIDTH)).astype("float32")


def parsed(text, dtype="float"):
    header = '<ir_version: 10, opset_import: ["": 22]>'
    return onnx.parser.parse_model(header + text.replace("REAL", dtype).replace("CODE", str(CODES[dtype])))


def network(dtype="float", *, ports="float", depth=6, head="Identity(z)", result=None, edit=None, epsilon=1e-5):
    """Residual blocks with a norm each. `edit` changes the weights before they are rounded."""
    rng = np.random.default_rng(0)
    weights = {f"w{at}": rng.standard_normal((WIDTH, WIDTH)) / WIDTH**0.5 for at in range(depth)}
    weights |= {"one": np.ones(WIDTH), "gain": np.ones(WIDTH), "sharp": np.array(8.0), "limit": np.array(0.3)}
    if edit:
        edit(weights)
    blocks = "".join(
        f"n{at} = LayerNormalization<epsilon={epsilon:f}>(h{at}, one) p{at} = MatMul(n{at}, w{at}) "
        f"t{at} = Tanh(p{at}) h{at + 1} = Add(h{at}, t{at}) "
        for at in range(depth)
    )
    ending = f"y = {head}" if result else f"o = {head} y = Cast<to={CODES[ports]}>(o)"
    body = f"h0 = Cast<to=CODE>(x) {blocks} z = Mul(h{depth}, gain) s = Mul(z, sharp) {ending}"
    proto = parsed(f"g ({ports}[64,{WIDTH}] x) => ({result or f'{ports}[64,{WIDTH}]'} y) {{ {body} }}", dtype)
    numpy_dtype = helper.tensor_dtype_to_np_dtype(CODES[dtype])
    proto.graph.initializer.extend(numpy_helper.from_array(w.astype(numpy_dtype), name) for name, w in weights.items())
    return gk.load(proto)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.parametrize("narrow_ports", [False, True])
def test_a_sound_conversion_is_the_same_either_way_round(dtype, narrow_ports):
    full, narrow = network(depth=24), network(dtype, ports=dtype if narrow_ports else "float", depth=24)
    for result in (gk.verify(full, narrow), gk.verify(narrow, full, inputs=[X])):
        assert result.status == "same", result.reason
        assert f"those of {dtype}" in result.reason
        assert ("gives 'y' as" in result.reason) == narrow_ports
        assert result.judge == "onnxruntime"
        assert "hides" not in result.reason


def test_it_still_says_that_onnxruntime_refuses_bfloat16():
    result = gk.verify(network(), network("bfloat16"))
    assert result.warning.startswith("The second model does not run in onnxruntime")
    assert "computed in float32 and rounded" in result.reason


def scale(name, factor, part=...):
    def edit(weights):
        weights[name][part] *= factor

    return {"edit": edit}


@pytest.mark.parametrize(
    "fault",
    [
        scale("gain", 1.02),
        scale("gain", 0.98),
        scale("gain", 1.03, 5),
        scale("w2", 1.05),
        scale("w0", -1, (3, 4)),
        {"epsilon": 0.05},
    ],
)
@pytest.mark.parametrize("ports", ["float", "float16"])
def test_a_small_fault_is_not_taken_for_rounding(fault, ports):
    assert gk.verify(network(), network("float16", ports=ports, **fault), inputs=[X]).status == "different"


def test_explicit_tolerances_rule():
    full, half = network(), network("float16", ports="float16")
    assert gk.verify(full, half, rtol=1e-4, atol=1e-5).status == "different"
    off = network("float16", ports="float16", **scale("gain", 1.05))
    result = gk.verify(full, off, rtol=0.1, atol=0.05)
    assert (result.status, "those of float16" in result.reason) == ("same", False)


NORM = """g (float[1,4] x) => (float[1,4] y) <int64[1] last = {-1}> {
    h = Cast<to=CODE>(x) [square] s = Mul(h, h) m = ReduceMean(s, last) r = Sqrt(m) n = Div(h, r) y = Cast<to=1>(n) }"""


@pytest.mark.parametrize("size", [1000, 2e-5], ids=["overflow", "underflow"])
def test_a_fault_that_the_plain_runtime_hides(size):
    x = size * np.float32([[1, 2, 3, 4]])
    full, half = parsed(NORM), parsed(NORM, "float16")
    result = gk.verify(full, half, inputs=[x])
    assert result.status == "different"
    assert "hides a fault of the second model" in result.reason
    assert "hides a fault of the first model" in gk.verify(half, full, inputs=[x]).reason
    assert gk.verify(full, half, inputs=[x], expected=[x / np.sqrt(np.mean(x * x))]).status == "different"


def test_overflow_is_found_at_its_node():
    x = np.float32([[1000, 2000, 3000, 4000]])
    assert gk.verify(parsed(NORM), parsed(NORM, "float16"), inputs=[x]).first_divergence == "s"


def test_a_detour_loosens_only_the_outputs_that_it_reaches():
    text = """g (float[n] x) => (a, b, c) <float k = {%s}, float zero = {0}> {
        h = Cast<to=CODE>(x) f = Cast<to=1>(h) a = Mul(f, k)
        size = Shape(h) r = Reshape(x, size) b = Mul(r, k)
        is = Greater(x, zero) m = Cast<to=CODE>(is) w = Cast<to=1>(m) p = Mul(w, x) c = Mul(p, k) }"""
    result = gk.verify(parsed(text % "1"), parsed(text % "1", "float16"))
    assert (result.status, "tolerances for 'a' are those of float16" in result.reason) == ("same", True)
    assert set(gk.verify(parsed(text % "1"), parsed(text % "1.004", "float16")).table().status) == {"different"}


def stored(dtype, factor=1.0):
    text = f"""g (float[64,{WIDTH}] x) => (y) <float k = {{{factor}}}> {{
        f = Cast<to=1>(w) p = MatMul(x, f) y = Mul(p, k) }}"""
    proto = parsed(text)
    proto.graph.initializer.append(numpy_helper.from_array(X.T.astype(dtype), "w"))
    return proto


def test_weights_that_are_only_stored_narrow():
    assert gk.verify(stored("float32"), stored("float16")).status == "same"
    assert gk.verify(stored("float16"), stored("float16", 1.004)).status == "different"


@pytest.mark.parametrize(
    ("head", "result"),
    [("ArgMax(z)", f"int64[1,{WIDTH}]"), ("Greater(z, limit)", f"bool[64,{WIDTH}]"), ("Softmax(s)", None)],
)
def test_a_last_operator_that_magnifies_rounding(head, result):
    def built(dtype="float", **options):
        return network(dtype, **{"head": head, "result": result, **options})

    sets = [[np.random.default_rng(seed).standard_normal(X.shape).astype("float32")] for seed in range(30)]
    sound = gk.verify(built(), built("float16"), inputs=sets)
    assert (sound.status, "magnifies the rounding" in sound.reason) == ("same", True), sound.reason
    assert gk.verify(built(), built("float16", **scale("w2", 1.05)), inputs=sets).status == "different"


def test_another_last_operator_is_no_rounding():
    first, second = network(head="Softmax(s)"), network("float16", head="Softmax<axis=0>(s)")
    assert gk.verify(first, second).status == "different"


def test_a_lone_score_near_zero():
    text = "g (float[1,512] x) => (y) { h = Cast<to=CODE>(x) t = Tanh(h) s = ReduceSum(t) y = Cast<to=1>(s) }"
    sets = [[np.random.default_rng(seed).standard_normal((1, 512)).astype("float32")] for seed in range(300)]
    assert gk.verify(parsed(text), parsed(text, "float16"), inputs=sets).status == "same"


def guarded(dtype, fill, branch="Neg(h)"):
    proto = parsed(
        f"""g (float[4] x, bool[4] keep, bool c) => (y) {{ h = Cast<to=CODE>(x)
        v = If(c) <then_branch = t () => (a) {{ a = Relu(h) }}, else_branch = e () => (b) {{ b = {branch} }}>
        w = Where(keep, v, fill) y = Cast<to=1>(w) }}""",
        dtype,
    )
    proto.graph.initializer.append(
        numpy_helper.from_array(np.array(fill, helper.tensor_dtype_to_np_dtype(CODES[dtype])), "fill")
    )
    return proto


@pytest.mark.parametrize(
    ("fills", "branch", "status"),
    [
        ((0.1, 0.1), "Neg(h)", "same"),
        ((-3e38, -1e4), "Neg(h)", "same"),
        ((0.1, 0.2), "Neg(h)", "not compared"),
        ((0.1, 0.1), "Exp(h)", "not compared"),
    ],
)
def test_what_a_conversion_has_to_reach(fills, branch, status):
    """Arithmetic that never ran may overflow; a rounded constant cannot."""
    inputs = {"x": X[0, :4] + 1, "keep": np.ones(4, bool), "c": np.array(True)}
    result = gk.verify(guarded("float", fills[0], branch), guarded("float16", fills[1], branch), inputs=inputs)
    assert result.status == status, result.reason


@pytest.mark.parametrize("fault", [scale("gain", 1.004), scale("w5", 1.02), {"epsilon": 0.005}])
def test_a_fault_below_the_tolerance_shows_with_nothing_rounded(fault):
    full, faulty = network(), network("float16", **fault)
    assert gk.verify(full, faulty, inputs=[X], rtol=1e-2, atol=2e-2).status == "same"
    assert gk.verify(full, faulty, inputs=[X]).status == gk.verify(faulty, full, inputs=[X]).status == "different"


def test_one_changed_element_gives_its_weight_no_leeway():
    faulty = network("bfloat16", depth=1, **scale("w0", 1.2, (0, 0)))
    assert gk.verify(network(depth=1), faulty, inputs=[X]).status == "different"


def test_two_narrow_models_keep_their_tolerance_but_are_told_apart():
    result = gk.verify(network("float16"), network("float16", **scale("gain", 1.004)), inputs=[X])
    assert (result.status, "not through rounding" in result.reason) == ("same", True)


def with_weights(text, dtype, **weights):
    proto = parsed(text, dtype)
    proto.graph.initializer.extend(numpy_helper.from_array(array, name) for name, array in weights.items())
    return proto


def test_weights_that_changed_their_layout_are_rounding_too():
    text = "g (float[n,m] x) => (y) { h = Cast<to=CODE>(x) p = Gemm<transB=%d>(h, w) s = Sin(p) y = Cast<to=1>(s) }"
    full = with_weights(text % 0, "float", w=X.T.copy())
    assert gk.verify(full, with_weights(text % 1, "float16", w=X.astype("float16")), inputs=[X]).status == "same"


def test_a_table_that_was_folded_from_rounded_numbers():
    text = "g (float[16,64] x) => (y) { h = Cast<to=CODE>(x) c = Cos(angles) k = Cast<to=CODE>(c) y = Mul(h, k) }"
    rates, steps = np.geomspace(0.9, 1e-3, 64, dtype="float32"), np.arange(16, dtype="float32")[:, None]
    full = with_weights(text, "float", angles=steps * rates)
    folded = steps * rates.astype("float16")
    assert gk.verify(full, with_weights(text, "float16", angles=folded)).status == "same"
    folded[3, 5] += 0.01
    exact_but_one = np.where(np.arange(1024).reshape(16, 64) == 3 * 64 + 5, folded, steps * rates)
    assert gk.verify(full, with_weights(text, "float16", angles=exact_but_one)).status == "different"


def test_a_conversion_that_left_a_cast_behind_is_judged_as_declared():
    declared = "-1}, float16[1,4] h, float16[1,4] s, float16[1,1] m, float16[1,1] r, float16[1,4] n>"
    unfinished = parsed(NORM.replace("-1}>", declared).replace("n = Div(h, r)", "g = Cast<to=10>(x) n = Div(g, r)"))
    small, large = (gk.verify(parsed(NORM), unfinished, inputs=[np.float32([[1, 2, 3, size]])]) for size in (4, 4000))
    assert (small.status, large.status, large.first_divergence) == ("same", "different", "s")
    assert "does not run" in small.warning == large.warning


def judged(want, got, **options):
    return closeness(want, got, Tolerance(precision="float16", **options), same_dtype=False).status


@pytest.mark.parametrize("is_rounding", [None, True])
def test_noise_may_have_a_tail_but_a_fault_hides_in_none(is_rounding):
    rng = np.random.default_rng(0)
    want = rng.standard_normal((400, 300))
    got = want + 0.002 * rng.laplace(size=want.shape)
    assert not np.allclose(got, want, rtol=0.01, atol=0.01)
    assert judged(want, got, is_rounding=is_rounding) == "same"
    assert judged(want, got, is_rounding=False) == "different"
    for place, change in [((3, 4), 0.2), ((3, 4), np.inf), (..., 0.03)]:
        wrong = got.copy()
        wrong[place] += change
        assert judged(want, wrong, is_rounding=is_rounding) == "different"
    want[7], got[7] = 0.03 * want[7], 0
    assert judged(want, got, is_rounding=is_rounding) == "different"


def test_a_detectors_scores_are_not_lost_among_its_coordinates():
    rows = np.random.default_rng(0).uniform(0.01, 1, (100, 5)) * [640, 640, 640, 640, 1]
    assert judged(rows, rows.astype("float16")) == "same"
    assert judged(rows, rows * [1, 1, 1, 1, 0.5]) == "different"


def rounding_findings(proto, **options):
    return [one for one in gk.load(proto).diagnose(runtime=True, **options) if one.code == "runtime-rounding"]


def test_diagnose_finds_what_the_runtime_hides():
    half, x = parsed(NORM, "float16"), np.float32([[1, 2, 3, 4]])
    (found,) = rounding_findings(half, inputs=[1000 * x])
    assert (found.severity, found.nodes, "hides this" in found.message) == ("warning", ("square",), True)
    assert rounding_findings(half, inputs=[2e-5 * x])
    assert not rounding_findings(half, inputs=[x])
    assert not rounding_findings(parsed(NORM), inputs=[1000 * x])


def test_without_inputs_an_overflow_on_large_ones_is_a_note():
    (found,) = rounding_findings(parsed(NORM, "float16"))
    assert (found.severity, found.nodes, "as large as 4,000" in found.message) == ("note", ("square",), True)
    assert not rounding_findings(parsed("g (REAL[4] x) => (REAL[4] y) { d = Add(x, x) y = Tanh(d) }", "float16"))


INSIDE = {
    "function": """y = local.f(h) }
        <domain: "local", opset_import: ["": 22]> f (a) => (c) { k = Constant<value_float = GAIN>() m = CastLike(k, a)
        [square] s = Mul(a, a) q = Div(s, a) c = Mul(q, m) }""",
    "loop": """n = Constant<value_int = 1>() y = Loop(n, "", h) <body = b (int64 i, bool go, REAL[4] a) => (go, c) {
        k = Constant<value_float = GAIN>() m = Cast<to=CODE>(k)
        [square] s = Mul(a, a) q = Div(s, a) c = Mul(q, m) }> }""",
    "contrib": """k = Constant<value_float = GAIN>() m = Cast<to=CODE>(k) [square] s = Mul(h, h)
        g = com.microsoft.FastGelu(s) q = Div(g, h) y = Mul(q, m) }""",
}


@pytest.mark.parametrize("place", INSIDE)
def test_faults_inside_bodies_and_contrib_operators(place):
    def built(dtype, gain="1.0"):
        proto = parsed("g (REAL[4] h) => (REAL[4] y) { " + INSIDE[place].replace("GAIN", gain), dtype)
        proto.opset_import.extend([helper.make_opsetid("local", 1), helper.make_opsetid("com.microsoft", 1)])
        return proto

    full, half, x = built("float"), built("float16"), np.float32([1.1, 2.3, 3.7, 4.9])
    assert {gk.verify(full, narrow, inputs=[x]).status for narrow in (half, built("bfloat16"))} == {"same"}
    assert gk.verify(full, half, inputs=[100 * x]).status == "different"
    assert gk.verify(full, built("float16", "1.005"), inputs=[x]).status == "different"
    assert [one.nodes for one in rounding_findings(half, inputs=[100 * x])] == [("square",)]


def waves(dtype, gain=1):
    """Smooth up to 4, and very steep beyond."""
    text = f"""g (float[16,8] x) => (y) <float start = {{4.5}}, float rate = {{60}}, float gain = {{{gain}}}> {{
        h = Cast<to=CODE>(x) a = CastLike(start, h) b = CastLike(rate, h) c = CastLike(gain, h)
        over = Sub(h, a) far = Relu(over) angle = Mul(far, b) s = Sin(angle) g = Mul(s, c) t = Tanh(h) o = Add(g, t)
        y = Cast<to=1>(o) }}"""
    return parsed(text, dtype)


def test_rounding_is_excused_only_on_seeded_numbers_that_make_the_first_model_unstable():
    full, half = waves("float"), waves("float16")
    seeded = gk.verify(full, half)
    assert (seeded.status, "merely rounding them" in seeded.reason) == ("same", True), seeded.reason
    assert gk.verify(full, waves("float16", 1.02)).status == "different"
    x = 5 * X[:16, :8]
    given = gk.verify(full, half, inputs=[x])
    want, got = (gk.load(model).run([x]).outputs["y"] for model in (full, half))
    assert given.status == "different"
    assert f"'y' is {100 * np.linalg.norm(got - want) / np.linalg.norm(want):.2g}% off" in given.reason
    assert "seeded" not in given.reason


def test_an_overflow_on_wide_seeded_numbers_counts():
    text = """g (float[64,8] x) => (y) { h = Cast<to=CODE>(x) s = Mul(h, h) q = Mul(s, s) r = ReduceSum(q)
        n = Div(q, r) y = Cast<to=1>(n) }"""
    result = gk.verify(parsed(text), parsed(text, "float16"))
    assert (result.status, "these inputs are seeded" in result.reason.lower()) == ("different", True)


def test_nothing_is_hidden_where_the_plain_runtime_is_as_far_off():
    text = "g (REAL[64,48] x) => (y) { s = Mul(x, x) y = Sin(s) }"
    result = gk.verify(parsed(text), parsed(text, "float16"), inputs=[X + 12])
    assert (result.status, "hides" in result.reason) == ("different", False)
