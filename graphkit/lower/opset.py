"""The opset that rules write, and which operands and results of its operators hold their data."""

from functools import cache, lru_cache

from graphkit.ir import Fact
from graphkit.ops.schema import FormalParameter, Signature, onnx_signature
from graphkit.ops.versions import refused_type

# The first with every operator that the rules need. Later ones mostly add narrow dtypes, and shut out older runtimes.
LOWERED_OPSET = 20
LOWERED_IR_VERSION = 9


def _signature(op: str) -> Signature:
    if (signature := onnx_signature("", op, LOWERED_OPSET)) is None:
        raise ValueError(f"ONNX's opset {LOWERED_OPSET} has no operator {op!r}")
    return signature


def formal_inputs(op: str, count: int) -> tuple[FormalParameter, ...]:
    """At least `count` of them: the last one repeats."""
    formals = _signature(op).inputs
    return formals + formals[-1:] * (count - len(formals))


@cache
def data_outputs(op: str) -> tuple[bool, ...]:
    """For each formal output, whether it has the dtype of the operator's data."""
    return tuple(formal.variable == data_variable(op) for formal in _signature(op).outputs)


@cache
def data_variable(op: str) -> str | None:
    """The type variable of the inputs that hold data, as opposed to indices, shapes and conditions."""
    return next((formal.variable for formal in _signature(op).inputs if "float32" in formal.allowed), None)


@lru_cache(maxsize=1024)
def type_fault(op: str, dtypes: tuple[str | None, ...]) -> str | None:
    """Why ONNX's checker would refuse inputs of these dtypes. "" is one that is left out, and None goes unchecked."""
    signature = _signature(op)
    pairs = zip(dtypes, formal_inputs(op, len(dtypes)), strict=False)
    if len(dtypes) < signature.input_counts.start or any(one == "" and not formal.optional for one, formal in pairs):
        return "an operand is missing"
    refusal = refused_type(signature, [Fact(dtype or None) for dtype in dtypes], [])
    return refusal and f"ONNX's {op} {refusal}"
