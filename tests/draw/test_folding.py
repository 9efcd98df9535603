"""Large graphs: grouping, budgets, and what survives an edit."""

import random
from collections import Counter
from dataclasses import replace

import pytest

from graphkit.draw import Drawing, Outline, View, layout, node_id
from graphkit.draw.folding import MAX_BOXES
from graphkit.draw.search import search
from graphkit.formats import load_document
from graphkit.infer import analyze
from graphkit.ir import Node, Patch, apply_patches
from graphkit.ir.modules import module_path
from graphkit.rewrite.finding import finding
from tests.draw.helpers import AWKWARD, LOOP, chain, irregular, layered, masked, of_nodes, parsed, texts

SHAPES = """<ir_version: 8, opset_import: ["" : 17]> g (float[n,6] x) => (float[n,2,3] y)
    <int64[1] zero = {0}, int64[2] rest = {2, 3}> {
    s = Shape(x) first = Gather(s, zero) target = Concat<axis = 0>(first, rest) r = Reshape(x, target) y = Relu(r) }"""


def revealing(outline, node, view=None):
    return (view or View()).unfold(*(group.id for group in outline.ancestors(node_id(node))))


def titles(drawing):
    return [box.title for box in drawing.picture.boxes]


def with_cast_before(analysis, node):
    cast = Node.of("Cast", node.inputs[:1], ["converted"], to=1)
    return analyze(apply_patches(analysis.document, [Patch.replace(node, cast, node.with_input(0, "converted"))])), cast


@pytest.mark.parametrize(
    ("node", "scope"),
    [
        (Node("Add", (), ("y",), name="/encoder/layer.0/Add"), "encoder/layer.0"),
        (Node("Add", (), ("y",), name="/Add"), ""),
        (Node("Add", (), ("y",), name="Add_3"), None),
        (Node("Add", (), ("y",), name="blocks.3.attn.add"), "blocks.3/attn"),
        (Node("Conv", (), ("conv2_1/x1",)), "conv2_1"),
        (Node("add", (), ("input.1",)), None),
        (Node("add", (), ("y",), details=(("scope", "__module.a/__module.a.b"),)), "a/b"),
        (Node("add", (), ("y",), details=(("scope", "Net/Conv2d[conv1]"),)), "Net/Conv2d[conv1]"),
    ],
)
def test_scopes_are_read_from_names(node, scope):
    assert module_path(node) == scope


def test_repeated_scopes_are_one_box_with_a_count():
    tail = [Node.of("Abs", [f"v{71 + i}"], [f"v{72 + i}"], f"/Abs_{i}") for i in range(8)]
    drawing = Drawing(of_nodes([*layered().document.graph.nodes, *tail]))
    (repeat,) = [frame.group for frame in drawing.picture.frames if frame.group.count == 6]
    drawing = Drawing(drawing.outline, view=View().fold(repeat.id))
    (box,) = [box for box in drawing.picture.boxes if box.unit is repeat]
    assert (box.title, box.subtitle) == ("layer.0 … layer.5  ×6", "72 nodes")


def test_repeats_are_found_without_names():
    drawing = Drawing(of_nodes(chain(3000)))
    assert titles(drawing) == ["x", "Relu", "Tanh", "Neg", "blocks 2–1,000  ×999", "v2999"]


def test_densenet_opens_as_its_four_dense_blocks(corpus):
    drawing = Drawing(analyze(load_document(corpus / "public/netdef/densenet121/predict_net.pbtxt")))
    repeats = [unit for unit in drawing.outline.children(drawing.outline.root) if getattr(unit, "count", 1) > 1]
    assert [repeat.count for repeat in repeats] == [6, 12, 24, 16]
    assert all(drawing.shown_as(repeat.id) == repeat.id for repeat in repeats)


@pytest.mark.parametrize("shape", AWKWARD)
def test_no_view_exceeds_the_budget_or_loses_a_node_or_an_edge(shape):
    analysis = AWKWARD[shape](1200)
    outline, nodes, rng = Outline(analysis), list(analysis.wiring.nodes()), random.Random(0)
    assert len(Drawing(outline).picture.boxes) <= 64
    view = View(opening="unfolded")
    for node in rng.sample(nodes, 8):
        view = revealing(outline, node, view)
        picture = Drawing(outline, view=view).picture
        assert picture.box_of[node].unit is node
        assert len(picture.boxes) <= MAX_BOXES
        assert sum(edge.span for edge in picture.edges) <= 900
        if picture.root is outline.root:
            assert Counter(inner for box in picture.boxes for inner in outline.nodes_in(box.unit)) == Counter(nodes)
            links = {(edge.source, edge.target) for edge in picture.edges + picture.far}
            for reader, values in analysis.wiring.reads.items():
                for writer in {value.producer for value in values if value.producer} - set(outline.boxed):
                    ends = picture.box_of[writer], picture.box_of[reader]
                    assert ends[0] is ends[1] or ends in links
    assert Drawing(outline).layout.problem == ""


def test_a_mask_that_feeds_everything_becomes_stubs():
    drawing = Drawing(masked(50))
    assert sum(edge.source.title == "mask" for edge in drawing.picture.edges) <= 16
    assert sum(text.startswith("← mask") for text in texts(drawing.svg)) == len(drawing.picture.far) >= 34


@pytest.mark.parametrize("build", [layered, lambda: of_nodes(chain(600)), lambda: irregular(600)])
def test_unfolding_and_layout_survive_a_fix_in_a_folded_box(build, monkeypatch):
    analysis = build()
    nodes, outline = analysis.document.graph.nodes, Outline(analysis)
    view = revealing(outline, nodes[1])
    before = Drawing(outline, [finding("fault", "wrong", nodes[-17])], view)
    assert before.svg
    monkeypatch.setattr(layout, "run_graphviz", pytest.fail)
    edited, cast = with_cast_before(analysis, nodes[-17])
    after = Drawing(Outline(edited, outline), view=replace(view, color_by="dtype"))
    assert after.svg != before.svg
    assert [box.id for box in after.picture.boxes] == [box.id for box in before.picture.boxes]
    assert after.picture.box_of[cast].id == before.picture.box_of[nodes[-17]].id


def test_folding_closes_what_the_opening_view_had_open():
    outline = Outline(parsed(LOOP))
    loop = outline.boxed[outline.analysis.document.graph.nodes[1]]
    assert "Mul" in titles(Drawing(outline))
    assert titles(Drawing(outline, view=View().fold(loop.id))) == ["x", "n", "go", "Relu", "Loop", "y"]


def test_focus_shows_the_neighbourhood_and_where_it_goes_on():
    analysis = of_nodes(chain(100))
    nodes = analysis.document.graph.nodes
    boxes = Drawing(analysis, view=View(focus=node_id(nodes[50]))).picture.boxes
    assert [box.unit for box in boxes] == list(nodes[48:53])
    assert [boxes[0].rows[-1].label, boxes[-1].rows[-1].link] == ["← v47", node_id(nodes[53])]


def test_a_trace_follows_captures_and_leaves_the_loop():
    analysis = parsed(LOOP)
    drawing = Drawing(analysis, view=View(trace=Outline(analysis).find("outer"), direction="down"))
    lit = {box.title for box in drawing.picture.boxes if drawing.paint.styles[box.id].trace}
    assert lit == {"Relu", "Mul", "Add", "t", "end of Loop", "y"}


def test_hidden_shape_arithmetic_leaves_its_result_and_its_faults():
    analysis = parsed(SHAPES)
    drawing = Drawing(analysis, view=View(hide_shapes=True))
    assert titles(drawing) == ["x", "Reshape", "Relu", "y"]
    assert "shape int64[3] = [n, 2, 3]" in texts(drawing.svg)
    fault = finding("fault", "wrong", analysis.document.graph.nodes[1])
    assert "Gather" in titles(Drawing(analysis, [fault], View(hide_shapes=True)))


@pytest.mark.parametrize(
    ("query", "found"),
    [
        ("RESHAPE", ["r"]),
        ("op:shape", ["s", "r"]),
        ("dtype:int64 op:concat", ["target"]),
        ("[n, 2, 3]", ["r", "y"]),
        ("float32[n,6]", ["x"]),
        ("shape:2x3", ["r", "y"]),
        ("name:rest", ["rest"]),
        ("  ", []),
    ],
)
def test_search(query, found):
    assert [hit["title"] for hit in search(Outline(parsed(SHAPES)), query)["hits"]] == found


def test_search_reaches_into_folded_groups():
    outline = Outline(layered())
    result = search(outline, "layer.4 op:tanh", limit=2)
    assert (result["total"], len(result["hits"])) == (4, 2)
    assert outline.resolve(result["hits"][0]["id"]).name == "/net/layer.4/first/op49"
