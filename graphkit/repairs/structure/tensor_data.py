"""Stored tensors whose numbers are missing or damaged."""

from collections.abc import Iterator

from graphkit.formats import ONNX_FORMAT, format_of
from graphkit.infer.analysis import Analysis, Memo
from graphkit.ir import Node, Severity, Tensor
from graphkit.messages import listed
from graphkit.rewrite.finding import Finding, finding
from graphkit.rewrite.registry import code, dialect_free_check

MISSING_DATA = code("missing-external-data", "A tensor's numbers lie in a file that cannot be read.")
DAMAGED = code("damaged-tensor", "A tensor does not hold the numbers that its shape and type call for.")

_READABLE = Memo[Tensor, bool]()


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
        concerned = dict.fromkeys(node for _, nodes in tensors for node in nodes)
        yield finding(MISSING_DATA, message, *concerned, values=names)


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
    unused = (value for value in weights if not value.is_used)
    return {value.name for value in unused if value.tensor and value.tensor.dtype and not value.tensor.store}
