"""A verification's worst layers in a cell and in the workbench."""

from xml.etree import ElementTree

import numpy as np
import pytest

import graphkit as gk
from graphkit.display.error_plot import error_plot
from graphkit.display.errors import Errors
from graphkit.draw.scales import ALARM
from tests.display.test_outputs import Tags
from tests.workbench.helpers import HEADER, HOSTILE, PRINTS, Browser, scaled_chain


def points(plot):
    """Each point's item and height, from left to right."""
    groups = [(group.get("data-id"), group.find("{*}circle")) for group in ElementTree.fromstring(plot).findall("{*}g")]
    return [
        (item, -float(dot.get("cy")[:-1])) for item, dot in sorted(groups, key=lambda g: float(g[1].get("cx")[:-1]))
    ]


def test_a_cell_leads_to_the_faulty_node_and_the_plot_rises_there():
    result = gk.verify(scaled_chain(9, 4, 1.0), scaled_chain(9, 4, 1.25))
    explorer = result._explorer()
    assert explorer.selected == explorer.outline.find("n4") and explorer.view.metric.name == "blame"
    assert "|1|n4|Mul|25%|" in "|".join([*Tags(result._repr_mimebundle_()["text/html"]).cells, ""])
    plotted = points(error_plot(explorer.readings.errors))
    assert next(item for item, height in plotted if height > plotted[0][1]) == explorer.selected
    figures = [style.figure for style in result.draw()._explorer.drawing.paint.styles.values()]
    assert figures.count("25%") == 5


def test_a_quantised_culprit_has_its_rank_in_the_plot():
    def lookup(table, nodes):
        start = f"g (int64[3] i) => (float[3, 2] y) <{table}, float step = {{0.5}}>"
        return gk.load(f"{HEADER}{start} {{ {nodes} y = Tanh(rows) }}")

    exact = lookup("float[2, 2] table = {0.3, 0.7, 1.2, 1.9}", "[find] rows = Gather(table, i)")
    nodes = "[find] coarse = Gather(table, i) rows = DequantizeLinear(coarse, step)"
    result = gk.verify(exact, lookup("uint8[2, 2] table = {1, 1, 2, 4}", nodes), inputs={"i": np.int64([0, 1, 0])})
    plot = ElementTree.fromstring(error_plot(Errors.of(result._verification)))
    assert [rank.text for rank in plot.findall("{*}g/{*}text")] == ["1"]


def test_a_long_plot_keeps_a_single_spike():
    result = gk.verify(scaled_chain(1200, 1199, 1.0), scaled_chain(1200, 1199, 2.0))
    plotted = points(error_plot(Errors.of(result._verification)))
    assert len(plotted) < 450 and plotted[-1][1] > plotted[-3][1]


def test_a_node_that_ruins_an_output_has_the_strongest_colour():
    explorer = gk.verify(scaled_chain(3, 1, 1.0), scaled_chain(3, 1, np.inf))._explorer()
    style = explorer.drawing.paint.styles[explorer.outline.find("n1")]
    assert (style.figure, style.color) == explorer.drawing.paint.legend[0] == ("∞", ALARM)


def test_names_stay_text_in_the_live_header():
    result = gk.verify(*(scaled_chain(3, 1, gain, HOSTILE) for gain in (1.0, np.nan)))
    header = result._header(result._explorer(), live=True)
    assert "NaN, inf" in header and not any(tag == "img" or "onerror" in found for tag, found in Tags(header).tags)


def test_the_points_of_a_torchscript_graph_are_its_own_nodes():
    before = HEADER + "g (float[2, 3] a) => (float[2, 3] c) { b = Relu(a) c = Sigmoid(b) }"
    explorer = gk.verify(before, gk.load(PRINTS, graph=1))._explorer()
    plotted = points(error_plot(explorer.readings.errors))
    assert plotted and all(explorer.outline.resolve(item) for item, _ in plotted)
    assert explorer.outline.resolve(explorer.selected).domain == "aten"


@pytest.fixture
def browser(tmp_path):
    for name, gain in (("before", 1.0), ("after", 1.25)):
        gk.load(scaled_chain(6, 2, gain)).save(tmp_path / f"{name}.onnx")
    browser = Browser(gk.inspect(tmp_path / "after.onnx"))
    browser.bench.compare(tmp_path / "before.onnx")
    browser.ask("verify")
    return browser


def test_the_workbench_blames_and_replays(browser):
    assert browser.bench.selection == "n2" and [row[:2] for row in browser.rows("suspects")] == [["n2", "25%"]]
    exec(browser.bench.code, variables := {})
    assert variables["blame"]["node"].tolist() == browser.bench.blame()["node"].tolist() == ["n2"]


def test_the_blame_ends_with_its_baseline(browser):
    browser.ask("baseline", choice="opened")
    assert "blame" not in {tab["name"] for tab in browser.summary["tabs"]} and browser.ask("error_plot") == ""
    assert browser.bench._picture["scene"]["view"]["color_by"] == "family" and ".blame(" not in browser.bench.code
