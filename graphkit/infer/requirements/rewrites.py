"""Ways to turn a comparison of several names into simpler ones. Each gives None where it does not apply."""

import math
from collections.abc import Sequence
from fractions import Fraction
from itertools import islice, permutations

import numpy as np

from graphkit.infer.requirements.algebra import atoms_in, bounds, factors, multiplied_out, product_of, replaced
from graphkit.infer.requirements.clauses import TRUE, Clause, Term, is_true
from graphkit.infer.requirements.comparisons import Comparison, Points, is_linear, names_in, solutions
from graphkit.infer.requirements.simplifier import MOST_ALTERNATIVES, Simplifier
from graphkit.infer.requirements.size_sets import END, NOTHING, POSITIVE, SizeSet
from graphkit.ir import Expr
from graphkit.ir.expr import Atom, Size, exact_quotient, extreme, of_atom

_MAX_ENUMERATED = 16
_MAX_CASES = 3


def _by_whole_quotients(known: Simplifier, comparison: Comparison) -> Clause | None:
    """Multiplies out a division that leaves no remainder, as a Reshape's -1 is."""
    sides = comparison.left, comparison.right
    atoms = [atom for side in sides if isinstance(side, Expr) for monomial, _ in side.terms for atom in monomial]
    for atom in (atom for atom in dict.fromkeys(atoms) if atom.kind == "floordiv" and len(atom.symbols) > 1):
        dividend, divisor = atom.operands
        whole = Comparison(dividend, "multiple of", divisor)
        if bounds(divisor, known.domains)[0] >= 1 and is_true(known.within({}).comparison(whole)):
            left, right = (multiplied_out(side, atom) for side in sides)
            return known.within({}).comparison(Comparison(left, comparison.relation, right))
    return None


def _by_multiples(known: Simplifier, comparison: Comparison) -> Clause | None:
    """Writes `h//4` as `7*(h//28)` where all the values of `h` allow that, so that the two can cancel."""
    sides = comparison.left, comparison.right
    atoms = [atom for atom in dict.fromkeys(atoms_in(*sides)) if _divisor(atom)]
    for fine, coarse in permutations(atoms, 2):
        times, rest = divmod(_divisor(coarse), _divisor(fine))
        if fine.symbols == coarse.symbols and times > 1 and not rest:
            same = Comparison(of_atom(fine), "==", times * of_atom(coarse))
            if known.domain(min(same.names)) <= _where(same):
                left, right = (replaced(side, fine, same.right) for side in sides)
                if (left, right) != sides:
                    return known.within({}).comparison(Comparison(left, comparison.relation, right))
    return None


def _divisor(atom: Atom) -> int:
    """What a single name is divided by; 0 for anything else."""
    if atom.kind == "floordiv" and len(atom.symbols) == 1 and isinstance(divisor := atom.operands[1], int):
        return divisor
    return int(atom.kind == "symbol")


def _by_factors(known: Simplifier, comparison: Comparison) -> Clause | None:
    """A product is 0 where a factor is, and a factor that is positive changes no sign."""
    left, relation, right = comparison
    if comparison.divides:
        return _cancelled(known, comparison)
    if relation == ">=" and right == 1 and bounds(left, known.domains)[0] >= 0 and len(factors(left)[1]) > 1:
        return _by_factors(known, Comparison(left, "!=", 0))
    number, parts = factors(left - right)
    if len(parts) < 2:
        return None
    if relation == ">=":
        signed = [part for part in parts if bounds(part, known.domains)[0] < 1]
        return known.comparison(Comparison(product_of(signed, number), ">=", 0)) if len(signed) < len(parts) else None
    clauses = [known.comparison(_one_factor(comparison, parts, place)) for place in range(len(parts))]
    return known.merged([term for clause in clauses for term in clause]) if relation == "==" else known.all_of(clauses)


def _one_factor(comparison: Comparison, parts: Sequence[Expr], place: int) -> Comparison:
    """That one factor of the difference is 0. It keeps its two sides where the other factors divide both."""
    if isinstance(others := product_of([*parts[:place], *parts[place + 1 :]]), Expr):
        left, right = (exact_quotient(side, others) for side in (comparison.left, comparison.right))
        if left is not None and right is not None:
            return Comparison(left, comparison.relation, right)
    return Comparison(parts[place], comparison.relation, 0)


def _cancelled(known: Simplifier, comparison: Comparison) -> Clause | None:
    (first, ours), (second, theirs) = factors(comparison.left), factors(comparison.right)
    common = [part for part in dict.fromkeys(ours) if part in theirs and bounds(part, known.domains)[0] >= 1]
    if (number := math.gcd(first, second)) < 2 and not common:
        return None
    shared = product_of(common, number)
    return known.comparison(Comparison(comparison.left // shared, comparison.relation, comparison.right // shared))


def _by_ratios(known: Simplifier, comparison: Comparison) -> Clause | None:
    """`h*w == 49*(h//7)*(w//7)`: each side is a product of one factor for each name. If no name's factor can be
    smaller on the left, all must be equal.
    """
    if is_linear(comparison.left) and is_linear(comparison.right):
        return None
    (first, ours), (second, theirs) = factors(comparison.left), factors(comparison.right)
    is_separable = ours and theirs and all(len(part.names) == 1 for part in (*ours, *theirs))
    if comparison.relation != "==" or not is_separable or min(first, second) < 1:
        return None
    sides = {name: (_part_in(ours, name), _part_in(theirs, name)) for name in sorted(comparison.names)}
    flipped = {name: (right, left) for name, (left, right) in sides.items()}
    for pairs, wanted in ((sides, Fraction(second, first)), (flipped, Fraction(first, second))):
        least = {name: _least_ratio(*pair, name, known.domain(name)) for name, pair in pairs.items()}
        if (total := math.prod(least.values())) > wanted:
            return []
        if total == wanted:
            return known.all_of([known.comparison(_in_ratio(*pairs[name], least[name])) for name in pairs])
    return None


def _part_in(parts: Sequence[Expr], name: str) -> Size:
    return product_of(part for part in parts if name in part.names)


def _in_ratio(top: Size, bottom: Size, ratio: Fraction) -> Comparison:
    return Comparison(top * ratio.denominator, "==", bottom * ratio.numerator)


def _least_ratio(top: Size, bottom: Size, name: str, domain: SizeSet) -> Fraction:
    """A bound on `top / bottom`, guessed from some sizes and then proved for all; 0 if that fails."""
    tried = np.array([*islice(domain, 64), *(size for far in (2**12, 2**16) for size in domain.around(far))])
    points = Points({name: tried})
    tops, bottoms = (np.broadcast_to(points.size(side), tried.shape) for side in (top, bottom))
    if not tried.size or tops.min() < 1 or bottoms.min() < 1 or not domain <= _where(Comparison(bottom, ">=", 1)):
        return Fraction(0)
    place = int(np.argmin(tops / bottoms))
    guess = Fraction(int(tops[place]), int(bottoms[place]))
    for ratio in (guess, guess.limit_denominator(16), guess * 15 / 16, guess / 2):
        if ratio and domain <= _where(_in_ratio(top, bottom, ratio)._replace(relation=">=")):
            return ratio
    return Fraction(0)


def _where(comparison: Comparison) -> SizeSet:
    """Where one in at most one name is known to hold."""
    if comparison.names:
        return solutions(comparison) or NOTHING
    return POSITIVE if comparison.holds({}) else NOTHING


def _by_cases(known: Simplifier, comparison: Comparison) -> Clause | None:
    """Opens a minimum or a maximum. One of a single name in a product is opened only if a single case is left."""
    if comparison.divides or not isinstance(gap := comparison.left - comparison.right, Expr):
        return None
    for atom, is_alone in [(atom, len(monomial) == 1) for monomial, _ in gap.terms for atom in monomial]:
        if len(atom.operands) > _MAX_CASES:
            continue
        if atom.kind == "stretch" and all(bounds(operand, known.domains)[0] >= 1 for operand in atom.operands):
            return _with_atom(known, comparison, atom, extreme("max", *atom.operands))
        if atom.kind in ("min", "max"):
            if len(cases := _cases(known.within({}), atom)) == 1:
                return _with_atom(known, comparison, atom, next(iter(cases)))
            may_open = (is_alone or len(atom.symbols) > 1) and not _is_broadcast(atom, gap)
            if may_open and (found := _opened(known, comparison, atom, cases)) is not None:
                return found
    return None


def _is_broadcast(atom: Atom, gap: Expr) -> bool:
    """Whether it is the largest of names that stand nowhere else, which is shorter than its cases."""
    is_plain = all(isinstance(size, Expr) and size.size == 2 for size in atom.operands)
    return is_plain and names_in(replaced(gap, atom, 1)).isdisjoint(names_in(*atom.operands))


def _cases(known: Simplifier, atom: Atom) -> dict[Size, Clause | None]:
    """The operands that a minimum or maximum may be, with where it is; None where that is too long to say."""
    cases = {}
    for operand in atom.operands:
        pairs = [(operand, other)[:: 1 if atom.kind == "max" else -1] for other in atom.operands if other != operand]
        where = known.all_of([known.comparison(Comparison(larger, ">=", smaller)) for larger, smaller in pairs])
        if where and is_true(where):
            return {operand: where}
        if where != []:
            cases[operand] = where
    return cases


def _opened(known: Simplifier, comparison: Comparison, atom: Atom, cases: dict[Size, Clause | None]) -> Clause | None:
    found: Clause = []
    for operand, where in cases.items():
        if where is None or len(where) > 2:
            return None
        for term in where:
            rests = _with_atom(known.within(term.members, *term.comparisons), comparison, atom, operand)
            if rests is None:
                return None
            found += map(term.joined, rests)
    return found if len(found := known.merged(found)) <= MOST_ALTERNATIVES else None


def _with_atom(known: Simplifier, comparison: Comparison, atom: Atom, by: Size) -> Clause | None:
    try:
        left, right = replaced(comparison.left, atom, by), replaced(comparison.right, atom, by)
    except ZeroDivisionError:
        return None
    return known.comparison(Comparison(left, comparison.relation, right))


def _by_least(known: Simplifier, comparison: Comparison) -> Clause | None:
    """`a + b == 2`: what grows with every name, and is large enough at their least values, allows no others."""
    if comparison.relation != "==" or not isinstance(gap := comparison.left - comparison.right, Expr):
        return None
    is_plain = all(atom.kind == "symbol" for atom in atoms_in(gap))
    if not is_plain or len({factor > 0 for _, factor in gap.terms}) > 1:
        return None
    least = {name: known.domain(name).first for name in sorted(gap.names)}
    if min(least.values()) < 1 or not Comparison(gap, "==", 0).holds(least):
        return None
    return [Term({name: SizeSet.between(size, size) for name, size in least.items()})]


def _by_values(known: Simplifier, comparison: Comparison) -> Clause | None:
    """Tries each value of a name that has few, if that rules out nearly all of them."""
    for name in sorted(comparison.names):
        domain = known.domain(name)
        if domain.last == END or len(values := list(islice(domain, _MAX_ENUMERATED + 1))) > _MAX_ENUMERATED:
            continue
        found: Clause = []
        for value in values:
            only = Term({name: SizeSet.between(value, value)})
            try:
                rests = known.within(only.members).comparison(comparison.substituted({name: value}))
            except ZeroDivisionError:
                rests = TRUE
            found += map(only.joined, rests)
        if len(found := known.merged(found)) <= 2:
            return found
    return None


REWRITES = (_by_factors, _by_multiples, _by_whole_quotients, _by_ratios, _by_cases, _by_least, _by_values)
