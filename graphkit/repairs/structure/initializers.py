"""How a graph lists its initializers and inputs: unnamed, repeated, or the same name as both."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from graphkit.infer.analysis import Analysis
from graphkit.ir import Fact, GraphEdit, ValueInfo
from graphkit.ir.graph import FIRST_IR_WITH_PLAIN_WEIGHTS
from graphkit.ir.ordering import grouped
from graphkit.messages import counted, listed
from graphkit.rewrite.finding import Finding, finding
from graphkit.rewrite.registry import code, define_pass, document_check

REPEATED = code("duplicate-source", "An input or an initializer is listed twice.")
UNNAMED = code("unnamed-initializer", "An initializer has no name.")
AS_INPUT = code("initializer-as-input", "Weights are also inputs, so a runtime cannot treat them as constants.")
NOT_AN_INPUT = code("initializer-not-an-input", "Before IR version 4, each initializer had to be an input too.")
WRONG_SHAPE = code("initializer-shape", "An input's default has another shape than the input declares.")

DROP_REPEATS = define_pass("drop_repeated_sources", "Keeps the last of inputs or initializers with one name.")
DROP_UNNAMED = define_pass("drop_unnamed_initializers", "Removes initializers that no node can name.")
UNLIST = define_pass(
    "remove_initializers_from_inputs",
    "Takes weights off the list of inputs. The inputs that must be fed stay; a weight can no longer be overridden.",
)
LIST = define_pass("list_initializers_as_inputs", "Lists each initializer as an input, as IR version 3 needs.")
FIT_INPUTS = define_pass("fit_inputs_to_initializers", "Gives an input the shape of its default, where the two differ.")


@document_check
def unnamed_weights(analysis: Analysis) -> Iterator[Finding]:
    for scope in analysis.wiring.scopes:
        if unnamed := [tensor for tensor in scope.graph.initializers if not tensor.name]:
            # In a recent main graph the runtime trips over it only when it takes it for an omitted operand.
            is_refused = scope.parent is not None or analysis.document.ir_version < FIRST_IR_WITH_PLAIN_WEIGHTS
            is_refused |= any("" in node.inputs or "" in node.outputs for node in scope.graph.nodes)
            message = f"an initializer of {scope.path or 'the main graph'} has no name"
            found = finding(UNNAMED, message, severity="error" if is_refused else "warning")
            patch = partial(GraphEdit(initializers=dict.fromkeys(unnamed)).on, scope.graph)
            yield found.fixed_by(DROP_UNNAMED, patch, "removed an initializer that has no name")


@document_check
def repeated_weights(analysis: Analysis) -> Iterator[Finding]:
    for scope in analysis.wiring.scopes:
        groups = grouped(scope.graph.initializers, lambda tensor: tensor.name)
        if repeats := {name: tensors for name, tensors in groups.items() if len(tensors) > 1}:
            names = listed(map(repr, repeats))
            # The runtime takes a name's type from its first initializer, and its numbers from the last.
            differ = any((first.dtype, first.shape) != (last.dtype, last.shape) for first, *_, last in repeats.values())
            is_refused = differ or scope.parent is not None
            message = f"there are several initializers called {names}"
            message += "" if is_refused else "; onnxruntime takes the last, onnx.checker none"
            found = finding(REPEATED, message, values=repeats, severity="error" if is_refused else "warning")
            edit = GraphEdit(initializers={tensor: None for tensors in repeats.values() for tensor in tensors[:-1]})
            remedy = f"kept the last initializer called {names}"
            yield found.fixed_by(DROP_REPEATS, partial(edit.on, scope.graph), remedy)


@document_check
def repeated_inputs(analysis: Analysis) -> Iterator[Finding]:
    graph = analysis.document.graph
    if repeats := {value.position: value.name for value in analysis.wiring.main.inputs if value.version}:
        names = listed(map(repr, dict.fromkeys(repeats.values())))
        found = finding(REPEATED, f"the model lists the input {names} more than once", values=repeats.values())
        if len(set(graph.inputs)) == len({port.name for port in graph.inputs}):
            patch = partial(GraphEdit(inputs=dict.fromkeys(repeats)).on, graph)
            yield found.fixed_by(DROP_REPEATS, patch, f"listed the input {names} once")
        else:
            yield replace(found, message=f"{found.message}, with different types")


@document_check
def weights_among_inputs(analysis: Analysis) -> Iterator[Finding]:
    main, ir_version = analysis.wiring.main, analysis.document.ir_version
    for port, value in zip(main.graph.inputs, main.inputs, strict=True):
        if value.tensor is not None and not port.type.admits(value.tensor.shape):
            stored = Fact(port.type.dtype, value.tensor.shape)
            message = f"the input {port.name!r} is declared as {port.type}, but its initializer is {stored}"
            patch = partial(GraphEdit(inputs={value.position: replace(port, type=stored)}).on, main.graph)
            found = finding(WRONG_SHAPE, message, values=[port.name])
            yield found.fixed_by(FIT_INPUTS, patch, f"declared {port.name!r} as {stored}")
    if ir_version < FIRST_IR_WITH_PLAIN_WEIGHTS:
        yield from _unlisted_weights(analysis)
    elif names := [value.name for value in main.inputs if value.tensor is not None]:
        quoted = listed(map(repr, names), limit=4)
        verb = "is a weight and also an input" if len(names) == 1 else "are weights and also inputs"
        message = f"{quoted} {verb}, which keeps a runtime from folding {'it' if len(names) == 1 else 'them'}"
        found = finding(AS_INPUT, message, values=names, severity="warning")
        weights = set(names)
        edit = GraphEdit(inputs={value.position: None for value in main.inputs if value.name in weights})
        yield found.fixed_by(UNLIST, partial(edit.on, main.graph), f"took {quoted} off the inputs")


def _unlisted_weights(analysis: Analysis) -> Iterator[Finding]:
    ir_version = analysis.document.ir_version
    for scope in analysis.wiring.scopes if ir_version > 0 else ():
        inputs = {port.name for port in scope.graph.inputs}
        if unlisted := {tensor.name: tensor for tensor in scope.graph.initializers if tensor.name not in inputs}:
            quoted = listed(map(repr, unlisted), limit=4)
            message = f"IR version {ir_version} needs every initializer among the inputs, unlike {quoted}"
            found = finding(NOT_AN_INPUT, message, values=unlisted, severity="error" if scope.parent else "warning")
            ports = [ValueInfo(name, Fact(tensor.dtype, tensor.shape)) for name, tensor in unlisted.items()]
            patch = partial(GraphEdit(new_inputs=ports).on, scope.graph)
            yield found.fixed_by(LIST, patch, f"listed {counted(len(ports), 'weight')} as inputs")
