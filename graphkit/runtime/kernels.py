"""What the installed onnxruntime supports on the CPU, asked of its own registry; and how its sessions are opened."""

import os
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any

import onnx

_OPEN_ENDED = 2**31 - 1
_IDENTITY = "g (float[1] x) => (float[1] y) { y = Identity (x) }"
# The registry lists these types, but the kernels answer "does not support double yet" when they are run.
_ONLY_REGISTERED = {("", "GRU"): {"tensor(double)"}, ("", "LSTM"): {"tensor(double)"}}


@dataclass(frozen=True, slots=True)
class Kernel:
    """`types` maps a type variable, or an operand's name, to types as schemas spell them: "tensor(float)"."""

    first: int
    last: int
    types: Mapping[str, frozenset[str]]

    def serves(self, since_version: int) -> bool:
        """An open-ended kernel serves only the definition that it was written for."""
        return self.first == since_version or self.first < since_version <= self.last < _OPEN_ENDED


def _runtime() -> Any:
    # Its official builds upload usage data unless this is set before they start; opening a model reaches no network.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    return onnxruntime


def open_session(model: str | bytes, optimize: bool = False) -> Any:
    """Of a file, or of the bytes of a small model. A user's model is opened only in the worker process."""
    onnxruntime = _runtime()
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    if not optimize:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    if isinstance(model, bytes):
        options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"], enable_fallback=False)


def refuses(text: str, optimize: bool = False) -> bool:
    """Whether the runtime fails to load a model of our own, written in ONNX's text syntax."""
    try:
        open_session(onnx.parser.parse_model(text).SerializeToString(), optimize)
    except (_registry().Fail, _registry().InvalidArgument):
        return True
    return False


def _registry() -> Any:
    return _runtime().capi.onnxruntime_pybind11_state


@cache
def _schemas() -> dict[str, dict[str, list[Any]]]:
    """Domain, then operator, then its definitions, newest first."""
    schemas: dict[str, dict[str, list[Any]]] = {}
    for schema in sorted(_registry().get_all_operator_schema(), key=lambda schema: -schema.since_version):
        schemas.setdefault(schema.domain, {}).setdefault(schema.name, []).append(schema)
    return schemas


@cache
def _kernel_definitions() -> dict[tuple[str, str], list[Any]]:
    definitions = defaultdict(list)
    for definition in _registry().get_all_opkernel_def():
        if definition.provider == "CPUExecutionProvider":
            definitions[definition.domain, definition.op_name].append(definition)
    return dict(definitions)


def domains() -> frozenset[str]:
    """The domains that the runtime has operators in; "" is ONNX's default."""
    return frozenset(_schemas())


def operators(domain: str = "") -> frozenset[str]:
    return frozenset(_schemas().get(domain, ()))


def runtime_schemas(domain: str, op: str) -> list[Any]:
    """The runtime's own definitions of an operator, newest first: ONNX's, contrib ones and retired ones."""
    return _schemas().get(domain, {}).get(op, [])


def runtime_schema(domain: str, op: str, opset: int) -> Any | None:
    """The definition in force at `opset`, which may be `deprecated`."""
    return next((schema for schema in runtime_schemas(domain, op) if schema.since_version <= opset), None)


def kernels(domain: str, op: str, opset: int) -> list[Kernel]:
    """The kernels for the operator as `opset` defines it. With none, the runtime may still expand its function."""
    schema = runtime_schema(domain, op, opset)
    if schema is None or schema.deprecated:
        return []
    return [kernel for kernel in all_kernels(domain, op) if kernel.serves(schema.since_version)]


def all_kernels(domain: str, op: str) -> tuple[Kernel, ...]:
    """The operator's kernels at every opset."""
    return _read_kernels(domain, op) if (domain, op) in _kernel_definitions() else ()


@cache
def _read_kernels(domain: str, op: str) -> tuple[Kernel, ...]:
    found, refused = [], _ONLY_REGISTERED.get((domain, op), set())
    for definition in _kernel_definitions()[domain, op]:
        first, last = definition.version_range
        types = {name: frozenset(listed) - refused for name, listed in definition.type_constraints.items()}
        found.append(Kernel(first, last, types))
    return tuple(found)


def max_opset(domain: str = "") -> int | None:
    """The newest opset that the runtime accepts, or None for a domain that it does not know."""
    return _max_opsets().get(domain)


@cache
def _max_opsets() -> dict[str, int]:
    return {
        domain: max(versions[0].since_version for versions in by_name.values())
        for domain, by_name in _schemas().items()
    }


@cache
def max_ir_version() -> int:
    """The runtime does not list this, so it is handed a model of one Identity with ever lower IR versions."""
    version = onnx.helper.find_min_ir_version_for([onnx.helper.make_opsetid("", 13)])
    for newer in range(onnx.IR_VERSION + 1, version, -1):
        if not refuses(f'<ir_version: {newer}, opset_import: ["": 13]> {_IDENTITY}'):
            return newer
    return version
