"""Which nodes call which local functions."""

from dataclasses import dataclass, field

from graphkit.infer.analysis import Analysis, per_analysis
from graphkit.ir import Function, Node, Scope


@dataclass(slots=True)
class Calls:
    """`made_by` lists the calls in each function's body, and under None those in the main graph."""

    bodies: dict[Function, Scope] = field(default_factory=dict)
    callee: dict[Node, Function] = field(default_factory=dict)
    made_by: dict[Function | None, list[Node]] = field(default_factory=dict)

    def reachable(self) -> set[Function]:
        """The functions that a run of the model can enter."""
        reached: set[Function] = set()
        pending = list(self.made_by.get(None, ()))
        while pending:
            function = self.callee[pending.pop()]
            if function not in reached:
                reached.add(function)
                pending += self.made_by.get(function, ())
        return reached


def identifier(function: Function) -> tuple[str, str, str]:
    return function.domain, function.name, function.overload


@per_analysis
def calls(analysis: Analysis) -> Calls:
    found = Calls()
    defined = {identifier(function): function for function in analysis.document.functions}
    for scope in analysis.wiring.scopes if defined else ():
        if scope.function is not None and scope.parent is None:
            found.bodies[scope.function] = scope
        for node in scope.graph.nodes:
            if function := defined.get((node.domain, node.op, node.detail("overload"))):
                found.callee[node] = function
                found.made_by.setdefault(scope.function, []).append(node)
    return found
