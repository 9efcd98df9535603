"""Sequences and optionals. A sequence's own dtype and shape are what all its members share."""

import functools
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

from graphkit.infer import items
from graphkit.infer.call import ABSENT, Call, if_empty, scalar_of, size_of, sizes_of, with_dim
from graphkit.infer.fact_sizes import length_of, with_length
from graphkit.infer.registry import rule
from graphkit.infer.rules.elementwise import common_dtype
from graphkit.ir import UNKNOWN, Dim, Fact
from graphkit.ir.dims import add, ceildiv, maximum, mul, sub, total
from graphkit.limits import MAX_TRACKED_ELEMENTS

_SEQUENCE = ("sequence",)
_PICKS = "needs {1} members in a sequence of {0}"


def _sequence(dtype: str | None, members: Sequence[Fact]) -> Fact:
    shape = functools.reduce(Fact.join, [Fact(dtype, member.shape) for member in members]).shape if members else None
    if len(members) > MAX_TRACKED_ELEMENTS:
        return with_length(Fact(dtype, shape, container=_SEQUENCE), len(members))
    return Fact(dtype, shape, None, _SEQUENCE, tuple(members))


def _position(call: Call, operand: int, count: int, default: int, spare: int = 0) -> int | None:
    """A place among `count` members, from the front; `spare` allows the place after the last."""
    index = default if call.operand(operand) is ABSENT else scalar_of(call.operand(operand))
    if not isinstance(index, int):
        call.require(_PICKS, (count + spare, ">=", add(size_of(index), 1)))
        return None
    if not -count <= index < count + spare:
        call.report("index-out-of-range", f"position {index} lies outside a sequence of {count}", 0, operand)
        return None
    return index + count if index < 0 else index


@rule("SequenceEmpty")
def sequence_empty(call: Call) -> Fact:
    return _sequence(call.dtype("dtype", "float32"), ())


@rule("SequenceConstruct")
def sequence_construct(call: Call, *members: Fact) -> Fact:
    return _sequence(common_dtype(call, range(len(members))), [replace(member) for member in members])


@rule("SequenceInsert")
def sequence_insert(call: Call, sequence: Fact, tensor: Fact) -> Fact:
    dtype, members = sequence.dtype or tensor.dtype, sequence.members
    if members is not None and (place := _position(call, 2, len(members), len(members), 1)) is not None:
        return _sequence(dtype, (*members[:place], replace(tensor), *members[place:]))
    shape = tensor.shape if members == () else Fact(dtype, sequence.shape).join(Fact(dtype, tensor.shape)).shape
    return with_length(Fact(dtype, shape, container=_SEQUENCE), add(length_of(sequence), 1))


@rule("SequenceErase")
def sequence_erase(call: Call, sequence: Fact) -> Fact:
    members = sequence.members
    if members is not None and (place := _position(call, 1, len(members), -1)) is not None:
        return _sequence(sequence.dtype, members[:place] + members[place + 1 :])
    return with_length(Fact(sequence.dtype, sequence.shape, container=_SEQUENCE), sub(length_of(sequence), 1))


@rule("SequenceAt")
def sequence_at(call: Call, sequence: Fact) -> Fact:
    if sequence.members and (place := _position(call, 1, len(sequence.members), 0)) is not None:
        return sequence.members[place]
    if sequence.members is None:
        index = size_of(scalar_of(call.operand(1)))
        call.require(_PICKS, (length_of(sequence), ">=", maximum(add(index, 1), sub(0, index))))
    return Fact(sequence.dtype, sequence.shape, container=sequence.container[1:])


@rule("SequenceLength")
def sequence_length(call: Call, sequence: Fact) -> Fact:
    return items.filled("int64", (), (length_of(sequence),))


def _part_lengths(whole: Dim, each: object, split: Fact) -> Sequence[Dim] | None:
    """None if the parts cannot be listed."""
    if isinstance(whole, int) and isinstance(each, int) and each > 0 and whole <= each * MAX_TRACKED_ELEMENTS:
        return [min(each, whole - start) for start in range(0, whole, each)]
    return sizes_of(split) if split.rank == 1 else None


@rule("SplitToSequence")
def split_to_sequence(call: Call, x: Fact, split: Fact) -> Fact:
    if x.shape is None:
        return Fact(x.dtype, container=_SEQUENCE)
    axis = call.axis(call.integer("axis", 0), len(x.shape))
    whole, each = x.shape[axis], 1 if split is ABSENT else scalar_of(split) if split.shape == () else None
    # The specification ignores keepdims beside a split. PyTorch writes unbind with both, and onnxruntime obeys it.
    dropped = not call.integer("keepdims", 1) and (split is ABSENT or split.shape == ())
    if (dropped and each != 1) or (split is not ABSENT and split.shape is None and not call.integer("keepdims", 1)):
        return Fact(x.dtype, container=_SEQUENCE)

    def part(length: Dim) -> Fact:
        assert x.shape is not None
        return Fact(x.dtype, x.shape[:axis] + x.shape[axis + 1 :] if dropped else with_dim(x.shape, axis, length))

    if (lengths := _part_lengths(whole, each, split)) is None:
        count = split.shape[0] if split.shape else ceildiv(whole, size_of(each))
        return with_length(replace(part(1 if each == 1 else None), container=_SEQUENCE), count)
    call.require_equal(total(lengths), whole, "the sum of its parts and the axis")
    return _sequence(x.dtype, [part(length) for length in lengths])


def _require_joinable(call: Call, members: Sequence[Fact], rank: int) -> None:
    along = None if call.integer("new_axis", 0) or not rank else call.integer("axis") % rank
    for first, second in pairwise(dict.fromkeys(member.shape or () for member in members)):
        for axis, sizes in enumerate(zip(first, second, strict=False)):
            if axis != along:
                call.require_equal(*sizes, f"the parts' sizes on axis {axis}", *if_empty(first), *if_empty(second))


@rule("ConcatFromSequence")
def concat_from_sequence(call: Call, sequence: Fact) -> Fact:
    shape, members = sequence.shape, sequence.members
    if shape is None:
        return Fact(sequence.dtype)
    _require_joinable(call, members or (), len(shape))
    if call.integer("new_axis", 0):
        axis = call.axis(call.integer("axis"), len(shape) + 1)
        result = (*shape[:axis], length_of(sequence) or None, *shape[axis:])
    else:
        axis = call.axis(call.integer("axis"), len(shape))
        lengths = [member.shape[axis] if member.shape else None for member in members or ()]
        result = with_dim(shape, axis, total(lengths) if members else mul(shape[axis], length_of(sequence) or None))
    if members and len(result) == 1 and all(member.items is not None for member in members):
        return items.filled(sequence.dtype, result, [item for member in members for item in member.items or ()])
    return Fact(sequence.dtype, result)


@rule("Optional")
def optional(call: Call, x: Fact) -> Fact:
    stated = call.node.attr("type")
    inner = x if x is not ABSENT else call.state.symbols.trusted(stated) if isinstance(stated, Fact) else UNKNOWN
    return Fact(inner.dtype, inner.shape, None, ("optional", *inner.container), inner.members)


@rule("OptionalHasElement")
def optional_has_element(call: Call) -> Fact:
    return Fact("bool", ())


@rule("OptionalGetElement")
def optional_get_element(call: Call, x: Fact) -> Fact:
    return replace(x, container=x.container[1:]) if x.container[:1] == ("optional",) else x
