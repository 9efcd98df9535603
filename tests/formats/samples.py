"""ONNX models that use every part of the format."""

import numpy as np
import onnx
import onnx.parser
from onnx import TensorProto, helper, numpy_helper

SMALL = """<ir_version: 10, opset_import: ["" : 18, "local" : 1]>
small (float[n,2] x, bool c) => (float[n,2] y)
<float[2] bias = {1.5, -2.0}>
{
  h = local.Shifted <slope = 0.25> (x, bias)
  y = If (c) <
    then_branch = yes () => (float[n,2] a) { a = Relu (h) },
    else_branch = no () => (float[n,2] b) { b = Neg (h) }
  >
}
<domain: "local", opset_import: ["" : 18]>
Shifted <slope> (v, by) => (out)
{
  sum = Add (v, by)
  out = LeakyRelu <alpha: float = @slope> (sum)
}
"""


def small():
    return onnx.parser.parse_model(SMALL)


def weights(seed=0, side=600):
    return np.random.default_rng(seed).normal(size=(side, side)).astype(np.float32)


def heavy(seed=0, side=600):
    """Large enough for its weights to stay in the file."""
    port = [helper.make_tensor_value_info(name, TensorProto.FLOAT, [1, side]) for name in "xy"]
    matrix = numpy_helper.from_array(weights(seed, side), "w")
    graph = helper.make_graph([helper.make_node("MatMul", ["x", "w"], ["y"])], "heavy", port[:1], port[1:], [matrix])
    return helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])


def everything():
    model = small()
    large = numpy_helper.from_array(weights(side=40), "large")
    indices = numpy_helper.from_array(np.array([1, 5]))
    sparse = helper.make_sparse_tensor(numpy_helper.from_array(np.array([2.0, 3.0]), "sparse"), indices, [2, 3])
    inner = helper.make_graph([helper.make_node("Constant", [], ["k"], value=large)], "inner", [], [], [large])
    tensor_type = helper.make_tensor_type_proto(TensorProto.BFLOAT16, [None, "batch size", 0, -1])
    map_type = helper.make_map_type_proto(TensorProto.STRING, tensor_type)
    nested_type = helper.make_optional_type_proto(helper.make_sequence_type_proto(map_type))
    single = {"f": 0.1, "i": 0, "s": b"\xff\0", "t": large, "g": inner, "sp": sparse, "tp": nested_type}
    node = helper.make_node("Any", ["x", ""], ["", "z"], doc_string="doc", domain="other", **single)
    node.name = ""
    node.attribute.extend(helper.make_attribute(f"{name}s", [value, value]) for name, value in single.items())
    node.attribute.append(helper.make_attribute("empty", [], attr_type=onnx.AttributeProto.FLOATS))
    node.attribute.add(name="typeless", i=3)
    node.metadata_props.add(key="k", value="v")
    model.graph.node.append(node)
    listed = helper.make_tensor("listed", TensorProto.FLOAT, [1600], weights(side=40).ravel())
    model.graph.initializer.extend([large, listed, helper.make_tensor("words", TensorProto.STRING, [1], [b"a"])])
    model.graph.sparse_initializer.append(sparse)
    model.graph.value_info.append(helper.make_value_info("z", nested_type, doc_string="about z"))
    model.graph.quantization_annotation.add(tensor_name="x")
    model.metadata_props.add(key="author", value="")
    model.MergeFromString(b"\xf8\x7f\x01")  # A field from a later version of ONNX.
    return model
