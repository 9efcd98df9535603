"""Running a model in onnxruntime. Imported only in the separate process."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime

from graphkit.ir import dtypes
from graphkit.limits import MAX_VERIFY_LOOP_TRIPS
from graphkit.runtime.base import Failure, Feeds, Probe, Run

# The runtime's Python interface passes only NumPy's own types; these cross it as float32, which holds each exactly.
_NARROW = {f"tensor({dtypes.schema_name(name)})": name for name in dtypes.ALL if dtypes.to_numpy(name).isbuiltin != 1}
_TRIP_GUARD = "graphkit trip guard"
_PREAMBLE = re.compile(r"\[ONNXRuntimeError\] : \d+ : \w+ : |Load model from \S.*?\.onnx failed: ?")
_SOURCE_PLACE = re.compile(r"\S+\.(?:cc|cpp|h):\d+ (?:[^()\n]*::[^()\n]*\((?:[^()]|\([^()]*\))*\)(?: const)? ?)?")
_TEMPLATE_ARGUMENTS = re.compile(r"\[with .*?\] ")


def open_session(model: str | bytes, optimize: bool = False) -> Any:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    if not optimize:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    if isinstance(model, bytes):
        options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"], enable_fallback=False)


def plain_message(error: BaseException) -> str:
    """Without the runtime's status code, temporary path and C++ signatures."""
    text = error.object.decode(errors="replace") if isinstance(error, UnicodeDecodeError) else str(error)
    for noise in (_PREAMBLE, _SOURCE_PLACE, _TEMPLATE_ARGUMENTS):
        text = noise.sub("", text)
    return " ".join(text.split())[:2000] or type(error).__name__


def run_in_onnxruntime(
    path: str, trials: Sequence[Feeds], probes: Sequence[Probe], optimize: bool
) -> list[Run | Failure]:
    """Probes are values of the main graph."""
    try:
        model = _Model(Path(path), probes, optimize)
    except Exception as error:  # The runtime's errors share no narrower base.
        return [Failure("load", plain_message(error))] * len(trials)
    results: list[Run | Failure] = []
    for feeds in trials:
        try:
            results.append(model.run(feeds))
        except Exception as error:
            message = plain_message(error)
            if _TRIP_GUARD in message:
                failure = Failure("limit", f"a Loop makes more than {MAX_VERIFY_LOOP_TRIPS:,} trips")
                return results + [failure] * (len(trials) - len(results))
            results.append(Failure("run", message))
    return results


class _Model:
    def __init__(self, path: Path, probes: Sequence[Probe], optimize: bool) -> None:
        self._path, self._optimize = path, optimize
        proto = onnx.load(path, load_external_data=False)
        self._outputs = [port.name for port in proto.graph.output]
        self._probes = {(row, position): proto.graph.node[row].output[position] for row, position in probes}
        extra = set(self._probes.values()).difference(self._outputs)
        proto.graph.output.extend(onnx.ValueInfoProto(name=name) for name in sorted(extra))
        is_edited = _guard_loops(proto) or extra
        self._session = self._open(proto) if is_edited else open_session(str(path), optimize)
        self._narrow_inputs, self._narrow_outputs = (
            {port.name: _NARROW[port.type] for port in ports if port.type in _NARROW}
            for ports in (self._session.get_inputs(), self._session.get_outputs())
        )
        if self._narrow_inputs or self._narrow_outputs:
            self._widen_ports(proto.graph)
            self._session = self._open(proto)

    def _open(self, proto: onnx.ModelProto) -> Any:
        """From a file beside the original, where its external data is found."""
        variant = self._path.with_name("variant.onnx")
        variant.write_bytes(proto.SerializeToString())
        return open_session(str(variant), self._optimize)

    def _widen_ports(self, graph: onnx.GraphProto) -> None:
        for ports, is_input in ((graph.input, True), (graph.output, False)):
            for port in ports:
                if port.name in (self._narrow_inputs if is_input else self._narrow_outputs):
                    port.name = _widened(port.name, is_input)
                    port.type.tensor_type.elem_type = onnx.TensorProto.FLOAT
        for name, dtype in self._narrow_inputs.items():
            graph.node.insert(
                0, onnx.helper.make_node("Cast", [_widened(name, True)], [name], to=dtypes.to_onnx(dtype))
            )
        for name in self._narrow_outputs:
            graph.node.append(onnx.helper.make_node("Cast", [name], [_widened(name, False)], to=onnx.TensorProto.FLOAT))

    def run(self, feeds: Feeds) -> Run:
        fed = {name: value for name, value in feeds.items() if name not in self._narrow_inputs}
        fed |= {_widened(name, True): feeds[name].astype(np.float32) for name in self._narrow_inputs}
        names = [port.name for port in self._session.get_outputs()]
        found = dict(zip(names, self._session.run(None, fed), strict=True))
        for name, dtype in self._narrow_outputs.items():
            found[name] = found[_widened(name, False)].astype(dtypes.to_numpy(dtype))
        return Run([found[name] for name in self._outputs], {key: [found[name]] for key, name in self._probes.items()})


def _guard_loops(proto: onnx.ModelProto) -> bool:
    """Makes each Loop's body fail on the first trip past the limit, which the runtime has no option for."""
    if not any(entry.domain in ("", "ai.onnx") and entry.version >= 9 for entry in proto.opset_import):
        return False
    guards, pending = 0, [proto.graph.node, *(function.node for function in proto.functions)]
    while pending:
        for node in pending.pop():
            for body in (attribute.g for attribute in node.attribute if attribute.HasField("g")):
                pending.append(body.node)
                if node.op_type == "Loop" and body.input:
                    guards += 1
                    body.node.extend(_guard(body.input[0].name, f"{_TRIP_GUARD} {guards}"))
    return guards > 0


def _guard(trip: str, name: str) -> list[onnx.NodeProto]:
    """Indexes a tensor of one element with trip // limit."""
    limit, index = f"{name} limit", f"{name} index"
    value = onnx.numpy_helper.from_array(np.array([MAX_VERIFY_LOOP_TRIPS], np.int64))
    return [
        onnx.helper.make_node("Constant", [], [limit], value=value),
        onnx.helper.make_node("Div", [trip, limit], [index]),
        onnx.helper.make_node("Gather", [limit, index], [name], name),
    ]


def _widened(name: str, is_input: bool) -> str:
    return f"{name} as float32 {'input' if is_input else 'output'}"
