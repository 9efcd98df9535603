"""ONNX's own schemas, for the operators that have no rule here."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import onnx
from onnx import defs, numpy_helper, shape_inference

from graphkit.errors import GraphkitError
from graphkit.formats.onnx import node_proto, read_type, type_proto
from graphkit.infer.call import ABSENT, Call
from graphkit.infer.constants import array_of
from graphkit.ir import UNKNOWN, Expr, Fact, Node, dtypes
from graphkit.ir.dims import dim_param

_NOT_INFERRED = (onnx.checker.ValidationError, ValueError, RuntimeError, IndexError, GraphkitError)


@dataclass(frozen=True, slots=True)
class Objection:
    """Why ONNX's inference rejects a node, in its own words."""

    reason: str


@lru_cache(1024)
def schema_of(domain: str, op: str, opset: int) -> defs.OpSchema | None:
    """The schema at this opset, or the newest if the operator came later."""
    if not (op.isascii() and domain.isascii() and defs.has(op, domain)):
        return None
    try:
        return defs.get_schema(op, min(max(opset, 1), 2**30), domain)
    except defs.SchemaError:
        return defs.get_schema(op, domain)


def schema_dtypes(call: Call) -> list[Fact]:
    """The element types that the schema fixes, or ties to an operand's."""
    schema = schema_of(call.node.domain, call.node.op, call.opset)
    if schema is None or not schema.outputs:
        return []
    bound = {f"tensor({dtypes.schema_name(dtype)})": dtype for dtype in dtypes.ALL}
    for constraint in schema.type_constraints:
        if len(constraint.allowed_type_strs) == 1 and constraint.allowed_type_strs[0] in bound:
            bound[constraint.type_param_str] = bound[constraint.allowed_type_strs[0]]
    for formal, fact in zip(schema.inputs, call.inputs, strict=False):
        if fact.dtype and not fact.container and formal.is_homogeneous:
            bound.setdefault(formal.type_str, fact.dtype)
    formals = [schema.outputs[min(place, len(schema.outputs) - 1)] for place in range(len(call.node.outputs))]
    return [Fact(bound.get(formal.type_str)) for formal in formals]


def breaks_schema(call: Call) -> bool:
    """Whether the node lacks an operand, a result or an attribute that ONNX requires, or has too many."""
    node, schema = call.node, schema_of(call.node.domain, call.node.op, call.opset)
    return schema is not None and (
        not schema.min_input <= len(node.inputs) <= schema.max_input
        or not schema.min_output <= len(node.outputs) <= schema.max_output
        or "" in node.inputs[: schema.min_input]
        or any(formal.required and node.attribute(name) is None for name, formal in schema.attributes.items())
    )


def infer_by_schema(call: Call) -> list[Fact] | None:
    """None if ONNX does not know the operator."""
    node = call.node
    schema = schema_of(node.domain, node.op, call.opset)
    if schema is None:
        return None
    operands = [fact for fact in call.inputs if fact is not ABSENT]
    # ONNX's inference functions read operands and attributes unchecked, so they get only well-formed nodes.
    if any(fact.dtype is None or fact.shape is None for fact in operands) or any(node.subgraphs()):
        return schema_dtypes(call)
    found = onnx_inference(schema, node, call.inputs)
    if isinstance(found, Objection) or not found:
        return schema_dtypes(call)
    pairs = zip(found, schema_dtypes(call), strict=False)
    return [Fact(fact.dtype or by_type.dtype, fact.shape, container=fact.container) for fact, by_type in pairs]


def onnx_inference(schema: defs.OpSchema, node: Node, operands: Sequence[Fact]) -> list[Fact] | Objection:
    """The results by the schema's own inference function; none for a node that does not keep to the schema."""
    try:
        found = _infer(schema, node, operands)
    except shape_inference.InferenceError as error:
        return Objection(" ".join(re.sub(r"\[\w+InferenceError\]", "", str(error)).split()).rstrip("."))
    except _NOT_INFERRED:
        return []
    known = {dim_param(size): size for fact in operands for size in fact.shape or () if isinstance(size, Expr)}
    facts = []
    for position in range(len(node.outputs)):
        fact = read_type(found[f"y{position}"]) if f"y{position}" in found else UNKNOWN
        shape = fact.shape and tuple(known.get(dim_param(s)) if isinstance(s, Expr) else s for s in fact.shape)
        facts.append(Fact(fact.dtype, shape, container=fact.container))
    return facts


def _infer(schema: defs.OpSchema, node: Node, operands: Sequence[Fact]) -> dict[str, onnx.TypeProto]:
    proto = node_proto(node)
    proto.input[:] = ["" if fact is ABSENT else f"x{position}" for position, fact in enumerate(operands)]
    proto.output[:] = [name and f"y{position}" for position, name in enumerate(node.outputs)]
    types, data = {}, {}
    for name, fact in zip(proto.input, operands, strict=True):
        if name:
            types[name] = type_proto(fact)
            if (array := array_of(fact)) is not None:
                data[name] = numpy_helper.from_array(array)
    return shape_inference.infer_node_outputs(schema, proto, types, data)
