"""The history of each default-domain operator's signature, and which version of it a node is written for."""

from dataclasses import dataclass
from functools import cache

from onnx import defs, helper

from graphkit.ir import Fact, Node, dtypes

_OPTION = defs.OpSchema.FormalParameterOption


@dataclass(frozen=True, slots=True, eq=False)
class Signature:
    """One version of an operator, copied out of ONNX's schema, whose fields are slow to read."""

    since: int
    schema: defs.OpSchema
    deprecated: bool
    kinds: dict[str, str]
    defaults: dict[str, object]
    required: frozenset[str]
    required_inputs: int
    max_inputs: int
    max_outputs: int
    input_types: tuple[tuple[str, frozenset[str]], ...]
    output_types: tuple[tuple[str, frozenset[str]], ...]

    def has_surplus(self, node: Node) -> bool:
        return (
            len(node.inputs) > self.max_inputs
            or len(node.outputs) > self.max_outputs
            or any(attribute.name not in self.kinds for attribute in node.attributes)
        )

    def has_inputs(self, node: Node) -> bool:
        return len(node.inputs) >= self.required_inputs and all(node.inputs[: self.required_inputs])

    def fits(self, node: Node) -> bool:
        return (
            not self.has_surplus(node)
            and self.has_inputs(node)
            and all(node.attribute(name) is not None for name in self.required)
        )

    def refused_type(self, inputs: list[Fact], outputs: list[Fact]) -> str | None:
        """What this version has against operands of these types, or None."""
        bound: dict[str, str] = {}
        for formals, facts in ((self.input_types, inputs), (self.output_types, outputs)):
            for position, fact in enumerate(facts):
                if fact.dtype is None or not formals:
                    continue
                variable, allowed = formals[min(position, len(formals) - 1)]
                spelled = _type_string(fact.dtype, fact.container)
                if spelled not in allowed:
                    return f"does not take {Fact(fact.dtype, container=fact.container)}"
                if variable and bound.setdefault(variable, fact.dtype) != fact.dtype:
                    return f"does not mix {bound[variable]} with {fact.dtype}"
        return None


@cache
def _type_string(dtype: str, container: tuple[str, ...]) -> str:
    text = f"tensor({dtypes.schema_name(dtype)})"
    for wrapper in reversed(container):
        text = f"{'seq' if wrapper == 'sequence' else wrapper}({text})"
    return text


def _formal_types(formals: list[defs.OpSchema.FormalParameter]) -> tuple[tuple[str, frozenset[str]], ...]:
    return tuple((formal.type_str if formal.is_homogeneous else "", frozenset(formal.types)) for formal in formals)


def _signature(schema: defs.OpSchema) -> Signature:
    attributes = schema.attributes
    defaults = {
        name: helper.get_attribute_value(formal.default_value)
        for name, formal in attributes.items()
        if formal.default_value.type
    }
    required = [position for position, formal in enumerate(schema.inputs) if formal.option == _OPTION.Single]
    leading = next((count for count, position in enumerate(required) if count != position), len(required))
    return Signature(
        schema.since_version,
        schema,
        schema.deprecated,
        {name: formal.type.name.lower() for name, formal in attributes.items()},
        {name: value.decode() if isinstance(value, bytes) else value for name, value in defaults.items()},
        frozenset(name for name, formal in attributes.items() if formal.required),
        leading,
        schema.max_input,
        schema.max_output,
        _formal_types(schema.inputs),
        _formal_types(schema.outputs),
    )


def newest_opset() -> int:
    """The newest that the installed onnx describes."""
    return int(defs.onnx_opset_version())


@cache
def _operators() -> frozenset[tuple[str, str]]:
    return frozenset((schema.domain, schema.name) for schema in defs.get_all_schemas())


def history(op: str, domain: str = "") -> tuple[Signature, ...]:
    """Oldest first; empty for an operator that ONNX does not define."""
    return _history(op, domain) if (domain, op) in _operators() else ()


@cache
def _history(op: str, domain: str) -> tuple[Signature, ...]:
    versions: list[Signature] = []
    opset = newest_opset()
    while opset and defs.has(op, opset, domain):
        versions.append(_signature(defs.get_schema(op, opset, domain)))
        opset = versions[-1].since - 1
    return tuple(reversed(versions))


def signature(op: str, opset: int, domain: str = "") -> Signature | None:
    for version in reversed(history(op, domain)):
        if version.since <= opset:
            return version
    return None


def written_for(node: Node, opset: int) -> int:
    """`opset`, unless the node's form belongs to another version of its operator: then that version's opset."""
    versions = history(node.op)
    if not versions:
        return opset
    if (told := _told_by_content(node, opset)) is not None:
        return told
    current = signature(node.op, opset)
    # The first GroupNormalization is deprecated for its meaning; its form is that of its successor.
    if current is not None and current.fits(node) and (not current.deprecated or node.op == "GroupNormalization"):
        return opset
    usable = [version for version in versions if not version.deprecated]
    newer = [version for version in usable if version.since > opset]
    older = [version for version in reversed(usable) if version.since <= opset and version is not current]
    if current is not None and not current.deprecated and not current.has_surplus(node):
        older = []  # That an older version required less does not tell what was left out.
    for version in (*older, *newer):
        if version.fits(node):
            return version.since
    # A node may mix two forms, such as a Pad with its pads as an input and its value as an attribute.
    strays = {attribute.name for attribute in node.attributes} - (current.kinds.keys() if current else set())
    for version in older:
        if strays & version.kinds.keys():
            return version.since
    return newer[0].since if current is None and newer else opset


def _told_by_content(node: Node, opset: int) -> int | None:
    """Forms that a signature alone does not tell apart."""
    match node.op:
        case "Split" if opset >= 18 and len(node.inputs) == 1 and node.attribute("num_outputs") is None:
            return 11 if node.attribute("split") else 13
        case "Split" if 1 < opset < 13 and len(node.inputs) == 2:
            return 13
        case "Resize" if opset >= 11 and len(node.inputs) == 2:
            return 10
        case "Upsample" if opset >= 7 and node.attr("mode") == "bilinear":
            return 1
        case "GridSample" if opset >= 20 and node.attr("mode") in ("bilinear", "bicubic"):
            return 16
        case "Cast" if opset >= 6 and isinstance(node.attr("to"), str):
            return 1
    return None
