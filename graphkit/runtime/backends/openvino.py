"""OpenVINO, in float32, with no telemetry and no cache files."""

import os
import re
import sys
from collections.abc import Iterator
from functools import cache, partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from graphkit.errors import GraphkitError, LimitError
from graphkit.ir import dtypes
from graphkit.messages import listed
from graphkit.runtime.base import Feeds, LayerTime, Runtime
from graphkit.runtime.instrumenting import Instrumented

_TELEMETRY = "openvino_telemetry"
_NOISE = re.compile(
    r"Exception from \S+:\d+:|Check '.*?' failed at \S+:\d+:|FrontEnd API failed with \w+:"
    r"|Summary:|(?<!\S)-- "
    r"|To facilitate the conversion of unsupported.*|Model wasn't fully converted\.( Failed operations detailed log:)?",
    re.DOTALL,
)
# NumPy has none of these, so OpenVINO shows their bits as another type.
_FOREIGN = {"bf16": "bfloat16", "f8e4m3": "float8_e4m3fn", "f8e5m2": "float8_e5m2"}
_INT32 = np.iinfo(np.int32)


def require() -> None:
    if find_spec("openvino") is None:
        raise GraphkitError(
            "OpenVINO is not installed; `pip install openvino` adds it, as does graphkit-onnx[openvino]"
        )


def openvino_module() -> Any:
    """Importing it reports to its makers, and writes an identifier into the home folder, unless that is prevented.

    Only recent releases heed the variable. All take a stub in the place of a telemetry package that does not import.
    """
    os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"
    before = sys.modules.get(_TELEMETRY)
    sys.modules[_TELEMETRY] = None  # type: ignore[assignment]
    try:
        import openvino
    finally:
        del sys.modules[_TELEMETRY]
        sys.modules.update({_TELEMETRY: before} if before else {})
    return openvino


@cache
def _core() -> Any:
    return openvino_module().Core()


def _start(device: str) -> None:
    try:
        core = _core()
    except (ImportError, OSError, RuntimeError) as error:
        raise LimitError(f"OpenVINO is installed, but does not start: {plain_message(error)}") from error
    found = core.available_devices
    if not any(device in (own, own.partition(".")[0], f"{own}.0") for own in found):
        raise LimitError(f"OpenVINO has no device {device!r} on this machine; it has {listed(found) or 'none'}")


class _Session:
    def __init__(self, path: Path, optimize: bool = True, *, device: str, counts: bool = False) -> None:
        """OpenVINO always optimises."""
        core, graph = _core(), onnx.load(path, load_external_data=False).graph
        model = core.read_model(str(path))
        if len(model.outputs) != len(graph.output):
            raise GraphkitError(f"it gives {len(model.outputs)} outputs, and the model has {len(graph.output)}")
        self._stored = {tensor.name for tensor in graph.initializer}
        self._inputs = _input_names(model, [port.name for port in graph.input if port.name not in self._stored])
        # By default it takes bfloat16 on the CPUs that have it, and float16 on others. An NPU has no float32.
        config: dict[str, Any] = {} if device.startswith("NPU") else {"INFERENCE_PRECISION_HINT": "f32"}
        if device == "CPU" and len(graph.node) == 1:  # Hundreds of these are open at once, and a stream has threads.
            config["NUM_STREAMS"] = 0
        self._compiled = core.compile_model(model, device, {**config, "PERF_COUNT": counts})
        self._request = self._compiled.create_infer_request()
        self._fixed_remarks = tuple(_narrowed_types(model, device))
        self.remarks = self._fixed_remarks

    def __call__(self, feeds: Feeds) -> list[Any]:
        if fed := [repr(name) for name in feeds if name in self._stored]:
            raise GraphkitError(f"it takes an input with a default for a constant, so {listed(fed)} cannot be fed")
        if missing := [repr(name) for name in self._inputs if name not in feeds]:
            raise GraphkitError(f"it was given no input {listed(missing)}")
        for place, name in enumerate(self._inputs):
            self._request.set_input_tensor(place, _to_tensor(feeds[name], self._compiled.input(place), name))
        self._request.infer()
        large = listed(repr(name) for name in self._inputs if _is_past_int32(feeds[name]))
        narrowed = [f"OpenVINO computes 64-bit integers in 32 bits, and {large} holds larger numbers"] if large else []
        self.remarks = (*self._fixed_remarks, *narrowed)
        return [_from_tensor(tensor) for tensor in self._request.output_tensors]

    def layer_times(self) -> list[LayerTime]:
        """OpenVINO's counters hold the mean of all runs so far."""
        layers = {op.get_friendly_name(): op.get_rt_info() for op in self._compiled.get_runtime_model().get_ops()}

        def sources(name: str) -> str:
            info = layers.get(name, {})
            return f"{name},{info['originalLayersNames'].astype(str)}" if "originalLayersNames" in info else name

        counters = (one for one in self._request.profiling_info if one.status == one.Status.EXECUTED)
        return [LayerTime(one.node_type, sources(one.node_name), one.real_time.total_seconds()) for one in counters]


def _input_names(model: Any, declared: list[str]) -> list[str]:
    """OpenVINO drops an input that nothing reads, and may name one after the output that only hands it on."""
    if len(model.inputs) == len(declared):
        return declared
    known = [{*port.get_names(), port.get_node().get_friendly_name()} for port in model.inputs]
    names = [next((name for name in declared if name in own), None) for own in known]
    if None in names:
        raise GraphkitError("it renames the inputs, and drops some, so that they cannot be told apart")
    return [name for name in names if name is not None]


def _narrowed_types(model: Any, device: str) -> Iterator[str]:
    types = {port.get_element_type().get_type_name() for op in model.get_ops() for port in op.outputs()}
    if "f64" in types:
        yield "OpenVINO computes float64 in float32"
    if device.startswith("NPU"):
        yield "an NPU computes float32 in float16"


def _is_past_int32(array: np.ndarray) -> bool:
    is_wide = array.dtype.kind in "iu" and array.itemsize == 8 and array.size > 0
    return is_wide and (int(array.min()) < _INT32.min or int(array.max()) > _INT32.max)


def _to_tensor(array: Any, port: Any, name: str) -> Any:
    openvino, kind = openvino_module(), port.get_element_type()
    if not isinstance(array, np.ndarray):
        raise GraphkitError(f"it takes only tensors as inputs, and {name!r} is none")
    if array.dtype.kind in "OUS":
        return openvino.Tensor(array.astype(str))
    if kind.bitwidth < 8 and kind.get_type_name() != "boolean":
        raise LimitError(f"graphkit cannot hand {array.dtype.name} to OpenVINO, as {name!r} is")
    tensor = openvino.Tensor(kind, list(array.shape))
    own = dtypes.to_numpy(_FOREIGN[kind.get_type_name()]) if kind.get_type_name() in _FOREIGN else tensor.data.dtype
    if array.dtype != own:
        raise GraphkitError(f"it takes {name!r} as {own.name}, not as {array.dtype.name}")
    tensor.data.view(own)[...] = array
    return tensor


def _from_tensor(tensor: Any) -> np.ndarray:
    kind = tensor.element_type.get_type_name()
    if kind == "string":
        return np.asarray(tensor.str_data).astype(object).reshape(tuple(tensor.shape))
    if tensor.element_type.bitwidth < 8:
        raise LimitError(f"graphkit cannot read a result of type {kind} from OpenVINO")
    array = np.array(tensor.data)
    return array.view(dtypes.to_numpy(_FOREIGN[kind])) if kind in _FOREIGN else array


def plain_message(error: Exception) -> str:
    """Without the places in its C++ source."""
    return " ".join(_NOISE.sub("", str(error)).split())[:2000] or type(error).__name__


def variant(suffix: str) -> Runtime:
    device = suffix.upper()
    load = Instrumented(partial(_Session, device=device), plain_message, guards_loops=False)
    counted = Instrumented(partial(_Session, device=device, counts=True), plain_message, guards_loops=False)
    name = "openvino" if device == "CPU" else f"openvino:{device}"
    return Runtime(name, load, start=partial(_start, device), open_counted=counted.opened)


RUNTIME = variant("CPU")
