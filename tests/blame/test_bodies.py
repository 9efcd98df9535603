"""Blame inside loops, branches and functions."""

import numpy as np
import pytest

import graphkit as gk
from tests.blame.helpers import relative
from tests.verification.helpers import model, renumbered

X = np.linspace(-2, 2, 12, dtype="float32")
LOOP = """g (float[12] x) => (y) <int64 n = {%d}, bool go = {1}> {
    y = Loop(n, go, x) <body = b (int64 i, bool c, s) => (d, t) {
    d = Identity(c)  u = Sin(s)  v = Elu<alpha = %s>(u)  w = Neg(v)  t = Add(w, x) }> }"""
SCAN = """g (float[4,3] x, float[3] z) => (last, all) { last, all = Scan(z, x) <num_scan_inputs = 1,
    body = b (float[3] s, float[3] row) => (t, o) { u = Add(s, row)  t = Elu<alpha = %s>(u)  o = Neg(t) }> }"""
CALLS = """<ir_version: 9, opset_import: ["": 18, "local": 1]> g (float[12] x) => (float[12] y) {
    ["one"] a = local.F<k = 0.5>(x)  ["two"] b = local.F<k = %s>(a)  y = Exp(b) }
    <domain: "local", opset_import: ["": 18]> F <k> (p) => (r) {
    q = Sin(p)  e = Elu<alpha: float = @k>(q)  r = Neg(e) }"""


def looped(alpha, trips):
    state = X
    for _ in range(trips):
        state = X - np.where(np.sin(state) > 0, np.sin(state), alpha * np.expm1(np.sin(state)))
    return state


@pytest.mark.parametrize("trips", [5, 100])
def test_a_node_in_a_loop_is_one_suspect_for_all_trips(trips):
    after, numbers = renumbered(model(LOOP % (trips, 0.5)).to_onnx(), 0)
    result = gk.verify(model(LOOP % (trips, 1.0)), after, inputs=[X])
    (found,) = result.blame().itertuples()
    assert (found.node, result.first_divergence) == ("v", numbers["v"])
    assert found.harm == pytest.approx(relative(looped(1, trips), looped(0.5, trips)), 1e-3)
    assert result.values().set_index("name").graph["v"].endswith("body")
    assert any("first 32 trips" in note for note in result.unmatched) == (trips > 32)


def test_a_node_in_a_scan():
    assert list(gk.verify(model(SCAN % 1.0), model(SCAN % 2.0)).blame().node) == ["t"]


def test_a_wrong_condition_is_blamed_and_not_the_branch_that_it_opens():
    text = """g (float[12] x) => (y) <float limit = {%s}> { top = ReduceMax<keepdims = 0>(x)  c = Greater(top, limit)
        y = If(c) <then_branch = a () => (p) { p = Sin(x) }, else_branch = b () => (q) { q = Exp(x) }> }"""
    result = gk.verify(model(text % 1), model(text % 3), inputs=[X])
    assert list(result.blame().node) == ["c"]
    assert any("else_branch' did not run" in note for note in result.unmatched)


def test_the_call_at_fault_is_named():
    (found,) = gk.verify(gk.load(CALLS % 0.5), gk.load(CALLS % 0.9), inputs=[X]).blame().itertuples()
    assert (found.node, found.module) == ("e", "two")


def test_a_function_matches_its_inlined_copy():
    body = (
        "a = Sin(x)  b = Elu<alpha = 0.5>(a)  c = Neg(b)  d = Sin(c)  f = Elu<alpha = 0.9>(d)  h = Neg(f)  y = Exp(h)"
    )
    inlined = model(f"g (float[12] x) => (float[12] y) {{ {body} }}", 18)
    (found,) = gk.verify(gk.load(CALLS % 0.5), inlined, inputs=[X]).blame().itertuples()
    assert (found.node, found.module, found.nodes_after) == ("e", "two", ("f",))
    assert list(gk.verify(inlined, gk.load(CALLS % 0.5), inputs=[X]).blame().node) == ["f"]
