"""onnxruntime, on any of its providers and at any level of optimisation."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from graphkit.errors import GraphkitError, LimitError
from graphkit.ir import Graph, GraphEdit, Node, Patch, ValueInfo, dtypes
from graphkit.messages import listed
from graphkit.runtime import kernels, providers
from graphkit.runtime.base import Feeds, Runtime
from graphkit.runtime.instrumenting import Instrumented, LoadedModel, read_structure, write_variant
from graphkit.runtime.kernels import CPU, LEVELS, plain_message

# The runtime's Python interface passes only NumPy's own types; these cross it as float32, which holds each exactly.
_NARROW = {f"tensor({dtypes.schema_name(name)})": name for name in dtypes.ALL if dtypes.to_numpy(name).isbuiltin != 1}
_WIDE_INPUT, _WIDE_OUTPUT = "{} as float32 input", "{} as float32 output"


def open_model(path: Path, optimize: bool, provider: str = CPU, level: str | None = None) -> LoadedModel:
    open_session = partial(kernels.open_session, optimize=optimize, provider=provider, level=level)
    session = open_session(str(path))
    remark = "" if provider == CPU else providers.left_to_the_cpu(session, provider)
    names = [port.name for port in session.get_outputs()]
    inputs, outputs = (
        {port.name: _NARROW[port.type] for port in ports if port.type in _NARROW}
        for ports in (session.get_inputs(), session.get_outputs())
    )
    if inputs or outputs:
        document = read_structure(path)
        session = open_session(str(write_variant(path, document, [_widen(document.graph, inputs, outputs)])))

    def run(feeds: Feeds) -> list[Any]:
        fed = {name: value for name, value in feeds.items() if name not in inputs}
        fed |= {_WIDE_INPUT.format(name): feeds[name].astype(np.float32) for name in inputs}
        results = zip(names, session.run(None, fed), strict=True)
        return [item.astype(dtypes.to_numpy(outputs[name])) if name in outputs else item for name, item in results]

    vars(run)["remarks"] = (remark,) if remark else ()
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


def _start(provider: str) -> None:
    try:
        kernels.session_on(provider, kernels.tiny_model(), kernels.session_options("none"))
    except Exception as error:  # A runtime's errors share no narrower base.
        said = "" if isinstance(error, LimitError) else f" ({plain_message(error)})"
        raise LimitError(
            f"{provider} is installed but does not start{said}: its device, driver or libraries may be missing. "
            f"This onnxruntime has {listed(providers.installed(), limit=20)}"
        ) from error


def _level(suffix: str) -> str:
    known = [
        level for level, name in LEVELS.items() if hasattr(kernels.onnxruntime_module().GraphOptimizationLevel, name)
    ]
    spellings = {"off": "none", "disable": "none", "disabled": "none"} | {LEVELS[one].lower(): one for one in known}
    if (level := spellings.get(suffix.lower(), suffix.lower())) not in known:
        raise GraphkitError(f"a level of optimisation is {listed(map(repr, known), 'or')}, not {suffix!r}")
    return level


def variant(suffix: str | None, provider: str = CPU) -> Runtime:
    providers.require(provider)
    level = None if suffix is None else _level(suffix)
    if provider == CPU and level is None:
        return RUNTIME
    name = (RUNTIME.name if provider == CPU else provider) + (f":{level}" if level else "")
    # The guard's nodes would count among those that a provider leaves to the CPU.
    load = Instrumented(partial(open_model, provider=provider, level=level), plain_message, provider == CPU)
    return Runtime(name, load, None if provider == CPU else partial(_start, provider), provider=provider, level=level)


RUNTIME = Runtime("onnxruntime", Instrumented(open_model, plain_message), provider=CPU, has_stand_ins=True)
