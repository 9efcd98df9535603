"""Each size in docs/limits.md holds at its value and acts past it. Text and nesting are tested with the formats."""

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

import graphkit as gk
from graphkit import limits
from graphkit.formats import load_document
from graphkit.formats.onnx import reader
from graphkit.lower import builder
from tests.formats.samples import small


def load(text):
    return gk.load('<ir_version: 8, opset_import: ["" : 17]>\n' + text)


def shape_of(model, name):
    return model.values().set_index("name")["shape"][name]


def test_nodes_count_subgraphs_and_functions(monkeypatch):
    monkeypatch.setattr(reader, "MAX_NODES", 6)
    assert len(gk.load(small()).nodes()) == 6
    monkeypatch.setattr(reader, "MAX_NODES", 5)
    with pytest.raises(gk.GraphkitError, match="more than 5 nodes"):
        gk.load(small())


def test_rank():
    model = load("g (x) => (y) <int64[1] axes = {0}> { inner = Unsqueeze (x, axes) y = Identity (inner) }")
    most = (1,) * limits.MAX_RANK
    assert shape_of(model.with_inputs({"x": most[1:]}), "inner") == most
    assert shape_of(model.with_inputs({"x": most}), "inner") is None
    with pytest.raises(gk.GraphkitError, match="at most 64 axes"):
        model.with_inputs({"x": (*most, 1)})


@pytest.mark.parametrize(("extra", "known"), [(0, True), (1, False)])
def test_tracked_elements(extra, known):
    model = load(
        f"g () => (y) <int64 zero = {{0}}, int64 one = {{1}}, int64 end = {{{limits.MAX_TRACKED_ELEMENTS + extra}}},"
        " int64[1] at = {5}> { all = Range (zero, end, one) size = Gather (all, at) y = ConstantOfShape (size) }"
    )
    assert (shape_of(model, "y") == (5,)) == known


def test_expression_size():
    steps = (f"s{n} = Shape (a{n}) t{n} = Tile (a{n}, s{n}) a{n + 1} = Concat <axis = 0> (t{n}, z)" for n in range(30))
    model = load(f"g (float[n] a0, float[m] z) => (a30) {{ {' '.join(steps)} }}")
    assert eval(str(shape_of(model, "a1")[0]), {"n": 5, "m": 3}) == 28
    assert max(len(str(shape)) for shape in model.values()["shape"]) < 20 * limits.MAX_EXPRESSION_SIZE


@pytest.mark.parametrize(("extra", "folded"), [(0, True), (1, False)])
def test_folded_bytes(extra, folded):
    count = limits.MAX_FOLDED_BYTES // 8 + extra
    model = load(
        f"g (float[{count}] x) => (float[{count}] y) <double[{count}] w = {{{', '.join(['1'] * count)}}}>"
        " { y = Add (x, w) }"
    )
    assert ("Cast" not in list(model.fix().nodes()["op"])) == folded


def test_fill_bytes():
    parts = numpy_helper.from_array(np.ones(1, np.uint8), "w"), numpy_helper.from_array(np.zeros(1, np.int64))
    sparse = helper.make_sparse_tensor(*parts, [limits.MAX_FILL_BYTES + 1])
    document = load_document(onnx.GraphProto(sparse_initializer=[sparse]))
    with pytest.raises(gk.GraphkitError, match="would fill"):
        document.graph.initializers[0].numpy()


def test_loop_trips_in_verify():
    model = load(
        f"g (float[1] x) => (float[1] y) <int64 trips = {{{limits.MAX_VERIFY_LOOP_TRIPS + 1}}}, bool go = {{1}}>"
        " { y = Loop (trips, go, x) <body = b (int64 i, bool c, float[1] v) => (bool d, float[1] w)"
        " { d = Identity (c) w = Neg (v) }> }"
    )
    result = gk.verify(model, model)
    assert (result.status, "100,000 trips" in result.reason) == ("not compared", True)


def test_input_bytes_in_verify():
    model = load(f"g (uint8[{limits.MAX_VERIFY_INPUT_BYTES + 1}] x) => (uint8[n] y) {{ y = Identity (x) }}")
    result = gk.verify(model, model)
    assert (result.status, "the limit is" in result.reason) == ("not compared", True)


def test_result_bytes_in_verify():
    size = limits.MAX_VERIFY_VALUE_BYTES // 4 + 1
    model = load(f"g () => (float[n] y) <int64[1] size = {{{size}}}> {{ y = ConstantOfShape (size) }}")
    result = gk.verify(model, model)
    assert (result.status, "the limit is" in result.reason) == ("not compared", True)


def test_the_budget_of_lowering(monkeypatch):
    monkeypatch.setattr(builder, "_SPARE_VALUES", 3)
    monkeypatch.setattr(builder, "_VALUES_PER_NODE", 0)
    model = gk.example("jit")
    assert any("more than 3 values" in finding.message for finding in model.diagnose())
    with pytest.raises(gk.GraphkitError, match="more than 3 values"):
        model.to_onnx()


def test_broadcasting_many_unrelated_sizes_gives_one_fresh_name():
    inputs = ", ".join(f"float[n{number}] x{number}" for number in range(500))
    model = load(f"g ({inputs}) => (float[?] y) {{ y = Sum ({', '.join(f'x{number}' for number in range(500))}) }}")
    assert str(shape_of(model, "y")) == "(y_dim0,)"
