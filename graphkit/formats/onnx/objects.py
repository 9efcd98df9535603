"""ONNX models that are held in memory: protobuf messages, onnx_ir's objects and torch's ONNXProgram.

Neither onnx_ir nor torch is imported: whoever holds such an object has done so.
"""

import sys
from pathlib import Path
from typing import Any

import onnx
from google.protobuf.message import EncodeError

from graphkit.errors import LoadError
from graphkit.formats.onnx.binary import read_binary
from graphkit.formats.onnx.external import ExternalData
from graphkit.formats.onnx.reader import from_proto
from graphkit.formats.stores import SourceBytes
from graphkit.ir import Document

_IR_PACKAGES = ("onnx_ir", "onnxscript.ir")


def read_object(source: Any) -> Document | None:
    """Works on a copy: the caller may go on changing the object."""
    if isinstance(source, onnx.NodeProto | onnx.FunctionProto):
        raise _only_a_part(source)
    if isinstance(source, onnx.GraphProto):
        return _read_message(onnx.ModelProto(graph=source))
    if isinstance(source, onnx.ModelProto):
        return _read_message(source)
    for kind in type(source).__mro__:
        package = str(kind.__module__).removesuffix("._core")
        if kind.__name__ == "ONNXProgram" and package.startswith("torch."):
            return read_object(source.model if hasattr(source, "model") else source.model_proto)
        if package in _IR_PACKAGES and kind.__name__ in ("Function", "Node"):
            raise _only_a_part(source)
        if package in _IR_PACKAGES and kind.__name__ in ("Model", "Graph", "GraphView"):
            return _read_ir(source, sys.modules[f"{package}.serde"], kind.__name__ == "Model")
    return None


def _only_a_part(source: Any) -> LoadError:
    return LoadError(f"a {type(source).__name__} is only a part of a model; give the model or its graph")


def _read_ir(source: Any, serde: Any, is_model: bool) -> Document:
    graph = source.graph if is_model else source
    try:
        if is_model:
            proto = serde.serialize_model(source)
        else:
            opsets = [onnx.helper.make_opsetid(*entry) for entry in graph.opset_imports.items()]
            proto = onnx.ModelProto(graph=serde.serialize_graph(graph), opset_import=opsets)
            proto.ir_version = onnx.helper.find_min_ir_version_for(opsets, ignore_unknown=True) if opsets else 0
    except Exception as error:  # A tensor may be lazy or fake, and then raises what it likes.
        cause: BaseException = error
        while cause.__cause__:
            cause = cause.__cause__
        raise LoadError(f"onnx_ir cannot write this {type(source).__name__} as ONNX: {str(cause)[:300]}") from error
    # Tensors in external data know the folder that their model was loaded from.
    graphs = source.graphs() if hasattr(source, "graphs") else [graph]
    weights = (value.const_value for one in graphs for value in one.initializers.values())
    folder = next(filter(None, (getattr(tensor, "base_dir", None) for tensor in weights)), None)
    return _read_message(proto, Path(folder, "model.onnx") if folder else None)


def _read_message(proto: onnx.ModelProto, path: Path | None = None) -> Document:
    try:
        return read_binary(SourceBytes(proto.SerializeToString()), path)
    except (EncodeError, ValueError):  # Over 2 GB, which protobuf cannot serialise.
        copy, external = onnx.ModelProto(), ExternalData(path)
        copy.CopyFrom(proto)
        return from_proto(copy, lambda tensor: external.find(tensor) if tensor.data_location else None)
