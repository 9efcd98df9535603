"""Stored tensors: missing or damaged numbers, repeats, and weights among the inputs."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from graphkit.formats import ONNX_FORMAT, format_of
from graphkit.infer.analysis import Analysis, Memo
from graphkit.ir import Fact, Graph, GraphEdit, Node, Patch, Scope, Severity, Tensor, ValueInfo
from graphkit.ir.dims import provably_differ
from graphkit.messages import counted, listed
from graphkit.rewrite.finding import Finding, finding
from graphkit.rewrite.registry import code, define_pass, dialect_free_check, document_check

MISSING_DATA = code("missing-external-data", "A tensor's numbers lie in a file that cannot be read.")
DAMAGED = code("damaged-tensor", "A tensor does not hold the numbers that its shape and type call for.")
REPEATED = code("duplicate-source", "An input or an initializer is listed twice.")
UNNAMED = code("unnamed-initializer", "An initializer has no name.")
AS_INPUT = code("initializer-as-input", "Weights are also inputs, so a runtime cannot treat them as constants.")
NOT_AN_INPUT = code("initializer-not-an-input", "Before IR version 4, each initializer had to be an input too.")
MISFIT = code("initializer-shape", "An input's default has another shape than the input declares.")

DROP_REPEATS = define_pass("drop_repeated_sources", "Keeps the last of inputs or initializers with one name.")
DROP_UNNAMED = define_pass("drop_unnamed_initializers", "Removes initializers that no node can name.")
UNLIST = define_pass(
    "remove_initializers_from_inputs",
    "Takes weights off the list of inputs. The inputs that must be fed stay; a weight can no longer be overridden.",
)
LIST = define_pass("list_initializers_as_inputs", "Lists each initializer as an input, as IR version 3 needs.")
FIT_INPUTS = define_pass("fit_inputs_to_initializers", "Declares such an input with the shape of its default.")

_FIRST_IR_WITH_PLAIN_WEIGHTS = 4
_READABLE = Memo[Tensor, bool]()


def _tensors(analysis: Analysis) -> Iterator[tuple[str, Tensor, list[Node]]]:
    """Each stored tensor, with the name that the graph knows it by and the nodes that it concerns."""
    for scope in analysis.wiring.scopes:
        for value in scope.values:
            if value.producer is not None:
                break
            if value.tensor is not None:
                yield value.name, value.tensor, value.consumers
        for node in scope.graph.nodes:
            for attribute in node.attributes:
                for tensor in attribute.tensors:
                    yield node.outputs[0] if node.outputs else node.handle, tensor, [node]


def _unused_weights(analysis: Analysis) -> set[str]:
    """The runtime drops these of the main graph before it reads their numbers."""
    weights = (value for value in analysis.wiring.main.values if value.origin == "initializer")
    unused = (value for value in weights if not (value.consumers or value.returned))
    return {value.name for value in unused if value.tensor and value.tensor.dtype and not value.tensor.store}


@document_check
def unnamed_weights(analysis: Analysis) -> Iterator[Finding]:
    for scope in analysis.wiring.scopes:
        if any(not tensor.name for tensor in scope.graph.initializers):
            # In a recent main graph the runtime trips over it only when it takes it for an omitted operand.
            is_refused = scope.parent is not None or analysis.document.ir_version < _FIRST_IR_WITH_PLAIN_WEIGHTS
            is_refused |= any("" in node.inputs or "" in node.outputs for node in scope.graph.nodes)
            message = f"an initializer of {scope.path or 'the main graph'} has no name"
            found = finding(UNNAMED, message, severity="error" if is_refused else "warning")
            patch = partial(
                _drop_weights, scope.graph, [tensor for tensor in scope.graph.initializers if not tensor.name]
            )
            yield found.fixed_by(DROP_UNNAMED, patch, "removed an initializer that has no name")


def _drop_weights(graph: Graph, tensors: list[Tensor]) -> Patch:
    return GraphEdit(initializers=dict.fromkeys(tensors)).on(graph)


def _drop_inputs(graph: Graph, positions: list[int]) -> Patch:
    return GraphEdit(inputs=dict.fromkeys(positions)).on(graph)


@dialect_free_check
def unreadable_tensors(analysis: Analysis) -> Iterator[Finding]:
    missing: dict[str, list[tuple[str, list[Node]]]] = {}
    unused = _unused_weights(analysis)
    sound = _READABLE.of(analysis)
    is_onnx_file = format_of(analysis.document) is ONNX_FORMAT
    for name, tensor, nodes in _tensors(analysis):
        if tensor in sound:
            continue
        if tensor.store is not None and (problem := tensor.store.problem()):
            missing.setdefault(problem, []).append((name, nodes))
        elif (tensor.proto is not None or is_onnx_file) and (problem := tensor.problem()):
            message = f"the tensor {name!r} is damaged: {problem}; export or download the model again"
            severity: Severity = "warning" if name in unused and not nodes else "error"
            yield finding(DAMAGED, message, *dict.fromkeys(nodes), values=[name], severity=severity)
        # Only of initializers that are in memory: a file may change at any time.
        elif tensor.store is None and tensor.proto is not None and tensor in analysis.reuse.tensors:
            sound[tensor] = True
    for problem, tensors in missing.items():
        names = [name for name, _ in tensors]
        message = f"cannot read {listed(map(repr, names), limit=4)}: {problem}"
        yield finding(
            MISSING_DATA, message, *dict.fromkeys(node for _, nodes in tensors for node in nodes), values=names
        )


@document_check
def repeated_sources(analysis: Analysis) -> Iterator[Finding]:
    for scope in analysis.wiring.scopes:
        graph = scope.graph
        if repeats := _repeats([tensor.name for tensor in graph.initializers]):
            names = listed(map(repr, repeats))
            is_refused = scope.parent is not None or _repeats_differ(graph)
            message = f"there are several initializers called {names}"
            message += "" if is_refused else "; onnxruntime takes the last, onnx.checker none"
            last = {tensor.name: tensor for tensor in graph.initializers}
            patch = partial(_drop_weights, graph, [one for one in graph.initializers if last[one.name] is not one])
            found = finding(REPEATED, message, values=repeats, severity="error" if is_refused else "warning")
            yield found.fixed_by(DROP_REPEATS, patch, f"kept the last initializer called {names}")
    graph = analysis.document.graph
    if repeats := _repeats([port.name for port in graph.inputs]):
        names = listed(map(repr, repeats))
        found = finding(REPEATED, f"the model lists the input {names} more than once", values=repeats)
        if len(set(graph.inputs)) == len({port.name for port in graph.inputs}):
            patch = partial(
                _drop_inputs, graph, [value.position for value in analysis.wiring.main.inputs if value.version]
            )
            yield found.fixed_by(DROP_REPEATS, patch, f"listed the input {names} once")
        else:
            yield replace(found, message=f"{found.message}, with different types")


def _repeats(names: list[str]) -> list[str]:
    first: dict[str, int] = {}
    return list(dict.fromkeys(name for index, name in enumerate(names) if first.setdefault(name, index) != index))


def _repeats_differ(graph: Graph) -> bool:
    """The runtime takes a name's type from its first initializer, and its numbers from the last."""
    last = {tensor.name: (tensor.dtype, tensor.shape) for tensor in graph.initializers}
    return last != {tensor.name: (tensor.dtype, tensor.shape) for tensor in reversed(graph.initializers)}


@document_check
def weights_among_inputs(analysis: Analysis) -> Iterator[Finding]:
    main, ir_version = analysis.wiring.main, analysis.document.ir_version
    for port, value in zip(main.graph.inputs, main.inputs, strict=True):
        if value.tensor is not None and not _admits(port.type, value.tensor):
            stored = Fact(port.type.dtype, value.tensor.shape)
            message = f"the input {port.name!r} is declared as {port.type}, but its initializer is {stored}"
            patch = partial(GraphEdit(inputs={value.position: replace(port, type=stored)}).on, main.graph)
            yield finding(MISFIT, message, values=[port.name]).fixed_by(
                FIT_INPUTS, patch, f"declared {port.name!r} as {stored}"
            )
    if ir_version < _FIRST_IR_WITH_PLAIN_WEIGHTS:
        yield from _unlisted_weights(analysis)
    elif names := [value.name for value in main.inputs if value.tensor is not None]:
        quoted = listed(map(repr, names), limit=4)
        verb = "is a weight and also an input" if len(names) == 1 else "are weights and also inputs"
        message = f"{quoted} {verb}, which keeps a runtime from folding {'it' if len(names) == 1 else 'them'}"
        found = finding(AS_INPUT, message, values=names, severity="warning")
        weights = set(names)
        patch = partial(_drop_inputs, main.graph, [value.position for value in main.inputs if value.name in weights])
        yield found.fixed_by(UNLIST, patch, f"took {quoted} off the inputs")


def _admits(declared: Fact, tensor: Tensor) -> bool:
    if declared.shape is None:
        return True
    pairs = zip(declared.shape, tensor.shape, strict=False)
    fixed = [(size, stored) for size, stored in pairs if isinstance(size, int) and size >= 0]
    return len(declared.shape) == len(tensor.shape) and not any(provably_differ(*pair) for pair in fixed)


def _unlisted_weights(analysis: Analysis) -> Iterator[Finding]:
    for scope in analysis.wiring.scopes if analysis.document.ir_version > 0 else ():
        if tensors := [value.tensor for value in scope.values if value.origin == "initializer" and value.tensor]:
            names = [tensor.name for tensor in tensors]
            quoted = listed(map(repr, names), limit=4)
            message = (
                f"IR version {analysis.document.ir_version} needs every initializer among the inputs, unlike {quoted}"
            )
            found = finding(NOT_AN_INPUT, message, values=names, severity="error" if scope.parent else "warning")
            yield found.fixed_by(
                LIST, partial(_list, scope, tensors), f"listed {counted(len(names), 'weight')} as inputs"
            )


def _list(scope: Scope, tensors: list[Tensor]) -> Patch:
    ports = {tensor.name: ValueInfo(tensor.name, Fact(tensor.dtype, tensor.shape)) for tensor in tensors}
    known = {port.name for port in scope.graph.inputs}
    return GraphEdit(new_inputs=[port for name, port in ports.items() if name not in known]).on(scope.graph)
