import errno
import os
import signal
import tempfile

import numpy as np
import pytest

import graphkit as gk
from graphkit.repairs.weights import non_finite
from graphkit.runtime import staging
from graphkit.runtime.process import isolated
from graphkit.verification.runtime_check import try_in_runtime
from tests.repairs.helpers import analysis_of, parse, runtime_refuses


def tried(text, opset=17):
    """As if no check had found anything."""
    return try_in_runtime(analysis_of(parse(text, opset)), [])


def test_a_healthy_model_adds_nothing():
    assert tried("g (float[N,3] x) => (float[N,3] y) { y = Relu(x) }") == []


def test_a_refusal_at_load_is_shown_at_its_node_though_it_has_no_name():
    (found,) = tried("g (float[2] x) => (y) { a = Relu(x)  b = Relu<slope = 1.0>(a)  y = Relu(b) }")
    assert (found.code, found.severity, found.nodes) == ("runtime-refusal", "error", ("b",))
    assert "slope" in found.message
    assert "<node" not in found.message


def test_a_failure_on_the_first_run_is_shown_at_the_innermost_node():
    (found,) = tried("""g (float[3] x) => (y) <bool yes = {1}, int64 far = {5000}> {
        y = If(yes) <then_branch = t () => (a) { [pick] a = Gather(x, far) }, else_branch = e () => (b) { b = Neg(x) }>
    }""")
    assert (found.severity, found.nodes) == ("error", ("pick",))


def test_a_failure_that_the_seeded_numbers_may_cause_is_a_warning():
    (found,) = tried("g (float[3] x, int64[2] i) => (y) <int64 k = {50}> { j = Add(i, k)  y = Gather(x, j) }")
    assert (found.severity, found.nodes) == ("warning", ("y",))


def test_a_model_that_needs_large_inputs_is_given_them():
    body = "y = MaxPool<kernel_shape = [20], strides = [20]>(x)  i = Constant<value = int64 {2}>()"
    assert tried(f"g (float[1,1,W] x) => (z) {{ {body}  z = Gather<axis = 2>(y, i) }}") == []


def test_a_model_that_cannot_be_fed_is_only_loaded():
    (found,) = tried("g (float[100000,100000] x) => (y) { y = Relu(x) }")
    assert (found.code, found.severity) == ("runtime-not-tried", "note")


def test_a_failure_only_with_optimisations_says_so():
    """The runtime fuses a Relu into the Clip after it, but cannot read a float64 bound when it does."""
    text = "g (double[2] x) => (y) <double low = {0}, double high = {6}> { a = Relu(x)  [last] y = Clip(a, low, high) }"
    if not runtime_refuses(parse(text)):
        pytest.skip("this onnxruntime fuses them correctly")
    (found,) = tried(text)
    assert (found.code, found.nodes) == ("runtime-optimisation", ("last",))
    assert "only with its graph optimisations on" in found.message


def test_the_checks_explain_every_refusal_in_the_corpus(corpus):
    for path in sorted([*corpus.glob("repair/*/model.onnx"), *corpus.glob("legacy/*/model.onnx")]):
        assert not [found for found in gk.load(path).diagnose(runtime=True) if found.code.startswith("runtime")], path


def checked(text, **options):
    return [
        found for found in gk.load(parse(text)).diagnose(runtime=True, **options) if found.code.startswith("runtime")
    ]


LOOKUP = "g (float[3] x, int64[N] i) => (y) <int64 k = {50}> { j = Add(i, k)  y = Gather(x, j) }"
PAIRS = "g (float[B,N] x) => (y) <int64[3] s = {0, -1, 2}> { y = Reshape(x, s) }"


@pytest.mark.parametrize(
    "text",
    [
        # An index that comes from floats.
        "g (float[3] x, float[2] f) => (y) <float k = {90}> { a = Add(f, k)  i = Cast<to = 7>(a)  y = Gather(x, i) }",
        # A length that inference cannot work out.
        """g (float[N] x) => (y) <int64 far = {5000}, int64[1] zero = {0}> {
            u = Unsqueeze(x, zero)  v = Squeeze(u)  s = Shape(v)  f = Cast<to = 1>(s)  r = Sqrt(f)  n = Cast<to = 7>(r)
            c = ConstantOfShape(n)  y = Gather(c, far) }""",
        # A size that depends on the data.
        """g (float[4] x) => (y) <float k = {99}, int64 zero = {0}> {
            big = Greater(x, k)  kept = Compress(x, big)  y = Gather(kept, zero) }""",
        # A text that has to be a number.
        "g (string[40] x) => (y) { y = Cast<to = 1>(x) }",
        # A branch that rejects the data on purpose.
        """g (float[1] x) => (y) <float k = {99}, float far = {25}> { ok = Greater(x, k)  y = If(ok) <
            then_branch = t () => (a) { a = Neg(x) },
            else_branch = e () => (b) { r = Log(far)  n = Cast<to = 7>(r)  b = Gather(x, n) }> }""",
    ],
)
def test_what_other_inputs_would_cure_is_no_error(text):
    assert [found.severity for found in checked(text)] == ["warning"]


def test_a_kernel_that_refuses_every_size_is_an_error():
    text = 'g (float[N,2,2,2,2] x) => (y) <float[5] s = {1, 1, 2, 2, 2}> { y = Resize<mode = "cubic">(x, "", s) }'
    assert [found.severity for found in tried(text)] == ["error"]


def test_quantised_data_is_no_excuse():
    text = "g (uint8[2,2] a, uint8[2,2] b, uint8[2] zero) => (y) { y = MatMulInteger(a, b, zero) }"
    assert [found.severity for found in tried(text)] == ["error"]


def test_the_users_inputs_settle_it():
    x = np.ones(3, np.float32)
    good, bad = {"x": x, "i": [-50]}, {"x": x, "i": [0]}
    assert checked(LOOKUP, inputs=good) == checked(LOOKUP, inputs={"i": [-49]}) == []
    for inputs in (bad, [good, bad], {"i": [0]}):
        (found,) = checked(LOOKUP, inputs=inputs)
        assert (found.severity, found.nodes) == ("error", ("y",))
        assert "the inputs given" in found.message
    assert [found.severity for found in checked(LOOKUP, inputs={"x": x})] == ["warning"]


def test_the_users_sizes_settle_it():
    assert checked(PAIRS) == checked(PAIRS, sizes={"N": 4}) == []
    assert [found.severity for found in checked(PAIRS, sizes={"N": 5})] == ["error"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"inputs": {}}, "runtime=True"),
        ({"sizes": {"N": 2}}, "runtime=True"),
        ({"runtime": True, "sizes": {"M": 2}}, "no input has a size called 'M'"),
        ({"runtime": True, "sizes": [2]}, "takes a dict"),
        ({"runtime": True, "inputs": {"z": [1]}}, "no input 'z'"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(gk.GraphkitError, match=message):
        gk.load(parse(PAIRS)).diagnose(**options)


def test_an_output_of_nothing_but_nan_is_a_warning():
    (found,) = checked("g (float[N] x) => (z, y) { z = Neg(x)  d = Sub(x, x)  y = Div(d, d) }")
    assert (found.code, found.severity, found.values) == ("runtime-nan", "warning", ("y",))


def test_nan_from_a_weight_that_a_plain_diagnosis_leaves_unread_is_reported_once(monkeypatch):
    within_budget = non_finite._within_budget
    monkeypatch.setattr(non_finite, "_within_budget", lambda analysis: within_budget(analysis)[::-1])
    model = gk.load(parse("g (float[2] x, float[2] w) => (float[2] y) { y = Add(x, w) }"))
    model = model.with_weights({"w": np.full(2, np.nan, np.float32)})
    assert [found.code for found in model.diagnose()] == ["weights-not-scanned"]
    assert [found.code for found in model.diagnose(runtime=True)] == ["non-finite-weight"]


def test_nan_that_only_negative_numbers_cause_is_no_finding():
    assert checked("g (float[N,40] x) => (y) { r = Log(x)  y = ReduceSum(r) }") == []


HEALTHY = "g (float[N] x) => (y) { y = Neg(x) }"


def test_a_missing_temporary_folder_is_no_fault_of_the_model(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "gone"))
    assert [(found.code, found.severity) for found in checked(HEALTHY)] == [("runtime-not-tried", "note")]
    assert gk.verify(parse(HEALTHY), parse(HEALTHY)).status == "not compared"


def test_a_full_temporary_folder_is_no_fault_of_the_model(monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", full)
    (found,) = checked(HEALTHY)
    assert (found.code, found.severity) == ("runtime-not-tried", "note")
    assert "temporary copy" in found.message


def test_a_shortage_of_memory_is_no_fault_of_the_model():
    """No machine has the four petabytes."""
    text = """g (float[1] x) => (y) <float[1] k = {1e15}> {
        e = Sqrt(k)  f = Mul(e, e)  n = Cast<to = 7>(f)  c = Expand(x, n)  y = ReduceSum(c) }"""
    assert [(found.code, found.severity) for found in tried(text)] == [("runtime-not-tried", "note")]


@pytest.mark.parametrize(("name", "severity"), [("SIGTERM", "note"), ("SIGABRT", "note"), ("SIGSEGV", "error")])
def test_a_killed_worker_is_no_fault_of_the_model_but_a_crash_on_loading_is(name, severity, monkeypatch):
    def ended(*arguments, timeout):
        return isolated(signal.raise_signal, getattr(signal, name), timeout=timeout)

    monkeypatch.setattr(staging, "isolated", ended)
    assert [found.severity for found in checked(HEALTHY)] == [severity]
