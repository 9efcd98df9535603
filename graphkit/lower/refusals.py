"""How a rule refuses a node, and what each finding of a lowering means."""

from graphkit.errors import LoweringError

CODES = {
    "no-lowering": "An operator has no ONNX lowering.",
    "cannot-lower": "An operator has a lowering, but not for these operands or arguments.",
    "malformed-node": "An operator's operands or arguments are not of the number or kind that it takes.",
    "shape-conflict": "An operator's operands have shapes or dtypes that it cannot accept.",
    "input-type-needed": "The graph states no type for an input, and its consumers do not imply one.",
}


class CannotLower(LoweringError):
    """Raised by a rule for a form of its operator that it cannot express."""

    code = "cannot-lower"


class Malformed(CannotLower):
    """Raised by a rule for operands or arguments that the operator itself refuses."""

    code = "malformed-node"


class ShapeFault(CannotLower):
    """Raised by a rule for operands whose shapes or dtypes are provably wrong."""

    code = "shape-conflict"


class NotKnown(CannotLower):
    """A rule needs a dtype, rank or number that is unknown. Not reported if an earlier problem explains it."""
