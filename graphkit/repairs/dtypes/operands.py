"""Operands of a type that their operator, or the runtime's kernel for it, does not take."""

from collections.abc import Iterator
from functools import partial

from graphkit.errors import GraphkitError
from graphkit.infer.analysis import Analysis
from graphkit.ir import Node, Patch
from graphkit.messages import listed
from graphkit.repairs.dtypes.casts import apply_plan, cast_inputs
from graphkit.repairs.dtypes.constraints import CastPlan
from graphkit.repairs.dtypes.integer_decompositions import can_decompose, decompose
from graphkit.repairs.dtypes.kernel_support import FIRST_OPSET_WITH_KERNELS
from graphkit.repairs.dtypes.promotion import FLOATS, INTEGERS
from graphkit.repairs.dtypes.walk import type_walk
from graphkit.rewrite.finding import Finding, finding
from graphkit.rewrite.opsets.conversion import change_opset
from graphkit.rewrite.registry import code, define_pass, document_check, node_check
from graphkit.runtime import kernels

CONDITION = code("condition-not-bool", "A condition or a logical operand is a number, where bool is required.")
MASK = code("bool-in-arithmetic", "A bool mask is used where numbers are required.")
MIXED = code("mixed-dtypes", "Values that must have one dtype have several.")
INDEX = code("index-dtype", "A shape, an axis, a count or an index is not of the required integer type.")
DISALLOWED = code("type-not-allowed", "An operator does not take this type at any later opset either.", generic=True)
NEWER = code("needs-newer-opset", "An operator takes this type only from a later opset on.", generic=True)
NO_KERNEL = code("no-kernel", "A node is valid, but the installed onnxruntime has no CPU kernel for it.", generic=True)
HALF = code("half-conversion", "A conversion to float16 redeclared a value that is still computed as float32.")

FINISH_HALF = define_pass("finish_half_conversion", "Converts a float32 value that is declared and used as float16.")
TO_BOOL = define_pass("cast_conditions_to_bool", "Casts conditions and logical operands to bool.")
CAST_MASKS = define_pass("cast_masks", "Casts a bool mask that is used in arithmetic to the other operands' dtype.")
UNIFY = define_pass(
    "unify_dtypes",
    "Casts mixed operands to one type: the one that the outputs are declared as, else that of the tensor over a scalar "
    "or a constant, else the widest. No integer is truncated.",
)
CAST_INDICES = define_pass("cast_indices", "Casts shapes, axes and indices to the required integer type.")
CAST_OPERANDS = define_pass("cast_operands", "Casts an operand to the nearest dtype that its operator allows.")
USE_KERNEL = define_pass(
    "compute_in_supported_dtype",
    "Computes a node in a type that has a kernel and casts the result back. float64 may be computed as float32, "
    "and 64-bit integers as float64.",
)
USE_NARROW_KERNEL = define_pass(
    "compute_in_narrower_dtype",
    "Computes an integer node in a narrower type that has a kernel. Large values do not survive it.",
    safe=False,
)

_CODES_AND_PASSES = {
    "condition": (CONDITION, TO_BOOL),
    "mask": (MASK, CAST_MASKS),
    "mixed": (MIXED, UNIFY),
    "index": (INDEX, CAST_INDICES),
    "disallowed": (DISALLOWED, CAST_OPERANDS),
    "newer": (NEWER, "raise_opset_for_dtypes"),
    "kernel": (NO_KERNEL, USE_KERNEL),
    "half": (HALF, FINISH_HALF),
}


def _plans(analysis: Analysis) -> Iterator[CastPlan]:
    for plan in type_walk(analysis).settled_faults(CastPlan):
        # A kernel that is missing before opset 7 is the opset's fault, whatever the type.
        is_too_old = not plan.node.domain and (analysis.wiring.opset(plan.node) or 0) < FIRST_OPSET_WITH_KERNELS
        if not (plan.kind == "kernel" and is_too_old):
            yield plan


@document_check
def operand_types(analysis: Analysis) -> Iterator[Finding]:
    for plan in _plans(analysis):
        node, (name, pass_name) = plan.node, _CODES_AND_PASSES[plan.kind]
        culprits = [node.inputs[position] for position in dict(plan.casts) or plan.group.inputs]
        # The runtime turns a Constant into a weight before it checks types; other runtimes do not.
        is_tolerated = plan.kind == "newer" and node.op == "Constant" and not analysis.wiring.scope_of[node].function
        message = describe(analysis, plan)
        found = finding(name, message, node, values=culprits, severity="warning" if is_tolerated else "error")
        if plan.kind == "newer":
            yield found.fixed_by(pass_name, remedy=f"let {node.label} have {plan.found[0]}, as opset {plan.opset} does")
        elif plan.opset:
            remedy = f"lowered the opset so that {node.label} has a kernel, as it does at opset {plan.opset}"
            yield found.fixed_by("lower_opset_for_kernels", remedy=remedy)
        elif can_decompose(analysis, plan):
            remedy = f"wrote {node.label} in operators that take {plan.found[0]}"
            yield found.fixed_by(pass_name, partial(decompose, analysis, plan), remedy)
        elif plan.casts or plan.dtype_attribute:
            chosen = USE_NARROW_KERNEL if plan.rounds else pass_name
            yield found.fixed_by(chosen, partial(apply_plan, analysis, plan), _remedy(plan))
        else:
            yield found


@node_check("Pad")
def narrow_pad_axes(node: Node, analysis: Analysis) -> Iterator[Finding]:
    """The schema allows int32 axes, but ONNX's inference reads constant ones as int64."""
    axes = analysis.wiring.reads[node][3] if len(node.inputs) == 4 else None
    if axes is not None and axes.origin != "input" and (tensor := axes.constant) and tensor.dtype == "int32":
        patch = partial(cast_inputs, analysis, node, {3: "int64"})
        message = f"{node.label} reads {axes.name!r} (int32), but the runtime takes constant axes only as int64"
        found = finding(INDEX, message, node, values=[axes.name])
        yield found.fixed_by(CAST_INDICES, patch, f"cast {axes.name!r} to int64 for {node.label}")


def describe(analysis: Analysis, plan: CastPlan) -> str:
    node, group = plan.node, plan.group
    if plan.kind == "kernel":
        return f"onnxruntime has no CPU kernel for {node.label}{_unsupported_case(analysis, plan)}"
    if plan.kind == "half":
        return f"{node.label} gives float32, but its result is declared and used as {plan.result}"
    if group.inputs:
        pairs = zip(group.inputs, plan.found, strict=True)
        has = "reads " + listed(dict.fromkeys(f"{node.inputs[position]!r} ({dtype})" for position, dtype in pairs))
    else:
        has = f"gives {plan.found[0]}"
    if plan.kind == "newer":
        opset = analysis.wiring.opset(node)
        return f"{node.label} {has}, which {node.op} allows from opset {plan.opset} on; the model has opset {opset}"
    if len(set(plan.found)) > 1 and plan.kind in ("mixed", "mask"):
        return f"{node.label} {has}, which must have one type"
    if plan.kind == "mask":
        return f"{node.label} {has}, but {node.op} takes numbers, not bool"
    allowed = sorted(group.formal.allowed, key=lambda name: (name not in FLOATS + INTEGERS, "<" in name, name))
    role = "input" if group.inputs else "output"
    return f"{node.label} {has}, but its {role} {group.formal.name} must be {listed(allowed, 'or', 9)}"


def _unsupported_case(analysis: Analysis, plan: CastPlan) -> str:
    node, opset = plan.node, analysis.wiring.opset(plan.node)
    if plan.casts or kernels.kernels(node.domain, node.op, opset or 0):
        return f" on {listed(plan.found)}" if plan.found else ""
    return f" at opset {opset}" if kernels.all_kernels(node.domain, node.op) else ""


def _remedy(plan: CastPlan) -> str:
    node = plan.node
    if plan.kind == "half":
        return f"made {node.label} give {plan.result}"
    targets = listed(dict.fromkeys([*(dtype for _, dtype in plan.casts), *filter(None, [plan.dtype_attribute])]))
    if plan.kind == "kernel":
        rounds = targets == "float64" and not {"int64", "uint64"}.isdisjoint(plan.found)
        caveat = ", which is exact only up to 2**53" if rounds else ""
        return f"computed {node.label} in {targets} instead of {listed(plan.found)}{caveat}"
    names = listed(dict.fromkeys(repr(node.inputs[position]) for position, _ in plan.casts))
    restored = f", and its result to {plan.result}" if plan.restores else ""
    return f"cast {names} to {targets} for {node.label}{restored}"


def raise_opset_for_dtypes(analysis: Analysis) -> Iterator[Patch]:
    plans = [plan for plan in _plans(analysis) if plan.kind == "newer"]
    if not plans:
        return
    try:
        yield change_opset(analysis, max(analysis.document.opsets.get("", 0), *(plan.opset for plan in plans)))
    except GraphkitError:
        if not any(plan.casts for plan in plans):
            raise
        yield from (apply_plan(analysis, plan) for plan in plans if plan.casts)


define_pass(
    "raise_opset_for_dtypes",
    "Raises the opset to the first that allows the types in use, keeping each operator's meaning.",
    run=raise_opset_for_dtypes,
)


def lower_opset_for_kernels(analysis: Analysis) -> Iterator[Patch]:
    if opsets := [plan.opset for plan in _plans(analysis) if plan.kind == "kernel" and plan.opset]:
        yield change_opset(analysis, min(opsets))


define_pass(
    "lower_opset_for_kernels",
    "Lowers the opset to the last at which the runtime has a kernel for every node, keeping each one's meaning.",
    run=lower_opset_for_kernels,
)
