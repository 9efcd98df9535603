"""Long names in tables, the Inputs form, Explain, and the word on files that an upload leaves."""

import pytest
from playwright.sync_api import expect

from tests.browser.bench import Bench
from tests.workbench.test_tables_and_inputs import INIT, PREDICT

NAME = "/encoder/layer.3/" + "attention/self/" * 12 + "Softmax_output_0"
NODES = " ".join(f"v{n + 1} = Relu(v{n})" for n in range(9))
MODEL = f"""<ir_version: 8, opset_import: ["": 17]> g (float[batch_size, 4] v0) => (float[?, 4] y) {{
    {NODES} "{NAME}" = Neg(v9) y = Softmax("{NAME}") }}"""


@pytest.fixture(scope="module")
def shared_notebook(lab, browser):
    with lab.notebook(browser, ["import graphkit as gk"], width=1440, height=900) as notebook:
        notebook.run_all()
        yield notebook


@pytest.fixture
def bench(notebook):
    return Bench(notebook, notebook.add(f"bench = gk.inspect({MODEL!r})\nbench"))


def test_a_long_name_is_cut_in_the_middle_and_copies_whole(bench):
    cell = bench.row(NAME).locator("td").first
    expect(cell).to_have_attribute("title", NAME)
    assert cell.evaluate("(cell) => cell.scrollWidth <= cell.clientWidth")
    assert cell.locator("span").evaluate("(head) => head.scrollWidth > head.clientWidth && head.clientWidth > 100")
    cell.scroll_into_view_if_needed()
    box = cell.bounding_box()
    bench.page.mouse.move(box["x"] + 3, box["y"] + 12)
    bench.page.mouse.down()
    bench.page.mouse.move(box["x"] + box["width"] - 3, box["y"] + 12, steps=3)
    bench.page.mouse.up()
    bench.settle()
    assert bench.page.evaluate("getSelection().toString()") == NAME


def test_an_open_explanation_follows_a_number_for_a_named_size(bench, notebook):
    bench.find("op:Softmax")
    bench.click("Explain")
    sheet = bench.root.locator(".gkw-sheet")
    sheet.get_by_label("What to explain").select_option(label="axis 0")
    expect(sheet).to_contain_text("Axis 0 is batch_size. It comes from axis 0 of the input 'v0'.")
    expect(sheet.get_by_role("button")).to_have_count(1)
    sheet.get_by_text("11 steps hand it on unchanged").click()
    sheet.get_by_role("button", name="v5: ").click()
    expect(bench.selected).to_contain_text("Relu")
    expect(sheet.get_by_role("button")).to_have_count(12)

    bench.tab("Inputs")
    bench.drawer.get_by_label("Type of v0").fill("batch_size=1")
    bench.page.keyboard.press("Enter")
    expect(sheet).to_contain_text("Axis 0 is 1.")
    expect(sheet).not_to_contain_text("batch_size")
    expect(bench.drawer.get_by_label("Type of v0")).to_have_value("float32[1,4]")
    assert 'with_inputs({"batch_size": 1})' in notebook.evaluate("bench.code")

    bench.click("Undo")
    expect(sheet).to_contain_text("Axis 0 is batch_size.")
    bench.drawer.get_by_label("Numbers for named sizes").fill("batch_size = 7")
    bench.click("Set types")
    expect(sheet).to_contain_text("Axis 0 is 7.")


def test_an_upload_says_which_files_it_did_not_use(bench):
    texts = {"predict_net.pbtxt": PREDICT, "train_net.pbtxt": PREDICT, "init_net.pbtxt": INIT}
    bench.click("Open")
    files = [{"name": name, "mimeType": "text/plain", "buffer": text.encode()} for name, text in texts.items()]
    bench.root.get_by_label("Upload a model").set_input_files(files)
    expect(bench.root.get_by_role("status")).to_contain_text("init_net.pbtxt. Not used: train_net.pbtxt.")
