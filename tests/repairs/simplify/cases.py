"""Small graphs for the rules that merge and fuse, each held to onnxruntime and to the operators that it leaves."""

import numpy as np
import onnx

import graphkit as gk
from tests.repairs.simplify.helpers import assert_same, model_of, ops, seeded_feeds, unoptimized


def noise(*shape, dtype="float32"):
    return np.random.default_rng(shape).normal(size=shape).astype(dtype)


def graph(signature, body, opset=17, ir_version=8, **weights):
    """Weights that are Python integers become int64, and Python floats float32."""
    arrays = {name: np.asarray(one) for name, one in weights.items()}
    for name, one in weights.items():
        if not isinstance(one, np.ndarray | np.generic) and arrays[name].dtype.kind == "f":
            arrays[name] = arrays[name].astype("float32")
    return model_of(f"g {signature} {{ {body} }}", opset, ir_version, **arrays)


def left(proto, feeds=None, tolerance=1e-4):
    simple = gk.load(proto).apply("simplify")
    onnx.checker.check_model(simple.to_onnx(), full_check=True)
    before, after = unoptimized(proto), unoptimized(simple.to_onnx())
    for given in feeds or [seeded_feeds(proto, turn) for turn in range(4)]:
        assert_same(after.run(None, given), before.run(None, given), tolerance)
    return " ".join(ops(simple))


def stays(proto, feeds=None, tolerance=1e-4):
    """Whether all its operators are left."""
    return left(proto, feeds, tolerance).split() == [node.op_type for node in proto.graph.node]
