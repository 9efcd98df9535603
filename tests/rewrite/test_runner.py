from dataclasses import replace

import numpy as np
import pytest

from graphkit.errors import GraphkitError
from graphkit.formats import load_document
from graphkit.formats.onnx import to_proto
from graphkit.infer import analyze
from graphkit.ir import Node, Patch
from graphkit.repairs import apply_pass, diagnose, fix, list_passes
from graphkit.repairs.pipeline import FIX_ORDER
from graphkit.rewrite import graph_pass, registry
from tests.repairs.helpers import analysis_of, applied, assert_gives, parse

X = np.array([-1.0, 9.0], np.float32)
BROKEN = """g (float[2] x, double[2] d) => (float[2] y) {
    unused = Neg (x)
    y = Relu (h)
    [add] h = Add (x, d)
}"""
NESTED = """g (float[2] x) => (float[2] y) <bool yes = {1}> {
    [first] h = Relu (x)
    y = If (yes) <then_branch = t () => (float[2] p) { s = Add (h, h) p = Relu (s) },
                  else_branch = e () => (float[2] q) { q = Neg (h) }>
}"""


@pytest.fixture(autouse=True)
def forget_own_passes():
    yield
    for one in list_passes():
        if not one.built_in:
            del registry.PASSES[one.name]


def test_findings_come_errors_first():
    found = diagnose(analysis_of(parse(BROKEN)))
    assert [(one.severity, one.code) for one in found] == [
        ("error", "mixed-dtypes"),
        ("warning", "unsorted-nodes"),
        ("note", "dead-code"),
    ]
    assert (found[0].nodes, found[0].values) == (("add",), ("d", "h"))


def test_fix_says_what_it_did_in_order():
    assert [str(change) for change in fix(analysis_of(parse(BROKEN))).changes] == [
        "sort_nodes: sorted the nodes of the main graph",
        "unify_dtypes: cast 'd' to float32 for Add 'add'",
        "remove_dead_code: removed 1 node ('unused')",
    ]


def test_fresh_names_do_not_depend_on_what_was_tried_before():
    analysis = analysis_of(parse(BROKEN))
    first, second = (to_proto(apply_pass(analysis, "unify_dtypes").analysis.document) for _ in range(2))
    assert first == second == applied(parse(BROKEN), "unify_dtypes")


def test_a_pass_with_no_work_gives_the_same_analysis():
    analysis = analysis_of(parse(NESTED))
    outcome = apply_pass(analysis, "loop_cond_to_bool")
    assert (outcome.analysis is analysis, outcome.changes) == (True, ())


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("loop_condition_to_bool", {}, "did you mean 'loop_cond_to_bool'"),
        ("sort_nodes", {"deep": True}, "no option 'deep'; it takes none"),
        ("set_opset", {"versoin": 13}, "did you mean 'version'"),
        (3, {}, "by its name"),
    ],
)
def test_a_wrong_name_or_option_is_explained(name, options, message):
    with pytest.raises(GraphkitError, match=message):
        apply_pass(analysis_of(parse(NESTED)), name, **options)


def test_a_jit_print_is_diagnosed_but_left_to_lowering():
    analysis = analyze(load_document("graph(%x : Float(2)):\n  %y : Float(2) = aten::relu(%z)\n  return (%y)\n"))
    assert "undefined-value" in {found.code for found in diagnose(analysis)}
    assert fix(analysis).analysis is analysis
    with pytest.raises(GraphkitError, match="lower"):
        apply_pass(analysis, "sort_nodes")


def test_a_users_pass_reaches_subgraphs_takes_options_and_keeps_names():
    @graph_pass("Relu")
    def cap_relu(node, graph, ceiling=6.0):
        """Caps each Relu."""
        dtype = graph.fact(node.inputs[0]).dtype
        bounds = [graph.add_constant(bound, dtype) for bound in (0, ceiling)]
        return Node.of("Clip", [node.inputs[0], *bounds], node.outputs)

    listed = list_passes()[-1]
    assert (listed.name, listed.summary, listed.options) == ("cap_relu", "Caps each Relu.", {"ceiling": 6.0})
    capped = applied(parse(NESTED), "cap_relu", ceiling=4.0)
    assert_gives(capped, {"x": X}, np.float32([0, 4]))
    assert [node.name for node in capped.graph.node if node.op_type == "Clip"] == ["first"]


def test_a_users_pass_runs_once_even_if_it_matches_its_own_result():
    @graph_pass
    def double(node, graph):
        if node.op == "Add":
            inner = graph.fresh_name("sum")
            return [replace(node, outputs=(inner,)), Node.of("Add", [inner, inner], node.outputs)]
        return None

    assert_gives(applied(parse(NESTED), "double"), {"x": X}, np.float32([0, 36]))


def test_a_users_pass_can_look_around_and_return_a_patch():
    @graph_pass("Neg")
    def cancel_negs(node, graph):
        before = graph.producer(node.inputs[0])
        if before is None or before.op != "Neg" or graph.readers(node.inputs[0]) != [node]:
            return None
        return Patch.replace(before) + Patch.replace(node, Node.of("Identity", before.inputs, node.outputs))

    result = applied(parse("g (float[2] x) => (float[2] y) { h = Neg (x) y = Neg (h) }"), "cancel_negs")
    assert [(node.op_type, node.input) for node in result.graph.node] == [("Identity", ["x"])]


@pytest.mark.parametrize(("result", "message"), [([], "do not write 'h'"), ("Clip", "returned a str")])
def test_a_users_pass_that_breaks_the_contract_is_told_so(result, message):
    @graph_pass("Relu")
    def careless(node, graph):
        return result

    with pytest.raises(GraphkitError, match=message):
        apply_pass(analysis_of(parse(NESTED)), "careless")


def test_a_built_in_pass_cannot_be_replaced():
    def sort_nodes(node, graph):
        return None

    with pytest.raises(GraphkitError, match="built-in"):
        graph_pass(sort_nodes)


def test_fix_has_a_place_for_each_safe_pass_and_no_other():
    assert sorted(FIX_ORDER) == sorted(one.name for one in registry.PASSES.values() if one.safe)


def test_a_pass_can_say_what_it_did_or_why_it_did_nothing():
    def negate(analysis):
        (node,) = analysis.document.graph.nodes
        if node.op == "Relu":
            yield Patch.replace(node, replace(node, op="Neg"))
        yield f"met a {node.op}"

    registry.define_pass("negate", "", safe=False, run=negate, built_in=False)
    first = apply_pass(analysis_of(parse("g (float[2] x) => (float[2] y) { y = Relu (x) }")), "negate")
    second = apply_pass(first.analysis, "negate")
    assert [change.message for change in first.changes] == ["met a Relu"]
    assert second.analysis is first.analysis
    assert [change.message for change in second.changes] == ["met a Neg"]
