"""Where a Reshape puts each length, going by the numbers that it was made for."""

from collections import deque
from collections.abc import Iterable, Mapping, Sequence

from graphkit.ir import Dim, Shape
from graphkit.ir.dims import floordiv, mul, product
from graphkit.repairs.batch.layouts import Obstacle, at, names_in, quotient


class Regrouping:
    """Deals `factors`, outermost first, to the axes of the `exported` shape; `groups` has those of each axis.

    `written` is the shape that the node gives as it stands. A length that is split over several axes grows on the one
    that it says, else on the first, or with `inward` on the last. `guess` says what the numbers left open.
    """

    def __init__(
        self, factors: Iterable[Dim], exported: Shape, written: Shape, sizes: Mapping[str, int], inward: bool
    ) -> None:
        self._exported, self._written, self._sizes, self._inward = exported, written, sizes, inward
        self._pending = deque(self._merged(factors))
        self.guess = ""
        self.splits = False
        self.groups = [self._group(axis) for axis in range(len(exported))]
        if self._pending and self.groups:
            self.guess = f"has no axis for {self._pending[0]}, which was 1"
            self.groups[-1] += self._pending

    @property
    def shape(self) -> Shape:
        return tuple(map(product, self.groups))

    def _varies(self, size: Dim) -> bool:
        return not names_in((size,)).isdisjoint(self._sizes)

    def _merged(self, factors: Iterable[Dim]) -> Sequence[Dim]:
        merged: list[Dim] = []
        for factor in (factor for factor in factors if factor != 1):
            is_joined = merged and not self._varies(factor) and not self._varies(merged[-1])
            merged.append(mul(merged.pop(), factor) if is_joined else factor)
        return merged

    def _group(self, axis: int) -> list[Dim]:
        group: list[Dim] = []
        left, pending = self._exported[axis], self._pending
        is_last_one = left == 1 and (self._exported[axis + 1 : axis + 2] != (1,) or self._is_written(axis))
        while pending and (left != 1 or (is_last_one and not group and at(pending[0], self._sizes) == 1)):
            factor = pending.popleft()
            number = at(factor, self._sizes)
            if number == 1:
                self.guess = f"has several places for {factor}, which was 1"
            if (rest := quotient(left, number)) is not None:
                group.append(factor)
                left = rest
            elif (inner := quotient(number, left)) is not None:
                is_outer = self._varies(factor) and self._grows_here(axis, factor, inner)
                pending.appendleft(inner if is_outer else floordiv(factor, left))
                return [*group, floordiv(factor, inner) if is_outer else left]
            else:
                raise Obstacle(f"cuts across the size {factor}")
        return group

    def _is_written(self, axis: int) -> bool:
        return axis < len(self._written) and self._varies(self._written[axis])

    def _grows_here(self, axis: int, factor: Dim, inner: Dim) -> bool:
        if self._is_written(axis):
            return True
        later = range(axis + 1, len(self._exported))
        if any(self._is_written(one) and quotient(inner, product(self._exported[axis + 1 : one + 1])) for one in later):
            return False
        self.guess, self.splits = f"splits {factor} into {self._exported[axis]} x {inner}, and either may grow", True
        return not self._inward
