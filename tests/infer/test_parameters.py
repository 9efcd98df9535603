"""Parameters and multiply-adds of quantised, optimised and classical models."""

import numpy as np
import onnxruntime
import pytest
from onnx import TensorProto, helper, numpy_helper

import graphkit as gk
from tests import installed


def model_of(op, domain, shape, weights=None, **attributes):
    weights = weights or {}
    node = helper.make_node(op, ["x", *weights], ["y"], domain=domain, **attributes)
    ports = [[helper.make_tensor_value_info(name, 1, dims)] for name, dims in (("x", shape), ("y", None))]
    tensors = [numpy_helper.from_array(array, name) for name, array in weights.items()]
    opsets = [helper.make_opsetid(*entry) for entry in {"": 21, "com.microsoft": 1, "ai.onnx.ml": 3}.items()]
    return helper.make_model(helper.make_graph([node], "g", *ports, tensors), ir_version=10, opset_imports=opsets)


def totals(source):
    return gk.load(source).costs(by="scope").iloc[0]


@pytest.mark.parametrize("bits", [2, 4, 8])
def test_packed_weights_count_as_the_matrix_that_they_stand_for(bits):
    depth, columns, blocks = 80, 6, 3
    weights = {
        "packed": np.zeros((columns, blocks, 32 * bits // 8), np.uint8),
        "scales": np.ones((columns, blocks), np.float32),
        "zeros": np.zeros((columns, -(-blocks * bits // 8)), np.uint8),
    }
    proto = model_of("MatMulNBits", "com.microsoft", [5, depth], weights, K=depth, N=columns, bits=bits, block_size=32)
    if bits == 4 or installed.has_attribute("GatherBlockQuantized", "bits"):  # Other widths came with that.
        onnxruntime.InferenceSession(proto.SerializeToString()).run(None, {"x": np.ones((5, depth), np.float32)})
    cost = totals(proto)
    assert cost["parameters"] == depth * columns + 2 * columns * blocks
    assert cost["weight_bytes"] == sum(array.nbytes for array in weights.values())
    assert cost["macs"] == 5 * depth * columns


@pytest.mark.parametrize("dtype", [TensorProto.UINT8, TensorProto.UINT4, TensorProto.INT4])
def test_a_four_bit_table_counts_the_same_however_it_is_typed(dtype):
    table = np.zeros((10, 16 if dtype == TensorProto.UINT8 else 32), helper.tensor_dtype_to_np_dtype(dtype))
    weights = {"table": table, "rows": np.zeros(2, np.int64), "scales": np.ones((10, 1), np.float32)}
    proto = model_of("GatherBlockQuantized", "com.microsoft", [1], weights, block_size=32)
    del proto.graph.node[0].input[0]
    assert list(totals(proto)[["parameters", "weight_bytes"]]) == [320 + 10, 160 + 40]


@pytest.mark.parametrize("count", [3, 3000])
def test_a_tree_ensemble_counts_its_thresholds_and_leaves(count):
    numbers = {"nodes_values": [0.5] * count, "nodes_hitrates": [1.0] * count, "nodes_featureids": [0] * count}
    leaves = numpy_helper.from_array(np.ones(count + 1))
    proto = model_of("TreeEnsembleRegressor", "ai.onnx.ml", [2, 4], target_weights_as_tensor=leaves, **numbers)
    assert list(totals(proto)[["parameters", "weight_bytes"]]) == [2 * count + 1, 4 * count + 8 * (count + 1)]


def test_a_linear_model_costs_what_its_matrix_product_would():
    proto = model_of("LinearRegressor", "ai.onnx.ml", [5, 4], coefficients=[1.0] * 12, intercepts=[0.0] * 3, targets=3)
    assert list(totals(proto)[["parameters", "macs"]]) == [15, 5 * 4 * 3]


@pytest.mark.parametrize("group", [1, 32])
def test_the_runtimes_optimiser_leaves_the_multiply_adds_as_they_were(group, tmp_path):
    proto = model_of("Conv", "", [1, 32, 8, 8], {"w": np.ones((32, 32 // group, 3, 3), np.float32)}, group=group)
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.optimized_model_filepath = 3, str(tmp_path / "optimised.onnx")
    onnxruntime.InferenceSession(proto.SerializeToString(), options)
    assert totals(tmp_path / "optimised.onnx")["macs"] == 32 * 6 * 6 * (32 // group) * 9


def test_multiply_adds_that_are_not_known_are_not_zero():
    assert gk.load(model_of("MoE", "com.microsoft", [2, 4])).costs()["macs"].isna().all()


@pytest.mark.parametrize("attribute", ["value = float[3] {1, 2, 3}", "value_floats = [1.0, 2.0, 3.0]"])
def test_a_constant_counts_whichever_attribute_holds_it(attribute):
    body = f"{{ w = Constant <{attribute}> () y = Mul(x, w) }}"
    assert totals(f'<ir_version: 8, opset_import: ["": 17]> g (float[3] x) => (float[3] y) {body}')["parameters"] == 3
