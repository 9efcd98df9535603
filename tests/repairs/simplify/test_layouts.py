"""Reshapes and Transposes that merge."""

import numpy as np
import pytest

from tests.repairs.simplify.cases import graph, left, noise, stays
from tests.repairs.simplify.helpers import seeded_feeds


def with_empty(proto, *names):
    return [seeded_feeds(proto), *(seeded_feeds(proto, 1, {name: 0}) for name in names)]


@pytest.mark.parametrize(
    ("given", "first", "second", "result", "expected"),
    [
        ("n,m", ("Unsqueeze", [0]), ("Unsqueeze", [-1]), "1,n,m,1", "Unsqueeze"),
        ("n,m", ("Unsqueeze", [2, 0]), ("Unsqueeze", [2]), "1,n,1,m,1", "Unsqueeze"),
        ("1,n,1,m", ("Squeeze", [0]), ("Squeeze", [-2]), "n,m", "Squeeze"),
        ("n,m", ("Unsqueeze", [0, 1]), ("Squeeze", [1]), "1,n,m", "Unsqueeze"),
        ("n,1,m", ("Squeeze", [1]), ("Unsqueeze", [-2]), "n,1,m", ""),
        ("n,1,4", ("Squeeze", [1]), ("Unsqueeze", [2]), "n,4,1", "Reshape"),
        ("n,1,m", ("Squeeze", [1]), ("Unsqueeze", [0]), "1,n,m", "Squeeze Unsqueeze"),
        ("n,6", ("Reshape", [-1, 2, 3]), ("Reshape", [-1, 3, 2]), "n,3,2", "Reshape"),
        ("n,6", ("Reshape", [0, 2, 3]), ("Reshape", [0, 3, 2]), "n,3,2", "Reshape"),
        ("n,6", ("Reshape", [-1, 2]), ("Reshape", [0, 1, 2]), "k,1,2", "Reshape"),
        ("n,6", ("Unsqueeze", [0]), ("Reshape", [0, -1, 2]), "1,k,2", "Reshape"),
        ("n,6", ("Reshape", [0, 2, 3]), ("Unsqueeze", [3]), "n,2,3,1", "Reshape"),
    ],
)
def test_two_changes_of_shape(given, first, second, result, expected):
    body = f"r = Relu(x) a = {first[0]}(r, p) b = {second[0]}(a, q) y = Sin(b)"
    proto = graph(f"(float[{given}] x) => (float[{result}] y)", body, p=first[1], q=second[1])
    assert left(proto, with_empty(proto, "n")).split()[1:-1] == expected.split()


def test_axes_as_attributes():
    body = "a = Unsqueeze<axes=[0]>(x) y = Unsqueeze<axes=[-1]>(a)"
    assert left(graph("(float[n] x) => (float[1,n,1] y)", body, 11)) == "Unsqueeze"


def test_a_flatten_of_open_sizes():
    body = "a = Unsqueeze(x, p) y = Flatten<axis=3>(a)"
    proto = graph("(float[n,m,k] x) => (float[?,k] y)", body, p=[0])
    assert left(proto, with_empty(proto, "n", "k")) == "Flatten"


def test_a_target_from_outside_may_copy_a_size():
    signature, feeds = "(float[2,6] x, int64[2] s) => (float[?,?] y)", {"x": noise(2, 6), "s": np.array([0, -1])}
    assert stays(graph(signature, "a = Reshape(x, p) y = Reshape(a, s)", p=[3, 4]), [feeds])
    feeds["s"] = np.array([4, -1])
    assert left(graph(signature, "a = Reshape(x, p) y = Reshape<allowzero=1>(a, s)", p=[3, 4]), [feeds]) == "Reshape"


@pytest.mark.parametrize(
    ("first", "second", "result", "expected"),
    [
        ("<perm=[1,2,0]>", "<perm=[2,0,1]>", "n,m,k", "Relu Sin"),
        ("<perm=[1,2,0]>", "<perm=[0,2,1]>", "m,n,k", "Relu Transpose Sin"),
        ("", "<perm=[0,2,1]>", "k,n,m", "Relu Transpose Sin"),
    ],
)
def test_two_transposes(first, second, result, expected):
    body = f"r = Relu(x) a = Transpose{first}(r) b = Transpose{second}(a) y = Sin(b)"
    assert left(graph(f"(float[n,m,k] x) => (float[{result}] y)", body)) == expected


def test_a_transpose_between_reshapes_of_the_batch_axes():
    body = "a = Reshape(x, p) b = Transpose<perm=[0,2,1]>(a) y = Reshape(b, q)"
    proto = graph("(float[n,4,5,3] x) => (float[n,4,3,5] y)", body, p=[-1, 5, 3], q=[-1, 4, 3, 5])
    assert left(proto, with_empty(proto, "n")) == "Transpose"


def test_a_channel_shuffle_is_as_short_as_it_can_be():
    body = "a = Reshape(x, p) b = Transpose<perm=[0,2,1]>(a) y = Reshape(b, q)"
    assert stays(graph("(float[n,6] x) => (float[n,6] y)", body, p=[-1, 2, 3], q=[-1, 6]))


def test_random_chains_keep_the_order_of_the_numbers():
    generator, removed = np.random.default_rng(0), 0
    for _ in range(120):
        shape, lines, weights = [-1, 2, 6, 1, 2], [], {}
        for step in range(generator.integers(2, 7)):
            if generator.random() < 0.5:
                perm = generator.permutation(len(shape)).tolist()
                shape = [shape[axis] for axis in perm]
                lines.append(f"v{step + 1} = Transpose<perm={perm}>(v{step})")
            else:
                sizes = np.ones(generator.integers(1, 5), int)
                for factor in (2, 2, 2, 3):
                    sizes[generator.integers(len(sizes))] *= factor
                shape = weights[f"s{step}"] = np.insert(sizes, generator.integers(2), -1).tolist()
                lines.append(f"v{step + 1} = Reshape(v{step}, s{step})")
        result = ",".join("n" if size < 0 else str(size) for size in shape)
        body = f"v0 = Relu(x) {' '.join(lines)} y = Sin(v{len(lines)})"
        proto = graph(f"(float[n,2,6,1,2] x) => (float[{result}] y)", body, **weights)
        removed += len(proto.graph.node) - len(left(proto, with_empty(proto, "n")).split())
    assert removed > 150


THERE, BACK = "Transpose<perm=[0,2,1]>", "Transpose<perm=[0,2,1]>"


@pytest.mark.parametrize(
    ("middle", "weights", "expected"),
    [
        ("b = Relu(a)", {}, "Relu"),
        ("s = Erf(a) b = Mul(a, s)", {}, "Erf Mul"),
        ("b = Add(a, w)", {"w": noise(4)}, "Add"),
        ("b = Sub(w, a)", {"w": noise(5, 1)}, "Sub"),
        ("t = Transpose<perm=[0,2,1]>(z) b = Add(a, t)", {}, "Add"),
        ("b = Add(a, v)", {}, "Transpose Add Transpose"),
        ("b = Softmax(a)", {}, "Transpose Softmax Transpose"),
    ],
)
def test_transposes_around_elementwise_operators(middle, weights, expected):
    signature = "(float[n,4,5] x, float[n,4,5] z, float[4] v) => (float[n,4,5] y)"
    assert left(graph(signature, f"a = {THERE}(x) {middle} y = {BACK}(b)", **weights)) == expected


def test_a_transpose_does_not_move_past_a_value_that_is_returned():
    signature = "(float[n,4,5] x) => (float[n,4,5] y, float[n,5,4] b)"
    assert stays(graph(signature, f"a = {THERE}(x) b = Relu(a) c = Sin(b) y = {BACK}(c)"))


@pytest.mark.parametrize(
    ("middle", "target", "result", "expected"),
    [
        ("c = Relu(a) b = Sin(c)", [-1, 6], "n,6", "Relu Sin"),
        ("b = Relu(a)", [-1, 3, 2], "n,3,2", "Relu Reshape"),
        ("b = Softmax(a)", [-1, 6], "n,6", "Reshape Softmax Reshape"),
    ],
)
def test_reshapes_around_operators_of_one_operand(middle, target, result, expected):
    body = f"a = Reshape(x, p) {middle} y = Reshape(b, q)"
    proto = graph(f"(float[n,6] x) => (float[{result}] y)", body, p=[-1, 2, 3], q=target)
    assert left(proto, with_empty(proto, "n")) == expected
