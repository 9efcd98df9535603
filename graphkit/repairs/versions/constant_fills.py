"""How old exporters made a tensor of one value: ConstantFill, ConstantLike, and Sub(x, x)."""

from collections.abc import Iterator

import numpy as np

from graphkit.infer import constant_of
from graphkit.infer.analysis import Analysis
from graphkit.ir import Node, Value, dtypes
from graphkit.rewrite.finding import Finding, finding
from graphkit.rewrite.offers import offer
from graphkit.rewrite.opsets.expansion import by_lowering
from graphkit.rewrite.pattern import Pattern, match
from graphkit.rewrite.registry import code, define_pass, node_check
from graphkit.rewrite.rewriter import RewriteRule, become

CONSTANT_FILL = code("constant-fill", "ConstantFill has been withdrawn from ONNX.")
CONSTANT_LIKE = code("constant-like", "ConstantLike never reached a release of ONNX, and no runtime knows it.")
SELF_SUBTRACTION = code("self-subtraction", "Sub(x, x), the way old exporters wrote zeros_like and full_like.")

FILL_TO_LIKE = define_pass(
    "constant_fill_to_constant_like",
    "Turns a ConstantFill of a tensor's shape into ConstantLike of that tensor, and any other into ConstantOfShape.",
)
LIKE_TO_OF_SHAPE = define_pass(
    "constant_like_to_constant_of_shape", "Turns ConstantLike into Shape and ConstantOfShape, which runtimes know."
)
ZEROS_TO_LIKE = define_pass(
    "zeros_like_to_constant_like",
    "Turns Sub(x, x) and Add(Sub(x, x), v) into ConstantLike. The result differs where x holds NaN or infinity: "
    "it was NaN there.",
    safe=False,
)

_SHAPE_OF = Pattern("Shape", "x")
_MINUS_ITSELF = Pattern("Sub", "x", "x")


def _as_constant_like(like: str, dtype: int | None, value: float) -> RewriteRule:
    return lambda node, rewriter: become(node, "ConstantLike", like, dtype=dtype, value=float(value))


def _fits_float_attribute(value: object) -> bool:
    with np.errstate(over="ignore"):
        return isinstance(value, int | float) and (float(np.float32(value)) == value or value != value)


def _shape_donor(node: Node, analysis: Analysis) -> Value | None:
    """The tensor whose whole shape a ConstantFill takes."""
    source = next(iter(analysis.wiring.reads[node]), None)
    if source is None or node.attr("extra_shape") or any(attribute.ref for attribute in node.attributes):
        return None
    if not node.attr("input_as_shape"):
        return source
    shape = source.producer
    bound = match(analysis, _SHAPE_OF, shape) if shape is not None and not shape.attributes else None
    return bound["x"] if bound and analysis.wiring.is_visible(bound["x"], node) else None


@node_check("ConstantFill")
def constant_fill(node: Node, analysis: Analysis) -> Iterator[Finding]:
    found = finding(CONSTANT_FILL, f"{node.label} uses an operator that ONNX has withdrawn", node).superseding()
    donor = _shape_donor(node, analysis)
    dtype, value = node.attr("dtype", dtypes.to_onnx("float32")), node.attr("value", 0.0)
    if donor is not None and isinstance(dtype, int) and _fits_float_attribute(value):
        rule = _as_constant_like(donor.name, dtype, value)
        yield offer(found, analysis, node, FILL_TO_LIKE, rule, f"made {node.label} a ConstantLike of {donor.name!r}")
    else:
        yield offer(found, analysis, node, FILL_TO_LIKE, by_lowering, f"made {node.label} a ConstantOfShape", 9)


@node_check("ConstantLike")
def constant_like(node: Node, analysis: Analysis) -> Iterator[Finding]:
    found = finding(CONSTANT_LIKE, f"{node.label} uses an operator that no runtime knows", node).superseding()
    yield offer(found, analysis, node, LIKE_TO_OF_SHAPE, by_lowering, f"made {node.label} a ConstantOfShape", 9)


def _added_number(node: Node, zeros: Value, analysis: Analysis) -> float | None:
    """The one constant number that an Add puts on the zeros, if that leaves their shape and type alone."""
    others = [value for value in analysis.wiring.reads[node] if value is not zeros]
    if (node.domain, node.op, len(node.inputs), len(others)) != ("", "Add", 2, 1):
        return None
    added, fact = constant_of(analysis, others[0]), analysis.fact(zeros)
    if added is None or added.size != 1 or added.ndim > (fact.rank or 0) or added.dtype.kind not in "iuf":
        return None
    if fact.dtype != added.dtype.name and not dtypes.is_float(fact.dtype):
        return None
    number: float = added.astype(dtypes.to_numpy(fact.dtype or "")).item()
    return number if _fits_float_attribute(number) else None


@node_check("Sub")
def self_subtraction(node: Node, analysis: Analysis) -> Iterator[Finding]:
    bound, zeros = match(analysis, _MINUS_ITSELF, node), analysis.wiring.first_output(node)
    if bound is None or zeros is None or len(node.outputs) > 1:
        return
    source, dtype = bound["x"], analysis.fact(bound["x"]).dtype
    fills = {
        add: number
        for add in zeros.consumers
        if (number := _added_number(add, zeros, analysis)) is not None and analysis.wiring.is_visible(source, add)
    }
    if zeros.returned or not fills or len(fills) < len(zeros.consumers):
        fills[node] = 0.0
    caveat = "" if dtypes.is_integer(dtype) else f", which differs where {source.name!r} is NaN or infinity"
    for filler, number in fills.items():
        message = (
            f"{filler.label} makes a tensor of {number:g} from {source.name!r} minus itself, as old exporters wrote "
            f"{'zeros_like' if filler is node else 'full_like'}; it can be a plain fill{caveat}"
        )
        rule = _as_constant_like(source.name, dtypes.to_onnx(dtype) if dtype else None, number)
        found = finding(SELF_SUBTRACTION, message, *dict.fromkeys((filler, node)), severity="note")
        yield offer(found, analysis, filler, ZEROS_TO_LIKE, rule, f"made {filler.label} a ConstantLike{caveat}")
