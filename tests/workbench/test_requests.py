"""The workbench as its script sees it, without a browser."""

import json

import onnx
import pytest
from onnx import helper

import graphkit as gk
from graphkit.examples import EXAMPLES
from graphkit.extend import Node, graph_pass
from graphkit.rewrite import registry
from graphkit.workbench import transfer
from graphkit.workbench.tabs import TABLES
from tests.workbench.helpers import PRINTS, Browser, chain, model_of, replayed


def opened(source=None, **options):
    return Browser(gk.inspect(source, **options))


def upload(browser, files):
    ticket = browser.ask("start_upload")["ticket"]
    for name, data in files.items():
        for start in range(0, len(data), 100):
            browser.ask("upload", data[start : start + 100], ticket=ticket, name=name)
    return ticket


@pytest.mark.parametrize("name", EXAMPLES)
def test_every_table_of_every_example_sorts_by_every_column(name):
    browser = opened()
    browser.ask("open", kind="example", source=name, compare=False)
    browser.ask("lower")
    browser.ask("apply", name=None, options={}, preview=False)
    for table in TABLES:
        page = browser.ask("table", name=table)
        json.dumps(page, allow_nan=False)
        for column in range(len(page["columns"])):
            assert browser.ask("table", name=table, sort=column)["matching"] == page["total"]
    assert replayed(browser.bench.code).to_onnx() == browser.bench.model.to_onnx()


def test_a_preview_shows_the_change_and_takes_no_step_until_accepted():
    browser = opened(gk.example("constant_fill"))
    before = browser.bench.model
    browser.ask("apply", name="constant_fill_to_constant_like", options={}, preview=True)
    assert "ConstantLike" in [row[2] for row in browser.rows("node_changes")]
    assert browser.bench.model is before
    browser.ask("end_preview", accept=False)
    assert browser.rows("node_changes") == []
    browser.ask("apply", name="constant_fill_to_constant_like", options={}, preview=True)
    browser.ask("end_preview", accept=True)
    assert "ConstantLike" in set(browser.bench.model.nodes().op)


def test_simplify_takes_a_rule_to_skip_and_replays():
    nodes = [helper.make_node(op, [a], [b]) for op, a, b in (("Identity", "x", "a"), ("Dropout", "a", "y"))]
    browser = opened(model_of(nodes, "y"))
    browser.ask("apply", name="simplify", options={"skip": "drop_dropout"}, preview=False)
    assert list(browser.bench.model.nodes().op) == ["Dropout"]
    assert "model.apply('simplify', skip='drop_dropout')" in browser.bench.code.replace('"', "'")


def test_before_can_be_the_opened_model_the_previous_step_or_another_model():
    browser = opened(chain(3))
    browser.bench.bypass("n0")
    browser.bench.bypass("n1")

    def removed():
        return [row[1] for row in browser.rows("node_changes") if row[0] == "removed"]

    assert removed() == ["n0", "n1"]
    browser.ask("baseline", choice="previous")
    assert removed() == ["n1"]
    browser.bench.compare(browser.bench.model)
    assert removed() == []


def test_the_selection_and_the_changes_carry_between_the_graph_and_the_comparison():
    browser = opened(chain(3))
    browser.bench.rename("v1", "first")
    browser.bench.bypass("n1")
    browser.bench.selection = "n0"
    browser.ask("show_comparison", shown=True)
    assert (browser.bench._picture["paired"], browser.bench.selection) == (True, "n0")
    browser.ask("show_comparison", shown=False)
    [removed] = [row for row in browser.ask("table", name="node_changes")["rows"] if row["cells"][0] == "removed"]
    browser.ask("act", action={"type": "reveal", "id": removed["item"]})
    assert (browser.summary["comparing"], browser.bench.selection) == (True, "n1")


def test_colouring_by_difference_marks_what_the_steps_changed():
    browser = opened(gk.example("classifier"))
    browser.bench.fix()
    assert "gk-changed" not in browser.bench._markups["markup"]
    browser.ask("act", action={"type": "color_by", "value": "difference"})
    assert "gk-changed" in browser.bench._markups["markup"]


def test_a_users_pass_is_listed_with_its_options_and_its_error_is_a_reply():
    before = set(registry.PASSES)
    browser = opened(chain(2))

    @graph_pass("Relu")
    def leak(node, graph, alpha=0.1):
        """Makes each Relu leaky."""
        if alpha > 1:
            raise RuntimeError("too steep")
        return Node.of("LeakyRelu", node.inputs, node.outputs, alpha=alpha)

    try:
        first = next(one for one in browser.ask("passes") if one["own"])
        assert (first["name"], first["own"], first["options"]) == ("leak", True, [{"name": "alpha", "default": "0.1"}])
        assert (
            "too steep"
            in browser.reply("apply", name="leak", options={"alpha": "2"}, preview=False)["error"]["message"]
        )
        browser.ask("apply", name="leak", options={"alpha": "0.25"}, preview=False)
        assert browser.bench.model.to_onnx().graph.node[0].attribute[0].f == 0.25
    finally:
        for name in set(registry.PASSES) - before:
            del registry.PASSES[name]


def test_an_edit_reaches_the_selected_one_of_two_nodes_with_one_name():
    nodes = [helper.make_node("Elu", [read], [written], "twin") for read, written in ("xy", "yz")]
    browser = opened(model_of(nodes, "z"))
    second = browser.select("z")["id"]
    browser.ask("set_attribute", item=second, name="alpha", text="2")
    browser.ask("rename", item=second, name="second")
    first, second = browser.bench.model.to_onnx().graph.node
    assert (first.name, len(first.attribute), second.name, second.attribute[0].f) == ("twin", 0, "second", 2.0)


def test_the_inputs_form_says_which_types_are_needed_and_shapes_follow():
    browser = opened('op { input: "data" output: "y" type: "Relu" } external_input: "data" external_output: "y"')
    assert browser.summary["model"]["untyped"] == 1
    [row] = browser.ask("table", name="inputs")["rows"]
    browser.ask("set_inputs", types={row["item"]: "float32[n,3]"})
    assert browser.summary["model"]["untyped"] == 0
    assert ["y", "float32", "[n,3]"] in [row[:3] for row in browser.rows("values")]
    browser.ask("lower")
    assert [row[0] for row in browser.rows("counterparts")] == ["y", "data"]


def test_another_graph_of_a_pasted_print_is_a_step_that_can_be_undone():
    browser = opened()
    browser.ask("open", kind="paste", source=upload(browser, {"pasted.txt": PRINTS.encode()}), compare=False)
    assert browser.summary["model"]["graphs"] == 2
    browser.ask("choose_graph", index=1)
    assert list(replayed(browser.bench.code).nodes().op) == ["tanh", "sigmoid"]
    browser.bench.undo()
    assert list(replayed(browser.bench.code).nodes().op) == ["relu"]


def test_many_findings_come_a_few_at_a_time():
    nodes = [helper.make_node("Mystery", [f"v{index}"], [f"v{index + 1}"], f"n{index}") for index in range(200)]
    browser = opened(model_of(nodes, "v200", "v0"))
    kind = browser.summary["findings"]["kinds"][0]
    assert (kind["count"], len(kind["findings"])) == (200, 3)
    browser.ask("act", action={"type": "reveal", "id": browser.ask("findings", kind=0, start=150)[0]["item"]})
    assert browser.bench.selection == "n150"


def test_a_model_goes_up_with_its_external_data_and_comes_down_in_pieces(tmp_path, monkeypatch):
    monkeypatch.setattr(transfer, "CHUNK_BYTES", 64)
    proto = gk.example("classifier").to_onnx()
    for tensor in proto.graph.initializer:
        tensor.CopyFrom(onnx.numpy_helper.from_array(onnx.numpy_helper.to_array(tensor), tensor.name))
    weights = [tensor.raw_data for tensor in proto.graph.initializer]
    onnx.save(proto, tmp_path / "m.onnx", save_as_external_data=True, location="w.bin", size_threshold=0)
    browser = opened()
    ticket = upload(browser, {file.name: file.read_bytes() for file in tmp_path.iterdir()})
    browser.ask("open", kind="upload", source=ticket, compare=False)
    assert 'gk.load("m.onnx")' in browser.bench.code

    parcel = browser.ask("start_download", name="out.onnx")
    [file] = parcel["files"]
    offsets = range(0, file["size"], 64)
    data = b"".join(browser.ask("download", ticket=parcel["ticket"], name=file["name"], offset=at) for at in offsets)
    assert [tensor.raw_data for tensor in onnx.load_from_string(data).graph.initializer] == weights


@pytest.mark.parametrize("name", ["../up.onnx", "/top/up.onnx", "C:\\top\\up.onnx"])
def test_an_upload_stays_in_its_folder(name):
    parcels = transfer.Transfers()
    ticket = parcels.create()
    parcels.append(ticket, name, b"x")
    assert [file.name for file in parcels.files(ticket)] == ["up.onnx"]


def test_saving_asks_before_it_replaces_a_file(tmp_path):
    path = tmp_path / "kept.onnx"
    path.write_bytes(b"precious")
    browser = opened(chain(2))
    assert browser.ask("save", path=str(path), replace=False)["exists"]
    assert path.read_bytes() == b"precious"
    browser.ask("save", path=str(path), replace=True)
    assert onnx.load(path) == chain(2)


def test_a_source_that_cannot_be_opened_leaves_the_open_model(tmp_path):
    browser = opened(chain(2))
    error = browser.reply("open", kind="path", source=str(tmp_path / "absent.onnx"), compare=False)["error"]
    assert "no such file" in error["message"] and "trace" not in error
    assert len(browser.bench.model.nodes()) == 2
