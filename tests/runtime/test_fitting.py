"""Seeded sizes fit each other: onnxruntime has to run every trial."""

import numpy as np
import pytest

import graphkit as gk
from graphkit.runtime.inputs import Seeder
from tests.repairs.helpers import analysis_of, parse, run

JOINED = "keys = Concat<axis = 1>(cache, new)"
MASKED = f"{JOINED}  m = Cast<to = 1>(visible)  y = Mul(keys, m)"
# Inference cannot tell how far these indices reach.
GATHERED = f"""{JOINED}  zero = Constant<value = int64 {{0}}>()  one = Constant<value = int64 {{1}}>()
    s = Shape(keys)  n = Gather(s, one)  r = Range(zero, n, one)  at = Abs(r)
    picked = Gather<axis = 1>(visible, at)  m = Cast<to = 1>(picked)  y = Mul(keys, m)"""
MERGED = f"""m = Cast<to = 1>(visible)  y = If(use_cache_branch) <
    then_branch = t () => (a) {{ {JOINED}  a = Mul(keys, m) }}, else_branch = e () => (b) {{ b = Mul(new, m) }}>"""
DECODER = "float[batch,seq] new, float[batch,past] cache, int64[batch,total] visible"
FORMULA = 'float[batch,seq] new, float[batch,past] cache, int64[batch,"past + 1"] visible'
FLAGGED = f"{DECODER}, bool[1] use_cache_branch"
HALVED = """p = MaxPool<kernel_shape = [8, 8], strides = [8, 8]>(x)  k = Constant<value = float[4] {1, 1, 8, 8}>()
    u = Resize(p, "", k)  y = Concat<axis = 1>(x, u)"""


def model(ports, body):
    return parse(f"g ({ports}) => (y) {{ {body} }}")


def seeder(proto, given=None, **sizes):
    return Seeder(analysis_of(proto), given or {}, sizes, {})


@pytest.mark.parametrize(
    ("ports", "body"),
    [
        (DECODER, MASKED),
        (DECODER, GATHERED),
        (FORMULA, MASKED),
        (FORMULA, GATHERED),
        (FLAGGED, MERGED),
        (f"{FORMULA}, bool[1] use_cache_branch", MERGED),
        ("float[a,seq] new, float[b,past] cache, float[c,total] visible", MASKED),
        ("float[?,?] new, float[?,?] cache, float[?,?] visible", MASKED),
        ("float[a,seq] new, float[b,past] cache, float[c,total] visible", GATHERED),
        ("float[n,k] a, float[j,m] b", "y = MatMul(a, b)"),
        ("float[n,k] a, float[m,j] b", "y = Gemm<transB = 1>(a, b)"),
        ("float[n] x", "s = Constant<value = int64[2] {-1, 11}>()  y = Reshape(x, s)"),
        ("float[n] x", "s = Constant<value = int64[2] {30, 41}>()  y = Reshape(x, s)"),
        ("float[n,m] x", "y, b, c, d, e, f, g = Split<axis = 1>(x)"),
        ("float[n,c,2,2] x", "y = DepthToSpace<blocksize = 3>(x)"),
        ("float[n,1,h,w] x", HALVED),
        ("float[n,1,h,w] x", "y = MaxPool<kernel_shape = [40, 50]>(x)"),
        ("float[n] x", "k = Constant<value = int64[1] {700}>()  y, i = TopK(x, k)"),
        ("float[n,1,h,1] x", HALVED.replace("8, 8]", "1472, 1]").replace("8, 8}", "1472, 1}")),
        ("float[n,m] x, float[k] b", "t = Transpose(x)  u = Add(x, b)  y = Add(t, b)"),
    ],
)
def test_every_trial_of_the_first_round_runs(ports, body):
    proto = model(ports, body)
    trials = next(seeder(proto).rounds(0))
    assert len(trials) == 3
    for feeds in trials:
        assert run(proto, feeds)[0].size > 1


def test_sizes_fit_inside_a_function():
    proto = parse(f"""g ({DECODER.replace("int64", "float")}) => (y) {{ y = local.attend(new, cache, visible) }}
        <domain: "local", opset_import: ["": 17]> attend (new, cache, visible) => (y) {{ {MASKED} }}""")
    proto.opset_import.add(domain="local", version=1)
    for feeds in next(seeder(proto).rounds(0)):
        assert run(proto, feeds)[0].size > 1


def test_many_caches_with_names_of_their_own_fit():
    ports = ", ".join(f"float[b{n},p{n}] c{n}" for n in range(60))
    layers = "  ".join(f"k{n} = Concat<axis = 1>(c{n}, new)  s{n + 1} = Add(s{n}, k{n})" for n in range(60))
    proto = model(f"float[b,seq] new, float[m,total] s0, {ports}", f"{layers}  y = Neg(s60)")
    for feeds in next(seeder(proto).rounds(0)):
        assert min(run(proto, feeds)[0].shape) > 1


def test_a_formula_in_a_name_does_not_hold_the_sequence_at_one():
    for feeds in next(seeder(model(FORMULA, MASKED)).rounds(0)):
        assert feeds["new"].shape[1] > 1


def test_a_merged_decoder_takes_both_branches():
    trials = next(seeder(model(FLAGGED, MERGED)).rounds(0))
    assert {feeds["use_cache_branch"].item() for feeds in trials} == {True, False}


@pytest.mark.parametrize("ports", ["float[n,h] a, float[m,w] b", "float[?,?] a, float[?,?] b"])
def test_sizes_that_nothing_ties_differ(ports):
    for feeds in next(seeder(model(ports, "y = Neg(a)  z = Neg(b)")).rounds(0)):
        assert len({*feeds["a"].shape, *feeds["b"].shape}) == 4


def test_sizes_that_must_divide_still_differ():
    for feeds in next(seeder(model("float[n,1,h,w] x", HALVED)).rounds(0)):
        assert feeds["x"].shape[2] != feeds["x"].shape[3]


def test_a_branch_on_a_size_does_not_fix_that_size():
    body = """s = Shape<end = 1>(x)  one = Constant<value = int64[1] {1}>()  c = Equal(s, one)  y = If(c) <
        then_branch = t () => (a) { z = Constant<value = int64[1] {0}>()  a = Squeeze(x, z) },
        else_branch = e () => (b) { b = Neg(x) }>"""
    assert all(len(feeds["x"]) > 1 for feeds in next(seeder(model("float[n,2] x", body)).rounds(0)))


@pytest.mark.parametrize("body", [MASKED, GATHERED])
@pytest.mark.parametrize("name", ["seq", "past", "total"])
def test_the_other_sizes_fit_around_a_pinned_one(name, body):
    proto = model(DECODER, body)
    made = seeder(proto)
    for feeds in (*made.trials(0, {name: 512}), *next(seeder(proto, **{name: 512}).rounds(0))):
        assert made.sizes_of(feeds)[name] == 512
        assert run(proto, feeds)[0].size


def test_sizes_fit_around_a_given_input():
    proto = model(FLAGGED, MERGED)
    given = {"visible": np.ones((4, 30), np.int64), "use_cache_branch": np.array([False])}
    for feeds in next(seeder(proto, given).rounds(0)):
        assert run(proto, feeds)[0].shape == (4, 30)


def test_edges_hold_a_single_sample_one_new_token_and_an_empty_cache():
    proto = model(DECODER, MASKED)
    made = seeder(proto)
    edges = made.edges(0, next(made.rounds(0))[0])
    for name, size in (("batch", 1), ("seq", 1), ("past", 0)):
        feeds = next(feeds for feeds in edges if made.sizes_of(feeds)[name] == size)
        assert run(proto, feeds)[0].shape == feeds["visible"].shape


def test_edges_keep_the_sizes_that_were_asked_for():
    made = seeder(model(DECODER, MASKED), batch=4)
    assert {len(feeds["new"]) for feeds in made.edges(0, next(made.rounds(0))[0])} == {4}


def test_a_size_is_known_by_the_files_spelling():
    proto = model('float[n] a, float["n+1"] b', "y = Neg(b)")
    (feeds, *_) = next(Seeder(analysis_of(proto), {}, {"n+1": 9}, {}).rounds(0))
    assert (len(feeds["a"]), len(feeds["b"])) == (8, 9)
    with pytest.raises(gk.GraphkitError, match="no input has a size called 'm'"):
        seeder(proto, m=3)


@pytest.mark.parametrize("is_packed", [False, True])
def test_fused_attention_gets_lengths_that_agree(is_packed):
    lengths = """one = Constant<value = int64[1] {1}>()  n = ReduceSum<keepdims = 0>(attention_mask, one)
        k = Sub(n, one)  seen = Cast<to = 6>(k)  s = Shape<start = 1>(attention_mask)  all = Cast<to = 6>(s)"""
    ports = "int64[batch,total] attention_mask" if is_packed else "int32[batch] seen, int32[1] all"
    proto = model(
        f"float[batch,seq,32] q, float[batch,1,past,16] past_key, float[batch,1,past,16] past_value, {ports}",
        f"""{lengths * is_packed}  two = Constant<value = int64[2] {{16, 16}}>()  key, value = Split<axis = 2>(q, two)
        y, a, b = com.microsoft.GroupQueryAttention<num_heads = 2, kv_num_heads = 1>(
            q, key, value, past_key, past_value, seen, all)""",
    )
    proto.opset_import.add(domain="com.microsoft", version=1)
    for feeds in next(seeder(proto).rounds(0)):
        assert np.isfinite(run(proto, feeds)[0]).all()


def test_many_inputs_that_broadcast_together_fit():
    ports = ", ".join(f"float[?,?] x{n}" for n in range(30))
    sums = "  ".join(f"s{n + 1} = Add(s{n}, x{n})" for n in range(30))
    proto = model(f"float[?,?] s0, {ports}", f"{sums}  y = Neg(s30)")
    for feeds in next(seeder(proto).rounds(0)):
        assert min(run(proto, feeds)[0].shape) > 1


def test_no_input_grows_huge_to_fill_an_output():
    body = """a = Constant<value = int64[3] {2000, 2000, 2000}>()  to = Constant<value = int64[3] {9999, 9999, 9999}>()
        y = Slice(x, a, to)"""
    assert all(feeds["x"].size < 10**7 for feeds in next(seeder(model("float[n,n,n] x", body)).rounds(0)))
