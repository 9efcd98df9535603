"""A model opens on a picture in which its author would recognise their modules."""

import numpy as np
import pytest

import graphkit as gk
from graphkit.display import Diagram
from graphkit.display.explorer import Explorer
from graphkit.draw import Drawing, Group, Outline, View
from graphkit.draw.titles import title_of
from graphkit.draw.view import Room
from tests.draw.helpers import HOSTILE_NAMES, texts
from tests.draw.networks import Network, decoder, vocoder

CLASSES = {"": "Chat", "model": "Decoder", "layers": "DecoderLayer", "attention": "Attention", "embed": "Embedding"}


def titles(drawing):
    return [box.title for box in drawing.picture.boxes]


def frames(drawing):
    return [frame.title for frame in drawing.picture.frames]


def scale(drawing, room=Room()):  # noqa: B008
    return room.scale_for(drawing.layout.width, drawing.layout.height)


def unfolded(analysis, *names):
    explorer = Explorer(analysis)
    for name in names:
        explorer.act({"type": "unfold", "id": explorer.outline.find(name)})
    return explorer.drawing


@pytest.mark.parametrize("classes", [None, CLASSES], ids=["legacy", "default"])
def test_a_wrapped_model_opens_on_its_first_layer_and_a_stack_of_the_rest(classes):
    drawing = Drawing(decoder(30, classes))
    assert frames(drawing)[:4] == ["lm", "model", "layers.0 … layers.29  ×30", "layers.0"]
    assert {"norm", "attention", "layers.1 … layers.29  ×29", "from mask"} <= set(titles(drawing))
    assert {"embed", "head"} <= {row.label for box in drawing.picture.boxes for row in box.rows}
    assert scale(drawing) >= 0.78


def test_classes_stand_beside_names():
    drawing = Drawing(decoder(classes=CLASSES))
    notes = {one.title: one.note for one in [*drawing.picture.boxes, *drawing.picture.frames]}
    assert [notes[name] for name in ("model", "attention", "layers.1 … layers.5  ×5")] == [
        "Decoder",
        "Attention",
        "DecoderLayer",
    ]
    assert "embed Embedding" in texts(drawing.svg)
    assert title_of(drawing.outline.root) == "Chat"


def test_numbered_ports_fold_and_the_others_stay():
    ports = {box.title: box.subtitle for box in Drawing(decoder()).picture.boxes}
    assert ports["past.*"] == "6 × float32[batch,past,8]"
    assert {"tokens", "mask", "logits", "present.*"} <= ports.keys()


def test_the_detail_goes_where_the_weight_is_not_where_the_nodes_are():
    drawing = Drawing(vocoder(), view=View(room=Room(300, 700)))
    assert "dec" in frames(drawing)
    assert "front" in titles(drawing)


def test_a_stack_counts_only_what_its_title_names():
    outline = Outline(vocoder())
    (repeat,) = [unit for unit in outline.children(outline.resolve(outline.find("dec"))) if isinstance(unit, Group)]
    box = Drawing(outline, view=View(opening="folded").unfold(outline.find("dec"))).picture.box_of[repeat.leaves[0]]
    assert (box.title, box.note) == ("ups.0–2, resblocks.0–8", "in 3 stages")
    assert [title_of(stage) for stage in outline.children(repeat)][1] == "ups.1, resblocks.3–5"


def test_loose_nodes_are_named_after_what_they_follow_and_their_most_telling_operators():
    (glue,) = [box for box in Drawing(vocoder()).picture.boxes if getattr(box.unit, "kind", "") == "glue"]
    assert (glue.title, glue.subtitle) == ("after front", "5 nodes: Neg · Softmax …")


def test_a_shallow_model_gathers_its_mask_though_that_has_as_many_nodes_as_the_layers():
    net = Network()
    mask, x = net.chain("model", net.input("mask", 1, 8), *["Neg", "Abs"] * 20), net.input("x", 1, 8)
    for layer in ("model/h.0", "model/h.1"):
        x = net.chain(layer, net.op(layer, "Add", net.linear(layer, x), mask), *["Tanh"] * 20)
    shown = titles(Drawing(net.analysis(x)))
    assert "from mask" in shown
    assert "Neg" not in shown


def test_an_unlike_last_module_joins_its_list_where_there_is_much_else_to_show():
    net = Network()
    x = net.input("x", 1, 8)
    for name in ("stem", "neck", "mix", "decode.0", "decode.1", "decode.2", "decode.3", "post", "gate", "norm", "head"):
        x = net.chain(name, net.linear(name, net.linear(name, x) if name == "decode.3" else x), *["Abs"] * 8)
    shown = titles(Drawing(net.analysis(x), view=View(opening="folded")))
    assert shown[1:-1] == ["stem", "neck", "mix", "decode.0 … decode.3", "post", "gate", "norm", "head"]


def test_unfolded_attention_shows_its_projections_and_operators_but_not_its_sizes():
    shown = titles(unfolded(decoder(), "layers.0.attention"))
    assert {"query", "key", "value", "Softmax"} <= set(shown)
    assert shown.count("shape arithmetic") == 3
    assert "Shape" not in shown


def test_no_group_is_called_what_the_one_around_it_is():
    net = Network()
    x = net.input("x", 1, 8)
    for name in ("query", "key", "value", "out"):
        x = net.chain("coder/coder", net.chain(f"coder/coder/{name}", x, *["Abs", "Neg"] * 10), "Tanh")
    outline = Outline(net.analysis(net.op("coder", "Relu", x)))
    for node in outline.nodes.values():
        trail = [title_of(group) for group in outline.ancestors(f"n{node.uid}")]
        assert len(set(trail)) == len(trail)
    assert outline.find("coder/coder") == outline.find("coder") is not None


def test_an_edge_between_groups_shows_its_largest_tensor():
    net = Network()
    x = net.chain("first", net.input("x", "batch", 384), *["Abs", "Neg"] * 20)
    factor = net.op("first", "ReduceMax", x, keepdims=0)
    y = net.op("second", "Mul", net.op("second", "Neg", factor), x)
    drawing = Drawing(net.analysis(net.chain("second", y, *["Abs", "Tanh"] * 20)), view=View(opening="folded"))
    assert [edge.label for edge in drawing.picture.edges if edge.label] == ["float32[batch,384] +1"]


@pytest.mark.parametrize("ops", [("Sigmoid", "Neg", "Exp"), ("Identity", "Identity")])
def test_each_call_of_a_shared_module_has_its_own_box(ops):
    net = Network({"": "Net"})
    x = net.input("x", 1, 8)
    for name in ("first", "second", "third"):
        x = net.chain("act", net.chain(name, net.linear(name, x), *["Abs"] * 20), *ops)
    drawing = Drawing(net.analysis(x), view=View(opening="folded"))
    assert titles(drawing)[1:-1] == ["first", "act", "second", "act", "third", "act"]


def test_nameless_nodes_in_the_midst_of_a_module_join_it():
    net = Network()
    x = net.input("x", 1, 8)
    for name in ("first", "second"):
        inner = net.chain(f"{name}/a", x, *["Abs"] * 20)
        fused = net.op(None, "Add", net.chain(None, inner, "Neg", "Exp"), net.op("", "Neg", "x"))
        x = net.op(f"{name}/b", "Add", net.chain(f"{name}/b", fused, *["Tanh"] * 20), inner)
    drawing = Drawing(net.analysis(x), view=View(opening="folded"))
    assert len(drawing.layout.routes) == len(drawing.picture.edges)  # An edge that goes back gets no route.
    assert "Exp" not in titles(drawing)


def test_a_layer_with_a_folded_normalisation_names_both():
    net = Network({"": "Net", "bn1": "BatchNorm2d"})
    net.constant(np.ones((4, 3, 1, 1), "f"))
    net.graph.initializer[0].name = "conv1.weight"
    assert "conv1 + bn1 " in texts(
        Drawing(net.analysis(net.op("bn1", "Conv", net.input("x", 1, 3, 4, 4), "conv1.weight"))).svg
    )


def test_what_every_turn_reads_is_drawn_once_and_the_picture_says_so():
    drawing = Drawing(decoder())
    assert [edge.target.title for edge in drawing.picture.edges if edge.source.title == "from mask"] == ["attention"]
    assert ("from mask", "layers.1 … layers.5  ×5") in [
        (edge.source.title, edge.target.title) for edge in drawing.picture.far
    ]
    assert drawing.notes == [f"{len(drawing.picture.far)} minor edges hidden"]
    assert drawing.dot.count(" -> ") == len(drawing.picture.edges) + len(drawing.picture.far)


@pytest.mark.parametrize("name", [name.replace("/", "") for name in HOSTILE_NAMES[:4]], ids=ascii)
def test_names_of_modules_and_classes_stay_text(name):
    net = Network({"": "Net", "block": name})
    x = net.input("x", 1, 8)
    for number in range(4):
        x = net.chain("", net.chain(f"block.{number}/{name}", x, *["Abs"] * 20), *["Neg"] * 4)
    analysis = net.analysis(x)
    for opening in ("readable", "unfolded"):
        svg = Drawing(analysis, view=View(opening=opening)).svg
        assert any(name[:3] in text for text in texts(svg))  # Which parses it as XML.
        assert "<img" not in svg
        assert "<b>" not in svg


@pytest.mark.parametrize("name", ["lm/model/layers.3/mlp", "lm.model.layers.3.mlp", "layers[3].mlp"])
def test_a_module_answers_to_any_spelling(name):
    shown = texts(Diagram(decoder(), focus=name).svg)
    assert {"up", "down", "Relu"} <= set(shown)
    assert "Softmax" not in shown


def test_a_name_unfolds_every_module_that_has_it_and_finds_one_node_modules():
    analysis = decoder(4)
    assert texts(Diagram(analysis, unfold="attention").svg).count("Softmax") == 4
    assert Outline(analysis).find("embed") == f"n{analysis.document.graph.nodes[4].uid}"


def test_a_smaller_canvas_opens_on_less_until_the_user_has_begun():
    explorer = Explorer(decoder())
    usual = explorer.scene()
    explorer.act({"type": "room", "width": 1090.5, "height": 640})
    assert explorer.scene() == usual
    explorer.act({"type": "room", "width": 660, "height": 520})
    small = explorer.scene()
    assert small["stage"] != usual["stage"]
    assert Room(660, 520).scale_for(small["width"], small["height"]) >= 0.78
    assert Room(660, 520).scale_for(usual["width"], usual["height"]) < 0.7
    explorer.act({"type": "unfold", "id": explorer.outline.find("layers.2")})
    before = explorer.scene()
    explorer.act({"type": "room", "width": 1070, "height": 650})
    assert explorer.scene() == before
    explorer.act({"type": "reset"})
    assert explorer.scene()["markup"] == usual["markup"]
    with pytest.raises(gk.GraphkitError, match="a canvas cannot be 'wide'"):
        explorer.act({"type": "room", "width": "wide", "height": 3})


@pytest.mark.parametrize(
    ("case", "names"),
    [
        ("modern/llama_default/model.onnx", "embed_tokens self_attn mlp LlamaDecoderLayer lm_head"),
        ("modern/llama_legacy/model.onnx", "embed_tokens self_attn mlp lm_head"),
        ("modern/vit_default/model.onnx", "embeddings attention ViTLayer classifier"),
        ("modern/vit_legacy/model.onnx", "embeddings attention classifier"),
        ("modern/resnet_default/model.onnx", "conv1 layer1 layer4 BasicBlock fc"),
        ("modern/resnet_legacy/model.onnx", "conv1 layer1 layer4 fc"),
        ("modern/mask_rcnn_legacy/model.onnx", "transform backbone rpn roi_heads"),
        ("export/llama_pt2/model.pt2", "embed_tokens self_attn mlp LlamaDecoderLayer lm_head"),
    ],
)
def test_real_exports_open_whole_on_their_modules(corpus, case, names):
    drawing = Drawing(gk.load(corpus / case)._analysis)
    assert set(names.split()) <= set(" ".join(texts(drawing.svg)).split())
    assert scale(drawing) >= 0.78
