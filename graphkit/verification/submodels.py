"""Copies of a model that return values of its main graph."""

from collections.abc import Iterable
from dataclasses import replace

from graphkit.infer.analysis import Analysis
from graphkit.ir import Document, GraphEdit, Value, ValueInfo, apply_patches
from graphkit.ir.traversal import ancestors, producers


def with_outputs(analysis: Analysis, values: Iterable[Value]) -> Document:
    """The model, which also returns these values of its main graph."""
    document, known = analysis.document, set(analysis.wiring.main.results)
    extra = [ValueInfo(value.name) for value in dict.fromkeys(values) if value not in known]
    return apply_patches(document, [GraphEdit(new_outputs=extra).on(document.graph)]) if extra else document


def up_to(analysis: Analysis, values: list[Value]) -> Document:
    """As much of the model as computes these values of its main graph, and returns them."""
    wiring, graph = analysis.wiring, analysis.document.graph
    needed = ancestors(wiring, values)
    nodes = producers(needed)
    part = replace(
        graph,
        nodes=tuple(node for node in graph.nodes if node in nodes),
        inputs=tuple(port for port, value in zip(graph.inputs, wiring.main.inputs, strict=True) if value in needed),
        outputs=tuple(ValueInfo(value.name) for value in values),
        initializers=tuple(value.tensor for value in wiring.main.values if value.tensor and value in needed),
        value_info=(),
    )
    return replace(analysis.document, graph=part)
