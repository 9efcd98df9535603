"""A node as other operators: by ONNX's own function for it, or by the lowering of a retired operator."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import onnx
from onnx.defs import SchemaError
from onnx.shape_inference import InferenceError

from graphkit.errors import GraphkitError
from graphkit.formats.onnx import node_proto, read_attribute, read_node, type_proto
from graphkit.infer.engine import make_oracle
from graphkit.ir import Attribute, Fact, Node, map_subgraphs
from graphkit.ir.editor import bind_attributes
from graphkit.ir.renaming import renamed
from graphkit.ir.traversal import needed_for
from graphkit.lower import LOWERED_OPSET, lower_node
from graphkit.ops.schema import Signature
from graphkit.rewrite.rewriter import Refusal, Rewriter

# AffineGrid's gives Range vectors for scalars, which the runtime refuses. ReduceLogSumExp's overflows, and the
# normalisations' lose the variance beside a large mean.
_FAULTY_FUNCTIONS = frozenset({"AffineGrid", "GroupNormalization", "LayerNormalization", "ReduceLogSumExp"})


def by_function(version: Signature, node: Node, rewriter: Rewriter) -> None:
    is_plain = not any(attribute.ref or attribute.graphs for attribute in node.attributes)
    function = _function(node, version.schema, rewriter) if is_plain and node.op not in _FAULTY_FUNCTIONS else None
    if function is None or not function.node:
        raise Refusal("ONNX defines it by no function")
    formals = version.schema.attributes.values()
    defaults = {formal.name: read_attribute(formal.default_value) for formal in formals if formal.default_value.type}
    bindings = defaults | {attribute.name: attribute for attribute in node.attributes}
    names = dict.fromkeys(function.input, "") | dict(zip(function.input, node.inputs, strict=False))
    names |= {formal: actual for formal, actual in zip(function.output, node.outputs, strict=False) if actual}

    def rename(name: str) -> str:
        if name not in names:
            names[name] = rewriter.fresh(name)
        return names[name]

    body = [renamed(_bound(read_node(proto), bindings), rename) for proto in function.node]
    opset = next((entry.version for entry in function.opset_import if not entry.domain), version.since)
    rewriter.add_all(needed_for(node.outputs, body), opset)


def _function(node: Node, schema: Any, rewriter: Rewriter) -> onnx.FunctionProto | None:
    if schema.has_context_dependent_function and any(name and rewriter[name].dtype is None for name in node.inputs):
        return None
    versions = schema.context_dependent_function_opset_versions or schema.function_opset_versions
    return onnx_function(schema, min(versions), node, [rewriter[name] for name in node.inputs]) if versions else None


def onnx_function(schema: Any, version: int, node: Node, inputs: Iterable[Fact]) -> onnx.FunctionProto | None:
    """The body that ONNX gives the node at one of its function's versions. OpSchema's type stub lacks these methods."""
    try:
        if version in schema.context_dependent_function_opset_versions:
            call, types = node_proto(node).SerializeToString(), [type_proto(one).SerializeToString() for one in inputs]
            stored = schema.get_context_dependent_function_with_opset_version(version, call, types)
        else:
            stored = schema.get_function_with_opset_version(version)
    except (RuntimeError, ValueError, IndexError, GraphkitError, SchemaError, InferenceError):
        return None
    return onnx.FunctionProto.FromString(stored)


def _bound(node: Node, bindings: dict[str, Attribute]) -> Node:
    node = replace(bind_attributes(node, bindings), name="")
    return map_subgraphs(node, lambda graph: replace(graph, nodes=tuple(_bound(one, bindings) for one in graph.nodes)))


def by_lowering(node: Node, rewriter: Rewriter) -> None:
    if any(map(rewriter.is_read, node.outputs)):  # A rule may be able to give only some of the outputs.
        node = replace(node, outputs=tuple(name if rewriter.is_read(name) else "" for name in node.outputs))
    lowered = lower_node(node, [rewriter[name] for name in node.inputs], make_oracle(), rewriter.names)
    if not lowered.complete:
        causes = (problem.reason or problem.message for problem in lowered.problems)
        raise Refusal(next(causes, "too little is known of its inputs' types"))
    written = {name for one in lowered.nodes for name in one.outputs}
    names: dict[str, str] = {}
    copies = []
    for name, wire in lowered.outputs:
        if wire.name in written and wire.name not in names:
            names[wire.name] = name
        else:
            copies.append(Node.of("Identity", [names.get(wire.name, wire.name)], [name]))
    nodes = [renamed(one, lambda name: names.get(name, name)) for one in lowered.nodes]
    rewriter.add_all(needed_for(node.outputs, [*nodes, *copies]), LOWERED_OPSET)
