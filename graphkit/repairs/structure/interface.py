"""What a model must say of itself: its graphs' names, and the types of its inputs and outputs."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from graphkit.infer.analysis import Analysis
from graphkit.ir import UNKNOWN, Expr, Fact, GraphEdit, Value, ValueInfo
from graphkit.ops.schema import type_of
from graphkit.repairs.dtypes.declarations import has_empty_type, newer_declared_type
from graphkit.repairs.dtypes.walk import type_walk
from graphkit.rewrite.finding import Finding, finding
from graphkit.rewrite.registry import code, define_pass, document_check

UNNAMED_GRAPH = code("unnamed-graph", "A graph has no name, which onnx.checker requires.")
NO_OUTPUTS = code("no-outputs", "The model has no outputs.")
UNTYPED_INPUT = code("untyped-input", "An input of the model has no dtype or no rank.")
UNTYPED_OUTPUT = code("untyped-output", "An output of the model has no dtype or no rank.")
NAME_GRAPHS = define_pass("name_graphs", "Gives a name to each graph that has none.")
DECLARE_PORTS = define_pass(
    "declare_ports", "Declares the inferred type of each untyped output, and of each untyped input with a default."
)


@document_check
def unnamed_graphs(analysis: Analysis) -> Iterator[Finding]:
    for scope in analysis.wiring.scopes:
        # A graph that was not read from ONNX gets a name when it is written.
        if not scope.graph.name and scope.graph.proto is not None:
            where = f"the {scope.attribute} of {scope.owner.label}" if scope.owner else "the main graph"
            name = scope.attribute or "main"
            patch = partial(GraphEdit(name=name).on, scope.graph)
            nodes = [scope.owner] if scope.owner else []
            found = finding(UNNAMED_GRAPH, f"{where} has no name", *nodes, severity="error" if nodes else "warning")
            yield found.fixed_by(NAME_GRAPHS, patch, f"called {where} {name!r}")


def _lacks(port: ValueInfo) -> str:
    if port.type.dtype is None and "opaque" not in port.type.container:
        return "dtype"
    return "shape" if port.type.shape is None and not port.type.container else ""


@document_check
def untyped_ports(analysis: Analysis) -> Iterator[Finding]:
    main = analysis.wiring.main
    graph = main.graph
    if not graph.outputs:
        yield finding(NO_OUTPUTS, "the model has no outputs, so there is nothing to run; expose() a value")
    for port, value in zip(graph.inputs, main.inputs, strict=True):
        if not (lack := _lacks(port)):
            continue
        message = f"the input {port.name!r} has no {lack}"
        if newer := newer_declared_type(port):
            message = f"the input {port.name!r} has {newer}"
        elif value.tensor is None:
            message += f"; give it with inputs={{{port.name!r}: '{port.type.dtype or 'float32'}[...]'}}"
        found = finding(UNTYPED_INPUT, message, values=[port.name], severity="warning" if lack == "shape" else "error")
        if value.tensor is not None and value.tensor.dtype is not None:
            typed = replace(port, type=Fact(value.tensor.dtype, value.tensor.shape))
            patch = partial(GraphEdit(inputs={value.position: typed}).on, graph)
            found = found.fixed_by(DECLARE_PORTS, patch, f"declared the input {port.name!r} as {typed.type}")
        yield found
    symbols = {size for port in graph.inputs for size in port.type.shape or () if isinstance(size, Expr)}
    for position, (port, value) in enumerate(zip(graph.outputs, main.results, strict=True)):
        if (lack := _lacks(port)) and value.origin != "undefined" and not newer_declared_type(port):
            yield _untyped_output(analysis, position, value, lack, symbols)


def _untyped_output(analysis: Analysis, position: int, value: Value, lack: str, symbols: set[Expr]) -> Finding:
    graph, known = analysis.document.graph, analysis.fact(value)
    if type_walk(analysis).types.get(value) not in (None, type_of(known)):
        known = UNKNOWN  # A fault of types before it leaves this one in doubt.
    port = graph.outputs[position]
    is_refused = has_empty_type(port)
    message = f"the output {port.name!r} has no {lack}" + ("" if is_refused else ", which onnx.checker requires")
    nodes = [value.producer] if value.producer else []
    found = finding(UNTYPED_OUTPUT, message, *nodes, values=[port.name], severity="error" if is_refused else "warning")
    shape = port.type.shape
    if shape is None and known.shape is not None and not known.container:
        shape = tuple(size if isinstance(size, int) or size in symbols else None for size in known.shape)
    inferred = Fact(port.type.dtype or known.dtype, shape, container=port.type.container or known.container)
    if inferred.dtype is not None and inferred != port.type:
        typed, remedy = replace(port, type=inferred), f"declared the output {port.name!r} as {inferred}"
    elif is_refused:
        typed, remedy = ValueInfo(port.name), f"left the type of the output {port.name!r} to the runtime"
    else:
        return found
    return found.fixed_by(DECLARE_PORTS, partial(GraphEdit(outputs={position: typed}).on, graph), remedy)
