"""What a conversion rule works with: the types around one node, and a place to put new nodes."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, TypeAlias, TypeVar

import numpy as np

from graphkit.errors import GraphkitError
from graphkit.infer import array_of, constant_of, infer_node
from graphkit.infer.analysis import Analysis
from graphkit.ir import UNKNOWN, Attribute, Fact, Namespace, Node, Tensor, dtypes


class Refusal(GraphkitError):
    """A node has no form at some opset. The text finishes a sentence about the node."""


class Rewriter(Mapping[str, Fact]):
    """The surroundings of one node of the model, through all the steps that rewrite it. Maps names to facts."""

    def __init__(self, analysis: Analysis, node: Node, names: Namespace, target: int) -> None:
        self.analysis = analysis
        self.origin = node
        self.names = names
        self.target = target
        self.opset = target  # That of the step under way, in which new nodes are written.
        self.emitted: list[tuple[Node, int]] = []
        self._stem = next((name for name in node.outputs if name), node.op)
        wiring = analysis.wiring
        self._values = {value.name: value for value in (*wiring.writes[node], *wiring.reads[node]) if value}
        self._facts: dict[str, Fact] = {}

    def __getitem__(self, name: str) -> Fact:
        if name in self._values:
            return self.analysis.fact(self._values[name])
        return self._facts.get(name, UNKNOWN)

    def __contains__(self, name: object) -> bool:
        return name in self._values or name in self._facts

    def __iter__(self) -> Iterator[str]:
        return iter((*self._values, *self._facts))

    def __len__(self) -> int:
        return len(self._values) + len(self._facts)

    def meet(self, node: Node, opset: int) -> None:
        """Works out the types of what a new node writes. Nodes must be met in order."""
        if any(name and name not in self for name in node.outputs):
            facts, _ = infer_node(node, self, {"": opset})
            self._facts.update((name, fact) for name, fact in zip(node.outputs, facts, strict=False) if name)

    def rank(self, name: str) -> int:
        rank = self[name].rank
        if rank is None:
            raise Refusal(f"the rank of {name!r} is unknown")
        return rank

    def axis(self, axis: int, name: str, extra: int = 0) -> int:
        """`axis` counted from the front, in a tensor with `extra` more axes than `name`."""
        rank = self.rank(name) + extra
        if not -rank <= axis < rank:
            raise Refusal(f"its axis {axis} is out of range for rank {rank}")
        return axis % rank

    def known(self, name: str) -> np.ndarray | None:
        """The contents of a small value, where they are the same on every run."""
        if name in self._values:
            return constant_of(self.analysis, self._values[name])
        return array_of(self[name])

    def integers(self, name: str, role: str) -> list[int]:
        array = self.known(name)
        if array is None or array.dtype.kind not in "iuf" or not np.isfinite(array).all():
            raise Refusal(f"its {role} must be constant there, and {name!r} is not")
        return [int(item) for item in array.ravel()]

    def is_read(self, name: str) -> bool:
        value = self._values.get(name)
        return bool(name) and (value is None or value.returned or bool(value.consumers))

    def fresh(self, role: str) -> str:
        return self.names.fresh(f"{self._stem}_{role}")

    def add(self, node: Node, opset: int | None = None) -> None:
        self.emitted.append((node, opset or self.opset))
        self.meet(node, opset or self.opset)

    def emit(self, op: str, *inputs: str, opset: int | None = None, **attributes: Any) -> str:
        """Adds a node with one fresh output, and returns that."""
        output = self.fresh(op.lower())
        self.add(Node.of(op, inputs, [output], **attributes), opset)
        return output

    def constant(self, values: Any, dtype: str = "int64", role: str = "constant") -> str:
        output = self.fresh(role)
        try:
            with np.errstate(over="ignore", invalid="ignore"):
                tensor = Tensor.of(np.asarray(values).astype(dtypes.to_numpy(dtype)))
        except (TypeError, ValueError, OverflowError, NotImplementedError) as error:
            raise Refusal(f"its {role} cannot be held in {dtype}") from error
        self.add(Node.of("Constant", [], [output], value=tensor), max(self.opset, 9))  # Before 9, only floats.
        return output

    def constant_like(self, value: float, like: str, role: str = "constant") -> str:
        """A scalar with the element type of `like`."""
        if dtype := self[like].dtype:
            return self.add_constant(value, dtype, role)
        return self.emit("CastLike", self.add_constant(value, "float32", role), like, opset=15)

    def scattered(self, base: str, places: list[int], updates: str, role: str) -> str:
        """The vector `base` with `updates` at some places; a constant if both are."""
        filled, known = self.known(base), self.known(updates)
        if filled is None or known is None or known.shape != (len(places),):
            return self.emit("ScatterElements", base, self.add_ints(places, role="places"), updates)
        filled = filled.copy()
        filled[places] = known
        return self.add_constant(filled, filled.dtype.name, role)

    def reroute(self, node: Node, position: int = 0) -> str:
        """Adds `node` with one output renamed, for a later node to finish. Returns the new name."""
        inner = self.fresh(node.op.lower())
        self.add(replace(node, outputs=(*node.outputs[:position], inner, *node.outputs[position + 1 :])))
        return inner


def become(node: Node, op: str, *inputs: str, **attributes: Any) -> Node:
    """Another operator in the node's place, with its name and outputs."""
    kept = tuple(Attribute.of(name, value) for name, value in attributes.items() if value is not None)
    return replace(node, op=op, inputs=inputs, attributes=kept)


def operand(node: Node, position: int) -> str:
    return node.inputs[position] if position < len(node.inputs) else ""


# A rule adds helper nodes to the rewriter and returns the last node, or None if it added that too.
RewriteRule: TypeAlias = Callable[[Node, Rewriter], Node | None]
RuleT = TypeVar("RuleT", bound=RewriteRule)


@dataclass(frozen=True, slots=True)
class Step:
    """`forwards_references`: the rule copes with an attribute whose value comes from a function's caller."""

    rule: RewriteRule
    forwards_references: bool


UPGRADES: dict[tuple[str, int], Step] = {}
DOWNGRADES: dict[tuple[str, int], Step] = {}


def upgrade(opset: int, *ops: str, forwards_references: bool = False) -> Callable[[RuleT], RuleT]:
    """Registers how a node of the opset before `opset` is written at `opset`."""
    return _registrar(UPGRADES, opset, ops, forwards_references)


def downgrade(opset: int, *ops: str) -> Callable[[RuleT], RuleT]:
    """Registers how a node of `opset` is written at the opset before."""
    return _registrar(DOWNGRADES, opset, ops, False)


def _registrar(
    table: dict[tuple[str, int], Step], opset: int, ops: tuple[str, ...], forwards_references: bool
) -> Callable[[RuleT], RuleT]:
    def register(rule: RuleT) -> RuleT:
        table.update({(op, opset): Step(rule, forwards_references) for op in ops})
        return rule

    return register
