"""onnxruntime on the CPU."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from graphkit.ir import Graph, GraphEdit, Node, Patch, ValueInfo, dtypes
from graphkit.runtime.base import Feeds, Runtime
from graphkit.runtime.instrumenting import Instrumented, LoadedModel, read_structure, write_variant
from graphkit.runtime.kernels import open_session, plain_message

# The runtime's Python interface passes only NumPy's own types; these cross it as float32, which holds each exactly.
_NARROW = {f"tensor({dtypes.schema_name(name)})": name for name in dtypes.ALL if dtypes.to_numpy(name).isbuiltin != 1}
_WIDE_INPUT, _WIDE_OUTPUT = "{} as float32 input", "{} as float32 output"


def open_model(path: Path, optimize: bool) -> LoadedModel:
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

    def widened(ports: Sequence[ValueInfo], narrow: Mapping[str, str], wide: str) -> dict[int, ValueInfo | None]:
        chosen = ((place, port) for place, port in enumerate(ports) if port.name in narrow)
        return {place: replace(port.with_dtype("float32"), name=wide.format(port.name)) for place, port in chosen}

    return GraphEdit(
        inputs=widened(graph.inputs, inputs, _WIDE_INPUT),
        outputs=widened(graph.outputs, outputs, _WIDE_OUTPUT),
        first=[Node.of("Cast", [_WIDE_INPUT.format(name)], [name], to=dtypes.to_onnx(inputs[name])) for name in inputs],
        last=[Node.of("Cast", [name], [_WIDE_OUTPUT.format(name)], to=dtypes.to_onnx("float32")) for name in outputs],
    ).on(graph)


RUNTIME = Runtime("onnxruntime", Instrumented(open_model, plain_message))
