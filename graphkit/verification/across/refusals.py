"""Every node that a runtime refuses, though the runtime stops at the first.

A part that fails is tried again without the nodes found so far, until the rest of the model runs. The nodes that a
message names are tried first; a part whose message names none is halved.
"""

import re
import time
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace

from graphkit.ir import Fact, Function, Graph, Node, ValueInfo
from graphkit.ir.ordering import grouped
from graphkit.runs.profiling.tagging import NODE_TAG, VALUE_TAG
from graphkit.runtime.base import Failure, Runtime
from graphkit.runtime.schemas import signature
from graphkit.verification.across.parts import Part, Parts, nested_nodes

# A message may name an operator that the model has hundreds of, and halving is then quicker.
_MOST_HINTS = 8


@dataclass(frozen=True, slots=True)
class Refusal:
    """Each node is the user's, after the calls, Loops and Ifs around it. It is refused only `together` with those.

    If it `is_on_a_guess`, its operands' types were. If it `is_shared`, onnxruntime fails on those operands too.
    """

    path: tuple[Node, ...]
    failure: Failure
    together: tuple[Node, ...]
    is_on_a_guess: bool
    is_shared: bool


class _Stopped(Exception):
    """The search cannot go on."""


class RefusalSearch:
    """Afterwards `untried` has the nodes for which no operands could be had, and `obstacle` what ended the search."""

    def __init__(self, parts: Parts, runtime: Runtime, seconds: float, *, optimize: bool = False) -> None:
        self._parts, self._wiring, self._runtime, self._optimize = parts, parts.wiring, runtime, optimize
        self._deadline = time.monotonic() + seconds
        self._found: dict[Node, Refusal] = {}
        self._crashes: dict[Hashable, Failure] = {}
        self._tried_alone: set[Node] = set()
        self._out = dict.fromkeys(filter(self._lacks_operands, self._wiring.nodes()))
        self.untried = [parts.path(node)[-1] for node in self._out]
        self.obstacle = ""

    def refusals(self) -> list[Refusal]:
        """In the model's order. There are none if it is refused for what no node is to blame for, such as its opset."""
        calls: list[Refusal] = []
        try:
            if not self._refuses_any_such_model():
                calls = list(self._refused_calls())
                self._search(self._wiring.main.order)
        except _Stopped as stop:
            self.obstacle = str(stop)
        return [*calls, *(self._found[node] for node in self._wiring.nodes() if node in self._found)]

    def _refuses_any_such_model(self) -> bool:
        """Whether a model of no nodes, with the same versions, draws the same words."""
        failure = self._failure(self._tiny())
        return failure is not None and failure == self._failure(self._parts.part(self._wiring.main.order))

    def _tiny(self, *nodes: Node, functions: tuple[Function, ...] = ()) -> Part:
        """From x to y, with the model's versions."""
        x, y = (ValueInfo(name, Fact("float32", (1,))) for name in "xy")
        graph = Graph(nodes, (x,), (y if nodes else x,), name="part")
        return Part([], [], [], replace(self._wiring.document, graph=graph, functions=functions), None)

    def _refused_calls(self) -> Iterator[Refusal]:
        """The parts have their functions inlined, and so cannot show a runtime that takes no function at all."""
        copy = Node.of("Identity", ["x"], ["y"])
        if not (calls := self._parts.calls()) or self._failure(self._tiny(copy)):
            return
        for callee, paths in grouped(calls, calls.__getitem__).items():
            body = Graph((copy,), (ValueInfo("x"),), (ValueInfo("y"),))
            plain = Function(callee.name, callee.domain, body, {"": self._wiring.document.opsets.get("", 13)})
            call = replace(copy, op=callee.name, domain=callee.domain)
            if failure := self._failure(self._tiny(call, functions=(plain,))):
                message = f"{failure.message.rstrip('.')}. It takes no local functions; onnx.inliner can inline them"
                yield from (Refusal(path, replace(failure, message=message), (), False, False) for path in paths)

    def _lacks_operands(self, node: Node) -> bool:
        """What onnxruntime fails on, or never reached, behind a made-up value shows nothing of another runtime."""
        samples, needs = self._parts.samples, self._wiring.needs(node)
        if node.name in samples.failed and self._is_defined(node):
            return any(value.name in samples.made_up for value in needs)
        unseen = (value for value in needs if value.name not in samples.facts and not value.constant)
        return any(self._parts.analysis.fact(value).dtype is None for value in unseen if value.producer)

    def _is_defined(self, node: Node) -> bool:
        return signature(node.domain, node.op, self._wiring.opset(node)) is not None

    def _failure(self, part: Part) -> Failure | None:
        if time.monotonic() > self._deadline:
            raise _Stopped("it took too long")
        if not part.document.graph.outputs:
            return None
        # Each crash costs a new process, so nodes that are alike crash only once.
        types = tuple(port.type for port in part.document.graph.inputs)
        key = (
            [(node.domain, node.op, node.attributes, types) for node in part.nodes[:2]] if len(part.nodes) == 1 else []
        )
        found = self._crashes.get(tuple(key)) or self._parts.run(part, self._runtime, optimize=self._optimize)
        if not isinstance(found, Failure):
            return None
        if found.stage == "limit":
            raise _Stopped(found.message)
        if found.stage == "crash" and key:
            self._crashes[tuple(key)] = found
        return found

    def _fails(self, nodes: Sequence[Node]) -> Failure | None:
        return self._failure(self._parts.part(nodes, self._out))

    def _search(self, nodes: Sequence[Node]) -> None:
        """Ends when what is left of them runs."""
        while (live := [node for node in nodes if node not in self._out]) and (failure := self._fails(live)):
            known = len(self._out)
            if len(live) == 1:
                self._blame(live[0], failure)
                continue
            for node in self._named(live, failure)[:_MOST_HINTS]:
                self._try_alone(node)
            if len(self._out) == known:
                self._search(live[: len(live) // 2])
                self._search(live[len(live) // 2 :])
            if len(self._out) == known:
                self._blame_group(self._parts.narrowed(live, lambda some: self._fails(some) is not None), failure)
            self._try_namesakes(list(self._out)[known:], live)

    def _named(self, nodes: Sequence[Node], failure: Failure) -> list[Node]:
        """Those that the message names, then the first of each operator that it names."""
        tags, words = {*NODE_TAG.findall(failure.message), *VALUE_TAG.findall(failure.message)}, _words(failure)
        by_op = {node.op: node for node in reversed(nodes) if node.op in words and node not in self._tried_alone}
        return [*(node for node in nodes if not tags.isdisjoint((node.name, *node.outputs))), *by_op.values()]

    def _try_alone(self, node: Node) -> None:
        if node not in self._tried_alone:
            self._tried_alone.add(node)
            self._search([node])

    def _try_namesakes(self, found: list[Node], nodes: Sequence[Node]) -> None:
        """An operator that is refused once is likely to be refused again."""
        ops = {(node.domain, node.op) for node in found}
        for node in nodes:
            if (node.domain, node.op) in ops:
                self._try_alone(node)

    def _blame(self, node: Node, failure: Failure) -> None:
        """Unless the cause lies in a node that was drawn in with it, or in one of its subgraphs."""
        known, drawn = len(self._out), [one for one in self._parts.part([node], self._out).nodes if one is not node]
        for scope in dict.fromkeys(self._wiring.scope_of[one] for one in drawn):
            self._search([one for one in drawn if self._wiring.scope_of[one] is scope])
        if len(self._out) > known:
            return
        for body in self._wiring.children.get(node, ()):
            self._search(body.order)
        if any(inner in self._found for inner in nested_nodes(node)):
            self._out[node] = None
        else:
            makers = [one for one in drawn if any(fact.container for fact in self._parts.analysis.outputs(one))]
            self._blame_group([*makers, node], failure)

    def _blame_group(self, group: list[Node], failure: Failure) -> None:
        failure = (self._fails(group) if len(group) > 1 else None) or failure
        named = [node for node in group if node.name in NODE_TAG.findall(failure.message)]
        node = (named or [node for node in group if node.op in _words(failure)] or group)[-1]
        others = tuple(self._parts.path(one)[-1] for one in group if one is not node and not one.constant)
        self._out |= dict.fromkeys([group[-1], node] if len(group) > _MOST_HINTS else group)
        if len(group) == 1 and self._has_unseen_rank(node):
            self.untried.append(self._parts.path(node)[-1])
            return
        said = replace(failure, message=self._parts.in_own_names(failure.message))
        samples, is_defined = self._parts.samples, self._is_defined(node)
        is_on_a_guess = is_defined and any(value.name in samples.guessed for value in self._wiring.needs(node))
        is_shared = is_defined and failure.stage != "load" and node.name in samples.failed
        self._found[node] = Refusal(self._parts.path(node), said, others, is_on_a_guess, is_shared)

    def _has_unseen_rank(self, node: Node) -> bool:
        """In a branch that did not run. The runtime may know the rank that our inference does not."""
        part = self._parts.part([node], self._out)
        cut = (port.type for port, value in zip(part.document.graph.inputs, part.reads, strict=True) if value.producer)
        return self._is_defined(node) and any(fact.shape is None and not fact.container for fact in cut)


def _words(failure: Failure) -> set[str]:
    """Runtimes spell an operator as Relu, com.example.Relu, Relu-13 or Relu(13)."""
    return set(re.findall(r"[^\W\d]\w*", failure.message))
