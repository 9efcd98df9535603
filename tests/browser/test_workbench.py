"""The workbench in JupyterLab. The tests share one notebook, and each opens its own workbench in a new cell."""

import re
from xml.etree import ElementTree

import numpy as np
import onnx
import onnxruntime
import pytest
from playwright.sync_api import expect

from tests.browser.bench import Bench
from tests.browser.lab import watched_page
from tests.workbench.helpers import HOSTILE, PRINTS, chain, hostile_model, model_of, replayed

SET_UP = "import graphkit as gk"


@pytest.fixture(scope="module")
def shared_notebook(lab, browser):
    with lab.notebook(browser, [SET_UP], width=1100) as notebook:
        notebook.run_all()
        yield notebook


def inspect(notebook, source="", name="bench"):
    return Bench(notebook, notebook.add(f"{name} = gk.inspect({source})\n{name}"))


def test_a_broken_model_is_fixed_by_a_click_and_the_table_shows_the_change(notebook):
    bench = inspect(notebook, "gk.example('loop')")
    expect(bench.verdict).to_contain_text("error")
    expect(bench.root.locator(".gk-item.gk-error").first).to_be_visible()
    expect(bench.row("cond")).to_contain_text("int64")

    bench.side.locator(".gkw-kind", has_text="loop_cond_to_bool").locator(".gkw-finding").first.click()
    expect(bench.selected).to_contain_text("Loop")
    assert notebook.evaluate("bench.selection") == "Loop_grow"

    bench.click("Fix with loop_cond_to_bool")
    expect(bench.row("cond").locator("td")).to_have_text(["changed", "cond", "int64", "bool", "[]", "[]"])
    bench.click("Undo")
    expect(bench.row("cond")).not_to_contain_text("bool")
    bench.click("Redo")
    expect(bench.row("cond").locator("mark")).to_have_text("bool")

    bench.click("Fix all")
    expect(bench.verdict).to_have_text("No errors")
    expect(bench.root.locator(".gk-item.gk-error")).to_have_count(0)
    bench.click("Try in onnxruntime")
    expect(bench.side).to_contain_text("onnxruntime loads the model and runs it")
    bench.click("Verify outputs")
    expect(bench.root.locator(".gkw-outcome .gkw-status")).to_have_text("same")

    bench.tab("Code")
    session = onnxruntime.InferenceSession(
        replayed(bench.root.locator(".gkw-code").inner_text()).to_onnx().SerializeToString()
    )
    [result] = session.run(None, {"x": np.float32([[1], [2]])})
    np.testing.assert_allclose(result, [[np.tanh(1), 0.5], [np.tanh(2), 1]], rtol=1e-5)


def test_a_verdict_comes_after_its_warning_and_with_every_caveat_in_sight(notebook):
    bench = inspect(notebook, "gk.example('loop')")
    bench.click("Fix with loop_cond_to_bool")
    bench.click("Verify outputs")
    warning, caveats = notebook.evaluate("(result := bench.verify()).warning, result.caveats")
    assert warning.startswith("The second model does not run") and caveats
    for place in (".gkw-outcome", ".gkw-checks"):
        lines = bench.root.locator(f"{place} > div:not(.gkw-row)")
        expect(lines).to_contain_text([warning, "same", *caveats])
    expect(bench.root.locator(".gkw-outcome > div").last).to_be_in_viewport(ratio=1)


def test_a_large_graph_unfolds_and_search_tables_and_python_share_one_selection(lab, notebook):
    onnx.save(chain(3000), lab.folder / "chain.onnx")
    bench = inspect(notebook, "'chain.onnx'")
    frames = bench.root.locator(".gk-frame")
    unfolded = frames.count()
    bench.root.locator(".gk-group .gk-toggle").first.click()
    expect(frames).not_to_have_count(unfolded)

    bench.tab("Values")
    bench.find("n2500")
    expect(bench.selected).to_be_in_viewport()
    expect(bench.side).to_contain_text("n2500")
    expect(bench.drawer.locator("[aria-selected=true] td").first).to_have_text("v2501")
    notebook.page.keyboard.press("ArrowUp")
    expect(bench.side.locator(".gk-details-name")).to_have_text("n2499")
    assert notebook.evaluate("bench.selection") == "n2499"

    notebook.execute("bench.selection = 'n7'")
    expect(bench.side.locator(".gk-details-name")).to_have_text("n7")

    bench.drawer.get_by_label("Filter rows").fill("v12")
    expect(bench.drawer.locator(".gkw-range")).to_have_text("1–50 of 111")
    bench.click("Value", bench.drawer)
    bench.click("Value", bench.drawer)
    bench.click("Next page")
    expect(bench.rows.first.locator("td").first).to_have_text("v1249")
    bench.rows.first.click()
    bench.settle()
    assert notebook.evaluate("bench.selection") == "v1249"


def test_edits_are_steps_and_verify_marks_where_they_change_the_result(notebook):
    bench = inspect(notebook, "gk.example('classifier').fix()")
    sheet = bench.root.locator(".gkw-sheet")
    bench.find("Gemm_head")
    bench.click("Attribute")
    sheet.get_by_role("combobox").select_option(label="New attribute…")
    sheet.get_by_label("Name").fill("alpha")
    sheet.get_by_label("Value").fill("3")
    bench.click("Set", sheet)
    bench.click("Rename")
    sheet.get_by_label("New name").fill("head")
    bench.click("Rename", sheet)
    expect(bench.side.locator(".gk-details-name")).to_have_text("head")

    bench.click("Explain")
    sheet.get_by_label("What to explain").select_option(label="axis 0")
    expect(sheet.locator("li").last).to_contain_text("image")

    bench.tab("Verify")
    bench.click("Run both")
    expect(bench.root.locator(".gkw-outcome .gkw-status")).to_have_text("different")
    expect(bench.root.locator(".gk-item.gk-divergent")).to_contain_text("Gemm")

    bench.click("Expose")
    bench.click("Expose", sheet)
    bench.find("Relu_features")
    bench.click("Bypass")
    bench.click("Bypass", sheet)
    bench.find("Conv_features")
    bench.click("Extract")
    bench.click("Start at the selection")
    bench.find("Reshape_flat")
    bench.click("End at the selection")
    bench.click("Extract", sheet)
    assert notebook.evaluate("[op for op in bench.model.nodes().op if op not in ('Cast', 'Constant')]") == [
        "Conv",
        "Reshape",
    ]

    bench.tab("History")
    expect(bench.side.locator(".gkw-history button")).to_have_count(6)
    bench.click("Expose logits")
    assert notebook.evaluate("[port.name for port in bench.model.to_onnx().graph.output]") == [
        "scores",
        "label",
        "logits",
    ]


def test_passes_take_options_show_a_preview_and_report_errors_in_the_panel(notebook):
    bench = inspect(notebook, "gk.example('constant_fill')")
    bench.tab("Passes")
    bench.click("Preview constant_fill_to_constant_like")
    expect(bench.root.locator("[data-side=after] .gk-item", has_text="ConstantLike")).to_be_visible()
    assert "ConstantLike" not in notebook.evaluate("list(bench.model.nodes().op)")
    bench.click("Apply", bench.root.locator(".gkw-preview-bar"))
    assert "ConstantLike" in notebook.evaluate("list(bench.model.nodes().op)")

    notebook.execute("bench.fix()")
    bench.side.get_by_label("Filter passes").fill("set_opset")
    bench.side.get_by_role("textbox", name="version").fill("9999")
    bench.click("Apply set_opset")
    expect(bench.side.get_by_role("alert")).to_contain_text("9999")
    bench.side.get_by_role("textbox", name="version").fill("15")
    bench.click("Apply set_opset")
    expect(bench.root.locator(".gkw-facts")).to_contain_text("opset 15")
    expect(bench.side.get_by_role("alert")).to_have_count(0)


def test_pasted_torchscript_ir_offers_its_graphs_and_converts_to_onnx(notebook):
    bench = inspect(notebook)
    bench.root.get_by_label("Pasted graph").fill("no graph here\nat all")
    bench.click("Open text")
    expect(bench.root.get_by_role("alert")).to_be_visible()
    bench.root.get_by_label("Pasted graph").fill(
        PRINTS.replace("%x : Float(2, 3)", "%x : Tensor").replace("Float(2, 3)", "Tensor")
    )
    bench.click("Open text")
    bench.root.get_by_label("Graph to show").select_option(label="Graph 2 of 2")
    expect(bench.items.filter(has_text="sigmoid")).to_be_visible()
    bench.click("Set input types")
    expect(bench.row("x")).to_contain_text("needed")
    notebook.page.keyboard.type("float32[n,3]\n")
    expect(bench.root.locator(".gk-edge", has_text=re.compile(r"n\W+3")).first).to_be_attached()
    bench.click("Convert to ONNX")
    expect(bench.row("z").locator("td")).to_have_text(["z", "aten::sigmoid", "z", "float32[n,3]"])
    assert [node.op_type for node in onnx.load_from_string(bench.download("Model")).graph.node] == ["Tanh", "Sigmoid"]


def test_a_model_past_the_websocket_limit_goes_up_and_down_and_compares(lab, notebook, tmp_path):
    model = model_of([onnx.helper.make_node("Relu", ["x"], ["y"], "relu")], "y")
    weights = np.random.default_rng(0).random(3_000_000, np.float32)
    model.graph.initializer.append(onnx.numpy_helper.from_array(weights, "large"))
    onnx.save(model, tmp_path / "large.onnx")
    bench = inspect(notebook)
    bench.root.get_by_label("Upload a model").set_input_files(tmp_path / "large.onnx")
    expect(bench.root.locator(".gkw-name")).to_have_text("large.onnx")
    assert onnx.load_from_string(bench.download("Model")) == model

    model.graph.node[0].op_type = "Tanh"
    onnx.save(model, lab.folder / "other.onnx")
    bench.click("Compare")
    bench.root.get_by_label("Path of the model").fill("other.onnx")
    bench.click("Open file")
    expect(bench.root.locator("[data-side=before] .gk-node")).to_contain_text("Tanh")
    expect(bench.root.locator("[data-side=after] .gk-node")).to_contain_text("Relu")
    bench.click("Overlay")
    expect(bench.root.locator("[data-side=overlay] .gk-node", has_text="Relu")).to_be_visible()
    bench.tab("Nodes", bench.drawer)
    expect(bench.rows.first).to_contain_text("relu")

    bench.click("Export")
    bench.root.get_by_label("File", exact=True).fill("other.onnx")
    bench.click("Save")
    assert onnx.load(lab.folder / "other.onnx") == model
    bench.click("Replace it")
    assert onnx.load(lab.folder / "other.onnx").graph.node[0].op_type == "Relu"


def test_a_hostile_name_is_text_everywhere(lab, browser, notebook, tmp_path):
    onnx.save(hostile_model(), lab.folder / "hostile.onnx")
    bench = inspect(notebook, "'hostile.onnx'")

    def shows_as_text(place):
        expect(place).to_contain_text(HOSTILE[:20])
        expect(bench.root.locator("img")).to_have_count(0)

    shows_as_text(bench.side)
    expect(bench.row(HOSTILE + "scaled")).to_be_visible()
    bench.root.get_by_role("searchbox").fill("op:Mul")
    shows_as_text(bench.root.locator(".gk-hits"))
    bench.find("op:Mul")
    expect(bench.side.locator(".gk-details-name")).to_have_text(HOSTILE)
    bench.click("Explain")
    shows_as_text(bench.root.locator(".gkw-chain"))
    bench.click("Expose")
    bench.click("Expose", bench.root.locator(".gkw-sheet"))
    shows_as_text(bench.root.get_by_role("status"))
    bench.tab("Findings")
    bench.click("Fix all")
    bench.tab("History")
    shows_as_text(bench.side)
    for tab in ("Before / after", "Costs", "Inputs"):
        bench.tab(tab, bench.drawer)
        shows_as_text(bench.drawer.locator("tbody"))

    assert "<img src=x" in "".join(ElementTree.fromstring(bench.download("Picture")).itertext())
    assert bench.download("Graphviz").startswith(b"digraph")
    code = bench.download("Code").decode().replace("hostile.onnx", (lab.folder / "hostile.onnx").as_posix())
    assert replayed(code).to_onnx().graph.output[-1].name == HOSTILE + "scaled"
    (tmp_path / "report.html").write_bytes(bench.download("Report"))
    with watched_page(browser) as report:
        report.page.goto((tmp_path / "report.html").as_uri())
        expect(report.page.locator("body")).to_contain_text(HOSTILE + "scaled")
        assert report.page.evaluate("window.hacked") is None
        report.assert_quiet()
    assert notebook.page.evaluate("window.hacked") is None


def test_keys_stay_in_their_own_workbench_and_out_of_jupyterlab(notebook):
    inspect(notebook, "gk.example('loop')", "other")
    notebook.execute("other.fix()")
    bench = inspect(notebook, "gk.example('loop')")
    cells = "jupyterapp.shell.currentWidget.model.toJSON().cells.map((cell) => [cell.cell_type, cell.source])"
    before = notebook.page.evaluate(cells)
    bench.click("Fix all")
    expect(bench.verdict).to_have_text("No errors")
    for key in ("a", "b", "m", "x", "d", "d", "Control+z"):
        notebook.page.keyboard.press(key)
    expect(bench.verdict).not_to_have_text("No errors")
    notebook.page.keyboard.press("/")
    expect(bench.root.get_by_role("searchbox")).to_be_focused()
    assert notebook.page.evaluate(cells) == before
    assert notebook.evaluate("['fix()' in one.code for one in (other, bench)]") == [True, False]


def test_it_hides_shape_arithmetic_follows_the_theme_and_fills_the_screen(notebook):
    bench = inspect(notebook, "gk.example('dynamic')")
    expect(bench.side.locator(".gkw-overview")).to_contain_text("float32[batch,3,height,width]")
    bench.root.get_by_label("Hide shape arithmetic").check()
    expect(bench.items.filter(has_text="Concat")).to_have_count(0)
    expect(bench.root).to_have_css("background-color", "rgb(255, 255, 255)")
    notebook.set_theme("dark")
    expect(bench.root).not_to_have_css("background-color", "rgb(255, 255, 255)")
    notebook.set_theme("light")
    bench.click("Full screen")
    assert bench.root.bounding_box()["width"] == notebook.page.evaluate("innerWidth")
    bench.click("Full screen")
    assert notebook.page.evaluate("document.fullscreenElement") is None


def test_a_saved_notebook_shows_the_last_state_without_a_kernel(lab, browser):
    cells = [SET_UP, "gk.inspect(gk.example('loop'))", "gk.example('classifier')"]
    with lab.notebook(browser, cells) as notebook:
        notebook.run_all()
        bench = Bench(notebook, notebook.output(1))
        expect(notebook.output(1).locator("img")).to_be_hidden()
        bench.click("Fix all")
        expect(notebook.output(1).locator(".gk-static")).to_contain_text("model.fix()")
        notebook.output(2).locator(".gk-node", has_text="Conv").click()
        expect(notebook.output(2)).to_contain_text("kernel_shape")
        notebook.save()
        notebook.assert_quiet()
        notebook.page.evaluate("() => jupyterapp.shell.currentWidget.sessionContext.restartKernel()")
        bench.click("Undo")
        expect(bench.side.get_by_role("alert")).to_contain_text("run the cell again")
    with lab.open(browser, notebook.path) as reopened:
        output = reopened.output(1)
        expect(output.locator("img")).to_be_visible()
        expect(output.get_by_role("row").filter(has_text="cond").first).to_have_text(re.compile("changed.*int64.*bool"))
        expect(output.get_by_text("Error displaying widget")).to_be_hidden()
        assert reopened.outside_requests == []
