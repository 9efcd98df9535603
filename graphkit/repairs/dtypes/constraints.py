"""What is wrong with the types of one node's operands, and the casts that would repair it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Literal, TypeAlias

from graphkit.ir import Node
from graphkit.ops.schema import FormalParameter, Signature
from graphkit.repairs.dtypes.promotion import FLOATS, INTEGERS, NUMERIC, Choice, TypedOperand, promote, wider_types
from graphkit.runtime import kernels
from graphkit.runtime.schemas import signature

Kind: TypeAlias = Literal["condition", "mask", "mixed", "index", "disallowed", "newer", "kernel", "half"]
# For each operand its type; None where that is unknown or the operand is left out.
Types: TypeAlias = tuple[str | None, ...]

# In NumPy and PyTorch alike, these give bools for bools, and integers for integers.
_KEEP_BOOL = frozenset({"Add", "Mul", "Max", "Min", "ReduceMax", "ReduceMin", "MaxPool", "Pad"})
_KEEP_INTEGERS = frozenset({"MaxPool", "Sum", "Floor", "Ceil", "Round"})


@dataclass(frozen=True, slots=True)
class TypeGroup:
    """The operands and results that share one type variable."""

    formal: FormalParameter
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]


@dataclass(frozen=True, slots=True)
class CastPlan:
    """`casts` are for inputs and `restores` for results, by position. With no casts there is no repair.

    `found` are the types at `group.inputs`, or at `group.outputs` if it has no inputs. `result` is the type that
    the group's outputs have afterwards. `rounds` says that the casts may change numbers.
    """

    kind: Kind
    node: Node
    group: TypeGroup
    found: tuple[str, ...]
    casts: tuple[tuple[int, str], ...] = ()
    restores: tuple[tuple[int, str], ...] = ()
    result: str | None = None
    opset: int = 0
    dtype_attribute: str = ""
    rounds: bool = False


@dataclass(frozen=True, slots=True)
class TypeCheck:
    """`results` are the outputs' types as far as the signature and the sound groups decide them."""

    groups: tuple[TypeGroup, ...]
    faulty: tuple[TypeGroup, ...]
    results: Types


@lru_cache(maxsize=16384)
def check_types(defined: Signature, given: Types, output_count: int) -> TypeCheck:
    members: dict[tuple[str, str], tuple[FormalParameter, list[int], list[int]]] = {}

    def join(formal: FormalParameter, place: str) -> tuple[FormalParameter, list[int], list[int]]:
        is_alone = formal.mixed or formal.variable.startswith("tensor(")
        return members.setdefault((formal.variable, place if is_alone else ""), (formal, [], []))

    for position, name in enumerate(given):
        if name is not None and (formal := defined.input(position)):
            join(formal, f"input {position}")[1].append(position)
    for position in range(output_count):
        if formal := defined.output(position):
            join(formal, f"output {position}")[2].append(position)
    groups = tuple(TypeGroup(formal, tuple(inputs), tuple(outputs)) for formal, inputs, outputs in members.values())
    faulty = []
    results: list[str | None] = [None] * output_count
    for group in groups:
        allowed = group.formal.allowed
        present = {given[position] for position in group.inputs} or allowed
        if group.inputs and allowed and (len(present) > 1 or not present <= allowed):
            faulty.append(group)
        elif len(present) == 1:
            for position in group.outputs:
                results[position] = next(iter(present))
    return TypeCheck(groups, tuple(faulty), tuple(results))


def plan_operand_casts(
    node: Node, defined: Signature, group: TypeGroup, operands: Sequence[TypedOperand], expected: str | None
) -> CastPlan:
    """`expected` is the type that the graph expects of the group's result."""
    found = tuple(operand.dtype for operand in operands)
    plan = CastPlan(_kind(group, set(found)), node, group, found)
    if plan.kind == "disallowed" and (opset := first_opset_allowing(defined, group.formal, found[0])):
        plan = replace(plan, kind="newer", opset=opset, result=found[0])
    choice = _choice(plan, defined, operands, expected) if NUMERIC.issuperset(found) else None
    if choice is None:
        return plan
    computed, result = choice
    if plan.kind == "newer":
        if computed in FLOATS and found[0] not in FLOATS:
            return plan
        result = found[0]
    elif expected in FLOATS or (result == "bool" and expected in NUMERIC):
        result = expected or result
    casts = tuple((position, computed) for position, one in zip(group.inputs, found, strict=True) if one != computed)
    restores = tuple((position, result) for position in group.outputs if result != computed)
    return replace(plan, casts=casts, restores=restores, result=result)


def _kind(group: TypeGroup, present: set[str]) -> Kind:
    if group.formal.allowed == {"bool"}:
        return "condition"
    if not group.outputs and group.formal.allowed <= {"int32", "int64"}:
        return "index"
    if "bool" in present:
        return "mask"
    return "mixed" if len(present) > 1 else "disallowed"


def _choice(
    plan: CastPlan, defined: Signature, operands: Sequence[TypedOperand], expected: str | None
) -> Choice | None:
    op, formal = plan.node.op, plan.group.formal
    if plan.kind == "condition":
        return "bool", "bool"
    if plan.kind == "index":
        # A bool would be a mask, not an index, and a constant that is no whole number is not one either.
        index = "int64" if "int64" in formal.allowed else "int32"
        is_whole = all(one.numbers is None or one.fits_exactly(index) for one in operands)
        return (index, index) if is_whole and "bool" not in plan.found else None
    if len(set(plan.found)) == 1:
        return _nearest_allowed(op, plan.found[0], formal.allowed, expected)
    choice = promote(op, operands, expected, compared=not plan.group.outputs)
    if choice and choice[0] not in formal.allowed and not first_opset_allowing(defined, formal, choice[0]):
        return _nearest_allowed(op, choice[1], formal.allowed, expected)
    return choice


def _nearest_allowed(op: str, dtype: str, allowed: frozenset[str], wanted: str | None) -> Choice | None:
    """For operands of one type that the operator does not take."""
    keeps = op in (_KEEP_BOOL if dtype == "bool" else _KEEP_INTEGERS)
    computed = next((one for one in _candidates(op, dtype, keeps, wanted) if one in allowed), None)
    if computed is None:
        return None
    is_restored = dtype in FLOATS or (keeps and computed != wanted) or (wanted == dtype and computed in INTEGERS)
    return computed, dtype if is_restored else computed


def _candidates(op: str, dtype: str, keeps: bool, wanted: str | None) -> list[str]:
    """The types to compute in, best first. An operator that `keeps` gives its operands' type."""
    if dtype in FLOATS:
        return [*wider_types(dtype), "float32"]
    first = [wanted] if wanted in FLOATS or (dtype == "bool" and wanted in INTEGERS) else []
    if keeps:
        return [*first, *wider_types(dtype), "float64"]
    if dtype != "bool":
        return [*first, *(one for one in wider_types(dtype) if one in INTEGERS), "float32"]
    # A mean or a product of matrices is no whole number, or has no kernel for one.
    return first + (["float32", "int64"] if op in ("ReduceMean", "MatMul", "Gemm", "Div") else ["int64", "float32"])


def refused_results(node: Node, defined: Signature, checked: TypeCheck, results: Types) -> Iterator[CastPlan]:
    """Results whose type an attribute chooses, and that the operator cannot give."""
    for group in checked.groups:
        found = results[group.outputs[0]] if group.outputs and not group.inputs else None
        if found is not None and group.formal.allowed and found not in group.formal.allowed:
            opset = first_opset_allowing(defined, group.formal, found)
            yield CastPlan("newer" if opset else "disallowed", node, group, (found,), result=found, opset=opset)


@lru_cache(maxsize=1024)
def first_opset_allowing(defined: Signature, formal: FormalParameter, dtype: str) -> int:
    """The first later opset that the runtime accepts and in which this operand may have the type; else 0."""
    for opset in range(defined.since + 1, (kernels.max_opset() or 0) + 1) if not defined.domain else ():
        later = signature("", defined.op, opset)
        if later is None or later.deprecated:
            break
        if any(one.name == formal.name and dtype in one.allowed for one in (*later.inputs, *later.outputs)):
            return opset
    return 0
