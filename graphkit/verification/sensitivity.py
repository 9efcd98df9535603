"""Changed weights that the runs may not have used, though no lookup shows it: exaggerating the change does.

This covers what `lookups` cannot follow: a table that is passed to a function, or multiplied by a one-hot vector.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from graphkit.diff.contents import constant_tensor
from graphkit.ir import Document, GraphEdit, Patch, Tensor, Value, apply_patches, dtypes
from graphkit.runtime.base import Feeds
from graphkit.runtime.staging import staged
from graphkit.verification.candidate_inputs import Candidates
from graphkit.verification.changes import Changes
from graphkit.verification.execution import results_of
from graphkit.verification.model_pair import ModelPair, Trial
from graphkit.verification.table_lookups import change_in_roundings, picked_constants
from graphkit.verification.tolerance import Tolerance, closeness

# Each costs a run. Past this many, weights that only these operators read are taken to be used.
_MAX_WEIGHTS = 4
_DENSE = frozenset(
    {"Conv", "ConvTranspose", "Gemm", "MatMul", "Add", "Sub", "Mul", "Div", "PRelu", "RNN", "GRU", "LSTM", "Cast"}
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
        sets = [trial.new_feeds for trial in trials]
        with staged(self._exaggerated(pair.after.document), pair.new_model.runtime) as model:
            results = results_of(pair.after, model, sets, pair.timeout)
        places = [pair.new_places[new] for row, (_, new) in enumerate(pair.outputs.pairs) if not pair.is_random(row)]
        for plain, moved in zip(pair.run_second(sets), results, strict=True):
            if plain.run and moved.run:
                rows = (
                    closeness(plain.run.outputs[p], moved.run.outputs[p], _EXACTLY, same_dtype=True) for p in places
                )
                if any(row.status == "different" for row in rows):
                    return True
            elif plain.run and not moved.hit_limit:
                return True
        return False

    def _exaggerated(self, document: Document) -> Document:
        held = constant_tensor(self.value)
        assert held is not None
        numbers = held.numpy().copy()
        own = numbers[self.moved].astype(np.float64)
        noise = np.random.default_rng(0).standard_normal(own.shape)
        with np.errstate(all="ignore"):
            numbers[self.moved] = np.nan_to_num(own) + _EXAGGERATION * noise * (1 + np.abs(np.nan_to_num(own)))
        tensor = Tensor.of(numbers, name=held.name)
        if node := self.value.producer:
            return apply_patches(document, [Patch.replace(node, node.with_attrs(value=tensor))])
        return apply_patches(document, [GraphEdit(initializers={held: tensor}).on(self.value.scope.graph)])


def changed_weights(changes: Changes) -> list[ChangedWeight]:
    """Of the second model's side."""
    picked, pairs = picked_constants(changes), dict[Value, tuple[Tensor, Tensor]]()
    for node in changes.live_nodes:
        for place, value in enumerate(changes.wiring.reads[node]):
            own = constant_tensor(value)
            if value and own and own.size > 1 and dtypes.is_float(own.dtype) and value not in picked:
                other = constant_tensor(changes.values.get(value)) or constant_tensor(
                    changes.partner_operand(node, place)
                )
                if other and other.shape == own.shape and not changes.contents.same_tensor(own, other):
                    pairs[value] = own, other
    if len(pairs) > _MAX_WEIGHTS:
        pairs = {value: both for value, both in pairs.items() if any(node.op not in _DENSE for node in value.consumers)}
    found: list[ChangedWeight] = []
    for value, (own, other) in pairs.items():
        if len(found) < _MAX_WEIGHTS and dtypes.is_float(other.dtype) and not (own.problem() or other.problem()):
            moved = change_in_roundings(other.numpy(), own.numpy(), list(range(len(own.shape)))) > 1
            found += [ChangedWeight(value, moved)] * bool(moved.any())
    return found
