"""The Run panel, the Sizes tab and float16, by the requests that their clicks send."""

import io
import json

import numpy as np
import pytest

import graphkit as gk
from graphkit.workbench.snapshot import snapshot_html
from tests.workbench.helpers import (
    FILTERING,
    HALVING,
    HEADER,
    LOOPING,
    OVERFLOWING,
    PRINTS,
    Browser,
    replayed,
    scaled_chain,
)

HALF, SINGLE = OVERFLOWING.replace("TYPE", "float16"), OVERFLOWING.replace("TYPE", "float")


def opened(source):
    return Browser(gk.inspect(source))


def replay(browser):
    exec(browser.bench.code, variables := {})
    return variables


def colorings(browser):
    return {one["name"] for one in browser.bench._picture["scene"]["colorings"]}


def card(browser):
    return browser.summary["running"]["cards"][0]


def test_a_run_goes_to_the_birth_and_replays_on_the_same_inputs():
    browser = opened(HALF)
    browser.ask("feed_seeded", seed=3, sizes={"batch": 4})
    browser.ask("run")
    assert browser.bench.selection == "square" and card(browser)["inputs"] == "seed 3 · batch = 4"
    assert browser.summary["running"]["overflows"]
    x = replay(browser)["run"]["x"]
    with np.errstate(over="ignore"):
        infinite = np.isinf(np.square(x * np.float16(100))).sum()
    rows = {row[0]: row for row in browser.rows("statistics")}
    assert x.shape[0] == 4 and rows["squared"][-1] == rows["y"][-2] == infinite > 0


def test_results_end_with_an_edit_and_are_hidden_in_a_preview():
    browser = opened(SINGLE)
    browser.ask("run")
    browser.ask("profile", optimize=False)
    item = browser.select("big")["outputs"][0]["id"]
    assert {"range", "nan", "time"} <= colorings(browser)
    browser.ask("to_float16", keep=[], preview=True)
    assert not browser.summary["running"]["cards"]
    browser.ask("end_preview", accept=False)
    assert len(browser.summary["running"]["cards"]) == 2

    browser.bench.rename("off", "other")
    running, scene = browser.summary["running"], browser.bench._picture["scene"]
    assert running["outdated"] and not running["cards"] and scene["view"]["color_by"] == "family"
    assert not {"range", "nan", "time"} & colorings(browser) and "macs" in colorings(browser)
    assert not {"statistics", "time"} & {tab["name"] for tab in browser.summary["tabs"]}
    assert "Numbers of" not in json.dumps(browser.bench._selection) and "model.run" not in browser.bench.code
    assert "no run" in browser.reply("tensor", item=item, index=None)["error"]["message"]


def test_a_result_says_when_the_inputs_have_changed_since():
    browser = opened(SINGLE)
    browser.ask("run")
    assert not card(browser)["other_inputs"]
    browser.ask("feed_seeded", seed=1, sizes={})
    assert card(browser)["other_inputs"] and "model.run()" in browser.bench.code


def test_uploaded_inputs_are_run_and_replay_beside_the_notebook(tmp_path, monkeypatch):
    browser, file = opened(FILTERING), io.BytesIO()
    np.savez(file, x=np.float32([1, -1, 2]), w=np.ones((1, 8), np.float32))
    ticket = browser.ask("start_upload")["ticket"]
    browser.ask("upload", file.getbuffer(), ticket=ticket, name="mine.npz")
    browser.ask("feed_from", ticket=ticket)
    browser.ask("run")
    browser.ask("profile", optimize=True)
    item = browser.select("kept")["outputs"][0]["id"]
    assert browser.ask("tensor", item=item, index=None)["slice"]["cells"] == [["1", "2"]]
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.npz").write_bytes(file.getvalue())
    variables = replay(browser)
    assert variables["run"]["kept"].tolist() == [1, 2] and "spread" in set(variables["profile"]["node"])


def test_bad_inputs_leave_the_last_run_as_it_was():
    browser = opened(SINGLE)
    browser.ask("run")
    browser.ask("feed_from", path="nowhere.npz")
    error = browser.reply("run")["error"]
    assert "nowhere.npz" in error["message"] and "trace" not in error and card(browser)["other_inputs"]


def test_a_run_that_fails_shows_the_node_and_the_values_before_it():
    text = "g (float[3] x, int64[1] i) => (float[1] y) { a = Neg(x) [take] y = Gather(a, i) }"
    browser = opened(HEADER + text)
    browser.bench.run({"x": np.float32([1, 2, 3]), "i": np.int64([7])})
    assert browser.bench.selection == "take" and "gk-failed" in browser.bench._markups["markup"]
    assert card(browser)["lines"][0]["tone"] == "error"
    assert replay(browser)["run"]["a"].tolist() == [-1, -2, -3]


def test_a_value_in_a_loop_opens_at_the_visit_that_overflows():
    browser = opened(LOOPING)
    browser.bench.run({"trips": np.array(9), "x": np.float32([1, 16])})
    item = browser.select("grow")["outputs"][0]["id"]
    shown = browser.ask("tensor", item=item, index=None)
    assert (shown["visit"], shown["visits"], shown["slice"]["cells"]) == (4, 9, [["1", "inf"]])
    assert browser.ask("tensor", item=item, index=None, visit=0)["slice"]["cells"] == [["1", "256"]]


def test_stop_ends_a_run_that_would_not_and_the_next_one_works(tmp_path):
    browser = opened(LOOPING)
    np.savez(tmp_path / "endless.npz", trips=np.array(2**60), x=np.float32([1, 1]))
    browser.ask("feed_from", path=str(tmp_path / "endless.npz"))
    browser.start("run")
    browser.progress.get(timeout=120)
    replies = [browser.reply("stop"), browser.replies.get(timeout=120)[0]]
    assert any(reply.get("error", {}).get("interrupted") for reply in replies)
    assert not browser.summary["running"]["cards"]
    assert browser.bench.run({"trips": np.array(1), "x": np.float32([2, 3])}).outputs["y"].tolist() == [4, 9]


def test_a_torchscript_graph_runs_under_its_own_names():
    browser = Browser(gk.inspect(PRINTS, graph=1))
    run = browser.bench.run()
    browser.ask("profile", optimize=False)
    item = browser.select("t")["outputs"][0]["id"]
    cells = browser.ask("tensor", item=item, index=None)["slice"]["cells"]
    np.testing.assert_allclose(np.array(cells, float), np.tanh(run["x"]), rtol=1e-3)
    assert len(browser.rows("node_times")) == 2


def test_float16_keeps_what_was_chosen_and_replays(tmp_path):
    browser = opened(SINGLE)
    browser.ask("feed_seeded", seed=2, sizes={"batch": 1})
    assert browser.ask("to_float16", keep=[browser.select("shift")["id"]], preview=False)["stepped"]
    assert 'seed=2, sizes={"batch": 1}, keep=["shift"]' in browser.bench.code
    assert replay(browser)["model"].to_onnx() == browser.bench.model.to_onnx()
    assert browser.summary["steps"][-1]["changes"] == [change.message for change in browser.bench.model.changes]


def test_a_number_for_a_size_reaches_the_diagram_the_tables_and_the_code():
    browser = opened(FILTERING)
    label = browser.rows("sizes")[-1][0]
    assert f"[{label},8]" in browser.bench._markups["markup"]
    browser.ask("act", action={"type": "size", "size": label, "value": "5"})
    assert "[5,8]" in browser.bench._markups["markup"] and browser.rows("values")[-1][2] == "[5,8]"
    macs = replay(browser)["costs"].set_index("name")["macs"]["spread"]
    assert macs == 40 and macs in browser.rows("node_costs")[-1]
    browser.bench.rename("mask", "positive")
    assert "[5,8]" in browser.bench._markups["markup"]
    browser.ask("act", action={"type": "size", "size": label, "value": ""})
    assert "[5,8]" not in browser.bench._markups["markup"] and "costs" not in browser.bench.code


@pytest.mark.parametrize("text", ["-1", "1.5", "many", "9" * 30])
def test_a_size_takes_only_a_whole_number(text):
    error = opened(FILTERING).reply("act", action={"type": "size", "size": "n", "value": text})["error"]
    assert "whole number" in error["message"]


def test_after_a_run_the_costs_have_its_sizes():
    browser = opened(FILTERING)
    run = browser.bench.run({"x": np.float32([1, -1, 2, 3])})
    assert run.costs().set_index("name")["macs"]["spread"] == 24 and 24 in browser.rows("node_costs")[-1]
    assert [row[2] for row in browser.rows("sizes")] == [4, 3]


def test_the_saved_output_and_the_report_tell_the_run(tmp_path):
    bench = gk.inspect(HALF)
    bench.run()
    bench.save(tmp_path / "report.html")
    for html in (snapshot_html(bench._session), (tmp_path / "report.html").read_text(encoding="utf-8")):
        assert "is born at Mul" in html


def test_the_sizes_that_a_model_accepts_are_in_the_overview_the_table_and_the_run_panel():
    browser = opened(HALVING)
    overview = next(one for one in browser.ask("overview")["sections"] if one["title"] == "Accepted sizes")
    assert [row["text"] for row in overview["rows"]] == [browser.rows("size_requirements")[0][0]] == ["n % 2 == 0"]
    assert overview["rows"][0]["link"] == browser.select("pairs")["id"]
    browser.ask("feed_seeded", seed=0, sizes={"n": 7})
    feeding = browser.summary["running"]["feeding"]
    assert feeding["sizes"] == [["n", 7, "n % 2 == 0"]] and "n = 6" in feeding["refusal"]


def test_a_call_shows_the_time_of_its_function():
    text = """g (float[256, 256] x) => (float[256, 256] y) { [call] y = local.F(x) }
    <domain: "local", opset_import: ["": 17]> F (a) => (b) { [inner] b = MatMul(a, a) }"""
    browser = opened(HEADER + text)
    browser.ask("profile", optimize=False)
    for name in ("call", "inner"):
        browser.select(name)
        assert "(100.0%)" in browser.bench._selection["details"]["sections"][0]["rows"][0]["text"]


def test_nan_that_is_no_overflow_gets_no_advice_to_convert():
    browser = opened(HEADER + "g (float16[2] x) => (float16[2] y) { y = Sqrt(x) }")
    browser.bench.run([np.float16([-1, 1])])
    assert card(browser)["lines"][0]["tone"] == "error" and not browser.summary["running"]["overflows"]


def test_the_trial_in_onnxruntime_takes_the_panels_inputs():
    browser = opened(HALVING)
    browser.ask("try_in_runtime")
    assert browser.summary["findings"]["trial"]["tone"] == "good"
    assert browser.bench.code.endswith("findings = model.diagnose(runtime=True)\n")
    browser.ask("feed_seeded", seed=1, sizes={"n": 5})
    browser.ask("try_in_runtime")
    assert browser.summary["findings"]["trial"]["tone"] != "good"
    assert replay(browser)["findings"][0].nodes == ("pairs",)


def test_the_trial_in_onnxruntime_reads_the_weights_that_opening_left_out(monkeypatch):
    for budget in ("_ALL_UP_TO", "_SOME_UP_TO"):
        monkeypatch.setattr(f"graphkit.repairs.weights.non_finite.{budget}", 0)
    browser = opened(scaled_chain(2, 0, np.nan))
    assert [kind["code"] for kind in browser.summary["findings"]["kinds"]] == ["weights-not-scanned"]
    browser.ask("try_in_runtime")
    assert [kind["code"] for kind in browser.summary["findings"]["kinds"]] == ["non-finite-weight"]


def test_the_table_of_blame_starts_with_the_cause():
    browser = opened(scaled_chain(4, 1, 1.25))
    browser.bench.compare(scaled_chain(4, 1, 1.0))
    browser.ask("verify")
    ((node, harm, cause),) = browser.rows("suspects")
    assert (node, harm, cause.startswith("its")) == ("n1", "25%", True), cause


def test_code_needs_no_variable_for_a_verification():
    bench = gk.inspect(SINGLE)
    bench.rename("y", "z")
    bench.verify(inputs=[np.ones((4, 3, 12, 10), np.float32)])
    assert "# result = gk.verify(" in bench.code
    assert replayed(bench.code).run().outputs.keys() == {"z"}
    for other in (bench.model.to_onnx(), bench.model.set_attribute("hundred", "value_float", 2.0)):
        bench.compare(other)
        bench.verify()
        assert replayed(bench.code).run().outputs.keys() == {"z"}


def test_a_runtime_is_chosen_from_python_and_replayed():
    bench = gk.inspect(gk.example("dynamic"))
    bench.run(runtime="onnxruntime:all")
    bench.profile(runtime="reference")
    assert bench.verify(runtime=("onnxruntime", "reference")).warning == ""
    exec(bench.code, variables := {})
    assert "in onnxruntime:all" in variables["run"].summary and variables["profile"].attrs["runtime"] == "reference"
    assert variables["result"].reason.startswith("In reference")
