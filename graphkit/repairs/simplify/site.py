"""The graph around one node, as a rule of `simplify` sees it."""

from collections.abc import Hashable, Sequence
from typing import Any, TypeAlias

import numpy as np

from graphkit.infer import array_of, constant_of, infer_node
from graphkit.infer.constants import fact_of_constant
from graphkit.ir import UNKNOWN, Fact, Node, Scope, Value
from graphkit.ir.graph import next_uid
from graphkit.repairs.simplify.draft import Draft
from graphkit.rewrite.rewriter import Rewriter

Result: TypeAlias = Node | str | Sequence[str]


class Site(Rewriter):
    """A Rewriter whose facts are proven: they hold for every input that the model accepts, empty ones included.

    Any value that the node can see may be asked about. Two sizes are equal if they compare equal and are not None.
    New nodes are read as of the model's `target` opset, unless `op(..., opset=)` or `step_opset` names another.
    """

    def __init__(self, draft: Draft, node: Node) -> None:
        self.draft, self.scope = draft, draft.wiring.scope_of[node]
        super().__init__(draft.analysis, node, draft.names, self.scope.opsets[""])
        self.replaced: dict[Node, Result] = {}
        self.first_new_uid = next_uid()
        self._here = draft.values[self.scope]

    def moved_to(self, node: Node) -> "Site":
        """To another node of the same graph. Making a site for each would take longer than most rules."""
        self.origin, self._stem = node, node.outputs[0] or node.op
        if self.emitted or self.replaced:
            self.reset()
        self.first_new_uid = next_uid()
        return self

    def __getitem__(self, name: str) -> Fact:
        value = self._here.get(name) or self.draft.find(self.scope.parent, name)
        return self._facts.get(name, UNKNOWN) if value is None else self.analysis.facts.get(value, UNKNOWN)

    def small_constant(self, name: str) -> np.ndarray | None:
        value = self._find(name)
        return array_of(self[name]) if value is None else constant_of(self.analysis, value)

    def is_read(self, name: str) -> bool:
        return bool(name) and ((value := self._find(name)) is None or value.is_used)

    def source(self, name: str, *ops: str) -> Node | None:
        """The node that writes the value, if it is a sound one of these standard operators."""
        value = self._here.get(name) or self.draft.find(self.scope.parent, name)
        node = None if value is None else value.producer
        return node if node is not None and node.op in ops and self.draft.is_plain(node) else None

    def private_source(self, name: str, *ops: str) -> Node | None:
        """As `source`, if that is in this graph and one node alone uses its results: it goes when that node does."""
        node = self.source(name, *ops)
        if node is None or self.value(name).scope is not self.scope:
            return None
        used = [value for value in self.draft.wiring.writes[node] if value and value.is_used]
        return node if len(used) == 1 and not used[0].returned and len(set(used[0].consumers)) == 1 else None

    def ints(self, name: str) -> list[int] | None:
        """The contents of a small integer constant, flat. None for any other value, and for an omitted operand."""
        fact = self[name]
        if fact.dtype is None or "int" not in fact.dtype:
            return None
        if fact.numbers is not None:
            return list(fact.numbers)
        array = self.small_constant(name)
        return None if array is None else array.ravel().tolist()

    def replace(self, other: Node, result: Result) -> None:
        """Rewrites another node of this graph in the same step. All new nodes go where the first replaced one was."""
        self.replaced[other] = result
        if isinstance(result, Node):
            self.add(result)

    def recall(self, key: Hashable) -> Any:
        """What `remember` was given at an earlier node of this graph or one around it, in this round; else None."""
        scope: Scope | None = self.scope
        while scope is not None:
            if (found := self.draft.memory[scope].get(key)) is not None:
                return found
            scope = scope.parent
        return None

    def remember(self, key: Hashable, found: Any) -> None:
        self.draft.memory[self.scope][key] = found

    def value(self, name: str) -> Value:
        return self._value(name)

    def new_facts(self) -> dict[str, Fact]:
        return self._facts

    def reset(self) -> None:
        """Forgets what a rule that did not apply has added."""
        self.step_opset, self.emitted, self.replaced, self._facts = self.target, [], {}, {}

    def _knows(self, name: str) -> bool:
        return name in self._facts or self._find(name) is not None

    def _reach(self, node: Node) -> Node:
        return node

    def _find(self, name: str) -> Value | None:
        return self._here.get(name) or self.draft.find(self.scope.parent, name)

    def _value(self, name: str) -> Value:
        return self._find(name) or super()._value(name)

    def _infer(self, node: Node, opset: int) -> None:
        if new := [name for name in node.outputs if name and not self._knows(name)]:
            if node.op == "Constant":
                facts = [fact_of_constant(node)]
            else:
                operands = {name: self[name] for name in node.inputs}
                facts, _ = infer_node(node, operands, {"": opset}, self.draft.symbols)
            self._facts.update((name, fact) for name, fact in zip(node.outputs, facts, strict=False) if name in new)
