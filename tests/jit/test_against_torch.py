"""PyTorch's recorded IR and results are the reference for what an operator computes, and for how a graph is printed."""

import re

import numpy as np
import pytest

import graphkit as gk
from tests.jit import fake_torch
from tests.jit.cases import all_cases, cases, recorded, recording
from tests.jit.helpers import assert_same, run


def each(group):
    return pytest.mark.parametrize(("body", "form"), cases(group))


def load(entry, form):
    """A trace is loaded as a live object, and a script as pasted TorchScript IR."""
    if "ports" not in entry:
        return gk.load(fake_torch.rebuild(entry), inputs=entry["declare"])
    types = {}
    for port, array in zip(entry["ports"], entry["inputs"][0], strict=True):
        sizes = [f"size{size}" if form == "symbolic" else str(size) for size in array.shape[:1]]
        types[port] = f"{array.dtype}[{','.join([*sizes, *map(str, array.shape[1:])])}]"
    return gk.load(entry["print"], inputs=types)


def check(model, entry):
    assert not [finding.message for finding in model.diagnose() if finding.severity != "note"]
    for inputs, outputs in zip(entry["inputs"], entry["outputs"], strict=True):
        assert_same(run(model, inputs), outputs)


def test_the_recording_is_in_step_with_the_cases():
    assert set(recording()) == set(all_cases()), "record again; see record_torch.py"


def test_the_recording_holds_no_absolute_path():
    assert not [path for entry in recording().values() for path in re.findall(r'[ "](?:/[\w.-]+)+\.py', entry["print"])]


@pytest.mark.parametrize(
    ("group", "body", "form"),
    [(group, *case) for group in ("expressions", "writes", "scripts") for case in cases(group)],
)
def test_functions(group, body, form):
    entry = recorded(group, body, form)
    check(load(entry, form), entry)


@each("corners")
def test_corners(body, form):
    entry = recorded("corners", body, form)
    model = load(entry, "scripted")
    if form == "symbolic":
        arrays = zip(entry["ports"], entry["inputs"][0], strict=True)
        sizes = {port: (array.dtype, ",".join(f"size{size}" for size in array.shape)) for port, array in arrays}
        model = model.with_inputs({port: f"{dtype}[{names}]" for port, (dtype, names) in sizes.items()})
    check(model, entry)


@each("inexact")
def test_what_cannot_be_exact_says_so(body, form):
    entry = recorded("inexact", body, form)
    model = load(entry, form)
    assert {finding.code for finding in model.diagnose() if finding.severity != "note"} == {"inexact-conversion"}
    for found, expected in zip(run(model, entry["inputs"][0]), entry["outputs"][0], strict=True):
        assert found.dtype == expected.dtype
        np.testing.assert_allclose(found.astype(float), expected, atol=1 if found.dtype == "uint8" else 1e-5)


@each("random")
def test_random_numbers_have_pytorchs_distribution(body, form):
    entry = recorded("random", body, form)
    for found, expected in zip(run(load(entry, form), entry["inputs"][0]), entry["outputs"][0], strict=True):
        assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
        # Ten standard errors, since onnxruntime draws anew each time.
        np.testing.assert_allclose(
            [found.mean(), found.std()], [expected.mean(), expected.std()], atol=expected.std() / 6
        )


@each("refused_writes")
def test_a_write_that_may_reach_an_alias_is_refused(body, form):
    with pytest.raises(gk.GraphkitError, match="through an alias"):
        load(recorded("refused_writes", body, form), form).to_onnx()


@each("refused_forms")
def test_an_out_tensor_is_refused(body, form):
    with pytest.raises(gk.GraphkitError, match="`out=` cannot be converted"):
        load(recorded("refused_forms", body, form), form).to_onnx()


@each("modules")
def test_live_modules_bring_their_weights(body, form):
    entry = recorded("modules", body, form)
    model = load(entry, form)
    check(model, entry)
    assert form == "frozen" or {tensor.name for tensor in model.to_onnx().graph.initializer} <= set(entry["state"])


@pytest.mark.parametrize("body", [body for body, form in cases("modules") if form == "traced"])
def test_a_pasted_module_takes_its_state_dict(body):
    entry = recorded("modules", body, "traced")
    assert_same(run(gk.load(entry["print"], weights=entry["state"]), entry["inputs"][0]), entry["outputs"][0])


def test_an_uncompiled_module_is_told_how_to_get_a_graph():
    with pytest.raises(gk.GraphkitError, match=r"torch\.jit\.trace"):
        gk.load(fake_torch.Module())


@each("exports")
def test_the_exporters_ir_runs(body, form):
    entry = recorded("exports", body, form)
    model, arrays = gk.load(entry["print"]).fix(), {"my input": entry["inputs"][0][0], **entry["state"]}
    assert_same(run(model, {port.name: arrays[port.name] for port in model.to_onnx().graph.input}), entry["outputs"][0])


@each("constants")
def test_small_tensors_read_back_as_printed(body, form):
    entry = recorded("constants", body, form)
    (found,), ((array,),) = run(gk.load(entry["print"]), []), entry["outputs"]
    assert (found.dtype, found.shape) == (array.dtype, array.shape)
    np.testing.assert_allclose(found, array, rtol=1e-3)
    np.testing.assert_array_equal(run(load(entry, form), [])[0], array)
