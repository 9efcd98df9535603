"""Integer expressions in a canonical form, so that equal sizes compare and print alike.

An expression is a polynomial whose factors are symbols, floor divisions, minima and maxima. Whatever reduces to a
number is a plain `int`. Every rewrite here holds for all values that the symbols can take.
"""

import itertools
import math
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any, Literal, TypeAlias

from graphkit.errors import LimitError
from graphkit.limits import MAX_EXPRESSION_SIZE

Size: TypeAlias = "int | Expr"
Monomial: TypeAlias = tuple["Atom", ...]
Kind: TypeAlias = Literal["symbol", "floordiv", "min", "max", "stretch"]

_CACHE = 4096
_CALL_SIZE = 8  # Weighs nesting, which keeps the recursion over an expression shallow.
_BOUND_DEPTH = 4


class Atom:
    """A factor that is no sum or product. `low` and `high` bound its value; `name` is a symbol's name in its file."""

    __slots__ = ("high", "kind", "low", "name", "operands", "size", "symbols", "text")

    def __init__(
        self, kind: Kind, text: str, low: float, high: float, operands: tuple[Size, ...] = (), name: str = ""
    ) -> None:
        self.kind, self.text, self.low, self.high, self.operands, self.name = kind, text, low, high, operands, name
        inner = [operand for operand in operands if isinstance(operand, Expr)]
        self.size: int = _CALL_SIZE + sum(operand.size for operand in inner) if operands else 1
        # Each symbol's spelling and least value: a fresh name may be 0, an input's may not.
        self.symbols: frozenset[tuple[str, float]] = (
            frozenset().union(*(operand.symbols for operand in inner)) if operands else frozenset([(text, low)])
        )

    def __hash__(self) -> int:
        return hash(self.text)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Atom) and self.text == other.text and self.symbols == other.symbols


class Expr:
    """A size that is not a plain number. Its `str()` is a Python expression, and `+ - * // %` work on it."""

    __slots__ = ("_text", "constant", "size", "symbols", "terms")

    def __init__(self, terms: tuple[tuple[Monomial, int], ...], constant: int = 0) -> None:
        self.terms, self.constant = terms, constant
        atoms = [atom for monomial, _ in terms for atom in monomial]
        self.size: int = len(terms) + sum(atom.size for atom in atoms)
        if abs(constant) >= 2**64 or any(abs(factor) >= 2**64 for _, factor in terms):
            self.size += MAX_EXPRESSION_SIZE
        self.symbols: frozenset[tuple[str, float]] = frozenset().union(*(atom.symbols for atom in atoms))
        self._text = _print(terms, constant)

    @property
    def atom(self) -> Atom | None:
        """The one factor that this expression consists of, if it does."""
        (monomial, factor), *rest = self.terms
        return monomial[0] if not rest and not self.constant and factor == 1 and len(monomial) == 1 else None

    @property
    def names(self) -> frozenset[str]:
        """The symbols, as `str()` spells them."""
        return frozenset(name for name, _ in self.symbols)

    def __repr__(self) -> str:
        return self._text

    def __hash__(self) -> int:
        return hash(self._text)

    def __eq__(self, other: object) -> bool:
        return self is other or (
            isinstance(other, Expr) and self._text == other._text and self.symbols == other.symbols
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return Expr, (self.terms, self.constant)

    def __add__(self, other: Size) -> Size:
        return _add(self, other, 1) if isinstance(other, int | Expr) else NotImplemented

    def __sub__(self, other: Size) -> Size:
        return _add(self, other, -1) if isinstance(other, int | Expr) else NotImplemented

    def __rsub__(self, other: int) -> Size:
        return _add(other, self, -1) if isinstance(other, int) else NotImplemented

    def __neg__(self) -> Size:
        return _add(0, self, -1)

    def __mul__(self, other: Size) -> Size:
        return _multiply(self, other) if isinstance(other, int | Expr) else NotImplemented

    def __floordiv__(self, other: Size) -> Size:
        return _divide(self, other) if isinstance(other, int | Expr) else NotImplemented

    def __rfloordiv__(self, other: int) -> Size:
        return _divide(other, self) if isinstance(other, int) else NotImplemented

    def __mod__(self, other: Size) -> Size:
        return self - self // other * other

    def __rmod__(self, other: int) -> Size:
        return other - other // self * self

    __radd__ = __add__
    __rmul__ = __mul__


class AxisLength(Expr):
    """An expression that was read from a shape, and so is not negative even where its terms allow that."""

    __slots__ = ()


def _print(terms: tuple[tuple[Monomial, int], ...], constant: int) -> str:
    parts = []
    for monomial, factor in terms:
        alone = len(monomial) == 1 and abs(factor) == 1
        texts = [f"({atom.text})" if atom.kind == "floordiv" and not alone else atom.text for atom in monomial]
        parts.append((factor < 0, "*".join(texts if abs(factor) == 1 else [str(abs(factor)), *texts])))
    if constant:
        parts.append((constant < 0, str(abs(constant))))
    leader = next((part for part in parts if not part[0]), parts[0])
    parts.remove(leader)
    negative, text = leader
    if negative:
        text = f"-({text})" if "//" in text else f"-{text}"
    return text + "".join(f" {'-' if negative else '+'} {part}" for negative, part in parts)


def of_atom(atom: Atom) -> Expr:
    return Expr((((atom,), 1),))


def coefficients(size: Size) -> dict[Monomial, int]:
    if isinstance(size, int):
        return {(): int(size)}
    return {**dict(size.terms), (): size.constant}


def _order(monomial: Monomial) -> tuple[int, list[str]]:
    return -len(monomial), [atom.text for atom in monomial]


def collect(factors: Mapping[Monomial, int]) -> Size:
    terms = [term for term in factors.items() if term[0] and term[1]]
    constant = factors.get((), 0)
    return Expr(tuple(sorted(terms, key=lambda term: _order(term[0]))), constant) if terms else constant


@lru_cache(_CACHE)
def _add(left: Size, right: Size, sign: int) -> Size:
    total = coefficients(left)
    for monomial, factor in coefficients(right).items():
        total[monomial] = total.get(monomial, 0) + sign * factor
    return collect(total)


@lru_cache(_CACHE)
def _multiply(left: Expr, right: Size) -> Size:
    if (
        isinstance(right, Expr)
        and left.size * len(right.terms) + right.size * len(left.terms) > 4 * MAX_EXPRESSION_SIZE
    ):
        raise LimitError("a symbolic size has grown too large to follow")
    total: dict[Monomial, int] = {}
    for first, first_factor in coefficients(left).items():
        for second, second_factor in coefficients(right).items():
            monomial = tuple(sorted(first + second, key=lambda atom: atom.text))
            total[monomial] = total.get(monomial, 0) + first_factor * second_factor
    return collect(total)


def exact_quotient(dividend: Size, divisor: Expr) -> "Size | None":
    """Polynomial long division; None unless nothing remains."""
    lead, lead_factor = divisor.terms[0]
    quotient: Size = 0
    for _ in range(MAX_EXPRESSION_SIZE):
        if isinstance(dividend, int):
            return None if dividend else quotient
        monomial, factor = dividend.terms[0]
        rest = list(monomial)
        for atom in lead:
            if atom not in rest:
                return None
            rest.remove(atom)
        if factor % lead_factor:
            return None
        step = collect({tuple(rest): factor // lead_factor})
        quotient, dividend = quotient + step, dividend - step * divisor
    return None


def _operand_text(size: Size) -> str:
    bare = size >= 0 if isinstance(size, int) else size.atom is not None and size.atom.kind in ("symbol", "min", "max")
    return str(size) if bare else f"({size})"


def _floordiv_atom(dividend: Size, divisor: Size, low: float, high: float) -> Size:
    if low == high:
        return int(low)
    text = f"{_operand_text(dividend)}//{_operand_text(divisor)}"
    return of_atom(Atom("floordiv", text, low, high, (dividend, divisor)))


@lru_cache(_CACHE)
def _divide(dividend: Size, divisor: Size) -> Size:
    if isinstance(divisor, int):
        return _divide_by_number(dividend, divisor)
    if (quotient := exact_quotient(dividend, divisor)) is not None:
        return quotient
    common = math.gcd(*coefficients(divisor).values())
    primitive = collect({monomial: factor // common for monomial, factor in coefficients(divisor).items()})
    if common > 1 and isinstance(primitive, Expr) and (quotient := exact_quotient(dividend, primitive)) is not None:
        return quotient // common
    if lowest(dividend) >= 0 and lowest(divisor) >= 0:
        return _floordiv_atom(dividend, divisor, 0, highest(dividend))
    return _floordiv_atom(dividend, divisor, -math.inf, math.inf)


def _divide_by_number(dividend: Size, divisor: int) -> Size:
    if isinstance(dividend, int):
        return dividend // divisor
    if divisor < 0:
        return -dividend // -divisor
    if next((factor for _, factor in dividend.terms if factor % divisor), 0) < 0:
        return -((divisor - 1 - dividend) // divisor)
    factors = coefficients(dividend)
    whole = collect({monomial: factor // divisor for monomial, factor in factors.items()})
    rest = collect({monomial: factor % divisor for monomial, factor in factors.items()})
    if isinstance(rest, int):
        return whole
    if (common := math.gcd(divisor, *(factor for _, factor in rest.terms))) > 1:
        reduced = collect({monomial: factor // common for monomial, factor in coefficients(rest).items()})
        return whole + reduced // (divisor // common)
    for (atom, *others), factor in rest.terms:
        if factor == 1 and not others and atom.kind == "floordiv" and isinstance(by := atom.operands[1], int):
            return whole + (atom.operands[0] + (rest - of_atom(atom)) * by) // (by * divisor)
    low, high = (bound if math.isinf(bound) else bound // divisor for bound in (lowest(rest), highest(rest)))
    return whole + _floordiv_atom(rest, divisor, low, high)


def _interval(monomial: Monomial) -> tuple[float, float]:
    low, high = monomial[0].low, monomial[0].high
    for atom in monomial[1:]:
        corners = [a * b if a and b else 0 for a in (low, high) for b in (atom.low, atom.high)]
        low, high = min(corners), max(corners)
    return low, high


def lowest(size: Size) -> float:
    """A number that the size is never below; minus infinity if none is found."""
    return size if isinstance(size, int) else _lowest(size, _BOUND_DEPTH)


def highest(size: Size) -> float:
    return -lowest(-size)


@lru_cache(_CACHE)
def _lowest(size: Size, depth: int) -> float:
    if isinstance(size, int):
        return size
    if size.size > MAX_EXPRESSION_SIZE:
        return -math.inf
    bound = size.constant + sum(factor * _interval(monomial)[factor < 0] for monomial, factor in size.terms)
    if depth and len(size.terms) > 1:
        bound = max(bound, _lowest_by_opening(size, depth - 1))
    return bound


def _lowest_by_opening(size: Expr, depth: int) -> float:
    """Intervals miss that the terms of `n - n//2` move together, so this looks inside one of them."""
    for (atom, *others), factor in sorted(size.terms, key=lambda term: -term[0][0].size):
        if others or atom.kind == "symbol":
            continue
        rest = size - factor * of_atom(atom)
        if atom.kind in ("min", "max") and len(atom.operands) <= 4:
            cases = [_lowest(rest + factor * operand, depth) for operand in atom.operands]
            return min(cases) if (atom.kind == "min") == (factor > 0) else max(cases)
        if atom.kind == "floordiv" and isinstance(by := atom.operands[1], int):
            scaled = _lowest(rest * by + factor * (atom.operands[0] - (by - 1 if factor > 0 else 0)), depth)
            return scaled if math.isinf(scaled) else -(-scaled // by)
    for monomial, factor in size.terms:  # a*b - a: put 1 + c for a factor that is at least 1.
        for place, atom in enumerate(monomial if factor > 0 and len(monomial) > 1 else ()):
            smaller = monomial[:place] + monomial[place + 1 :]
            if atom.low >= 1 and _interval(smaller)[0] >= 0 and dict(size.terms).get(smaller, 0) < 0:
                return _lowest(size + collect({monomial: -factor, smaller: factor * int(atom.low)}), depth)
    return -math.inf


def spread(kind: Kind, sizes: Iterable[Size]) -> list[Size]:
    """Operands of nested calls of the same kind, each once, in printing order."""
    flat: set[Size] = set()
    for given in sizes:
        size = given + 0  # A plain Expr: these results are cached.
        flat.add(size)
        if isinstance(size, Expr):
            for (atom, *others), factor in size.terms:
                if factor == 1 and not others and atom.kind == kind and (kind != "stretch" or size.atom):
                    flat.remove(size)
                    flat.update(size - of_atom(atom) + operand for operand in atom.operands)
                    break
    return sorted(flat, key=lambda size: (isinstance(size, int), str(size)))


@lru_cache(_CACHE)
def extreme(kind: Literal["min", "max"], *sizes: Size) -> Size:
    sign = 1 if kind == "max" else -1
    kept: list[Size] = []
    for size in spread(kind, sizes):
        if not any(lowest(sign * (other - size)) >= 0 for other in kept):
            kept = [other for other in kept if lowest(sign * (size - other)) < 0] + [size]
    if len(kept) == 1:
        return kept[0]
    pick = max if kind == "max" else min
    low, high = pick(map(lowest, kept)), pick(map(highest, kept))
    return of_atom(Atom(kind, f"{kind}({', '.join(map(str, kept))})", low, high, tuple(kept)))


def rejoined(size: Size) -> Size:
    """Simplifies the sum of an axis's two parts, such as `max(n - 2, 0) + min(n, 2)`, which is `n`."""
    terms = size.terms if isinstance(size, Expr) else ()
    pairs = [atom for (atom, *others), factor in terms if factor == 1 and not others and len(atom.operands) == 2]
    for larger, smaller in itertools.permutations(pairs, 2):
        if (larger.kind, smaller.kind) == ("max", "min"):
            a, b = larger.operands
            for c, d in itertools.permutations(smaller.operands):
                if a - b == c - d:
                    return rejoined(size - of_atom(larger) - of_atom(smaller) + a + d)
    return size


@lru_cache(_CACHE)
def stretch(*sizes: Size) -> Size:
    """The size that these broadcast to, given that they do: the largest, except that 0 wins over 1."""
    kept = [size for size in spread("stretch", sizes) if size != 1]
    # Each is the length of an axis, so clamping it at 0 changes nothing.
    clamped = {extreme("max", size, 0) for size in kept if lowest(size) < 0}
    kept = [size for size in kept if size not in clamped]
    for size in reversed(kept):
        if len(kept) == 1 or isinstance(size, int) or lowest(size) > 1:
            return size
    if all(lowest(size) >= 1 for size in kept):
        return extreme("max", 1, *kept)
    if len(kept) == 2:
        for small, large in (kept, kept[::-1]):
            # The smaller decides only where it is 0 and the larger 1.
            if lowest(large - small) >= 0 and _is_zero_only_with(small, large):
                return large
    text = f"{_operand_text(extreme('max', *kept))}*{_operand_text(extreme('min', 1, *kept))}"
    return of_atom(Atom("stretch", text, 0, math.inf, tuple(kept)))


def _is_zero_only_with(small: Size, large: Size) -> bool:
    atom = small.atom if isinstance(small, Expr) else None
    return atom is not None and atom.kind == "min" and all(x == large or lowest(x) >= 1 for x in atom.operands)


def substitute(size: Size, values: Mapping[str, Size]) -> Size:
    """Puts sizes for symbols, named as `str()` spells them. With numbers for all, the result is a number."""
    if isinstance(size, int) or not any(name in values for name, _ in size.symbols):
        return size
    total: dict[Monomial, int] = {(): size.constant}
    for monomial, factor in size.terms:
        term: Size = factor
        for atom in monomial:
            part = _substitute_atom(atom, values)
            term = part if term == 1 else term * part
        for product, coefficient in coefficients(term).items():
            total[product] = total.get(product, 0) + coefficient
    return collect(total)


def _substitute_atom(atom: Atom, values: Mapping[str, Size]) -> Size:
    if atom.kind == "symbol":
        return values[atom.text] if atom.text in values else of_atom(atom)
    return applied(atom.kind, [substitute(operand, values) for operand in atom.operands])


def applied(kind: Kind, operands: list[Size]) -> Size:
    if kind == "floordiv":
        return operands[0] // operands[1]
    return stretch(*operands) if kind == "stretch" else extreme("min" if kind == "min" else "max", *operands)
