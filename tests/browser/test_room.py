"""The room that the diagram gets, and what stays in view. The file browser is open, as it is for a new user."""

import onnx
import pytest
from playwright.sync_api import expect

from tests.browser.bench import Bench
from tests.workbench.helpers import model_of, scaled_chain

LAYERS, BROKEN = "'layers.onnx'", "gk.example('loop')"
LARGE, SMALL, NARROW = (1440, 900), (1024, 768), (960, 700)

LIES_WITHIN = """([inner, outer]) => {
  const boundsOf = (query) =>
    [...document.querySelectorAll(query)].filter((el) => el.checkVisibility()).map((el) => el.getBoundingClientRect());
  const [parts, frame] = [boundsOf(inner), boundsOf(outer).at(-1)];
  return parts.length > 0 && parts.every(({ left, top, right, bottom }) =>
    Math.min(left - frame.left, top - frame.top, frame.right - right, frame.bottom - bottom) > -1);
}"""
IS_UNCOVERED = """(box) => {
  const { right, bottom } = box.getBoundingClientRect();
  return Boolean(document.elementFromPoint(right - 5, bottom - 5).closest(".gk-surface"));
}"""
# The controls that a click would not reach, or that stick out. What scrolls is left out.
OUT_OF_REACH = """(root) => {
  const frame = root.getBoundingClientRect();
  const bars = ".gkw-toolbar, .gkw-stage-bar, .gk-pane-title, .gk-tools, .gkw-drawer-bar, .gkw-verdict, header";
  return [...root.querySelectorAll(`:is(${bars}) :is(button, input, select)`)].filter((el) => {
    const { left, top, right, bottom } = el.getBoundingClientRect();
    const isHit = (x) => el.contains(document.elementFromPoint(x, (top + bottom) / 2));
    return el.checkVisibility() && !(left >= frame.left && right <= frame.right && isHit(left + 3) && isHit(right - 3));
  }).map((el) => el.ariaLabel || el.textContent);
}"""
# Of a group's muted words with its tinted card, as WCAG defines it.
CONTRAST = """(group) => {
  const style = (query) => getComputedStyle(group.querySelector(query));
  const rgb = (query) => style(query).fill.match(/[0-9.]+/g).map((part) => part / 255);
  const [tint, share] = [rgb(".gk-tint"), style(".gk-tint").fillOpacity];
  const paper = rgb(".gk-card").map((part, at) => part * (1 - share) + tint[at] * share);
  const light = (color) => [0.2126, 0.7152, 0.0722].reduce(
    (sum, weight, at) => sum + weight * ((color[at] + 0.055) / 1.055) ** 2.4, 0.05);
  return light(rgb(".gk-muted")) / light(paper);
}"""


def layers():
    """Six layers of five blocks of six nodes, with other operators in each layer."""
    ops = ["Relu", "Tanh", "Neg", "Abs", "Sin", "Cos", "Exp"]
    values = ["x", *(f"v{index}" for index in range(179)), "y"]
    names = [f"/layer.{index // 30}/block.{index // 6 % 5}/op{index}" for index in range(180)]
    nodes = [onnx.helper.make_node(ops[i % 7], [values[i]], [values[i + 1]], name) for i, name in enumerate(names)]
    return model_of(nodes, "y")


@pytest.fixture(scope="module")
def shared_notebook(lab, browser):
    onnx.save(layers(), lab.folder / "layers.onnx")
    for name, gain in (("first", 1.0), ("second", 1.25)):
        onnx.save(scaled_chain(4, 2, gain), lab.folder / f"{name}.onnx")
    with lab.notebook(browser, ["import graphkit as gk"]) as notebook:
        notebook.page.evaluate("() => jupyterapp.shell.expandLeft()")
        notebook.run_all()
        yield notebook


def resize(page, window):
    page.set_viewport_size(dict(zip(("width", "height"), window, strict=True)))
    page.wait_for_function(
        """() => { const pane = document.querySelector(".jp-WindowedPanel-outer");
        const bench = document.querySelector(".gkw");
        bench?.scrollIntoView({ block: "center" });
        const fits = !bench || Math.abs(pane.clientHeight - bench.offsetHeight - 20) < 2;
        return fits && Math.abs(innerWidth - pane.getBoundingClientRect().right - 40) < 5; }"""
    )


def inspect(notebook, source, window=LARGE):
    resize(notebook.page, window)
    bench = Bench(notebook, notebook.add(f"bench = gk.inspect({source})\nbench"))
    resize(notebook.page, window)
    return bench


def wait_within(page, inner, outer=".gk-surface"):
    page.wait_for_function(LIES_WITHIN, arg=[inner, outer])


def canvas_size(scope):
    box = scope.locator(".gk-surface:visible").last.bounding_box()
    return box["width"], box["height"]


def scale_of(scope):
    return scope.locator(".gk-surface:visible > svg > g").evaluate("(world) => world.getCTM().a")


@pytest.mark.parametrize(("window", "least"), [(LARGE, (1060, 680)), (SMALL, (645, 550)), ((1920, 1080), (1540, 860))])
def test_a_healthy_model_is_all_diagram_and_opens_whole(notebook, window, least):
    bench = inspect(notebook, LAYERS, window)
    width, height = canvas_size(bench.root)
    assert width >= least[0] and height >= least[1]
    wait_within(bench.page, ".gkw", ".jp-WindowedPanel-outer")
    wait_within(bench.page, ".gk-item")
    assert scale_of(bench.root) >= 0.7
    expect(bench.root.get_by_role("tab", name="Findings: No errors")).to_be_visible()
    expect(bench.root.get_by_role("tabpanel")).to_have_count(0)


def test_a_diagram_in_a_cell_opens_whole_and_its_panel_hides_no_selection(notebook):
    resize(notebook.page, SMALL)
    output = notebook.add(f"gk.load({LAYERS}).draw()")
    wait_within(notebook.page, ".gk-item")
    assert scale_of(output) >= 0.7
    assert output.locator(".gk-viewer").bounding_box()["height"] <= 650
    output.get_by_label("Search").fill("op100")
    output.locator(".gk-hit").first.click()
    expect(output.locator(".gk-details-name")).to_contain_text("op100")
    wait_within(notebook.page, ".gk-selected")
    output.get_by_role("button", name="Reset the view").click()
    expect(output.locator(".gk-node", has_text="op100")).to_have_count(0)
    output.get_by_role("button", name="Close the details").click()
    wait_within(notebook.page, ".gk-item")


def test_a_broken_model_shows_its_findings_and_fix_all_at_once(notebook):
    bench = inspect(notebook, BROKEN, SMALL)
    expect(bench.root.get_by_role("button", name="Fix all")).to_be_in_viewport(ratio=1)
    expect(bench.root.locator(".gkw-finding").first).to_be_in_viewport(ratio=1)
    assert canvas_size(bench.root) >= (385, 550)
    wait_within(bench.page, ".gk-item")
    bench.click("Fix all")
    expect(bench.root.locator("table")).to_have_count(0)
    bench.click("Close the panel")
    assert canvas_size(bench.root)[0] >= 645
    bench.click("Undo")
    expect(bench.root.get_by_role("button", name="Fix all")).to_be_visible()


def test_panels_open_when_needed_and_close_again(notebook):
    bench = inspect(notebook, LAYERS)
    whole, panels = canvas_size(bench.root), bench.root.get_by_role("tabpanel")
    bench.root.locator(".gk-item").first.click()
    expect(panels).to_have_accessible_name("Node")
    bench.page.keyboard.press("Escape")
    expect(panels).to_have_count(0)
    notebook.execute("bench.selection = '/layer.0/block.0/op1'")
    expect(panels).to_contain_text("Tanh")
    bench.click("Close the panel")
    for name in ("Passes", "Costs"):
        for count in (1, 0):
            bench.root.get_by_role("tab", name=name).click()
            expect(panels).to_have_count(count)
    bench.tab("Run")
    bench.click("Run")
    expect(bench.root.get_by_role("tab", name="Statistics")).to_be_visible()
    expect(panels).to_have_count(1)
    bench.tab("Statistics")
    for count in (1, 0):
        bench.page.keyboard.press("Escape")
        expect(panels).to_have_count(count)
    assert canvas_size(bench.root) == whole


def test_no_control_is_cut_off_or_covered_at_any_width(notebook):
    bench = inspect(notebook, BROKEN)
    bench.click("Fix with loop_cond_to_bool")
    for width in (1920, 1280, 1024, 960, 800, 600):
        resize(bench.page, (width, 768))
        for step in ("Findings", "Preview all fixes", "Values", "Cancel", "Close the tables"):
            (bench.tab if step in ("Findings", "Values") else bench.click)(step)
            assert bench.root.evaluate(OUT_OF_REACH) == [], (width, step)


def test_a_preview_gets_the_width_and_keeps_its_buttons(notebook):
    bench = inspect(notebook, BROKEN, NARROW)
    bench.click("Preview all fixes")
    for name in ("Cancel", "Apply"):
        expect(bench.root.get_by_role("button", name=name, exact=True)).to_be_in_viewport(ratio=1)
    assert canvas_size(bench.root)[0] >= 290
    bench.click("Cancel")
    expect(bench.root.get_by_role("button", name="Fix all")).to_be_visible()


def test_a_node_chosen_in_a_comparison_stays_in_view_beside_its_details(notebook):
    bench = inspect(notebook, LAYERS, SMALL)
    notebook.execute("bench.bypass('/layer.3/block.2/op104')")
    bench.tab("Before / after")
    bench.root.locator("[data-side=before] .gk-node.gk-removed").click()
    expect(bench.side).to_contain_text("op104")
    wait_within(bench.page, "[data-side=before] .gk-item.gk-selected", "[data-side=before] .gk-surface")


def test_the_selection_stays_in_view_as_panels_open_and_the_window_shrinks(notebook):
    bench = inspect(notebook, LAYERS)
    bench.find("op100")
    bench.click("Close the panel")
    surface, node = bench.root.locator(".gk-surface").bounding_box(), bench.selected.bounding_box()
    mouse = bench.page.mouse
    mouse.move(node["x"] + 5, node["y"] + 5)
    mouse.down()
    mouse.move(surface["x"] + surface["width"] - 130, surface["y"] + surface["height"] - 110, steps=3)
    mouse.up()
    for change in (lambda: bench.tab("Node"), lambda: bench.tab("Values"), lambda: resize(bench.page, NARROW)):
        change()
        wait_within(bench.page, ".gk-item.gk-selected")
        bench.page.wait_for_function(IS_UNCOVERED, arg=bench.selected.locator(".gk-card").element_handle())


def test_an_untouched_picture_stays_whole_in_another_window_and_in_full_screen(notebook):
    bench = inspect(notebook, "gk.example('classifier').fix()")
    resize(bench.page, SMALL)
    wait_within(bench.page, ".gk-item")
    bench.click("Full screen")
    wait_within(bench.page, ".gk-item")
    assert canvas_size(bench.root)[1] >= SMALL[1] - 75
    assert bench.root.evaluate(OUT_OF_REACH) == []
    bench.click("Full screen")


def test_unfolding_and_folding_keep_the_group_in_view_and_open_no_panel(notebook):
    bench = inspect(notebook, LAYERS, SMALL)
    bench.find("op0")
    bench.page.keyboard.press("Escape")
    expect(bench.root.get_by_role("tabpanel")).to_have_count(0)
    bench.click("Fit to the canvas (F)")
    group = bench.root.locator(".gk-group", has_text="block.4").first
    item = group.get_attribute("data-id")
    group.locator(".gk-card").dblclick(force=True)
    wait_within(bench.page, f'[data-area="{item}"]')
    bench.root.locator(f'.gk-frame[data-id="{item}"] .gk-toggle').click()
    wait_within(bench.page, f'.gk-group[data-id="{item}"]')
    expect(bench.root.get_by_role("tabpanel")).to_have_count(0)


def test_reset_from_a_deep_node_shows_the_whole_model(notebook):
    bench = inspect(notebook, LAYERS)
    opening = bench.items.count()
    bench.click("Unfold all")
    bench.find("op170")
    bench.click("Zoom in (+)")
    bench.click("Reset the view")
    expect(bench.items).to_have_count(opening)
    wait_within(bench.page, ".gk-item")


def test_crowded_breadcrumbs_give_way_from_the_outermost(notebook):
    bench = inspect(notebook, LAYERS, NARROW)
    notebook.execute("bench.rename('x', 'pixels')")
    bench.find("op170")
    crumbs = bench.root.locator(".gk-crumbs:visible button")
    widths = crumbs.evaluate_all("(all) => all.map((el) => [el.clientWidth, el.scrollWidth])")
    *outer, _ = [shown for shown, whole in widths if shown < whole]
    assert outer and max(outer) <= 32 and widths[-1][0] == widths[-1][1]


def test_the_inspector_starts_at_the_top_for_each_node(notebook):
    bench = inspect(notebook, LAYERS, NARROW)
    bench.find("op100")
    details = bench.side.locator(".gkw-node-details")
    bench.tab("Values")
    assert details.evaluate("(el) => ((el.scrollTop = 999), el.scrollTop)") > 0
    bench.find("op101")
    expect(details).to_contain_text("op101")
    assert details.evaluate("(el) => el.scrollTop") == 0


def test_a_comparison_names_its_sides_and_swaps_them(notebook):
    bench = inspect(notebook, "'second.onnx'")
    bench.click("Compare")
    expect(bench.root.get_by_role("dialog")).to_contain_text('becomes "before"')
    bench.root.get_by_label("Path of the model").fill("first.onnx")
    bench.click("Open file")
    before, after = (bench.root.locator(f"[data-side={side}] .gk-pane-title") for side in ("before", "after"))
    for earlier, later in (("first", "second"), ("second", "first")):
        expect(before).to_contain_text(f"{earlier}.onnx")
        expect(after).to_contain_text(f"{later}.onnx")
        bench.click("Swap")


def test_a_model_that_opens_with_its_findings_is_laid_out_for_the_room_beside_them(notebook):
    notebook.execute("import onnx; broken = onnx.load('layers.onnx'); broken.graph.node[0].op_type = 'Mystery'")
    bench = inspect(notebook, "broken", SMALL)
    expect(bench.root.locator(".gkw-findings")).to_be_visible()
    bench.settle()
    assert notebook.evaluate("bench._session.explorer.view.room[0]") < canvas_size(bench.root)[0] + 50


def test_every_cost_column_shows_in_a_small_window(notebook):
    notebook.execute(
        "import onnx; named = onnx.load('layers.onnx')\n"
        "named.graph.output[0].type.tensor_type.ClearField('shape')\n"
        "named.graph.input[0].type.tensor_type.shape.dim[0].dim_param = 'a_size_with_a_name_as_long_as_a_formula'"
    )
    bench = inspect(notebook, "named", SMALL)
    bench.tab("Costs")
    wait_within(bench.page, ".gkw-table th", ".gkw-table")


def test_words_on_a_coloured_group_can_be_read_in_the_dark(notebook):
    bench = inspect(notebook, LAYERS)
    notebook.execute("bench.run()")
    notebook.set_theme("dark")
    contrast = bench.root.locator(".gk-group:has(.gk-tint):has(.gk-muted)").first.evaluate(CONTRAST)
    notebook.set_theme("light")
    assert contrast >= 4


def test_a_notice_shows_while_the_foot_of_the_workbench_is_scrolled_out(notebook):
    bench = inspect(notebook, BROKEN)
    bench.root.evaluate("(root) => { root.style.height = '2000px'; root.scrollIntoView({block: 'start'}); }")
    bench.click("Fix all")
    assert bench.page.evaluate(LIES_WITHIN, [".gkw-notice span", ".jp-WindowedPanel-outer"])


def test_a_model_opened_in_an_empty_workbench_comes_into_view(notebook):
    resize(notebook.page, LARGE)
    bench = Bench(notebook, notebook.add("gk.inspect()"))
    bench.root.get_by_label("Path of the model").fill("layers.onnx")
    bench.click("Open file")
    wait_within(bench.page, ".gkw", ".jp-WindowedPanel-outer")
