"""Every argument is converted, known to have no effect, or refused."""

import numpy as np
import pytest

import graphkit as gk
from tests.netdef.helpers import evaluate, load_for, run, types
from tests.netdef.later_cases import CASES
from tests.netdef.nets import net, op
from tests.netdef.test_against_caffe2 import recorded

X = np.ones((2, 3), np.float32)


@pytest.mark.parametrize("name", CASES)
def test_against_a_later_caffe2(name):
    text, inputs = CASES[name]
    for got, want in zip(evaluate(text, **inputs), recorded(name, "later_"), strict=True):
        np.testing.assert_allclose(got, want, rtol=1e-4, atol=1e-6, strict=True)


def test_an_unknown_argument_is_refused_until_the_user_removes_it():
    model = load_for(net(op("Relu", "x", "y", leak=0.5), outputs="y"), x=X)
    (found,) = model.diagnose()
    assert (found.severity, found.nodes) == ("error", ("y",))
    assert types(model)["y"] == ("float32", (2, 3))
    with pytest.raises(gk.GraphkitError, match="'leak'"):
        model.to_onnx()
    np.testing.assert_array_equal(run(model.set_attribute("y", "leak", None), x=X)[0], X)


def test_an_unknown_argument_of_a_weight_is_refused():
    init_net = net(op("ConstantFill", "", "w", shape=[3], value=2.0, noise=0.5))
    with pytest.raises(gk.GraphkitError, match="'noise'"):
        evaluate(net(op("Mul", "x w", "y"), outputs="y"), init_net, x=X)
