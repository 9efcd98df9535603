"""A batch that only the second model takes is compared with the first model's result for each sample."""

import numpy as np
import pytest

import graphkit as gk
from tests.repairs.helpers import parse

APART, MIXING = "y = Softmax<axis = 1>(x)", "m = ReduceMean(x)  y = Sub(x, m)"
X = np.random.default_rng(0).standard_normal((5, 4), np.float32)


def at(batch, body):
    return parse(f"g (float[{batch},4] x) => (float[{batch},4] y) {{ {body} }}")


@pytest.mark.parametrize(("body", "status"), [(APART, "same"), (MIXING, "different")])
@pytest.mark.parametrize(("batch", "options"), [(5, {}), ("batch", {"sizes": {"batch": 5}}), ("batch", {"inputs": X})])
def test_the_batch_that_is_asked_for_is_run(body, status, batch, options):
    result = gk.verify(at(1, body), at(batch, body), **options)
    assert (result.status, result.inputs["x"].shape) == (status, (5, 4)), result.reason


@pytest.mark.parametrize("batch", [1, 3, 6])
def test_a_first_model_that_takes_several_samples(batch):
    assert gk.verify(at(4, APART), at(batch, APART)).status == "same"
    assert gk.verify(at(4, APART), at(batch, "y = Sigmoid(x)")).status != "same"


def test_a_second_model_that_fails_at_its_batch():
    body = "s = Constant<value = int64[2] {1, 4}>()  y = Reshape(x, s)"
    assert gk.verify(at(1, body), at(3, body)).status == "different"


@pytest.mark.parametrize(("body", "is_checked"), [("y = Sin(x)", True), (APART, False)])
def test_a_freed_length_is_held_against_the_padded_input(body, is_checked):
    first, second = (parse(f"g (float[1,{n}] x) => (float[1,{n}] y) {{ {body} }}") for n in (8, "length"))
    assert ("padded" in gk.verify(first, second).reason) == is_checked


def test_a_size_of_one_that_only_broadcasts_does_not_speak_against_freeing_it():
    text = """<ir_version: 9, opset_import: ["": 18]> g (float[1,T,2] x) => (y) <float[5,2] positions = {%s}> {
        y = Add(x, positions) }"""
    made_for_five, other = (gk.load(text % ",".join(map(str, range(start, start + 10)))) for start in (0, 1))
    result = gk.verify(made_for_five, made_for_five.fix())
    assert (result.status, "differ at T = 1" in result.reason) == ("same", True), result.reason
    assert gk.verify(made_for_five, made_for_five.fix(), sizes={"T": 1}).status == "different"
    assert gk.verify(made_for_five, other.fix()).status == "different"
