"""A solution as a list of conditions, each with its nodes and a sentence."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import chain, islice

from graphkit.infer.demands import Branch
from graphkit.infer.requirements.clauses import Clause, Term, is_true, names_of
from graphkit.infer.requirements.needs import Need
from graphkit.infer.requirements.size_sets import END, POSITIVE, SizeSet
from graphkit.infer.requirements.solver import Solver
from graphkit.infer.requirements.solving import Solution, When
from graphkit.infer.requirements.wording import Phrase, clause_text, phrases
from graphkit.ir import Node

_USUAL_SIZE = 32
_MAX_NAMED_NODES = 8
_MAX_LENGTH = 400  # Nobody can use a longer condition.


@dataclass(frozen=True, slots=True)
class Requirement:
    """`nodes` all add to the condition, and `message` is about the first. `failing` are sizes that break it."""

    condition: str
    when: str
    nodes: tuple[Node, ...]
    message: str
    names: frozenset[str]
    failing: Mapping[str, int] = field(default_factory=dict)
    clause: Clause = field(default_factory=list, repr=False)

    @property
    def node(self) -> Node:
        return self.nodes[0]


def conditions(solution: Solution, names: list[str]) -> Iterator[Requirement]:
    """Those of the whole model first. A branch has only what it adds."""
    for when, solver in solution.solvers.items():
        outer = solution.solvers[when[:-1]] if when else Solver[Need]()
        if outer.dead_end:
            continue
        if solver.dead_end:
            found: Iterator[Requirement] = iter([_impossible(solution, solver.dead_end[0])])
        else:
            alone = (
                one for name in names if solver.causes.get(name) for one in _on_name(solution, solver, outer, name)
            )
            found = chain(alone, _on_ties(solution, when))
        text = " and ".join(map(_branch_text, when))
        for one in found:
            if len(one.condition) > _MAX_LENGTH:
                solution.gaps[one.node] = "limit"
            elif not is_true(one.clause):
                yield replace(one, when=text)


def _stated(clause: Clause, need: Need, message: str) -> Requirement:
    text = "" if is_true(clause) else clause_text(clause) or "False"
    return Requirement(text, "", (need.demand.node,), message, names_of(clause), {}, clause)


def _impossible(solution: Solution, need: Need) -> Requirement:
    others = "other " * bool(solution.doubtful)
    return _stated(solution.doubtful, need, f"No {others}sizes meet the needs of all nodes: {need.sentence({})}.")


def _on_ties(solution: Solution, when: When) -> Iterator[Requirement]:
    ties = [tie for tie in solution.solvers[when].ties if tie[1].when == when]
    for clause, need in solution.allowing_doubts(ties, when):
        yield _stated(clause, need, f"{_capitalized(need.sentence({}))}.")


def _on_name(solution: Solution, solver: Solver[Need], outer: Solver[Need], name: str) -> Iterator[Requirement]:
    sizes, certain = solver.domain(name), solution.certain.domain(name)
    elsewhere = [term for term in solution.doubtful if term.names != {name} or term.comparisons]
    for term in solution.doubtful:
        if term.names == {name} and not term.comparisons:
            sizes |= term.members[name] & certain
    if elsewhere and solver is solution.solvers[()] and not certain <= sizes:
        yield from _on_set(solution, solution.certain, outer, name, certain)
        outer = solution.certain
    for one in _on_set(solution, solver, outer, name, sizes):
        if not elsewhere or certain <= one.clause[0].members[name]:
            yield one
        else:
            clause = [*one.clause, *elsewhere]
            text = "" if is_true(clause) else f"{one.condition} or {clause_text(elsewhere)}"
            yield replace(one, condition=text, names=names_of(clause), clause=clause, failing={})


def _on_set(
    solution: Solution, solver: Solver[Need], outer: Solver[Need], name: str, sizes: SizeSet
) -> Iterator[Requirement]:
    found, is_exact = phrases(name, sizes)
    if not is_exact:
        solution.gaps[solver.causes[name][0][0].demand.node] = "loosened"
    for phrase in found:
        causes = [(need, removed) for need, removed in solver.causes[name] if removed - phrase.sizes]
        if causes and not outer.domain(name) <= phrase.sizes:
            yield _on_phrase(solver, name, phrase, _example(phrase, found, outer.domain(name)), causes)


def _branch_text(branch: Branch) -> str:
    verb = "takes" if branch.owner.op == "If" else "runs"
    return f"{branch.owner.label} {verb} its {branch.attribute}"


def _capitalized(text: str) -> str:
    return text[:1].upper() + text[1:]


def _example(phrase: Phrase, all_phrases: list[Phrase], possible: SizeSet) -> int:
    """A size that breaks this condition, if possible no other, and lies just past one that works."""
    failing = possible - phrase.sizes
    for other in all_phrases:
        failing = failing if other is phrase else failing & other.sizes or failing
    allowed = phrase.sizes & POSITIVE
    above = failing.at_least(allowed.at_most(max(allowed.first, _USUAL_SIZE)) if allowed.last == END else allowed.last)
    return above if above < END else failing.last


def _on_phrase(
    solver: Solver[Need], name: str, phrase: Phrase, example: int, causes: list[tuple[Need, SizeSet]]
) -> Requirement:
    suspects = [need for need, removed in causes if example in removed] or [causes[0][0]]
    others = {other for need in suspects for case in need.cases for other in case.names}
    sizes = {other: solver.domain(other).around(_USUAL_SIZE)[0] for other in others} | {name: example}
    need = next((need for need in suspects if not any(case.holds(sizes) for case in need.cases)), suspects[0])
    nodes = dict.fromkeys([need.demand.node, *(other.demand.node for other, _ in causes)])
    message = f"At {name} = {example}, {need.sentence({name: example})}."
    clause = [Term({name: phrase.sizes})]
    named = tuple(islice(nodes, _MAX_NAMED_NODES))
    return Requirement(phrase.text, "", named, message, frozenset([name]), {name: example}, clause)
