"""An action does what was asked, to what was meant, or says why not."""

import numpy as np
import onnxruntime
import pytest

import graphkit as gk
from graphkit.draw import node_id
from graphkit.extend import graph_pass
from graphkit.model import analysis_of
from graphkit.rewrite import registry
from tests.workbench.helpers import HEADER, Browser, chain, layers, replayed

X = np.float32([-2, 3])
# The blob is -x, then relu(-x), then its exponential.
IN_PLACE = """
op { input: "x" output: "blob" type: "Negative" }
op { input: "blob" output: "blob" type: "Relu" }
op { input: "blob" output: "blob" type: "Exp" }
external_input: "x" external_output: "blob"
"""
WRITES = [-X, np.maximum(-X, 0), np.exp(np.maximum(-X, 0))]
BRANCHES = (
    HEADER
    + """g (bool c, float[2] x) => (float[2] y) {
    [choice] y = If(c) <
        then_branch = a () => (float[2] r) { [twin] t = Elu(x) r = Neg(t) },
        else_branch = b () => (float[2] r) { [twin] t = Abs(x) r = Neg(t) }>
}"""
)


def outputs(model, **feeds):
    return onnxruntime.InferenceSession(model.to_onnx().SerializeToString()).run(None, feeds)


def subjects(browser):
    """What the tools get for each node."""
    found = []
    for node in analysis_of(browser.bench.model).wiring.nodes():
        browser.ask("act", action={"type": "reveal", "id": node_id(node)})
        found.append(browser.bench._selection["subject"])
    return found


def edited(browser, request, **arguments):
    """The model that the code gives, which must be the workbench's."""
    assert browser.ask(request, **arguments)["stepped"]
    model = replayed(browser.bench.code)
    assert model.to_onnx() == browser.bench.model.to_onnx()
    return model


@pytest.fixture
def in_place():
    return Browser(gk.inspect(IN_PLACE, inputs={"x": "float32[2]"}))


@pytest.mark.parametrize("write", [0, 1])
def test_expose_takes_the_selected_write(in_place, write):
    model = edited(in_place, "expose", items=[subjects(in_place)[write]["outputs"][0]["id"]])
    np.testing.assert_allclose(outputs(model, x=X), [WRITES[2], WRITES[write]], rtol=1e-6)


@pytest.mark.parametrize("writes", [[0], [1], [0, 2], [1, 0]])
def test_extract_ends_at_the_selected_writes(in_place, writes):
    ends = [subjects(in_place)[write]["outputs"][0]["id"] for write in writes]
    model = edited(in_place, "extract", inputs=[], outputs=ends)
    np.testing.assert_allclose(outputs(model, x=X), [WRITES[write] for write in writes], rtol=1e-6)


def test_extract_starts_at_the_selected_write(in_place):
    first, _, last = subjects(in_place)
    ends = [last["outputs"][0]["id"], first["outputs"][0]["id"]]
    model = edited(in_place, "extract", inputs=[last["inputs"][0]["id"]], outputs=ends)
    cut = model.to_onnx().graph.input[0].name
    np.testing.assert_allclose(outputs(model, **{cut: 2 * X, "x": X}), [np.exp(2 * X), -X], rtol=1e-6)


def test_rename_and_bypass_take_the_selected_write(in_place):
    model = edited(in_place, "rename", item=subjects(in_place)[0]["outputs"][0]["id"], name="negated")
    assert [list(names) for names in model.nodes().outputs] == [["negated"], ["blob"], ["blob"]]
    model = edited(in_place, "bypass", item=subjects(in_place)[1]["id"])
    np.testing.assert_allclose(outputs(model, x=X), [np.exp(-X)], rtol=1e-6)


def test_explain_takes_a_write_as_the_edits_do(in_place):
    assert [in_place.bench.model.explain(name).op[0] for name in ("blob#1", "blob")] == ["Negative", "Exp"]


def test_a_write_that_does_not_exist_is_refused(in_place):
    with pytest.raises(gk.GraphkitError, match="3 definitions"):
        in_place.bench.expose("blob#4")


def test_a_name_in_two_subgraphs_means_the_selected_one():
    browser = Browser(gk.inspect(BRANCHES))
    ops = list(browser.bench.model.nodes().op)
    elu, absolute = (subjects(browser)[ops.index(op)] for op in ("Elu", "Abs"))
    value = absolute["outputs"][0]["id"]
    assert edited(browser, "expose", items=[value]).to_onnx().graph.output[1].name == "t_exposed"
    np.testing.assert_array_equal(outputs(browser.bench.model, c=np.array(False), x=X)[1], abs(X))
    browser.bench.undo()
    assert list(edited(browser, "extract", inputs=[], outputs=[value]).nodes().op) == ["Abs"]
    browser.bench.undo()
    names = list(edited(browser, "rename", item=value, name="size").values().name)
    assert (names.count("t"), names.count("size")) == (1, 1)
    model = edited(browser, "set_attribute", item=elu["id"], name="alpha", text="0")
    np.testing.assert_array_equal(outputs(model, c=np.array(True), x=X)[0], -np.maximum(X, 0))


def test_extract_takes_a_subgraphs_write_of_an_outer_blob():
    net = """
    op { input: "x" output: "y" type: "Negative" }
    op { input: "c" input: "y" output: "y" type: "If" arg { name: "then_net" n {
        op { input: "y" output: "y" type: "Relu" } } } }
    external_input: ["x", "c"] external_output: "y"
    """
    browser = Browser(gk.inspect(net, inputs={"x": "float32[2]", "c": "bool[]"}))
    relu = subjects(browser)[list(browser.bench.model.nodes().op).index("Relu")]
    browser.ask("extract", inputs=[], outputs=[relu["outputs"][0]["id"]])
    np.testing.assert_array_equal(outputs(replayed(browser.bench.code), x=X), [WRITES[1]])


def test_a_graph_output_has_its_values_tools():
    browser = Browser(gk.inspect(chain(2)))
    [port] = browser.bench._session.explorer.outline.flow.outputs[analysis_of(browser.bench.model).wiring.main]
    browser.ask("act", action={"type": "select", "id": port.id})
    browser.ask("rename", item=browser.bench._selection["subject"]["id"], name="result")
    assert browser.bench.model.to_onnx().graph.output[0].name == "result"


@pytest.fixture
def previewing():
    """A pass that changes the results is previewed."""

    @graph_pass("Relu")
    def negate(node, graph):
        return gk.extend.Node.of("Neg", node.inputs, node.outputs)

    browser = Browser(gk.inspect(chain(2)))
    browser.ask("apply", name="negate", options={}, preview=True)
    yield browser
    del registry.PASSES["negate"]


def test_verify_during_a_preview_judges_the_preview(previewing):
    previewing.ask("verify")
    summary = previewing.summary
    assert (summary["verification"]["status"], summary["preview"]["label"]) == ("different", "negate")
    assert "preview" in summary["baseline"]["label"]
    previewing.ask("act", action={"type": "reveal", "id": summary["verification"]["item"]})
    previewing.ask("end_preview", accept=False)
    assert previewing.summary["verification"] is None


def test_a_previews_verdict_stands_after_apply_if_it_is_against_before(previewing, tmp_path):
    bench = previewing.bench

    def verify_and_apply():
        previewing.ask("apply", name="negate", options={}, preview=True)
        previewing.ask("verify")
        previewing.ask("end_preview", accept=True)
        return previewing.summary["verification"]

    assert verify_and_apply()["status"] == "different"
    bench.save(tmp_path / "report.html")
    assert "Different, against" in (tmp_path / "report.html").read_text(encoding="utf-8")
    exec(bench.code, variables := {"source": chain(2)})
    assert variables["result"].status == "different"

    bench.undo()
    bench.rename("n0", "first")
    assert verify_and_apply() is None
    bench.undo()
    previewing.ask("baseline", choice="previous")
    assert verify_and_apply()["status"] == "different"


@pytest.mark.parametrize(
    "call",
    ["save('m.onnx')", "save('r.html')", "run()", "profile()", "blame()", "bypass('n0')", "compare(bench.model)"],
)
def test_what_could_mean_either_model_is_refused_during_a_preview(previewing, call, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(gk.GraphkitError, match="Apply or cancel the preview"):
        eval(f"bench.{call}", {"bench": previewing.bench})
    assert previewing.summary["preview"] and not list(tmp_path.iterdir())


def test_undo_cancels_a_preview_and_the_previewed_step_accepts_it(previewing):
    bench = previewing.bench
    bench.apply("negate")
    assert list(bench.model.nodes().op) == ["Neg", "Neg"]
    previewing.ask("apply", name="set_opset", options={"version": "18"}, preview=True)
    assert "previewed, not applied" in repr(bench)
    bench.undo()
    assert (previewing.summary["preview"], previewing.summary["position"]) == (None, 1)


def test_a_request_that_an_earlier_step_has_robbed_of_its_meaning_is_ignored():
    browser = Browser(bench := gk.inspect(chain(4)))
    first, second = (subject["id"] for subject in subjects(browser)[:2])
    browser.seen = browser.summary["state"]
    assert browser.ask("bypass", item=first)["stepped"]
    assert "ignored" in browser.ask("bypass", item=first)["notice"]
    assert browser.ask("act", action={"type": "select", "id": first})["ignored"]
    assert browser.ask("act", action={"type": "select", "id": second}) is None
    assert browser.ask("findings", kind=3, start=0) == []
    assert "ignored" in browser.ask("go_to", position=0)["notice"]
    assert len(bench.model.nodes()) == 3

    browser.seen = browser.summary["state"]
    for request, arguments, position in [
        ("go_to", {"position": 0}, 0),
        ("go_to", {"position": 1}, 1),
        ("move", {"by": -1}, 0),
    ]:
        browser.ask(request, **arguments)
        assert browser.summary["position"] == position


def test_steps_that_outrun_the_kernel_count_once_each_on_what_they_named():
    browser = Browser(bench := gk.inspect(IN_PLACE))
    negative, relu, _ = (subject["id"] for subject in subjects(browser))
    source = browser.ask("table", name="inputs")["rows"][0]["item"]
    browser.seen = browser.summary["state"]
    assert browser.ask("bypass", item=negative)["stepped"] and browser.ask("bypass", item=relu)["stepped"]
    assert "no longer in the model" in browser.reply("bypass", item=negative)["error"]["message"]
    assert browser.ask("set_inputs", types={source: "float32[n]"})["stepped"]
    assert browser.ask("lower")["stepped"] and browser.ask("lower")["ignored"]
    browser.ask("feed_seeded", seed=0, sizes={"gone": 3, "n": 2})
    browser.ask("run")
    assert bench.code.endswith('model.run(sizes={"n": 2})\n')
    session = onnxruntime.InferenceSession(bench.model.to_onnx().SerializeToString())
    np.testing.assert_allclose(session.run(None, {"x": X})[0], np.exp(X), rtol=1e-6)

    browser.seen = browser.summary["state"]
    browser.ask("open", kind="example", source="netdef", compare=False)
    assert browser.ask("lower")["ignored"]


def test_one_repair_after_another_counts_on_a_slow_kernel_but_not_twice_or_on_another_model():
    browser = Browser(gk.inspect(gk.example("classifier")))
    first, second, third = [kind["fix"]["name"] for kind in browser.summary["findings"]["kinds"]][:3]

    def click(name, preview=False):
        return browser.ask("apply", name=name, options={}, preview=preview)

    browser.seen = browser.summary["state"]
    assert click(first)["stepped"] and click(first)["ignored"] and click(second)["stepped"]
    click(third, preview=True)
    assert browser.ask("end_preview", accept=True)["ignored"]
    browser.ask("end_preview", accept=False)
    assert [step["label"] for step in browser.summary["steps"][1:]] == [first, second]
    assert not browser.summary["preview"]
    browser.ask("open", kind="example", source="classifier", compare=False)
    assert click(third)["ignored"]


def test_a_model_is_not_passed_off_as_verified_against_itself():
    browser = Browser(bench := gk.inspect(chain(2)))
    bench.rename("n0", "first")
    bench.undo()
    assert "nothing to verify against" in browser.reply("verify")["error"]["message"]
    assert "compared with itself" in repr(bench.verify())
    assert "compared with itself" in browser.summary["verification"]["warning"]
    bench.redo()
    assert not bench.verify().warning


def test_a_verification_that_fails_leaves_the_browser_and_the_kernel_on_the_same_picture():
    browser = Browser(bench := gk.inspect(chain(2)))
    bench.compare(chain(3))
    browser.ask("feed_from", path="missing.npz")
    assert "error" in browser.reply("verify")
    assert browser.summary["comparing"] and bench._session.comparing


def test_the_kernel_tells_which_requests_it_still_works_on():
    browser = Browser(gk.inspect(chain(2)))
    with browser.bench._lock:
        browser.start("run")
        assert "run" in browser.ask("pending")
    browser.replies.get(timeout=120)
    browser.ask("code")  # It waits behind the run.
    assert "run" not in browser.ask("pending")


def test_a_typed_path_may_be_quoted_and_is_no_address(tmp_path):
    gk.load(chain(2)).save(path := tmp_path / "a model.onnx")
    browser = Browser(gk.inspect())
    browser.ask("open", kind="path", source=f' "{path}" ', compare=False)
    assert browser.summary["model"]["name"] == path.name
    for text in ("  ", "https://example.invalid/model.onnx"):
        assert "path of a file" in browser.reply("open", kind="path", source=text, compare=False)["error"]["message"]


def test_trying_in_onnxruntime_says_whether_the_model_runs():
    browser = Browser(gk.inspect(layers()))
    browser.ask("try_in_runtime")
    trial = browser.summary["findings"]["trial"]
    assert trial["tone"] == "error" and trial["message"].startswith("onnxruntime refuses to load the model")
    browser.bench.fix()
    browser.ask("try_in_runtime")
    assert "loads the model and runs it" in browser.summary["findings"]["trial"]["message"]
