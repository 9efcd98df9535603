import pytest

import graphkit as gk
from graphkit.passes.trial import try_in_runtime
from tests.passes.helpers import analysis_of, parse, runtime_refuses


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
