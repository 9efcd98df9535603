"""A user's own pass: one decorated function."""

import inspect
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any, TypeAlias, TypeVar, overload

import numpy as np

from graphkit import infer
from graphkit.errors import GraphkitError
from graphkit.infer.analysis import Analysis
from graphkit.ir import Fact, Node, Patch, Tensor, Value
from graphkit.messages import listed
from graphkit.rewrite import registry
from graphkit.rewrite.registry import Pass

Replacement: TypeAlias = Node | Iterable[Node] | Patch | None
Rule = TypeVar("Rule", bound=Callable[..., Replacement])


class GraphView:
    """What a pass may ask about the graph around one node. Values are named as in `node.inputs` and `node.outputs`."""

    def __init__(self, analysis: Analysis, node: Node) -> None:
        self._analysis = analysis
        self._node = node
        self._values: dict[str, Value] = {}
        self._constants: list[Node] = []
        self._reach(node)

    @property
    def opset(self) -> int | None:
        """The version of ONNX's default domain."""
        return self._analysis.wiring.scope_of[self._node].opsets.get("")

    def fact(self, name: str) -> Fact:
        """The value's `dtype` and `shape`, as far as they are known."""
        return self._analysis.fact(self._value(name))

    def constant(self, name: str) -> np.ndarray | None:
        """The value's numbers, if they do not depend on the inputs."""
        return infer.constant_of(self._analysis, self._value(name))

    def producer(self, name: str) -> Node | None:
        """The node that writes the value; None for an input or a weight."""
        producer = self._value(name).producer
        return None if producer is None else self._reach(producer)

    def readers(self, name: str) -> list[Node]:
        """The nodes that read the value, in subgraphs too."""
        return [self._reach(reader) for reader in dict.fromkeys(self._value(name).consumers)]

    def is_output(self, name: str) -> bool:
        """Whether the model or a subgraph returns the value."""
        return self._value(name).returned

    def fresh_name(self, hint: str) -> str:
        """A name that nothing in the model has."""
        return self._analysis.names.fresh(hint)

    def add_constant(self, values: Any, dtype: str | None = None) -> str:
        """The name of a new constant, which is placed before the nodes that the pass returns."""
        name = self.fresh_name(f"{self._node.handle}_constant")
        self._constants.append(Node.of("Constant", [], [name], value=Tensor.of(values, dtype)))
        return name

    def _reach(self, node: Node) -> Node:
        wiring = self._analysis.wiring
        for value in (*wiring.reads[node], *wiring.writes[node]):
            if value is not None:
                self._values.setdefault(value.name, value)
        return node

    def _value(self, name: str) -> Value:
        if name not in self._values:
            raise GraphkitError(
                f"{name!r} is no input or output of {self._node.label}, nor of a node that producer() or readers() gave"
            )
        return self._values[name]

    def _patch(self, result: Replacement, pass_name: str) -> Patch:
        node = self._node
        if isinstance(result, Patch):
            return self._with_constants(result)
        new: list[Any] = list(result) if isinstance(result, Iterable) else [result]
        if strays := [item for item in new if not isinstance(item, Node)]:
            raise GraphkitError(
                f"{pass_name} returned a {type(strays[0]).__name__} for {node.label}; "
                "return a Node, a list of them, a Patch or None"
            )
        written = {name for one in new for name in one.outputs}
        used = [value for value in self._analysis.wiring.writes[node] if value and (value.consumers or value.returned)]
        if lost := [repr(value.name) for value in used if value.name not in written]:
            raise GraphkitError(
                f"{pass_name} replaces {node.label} with nodes that do not write {listed(lost)}, which is still used"
            )
        heir = next((one for one in new if not one.name and not set(one.outputs).isdisjoint(node.outputs)), None)
        if heir is not None and all(one.name != node.name for one in new):
            new[new.index(heir)] = replace(heir, name=node.name)
        return Patch.replace(node, *self._constants, *new)

    def _with_constants(self, patch: Patch) -> Patch:
        if not self._constants:
            return patch
        graph, constants = self._analysis.wiring.scope_of[self._node].graph, tuple(self._constants)
        return patch + Patch.edit_graph(graph, lambda edited: replace(edited, nodes=constants + edited.nodes))


@overload
def graph_pass(rule: Rule, /) -> Rule: ...
@overload
def graph_pass(*ops: str) -> Callable[[Rule], Rule]: ...
def graph_pass(*ops: Any) -> Any:
    """Makes `rule(node, graph, **options)` a pass, named after the function and summed up by its docstring.

    The rule is called once for each node of the named operators (for every node if none is named), in subgraphs and
    functions too; `graph` is a GraphView. It returns None to leave the node alone, the node or nodes that replace it,
    or a Patch. Its further parameters are the pass's options. `fix()` never runs it.
    """
    if len(ops) == 1 and callable(ops[0]):
        return _register(ops[0], frozenset())
    if not all(isinstance(op, str) for op in ops):
        raise GraphkitError('graph_pass takes operator names, as in @graph_pass("Relu", "Tanh")')
    return lambda rule: _register(rule, frozenset(ops))


def _register(rule: Rule, ops: frozenset[str]) -> Rule:
    name, signature = rule.__name__, inspect.signature(rule)
    if name in registry.PASSES and registry.PASSES[name].built_in:
        raise GraphkitError(f"{name} is the name of a built-in pass; give the function another")
    parameters = list(signature.parameters.values())
    if len(parameters) < 2:
        raise GraphkitError(f"{name} must take a node and the graph: def {name}(node, graph)")

    def patches(analysis: Analysis, /, **options: Any) -> Iterator[Patch]:
        for node in analysis.wiring.nodes():
            if not ops or node.op in ops:
                view = GraphView(analysis, node)
                result = rule(node, view, **options)
                if result is not None and result is not node:
                    yield view._patch(result, name)

    vars(patches)["__signature__"] = signature.replace(parameters=parameters[1:])
    summary = registry.summary_of(rule)
    # Once only: a rule whose replacement matches it again would otherwise never end.
    registry.PASSES[name] = Pass(name, summary, safe=False, stage=4, rewrite=patches, repeats=False, built_in=False)
    return rule
