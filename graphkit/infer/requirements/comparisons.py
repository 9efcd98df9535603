"""Comparisons of symbolic sizes: their truth at many sizes at once, and all the solutions of one in a single name."""

import functools
import math
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from graphkit.infer.demands import Relation
from graphkit.infer.requirements.size_sets import NOTHING, SizeSet
from graphkit.ir import Dim, Expr
from graphkit.ir.dims import evaluated
from graphkit.ir.expr import Atom, Size, substitute
from graphkit.limits import MAX_SIZE_PERIOD, MAX_SOLVED_SIZE

_OPPOSITES: dict[Relation, Relation] = {
    "==": "!=",
    "!=": "==",
    "multiple of": "no multiple of",
    "no multiple of": "multiple of",
}
_MAX_POINTS = 2**19
_MAX_ROWS = 2048
_SPLIT = 32
_LARGEST_NUMBER = 2**48
_SAFE_BITS = 60  # What any term may reach, so that sums still fit in an int64.


@functools.lru_cache(4096)
def names_in(*sizes: Dim) -> frozenset[str]:
    return frozenset(name for size in sizes if isinstance(size, Expr) for name, _ in size.symbols)


def is_too_large(comparison: "Comparison") -> bool:
    """Whether evaluating it could overflow, as where a size is added to the largest int64."""
    sides = comparison.left, comparison.right
    return max(*numbers_in(*sides), *(2 ** _growth(side).bits for side in sides)) > _LARGEST_NUMBER


def numbers_in(*sizes: Size) -> Iterator[int]:
    """The magnitudes of their constants, at any depth: likely places for a formula to change."""
    for size in sizes:
        yield abs(size if isinstance(size, int) else size.constant)
        for monomial, _ in size.terms if isinstance(size, Expr) else ():
            yield from (number for atom in monomial for number in numbers_in(*atom.operands))


class Comparison(NamedTuple):
    left: Size
    relation: Relation
    right: Size

    @property
    def names(self) -> frozenset[str]:
        return names_in(self.left, self.right)

    @property
    def divides(self) -> bool:
        return "multiple" in self.relation

    def holds(self, sizes: Mapping[str, int]) -> bool:
        """At a number for each name, however large. A division by 0 is another need's to refuse."""
        left, right = evaluated(self.left, sizes), evaluated(self.right, sizes)
        if not isinstance(left, int) or not isinstance(right, int):
            return True
        gap = left % (right or 1) if self.divides else left - right
        return gap >= 0 if self.relation == ">=" else (gap == 0) == (self.relation in ("==", "multiple of"))

    def negated(self) -> "Comparison":
        if self.relation == ">=":
            return Comparison(self.right, ">=", self.left + 1)
        return Comparison(self.left, _OPPOSITES[self.relation], self.right)

    def substituted(self, sizes: Mapping[str, Size]) -> "Comparison":
        """Raises ZeroDivisionError where a side has no value."""
        return Comparison(substitute(self.left, sizes), self.relation, substitute(self.right, sizes))


class Points:
    """Evaluates sizes where each name is an array of numbers. Dividing by 0 gives 0.

    `turns` gathers what decides which formula applies: the side that a minimum takes, the sign of a difference.
    """

    def __init__(self, columns: Mapping[str, Any]) -> None:
        self.columns = columns
        self.turns: list[Any] = []
        self._atoms: dict[Atom, Any] = {}

    def size(self, size: Size) -> Any:
        if isinstance(size, int):
            return size
        total = size.constant
        for monomial, factor in size.terms:
            total = total + math.prod(map(self._atom, monomial), start=factor)
        return total

    def _atom(self, atom: Atom) -> Any:
        if atom.kind == "symbol":
            return self.columns[atom.text]
        if (found := self._atoms.get(atom)) is None:
            found = self._atoms[atom] = self._applied(atom)
        return found

    def _applied(self, atom: Atom) -> Any:
        if atom.kind == "floordiv":
            return self._quotient(*atom.operands)
        operands = list(map(self.size, atom.operands))
        result = functools.reduce(np.minimum if atom.kind == "min" else np.maximum, operands)
        self.turns += [result == operand for operand in operands]
        if atom.kind != "stretch":
            return result
        self.turns += [np.sign(operand) for operand in operands]
        return result * functools.reduce(np.minimum, operands, 1)

    def _quotient(self, dividend: Size, divisor: Size) -> Any:
        if isinstance(divisor, int):
            return self.size(dividend) // divisor if divisor else 0
        with np.errstate(all="ignore"):
            self.turns.append(quotient := np.floor_divide(self.size(dividend), self.size(divisor)))
        return quotient

    def holds(self, comparison: Comparison) -> Any:
        left, relation, right = comparison
        gap = self.size(left) - self.size(right) * (self._quotient(left, right) if comparison.divides else 1)
        self.turns.append(np.sign(gap))
        return gap >= 0 if relation == ">=" else gap == 0 if relation in ("==", "multiple of") else gap != 0


class _Growth(NamedTuple):
    """Adding `period` to the name adds a multiple of `step` to the size, a polynomial of at most this degree whose
    factors have at most so many bits.
    """

    period: int
    step: int
    degree: int
    bits: int


def _joint(parts: list[_Growth], factors: list[int] | None = None) -> _Growth:
    period = math.lcm(*(part.period for part in parts))
    steps = (
        part.step * period // part.period * factor
        for part, factor in zip(parts, factors or [1] * len(parts), strict=True)
    )
    return _Growth(period, math.gcd(*steps), max(part.degree for part in parts), max(part.bits for part in parts))


def _divided(growth: _Growth, divisor: int) -> _Growth:
    times = abs(divisor) // math.gcd(divisor, growth.step) if divisor else 1
    return growth._replace(period=growth.period * times, step=growth.step * times // (divisor or 1))


@functools.lru_cache(4096)
def _growth(size: Size) -> _Growth:
    if isinstance(size, int):
        return _Growth(1, 0, 0, 0)
    products = []
    for monomial, factor in size.terms:
        parts = list(map(_atom_growth, monomial))
        bits = factor.bit_length() + sum(part.bits for part in parts)
        products.append(_joint(parts)._replace(degree=sum(part.degree for part in parts), bits=bits))
    return _joint(products, [factor for _, factor in size.terms])


def _atom_growth(atom: Atom) -> _Growth:
    if atom.kind == "symbol":
        return _Growth(1, 1, 1, 0)
    if atom.kind == "floordiv" and isinstance(divisor := atom.operands[1], int):
        return _divided(_growth(atom.operands[0]), divisor)
    return _joint(list(map(_growth, atom.operands)))


def _linear_solutions(gap: Expr, relation: Relation) -> SizeSet:
    factor, constant = gap.terms[0][1], gap.constant
    if relation == ">=":
        bound = -(constant // factor) if factor > 0 else constant // -factor
        if bound > MAX_SOLVED_SIZE:
            return NOTHING if factor > 0 else ~NOTHING
        return SizeSet.between(bound) if factor > 0 else SizeSet.between(0, bound)
    root = NOTHING if constant % factor else SizeSet.between(-constant // factor, -constant // factor)
    return root if relation == "==" else ~root


def is_linear(size: Size) -> bool:
    return isinstance(size, int) or all(len(m) == 1 and m[0].kind == "symbol" for m, _ in size.terms)


@functools.lru_cache(4096)
def solutions(comparison: Comparison) -> SizeSet | None:
    """The values of its one name at which it holds. None if they follow no period of a practical length."""
    left, relation, right = comparison
    if not comparison.divides and isinstance(gap := left - right, Expr) and is_linear(gap):
        return _linear_solutions(gap, relation)
    growth = _growth(left)
    growth = _joint(
        [_divided(growth, right) if comparison.divides and isinstance(right, int) else growth, _growth(right)]
    )
    if growth.period > MAX_SIZE_PERIOD:
        return None
    largest = min(MAX_SOLVED_SIZE, 1 << max(_SAFE_BITS - growth.bits, 0) // max(growth.degree, 1))
    return _scanned(comparison, growth.period, largest // growth.period) if largest >= 64 * growth.period else None


def _scanned(comparison: Comparison, period: int, last_row: int) -> SizeSet | None:
    """A row is one period of sizes. Down a column all is linear between two rows with the same turns, so they agree
    with every row between them, and only the other gaps need a closer look.
    """
    (name,) = comparison.names
    near = {number // period + step for number in numbers_in(comparison.left, comparison.right) for step in (-1, 0, 1)}
    far = (last_row >> shift for shift in range(last_row.bit_length()))
    rows = np.array(sorted(row for row in {*range(16), *near, *far} if 0 <= row <= last_row))
    while len(rows) <= min(_MAX_ROWS, _MAX_POINTS // period):
        points = Points({name: rows[:, None] * period + np.arange(period)})
        truth = points.holds(comparison)
        turns = np.hstack([turn for turn in points.turns if np.ndim(turn)])
        gaps = np.flatnonzero((turns[1:] != turns[:-1]).any(axis=1) & (rows[1:] - rows[:-1] > 1))
        if not gaps.size:
            changes = [0, *(np.flatnonzero((truth[1:] != truth[:-1]).any(axis=1)) + 1)]
            packed = np.packbits(truth[changes], axis=1, bitorder="little")
            patterns = [int.from_bytes(row.tobytes(), "little") for row in packed]
            return SizeSet.of(period, zip((rows[changes] * period).tolist(), patterns, strict=True))
        split = max(2, min(_SPLIT, 4096 // period))
        added = rows[gaps, None] + (rows[gaps + 1] - rows[gaps])[:, None] * np.arange(1, split) // split
        rows = np.array(sorted({*rows.tolist(), *added.ravel().tolist()}))
    return None
