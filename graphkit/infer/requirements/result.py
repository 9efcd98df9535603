"""What a model requires of its inputs' sizes, for people and for the programs that choose sizes."""

from collections.abc import Mapping
from functools import cached_property

from graphkit.infer.requirements.conditions import Requirement, conditions
from graphkit.infer.requirements.nearest import allows, nearest
from graphkit.infer.requirements.needs import Need, Reason
from graphkit.infer.requirements.size_sets import SizeSet
from graphkit.infer.requirements.solver import Solver
from graphkit.infer.requirements.solving import Solution
from graphkit.ir import Node
from graphkit.messages import counted, listed

_REASONS: dict[Reason, str] = {
    "fault": "an error comes first",
    "data": "a size depends on the data, or has no formula",
    "shapes": "a shape is unknown",
    "unstated": "no rule states all that the operator needs",
    "positions": "the positions that are read have no formula",
    "assumed": "the shapes are unknown at sizes that make an axis empty",
    "foreign": "the graph cannot be lowered to ONNX",
    "limit": "there is too much to solve",
    "loosened": "not all of the smallest sizes that are allowed work",
}


class Requirements:
    """`names` are those of the inputs' open sizes. Each is taken to be at least 1."""

    def __init__(self, names: list[str], solution: Solution | None, gaps: dict[Node | None, Reason]) -> None:
        self.names, self._gaps = names, gaps
        self._solver: Solver[Need] = solution.solvers[()] if solution else Solver()
        self._certain = solution.certain if solution else self._solver
        self.conditions = tuple(conditions(solution, names)) if solution else ()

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

    @property
    def first_gap(self) -> Node | None:
        return next(filter(None, self._gaps), None)

    def domain(self, name: str) -> SizeSet:
        """The values that work, as far as this name alone decides."""
        return self._solver.domain(name)

    def broken_by(self, sizes: Mapping[str, int]) -> list[Requirement]:
        """Of those that always apply. A name that is left out may be anything, and a size of 0 is not judged."""
        given = {name: size for name, size in sizes.items() if size > 0}
        rows = (one for one in self.conditions if not one.when and not one.names.isdisjoint(given))
        return [
            one
            for one in rows
            if all(sizes.get(name, 1) for name in one.names) and not allows(self._certain, one.clause, given)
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
