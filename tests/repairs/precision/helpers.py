import numpy as np
import onnx
from onnx.reference import ReferenceEvaluator

import graphkit as gk
from tests.repairs.helpers import errors, parse, run

X = np.random.default_rng(0).standard_normal((6, 16)).astype(np.float32)


def sandwich(middle, constants="", *, inputs="", functions="", opset=18, width=16):
    """`middle` computes `b` from `a`, between two products."""
    proto = parse(
        f"""<ir_version: 10, opset_import: ["": {opset}, "local": 1]>
        g (float[n,16] x {inputs and ","} {inputs}) => (float[n,16] y)
        <int64[1] last = {{-1}}, float one = {{1}} {constants and ","} {constants}> {{
            ["/first/MatMul"] a = MatMul (x, w1)
            {middle}
            ["/second/MatMul"] y = MatMul (b, w2)
        }}
        {functions}"""
    )
    rng = np.random.default_rng(1)
    for name, shape in (("w1", (16, width)), ("w2", (width, 16))):
        weight = rng.standard_normal(shape) / np.sqrt(shape[0])
        proto.graph.initializer.append(onnx.numpy_helper.from_array(weight.astype(np.float32), name))
    return proto


def function(text):
    return f'<domain: "local", opset_import: ["": 18, "local": 1]> {text}\n'


def reference_error(original, half, feeds):
    """ONNX's evaluator computes in NumPy's float16, so it shares no rounding with the pass's own check."""
    with np.errstate(all="ignore"):
        got = ReferenceEvaluator(half).run(None, feeds)
    pairs = list(zip(got, run(original, feeds), strict=True))
    assert all(one.dtype == want.dtype for one, want in pairs)
    return max(np.nan_to_num(np.linalg.norm(one - want) / np.linalg.norm(want), nan=np.inf) for one, want in pairs)


class Converted:
    """The pass's result, which must be a sound model."""

    def __init__(self, original, **options):
        self.model = gk.load(original).apply("to_float16", **{"inputs": {"x": X}, **options})
        self.original, self.proto = original, self.model.to_onnx()
        self.said = "\n".join(change.message for change in self.model.changes)
        onnx.checker.check_model(self.proto, full_check=True)
        assert errors(self.proto) == []
        table = self.model.values()
        self.dtypes = dict(zip(table["name"], table["dtype"], strict=True))
        self.casts = list(self.model.nodes()["op"]).count("Cast")

    def error(self, **feeds):
        feeds = {"x": X, **feeds}
        run(self.proto, feeds)
        return reference_error(self.original, self.proto, feeds)

    def wide(self, *names):
        return [name for name in names if self.dtypes[name] == "float32"]


def all_half(proto, dtype=onnx.TensorProto.FLOAT16, *, ports=False):
    """A sandwich as a converter leaves it that looks at no ranges."""
    half = onnx.ModelProto.FromString(proto.SerializeToString())
    for tensor in half.graph.initializer:
        if tensor.data_type == onnx.TensorProto.FLOAT:
            with np.errstate(over="ignore"):
                array = onnx.numpy_helper.to_array(tensor).astype(onnx.helper.tensor_dtype_to_np_dtype(dtype))
            tensor.CopyFrom(onnx.numpy_helper.from_array(array, tensor.name))
    if ports:
        half.graph.input[0].type.tensor_type.elem_type = half.graph.output[0].type.tensor_type.elem_type = dtype
        return half
    half.graph.node[0].input[0], half.graph.node[-1].output[0] = "x16", "y16"
    half.graph.node.insert(0, onnx.helper.make_node("Cast", ["x"], ["x16"], to=dtype))
    half.graph.node.append(onnx.helper.make_node("Cast", ["y16"], ["y"], to=onnx.TensorProto.FLOAT))
    return half
