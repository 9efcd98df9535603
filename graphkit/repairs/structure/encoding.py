"""Faults in how a file spells a node, which reading it here smooths over and the runtime does not."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from onnx import AttributeProto, NodeProto

from graphkit.formats.onnx.reader import ATTRIBUTE_FIELDS
from graphkit.infer.analysis import Analysis
from graphkit.ir import Node, Patch
from graphkit.messages import listed
from graphkit.repairs.operators.schema import ATTRIBUTE_TYPE, CONVERT_ATTRIBUTES
from graphkit.rewrite.finding import Finding, finding
from graphkit.rewrite.registry import code, define_pass, document_check

DOMAIN_ALIAS = code("domain-alias", "A node in a subgraph spells the default domain 'ai.onnx'.")
CLEAR_DOMAINS = define_pass("clear_domain_aliases", "Writes the domain 'ai.onnx' as the empty name.")

_FIRST_IR_WITH_ATTRIBUTE_TYPES = 2
_NOT_VALUES = frozenset({"name", "type", "doc_string", "ref_attr_name"})


@document_check
def attribute_encodings(analysis: Analysis) -> Iterator[Finding]:
    needs_types = analysis.document.ir_version >= _FIRST_IR_WITH_ATTRIBUTE_TYPES
    sound: set[int] = set()  # Nodes share their equal attributes.
    for node in analysis.wiring.nodes():
        for attribute in node.attributes:
            proto = attribute.proto
            if id(attribute) in sound or not isinstance(proto, AttributeProto):
                continue
            fields = [field.name for field, _ in proto.ListFields() if field.name not in _NOT_VALUES]
            if len(fields) > 1 or (fields and fields[0] != ATTRIBUTE_FIELDS.get(attribute.kind)):
                message = f"{node.label} gives {attribute.name!r} as {attribute.kind}, but fills {listed(fields)}"
                yield finding(ATTRIBUTE_TYPE, message, node)
            elif needs_types and fields and not proto.type:
                found = finding(ATTRIBUTE_TYPE, f"{node.label} does not state the type of {attribute.name!r}", node)
                remedy = f"stated that {attribute.name!r} of {node.label} is {attribute.kind}"
                yield found.fixed_by(CONVERT_ATTRIBUTES, partial(_state_types, node), remedy)
            else:
                sound.add(id(attribute))


def _state_types(node: Node) -> Patch:
    typed = (one if one.proto is None or one.proto.type else replace(one, proto=None) for one in node.attributes)
    return Patch.replace(node, replace(node, attributes=tuple(typed)))


@document_check
def domain_aliases(analysis: Analysis) -> Iterator[Finding]:
    for scope in analysis.wiring.scopes:
        for node in scope.graph.nodes if scope.parent is not None else ():
            if not node.domain and isinstance(node.proto, NodeProto) and node.proto.domain:
                message = f"{node.label} has the domain 'ai.onnx', which the runtime takes only in the main graph"
                remedy = f"wrote the domain of {node.label} as the empty name"
                yield finding(DOMAIN_ALIAS, message, node).fixed_by(CLEAR_DOMAINS, partial(_clear_domain, node), remedy)


def _clear_domain(node: Node) -> Patch:
    proto = NodeProto()
    proto.CopyFrom(node.proto)
    proto.ClearField("domain")
    return Patch.replace(node, replace(node, proto=proto))
