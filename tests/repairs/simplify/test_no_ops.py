import numpy as np
import pytest

import graphkit as gk
from tests.repairs.simplify.cases import graph, left, noise, stays
from tests.repairs.simplify.helpers import ops, rules_of, simplified


def test_identities_go_and_the_output_keeps_its_name():
    simple = simplified(
        "g (float[n] x) => (float[n] y) { a = Identity(x) b = Relu(a) c = Identity(b) y = Identity(c) }"
    )
    assert ops(simple) == ["Relu"]
    assert rules_of(simple) == {"drop_identity"}


def test_an_input_that_is_returned_keeps_its_identity():
    assert ops(simplified("g (float[n] x) => (float[n] y) { a = Identity(x) y = Identity(a) }")) == ["Identity"]


END = 2**63 - 1
SAME = "(float[n,1,4] x) => (float[n,1,4] y)"
CONSTANTS = {"one": 1.0, "zero": 0.0, "ones": np.ones(4, "float32"), "yes": True, "no": False, "half": 0.5}
LISTS = {
    "a0": [0],
    "a1": [1],
    "a2": [2],
    "end": [END],
    "back": [-1],
    "front": [-END],
    "pads": [0] * 6,
    "all": [0, 1, 2, 3],
}


@pytest.mark.parametrize(
    "idle",
    [
        *("Dropout(x)", "Dropout(x, half, no)", "Cast<to=1>(x)", "CastLike(x, one)", "Concat<axis=0>(x)", "Sum(x)"),
        *("Mul(one, x)", "Mul(x, ones)", "Div(x, one)", "Add(zero, x)", "Sub(x, zero)", "Pow(x, one)"),
        *("Where(yes, x, one)", "Where(no, one, x)", "Expand(x, a1)", "Pad(x, pads)", "Transpose<perm=[0,1,2]>(x)"),
        *("Slice(x, a0, end)", "Slice(x, a0, a2, a1)", "Gather<axis=2>(x, all)", "Split(x)", "ReduceSum(x, a1)"),
        "MaxPool<kernel_shape=[1]>(x)",
    ],
)
def test_a_no_op_goes(idle):
    assert left(graph(SAME, f"a = {idle} y = Relu(a)", **CONSTANTS, **LISTS)) == "Relu"


@pytest.mark.parametrize(
    ("result", "node"),
    [
        ("n,1,4", "Sub(zero, x)"),
        ("n,1,4", "Div(one, x)"),
        ("n,4,4", "Mul(x, column)"),
        ("1,n,1,4", "Add(x, deep)"),
        ("n,1,4", "Slice(x, back, front, a2, back)"),
        ("?,1,4", "Slice(x, a0, a2)"),
        ("1,1,4", "ReduceSum(x, a0)"),
        ("n,1,4", "ReduceL2<axes=[1]>(x)"),
    ],
)
def test_what_only_looks_idle_stays(result, node):
    wide = {"column": np.ones((4, 1), "float32"), "deep": np.zeros((1, 1, 1, 1), "float32")}
    assert stays(graph(f"(float[n,1,4] x) => (float[{result}] y)", f"y = {node}", **CONSTANTS, **LISTS, **wide))


def test_zeros_that_broadcast_a_size_of_1_stay():
    body = "s = Shape(z) zeros = ConstantOfShape(s) y = Add(x, zeros)"
    feeds = [{"x": noise(1), "z": noise(3)}, {"x": noise(3), "z": noise(1)}]
    assert stays(graph("(float[n] x, float[n] z) => (float[n] y)", body), feeds)


def test_an_expand_that_broadcasting_repeats_goes():
    body = "s = Shape(x) e = Expand(z, s) y = Mul(x, e)"
    assert left(graph("(float[n,4] x, float[4] z) => (float[n,4] y)", body)) == "Mul"


def test_a_dropout_stays_if_it_trains_or_its_mask_is_used():
    training = gk.load(graph(SAME, "y = Dropout(x, half, yes)", **CONSTANTS))
    assert ops(training.apply("simplify")) == ["Dropout"]
    assert stays(graph("(float[n] x) => (float[n] y, bool[n] mask)", "y, mask = Dropout(x)"))


def test_an_initial_state_of_zeros_is_left_out():
    body = """b = Shape<start=1, end=2>(x) s = Concat<axis=0>(a1, b, a2) h = ConstantOfShape(s)
        y = RNN<hidden_size=2>(x, w, r, "", "", h)"""
    proto = graph("(float[t,n,3] x) => (float[t,1,n,2] y)", body, w=noise(1, 2, 3), r=noise(1, 2, 2), **LISTS)
    assert left(proto) == "RNN"
