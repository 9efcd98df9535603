"""The JSON of an ExportedProgram, in each schema since PyTorch 2.1, as a Program without weights."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, TypeVar

from graphkit.errors import LimitError, LoadError
from graphkit.formats.export.program import GETITEM, Argument, Body, Call, Named, Program, Ref, Role, Target, target_of
from graphkit.formats.export.stated_types import number_type, parse_size, tensor_type, tuple_type
from graphkit.ir import Dim, Namespace, Remark, ValueInfo
from graphkit.limits import MAX_NESTING

T = TypeVar("T")

_KNOWN_SCHEMA = 8
_POSITIONAL = 1
_DTYPES = dict(enumerate(("uint8", "int8", "int16", "int32", "int64", "float16", "float32", "float64"), 1))
_DTYPES |= dict(enumerate(("complex32", "complex64", "complex128", "bool", "bfloat16"), 9))
_DTYPES |= dict(enumerate(("uint16", "float8_e4m3fn", "float8_e5m2", "float8_e4m3fnuz", "float8_e5m2fnuz"), 28))
_DTYPES |= dict(enumerate(("float8_e8m0fnu", "uint32", "uint64"), 33))
_LAYOUTS = ("sparse_coo", "sparse_csr", "sparse_csc", "sparse_bsr", "sparse_bsc", "_mkldnn", "strided")
_MEMORY_FORMATS = ("contiguous_format", "channels_last", "channels_last_3d", "preserve_format")
_ENUMS: dict[str, tuple[Any, dict[int, str]]] = {
    "as_scalar_type": ("dtype", _DTYPES),
    "as_layout": ("layout", dict(enumerate(_LAYOUTS, 1))),
    "as_memory_format": ("memory_format", dict(enumerate(_MEMORY_FORMATS, 1))),
}
_PLAIN = {"as_int": int, "as_bool": bool, "as_string": str}
_UNIONS = ("as_sym_int", "as_sym_bool", "as_sym_float", "as_optional_tensor")
_ITEMS = {f"{kind}s": kind for kind in (*_PLAIN, *_UNIONS, "as_float", "as_tensor")}
_ITEMS |= {"as_nested_tensors": "as_tensors", "as_int_lists": "as_ints", "as_float_lists": "as_floats"}
_NON_FINITE = ("Infinity", "-Infinity", "NaN")
_ROLE_NAMES = {"tensor_constant": "constant_tensor", "constant_input": "user_input"}
# "key,path,class", or "key:(path,class)" in PyTorch 2.1. Commas in brackets belong to the path.
_COMMA_OR_BRACKET = re.compile(r"[,()\[\]]")
_OLD_MODULE = re.compile(r"[^:,]*:\((.*),([^,]*)\)")


def checked(value: Any, kind: type[T], what: str) -> T:
    if type(value) is not kind:
        raise LoadError(f"its JSON does not follow torch.export's schema: {what!r} is missing or of the wrong type")
    if isinstance(value, str) and not value.isascii():
        value = value.encode("utf-8", "replace").decode()
    return value  # type: ignore[no-any-return]


def entry(record: Any, key: str, kind: type[T], default: T | None = None) -> T:
    value = record.get(key) if isinstance(record, dict) else None
    return default if value is None and default is not None else checked(value, kind, key)


def _chosen(union: Any) -> tuple[str, Any]:
    """A union's one field. PyTorch 2.1 lists the others as null, and 2.2 writes a tag."""
    if "$type" in checked(union, dict, "union"):
        return entry(union, "$type", str), union.get("$value")
    return next(((kind, value) for kind, value in union.items() if value is not None), ("as_none", None))


def size_of(stated: Any) -> Dim:
    kind, value = _chosen(stated) if isinstance(stated, dict) else ("as_int", stated)
    if kind == "as_expr":
        return parse_size(entry(value, "expr_str", str))
    return value if abs(checked(value, int, "size")) < 2**63 else None


def tensor_type_of(name: str, meta: Any) -> ValueInfo:
    meta = entry(meta, "meta", dict, meta)  # PyTorch 2.1 nests it.
    return tensor_type(name, _DTYPES.get(entry(meta, "dtype", int)), map(size_of, entry(meta, "sizes", list)))


def read_program(root: Any) -> Program:
    module = entry(root, "graph_module", dict)
    graph, signature = entry(module, "graph", dict), entry(module, "signature", dict)
    specs = [_chosen(spec) for spec in entry(signature, "input_specs", list, [])]
    stated_names = {i: entry(spec, "name", str) for i, (kind, spec) in enumerate(specs) if kind == "constant_input"}
    reader = _BodyReader(graph, 0)
    body = reader.read("graph", stated_names)
    input_roles = dict(zip(body.inputs, (_role(*spec) for spec in specs), strict=False))
    output_roles = tuple(_role(*_chosen(spec)) for spec in entry(signature, "output_specs", list, []))
    if "input_specs" not in signature:
        input_roles, output_roles = _roles_of_2_1(signature, body)
    ranges = {
        name: (_bound(bounds, "min_val"), _bound(bounds, "max_val"))
        for name, bounds in entry(root, "range_constraints", dict, {}).items()
    }
    guards = tuple(checked(guard, str, "guards_code") for guard in entry(root, "guards_code", list, []))
    remarks = _on_schema(root)
    return Program(body, input_roles, output_roles, {}, reader.constants, ranges, remarks=remarks, guards=guards)


def _on_schema(root: dict[str, Any]) -> tuple[Remark, ...]:
    version = root.get("schema_version")
    if not isinstance(version, dict) or (major := entry(version, "major", int)) <= _KNOWN_SCHEMA:
        return ()
    message = f"the archive has version {major} of torch.export's schema, and was read as version {_KNOWN_SCHEMA}"
    return (Remark("newer-schema", message, "warning"),)


def _bound(bounds: Any, key: str) -> int | None:
    bound = checked(bounds, dict, "range_constraints").get(key)
    # Until PyTorch 2.3, no bound was written as an infinity or as nearly the largest integer.
    return bound if isinstance(bound, int) and abs(bound) < 2**63 - 2 else None


def _role(kind: str, spec: Any) -> Role:
    targets = (entry(spec, key, str) for key in checked(spec, dict, kind) if key.endswith("_name"))
    return Role(_ROLE_NAMES.get(kind, kind), next(targets, ""))


def _roles_of_2_1(signature: dict[str, Any], body: Body) -> tuple[dict[str, Role], tuple[Role, ...]]:
    def roles(key: str, kind: str) -> dict[str, Role]:
        return {name: Role(kind, checked(to, str, key)) for name, to in entry(signature, key, dict, {}).items()}

    mutations = roles("buffers_to_mutate", "buffer_mutation")
    # The mutations come first, and the user may return the same value.
    outputs = (mutations.pop(out.name, None) if isinstance(out, Ref) else None for out in body.outputs)
    inputs = roles("inputs_to_parameters", "parameter") | roles("inputs_to_buffers", "buffer")
    return inputs, tuple(role or Role("user_output") for role in outputs)


class _BodyReader:
    def __init__(self, graph: dict[str, Any], depth: int) -> None:
        self._graph, self._depth = graph, depth
        self._types = {info.name: info for info in _stated_types(graph)}
        self._names = Namespace(self._types)
        self.constants: dict[str, Argument] = {}

    def read(self, name: str, stated_names: dict[int, str]) -> Body:
        inputs = []
        for position, value in enumerate(self._arguments(self._graph, "inputs")):
            inputs.append(
                value.name if isinstance(value, Ref) else self._names.fresh(stated_names.get(position, "arg"))
            )
            if not isinstance(value, Ref):
                self.constants[inputs[-1]] = value
        calls = tuple(call for node in entry(self._graph, "nodes", list) for call in self._calls(node))
        outputs = self._arguments(self._graph, "outputs")
        return Body(name, tuple(inputs), calls, outputs, self._types)

    def _calls(self, node: Any) -> Iterator[Call]:
        target = target_of(entry(node, "target", str))
        metadata = entry(node, "metadata", dict, {})
        modules = tuple(_modules(entry(metadata, "nn_module_stack", str, "")))
        call = Call("", target, *self._operands(node, target), modules, entry(metadata, "stack_trace", str, ""))
        results = self._arguments(node, "outputs")
        is_bare = len(results) == 1 and node.get("is_hop_single_tensor_return") is not False
        if is_bare and isinstance(results[0], Ref):
            yield replace(call, name=results[0].name)
            return
        if len(results) == 1 and isinstance(results[0], tuple):
            results = results[0]
        call = replace(call, name=self._names.fresh(entry(node, "name", str, "") or target.name))
        yield call
        if any(result is not None for result in results):
            yield from self._unpacked(call, results)

    def _unpacked(self, whole: Call, results: tuple[Argument, ...]) -> Iterator[Call]:
        """The archive names each result of a call, where torch.fx takes a tuple apart."""
        members = (self._types.get(result.name) if isinstance(result, Ref) else None for result in results)
        self._types[whole.name] = tuple_type(whole.name, members)
        for position, result in enumerate(results):
            part = replace(whole, target=GETITEM, args=(Ref(whole.name), position), kwargs={})
            if isinstance(result, Ref):
                yield replace(part, name=result.name)
            elif isinstance(result, tuple):
                part = replace(part, name=self._names.fresh(f"{whole.name}_{position}"))
                yield part
                yield from self._unpacked(part, result)

    def _operands(self, node: Any, target: Target) -> tuple[tuple[Argument, ...], dict[str, Argument]]:
        args, kwargs = [], {}
        for operand in entry(node, "inputs", list):
            name, kind = entry(operand, "name", str), entry(operand, "kind", int, 0)
            value = self._argument(*_chosen(entry(operand, "arg", dict)))
            # Old archives do not say how an argument was passed, and leave out those with defaults.
            if kind == _POSITIONAL or not name or (not kind and target.kind == "function"):
                args.append(value)
            else:
                kwargs[name] = value
        return tuple(args), kwargs

    def _arguments(self, record: Any, key: str) -> tuple[Argument, ...]:
        return tuple(self._argument(*_chosen(item)) for item in entry(record, key, list))

    def _argument(self, kind: str, value: Any, depth: int = 0) -> Argument:
        if self._depth + depth > MAX_NESTING:
            raise LimitError(f"the program is nested more than {MAX_NESTING} deep")
        if kind in _UNIONS:
            return self._argument(*_chosen(value), depth + 1)
        if kind in _ITEMS:
            return tuple(self._argument(_ITEMS[kind], item, depth) for item in checked(value, list, kind))
        if kind == "as_string_to_argument":
            return {key: self._argument(*_chosen(item), depth + 1) for key, item in checked(value, dict, kind).items()}
        if kind == "as_graph":
            reader = _BodyReader(entry(value, "graph", dict), self._depth + 1)
            return reader.read(entry(value, "name", str), {})
        return _leaf(kind, value)


def _leaf(kind: str, value: Any) -> Argument:
    if kind in _ENUMS:
        family, names = _ENUMS[kind]
        code = checked(value, int, kind)
        return Named(family, names[code]) if code in names else Named("opaque", f"{family} {code}")
    match kind:
        case "as_none":
            return None
        case "as_tensor" | "as_custom_obj" | "as_name":
            return Ref(entry(value, "name", str) if isinstance(value, dict) else checked(value, str, kind))
        case "as_int" | "as_float" if isinstance(value, bool):
            return value
        case "as_float":
            return _float(value)
        case "as_complex":
            return complex(*(_float(checked(value, dict, kind).get(part)) for part in ("real", "imag")))
        case "as_device":
            index = entry(value, "index", int, -1)
            return Named("device", entry(value, "type", str) + (f":{index}" if index >= 0 else ""))
        case "as_operator":
            return Named("operator", checked(value, str, kind).removeprefix("torch.ops."))
    return checked(value, _PLAIN[kind], kind) if kind in _PLAIN else Named("opaque", checked(kind, str, "argument"))


def _float(value: Any) -> float:
    is_spelled = value in _NON_FINITE or (isinstance(value, int) and abs(value) < 2**64)
    return float(value) if is_spelled else checked(value, float, "as_float")


def _stated_types(graph: dict[str, Any]) -> Iterator[ValueInfo]:
    for name, meta in entry(graph, "tensor_values", dict).items():
        yield tensor_type_of(name, meta)
    for kind in ("int", "bool", "float"):
        for name, stated in entry(graph, f"sym_{kind}_values", dict, {}).items():
            yield number_type(name, kind, size_of(stated) if kind == "int" else None)


def _modules(stack: str) -> Iterator[tuple[str, str]]:
    for level in stack.split(";") if stack else ():
        commas, depth = [], 0
        for mark in _COMMA_OR_BRACKET.finditer(level):
            depth += (mark[0] in "([") - (mark[0] in ")]")
            commas += [mark.start()] if mark[0] == "," and not depth else []
        if len(commas) == 2:
            yield level[commas[0] + 1 : commas[1]], level[commas[1] + 1 :]
        elif old := _OLD_MODULE.fullmatch(level):
            yield old[1], old[2]
