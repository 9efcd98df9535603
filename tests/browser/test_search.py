"""Search, and the way back to the source, in JupyterLab. The tests share one notebook."""

import pytest
from playwright.sync_api import expect

from tests.browser.bench import Bench
from tests.origins import layers


@pytest.fixture(scope="module")
def shared_notebook(lab, browser):
    layers().save(lab.folder / "layers.onnx")
    with lab.notebook(browser, ["import graphkit as gk"], width=1440, height=900) as notebook:
        notebook.run_all()
        yield notebook


def test_enter_takes_the_first_hit_for_all_that_was_typed(notebook):
    bench = Bench(notebook, notebook.add("gk.inspect('layers.onnx')"))
    field, keyboard = bench.root.get_by_role("searchbox"), notebook.page.keyboard
    field.fill("softmax")
    expect(bench.root.locator(".gk-hit")).to_have_count(12)
    keyboard.type(" layer.3\n")
    expect(bench.selected).to_contain_text("Softmax")
    bench.tab("Node")
    expect(bench.side).to_contain_text("body.layers.3.attn")
    expect(bench.side.get_by_text("model.py:14").first).to_be_visible()
    expect(bench.side.get_by_text("linear.py:134")).to_be_hidden()
    bench.side.get_by_text("Call stack").click()
    expect(bench.side.get_by_text("linear.py:134")).to_be_visible()

    field.fill("softmax layer.99")
    keyboard.press("Enter")
    expect(bench.root.get_by_text("0 found")).to_be_visible()
    expect(bench.side).to_contain_text("body.layers.3.attn")
