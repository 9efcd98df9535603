"""Running a cell again frees its widgets, and leaves those on screen working, in real JupyterLab."""

from playwright.sync_api import expect

from tests.browser.test_diagram import SETUP

COUNTING = """
import weakref, ipywidgets
from graphkit.model import analysis_of
analyses = []

def model():
    made = chain([f"/layer.{i // 20}/op{i}" for i in range(120)])
    analyses.append(weakref.ref(analysis_of(made)))
    return made
"""
CELLS = [SETUP + COUNTING, "display(model())", "ipywidgets.VBox([gk.inspect(model())])", "gk.inspect(model())"]


def unfold(output):
    """Any group, since the folding at the start depends on the room."""
    output.scroll_into_view_if_needed()
    items = output.locator(".gk-live .gk-item")
    toggle = output.locator(".gk-live .gk-item.gk-group .gk-toggle").last
    expect(toggle).to_be_attached()
    shown = items.count()
    toggle.dispatch_event("click")
    expect(items).not_to_have_count(shown)


def test_running_a_cell_again_frees_its_model_and_no_other(lab, browser):
    with lab.notebook(browser, CELLS, height=3000) as notebook:
        notebook.run_all()
        for _ in range(5):
            notebook.run(3)
        # IPython's _, __ and ___ hold the last three.
        assert notebook.evaluate("[n for n, analysis in enumerate(analyses) if analysis()]") == [0, 1, 5, 6, 7]
        for cell in (1, 2, 3):
            unfold(notebook.output(cell))
        notebook.assert_quiet()
        notebook.save()
        notebook.page.reload()
        unfold(notebook.output(3))
