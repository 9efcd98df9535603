"""Small graphs for the rules that merge and fuse, each held to onnxruntime and to the operators that it leaves."""

import numpy as np

from tests.repairs.simplify.helpers import model_of, ops, simplified


def noise(*shape, dtype="float32"):
    return np.random.default_rng(shape).normal(size=shape).astype(dtype)


def graph(signature, body, opset=17, ir_version=8, **weights):
    """Weights that are Python integers become int64, and Python floats float32."""
    arrays = {name: np.asarray(one) for name, one in weights.items()}
    for name, one in weights.items():
        if not isinstance(one, np.ndarray | np.generic) and arrays[name].dtype.kind == "f":
            arrays[name] = arrays[name].astype("float32")
    # Dropping this pays for new names, so it is a rule that decides a case, and not the size of so small a file.
    arrays["unused"] = np.zeros(500, "float32")
    return model_of(f"g {signature} {{ {body} }}", opset, ir_version, **arrays)


def left(proto, feeds=None, tolerance=1e-4):
    return " ".join(ops(simplified(proto, feeds, tolerance)))


def stays(proto, feeds=None, tolerance=1e-4):
    """Whether all its operators are left."""
    return left(proto, feeds, tolerance).split() == [node.op_type for node in proto.graph.node]
