"""The conditions on a model's sizes: as a person would write them, and true in onnxruntime in both directions."""

import itertools
import os
import random

import numpy as np
import pytest

import graphkit as gk
from graphkit.infer.requirements import requirements
from graphkit.infer.requirements.comparisons import Comparison, solutions
from graphkit.infer.requirements.size_sets import POSITIVE
from graphkit.infer.requirements.wording import phrases
from graphkit.ir import Expr, symbol
from graphkit.ir.dims import maximum, minimum
from graphkit.model import analysis_of
from graphkit.runtime.inputs import Seeder
from tests.infer.helpers import expose_all, parse, random_feeds
from tests.infer.sweeping import DemandingModel, disagreements, requirements_of

ROUNDS = int(os.environ.get("GRAPHKIT_FUZZ_ROUNDS", "60"))
NUMBERS = "int64 zero = {0}, int64 one = {1}, int64[1] z = {0}, int64[1] o = {1}, int64[1] rest = {-1}"


def ones(name, *shape):
    return f"{name}_shape = Constant<value_ints = {list(shape)}>()  {name} = ConstantOfShape({name}_shape)"


def model(ports, body):
    return parse(f"g ({ports}) => (y) <{NUMBERS}> {{ {body} }}")


def skips(levels, down, join):
    """A U-Net over one axis."""
    text = f"{ones('w', 1, 1, 3)}  twice = Constant<value_floats = [1.0, 1.0, 2.0]>()  d0 = Identity(x)"
    text += "".join(f"  d{n + 1} = {down.format(f'd{n}')}" for n in range(levels)) + f"  u{levels} = Neg(d{levels})"
    for n in reversed(range(levels)):
        text += f'  r{n} = Resize(u{n + 1}, "", twice)  u{n} = {join}(r{n}, d{n})'
    return f"{text}  y = Neg(u0)"


POOL, STRIDED = "MaxPool<kernel_shape = [2], strides = [2]>({})", "Conv<strides = [2], pads = [1, 1]>({}, w)"
UNET = model("float[1,1,n] x", skips(4, POOL, "Concat<axis = 1>"))
LENGTH = "s = Shape(x)  n = Gather(s, zero)  all = Range(zero, n, one)"
WINDOWS = """h = Shape<start = 1, end = 2>(x)  w = Shape<start = 2>(x)  k = Constant<value_ints = [3]>()
    a = Div(h, k)  b = Div(w, k)  first = Shape<end = 1>(x)"""
CACHED = "float[length] x, float[past] cache"
POSITIONS = "p = Size(cache)  n = Size(x)  end = Add(p, n)  at = Range(p, end, one)"
CASES = {
    "skip connections": (UNET, ["n % 16 == 0"]),
    "a pyramid": (model("float[1,1,n] x", skips(3, STRIDED, "Add")), ["n % 8 == 0 or n == 1"]),
    "a pyramid with a stem": (
        model(
            "float[1,1,n] i",
            f"{ones('v', 1, 1, 3)}  x = Conv<strides = [2], pads = [1, 1]>(i, v)  {skips(2, STRIDED, 'Add')}",
        ),
        ["n % 8 == 0 or n % 8 == 7 or n <= 2"],
    ),
    "windows that must fit": (
        model("float[1,1,n] x", f"{ones('w', 1, 1, 5)}  a = Conv<strides = [3]>(x, w)  y = Conv(a, w)"),
        ["n >= 17"],
    ),
    "a window that hangs over": (
        model("float[1,1,n] x", "y = MaxPool<kernel_shape = [9], strides = [2]>(x)"),
        ["n >= 6"],
    ),
    "a partition": (
        model("float[c,h,w] x", f"{WINDOWS}  to = Concat<axis = 0>(first, a, k, b, k)  y = Reshape(x, to)"),
        ["h % 3 == 0", "w % 3 == 0"],
    ),
    "a partition that infers its batch": (
        model(
            "float[c,h,w] x",
            f"""{WINDOWS}  to = Concat<axis = 0>(rest, a, k, b, k)  parts = Reshape<allowzero = 1>(x, to)
            back = Concat<axis = 0>(first, a, b, k, k)  y = Reshape<allowzero = 1>(parts, back)""",
        ),
        ["h % 3 == 0", "w % 3 == 0"],
    ),
    "a fixed number of features": (
        model("float[1,h,w] x", f"{ones('m', 12, 2)}  flat = Flatten(x)  y = MatMul(flat, m)"),
        ["h*w == 12"],
    ),
    "a sliced table": (
        model("float[n] x", f"{ones('t', 20)}  s = Shape(x)  rows = Slice(t, z, s)  y = Add(x, rows)"),
        ["n <= 20"],
    ),
    "a table read from an offset": (
        model("float[n] x", f"{ones('t', 20)}  {LENGTH}  at = Add(all, one)  y = Gather(t, at)"),
        ["n <= 19"],
    ),
    "relative positions": (
        model(
            "float[n] x",
            f"""{ones("t", 21)}  {LENGTH}  column = Unsqueeze(all, o)  apart = Sub(column, all)
            ten = Constant<value_int = 10>()  at = Add(apart, ten)  y = Gather(t, at)""",
        ),
        ["n <= 11"],
    ),
    "clipped positions": (
        model("float[n] x", f"{ones('t', 2)}  {LENGTH}  at = Clip(all, zero, one)  y = Gather(t, at)"),
        [],
    ),
    "positions after a cache": (
        model(CACHED, f"{ones('t', 9)}  {POSITIONS}  y = Gather(t, at)"),
        ["length + past <= 9"],
    ),
    "a mask": (
        model(f"{CACHED}, float[total] mask", "keys = Concat<axis = 0>(cache, x)  y = Add(keys, mask)"),
        ["total == length + past or total == 1"],
    ),
    "a broadcast that a product decides": (
        model("float[a] x, float[b] v", "sum = Add(x, v)  y = MatMul(sum, x)"),
        ["a == b or b == 1"],
    ),
    "a state": (
        model(
            "float[steps,batch,2] x, float[1,kept,3] h",
            f'{ones("w", 1, 9, 2)}  {ones("r", 1, 9, 3)}  y = GRU<hidden_size = 3>(x, w, r, "", "", h)',
        ),
        ["kept == batch"],
    ),
    "parts": (model("float[n] x", "cut = Constant<value_ints = [2, 5]>()  y, b = Split(x, cut)"), ["n == 7"]),
    "the best five": (model("float[n] x", "k = Constant<value_ints = [5]>()  y, i = TopK(x, k)"), ["n >= 5"]),
    "blocks": (model("float[1,1,h,w] x", "y = SpaceToDepth<blocksize = 4>(x)"), ["h % 4 == 0", "w % 4 == 0"]),
    "a branch on a size": (
        model(
            "float[n] x",
            """s = Size(x)  limit = Constant<value_int = 6>()  long = Greater(s, limit)  y = If(long) <
            then_branch = t () => (a) { to = Constant<value_ints = [-1, 3]>()  a = Reshape(x, to) },
            else_branch = e () => (b) { b = Unsqueeze(x, z) }>""",
        ),
        ["n % 3 == 0 or n <= 6"],
    ),
}


def sweep(names):
    most = {1: 70, 2: 14, 3: 8}[len(names)]
    return [dict(zip(names, point, strict=True)) for point in itertools.product(range(1, most), repeat=len(names))]


@pytest.mark.parametrize(("proto", "conditions"), CASES.values(), ids=CASES)
def test_conditions_are_short_and_exact(proto, conditions):
    found = requirements_of(proto)
    assert [one.condition for one in found.conditions] == conditions
    assert found.is_complete
    assert disagreements(proto, sweep(found.names)) == ([], [])


def test_fuzz_no_condition_is_too_strict():
    stated = 0
    for seed in range(ROUNDS):
        made = DemandingModel(seed, steps=5 + seed % 4)
        if made.nodes:
            proto = made.complete_proto()
            assert disagreements(proto, made.points(60)) == ([], []), seed
            stated += bool(requirements_of(proto).conditions)
    assert stated > ROUNDS // 4


def random_size(generator, depth):
    if not depth:
        return symbol("n") * generator.choice([1, 1, 2, 3]) + generator.randint(-3, 3)
    inner, number = random_size(generator, depth - 1), generator.choice([2, 3, 4, 7])
    other = generator.choice([random_size(generator, depth - 1), generator.choice([1, 5, 40, 700])])
    return generator.choice(
        [inner // number, inner // number * number, minimum(inner, other), maximum(inner, other), inner - other]
    )


def test_fuzz_the_solutions_in_one_name_and_their_wording():
    generator = random.Random(0)
    for _ in range(2 * ROUNDS):
        left, right = random_size(generator, 3), random_size(generator, generator.randrange(3))
        relation = generator.choice(["==", "!=", ">="])
        if not isinstance(left - right, Expr):
            continue
        sizes, truth = solutions(Comparison(left, relation, right)), compile(f"{left} {relation} {right}", "", "eval")
        tried = [*range(1, 200), *generator.sample(range(200, 6000), 200), *generator.sample(range(10**7), 20)]
        assert [n for n in tried if (n in sizes) != eval(truth, {"n": n})] == []
        if sizes & POSITIVE:
            found, is_exact = phrases("n", sizes & POSITIVE)
            text = compile(" and ".join(f"({phrase.text})" for phrase in found) or "True", "", "eval")
            assert [n for n in tried if eval(text, {"n": n}) != (n in sizes) and (is_exact or n in sizes)] == []


def test_a_table_of_any_length():
    proto = model(
        "float[n] x",
        f"{ones('t', 3_000_001)}  {LENGTH}  k = Constant<value_int = 3>()  at = Div(all, k)  y = Gather(t, at)",
    )
    assert [one.condition for one in requirements_of(proto).conditions] == ["n <= 9000003"]


def test_a_branch_says_so():
    body = (
        """y = If(flag) <then_branch = t () => (a) { a = Squeeze(x, z) }, else_branch = e () => (b) { b = Neg(x) }>"""
    )
    loaded = gk.load(model("float[n] x, bool flag", body))
    assert loaded.requirements()[["condition", "when"]].values.tolist() == [
        ["n == 1", "the If that writes 'y' takes its then_branch"]
    ]
    assert {found.severity for found in loaded.diagnose() if found.code.startswith("size-")} == {"note"}


def test_each_call_of_a_function_has_its_own_conditions():
    proto = parse("""g (float[a] x, float[b] v) => (y, u) { y = local.pairs(x)  u = local.pairs(v) }
        <domain: "local", opset_import: ["": 18]>
        pairs (x) => (y) { to = Constant<value_ints = [-1, 2]>()  y = Reshape(x, to) }""")
    assert [one.condition for one in requirements_of(proto).conditions] == ["a % 2 == 0", "b % 2 == 0"]


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("found = NonZero(x)  k = Constant<value_ints = [2]>()  y, i = TopK(found, k)", "depends on the data"),
        ("y = local.unknown(x)", "no rule states"),
        (f"{ones('t', 9)}  {LENGTH}  at = Mul(all, all)  y = Gather(t, at)", "positions"),
        (
            f"{ones('m', 2, 2)}  q = Cast<to = 2>(m)  at = Cast<to = 2>(x)  y = MatMulInteger(q, q, at)",
            "no rule states",
        ),
        (
            """axes = Constant<value_ints = [1, 2, 3]>()  u = Unsqueeze(x, axes)
            to = Constant<value_ints = [1, 1, 4, 4]>()  y = Resize<mode = "linear">(u, "", "", to)""",
            "no rule states",
        ),
    ],
)
def test_an_incomplete_list_says_so(body, cause):
    table = gk.load(model("float[n] x", body)).requirements()
    assert list(table["condition"]) == ["True"] and not table.attrs["complete"]
    assert "incomplete" in table["message"][0] and cause in table["message"][0]


def test_a_size_that_a_reshape_copies_is_not_ruled_out():
    proto = model(
        "float[c,h,w] x",
        f"{WINDOWS}  to = Concat<axis = 0>(rest, a, k)  p = Reshape(x, to)  y, i = TopK<axis = 1>(p, o)",
    )
    expose_all(proto).run(None, random_feeds(proto, {"c": 1, "h": 2, "w": 3}))
    assert disagreements(proto, sweep(["c", "h", "w"]))[0] == []


def test_a_lowered_graph_has_conditions_at_its_own_nodes():
    text = "graph(%x : Tensor, %w : Tensor):\n  %y : Tensor = aten::matmul(%x, %w)\n  return (%y)"
    table = gk.load(text, inputs={"x": "float32[n,k]", "w": "float32[j,3]"}).requirements()
    assert table[["condition", "node"]].values.tolist() == [["k == j", "y"]]


def size_findings(loaded):
    return [found for found in loaded.diagnose() if found.code.startswith(("size-", "too-few"))]


def test_a_size_with_one_value_is_a_warning_and_any_other_condition_a_note():
    (found,) = size_findings(gk.load(CASES["parts"][0]))
    assert (found.code, found.severity) == ("size-not-open", "warning")
    assert "only at n = 7" in found.message and "fails at 8" in found.message
    assert [(found.code, found.severity) for found in size_findings(gk.load(UNET))] == [("size-requirement", "note")]


def test_needs_that_no_size_meets():
    proto = model("float[n] x", "k = Constant<value_ints = [5]>()  y, i = TopK(x, k)  b = Squeeze(x, z)")
    assert list(gk.load(proto).requirements()["condition"]) == ["False"]
    assert [found.severity for found in size_findings(gk.load(proto))] == ["warning"]


def test_a_search_that_may_find_too_few():
    body = "keep = IsNaN(x)  some = Compress(x, keep)  k = Constant<value_ints = [4]>()  y, i = TopK(some, k)"
    (found,) = size_findings(gk.load(model("float[n] x", body)))
    assert found.code == "too-few-found" and found.message.endswith("fewer than 4")


@pytest.mark.parametrize(
    ("name", "sizes"),
    [
        ("skip connections", {"n": 602}),
        ("a partition", {"c": 2, "h": 10, "w": 14}),
        ("a fixed number of features", {"h": 50, "w": 70}),
        ("positions after a cache", {"length": 6, "past": 6}),
        ("a mask", {"length": 2, "past": 5, "total": 5}),
    ],
)
def test_the_nearest_sizes_run(name, sizes):
    proto = CASES[name][0]
    found, session = requirements_of(proto), expose_all(proto)
    assert found.broken_by(sizes) and found.nearest(sizes)
    for near in found.nearest(sizes):
        session.run(None, random_feeds(proto, near))
        assert not found.refusal(near)


def test_setting_or_running_a_size_that_fails_names_the_nearest():
    loaded, advice = gk.load(UNET), "The nearest sizes that work are n = 48; or n = 32"
    refused = loaded.with_inputs({"n": 42})
    assert [found.message.endswith(advice) for found in size_findings(refused)] == [True]
    assert size_findings(refused.with_inputs({"x": (1, 1, 48)})) == []
    with pytest.raises(gk.GraphkitError, match=advice):
        loaded.run(np.ones((1, 1, 42), np.float32))
    assert advice in gk.verify(loaded, loaded, sizes={"n": 42}).reason


def test_an_empty_cache_breaks_nothing():
    assert not requirements_of(CASES["a mask"][0]).refusal({"length": 2, "past": 0, "total": 2})


def test_sizes_near_the_largest_int64_overflow_nothing():
    body = """far = Constant<value_ints = [9223372036854775807]>()  late = Slice(x, far, far)
        y = Slice(late, o, far)  b = Add(x, y)"""
    loaded = gk.load(model("float[n] x", body))
    assert not loaded.requirements().attrs["complete"]
    assert len(next(Seeder(analysis_of(loaded), {}, {}, {}).rounds(0))) == 3


def test_sizes_that_together_can_only_be_their_least_are_not_open():
    opened = gk.load(
        model("float[a] x, float[b] v", "both = Concat<axis = 0>(x, v)  " + ones("w", 2) + " y = MatMul(both, w)")
    )
    assert list(opened.requirements()["condition"]) == ["a == 1", "b == 1"]
    assert [found.code for found in opened.diagnose()].count("size-not-open") == 2


def test_the_nearest_sizes_are_found_from_far_away():
    opened = gk.load(model("float[h,w] x", f"flat = Reshape(x, rest)  {ones('k', 36)}  y = MatMul(flat, k)"))
    (nearest, *_) = requirements(analysis_of(opened)).nearest({"h": 10**6, "w": 10**6})
    assert nearest["h"] * nearest["w"] == 36


def test_a_feature_that_is_extracted_must_exist():
    proto = model("float[rows,n] x", "at = Constant<value_ints = [4]>()  y = ai.onnx.ml.ArrayFeatureExtractor(x, at)")
    proto.opset_import.add(domain="ai.onnx.ml", version=1)
    assert gk.load(proto).requirements()["condition"][0] == "n >= 5"
