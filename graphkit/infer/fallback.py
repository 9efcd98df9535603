"""ONNX's own schemas, for the operators that have no rule here."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import onnx
from onnx import defs, numpy_helper, shape_inference

from graphkit.errors import GraphkitError
from graphkit.formats.onnx import node_proto, read_type, type_proto
from graphkit.infer.call import ABSENT, Call
from graphkit.infer.constants import array_of
from graphkit.ir import UNKNOWN, Expr, Fact, Node, dtypes
from graphkit.ir.dims import dim_param
from graphkit.ops.schema import Signature, nearest_signature

_NOT_INFERRED = (onnx.checker.ValidationError, ValueError, RuntimeError, IndexError, GraphkitError)


@dataclass(frozen=True, slots=True)
class InferenceFailure:
    """Why ONNX's inference rejects a node, in its own words."""

    reason: str


def _signature(call: Call) -> Signature | None:
    return nearest_signature(call.node.domain, call.node.op, call.opset)


def schema_dtypes(call: Call) -> list[Fact]:
    """The dtypes that the schema fixes, or ties to an operand's."""
    if (defined := _signature(call)) is None:
        return []
    bound = {variable: Fact(name) for variable, name in defined.bind(call.inputs).items() if name in dtypes.ALL}
    formals = map(defined.output, range(len(call.node.outputs)))
    return [bound.get(formal.variable, UNKNOWN) if formal else UNKNOWN for formal in formals]


def breaks_schema(call: Call) -> bool:
    """Whether the node lacks an operand, a result or an attribute that ONNX requires, or has too many."""
    node, defined = call.node, _signature(call)
    return defined is not None and (
        len(node.inputs) not in defined.input_counts
        or len(node.outputs) not in defined.output_counts
        or "" in node.inputs[: defined.input_counts.start]
        or not all(map(node.attribute, defined.required))
    )


def infer_by_schema(call: Call) -> list[Fact] | None:
    """None if ONNX does not know the operator."""
    node, defined = call.node, _signature(call)
    if defined is None:
        return None
    typed = schema_dtypes(call)
    # ONNX's inference functions read operands and attributes unchecked, so they get only well-formed nodes.
    if any(fact is not ABSENT and None in (fact.dtype, fact.shape) for fact in call.inputs) or any(node.subgraphs()):
        return typed
    found = onnx_inference(defined.schema, node, call.inputs)
    if isinstance(found, InferenceFailure) or not found:
        return typed
    pairs = zip(found, typed, strict=False)
    return [Fact(fact.dtype or by_type.dtype, fact.shape, container=fact.container) for fact, by_type in pairs]


def onnx_inference(schema: defs.OpSchema, node: Node, operands: Sequence[Fact]) -> list[Fact] | InferenceFailure:
    """The results by the schema's own inference function; none for a node that does not keep to the schema."""
    try:
        found = _infer(schema, node, operands)
    except shape_inference.InferenceError as error:
        return InferenceFailure(" ".join(re.sub(r"\[\w+InferenceError\]", "", str(error)).split()).rstrip("."))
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
