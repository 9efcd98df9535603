"""What the installed onnxruntime supports on the CPU, asked of its own registry; and how its sessions are opened."""

import os
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any

import onnx

from graphkit.errors import LimitError
from graphkit.ops.schema import Signature, type_name
from graphkit.runtime.kernel_table import Row, cpu_kernels

CPU = "CPUExecutionProvider"
LEVELS = {
    "none": "ORT_DISABLE_ALL",
    "basic": "ORT_ENABLE_BASIC",
    "extended": "ORT_ENABLE_EXTENDED",
    "layout": "ORT_ENABLE_LAYOUT",
    "all": "ORT_ENABLE_ALL",
}
_OPEN_ENDED = 2**31 - 1
_IDENTITY = "g (float[1] x) => (float[1] y) { y = Identity (x) }"
# The registry lists these types, but the kernels answer "does not support double yet" when they are run.
_ONLY_REGISTERED = {("", "GRU"): {"tensor(double)"}, ("", "LSTM"): {"tensor(double)"}}
_PREAMBLE = re.compile(r"\[ONNXRuntimeError\] : \d+ : \w+ : |Load model from \S.*?\.onnx failed: ?")
_SOURCE_PLACE = re.compile(r"\S+\.(?:cc|cpp|h):\d+ (?:[^()\n]*::[^()\n]*\((?:[^()]|\([^()]*\))*\)(?: const)? ?)?")
_TEMPLATE_ARGUMENTS = re.compile(r"\[with .*?\] ")


@dataclass(frozen=True, slots=True)
class Kernel:
    """`types` maps a type variable, or an operand's name, to types as schemas spell them: "tensor(float)"."""

    first: int
    last: int
    types: Mapping[str, frozenset[str]]

    def serves(self, since_version: int) -> bool:
        """An open-ended kernel serves only the definition that it was written for."""
        return self.first == since_version or self.first < since_version <= self.last < _OPEN_ENDED


def onnxruntime_module() -> Any:
    # Its official builds upload usage data unless this is set before they start; opening a model reaches no network.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    return onnxruntime


def open_session(
    model: str | bytes,
    optimize: bool = False,
    *,
    threads: int | None = None,
    arena: bool = True,
    provider: str = CPU,
    level: str | None = None,
) -> Any:
    """Of a file, or of the bytes of a small model. A user's model is opened only in the worker process.

    With 0 `threads` the runtime chooses; by default it does for a file, and a small model gets one.
    A `level` overrules `optimize`.
    """
    options = session_options(level or ("all" if optimize else "none"))
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.intra_op_num_threads = int(isinstance(model, bytes)) if threads is None else threads
    options.enable_cpu_mem_arena = arena
    return session_on(provider, model, options)


def session_options(level: str) -> Any:
    onnxruntime = onnxruntime_module()
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    options.graph_optimization_level = getattr(onnxruntime.GraphOptimizationLevel, LEVELS[level])
    return options


def session_on(provider: str, model: str | bytes, options: Any) -> Any:
    """By itself the runtime goes on with the CPU if a provider fails to start, to load a model or to run it."""
    if provider != CPU:
        options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
    session = onnxruntime_module().InferenceSession(model, options, providers=[provider], enable_fallback=False)
    session.disable_fallback()
    if provider not in session.get_providers():
        raise LimitError(f"{provider} did not start, and onnxruntime would have run the model on the CPU")
    return session


def tiny_model() -> bytes:
    """For seeing whether a provider starts."""
    return onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 13]> {_IDENTITY}').SerializeToString()


def plain_message(error: BaseException) -> str:
    """Without the runtime's status code, temporary path and C++ signatures."""
    text = error.object.decode(errors="replace") if isinstance(error, UnicodeDecodeError) else str(error)
    for noise in (_PREAMBLE, _SOURCE_PLACE, _TEMPLATE_ARGUMENTS):
        text = noise.sub("", text)
    return " ".join(text.split())[:2000] or type(error).__name__


def refuses(graph: str, *, ir_version: int, opset: int, optimize: bool = False) -> bool:
    """Whether the runtime fails to load a graph of our own, written in ONNX's text syntax."""
    model = onnx.parser.parse_model(f'<ir_version: {ir_version}, opset_import: ["": {opset}]> {graph}')
    try:
        open_session(model.SerializeToString(), optimize)
    except (_registry().Fail, _registry().InvalidArgument):
        return True
    return False


def refusals() -> tuple[type[Exception], ...]:
    """What the runtime raises for a model that it cannot load or run; they share no base."""
    names = "Fail", "InvalidArgument", "InvalidGraph", "NotImplemented", "RuntimeException"
    return RuntimeError, *(getattr(_registry(), name) for name in names)


def _registry() -> Any:
    return onnxruntime_module().capi.onnxruntime_pybind11_state


@cache
def all_schemas() -> dict[tuple[str, str], list[Any]]:
    """The runtime's definitions by domain and operator, newest first: ONNX's, contrib ones and retired ones."""
    schemas = defaultdict(list)
    for schema in sorted(_registry().get_all_operator_schema(), key=lambda schema: -schema.since_version):
        schemas[schema.domain, schema.name].append(schema)
    return dict(schemas)


@cache
def _kernel_definitions() -> dict[tuple[str, str], list[Row]]:
    definitions = defaultdict(list)
    for row in cpu_kernels(onnxruntime_module()):
        definitions[row[:2]].append(row)
    return dict(definitions)


def runtime_schemas(domain: str, op: str) -> list[Any]:
    return all_schemas().get((domain, op), [])


def runtime_schema(domain: str, op: str, opset: int) -> Any | None:
    """The definition in force at `opset`, which may be `deprecated`."""
    return next((schema for schema in runtime_schemas(domain, op) if schema.since_version <= opset), None)


def kernels(domain: str, op: str, opset: int) -> list[Kernel]:
    """The kernels for the operator as `opset` defines it. With none, the runtime may still expand its function."""
    schema = runtime_schema(domain, op, opset)
    if schema is None or schema.deprecated:
        return []
    return [kernel for kernel in all_kernels(domain, op) if kernel.serves(schema.since_version)]


def has_exact_kernel(
    defined: Signature, opset: int, given: Sequence[str | None], results: Sequence[str | None]
) -> bool:
    """Whether a kernel takes and gives these types as they are. None is a type that is unknown or left out."""
    bound: dict[str, str] = {}
    for formal_at, side in ((defined.input, given), (defined.output, results)):
        for position, name in enumerate(side):
            if name is not None and (formal := formal_at(position)):
                bound.setdefault(formal.variable, name)
                bound.setdefault(formal.name, name)
    return any(
        all(bound[key] in map(type_name, types) for key, types in kernel.types.items() if key in bound)
        for kernel in kernels(defined.domain, defined.op, opset)
    )


@lru_cache(maxsize=4096)
def all_kernels(domain: str, op: str) -> tuple[Kernel, ...]:
    """The operator's kernels at every opset."""
    found, refused = [], _ONLY_REGISTERED.get((domain, op), set())
    for _, _, first, last, constraints in _kernel_definitions().get((domain, op), ()):
        types = {name: frozenset(listed) - refused for name, listed in constraints.items()}
        found.append(Kernel(first, last, types))
    return tuple(found)


@lru_cache(maxsize=4096)
def max_opset(domain: str = "") -> int | None:
    """The newest opset that the runtime accepts, or None for a domain that it does not know."""
    newest = (versions[0].since_version for (own, _), versions in all_schemas().items() if own == domain)
    return max(newest, default=None)


@cache
def max_ir_version() -> int:
    """The runtime does not list this, so it is handed a model of one Identity with ever lower IR versions.

    It may be years newer than the installed onnx, but no release has brought more IR versions than opsets.
    """
    oldest = onnx.helper.find_min_ir_version_for([onnx.helper.make_opsetid("", 13)])
    ahead = max((max_opset() or 0) - onnx.defs.onnx_opset_version(), 0)
    newer = range(onnx.IR_VERSION + ahead + 1, oldest, -1)
    return next((version for version in newer if not refuses(_IDENTITY, ir_version=version, opset=13)), oldest)
