"""Models to print and read back. `python -m tests.formats.prints.models` records onnx_ir's prints, and needs it."""

import warnings
from itertools import pairwise
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import onnxruntime as ort
from onnx import TensorProto, helper, numpy_helper

from tests.formats.samples import small

HEADER = '<ir_version: 8, opset_import: ["" : 17, "ai.onnx.ml" : 2]>'
ODD_NAMES = ["a b", "gpu_0/_[mask]_fc", "x:0", "f(x)", "a,b", "7", "é<>", 'say "hi"', "{k}", "return", "a = b", "50%"]


def control_flow():
    """The loop holds an If, and one of its branches a weight."""
    model = onnx.parser.parse_model(f"""{HEADER}
    flow (float[batch,12] x, int64 trips, bool c) => (float[batch,12] y, float[?,batch,12] each)
    <float[2] small = {{0.123456789, -3e-7}}> {{
      total = ReduceSum <keepdims = 0> (small)
      start = Add (x, total)
      y, each = Loop (trips, "", start) <body = step (int64 i, bool go, float[batch,12] v)
          => (bool on, float[batch,12] next, float[batch,12] seen) {{
        on = Identity (go)
        next = If (c) <
          then_branch = yes () => (float[batch,12] a) {{ a = Mul (v, w) }},
          else_branch = no () => (float[batch,12] b) {{
            half = Constant <value = float {{0.5}}> ()
            b = Mul (v, half)
          }}>
        seen = LeakyRelu <alpha = 2.0> (next)
      }}>
    }}""")
    branch = model.graph.node[2].attribute[0].g.node[1].attribute[0].g
    branch.initializer.append(numpy_helper.from_array(np.linspace(-1, 1, 12, dtype=np.float32), "w"))
    return model


def attributes():
    model = onnx.parser.parse_model(f"""{HEADER}
    kinds (float[2,3] x, int64[3] k) => (float[?,?] y, string[3] words, float[?,?] filled, optional(float[2,?]) none) {{
      shape = Constant <value = int64[2] {{3, -1}}> ()
      turned = Reshape (x, shape)
      pads = Constant <value_ints = [1, 0, 0, 1]> ()
      padded = Pad <mode = "edge"> (turned, pads)
      top = Constant <value_float = 1.0> ()
      clipped = Clip (padded, "", top)
      scaled = ai.onnx.ml.Scaler <offset = [0.0], scale = [2.0]> (clipped)
      y = Einsum <equation = "ab,cb->ac"> (scaled, scaled)
      words = ai.onnx.ml.LabelEncoder <keys_int64s = [0, 1], values_strings = ["it's", "a, b]"]> (k)
      size = Shape (y)
      fill = ConstantOfShape <value = float[1] {{1.5}}> (size)
      filled = Add (fill, y)
      none = Optional ()
    }}""")
    model.graph.node[-1].attribute.append(
        helper.make_attribute("type", helper.make_tensor_type_proto(TensorProto.FLOAT, [2, None]))
    )
    return model


def odd_names():
    nodes = [helper.make_node("Add", [a, a], [b], name=f"{b} # node") for a, b in pairwise(ODD_NAMES)]
    first, last = (helper.make_tensor_value_info(ODD_NAMES[at], TensorProto.FLOAT, ["max_len", 2]) for at in (0, -1))
    graph = helper.make_graph(nodes, "my graph (v2)", [first], [last])
    return helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])


MODELS = {"control_flow": control_flow, "attributes": attributes, "odd_names": odd_names, "functions": small}


def printable(model):
    with warnings.catch_warnings(action="ignore"):
        return helper.printable_graph(model.graph)


def recorded(name):
    return Path(__file__).with_name(f"{name}.txt").read_text(encoding="utf-8")


def held_tensors(graph):
    """By the name of the input that stands for it if a print leaves it out."""
    held = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    for node in graph.node:
        for attribute in node.attribute:
            held |= held_tensors(attribute.g)
            if node.op_type == "ConstantOfShape":
                held[f"{node.output[0]}_value"] = numpy_helper.to_array(attribute.t).reshape(())
            elif attribute.HasField("t"):
                held[node.output[0]] = numpy_helper.to_array(attribute.t)
    return held


def run(proto, feeds):
    options = ort.SessionOptions()
    options.graph_optimization_level, options.log_severity_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL, 4
    session = ort.InferenceSession(proto.SerializeToString(), options)
    return session.run(None, {port.name: feeds[port.name] for port in session.get_inputs()})


def assert_computes_the_same(model, original, feeds=None):
    """`model` is given those of the original's tensors that it asks for."""
    held = held_tensors(original.graph)
    inputs = {port.name for port in model.to_onnx().graph.input} - {port.name for port in original.graph.input}
    proto = model.with_weights({name: held[name] for name in inputs}).fix().to_onnx()
    for truth in (True, False) if feeds is None else (None,):
        given = feeds or {port.name: _example(port.type.tensor_type, truth) for port in original.graph.input}
        for got, wanted in zip(run(proto, given), run(original, given), strict=True):
            if wanted is not None and wanted.dtype.kind == "f":
                np.testing.assert_allclose(got, wanted, rtol=1e-5, atol=1e-5, strict=True)
            else:
                np.testing.assert_array_equal(got, wanted)


def _example(tensor, truth):
    shape = [dim.dim_value or 3 for dim in tensor.shape.dim]
    dtype = helper.tensor_dtype_to_np_dtype(tensor.elem_type)
    if dtype.kind == "f":
        return np.random.default_rng(0).normal(size=shape).astype(dtype)
    if dtype.kind == "b":
        return np.full(shape, truth)
    return np.arange(shape[0], dtype=dtype) if shape else np.array(2, dtype)


if __name__ == "__main__":
    import re

    import onnx_ir

    for name, make in MODELS.items():
        text = re.sub(r"(?<=:anonymous_node:)\d+", "1", str(onnx_ir.from_proto(make())))
        Path(__file__).with_name(f"{name}.txt").write_text(text, encoding="utf-8")
