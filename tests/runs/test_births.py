"""Where NaN and infinity are born, and which of them do harm."""

import random

import ml_dtypes
import numpy as np
import pytest

import graphkit as gk
from tests.infer.helpers import expose_all, parse, run

CONSTANTS = """<float ninf = {-inf}, float pinf = {inf}, float zero = {0}, float one = {1}, float big = {100},
    float lowest = {-3.4028234663852886e38}, int64[1] last = {-1}, int64[1] first = {0}, int64 five = {5}>"""
SCORES = np.arange(6, dtype=np.float32).reshape(2, 3)
SOME, NONE = np.array([[1, 1, 0], [1, 0, 0]], bool), np.array([[1, 1, 0], [0, 0, 0]], bool)
X = np.array([1, -2, 0, 4], np.float32)


def ran(ports, body, *inputs, functions="", opset=18, **options):
    model = gk.load(parse(f"g ({ports}) => (y) {CONSTANTS} {{ {body} }} {functions}", opset))
    return model.run(list(inputs), **options)


def culprit(found):
    return found.culprit and found.culprit.value.name


def function(body):
    return f'<domain: "local", opset_import: ["": 18]> F (u) => (v) {{ {body} }}'


MASKS = {
    "where": "a = Where(m, s, ninf)",
    "added": "b = Where(m, zero, ninf)  a = Add(s, b)",
    "log": "c = Cast<to=1>(m)  b = Log(c)  a = Add(s, b)",
    "scaled": "b = Where(m, s, ninf)  a = Div(b, big)",
    "negated": "b = Where(m, zero, pinf)  a = Sub(s, b)",
    "lowest twice": "b = Where(m, zero, lowest)  c = Add(b, b)  a = Add(s, c)",
}
READERS = [
    "y = Softmax(a)",
    "top = ReduceMax(a, last)  d = Sub(a, top)  e = Exp(d)  t = ReduceSum(e, last)  y = Div(e, t)",
    "l = ReduceLogSumExp(a, last)  d = Sub(a, l)  y = Exp(d)",
    "y = ArgMax<axis=1>(a)",
    "n = Neg(a)  y = ArgMin<axis=1>(n)",
    "y = Sigmoid(a)",
    "y = Max(a, zero)",
    "e = Equal(a, ninf)  y = Where(e, zero, s)",
]


@pytest.mark.parametrize("mask", MASKS)
@pytest.mark.parametrize("reader", READERS)
def test_a_mask_is_harmless(mask, reader):
    found = ran("float[2,3] s, bool[2,3] m", f"{MASKS[mask]}  {reader}", SCORES, SOME)
    assert np.isneginf(found["a"]).any() and np.isfinite(found.outputs["y"]).all()
    assert found.births and found.culprit is None
    assert "no infinity does harm" in found.summary


@pytest.mark.parametrize("mask", ["where", "added", "log", "scaled"])
def test_a_fully_masked_row_is_blamed_on_the_softmax(mask):
    found = ran("float[2,3] s, bool[2,3] m", f"{MASKS[mask]}  p = Softmax(a)  y = Neg(p)", SCORES, NONE)
    assert (culprit(found), found.culprit.kind) == ("p", "nan")
    assert "every position is masked" in found.summary
    assert "leads to NaN at the Softmax" in found.births[1].message


@pytest.mark.parametrize(
    ("body", "mask", "expected"),
    [
        ("a = Where(m, s, ninf)  p = Softmax(a)  i = IsNaN(p)  y = Where(i, zero, p)", NONE, None),
        ("a = Where(m, s, ninf)  y = LogSoftmax(a)", SOME, None),
        ("a = Where(m, s, ninf)  y = Neg(a)", SOME, "ninf"),
        ("a = Where(m, s, ninf)  p = Softmax(a)  q = Sub(p, one)  y = Sqrt(q)", SOME, "y"),
        ("c = Cast<to=1>(m)  i = Sub(one, c)  b = Mul(i, ninf)  a = Add(s, b)  y = Softmax(a)", SOME, "b"),
        ("t = Mul(s, big)  e = Exp(t)  b = Where(m, zero, ninf)  a = Add(e, b)  y = Softmax(a)", SOME, "e"),
        ("b = Where(m, zero, lowest)  c = Add(b, b)  a = Add(s, c)  y = Softmax(a)", NONE, "c"),
        ("a = Where(m, s, ninf)  b = local.F(a)  p = Softmax(b)  l = Log(s)  d = local.F(l)  y = Add(p, d)", SOME, "l"),
    ],
)
def test_beside_a_mask(body, mask, expected):
    assert (
        culprit(ran("float[2,3] s, bool[2,3] m", body, SCORES, mask, functions=function("v = Add(u, u)"))) == expected
    )


@pytest.mark.parametrize(
    ("body", "expected", "words"),
    [
        ("r = Sqrt(x)  y = Tanh(r)", "r", "square root of a negative number (-2)"),
        ("d = Div(x, x)  y = Relu(d)", "d", "0 / 0"),
        ("d = Div(one, x)  y = Neg(d)", "d", "division by zero"),
        ("a = Abs(x)  l = Log(a)  y = Mul(a, l)", "l", "leads to NaN at the Mul"),
        ("w = Constant<value=float[4]{1, nan, 1, 1}>()  y = Mul(x, w)", "w", "already in the constant"),
        ("w = Constant<value=float[4]{inf, 2, 1, 1}>()  p = MatMul(x, w)  y = Tanh(p)", "w", "vanishes at the Tanh"),
        ("r = Sqrt(x)  y = ArgMax(r)", "r", "finite but wrong"),
        ("r = Sqrt(x)  y = Greater(r, zero)", "r", "finite but wrong"),
        ("r = Sqrt(x)  y = Cast<to=7>(r)", "r", "finite but wrong"),
        ("r = Sqrt(x)  c = Greater(x, zero)  k = Cast<to=1>(c)  y = Mul(r, k)", "r", "reaches the output"),
        ("l = Log(x)  c = Greater(x, zero)  y = Where(c, l, zero)", None, "ends at the Where"),
        ("l = Log(x)  c = Greater(x, zero)  w = Where(c, l, x)  y = Sqrt(w)", "y", "square root"),
        ("r = Sqrt(x)  t = Tanh(r)  y = Gather(t, first)", None, "ends at the Gather"),
        ("r = Sqrt(x)  e = Equal(r, r)  y = Where(e, r, zero)", None, "ends at the Where"),
        ("r = Sqrt(x)  y = Shape(r)", None, "reaches no output"),
        ("a = Abs(x)  l = Log(a)  i = Cast<to=7>(l)  c = Less(a, one)  y = Where(c, five, i)", None, "log of 0"),
        ("a = Abs(x)  l = Log(a)  y = Cast<to=7>(l)", "l", "vanishes at the Cast"),
        ("y = Clip(x, zero, pinf)", None, "harmless"),
        ("r = Sqrt(x)  s = SequenceConstruct(x, r)  y = ConcatFromSequence<axis=0>(s)", "r", "reaches the output"),
        ("r = Sqrt(x)  s = SplitToSequence(r)  i = Squeeze(first)  y = SequenceAt(s, i)", None, "harmless"),
        ("r = Sqrt(x)  y = SplitToSequence(r)", "r", "reaches the output"),
        ("b = local.F(x)  c = Greater(x, zero)  w = Where(c, b, x)  [late] y = local.F(w)", "v", "called by F 'late'"),
    ],
)
def test_births_and_their_ends(body, expected, words):
    found = ran("float[4] x", body, X, functions=function("v = Sqrt(u)"))
    assert culprit(found) == expected
    assert words in found.summary


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
def test_an_input_that_is_spoilt_already(bad):
    found = ran("float[4] x", "y = Mul(x, big)", np.array([0, bad, 0, 0], np.float32))
    assert (found.culprit.name, found.culprit.node) == ("x", None)


HALF = "k = CastLike(one, x)  h = CastLike(big, x)  p = Mul(x, x)"


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("v = ReduceMean(p)  r = Sqrt(v)  y = Div(x, r)", "p"),
        ("v = ReduceMean(p)  r = Sqrt(v)  q = Reciprocal(r)  y = Mul(x, q)", "p"),
        ("v = ReduceMean(p)  r = Sqrt(v)  c = Clip(r, k)  y = Div(x, c)", "p"),
        ("a = Div(p, h)  b = Div(a, h)  c = Div(b, h)  y = Tanh(c)", "p"),
        ("r = Sqrt(p)  d = Div(r, h)  y = Min(d, h)", "p"),
        ("c = Mul(p, x)  d = Div(c, h)  t = Tanh(d)  y = Mul(x, t)", None),
        ("y = Min(p, h)", None),
        ("n = Neg(x)  e = Exp(x)  a = Add(e, k)  y = Div(n, a)", None),
        ("q = Div(h, p)  t = Transpose(q)  y = Gather(t, last)", None),
    ],
)
def test_an_overflow_is_harmful_if_float32_gives_else(body, expected):
    x = np.array([[300, 1, -2, 4]], np.float32)
    narrow = ran("float16[1,4] x", f"{HALF}  {body}", x)
    wide = ran("float[1,4] x", f"{HALF}  {body}", x).outputs["y"]
    assert np.isfinite(narrow.outputs["y"]).all() and np.isinf(narrow["p"]).any()
    assert np.allclose(narrow.outputs["y"], wide, 0.01, 0.01) == (expected is None)
    assert culprit(narrow) == expected
    assert any("hides a fault" in caveat for caveat in narrow.caveats) == (expected is not None)
    assert any("to_float16" in caveat for caveat in narrow.caveats) == (expected is not None)


@pytest.mark.parametrize(("name", "dtype"), [("bfloat16", ml_dtypes.bfloat16), ("float", np.float32)])
def test_a_swallowed_overflow_of_a_wide_range(name, dtype):
    x = np.array([1e30, 1], dtype)
    found = ran(f"{name}[2] x", "p = Mul(x, x)  v = ReduceSum(p)  r = Sqrt(v)  y = Div(x, r)", x)
    assert not found.outputs["y"].any() and culprit(found) == "p"


def loop(body):
    return f"w, y = Loop(five, , x) <body = b (int64 i, bool c, v) => (c, v2, o) {{ {body} }}>"


@pytest.mark.parametrize(
    ("body", "x", "expected", "visit"),
    [
        (loop("v2 = Sub(v, one)  o = Sqrt(v2)"), [9, 3.5], "o", 3),
        (loop("v2 = Mul(v, v)  o = Identity(v2)"), [1e3, 1], "v2", 3),
        (loop("v2 = Sub(v, one)  g = Greater(v2, zero)  a = Where(g, v2, ninf)  o = Softmax(a)"), [1, 3.5], "o", 3),
        (loop("v2 = Add(v, one)  r = Sqrt(x)  g = Greater(v2, big)  o = Where(g, r, zero)"), [-1, 96], None, 0),
        (
            loop("v2 = Add(v, one)  r = Sqrt(x)  t = ReduceMax(v2)  g = Less(t, big)  o = Where(g, x, r)"),
            [96, -1],
            "r",
            3,
        ),
        ("r = Sqrt(x)  y = Scan(r) <num_scan_inputs=1, body = b (e) => (o) { o = Neg(e) }>", [1, -1], "r", 0),
        (
            "r = Sqrt(x)  t = ReduceSum<keepdims=0>(r)  c = Less(t, big)"
            "  y = If(c) <then_branch = a () => (p) { p = Abs(x) }, else_branch = b () => (q) { q = Neg(x) }>",
            [1, -1],
            "r",
            0,
        ),
    ],
)
def test_through_control_flow(body, x, expected, visit):
    found = ran("float[2] x", body, np.array(x, np.float32))
    assert (culprit(found), found.births[0].visit) == (expected, visit)


def test_a_fused_attention_reads_its_mask():
    def attend(mask):
        q = np.ones((1, 1, 2, 4), np.float32)
        return ran("float[1,1,2,4] q, float[2,2] m", "y = Attention(q, q, q, m)", q, np.array(mask), opset=23)

    assert attend([[0, -np.inf], [0, 0]]).culprit is None
    assert culprit(attend([[0, np.nan], [0, 0]])) == "m"


def test_a_failure_names_the_nan_that_caused_it():
    with pytest.raises(gk.GraphkitError, match=r"Gather.* fails .*NaN is born at the Sqrt"):
        ran("float[4] x", "r = Sqrt(x)  i = Cast<to=7>(r)  y = Gather(x, i)", X)


@pytest.mark.parametrize("seed", range(40))
def test_the_culprit_is_the_first_on_a_random_path(seed):
    """These operators all pass NaN on, so onnxruntime's values tell where it starts."""
    rng, names, lines = random.Random(seed), ["x"], []
    for place in range(10):
        op = rng.choice(["Sqrt", "Log", "Asin", "Sin", "Neg", "Abs", "Abs", "Add", "Mul", "Sub"])
        others = [rng.choice(names)] if op in ("Add", "Mul", "Sub") else []
        lines.append(f"v{place} = {op}({', '.join([names[-1], *others])})")
        names.append(f"v{place}")
    proto = parse(f"g (float[2] x) => (v9) {{ {'  '.join(lines)} }}")
    feeds = {"x": np.array([rng.uniform(0.1, 0.9), rng.uniform(0.5, 1.1)], np.float32)}
    arrays = run(expose_all(proto), feeds)
    assert culprit(gk.load(proto).run(feeds)) == next((n for n in names if not np.isfinite(arrays[n]).all()), None)
