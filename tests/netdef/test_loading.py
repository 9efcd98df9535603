import numpy as np
import onnx
import pytest

import graphkit as gk
from graphkit.errors import LoadError, LoweringError
from graphkit.formats.netdef import format as netdef
from graphkit.limits import MAX_NESTING
from graphkit.model import analysis_of
from tests.netdef.helpers import binary, codes, evaluate, run, types
from tests.netdef.nets import net, op

PREDICT = net(op("FC", "x w b", "h"), op("Relu", "h", "h"), inputs="x w b", outputs="h")
W = op("GivenTensorFill", "", "w", shape=[1, 2], values=[1.0, -2.0])
B = op("ConstantFill", "", "b", shape=[1], value=0.5)
INIT = net(W, B, name="init")
X = np.array([[3, 1], [0, 4]], np.float32)


def graph_of(model):
    return analysis_of(model).document.graph


def input_names(model):
    return [port.name for port in graph_of(model).inputs]


@pytest.mark.parametrize("encode", [str, str.encode, binary])
def test_text_and_binary_mean_the_same(encode):
    assert evaluate(encode(PREDICT), encode(INIT), x=X)[0].tolist() == [[1.5], [0]]


@pytest.mark.parametrize(
    "paste",
    [
        lambda text: f"My net fails:\n\n```protobuf\n{text}```\nname: any idea?\n",
        lambda text: f"Here is the net\n{text}\nThanks!",
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: "".join(f"> {line}\n" for line in text.splitlines()),
        lambda text: text.replace("\n", " "),
        lambda text: text.replace("op {", "op: <").replace(" }", " >"),
        lambda text: "# exported\n" + text.replace("op {", "op {\n  # a layer\n"),
    ],
)
def test_pasted_text(paste):
    assert gk.load(paste(PREDICT)).nodes().equals(gk.load(PREDICT).nodes())


def test_every_kind_of_argument():
    text = """op { output: "y" type: "Custom"
        arg { name: "f" f: 0.5 } arg { name: "i" i: -3 } arg { name: "s" s: "\\377a" } arg { name: "empty" }
        arg { name: "floats" floats: [1, 2] } arg { name: "ints" ints: [4] } arg { name: "strings" strings: ["a", "b"] }
        arg { name: "t" t { dims: 2 data_type: INT64 int64_data: [7, 8] } }
        arg { name: "tensors" tensors { data_type: FLOAT16 int32_data: 15360 }
            tensors { dims: 1 data_type: BYTE byte_data: "a" } }
        arg { name: "qtensors" qtensors { dims: 1 data: 9 } }
        arg { name: "n" n { op { input: "a" output: "b" type: "Relu" } external_output: "b" } }
        arg { name: "nets" nets { name: "one" } nets { name: "two" } } }"""
    node = graph_of(gk.load(binary(text))).nodes[0]
    plain = {"f": 0.5, "i": -3, "s": "\udcffa", "empty": (), "floats": (1, 2), "ints": (4,), "strings": ("a", "b")}
    assert {name: node.attr(name) for name in plain} == plain
    tensors = (node.attr("t"), *node.attr("tensors"), *node.attr("qtensors"))
    assert [tensor.numpy().tolist() for tensor in tensors] == [[7, 8], 1.0, [97], [9]]
    assert [port.name for port in (*node.attr("n").inputs, *node.attr("n").outputs)] == ["a", "b"]
    assert [inner.name for inner in node.attr("nets")] == ["one", "two"]


def test_engine_and_device_are_kept():
    text = """device_option { device_type: CUDA cuda_gpu_id: 1 }
        op { input: "x" output: "y" type: "Relu" engine: "CUDNN" }
        op { input: "y" output: "z" type: "Relu" device_option { device_type: 0 random_seed: 7 } }"""
    first, second = graph_of(gk.load(text)).nodes
    assert (first.detail("engine"), first.detail("device")) == ("CUDNN", "CUDA:1")
    assert second.detail("device") == "CPU random_seed=7"


def test_a_net_without_lists_gets_its_ports_from_its_blobs():
    model = gk.load(net(op("Concat", "a b", "y sizes"), op("Split", "y", "p q")))
    assert input_names(model) == ["a", "b"]
    assert [port.name for port in graph_of(model).outputs] == ["p", "q"]
    assert "outputs-deduced" in codes(model)


def test_a_blob_missing_from_the_listed_inputs_is_one_error():
    model = gk.load(net(op("Add", "x typo", "y"), op("Relu", "y", "z"), inputs="x", outputs="z"), inputs={"x": X})
    assert ["typo" in finding.values for finding in model.diagnose() if finding.severity == "error"] == [True]
    with pytest.raises(LoweringError, match="'typo'"):
        model.to_onnx()


@pytest.mark.parametrize(
    "fill", [op("ConstantFill", "", "x", shape=[1]), op("GivenTensorFill", "", "x", shape=[1, 1], values=[0.0])]
)
def test_a_placeholder_for_the_input_is_no_weight(fill):
    model = gk.load(PREDICT, init_net=net(W, op("ConstantFill", "", "b", shape=[1]), fill))
    assert input_names(model) == ["x"]
    assert "placeholder-input" in codes(model)


def test_giving_a_filled_blob_a_type_makes_it_an_input():
    init = net(W, B, op("ConstantFill", "", "x", shape=[2, 2], value=9.0))
    assert evaluate(PREDICT, init, x=X)[0].tolist() == [[1.5], [0]]


def test_random_fills_are_inputs_until_weights_are_bound():
    model = gk.load(PREDICT, init_net=net(op("XavierFill", "", "w", shape=[1, 2]), B), inputs={"x": X})
    assert input_names(model) == ["x", "w"]
    assert types(model)["w"] == ("float32", (1, 2))
    assert codes(model) == ["random-weights"]
    bound = model.with_weights({"w": np.ones((1, 2), np.float32)})
    assert codes(bound) == []
    assert run(bound, x=X)[0].tolist() == [[4.5], [4.5]]


def test_an_init_net_may_compute_and_refill():
    stale, unused = op("ConstantFill", "", "b", shape=[9]), op("Mystery", "", "other")
    init = net(stale, W, op("Scale", "w", "w", scale=-1.0), unused, B)
    assert evaluate(PREDICT, init, x=X)[0].tolist() == [[0], [8.5]]


def test_long_fills_keep_their_numbers():
    values = np.arange(1000, dtype=np.float32)
    init = net(
        op("GivenTensorFill", "", "w", shape=[500, 2], values=values.tolist()), op("ConstantFill", "", "b", shape=[500])
    )
    np.testing.assert_array_equal(evaluate(PREDICT, binary(init), x=X)[0], X @ values.reshape(500, 2).T)


@pytest.mark.parametrize(
    "fill",
    [op("ConstantFill", "", "w", shape=[2**40, 2]), op("GivenTensorFill", "", "w", shape=[2**40, 2], values=[1.0])],
)
def test_a_fill_that_claims_a_huge_shape_allocates_nothing(fill):
    model = gk.load(net(op("Relu", "w", "y"), outputs="y"), init_net=net(fill))
    assert types(model)["y"] == ("float32", (2**40, 2))
    assert model.draw().svg
    with pytest.raises(LoweringError, match="the weight 'w' is unusable"):
        model.to_onnx()


def test_the_wrong_nets_are_named():
    with pytest.raises(LoadError, match="swapped"):
        gk.load(INIT, init_net=PREDICT)
    with pytest.raises(LoadError, match="not an init net"):
        gk.load(PREDICT, init_net=PREDICT)
    assert "init-net-alone" in codes(gk.load(INIT))
    assert "unused-init-net" in codes(gk.load(PREDICT, init_net=net(op("ConstantFill", "", "other"))))


def test_truncated_files_are_refused():
    with pytest.raises(LoadError, match="truncated"):
        gk.load(binary(PREDICT)[:30])
    with pytest.raises(LoadError, match=r"line 2, column \d+.*truncated"):
        gk.load(PREDICT[:60])


def test_a_misspelt_field_is_placed():
    with pytest.raises(LoadError, match=r"line 3, column 17.*outptu"):
        gk.load(PREDICT.replace('input: "h" output', 'input: "h" outptu'))


def test_other_messages_are_not_nets():
    model = onnx.parser.parse_model("g (float[1] x) => (float[1] y) { y = Relu(x) }")
    for data in (b"", b"\x12\x00", b"\x12\x03abc", model.SerializeToString(), model.graph.SerializeToString()):
        assert netdef.parse_binary(data) is None
    with pytest.raises(gk.GraphkitError, match="this text is not"):
        gk.load("the op { is } nice")


def nested_ifs(depth):
    text = net(op("Relu", "x", "x"))
    for _ in range(depth):
        text = net(op("If", "c", "", then_net=text))
    return text + 'external_output: "x"'


def test_nesting_up_to_the_limit():
    model = gk.load(nested_ifs(MAX_NESTING), inputs={"x": "float32[2]", "c": "bool[]"})
    assert codes(model) == []
    assert model.lower().format == "onnx"


@pytest.mark.parametrize("encode", [str, binary])
@pytest.mark.parametrize("depth", [MAX_NESTING + 1, 60])
def test_nesting_past_the_limit(encode, depth):
    with pytest.raises(gk.GraphkitError, match="nested"):
        gk.load(encode(nested_ifs(depth)))
