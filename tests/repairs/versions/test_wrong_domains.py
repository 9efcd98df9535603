import math

import numpy as np
import pytest

import graphkit as gk
from tests.repairs.helpers import assert_gives, codes, parse, repaired, runtime_refuses
from tests.repairs.versions.helpers import seeded

X = np.float32([-7.5, -2, -0.4, 0, 0.5, 2.5, 9])


def with_domains(body, opset=17):
    imports = f'"": {opset}, "com.microsoft": 1, "ai.onnx.converters.tensorflow": 1, "mine": 1'
    return parse(f"<ir_version: 8, opset_import: [{imports}]> g (float[1,7] x) => (float[1,7] y) {{ y = {body} }}")


TANH_GELU = X / 2 * (1 + np.tanh(math.sqrt(2 / math.pi) * (X + 0.044715 * X**3)))


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("QuickGelu<alpha=1.5>(x)", X / (1 + np.exp(-1.5 * X))),
        ("FastGelu(x)", TANH_GELU),
        ("Scaler<offset=[1.0], scale=[2.0]>(x)", (X - 1) * 2),
        ("com.microsoft.Relu(x)", X.clip(0)),
        ("com.microsoft.Mish(x)", X * np.tanh(np.logaddexp(0, X))),
        ('com.microsoft.Gelu<approximate="tanh">(x)', TANH_GELU),
        ("ai.onnx.ml.Abs(x)", abs(X)),
        ("ai.onnx.converters.tensorflow.Square(x)", X * X),
    ],
)
def test_a_node_moves_to_the_domain_of_its_operator(body, expected):
    model = with_domains(body)
    assert runtime_refuses(model)
    assert "wrong-domain" in codes(model)
    assert_gives(repaired(model), {"x": X[None]}, expected[None])
    assert gk.verify(model, repaired(model)).status != "different"


@pytest.mark.parametrize("body", ["mine.Relu(x)", "QuickGelu<beta=1.5>(x)", "com.microsoft.Gelu(x)", "BiasAdd(x, x)"])
def test_a_name_alone_moves_nothing(body):
    assert "wrong-domain" not in codes(with_domains(body))


def test_a_call_moves_to_the_domain_of_the_models_function():
    model = parse("""<ir_version: 8, opset_import: ["": 17, "local": 1]>
        g (float[7] x) => (float[7] y) { y = Twice(x) }
        <domain: "local", opset_import: ["": 17]> Twice (a) => (b) { b = Add(a, a) }""")
    assert_gives(repaired(model), {"x": X}, 2 * X)


def test_the_runtimes_attention_is_told_from_onnxs():
    text = "g (float[1,3,4] x, float[4,12] w, float[12] b) => (float[1,3,4] y) { y = Attention<num_heads=2>(x, w, b) }"
    feeds = {"x": seeded(1, 3, 4), "w": seeded(4, 12), "b": seeded(12)}
    q, k, v = (feeds["x"] @ feeds["w"] + feeds["b"]).reshape(3, 3, 2, 2).transpose(1, 2, 0, 3)
    scores = np.exp(q @ k.swapaxes(1, 2) / math.sqrt(2))
    expected = (scores / scores.sum(-1, keepdims=True) @ v).swapaxes(0, 1).reshape(1, 3, 4)
    model = parse(text)
    assert codes(model) == ["wrong-domain"]
    assert_gives(repaired(model), feeds, expected, rtol=1e-3)


def test_the_runtimes_attention_without_its_heads_is_not_taken_for_onnxs():
    model = parse("""<ir_version: 8, opset_import: ["": 23, "com.microsoft": 1]>
        g (float[1,3,4] x, float[4,12] w, float[12] b) => (float[1,3,4] y) { y = com.microsoft.Attention(x, w, b) }""")
    assert [code for code in codes(model) if code != "opset-too-new"] == ["missing-attribute"]
