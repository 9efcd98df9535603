"""Rewrites one node with shapes that are given as expressions in the inputs' sizes."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import reduce
from itertools import groupby
from typing import Self

import numpy as np

from graphkit.infer import constant_of, infer_node
from graphkit.infer.analysis import Analysis
from graphkit.ir import Dim, Expr, Fact, Namespace, Node, Shape, Value
from graphkit.ir.dims import lowest, product
from graphkit.ir.expr import Atom, of_atom
from graphkit.ir.traversal import needed_for
from graphkit.limits import MAX_BUILT_IN_BYTES
from graphkit.repairs.batch.layouts import quotient
from graphkit.rewrite.opsets.conversion import opset_at
from graphkit.rewrite.opsets.references import resolved
from graphkit.rewrite.opsets.translation import translate
from graphkit.rewrite.rewriter import Refusal, Rewriter, become
from graphkit.rewrite.view import inheriting

TO_THE_END = 2**63 - 1


class ShapeWriter(Rewriter):
    """`node` is the node as rewritten so far, and `faults` finish a sentence on what was built into it.

    The analysis is that of the export; `freed` gives a value's fact once the nodes before this one are rewritten.
    """

    def __init__(self, exported: Analysis, node: Node, names: Namespace, freed: Callable[[Value], Fact]) -> None:
        super().__init__(exported, node, names, opset_at(exported, node))
        self.node = self._unchanged = resolved(node, exported)
        self.faults: list[str] = []
        self._freed = freed

    def fact(self, name: str) -> Fact:
        return self._facts[name] if name in self._facts else self._freed(self._value(name))

    def suppose(self, name: str, fact: Fact) -> None:
        self._facts[name] = fact

    def is_as_exported(self, name: str) -> bool:
        return self[name] == self.analysis.fact(self._values.get(name))

    def numbers(self, name: str) -> np.ndarray | None:
        """What the value holds in the export, if that is the same on every run."""
        return constant_of(self.analysis, self._values.get(name), MAX_BUILT_IN_BYTES)

    def nodes(self, rule: Callable[[Self], None]) -> Sequence[Node] | None:
        """What takes the node's place once the rule has run; None if it stays as it is."""
        rule(self)
        if self.node is self._unchanged:
            return None
        emitted, self.emitted = self.emitted, []
        last, opset = emitted[-1] if emitted else (self.node, self.target)
        if self.node.op == "Identity" != self.origin.op and self.node.inputs == last.outputs:
            emitted[-1] = replace(last, outputs=self.node.outputs), opset
        else:
            emitted.append((self.node, self.target))
        nodes = translate(lambda *_: self.emitted.extend(emitted), self.origin, self.target, self)
        return inheriting(self.origin, needed_for(self.origin.outputs, nodes))

    def results(self) -> tuple[list[Fact], str]:
        """The facts of the node as it now stands, and why it fails if it provably does."""
        operands = {name: self[name] for name in self.node.inputs if name}
        facts, conflicts = infer_node(self.node, operands, self.analysis.wiring.scope_of[self.origin].opsets)
        return facts, next((conflict.reason for conflict in conflicts if conflict.severity == "error"), "")

    def set_operand(self, position: int, name: str) -> None:
        if self.node.inputs[position] != name:
            self.node = self.node.with_input(position, name)

    def modern(self, op: str, *inputs: str, **attributes: object) -> str:
        """Adds a node in the form that it has from opset 13 on."""
        return self.op(op, *inputs, opset=max(self.target, 13), **attributes)

    def reshaped(self, name: str, shape: Shape) -> str:
        return name if self[name].shape == shape else self.modern("Reshape", name, self._target(name, shape))

    def give(self, name: str) -> None:
        """Makes this the node's only result."""
        self.node = Node.of("Identity", [name], self.origin.outputs[:1])

    def become_reshape(self, shape: Shape) -> None:
        data = self.node.inputs[0]
        self.node = become(self.node, "Reshape", data, self._target(data, shape))

    def stretched(self, name: str, counts: Shape) -> str:
        """Repeats axes of size 1."""
        return self.op("Expand" if self.target >= 8 else "Tile", name, self.vector(counts))

    def cut(self, name: str, axis: int, end: Dim) -> str:
        return self.sliced(name, {axis: (0, end, 1)})

    def sliced(self, name: str, bounds: Mapping[int, tuple[Dim, Dim, int]]) -> str:
        """For some axes, a start, an end and a step."""
        starts, ends, steps = map(self.vector, zip(*bounds.values(), strict=True))
        return self.modern("Slice", name, starts, ends, self.add_ints(list(bounds), "axes"), steps)

    def count_to(self, size: Dim) -> str:
        """0, 1, ... as int64."""
        return self.modern("Range", self.add_ints(0, "zero"), self.scalar(size), self.add_ints(1, "one"))

    def scalar(self, size: Dim) -> str:
        return self.modern("Squeeze", self.vector((size,)), self.add_ints([0], "axis"))

    def vector(self, sizes: Sequence[Dim]) -> str:
        """The sizes at run time."""
        parts: list[str] = []
        for is_number, group in groupby(sizes, lambda size: isinstance(size, int)):
            run = list(group)
            parts += [self.add_ints(run, "shape")] if is_number else map(self._size, run)
        return parts[0] if len(parts) == 1 else self.op("Concat", *parts, axis=0) if parts else self.add_ints([])

    def _target(self, name: str, shape: Shape) -> str:
        """A constant where 0 and -1 can say it."""
        before = self[name].shape or ()
        sizes = [
            0 if isinstance(new, Expr) and before[axis : axis + 1] == (new,) else new for axis, new in enumerate(shape)
        ]
        unsaid = [axis for axis, size in enumerate(sizes) if not isinstance(size, int)]
        if unsaid and product(before) == product(shape):  # Else inference could not tell what the -1 stands for.
            sizes[unsaid[-1]] = -1
        return self.vector(sizes)

    def _size(self, size: Dim) -> str:
        if isinstance(size, int):
            return self.add_ints([size], "size")
        if size is None:
            raise Refusal("needs a size that is unknown")
        for name, axis, held in self._sources():
            if held == size:
                return self.size(name, axis)
        terms = [
            [*map(self._factor, atoms), *([self._size(count)] if count != 1 else [])] for atoms, count in size.terms
        ]
        products = [reduce(lambda left, right: self.modern("Mul", left, right), factors) for factors in terms]
        constant = [self._size(size.constant)] if size.constant else []
        return reduce(lambda left, right: self.modern("Add", left, right), [*products, *constant])

    def _factor(self, atom: Atom) -> str:
        multiples = [(name, axis, quotient(held, of_atom(atom))) for name, axis, held in self._sources()]
        for name, axis, times in sorted(multiples, key=lambda found: found[2] != 1):
            if isinstance(times, int):
                return (
                    self.size(name, axis)
                    if times == 1
                    else self.modern("Div", self.size(name, axis), self._size(times))
                )
        if atom.kind == "floordiv" and min(map(lowest, atom.operands)) >= 0:  # Div rounds towards zero.
            return self.modern("Div", *map(self._size, atom.operands))
        raise Refusal(f"needs the size {atom.text}, which no value within reach has")

    def _sources(self) -> list[tuple[str, int, Dim]]:
        """The open axes of the model's inputs, which a function cannot see, and of the node's operands."""
        wiring = self.analysis.wiring
        inputs = () if wiring.scope_of[self.origin].function else wiring.main.inputs
        visible = [value for value in inputs if wiring.is_visible(value, self.origin)]
        self._values.update((value.name, value) for value in visible)
        facts = {name: self[name] for name in (*(value.name for value in visible), *self.origin.inputs) if name}
        tensors = [(name, fact.shape or ()) for name, fact in facts.items() if not fact.container]
        return [
            (name, axis, size) for name, shape in tensors for axis, size in enumerate(shape) if isinstance(size, Expr)
        ]

    def finish_with(self, position: int, finish: Callable[[str], str], fact: Fact) -> None:
        """Passes one of the node's results, which has this fact, through further nodes."""
        name, inner = self.origin.outputs[position], self.fresh(self.origin.op.lower())
        self.add(self.node)
        self.emitted = [
            (replace(node, outputs=tuple(inner if one == name else one for one in node.outputs)), opset)
            if name in node.outputs
            else (node, opset)
            for node, opset in self.emitted
        ]
        self.suppose(inner, fact)
        self.node = Node.of("Identity", [finish(inner)], [name])


def slice_bounds(node: Node, operands: Sequence[Fact]) -> dict[int, tuple[Dim, Dim, int]] | None:
    """For each axis of a Slice, its start, end and step. None unless all are known."""
    lists = [fact.items if name else () for name, fact in zip(node.inputs[1:], operands[1:], strict=True)]
    lists = lists or [node.attr(name, ()) for name in ("starts", "ends", "axes")]
    starts, ends, axes, steps = (*lists, (), (), ())[:4]
    if starts is None or ends is None or axes is None or steps is None or not (rank := operands[0].rank):
        return None
    if None in (*starts, *ends) or not all(isinstance(number, int) for number in (*axes, *steps)) or 0 in steps:
        return None
    entries = zip(axes or range(len(starts)), starts, ends, steps or [1] * len(starts), strict=False)
    return {axis % rank: (start, end, step) for axis, start, end, step in entries}
