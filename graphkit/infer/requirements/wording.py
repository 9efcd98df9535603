"""Sets of sizes and clauses as the Python expressions that a person would write."""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from graphkit.infer.requirements.algebra import atoms_in, primitive
from graphkit.infer.requirements.clauses import Clause, Term
from graphkit.infer.requirements.comparisons import Comparison
from graphkit.infer.requirements.size_sets import END, NOTHING, POSITIVE, SizeSet, repeated
from graphkit.ir import Expr
from graphkit.ir.expr import Size, collect, extreme, lowest

_MAX_RUNS = 6
_READABLE_LENGTH = 60  # Not counting the name.
_MAX_LOOSENED = 64
_NAME = "\0"


class Phrase(NamedTuple):
    """A condition on one name, and the sizes that meet it."""

    text: str
    sizes: SizeSet


def phrases(name: str, sizes: SizeSet) -> tuple[list[Phrase], bool]:
    """Conditions that together describe a set, and whether they do so exactly.

    Scattered small sizes, which mostly work by accident, may be too long to list. All up to them are then allowed.
    """
    found, is_exact = _shortest(sizes), True
    if _length(found) > _READABLE_LENGTH:
        ends = (end for _, end in islice(sizes.runs(), 4 * _MAX_RUNS) if end <= max(_MAX_LOOSENED, 2 * sizes.period))
        for end in ends:
            if _length(loose := _shortest(sizes | SizeSet.between(sizes.first, end))) <= _READABLE_LENGTH:
                found, is_exact = loose, False
                break
    return [Phrase(phrase.text.replace(_NAME, name), phrase.sizes) for phrase in found], is_exact


def _length(found: list[Phrase]) -> int:
    return sum(len(phrase.text) + 5 for phrase in found) - 5


def _shortest(sizes: SizeSet) -> list[Phrase]:
    sizes &= POSITIVE
    options = [_by_pattern(sizes, pattern) for pattern in list(dict.fromkeys(reversed(sizes.patterns)))[:4] if pattern]
    options = [_by_runs(sizes), *options, _by_pattern(sizes, (1 << sizes.period) - 1)]
    return min((option for option in options if option is not None), key=_length, default=None) or _by_pieces(sizes)


def _run(low: int, high: int) -> str:
    if low == high:
        return f"{_NAME} == {low}"
    return f"{_NAME} >= {low}" if high == END else f"{_NAME} <= {high}" if low <= 1 else f"{low} <= {_NAME} <= {high}"


def _few_runs(sizes: SizeSet) -> list[tuple[int, int]] | None:
    runs = list(islice(sizes.runs(), _MAX_RUNS + 1))
    return runs if len(runs) <= _MAX_RUNS else None


def _by_runs(sizes: SizeSet) -> list[Phrase] | None:
    """The largest sizes come first, as the small ones are the exceptions."""
    runs = _few_runs(sizes)
    return [Phrase(" or ".join(_run(*run) for run in runs[::-1]), sizes)] if runs else None


def _by_pattern(sizes: SizeSet, pattern: int) -> list[Phrase] | None:
    """Some residues with their exceptions, a least and a greatest size, and holes."""
    regular, hull = SizeSet.of(sizes.period, [(0, pattern)]), SizeSet.between(sizes.first, sizes.last)
    extra, runs = sizes - regular, []
    while extra:
        start = (~sizes).at_most(extra.first) + 1
        end = (~sizes).at_least(start)
        runs.append((start, END if end == END else end - 1))
        extra -= SizeSet.between(*runs[-1])
        regular |= SizeSet.between(*runs[-1])
        if len(runs) > _MAX_RUNS:
            return None
    if (holes := _few_runs((regular & hull) - sizes)) is None:
        return None
    found = []
    if not hull <= regular:
        found.append(Phrase(" or ".join([*_residues(pattern, sizes.period), *(_run(*run) for run in runs)]), regular))
    allowed = regular if found else ~NOTHING
    if allowed.at_least(1) < sizes.first:
        found.append(Phrase(_run(sizes.first, END), SizeSet.between(sizes.first)))
    if sizes.last < END and allowed.at_least(sizes.last + 1) < END:
        found.append(Phrase(f"{_NAME} <= {sizes.last}", SizeSet.between(0, sizes.last)))
    for low, high in holes:
        found.append(
            Phrase(f"{_NAME} != {low}" if low == high else f"not {_run(low, high)}", ~SizeSet.between(low, high))
        )
    return found


def _by_pieces(sizes: SizeSet) -> list[Phrase]:
    texts = []
    for start, end, pattern in sizes.pieces():
        if pattern:
            residues = _grouped(_residues(pattern, sizes.period))
            texts.append(" and ".join(filter(None, [_run(start, END if end == END else end - 1), residues])))
    return [Phrase(" or ".join(texts), sizes)]


def _grouped(alternatives: list[str]) -> str:
    return f"({' or '.join(alternatives)})" if len(alternatives) > 1 else "".join(alternatives)


def _folded(pattern: int, period: int, shorter: int) -> int:
    """The residues that these have by a divisor of their period."""
    folded = 0
    for start in range(0, period, shorter):
        folded |= pattern >> start
    return folded & ((1 << shorter) - 1)


def _residues(pattern: int, period: int) -> list[str]:
    """Alternatives; none if every residue is allowed."""
    divisors = [number for number in range(1, period + 1) if period % number == 0]
    least = next(d for d in divisors if repeated(pattern & ((1 << d) - 1), d, period) == pattern)
    if least == 1:
        return []
    pattern, period = pattern & ((1 << least) - 1), least
    options = [_spans(pattern, period, (1 << period) - 1)]
    for shorter in (number for number in divisors if 1 < number < period and period % number == 0):
        if (base := _folded(pattern, period, shorter)) != (1 << shorter) - 1:
            within = _spans(pattern, period, repeated(base, shorter, period))
            options.append([f"{_grouped(_spans(base, shorter, (1 << shorter) - 1))} and {_grouped(within)}"])
    return min(options, key=lambda texts: len(" or ".join(texts)))


def _spans(pattern: int, period: int, possible: int) -> list[str]:
    """Residues outside `possible` may be counted in or out."""
    term, barred = f"{_NAME} % {period}", possible & ~pattern
    if barred.bit_count() == 1 and pattern.bit_count() > 1:
        return [f"{term} != {barred.bit_length() - 1}"]
    texts = []
    for start, end in (SizeSet.of(period, [(0, ((1 << period) - 1) & ~barred), (period, 0)])).runs():
        if inside := (pattern >> start) & ((1 << (end - start + 1)) - 1):
            low, high = start + (inside & -inside).bit_length() - 1, start + inside.bit_length() - 1
            ends = f"{term} <= {high}" if start == 0 else f"{term} >= {low}" if end == period - 1 else ""
            texts.append(f"{term} == {low}" if low == high else ends or f"{low} <= {term} <= {high}")
    return texts


def clause_text(clause: Clause) -> str:
    """An alternative that divides by a size comes last, so that those that cover a divisor of 0 are tried first."""
    ordered = sorted(clause, key=lambda term: (any(map(_may_fail, term.comparisons)), not term.comparisons))
    return " or ".join(map(_term_text, ordered))


def _may_fail(comparison: Comparison) -> bool:
    atoms = atoms_in(comparison.left, comparison.right)
    return any(atom.kind == "floordiv" and isinstance(atom.operands[1], Expr) for atom in atoms)


def _term_text(term: Term) -> str:
    texts = [*_member_texts(term), *map(comparison_text, term.comparisons)]
    return " and ".join(f"({text})" if " or " in text and len(texts) > 1 else text for text in texts)


def _member_texts(term: Term) -> Iterator[str]:
    for name, sizes in term.members.items():
        yield from (phrase.text.replace(_NAME, name) for phrase in _shortest(sizes))


def _operand(size: Size, *, tight: bool = False) -> str:
    is_bare = isinstance(size, int) or (len(size.terms) == 1 and not size.constant and not str(size).startswith("-"))
    is_single = isinstance(size, int) or (size.atom is not None and size.atom.kind in ("symbol", "min", "max"))
    return str(size) if (is_single if tight else is_bare) else f"({size})"


def comparison_text(comparison: Comparison) -> str:
    left, relation, right = comparison
    if comparison.divides:
        if isinstance(right, Expr) and lowest(right) < 1:  # Each condition has a value at any sizes.
            right = extreme("max", right, 1)
        return f"{_operand(left)} % {_operand(right, tight=True)} {'==' if relation == 'multiple of' else '!='} 0"
    if not isinstance(gap := left - right, Expr):
        return f"{left} {relation} {right}"
    factor, gap = primitive(gap)
    gap = gap if factor > 0 else -gap
    assert isinstance(gap, Expr)
    left, right = (collect({monomial: sign * n for monomial, n in gap.terms if sign * n > 0}) for sign in (1, -1))
    if isinstance(left, int) or (not isinstance(right, int) and len(right.terms) < len(left.terms)):
        return f"{right} {'<=' if relation == '>=' else relation} {left + gap.constant}"
    return f"{left} {relation} {right - gap.constant}"
