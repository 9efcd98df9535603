"""Stored tensors whose numbers are missing or damaged."""

from collections.abc import Iterator
from itertools import takewhile

from graphkit.formats import ONNX_FORMAT, format_of
from graphkit.infer.analysis import Analysis, Memo
from graphkit.ir import Node, Severity, Tensor, Wiring, dtypes
from graphkit.messages import listed
from graphkit.rewrite.finding import Finding, finding
from graphkit.rewrite.registry import code, dialect_free_check

MISSING_DATA = code("missing-external-data", "A tensor's numbers lie in a file that cannot be read.")
DAMAGED = code("damaged-tensor", "A tensor does not hold the numbers that its shape and type call for.")

_READABLE = Memo[Tensor, bool]()


@dialect_free_check
def unreadable_tensors(analysis: Analysis) -> Iterator[Finding]:
    missing: dict[str, list[tuple[str, list[Node]]]] = {}
    sound = _READABLE.of(analysis)
    is_onnx_file = format_of(analysis.document) is ONNX_FORMAT
    for name, tensor, nodes, is_dropped in _tensors(analysis.wiring):
        if tensor in sound:
            continue
        if tensor.store is not None and (problem := tensor.store.problem()):
            missing.setdefault(problem, []).append((name, nodes))
        elif (tensor.proto is not None or is_onnx_file) and (problem := tensor.problem()):
            message = f"the tensor {name!r} is damaged: {problem}; export or download the model again"
            if newer := dtypes.newer_type(getattr(tensor.proto, "data_type", 0)):
                message = f"the tensor {name!r} has {newer}"
            severity: Severity = "warning" if is_dropped and tensor.dtype and not tensor.store else "error"
            yield finding(DAMAGED, message, *dict.fromkeys(nodes), values=[name], severity=severity)
        # Only of initializers that are in memory: a file may change at any time.
        elif tensor.store is None and tensor.proto is not None and tensor in analysis.reuse.tensors:
            sound[tensor] = True
    for problem, tensors in missing.items():
        names = [name for name, _ in tensors]
        message = f"cannot read {listed(map(repr, names), limit=4)}: {problem}"
        concerned = dict.fromkeys(node for _, nodes in tensors for node in nodes)
        yield finding(MISSING_DATA, message, *concerned, values=names)


def _tensors(wiring: Wiring) -> Iterator[tuple[str, Tensor, list[Node], bool]]:
    """Each stored tensor with its name in the graph, the nodes that it concerns, and whether it is an unused weight of
    the main graph, which the runtime drops before it reads the numbers."""
    for scope in wiring.scopes:
        for value in takewhile(lambda value: value.producer is None, scope.values):
            if value.tensor is not None:
                is_dropped = scope is wiring.main and value.origin == "initializer" and not value.is_used
                yield value.name, value.tensor, value.consumers, is_dropped
        for node in scope.graph.nodes:
            for attribute in node.attributes:
                for tensor in attribute.tensors:
                    yield node.outputs[0] if node.outputs else node.handle, tensor, [node], False
