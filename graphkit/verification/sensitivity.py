"""Changed weights that the runs may not have used, though no lookup shows it: exaggerating the change does.

This covers what `table_rows` cannot follow: a table that is passed to a function, or multiplied by a one-hot vector.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from graphkit.ir import Document, GraphEdit, Node, Patch, Tensor, Value, apply_patches, dtypes
from graphkit.ops.traits import RECURRENT
from graphkit.runtime.base import Feeds
from graphkit.runtime.staging import staged
from graphkit.runtime.tolerance import Tolerance, change_in_roundings, closeness
from graphkit.verification.candidate_inputs import Candidates
from graphkit.verification.changes import Changes
from graphkit.verification.execution import results_of
from graphkit.verification.model_pair import ModelPair, Trial
from graphkit.verification.table_rows import picked_constants
from graphkit.verification.thresholds import COMPARISONS

# Each costs a run. Past this many, weights that only these operators read are taken to be used.
_MAX_WEIGHTS = 4
_DENSE = frozenset(
    {"Conv", "ConvTranspose", "Gemm", "MatMul", "Add", "Sub", "Mul", "Div", "PRelu", "Cast", *RECURRENT}
    | {"BatchNormalization", "LayerNormalization", "InstanceNormalization", "Transpose", "DequantizeLinear"}
)
_EXAGGERATION = 8
_EXACTLY = Tolerance(rtol=0, atol=0)


@dataclass(frozen=True, slots=True, eq=False)
class ChangedWeight:
    """A weight of the second model, and which of its elements moved by more than rounding."""

    value: Value
    moved: np.ndarray

    def __str__(self) -> str:
        return f"the changed part of {self.value.name!r}"

    def guesses(self, candidates: Candidates, base: Feeds) -> Iterator[Feeds]:
        """Inputs that reach it if it is a table, along whichever axis changed only in part."""
        moved = self.moved
        for axis in sorted(range(moved.ndim), key=lambda axis: -moved.shape[axis])[:2]:
            rows = np.flatnonzero(moved.any(tuple(other for other in range(moved.ndim) if other != axis)))
            if len(rows) < moved.shape[axis]:
                yield from candidates.with_integers(base, rows)
                yield from candidates.at_sizes(base, [int(rows[-1]) + 1, moved.shape[axis]])

    def bears_on(self, pair: ModelPair, trials: Sequence[Trial]) -> bool:
        """Whether any output of the trials moves with it."""
        sets, new = [trial.new_feeds for trial in trials if not trial.is_blind], pair.new
        with staged(self._exaggerated(new.analysis.document), new.staged.runtime) as model:
            results = results_of(new.analysis, model, sets, new.timeout)
        outputs = [value for row, value in enumerate(new.compared) if not pair.is_random(row)]
        for plain, moved in zip(new.run(sets), results, strict=True):
            if plain.run and moved.run:
                both = ((new.output(plain.run, value), new.output(moved.run, value)) for value in outputs)
                if any(closeness(*arrays, _EXACTLY, same_dtype=True).status == "different" for arrays in both):
                    return True
            elif plain.run and not moved.hit_limit:
                return True
        return False

    def _exaggerated(self, document: Document) -> Document:
        held = self.value.constant
        assert held is not None
        numbers = held.numpy().copy()
        own = np.nan_to_num(numbers[self.moved].astype(np.float64))
        if dtypes.is_float(held.dtype):
            noise = np.random.default_rng(0).standard_normal(own.shape)
            with np.errstate(all="ignore"):
                numbers[self.moved] = own + _EXAGGERATION * noise * (1 + np.abs(own))
        else:  # Integers may be indices, so each goes to the farther end of their range.
            low, high = numbers.min(), numbers.max() if numbers.max() > numbers.min() else numbers.min() == 0
            numbers[self.moved] = np.where(np.abs(own - float(low)) > np.abs(own - float(high)), low, high)
        tensor = Tensor.of(numbers, name=held.name)
        if node := self.value.producer:
            return apply_patches(document, [Patch.replace(node, Node.of("Constant", (), node.outputs, value=tensor))])
        return apply_patches(document, [GraphEdit(initializers={held: tensor}).on(self.value.scope.graph)])


def changed_weights(changes: Changes) -> list[ChangedWeight]:
    """Of the second model's side."""
    pairs = dict(_changed_tensors(changes))
    if len(pairs) > _MAX_WEIGHTS:
        pairs = {value: both for value, both in pairs.items() if any(node.op not in _DENSE for node in value.consumers)}
    found: list[ChangedWeight] = []
    for value, (own, other) in pairs.items():
        is_alike = own.dtype == other.dtype or (dtypes.is_float(own.dtype) and dtypes.is_float(other.dtype))
        if len(found) < _MAX_WEIGHTS and is_alike and not (own.problem() or other.problem()):
            moved = change_in_roundings(other.numpy(), own.numpy(), list(range(len(own.shape)))) > 1
            found += [ChangedWeight(value, moved)] * bool(moved.any())
    return found


def _changed_tensors(changes: Changes) -> Iterator[tuple[Value, tuple[Tensor, Tensor]]]:
    """Each weight that is no table, with its tensor and the other model's."""
    picked = picked_constants(changes)
    for node in changes.live_nodes:
        for place, value in enumerate(changes.wiring.reads[node]):
            own = value.constant if value and value not in picked else None
            if value and own and own.size > 1 and _is_weight(changes, node, own):
                partners = changes.values.get(value), changes.partner_operand(node, place)
                other = next(filter(None, (partner and partner.constant for partner in partners)), None)
                if other and other.shape == own.shape and not changes.contents.same_tensor(own, other):
                    yield value, (own, other)


def _is_weight(changes: Changes, node: Node, tensor: Tensor) -> bool:
    """A few integers are a shape or axes, unless an input's numbers are compared with them."""
    if not dtypes.is_integer(tensor.dtype):
        return dtypes.is_float(tensor.dtype)
    flow = changes.flow
    return tensor.size > 16 or (node.op in COMPARISONS and bool(flow.inputs_read(flow.operands(node, (0, 1)))))
