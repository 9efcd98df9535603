import html
import re
import textwrap

import numpy as np
import onnx
import pytest

import graphkit as gk
from graphkit.errors import LimitError, LoadError
from graphkit.formats.jit import parser as jit_parser
from graphkit.formats.jit.pasted import looks_like_jit
from graphkit.formats.jit.reader import read_jit
from graphkit.formats.jit.remarks import REMARKS
from graphkit.formats.remarks import REMARKS as PRINT_REMARKS
from graphkit.ir import Fact, Graph, Tensor
from tests.jit.helpers import assert_same, codes, printed, run
from tests.jit.samples import ALL, BRACES, EARLIEST, EXPORTED, TODAY


def outline(graph):
    """All that was read, in a form that can be compared."""

    def shown(value):
        return (
            outline(value)
            if isinstance(value, Graph)
            else value.numpy().tolist()
            if isinstance(value, Tensor)
            else value
        )

    nodes = [
        (
            node.domain,
            node.op,
            node.inputs,
            node.outputs,
            node.details,
            [(a.name, shown(a.value)) for a in node.attributes],
        )
        for node in graph.nodes
    ]
    return nodes, [(info.name, info.type) for info in (*graph.inputs, *graph.outputs, *graph.value_info)]


def each_line(text, change):
    return "\n".join(change(number, line) for number, line in enumerate(text.splitlines()))


def cut(line, width):
    return "\n".join(line[start : start + width] for start in range(0, len(line), width))


PASTES = {
    "no indentation": lambda text: each_line(text, lambda _, line: line.strip()),
    "prose and a fence": lambda text: f"My graph() is 100% wrong:\n```python\n{text}```\nWhat does %x = 3 mean?\n",
    "blank lines": lambda text: text.replace("\n", "\n\n"),
    "windows": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "quoted": lambda text: "You wrote:\n" + each_line(text, lambda _, line: f"> > {line}"),
    "after a label": lambda text: f"Exported graph: {text}\nDone.",
    "logged": lambda text: each_line(text, lambda number, line: f"[DUMP 12:{number * 7} executor.cpp:88] {line}"),
    "commented out": lambda text: each_line(text, lambda _, line: f"# {line}"),
    "no-break spaces": lambda text: text.replace(" ", "\xa0"),
    "tabs": lambda text: each_line(text, lambda _, line: re.sub("^ +", "\t", line)),
    "wrapped at words": lambda text: each_line(
        text, lambda _, line: textwrap.fill(line, 60, break_long_words=False, break_on_hyphens=False)
    ),
    "cut at 80 columns": lambda text: each_line(text, lambda _, line: cut(line, 80)),
    "cut at 50 columns": lambda text: each_line(text, lambda _, line: cut(line, 50)),
    "on one line": lambda text: each_line(text, lambda _, line: line.strip()).replace("\n", " "),
    "in colour": lambda text: each_line(text, lambda _, line: f"\x1b[1;32m{line}\x1b[0m"),
    "as a repr": repr,
    "as html": lambda text: f"<pre>{html.escape(text)}</pre>",
    "annotated": lambda text: each_line(text, lambda number, line: line + "  # <-- look" * (number in (1, 7))),
}


@pytest.mark.parametrize("paste", PASTES)
@pytest.mark.parametrize("era", ALL)
def test_a_pasted_print_reads_as_the_clean_one(era, paste):
    pasted = PASTES[paste](ALL[era])
    assert looks_like_jit(pasted)
    assert outline(read_jit(pasted).graph) == outline(read_jit(ALL[era]).graph)


@pytest.mark.parametrize("era", ALL)
def test_no_prefix_of_a_print_reads_as_a_shorter_graph(era):
    text = ALL[era]
    for end in range(text.rindex(")")):
        with pytest.raises(LoadError, match=r"^line \d+, column \d+: "):
            read_jit(text[:end])


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (
            "  %one : int = prim::Constant[value=1]()",
            "  ...",
            "line 8, column 3: a part of the TorchScript IR is left out",
        ),
        ("%half : float =", "%half : float", "line 9, column 17: expected '='"),
        ("Float(2, 4, strides=[4, 1], r", "Float(2, 4x, strides=[4, 1], r", "line 2, .* '4x' is not a size"),
        (" 1 -2  3  4 [", " 1 -2  3 [", r"line 11, .* shape \[4\] is printed with 3 numbers"),
        ("        block1():\n", "", "line 23, .* expected block1 of If"),
        ("          -> (%z.3)\n", "", "line 22, .* expected a node or '->'"),
        ("graph(%self : __torch__.Net,", "", "beginning, .* is missing"),
        ("  return (%both)\n", "```\nThanks!", "line 30, .* cut short"),
    ],
)
def test_damage_is_named_with_its_place(old, new, message):
    with pytest.raises(LoadError, match=message):
        read_jit(TODAY.replace(old, new))


def test_nodes_keep_their_domains_details_and_blocks():
    graph = read_jit(TODAY).graph
    linear, loop = (next(node for node in graph.nodes if node.op == op) for op in ("linear", "Loop"))
    assert (linear.domain, linear.details) == ("aten", (("scope", "__module.fc"), ("source", "net.py:13:0")))
    assert loop.detail("source") == "/home/me/my models/net.py:14:8"
    assert [name for name, _ in loop.attr("block0").nodes[3].subgraphs()] == ["block0", "block1"]
    assert [node.attr("value") for node in graph.nodes[4:7]] == [1, 0.5, 'a "quoted" # text, with %x = y']
    assert [(node.domain, node.op) for node in read_jit(EARLIEST).graph.nodes] == [
        ("python", "View"),
        ("aten", "threshold"),
        ("prim", "CppOp"),
    ]
    assert read_jit(BRACES).braces and not read_jit(TODAY).braces
    assert len(read_jit(BRACES).graph.nodes[0].attr("Subgraph").nodes) == 4


@pytest.mark.parametrize(
    ("spelling", "fact"),
    [
        ("Dynamic", Fact()),
        ("Tensor(requires_grad=0)", Fact()),
        ("Float(2!, 3)", Fact("float32", (2, 3))),
        ("Long(2:3, 3:1, requires_grad=0, device=cuda:0)", Fact("int64", (2, 3))),
        ("Half(*, SS(-2), 4, strides=[8, 4, 1], device=cpu)", Fact("float16", (None, None, 4))),
        ("Double(device=cpu)", Fact("float64", ())),
        ("FloatTensor(device=cpu)", Fact("float32")),
        ("float", Fact("float64", ())),
        ("int[]", Fact("int64", (None,))),
        ("Bool(3)?", Fact("bool", (3,))),
        ("Float(2)[]", Fact("float32", (2,), container=("sequence",))),
        ("Dict(str, (int, Tensor[]))", Fact(container=("opaque",))),
        ("ClassType<Net>", Fact(container=("opaque",))),
    ],
)
def test_printed_types(spelling, fact):
    (port,) = read_jit(printed(f"%y : {spelling}")).graph.inputs
    assert (port.type, port.spelling) == (fact, spelling)


def test_of_several_graphs_one_is_chosen():
    text = f"Before:\n{BRACES}\nAfter:\n{TODAY}"
    assert [remark.code for remark in read_jit(text).remarks] == ["several-graphs"]
    assert outline(read_jit(text).graph) == outline(read_jit(BRACES).graph)
    assert outline(read_jit(text, graph=1).graph) == outline(read_jit(TODAY).graph)
    with pytest.raises(LoadError, match="holds 2"):
        read_jit(text, graph=2)


def test_module_tensors_take_their_state_dict_names():
    text = printed(
        "%self : __torch__.Net",
        '%fc : __torch__.Linear = prim::GetAttr[name="fc"](%self)',
        '%weight : Float(2) = prim::GetAttr[name="weight"](%fc)',
        '%weight.1 : Float(2) = prim::GetAttr[name="weight"](%self)',
        '%scale : Float(2) = prim::GetAttr[name="scale"](%self)',
        '%training : bool = prim::GetAttr[name="training"](%fc)',
        "%p : float = prim::Constant[value=0.5]()",
        "%a : Tensor = aten::div(%weight, %weight.1)",
        "%b : Tensor = aten::mul(%a, %scale)",
        "%y : Tensor = aten::dropout(%b, %p, %training)",
    )
    feeds = {"fc.weight": np.float32([6, 8]), "weight": np.float32([2, 4]), "scale": np.float32([1, 10])}
    assert_same(run(gk.load(text), feeds), [np.float32([3, 20])])
    assert_same(run(gk.load(text, weights=feeds), {}), [np.float32([3, 20])])
    assert codes(text) == ["assumed-eval"]


def test_numbers_that_a_print_omits_or_rounds_are_owned_up_to():
    text = printed(
        "",
        "%big : Float(12) = prim::Constant[value=<Tensor>]()",
        "%small : Float(2, 1) = prim::Constant[value=0.01 *  1.2346  2.0000 [ CPUFloatType{2,1} ]]()",
        "%y : Tensor = aten::mul(%big, %small)",
    )
    remarks = {remark.code: remark.values for remark in read_jit(text).remarks}
    assert remarks == {"omitted-constant": ("big",), "rounded-constant": ("small",)}
    assert set(remarks) <= set(REMARKS | PRINT_REMARKS)
    big = np.arange(12, dtype="float32")
    assert_same(run(gk.load(text), {"big": big}), [big * np.float32([[0.012346], [0.02]])])


def test_an_onnx_print_saves_as_a_model_that_runs():
    model = gk.load(EXPORTED)
    assert model.format == "jit"
    assert {"deduced-opset", "untyped-constant"} <= {finding.code for finding in model.diagnose()}
    random = np.random.default_rng(0)
    x, weight, bias = (random.normal(size=shape).astype("float32") for shape in ((2, 3, 4), (5, 12), 5))
    assert_same(run(model.fix(), [x, weight, bias]), [np.minimum(x.reshape(2, 12) @ weight.T + bias, 2)])


@pytest.mark.parametrize(
    ("node", "opset"),
    [
        ("Relu(%x)", 17),
        ("Add[broadcast=1, axis=0](%x, %x)", 6),
        ("Slice[axes=[0], starts=[0], ends=[1]](%x)", 9),
        ('Upsample[mode="nearest"](%x, %x)', 9),
        ('Resize[mode="nearest"](%x, %x)', 10),
        ("Unsqueeze[axes=[0]](%x)", 12),
        ("ReduceMean(%x, %x)", 18),
        ('Gelu[approximate="none"](%x)', 20),
    ],
)
def test_the_opset_follows_from_the_nodes(node, opset):
    text = printed("%x : Float(2)", f"%y : Tensor = onnx::{node}")
    assert read_jit(text).opsets == {"": opset}
    chosen = read_jit(text, opset=14)
    assert (chosen.opsets, chosen.remarks) == ({"": 14}, ())


def test_an_untyped_constant_takes_its_rank_from_a_distant_user():
    text = printed(
        "%x : Float(3)",
        "%five : Tensor = onnx::Constant[value={5}]()",
        "%axis : Tensor = onnx::Constant[value={0}]()",
        "%shape : Tensor = onnx::Shape(%x)",
        "%size : Tensor = onnx::Gather[axis=0](%shape, %axis)",
        "%missing : Tensor = onnx::Sub(%five, %size)",
        "%fill : Tensor = onnx::ConstantOfShape[value={7}](%missing)",
        "%y : Tensor = onnx::Concat[axis=0](%x, %fill)",
    )
    assert_same(run(gk.load(text).fix(), [np.float32([1, 2, 3])]), [np.float32([1, 2, 3, 7, 7])])


def test_operators_without_a_namespace_are_onnx_only_if_all_are():
    text = "graph(%0 : Float(2)) {\n  %1 : Float(2) = Elu[alpha=1](%0)\n  return (%1);\n}"
    assert gk.load(text).to_onnx().graph.node[0].attribute[0].type == onnx.AttributeProto.FLOAT
    assert read_jit(text.replace("Elu", "elu")).dialect.name == "jit"


def test_limits(monkeypatch):
    def nested(depth):
        opening = "= prim::If(%y)\nblock0():\n" * depth
        return printed("%y : bool", opening + "-> ()\nblock1():\n-> ()\n" * depth)

    assert len(gk.load(nested(30)).nodes()) == 30
    with pytest.raises(LimitError, match="nest"):
        read_jit(nested(5000))
    with pytest.raises(LimitError, match="nest"):
        read_jit(printed("%y : " + "(" * 5000))
    monkeypatch.setattr(jit_parser, "MAX_NODES", 5)
    with pytest.raises(LimitError, match="more than 5 nodes"):
        read_jit(TODAY)
