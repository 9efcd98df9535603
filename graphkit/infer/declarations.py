"""What if the inputs were other: new input types, with the file's other declarations kept in step."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any

from graphkit.errors import GraphkitError
from graphkit.infer.analysis import Analysis
from graphkit.infer.call import with_dim
from graphkit.infer.engine import analyze
from graphkit.infer.notation import shape_of, type_of
from graphkit.infer.symbols import Symbols
from graphkit.infer.what_if import allowing_empty_axes, declarable
from graphkit.ir import UNKNOWN, Dim, Document, Expr, Fact, Graph, GraphEdit, Remark, ValueInfo, apply_patches
from graphkit.ir.dims import dim_param, parse_size, substitute
from graphkit.messages import did_you_mean, listed

SIZE_REFUSED = "size-refused"


def with_input_types(document: Document, types: Mapping[str, Any]) -> Document:
    """Gives inputs a type: a text, a shape or an example array. What is left out stays as it was.

    A key may also be the name of a size, such as `{"batch": 8}`, which sets it wherever it is declared. The sizes
    that an ONNX file declares for other values were worked out for the old inputs, so they are inferred anew.
    """
    if not isinstance(types, Mapping):
        raise GraphkitError(f"input types are a dict from name to type, not a {type(types).__name__}")
    graph = _with_filled_inputs(document.graph, types) if document.dialect.fills_inputs else document.graph
    new_types, sizes = _requested(graph, types)

    def retyped(port: ValueInfo) -> ValueInfo:
        fact = new_types.get(port.name, port.type)
        if sizes and fact.shape:
            fact = replace(fact, shape=tuple(_resolved(size, sizes) for size in fact.shape))
        return port if fact == port.type else replace(port, type=fact)

    inputs = tuple(map(retyped, graph.inputs))
    if inputs == document.graph.inputs:
        return document
    changed = replace(document, graph=replace(graph, inputs=inputs))
    if not document.is_onnx:
        return changed
    before = cache(partial(analyze, document))
    return _redeclared(before, replace(changed, remarks=_remarks(document, inputs, before)))


def _remarks(old: Document, inputs: Sequence[ValueInfo], before: Callable[[], Analysis]) -> tuple[Remark, ...]:
    """Once sizes are numbers the graph no longer shows which were open, so the nearest that work are noted now."""
    pairs = list(zip(old.graph.inputs, inputs, Symbols().input_facts(old.graph.inputs), strict=True))
    reshaped = {port.name for port, new, _ in pairs if not _narrows(port.type, new.type)}
    kept = tuple(one for one in old.remarks if one.code != SIZE_REFUSED or reshaped.isdisjoint(one.values))
    sizes: dict[str, int] = {}
    ports = []
    for port, new, fact in pairs:
        for size, number in zip(fact.shape or (), new.type.shape or (), strict=False):
            if size != number and isinstance(size, Expr) and size.atom and isinstance(number, int):
                ports.append(port.name)
                if sizes.setdefault(str(size), number) != number:
                    return kept
            elif size != number and not isinstance(size, Expr):
                return kept  # The conditions rest on the sizes that were numbers.
        if fact.rank != new.type.rank:
            return kept
    if not sizes:
        return kept
    from graphkit.infer.requirements import requirements  # Opening a model does not load the solver.

    refusal = requirements(before()).refusal(sizes)
    return (*kept, Remark(SIZE_REFUSED, refusal, "warning", tuple(dict.fromkeys(ports)))) if refusal else kept


def _narrows(old: Fact, new: Fact) -> bool:
    """Whether each size that was a number is still the same."""
    pairs = zip(old.shape or (), new.shape or (), strict=False)
    return old.rank == new.rank and all(size == now for size, now in pairs if isinstance(size, int))


def _requested(graph: Graph, types: Mapping[str, Any]) -> tuple[dict[str, Fact], dict[str, int | Expr]]:
    """The new type of each input that a key names, and the new value of each such size."""
    ports = {port.name: port for port in graph.inputs}
    declared = [size for port in graph.inputs for size in port.type.shape or () if isinstance(size, Expr)]
    named = {spelling: str(size) for size in declared for spelling in (str(size), dim_param(size))}
    symbols = Symbols()
    symbols.input_facts(graph.inputs)
    new_types: dict[str, Fact] = {}
    sizes: dict[str, int | Expr] = {}
    for name, given in types.items():
        if name in ports:
            old, new = new_types.get(name, ports[name].type), type_of(given)
            shape = old.shape if new.shape is None else new.shape
            container = new.container or (() if old.container == ("opaque",) else old.container)
            new_types[name] = Fact(new.dtype or old.dtype, shape, container=container)
        elif name in named and (size := shape_of([given])[0]) is not None:
            sizes[named[name]] = size
        elif name in symbols.origins:  # The name that tables show for an axis which the file leaves unnamed.
            origin = symbols.origins[name]
            old = new_types.get(origin.value, ports[origin.value].type)
            if old.shape is not None and origin.axis < len(old.shape):
                new_types[origin.value] = replace(old, shape=with_dim(old.shape, origin.axis, shape_of([given])[0]))
        else:
            raise GraphkitError(_no_such_input(name, graph))
    return new_types, sizes


def _with_filled_inputs(graph: Graph, names: Mapping[str, Any]) -> Graph:
    """An init net often fills the input blob with dummy data, so a weight that is given a type becomes an input."""
    inputs = {port.name for port in graph.inputs}
    freed = [tensor for tensor in graph.initializers if tensor.name in names and tensor.name not in inputs]
    ports = [ValueInfo(tensor.name, Fact(tensor.dtype, tensor.shape)) for tensor in freed]
    kept = tuple(tensor for tensor in graph.initializers if tensor.name not in names)
    return replace(graph, inputs=(*graph.inputs, *ports), initializers=kept)


def _resolved(size: Dim, sizes: Mapping[str, int | Expr]) -> Dim:
    if not isinstance(size, Expr):
        return size
    parsed = parse_size(dim_param(size))
    meant = parsed if isinstance(parsed, Expr) and parsed.names & sizes.keys() else size
    try:
        return shape_of([substitute(meant, sizes)])[0]
    except ZeroDivisionError as error:
        raise GraphkitError(f"the declared size {size} would divide by zero") from error


def _no_such_input(name: object, graph: Graph) -> str:
    stored = {tensor.name for tensor in graph.initializers}
    names = [port.name for port in graph.inputs if port.name not in stored]
    known = f"; its inputs are {listed(map(repr, names), limit=9)}" if names else "; it has none"
    return f"the model has no input {name!r}{did_you_mean(str(name), names) or known}"


def _redeclared(old: Callable[[], Analysis], new: Document) -> Document:
    """Rewrites what the new inputs changed. A declaration that was wrong for another reason stays, to be found."""
    if all(info.type == UNKNOWN for graph in new.graphs() for info in (*graph.value_info, *graph.outputs)):
        return new
    before = old()
    after = analyze(new, before)
    loose = allowing_empty_axes(after)
    patches = []
    for old_scope, scope in zip(before.wiring.scopes, after.wiring.scopes, strict=True):
        pairs = zip((*old_scope.values, *old_scope.results), (*scope.values, *scope.results), strict=True)
        facts = {value.name: (before.fact(earlier), value) for earlier, value in pairs}
        moved = {
            name: (old_fact, declarable(after.fact(value), loose.fact(value)))
            for name, (old_fact, value) in facts.items()
            if old_fact != after.fact(value) and name in scope.declared
        }
        if moved:
            edit = GraphEdit.redeclaring(scope.graph, partial(_follow, moved, scope.parent is not None))
            patches.append(edit.on(scope.graph))
    return apply_patches(new, patches)


def _follow(moved: Mapping[str, tuple[Fact, Fact]], inputs_too: bool, role: str, info: ValueInfo) -> ValueInfo:
    """The declaration, changed as far as the value's fact has."""
    if info.name not in moved or (role == "inputs" and not inputs_too):
        return info
    declared, (before, after) = info.type, moved[info.name]
    dtype = after.dtype if declared.dtype and after.dtype and before.dtype != after.dtype else declared.dtype
    shape = declared.shape
    if shape is not None and before.shape != after.shape:
        if after.shape is None:
            shape = (None,) * len(shape)
        elif before.shape is None or not len(before.shape) == len(after.shape) == len(shape):
            shape = after.shape
        else:
            sizes = zip(shape, before.shape, after.shape, strict=True)
            shape = tuple(claim if old == new else new for claim, old, new in sizes)
    return replace(info, type=replace(declared, dtype=dtype, shape=shape))
