"""From the needs, in the order in which the nodes run, to a solver for the whole model and one for each branch."""

from graphkit.errors import LimitError
from graphkit.infer.analysis import Analysis
from graphkit.infer.demands import Branch
from graphkit.infer.requirements.clauses import Clause, Term, clause_of, is_true
from graphkit.infer.requirements.comparisons import Comparison
from graphkit.infer.requirements.needs import Need, gather
from graphkit.infer.requirements.pruning import always_holds, prune
from graphkit.infer.requirements.solver import Solver
from graphkit.ir import Node
from graphkit.ir.traversal import descendants

When = tuple[Branch, ...]

_MAX_DOUBTS = 6


class Solution:
    """A branch's solver starts from that of what encloses it. `gaps` are the nodes that may need more."""

    def __init__(self, analysis: Analysis) -> None:
        self._wiring = analysis.wiring
        self.needs, self.gaps = gather(analysis)
        self.solvers: dict[When, Solver[Need]] = {(): Solver()}
        # Each assumption that may fail, with the nodes whose shapes are then other than the inferred ones.
        self._doubts: dict[tuple[Comparison, ...], set[Node]] = {}
        self._proved: set[tuple[tuple[Comparison, ...], When]] = set()
        self._clauses: dict[When, list[tuple[Clause, Need]]] = {(): []}
        for need in self.needs:
            try:
                self._take(need)
            except LimitError:
                self.gaps[need.demand.node] = "limit"
                if need.kind == "assumption":
                    break
        for when, clauses in self._clauses.items():
            try:
                self._finish(when, clauses)
            except LimitError:
                self.gaps[clauses[-1][1].demand.node if clauses else None] = "limit"
        self._check_bounds()

    def _solver(self, when: When) -> Solver[Need]:
        if when not in self.solvers:
            self.solvers[when] = self._solver(when[:-1]).copy()
            self._clauses[when] = []
        return self.solvers[when]

    def _take(self, need: Need) -> None:
        solver, node = self._solver(need.when), need.demand.node
        if need.kind == "assumption":
            self._assume(need, solver)
        elif need.kind == "need" and not is_true(clause := solver.simplified(clause_of(need.cases))):
            for cases, later in self._doubts.items():
                if node in later:
                    clause = [*clause, Term({}, tuple(case.negated() for case in cases))]
                    self.gaps.setdefault(node, "assumed")
            solver.add(clause, need)
            self._clauses[need.when].append((clause, need))

    def _assume(self, need: Need, solver: Solver[Need]) -> None:
        if (key := (need.cases, need.when)) in self._proved:
            return
        if need.cases not in self._doubts:
            if not is_true(solver.simplified(clause_of(need.cases))):
                solver.settle()
            if is_true(solver.simplified(clause_of(need.cases))) or solver.refutes(_denial(need.cases), need):
                self._proved.add(key)
                return
            if len(self._doubts) == _MAX_DOUBTS:
                raise LimitError("too many assumptions")
        later, node = self._doubts.setdefault(need.cases, set()), need.demand.node
        if node not in later:
            reached = descendants(self._wiring, filter(None, self._wiring.writes[node]), deep=True)
            later.update(consumer for value in reached for consumer in value.consumers)

    def _finish(self, when: When, clauses: list[tuple[Clause, Need]]) -> None:
        if when:  # What encloses the branch has learnt more since.
            self.solvers[when] = self.solvers[when[:-1]].copy()
            for clause, need in clauses:
                self.solvers[when].add(clause, need)
        solver = self.solvers[when]
        for _ in range(2):
            solver.settle()
            if solver.dead_end or not prune(solver):
                break
        solver.settle()

    def _check_bounds(self) -> None:
        for need in self.needs:
            if need.kind == "bound" and need.demand.node not in self.gaps and (solver := self.solvers.get(need.when)):
                clause = [] if solver.dead_end else solver.simplified(clause_of(need.cases))
                if not clause or not (is_true(clause) or always_holds(solver, clause)):
                    self.gaps[need.demand.node] = "positions"


def _denial(cases: tuple[Comparison, ...]) -> list[Clause]:
    return [clause_of([case.negated()]) for case in cases]
