"""What a drawing shows."""

import json
import subprocess
import sys

import numpy as np
import pytest

from graphkit.draw import Drawing, View, layout, node_id
from graphkit.draw.families import family_of
from graphkit.errors import GraphkitError
from graphkit.formats import load_document
from graphkit.infer import analyze
from graphkit.ir import Node
from graphkit.rewrite.finding import finding
from tests.draw.helpers import HOSTILE_NAMES, LOOP, layered, of_nodes, parsed, texts, with_class


def named(analysis, name):
    return next(node for node in analysis.wiring.nodes() if node.name == name)


def rectangle(drawing, name):
    number = next(n for n, box in enumerate(drawing.picture.boxes) if getattr(box.unit, "name", None) == name)
    return drawing.layout.boxes[number]


def contains(outer, inner):
    across = outer.x <= inner.x and inner.x + inner.width <= outer.x + outer.width
    return across and outer.y <= inner.y and inner.y + inner.height <= outer.y + outer.height


def test_edges_carry_types_and_weights_sit_inside_their_node():
    drawing = Drawing(parsed(LOOP))
    assert "float32[2,3]" in [edge.label for edge in drawing.picture.edges]
    shift = next(box for box in drawing.picture.boxes if box.title == "Add")
    assert ("B", "float32[3] = [1, 2, 3]") in [(row.label, row.text) for row in shift.rows]
    assert "bias" not in [box.title for box in drawing.picture.boxes]


def test_a_body_is_a_nested_box_with_its_capture_drawn():
    analysis = parsed(LOOP)
    drawing = Drawing(analysis)
    body = drawing.layout.frames[[frame.title for frame in drawing.picture.frames].index("body")]
    assert contains(body, rectangle(drawing, "inner"))
    assert not contains(body, rectangle(drawing, "outer"))
    (captured,) = with_class(drawing.svg, "gk-captured")
    assert captured.get("data-from") == node_id(named(analysis, "outer"))
    assert captured.get("data-to") == node_id(named(analysis, "inner"))


def test_branches_hang_below_their_if():
    drawing = Drawing(
        parsed("""<ir_version: 8, opset_import: ["" : 17]> g (bool c, float[2] x) => (float[2] y) {
            [choose] y = If(c) <then_branch = t () => (float[2] a) { [yes] a = Relu(x) },
                                else_branch = e () => (float[2] b) { [no] b = Neg(x) }> }""")
    )
    assert rectangle(drawing, "choose").y < min(rectangle(drawing, "yes").y, rectangle(drawing, "no").y)


def test_a_local_function_shows_its_body():
    analysis = parsed("""<ir_version: 8, opset_import: ["" : 17, "local" : 1]>
        g (float[2] x) => (float[2] y) { y = local.Twice(x) }
        <domain: "local", opset_import: ["" : 17]> Twice (a) => (b) { b = Add(a, a) }""")
    assert {"local::Twice", "function Twice", "Add"} <= set(texts(Drawing(analysis).svg))


def test_cycles_and_dangling_values_draw():
    nodes = [Node.of("Add", ["b", "missing"], ["a"]), Node.of("Relu", ["a"], ["b"]), Node.of("Neg", ["c"], ["c"])]
    drawing = Drawing(of_nodes(nodes))
    links = {(edge.source.title, edge.target.title) for edge in drawing.picture.edges}
    assert links == {("Relu", "Add"), ("Add", "Relu"), ("missing", "Add"), ("Neg", "Neg"), ("Neg", "c")}
    assert len(with_class(drawing.svg, "gk-undefined")) == 1
    assert drawing.notes == []


def test_an_empty_graph_says_so():
    assert "The graph is empty." in texts(Drawing(of_nodes([], inputs=(), outputs=())).svg)


def test_a_prints_constants_and_module_tensors_sit_inside_their_reader():
    text = """graph(%self : __torch__.Net, %x : Float(1, 3, 8, 8)):
      %w : Tensor = prim::GetAttr[name="weight"](%self)
      %none : NoneType = prim::Constant()
      %one : int = prim::Constant[value=1]()
      %ones : int[] = prim::ListConstruct(%one, %one)
      %y : Tensor = aten::conv2d(%x, %w, %none, %ones, %ones, %ones, %one)
      return (%y)"""
    (box,) = [box for box in Drawing(analyze(load_document(text))).picture.boxes if isinstance(box.unit, Node)]
    assert box.title == "aten::conv2d"
    assert [box.rows[0].label, box.rows[1].text] == ["weight", "None, [1,1], [1,1], [1,1], 1"]


def test_faults_mark_their_node_or_the_box_that_hides_it():
    analysis = layered()
    node = analysis.document.graph.nodes[40]
    faults = [finding("a", "first", node), finding("b", "second", node), finding("c", "aside", node, severity="note")]
    folded = Drawing(analysis, faults)
    (box,) = with_class(folded.svg, "gk-error")
    assert "gk-group" in box.get("class")
    assert "✕ 2" in texts(folded.svg)
    (box,) = with_class(Drawing(analysis, faults, View(opening="unfolded")).svg, "gk-error")
    assert box.get("data-id") == node_id(node)


@pytest.mark.parametrize("name", HOSTILE_NAMES, ids=ascii)
def test_names_stay_text(name):
    shown = "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in name)
    drawing = Drawing(of_nodes([Node.of(name, [name], ["y"])], inputs=[name]))
    assert texts(drawing.svg).count(shown) == 2
    assert len(json.loads(layout.run_graphviz(drawing.dot))["objects"]) == 3


def test_exported_dot_renders_names_as_they_are():
    import pygraphviz

    names = [name for name in HOSTILE_NAMES if name.isprintable() and name.isascii()]
    drawing = Drawing(of_nodes([Node.of(name, ["x"], [f"y{number}"]) for number, name in enumerate(names)]))
    assert set(names) <= set(texts(pygraphviz.AGraph(string=drawing.dot).draw(format="svg", prog="dot").decode()))


def test_a_very_long_name_is_clipped():
    name = "a/" * 500_000
    assert len(Drawing(of_nodes([Node.of(name, [name], [name + "y"], name)], inputs=[name])).svg) < 20_000


@pytest.mark.parametrize("engine", ["dot", "pygraphviz", "our own"])
def test_each_engine_places_boxes_apart_and_in_order(engine, monkeypatch):
    if engine == "our own":
        monkeypatch.setitem(sys.modules, "pygraphviz", None)
        monkeypatch.setattr(layout, "run_graphviz", None)
    if engine != "dot":
        monkeypatch.setenv("PATH", "")
    elif layout.shutil.which("dot") is None:
        pytest.skip("there is no dot on PATH")
    layout._cached_layout.cache_clear()
    drawing = Drawing(parsed(LOOP))
    assert drawing.notes == []
    assert len(drawing.layout.routes) == len(drawing.picture.edges)
    assert_apart(drawing)
    assert rectangle(drawing, "outer").y < rectangle(drawing, "inner").y < rectangle(drawing, "shift").y


def assert_apart(drawing):
    x, y, width, height = np.array(list(drawing.layout.boxes.values())).T
    overlap = (x[:, None] < x + width) & (y[:, None] < y + height)
    assert (overlap & overlap.T).sum() == len(x)


@pytest.mark.parametrize("failure", [subprocess.TimeoutExpired("dot", 1), subprocess.CalledProcessError(-11, "dot")])
def test_without_graphviz_the_boxes_stand_in_a_column(failure, monkeypatch):
    def fail(source):
        raise failure

    layout._cached_layout.cache_clear()
    monkeypatch.setattr(layout, "run_graphviz", fail)
    drawing = Drawing(parsed(LOOP))
    assert any("one column" in text for text in texts(drawing.svg))
    assert_apart(drawing)
    assert contains(drawing.layout.frames[1], rectangle(drawing, "inner"))


def test_colour_by_parameters_ranks_the_nodes():
    analysis = parsed("""<ir_version: 8, opset_import: ["" : 17]> g (float[n,2] x) => (float[n,3] y)
        <float[2,3] w = {1, 2, 3, 4, 5, 6}> { [product] a = MatMul(x, w) [plain] y = Relu(a) }""")
    product, plain = (node_id(named(analysis, name)) for name in ("product", "plain"))
    for measure, figures in {"parameters": ("6", ""), "macs": ("≥6", ""), "memory": ("≥12 B", "≥12 B")}.items():
        styles = Drawing(analysis, view=View(color_by=measure)).paint.styles
        assert (styles[product].figure, styles[plain].figure) == figures
    assert [label for label, _ in Drawing(analysis, view=View(color_by="dtype")).paint.legend] == ["float32"]
    with pytest.raises(GraphkitError, match="choose one of"):
        View(color_by="rainbow")


@pytest.mark.parametrize(
    ("family", "ops"),
    [
        ("layer", "Conv _convolution conv2d FC Int8Conv addmm MatMulInteger LSTM"),
        ("activation", "Relu relu_ LeakyRelu Softmax log_softmax Gelu"),
        ("normalisation", "BatchNormalization batch_norm SpatialBN LRN"),
        ("pool, reduce", "MaxPool adaptive_avg_pool2d ReduceFrontMean"),
        ("arithmetic", "Add add_ Sum LessOrEqual Erf"),
        ("shape, index", "Reshape view Concat cat NCHW2NHWC"),
        ("control flow", "If Loop While"),
        ("constant, other", "ConstantFill ConstantOfShape Unheard"),
    ],
)
def test_families_span_the_dialects(family, ops):
    assert {family_of(op).label for op in ops.split()} == {family}
