import json

import numpy as np
import onnx
import pytest

import graphkit as gk
from graphkit.convert import convert
from graphkit.errors import LoweringError
from graphkit.extend import Fact, lowering
from graphkit.lower import registry
from graphkit.model import analysis_of
from tests.netdef.helpers import codes, evaluate, load_for, run, types
from tests.netdef.nets import net, op

X = np.random.default_rng(0).standard_normal((4, 6, 10, 5, 3), np.float32)
REDUCERS = {"Mean": np.mean, "Sum": np.sum, "Max": np.max}


def errors(model):
    return [finding for finding in model.diagnose() if finding.severity == "error"]


@pytest.mark.parametrize("kind", REDUCERS)
@pytest.mark.parametrize(
    ("prefix", "arguments", "axes", "keepdims"),
    [
        ("Reduce", {}, None, True),
        ("Reduce", {"axes": [1, -2], "keepdims": 0}, (1, 3), False),
        ("ReduceFront", {}, 0, False),
        ("ReduceFront", {"num_reduce_dim": 2}, (0, 1), False),
        ("ReduceBack", {"num_reduce_dim": 2}, (3, 4), False),
    ],
)
def test_reductions_beside_numpy(kind, prefix, arguments, axes, keepdims):
    [got] = evaluate(net(op(prefix + kind, "x", "y", **arguments)), x=X)
    np.testing.assert_allclose(got, REDUCERS[kind](X, axes, keepdims=keepdims), rtol=1e-4, atol=1e-4, strict=True)


@pytest.mark.parametrize("kind", REDUCERS)
def test_lengths_hide_what_lies_past_them(kind):
    x, lengths = np.array([[1, 2, np.nan], [-4, np.inf, 0]], np.float32), np.array([2, 1], np.int32)
    [got] = evaluate(net(op(f"ReduceBack{kind}", "x n", "y")), x=x, n=lengths)
    assert got.tolist() == [REDUCERS[kind](row[:length]) for row, length in zip(x, lengths, strict=True)]


def test_arguments_newer_than_the_recorded_caffe2():
    x = X[0, 0]
    indices = np.array([[4, 0]] * 10)
    assert np.array_equal(evaluate(net(op("Gather", "x i", "y", axis=1)), x=x, i=indices)[0], x[:, indices])
    [matched] = evaluate(net(op("Gather", "x i", "y", axis=1, match_outer=1)), x=x, i=indices)
    assert np.array_equal(matched, x[:, [4, 0]])
    ones = np.ones((1, 1, 2, 2), np.float32)
    [pooled] = evaluate(net(op("AveragePool", "x", "y", kernel=3, pad=1, count_include_pad=1)), x=ones)
    np.testing.assert_allclose(pooled, ones * 4 / 9)
    image = X[0, :1, :3]
    [resized] = evaluate(net(op("ResizeNearest", "x", "y", width_scale=2.0, order="NHWC")), x=image)
    assert np.array_equal(resized, image.repeat(2, 2))
    assert np.array_equal(evaluate(net(op("UpsampleNearest", "x", "y")), x=image)[0], image.repeat(2, 2).repeat(2, 3))
    assert evaluate(net(op("Expand", "x s", "y")), x=x[:, :1], s=np.array([-1, 2, -1]))[0].shape == (10, 2, 3)


@pytest.mark.parametrize(
    ("fill", "mean", "deviation"),
    [
        (op("UniformFill", "", "y", shape=[200, 100], min=1.0, max=3.0), 2, 12**-0.5 * 2),
        (op("UniformIntFill", "", "y", shape=[200, 100], min=-1, max=1), 0, (2 / 3) ** 0.5),
        (op("GaussianFill", "", "y", shape=[200, 100], mean=5.0, std=2.0), 5, 2),
        (op("XavierFill", "", "y", shape=[200, 100]), 0, 0.1),
        (op("MSRAFill", "", "y", shape=[200, 100]), 0, 0.1),
    ],
)
def test_a_random_fill_in_a_predict_net_stays_random(fill, mean, deviation):
    [got] = evaluate(net(fill, outputs="y"))
    assert (got.mean(), got.std()) == pytest.approx((mean, deviation), abs=deviation / 10)


def test_rewritten_blobs_keep_their_name_for_the_last_write():
    ops = op("Scale", "x", "x", scale=2.0), op("Relu", "x", "h"), op("Tanh", "h", "h"), op("Sqr", "h", "y")
    model = load_for(net(*ops, inputs="x unused", outputs="y x y"), x=X)
    converted = convert(analysis_of(model))
    graph = converted.document.graph
    assert [port.name for port in (*graph.inputs, *graph.outputs)] == ["x", "y", "x_1", "y_1"]
    names = {(value.name, value.version): name for value, name in converted.counterparts.items()}
    assert names == {("x", 0): "x", ("x", 1): "x_1", ("h", 0): "h_1", ("h", 1): "h", ("y", 0): "y"}
    first, doubled, again = run(model, x=X)
    assert np.array_equal(doubled, X * 2)
    assert np.array_equal(first, again)


def test_by_products_that_nothing_reads_leave_no_nodes():
    text = net(op("LRN", "x", "y scale", size=3, alpha=0.1, beta=0.5), op("Concat", "y y", "z sizes"), outputs="z")
    assert [node.op_type for node in load_for(text, x=X[0]).to_onnx().graph.node] == ["LRN", "Concat"]


def test_weights_are_shared_with_the_converted_graph():
    analysis = analysis_of(gk.example("netdef"))
    assert convert(analysis).document.graph.initializers == analysis.document.graph.initializers != ()


CLASSIFIER = net(
    op("Conv", "data w b", "c", kernel=3, stride=2),
    op("SpatialBN", "c s t m v", "c", is_test=1),
    op("Mul", "c g", "c", broadcast=1, axis=1),
    op("FC", "c fw fb", "y"),
    outputs="y",
)


def test_only_true_inputs_need_a_type():
    model = gk.load(CLASSIFIER)
    assert [found.values for found in model.diagnose() if found.code == "input-type-needed"] == [("data",)]
    with pytest.raises(LoweringError, match="type of 'data'"):
        model.to_onnx()


def test_weights_get_their_rank_from_their_users():
    model = gk.load(CLASSIFIER, inputs={"data": "float32[2,3,9,9]"})
    found = types(model)
    assert (found["w"], found["c"], found["y"]) == tuple(
        ("float32", shape) for shape in [(None, 3, 3, 3), (2, None, 4, 4), (2, None)]
    )
    shapes = {"data": (2, 3, 9, 9), "w": (5, 3, 3, 3), "fw": (7, 80), "fb": (7,)} | dict.fromkeys("bstmvg", (5,))
    assert run(model, **{name: np.ones(shape, np.float32) for name, shape in shapes.items()})[0].shape == (2, 7)


def test_a_shape_fault_is_told_at_the_operator_and_inference_goes_on():
    text = net(
        op("Conv", "x w", "c", kernel=1), op("Relu", "c", "r"), op("ReduceFrontMean", "r", "y", num_reduce_dim=5)
    )
    model = gk.load(text, inputs={"x": "float32[1,3,4,4]", "w": "float32[8,2,1,1]"})
    first, second = errors(model)
    assert (first.nodes, second.nodes) == (("c",), ("y",))
    assert first.message.endswith("'x' is float32[1,3,4,4]; 'w' is float32[8,2,1,1]")
    assert "num_reduce_dim is 5" in second.message
    assert types(model)["r"] == ("float32", (1, 8, 4, 4))


@pytest.mark.parametrize(
    ("faulty", "code", "words"),
    [
        (op("Conv", "x", "y", kernel=1), "malformed-node", "cannot take 1 operands"),
        (op("MaxPool", "x", "y", kernel="3"), "malformed-node", "'kernel' must be an integer"),
        (op("MaxPool", "x", "y"), "malformed-node", "no kernel"),
        (op("Relu", "x", "y z"), "cannot-lower", "2 outputs"),
        (op("Log", "i", "y"), "cannot-lower", "Log does not take int32"),
        (op("Split", "x", "y z"), "shape-conflict", "equal parts"),
        (op("Add", "x i", "y"), "shape-conflict", "one dtype"),
        (op("Sum", "x v", "y"), "shape-conflict", "does not broadcast"),
        (op("Add", "x v", "y", broadcast=1, axis=1), "shape-conflict", "from axis 1 on"),
        (op("If", "i", "y", then_net=net(op("Relu", "x", "y"))), "shape-conflict", "must be bool"),
        (op("GivenTensorFill", "", "y", shape=[3], values=[1.0]), "malformed-node", "do not fit"),
    ],
)
def test_a_faulty_operator_is_one_error(faulty, code, words):
    text = net(faulty, op("Softmax", "y", "out", axis=0), inputs="x i v", outputs="out")
    [found] = errors(gk.load(text, inputs={"x": "float32[1,3,4,4]", "i": "int32[1]", "v": "float32[4]"}))
    assert found.code == code
    assert words in found.message


def test_one_error_lists_every_obstacle():
    inner = net(op("Odd", "a", "b"))
    text = net(op("Rare", "x", "a"), op("Rare", "a", "a"), op("If", "c", "b", then_net=inner), op("Split", "x", "p q"))
    with pytest.raises(LoweringError, match=r"(?s)caffe2::Rare \(2 nodes\), caffe2::Odd.*'c'.*equal parts"):
        gk.load(text, inputs={"x": "float32[1,3]"}).to_onnx()


def test_users_register_their_own(monkeypatch):
    registry.load_rules("caffe2")
    monkeypatch.setattr(registry, "_rules", dict(registry._rules))

    @lowering("caffe2", "Twice")
    def twice(b, node, x):
        return b.op("Mul", x, 2)

    @lowering("caffe2", "Pick", shapes_only=True)
    def pick(b, node, x):
        return Fact(x.dtype, (b.data_size(), *x.shape[1:]))

    assert np.array_equal(evaluate(net(op("Twice", "x", "y")), x=X)[0], X * 2)
    model = load_for(net(op("Pick", "x", "kept"), op("Twice", "kept", "y"), outputs="y"), x=X)
    assert codes(model) == ["no-lowering"]
    assert list(map(str, types(model)["y"][1])) == ["kept_size", "6", "10", "5", "3"]


def nested_whiles(depth, slot):
    text = net(op("Concat", "x x", "x sizes", axis=0), op("Not", "go", "go"))
    for _ in range(depth):
        text = net(op("While", "go", "", **{"loop_net": net(op("Not", "go", "go")), slot: text}))
    return gk.load(text + 'external_output: "x"', inputs={"x": "float32[1]", "go": "bool[]"})


@pytest.mark.parametrize("slot", ["loop_net", "cond_net"])
def test_nested_loops_are_not_lowered_exponentially_often(slot):
    model = nested_whiles(20, slot)
    assert errors(model) == []
    assert len(types(model)["x"][1]) == 1


def test_the_corpus_gives_caffe2s_results(corpus):
    cases = sorted((corpus / "netdef").iterdir())
    assert cases
    for case in cases:
        truth = json.loads((case / "truth.json").read_text())
        init_net = case / truth["init_net"] if truth.get("init_net") else None
        model = gk.load(case / truth["source"], init_net=init_net, inputs=truth["declare"])
        outputs = run(model, **np.load(case / "inputs.npz"))
        for got, want in zip(outputs, np.load(case / "outputs.npz").values(), strict=True):
            np.testing.assert_allclose(got, want, rtol=1e-3, atol=1e-4, strict=True, err_msg=case.name)


def test_the_model_zoo(corpus):
    described = sorted((corpus / "public" / "netdef").glob("*/value_info.json"))
    assert len(described) > 5
    for info in described:
        inputs = {name: f"float32{shape}" for name, (_, shape) in json.loads(info.read_text()).items()}
        model = gk.load(next(info.parent.glob("predict_net.*")), inputs=inputs)
        if "detectron" in info.parent.name:
            assert set(codes(model)) == {"no-lowering", "no-weights"}
            assert all(shape is not None for _, shape in types(model).values())
        else:
            assert codes(model) == ["no-weights"]
            onnx.checker.check_model(model.to_onnx(), full_check=True)
