"""Any nodes of one graph as a model of their own, fed with what they read in a run of the whole."""

import re
import tempfile
from bisect import bisect_left
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

from graphkit import infer
from graphkit.infer.analysis import Analysis
from graphkit.ir import Document, Fact, Function, Graph, Node, Tensor, Value, ValueInfo
from graphkit.ir.graph import FIRST_IR_WITH_PLAIN_WEIGHTS
from graphkit.ir.traversal import ancestors, producers
from graphkit.ops.traits import MAY_BE_RANDOM
from graphkit.runs.profiling.tagging import Tagged
from graphkit.runtime.base import Failure, Feeds, Run, Runtime
from graphkit.runtime.staging import LOAD_ONLY, staged
from graphkit.verification.across.samples import take_samples

_TEMPORARY = re.compile(r"\S*graphkit-\w{8}[/\\]")


def nested_nodes(node: Node) -> Iterator[Node]:
    return (inner for _, body in node.subgraphs() for graph in body.walk() for inner in graph.nodes)


@dataclass(frozen=True, slots=True)
class Part:
    """`nodes` include those that were drawn in. Without `feeds` it can only be loaded."""

    nodes: list[Node]
    reads: list[Value]
    results: list[Value]
    document: Document
    feeds: Feeds | None


class Parts:
    """Of a copy of the model with its functions inlined and its names unique, whose nodes `path` leads back from."""

    def __init__(self, analysis: Analysis, feeds: Feeds, timeout: float, stack: ExitStack) -> None:
        self._source, self._tagged, self._timeout = analysis.wiring, Tagged(analysis.wiring), timeout
        self.analysis = infer.analyze(self._tagged.document)
        self.wiring = self.analysis.wiring
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="graphkit-", ignore_cleanup_errors=True))
        self._fed = {self._tagged.inputs[name]: item for name, item in feeds.items() if name in self._tagged.inputs}
        self.samples = take_samples(self.analysis, self._fed, Path(folder), timeout)
        # A scope comes after the one around it.
        nodes = (
            node for scope in sorted(self.wiring.scopes, key=lambda one: len([*one.outwards()])) for node in scope.order
        )
        self._places = {node: place for place, node in enumerate(nodes)}
        self._constant: set[Node] = set()
        for node in self._places:
            if node.op not in MAY_BE_RANDOM and all(map(self._is_constant, self.wiring.needs(node))):
                self._constant.add(node)

    def path(self, node: Node) -> tuple[Node, ...]:
        """The user's node, after the calls, Loops and Ifs around it."""
        return self._tagged.paths[node.name]

    def calls(self) -> dict[tuple[Node, ...], Function]:
        """The path to each call that was inlined and lies in no function, with what it calls."""
        found = {}
        for path in self._tagged.paths.values():
            for depth, node in enumerate(path[:-1], 1):
                if callee := self._source.callee(node):
                    found[path[:depth]] = callee
                    break
        return found

    def original(self, value: Value) -> Value:
        return self._tagged.values[value.name]

    def in_own_names(self, message: str) -> str:
        return self._tagged.untagged(message)

    def _is_constant(self, value: Value) -> bool:
        return value.producer in self._constant or (value.tensor is not None and value.name not in self._fed)

    def part(self, chosen: Sequence[Node], without: Container[Node] = ()) -> Part:
        """Runtimes fold constants, sizes and sequences away, so their nodes are drawn in, except those `without`."""
        nodes, reads = dict.fromkeys(chosen), dict[Value, None]()
        for node in (pending := list(chosen)):
            for value in self.wiring.needs(node):
                fact, source = self.analysis.fact(value), value.producer
                is_folded = source in self._constant or fact.items is not None or fact.container
                if source is None or source in without or (source not in nodes and not is_folded):
                    reads[value] = None
                elif source not in nodes:
                    nodes[source] = None
                    pending.append(source)
        ordered = sorted(nodes, key=self._places.__getitem__)
        return self._built(ordered, [value for value in reads if value.producer not in nodes], self._results(chosen))

    def _results(self, chosen: Sequence[Node]) -> list[Value]:
        """Not what a subgraph among them reads: OpenVINO refuses an If whose branch reads an output of the model."""
        inside, nested = set(chosen), {inner for node in chosen for inner in nested_nodes(node)}
        written = [value for node in chosen for value in self.wiring.writes[node] if value]
        tensors = [v for v in written if not self.analysis.fact(v).container or v in self.wiring.main.results]

        def leaves(value: Value) -> bool:
            return not (value.constant or inside.issuperset(value.consumers)) and nested.isdisjoint(value.consumers)

        leaving = [value for value in tensors if value in value.scope.results or leaves(value)]
        return leaving or tensors[-1:]

    def _built(self, nodes: list[Node], reads: list[Value], results: list[Value]) -> Part:
        weights = {value: tensor for value in reads if (tensor := self._weight(value))}
        fed = [value for value in reads if value not in weights]
        inputs = tuple(ValueInfo(value.name, self._type(value)) for value in fed)
        outputs = tuple(ValueInfo(value.name, self._result_type(value)) for value in results)
        whole = self.analysis.document
        graph = Graph(tuple(nodes), inputs, outputs, tuple(weights.values()), name="part")
        document = replace(whole, graph=graph, ir_version=max(whole.ir_version, FIRST_IR_WITH_PLAIN_WEIGHTS))
        has_all = all(value.name in self.samples.facts or value.name in self._fed for value in fed)
        has_run = all(value.name in self.samples.facts or value.constant for value in results[-1:])
        feeds = None
        if has_all and (has_run or not nodes or self.wiring.scope_of[nodes[-1]] is self.wiring.main):
            feeds = {v.name: self._fed[v.name] if v.name in self._fed else self.samples[v.name] for v in fed}
        return Part(nodes, fed, results, document, feeds)

    def _weight(self, value: Value) -> Tensor | None:
        if not self._is_constant(value):
            return None
        if value.constant:
            return replace(value.constant, name=value.name)
        fact = self.samples.facts.get(value.name)
        return Tensor.of(self.samples[value.name], name=value.name) if fact and not fact.container else None

    def _type(self, value: Value) -> Fact:
        """Open sizes stay open. Only an input of the model is left without a rank, which a cut would add."""
        known, seen = self.analysis.fact(value), self.samples.facts.get(value.name)
        if value.scope is self.wiring.main and value.origin == "input":
            return value.scope.graph.inputs[value.position].type
        if seen is None or seen.shape is None:
            shape = known.shape and tuple(size if isinstance(size, int) else None for size in known.shape)
            return seen or Fact(known.dtype, shape, container=known.container)
        sizes = known.shape if known.shape is not None and known.rank == seen.rank else (None,) * len(seen.shape)
        return Fact(seen.dtype, tuple(b if a == b else None for a, b in zip(sizes, seen.shape, strict=True)))

    def _result_type(self, value: Value) -> Fact:
        known = self.analysis.fact(value)
        if known.dtype is None or known.container:
            return Fact()
        return Fact(known.dtype, None if known.shape is None else (None,) * len(known.shape))

    def run(self, part: Part, runtime: Runtime, *, optimize: bool = False) -> Run | Failure:
        """A part that was only loaded gives no outputs."""
        with staged(part.document, runtime) as model:
            trials = LOAD_ONLY if part.feeds is None else [part.feeds]
            (found,) = model.run(trials, timeout=self._timeout, optimize=optimize)
        if isinstance(found, Run) or (part.feeds is None and found.stage == "run"):
            return found if isinstance(found, Run) and part.feeds is not None else Run([])
        return replace(found, message=_TEMPORARY.sub("", found.message))

    def narrowed(self, nodes: Sequence[Node], fails: Callable[[Sequence[Node]], bool]) -> list[Node]:
        """Of nodes that fail together, a run of them that still fails, and does not without its first or its last."""
        end = bisect_left(range(1, len(nodes)), True, key=lambda count: fails(nodes[:count])) + 1
        kept = list(nodes[:end])
        if len(leading := self.leading_to(kept[-1:], kept)) < len(kept) and fails(leading):
            kept = leading
        return kept[bisect_left(range(1, len(kept)), True, key=lambda start: not fails(kept[start:])) :]

    def leading_to(self, ends: Iterable[Node], among: Sequence[Node]) -> list[Node]:
        inside, written = set(among), (value for node in ends for value in self.wiring.writes[node] if value)
        found = producers(ancestors(self.wiring, written, stop=lambda value: value.producer not in inside))
        return [node for node in among if node in found]
