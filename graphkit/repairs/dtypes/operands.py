"""Operands of a type that their operator, or the runtime's kernel for it, does not take."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from graphkit.errors import GraphkitError
from graphkit.infer.analysis import Analysis
from graphkit.ir import DocumentEdit, Function, Graph, Node, Patch, map_subgraphs
from graphkit.ir.graph import next_uid
from graphkit.messages import listed
from graphkit.repairs.dtypes.casts import apply_mend, cast_inputs
from graphkit.repairs.dtypes.constraints import Mend
from graphkit.repairs.dtypes.integer_decompositions import has_stand_in, stand_in
from graphkit.repairs.dtypes.kernel_support import FIRST_OPSET_WITH_KERNELS
from graphkit.repairs.dtypes.promotion import FLOATS, INTEGERS, stored_tensor
from graphkit.repairs.dtypes.walk import type_walk
from graphkit.rewrite.finding import Finding, finding
from graphkit.rewrite.opsets import change_opset
from graphkit.rewrite.registry import code, define_pass, document_check, node_check
from graphkit.runtime import kernels

CONDITION = code("condition-not-bool", "A condition or a logical operand is a number, where bool is required.")
MASK = code("bool-in-arithmetic", "A bool mask is used where numbers are required.")
MIXED = code("mixed-dtypes", "Values that must have one element type have several.")
INDEX = code("index-dtype", "A shape, an axis, a count or an index is not of the required integer type.")
DISALLOWED = code("type-not-allowed", "An operator does not take this type at any later opset either.", generic=True)
NEWER = code("needs-newer-opset", "An operator takes this type only from a later opset on.", generic=True)
NO_KERNEL = code("no-kernel", "A node is valid, but the installed onnxruntime has no CPU kernel for it.", generic=True)
HALF = code("half-conversion", "A conversion to float16 redeclared a value that is still computed as float32.")
BY_CALL = code("function-dtypes", "A local function has type faults that differ from one call to another.")

FINISH_HALF = define_pass(
    "finish_half_conversion", "Makes a value that is declared and used as float16 really float16."
)
TO_BOOL = define_pass("cast_conditions_to_bool", "Casts conditions and logical operands to bool.")
CAST_MASKS = define_pass("cast_masks", "Casts a bool mask to the type of the numbers that it meets.")
UNIFY = define_pass(
    "unify_dtypes",
    "Casts mixed operands to one type: the one that the outputs are declared as, else that of the tensor over a scalar "
    "or a constant, else the widest. No integer is truncated.",
)
CAST_INDICES = define_pass("cast_indices", "Casts shapes, axes and indices to the required integer type.")
CAST_OPERANDS = define_pass("cast_operands", "Casts an operand to the nearest type that is allowed.")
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
SPECIALIZE = define_pass(
    "specialize_functions", "Copies a local function for each set of argument types, to mend each apart."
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


def _is_too_old(analysis: Analysis, mend: Mend) -> bool:
    """A kernel that is missing before opset 7 is the opset's fault, whatever the type."""
    opset = analysis.wiring.opset(mend.node) or 0
    return mend.kind == "kernel" and not mend.node.domain and opset < FIRST_OPSET_WITH_KERNELS


def _mends(analysis: Analysis) -> Iterator[Mend]:
    for fault in type_walk(analysis).settled_faults():
        if isinstance(fault, Mend) and not _is_too_old(analysis, fault):
            yield fault


@document_check
def operand_types(analysis: Analysis) -> Iterator[Finding]:
    for mend in _mends(analysis):
        node, (name, pass_name) = mend.node, _CODES_AND_PASSES[mend.kind]
        culprits = [node.inputs[position] for position in dict(mend.casts) or mend.group.inputs]
        # The runtime turns a Constant into a weight before it checks types; other runtimes do not.
        is_tolerated = mend.kind == "newer" and node.op == "Constant" and not analysis.wiring.scope_of[node].function
        message = _message(analysis, mend)
        found = finding(name, message, node, values=culprits, severity="warning" if is_tolerated else "error")
        if mend.kind == "newer":
            yield found.fixed_by(pass_name, remedy=f"let {node.label} have {mend.found[0]}, as opset {mend.opset} does")
        elif mend.opset:
            remedy = f"lowered the opset so that {node.label} has a kernel, as it does at opset {mend.opset}"
            yield found.fixed_by("lower_opset_for_kernels", remedy=remedy)
        elif has_stand_in(analysis, mend):
            remedy = f"wrote {node.label} in operators that take {mend.found[0]}"
            yield found.fixed_by(pass_name, partial(stand_in, analysis, mend), remedy)
        elif mend.casts or mend.dtype_attribute:
            chosen = USE_NARROW_KERNEL if mend.rounds else pass_name
            yield found.fixed_by(chosen, partial(apply_mend, analysis, mend), _remedy(mend))
        else:
            yield found


@node_check("Pad")
def narrow_pad_axes(node: Node, analysis: Analysis) -> Iterator[Finding]:
    """The schema allows int32 axes, but ONNX's inference reads constant ones as int64."""
    axes = analysis.wiring.reads[node][3] if len(node.inputs) == 4 else None
    if axes is not None and axes.origin != "input" and (tensor := stored_tensor(axes)) and tensor.dtype == "int32":

        def patch() -> Patch:
            before, cast, constants = cast_inputs(analysis, node, {3: "int64"})
            return Patch.replace(node, *before, cast) + constants

        message = f"{node.label} reads {axes.name!r} (int32), but the runtime takes constant axes only as int64"
        found = finding(INDEX, message, node, values=[axes.name])
        yield found.fixed_by(CAST_INDICES, patch, f"cast {axes.name!r} to int64 for {node.label}")


def _message(analysis: Analysis, mend: Mend) -> str:
    node, group = mend.node, mend.group
    if mend.kind == "kernel":
        return _kernel_message(analysis, mend)
    if mend.kind == "half":
        return f"{node.label} gives float32, but its result is declared and used as {mend.result}"
    if group.inputs:
        pairs = zip(group.inputs, mend.found, strict=True)
        has = "reads " + listed(dict.fromkeys(f"{node.inputs[position]!r} ({dtype})" for position, dtype in pairs))
    else:
        has = f"gives {mend.found[0]}"
    if mend.kind == "newer":
        opset = analysis.wiring.opset(node)
        return f"{node.label} {has}, which {node.op} allows from opset {mend.opset} on; the model has opset {opset}"
    if len(set(mend.found)) > 1 and mend.kind in ("mixed", "mask"):
        return f"{node.label} {has}, which must have one type"
    if mend.kind == "mask":
        return f"{node.label} {has}, but {node.op} takes numbers, not bool"
    allowed = sorted(group.formal.allowed, key=lambda name: (name not in FLOATS + INTEGERS, "<" in name, name))
    role = "input" if group.inputs else "output"
    return f"{node.label} {has}, but its {role} {group.formal.name} must be {listed(allowed, 'or', 9)}"


def _kernel_message(analysis: Analysis, mend: Mend) -> str:
    node = mend.node
    if not kernels.kernels(node.domain, node.op, analysis.wiring.opset(node) or 0) and not mend.casts:
        at = f" at opset {analysis.wiring.opset(node)}" if kernels.all_kernels(node.domain, node.op) else ""
        return f"onnxruntime has no CPU kernel for {node.label}{at}"
    return f"onnxruntime has no CPU kernel for {node.label}" + (f" on {listed(mend.found)}" if mend.found else "")


def _remedy(mend: Mend) -> str:
    node = mend.node
    if mend.kind == "half":
        return f"made {node.label} give {mend.result}"
    targets = listed(dict.fromkeys([*(dtype for _, dtype in mend.casts), *filter(None, [mend.dtype_attribute])]))
    if mend.kind == "kernel":
        rounds = targets == "float64" and not {"int64", "uint64"}.isdisjoint(mend.found)
        caveat = ", which is exact only up to 2**53" if rounds else ""
        return f"computed {node.label} in {targets} instead of {listed(mend.found)}{caveat}"
    names = listed(dict.fromkeys(repr(node.inputs[position]) for position, _ in mend.casts))
    return f"cast {names} to {targets} for {node.label}" + (
        f", and its result to {mend.result}" if mend.restores else ""
    )


def raise_opset_for_dtypes(analysis: Analysis) -> Iterator[Patch]:
    mends = [mend for mend in _mends(analysis) if mend.kind == "newer"]
    if not mends:
        return
    try:
        yield change_opset(analysis, max(analysis.document.opsets.get("", 0), *(mend.opset for mend in mends)))
    except GraphkitError:
        if not any(mend.casts for mend in mends):
            raise
        yield from (apply_mend(analysis, mend) for mend in mends if mend.casts)


define_pass(
    "raise_opset_for_dtypes",
    "Raises the opset to the first that allows the types in use, keeping each operator's meaning.",
    run=raise_opset_for_dtypes,
)


def lower_opset_for_kernels(analysis: Analysis) -> Iterator[Patch]:
    if opsets := [mend.opset for mend in _mends(analysis) if mend.kind == "kernel" and mend.opset]:
        yield change_opset(analysis, min(opsets))


define_pass(
    "lower_opset_for_kernels",
    "Lowers the opset to the last at which the runtime has a kernel for every node, keeping each one's meaning.",
    run=lower_opset_for_kernels,
)


@document_check
def function_types(analysis: Analysis) -> Iterator[Finding]:
    walk = type_walk(analysis)
    for function, bindings in walk.bindings.items():
        if not bindings or not walk.differs_by_call(function):
            continue
        given, binding = next(entry for entry in bindings.items() if entry[1].faults)
        fault = binding.faults[0]
        problem = _message(analysis, fault) if isinstance(fault, Mend) else f"the types of {fault.node.label} disagree"
        arguments = ", ".join(name or "?" for name in given)
        found = finding(BY_CALL, f"when {function.name} is called with ({arguments}), {problem}", fault.node)
        # A caller that itself serves several types has to be copied first; then this one's turn comes.
        root = _outermost_shared(analysis, function)
        remedy = f"copied the function {root.name} for each set of argument types"
        yield found.fixed_by(SPECIALIZE, partial(_specialize, analysis, root), remedy)


def _outermost_shared(analysis: Analysis, function: Function) -> Function:
    walk, seen = type_walk(analysis), {function}
    while True:
        callers = [node for binding in walk.bindings[function].values() for node in binding.callers]
        homes = [analysis.wiring.scope_of[node].function for node in callers]
        shared = next((home for home in homes if home and home not in seen and len(walk.bindings[home]) > 1), None)
        if shared is None:
            return function
        function = shared
        seen.add(function)


def _specialize(analysis: Analysis, function: Function) -> Patch:
    taken = {other.name for other in analysis.document.functions}
    copies, replacements = [], []
    for given, binding in list(type_walk(analysis).bindings[function].items())[1:]:
        name = "_".join([function.name, *(dtype for dtype in dict.fromkeys(given) if dtype in FLOATS + INTEGERS)])
        while (name := analysis.names.fresh(name)) in taken:
            pass
        copies.append(replace(function, name=name, body=replace(_copied(function.body), name=name, value_info=())))
        replacements += [(node, (replace(node, op=name),)) for node in binding.callers]
    return Patch(tuple(replacements)) + DocumentEdit(new_functions=copies).patch()


def _copied(graph: Graph) -> Graph:
    def copy(node: Node) -> Node:
        return replace(map_subgraphs(node, _copied), uid=next_uid())

    return replace(graph, nodes=tuple(map(copy, graph.nodes)))
