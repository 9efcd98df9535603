from types import SimpleNamespace

import numpy as np
import onnxruntime
import pytest

import graphkit as gk
from graphkit import extend
from graphkit.formats import load_document
from graphkit.runtime import backends, providers
from graphkit.runtime.backends import runtime_named
from graphkit.runtime.staging import staged
from tests.repairs.helpers import parse

MODEL = parse("g (float[2,2] x) => (float[2,2] y) <float[2,2] w = {1,2,3,4}> { a = MatMul(x, w)  y = Relu(a) }")
ABSENT = "VitisAIExecutionProvider"
USES = {
    "verify": lambda runtime: gk.verify(MODEL, MODEL, runtime=("onnxruntime", runtime)),
    "run": lambda runtime: gk.load(MODEL).run(runtime=runtime),
    "profile": lambda runtime: gk.load(MODEL).profile(runtime=runtime),
    "diagnose": lambda runtime: gk.load(MODEL).diagnose(runtime=runtime),
}


@pytest.fixture
def listed_but_broken(monkeypatch):
    """As a GPU build without its libraries: the provider is listed, and a session quietly goes without it."""
    real = onnxruntime.InferenceSession
    monkeypatch.setattr(providers, "installed", lambda: [ABSENT, "CPUExecutionProvider"])
    monkeypatch.setattr(onnxruntime, "InferenceSession", lambda *given, **_: real(*given, ["CPUExecutionProvider"]))
    monkeypatch.setattr(backends, "isolated", lambda function, **_: function())


@pytest.mark.parametrize(
    ("given", "name"),
    [
        ("CPUExecutionProvider", "onnxruntime"),
        ("cpu:ALL", "onnxruntime:all"),
        ("OnnxRuntime:ORT_ENABLE_BASIC", "onnxruntime:basic"),
        ("onnxruntime:off", "onnxruntime:none"),
        ("openvino:cpu", "openvino"),
    ],
)
def test_each_spelling_leads_to_one_name_that_resolves_again(given, name):
    assert runtime_named(given).name == runtime_named(name).name == name


@pytest.mark.parametrize("name", ["onnxruntime:most", "onnxruntime:", "reference:all", "", 3])
def test_a_name_that_means_nothing_is_an_error(name):
    with pytest.raises(gk.GraphkitError, match=r"level|runtime"):
        runtime_named(name)


@pytest.mark.parametrize("use", USES)
@pytest.mark.parametrize("name", [ABSENT, "vitisai:all", "UnheardOfExecutionProvider"])
def test_an_absent_provider_is_an_error_that_lists_the_others(use, name):
    with pytest.raises(gk.GraphkitError, match=r"ExecutionProvider is not available.*CPUExecutionProvider"):
        USES[use](name)


@pytest.mark.parametrize("use", USES)
def test_a_provider_that_does_not_start_is_an_error(use, listed_but_broken):
    with pytest.raises(gk.GraphkitError, match=r"does not start.*CPUExecutionProvider"):
        USES[use]("vitisai")


def test_a_provider_that_drops_out_for_one_model_gives_no_results(listed_but_broken):
    with staged(load_document(MODEL), backends.onnxruntime.variant(None, ABSENT)) as model:
        (failure,) = model.run_here([{"x": np.ones((2, 2), np.float32)}])
    assert (failure.stage, "did not start" in failure.message) == ("limit", True)


@pytest.mark.parametrize(("taken", "words"), [(2, ""), (1, "leaves 1 of the nodes"), (0, "takes none")])
def test_what_a_provider_leaves_to_the_cpu_is_told(taken, words):
    node = SimpleNamespace(name="n", op_type="Det")
    parts = [SimpleNamespace(ep_name="GPU" if at < taken else "CPU", get_nodes=lambda: [node]) for at in range(2)]
    told = providers.left_to_the_cpu(SimpleNamespace(get_provider_graph_assignment_info=lambda: parts), "GPU")
    assert words in told and bool(told) == bool(words)


def test_a_level_decides_what_is_fused():
    model = gk.load(
        parse("g (float[2,2] x) => (float[2,2] y) <float[2,2] w = {1,2,3,4}> { a = Gemm(x, w) y = Relu(a) }")
    )
    kernels = [set(model.profile(runtime=f"onnxruntime:{level}")["kernel"]) for level in ("basic", "extended")]
    assert kernels == [{"Gemm", "Relu"}, {"FusedGemm"}]


def test_a_function_from_a_cell_is_a_runtime_and_sees_its_globals_as_they_are_now():
    cell = {"__name__": "__main__", "extend": extend, "np": np}
    exec("@extend.runtime('Cell')\ndef load(path):\n    return lambda feeds: {'y': np.full((2, 2), number, 'f')}", cell)
    for number in (1, 2):
        cell["number"] = number
        wanted = np.full((2, 2), 2, np.float32)
        result = gk.verify(MODEL, MODEL, inputs=[wanted], expected=[wanted], runtime="cell")
        assert (result.status == "same", result.reason.startswith("In Cell")) == (number == 2, True)
    table = gk.load(MODEL).profile(runtime="cell")
    assert table["seconds"].isna().sum() == 2 and "only whole runs" in table.attrs["caveats"][0]


def test_a_users_mistakes_are_named():
    for name in ("cuda", "OpenVINO", "a:b", ""):
        with pytest.raises(gk.GraphkitError, match="name"):
            extend.runtime(name)
    extend.runtime("short")(lambda path: lambda feeds: [])
    assert "it gave 0 outputs, and the model has 1" in USES["verify"]("short").reason
    held = (number for number in range(3))
    extend.runtime("stuck")(lambda path: held)
    with pytest.raises(gk.GraphkitError, match="cannot be sent to the worker"):
        USES["run"]("stuck")


def test_a_provider_that_takes_no_node_is_not_vouched_for():
    # Whether the build has a provider that takes nothing, and tells so, depends on its release.
    is_told = hasattr(onnxruntime.InferenceSession, "get_provider_graph_assignment_info")
    model, x = gk.load(MODEL), np.ones((2, 2), np.float32)
    for name in {"AzureExecutionProvider"}.intersection(providers.installed() if is_told else ()):
        for options in ({}, {"inputs": [x], "expected": model.run([x]).outputs}):
            for runtime in (name, ("onnxruntime", name)):
                result = gk.verify(model, model, runtime=runtime, **options)
                assert result.status == "not compared" and f"nothing tested {name}" in result.reason
        assert [(one.code, one.severity) for one in model.diagnose(runtime=name)] == [("runtime-not-tried", "warning")]


@pytest.mark.parametrize("runtime", ["reference", "onnxruntime"])
def test_no_input_gets_past_an_unknown_operator(runtime):
    with pytest.raises(gk.GraphkitError, match="No input gets past it"):
        gk.load(parse("g (float[2] x) => (float[2] y) { y = Foo(x) }")).run(runtime=runtime)
