"""An ExportedProgram, fx.GraphModule or fx.Graph that the user holds. torch is never imported here."""

import sys
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from graphkit.errors import LimitError, LoadError, WeightsError
from graphkit.formats.export.nodes import FxGraph, ListArgument, to_program
from graphkit.formats.export.program import Argument, Call, Named, Program, Ref, Role, Target, target_of
from graphkit.formats.export.python_syntax import named
from graphkit.formats.export.stated_types import annotated_type, number_type, parse_size, tensor_type, tuple_type
from graphkit.formats.export.weights import with_weights
from graphkit.formats.stores import Slice, SourceBytes
from graphkit.ir import Namespace, Store, Tensor, ValueInfo, dtypes
from graphkit.ir.binding import as_array
from graphkit.limits import MAX_NESTING

# Up to this many bytes of weights are copied, the smallest first, so that nothing done to them later matters.
_EAGER_BYTES = 2**26
_SAMPLES = 64


def read_live(source: Any) -> Program | None:
    """None for any other object."""
    if _is(source, "ExportedProgram"):
        return _from_export(source)
    if _is(source, "GraphModule"):
        return _from_graph(source.graph, source)
    if _is(source, "Graph") and hasattr(source, "owning_module"):
        return _from_graph(source, source.owning_module)
    return None


def _is(value: Any, *names: str) -> bool:
    return any(cls.__name__ in names and cls.__module__.partition(".")[0] == "torch" for cls in type(value).__mro__)


def _from_graph(graph: Any, module: Any) -> Program:
    reader = _Reader(graph, module, 0)
    return _with_tensors(to_program(reader.read(), None, reader.classes), reader.held)


def _from_export(exported: Any) -> Program:
    if not hasattr(exported.graph_signature, "input_specs"):
        raise LoadError("an ExportedProgram of PyTorch 2.1 is not read as an object; pass str(program) or its module()")
    reader = _Reader(exported.graph, exported.graph_module, 0)
    graph, signature = reader.read(), exported.graph_signature
    specs = dict(zip(graph.inputs, signature.input_specs, strict=False))
    program = to_program(graph, {name: _role(spec) for name, spec in specs.items()}, reader.classes)
    program = replace(
        program,
        output_roles=tuple(map(_role, signature.output_specs)),
        constants={name: spec.arg.value for name, spec in specs.items() if hasattr(spec.arg, "value")},
        ranges={str(size): (_bound(at.lower), _bound(at.upper)) for size, at in exported.range_constraints.items()},
        guards=tuple(getattr(exported, "_guards_code", None) or ()),
    )
    return _with_tensors(program, {**reader.held, **getattr(exported, "constants", {}), **exported.state_dict})


def _role(spec: Any) -> Role:
    return Role(spec.kind.name.lower(), spec.target or "")


def _bound(number: Any) -> int | None:
    return int(str(number)) if str(number).lstrip("-").isdecimal() and abs(number) < 2**63 - 2 else None


def _with_tensors(program: Program, held: Mapping[str, Any]) -> Program:
    tensors: dict[str, Any] = {
        name: held.get(role.target) for name, role in program.input_roles.items() if role.is_weight
    }
    causes = {name: cause for name, tensor in tensors.items() if (cause := _why_unread(tensor))}
    stores: dict[Any, Store] = {}
    weights, copied = {}, 0
    for name in sorted((name for name in tensors if name not in causes), key=lambda name: tensors[name].numel()):
        tensor = tensors[name].detach()
        place = tensor.device, tensor.data_ptr(), tensor.dtype, tensor.shape, tensor.stride(), tensor.is_conj()
        if place not in stores:
            shared = _SharedTensor(tensor)
            copied += shared.size
            stores[place] = shared.copy() if copied <= _EAGER_BYTES else shared
        weights[name] = Tensor(name, _dtype(tensor), tuple(tensor.shape), store=stores[place])
    return with_weights(program, {name: weights[name] for name in tensors if name in weights}, causes)


def _why_unread(tensor: Any) -> str | None:
    if not _is(tensor, "Tensor"):
        return "do not come with the graph"
    if tensor.is_meta or _is(tensor, "FakeTensor"):
        return "are fake or meta tensors, without numbers"
    is_plain = type(tensor.data) is sys.modules["torch"].Tensor and str(tensor.layout) == "torch.strided"
    return None if is_plain and _dtype(tensor) in dtypes.ALL else "are sparse, or of a type that ONNX lacks"


def _dtype(tensor: Any) -> str:
    return str(tensor.dtype).removeprefix("torch.")


class _SharedTensor:
    """A weight that stays in PyTorch's memory: the numbers that it had, or a clear error."""

    def __init__(self, tensor: Any) -> None:
        self._tensor = tensor
        self.size: int = tensor.numel() * tensor.element_size()
        self._opened = self._state()

    def _state(self) -> tuple[int, int]:
        """torch counts writes in place, but not those through `.data` or in inference mode; a sample shows most."""
        tensor, count = self._tensor, self._tensor.numel()
        places = [(count - 1) * step // (_SAMPLES - 1) for step in range(_SAMPLES if count else 0)]
        rest = sys.modules["torch"].tensor(places, dtype=int, device="cpu")
        indices: list[Any] = []
        for size in reversed(tensor.shape):
            indices.insert(0, rest % max(size, 1))
            rest = rest // max(size, 1)
        return 0 if tensor.is_inference() else tensor._version, zlib.crc32(_bytes(tensor[tuple(indices)]))

    def problem(self) -> str | None:
        return None if self._state() == self._opened else "PyTorch has changed it since it was opened; load it again"

    def read(self) -> bytes:
        if problem := self.problem():
            raise WeightsError(problem)
        return _bytes(self._tensor)

    def copy(self) -> Slice:
        return Slice(SourceBytes(self.read()), 0, self.size)

    def __reduce__(self) -> Any:
        return Slice, (self.copy().source, 0, self.size)


def _bytes(tensor: Any) -> bytes:
    return as_array(tensor.resolve_conj().resolve_neg()).tobytes()


class _Reader:
    """`held` has the tensors that the graph takes from its module, and `classes` the modules that it calls, by path."""

    def __init__(self, graph: Any, module: Any, depth: int) -> None:
        if depth > MAX_NESTING:
            raise LimitError(f"subgraphs are nested more than {MAX_NESTING} deep")
        self._nodes, self._module, self._depth = list(graph.nodes), module, depth
        self._names = Namespace(node.name for node in self._nodes)
        self._graph = FxGraph()
        self.held: dict[str, Any] = {}
        self.classes: dict[str, str] = {}

    def read(self) -> FxGraph:
        graph = self._graph
        for node in self._nodes:
            name = node.name
            if node.op == "output":
                graph.result = _argument(node.args[0]) if node.args else None
                continue
            if node.op == "placeholder":
                name = graph.add(node.op, name, node.target)
            elif node.op == "get_attr":
                self._attribute(name, node.target, self._at(node.target))
            else:
                graph.calls.append(self._call(node))
            stated = (node.meta[key] for key in ("val", "example_value", "tensor_meta") if key in node.meta)
            graph.state(_type_of(name, next(stated, None)) or annotated_type(name, getattr(node.type, "__name__", "")))
        return graph

    def _at(self, path: str) -> Any:
        value = self._module
        for name in path.split("."):
            value = getattr(value, name, None)
        return value

    def _attribute(self, name: str, path: str, value: Any) -> Ref:
        self._graph.add("get_attr", name, path)
        if _is(value, "GraphModule"):
            self._graph.children[path] = _Reader(value.graph, value, self._depth + 1).read()
        elif _is(value, "Tensor"):
            self.held[path] = value
            self._graph.state(_type_of(name, value))
        return Ref(name)

    def _call(self, node: Any) -> Call:
        kwargs = {key: _argument(value) for key, value in node.kwargs.items()}
        if node.op == "call_function":
            target = _function(node.target)
        else:
            target = Target("method" if node.op == "call_method" else "module", "", node.target)
        if node.op == "call_module" and _is(module := self._at(node.target), "Module"):
            self.classes[node.target] = _class_name(type(module))
            kwargs = dict(self._state(node.target, module)) | kwargs
        modules = tuple(
            (str(path), _class_name(cls)) for path, cls in (node.meta.get("nn_module_stack") or {}).values()
        )
        args = tuple(map(_argument, node.args))
        return Call(node.name, target, args, kwargs, modules, node.meta.get("stack_trace") or "")

    def _state(self, path: str, module: Any) -> Iterator[tuple[str, Argument]]:
        """A called module's weights. Its settings too, if they say all that it does: it is torch's, with no hook."""
        own = {**module._parameters, **module._buffers}
        for key, tensor in {**own, **dict(module.named_parameters()), **dict(module.named_buffers())}.items():
            whole = f"{path}.{key}"
            yield key, None if tensor is None else self._attribute(self._names.fresh(whole), whole, tensor)
        is_altered = module._forward_hooks or module._forward_pre_hooks or "forward" in vars(module)
        if type(module).__module__.startswith("torch.nn.modules.") and not is_altered:
            settings = {key: _argument(value) for key, value in vars(module).items() if not key.startswith("_")}
            yield from settings.items()


def _class_name(cls: Any) -> str:
    return f"{cls.__module__}.{cls.__qualname__}" if isinstance(cls, type) else str(cls)


def _function(function: Any) -> Target:
    # A method such as torch.Tensor.view has no module.
    home = getattr(function, "__module__", None) or ("torch.Tensor" if hasattr(function, "__objclass__") else "")
    return target_of(f"{home}.{getattr(function, '__name__', type(function).__name__)}".lstrip("."))


def _argument(value: Any) -> Argument:
    if _is(value, "Node"):
        return Ref(value.name)
    if isinstance(value, list | tuple):
        return (ListArgument if isinstance(value, list) else tuple)(map(_argument, value))
    if isinstance(value, dict):
        return {str(key): _argument(item) for key, item in value.items()}
    if isinstance(value, slice):
        return slice(*map(_argument, (value.start, value.stop, value.step)))
    if isinstance(value, int | float | complex | str):
        return value.item() if hasattr(value, "item") else value  # NumPy's float64 is a float.
    if _is(value, "device"):
        return Named("device", str(value))
    if _is(value, "dtype", "layout", "memory_format", "OpOverload", "OpOverloadPacket"):
        return named(str(value) if str(value).startswith("torch.") else f"torch.ops.{value}")
    return value if value is None or value is ... else Named("opaque", type(value).__name__)


def _type_of(name: str, value: Any) -> ValueInfo | None:
    if _is(value, "Tensor", "TensorMetadata"):
        sizes = None if getattr(value, "is_nested", False) else (parse_size(str(size)) for size in value.shape)
        return tensor_type(name, _dtype(value), sizes)
    if _is(value, "SymInt"):
        return number_type(name, "int", parse_size(str(value)))
    if _is(value, "SymFloat", "SymBool"):
        return number_type(name, "float" if _is(value, "SymFloat") else "bool")
    if isinstance(value, list | tuple):
        return tuple_type(name, (_type_of(name, member) for member in value))
    return None
