"""Whatever makes a node hands on an origin, and findings lead back to it."""

import json
from contextlib import suppress

import onnx
import pytest

import graphkit as gk
from graphkit.cli import main
from graphkit.rewrite import registry
from tests.origins import all_nodes, exported, layers, modules_of, state
from tests.repairs.helpers import parse

MIXED = "g (float[2] x, double[2] d) => (float[2] y) { a = Relu (x) b = Add (a, d) y = Cast <to = 1> (b) }"
MODULES = {"a": "first", "b": "second.mix", "y": "third"}


def origins(model):
    table = model.sources()
    return set(zip(table["module"], table["line"], strict=True))


def results_of_all_passes(model):
    yield model.fix()
    offered = {found.fix for found in model.diagnose()}
    runs = [
        (name, {}) for name, one in registry.PASSES.items() if (one.run or name in offered) and name != "to_float16"
    ]
    for name, options in [*runs, ("set_opset", {"version": 11}), ("set_opset", {"version": 21})]:
        with suppress(gk.GraphkitError):
            yield model.apply(name, **options)


def test_every_pass_hands_on_origins(corpus):
    passes = set()
    for path in sorted([*corpus.glob("repair/*/truth.json"), *corpus.glob("legacy/*/truth.json")]):
        proto = onnx.load(path.parent / json.loads(path.read_text())["source"], load_external_data=False)
        for line, node in enumerate(all_nodes(proto), 1):
            state(node, [(f"part{line}", "app.Part")], line)
        model = gk.load(proto)
        for result in results_of_all_passes(model):
            passes.update(change.pass_name for change in result.changes)
            assert origins(result) <= origins(model), (path.parent.name, result.changes)
    assert len(passes) > 20


@pytest.mark.parametrize("ir_version", [8, 10])
def test_a_new_node_keeps_its_origin_through_saving(ir_version, tmp_path):
    fixed = gk.load(exported(MIXED, MODULES, ir_version=ir_version)).fix()
    fixed.save(tmp_path / "once.onnx")
    gk.load(tmp_path / "once.onnx").save(tmp_path / "twice.onnx")
    assert list(fixed.sources()["line"]) == [1, 2, 2, 3]
    assert gk.load(tmp_path / "twice.onnx").sources().equals(fixed.sources())
    saved = onnx.load(tmp_path / "twice.onnx")
    onnx.checker.check_model(saved)
    assert bool(saved.graph.node[1].metadata_props) == (ir_version == 10)
    assert saved == onnx.load(tmp_path / "once.onnx")


def test_no_origin_is_invented_for_a_node_that_had_none():
    fixed = gk.load(exported(MIXED, {"a": "first", "y": "third"})).fix()
    assert list(fixed.sources()["line"]) == [1, None, None, 3]


def test_a_module_that_is_only_in_a_name_is_handed_on():
    proto = parse(MIXED)
    for node, name in zip(proto.graph.node, ["/first/Relu", "/second/Add", "/third/Cast"], strict=True):
        node.name = name
    model = gk.load(gk.load(proto).fix().rename("/third/Cast", "last").to_onnx())
    assert list(model.sources()["module"]) == ["first", "second", "second", "third"]


def test_a_pass_that_gives_a_whole_model_hands_on_origins():
    model = layers(2)
    half = model.apply("to_float16", keep="layers[1].attn", tolerance=1)
    assert origins(half) == origins(model) and len(half.nodes()) > len(model.nodes())
    dtypes = half.values().set_index("name")["dtype"]
    assert (dtypes["s0"], dtypes["s1"]) == ("float16", "float32")
    assert any("nodes of 'body/layers.1" in change.message for change in half.changes)


def test_an_edit_hands_on_origins():
    model = gk.load(exported("g (float[2] x) => (float[2] y) { y = Relu (x) }", {"y": "only"}))
    assert list(model.bypass("y").nodes()["op"]) == ["Identity"]
    assert origins(model.bypass("y")) == {("only", 1)}


def test_lowering_hands_on_origins():
    model = gk.load("""graph(%x : Float(2, 2)):
      %a : Float(2, 2) = aten::silu(%x), scope: __module.act # /app/net.py:7:0
      %y : Float(2, 2) = aten::rsqrt(%a), scope: __module.norm # /app/net.py:9:0
      return (%y)""")
    lowered = gk.load(model.to_onnx())
    assert len(lowered.nodes()) > 2
    assert origins(lowered) == {("act", 7), ("norm", 9)}
    assert (modules_of(lowered)["a"], modules_of(lowered)["y"]) == ("act", "norm")


def test_findings_give_the_module_and_the_line(tmp_path, capsys):
    proto, where = exported(MIXED, MODULES), "(in second.mix at model.py:2)"
    findings = gk.load(proto).diagnose()
    assert findings[0].message.endswith(where)
    assert where in repr(findings) and where in findings._repr_html_()
    onnx.save(proto, tmp_path / "model.onnx")
    with suppress(SystemExit):
        main(["check", str(tmp_path / "model.onnx")])
    assert where in " ".join(capsys.readouterr().out.split())


def test_a_failure_in_the_runtime_gives_its_line():
    text = """g (float[2] x) => (float[2] y) <int64[1] far = {9}> {
        r = Relu (x) i = Cast <to = 7> (r) j = Add (i, far) y = Gather (x, j) }"""
    model = gk.load(exported(text, {"y": "pick"}))
    assert model.diagnose(runtime=True)[0].message.endswith("(in pick at model.py:4)")


def test_a_finding_does_not_repeat_what_the_name_says():
    proto = parse(MIXED)
    proto.graph.node[1].name = "/second/Add"
    assert "(in " not in gk.load(proto).diagnose()[0].message
