"""The checks for misstated nodes read attributes and operands that may be anything. A crash raises under the tests."""

import random

import onnx
import pytest

from graphkit.repairs import fix
from graphkit.rewrite.opsets.conversion import OpsetError
from tests.repairs.helpers import analysis_of, applied
from tests.repairs.versions.test_misstated_arguments import TWINS, model_of

OTHERS = [
    (17, "y = LayerNormalization<axis=1>(x, channels, channels)"),
    (12, "y = LayerNormalization(x, channels)"),
    (13, "y = MeanVarianceNormalization<axes=[1]>(x)"),
    (14, "y = Reshape<allowzero=1>(x, size)"),
    (10, "y = Resize(x, odd)"),
    (13, "a = Erfc(x) b = FloorDiv(a, x) y = BatchMatMul<adj_x=1>(a, b)"),
    (13, "a = QuickGelu(x) y = Attention<num_heads=2>(a, w)"),
    (15, "a = NonZero(x) s = Shape(a) r = Constant<value_ints=[-1]>() t = Concat<axis=0>(s, r) y = Reshape(a, t)"),
    (13, "f = Constant<value=float {-inf}>() y = Mul(x, f)"),
]
VALUES = [0, -1, 99, 1.5, "x", [0], [-9, 9], [0.5], ["x"]]


def damage(model, rng):
    node = rng.choice(model.graph.node)
    names = ["", "x", "nowhere", *node.output, *(tensor.name for tensor in model.graph.initializer)]
    match rng.randrange(5):
        case 0 | 1 if node.attribute:
            attribute = rng.choice(node.attribute)
            attribute.CopyFrom(onnx.helper.make_attribute(attribute.name, rng.choice(VALUES)))
        case 2 if node.input:
            node.input.pop()
        case 3 if node.output:
            node.output.pop()
        case _ if node.input:
            node.input[rng.randrange(len(node.input))] = rng.choice(names)


@pytest.mark.parametrize("seed", range(4))
def test_a_damaged_node_is_reported_or_refused(seed):
    rng = random.Random(seed)
    for opset, body in [*(twin[:2] for twin in TWINS), *OTHERS]:
        model = model_of(opset, body)
        damage(model, rng)
        assert [port.name for port in fix(analysis_of(model)).analysis.document.graph.outputs] == ["y"]
        try:
            applied(model, "set_opset", version=rng.choice([8, 13, 21]))
        except OpsetError as error:
            assert error.reasons
