import numpy as np
import onnx
import pytest
from onnxruntime.quantization import quantize_dynamic

import graphkit as gk
from benchmarks.generated import residual_stack
from graphkit.formats.stores import Slice
from tests.repairs.random_graphs import random_model
from tests.verification.helpers import model, renumbered

DENSE = """g (float[N,2] x) => (float[N,2] y) <float[2,2] w = {1, 2, 3, 4}> {
    [dense] h = MatMul(x, w)
    [soft] y = Softmax<axis = 1>(h)
}"""


def node_rows(before, after):
    return [tuple(row) for row in gk.compare(before, after).nodes()[["status", "op", "changes"]].to_numpy()]


def test_the_table_has_the_contracts_columns_and_changed_rows_first():
    before = model("g (float[N,2] x) => (y) { a = Relu(x)  gone = Neg(x)  y = Abs(a) }")
    after = model("g (float[N,2] x) => (y) { a = Relu(x)  wide = Cast<to = 11>(a)  y = Abs(wide) }")
    table = gk.compare(before, after).table()
    assert list(table) == ["name", "status", "dtype_before", "dtype_after", "shape_before", "shape_after"]
    assert [tuple(row) for row in table.iloc[:, :4].to_numpy()] == [
        ("y", "changed", "float32", "float64"),
        ("wide", "added", None, "float64"),
        ("gone", "removed", "float32", None),
        ("x", "unchanged", "float32", "float32"),
        ("a", "unchanged", "float32", "float32"),
    ]
    assert table.shape_before[1] is None
    assert tuple(map(str, table.shape_after[1])) == ("N", "2")


def test_values_in_subgraphs_are_listed():
    broken = gk.example("loop")
    table = gk.compare(broken, broken.fix()).table()
    assert set(broken.fix().values().name) <= set(table.name)
    assert ((table.dtype_before == "int64") & (table.dtype_after == "bool")).any()


def test_attributes_and_weights_that_changed_are_named():
    other = DENSE.replace("axis = 1", "axis = 0").replace("3, 4}", "3, 5}")
    assert node_rows(model(DENSE), model(other)) == [
        ("changed", "MatMul", "weight 'w': float32[2,2] [1, 2, 3, 4] → float32[2,2] [1, 2, 3, 5]"),
        ("changed", "Softmax", "axis: 1 → 0"),
    ]


def test_a_rename_is_no_change_of_the_readers():
    before = model(DENSE)
    for old in ("h", "w", "x"):
        comparison = gk.compare(before, before.rename(old, "other"))
        assert comparison.renamed() == {old: "other"}
        assert list(comparison.nodes().name) == (["dense"] if old == "h" else [])


def test_changes_outside_the_nodes_are_listed():
    before = model(DENSE)
    assert gk.compare(before, before.expose("h")).model_changes() == ["output 'h' added"]
    assert gk.compare(before, model(DENSE, opset=18)).model_changes() == ["opset ai.onnx: 17 → 18"]


@pytest.mark.parametrize("seed", range(12))
def test_exports_with_every_name_changed_match_whole(seed):
    proto = random_model(seed, size=12)
    comparison = gk.compare(renumbered(proto, 1)[0], renumbered(proto, 2)[0])
    assert comparison.nodes().empty
    assert set(comparison.table().status) <= {"renamed", "unchanged"}


def test_numbers_that_merely_coincide_do_not_mislead():
    before = model('g (float[2] "0") => ("3") { "1" = Relu("0")  "2" = Tanh("1")  "3" = Relu("2") }')
    after = model('g (float[2] "0") => ("4") { "1" = Abs("0")  "2" = Relu("1")  "3" = Tanh("2")  "4" = Relu("3") }')
    comparison = gk.compare(before, after)
    assert comparison.renamed() == {"1": "2", "2": "3", "3": "4"}
    assert list(comparison.nodes().query("status != 'changed'").op) == ["Abs"]


def test_matching_steps_over_a_change_in_every_block():
    before, after = residual_stack(200, scoped=False), residual_stack(200)
    for node in after.graph.node:
        node.op_type = "Abs" if node.op_type == "Neg" else node.op_type
    assert node_rows(before, after) == [("changed", "Abs", "operator: Neg → Abs")] * 20


def test_sizes_named_after_a_renamed_value_are_the_same():
    before = model("g (float[3] x) => (y) { found = NonZero(x)  y = Neg(found) }")
    assert "changed" not in set(gk.compare(before, before.rename("found", "other")).table().status)


def test_a_quantised_model_pairs_each_matmul_with_its_integer_form(tmp_path):
    onnx.save(residual_stack(40), tmp_path / "float.onnx")
    quantize_dynamic(tmp_path / "float.onnx", tmp_path / "int.onnx")
    nodes = gk.compare(tmp_path / "float.onnx", renumbered(onnx.load(tmp_path / "int.onnx"), 0)[0]).nodes()
    assert list(nodes.query("status == 'changed'").op) == ["MatMulInteger"] * 4
    assert "removed" not in set(nodes.status)


@pytest.mark.parametrize("name", ["jit", "netdef"])
def test_a_graph_matches_its_lowering(name):
    foreign = gk.example(name)
    table = gk.compare(foreign, foreign.lower()).table().set_index("name")
    for port in foreign.to_onnx().graph.output:
        assert table.status[port.name] in ("unchanged", "renamed")
    assert "changed" not in set(table.status[table.dtype_before.notna()])


def test_shared_weights_are_not_read(tmp_path, monkeypatch):
    proto = model(DENSE.replace("[N,2]", "[N,64]")).to_onnx()
    proto.graph.initializer[0].CopyFrom(onnx.numpy_helper.from_array(np.ones((64, 4096), np.float32), "w"))
    onnx.save(proto, tmp_path / "model.onnx")
    before = gk.load(tmp_path / "model.onnx")
    reads = []
    monkeypatch.setattr(Slice, "read", lambda self: reads.append(self) or bytes(self.size))
    assert gk.compare(before, before.rename("w", "v")).renamed() == {"w": "v"}
    assert len(gk.compare(before, before.set_attribute("soft", "axis", 0)).nodes()) == 1
    assert not reads
    assert gk.compare(before, tmp_path / "model.onnx").nodes().empty
    assert len(reads) == 2


def test_broken_models_compare_with_themselves(corpus):
    for path in corpus.glob("repair/*/model.onnx"):
        assert gk.compare(path, path).summary() == "no differences", path
