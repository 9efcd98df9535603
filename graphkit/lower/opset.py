"""The opset that rules write, and what its operators take."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache

import onnx

from graphkit.ir import Fact, Node, dtypes

# The first with every operator that the rules need. Later ones mostly add narrow dtypes, and shut out older runtimes.
LOWERED_OPSET = 20
LOWERED_IR_VERSION = 9


@dataclass(frozen=True, slots=True)
class Formal:
    """Inputs with the same `parameter` share a dtype. `tensors` are the dtypes allowed for a tensor."""

    parameter: str
    tensors: frozenset[str]
    required: bool


@cache
def _formals(op: str) -> tuple[Formal, ...]:
    options = onnx.defs.OpSchema.FormalParameterOption
    return tuple(
        Formal(
            formal.type_str,
            frozenset(dtype for dtype in dtypes.ALL if f"tensor({dtypes.schema_name(dtype)})" in formal.types),
            formal.option != options.Optional,
        )
        for formal in onnx.defs.get_schema(op, LOWERED_OPSET).inputs
    )


def formal_inputs(op: str, count: int) -> tuple[Formal, ...]:
    """At least `count` of them: the last one repeats."""
    formals = _formals(op)
    return formals + formals[-1:] * (count - len(formals))


@cache
def data_outputs(op: str) -> tuple[bool, ...]:
    """For each formal output, whether it has the dtype of the operator's data."""
    parameter = data_parameter(op)
    return tuple(formal.type_str == parameter for formal in onnx.defs.get_schema(op, LOWERED_OPSET).outputs)


@cache
def data_parameter(op: str) -> str | None:
    """The type parameter of the inputs that hold data, as opposed to indices, shapes and conditions."""
    return next((formal.parameter for formal in _formals(op) if "float32" in formal.tensors), None)


def type_fault(node: Node, facts: Mapping[str, Fact]) -> str | None:
    """Why ONNX's checker would refuse the node's inputs."""
    bound: dict[str, str] = {}
    for place, formal in enumerate(formal_inputs(node.op, len(node.inputs))):
        name = node.inputs[place] if place < len(node.inputs) else ""
        if not name:
            if formal.required:
                return "an operand is missing"
        elif (dtype := facts[name].dtype) and not facts[name].container:
            if dtype not in formal.tensors:
                return f"ONNX's {node.op} does not take {dtype} here"
            if bound.setdefault(formal.parameter, dtype) != dtype:
                return f"ONNX's {node.op} does not take {bound[formal.parameter]} together with {dtype}"
    return None
