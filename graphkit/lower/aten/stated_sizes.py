"""What the symbols in a program's stated types, such as `s77` and `u0`, stand for in one walk."""

from collections.abc import Mapping
from dataclasses import replace

from graphkit.ir import Dim, Expr, Fact
from graphkit.ir.dims import evaluated, may_be_empty, provably_differ


class StatedSizes:
    """An input's symbol is whatever size the input now has. Any other is the size that inference first finds for it."""

    def __init__(self, ranges: Mapping[str, tuple[int | None, int | None]]) -> None:
        self._ranges = ranges
        self._known: dict[str, int | Expr] = {}  # By the text of a symbol, or of a whole expression.

    def take_input(self, stated: Fact, given: Fact) -> bool:
        """Whether the input still has a type that the stated one allows."""
        if stated.dtype not in (None, given.dtype) or stated.rank not in (None, given.rank):
            return False
        fits = True
        for claim, size in zip(stated.shape or (), given.shape or (), strict=False):
            if isinstance(claim, Expr) and size is not None:
                fits &= not provably_differ(self._known.setdefault(str(claim), size), size)
            else:
                fits &= claim in (None, size)
        return fits

    def out_of_range(self, stated: Fact, given: Fact) -> str:
        """The range that a fixed size of the input leaves, if any. A lower bound of 2 is only the tracer's."""
        for claim, size in zip(stated.shape or (), given.shape or (), strict=False):
            low, high = self._ranges.get(str(claim), (None, None))
            if isinstance(size, int) and low is not None and low > 2 and size < low:
                return f" with {claim} >= {low}"
            if isinstance(size, int) and high is not None and size > high:
                return f" with {claim} <= {high}"
        return ""

    def contradicts(self, stated: Fact, found: Fact) -> bool:
        if None not in (stated.dtype, found.dtype) and stated.dtype != found.dtype:
            return True
        if stated.shape is None or found.shape is None:
            return False
        pairs = list(zip(stated.shape, found.shape, strict=False))
        if stated.dtype == "int64" and stated.items and found.items:
            pairs.append((stated.items[0], found.items[0]))
        return stated.rank != found.rank or any(provably_differ(self._size(claim), size) for claim, size in pairs)

    def completed(self, found: Fact, stated: Fact) -> Fact:
        """`found`, with what it leaves unknown taken from the claim."""
        if stated.shape is None:
            return found if found.dtype else replace(found, dtype=stated.dtype)
        pairs = list(zip(stated.shape, found.shape or (None,) * len(stated.shape), strict=True))
        for claim, size in pairs:
            if isinstance(claim, Expr) and isinstance(size, Expr) and self._size(claim) is None:
                self._known[str(claim)] = size
        shape = tuple(self._size(claim) if size is None else size for claim, size in pairs)
        return replace(found, dtype=found.dtype or stated.dtype, shape=shape)

    def trusted(self, stated: Fact) -> Fact:
        """For a value that no rule computes. A symbol that is new here depends on data."""
        for claim in stated.shape or ():
            if isinstance(claim, Expr) and claim.atom and claim.atom.kind == "symbol" and (size := may_be_empty(claim)):
                self._known.setdefault(str(claim), size)
        return Fact(stated.dtype, stated.shape and tuple(map(self._size, stated.shape)), container=stated.container)

    def _size(self, claim: Dim) -> Dim:
        if not isinstance(claim, Expr):
            return claim
        if str(claim) in self._known:
            return self._known[str(claim)]
        return evaluated(claim, self._known) if claim.names <= self._known.keys() else None
