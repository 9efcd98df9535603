import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import graphkit as gk
from graphkit.formats import load_document
from graphkit.runtime import staging
from graphkit.runtime.backends import runtime_named, runtime_names
from graphkit.runtime.base import Runtime
from graphkit.runtime.instrumenting import Instrumented
from tests.repairs.helpers import parse

# Its Relu is wrong, and it has no Tanh.
TINY = """
import numpy as np
import onnx

from graphkit.runtime.base import Runtime
from graphkit.runtime.instrumenting import Instrumented

KERNELS = {"Add": np.add, "Neg": np.negative, "Relu": np.abs}


def open_session(path, optimize):
    graph = onnx.load(path).graph

    def run(feeds):
        values = dict(feeds)
        for node in graph.node:
            values[node.output[0]] = KERNELS[node.op_type](*(values[name] for name in node.input))
        return [values[port.name] for port in graph.output]

    return run


RUNTIME = Runtime("tiny", Instrumented(open_session))
"""
USE_TINY = """
import json, sys
import graphkit as gk

results = [gk.verify(path, path, runtime=("onnxruntime", "tiny")) for path in sys.argv[1:]]
results.append(gk.verify(sys.argv[2], sys.argv[2], runtime="tiny"))
print(json.dumps([[one.status, one.judge, one.first_divergence, one.warning] for one in results]))
"""


def through(op):
    return parse(f"g (float[8] x) => (float[8] y) {{ a = Neg(x) b = {op}(a) y = Add(b, x) }}")


def test_a_new_runtime_is_one_file(tmp_path):
    package = shutil.copytree(Path(gk.__file__).parent, tmp_path / "graphkit")
    (package / "runtime" / "backends" / "tiny.py").write_text(TINY)
    paths = [tmp_path / f"{op}.onnx" for op in ("Neg", "Relu", "Tanh")]
    for path in paths:
        gk.load(through(path.stem)).save(path)
    printed = subprocess.run([sys.executable, "-c", USE_TINY, *paths], cwd=tmp_path, capture_output=True, check=True)
    assert json.loads(printed.stdout) == [
        ["same", "onnxruntime", None, ""],
        ["different", "onnxruntime", "b", ""],
        ["different", "onnxruntime", None, "The second model does not run in tiny."],
        ["same", "tiny", None, ""],
    ]


@pytest.mark.parametrize("name", runtime_names())
def test_each_runtime_computes_and_probes_a_model(name):
    x = np.linspace(-1, 1, 8, dtype=np.float32)
    with staging.staged(load_document(through("Relu")), runtime_named(name)) as model:
        (run,) = model.run_here([{"x": x}], [(0, 0), (2, 0)])
    assert model.runtime.name == name
    np.testing.assert_allclose(run.outputs, [np.maximum(x, 0)])
    np.testing.assert_allclose([run.probes[0, 0], run.probes[2, 0]], [[-x], run.outputs])


def test_a_probed_model_finds_its_external_data(monkeypatch):
    monkeypatch.setattr(staging, "_MAX_EMBEDDED_BYTES", 0)
    weights = ", ".join(["2"] * 4096)
    source = parse(
        f"g (float[4096] x) => (float[4096] y) <float[4096] w = {{{weights}}}> {{ a = Mul(x, w) y = Neg(a) }}"
    )
    with staging.staged(load_document(source)) as model:
        (run,) = model.run_here([{"x": np.ones(4096, np.float32)}], [(0, 0)])
        assert len(list(Path(model.path).parent.glob("*.data"))) == 1
    assert (run.probes[0, 0][0] == 2).all()


def test_a_missing_library_is_no_fault_of_the_model():
    absent = Runtime("absent", Instrumented(lambda path, optimize: __import__("no_such_library")))
    with staging.staged(load_document(through("Relu")), absent) as model:
        (failure,) = model.run_here([{}])
    assert (failure.stage, "not installed" in failure.message) == ("limit", True)


def test_the_reference_can_be_chosen():
    result = gk.verify(through("Relu"), through("Relu"), runtime=("reference", "onnxruntime"))
    assert (result.status, result.judge, result.caveats) == ("same", "reference", ())


@pytest.mark.parametrize("runtime", ["abacus", None, ("onnxruntime",), ("onnxruntime", 3)])
def test_an_unknown_runtime_is_a_clear_error(runtime):
    with pytest.raises(gk.GraphkitError, match="runtime"):
        gk.verify(through("Relu"), through("Relu"), runtime=runtime)


@pytest.mark.parametrize("runtime", ["reference", "openvino", "OpenVINO:cpu", "onnxruntime:all", "cpu:basic", "CPU"])
def test_a_model_is_run_profiled_and_diagnosed_on_each_runtime(runtime):
    model, x = gk.load(through("Relu")), np.linspace(-1, 1, 8, dtype=np.float32)
    run = model.run([x], runtime=runtime)
    np.testing.assert_allclose([run["b"], run.outputs["y"]], [np.maximum(-x, 0), np.maximum(x, 0)])
    assert model.profile(runtime=runtime).attrs["run_seconds"] > 0
    assert not model.diagnose(runtime=runtime)


def test_a_difference_on_an_empty_input_says_so():
    before, after = (
        parse(f"g (float[n] x) => (int64 y) <int64 least = {{{least}}}> {{ size = Size(x) y = Max(size, least) }}")
        for least in (0, 1)
    )
    assert "with an empty 'x'" in gk.verify(before, after).reason
