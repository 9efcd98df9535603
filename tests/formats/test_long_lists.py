"""A tree ensemble's lists are neither walked nor unpacked."""

import pickle
from dataclasses import replace

import numpy as np
import onnx
import pytest
from onnx import helper

import graphkit as gk
from graphkit.formats import load_document, wire
from graphkit.formats.onnx import attribute_proto, read_attribute
from graphkit.ir.lists import PackedList, distinct_items, list_array, list_items


def forest(trees):
    """Trees of one split each."""
    lists = {
        "nodes_treeids": np.repeat(range(trees), 3).tolist(),
        "nodes_nodeids": [0, 1, 2] * trees,
        "nodes_featureids": [0, 0, 0] * trees,
        "nodes_values": [0.5, 0.0, 0.0] * trees,
        "nodes_modes": ["BRANCH_LEQ", "LEAF", "LEAF"] * trees,
        "nodes_truenodeids": [1, 0, 0] * trees,
        "nodes_falsenodeids": [2, 0, 0] * trees,
        "class_treeids": np.repeat(range(trees), 2).tolist(),
        "class_nodeids": [1, 2] * trees,
        "class_ids": [0, 1] * trees,
        "class_weights": [0.25, 0.75] * trees,
        "classlabels_int64s": list(range(300)),
    }
    node = helper.make_node("TreeEnsembleClassifier", ["x"], ["label", "scores"], "trees", domain="ai.onnx.ml", **lists)
    port = helper.make_tensor_value_info
    graph = helper.make_graph([node], "g", [port("x", 1, [2, 4])], [port("label", 7, [2]), port("scores", 1, [2, 300])])
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("ai.onnx.ml", 3)]
    return helper.make_model(graph, ir_version=8, opset_imports=opsets)


def test_an_ensemble_opens_diagnoses_draws_and_saves_without_unpacking(monkeypatch, tmp_path):
    unpacked, unpack = [], PackedList.__getattr__
    monkeypatch.setattr(PackedList, "__getattr__", lambda one, field: unpacked.append(one.name) or unpack(one, field))
    model = gk.load(forest(1000))
    assert list(model.diagnose()) == []
    assert "TreeEnsembleClassifier" in model.draw().svg
    assert model.costs()["parameters"].sum() == 5000
    model.fix().save(tmp_path / "forest.onnx")
    assert onnx.load(tmp_path / "forest.onnx") == forest(1000)
    assert set(unpacked) <= {"classlabels_int64s"}


def test_opening_walks_no_more_fields_for_more_trees(monkeypatch):
    walked, walk = [], wire.fields
    monkeypatch.setattr(wire, "fields", lambda *span: (walked.append(field) or field for field in walk(*span)))
    load_document(forest(5000))
    assert 0 < len(walked) < 100


@pytest.mark.parametrize("items", [[1, -(2**63)], [0.5, -2.0], ["LEAF", "é\0"]], ids=["ints", "floats", "strings"])
@pytest.mark.parametrize("repeats", [1, 500])
def test_a_list_reads_the_same_packed_or_not(items, repeats):
    proto, items = helper.make_attribute("a", items * repeats), items * repeats
    attribute = read_attribute(proto)
    assert list(list_items(attribute)) == list_array(attribute).tolist() == items
    assert distinct_items(attribute) == set(items)
    assert attribute.value == pickle.loads(pickle.dumps(attribute)).value == tuple(items)
    assert attribute == read_attribute(proto) == replace(attribute)
    assert attribute != read_attribute(helper.make_attribute("a", items[::-1]))
    assert attribute_proto(replace(attribute, value=tuple(items[:1]))) == helper.make_attribute("a", items[:1])
