"""Branches, loops, fusion groups and exceptions."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from graphkit.ir import Graph, Node
from graphkit.lower import Builder, CannotLower, Malformed, Unset, Wire, branch, condition, loop
from graphkit.lower.aten.aliasing import tensors_in
from graphkit.lower.aten.operands import Ignored, size
from graphkit.lower.aten.rules import Sharing, aten
from graphkit.lower.aten.state import state
from graphkit.lower.emitter import OnnxBlock

_MAX_UNROLLED_TRIPS = 128


class _Attempt:
    """Lowers something on the side. Nothing of it stays unless `keep` is called."""

    def __init__(self, b: Builder, function: Callable[[], list[Any]]) -> None:
        self.results: list[Any] = []
        self.error: CannotLower | None = None
        mark, spoilt = b.mark(), state(b).aliases.mark()
        b.incomplete = False
        b.mutations.open()
        try:
            with b.inside(OnnxBlock()) as self._block:
                self.results = function()
        except CannotLower as error:
            self.error = error
        finally:
            self.changes = list(b.mutations.close().values())
            self._problems, self.bindings, self._incomplete = b.take_back(mark)
            self._spoilt = state(b).aliases.take_back(spoilt)
        self.failed = bool(self.error or self._incomplete) or any(item.severity == "error" for item in self._problems)

    def keep(self, b: Builder) -> list[Any]:
        b.problems += self._problems
        b.bindings += self.bindings
        b.incomplete |= self._incomplete
        if self.error:
            raise self.error
        b.block.nodes += self._block.nodes
        state(b).aliases.restore(self._spoilt)
        for old, new in self.changes:
            b.rebind(old, new)
        return self.results


def _block(node: Node, name: str) -> Graph:
    graph = node.attr(name)
    if not isinstance(graph, Graph):
        raise Malformed(f"it has no {name}")
    return graph


def inline(b: Builder, graph: Graph, *arguments: Any) -> list[Any]:
    return [state(b).aliases.read(b, result) for result in b.inline(graph, *arguments)]


@contextmanager
def at_run_time(b: Builder) -> Iterator[None]:
    state(b).run_time_branches += 1
    try:
        yield
    finally:
        state(b).run_time_branches -= 1


def _may_be(b: Builder, merged: Any, sources: Any) -> None:
    """What leaves a branch or a loop is one of the values that went in, and so shares their storage."""
    if isinstance(merged, list | tuple) and isinstance(sources, list | tuple) and len(merged) == len(sources):
        for pair in zip(merged, sources, strict=True):
            _may_be(b, *pair)
    else:
        for wire in tensors_in(merged):
            state(b).aliases.may_share(b, wire, tensors_in(sources))


def _always_raises(graph: Graph) -> bool:
    return any(
        node.op == "RaiseException" or (node.op == "If" and all(_always_raises(block) for _, block in node.subgraphs()))
        for node in graph.nodes
    )


@aten("prim::If", result=Sharing.AS_RETURNED, attributes=("block0", "block1"))
def if_(b: Builder, node: Node, test: Any) -> tuple[Any, ...]:
    return either(b, node, test, [_block(node, "block0"), _block(node, "block1")])


def either(b: Builder, node: Node, test: Any, blocks: list[Graph], *operands: Any) -> tuple[Any, ...]:
    """The results of the first block if `test` holds, and else of the second."""
    known = (test,) if isinstance(test, int) else condition(b, test).numbers
    if known is None and (raising := [_always_raises(block) for block in blocks]).count(True) == 1:
        _drop_check(b, node)
        known = (raising[1],)
    if known is not None:
        taken, skipped = blocks if known[0] else reversed(blocks)
        b.bindings += _Attempt(b, lambda: b.inline(skipped, *operands)).bindings  # Its values still have types to show.
        return tuple(inline(b, taken, *operands))
    yielded: list[list[Any]] = []

    def run(block: Graph) -> list[Any]:
        yielded.append(inline(b, block, *operands))
        return yielded[-1]

    with at_run_time(b):
        results = branch(b, test, lambda: run(blocks[0]), lambda: run(blocks[1]))
    for sources in yielded:
        _may_be(b, results, sources)
    return tuple(results)


@aten("prim::Loop", result=Sharing.AS_RETURNED, attributes=("block0",))
def loop_(b: Builder, node: Node, trips: Any, test: Any, *carried: Any) -> tuple[Any, ...]:
    """An ONNX Loop, unless that loses a shape or a list's length and the trips are few and known."""
    body = _block(node, "block0")
    if len(body.outputs) != len(carried) + 1:
        raise Malformed(f"its body yields {len(body.outputs)} values for a condition and {len(carried)} carried ones")
    trips = size(b, trips)
    rolled = _Attempt(b, lambda: _as_onnx_loop(b, body, trips, test, carried))
    if isinstance(trips, int) and (rolled.failed or _loses_knowledge(rolled, carried)):
        unrolled = _Attempt(b, lambda: _unrolled(b, body, trips, test, carried))
        if unrolled.error is None:
            b.bindings += rolled.bindings if trips <= 0 else []
            return tuple(unrolled.keep(b))
    return tuple(rolled.keep(b))


def _as_onnx_loop(b: Builder, body: Graph, trips: Any, test: Any, carried: tuple[Any, ...]) -> list[Any]:
    # In early 2018 the body also took the condition.
    takes_condition = len(body.inputs) == len(carried) + 2
    ends: list[Any] = []

    def step(index: Wire, *ports: Any) -> list[Any]:
        _may_be(b, ports, carried)
        results = inline(b, body, index, *[True] * takes_condition, *ports)
        ends[:] = results[1:]
        for value in b.wiring.children[b.node][0].captures if b.node else ():
            state(b).aliases.read(b, b.operand(value))  # The next trip reads it again, after this one's writes.
        return results

    with at_run_time(b):
        finals = loop(b, trips, test, carried, step)
    _may_be(b, finals, carried)
    _may_be(b, finals, ends)
    return finals


def _loses_knowledge(rolled: _Attempt, carried: tuple[Any, ...]) -> bool:
    pairs = [*zip(carried, rolled.results, strict=True), *rolled.changes]
    if not any(any(tensors_in(end)) for _, end in pairs):
        return True
    return any(
        isinstance(end, Wire) and not end.scalar and (not isinstance(start, Wire) or start.fact.shape != end.fact.shape)
        for start, end in pairs
    )


def _unrolled(b: Builder, body: Graph, trips: int, test: Any, carried: tuple[Any, ...]) -> list[Any]:
    cost = 1 + sum(len(graph.nodes) for graph in body.walk())
    takes_condition = len(body.inputs) == len(carried) + 2
    values = list(carried)
    for index in range(min(trips, _MAX_UNROLLED_TRIPS + 1)):
        known = condition(b, test).numbers
        if known is not None and not known[0]:
            break
        state(b).unroll_budget -= cost
        if known is None or index == _MAX_UNROLLED_TRIPS or state(b).unroll_budget < 0:
            raise CannotLower("the loop cannot be unrolled")
        test, *values = inline(b, body, index, *[True] * takes_condition, *values)
    return values


@aten(
    *("prim::FusionGroup", "prim::DifferentiableGraph", "prim::TensorExprGroup", "prim::CudaFusionGroup"),
    *("prim::GraphExecutor", "prim::FallbackGraph", "prim::FunctionalGraph", "prim::StaticSubgraph"),
    *("prim::oneDNNFusionGroup", "prim::fork"),
    result=Sharing.AS_RETURNED,
    attributes=("*",),  # The body holds the meaning. The rest is for compilers and for gradients.
)
def group(b: Builder, node: Node, *operands: Any) -> tuple[Any, ...]:
    return tuple(inline(b, _block(node, "Subgraph"), *operands))


@aten("prim::GradOf", result=Sharing.AS_RETURNED, attributes=("block0", "name"))
def grad_of(b: Builder, node: Node, *gradients: Any) -> tuple[Any, ...]:
    if all(gradient is None for gradient in gradients):
        return (None,) * len(node.outputs)
    return tuple(inline(b, _block(node, "block0")))


@aten("prim::RaiseException")
def raise_exception(b: Builder, node: Node, message: Any = "", kind: Ignored = None) -> tuple[()]:
    if state(b).run_time_branches:
        _drop_check(b, node)
    else:
        said = f": {message[:300]!r}" if isinstance(message, str) else ""
        b.report("always-raises", f"with inputs of these types the graph raises an exception{said}")
    return ()


def _drop_check(b: Builder, node: Node) -> None:
    where = f" at {source}" if (source := node.detail("source")) else ""
    b.report("dropped-check", f"ONNX cannot raise an exception, so the check{where} is left out", severity="note")


@aten("prim::Uninitialized")
def uninitialized(b: Builder, node: Node) -> Unset:
    return Unset()
