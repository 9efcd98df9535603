"""Which nodes of the tagged model each of the runtime's kernels stands for.

The runtime keeps a value's name where the value survives, and builds the names of most new kernels from old ones. So a
kernel first claims the nodes that its names point to, and then those around them that no kernel has claimed.
"""

import re
from collections.abc import Iterator

from graphkit.infer import Analysis
from graphkit.infer.numbering import Numbering
from graphkit.ir import Node, Value, Wiring
from graphkit.ops.traits import MAY_BE_RANDOM
from graphkit.runs.profiling.tagging import NODE_TAG, VALUE_TAG

_BLOCKED_DOMAIN = "com.microsoft.nchwc"
# What the runtime puts around a kernel to suit it.
LAYOUT_CHANGES = frozenset({"ReorderInput", "ReorderOutput", "Transpose"})
_ADAPTERS = LAYOUT_CHANGES | {"Cast", "Reshape", "Squeeze", "Unsqueeze"}
# What a convolution in the blocked layout, or a quantised kernel, takes in after it has got its name.
_BLOCKED_EPILOGUES = frozenset(
    {"Add", "Sum", "Mul", "Relu", "LeakyRelu", "Clip", "Sigmoid", "HardSigmoid", "HardSwish", "Tanh"}
)
_QUANTIZED_EPILOGUES = frozenset({"Relu", "Clip", "QuantizeLinear"})
# Before a value's name, where the runtime holds float16 in float32, or has put a branch in the place of its If.
_PREFIXES = re.compile(r"^(?:InsertedPrecisionFreeCast_|_if_(?:then|else)_branch_)+")


class Attribution:
    """`nodes` has those that each kernel computes. A kernel that only prepares for another is among the `helpers`, and
    has that one's nodes. `folded` nodes depend on no input's contents."""

    def __init__(self, tagged: Analysis, kernels: Wiring) -> None:
        self._tagged, self._wiring, self._kernels = tagged, tagged.wiring, kernels
        self._by_name = {node.name: node for node in self._wiring.nodes()}
        self._values = {value.name: value for value in self._wiring.values()}
        self._surviving = {self._original(value.name) for value in kernels.values()}
        self._decided = dict(self._taken_branches())
        self.nodes = {kernel: self._named_by(kernel) for kernel in kernels.nodes()}
        self._hand_back()
        self._claimed = {node for nodes in self.nodes.values() for node in nodes}
        self.folded = self._find_folded()
        self._repeated = self._find_repeated()
        for kernel in self.nodes:
            if kernel.domain == _BLOCKED_DOMAIN and kernel.op == "Conv":
                self._claim_epilogue(kernel, _BLOCKED_EPILOGUES, has_residual=len(kernel.inputs) > 3)
            elif kernel.op.startswith(("QLinear", "QGemm")):
                self._claim_epilogue(kernel, _QUANTIZED_EPILOGUES)
        for kernel, nodes in self.nodes.items():
            if [(node.domain, node.op) for node in nodes] != [(kernel.domain, kernel.op)]:
                self._claim_ancestors(nodes)
        self.helpers = {kernel for kernel, nodes in self.nodes.items() if not nodes and kernel.op != "Constant"}
        self._place_helpers()

    def _original(self, name: str) -> Value | None:
        return self._values.get(_PREFIXES.sub("", name))

    def _taken_branches(self) -> Iterator[tuple[Value | None, Value]]:
        """Each result of an If that the runtime has decided, and what its branch gives for that."""
        writers = {self._original(name): kernel for kernel in self._kernels.nodes() for name in kernel.outputs}
        kept = {kernel.name for kernel in self._kernels.nodes()}
        for node, scopes in self._wiring.children.items():
            if node.op != "If" or node.name in kept:
                continue
            results, known = self._wiring.writes[node], self._tagged.inputs(node)[0].items
            names = "".join(writers[value].name for value in results if value and value in writers)
            for branch, condition in (("then_branch", True), ("else_branch", False)):
                if known == (condition,) or branch in names:
                    scope = next(scope for scope in scopes if scope.graph is node.attr(branch))
                    yield from zip(results, scope.results, strict=False)

    def _producer(self, value: Value | None) -> Node | None:
        while value is not None and value in self._decided:
            value = self._decided[value]
        return value.producer if value else None

    def _finished_by(self, kernel: Node) -> list[Node]:
        """The nodes whose very results the kernel is the first to write, in whichever precision."""
        read = set(map(self._original, kernel.inputs))
        written = (value for value in map(self._original, kernel.outputs) if value not in read)
        return list(filter(None, map(self._producer, written)))

    def _writers(self, *names: str) -> Iterator[Node]:
        values = (self._values.get(tag) for name in names for tag in VALUE_TAG.findall(name))
        return filter(None, map(self._producer, values))

    def _named_by(self, kernel: Node) -> dict[Node, None]:
        if kernel.op == "Constant":
            return {}
        tagged = [self._by_name[tag] for tag in NODE_TAG.findall(kernel.name) if tag in self._by_name]
        if kernel.op in _ADAPTERS:
            return dict.fromkeys(node for node in (*tagged, *self._finished_by(kernel)) if node.op == kernel.op)
        return dict.fromkeys((*tagged, *self._writers(kernel.name, *kernel.outputs)))

    def _hand_back(self) -> None:
        """Where an adapter writes a surviving value, the kernel before it has done the work."""
        for kernel in self.nodes:
            writers = [node for node in self._finished_by(kernel) if node not in self.nodes[kernel]]
            if kernel.op in _ADAPTERS and writers:
                self.nodes[self._worker_before(kernel)].update(dict.fromkeys(writers))

    def _worker_before(self, kernel: Node) -> Node:
        while kernel.op in _ADAPTERS and not self.nodes[kernel]:
            source = self._kernels.operand(kernel, 0)
            if source is None or source.producer is None or self._original(source.name):
                break
            kernel = source.producer
        return kernel

    def _find_folded(self) -> set[Node]:
        folded: set[Node] = set()
        for node in self._wiring.nodes():
            results = self._tagged.outputs(node)
            is_known = all(fact.numbers is not None for fact in results)
            needs = self._wiring.needs(node)
            if is_known or (node.op not in MAY_BE_RANDOM and all(v.tensor or v.producer in folded for v in needs)):
                folded.add(node)
        return folded - self._claimed

    def _find_repeated(self) -> set[Node]:
        """Nodes without a kernel because another computes the same."""
        if len(self._claimed) + len(self.folded) == len(self._by_name):
            return set()
        numbering = Numbering(self._wiring, {})
        first = {node: numbering.first_equivalent(node) for node in self._wiring.nodes()}
        computed = {first[node] for node in self._claimed}
        return {node for node in first if node not in self._claimed and first[node] in computed}

    def _is_free(self, node: Node) -> bool:
        return node not in self._claimed and node not in self.folded and node not in self._repeated

    def _is_activation(self, value: Value) -> bool:
        return value.tensor is None and value.producer not in self.folded

    def _claim_epilogue(self, kernel: Node, ops: frozenset[str], has_residual: bool = False) -> None:
        """A residual Add goes to that of its two convolutions which has the other's result as a fourth operand."""
        nodes = self.nodes[kernel]
        pending = list(nodes)
        for last in pending:
            for value in filter(None, self._wiring.writes[last]):
                for node in () if value in self._surviving else value.consumers:
                    others = [v for v in self._wiring.needs(node) if v.producer not in nodes and self._is_activation(v)]
                    if node.op in ops and self._is_free(node) and len(others) <= has_residual:
                        has_residual &= not others
                        nodes[node] = None
                        self._claimed.add(node)
                        pending.append(node)

    def _claim_ancestors(self, nodes: dict[Node, None]) -> None:
        pending = list(nodes)
        for node in pending:
            for value in filter(None, self._wiring.reads[node]):
                source = self._producer(value)
                if source and value not in self._surviving and source not in nodes and self._is_free(source):
                    nodes[source] = None
                    pending.append(source)

    def _place_helpers(self) -> None:
        """One that restores a surviving value goes with the kernel before it, and any other with its first reader."""
        workers = {node: kernel for kernel, nodes in self.nodes.items() for node in nodes}
        for kernel in reversed(self.nodes):
            if kernel not in self.helpers:
                continue
            restored = list(self._writers(*(name for name in kernel.outputs if name in self._values)))
            readers = (reader for value in filter(None, self._kernels.writes[kernel]) for reader in value.consumers)
            served = next(filter(None, map(self.nodes.get, readers)), {})
            before = next((self.nodes[worker] for node in restored if (worker := workers.get(node))), {})
            self.nodes[kernel] = before or dict.fromkeys(restored) or served or self._neighbours(kernel)

    def _neighbours(self, kernel: Node) -> dict[Node, None]:
        owner = self._kernels.scope_of[kernel].owner
        return dict.fromkeys(self._writers(*kernel.inputs)) or (self.nodes[owner] if owner else {})
