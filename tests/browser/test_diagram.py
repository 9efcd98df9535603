"""The diagram of a cell, in real JupyterLab."""

import nbformat
import pytest
from nbconvert import HTMLExporter
from playwright.sync_api import expect

import graphkit as gk
from graphkit.display import Diagram, assets
from tests.browser.lab import watched_page
from tests.draw.helpers import layered

SETUP = """
import graphkit as gk
from onnx import TensorProto, helper

def chain(names):
    nodes = [helper.make_node(["Relu", "Tanh"][i % 2], [f"v{i}"], [f"v{i + 1}"], name) for i, name in enumerate(names)]
    first, last = (helper.make_tensor_value_info(f"v{i}", TensorProto.FLOAT, [2]) for i in (0, len(names)))
    graph = helper.make_graph(nodes, "chain", [first], [last])
    return gk.load(helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)]))

layers = chain([f"/layer.{i // 20}/op{i}" for i in range(120)])
"""
HOSTILE = '<img src=x onerror="a()">$x$'


@pytest.fixture(scope="module")
def notebook(lab, browser):
    with lab.notebook(browser, [SETUP], height=1100) as notebook:
        notebook.run_all()
        yield notebook
        notebook.assert_quiet()


def shown(notebook, source):
    output = notebook.add(source)
    output.locator(".gk-viewer").scroll_into_view_if_needed()
    output.locator(".gk-item").first.wait_for()
    return output


def transform(scope):
    return scope.locator(".gk-surface > svg > g").get_attribute("transform")


def drag(page, surface, dx, dy):
    box = surface.bounding_box()
    x, y = box["x"] + 20, box["y"] + box["height"] / 2
    page.mouse.move(x, y)
    page.mouse.down()
    page.mouse.move(x + dx, y + dy, steps=3)
    page.mouse.up()


def test_unfolding_shows_the_group_and_leaves_other_diagrams_as_they_are(notebook):
    other, output = shown(notebook, "layers"), shown(notebook, "layers")
    expect(output.locator(".gk-static")).to_be_hidden()
    group = output.locator(".gk-group", has_text="layer.1 … layer.5")
    item = group.get_attribute("data-id")
    group.locator(".gk-toggle").click()
    expect(output.locator(f'.gk-frame[data-id="{item}"] .gk-frame-title')).to_be_in_viewport(ratio=1)
    expect(output.locator(".gk-group", has_text="layer.5")).to_be_in_viewport(ratio=1)
    expect(other.locator(f'[data-area="{item}"]')).to_have_count(0)
    output.locator(f'.gk-frame[data-id="{item}"] .gk-frame-title').dblclick()
    expect(output.locator(f'.gk-group[data-id="{item}"]')).to_be_visible()


def test_search_details_keys_and_trace(notebook):
    output, keyboard = shown(notebook, "layers"), notebook.page.keyboard
    output.get_by_label("Search").fill("op90")
    output.locator(".gk-hit").click()
    expect(output.locator(".gk-details-name")).to_have_text("/layer.4/op90")
    expect(output.locator(".gk-selected")).to_be_in_viewport()
    output.locator(".gk-selected").click()
    keyboard.press("ArrowDown")
    expect(output.locator(".gk-details-name")).to_have_text("/layer.4/op91")
    output.get_by_role("button", name="Trace ↓").click()
    expect(output.locator(".gk-node.gk-trace-down")).to_have_count(8)
    output.get_by_role("button", name="Focus", exact=True).click()
    expect(output.locator(".gk-item")).to_have_count(5)


def test_the_wheel_is_the_notebooks_until_the_canvas_is_clicked(notebook):
    output, mouse = shown(notebook, "layers"), notebook.page.mouse
    surface = output.locator(".gk-surface")
    wheel = "(e) => e.dispatchEvent(new WheelEvent('wheel', {deltaY: 100, bubbles: true, cancelable: true}))"
    opening = transform(output)
    assert surface.evaluate(wheel) is True
    assert transform(output) == opening
    surface.click(position={"x": 20, "y": 200})
    mouse.wheel(0, -100)
    expect(output.locator(".gk-surface > svg > g")).not_to_have_attribute("transform", opening)


def test_names_stay_text_in_both_themes(notebook):
    output = shown(notebook, f"chain([{HOSTILE!r}])")
    output.locator(".gk-node").click()
    expect(output.locator(".gk-details-name")).to_have_text(HOSTILE)
    expect(output.locator(".gk-node .gk-row")).to_have_text(HOSTILE)
    expect(output.locator(".gk-viewer img")).to_have_count(0)
    notebook.set_theme("dark")
    expect(output.locator(".gk-name").first).to_have_css("fill", "rgb(232, 235, 240)")
    notebook.set_theme("light")
    expect(output.locator(".gk-name").first).to_have_css("fill", "rgb(28, 35, 48)")


def test_before_and_after_move_together_and_overlay(notebook):
    output = shown(notebook, "gk.compare(layers, layers.bypass('/layer.3/op70'))")
    before, after = (output.locator(f'[data-side="{side}"]') for side in ("before", "after"))
    expect(before.locator(".gk-removed")).to_be_in_viewport()
    twins = [side.locator(".gk-node", has_text="op69") for side in (before, after)]
    heights = [twin.bounding_box()["y"] for twin in twins]
    drag(notebook.page, before.locator(".gk-surface"), 0, 60)
    assert [twin.bounding_box()["y"] for twin in twins] == pytest.approx([y + 60 for y in heights], abs=1)
    output.get_by_role("button", name="Overlay").click()
    expect(output.locator('[data-side="overlay"] .gk-node.gk-removed')).to_contain_text("op70")


def test_a_saved_notebook_shows_the_picture_without_its_kernel(lab, browser, tmp_path):
    with lab.notebook(browser, ["import graphkit as gk; gk.example('loop')"]) as live:
        live.run_all()
        live.output(0).locator(".gk-item").first.wait_for()
        saved = live.save()
    untrusted = lab.folder / "untrusted.ipynb"
    saved.cells[0].source += " "
    nbformat.write(saved, untrusted)
    for path in (live.path, untrusted):
        with lab.open(browser, path) as reopened:
            assert_picture_loads(reopened.output(0))
            expect(reopened.output(0).get_by_text("widget")).to_be_hidden()
    (tmp_path / "export.html").write_text(HTMLExporter().from_notebook_node(saved)[0], encoding="utf-8")
    with watched_page(browser) as exported:
        exported.page.goto((tmp_path / "export.html").as_uri(), wait_until="domcontentloaded")
        assert_picture_loads(exported.page)


def assert_picture_loads(scope):
    picture = scope.get_by_alt_text("Diagram of the graph")
    expect(picture).to_be_visible()
    assert picture.evaluate("async (image) => { await image.decode(); return image.naturalHeight; }") > 300


def test_an_exported_page_shows_details_offline(browser, tmp_path):
    gk.example("loop").draw().save(tmp_path / "loop.html")
    with watched_page(browser) as watched:
        watched.page.goto((tmp_path / "loop.html").as_uri())
        watched.page.locator(".gk-node.gk-error", has_text="Loop_grow").click()
        expect(watched.page.locator(".gk-details")).to_contain_text("bool")
        watched.assert_quiet()


def test_an_exported_page_opens_folded_groups(browser, tmp_path):
    Diagram(layered()).save(tmp_path / "layers.html")
    with watched_page(browser) as watched:
        page = watched.page
        page.goto((tmp_path / "layers.html").as_uri())
        page.locator(".gk-group", has_text="layer.1 … layer.5").locator(".gk-toggle").click()
        page.locator(".gk-node", has_text="Tanh").first.click()
        expect(page.locator(".gk-details")).to_contain_text("Documentation of Tanh")
        page.locator(".gk-crumbs button").first.click()
        expect(page.locator(".gk-group", has_text="layer.1 … layer.5")).to_be_visible()
        watched.assert_quiet()


def test_the_toolbar_colours_unfolds_and_resets(notebook):
    output = shown(notebook, "layers")
    expect(output.get_by_label("Colour by").locator("option", has_text="Difference")).to_have_count(0)
    output.get_by_label("Colour by").select_option(label="dtype")
    expect(output.locator(".gk-legend")).to_contain_text("float32")
    output.get_by_role("button", name="Unfold all").click()
    expect(output.locator(".gk-node")).to_have_count(120)
    expect(output.locator(".gk-minimap")).to_be_visible()
    output.get_by_role("button", name="Reset the view").click()
    expect(output.locator(".gk-group").first).to_be_attached()
    expect(output.get_by_label("Colour by")).to_have_value("dtype")


def test_linked_modules_run_once_each_in_a_scope_of_their_own(browser, tmp_path):
    modules = {
        "log": 'const name = "log";\nexport const log = [name];',
        "left": 'import { log } from "./log.js";\nconst name = "left";\nexport function left() {\nlog.push(name);\n}',
        "entry": 'import * as first from "./left.js";\nimport {\n  log,\n} from "./log.js";\n'
        "first.left();\nwindow.result = [...log, typeof left];",
    }
    for name, text in modules.items():
        (tmp_path / f"{name}.js").write_text(text + "\n")
    with watched_page(browser) as watched:
        watched.page.add_script_tag(content=assets.script(tmp_path / "entry.js"), type="module")
        assert watched.page.wait_for_function("window.result").json_value() == ["log", "left", "undefined"]
