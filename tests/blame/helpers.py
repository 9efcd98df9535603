"""Small networks, and onnxruntime's own tools for making twins of them."""

import logging

import numpy as np
import onnx
import onnxruntime
from onnx import numpy_helper
from onnxruntime import quantization

from tests.repairs.helpers import parse

BLOCK = """
    ["/{n}/norm/Pow"] square{n} = Pow(h{n}, two)
    ["/{n}/norm/ReduceMean"] mean{n} = ReduceMean<axes = [-1]>(square{n})
    ["/{n}/norm/Add"] padded{n} = Add(mean{n}, epsilon{n})
    ["/{n}/norm/Sqrt"] root{n} = Sqrt(padded{n})
    ["/{n}/norm/Div"] unit{n} = Div(h{n}, root{n})
    ["/{n}/norm/Mul"] normed{n} = Mul(unit{n}, gain{n})
    ["/{n}/up/MatMul"] product{n} = MatMul(normed{n}, up{n})
    ["/{n}/up/Add"] biased{n} = Add(product{n}, bias{n})
    ["/{n}/Tanh"] active{n} = Tanh(biased{n})
    ["/{n}/down/MatMul"] branch{n} = MatMul(active{n}, down{n})
    ["/{n}/Add"] h{next} = Add(h{n}, branch{n})
"""
CONVOLUTION = """
    ["/{n}/Conv"] product{n} = Conv<pads = [1, 1, 1, 1]>(h{n}, kernel{n}, bias{n})
    ["/{n}/Relu"] h{next} = Relu(product{n})
"""
ROWS = {"h0": np.random.default_rng(1).normal(size=(2, 8, 32)).astype("float32")}
IMAGES = {"h0": np.random.default_rng(1).normal(size=(2, 12, 6, 6)).astype("float32")}


def _stacked(layer, shape, weights):
    body = "".join(layer.format(n=n, next=n + 1) for n in range(4))
    proto = parse(f"g (float{shape} h0) => (float{shape} h4) {{ {body} }}", 17, 8)
    proto.graph.initializer.extend(numpy_helper.from_array(np.float32(array), name) for name, array in weights.items())
    return proto


def blocks():
    """Four residual blocks, for `ROWS`."""
    rng, weights = np.random.default_rng(0), {"two": 2}
    for n in range(4):
        weights |= {f"{name}{n}": rng.normal(size=(32, 32)) / 6 for name in ("up", "down")}
        weights |= {f"epsilon{n}": 1e-6, f"gain{n}": rng.uniform(0.8, 1.2, 32), f"bias{n}": rng.normal(size=32) / 4}
    return _stacked(BLOCK, [2, 8, 32], weights)


def convolutions():
    """Four layers, for `IMAGES`."""
    rng = np.random.default_rng(0)
    weights = {f"kernel{n}": rng.normal(size=(12, 12, 3, 3)) / 7 for n in range(4)}
    return _stacked(CONVOLUTION, [2, 12, 6, 6], weights | {f"bias{n}": rng.normal(size=12) / 9 for n in range(4)})


def changed(proto, **changes):
    """A copy in which each of these weights went through its function."""
    copy = onnx.ModelProto.FromString(proto.SerializeToString())
    for name, change in changes.items():
        (tensor,) = (tensor for tensor in copy.graph.initializer if tensor.name == name)
        array = numpy_helper.to_array(tensor)
        tensor.CopyFrom(numpy_helper.from_array(np.asarray(change(array), array.dtype), name))
    return copy


def with_outlier(proto, factor):
    """The same function, with one channel of the input of '/2/up/MatMul' that much larger and its weights smaller."""
    scale = np.where(np.arange(32) == 5, factor, 1)
    return changed(proto, gain2=lambda gain: gain * scale, up2=lambda up: up / scale[:, None])


class _Calibration(quantization.CalibrationDataReader):
    def __init__(self, inputs):
        self.sets = iter([inputs])

    def get_next(self):
        return next(self.sets, None)


def quantized(proto, style, inputs, folder):
    source, result = folder / "float.onnx", folder / "int8.onnx"
    onnx.save(proto, source)
    options = {"weight_type": quantization.QuantType.QUInt8, "op_types_to_quantize": ["MatMul", "Conv", "Relu"]}
    logging.disable(logging.WARNING)
    try:
        if style == "dynamic":
            quantization.quantize_dynamic(source, result, **options)
        else:
            options |= {"quant_format": quantization.QuantFormat[style], "activation_type": options["weight_type"]}
            quantization.quantize_static(source, result, _Calibration(inputs), **options)
    finally:
        logging.disable(logging.NOTSET)
    return onnx.load(result)


def _session(proto, level, path=""):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = getattr(onnxruntime.GraphOptimizationLevel, level)
    options.optimized_model_filepath, options.log_severity_level = str(path), 4
    return onnxruntime.InferenceSession(proto.SerializeToString(), options)


def optimized(proto, folder):
    _session(proto, "ORT_ENABLE_ALL", folder / "optimized.onnx")
    return onnx.load(folder / "optimized.onnx")


def all_values(proto, inputs):
    """By name, from one run of the whole model."""
    copy = changed(proto)
    names = [name for node in copy.graph.node for name in node.output]
    del copy.graph.output[:]
    copy.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    return dict(zip(names, _session(copy, "ORT_DISABLE_ALL").run(None, inputs), strict=True))


def relative(want, got):
    return np.linalg.norm(got.astype("float64") - want) / np.linalg.norm(want)
