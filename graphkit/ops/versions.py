"""The versions of each operator, and which of them a node is written for."""

from dataclasses import replace
from functools import cache, lru_cache
from itertools import takewhile

from onnx import defs, helper

from graphkit.ir import Fact, Node
from graphkit.ops.schema import Signature, onnx_signature, type_of
from graphkit.ops.traits import SOFTMAXES

# The opset at which an operator took another meaning for the same form.
REDEFINED_AT = dict.fromkeys(SOFTMAXES, 13) | {"RoiAlign": 16, "DFT": 20, "GroupNormalization": 21}


def newest_opset() -> int:
    """The newest that the installed onnx describes."""
    return int(defs.onnx_opset_version())


@lru_cache(maxsize=4096)
def history(op: str, domain: str = "") -> tuple[Signature, ...]:
    """Oldest first; empty for an operator that ONNX does not define."""
    versions: list[Signature] = []
    opset = newest_opset()
    while opset and (version := onnx_signature(domain, op, opset)):
        versions.append(version)
        opset = version.since - 1
    return tuple(reversed(versions))


def default_of(version: Signature, name: str) -> object:
    assert version.schema is not None
    stored = version.schema.attributes[name].default_value
    value = helper.get_attribute_value(stored) if stored.type else None
    return value.decode() if isinstance(value, bytes) else value


def has_surplus(node: Node, version: Signature) -> bool:
    return (
        len(node.inputs) >= version.input_counts.stop
        or len(node.outputs) >= version.output_counts.stop
        or any(attribute.name not in version.attributes for attribute in node.attributes)
    )


def trimmed(node: Node, version: Signature) -> Node:
    """The node without unnamed inputs and outputs past the version's last; the same object if it has none."""
    ends = (node.inputs, version.input_counts[-1]), (node.outputs, version.output_counts[-1])
    inputs, outputs = (names if any(names[end:]) else names[:end] for names, end in ends)
    return node if (inputs, outputs) == (node.inputs, node.outputs) else replace(node, inputs=inputs, outputs=outputs)


@cache
def _required_inputs(version: Signature) -> int:
    return len(list(takewhile(lambda formal: not formal.optional and not formal.variadic, version.inputs)))


def has_inputs(node: Node, version: Signature) -> bool:
    count = _required_inputs(version)
    return len(node.inputs) >= count and all(node.inputs[:count])


def fits(node: Node, version: Signature) -> bool:
    return not has_surplus(node, version) and has_inputs(node, version) and all(map(node.attribute, version.required))


def refused_type(version: Signature, inputs: list[Fact], outputs: list[Fact]) -> str | None:
    """What the version has against operands of these types, or None."""
    bound: dict[str, str] = {}
    for formal_at, facts in ((version.input, inputs), (version.output, outputs)):
        for position, name in enumerate(map(type_of, facts)):
            formal = formal_at(position)
            if name is None or formal is None:
                continue
            if name not in formal.allowed:
                return f"does not take {name}"
            if not formal.mixed and bound.setdefault(formal.variable, name) != name:
                return f"does not mix {bound[formal.variable]} with {name}"
    return None


def written_for(node: Node, opset: int) -> int:
    """`opset`, unless the node's form belongs to another version of its operator: then that version's opset."""
    if not history(node.op):
        return opset
    if (told := told_by_content(node, opset)) is not None:
        return told
    current = onnx_signature("", node.op, opset)
    # The first GroupNormalization is deprecated for its meaning; its form is that of its successor.
    if current is not None and fits(node, current) and (not current.deprecated or node.op == "GroupNormalization"):
        return opset
    return _nearest_fitting(node, opset, current)


def _nearest_fitting(node: Node, opset: int, current: Signature | None) -> int:
    """The opset of another version than `current` that explains the node's form, older ones first."""
    usable = [version for version in history(node.op) if not version.deprecated]
    newer = [version for version in usable if version.since > opset]
    older = [version for version in reversed(usable) if version.since <= opset and version is not current]
    if current is not None and not current.deprecated and not has_surplus(node, current):
        older = []  # That an older version required less does not tell what was left out.
    for version in (*older, *newer):
        if fits(node, version):
            return version.since
    # A node may mix two forms, such as a Pad with its pads as an input and its value as an attribute.
    strays = {attribute.name for attribute in node.attributes} - (current.attributes.keys() if current else set())
    for version in older:
        if strays & version.attributes.keys():
            return version.since
    return newer[0].since if current is None and newer else opset


def told_by_content(node: Node, opset: int) -> int | None:
    """Forms that a signature alone does not tell apart."""
    match node.op:
        case "Split" if opset >= 18 and not any(node.inputs[1:]) and node.attribute("num_outputs") is None:
            return 11 if node.attribute("split") else 13
        case "Split" if 1 < opset < 13 and len(node.inputs) == 2:
            return 13
        case "Resize" if opset >= 11 and len(node.inputs) == 2:
            return 10
        case "Upsample" if opset >= 7 and node.attr("mode") == "bilinear":
            return 1
        case "GridSample" if opset >= 20 and node.attr("mode") in ("bilinear", "bicubic"):
            return 16
        case "GridSample" if 16 <= opset < 20 and node.attr("mode") in ("linear", "cubic"):
            return 20
        case "Cast" if opset >= 6 and isinstance(node.attr("to"), str):
            return 1
    return None
