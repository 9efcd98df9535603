"""gk.reduce on what real runtimes do."""

import os
import signal

import numpy as np
import onnx
import pytest

import graphkit as gk
from graphkit.extend import runtime
from tests.reducing.graphs import in_onnxruntime, ops, parsed, planted

OPTIMISED = ("onnxruntime", "onnxruntime:all")


def around(middle):
    return parsed(f"g (float[n,4] x) => (float[?,?] y) {{ a = Tanh(x)  b = Sin(a)  {middle}  d = Cos(c)  y = Abs(d) }}")


def test_one_of_the_operators_that_openvino_lists():
    part = gk.reduce(planted("residual", 200, {50: "Foo", 120: "Bar"}), "openvino")
    assert ops(part) == ["Foo"]
    assert "Bar" not in part.failure


@pytest.mark.parametrize(
    ("middle", "op"),
    [
        ("s = Constant <value_floats = [1.0, 2.0, 3.0]> ()  c = Add(b, s)", "Add"),  # It names the operands' nodes.
        ("s = Constant <value_ints = [5, 4]> ()  c = Reshape(b, s)", "Reshape"),  # It names the last node fused.
    ],
)
def test_a_message_that_changes_with_the_nodes_around(middle, op):
    assert ops(gk.reduce(around(middle), "openvino", sizes={"n": 3})) == [op]


def test_where_openvino_computes_otherwise():
    model = around("k = Constant <value_float = 1e12> ()  m = Mul(b, k)  i = Cast <to = 7> (m)  c = Cast <to = 1> (i)")
    part = gk.reduce(model, ("onnxruntime", "openvino"))
    assert ops(part) == ["Cast"]
    assert abs(part.inputs["m"]).max() > 2**31
    assert gk.verify(part, part, runtime=("onnxruntime", "openvino")).status == "different"


def test_a_fusion_that_changes_numbers_needs_all_its_nodes():
    """onnxruntime folds the factor into the weights, where it overflows."""
    model = parsed("""g (float[1,1,2,2] x) => (float[1,1,2,2] y)
        <float[1,1,1,1] w = {1e30}, float[1,1,1] k = {1e20}, float tiny = {1e-30}> {
            a = Tanh(x)  b = Mul(a, tiny)  c = Conv(b, w)  d = Mul(c, k)  y = Neg(d)
        }""")
    assert ops(gk.reduce(model, OPTIMISED)) == ["Conv", "Mul"]


def test_random_numbers_are_no_disagreement():
    with pytest.raises(gk.GraphkitError, match="does not fail"):
        gk.reduce(around("c = RandomNormalLike(b)"), ("onnxruntime", "reference"))


def test_a_failure_that_a_known_rank_would_turn_into_a_refusal():
    model = parsed("""g (float[n,4] x, int64[k] to) => (float[?,?] y) {
        a = Reshape(x, to)  b = Neg(a)  c = Softmax <axis = 7> (b)  y = Neg(c)
    }""")
    part = gk.reduce(model, "onnxruntime", inputs={"to": [2, -1]})
    assert ops(part) == ["Softmax"]
    with pytest.raises(Exception, match="while running Softmax"):
        in_onnxruntime(part.to_onnx(), part.inputs)


def crashes_on_two(path):
    found = {node.op_type for node in onnx.load(path).graph.node}
    if {"Sin", "Cos"} <= found:
        os.kill(os.getpid(), signal.SIGSEGV)
    raise ValueError("another failure")


def test_a_crash_of_a_users_runtime(monkeypatch):
    monkeypatch.setattr("graphkit.runtime.backends._users", {})
    runtime("brittle")(crashes_on_two)
    part = gk.reduce(planted("chain", 6, {1: "Sin", 4: "Cos"}), "brittle", inputs=np.ones((1, 4), np.float32))
    assert ops(part) == ["Sin", "Cos"]
    assert "SIGSEGV" in part.failure


@pytest.mark.parametrize(
    "harmless",
    [
        "end = Constant <value_ints = [9223372036854775807]> ()  s = Slice(b, zero, end)  m = Mul(s, k)",
        "s = Softmax(b)  t = Sub(s, quarter)  u = Mul(t, k)  v = Erf(b)  w = Mul(v, k)  m = Add(u, w)",
    ],
    ids=["open end", "rounding"],
)
def test_a_harmless_difference_on_the_way_is_not_taken_for_the_fault(harmless):
    model = parsed(f"""g (float[n,4] x) => (int64[?,4] y)
    <int64[1] zero = {{0}}, float k = {{1e12}}, float quarter = {{0.25}}> {{
        b = Tanh(x)  {harmless}  y = Cast <to = 7> (m)
    }}""")
    assert ops(gk.reduce(model, ("onnxruntime", "openvino"), sizes={"n": 20_000})) == ["Cast"]
