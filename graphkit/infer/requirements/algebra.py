"""Factors, bounds and solutions of symbolic sizes, given what each name may be."""

import functools
import math
import operator
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import TypeAlias

from graphkit.infer.requirements.size_sets import END, POSITIVE, SizeSet
from graphkit.ir import Expr
from graphkit.ir.expr import Atom, Monomial, Size, applied, coefficients, collect, highest, lowest, of_atom

Domains: TypeAlias = Mapping[str, SizeSet]
Interval: TypeAlias = tuple[float, float]


def primitive(size: Expr) -> tuple[int, Expr]:
    """A number and what it multiplies, whose first term is positive."""
    common = math.gcd(*coefficients(size).values()) * (1 if size.terms[0][1] > 0 else -1)
    return common, Expr(tuple((monomial, factor // common) for monomial, factor in size.terms), size.constant // common)


@functools.lru_cache(1024)
def factors(size: Size) -> tuple[int, tuple[Expr, ...]]:
    """A number and sizes whose product this is. Only a factor in one name, or one that every term has, is found."""
    if isinstance(size, int):
        return size, ()
    number, size = primitive(size)
    for part in _possible_factors(size):
        if (split := _split(size, part)) is not None:
            (first, ours), (second, theirs) = map(factors, split)
            return number * first * second, ours + theirs
    return number, (size,)


def _possible_factors(size: Expr) -> Iterator[Atom | str]:
    if any(len(monomial) > 1 for monomial, _ in size.terms):
        yield from (atom for atom in size.terms[0][0] if not size.constant)
        yield from sorted(size.names) if len(size.names) > 1 else ()


def _split(size: Expr, part: Atom | str) -> tuple[Size, Size] | None:
    if isinstance(part, Atom):
        if not all(part in monomial for monomial, _ in size.terms):
            return None
        rest = {without(monomial, part): factor for monomial, factor in size.terms}
        return of_atom(part), collect(rest)
    rows: dict[Monomial, dict[Monomial, int]] = defaultdict(dict)
    for monomial, factor in coefficients(size).items():
        own = tuple(atom for atom in monomial if all(name == part for name, _ in atom.symbols))
        if factor:
            rows[tuple(atom for atom in monomial if atom not in own)][own] = factor
    parts = {others: primitive(inner) for others, row in rows.items() if isinstance(inner := collect(row), Expr)}
    if len(parts) < len(rows) or len(shared := {own for _, own in parts.values()}) > 1:
        return None
    return shared.pop(), collect({others: number for others, (number, _) in parts.items()})


def _product(number: int, intervals: Iterable[Interval]) -> Interval:
    found: Interval = number, number
    for interval in intervals:
        corners = [a * b if a and b else 0 for a in found for b in interval]
        found = min(corners), max(corners)
    return found


def bounds(size: Size, domains: Domains) -> Interval:
    """Numbers that the size is never below and never above."""
    if isinstance(size, int):
        return size, size
    number, parts = factors(size)
    if len(parts) > 1:
        return _product(number, (bounds(part, domains) for part in parts))
    low: float = size.constant
    high: float = size.constant
    for monomial, factor in size.terms:
        least, most = _product(factor, (_atom_bounds(atom, domains) for atom in monomial))
        low, high = low + least, high + most
    return max(low, lowest(size)), min(high, highest(size))


def _atom_bounds(atom: Atom, domains: Domains) -> Interval:
    if atom.kind == "symbol":
        domain = domains.get(atom.text, POSITIVE)
        return domain.first, math.inf if domain.last == END else domain.last
    lows, highs = zip(*(bounds(operand, domains) for operand in atom.operands), strict=True)
    if atom.kind == "floordiv":
        if not isinstance(divisor := atom.operands[1], int):
            return atom.low, atom.high
        low, high = (bound if math.isinf(bound) else bound // divisor for bound in (lows[0], highs[0]))
        return low, high
    if atom.kind == "stretch" and min(lows) < 1:
        return atom.low, atom.high
    pick = min if atom.kind == "min" else max
    return pick(lows), pick(highs)


def replaced(size: Size, atom: Atom, by: Size) -> Size:
    """With another size for a factor, at any depth."""
    if isinstance(size, int) or not atom.symbols <= size.symbols:
        return size

    def factor_of(one: Atom) -> Size:
        if one == atom or not one.operands:
            return by if one == atom else of_atom(one)
        return applied(one.kind, [replaced(operand, atom, by) for operand in one.operands])

    total: Size = size.constant
    for monomial, factor in size.terms:
        total += product_of(map(factor_of, monomial), factor)
    return total


def product_of(sizes: Iterable[Size], number: int = 1) -> Size:
    return functools.reduce(operator.mul, sizes, number)


def atoms_in(*sizes: Size) -> Iterator[Atom]:
    """At any depth."""
    for size in sizes:
        for atom in (atom for monomial, _ in size.terms for atom in monomial) if isinstance(size, Expr) else ():
            yield atom
            yield from atoms_in(*atom.operands)


def multiplied_out(size: Size, quotient: Atom) -> Size:
    """The size times the divisor of a quotient that is whole."""
    dividend, divisor = quotient.operands
    total: Size = 0
    for monomial, factor in coefficients(size).items():
        rest = collect({without(monomial, quotient): factor})
        total += rest * (dividend if quotient in monomial else divisor)
    return total


def without(monomial: Monomial, atom: Atom) -> Monomial:
    return monomial[: monomial.index(atom)] + monomial[monomial.index(atom) + 1 :] if atom in monomial else monomial


def isolated(gap: Expr) -> Iterator[tuple[str, Size]]:
    """Each name that `gap == 0` gives outright, with what it equals."""
    for (atom, *others), factor in gap.terms:
        if atom.kind == "symbol" and not others:
            rest = factor * of_atom(atom) - gap
            size = rest // factor
            is_apart = isinstance(size, int) or atom.text not in size.names
            if is_apart and size * factor == rest:
                yield atom.text, size
