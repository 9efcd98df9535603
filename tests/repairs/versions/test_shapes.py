import numpy as np
import pytest

from tests.repairs.helpers import applied, assert_gives, codes, errors, findings, parse, repaired, run, runtime_refuses
from tests.repairs.versions.helpers import assert_alike, feeds_for, seeded


def sizes(info):
    return [
        dim.dim_param or (dim.dim_value if dim.HasField("dim_value") else None)
        for dim in info.type.tensor_type.shape.dim
    ]


def test_stale_value_info_is_corrected_in_place():
    model = parse("""g (float[N,6] x, float[6,3] w) => (float[N,3] y) <float[N,8] h, float[N,8,1] a>
        { h = Relu(x) a = Neg(h) y = MatMul(a, w) }""")
    assert not runtime_refuses(model)
    assert [(found.code, found.severity, found.values) for found in findings(model)] == [
        ("stale-shape", "warning", ("h",)),
        ("stale-shape", "warning", ("a",)),
    ]
    assert [sizes(info) for info in repaired(model).graph.value_info] == [["N", 6], ["N", 6]]


def test_a_wrong_output_shape_that_the_runtime_tolerates_is_a_warning():
    model = parse("g (float[N,6] x) => (float[rows,7] y) { y = Relu(x) }")
    assert not runtime_refuses(model)
    assert [found.severity for found in findings(model)] == ["warning"]
    assert sizes(repaired(model).graph.output[0]) == ["rows", 6]


def test_a_size_declared_fixed_that_follows_the_batch():
    model = parse("g (float[N,6] x) => (int64[2] y) <float[1,6] h> { h = Relu(x) y = Shape(h) }")
    feeds = {"x": seeded(4, 6)}
    assert run(model, feeds)[0].tolist() == [1, 6]
    assert [found.code for found in errors(model)] == ["stale-shape"]
    assert_gives(repaired(model), feeds, np.array([4, 6]))


def test_a_size_that_depends_on_data_may_be_declared():
    assert codes(parse("g (float[4] x) => (int64[1,2] y) { y = NonZero(x) }")) == []


def test_negative_sizes_get_names_of_their_own():
    model = parse("g (float[-1,4] a, float[-1,4] b) => (float[-1,4] y) { y = Concat<axis=0>(a, b) }")
    assert codes(model) == ["negative-dim"] * 3
    fixed = repaired(model)
    assert [sizes(port) for port in fixed.graph.input] == [["a_dim0", 4], ["b_dim0", 4]]
    assert_alike(model, fixed, {"a": seeded(1, 4), "b": seeded(2, 4)})


def test_minus_one_in_a_shape_that_a_reshape_shares():
    model = parse("""g (float[N,1] x) => (float[N,4] y) <int64[2] s = {-1,4}>
        { wide = Expand(x, s) flat = Flatten<axis=0>(wide) y = Reshape(flat, s) }""")
    assert [found.code for found in errors(model)] == ["expand-minus-one"]
    assert_gives(repaired(model), {"x": seeded(3, 1)}, seeded(3, 1).repeat(4, 1))


def test_minus_one_in_a_computed_shape():
    model = parse("""g (float[1,1,3] x, float[N] like) => (float[N,1,3] y) <int64[2] rest = {-1,-1}>
        { n = Shape(like) s = Concat<axis=0>(n, rest) y = Expand(x, s) }""")
    assert_gives(repaired(model), {"x": seeded(1, 1, 3), "like": seeded(2)}, seeded(1, 1, 3).repeat(2, 0))


@pytest.mark.parametrize("value", ["float {1.5}", "float[1,1] {1.5}", "1.5"])
def test_a_fill_value_that_is_no_vector(value):
    model = parse(f"g (float[N] x) => (float[N] y) {{ s = Shape(x) y = ConstantOfShape<value={value}>(s) }}")
    assert runtime_refuses(model)
    assert [found.code for found in errors(model)] == ["constant-of-shape-value"]
    assert_gives(repaired(model), {"x": seeded(2)}, np.float32([1.5, 1.5]))


def reshaping(before, target, after):
    count = target.count(",") + 1
    return parse(
        f"g (float[{before}] x) => (float[{after}] y) <int64[{count}] s = {{{target}}}> {{ y = Reshape(x, s) }}"
    )


@pytest.mark.parametrize(
    ("before", "target", "after", "at_five"),
    [
        ("N,2,4", "1,8", "N,8", (5, 8)),
        ("N,2,4", "4,8", "N,8", (5, 8)),
        ("N,3,4", "3,4", "?,4", (15, 4)),
        ("N,3,4", "6,4", "?,4", (15, 4)),
        ("3,N,4", "3,1,2,2", "3,N,2,2", (3, 5, 2, 2)),
        ("3,N,4", "3,4", "rows,4", None),
        ("N,L,4", "1,7,2,2", "N,L,2,2", (5, 3, 2, 2)),
        ("N,L,4", "1,0,2,2", "N,L,2,2", (5, 3, 2, 2)),
    ],
)
def test_a_batch_size_baked_into_reshape(before, target, after, at_five):
    model = reshaping(before, target, after)
    feeds = feeds_for(model, N=5)
    with pytest.raises(Exception, match="Reshape"):
        run(model, feeds)
    if at_five is None:  # Nothing says that the second axis is a batch.
        assert [(found.severity, found.fix) for found in findings(model)] == [("warning", "keep_batch_axis")]
    else:
        assert [found.code for found in errors(model)] == ["baked-batch-size"]
        assert_gives(repaired(model), feeds, feeds["x"].reshape(at_five))


def test_a_target_shared_with_a_reshape_of_fixed_size():
    model = parse("""g (float[N,2,4] x, float[8] b) => (float[N,8] y, float[1,8] row) <int64[2] s = {1,8}>
        { flat = Reshape(x, s) row = Reshape(b, s) y = Add(flat, row) }""")
    feeds = feeds_for(model)
    assert_gives(repaired(model), feeds, feeds["x"].reshape(3, 8) + feeds["b"], feeds["b"][None])


def test_a_long_chain_of_baked_reshapes_is_found_at_once():
    steps = " ".join(f"v{n + 1} = Reshape(v{n}, {'ab'[n % 2]})" for n in range(100))
    model = parse(
        f"g (float[N,8] v0) => (float[N,8] v100) <int64[3] a = {{1,2,4}}, int64[2] b = {{1,8}}> {{ {steps} }}"
    )
    assert len(errors(model)) == 100
    assert_gives(repaired(model), {"v0": seeded(3, 8)}, seeded(3, 8))


def test_a_computed_target():
    model = parse("""g (float[N,L,4] x) => (float[N,L,2,2] y) <int64[1] one = {1}, int64[2] heads = {2,2}>
        { length = Shape<start=1, end=2>(x) s = Concat<axis=0>(one, length, heads) y = Reshape(x, s) }""")
    assert_gives(repaired(model), {"x": seeded(2, 3, 4)}, seeded(2, 3, 4).reshape(2, 3, 2, 2))


def test_one_and_minus_one_is_a_fault_where_what_follows_fails():
    model = parse("""g (float[N,2,4] x, float[8,5] w) => (float[N,5] y) <int64[2] s = {1,-1}>
        { flat = Reshape(x, s) y = MatMul(flat, w) }""")
    feeds = feeds_for(model)
    assert [found.code for found in errors(model)] == ["baked-batch-size"]
    assert_gives(repaired(model), feeds, feeds["x"].reshape(3, 8) @ feeds["w"])


def test_one_and_minus_one_is_otherwise_left_to_the_user():
    assert codes(reshaping("N,2,4", "1,-1", "1,?")) == []
    promising = reshaping("N,2,4", "1,-1", "N,width")
    feeds = feeds_for(promising)
    assert errors(promising) == []
    assert_gives(repaired(promising), feeds, feeds["x"].reshape(1, 24))
    assert_gives(applied(promising, "keep_batch_axis"), feeds, feeds["x"].reshape(3, 8))


@pytest.mark.parametrize("case", [("1,2,4", "1,8", "1,8"), ("N,2,4", "-1,8", "N,8"), ("N,2,4", "0,8", "N,8")])
def test_healthy_reshapes(case):
    assert codes(reshaping(*case)) == []


def test_a_carried_size_that_grows_is_not_declared_as_a_number():
    model = parse("""g (float[2,1] x, int64 n) => (float[2,?] y) <bool go = {1}> {
        y = Loop (n, go, x) <body = b (int64 i, bool c, float[2,1] v) => (bool on, float[2,2] w) {
            on = Identity (c)
            w = Concat <axis = 1> (v, x)
        }>
    }""")
    assert (codes(model), errors(model)) == (["stale-shape"] * 2, [])
    fixed = repaired(model)
    body = fixed.graph.node[0].attribute[0].g
    assert sizes(body.input[2]) == sizes(body.output[1]) == [2, None]
    assert_gives(fixed, {"x": np.ones((2, 1), np.float32), "n": np.array(3)}, np.ones((2, 4), np.float32))
