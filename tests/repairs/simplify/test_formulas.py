"""Activations and normalizations that are spelled out."""

import numpy as np
import pytest

from graphkit.ops.versions import newest_opset
from graphkit.runtime.kernels import max_opset
from tests.repairs.simplify.cases import graph, left, noise, stays
from tests.repairs.simplify.helpers import simplified

NUMBERS = {"half": 0.5, "one": 1, "two": 2, "three": 3, "six": 6, "zero": 0, "root": 2**0.5, "inverse": 0.5**0.5}
NUMBERS |= {"slope": (2 / np.pi) ** 0.5, "cubic": 0.044715, "quick": 1.702, "epsilon": 1e-2, "minus_half": -0.5}
NEWEST = min(24, newest_opset(), max_opset())  # Older libraries lack the newest of the operators.
DTYPES = {"float": "float32", "float16": "float16", "double": "float64"}


def formula(body, opset, dtype="float", result="n,3,4", **changed):
    weights = NUMBERS | {"scale": noise(4), "bias": noise(1, 4)} | changed
    weights = {name: np.asarray(one, DTYPES[dtype]) for name, one in weights.items() if name in body}
    signature = f"({dtype}[n,3,4] x, {dtype}[n,3,4] z) => ({dtype}[{result}] y)"
    return graph(signature, body, opset, 10, **weights)


ERF = "a = Div(x, root) b = Erf(a) c = Add(b, one)"
GELU = f"{ERF} d = Mul(x, c) y = Mul(d, half)"
TANH = "t = Tanh(u) e = Add(one, t) h = Mul(half, x) y = Mul(h, e)"
RELU6 = "a = Add(x, three) b = Clip(a, zero, six)"
ACTIVATIONS = [
    ("Gelu", 20, GELU),
    ("Gelu", 20, f"{ERF} d = Mul(half, c) y = Mul(d, x)"),
    ("Gelu", 20, "a = Mul(inverse, x) b = Erf(a) c = Add(one, b) d = Mul(c, x) y = Div(d, two)"),
    ("Gelu", 20, f"a = Pow(x, three) b = Mul(a, cubic) c = Add(x, b) u = Mul(c, slope) {TANH}"),
    ("Gelu", 20, f"a = Mul(x, cubic) b = Mul(a, x) c = Add(b, one) d = Mul(x, slope) u = Mul(d, c) {TANH}"),
    ("Swish", 24, "a = Sigmoid(x) y = Mul(a, x)"),
    ("Swish", 24, "a = Mul(x, quick) b = Sigmoid(a) y = Mul(x, b)"),
    ("Mish", 18, "a = Softplus(x) b = Tanh(a) y = Mul(x, b)"),
    ("HardSwish", 14, "a = HardSigmoid<alpha=0.16666667>(x) y = Mul(x, a)"),
    ("HardSwish", 14, f"{RELU6} c = Mul(x, b) y = Div(c, six)"),
    ("HardSwish", 14, f"{RELU6} c = Div(b, six) y = Mul(c, x)"),
]


@pytest.mark.parametrize(("op", "opset", "body"), [case for case in ACTIVATIONS if case[1] <= NEWEST])
def test_an_activation_fuses_from_its_opset_on(op, opset, body):
    assert left(formula(body, opset)) == op
    assert left(formula(body, opset, "float16"), tolerance=1e-2) == op
    assert op not in left(formula(body, opset - 1))


def test_a_hard_sigmoid_alone_and_as_a_gate():
    assert left(formula(f"{RELU6} y = Div(b, six)", 13)) == "HardSigmoid"
    assert left(formula(f"{RELU6} c = Mul(z, b) y = Div(c, six)", 14)) == "HardSigmoid Mul"


@pytest.mark.parametrize(
    ("body", "options"),
    [
        (GELU, {"root": 1.41}),
        (GELU, {"half": 0.51}),
        (GELU, {"one": 1.5}),
        (GELU, {"half": [[[[0.5]]]], "result": "1,n,3,4"}),
        (GELU.replace("Mul(x, c)", "Mul(z, c)"), {}),
        (GELU.replace("Div(x, root)", "Div(root, x)"), {}),
        (ACTIVATIONS[3][2], {"cubic": 0.045}),
        (ACTIVATIONS[3][2], {"dtype": "double"}),
        ("a = Sigmoid(z) y = Mul(a, x)", {}),
        ("a = Add(x, one) b = Sigmoid(a) y = Mul(b, x)", {}),
        ("a = Softplus(z) b = Tanh(a) y = Mul(x, b)", {}),
        ("a = HardSigmoid(x) y = Mul(x, a)", {}),
        (f"{RELU6} y = Div(b, three)", {}),
        (f"{RELU6} y = Div(b, six)", {"dtype": "double"}),
    ],
)
def test_what_only_resembles_an_activation_stays(body, options):
    assert stays(formula(body, NEWEST, **options))


def normalization(
    axes="[-1]", centred=True, square="Pow(d, two)", divide="r = Sqrt(e) n = Div(d, r)", end="y = Sin(n)"
):
    mean = "ReduceMean({}, axes)" if axes is None else f"ReduceMean<axes={axes}>({{}})"
    start = f"m = {mean.format('x')} d = Sub(x, m)" if centred else "d = Cos(x)"
    start = start if axes else f"axes = Constant<value_ints=[-1]>() {start}"
    return f"{start} s = {square} v = {mean.format('s')} e = Add(v, epsilon) {divide} {end}"


SCALED = "w = Mul(scale, n) y = Add(w, bias)"


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"end": SCALED}, "LayerNormalization"),
        ({"end": SCALED, "square": "Mul(d, d)", "axes": "[2]"}, "LayerNormalization"),
        ({"end": SCALED, "divide": "r = Sqrt(e) i = Reciprocal(r) n = Mul(i, d)"}, "LayerNormalization"),
        ({"end": SCALED, "divide": "i = Pow(e, minus_half) n = Mul(d, i)"}, "LayerNormalization"),
        ({"end": "y = Mul(n, scale)"}, "LayerNormalization"),
        ({"end": "y = Add(n, bias)"}, "LayerNormalization"),
        ({}, "LayerNormalization Sin"),
        ({"end": "y = Mul(n, z)"}, "LayerNormalization Mul"),
        ({"end": SCALED, "axes": "[1,2]"}, "LayerNormalization Mul Add"),
    ],
)
def test_a_layer_normalization(options, expected):
    assert left(formula(normalization(**options), 17)) == expected
    assert left(formula(normalization(**options), 17, "float16"), tolerance=2e-2) == expected


@pytest.mark.parametrize("opset", sorted({21, min(NEWEST, 23)}))
@pytest.mark.parametrize("centred", [True, False])
def test_normalizations_with_their_axes_as_operands(opset, centred):
    body = normalization(None, centred, divide="r = Sqrt(e) i = Div(one, r) n = Mul(d, i)", end="y = Mul(n, scale)")
    for proto in (formula(body, opset), formula(body, opset, "float16")):
        found = left(proto, tolerance=2e-2)
        assert found == "LayerNormalization" if centred else (found == "Cos RMSNormalization") == (opset == 23)


@pytest.mark.parametrize(
    ("body", "options"),
    [
        (normalization(), {"opset": 16}),
        (normalization(), {"dtype": "double"}),
        (normalization(), {"epsilon": abs(noise(4))}),
        (normalization(axes="[1]"), {}),
        (normalization(square="Pow(x, two)"), {}),
        (normalization(divide="r = Sqrt(e) n = Mul(d, r)"), {}),
        (normalization(end="y = Add(n, v)"), {}),
        (normalization().replace("[-1]", "[1]", 1), {}),
        (normalization().replace("Sub(x, m)", "Sub(m, x)"), {}),
    ],
)
def test_what_only_resembles_a_normalization_stays(body, options):
    assert stays(formula(body, **{"opset": 17} | options))


def test_a_fused_node_stays_in_its_module():
    proto = formula(f"{normalization(end='w = Mul(n, scale) k = Add(w, bias)')} y = Sin(k)", 17)
    for at, node in enumerate(proto.graph.node):
        node.name = f"/block/{'act' if node.op_type == 'Sin' else 'norm'}/{node.op_type}_{at}"
    assert list(simplified(proto).sources()["module"]) == ["block.norm", "block.act"]


def test_a_normalization_that_takes_a_bias_stays_in_its_module():
    proto = formula("n = LayerNormalization(x, scale) y = Add(n, bias)", 17)
    proto.graph.node[0].name, proto.graph.node[1].name = "/block/norm/LayerNormalization", "/block/Add"
    assert list(simplified(proto).sources()["module"]) == ["block.norm"]


def test_a_normalization_gets_vectors_for_parameters():
    """With any others, older onnxruntimes fail where the normalization follows an Add."""
    proto = formula(normalization(end=SCALED), 17, scale=noise(1, 1, 4), bias=noise(1, 4))
    simple = simplified(proto).to_onnx().graph
    assert [node.op_type for node in simple.node] == ["LayerNormalization"]
    assert [list(tensor.dims) for tensor in simple.initializer] == [[4], [4]]


def test_a_bias_does_not_join_a_scale_that_is_broadcast():
    assert stays(formula("n = LayerNormalization(x, z) y = Add(n, bias)", 17))
