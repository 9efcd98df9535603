"""What a model requires of its inputs' sizes, for people and for the programs that choose sizes."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from typing import TYPE_CHECKING

from graphkit import frames
from graphkit.infer.demands import Branch
from graphkit.infer.requirements.clauses import Clause, Term, names_of
from graphkit.infer.requirements.comparisons import Points
from graphkit.infer.requirements.nearest import allows, nearest
from graphkit.infer.requirements.needs import Need, Reason
from graphkit.infer.requirements.size_sets import END, POSITIVE, SizeSet
from graphkit.infer.requirements.solver import Solver
from graphkit.infer.requirements.solving import Solution, When
from graphkit.infer.requirements.wording import Phrase, clause_text, phrases
from graphkit.ir import Node
from graphkit.messages import counted, listed

if TYPE_CHECKING:
    import pandas as pd

_USUAL_SIZE = 32
_MAX_NAMED_NODES = 8
_REASONS: dict[Reason, str] = {
    "fault": "an error comes first",
    "data": "a size depends on the data, or has no formula",
    "shapes": "a shape is unknown",
    "unstated": "no rule states all that the operator needs",
    "positions": "the positions that are read have no formula",
    "assumed": "the shapes are not known where an earlier value is empty",
    "limit": "there is too much to solve",
    "loosened": "not all of the smallest sizes that are allowed work",
}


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


class Requirements:
    """`names` are those of the inputs' open sizes. Each is taken to be at least 1."""

    def __init__(self, names: list[str], solution: Solution | None, gaps: dict[Node | None, Reason]) -> None:
        self.names, self._gaps = names, gaps
        self._solver: Solver[Need] = solution.solvers[()] if solution else Solver()
        self.needs = [need for need in solution.needs if need.kind == "need" and not need.when] if solution else []
        solvers = solution.solvers if solution else {}
        self.conditions = tuple(row for when in solvers for row in self._rows(solvers, when))

    @property
    def is_complete(self) -> bool:
        return not self._gaps

    @cached_property
    def caveat(self) -> str:
        """Why sizes that meet all the conditions may still fail; "" if the list is complete."""
        clauses = []
        for reason, text in _REASONS.items():
            nodes = [node for node, found in self._gaps.items() if found == reason]
            if nodes:
                more = f" and {counted(len(nodes) - 1, 'more node')}" if len(nodes) > 1 else ""
                clauses.append(f"{text}, at {nodes[0].label}{more}" if nodes[0] else text)
        return f"The list is incomplete: {'; '.join(clauses)}." if clauses else ""

    def table(self) -> "pd.DataFrame":
        rows = [(one.condition, one.when, one.node.handle, one.message) for one in self.conditions]
        if self._gaps:
            rows.append(("True", "", next((node.handle for node in self._gaps if node), ""), self.caveat))
        table = frames.from_rows(rows, ["condition", "when", "node", "message"])
        table.attrs["complete"] = self.is_complete
        return table

    def domain(self, name: str) -> SizeSet:
        """The values that the conditions on this name alone allow."""
        return self._solver.domain(name)

    def broken_by(self, sizes: Mapping[str, int]) -> list[Requirement]:
        """Of those that always apply. A name that is left out may be anything, and a size of 0 is not judged."""
        given = {name: size for name, size in sizes.items() if size > 0}
        rows = (one for one in self.conditions if not one.when and not one.names.isdisjoint(given))
        return [
            one
            for one in rows
            if all(sizes.get(name, 1) for name in one.names) and not allows(self._solver, one.clause, given)
        ]

    def nearest(self, sizes: Mapping[str, int]) -> list[dict[str, int]]:
        """Up to two settings of the same names that break nothing, the nearer first."""
        empty = {name: 0 for name, size in sizes.items() if size <= 0}
        known = {name: size for name, size in sizes.items() if name not in empty}
        return [{**sizes, **found} for found in nearest(self._solver, known)]

    def refusal(self, sizes: Mapping[str, int]) -> str:
        """What these sizes break, and the nearest that work; "" if they break nothing."""
        if not (broken := self.broken_by(sizes)):
            return ""
        options = self.nearest(sizes)
        involved = {name for one in broken for name in one.names}
        names = [name for name in sizes if name in involved or any(one[name] != sizes[name] for one in options)]

        def spelled(setting: Mapping[str, int]) -> str:
            return ", ".join(f"{name} = {setting[name]}" for name in names)

        conditions = listed(f"`{one.condition}` ({one.node.label})" for one in broken)
        text = f"with {spelled(sizes)}, the model fails: it needs {conditions}"
        works = "that work" if self.is_complete else "that meet every known condition"
        return f"{text}. The nearest sizes {works} are {'; or '.join(map(spelled, options))}" if options else text

    def _rows(self, solvers: Mapping[When, Solver[Need]], when: When) -> Iterator[Requirement]:
        solver, outer = solvers[when], solvers[when[:-1]] if when else Solver[Need]()
        text = " and ".join(map(_branch_text, when))
        if outer.dead_end:
            return
        if solver.dead_end:
            need = solver.dead_end[0]
            message = f"No sizes meet all the nodes' needs: {need.sentence({})}."
            yield Requirement("False", text, (need.demand.node,), message, frozenset())
            return
        for name in (name for name in self.names if solver.causes.get(name)):
            found, is_exact = phrases(name, solver.domain(name))
            if not is_exact:
                self._gaps[solver.causes[name][0][0].demand.node] = "loosened"
            for phrase in found:
                if not outer.domain(name) <= phrase.sizes:
                    yield _on_one_name(solver, name, phrase, _example(phrase, found, outer.domain(name)), text)
        for clause, need in solver.ties:
            if need.when == when:
                message = f"{_capitalized(need.sentence({}))}."
                yield Requirement(clause_text(clause), text, (need.demand.node,), message, names_of(clause), {}, clause)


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


def _on_one_name(solver: Solver[Need], name: str, phrase: Phrase, example: int, when: str) -> Requirement:
    causes = [(need, removed) for need, removed in solver.causes[name] if removed - phrase.sizes]
    suspects = [need for need, removed in causes if example in removed] or [causes[0][0]]
    usual = {
        other: solver.domain(other).around(_USUAL_SIZE)[0]
        for need in suspects
        for case in need.cases
        for other in case.names
    }
    points = Points(usual | {name: example})
    need = next((need for need in suspects if not any(map(points.holds, need.cases))), suspects[0])
    nodes = tuple(
        islice(dict.fromkeys([need.demand.node, *(other.demand.node for other, _ in causes)]), _MAX_NAMED_NODES)
    )
    message = f"At {name} = {example}, {need.sentence({name: example})}."
    return Requirement(
        phrase.text, when, nodes, message, frozenset([name]), {name: example}, [Term({name: phrase.sizes})]
    )
