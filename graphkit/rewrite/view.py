"""The graph around one node, as a check or a pass sees it, and the nodes that a pass adds there."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from graphkit.errors import GraphkitError
from graphkit.infer import constant_of, infer_node
from graphkit.infer.analysis import Analysis
from graphkit.ir import Fact, Namespace, Node, Tensor, Value
from graphkit.ir.traversal import read_names
from graphkit.rewrite.pattern import Pattern, match


class GraphView:
    """Values are named as in `node.inputs` and `node.outputs`. New nodes go before those that the pass returns."""

    def __init__(self, analysis: Analysis, node: Node, names: Namespace | None, opset: int) -> None:
        self.analysis = analysis
        self.origin = node
        self.step_opset = opset  # That in which new nodes are written.
        self.emitted: list[tuple[Node, int]] = []
        self._names = names
        self._stem = node.handle  # Stored replay code may refer to the new names, so they stay as released.
        self._values: dict[str, Value] = {}
        self._facts: dict[str, Fact] = {}
        self._reach(node)

    @property
    def opset(self) -> int | None:
        """The version of ONNX's default domain."""
        return self.analysis.wiring.scope_of[self.origin].opsets.get("")

    def fact(self, name: str) -> Fact:
        """The value's `dtype` and `shape`, as far as they are known."""
        return self._facts[name] if name in self._facts else self.analysis.fact(self._value(name))

    def constant(self, name: str) -> np.ndarray | None:
        """The numbers of a weight or a Constant of any size, or of a small value that follows from such and shapes."""
        return constant_of(self.analysis, self._value(name), math.inf)

    def producer(self, name: str) -> Node | None:
        """The node that writes the value; None for an input or a weight."""
        producer = self._value(name).producer
        return None if producer is None else self._reach(producer)

    def consumers(self, name: str) -> list[Node]:
        """The nodes that read the value, in subgraphs too."""
        return [self._reach(node) for node in dict.fromkeys(self._value(name).consumers)]

    readers = consumers

    def is_output(self, name: str) -> bool:
        """Whether the model or a subgraph returns the value."""
        return self._value(name).returned

    def match(self, pattern: Pattern) -> dict[Any, Any] | None:
        """If the pattern ends at this node and nothing else uses its inner values: a mapping from each variable to
        its value's name, and from each Pattern to its node."""
        if not isinstance(pattern, Pattern):
            raise GraphkitError(f"match() takes a Pattern, not a {type(pattern).__name__}")
        bound = match(self.analysis, pattern, self.origin)
        return bound and {key: self._reach(one) if isinstance(one, Node) else one.name for key, one in bound.items()}

    def fresh_name(self, hint: str) -> str:
        """A name that nothing in the model has."""
        return self._namespace().fresh(hint)

    def op(self, op: str, /, *inputs: str, **attributes: Any) -> str:
        """Adds a node with one output, and gives that output's name."""
        output = self.fresh_name(f"{self._stem}_{op.lower()}")
        self._add(Node.of(op, inputs, [output], **attributes), self.step_opset)
        return output

    def add_constant(self, values: Any, dtype: str | None = None, role: str = "constant") -> str:
        """Adds a constant, and gives its name, which ends in `role`."""
        output = self.fresh_name(f"{self._stem}_{role}")
        constant = Node.of("Constant", [], [output], value=Tensor.of(values, dtype))
        self._add(constant, max(self.step_opset, 9))  # Before opset 9, a Constant holds only floats.
        return output

    def _namespace(self) -> Namespace:
        return self.analysis.names if self._names is None else self._names

    def _add(self, node: Node, opset: int) -> None:
        self.emitted.append((node, opset))
        self._infer(node, opset)

    def _infer(self, node: Node, opset: int) -> None:
        if any(name and not self._knows(name) for name in node.outputs):
            operands = {name: self.fact(name) for name in read_names(node) if self._knows(name)}
            facts, _ = infer_node(node, operands, {"": opset})
            pairs = zip(node.outputs, facts, strict=False)
            self._facts.update((name, fact) for name, fact in pairs if name and name not in self._values)

    def _knows(self, name: str) -> bool:
        return name in self._values or name in self._facts

    def _reach(self, node: Node) -> Node:
        wiring = self.analysis.wiring
        for value in filter(None, (*wiring.reads[node], *wiring.writes[node])):
            self._values.setdefault(value.name, value)
        return node

    def _value(self, name: str) -> Value:
        if name not in self._values:
            raise GraphkitError(
                f"{name!r} is no input or output of {self.origin.label}, "
                "nor of a node that producer(), consumers() or match() gave"
            )
        return self._values[name]


def inheriting(old: Node, nodes: Sequence[Node]) -> list[Node]:
    """The nodes that replace `old`; the last unnamed one that writes an output of it takes its name and identity."""
    heirs = [node for node in nodes if not node.name and not set(node.outputs).isdisjoint(old.outputs)]
    if not heirs or any(node.uid == old.uid or (node.name and node.name == old.name) for node in nodes):
        return list(nodes)
    heir = replace(heirs[-1], name=old.name, uid=old.uid)
    if not old.detail("overload"):  # That belongs to the call of a function, not to its place in the model.
        heir = replace(heir, details=old.details, proto=old.proto)
    return [heir if node is heirs[-1] else node for node in nodes]
