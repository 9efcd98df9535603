"""Empty axes, large means and infinities, on which a rewrite that is usually right goes wrong."""

import itertools

import numpy as np
import pytest

import graphkit as gk
from graphkit.rewrite.opsets.conversion import OpsetError
from tests.repairs.helpers import applied, assert_gives, codes, errors, findings, parse, repaired, run, runtime_refuses
from tests.repairs.versions.helpers import assert_alike, converted, ops, seeded


@pytest.mark.parametrize("target", [13, 18])
@pytest.mark.parametrize("call", ["Softmax", "LogSoftmax<axis=0>", "Hardmax"])
@pytest.mark.parametrize("middle", ["3", "m"])
def test_softmax_keeps_empty_axes(call, middle, target):
    model = parse(f"g (float[b,{middle},n] x) => (float[b,{middle},n] y) {{ y = {call}(x) }}", 11)
    newer = converted(model, target)
    for shape in itertools.product((0, 2), (3,) if middle == "3" else (0, 3), (0, 4)):
        assert_alike(model, newer, {"x": seeded(*shape)})


@pytest.mark.parametrize("target", ["b, s, eight", "s, eight, b", "b, s, rest"])
def test_allowzero_is_spelled_out(target):
    model = parse(f"""g (float[B,2,S,4] x) => (float[?,?,?] y) <int64[1] eight = {{8}}, int64[1] rest = {{-1}}> {{
        b = Shape<end=1>(x) s = Shape<start=2, end=3>(x) t = Concat<axis=0>({target})
        y = Reshape<allowzero=1>(x, t) }}""")
    older = converted(model, 11)
    for batch, length in [(2, 3)] if "rest" in target else itertools.product((0, 2), (0, 3)):
        assert_alike(model, older, {"x": seeded(batch, 2, length, 4)})
    assert (
        gk.load(older).values().set_index("name").at["y", "shape"]
        == (gk.load(model).values().set_index("name").at["y", "shape"])
    )


def test_allowzero_with_a_target_known_only_at_run_time():
    model = parse("g (float[N] x, int64[3] t) => (float[?,?,?] y) { y = Reshape<allowzero=1>(x, t) }")
    older = converted(model, 13)
    for count, target in [(6, [1, 2, 3]), (6, [2, -1, 1]), (0, [2, 0, 3]), (0, [0, 2, 0]), (0, [0, 0, 0])]:
        assert_alike(model, older, {"x": seeded(count), "t": np.int64(target)})


def test_allowzero_can_be_dropped_on_request():
    model = parse("g (float[N] x, int64[2] t) => (float[?,?] y) { y = Reshape<allowzero=1>(x, t) }")
    older = converted(applied(model, "drop_allowzero"), 9)
    assert ops(older) == ["Reshape"]
    assert_alike(model, older, {"x": seeded(6), "t": np.int64([2, 3])})


@pytest.mark.parametrize("scales", [[1, 1, 0.6, 1.3], [1, 1, 1.1, 0.7], [1, 1, 1, 1.3], [1, 1, 0.5, 2.5]])
@pytest.mark.parametrize("constant", [True, False])
def test_a_resize_whose_growth_changes_no_size(scales, constant):
    stored = f"<float[4] s = {{{str(scales)[1:-1]}}}>" * constant
    ports = "float[1,1,h,w] x" + ", float[4] s" * (not constant)
    model = parse(f"g ({ports}) => (float[1,1,?,?] y) {stored} {{ y = Resize(x, s) }}", 10)
    for target, shape in itertools.product((11, 18), [(6, 3), (3, 9)]):
        feeds = {"x": seeded(1, 1, *shape)} | ({} if constant else {"s": np.float32(scales)})
        assert_alike(model, converted(model, target), feeds)


BRANCHES = """g (float[2] a, float[{}] b) => (float[?] y) <bool c = {{1}}> {{
    y = If(c) <then_branch = t () => (float[?] p) {{ p = Relu(a) }},
               else_branch = e () => (float[?] q) {{ q = Relu(b) }}>
}}"""


@pytest.mark.parametrize("size", ["3", "N"])
def test_branches_that_may_differ_do_not_go_below_opset_11(size):
    with pytest.raises(OpsetError, match="same shape"):
        converted(parse(BRANCHES.format(size), 11), 10)
    assert not runtime_refuses(converted(parse(BRANCHES.format(2), 11), 10))


def test_branches_that_differ_are_an_error_under_a_constant_condition_too():
    model = parse(BRANCHES.format(3), 10)
    assert runtime_refuses(model)
    assert [found.code for found in errors(model)] == ["branch-shapes"]
    assert_gives(repaired(model), {"a": np.float32([-1, 1]), "b": seeded(3)}, np.float32([0, 1]))


def standardized(x, axes, epsilon=1e-5):
    x = x.astype(np.float64)
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + epsilon)


FAR = seeded(2, 4, 4) + 1000
SCALE = np.float32([1, 2, 3, 4])
GROUPED = standardized(FAR.reshape(2, 2, 8), 2).reshape(2, 4, 4)


@pytest.mark.parametrize(
    ("source", "call", "target", "expected"),
    [
        (17, "LayerNormalization(x, s, s)", 7, standardized(FAR, 2) * SCALE + SCALE),
        (17, "LayerNormalization<axis=1, epsilon=0.5>(x, s)", 13, standardized(FAR, (1, 2), 0.5) * SCALE),
        (21, "GroupNormalization<num_groups=2>(x, s, s)", 18, (GROUPED + 1) * SCALE[:, None]),
        (21, "GroupNormalization<num_groups=2>(x, s, s)", 11, (GROUPED + 1) * SCALE[:, None]),
        (18, "GroupNormalization<num_groups=2>(x, two, two)", 13, (GROUPED + 1) * [[2], [2], [3], [3]]),
        (13, "MeanVarianceNormalization<axes=[1,2]>(x)", 8, standardized(FAR, (1, 2), 0)),
    ],
)
def test_normalisations_keep_the_variance_beside_a_large_mean(source, call, target, expected):
    text = f"g (float[N,4,4] x) => (float[N,4,4] y) <float[4] s = {{1,2,3,4}}, float[2] two = {{2,3}}> {{ y = {call} }}"
    older = converted(parse(text, source), target)
    np.testing.assert_allclose(run(older, {"x": FAR})[0], expected, atol=2e-3)
    assert run(older, {"x": FAR[:0]})[0].shape == (0, 4, 4)


def test_layer_normalization_in_float16_with_its_statistics():
    model = parse("""g (float16[2,4,4] x, float16[4] s) => (float16[2,4,4] y, float[2,4,1] mean, float[2,4,1] inverse)
        { y, mean, inverse = LayerNormalization(x, s) }""")
    feeds = {"x": np.float16(seeded(2, 4, 4) * 1000), "s": np.float16(SCALE)}
    assert_gives(converted(model, 13), feeds, *run(model, feeds), rtol=2e-3)


def test_the_runtimes_early_layer_normalization_keeps_its_types():
    text = "g (float16[2,4] x, float[4] s) => (float[2,4] y) { y = LayerNormalization<epsion=0.1>(x, s) }"
    model, feeds = parse(text, 12), {"x": np.float16(seeded(2, 4)), "s": SCALE}
    assert "operator-needs-newer-opset" not in [found.code for found in errors(model)]
    assert_gives(converted(model, 17), feeds, np.float32(standardized(feeds["x"], 1) * SCALE))


def test_a_log_sum_exp_is_not_written_out_naively():
    model = parse("g (float[2,4] x, int64[1] a) => (float[?,?] y) { y = ReduceLogSumExp(x, a) }", 18)
    with pytest.raises(OpsetError, match="must be constant"):
        converted(model, 13)


def selecting(body, opset=17):
    constants = "<int64[1] one = {1}, int64[1] two = {2}, int64[1] rest = {-1}, int64[3] copy = {0,2,-1}>"
    count = "kept = Compress<axis=0>(x, keep) whole = Shape(kept) zero = Sub(one, one) k = Gather(whole, zero)"
    return parse(f"g (float[N,D,4] x, bool[N] keep) => (float[?,?,?] y) {constants} {{ {count} {body} }}", opset)


@pytest.mark.parametrize("opset", [11, 17])
@pytest.mark.parametrize(
    ("body", "shape", "name"),
    [
        ("y = Reshape(kept, copy)", lambda k: (k, 2, 6), None),
        ("t = Concat<axis=0>(k, rest, two) y = Reshape(kept, t)", lambda k: (k, 6, 2), None),
        ("d = Gather(whole, one) f = Add(two, two) t = Concat<axis=0>(d, k, f) y = Reshape(kept, t)", None, None),
        ("t = Concat<axis=0>(one, k, rest) y = Reshape(kept, t)", lambda k: (1, k, 12), "keep_empty_axes"),
    ],
)
def test_a_reshape_of_an_empty_selection(body, shape, name, opset):
    model, x = selecting(body, opset), seeded(2, 3, 4)
    (found,) = (found for found in findings(model) if found.code == "reshape-of-nothing")
    assert found.fix == (name or "reshape_empty_selections")
    result = applied(model, name) if name else repaired(model)
    assert "reshape-of-nothing" not in codes(result)
    for keep in map(np.array, ([False, False], [False, True], [True, True])):
        count = keep.sum()
        assert_gives(result, {"x": x, "keep": keep}, x[keep].reshape(shape(count) if shape else (3, count, 4)))
    assert name or gk.verify(model, result).status == "same"


def test_a_reshape_that_leaves_the_selection_to_minus_one_is_sound():
    model = selecting("t = Concat<axis=0>(rest, two, two) y = Reshape(kept, t)")
    assert "reshape-of-nothing" not in codes(model)
    assert run(model, {"x": seeded(2, 3, 4), "keep": np.zeros(2, bool)})[0].shape == (0, 2, 2)


@pytest.mark.parametrize(
    ("dtype", "factor"),
    [
        ("float", "f = Constant<value=float {-inf}>()"),
        ("float16", "c = Constant<value=float {-1e9}>() f = Cast<to=10>(c)"),
        ("float", "s = Shape(mask) f = ConstantOfShape<value=float[1] {-inf}>(s)"),
    ],
)
def test_a_mask_times_infinity(dtype, factor):
    body = f"{factor} p = Mul(f, mask) y = Softmax(p)"
    model = parse(f"g ({dtype}[N] mask) => ({dtype}[N] y) {{ {body} }}")
    mask = np.array([0, 1, 0], "float32" if dtype == "float" else dtype)
    assert np.isnan(run(repaired(model), {"mask": mask})[0]).all()
    result = applied(model, "saturate_infinite_factors")
    assert ("infinite-factor" in codes(model), "infinite-factor" in codes(result)) == (True, False)
    assert_gives(result, {"mask": mask}, (1 - mask) / 2)


def test_a_large_finite_factor_is_sound():
    assert codes(parse("g (float[N] x) => (float[N] y) <float f = {-3.4028235e38}> { y = Mul(x, f) }")) == []


def test_heads_are_split_from_an_empty_batch_below_opset_14():
    model = parse("""g (float[B,S,16] x) => (float[?,?,?,?] y) <int64[2] heads = {-1, 8}> {
        s = Shape<end=2>(x) t = Concat<axis=0>(s, heads) y = Reshape<allowzero=1>(x, t) }""")
    for batch, length in [(2, 3), (0, 3), (2, 0)]:
        assert_alike(model, converted(model, 13), {"x": seeded(batch, length, 16)})
