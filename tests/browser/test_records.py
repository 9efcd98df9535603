"""What a saved notebook and an exported report hold is what the workbench showed."""

import base64
import html
import re

import onnx
import pytest
from playwright.sync_api import expect

import graphkit as gk
from tests.browser.bench import Bench
from tests.browser.lab import KERNEL_IS_READY, Notebook, watched_page
from tests.workbench.helpers import layers, scaled_chain

SETUP = "import graphkit as gk"
# The widget manager looks for a widget between naps, for 2 s. This makes it oversleep, as it does in a busy browser.
OVERSLEEP = """const [later, now] = [setTimeout, Date.now];
window.setTimeout = (work, ...rest) => {
  if (!new Error().stack.includes("get_model")) return later(work, ...rest);
  window.wake = () => { Date.now = () => now() + 2000; work(); };
};"""


@pytest.fixture(scope="module")
def shared_notebook(lab, browser):
    onnx.save(layers(), lab.folder / "layers.onnx")
    with lab.notebook(browser, [SETUP], height=1600) as notebook:
        notebook.run_all()
        yield notebook


def saved_output(notebook, cell=-1):
    """The text of the static output in the file, and its pictures."""
    markup = notebook.save().cells[cell].outputs[0].data["text/html"]
    pictures = [base64.b64decode(data).decode() for data in re.findall('base64,([^"]+)', markup)]
    return html.unescape(markup), "".join(picture.split("</style>")[-1] for picture in pictures)


def reload(notebook):
    notebook.page.reload()
    notebook.page.wait_for_function("() => window.jupyterapp !== undefined")
    notebook.page.evaluate("() => jupyterapp.restored.then(() => null)")


def close_tab(notebook):
    notebook.command("application:close")
    expect(notebook.page.locator(".gkw")).to_have_count(0)


def come_back(notebook, leave, widgets):
    leave(notebook)
    if notebook.page.evaluate("jupyterapp.name") == "JupyterLab":
        notebook.command("docmanager:open", path=notebook.path.name)
    notebook.page.wait_for_function(KERNEL_IS_READY)
    expect(notebook.page.locator(".gk-live")).to_have_count(widgets)


def unfold_a_group(output):
    """Gives the group's id."""
    group = output.locator(".gk-live .gk-item.gk-group:visible").first
    item = group.get_attribute("data-id")
    group.locator(".gk-toggle").dispatch_event("click")
    expect(output.locator(f'.gk-live [data-area="{item}"]')).to_be_attached()
    return item


@pytest.mark.parametrize("leave", [reload, close_tab])
def test_steps_and_looks_after_coming_back_are_saved(lab, browser, shared_notebook, leave):
    cells = [SETUP, 'bench = gk.inspect("layers.onnx")\nbench', 'gk.load("layers.onnx").draw()']
    with lab.notebook(browser, cells, height=2400) as notebook:
        notebook.run_all()
        Bench(notebook, notebook.output(1))
        text, broken = saved_output(notebook, 1)
        assert "model.fix()" not in text
        come_back(notebook, leave, widgets=2)
        bench = Bench(notebook, notebook.output(1))
        bench.click("Fix all")
        text, fixed = saved_output(notebook, 1)
        assert "model = model.fix()" in text and fixed != broken
        for cell in (1, 2):
            area = f'data-area="{unfold_a_group(notebook.output(cell))}"'
            bench.settle()
            expect(notebook.page.locator(".gk-busy")).to_have_count(0)
            assert area in saved_output(notebook, cell)[1]
        plain = saved_output(notebook, 2)[1]
        notebook.output(2).get_by_role("combobox").last.select_option("dtype")
        expect(notebook.page.locator(".gk-busy")).to_have_count(0)
        assert saved_output(notebook, 2)[1] != plain
        notebook.add('bench.rename("x", "pixels")')
        assert 'model.rename("x", "pixels")' in saved_output(notebook, 1)[0]
        assert [len(cell.outputs) for cell in notebook.save().cells] == [0, 2, 2, 0]


def test_a_view_that_the_widget_manager_gave_up_comes_back(lab, browser, shared_notebook):
    with lab.notebook(browser, [f'{SETUP}\nbench = gk.inspect("layers.onnx")\nbench'], kernel_delay=300) as notebook:
        notebook.run_all()
        notebook.save()
        notebook.page.add_init_script(OVERSLEEP)
        come_back(notebook, reload, widgets=0)
        notebook.execute("bench.fix()")
        expect(notebook.output(0).locator(".gk-static")).to_contain_text("model.fix()")
        notebook.page.evaluate("wake()")
        expect(Bench(notebook, notebook.output(0)).verdict).to_have_text("No errors")
        assert any("model not found" in error for error in notebook.console_errors)


def test_a_step_after_a_reload_is_saved_in_notebook_7(lab, browser, shared_notebook):
    path = lab.write([f'{SETUP}\ngk.inspect("layers.onnx")'])
    with watched_page(browser) as watched:
        notebook = Notebook(watched, path)
        notebook.page.goto(lab.address_of(path, "notebook"))
        notebook.page.wait_for_function(KERNEL_IS_READY)
        notebook.run_all()
        notebook.save()
        come_back(notebook, reload, widgets=1)
        Bench(notebook, notebook.output(0)).click("Fix all")
        assert "model = model.fix()" in saved_output(notebook, 0)[0]


def test_the_chosen_kind_decides_an_export_and_a_preview_is_asked_about(notebook, lab):
    bench = Bench(notebook, notebook.add('gk.inspect("layers.onnx")'))
    bench.click("Preview all fixes")
    bench.click("Export")
    dialog = bench.root.get_by_role("dialog")
    expect(dialog).to_contain_text("only previewed")
    bench.click("Apply it", dialog)
    dialog.get_by_role("radio", name="Report").check()
    dialog.get_by_label("File").fill("my_report")
    bench.click("Save", dialog)
    assert "model = model.fix()" in (lab.folder / "my_report.html").read_text(encoding="utf-8")
    assert not (lab.folder / "my_report").exists()

    bench.click("Export")
    dialog.get_by_label("File").fill("typed.svg")
    expect(dialog.get_by_role("radio", name="Picture")).to_be_checked()
    dialog.get_by_label("File").fill("layers.onnx")
    bench.click("Save", dialog)
    expect(dialog.get_by_role("alert")).to_contain_text("This model was opened from layers.onnx")


def test_a_preview_is_verified_as_shown_and_a_comparison_swaps(notebook):
    bench = Bench(notebook, notebook.add('bench = gk.inspect("layers.onnx")\nbench'))
    bench.click("Preview all fixes")
    bench.click("Verify the preview")
    expect(bench.root).to_contain_text("the model without the preview")
    bench.click("Apply")
    notebook.execute('bench.compare(gk.example("loop"))')
    bench.click("Swap")
    expect(bench.root).to_contain_text(re.compile("Before.{0,4}layers.onnx after 1 step"))
    assert notebook.evaluate("bench.code").endswith('gk.example("loop")\n')


def test_a_graph_output_can_be_renamed(notebook):
    bench = Bench(notebook, notebook.add('bench = gk.inspect(gk.example("classifier").fix())\nbench'))
    bench.root.locator('.gk-item[data-id^="o"]', has_text="scores").dispatch_event("click")
    bench.settle()
    bench.click("Rename")
    bench.root.get_by_label("New name").fill("chances")
    bench.root.get_by_label("New name").press("Enter")
    bench.settle()
    assert notebook.evaluate("bench.model.to_onnx().graph.output[0].name") == "chances"


def test_groups_open_in_both_diagrams_of_a_report(browser, tmp_path):
    bench = gk.inspect(layers())
    bench.fix()
    bench.save(tmp_path / "report.html")
    with watched_page(browser) as report:
        report.page.goto((tmp_path / "report.html").as_uri())
        diagram, pair = report.page.locator(".gk-frozen").all()
        for viewer, canvases in ((diagram, 1), (pair, 2)):
            group = viewer.locator(".gk-item.gk-group.gk-opens").last
            item = group.get_attribute("data-id")
            group.locator(".gk-toggle").dispatch_event("click")
            expect(viewer.locator(f'.gk-item[data-id="{item}"]')).to_have_count(0)
            expect(viewer.locator(".gk-item", has_text="Relu").first).to_be_attached()
            viewer.get_by_role("navigation").get_by_role("button").first.click()
            expect(viewer.locator(f'.gk-item[data-id="{item}"]')).to_have_count(canvases)
        report.assert_quiet()


def test_a_reports_long_and_wide_tables_scroll_by_themselves(browser, tmp_path):
    bench = gk.inspect(scaled_chain(400, 2, 1.0, prefix="long_name" * 12))
    bench.set_inputs({"batch": 1})
    bench.save(tmp_path / "report.html")
    with watched_page(browser, width=960, height=700) as report:
        report.page.goto((tmp_path / "report.html").as_uri())
        width, height = report.page.locator("html").evaluate("(page) => [page.scrollWidth, page.scrollHeight]")
        assert width <= 960 and height < 6 * 700


def test_verify_asks_for_a_before_and_then_names_both_models(notebook):
    bench = Bench(notebook, notebook.add('gk.inspect("layers.onnx")'))
    bench.tab("Verify")
    expect(bench.drawer).to_contain_text("nothing to verify against")
    expect(bench.drawer.get_by_role("button", name="Run both")).to_have_count(0)
    bench.click("Fix all")
    bench.click("Run both")
    expect(bench.drawer).to_contain_text("The first model is the model as opened; the second is layers.onnx after")
