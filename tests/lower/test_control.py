"""If and Loop around operands that are not tensors, through rules such as a user would write."""

from dataclasses import replace

import numpy as np
import pytest

from graphkit.errors import LoweringError
from graphkit.lower import branch, loop, lowering, registry
from tests.netdef.helpers import evaluate, load_for, run, types
from tests.netdef.nets import net, op

X = np.array([1, -2], np.float32)


@pytest.fixture
def custom(monkeypatch):
    """Registers a rule of `x` and `n`, and gives a net that returns its result and then `x` plus one."""
    registry.load_rules("caffe2")
    monkeypatch.setattr(registry, "_rules", dict(registry._rules))

    def register(rule):
        lowering("caffe2", "Custom")(lambda b, node, x, n: rule(b, x, n))
        lowering("caffe2", "Next")(lambda b, node, x: b.op("Add", x, 1))
        return net(op("Custom", "x n", "y"), op("Next", "x", "z"), outputs="y z")

    return register


def results(text, n):
    return [output.tolist() for output in evaluate(text, x=X, n=np.array(n))]


def test_equal_constants_stay_constants_and_others_pass_through_the_if(custom):
    def rule(b, x, n):
        [(mode, scale, value)] = branch(b, n, lambda: [("same", 2, x)], lambda: [("same", 3, b.op("Neg", x))])
        assert (mode, scale.scalar) == ("same", True)
        return b.op("Mul", value, b.cast(scale, "float32"))

    assert [results(custom(rule), n)[0] for n in (1, 0)] == [[2, -4], [-3, 6]]


def test_a_known_test_leaves_no_if(custom):
    text = custom(lambda b, x, n: branch(b, False, lambda: [b.op("Exp", x)], lambda: [b.op("Neg", x)]))
    operators = {node.op_type for node in load_for(text, x=X, n=np.array(0)).to_onnx().graph.node}
    assert operators == {"Neg", "Constant", "Add"}


def test_branches_of_two_dtypes_are_refused(custom):
    with pytest.raises(LoweringError, match=r"float32\[2\] on one path and int64\[\] on another"):
        results(custom(lambda b, x, n: branch(b, n, lambda: [x], lambda: [n])), 1)


def test_a_change_in_place_inside_a_branch_is_seen_after_it(custom):
    def rule(b, x, n):
        branch(b, n, lambda: [b.rebind(x, b.op("Neg", x))][:0], list)
        return n

    assert [results(custom(rule), n)[1] for n in (1, 0)] == [[0, 3], [2, -1]]


def test_a_change_in_place_inside_a_loop_is_carried_unless_it_is_to_a_copy(custom):
    def rule(b, x, n):
        def body(index):
            now = b.mutations.current(x)
            b.rebind(replace(now), b.op("Neg", now))
            b.rebind(x, b.op("Mul", now, 2))
            return [True]

        loop(b, n, True, [], body)
        return n

    assert results(custom(rule), 3)[1] == [9, -15]


def test_a_growing_list_becomes_a_sequence(custom):
    def rule(b, x, n):
        def body(index, rows):
            row = b.op("Mul", x, b.cast(index, "float32"))
            return [True, [*rows, row] if isinstance(rows, list) else b.op("SequenceInsert", rows, row)]

        return b.op("ConcatFromSequence", *loop(b, n, True, [[]], body), axis=0, new_axis=1)

    assert results(custom(rule), 3)[0] == [[0, 0], [1, -2], [2, -4]]


def test_scanned_values_are_stacked(custom):
    def rule(b, x, n):
        return loop(b, 3, True, [x], lambda index, total: [True, b.op("Add", total, x), total])[1]

    model = load_for(custom(rule), x=X, n=np.array(0))
    assert types(model)["y"] == ("float32", (3, 2))
    assert run(model, x=X, n=0)[0].tolist() == [[1, -2], [2, -4], [3, -6]]
