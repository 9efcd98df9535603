"""The prints of onnx_ir and of printable_graph, read back and run beside the models that they show."""

import html
import re
from itertools import pairwise

import numpy as np
import onnx
import onnx.parser
import pytest
from onnx import TensorProto, helper

import graphkit as gk
from graphkit.errors import LimitError, LoadError
from graphkit.formats import load_document
from graphkit.limits import MAX_NESTING
from tests.formats.prints.models import (
    HEADER,
    MODELS,
    assert_computes_the_same,
    control_flow,
    printable,
    recorded,
    run,
)

CASES = {f"onnx_ir {name}": (recorded(name), make()) for name, make in MODELS.items()}
CASES |= {f"printable {name}": (printable(make()), make()) for name, make in MODELS.items() if name != "functions"}
FLOWS = pytest.mark.parametrize("text", [recorded("control_flow"), printable(control_flow())], ids=["ir", "printable"])
CHANGES = {
    "crlf and a bom": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "no indentation": lambda text: re.sub(r"(?m)^ +", "", text),
    "tabs and trailing spaces": lambda text: re.sub(r"(?m)^ +", "\t", text).replace("\n", "  \n"),
    "blank lines": lambda text: text.replace("\n", "\n\n"),
    "no blank lines": lambda text: re.sub(r"\n\s*\n", "\n", text),
    "a reply": lambda text: "You wrote:\n" + re.sub(r"(?m)^", "> ", text) + "\nThanks",
    "html": lambda text: f"<pre>{html.escape(text)}</pre>",
    "web spaces": lambda text: re.sub(r"(?m)^ +", lambda found: "\xa0" * len(found[0]), text),
    "prose": lambda text: f"Here's the graph that I got: {text}\nWhy does it return 0 (not 1)?",
}


def remarks(source, **options):
    return {(remark.code, remark.values): remark for remark in load_document(source, **options).remarks}


def outline(source):
    document = load_document(source)
    graphs = [(graph.name, graph.inputs, graph.outputs) for graph in document.graphs()]
    nodes = [(node.op, node.name, node.inputs, node.outputs) for graph in document.graphs() for node in graph.nodes]
    return graphs, nodes, document.opsets, document.remarks


def ir_print(node, initializer=""):
    weights = f"initializers=(\n{initializer}\n),\n" if initializer else ""
    ports = 'inputs=(\n%"x"<FLOAT,[2]>\n),\noutputs=(\n%"y"<FLOAT,[2]>\n),\n'
    return f'graph(\nname=g,\n{ports}{weights}) {{\n0 | # n\n%"y"<FLOAT,[2]> ⬅️ {node}\nreturn %"y"<FLOAT,[2]>\n}}'


@pytest.mark.parametrize("case", CASES)
def test_a_print_computes_what_its_model_does(case):
    text, original = CASES[case]
    assert_computes_the_same(gk.load(text), original)


@pytest.mark.parametrize("change", CHANGES)
def test_pasting_changes_nothing(change):
    for text, _ in CASES.values():
        assert outline(CHANGES[change](text).encode()) == outline(text)


@FLOWS
def test_a_print_that_is_cut_anywhere_is_refused(text):
    text = text.rstrip()
    for end in range(text.index("%", text.index("graph")) + 30, len(text), 7):
        with pytest.raises(LoadError, match="cut short"):
            gk.load(text[:end])


@FLOWS
def test_a_subgraph_is_not_taken_for_the_model_when_the_top_is_lost(text):
    with pytest.raises(LoadError, match="beginning"):
        gk.load(text[text.index("\n", text.index("ReduceSum")) :])


@FLOWS
def test_left_out_lines_are_refused(text):
    with pytest.raises(LoadError, match="left out"):
        gk.load(re.sub(r".*Add\(.*", "...", text))


@FLOWS
def test_lost_line_breaks_are_named(text):
    with pytest.raises(LoadError, match="line breaks"):
        gk.load(" ".join(text.split()))


def test_a_lost_node_shows_by_the_numbers():
    with pytest.raises(LoadError, match="node 1 should stand here"):
        gk.load(re.sub(r" 1 \|.*\n.*Add\(.*\n", "", recorded("control_flow"), count=1))


def test_a_cut_function_is_refused():
    text = recorded("functions").rstrip()
    for end in range(text.rindex("<\n") + 1, len(text), 5):
        with pytest.raises(LoadError, match="cut short"):
            gk.load(text[:end])


def test_omitted_weights_become_inputs_until_they_are_bound():
    model = gk.load(recorded("control_flow"))
    assert [port.name for port in model.to_onnx().graph.input] == ["x", "trips", "c", "w"]
    assert [(found.code, found.values) for found in model.diagnose()] == [("omitted-weights", ("w",))]
    assert not model.with_weights({"w": np.ones(12, np.float32)}).diagnose()


def test_branches_may_each_have_a_weight_of_one_name():
    branch = "{0} () => (float[12] w) {{ w = Constant <value = float[12] {{" + ", ".join("1" * 12) + "}}> () }}"
    branches = f"then_branch = {branch.format('yes')}, else_branch = {branch.format('no')}"
    text = printable(onnx.parser.parse_model(f"{HEADER} g (bool c) => (float[12] y) {{ y = If (c) <{branches}> }}"))
    model = gk.load(text, weights={"w_1": np.ones(12, np.float32), "w_2": np.zeros(12, np.float32)}).fix()
    assert {run(model.to_onnx(), {"c": np.array(c)})[0].sum() for c in (True, False)} == {0, 12}


@pytest.mark.parametrize(
    ("shown", "operand", "numbers", "code"),
    [
        ("array([ 0.25, -2.  ], dtype=float32)", "", [0.25, -2], None),
        ("array([0.00123457, 1.], dtype=float32)", "", [0.00123457, 1], "rounded-constant"),
        ("Parameter containing: tensor([0.5000, 1.0000], requires_grad=True)", "", [0.5, 1], "rounded-constant"),
        ("tensor([1., -inf])", "", [1, -np.inf], None),
        ("tensor([0.1235, 1.0000])", "{[0.12345670163631439, 1.0]}", [0.1234567, 1], None),
        ("location='model.data'", "{[0.5, 1.0]}", [0.5, 1], None),
        ("location='model.data'", "{...}", None, "omitted-weights"),
        ("array([1., ..., 2.], dtype=float32)", "", None, "omitted-weights"),
        ("FakeTensor(..., size=(2,))", "{...}", None, "omitted-weights"),
        ("func=<function f.<locals>.<lambda> at 0x7f>", "", None, "omitted-weights"),
    ],
)
def test_numbers_are_exact_or_said_not_to_be(shown, operand, numbers, code):
    text = ir_print(f'::Add(%"x", %"w"{operand})', f"%\"w\"<FLOAT,[2]>{{Tensor<FLOAT,[2]>({shown}, name='w')}}")
    document = load_document(text, opset=18)
    assert [remark.code for remark in document.remarks] == [code] * bool(code)
    weights = [tensor.numpy().tolist() for tensor in document.graph.initializers]
    assert weights == ([np.float32(numbers).tolist()] if numbers else [])


def test_older_versions_print_strings_bare():
    node = "::Einsum(%\"x\") {equation=a,b->ab, mode=, count=3, names=['a'], other=half_pixel}"
    found = {one.name: one.value for one in load_document(ir_print(node)).graph.nodes[0].attributes}
    assert found == {"equation": "a,b->ab", "mode": "", "count": 3, "names": ("a",), "other": "half_pixel"}


def test_a_summary_says_what_to_paste():
    with pytest.raises(LoadError, match=r"print\(model\)"):
        gk.load("Model(\n ir_version=10,\n graph=Graph(\n name='g',\n inputs=(\n),\n outputs=(\n),\n len()=3\n)\n)")


OLD = """graph torch-jit-export (
  %0[FLOAT, 1x1x4x4]
) initializers (
  %1[FLOAT, 2x1x3x3]
) {
  %2 = Conv[auto_pad = u'NOTSET', kernel_shape = [3, 3]](%0, %1)
  %3 = Constant[value = <Scalar Tensor [0L]>]()
  %4 = Gather[axis = 0](%2, %3)
  %5 = Clip[max = 6, min = 0](%4)
  %6 = Constant[value = <Tensor>]()
  %7 = Reshape(%5, %6)
  return %7
}"""


@pytest.mark.parametrize("text", [OLD, OLD.replace("<Tensor>", "")], ids=["whole", "tag eaten by markdown"])
def test_a_print_from_2018(text):
    model = gk.load(text)
    assert not [found for found in model.diagnose() if found.severity == "error"]
    assert model.to_onnx().opset_import[0].version == 10
    feeds = {"0": np.ones((1, 1, 4, 4), np.float32), "1": np.ones((2, 1, 3, 3), np.float32), "6": np.array([-1])}
    assert run(model.fix().to_onnx(), feeds)[0].tolist() == [6] * 8


def test_the_opset_is_deduced_unless_given():
    text = "graph g (\n%x[FLOAT, 2x3x4]\n) {\n%y = Softmax(%x)\nreturn %y\n}"
    assert "Softmax computes can depend" in remarks(text)["deduced-opset", ()].message
    assert not remarks(text, opset=11)
    assert load_document(text, opset=11).opsets == {"": 11}
    assert load_document(text.replace("Softmax", "ReduceMax").replace("FLOAT", "BOOL")).opsets == {"": 20}


@pytest.mark.parametrize(
    "shape",
    [
        [],
        [0, None, -1],
        ["batch_size", 3, "max_len"],
        ["input_dynamic_axes_1", 3],
        ["unk__12", 3, "num_boxes", 4, "index"],
        ["x", 2, "numPixels"],
        ["batch", "context", "text_len"],
        ["N", "C", "past + 1"],
    ],
)
def test_sizes_are_split_at_the_right_x(shape):
    port = helper.make_tensor_value_info("v", TensorProto.FLOAT, shape)
    model = helper.make_model(helper.make_graph([], "g", [port], [port]))
    assert gk.load(printable(model)).to_onnx().graph.input[0] == port
    adjoin = any(isinstance(a, str) and isinstance(b, str) for a, b in pairwise(shape))
    assert (("ambiguous-print", ("v",)) in remarks(printable(model))) == adjoin


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64, np.int8, np.int32, np.uint64])
def test_a_scalar_takes_the_dtype_of_its_use(dtype):
    code = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    three = helper.make_node("Constant", [], ["k"], value=helper.make_tensor("", code, [], [3]))
    x, y = (helper.make_tensor_value_info(name, code, [1]) for name in "xy")
    graph = helper.make_graph([three, helper.make_node("Add", ["x", "k"], ["y"])], "g", [x], [y])
    constant = load_document(printable(helper.make_model(graph))).graph.nodes[0].constant
    np.testing.assert_array_equal(constant.numpy(), np.array(3, dtype), strict=True)


def test_what_cannot_be_restored_is_a_warning():
    def warned(node, after=""):
        text = f"graph g (\n%x[BOOL, scalar]\n) {{\n%y = {node}\nreturn %y\n}}\n{after}"
        return [remark.code for remark in remarks(text).values() if remark.severity == "warning"]

    branches = "graph b {\nreturn %x\n}\n" * 2
    assert warned("If[else_branch = <graph b>, then_branch = <graph b>](%x)", branches) == ["ambiguous-print"]
    assert warned("Any[text = 'abc...<+len=9>'](%x)") == warned("Any[t = <Tensor>](%x)") == ["omitted-attribute"]
    assert warned("Constant[value = <Scalar Tensor [1]>]()") == ["untyped-constant"]
    assert warned("And(%x, %unlisted)") == ["omitted-weights"]


def test_nesting_has_a_limit():
    level = "graph g {\n%y = If[then_branch = <graph g>](%c)\nreturn %y\n}\n"
    with pytest.raises(LimitError, match="nested"):
        gk.load(level * (MAX_NESTING + 5))
    opening = recorded("control_flow").partition("graph(")[2].partition(") {")[0]
    with pytest.raises(LimitError, match="nested"):
        gk.load(f'graph({opening}) {{\n0 | # n\n%"y"<?,?> ⬅️ ::If() {{then_branch=\n' * (MAX_NESTING + 5))
