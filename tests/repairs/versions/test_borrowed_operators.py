import math

import numpy as np
import pytest

import graphkit as gk
from graphkit.formats.onnx import from_proto
from graphkit.lower.retired.borrowed import BORROWED
from graphkit.runtime.reference.operators import evaluate
from tests.repairs.helpers import assert_gives, codes, errors, parse, repaired
from tests.repairs.versions.helpers import seeded

X, Y = np.float32([-7.5, -2, -0.4, 0, 0.5, 2.5, 9]), np.float32([2, -2, 3, -1, 0.5, -4, 2])
P, Q = X > 0, Y > 0
A, B = seeded(2, 3, 4), seeded(2, 5, 4)
INTEGERS = np.int64([-7, 7, -7, 7, 6]), np.int64([2, -2, -2, 2, 3])

CASES = [
    ("AddN", [X, Y, X], X + Y + X),
    ("AddV2<T=1>", [X, Y], X + Y),
    ("Atan2", [X, Y], np.arctan2(X, Y)),
    ("BatchMatMul", [A, B.swapaxes(1, 2)], A @ B.swapaxes(1, 2)),
    ("BatchMatMulV2<adj_y=1>", [A, B], A @ B.swapaxes(1, 2)),
    ("BroadcastTo", [X, np.int32([2, 7])], np.stack([X, X])),
    ("DivNoNan", [Y, X], np.where(X == 0, 0, Y / (X + (X == 0)))),
    ("Erfc", [X], np.float32([math.erfc(x) for x in X])),
    ("Exp2", [X], np.exp2(X)),
    ("Fill", [np.int32([2, 3]), np.array(1.5, np.float32)], np.full((2, 3), 1.5, np.float32)),
    ("FloorDiv", [X, Y], X // Y),
    ("FloorDiv", INTEGERS, np.floor_divide(*INTEGERS)),
    ("FloorMod", [X, Y], X % Y),
    ("FloorMod", INTEGERS, np.mod(*INTEGERS)),
    ("GreaterEqual", [X, Y], X >= Y),
    ("Hypot", [X, Y], np.hypot(X, Y)),
    ("IsFinite", [np.float32([1, np.inf, np.nan])], np.array([True, False, False])),
    ("LessEqual", [X, Y], X <= Y),
    ("Log10", [abs(Y)], np.log10(abs(Y))),
    ("Log2", [abs(Y)], np.log2(abs(Y))),
    ("LogAddExp", [X * 50, Y], np.logaddexp(X * 50, Y)),
    ("LogSigmoid", [X * 50], -np.logaddexp(0, X * -50)),
    ("LogicalAnd", [P, Q], P & Q),
    ("LogicalNot", [P], ~P),
    ("LogicalOr", [P, Q], P | Q),
    ("LogicalXor", [P, Q], P ^ Q),
    ("Maximum", [X, Y], np.maximum(X, Y)),
    ("Minimum", [X, Y], np.minimum(X, Y)),
    ("Multiply", [X, Y], X * Y),
    ("Negative", [X], -X),
    ("NotEqual", [X, Y], X != Y),
    ("OnesLike", [X], np.ones_like(X)),
    ("Power", [abs(Y), X], abs(Y) ** X),
    ("RealDiv", [X, Y], X / Y),
    ("Relu6", [X], X.clip(0, 6)),
    ("Rint", [X], np.rint(X)),
    ("Rsqrt", [abs(Y)], abs(Y) ** -0.5),
    ("SelectV2", [P, X, Y], np.where(P, X, Y)),
    ("SiLU", [X], X / (1 + np.exp(-X))),
    ("Silu", [X], X / (1 + np.exp(-X))),
    ("Square", [X], X * X),
    ("SquaredDifference", [X, Y], (X - Y) ** 2),
    ("StopGradient", [X], X),
    ("Subtract", [X, Y], X - Y),
    ("Trunc", [X], np.trunc(X)),
    ("ZerosLike", [INTEGERS[0]], np.zeros(5, np.int64)),
]


def typed(array, name):
    sizes = f"[{','.join(map(str, array.shape))}]" if array.ndim else ""
    return f"{array.dtype.name.replace('float32', 'float')}{sizes} {name}"


@pytest.mark.parametrize("opset", [9, 15])
@pytest.mark.parametrize(("call", "operands", "expected"), CASES, ids=[case[0] for case in CASES])
def test_each_computes_what_numpy_does(call, operands, expected, opset):
    feeds = dict(zip("abc", operands, strict=False))
    ports = ", ".join(typed(array, name) for name, array in feeds.items())
    model = parse(f"g ({ports}) => ({typed(expected, 'y')}) {{ y = {call}({', '.join(feeds)}) }}", opset)
    assert codes(model) == ["foreign-operator"]
    assert_gives(repaired(model), feeds, expected)
    np.testing.assert_allclose(evaluate(from_proto(model).graph.nodes[0], opset, list(operands))[0], expected, 1e-5)


def test_every_operator_has_a_case():
    assert {call.partition("<")[0] for call, _, _ in CASES} == BORROWED


@pytest.mark.parametrize("call", ["Rsqrt<epsilon=0.1>(x)", "Square(x, x)", "Maximum(x)"])
def test_an_unknown_form_is_not_guessed_at(call):
    (found,) = errors(parse(f"g (float[2] x) => (float[2] y) {{ y = {call} }}"))
    assert found.fix is None


def test_tensorflows_pack_is_not_taken_for_onnxs():
    model = parse("g (float[2] x) => (float[2,2] y) { y = Pack<axis=0, N=2>(x, x) }")
    assert codes(model) == ["unknown-operator"]


def test_verify_judges_the_repair():
    model = gk.load(parse("g (float[N] x) => (float[N] y) { y = Erfc(x) }"))
    assert gk.verify(model, model.fix()).status == "same"
    assert gk.verify(model, parse("g (float[N] x) => (float[N] y) { y = Erf(x) }")).status == "different"
