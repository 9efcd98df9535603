"""Ancestors and descendants, against which outputs onnxruntime changes when one input does."""

import numpy as np
import onnx
import onnxruntime
import pytest

from graphkit.formats import load_document
from graphkit.formats.onnx import to_proto
from graphkit.ir import Wiring, apply_patches
from graphkit.ir.renaming import rename_values
from graphkit.ir.traversal import ancestors, descendants

TEXT = """<ir_version: 10, opset_import: ["": 18, "local": 1]>
g (float a, float b, float c, float d) => (float p, float q, float r, float s) <int64 n = {3}, bool yes = {1}> {
    p = local.Twice (a)
    q = local.Twice (b)
    r = Loop (n, yes, a) <body = body (int64 i, bool go, float sum) => (bool again, float next) {
        again = Identity (go)
        next = Add (sum, c)
    }>
    s = If (yes) <then_branch = t () => (float u) { u = Neg (d) }, else_branch = e () => (float v) { v = Abs (d) }>
}
<domain: "local", opset_import: ["": 18]>
Twice (x) => (y) { y = Add (x, x) }"""
ONES = {name: np.array(1, np.float32) for name in "abcd"}


def outputs(proto, feeds):
    session = onnxruntime.InferenceSession(proto.SerializeToString())
    return {
        port.name: float(array) for port, array in zip(session.get_outputs(), session.run(None, feeds), strict=True)
    }


@pytest.mark.parametrize("deep", [False, True])
def test_the_walks_link_just_the_inputs_and_outputs_that_a_run_links(deep):
    proto, wiring = onnx.parser.parse_model(TEXT), Wiring(load_document(TEXT))
    base = outputs(proto, ONES)
    for port in wiring.main.inputs:
        moved = outputs(proto, ONES | {port.name: np.array(2, np.float32)})
        onward = descendants(wiring, [port], deep=deep)
        for result in wiring.main.results:
            linked = moved[result.name] != base[result.name]
            assert (result in onward, port in ancestors(wiring, [result], deep=deep)) == (linked, linked)


def test_a_deep_walk_enters_and_leaves_bodies_and_functions():
    wiring = Wiring(load_document(TEXT))
    named = {value.name: value for value in wiring.values()}

    def names(walk, start, **options):
        return {value.name for value in walk(wiring, [named[start]], deep=True, **options)}

    assert names(descendants, "y") == {"y", "p", "q"}
    assert names(ancestors, "x") == {"x", "a", "b"}
    assert names(ancestors, "p") == {"p", "a", "y", "x"}
    assert names(descendants, "c") >= {"next", "sum", "r"}
    assert names(descendants, "c", stop=lambda value: value.name == "next") == {"c", "next"}


def test_renaming_every_inner_value_keeps_the_outputs():
    wiring = Wiring(load_document(TEXT))
    ports = {*wiring.main.inputs, *wiring.main.results}
    names = {value: f"new_{value.name}" for value in wiring.values() if value not in ports}
    renamed = apply_patches(wiring.document, [rename_values(wiring, names)])
    assert {value.name for value in Wiring(renamed).values()} == {*names.values(), *(port.name for port in ports)}
    assert outputs(to_proto(renamed), ONES) == outputs(onnx.parser.parse_model(TEXT), ONES)
