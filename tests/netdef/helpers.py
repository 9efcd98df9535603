import numpy as np
import onnx
import onnxruntime

import graphkit as gk
from graphkit.formats.netdef import format as netdef


def type_of(array, dims=None):
    return f"{array.dtype}[{','.join(map(str, dims or array.shape))}]"


def binary(text):
    return netdef.parse_text(text).message.SerializeToString()


def run(model, **inputs):
    """The outputs of the converted model, which must pass ONNX's checker."""
    proto = model.to_onnx()
    onnx.checker.check_model(proto, full_check=True)
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(proto.SerializeToString(), options)
    return session.run(None, {name: np.asarray(array) for name, array in inputs.items()})


def load_for(text, init_net=None, **inputs):
    return gk.load(text, init_net=init_net, inputs={name: type_of(array) for name, array in inputs.items()})


def evaluate(text, init_net=None, **inputs):
    return run(load_for(text, init_net, **inputs), **inputs)


def types(model):
    """The dtype and shape of the last write of each name."""
    return {row.name: (row.dtype, row.shape) for row in model.values().itertuples()}


def codes(model):
    return [finding.code for finding in model.diagnose()]
