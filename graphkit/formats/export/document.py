"""A Program as a Document: a node for each call, whose outputs are the members that the program takes of its result."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace

from graphkit.errors import LimitError
from graphkit.formats.export.arguments import literal_attribute, place
from graphkit.formats.export.guards import by_input_names
from graphkit.formats.export.overloads import Bound, bind, kind_of
from graphkit.formats.export.owners import owners_of, placed_in_control_flow
from graphkit.formats.export.program import GETITEM, Argument, Body, Call, Program, Ref, Role, Target, names_read
from graphkit.formats.export.python_calls import FUNCTIONAL, as_operator
from graphkit.ir import Dialect, Document, Graph, Namespace, Node, Remark, ValueInfo
from graphkit.ir.origins import origin_details
from graphkit.limits import MAX_NESTING, MAX_NODES
from graphkit.messages import listed

EXPORT = Dialect(
    "export",
    "torch.export",
    domains=("aten", "higher_order", "operator", "math", "builtins", "torch", "F"),
    identity="alias",
    rules="graphkit.lower.aten",
    builder="graphkit.lower.aten.exported:ExportBuilder",
    attributes_are_arguments=True,
    passes_captures=True,
)

_MOST_RESULTS = 10_000
_PYTHON_PARAMETERS = {"getitem": ("arg0", "index"), "setitem": ("arg0", "index", "value")}
_COMPARISONS = ("eq", "ne", "lt", "le", "gt", "ge", "not_", "sym_not")
_PROPERTY_KINDS = {"dtype": "ScalarType", "device": "Device"}


def to_document(program: Program) -> Document:
    body = placed_in_control_flow(program.body, owners_of(program.input_roles))
    roles = [*program.output_roles, *[Role("user_output")] * len(body.outputs)]
    results = [(result, role) for result, role in zip(body.outputs, roles, strict=False) if role.kind != "token"]
    returned = [result for result, role in results if not role.kind.endswith("_mutation")]
    kept = tuple(result for result in returned if isinstance(result, Ref | int | float))
    calls = (*_fixed_inputs(program, kept), *body.calls, *_updates(program, results))
    inputs = tuple(name for name in body.inputs if name not in program.constants)
    graph = _Writer(program).graph(replace(body, inputs=inputs, calls=calls, outputs=kept))
    graph = replace(
        graph,
        inputs=tuple(port for port in graph.inputs if port.name not in program.weights),
        initializers=tuple(program.weights[name] for name in inputs if name in program.weights),
    )
    remarks = (*program.remarks, *_remarks(program, returned))
    guards = by_input_names(program)
    return Document(graph, "export", EXPORT, remarks=remarks, size_ranges=program.ranges, size_guards=guards)


def _constant(name: str, literal: Argument) -> Call:
    return Call(name, Target("operator", "prim", "Constant"), kwargs={} if literal is None else {"value": literal})


def _fixed_inputs(program: Program, outputs: tuple[Argument, ...]) -> list[Call]:
    """Export writes their values into the calls, so they are seldom read."""
    read = {*names_read(outputs), *(name for call in program.body.calls if program.constants for name in call.reads)}
    return [_constant(name, literal) for name, literal in program.constants.items() if name in read]


def _updates(program: Program, results: list[tuple[Argument, Role]]) -> Iterator[Call]:
    """A functional program returns what it means to write to a buffer or an input. Here that is a write again."""
    by_target = {role.target: name for name, role in program.input_roles.items() if role.target}
    names = Namespace((*program.body.inputs, *(call.name for call in program.body.calls)))
    for result, role in results:
        if role.kind.endswith("_mutation"):
            written = role.target if role.kind == "user_input_mutation" else by_target.get(role.target, role.target)
            yield Call(
                names.fresh(f"{written}_updated"),
                Target("operator", "aten", "copy_", "default"),
                (Ref(written), result),
            )


def _remarks(program: Program, returned: list[Argument]) -> Iterator[Remark]:
    if program.constants:
        fixed = listed(f"{name} = {literal_attribute(name, item).value}" for name, item in program.constants.items())
        yield Remark("fixed-input", f"the program was exported for {fixed}, and holds for no other value")
    if omitted := [str(place) for place, result in enumerate(returned) if not isinstance(result, Ref | int | float)]:
        message = f"what the program returns at position {listed(omitted)} is no tensor or number, and is left out"
        yield Remark("omitted-output", message)


class _Writer:
    """Counts nodes, since a body that several calls share is written out for each."""

    def __init__(self, program: Program) -> None:
        self.module_classes = program.module_classes
        self._count = self._depth = 0

    def graph(self, body: Body) -> Graph:
        self._count += len(body.calls) + 1
        self._depth += 1
        if self._count > MAX_NODES or self._depth > MAX_NESTING:
            raise LimitError(f"the program has more than {MAX_NODES:,} calls, or nests more than {MAX_NESTING} deep")
        graph = _BodyWriter(self, body).graph()
        self._depth -= 1
        return graph


class _BodyWriter:
    def __init__(self, writer: _Writer, body: Body) -> None:
        self._writer, self._body = writer, body
        self._types = dict(body.types)
        self._kinds = {name: body.types.get(name, ValueInfo(name)).spelling or "Tensor" for name in body.inputs}
        self._folded: set[str] = set()
        self._readers: dict[str, list[Call | None]] = defaultdict(list)
        for call in body.calls:
            for name in call.reads:
                self._readers[name].append(call)
        for name in names_read(body.outputs):
            self._readers[name].append(None)

    def graph(self) -> Graph:
        body = self._body
        names = Namespace((*body.inputs, *(call.name for call in body.calls)))
        results = [item.name if isinstance(item, Ref) else names.fresh("output") for item in body.outputs]
        literals = [
            _constant(*pair) for pair in zip(results, body.outputs, strict=True) if not isinstance(pair[1], Ref)
        ]
        nodes = [
            node for call in (*body.calls, *literals) if call.name not in self._folded for node in self._nodes(call)
        ]
        written = [name for node in nodes for name in node.outputs]
        # The inputs' stated types stay here too, for when the user has given them others.
        stated = tuple(self._declared(name) for name in (*body.inputs, *written) if name in self._types)
        inputs = tuple(replace(port, type=replace(port.type, items=None)) for port in map(self._declared, body.inputs))
        return Graph(tuple(nodes), inputs, tuple(map(self._declared, results)), value_info=stated, name=body.name)

    def _declared(self, name: str) -> ValueInfo:
        return replace(self._types.get(name, ValueInfo(name)), name=name)

    def _nodes(self, written: Call) -> Iterator[Node]:
        call = as_operator(written, self._kinds, self._writer.module_classes)
        bound = bind(call, self._kinds)
        inputs, attributes, details = place(_arguments(call, bound), self._writer.graph)
        if overload := bound.schema.overload if bound.schema else call.target.overload.removeprefix("default"):
            details = (("overload", overload), *details)
        if call.target != written.target or call.target.kind == "module":
            details = (("call", _spelled(written.target)), *details)
        origin = origin_details(call.modules, call.stack_trace)
        outputs, repeats = self._outputs(call, bound)
        domain, op = _operator(call.target, self._writer.module_classes)
        yield Node(op, inputs, outputs, attributes, call.name, domain, (*details, *origin))
        for name, first in repeats.items():
            yield Node("alias", (first,), (name,), name=name, domain="aten", details=origin)

    def _outputs(self, call: Call, bound: Bound) -> tuple[tuple[str, ...], Mapping[str, str]]:
        """The node's outputs, and the first name of each member that the program takes twice."""
        stated, readers = self._declared(call.name), self._readers[call.name]
        if bound.schema and not bound.schema.returns and not readers:
            return (), {}
        kind = self._kinds[call.name] = self._kind(call, bound)
        is_group = kind in ("tuple", "Tensor[]", "Any[]") or (not kind and call.target.kind == "operator" and readers)
        members = [reader for reader in readers if reader and _member_index(reader) is not None]
        if not is_group or len(members) < len(readers):
            if kind == "tuple" or kind.endswith("[]"):
                self._types[call.name] = replace(stated, spelling="tuple" if kind == "Any[]" else kind)
            return (call.name,), {}
        return self._fold(members)

    def _fold(self, members: list[Call]) -> tuple[tuple[str, ...], Mapping[str, str]]:
        first: dict[int | None, str] = {}
        for reader in members:
            first.setdefault(_member_index(reader), reader.name)
            self._folded.add(reader.name)
            self._kinds[reader.name] = self._declared(reader.name).spelling or "Tensor"
        count = max((index or 0) + 1 for index in first) if first else 0
        repeats = {one.name: name for one in members if (name := first[_member_index(one)]) != one.name}
        return tuple(first.get(index, "") for index in range(count)), repeats

    def _returns_bare(self, call: Call) -> bool:
        """In early releases, a branch or a region with one result returned it without a tuple."""
        bodies = [item for item in call.args if isinstance(item, Body)]
        is_taken_apart = any(reader and reader.target == GETITEM for reader in self._readers[call.name])
        return bool(bodies) and len(bodies[-1].outputs) == 1 and not is_taken_apart

    def _kind(self, call: Call, bound: Bound) -> str:
        if self._returns_bare(call):
            return "Tensor"
        if bound.schema and (returns := bound.schema.returns):
            return "tuple" if len(returns) > 1 else returns[0]
        if spelling := self._declared(call.name).spelling:
            return spelling
        return _python_kind(call.target, [kind_of(item, self._kinds) for item in call.args])


def _python_kind(target: Target, kinds: list[str]) -> str:
    if target.namespace == "prim":
        return _PROPERTY_KINDS.get(target.name, "")
    if target == GETITEM and len(kinds) == 2:
        return kinds[0] if kinds[1] == "slice" else "Tensor" if kinds[0] == "tuple" else kinds[0].removesuffix("[]")
    is_arithmetic = target.namespace in ("operator", "math", "builtins") or target.name.startswith("sym_")
    return _arithmetic_kind(target.name, kinds) if is_arithmetic and target.name != "getattr" else ""


def _arithmetic_kind(op: str, kinds: list[str]) -> str:
    if dominant := next((kind for kind in ("Tensor", "", "int[]", "Tensor[]", "tuple") if kind in kinds), None):
        return "int" if op == "len" else dominant
    return "" if "" in kinds else "bool" if op in _COMPARISONS else "Scalar"


def _member_index(call: Call) -> int | None:
    index = call.args[1] if call.target == GETITEM and len(call.args) == 2 else None
    return index if type(index) is int and 0 <= index < _MOST_RESULTS else None


def _arguments(call: Call, bound: Bound) -> Mapping[str, Argument]:
    if call.target.namespace != "operator" or call.target.name not in _PYTHON_PARAMETERS or len(call.args) < 2:
        return bound.arguments
    index = call.args[1]
    index = (index,) if isinstance(index, slice) or index is None or index is ... else index
    return dict(zip(_PYTHON_PARAMETERS[call.target.name], (call.args[0], index, *call.args[2:]), strict=False))


def _operator(target: Target, module_classes: Mapping[str, str]) -> tuple[str, str]:
    """The node's domain and operator."""
    if target.kind == "module":
        return "module", module_classes.get(target.name, "").rpartition(".")[2] or target.name
    domain = "F" if target.namespace == FUNCTIONAL else target.namespace
    return "method" if target.kind == "method" else domain, target.name


def _spelled(target: Target) -> str:
    return f"{'self' if target.kind == 'module' else target.namespace}.{target.name}"
