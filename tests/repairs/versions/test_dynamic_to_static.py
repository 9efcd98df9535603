import numpy as np
import onnx
import pytest

from graphkit.repairs import apply_pass
from tests.repairs.helpers import analysis_of, applied, assert_gives, parse
from tests.repairs.random_graphs import random_inputs, random_model
from tests.repairs.versions.helpers import assert_alike, feeds_for, ops, seeded


def static(model):
    result = applied(model, "dynamic_to_static")
    onnx.checker.check_model(result, full_check=True)
    again = analysis_of(result)
    assert apply_pass(again, "dynamic_to_static").analysis is again
    return result


def declared(model):
    return tuple(dim.dim_value or None for dim in model.graph.output[0].type.tensor_type.shape.dim)


def constants(model):
    return [onnx.numpy_helper.to_array(n.attribute[0].t).tolist() for n in model.graph.node if n.op_type == "Constant"]


@pytest.mark.parametrize(
    ("body", "op", "shape"),
    [
        ("y = Reshape(x, s)", "Reshape", (3, 2)),
        ("y = Tile(x, s)", "Tile", (6, 6)),
        ("k = Shape<start=1>(like) y, i = TopK(x, k)", "TopK", (2, 2)),
        ("row = ReduceSum<keepdims=0>(x) y = Expand(row, s)", "Expand", (3, 2)),
        ("y = ConstantOfShape(s)", "ConstantOfShape", (3, 2)),
        ("y = ConstantOfShape<value=float[1] {1}>(s)", "ConstantOfShape", (3, 2)),
        ("zero = Sub(s, s) y = Slice(x, zero, s)", "Slice", (2, 2)),
        ("p = Concat<axis=0>(s, s) y = Pad(x, p)", "Pad", (8, 7)),
        ("c = Cast<to=1>(s) f = Floor(c) y = Resize(x, , f)", "Resize", (6, 6)),
        ("y = Resize(x, , , s)", "Resize", (3, 2)),
        ("n = Size(like) a = Cast<to=1>(n) b = Add(a, a) d = Div(a, a) y = Range(a, b, d)", "Range", (6,)),
        ("f = Cast<to=1>(s) e = Softplus(f) c = Ceil(e) t = Cast<to=7>(c) y = Tile(x, t)", "Tile", (8, 9)),
    ],
)
def test_each_operator_gets_its_constant_operand(body, op, shape):
    model = parse(
        f"g (float[2,3] x, float[3,2] like) => (float[{','.join('?' * len(shape))}] y) {{ s = Shape(like) {body} }}"
    )
    if "(s" not in body and "s)" not in body:
        del model.graph.node[0]
    result = static(model)
    assert [one for one in ops(result) if one != "ReduceSum"] == [op]
    assert declared(result) == shape
    assert_alike(model, result, feeds_for(model))


@pytest.mark.parametrize(
    ("indices", "depth", "axis", "shape"),
    [
        ((3,), 3, -1, (3, 3)),
        ((2, 2), 5, 0, (5, 2, 2)),
        ((2, 2), 5, 1, (2, 5, 2)),
        ((3, 2, 4, 5), 6, 1, (3, 6, 2, 4, 5)),
    ],
)
def test_one_hot(indices, depth, axis, shape):
    result = static(
        parse(f"""g (int64{list(indices)} i, float[{depth}] like) => (float[{",".join("?" * len(shape))}] y)
            <float[2] values = {{0,1}}> {{ depth = Size(like) y = OneHot<axis={axis}>(i, depth, values) }}""")
    )
    assert (ops(result), constants(result), declared(result)) == (["OneHot"], [depth], shape)
    given = np.arange(np.prod(indices)).reshape(indices) % depth
    assert_gives(result, {"i": given, "like": seeded(depth)}, np.moveaxis(np.eye(depth, dtype="f")[given], -1, axis))


def test_zero_and_minus_one_become_sizes():
    model = parse("g (float[2,3,4] x) => (float[?,?] y) <int64[2] s = {0,-1}> { y = Reshape(x, s) }")
    assert constants(static(model)) == [[2, 12]]
    assert not static(model).graph.initializer


def test_open_sizes_are_copied_instead_of_computed():
    model = parse("""g (float[N,L,4] x) => (float[?,?,?,?] y) <int64[2] heads = {2,2}>
        { lead = Shape<end=2>(x) s = Concat<axis=0>(lead, heads) y = Reshape(x, s) }""")
    assert (ops(static(model)), constants(static(model))) == (["Reshape"], [[0, 0, 2, 2]])
    assert_alike(model, static(model), feeds_for(model, L=5))


def test_a_large_result_is_never_stored():
    model = parse("g (float[4096,4096] x) => (float[?,?] y) { s = Shape(x) y = ConstantOfShape(s) }")
    assert ops(static(model)) == ["ConstantOfShape"]
    assert static(model).ByteSize() < 300


def test_nested_ifs_with_known_conditions():
    model = parse("""g (float[2,3] x) => (float[?,?] y, float[?,?] z) <int64 six = {6}> {
        n = Size(x) c = Equal(n, six) d = Not(c)
        y, z = If(c) <then_branch = a () => (float[?,?] t, float[?,?] t) <float w = {2}> {
                t = If(d) <then_branch = c () => (float[?,?] u) { u = Neg(x) },
                           else_branch = d () => (float[?,?] u) { [step] v = Mul(x, w) u = Relu(v) }> },
            else_branch = b () => (float[?,?] v, float[?,?] t) { [step] v = Transpose(x) t = Abs(v) }> }""")
    result = static(model)
    assert ops(result) == ["Mul", "Relu", "Identity"]
    assert_gives(result, {"x": seeded(2, 3)}, *[np.maximum(2 * seeded(2, 3), 0)] * 2)


def test_a_test_for_an_empty_input_is_not_decided():
    model = parse("""g (float[past,3] x) => (float y) <int64[1] zero = {0}> { n = Shape<end=1>(x) c = Equal(n, zero)
        y = If(c) <then_branch = a () => (float t) { t = Constant<value=float {1}>() },
                   else_branch = b () => (float e) { e = Constant<value=float {2}>() }> }""")
    assert_gives(static(model), {"x": seeded(0, 3)}, np.float32(1))


def test_defaults_and_declarations_are_not_built_in():
    default = parse(
        "g (float[6] x, int64[2] s) => (float[?,?] y) <int64[2] s = {2,3}> { t = Abs(s) y = Reshape(x, t) }"
    )
    assert ops(static(default)) == ["Abs", "Reshape"]
    claimed = parse("g (float[6] x) => (int64[1] y) <float[4] h> { h = Mystery(x) y = Shape(h) }")
    assert ops(applied(claimed, "dynamic_to_static")) == ["Mystery", "Shape"]


@pytest.mark.parametrize("seed", range(10))
def test_random_graphs_keep_their_results(seed):
    model = random_model(seed, functions=True)
    if seed % 2:
        for port in model.graph.input:
            for dim in port.type.tensor_type.shape.dim:
                dim.dim_value = dim.dim_value or 3
    assert_alike(model, static(model), random_inputs(model, seed))
