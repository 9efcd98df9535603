"""Actions, scenes and details, without a browser."""

import json

import numpy as np
import onnx.parser
import pytest

import graphkit as gk
from graphkit.diff import compare
from graphkit.display.comparison_state import ComparisonExplorer
from graphkit.display.distribution import describe_weight
from graphkit.display.explorer import Explorer
from graphkit.display.frozen import freeze
from graphkit.draw import node_id
from graphkit.infer import analyze
from graphkit.ir import Node, Patch, Tensor, apply_patches
from graphkit.model import analysis_of
from tests.draw.helpers import HOSTILE_NAMES, LOOP, chain, layered, of_nodes, parsed, with_class


def rows(details, title):
    section = next(section for section in details["sections"] if section["title"].startswith(title))
    return [(row["label"], row["text"], row.get("note", "")) for row in section["rows"]]


def without(analysis, position):
    node, reader = analysis.document.graph.nodes[position : position + 2]
    patches = [Patch.replace(node), Patch.replace(reader, reader.with_input(0, node.inputs[0]))]
    return analyze(apply_patches(analysis.document, patches))


def test_reveal_unfolds_selects_and_asks_to_centre():
    explorer = Explorer(layered())
    item = explorer.outline.find("/net/layer.4/second/op55")
    assert item not in explorer.scene()["markup"]
    explorer.act({"type": "reveal", "id": item})
    scene = explorer.scene()
    assert scene["selected"] == scene["centre"]["id"] == item
    assert [crumb["title"] for crumb in scene["crumbs"]][-2:] == ["layer.4", "second"]
    assert sum("…" in crumb["title"] for crumb in scene["crumbs"]) == 1


def test_reveal_leaves_a_group_or_a_focus_that_lacks_the_item():
    explorer = Explorer(layered())
    find = explorer.outline.find
    for kind, place in (("enter", "net/layer.0"), ("focus", "v2")):
        explorer.act({"type": kind, "id": find(place)})
        assert explorer.drawing.shown_as(find("v60")) is None
        explorer.act({"type": "reveal", "id": find("v60")})
        assert explorer.scene()["selected"] == find("v60")


def test_an_edit_drops_only_what_is_gone():
    analysis = layered()
    explorer, nodes = Explorer(analysis), analysis.document.graph.nodes
    explorer.act({"type": "reveal", "id": node_id(nodes[30])})
    explorer.act({"type": "trace", "id": node_id(nodes[50])})
    explorer.show(without(analysis, 50))
    assert (explorer.scene()["selected"], explorer.view.trace) == (node_id(nodes[30]), None)


@pytest.mark.parametrize(
    "action",
    [{}, {"type": "unfold"}, {"type": "select", "id": "n-1"}, {"type": "select", "id": 3}, {"type": "color_by"}],
)
def test_a_bad_action_is_refused(action):
    with pytest.raises(gk.GraphkitError):
        Explorer(parsed(LOOP)).act(action)


def test_a_nodes_details():
    explorer = Explorer(parsed(LOOP))
    details = explorer.details(explorer.outline.find("shift"))
    assert rows(details, "Inputs") == [
        ("A", "u", "float32[2,3]"),
        ("B", "bias", "float32[3] = [1, 2, 3], stretched along axis 0"),
    ]
    assert details["sections"][-1]["title"] == "Documentation of Add-14"
    assert "element-wise binary addition" in details["sections"][-1]["text"]
    captured = rows(explorer.details(explorer.outline.find("repeat")), "Captured")
    assert [text for _, text, _ in captured] == ["scaled", "bias"]


def test_a_prints_source_location_is_shown():
    text = "graph(%x : Float(2)):\n  %y : Float(2) = aten::relu(%x) # net.py:7:0\n  return (%y)"
    explorer = Explorer(analysis_of(gk.load(text)))
    assert rows(explorer.details(explorer.outline.find("y")), "Source") == [("source", "net.py:7:0", "")]


def test_weight_statistics_match_numpy_and_flag_what_is_not_finite():
    finite = np.random.default_rng(0).normal(3, 2, 5000).astype(np.float32)
    weight = describe_weight(Tensor.of(np.r_[finite, np.nan, np.nan, -np.inf]))
    assert weight["alert"] == "2 NaN and 1 infinite of 5,003 numbers"
    figures = dict(weight["rows"])
    for name in ("min", "max", "mean", "std"):
        assert float(figures[name]) == pytest.approx(getattr(finite, name)(), rel=1e-4)
    assert weight["histogram"]["counts"] == np.histogram(finite.astype(float), 32)[0].tolist()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "tensor",
    [
        Tensor.of([1e308, -1e308]),
        Tensor.of([np.nan, np.nan]),
        Tensor.of([7, 7]),
        Tensor.of([True, False]),
        Tensor.of(["a", "b"], "object"),
        Tensor.of([1, 2], "bfloat16"),
        Tensor.of([1j, 2]),
        Tensor.of([]),
        Tensor("absent", "float32", (2**40,)),
    ],
)
def test_any_weight_can_be_described(tensor):
    weight = describe_weight(tensor)
    assert weight["rows"] or weight["alert"]
    json.dumps(weight, allow_nan=False)


def test_all_that_is_sent_is_valid_unicode():
    nodes = [Node.of(name, ["x"], [name], f"{name}/n", domain=name, **{name: name}) for name in HOSTILE_NAMES * 3]
    explorer = Explorer(of_nodes(nodes))
    sent = json.dumps([freeze(explorer), explorer.search("n")], ensure_ascii=False)
    assert b"lone\\\\udcff" in sent.encode()


def test_a_comparison_opens_at_the_change_and_leaves_the_rest_folded():
    before = layered()
    pair = ComparisonExplorer(compare(before, without(before, 40)))
    (removed,) = with_class(pair.before.drawing.svg, "gk-removed")
    assert removed.get("data-id") == node_id(before.document.graph.nodes[40])
    for side in (pair.before, pair.after):
        assert {"layer.0", "layer.5", "second"} <= {box.title for box in side.drawing.picture.boxes}
    assert [frame.title for frame in pair.before.drawing.picture.frames][-2:] == ["layer.3", "first"]
    assert [frame.title for frame in pair.after.drawing.picture.frames][-2:] == ["layer.3", "first"]


def test_the_sides_select_and_unfold_together():
    pair = ComparisonExplorer(compare(layered(), without(layered(), 40)))
    pair.act({"type": "reveal", "side": "before", "id": pair.before.outline.find("v3")})
    assert pair.scene()["after"]["selected"] == pair.after.outline.find("v3") != pair.before.selected


@pytest.mark.parametrize("size", [6, 900])
def test_the_overlay_keeps_a_removed_node_in_its_place(size):
    before = of_nodes(chain(size))
    pair = ComparisonExplorer(compare(before, without(before, 4)))
    pair.act({"type": "mode", "value": "overlay"})
    first, gone, last = map(node_id, before.document.graph.nodes[3:6])
    links = {(edge.source.id, edge.target.id) for edge in pair.overlaid.drawing.picture.edges}
    assert {(first, gone), (gone, last), (first, last)} <= links
    assert [box.get("data-id") for box in with_class(pair.overlaid.drawing.svg, "gk-removed")] == [gone]


def test_a_call_links_to_its_own_overload_only():
    model = onnx.parser.parse_model("""<ir_version: 10, opset_import: ["" : 17, "local" : 1]>
        g (float[2] x) => (float[2] y) { [call] y = local.F:second(x) }
        <domain: "local", overload: "first", opset_import: ["" : 17]> F (a) => (b) { b = Neg(a) }
        <domain: "local", overload: "second", opset_import: ["" : 17]> F (a) => (b) { b = Relu(a) }""")
    explorer = gk.load(model).draw()._explorer
    sections = explorer.details(explorer.outline.find("call"))["sections"]
    (link,) = [row["link"] for section in sections for row in section["rows"] if row["label"] == "function"]
    assert [node.op for node in explorer.outline.nodes_in(explorer.outline.resolve(link))] == ["Relu"]
