"""Operators that an error quotes, fields that Caffe2's schema lacks, and nets without their weights."""

import numpy as np
import pytest

import graphkit as gk
from graphkit.errors import LoadError
from graphkit.formats import load_document
from tests.formats.prints.models import run
from tests.netdef.helpers import binary

FIELDS = ['input: "x"', 'output: "y"', 'name: ""', 'type: "LeakyRelu"', 'arg { name: "alpha" f: 0.5 }', 'engine: ""']
OPERATOR = " ".join(FIELDS)
FAILED = "RuntimeError: [enforce fail at op.h:30] it's 3 vs 4. Error from operator: "
QUOTES = {
    "on its own line": f"{FAILED}\n{OPERATOR}\n",
    "in the line": f"{FAILED}{OPERATOR}frame #0: c10::Throw(char const*) + 0x59\n",
    "a line for each field": "E0824 22:32:46.3 24 logging.cc:64] Error from operator " + "\n".join(FIELDS) + "\nDone",
    "twice": f"Operator failed: {OPERATOR}\nTraceback:\n{FAILED}\n{OPERATOR}",
    "in a reply": f"> {FAILED}\n> {OPERATOR}\n\nWhy?",
    "in a fence": f"```\n{FAILED}\n{OPERATOR}\n```",
    "in a repr": repr(RuntimeError(f"{FAILED}\n{OPERATOR}".replace("'", ""))),
    "with its stack": f'{FAILED}\n{OPERATOR} debug_info: "  File \\"a.py\\", \\n }} {{"\n** while accessing input: x',
    "alone": OPERATOR,
}
NET = f'name: "n"\nop {{ {OPERATOR} }}\nexternal_output: "y"\n'


def result(text):
    proto = gk.load(text, inputs={"x": "float32[2]"}).to_onnx()
    return run(proto, {"x": np.float32([-2, 3])})[0].tolist()


def said(source, code, **options):
    return [found.message for found in gk.load(source, **options).diagnose() if found.code == code]


@pytest.mark.parametrize("way", QUOTES)
def test_a_quoted_operator_opens_as_a_net(way):
    assert result(QUOTES[way]) == [-1, 3]
    assert said(QUOTES[way], "quoted-operator") == [
        "The text holds no net, but quotes 1 operator, from which one was made."
    ]


def test_operators_in_a_row_are_one_net_and_others_are_counted():
    second = 'input: "y" output: "z" type: "Abs"'
    assert result(f"[{OPERATOR}\n, {second}\n]") == result(f"{OPERATOR}\n\n{second}") == [1, 3]
    assert "1 more" in said(f"{FAILED}{OPERATOR}\n{FAILED}{second}", "quoted-operator")[0]


def test_a_quoted_operator_may_hold_a_net():
    text = f'{FAILED}\ninput: "c" output: "y" type: "If" arg {{ name: "then_net" n {{ op {{ {OPERATOR} }} }} }}'
    assert [[node.op for node in graph.nodes] for graph in load_document(text).graphs()] == [["If"], ["LeakyRelu"]]


@pytest.mark.parametrize("end", ['type: "Leaky', 'Relu" ar', "arg {", "f: 0.", "engine:"])
def test_a_cut_operator_is_refused(end):
    with pytest.raises(LoadError, match=r"line 2.*cut short"):
        gk.load(f"{FAILED}\n{OPERATOR[: OPERATOR.index(end) + len(end)]}")


def test_the_end_of_a_net_is_no_quoted_operator():
    with pytest.raises(LoadError, match="beginning is missing"):
        gk.load(f"{OPERATOR}\n}}\n")


@pytest.mark.parametrize("field", ["prune: 1", 'owner: "a } b"', "hint { level: HIGH inner { v: [1, 2] } }"])
@pytest.mark.parametrize("before", ['name: "n"', "input:", "engine:", "f: 0.5", "external_output", "\0"])
def test_an_unknown_field_is_named(field, before):
    text = (NET + "\0").replace(before, f"{field}\n{before}").replace("\0", "")
    assert result(text) == [-1, 3]
    assert f"`{field}`" in said(text, "unknown-field")[0]


def test_an_unknown_field_is_named_wherever_it_comes_from():
    assert "`prune: 1`" in said(f"{FAILED}{OPERATOR} prune: 1", "unknown-field")[0]
    assert "number 99 in NetDef" in said(binary(NET) + b"\x98\x06\x01", "unknown-field")[0]
    init = 'op { output: "x" type: "ConstantFill" arg { name: "shape" ints: 2 } prune: 1 }'
    assert said(NET, "unknown-field", init_net=init)[0].startswith("In the init net")
    assert not said(NET, "unknown-field") and not said(binary(NET), "unknown-field")


@pytest.mark.parametrize(("right", "wrong"), [("type", "tpye"), ("input", "inputs"), ("arg ", "args ")])
def test_a_mistyped_field_is_refused(right, wrong):
    with pytest.raises(LoadError, match=wrong.strip()):
        gk.load(NET.replace(right, wrong))


def test_a_net_without_its_weights_has_a_finding():
    net = 'op { input: "x" input: "w" input: "b" output: "y" type: "FC" }'
    init = 'op { output: "b" type: "ConstantFill" arg { name: "shape" ints: 1 } }'
    assert "no init net, nothing fills the weights 'w' and 'b'" in said(net, "no-weights")[0]
    assert "does not fill the weights 'w'," in said(net, "no-weights", init_net=init)[0]
    assert not said(net, "no-weights", init_net=init, weights={"w": np.ones((1, 2), np.float32)})
    assert not said(NET, "no-weights")
