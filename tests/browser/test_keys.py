"""Keys, focus and double clicks, in the workbench and in a diagram."""

import pytest
from playwright.sync_api import expect

from tests.browser.bench import Bench
from tests.browser.lab import save_until_written


@pytest.fixture(scope="module")
def shared_notebook(lab, browser):
    with lab.notebook(browser, ["import graphkit as gk"], width=1440, height=900) as notebook:
        notebook.run_all()
        yield notebook


def inspect(notebook, source):
    return Bench(notebook, notebook.add(f"bench = gk.inspect({source})\nbench"))


def steps_of(notebook):
    return notebook.evaluate("bench.code").count("model = ") - 1


def undo_by_key(bench):
    expect(bench.root.locator(":focus").or_(bench.page.locator(".gkw:focus"))).to_have_count(1)
    expect(bench.root.get_by_role("button", name="Redo", exact=True)).to_be_disabled()
    bench.page.keyboard.press("Control+z")
    expect(bench.root.get_by_role("button", name="Redo", exact=True)).to_be_enabled()
    bench.settle()


@pytest.mark.parametrize("shown", ["gk.inspect(gk.example('loop'))", "gk.example('loop').draw()"])
def test_control_s_saves_the_notebook(notebook, shown):
    notebook.add(shown).locator(".gk-surface").click(position={"x": 5, "y": 200})
    save_until_written(lambda: notebook.page.keyboard.press("Control+s"), notebook.path, shown)


def test_shift_enter_moves_on_and_neither_repeats_a_button_nor_drops_the_steps(notebook):
    bench = inspect(notebook, "gk.example('loop')")
    cells = "jupyterapp.shell.currentWidget.content"
    here = notebook.page.evaluate(f"{cells}.activeCellIndex")
    bench.click("Fix with loop_cond_to_bool")
    bench.click("Fix all")
    bench.click("Undo")
    for _ in ("to a new last cell", "to the cell that is there"):
        bench.root.get_by_role("button", name="Undo", exact=True).first.focus()
        notebook.page.wait_for_function(f"{cells}.activeCellIndex === {here}")
        notebook.page.keyboard.press("Shift+Enter")
        notebook.page.wait_for_function(f"{cells}.activeCellIndex === {here + 1}")
        assert notebook.page.evaluate(f"{cells}.widgets.length") == here + 2
        assert steps_of(notebook) == 1


def test_control_z_undoes_the_step_of_a_form_a_button_or_a_field(notebook):
    bench = inspect(notebook, "gk.example('classifier')")
    bench.find("Gemm_head")
    bench.click("Rename")
    bench.root.get_by_label("New name").fill("renamed")
    notebook.page.keyboard.press("Enter")
    expect(bench.selected).to_contain_text("renamed")
    bench.settle()
    undo_by_key(bench)
    assert steps_of(notebook) == 0

    bench.tab("Findings")
    bench.click("Fix all")
    undo_by_key(bench)
    assert steps_of(notebook) == 0

    bench.tab("Inputs")
    field = bench.drawer.get_by_label("Type of image")
    field.fill("float32[2,1,8,8]")
    field.press("Enter")
    bench.settle()
    assert steps_of(notebook) == 1
    undo_by_key(bench)
    assert steps_of(notebook) == 0


def test_control_z_in_a_field_with_typing_undoes_the_typing(notebook):
    bench = inspect(notebook, "gk.example('loop')")
    bench.click("Fix all")
    search = bench.root.get_by_role("searchbox")
    search.press_sequentially("L")
    search.press("Control+z")
    expect(search).to_have_value("")
    assert steps_of(notebook) == 1


def test_the_focus_stays_after_escape_a_link_and_a_breadcrumb(notebook):
    bench = inspect(notebook, "gk.example('loop')")
    bench.click("Fix all")

    def press_breadcrumb():
        bench.find("op:Concat")
        bench.root.locator(".gk-crumbs button").last.click()

    def follow_link():
        bench.find("op:Tanh")
        bench.side.locator(".gk-row-link:visible").first.click()

    def escape_from(open_it):
        open_it()
        for _ in range(2):
            notebook.page.keyboard.press("Escape")

    for wander in (
        press_breadcrumb,
        follow_link,
        lambda: escape_from(lambda: bench.click("Export")),
        lambda: escape_from(lambda: bench.root.get_by_role("searchbox").fill("Loop")),
    ):
        wander()
        bench.settle()
        undo_by_key(bench)
        assert steps_of(notebook) == 0
        bench.click("Redo")


def test_the_focus_is_not_taken_back_from_another_cell(notebook):
    bench = inspect(notebook, "gk.example('loop')")
    bench.root.get_by_role("button", name="Fix all").focus()
    editor = notebook.page.locator(".jp-Cell .cm-content").last
    editor.click()
    notebook.execute("bench.fix()")
    expect(bench.root.get_by_role("button", name="Fix all")).to_have_count(0)
    expect(editor).to_be_focused()


def double_click(bench, control):
    """As slowly as a hand may: the first click has had its whole effect before the second."""
    control.hover()
    mouse = bench.page.mouse
    for count in (1, 2):
        mouse.down(click_count=count)
        mouse.up(click_count=count)
        bench.settle()


def test_a_double_click_on_fix_applies_one_repair(notebook):
    bench = inspect(notebook, "gk.example('classifier')")
    fixes = bench.root.get_by_role("button", name="Fix with")
    assert fixes.count() > 1
    double_click(bench, fixes.first)
    assert steps_of(notebook) == 1
    bench.click("Undo")
    fixes.first.dblclick()
    bench.settle()
    assert steps_of(notebook) == 1


def test_a_double_click_opens_bypasses_and_converts_once(notebook):
    bench = inspect(notebook, "gk.example('jit')")
    bench.root.get_by_role("button", name="Convert to ONNX").first.dblclick()
    bench.settle()
    assert steps_of(notebook) == 1

    bench.find("op:Relu")
    double_click(bench, bench.root.get_by_role("button", name="Bypass", exact=True))
    assert steps_of(notebook) == 1
    bench.root.locator("form").get_by_role("button", name="Bypass", exact=True).dblclick()
    bench.settle()
    assert steps_of(notebook) == 2
    expect(bench.root.get_by_role("alert")).to_have_count(0)

    double_click(bench, bench.root.get_by_role("button", name="Open", exact=True))
    expect(bench.root.get_by_role("dialog")).to_be_visible()
    assert steps_of(notebook) == 2
    bench.root.get_by_role("dialog").get_by_role("button", name="classifier").dblclick()
    bench.settle()
    bench.click("Undo")
    assert steps_of(notebook) == 2


def test_quick_clicks_on_undo_all_count(notebook):
    bench = inspect(notebook, "gk.example('loop')")
    bench.click("Fix with loop_cond_to_bool")
    bench.click("Fix all")
    double_click(bench, bench.root.get_by_role("button", name="Undo", exact=True).first)
    assert steps_of(notebook) == 0


def test_a_click_outside_the_open_dialog_keeps_pasted_text(notebook):
    bench = inspect(notebook, "gk.example('loop')")
    backdrop, corner = bench.root.locator(".gkw-backdrop"), {"x": 3, "y": 3}
    bench.click("Open")
    backdrop.click(position=corner)
    expect(backdrop).to_have_count(0)
    bench.click("Open")
    bench.root.get_by_label("Pasted graph").fill("graph(%x):")
    backdrop.click(position=corner)
    expect(bench.root.get_by_label("Pasted graph")).to_have_value("graph(%x):")
