"""The workbench as Python sees it."""

import gc
import tracemalloc
import weakref

import numpy as np
import onnx
import onnxruntime
import pytest

import graphkit as gk
from graphkit.model import analysis_of
from graphkit.workbench.checkpoint import Checkpoint
from tests.workbench.helpers import HOSTILE, PRINTS, chain, hostile_model, replayed


def errors(model):
    return [finding.code for finding in model.diagnose() if finding.severity == "error"]


def test_undo_and_redo_walk_the_steps_and_a_new_step_drops_what_was_undone():
    bench = gk.inspect(gk.example("loop"))
    broken = bench.model.to_onnx()
    bench.fix()
    fixed = bench.model.to_onnx()
    assert not errors(bench.model)
    bench.undo()
    bench.undo()
    assert bench.model.to_onnx() == broken
    bench.redo()
    assert bench.model.to_onnx() == fixed
    bench.undo()
    bench.apply("loop_cond_to_bool")
    bench.redo()
    assert bench.code.splitlines()[2:] == ['model = gk.example("loop")', 'model = model.apply("loop_cond_to_bool")']


def test_a_step_that_fails_or_changes_nothing_leaves_no_trace():
    bench = gk.inspect(chain(2))
    before = bench.code, repr(bench)
    bench.fix()
    with pytest.raises(gk.GraphkitError):
        bench.rename("no such value", "other")
    assert (bench.code, repr(bench)) == before
    assert repr(bench) == "<Workbench on ONNX model 'test': 2 nodes, opset 17; 0 errors, 0 steps>"


@pytest.mark.parametrize("source", ["path", "loaded", "text", "example"])
def test_the_code_runs_as_it_stands_and_gives_the_same_model(source, tmp_path):
    path = tmp_path / "someone's classifier.onnx"
    gk.example("classifier").save(path)
    text = onnx.printer.to_text(onnx.load(path))
    bench = gk.inspect(
        {"path": path, "loaded": gk.load(path), "text": text, "example": gk.example("classifier")}[source]
    )
    bench.fix()
    bench.set_inputs({"image": "float32[2,1,8,8]"})
    bench.apply("set_opset", version=18)
    bench.rename("features", HOSTILE)
    bench.set_attribute("Gemm_head", "alpha", 0.5)
    bench.expose(HOSTILE)
    bench.bypass("Relu_features")
    bench.extract(["scaled"], ["logits", HOSTILE])
    assert len(bench.code.split("model = model.")) == 9
    assert replayed(bench.code).to_onnx() == bench.model.to_onnx()


def test_the_code_starts_from_a_variable_when_the_source_was_in_memory():
    proto = hostile_model()
    bench = gk.inspect(proto)
    bench.fix()
    assert replayed(bench.code, source=proto).to_onnx() == bench.model.to_onnx()
    edited = gk.load(proto).fix()
    bench = gk.inspect(edited, inputs={HOSTILE + "in": (3, 4)})
    assert replayed(bench.code, model=edited).to_onnx() == bench.model.to_onnx() != edited.to_onnx()


def test_a_print_converts_and_saves_as_a_model_that_runs(tmp_path):
    bench = gk.inspect(PRINTS, graph=1)
    bench.lower()
    bench.save(tmp_path / "lowered.onnx")
    x = np.linspace(-1, 1, 6, dtype=np.float32).reshape(2, 3)
    [result] = onnxruntime.InferenceSession(tmp_path / "lowered.onnx").run(None, {"x": x})
    np.testing.assert_allclose(result, 1 / (1 + np.exp(-np.tanh(x))), rtol=1e-5)
    assert replayed(bench.code).to_onnx() == bench.model.to_onnx()


def test_the_selection_is_set_by_name_and_reaches_into_folded_groups():
    bench = gk.inspect(chain(2000))
    assert bench.selection is None
    assert "n1500" not in bench._session.explorer.drawing.svg
    bench.selection = "n1500"
    assert bench.selection == "n1500"
    assert f'data-id="{bench._selection["details"]["id"]}"' in bench._session.explorer.drawing.svg
    with pytest.raises(gk.GraphkitError, match="no node"):
        bench.selection = "nowhere"
    bench.selection = None
    assert bench.selection is None


def test_verify_selects_and_marks_the_node_where_results_part():
    bench = gk.inspect(gk.example("classifier").fix())
    bench.set_attribute("Gemm_head", "alpha", 3.0)
    result = bench.verify()
    assert (result.status, result.first_divergence, bench.selection) == ("different", "logits", "Gemm_head")
    assert "gk-divergent" in bench._session.explorer.drawing.svg.split("</style>")[-1]


def test_the_history_keeps_no_analysis_of_the_steps_between():
    bench = gk.inspect(chain(20))
    analyses = []
    for index in range(6):
        bench.rename(f"v{index + 1}", f"renamed{index}")
        analyses.append(weakref.ref(analysis_of(bench.model)))
    gc.collect()
    assert [analysis() is not None for analysis in analyses] == [False] * 5 + [True]


def test_a_step_keeps_far_less_than_a_list_of_the_nodes_and_comes_back_whole():
    original = gk.load(chain(3000))
    edited = original.bypass("n1500")
    analysis_of(edited)
    first = Checkpoint(original)
    tracemalloc.start()
    try:
        second = Checkpoint(edited, first)
        kept_bytes, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert kept_bytes < 3000 * 8 / 3
    assert second.restored(original).to_onnx() == edited.to_onnx()
    assert first.restored(edited).to_onnx() == chain(3000)


def test_an_empty_workbench_says_so():
    bench = gk.inspect()
    assert (repr(bench), bench.selection) == ("<Workbench: no model>", None)
    with pytest.raises(gk.GraphkitError, match="no model is open"):
        bench.fix()
    with pytest.raises(gk.GraphkitError, match="needs a source"):
        gk.inspect(opset=9)
