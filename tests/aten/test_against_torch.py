"""PyTorch's recorded prints and results are the reference for what a program computes, at each size that it takes."""

import numpy as np
import pytest

import graphkit as gk
from tests.aten.cases import all_cases, bodies, key, recorded, recording
from tests.jit.cases import input_names
from tests.jit.helpers import assert_same, run


def each(*groups):
    return pytest.mark.parametrize(("group", "body"), [(group, body) for group in groups for body in bodies(group)])


def models(group, body):
    """As exported, and after run_decompositions()."""
    entry = recorded(group, body)
    if group == "traces":
        return [gk.load(entry["prints"]["fx"], inputs=dict(zip(input_names(body), entry["inputs"][0], strict=True)))]
    return [gk.load(text, weights=entry["weights"][form] or None) for form, text in entry["prints"].items()]


def runs(model, group, body):
    entry, lowered = recorded(group, body), model.lower()
    return [(run(lowered, inputs), outputs) for inputs, outputs in zip(entry["inputs"], entry["outputs"], strict=True)]


def warnings_of(model):
    return [(finding.code, finding.message) for finding in model.diagnose() if finding.severity != "note"]


def test_the_recording_is_in_step_with_the_cases():
    assert set(recording()) == {key(*case) for case in all_cases()}, "record again; see record_exports.py"


@each("expressions", "corners", "writes", "operators", "detection", "branches", "traces", "compiled")
def test_results_are_pytorchs(group, body):
    for model in models(group, body):
        assert [code for code, _ in warnings_of(model)] == ["training-mode"] * ("training=True" in body)
        for found, expected in runs(model, group, body):
            assert_same(found, expected)


@each("autocasts")
def test_autocast_keeps_its_dtypes(group, body):
    for model in models(group, body):
        assert not warnings_of(model)
        for found, expected in runs(model, group, body):
            assert [array.dtype for array in found] == [array.dtype for array in expected]
            for pair in zip(found, expected, strict=True):
                np.testing.assert_allclose(*pair, rtol=2e-2, atol=1e-2)


@each("updates")
def test_a_write_to_an_input_is_said_to_be_left_out(group, body):
    for model in models(group, body):
        assert [(found.code, found.values[0]) for found in model.diagnose()] == [("dropped-update", "x")]
        for found, expected in runs(model, group, body):
            assert_same(found, expected)


@each("refused_writes")
def test_a_write_that_may_reach_an_alias_is_right_or_refused(group, body):
    *others, functional = models(group, body)
    convertible = [model for model in others if "through an alias" not in str(warnings_of(model))]
    for model in [*convertible, functional]:
        for found, expected in runs(model, group, body):
            assert_same(found, expected)
