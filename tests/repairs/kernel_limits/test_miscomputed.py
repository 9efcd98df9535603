"""A warning that the installed onnxruntime miscomputes a node, just where it does."""

import itertools

import numpy as np
import pytest

from tests.repairs.helpers import codes, parse, run
from tests.repairs.kernel_limits.examples import node, x


@pytest.mark.parametrize("rank", [1, 2, 3])
def test_padding_that_is_left_out_of_an_average(rank):
    shape = (1, 1, *[2] * rank)
    for pads in itertools.product((0, 1), repeat=2 * rank):
        pool = node("AveragePool", 19, x(*shape), kernel_shape=[2] * rank, pads=list(pads), count_include_pad=1)
        padded = np.pad(np.ones(shape[2:]), list(zip(pads[:rank], pads[rank:], strict=True)))
        want = np.lib.stride_tricks.sliding_window_view(padded, [2] * rank).mean(tuple(range(rank, 2 * rank)))
        (got,) = run(pool.model(), {"x0": np.ones(shape, np.float32)})
        assert ("miscomputed" in codes(pool.model())) != np.allclose(got, want), pads


def test_overloads_that_are_taken_for_one():
    function = '<domain: "l", opset_import: ["": 18], overload: "{0}"> f (a) => (b) {{ b = {0}(a) }}'
    graph = '<ir_version: 10, opset_import: ["": 18, "l": 1]> g (float[1] x) => (float[1] y) { y = l.f:Neg(x) }'
    model = parse(graph + function.format("Neg") + function.format("Abs"))
    assert ("miscomputed" in codes(model)) != (run(model, {"x": np.float32([1])})[0] == -1)
