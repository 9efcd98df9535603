"""A run and a profile in a cell and on the diagram."""

import json

import numpy as np
import pytest
from onnx import helper

import graphkit as gk
from graphkit.draw import node_id
from graphkit.errors import GraphkitError
from tests.display.test_outputs import Tags
from tests.workbench.helpers import FILTERING, HEADER, HOSTILE, OVERFLOWING, chain, model_of


def legend_of_nodes(diagram):
    drawing = diagram._explorer.drawing
    labels = {color: label for label, color in drawing.paint.legend}
    styles = {node.name: drawing.paint.styles.get(node_id(node)) for node in drawing.outline.analysis.wiring.nodes()}
    return {name: labels[style.color] for name, style in styles.items() if style and name}


def test_colours_tell_where_nan_is_born_and_where_it_goes():
    run = gk.load(OVERFLOWING.replace("TYPE", "float16")).run({"x": np.full((1, 3, 12, 10), 3, np.float16)})
    faults, ranges = legend_of_nodes(run.draw()), legend_of_nodes(run.draw(color_by="range"))
    assert [faults[name] for name in ("scale", "square", "shift")] == ["finite", "born here", "holds NaN"]
    assert [ranges[name] for name in ("scale", "square")] == ["to 4096", "beyond float16"]


def test_a_mask_is_harmless_even_beside_a_real_fault():
    text = """g (float[2] x, bool[2] keep) => (float[2] p, float[2] q) {
        low = Constant <value_float = -inf> ()
        [mask] scores = Where(keep, x, low)
        p = Softmax(scores)
        [root] q = Sqrt(x)
    }"""
    run = gk.load(HEADER + text).run({"x": np.float32([-2, 2]), "keep": np.array([True, False])})
    assert legend_of_nodes(run.draw()) == {"mask": "harmless", "root": "born here"}
    assert legend_of_nodes(run.draw(color_by="range"))["mask"] == "to 16"


def test_a_folded_group_shows_the_largest_range_and_the_sum_of_times():
    model = gk.load(chain(200))
    drawing = model.run({"v0": np.float32([[1, 2, 3, 77]])}).draw()._explorer.drawing
    assert {style.figure for style in drawing.paint.styles.values()} == {"77", ""}
    profile = model.profile()
    explorer = model.draw(color_by=profile)._explorer
    assert explorer.outline.total(explorer.view.metric, explorer.outline.root).least == pytest.approx(
        profile["seconds"].sum()
    )


def test_a_models_text_stays_text():
    names = [HOSTILE + suffix for suffix in "abcde"]
    nodes = [
        helper.make_node("Sqrt", [names[0]], [names[1]], names[1]),
        helper.make_node("Log", [names[0]], [names[2]], names[2]),
        helper.make_node("Add", names[1:3], [names[3]], names[3]),
    ]
    run = gk.load(model_of(nodes, names[3], names[0])).run([np.float32([[-1, 1, 2, 3]])])
    html = run._repr_mimebundle_()["text/html"]
    page = Tags(html)
    assert "More is born at" in html and names[3] in page.cells
    assert [tag for tag, _ in page.tags].count("img") == 1 and not any("onerror" in found for _, found in page.tags)
    assert "<img" not in run.draw().svg
    json.dumps(run._explorer().details(), allow_nan=False)


@pytest.mark.parametrize(("name", "advice"), [("range", "model.run"), ("time", "model.profile"), ("error", "verify")])
def test_a_measured_colouring_says_what_it_needs(name, advice):
    with pytest.raises(GraphkitError, match=advice):
        gk.load(chain(2)).draw(color_by=name)


def test_a_computed_size_shows_by_its_label_and_leads_to_its_node():
    model = gk.load(FILTERING)
    size = model.sizes().iloc[-1]
    diagram = model.draw()
    assert f"[{size['label']},8]" in diagram.svg and size["name"] not in diagram.svg
    explorer = diagram._explorer
    details = explorer.details(explorer.outline.find("spread"))
    (row,) = next(one for one in details["sections"] if one["title"] == "Sizes")["sizes"]
    assert (row["text"], row["link"]) == (size["label"], explorer.outline.find("pick"))
    assert size["name"] not in json.dumps(details)
    assert explorer.search(f"shape:{size['label']}")["total"] == 3
    sized = model.draw(sizes={size["name"]: 7}).svg
    assert "[7,8]" in sized and f"at {size['label']} = 7" in sized
