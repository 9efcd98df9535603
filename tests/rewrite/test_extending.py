"""Users' passes and checks, through the public names alone, with onnxruntime as the truth."""

from dataclasses import replace

import numpy as np
import onnx
import pytest

import graphkit as gk
from graphkit.extend import Node, Patch, Pattern, graph_check, graph_pass
from graphkit.rewrite import registry
from tests.repairs.helpers import assert_gives, parse

X = np.random.default_rng(0).normal(size=(2, 4)).astype(np.float32)
LAYER_NORM = """<ir_version: 8, opset_import: ["": 17]> g (float[2,4] x) => (float[2,4] y{outputs})
<float two = {{{power}}}, float eps = {{1e-5}}, float[4] scale = {{1, 2, 3, 4}}, float[4] bias = {{4, 3, 2, 1}}> {{
    mean = ReduceMean <axes = [{axis}]> (x)
    centred = Sub (x, mean)
    squared = Pow (centred, two)
    variance = ReduceMean <axes = [-1]> (squared)
    padded = Add ({padded})
    deviation = Sqrt (padded)
    normal = Div ({normal})
    scaled = Mul (scale, normal)
    [norm] y = Add (scaled, bias)
    {more}
}}"""
PLAIN = {"outputs": "", "power": 2, "axis": -1, "padded": "variance, eps", "normal": "centred, deviation", "more": ""}


def layer_norm(**changes):
    return gk.load(LAYER_NORM.format(**PLAIN | changes))


@pytest.fixture(autouse=True)
def own_registry(monkeypatch):
    monkeypatch.setattr(registry, "PASSES", dict(registry.PASSES))
    monkeypatch.setattr(registry, "USER_CHECKS", {})


@pytest.fixture
def fuse():
    centred = Pattern("Sub", "x", Pattern("ReduceMean", "x", axes=[-1], keepdims=1))
    variance = Pattern("ReduceMean", Pattern("Pow", centred, 2), axes=[-1], keepdims=1)
    normal = Pattern("Div", centred, Pattern("Sqrt", Pattern("Add", variance, "eps")))
    whole = Pattern("Add", Pattern("Mul", normal, "scale"), "bias")

    @graph_pass("Add")
    def fuse_layer_norm(node, graph):
        if found := graph.match(whole):
            assert found[normal].op == "Div"
            operands = [found["x"], found["scale"], found["bias"]]
            return Node.of("LayerNormalization", operands, node.outputs, epsilon=graph.constant(found["eps"]).item())
        return None

    return lambda model: model.apply("fuse_layer_norm")


@pytest.mark.parametrize("padded", ["variance, eps", "eps, variance"])
def test_a_pattern_fuses_in_either_operand_order_and_leaves_nothing_behind(fuse, padded):
    fused = fuse(layer_norm(padded=padded))
    proto = fused.to_onnx()
    assert [(node.op_type, node.name) for node in proto.graph.node] == [("LayerNormalization", "norm")]
    assert [tensor.name for tensor in proto.graph.initializer] == ["scale", "bias"]
    assert [change.message for change in fused.changes] == ["rewrote 1 node and removed 8 nodes"]
    normal = (X - X.mean(-1, keepdims=True)) / np.sqrt(X.var(-1, keepdims=True) + 1e-5)
    assert_gives(proto, {"x": X}, np.float32(normal * [1, 2, 3, 4] + [4, 3, 2, 1]))


@pytest.mark.parametrize(
    "changes",
    [
        {"outputs": ", float[2,1] mean"},
        {"outputs": ", float[2,4] z", "more": "z = Neg (centred)"},
        {"power": 3},
        {"axis": 0},
        {"normal": "deviation, centred"},
        {"normal": "x, deviation"},
    ],
)
def test_a_pattern_leaves_what_differs_or_is_used_elsewhere(fuse, changes):
    assert fuse(layer_norm(**changes)).changes == ()


def test_a_pattern_may_leave_further_operands_open():
    @graph_check("Clip")
    def clipped_relu(node, graph):
        assert graph.match(Pattern("Clip", Pattern("Relu", "x"))) is None
        return graph.match(Pattern("Clip", Pattern("Relu", "x"), ...))["x"]

    model = gk.load(parse("g (float[2] a, float low) => (float[2] y) { h = Relu (a) y = Clip (h, low) }"))
    assert [found.message for found in model.diagnose()] == ["a"]


@pytest.mark.parametrize("held", ["initializer", "identity", "value_floats"])
def test_a_pass_reads_a_weight_of_any_size(held):
    weight = np.linspace(1, 2, 5000, dtype=np.float32)
    proto = parse("g (float[5000] x) => (float[5000] y) { y = Div (x, w) }")
    if held == "value_floats":
        proto.graph.node.insert(0, onnx.helper.make_node("Constant", [], ["w"], value_floats=weight.tolist()))
    else:
        proto.graph.initializer.append(onnx.numpy_helper.from_array(weight, "w" if held == "initializer" else "v"))
    if held == "identity":
        proto.graph.node.insert(0, onnx.helper.make_node("Identity", ["v"], ["w"]))

    @graph_pass("Div")
    def multiply(node, graph):
        return Node.of("Mul", [node.inputs[0], graph.add_constant(1 / graph.constant(node.inputs[1]))], node.outputs)

    result = gk.load(proto).apply("multiply").to_onnx()
    assert [node.op_type for node in result.graph.node] == ["Constant", "Mul"] and not result.graph.initializer
    assert_gives(result, {"x": weight}, np.ones(5000, np.float32))


@pytest.mark.parametrize("as_patch", [False, True])
def test_a_pass_builds_nodes_whose_types_it_can_ask_for(as_patch):
    @graph_pass("Relu")
    def by_mask(node, graph):
        mask = graph.op("Greater", node.inputs[0], graph.add_constant(0, "float32"))
        assert (graph.fact(mask).dtype, graph.fact(mask).shape) == ("bool", (2, 4))
        new = Node.of("Mul", [node.inputs[0], graph.op("Cast", mask, to=1)], node.outputs)
        return Patch.replace(node, new) if as_patch else new

    model = gk.load(parse("g (float[2,4] x) => (float[2,4] y) { h = Neg (x) y = Relu (h) }"))
    result = model.apply("by_mask").to_onnx()
    onnx.checker.check_model(result, full_check=True)
    assert_gives(result, {"x": X}, np.maximum(-X, 0))


def test_a_patch_may_not_leave_a_value_undefined():
    @graph_pass("Sub")
    def careless(node, graph):
        return Patch.replace(node)

    with pytest.raises(gk.GraphkitError, match=r"careless.*'centred'"):
        layer_norm().apply("careless")


def test_a_check_adds_a_finding_that_offers_a_pass_which_fix_does_not_run(fuse):
    @graph_check("Pow", severity="note", fix="fuse_layer_norm")
    def slow_power(node, graph):
        return f"{node.label} raises to {graph.constant(node.inputs[1]):g}"

    model = layer_norm()
    (found,) = model.diagnose()
    assert (found.code, found.severity, found.nodes, found.fix) == (
        "slow-power",
        "note",
        ("squared",),
        "fuse_layer_norm",
    )
    assert found.message.endswith("raises to 2")
    assert model.fix().changes == ()
    assert len(model.apply(found.fix).diagnose()) == 0


def test_a_check_that_raises_is_reported_as_the_users():
    @graph_check
    def broken(node, graph):
        return node.nothing

    (found,) = layer_norm().diagnose()
    assert found.code == "not-checked" and "broken" in found.message and "AttributeError" in found.message


@pytest.mark.parametrize(
    "mistake",
    [
        lambda: graph_check("Relu", severity="fatal"),
        lambda: graph_check("Relu", fix="no_such_pass"),
        lambda: graph_check(3),
        lambda: graph_check(lambda node: None),
        lambda: Pattern("Add", ["x"]),
        lambda: Pattern("Add", ..., "x"),
    ],
)
def test_a_wrong_declaration_is_explained(mistake):
    with pytest.raises(gk.GraphkitError):
        mistake()


def test_a_new_node_that_reads_the_nodes_output_goes_after_it_in_a_patch():
    @graph_pass("Relu")
    def round_trip(node, graph):
        (consumer,) = graph.consumers(node.outputs[0])
        half = graph.op("Cast", node.outputs[0], to=onnx.TensorProto.FLOAT16)
        back = graph.op("Add", graph.op("Cast", half, to=onnx.TensorProto.FLOAT), graph.op("Abs", node.inputs[0]))
        return Patch.replace(consumer, Node.of("Neg", [back], consumer.outputs))

    model = gk.load('<ir_version: 8, opset_import: ["": 17]> g (float[4] x) => (float[4] y) { a = Relu(x) y = Neg(a) }')
    rounded = model.apply("round_trip")
    assert list(rounded.nodes()["op"]) == ["Abs", "Relu", "Cast", "Cast", "Add", "Neg"]
    onnx.checker.check_model(rounded.to_onnx())


def test_a_patch_of_something_other_than_nodes_is_explained():
    @graph_pass("Sqrt")
    def listed_twice(node, graph):
        return Patch.replace(node, [Node.of("Abs", node.inputs, node.outputs)])

    with pytest.raises(gk.GraphkitError, match=r"returned a list for the Sqrt .* a Patch of Nodes"):
        layer_norm().apply("listed_twice")


def test_a_patch_may_edit_the_graph_or_the_document_by_a_callback():
    @graph_pass("Sqrt")
    def set_header(node, graph):
        named = Patch.edit_graph(graph.analysis.document.graph, lambda old: replace(old, name="edited"))
        return named + Patch.edit_document(lambda old: replace(old, ir_version=9))

    saved = layer_norm().apply("set_header").to_onnx()
    assert (saved.graph.name, saved.ir_version) == ("edited", 9)
