"""What a graph's nodes demand of the sizes of its inputs."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import zip_longest
from typing import TypeAlias

from graphkit.infer.analysis import Analysis
from graphkit.infer.broadcasting import legacy_axis
from graphkit.infer.call import ABSENT, scalar_of
from graphkit.infer.fact_sizes import map_sizes, symbols_in
from graphkit.infer.what_if import check_node
from graphkit.ir import Dim, Expr, Fact, Node, Scope, Value
from graphkit.ir.dims import Shape, lowest, product, sub, substitute
from graphkit.ops.traits import BROADCASTING

Sizes: TypeAlias = Mapping[str, int]

REFUSAL_COST = 100  # Outweighs any number of sizes that are merely empty.


def evaluated(size: Dim, sizes: Mapping[str, int | Expr]) -> Dim:
    try:
        return size and substitute(size, sizes)
    except ZeroDivisionError:
        return None


def at_sizes(fact: Fact, sizes: Sizes) -> Fact:
    return fact if fact is ABSENT else map_sizes(fact, lambda size: evaluated(size, sizes))


@dataclass(eq=False)
class Constraint:
    """One node's demand on the symbols `names`.

    `gaps` are the differences between sizes that it pairs up, and `filled` its results' sizes that should not be 0.
    """

    node: Node
    operands: Sequence[Fact]
    opsets: Mapping[str, int]
    names: tuple[str, ...]
    gaps: list[Expr]
    filled: list[Expr]
    _costs: dict[tuple[int, ...], int] = field(default_factory=dict)

    def cost(self, sizes: Sizes) -> int:
        """0 if the node accepts the sizes. A refusal costs more for each size that is off, which guides a search."""
        key = tuple(sizes[name] for name in self.names)
        if key not in self._costs:
            cost = sum(isinstance(n := evaluated(size, sizes), int) and n < 1 for size in self.filled)
            operands = [at_sizes(fact, sizes) for fact in self.operands]
            is_negative = any(isinstance(size, int) and size < 0 for fact in operands for size in fact.shape or ())
            if is_negative or not check_node(self.node, operands, self.opsets)[0]:
                cost += REFUSAL_COST + sum(evaluated(gap, sizes) != 0 for gap in self.gaps)
            self._costs[key] = cost
        return self._costs[key]

    def numbers(self, sizes: Sizes) -> set[int]:
        """The numbers that the node sees, one of which a size may have to match."""
        facts = [at_sizes(fact, sizes) for fact in self.operands]
        return {n for fact in facts for n in (*(fact.shape or ()), *(fact.items or ())[:8]) if type(n) is int}


def constraints_of(analysis: Analysis, symbols: frozenset[str]) -> list[Constraint]:
    """Of the nodes that are sure to run, each demand once. A node that no sizes can satisfy is left out."""
    faulty = {conflict.node for conflict in analysis.conflicts}
    found: dict[object, Constraint | None] = {}
    aliases: dict[Expr, Dim] = {}
    for node in _executed_nodes(analysis, analysis.wiring.main):
        if node not in faulty and node not in analysis.wiring.children:
            key = (node.domain, node.op, node.attributes, tuple(analysis.inputs(node)), len(node.outputs))
            _note_aliases(analysis, node, aliases)
            if key not in found:
                found[key] = constraint_of(analysis, node, symbols, aliases)
    return [constraint for constraint in found.values() if constraint]


def _note_aliases(analysis: Analysis, node: Node, aliases: dict[Expr, Dim]) -> None:
    """What many sizes broadcast to is a long expression, or a fresh name. If they are equal it is the first of them."""
    if node.op not in BROADCASTING or not node.outputs:
        return
    for axis, size in enumerate(reversed(analysis.outputs(node)[0].shape or ()), 1):
        if isinstance(size, Expr):
            sizes = [fact.shape[-axis] for fact in analysis.inputs(node) if fact.shape and len(fact.shape) >= axis]
            symbolic = [one for one in sizes if isinstance(one, Expr) and (one in aliases or lowest(one) >= 1)]
            if size not in sizes and symbolic:
                aliases.setdefault(size, aliases.get(symbolic[0], symbolic[0]))


def _executed_nodes(analysis: Analysis, scope: Scope) -> Iterator[Node]:
    for node in scope.order:
        yield node
        if node.op == "If" and node.inputs and isinstance(truth := scalar_of(analysis.inputs(node)[0]), int | float):
            for body in analysis.wiring.children.get(node, ()):
                if body.attribute == ("then_branch" if truth else "else_branch"):
                    yield from _executed_nodes(analysis, body)


def constraint_of(
    analysis: Analysis, node: Node, symbols: frozenset[str], aliases: Mapping[Expr, Dim]
) -> Constraint | None:
    wiring = analysis.wiring

    def fact_of(value: Value | None) -> Fact:
        return ABSENT if value is None else map_sizes(analysis.fact(value), lambda size: aliases.get(size, size))

    operands = list(map(fact_of, wiring.reads[node]))
    names = sorted(symbols.intersection(name for fact in operands for name in symbols_in(fact)))
    if not names or node in wiring.children:
        return None
    opsets = wiring.scope_of[node].opsets
    written = list(map(fact_of, wiring.writes[node]))
    pairs = [*check_node(node, operands, opsets)[1], *_paired_sizes(node, operands, written)]
    gaps = dict.fromkeys(sub(left, right) for left, right in pairs)
    has_window = "Conv" in node.op or "Pool" in node.op or node.op == "STFT"
    results = [value for value in wiring.writes[node] if value and (has_window or value in wiring.main.results)]
    filled = [size for value in results for size in fact_of(value).shape or ()]

    def decided(sizes: Sequence[Dim]) -> list[Expr]:
        return [size for size in sizes if isinstance(size, Expr) and size.names <= set(names)]

    return Constraint(node, operands, opsets, tuple(names), decided(list(gaps)), decided(filled))


def _paired_sizes(node: Node, operands: Sequence[Fact], results: Sequence[Fact]) -> Iterator[tuple[Dim, Dim]]:
    """The pairs that rules compare without `Call.same`. Sizes that broadcast count as equal unless one is always 1."""
    shapes = [fact.shape for fact in operands if fact.shape is not None]
    if node.domain or not shapes or operands[0].shape is None:
        return
    if node.op == "Reshape" and results and results[0].shape is not None:
        yield product(shapes[0]), product(results[0].shape)
    elif node.op == "Gemm" and [fact.rank for fact in operands[:2]] == [2, 2]:
        yield shapes[0][0 if node.attr("transA") else 1], shapes[1][1 if node.attr("transB") else 0]
    elif node.op == "MatMul" and len(shapes) == 2 and all(shapes):
        yield shapes[0][-1], shapes[1][-2:][0]
    yield from _broadcast_pairs(node, operands, shapes)


def _broadcast_pairs(node: Node, operands: Sequence[Fact], shapes: list[Shape]) -> Iterator[tuple[Dim, Dim]]:
    """`shapes` are those of the operands that have one."""
    if node.op == "MatMul" and len(shapes) == 2:
        shapes = [shape[:-2] for shape in shapes]
    elif node.op == "Expand" and len(operands) == 2:
        shapes = [shapes[0], tuple(n if isinstance(n, int | Expr) else 1 for n in operands[1].items or ())]
    elif node.op not in BROADCASTING or legacy_axis(node) is not None:
        return
    for aligned in zip_longest(*map(reversed, shapes)):
        sizes = [size for size in aligned if size not in (1, None)]
        yield from ((sizes[0], size) for size in sizes[1:])
