import numpy as np
import onnx
import onnxruntime
import pytest

import graphkit as gk
from graphkit import extend
from graphkit.verification.across import inquiry
from tests.repairs.helpers import parse
from tests.runtime.runtimes import fusing, planted, refusing, swapping

CHAIN = """g (float[n,8] x) => (float[n,8] y) {
    [neg] a = Neg(x)  [tanh] b = Tanh(a)  [exp] c = Exp(b)  [sin] d = Sin(c)  [relu] e = Relu(a)  [cos] f = Cos(d)
    [abs] g = Abs(f)  [tanh2] h = Tanh(g)  [add] y = Add(h, e) }"""
BRANCHES = """g (float[4] x) => (float[4] y) <float limit = {LIMIT}> {
    [sin] s = Sin(x)  top = ReduceMax<keepdims=0>(SOURCE)  c = Greater(top, limit)
    [if] y = If(c) <then_branch = t () => (float[4] a) { [rare] a = Erf(s) },
                    else_branch = e () => (float[4] b) { [usual] b = Cos(x) }> }"""


def branches(source, limit):
    return BRANCHES.replace("SOURCE", source).replace("LIMIT", str(limit))


def across(text, runtime, **options):
    return gk.verify(parse(text), parse(text), runtime=("onnxruntime", runtime), **options)


def refusals(model, runtime, **options):
    found = gk.load(parse(model) if isinstance(model, str) else model).diagnose(runtime=runtime, **options)
    return {one.nodes[0] if one.nodes else None: one for one in found if one.code == "runtime-refusal"}


def test_agreement_names_both_runtimes():
    result = across(CHAIN, swapping())
    assert (result.status, result.judge, result.blame().empty) == ("same", "onnxruntime", True)
    assert result.reason.startswith("In swapping, 1 output matched the results of onnxruntime")


@pytest.mark.parametrize("order", [1, -1])
def test_the_node_that_a_runtime_gets_wrong_is_blamed_and_no_later_one(order):
    result = gk.verify(parse(CHAIN), parse(CHAIN), runtime=("onnxruntime", swapping(Sin="Atan"))[::order])
    assert (result.status, result.first_divergence, list(result.blame()["node"])) == ("different", "d", ["sin"])
    errors = result.values().set_index("name")["max_error"]
    assert errors["c"] == 0 < min(errors["d"], errors["y"])


def test_a_node_is_blamed_by_its_harm_and_not_for_being_first():
    text = """g (float[8] x) => (float[8] y) <float small = {1e-4}> {
        [slight] a = Sin(x)  b = Mul(a, small)  c = Add(b, x)  [grave] y = Relu(c) }"""
    assert across(text, swapping(Sin="Cos", Relu="Abs")).blame()["node"][0] == "grave"


def test_a_fault_that_only_fusion_has_is_found_though_exposing_hides_it():
    result = across(CHAIN, fusing("Exp", "Sin", into="Atan"))
    (row,) = result.blame().itertuples()
    assert (result.status, result.first_divergence, row.nodes) == ("different", "d", ("sin", "exp"))
    assert "optimisation" in row.evidence and any("node by node" in text for text in result.unmatched)
    x = result.inputs["x"]
    want, got = (np.tanh(np.abs(np.cos(f(np.exp(np.tanh(-x)))))) + np.maximum(-x, 0) for f in (np.sin, np.arctan))
    assert row.harm == pytest.approx(np.linalg.norm(got - want) / np.linalg.norm(want), rel=1e-3)
    assert result.values().set_index("name")["max_error"]["y"] == pytest.approx(np.abs(got - want).max(), rel=1e-3)


def test_a_wrong_fusion_is_found_in_every_layer_and_first_in_the_first():
    layers = " ".join(f"e{at} = Tanh(v{at})  [n{at}] v{at + 1} = Sin(e{at})" for at in range(5))
    result = across(f"g (float[8] v0) => (float[8] v5) {{ {layers} }}", fusing("Tanh", "Sin", into="Sinh"))
    assert (sorted(result.blame()["node"]), result.first_divergence) == ([f"n{at}" for at in range(5)], "v1")


def test_a_run_gives_the_whole_models_outputs_and_says_that_its_nodes_do_otherwise():
    x = np.ones((1, 8), np.float32)
    run = gk.load(parse(CHAIN)).run([x], runtime=fusing("Exp", "Sin", into="Atan"))
    np.testing.assert_allclose(run.outputs["y"], np.tanh(np.cos(np.arctan(np.exp(np.tanh(-x))))), rtol=1e-5)
    assert (run["y"] == run.outputs["y"]).all() and "node by node" in run.caveats[0]


def test_a_branch_is_sought_out_and_one_that_no_input_takes_is_told():
    result = across(branches("x", 20), swapping(Erf="Neg"))
    assert (result.status, result.blame()["node"][0]) == ("different", "rare")
    result = across(branches("s", 20), swapping(Erf="Neg"))
    assert result.status == "same" and "no input reached erf 'rare'" in result.reason.lower()


@pytest.mark.parametrize("order", [1, -1])
def test_nothing_stands_in_for_a_runtime_that_refuses(order):
    result = gk.verify(parse(CHAIN), parse(CHAIN), runtime=("onnxruntime", refusing(load=["Tanh"]))[::order])
    assert result.status != "same" and "refusing" in result.reason
    if order == 1:
        assert list(result.blame()["node"]) == ["tanh", "tanh2"]


def test_the_reference_does_not_stand_in_for_onnxruntime_against_itself():
    text = "g (double[4] x) => (double[4] y) { y = Acosh(x) }".replace("Acosh", "Celu")
    assert across(text, "reference").status == "not compared"


def test_float16_is_not_emulated_for_the_runtime_under_test():
    text = "g (float16[4] x) => (float16[4] y) { a = Mul(x, x)  y = Sqrt(a) }"
    result = across(text, "onnxruntime:none", inputs=[np.full(4, 300, np.float16)])
    assert result.status == "same" and "float16 in float32" in result.reason


def test_every_refusal_is_listed_at_its_node_whatever_its_stage():
    found = refusals(CHAIN, refusing(load=["Tanh"], run=["Relu"], crash=["Cos"]))
    actions = {node: one.message.split()[1] for node, one in found.items()}
    assert actions == {"tanh": "refuses", "relu": "fails", "cos": "crashes", "tanh2": "refuses"}
    assert {one.severity for one in found.values()} == {"error"}


def test_nodes_that_are_refused_only_together_are_named_together():
    found = refusals(CHAIN, refusing(load=["Abs"], together=("Exp", "Sin")))
    assert [one.nodes for one in found.values()] == [("sin", "exp"), ("abs",)]


def test_refusals_in_branches_and_functions_lie_at_the_inner_nodes():
    assert list(refusals(branches("s", 20), refusing(load=["Erf", "Cos"]))) == ["rare", "usual"]
    assert list(refusals(branches("s", 20), refusing(load=["If"]))) == ["if"]
    text = """<ir_version: 8, opset_import: ["": 17, "local": 1]>
        g (float[4] x) => (float[4] y) { a = local.F(x)  y = local.F(a) }
        <domain: "local", opset_import: ["": 17]> F (p) => (q) { r = Neg(p)  [inner] q = Erf(r) }"""

    def fault(model):
        if b"Erf" in model.SerializeToString():
            raise ValueError("no")

    assert list(refusals(text, planted("picky", fault))) == ["inner"]


def test_a_refusal_of_the_opset_is_one_finding():
    def fault(model):
        raise ValueError(f"opset {model.opset_import[0].version} is too new")

    (found,) = refusals(CHAIN, planted("old", fault)).values()
    assert not found.nodes and "opset 17 is too new" in found.message


def test_a_few_refusals_among_many_nodes_take_few_loads(tmp_path):
    ops = ["Erf" if place in (70, 333) else "Neg" for place in range(500)]
    nodes = " ".join(f"[n{place}] v{place + 1} = {op}(v{place})" for place, op in enumerate(ops))

    def fault(model):
        with (tmp_path / "loads").open("a") as log:
            log.write(".")
        if any(node.op_type == "Erf" for node in model.graph.node):
            raise ValueError("no")

    assert list(refusals(f"g (float[2] v0) => (float[2] v500) {{ {nodes} }}", planted("mute", fault))) == [
        "n70",
        "n333",
    ]
    assert len((tmp_path / "loads").read_text()) < 60


def test_onnxruntime_too_gives_every_refusal():
    text = """g (float[4] x, int64[1] i) => (float[1] y, float[1] z) {
        [first] y = Gather(x, i)  a = Neg(x)  [second] z = GatherElements(a, i) }"""
    assert list(refusals(text, True, inputs=[np.ones(4, np.float32), np.array([9])])) == ["first", "second"]


def test_a_failure_on_an_empty_seeded_input_is_told_but_not_counted():
    @extend.runtime("filled")
    def load(path):
        return lambda feeds: [-feeds["x"] if feeds["x"].size else 1 / 0]

    result = across("g (float[n] x) => (float[n] y) { y = Neg(x) }", "filled")
    assert (result.status, result.caveats) == ("same", ("On an empty input, filled fails; that was not counted.",))


def spoiling(op, before=lambda x: x, after=lambda y: y):
    """Changes what a model is fed or gives, if it has the operator."""

    @extend.runtime("spoiling")
    def load(path):
        session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
        if all(node.op_type != op for node in onnx.load(path).graph.node):
            return lambda feeds: session.run(None, feeds)
        return lambda feeds: list(map(after, session.run(None, {name: before(x) for name, x in feeds.items()})))

    return "spoiling"


@pytest.mark.parametrize("change", [lambda y: y.astype(np.float64), lambda y: y[None]], ids=["dtype", "rank"])
def test_a_result_of_another_type_is_blamed_on_its_node(change):
    result = across(CHAIN, spoiling("Exp", after=change))
    assert (result.status, list(result.blame()["node"])) == ("different", ["exp"])
    assert ", not float32[" in result.blame()["evidence"][0]


def test_last_digits_that_a_model_magnifies_are_not_held_against_a_runtime():
    text = "g (float[64] x) => (float[64] y) <float k = {1e6}> { a = Mul(x, k)  [sin] y = Sin(a) }"
    result = across(text, spoiling("Mul", before=lambda x: np.nextafter(x, np.float32(9))))
    assert result.status == "not compared" and "unstable" in result.reason
    assert across(text, "spoiling", rtol=1e-3).status == "different"
    assert across(text, spoiling("Sin", after=lambda y: 9 * y)).status == "not compared"
    x = np.linspace(0.01, 0.02, 64, dtype=np.float32)
    result = across(text, swapping(Sin="Cos"), inputs=[x])
    assert (result.status, result.blame()["node"][0]) == ("different", "sin") and "unstable" in result.caveats[0]


def test_a_wrong_choice_at_a_tie_or_a_half_is_no_matter_of_last_digits():
    def fault(model):
        for node in model.graph.node:
            node.attribute.extend([onnx.helper.make_attribute("select_last_index", 1)] * (node.op_type == "ArgMax"))

    text, x = "g (float[8] x) => (int64[1] y) { y = ArgMax(x) }", np.full(8, 0.1, np.float32)
    assert across(text, planted("last", fault), inputs=[x]).status == "different"
    text, x = "g (float[8] x) => (float[8] y) { y = Round(x) }", np.arange(8, dtype=np.float32) + 0.5
    assert across(text, swapping(Round="Ceil"), inputs=[x]).status == "different"


def test_showing_a_difference_does_not_wait_for_a_long_search(monkeypatch):
    monkeypatch.setattr(inquiry, "_PROMPT_SECONDS", -1)
    result = across(CHAIN, swapping(Sin="Atan"))
    for shown in (result.reason, repr(result), result._repr_mimebundle_()["text/html"]):
        assert "blame() finishes it" in shown
    assert list(result.blame()["node"]) == ["sin"] and "first diverge at 'd'" in result.reason


def test_a_runtime_that_takes_no_functions_refuses_each_call_and_more():
    text = """<ir_version: 8, opset_import: ["": 17, "local": 1]>
        g (float[4] x) => (float[4] y) { [one] a = local.F(x)  [erf] b = Erf(a)  [two] y = local.F(b) }
        <domain: "local", opset_import: ["": 17]> F (p) => (q) { q = Neg(p) }"""

    def fault(model):
        if model.functions or b"Erf" in model.SerializeToString():
            raise ValueError("no")

    assert set(refusals(text, planted("flat", fault))) == {"one", "two", "erf"}


def test_a_dropout_that_draws_nothing_runs_in_the_runtime_named():
    model = gk.load(parse("g (float[2] x) => (float[2] y) { a = Dropout(x)  y = Neg(a) }"))
    assert not model.run([-np.ones(2, np.float32)], runtime=swapping(Dropout="Relu"))["a"].any()


def test_a_wrong_computation_of_sizes_is_found():
    text = "g (float[n,m] x) => (int64[2] y) { s = Shape(x)  [abs] a = Abs(s)  y = Add(a, s) }"
    assert list(across(text, swapping(Abs="Neg")).blame()["node"]) == ["abs"]


def test_one_model_twice_in_one_runtime_is_not_taken_for_a_check_of_it():
    assert "give a pair" in gk.verify(parse(CHAIN), parse(CHAIN), runtime=swapping(Sin="Cos")).reason


def test_a_run_tries_few_inputs_on_a_runtime_that_fails(tmp_path):
    def fault(model):
        with (tmp_path / "loads").open("a") as log:
            log.write("w" if len(model.graph.node) > 1 else "n")
        return lambda: any(node.op_type == "Tanh" for node in model.graph.node) and 1 / 0

    with pytest.raises(gk.GraphkitError, match="'tanh' fails in failing"):
        gk.load(parse(CHAIN)).run(runtime=planted("failing", fault))
    assert (tmp_path / "loads").read_text().count("n") == 2


def test_an_order_that_onnx_leaves_open_is_told():
    text = "g (float[9] x) => (float[4] y) <int64[1] k = {4}> { y, i = TopK<sorted=0>(x, k) }"
    assert "in its own way" in across(text, spoiling("TopK", after=lambda y: y[::-1])).reason


def test_a_trial_that_does_not_end_is_no_clean_bill():
    def fault(model):
        raise MemoryError

    (found,) = gk.load(parse(CHAIN)).diagnose(runtime=planted("short", fault))
    assert (found.code, found.severity) == ("runtime-not-tried", "warning")
