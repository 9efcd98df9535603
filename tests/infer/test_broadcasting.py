import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from graphkit.errors import GraphkitError
from graphkit.infer import ShapeConflict, broadcast, stretched_axes
from tests.infer.helpers import analysis_of, type_of

shapes = st.lists(st.integers(0, 3), max_size=4).map(tuple)


@pytest.mark.parametrize(
    ("mode", "left", "right", "expected"),
    [
        ("none", [2, 3], [2, 3], (2, 3)),
        ("same_rank", [1, 4, 1], [2, 1, 3], (2, 4, 3)),
        ("left", [1, 2, 3], [4, 2], (4, 2, 3)),
        ("right", [1, 1, 3], [2, 3], (1, 2, 3)),
    ],
)
def test_known_results(mode, left, right, expected):
    assert broadcast(left, right, mode=mode) == expected


@pytest.mark.parametrize(
    ("mode", "left", "right", "advice"),
    [
        ("none", [1, 2], [1], "from the right"),
        ("none", [1, 2], [2, 2], "at the same rank"),
        ("same_rank", [1, 2], [1], "from the right"),
        ("left", [2, 3], [3], "from the right"),
        ("right", [2, 3], [2], "from the left"),
        ("right", [2, 3, 4], [3], "at axis 1"),
        ("right", ["batch", 3, 8, 8], [3], "at axis 1"),
    ],
)
def test_a_failure_names_an_alignment_that_works(mode, left, right, advice):
    with pytest.raises(ShapeConflict, match=f"{advice} they would broadcast"):
        broadcast(left, right, mode=mode)


@given(shapes, shapes)
def test_both_alignments_agree_with_numpy(left, right):
    try:
        expected = np.broadcast_shapes(left, right)
    except ValueError:
        with pytest.raises(ShapeConflict):
            broadcast(left, right)
    else:
        assert broadcast(left, right) == expected
        assert broadcast(left[::-1], right[::-1], mode="left") == expected[::-1]


@pytest.mark.parametrize(("part", "axis"), [([3, 4], 1), ([3, 4], -3), ([2], 0), ([5], -1), ([4, 5], -1), ([3, 1], 1)])
def test_the_old_axis_form(part, axis):
    assert broadcast([2, 3, 4, 5], part, axis=axis) == (2, 3, 4, 5)


@pytest.mark.parametrize(("part", "axis"), [([3, 4], 2), ([3], 4), ([3], -5), ([7], 0)])
def test_the_old_axis_form_refuses(part, axis):
    with pytest.raises(ShapeConflict):
        broadcast([1, 3, 4, 5], part, axis=axis)


def test_names_and_unknown_sizes():
    assert str(broadcast(["n", 1, None, "a"], ["n", "m", 4, "b"])) == "(n, m, 4, max(a, b))"


@pytest.mark.parametrize("arguments", [{"mode": "numpy"}, {"axis": "1"}, {"axis": 0, "mode": "left"}])
def test_bad_arguments(arguments):
    with pytest.raises(GraphkitError):
        broadcast([1], [1], **arguments)


def test_stretched_axes():
    analysis = analysis_of("g (float[n,1,5] x, float[4,1] y) => (z) { z = Add(x, y) }")
    assert stretched_axes(analysis, analysis.document.graph.nodes[0]) == {0: (1,), 1: (0, 2)}


def test_a_legacy_node_broadcasts_along_its_axis():
    analysis = analysis_of("g (float[2,3,4] x, float[3] y) => (z) { z = Add <broadcast=1, axis=1> (x, y) }", opset=6)
    assert (type_of(analysis, "z"), analysis.conflicts) == ("float32[2,3,4]", [])
    assert stretched_axes(analysis, analysis.document.graph.nodes[0]) == {1: (0, 2)}
