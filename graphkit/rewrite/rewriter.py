"""The GraphView of built-in rules, which write for any opset and are then translated to the model's."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np

from graphkit.errors import GraphkitError
from graphkit.infer import array_of, constant_of
from graphkit.infer.analysis import Analysis
from graphkit.ir import UNKNOWN, Fact, Namespace, Node, dtypes
from graphkit.rewrite.view import GraphView

# A rule adds helper nodes to the rewriter and returns the last node, or None if it added that too. It writes for the
# rewriter's `step_opset`, which it may set to another.
RewriteRule: TypeAlias = Callable[[Node, "Rewriter"], Node | None]


class Refusal(GraphkitError):
    """A node has no form at some opset. The text finishes a sentence about the node."""


class Rewriter(GraphView):
    """Stays with one node through all the steps that bring it to the `target` opset. Its methods raise Refusal."""

    def __init__(self, analysis: Analysis, node: Node, names: Namespace, target: int) -> None:
        super().__init__(analysis, node, names, target)
        self._stem = next((name for name in node.outputs if name), node.op)
        self.names = names
        self.target = target

    def __getitem__(self, name: str) -> Fact:
        """As `fact`, but an omitted operand is merely unknown."""
        return self.fact(name) if self._knows(name) else UNKNOWN

    def run(self, rule: RewriteRule, node: Node, opset: int) -> list[tuple[Node, int]]:
        """The nodes that the rule writes, each with its opset. A rule may run others."""
        outer = self.step_opset, self.emitted
        self.step_opset, self.emitted = opset, []
        try:
            if (last := rule(node, self)) is not None:
                self.add(last)
            return self.emitted
        finally:
            self.step_opset, self.emitted = outer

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

    def small_constant(self, name: str) -> np.ndarray | None:
        """The contents of a small value, where they are the same on every run."""
        if name in self._values:
            return constant_of(self.analysis, self._values[name])
        return array_of(self[name])

    def integers(self, name: str, role: str) -> list[int]:
        array = self.small_constant(name)
        if array is None or array.dtype.kind not in "iuf" or not np.isfinite(array).all():
            raise Refusal(f"its {role} must be constant there, and {name!r} is not")
        return [int(item) for item in array.ravel()]

    def is_read(self, name: str) -> bool:
        value = self._values.get(name)
        return bool(name) and (value is None or value.is_used)

    def fresh(self, role: str) -> str:
        return self.fresh_name(f"{self._stem}_{role}")

    def add(self, node: Node, opset: int | None = None) -> None:
        self._add(node, opset or self.step_opset)

    def add_all(self, nodes: Iterable[Node], opset: int) -> None:
        for node in nodes:
            self._add(node, opset)

    def op(self, op: str, /, *inputs: str, opset: int | None = None, **attributes: Any) -> str:
        """The node may be written for another `opset` than the step's."""
        output = self.fresh(op.lower())
        self.add(Node.of(op, inputs, [output], **attributes), opset)
        return output

    def add_constant(self, values: Any, dtype: str | None = None, role: str = "constant") -> str:
        """Converts as a Cast would."""
        try:
            with np.errstate(over="ignore", invalid="ignore"):
                array = np.asarray(values).astype(dtypes.to_numpy(dtype)) if dtype else values
                return super().add_constant(array, role=role)
        except (TypeError, ValueError, OverflowError, NotImplementedError) as error:
            raise Refusal(f"its {role} cannot be held in {dtype}") from error

    def add_ints(self, values: Any, role: str = "constant") -> str:
        return self.add_constant(values, "int64", role)

    def cast(self, name: str, dtype: str) -> str:
        """`name` itself if it has that dtype."""
        return name if self[name].dtype == dtype else self.op("Cast", name, to=dtypes.to_onnx(dtype))

    def size(self, name: str, axis: int, role: str = "axis") -> str:
        """The value's size along an axis at run time, as a vector of one."""
        return self.op("Gather", self.op("Shape", name), self.add_ints([axis], role))

    def constant_like(self, value: float, like: str, role: str = "constant") -> str:
        """A scalar with the dtype of `like`."""
        if dtype := self[like].dtype:
            return self.add_constant(value, dtype, role)
        return self.op("CastLike", self.add_constant(value, "float32", role), like, opset=15)

    def scattered(self, base: str, places: list[int], updates: str, role: str) -> str:
        """The vector `base` with `updates` at some places; a constant if both are."""
        filled, known = self.small_constant(base), self.small_constant(updates)
        if filled is None or known is None or known.shape != (len(places),):
            return self.op("ScatterElements", base, self.add_ints(places, role="places"), updates)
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
    return replace(node, op=op, inputs=inputs, attributes=()).with_attrs(**attributes)


def operand(node: Node, position: int) -> str:
    return node.inputs[position] if position < len(node.inputs) else ""


def setting(**attributes: Any) -> RewriteRule:
    """The rule that sets these attributes; None removes one."""
    return lambda node, rewriter: node.with_attrs(**attributes)


def reshape_operand(position: int, rank: int, node: Node, rewriter: Rewriter) -> Node:
    """Makes a scalar or a list of the operand, by a `rank` of 0 or 1."""
    target = rewriter.add_ints([-1] * rank, role="rank")
    return node.with_input(position, rewriter.op("Reshape", node.inputs[position], target))
