"""From the needs, in the order in which the nodes run, to a solver for the whole model and one for each branch."""

from itertools import islice

from graphkit.errors import LimitError
from graphkit.infer.analysis import Analysis
from graphkit.infer.demands import Branch
from graphkit.infer.fact_sizes import at_sizes
from graphkit.infer.requirements.clauses import Clause, Term, clause_of, is_true
from graphkit.infer.requirements.comparisons import Comparison
from graphkit.infer.requirements.needs import Need, gather
from graphkit.infer.requirements.pruning import always_holds, prune
from graphkit.infer.requirements.size_sets import SizeSet
from graphkit.infer.requirements.solver import Solver
from graphkit.infer.what_if import supposing
from graphkit.ir import Node
from graphkit.ir.traversal import descendants

When = tuple[Branch, ...]

_MAX_DOUBTS = 24
_RETRIED_NODES = 8_000  # In all the inferences that look into doubtful sizes.
_NODES_PER_RETRY = 100  # What one costs besides its nodes.


class Solution:
    """A branch's solver starts from that of what encloses it. `gaps` are the nodes that may need more.

    The solvers take every assumption of the rules to hold. Where one fails, at the sizes in `doubtful`, the model may
    still run, with other shapes than the inferred ones. `certain` has only what holds there too.
    """

    def __init__(self, analysis: Analysis, *, looks_into_doubts: bool = True) -> None:
        self._analysis = analysis
        self._needs, self.gaps = gather(analysis)
        self.solvers: dict[When, Solver[Need]] = {(): Solver()}
        self.certain = self.solvers[()]
        self.doubtful: Clause = []
        self._doubts: dict[tuple[Comparison, ...], Node] = {}
        self._doubted: set[Node] = set()  # The nodes that come after one.
        self._proved: set[tuple[tuple[Comparison, ...], When]] = set()
        self._clauses: dict[When, list[tuple[Clause, Need]]] = {(): []}
        self._spare = _RETRIED_NODES if looks_into_doubts else 0
        node = None
        try:
            for need in self._needs:
                node = need.demand.node
                self._take(need)
            self._finish()
        except (LimitError, OverflowError):
            self.gaps[node] = "limit"
            self.solvers, self.doubtful = {(): self.certain}, []

    def _solver(self, when: When) -> Solver[Need]:
        if when not in self.solvers:
            self.solvers[when] = self._solver(when[:-1]).copy()
            self._clauses[when] = []
        return self.solvers[when]

    def _take(self, need: Need) -> None:
        solver, clause = self._solver(need.when), clause_of(need.cases)
        if need.kind == "bound" or (need.kind == "assumption" and not self._is_doubtful(need, solver)):
            return
        if self._doubts and need.kind == "need" and not need.when and need.demand.node not in self._doubted:
            self.certain.add(clause, need)
        if solver.add(clause, need) and need.when:
            self._clauses[need.when].append((clause, need))

    def _is_doubtful(self, need: Need, solver: Solver[Need]) -> bool:
        if (key := (need.cases, need.when)) in self._proved:
            return False
        if need.cases not in self._doubts and _implies(solver, need):
            self._proved.add(key)
            return False
        wiring, node = self._analysis.wiring, need.demand.node
        results = [value for value in wiring.writes[node] if value]
        if wiring.scope_of[node] is wiring.main and not any(value.consumers for value in results):
            return False
        if not self._doubts:
            self.certain = self.certain.copy(with_causes=True)
        self._doubts.setdefault(need.cases, node)
        if len(self._doubts) > _MAX_DOUBTS:
            raise LimitError("too many assumptions may fail")
        if node not in self._doubted:
            reached = descendants(wiring, results, deep=True)
            self._doubted.update(consumer for value in reached for consumer in value.consumers)
        return True

    def _finish(self) -> None:
        for when, clauses in self._clauses.items():
            if when:  # What encloses the branch has learnt more since.
                self.solvers[when] = self.solvers[when[:-1]].copy()
                for clause, need in clauses:
                    self.solvers[when].add(clause, need)
            _shorten(self.solvers[when])
        if self._doubts:
            _shorten(self.certain)
            denials = [Term({}, tuple(case.negated() for case in cases)) for cases in self._doubts]
            self.doubtful = [kept for term in self.certain.simplified(denials) for kept in self._looked_into(term)]
            if self.doubtful:
                self.gaps.setdefault(next(iter(self._doubts.values())), "assumed")
        for need in self._needs:
            if need.kind == "bound" and need.demand.node not in self.gaps and not self._is_met(need):
                self.gaps[need.demand.node] = "positions"

    def allowing_doubts(self, ties: list[tuple[Clause, Need]], when: When) -> list[tuple[Clause, Need]]:
        """These ties as they hold at the doubtful sizes too, with the plain ones that are certain."""
        if not self.doubtful:
            return ties
        loosened = [([*clause, *self.doubtful], need) for clause, need in ties if need.kind == "need"]
        if when:
            return loosened
        sources = {id(need) for _, need in ties}
        plain = [
            (clause, need)
            for clause, need in self.certain.ties
            if id(need) in sources or not any(one.divides for term in clause for one in term.comparisons)
        ]
        merged = self.certain.copy([])
        merged.replace_ties([*plain, *loosened])
        _shorten(merged)
        return [*plain, *loosened] if merged.causes or merged.dead_end else merged.ties

    def _is_met(self, bound: Need) -> bool:
        solver = self._solver(bound.when)
        clause = [] if solver.dead_end else solver.simplified(clause_of(bound.cases))
        return is_true(clause) or (bool(clause) and always_holds(solver, clause))

    def _looked_into(self, term: Term) -> Clause:
        """Without the values of a name that turn out to fail once they are numbers, if there are few to try."""
        cost = len(self._analysis.wiring.reads) + _NODES_PER_RETRY
        if len(term.members) != 1:
            return [term]
        ((name, sizes),) = term.members.items()
        values = list(islice(sizes & self.certain.domain(name), self._spare // cost + 1))
        if len(values) * cost > self._spare:
            return [term]
        self._spare -= len(values) * cost
        for value in values:
            if self._fails_at(name, value):
                sizes -= SizeSet.between(value, value)
        return [term._replace(members={name: sizes})] if sizes & self.certain.domain(name) else []

    def _fails_at(self, name: str, size: int) -> bool:
        analysis = self._analysis
        main = analysis.wiring.main
        narrowed = supposing(analysis, {value: at_sizes(analysis.fact(value), {name: size}) for value in main.inputs})
        failing = {one.node for one in narrowed.conflicts if one.severity == "error"}
        failing -= {one.node for one in analysis.conflicts}
        if any(node and analysis.wiring.scope_of[node] is main for node in failing):
            return True
        return bool(Solution(narrowed, looks_into_doubts=False).certain.dead_end)


def _implies(solver: Solver[Need], need: Need) -> bool:
    if is_true(solver.simplified(clause_of(need.cases))):
        return True
    solver.settle()
    return solver.refutes([clause_of([case.negated()]) for case in need.cases], need)


def _shorten(solver: Solver[Need]) -> None:
    for _ in range(2):
        solver.settle()
        if solver.dead_end or not prune(solver):
            break
    solver.settle()
