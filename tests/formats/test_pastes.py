"""Models as they come out of notebooks, scripts, logs and bug reports."""

import html
import re
import textwrap
from contextlib import suppress

import onnx
import onnx.printer
import pytest
from google.protobuf import json_format, text_format

import graphkit as gk
from graphkit.formats import load_document
from tests.formats.prints.models import control_flow, printable, recorded
from tests.formats.samples import SMALL, small

NETDEF = 'name: "net"\nop {\n  input: "x"\n  output: "y"\n  type: "Relu"\n}\nexternal_output: "y"\n'
JIT = "graph(%x : Tensor):\n  %y : Tensor = aten::relu(%x)\n  return (%y)\n"
PRINTERS = {"protobuf": text_format.MessageToString, "json": json_format.MessageToJson, "own": onnx.printer.to_text}
TEXTS = {name: show(small()).rstrip() + "\n" for name, show in PRINTERS.items()} | {"netdef": NETDEF, "jit": JIT}
TEXTS |= {"printable_graph": printable(control_flow()) + "\n", "onnx_ir": recorded("control_flow")}
PASTES = {
    "notebook": lambda text: f"In [3]: model\nOut[3]: {text}",
    "logged": lambda text: f"INFO:root:The model is: {text}INFO:root:done\n",
    "a time on each line": lambda text: on_each_line("2025-03-01 12:00:{:02},5 - export - INFO - ", text),
    "a rank on each line": lambda text: on_each_line("[rank0]: ", f"Traceback:\n a\n b\n{text}"),
    "glog": lambda text: on_each_line("I0301 12:00:01.{:06} 77 net.cc:12] ", text),
    "a level on each line": lambda text: on_each_line("INFO:root:", text),
    "triple quotes": lambda text: f'text = """{text.rstrip()}"""\n',
    "repr": lambda text: f"Out[3]: {text!r}\n",
    "prompt": lambda text: f">>> print(model)\n{text}>>> \n",
    "inline fence": lambda text: f"```{text.rstrip()}```",
    "fence on the first line": lambda text: f"```{text}```\n",
    "coloured": lambda text: "".join(f"\x1b[1;32m{line}\x1b[0m\n" for line in text.splitlines()),
    "code span": lambda text: f"`{text.rstrip()}`",
    "commented out": lambda text: on_each_line("# ", text),
    "numbered": lambda text: on_each_line("{:4}  ", text),
    "added in a diff": lambda text: on_each_line("+", text),
    "entities": html.escape,
    "curved quotes": lambda text: re.sub(r'"(.*?)"', "\u201c\\1\u201d", text),
    "pre": lambda text: f"<pre>{text.rstrip()}</pre>",
    "prose on graphs": lambda text: f"The dump starts with graph {{ node {{ and so on.\n\n{text}",
    "prose on versions": lambda text: f'ir_version: 3\nproducer_name: "x"\n\nfailed, and so does\n{text}',
    "prose after": lambda text: f"{text}\nAfter export I get\nir_version: 3\n",
    "prose on a header": lambda text: f"It says <ir_version: 8> there.\n\n{text}",
    "prose with json": lambda text: f'With {{"graph": true}}:\n\n{text}\nlog: {{"domain": "x"}}\n',
    "prose with a node": lambda text: f"From %3 : Tensor = aten::relu(%x) I got\n\n{text}",
    "an error message": lambda text: f'Error from operator:\ninput: "x" type: "Relu" arg {{ i: 1 }}\nin\n{text}',
    "an earlier fence": lambda text: f"```\nir_version: 3\n```\nand\n```\n{text}```\n",
    "prose like a file's signature": lambda text: f"GGUF export fails, so here is\n{text}",
}


def on_each_line(prefix, text):
    return "".join(f"{prefix.format(number)}{line}\n" for number, line in enumerate(text.splitlines()))


def outline(source):
    document = load_document(source)
    nodes = [(node.op, node.inputs, node.outputs) for graph in document.graphs() for node in graph.nodes]
    ports = [port.name for port in (*document.graph.inputs, *document.graph.outputs)]
    return document.format, document.ir_version, document.opsets, document.graph.name, nodes, ports, document.remarks


@pytest.mark.parametrize("way", PASTES)
@pytest.mark.parametrize("kind", TEXTS)
def test_a_paste_reads_as_the_clean_text(kind, way):
    assert outline(PASTES[way](TEXTS[kind]).encode()) == outline(TEXTS[kind])


def at_a_terminals_edge(text, width):
    return re.sub(rf"(.{{{width}}})(?=.)", "\\1\n", text)


def between_words(text, width):
    wrapper = textwrap.TextWrapper(width, break_long_words=False, break_on_hyphens=False)
    return "\n".join(map(wrapper.fill, text.splitlines()))


@pytest.mark.parametrize("width", [60, 72, 80])
@pytest.mark.parametrize("wrap", [at_a_terminals_edge, between_words])
def test_wrapped_lines_are_joined_again(wrap, width):
    assert outline(wrap(TEXTS["onnx_ir"], width)) == outline(TEXTS["onnx_ir"])


@pytest.mark.parametrize("wrap", [at_a_terminals_edge, between_words])
def test_a_wrap_never_changes_a_name(wrap):
    operands = ", ".join(f"%operand_{number}" for number in range(12))
    text = f"graph g (\n  %x[FLOAT, 2]\n) {{\n  %y = Sum({operands})\n  %z = Max(%y, {operands})\n  return %z\n}}\n"
    read = []
    for width in range(60, 150):
        with suppress(gk.GraphkitError):
            read.append(outline(re.sub(r" +\n", "\n", wrap(text, width))))
    assert len(read) > 45 and all(one == outline(text) for one in read)


def test_a_comment_at_the_end_of_the_longest_line_swallows_nothing():
    with pytest.raises(gk.GraphkitError, match="line 3"):
        gk.load(
            f"graph(%x : Tensor):\n%y : Tensor = aten::relu(%x) # {'a' * 60}.py:1:0\n%z : Tensor = ?\nreturn (%y)\n"
        )


def test_a_sound_text_is_not_mended():
    name = "\u201ca\u201d &lt; b"
    assert outline(NETDEF.replace("net", name))[3] == name


def test_a_fault_is_reported_past_what_was_mended():
    with pytest.raises(gk.GraphkitError, match=r"line 7, .*the model is interrupted"):
        gk.load(on_each_line("# ", NETDEF.replace("external_output", "...\nexternal_output")))


@pytest.mark.parametrize("quoted", TEXTS)
@pytest.mark.parametrize("kind", PRINTERS)
def test_a_doc_string_may_quote_another_model(kind, quoted):
    proto = small()
    proto.doc_string = TEXTS[quoted]
    assert gk.load(PRINTERS[kind](proto)).to_onnx() == proto


def test_a_net_may_quote_a_print():
    assert gk.load(NETDEF.replace("net", JIT.replace("\n", "\\n"))).format == "netdef"


@pytest.mark.parametrize("show", [str, lambda graph: graph, lambda graph: f"Out[2]: {graph}"])
def test_a_graph_opens_without_its_model(show):
    model = gk.load(show(small().graph), opset=18).to_onnx()
    assert (model.graph, model.opset_import[0].version) == (small().graph, 18)


@pytest.mark.parametrize(
    "part",
    [*small().graph.node, *map(str, small().graph.node), str(small().graph.node), str(small().functions[0])],
    ids=lambda _: "",
)
def test_a_part_of_a_graph_is_named(part):
    with pytest.raises(gk.GraphkitError, match="a part of"):
        gk.load(part)


def test_a_notebook_summary_is_named():
    with pytest.raises(gk.GraphkitError, match=r"print\(model\)"):
        gk.load("ModelProto(ir_version=10, opset_import={'': 18}, graph=GraphProto('g', node=<2 nodes>))")


@pytest.mark.parametrize("kind", PRINTERS)
def test_a_second_model_is_noted(kind):
    findings = gk.load(f"```\n{TEXTS[kind]}```\nand after:\n```\n{TEXTS[kind]}```\n").diagnose()
    assert "several-models" in [finding.code for finding in findings]


def test_an_elided_middle_is_refused_at_its_line():
    with pytest.raises(gk.GraphkitError, match="line 7, column 1: the model is interrupted"):
        gk.load(NETDEF.replace("external_output", "...\nexternal_output"))


def test_json_with_sorted_keys_loads():
    proto = small()
    proto.configuration.add(name="two", num_devices=2)
    assert gk.load(json_format.MessageToJson(proto, sort_keys=True)).to_onnx() == proto


def test_a_fault_deep_in_json_is_named_briefly():
    with pytest.raises(gk.GraphkitError, match=r"model: graph: node: attribute: type: .*FLAOT"):
        gk.load(TEXTS["json"].replace('"FLOAT"', '"FLAOT"'))


def test_a_function_that_is_cut_at_its_first_character_is_refused():
    with pytest.raises(gk.GraphkitError, match="line"):
        gk.load(SMALL[: SMALL.index("<domain") + 1])


@pytest.mark.parametrize("start", ["", "é\ngraph {\n", "<ir_version: 8>\ng () => () {}\n", 'op { input: "a" }\n'])
@pytest.mark.parametrize("unit", ["\n", " ", '\\"', "\\'"])
def test_long_junk_is_refused_without_quadratic_searches(start, unit):
    """A search that starts again at each position would run for hours on these."""
    with pytest.raises(gk.GraphkitError):
        gk.load(f"{start}graph{unit * 300_000}{{\n}}}}\n{start}".replace("=> () {}", "=> () {").encode())
