"""What an operator takes and gives at an opset, from ONNX's schemas."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any

import onnx

from graphkit.ir import Fact, dtypes

_DTYPES = {dtypes.schema_name(dtype): dtype for dtype in dtypes.ALL}
_ANY_OPSET = 2**30
_WRAPPED = re.compile(r"(tensor|seq|optional)\((.*)\)")


@dataclass(frozen=True, slots=True)
class FormalParameter:
    """Operands of one `variable` must agree, unless `mixed` says that this list of operands need not."""

    name: str
    variable: str
    allowed: frozenset[str]
    optional: bool
    variadic: bool
    mixed: bool


@dataclass(frozen=True, slots=True, eq=False)
class Signature:
    """`attributes` maps a name to its kind. `schema` is ONNX's own, or None for an operator of the runtime alone."""

    domain: str
    op: str
    since: int
    deprecated: bool
    inputs: tuple[FormalParameter, ...]
    outputs: tuple[FormalParameter, ...]
    input_counts: range
    output_counts: range
    attributes: Mapping[str, str]
    required: tuple[str, ...]
    schema: Any

    def input(self, position: int) -> FormalParameter | None:
        return _formal_at(self.inputs, position)

    def output(self, position: int) -> FormalParameter | None:
        return _formal_at(self.outputs, position)

    def bind(self, inputs: Sequence[Fact]) -> dict[str, str]:
        """Each type variable's type: the only one allowed, else that of the first operand that has the variable."""
        bound = {formal.variable: min(formal.allowed) for formal in self.outputs if len(formal.allowed) == 1}
        for position, fact in enumerate(inputs):
            if (formal := self.input(position)) and not formal.mixed and (name := type_of(fact)):
                bound.setdefault(formal.variable, name)
        return bound


def _formal_at(formals: tuple[FormalParameter, ...], position: int) -> FormalParameter | None:
    if position < len(formals):
        return formals[position]
    return formals[-1] if formals and formals[-1].variadic else None


@cache
def type_name(spelling: str) -> str:
    """A schema's "tensor(float)" as "float32", and its "seq(tensor(float))" as "sequence<float32>"."""
    match = _WRAPPED.fullmatch(spelling)
    if match is None:
        return spelling
    if match[1] == "tensor":
        return _DTYPES.get(match[2], spelling)
    return f"{'sequence' if match[1] == 'seq' else 'optional'}<{type_name(match[2])}>"


def type_of(fact: Fact) -> str | None:
    """Spelled as by `type_name`. None where it is unknown, and for maps and sparse tensors, which go unchecked."""
    name = fact.dtype
    for wrapper in reversed(fact.container):
        if name is None or wrapper not in ("sequence", "optional"):
            return None
        name = f"{wrapper}<{name}>"
    return name


@cache
def onnx_operators() -> frozenset[tuple[str, str]]:
    """Each domain and operator that ONNX defines, at any opset."""
    return frozenset((schema.domain, schema.name) for schema in onnx.defs.get_all_schemas())


@lru_cache(maxsize=4096)
def onnx_signature(domain: str, op: str, opset: int | None) -> Signature | None:
    """ONNX's definition in force at `opset`, or None. An operator's versions are the same objects on every call."""
    if opset is None or not (op + domain).isascii() or not onnx.defs.has(op, min(max(opset, 0), _ANY_OPSET), domain):
        return None
    return _onnx_version(domain, op, onnx.defs.get_schema(op, min(opset, _ANY_OPSET), domain).since_version)


@cache
def _onnx_version(domain: str, op: str, since: int) -> Signature:
    return read_signature(onnx.defs.get_schema(op, since, domain))


def nearest_signature(domain: str, op: str, opset: int | None = None) -> Signature | None:
    """The definition at `opset`; the newest if there is no opset, or the operator came later."""
    return onnx_signature(domain, op, opset) or onnx_signature(domain, op, _ANY_OPSET)


def read_signature(schema: Any) -> Signature:
    """Takes ONNX's OpSchema, or onnxruntime's."""
    return Signature(
        schema.domain,
        schema.name,
        schema.since_version,
        schema.deprecated,
        tuple(_formal(parameter, schema) for parameter in schema.inputs),
        tuple(_formal(parameter, schema) for parameter in schema.outputs),
        range(schema.min_input, schema.max_input + 1),
        range(schema.min_output, schema.max_output + 1),
        {name: attribute.type.name.lower() for name, attribute in schema.attributes.items()},
        tuple(sorted(name for name, attribute in schema.attributes.items() if attribute.required)),
        schema if isinstance(schema, onnx.defs.OpSchema) else None,
    )


@cache
def takes_any_attribute(defined: Signature) -> bool:
    """Schemas do not show this to Python, so ONNX's checker is tried with a stray attribute."""
    if defined.schema is None:
        return "LayerNormalization" in defined.op and not defined.domain
    inputs, outputs = ["x"] * defined.input_counts[0], ["y"] * max(1, defined.output_counts[0])
    context = onnx.checker.C.CheckerContext()
    context.ir_version, context.opset_imports = onnx.IR_VERSION, {defined.domain: defined.since}
    try:
        onnx.checker.check_node(onnx.helper.make_node(defined.op, inputs, outputs, domain=defined.domain, z=1), context)
    except onnx.checker.ValidationError as error:
        return "Unrecognized attribute" not in str(error)
    return True


def _formal(parameter: Any, schema: Any) -> FormalParameter:
    if isinstance(parameter, onnx.defs.OpSchema.FormalParameter):
        variable, homogeneous = parameter.type_str, parameter.is_homogeneous
        # `parameter.types` says the same, but raises in onnx 1.20.0.
        constraints = (one.allowed_type_strs for one in schema.type_constraints if one.type_param_str == variable)
        types = next(constraints, [variable])
    else:
        variable, homogeneous, types = parameter.typeStr, parameter.isHomogeneous, parameter.types
    option = parameter.option.name
    allowed = frozenset(map(type_name, types))
    variadic = option == "Variadic"
    return FormalParameter(
        parameter.name, variable, allowed, option == "Optional", variadic, variadic and not homogeneous
    )
