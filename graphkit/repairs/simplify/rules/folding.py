"""Nodes whose results are the same on every run."""

import math
from dataclasses import replace

import numpy as np

from graphkit.infer import array_of
from graphkit.infer.constants import TRACKED_DTYPES
from graphkit.ir import Expr, Fact, Node, Tensor, Value, dtypes
from graphkit.limits import MAX_FOLDED_BYTES, MAX_GROWN_BYTES
from graphkit.ops.traits import RESHAPING
from graphkit.repairs.simplify.constants import array_key
from graphkit.repairs.simplify.evaluation import can_evaluate, evaluate
from graphkit.repairs.simplify.registry import rule
from graphkit.repairs.simplify.site import Result, Site

_MAX_PASSING_BYTES = 16 * MAX_GROWN_BYTES
_NATIVE = TRACKED_DTYPES - {"bfloat16"}  # NumPy rounds its own types as runtimes do.
_FINDING = frozenset(["NonZero", "Compress"])


@rule(order=-3)
def fold_constants(node: Node, site: Site) -> Result | None:
    """Computes a node whose operands are constant, or whose result follows from fixed sizes.

    Random operators and quantisation are never computed.
    """
    draft = site.draft
    results, facts = draft.wiring.writes[node], draft.analysis.facts
    if node.op in ("Constant", "Identity") or not _may_be_constant(node, site):
        return None
    arrays = [_inferred(facts[value]) if value else None for value in results]
    if len(arrays) == 1 and arrays[0] is not None and (stored := _stored_already(arrays[0], site)):
        return stored
    tensors: list[Tensor | None] | None
    if all(array is not None for value, array in zip(results, arrays, strict=True) if value):
        tensors = [None if array is None else Tensor.of(array) for array in arrays]
    elif not (tensors := _computed(node, site)):
        return None
    for value, tensor in zip(results, tensors, strict=True):
        if value and tensor:
            site.add(Node.of("Constant", [], [value.name], value=tensor), max(site.target, 9))
    return []


def _may_be_constant(node: Node, site: Site) -> bool:
    """A quick look at the first operand and the first result rules out most nodes."""
    fact = site[node.outputs[0]]
    if fact.items is not None:
        return Expr not in map(type, fact.items)
    first = site.draft.wiring.operand(node, 0)
    return first is None or _tensor_of(first, site) is not None or not all(fact.shape or ()) or not node.outputs[0]


def _stored_already(array: np.ndarray, site: Site) -> str | None:
    equal = site.draft.equal_constant(site.scope, array_key(array))
    return equal.name if equal and equal.tensor and not site.is_output(site.origin.outputs[0]) else None


def _inferred(fact: Fact) -> np.ndarray | None:
    if fact.items is None:
        is_empty = fact.shape and 0 in fact.shape and _bytes(fact) == 0
        return np.zeros(fact.shape, fact.dtype) if is_empty else None  # type: ignore[arg-type]
    # Inference does not follow the sign of a zero.
    return None if fact.numbers is None or (dtypes.is_float(fact.dtype) and 0 in fact.numbers) else array_of(fact)


def _bytes(fact: Fact) -> int | None:
    """None but for a plain tensor of numbers whose sizes are all known."""
    sizes = [size for size in fact.shape or () if isinstance(size, int)]
    if fact.shape is None or len(sizes) < len(fact.shape) or fact.container or fact.dtype is None:
        return None
    return math.prod(sizes) * dtypes.bits(fact.dtype) // 8 if fact.dtype in _NATIVE else None


def _computed(node: Node, site: Site) -> list[Tensor | None] | None:
    draft, operands = site.draft, site.draft.wiring.reads[node]
    stored: dict[Value, Tensor] = {}
    for value in filter(None, operands):
        if (tensor := _tensor_of(value, site)) is None:
            return None
        stored[value] = tensor
    facts = draft.analysis.outputs(node)
    if not stored or not can_evaluate(node, site.target) or any(tensor.problem() for tensor in stored.values()):
        return None
    sizes = [_bytes(fact) for fact in facts]
    freed = sum(tensor.nbytes for value, tensor in stored.items() if value.only_consumer and not site.recall(value))
    # A size that depends on data cannot far outgrow the small constants that it is made from.
    if None in sizes and (node.op not in _FINDING or any(one.nbytes > MAX_FOLDED_BYTES for one in stored.values())):
        return None
    if sum(filter(None, sizes)) > freed + (MAX_GROWN_BYTES if freed > MAX_GROWN_BYTES else _MAX_PASSING_BYTES):
        return None
    tensors: list[Tensor | None]
    if node.op in RESHAPING and operands[0] and (tensor := stored[operands[0]]).store is not None:
        tensors = [replace(tensor, shape=facts[0].shape)]  # type: ignore[arg-type]  # Its bytes stay where they are.
    elif all(tensor.dtype in _NATIVE for tensor in stored.values()):
        arrays = evaluate(node, site.target, {value.name: tensor.numpy() for value, tensor in stored.items()}, facts)
        tensors = [Tensor.of(array) for array in arrays]
    else:
        return None
    # If it proves too large to store, something smaller may yet follow from it.
    for result, known in zip(draft.wiring.writes[node], tensors, strict=False):
        if result and known and known.nbytes > freed:
            site.remember(result, known)
    return tensors


def _tensor_of(value: Value, site: Site) -> Tensor | None:
    if value.producer is None:
        return value.tensor if site.draft.is_weight(value) else None
    found: Tensor | None = value.producer.constant if value.producer.op == "Constant" else site.recall(value)
    return found
