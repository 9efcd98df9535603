"""Two models as one graph: the later one, with the nodes that it lost put back."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from graphkit.diff import Comparison
from graphkit.infer.analysis import Analysis
from graphkit.ir import (
    Fact,
    Graph,
    GraphEdit,
    Namespace,
    Node,
    Patch,
    Scope,
    Value,
    ValueInfo,
    Wiring,
    apply_patches,
    map_subgraphs,
)
from graphkit.ir.graph import next_uid


def overlay(comparison: Comparison) -> tuple[Analysis, dict[int, str]]:
    """The union, which is only for drawing, and its marks. A removed node's consumers list its result as an operand."""
    union = _Union(comparison)
    document = apply_patches(comparison.after.document, union.patches())
    wiring = Wiring(document)
    after = comparison.after
    known = {(value.scope.path, value.name, value.version): fact for value, fact in after.facts.items()}
    facts = {
        value: fact
        for value in wiring.values()
        if (fact := union.facts.get(value.name) or known.get((value.scope.path, value.name, value.version)))
    }
    marks: dict[int, str] = {**comparison.status_after, **dict.fromkeys(union.ghosts, "removed")}
    return Analysis(document, wiring, facts), marks


class _Union:
    def __init__(self, comparison: Comparison) -> None:
        self.comparison = comparison
        self.partners = comparison.matching.nodes
        self.names = {old: new.name for old, new in comparison.matching.values.items()}
        self.namespace = Namespace(value.name for value in comparison.after.wiring.values())
        self.lost: dict[Value, str] = {}
        self.facts: dict[str, Fact] = {}
        self.ghosts: list[int] = []
        self.uids = {node.uid for node in comparison.after.wiring.nodes()}

    def patches(self) -> Iterator[Patch]:
        before = self.comparison.before.wiring
        added: dict[Scope, list[Node]] = defaultdict(list)
        for node in before.nodes():
            if node not in self.partners and (scope := self._scope_after(before.scope_of[node])):
                added[scope].append(node)
                for value in filter(None, before.writes[node]):
                    self._lose(value)
        sources: dict[Value, None] = {}
        for scope, nodes in added.items():
            for value in (value for node in nodes for value in before.needs(node)):
                if value not in self.lost and value not in self.names:
                    sources[value] = None
                    self._lose(value)
            yield GraphEdit(last=list(map(self._ghost, nodes))).on(scope.graph)
        weights = [replace(value.tensor, name=self.lost[value]) for value in sources if value.tensor]
        inputs = [ValueInfo(self.lost[value]) for value in sources if not value.tensor]
        yield GraphEdit(new_inputs=inputs, new_initializers=weights).on(self.comparison.after.document.graph)
        for old, new in self.partners.items():
            if extra := tuple(
                self.lost[value] for value in before.reads[old] if value in self.lost and value not in sources
            ):
                yield Patch.replace(new, replace(new, inputs=new.inputs + extra))

    def _scope_after(self, scope: Scope) -> Scope | None:
        after = self.comparison.after.wiring
        if scope.owner is None:
            return next((other for other in after.scopes if other.path == scope.path), None)
        bodies = after.children.get(self.partners[scope.owner], []) if scope.owner in self.partners else []
        return next((body for body in bodies if body.attribute == scope.attribute), None)

    def _lose(self, value: Value) -> None:
        primed = f"{value.name}′{value.version or ''}"
        name = self.lost[value] = self.namespace.fresh(primed if value.name in self.namespace else value.name)
        self.facts[name] = self.comparison.before.fact(value)

    def _ghost(self, node: Node) -> Node:
        """It keeps its uid, and so its id, unless the later model uses that for another node."""
        wiring = self.comparison.before.wiring
        inputs, outputs = (
            tuple("" if value is None else self.lost.get(value) or self.names[value] for value in values)
            for values in (wiring.reads[node], wiring.writes[node])
        )
        bare = map_subgraphs(node, lambda body: Graph(name=body.name))
        ghost = replace(bare, inputs=inputs, outputs=outputs, uid=next_uid() if node.uid in self.uids else node.uid)
        self.ghosts.append(ghost.uid)
        return ghost
