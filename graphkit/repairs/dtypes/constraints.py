"""What is wrong with the types of one node's operands, and the casts that would mend it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Literal, TypeAlias

from graphkit.ir import Node
from graphkit.ops.schema import FormalParameter, Signature
from graphkit.repairs.dtypes.promotion import FLOATS, INTEGERS, NUMERIC, Operand, meet, wider_types
from graphkit.runtime import kernels
from graphkit.runtime.schemas import signature

Kind: TypeAlias = Literal["condition", "mask", "mixed", "index", "disallowed", "newer", "kernel", "half"]
# For each operand its type; None where that is unknown or the operand is left out.
Types: TypeAlias = tuple[str | None, ...]

# In NumPy and PyTorch alike, these give bools for bools, and integers for integers.
_KEEP_BOOL = frozenset({"Add", "Mul", "Max", "Min", "ReduceMax", "ReduceMin", "MaxPool", "Pad"})
_KEEP_INTEGERS = frozenset({"MaxPool", "Sum", "Floor", "Ceil", "Round"})


@dataclass(frozen=True, slots=True)
class Group:
    """The operands and results that share one type variable."""

    formal: FormalParameter
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]


@dataclass(frozen=True, slots=True)
class Mend:
    """`casts` are for inputs and `restores` for results, by position. With no casts there is no repair.

    `found` are the types at `group.inputs`, or at `group.outputs` if it has no inputs. `result` is the type that
    the group's outputs have afterwards. `rounds` says that the casts may change numbers.
    """

    kind: Kind
    node: Node
    group: Group
    found: tuple[str, ...]
    casts: tuple[tuple[int, str], ...] = ()
    restores: tuple[tuple[int, str], ...] = ()
    result: str | None = None
    opset: int = 0
    dtype_attribute: str = ""
    rounds: bool = False


@dataclass(frozen=True, slots=True)
class Verdict:
    """`results` are the outputs' types as far as the signature and the sound groups decide them."""

    groups: tuple[Group, ...]
    faulty: tuple[Group, ...]
    results: Types


@lru_cache(maxsize=16384)
def verdict(defined: Signature, given: Types, output_count: int) -> Verdict:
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
    groups = tuple(Group(formal, tuple(inputs), tuple(outputs)) for formal, inputs, outputs in members.values())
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
    return Verdict(groups, tuple(faulty), tuple(results))


def mend_operands(
    node: Node, defined: Signature, group: Group, operands: Sequence[Operand], wanted: Callable[[], str | None]
) -> Mend:
    """`wanted` gives the type that the graph expects of the group's result."""
    found = tuple(operand.dtype for operand in operands)
    allowed, present = group.formal.allowed, set(found)
    expected = wanted() if group.outputs else None
    is_index = not group.outputs and "int64" in allowed and allowed <= {"int32", "int64"}
    kind: Kind = "mixed" if len(present) > 1 else "disallowed"
    if allowed == {"bool"}:
        kind = "condition"
    elif is_index or (allowed == {"int32"} and not group.outputs):
        kind = "index"
    elif "bool" in present:
        kind = "mask"
    mend = Mend(kind, node, group, found)
    if kind == "disallowed" and (opset := first_opset_allowing(defined, group.formal, found[0])):
        mend = replace(mend, kind="newer", opset=opset, result=found[0])
    if not present <= NUMERIC:
        return mend

    if kind == "condition":
        choice: tuple[str, str] | None = ("bool", "bool")
    elif kind == "index":
        choice = _index_type(operands, allowed)
    elif len(present) > 1:
        choice = meet(node.op, operands, expected, compared=not group.outputs)
        if choice and choice[0] not in allowed and not first_opset_allowing(defined, group.formal, choice[0]):
            choice = _admitted(node.op, choice[1], allowed, expected)
    else:
        choice = _admitted(node.op, found[0], allowed, expected)
    if choice is None:
        return mend
    computed, result = choice
    if mend.kind == "newer":
        if computed in FLOATS and found[0] not in FLOATS:
            return mend
        result = found[0]
    elif expected in FLOATS or (result == "bool" and expected in NUMERIC):
        result = expected or result
    casts = tuple((position, computed) for position, one in zip(group.inputs, found, strict=True) if one != computed)
    restores = tuple((position, result) for position in group.outputs if result != computed)
    return replace(mend, casts=casts, restores=restores, result=result)


def _index_type(operands: Sequence[Operand], allowed: frozenset[str]) -> tuple[str, str] | None:
    """A bool would be a mask, not an index, and a constant that is no whole number is not one either."""
    target = "int64" if "int64" in allowed else "int32"
    for operand in operands:
        if operand.dtype == "bool" or (operand.numbers is not None and not operand.fits_exactly(target)):
            return None
    return target, target


def _admitted(op: str, dtype: str, allowed: frozenset[str], wanted: str | None) -> tuple[str, str] | None:
    """For operands of one type that the operator does not take: the type to compute in and that of the result."""
    if dtype in FLOATS:
        computed = next((one for one in (*wider_types(dtype), "float32") if one in allowed), None)
        return None if computed is None else (computed, dtype)
    keeps = op in (_KEEP_BOOL if dtype == "bool" else _KEEP_INTEGERS)
    choices = [wanted] if wanted in FLOATS or (dtype == "bool" and wanted in INTEGERS) else []
    if keeps:
        choices += (*wider_types(dtype), "float64")
    elif dtype == "bool":
        # A mean or a product of matrices is no whole number, or has no kernel for one.
        choices += ("float32", "int64") if op in ("ReduceMean", "MatMul", "Gemm", "Div") else ("int64", "float32")
    else:
        choices += (*(one for one in wider_types(dtype) if one in INTEGERS), "float32")
    computed = next((one for one in choices if one in allowed), None)
    if computed is None:
        return None
    is_restored = (keeps and computed != wanted) or (wanted == dtype and computed in INTEGERS)
    return computed, dtype if is_restored else computed


def mend_results(node: Node, defined: Signature, judged: Verdict, results: Types) -> Iterator[Mend]:
    """Results whose type an attribute chooses, and that the operator cannot give."""
    for group in judged.groups:
        found = results[group.outputs[0]] if group.outputs and not group.inputs else None
        if found is not None and group.formal.allowed and found not in group.formal.allowed:
            opset = first_opset_allowing(defined, group.formal, found)
            yield Mend("newer" if opset else "disallowed", node, group, (found,), result=found, opset=opset)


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
