"""onnxruntime on the CPU."""

import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from graphkit.ir import Graph, GraphEdit, Node, Patch, dtypes
from graphkit.runtime.base import Feeds, Runtime
from graphkit.runtime.instrumenting import Instrumented, LoadedModel, read_structure, write_variant
from graphkit.runtime.kernels import open_session

# The runtime's Python interface passes only NumPy's own types; these cross it as float32, which holds each exactly.
_NARROW = {f"tensor({dtypes.schema_name(name)})": name for name in dtypes.ALL if dtypes.to_numpy(name).isbuiltin != 1}
_PREAMBLE = re.compile(r"\[ONNXRuntimeError\] : \d+ : \w+ : |Load model from \S.*?\.onnx failed: ?")
_SOURCE_PLACE = re.compile(r"\S+\.(?:cc|cpp|h):\d+ (?:[^()\n]*::[^()\n]*\((?:[^()]|\([^()]*\))*\)(?: const)? ?)?")
_TEMPLATE_ARGUMENTS = re.compile(r"\[with .*?\] ")
_WIDE_INPUT, _WIDE_OUTPUT = "{} as float32 input", "{} as float32 output"


def plain_message(error: BaseException) -> str:
    """Without the runtime's status code, temporary path and C++ signatures."""
    text = error.object.decode(errors="replace") if isinstance(error, UnicodeDecodeError) else str(error)
    for noise in (_PREAMBLE, _SOURCE_PLACE, _TEMPLATE_ARGUMENTS):
        text = noise.sub("", text)
    return " ".join(text.split())[:2000] or type(error).__name__


def _open(path: Path, optimize: bool) -> LoadedModel:
    session = open_session(str(path), optimize)
    names = [port.name for port in session.get_outputs()]
    inputs, outputs = (
        {port.name: _NARROW[port.type] for port in ports if port.type in _NARROW}
        for ports in (session.get_inputs(), session.get_outputs())
    )
    if inputs or outputs:
        document = read_structure(path)
        session = open_session(str(write_variant(path, document, [_widen(document.graph, inputs, outputs)])), optimize)

    def run(feeds: Feeds) -> list[Any]:
        fed = {name: value for name, value in feeds.items() if name not in inputs}
        fed |= {_WIDE_INPUT.format(name): feeds[name].astype(np.float32) for name in inputs}
        results = zip(names, session.run(None, fed), strict=True)
        return [item.astype(dtypes.to_numpy(outputs[name])) if name in outputs else item for name, item in results]

    return run


def _widen(graph: Graph, inputs: Mapping[str, str], outputs: Mapping[str, str]) -> Patch:
    """Puts a float32 port and a Cast in the place of each of these ports, given with their dtypes."""
    edit = GraphEdit()
    for ports, narrow, wide, new in (
        (graph.inputs, inputs, _WIDE_INPUT, edit.inputs),
        (graph.outputs, outputs, _WIDE_OUTPUT, edit.outputs),
    ):
        for place, port in enumerate(ports):
            if port.name in narrow:
                new[place] = replace(port.with_dtype("float32"), name=wide.format(port.name))
    for name, dtype in inputs.items():
        edit.first.append(Node.of("Cast", [_WIDE_INPUT.format(name)], [name], to=dtypes.to_onnx(dtype)))
    for name in outputs:
        edit.last.append(Node.of("Cast", [name], [_WIDE_OUTPUT.format(name)], to=dtypes.to_onnx("float32")))
    return edit.on(graph)


RUNTIME = Runtime("onnxruntime", Instrumented(_open, plain_message))
