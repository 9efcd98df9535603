import json
import os
import subprocess
import sys
from importlib import metadata

import ml_dtypes
import numpy as np
import pytest

import graphkit as gk
from graphkit.runtime import backends
from tests.repairs.helpers import parse

BOTH = ("onnxruntime", "openvino")
MODERN = [f"{model}_{exporter}" for model in ("llama", "resnet", "vit") for exporter in ("default", "legacy")]
# Every way out is replaced before anything is imported. Reports are sent from other threads or processes, so the
# telemetry's sender is watched too.
WATCHED = """
import json, socket, urllib.request

attempts = []

def refuse(*arguments, **options):
    attempts.append(1)
    raise OSError("no network in this test")

socket.socket.connect = socket.socket.connect_ex = socket.getaddrinfo = socket.create_connection = refuse
urllib.request.urlopen = refuse
from openvino_telemetry.utils.sender import TelemetrySender
TelemetrySender.send = lambda *arguments, **options: attempts.append(1)
from openvino_telemetry import Telemetry
Telemetry.opted_out_by_env = staticmethod(lambda: False)  # As in releases before the variable.

from graphkit.runtime.backends.openvino import openvino_module
openvino_module().Core().available_devices
print(json.dumps(len(attempts)))
"""


def outputs(text, inputs, **header):
    return list(gk.load(parse(text, **header)).run(inputs, runtime="openvino").outputs.values())


def test_importing_it_reports_nothing_and_writes_nothing_into_the_home_folder(tmp_path):
    kept = {name: os.environ[name] for name in ("PATH", "PYTHONPATH", "SYSTEMROOT") if name in os.environ}
    environment = {**kept, "HOME": str(tmp_path), "LOCALAPPDATA": str(tmp_path)}
    done = subprocess.run([sys.executable, "-c", WATCHED], env=environment, capture_output=True, check=True)
    assert (json.loads(done.stdout), list(tmp_path.iterdir())) == (0, [])


def test_it_is_never_imported_in_the_users_process():
    # In a process of its own, since other tests run a backend in this one.
    job = "import sys, graphkit as gk; gk.example('classifier').fix().run(runtime='openvino')"
    subprocess.run([sys.executable, "-c", f"{job}; assert 'openvino' not in sys.modules"], check=True)


def test_its_absence_comes_with_the_cure(monkeypatch):
    monkeypatch.setitem(sys.modules, "openvino", None)
    backends._built_in.cache_clear()
    with pytest.raises(gk.GraphkitError, match="pip install openvino"):
        gk.example("dynamic").diagnose(runtime="openvino")


def test_an_absent_device_is_an_error_that_lists_the_others():
    with pytest.raises(gk.GraphkitError, match=r"no device 'ABACUS'.*CPU"):
        gk.verify(gk.example("dynamic"), gk.example("dynamic"), runtime="openvino:abacus")


def test_it_computes_in_float32():
    a, b = np.random.default_rng(0).standard_normal((2, 64, 64), np.float32)
    (y,) = outputs("g (float[64,64] a, float[64,64] b) => (float[64,64] y) { y = MatMul(a, b) }", [a, b])
    np.testing.assert_allclose(y, a @ b, atol=1e-4)


def test_ports_that_it_drops_merges_or_renames_keep_their_places():
    text = """g (float[2] unused, float[2] x, float[2] z, int64 k) => (float[2] p, float[2] q, float[2] r, float[2] z,
        int64 m, float[1] c) { p = Identity(x)  q = Sub(x, z)  r = Identity(q)  m = Neg(k)
        c = Constant<value = float[1] {7}>() }"""
    found = outputs(text, {"unused": [0, 0], "x": [5, 6], "z": [1, 3], "k": 4})
    assert [one.tolist() for one in found] == [[5, 6], [4, 3], [4, 3], [1, 3], -4, [7]]


@pytest.mark.parametrize("name", ["bool", "uint8", "int64", "float16", "double", "bfloat16"])
def test_each_type_goes_in_and_comes_out_as_itself(name):
    x = np.array([[0, 1, 3]]).astype(ml_dtypes.bfloat16 if name == "bfloat16" else name)
    (y,) = outputs(f"g ({name}[1,3] x) => ({name}[3,1] y) {{ y = Transpose(x) }}", [x])
    assert (y.dtype, y.tolist()) == (x.dtype, x.T.tolist())


def test_an_input_with_a_default_is_not_silently_ignored():
    model = parse("g (float[1] x, float[1] w) => (float[1] y) <float[1] w = {2}> { y = Mul(x, w) }")
    assert gk.verify(model, model, runtime=BOTH).status == "same"
    assert "cannot be fed" in gk.verify(model, model, inputs={"x": [1], "w": [5]}, runtime=BOTH).reason


def test_narrowed_integers_are_blamed_and_told():
    model = parse("g (int64[2] x) => (int64[2] y) { a = Abs(x)  [square] b = Mul(a, a)  y = Add(b, x) }")
    result = gk.verify(model, model, inputs=[np.array([3, 100_000])], runtime=BOTH)
    assert (result.status, result.first_divergence) == ("different", "b") and "square" in set(result.blame()["node"])
    assert "in 32 bits" in gk.verify(model, model, inputs=[np.array([3, 2**31])], runtime=BOTH).reason


def test_narrowed_floats_are_told():
    found = gk.load(parse("g (double[2] x) => (double[2] y) { y = Mul(x, x) }")).diagnose(runtime="openvino")
    assert [(one.code, one.message) for one in found] == [("runtime-remark", "OpenVINO computes float64 in float32")]


def test_all_that_it_refuses_is_listed_and_nothing_else():
    text = """<ir_version: 8, opset_import: ["": 17, "acme": 1]>
        g (float[n,3,3] x, float[n,m] free) => (float[n] y, float[n,3,3] z, w, float[n,3,3] s) {
            a = Relu(x)  [det] d = Det(a)  y = Neg(d)
            [own] b = acme.Warp(a)  c = Tanh(b)  [own2] z = acme.Weft(c)
            [squeeze] e = Squeeze(free)  w = Exp(e)
            parts = SequenceConstruct(a)  s = ConcatFromSequence<axis=0>(parts) }"""
    found = gk.load(parse(text)).diagnose(runtime="openvino")
    errors = [one for one in found if one.severity == "error"]
    joining = parse(
        "g (float[2] a) => (float[2] s) { parts = SequenceConstruct(a) s = ConcatFromSequence<axis=0>(parts) }"
    )
    lacks_sequences = gk.verify(joining, joining, runtime=BOTH).status != "same"  # As older releases do.
    assert [one.nodes[0] for one in errors] == ["det", "own", "own2", "squeeze", *["s"] * lacks_sequences]
    assert all(one.message.startswith("openvino refuses") and ".cpp" not in one.message for one in errors)


def test_a_limit_of_onnxruntime_is_not_passed_off_as_its_own():
    model = gk.load(parse("g (int16[2] x) => (int16[2] y) { y = Relu(x) }"))
    assert [(one.code, one.severity) for one in model.diagnose()] == [("no-kernel", "error")]
    (found,) = model.diagnose(runtime="openvino")
    assert found.severity == "note" and found.message.startswith("judged by onnxruntime's CPU provider")


def test_a_profile_puts_a_fused_layers_time_on_its_product():
    weights = {"w": np.ones((256, 256), np.float32), "b": np.ones(256, np.float32)}
    text = """g (float[256,256] x, float[256,256] w, float[256] b) => (float[256,256] y) {
        [product] p = MatMul(x, w)  q = Add(p, b)  y = Relu(q) }"""
    table = gk.load(parse(text), weights=weights).profile(runtime="openvino")
    assert (table["node"].iloc[0], table["share"].iloc[0] > 0.5) == ("product", True)
    assert table["live_bytes"].isna().all() and "neither memory" in table.attrs["caveats"][0]


@pytest.mark.parametrize("name", ["classifier", "dynamic"])
def test_a_bundled_model_verifies_against_it(name):
    model = gk.example(name).fix()
    assert gk.verify(model, model, runtime=BOTH).status == "same"


@pytest.mark.parametrize("case", [*MODERN, "mask_rcnn_legacy", "postprocess_default"])
def test_each_modern_export_verifies_against_it(corpus, case):
    model = gk.load(corpus / "modern" / case / "model.onnx")
    result = gk.verify(model, model, inputs=dict(np.load(corpus / "modern" / case / "inputs.npz")), runtime=BOTH)
    assert (result.status, result.warning) == ("same", "")


def test_it_pastes_other_masks_into_a_narrow_image(corpus):
    """A real disagreement of OpenVINO 2026.5, in the model's last Loop. Other releases need only give a verdict."""
    model = gk.load(corpus / "modern" / "mask_rcnn_legacy" / "model.onnx")
    result = gk.verify(model, model, runtime=BOTH)
    wrong = [row.name for row in result.outputs if row.status != "same"]
    assert wrong == ["masks"] or not metadata.version("openvino").startswith("2026.5")
