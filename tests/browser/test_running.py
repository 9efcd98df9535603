"""Runs, blame and sizes in JupyterLab. The tests share one notebook."""

import numpy as np
import onnx
import pytest
from playwright.sync_api import expect

from tests.browser.bench import Bench
from tests.workbench.helpers import FILTERING, LOOPING, OVERFLOWING, scaled_chain

HALF = OVERFLOWING.replace("TYPE", "float16")


@pytest.fixture(scope="module")
def shared_notebook(lab, browser):
    for name, gain in (("before", 1.0), ("after", 1.25)):
        onnx.save(scaled_chain(8, 3, gain), lab.folder / f"{name}.onnx")
    with lab.notebook(browser, ["import graphkit as gk"], width=1440, height=900) as notebook:
        notebook.run_all()
        yield notebook


def inspect(notebook, source):
    return Bench(notebook, notebook.add(f"bench = gk.inspect({source!r})\nbench"))


def test_an_overflow_is_found_looked_at_and_mended_by_clicks(notebook, tmp_path):
    x = np.zeros((1, 3, 12, 10), np.float16)
    x[0, 0, 0, 0] = 4
    np.savez(tmp_path / "mine.npz", x=x)
    bench = inspect(notebook, HALF)
    bench.tab("Run")
    bench.side.get_by_label("Upload inputs").set_input_files(tmp_path / "mine.npz")
    expect(bench.side.locator("code", has_text="mine.npz")).to_be_visible()
    bench.click("Run")
    expect(bench.root.locator(".gk-item.gk-inf.gk-selected")).to_contain_text("square")
    expect(bench.row("squared").locator("td").last).to_have_text("1")

    bench.tab("Node")
    expect(bench.side.locator(".gk-slice-picture")).to_contain_text("inf")
    bench.row("x").click()
    expect(bench.side.locator(".gk-details-title")).to_have_text("x")
    picture = bench.side.locator("canvas")
    assert picture.evaluate("(c) => [...c.getContext('2d').getImageData(0, 0, 2, 1).data]") == [
        255,
        0,
        0,
        255,
        0,
        0,
        0,
        255,
    ]
    expect(bench.side.locator(".gk-histogram rect")).to_have_count(32)
    picture.click(position={"x": 2, "y": 2})
    expect(bench.side.locator(".gk-slice-grid span").first).to_have_text("4")

    bench.tab("Run")
    bench.click("Convert to float16")
    expect(bench.side).to_contain_text("has changed since it last ran")
    expect(bench.root.get_by_role("tab", name="Statistics")).to_have_count(0)
    bench.click("Run")
    expect(bench.side.get_by_label("Run result")).to_contain_text("No value holds NaN")
    bench.click("Profile")
    expect(bench.root.get_by_label("Colour by")).to_have_value("time")
    expect(bench.rows.first).to_contain_text("s")


def test_stop_ends_an_endless_run(lab, notebook):
    np.savez(lab.folder / "endless.npz", trips=np.array(2**60), x=np.float32([1, 1]))
    bench = inspect(notebook, LOOPING)
    bench.tab("Run")
    bench.side.get_by_label("Path of an .npz file").fill("endless.npz")
    bench.side.get_by_role("button", name="Run", exact=True).click()
    expect(bench.root.locator(".gkw-working")).to_contain_text("%")
    bench.root.get_by_role("button", name="Stop").click()  # It shows only after a while.
    expect(bench.root.locator(".gkw-notice")).to_have_text("Stopped.")
    assert notebook.evaluate("'model.run' in bench.code") is False


def test_a_point_of_the_plot_selects_its_node_in_the_workbench(notebook):
    bench = inspect(notebook, "after.onnx")
    notebook.execute("bench.compare('before.onnx')")
    bench.tab("Verify")
    bench.click("Run both")
    bench.click("Worst layers")
    expect(bench.rows.first.locator("td").first).to_have_text("n3")
    bench.drawer.locator(".gk-plot g", has_text="nv7:").click()
    expect(bench.side.locator(".gk-details-name")).to_have_text("n6")
    expect(bench.side).to_contain_text("25%")


def test_a_verification_and_a_run_in_a_cell_lead_to_their_nodes(notebook):
    output = notebook.add("gk.verify('before.onnx', 'after.onnx')")
    expect(output.locator(".gk-selected")).to_contain_text("n3")
    output.locator(".gk-plot g", has_text="nv2:").click()
    expect(output.locator(".gk-details-name")).to_have_text("n1")

    output = notebook.add(f"gk.load({HALF!r}).run()")
    expect(output.locator(".gk-details")).to_contain_text("is born here")
    expect(output.locator(".gk-slice-picture")).to_contain_text("inf")
    output.locator(".gk-live tr", has_text="float16").click()
    expect(output.locator(".gk-details")).to_contain_text("NaN")


def test_a_long_size_name_leaves_room_for_its_field(notebook):
    bench = inspect(notebook, FILTERING.replace("[n]", f"[{'past_sequence_length_' * 4}]"))
    bench.tab("Run")
    panel, field = bench.side.bounding_box(), bench.side.get_by_placeholder("auto").bounding_box()
    assert field["x"] + field["width"] <= panel["x"] + panel["width"]


def test_a_size_leads_to_its_origin_and_takes_a_number(notebook):
    bench = inspect(notebook, FILTERING)
    bench.find("spread")
    bench.side.locator(".gk-size button").click()
    expect(bench.selected).to_contain_text("Compress")
    bench.side.locator(".gk-size input").fill("5")
    notebook.page.keyboard.press("Enter")
    expect(bench.row("y")).to_contain_text("[5,8]")
    bench.tab("Sizes")
    field = bench.rows.last.locator("input")
    expect(field).to_have_value("5")
    field.fill("")
    field.press("Enter")
    expect(bench.root.locator(".gk-legend")).not_to_contain_text("= 5")
