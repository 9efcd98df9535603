"""The walk over a foreign graph: hands each node's operands to its rule, and goes on past any that fails."""

import inspect
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from graphkit.errors import INTERNAL_ERROR, GraphkitError, LimitError, bug_report
from graphkit.ir import Conflict, Fact, Graph, Namespace, Node, Scope, Severity, Tensor, Value, ValueInfo, Wiring
from graphkit.limits import MAX_NODES
from graphkit.lower.emitter import Emitter, Oracle
from graphkit.lower.mutations import Mutations
from graphkit.lower.opset import type_fault
from graphkit.lower.refusals import CannotLower, Malformed, NotKnown, ShapeFault
from graphkit.lower.registry import LoweringRule, find_rule
from graphkit.lower.wires import Wire, is_untyped

# Unrolled and nested bodies could make the work exponential in the size of the file.
_SPARE_VALUES, _VALUES_PER_NODE = 50_000, 200


class Progress(NamedTuple):
    """What a stretch of the walk has noted, apart from its nodes."""

    problems: list[Conflict]
    bindings: list[tuple[Value, Any]]
    incomplete: bool


def declaration(value: Value | None) -> ValueInfo:
    return ValueInfo("") if value is None else value.scope.declared.get(value.name) or ValueInfo(value.name)


class Builder(Emitter):
    """What a rule is handed: an Emitter that also knows the graph being lowered. One instance serves one walk.

    A dialect with more than tensors has a subclass, which overrides `call` and the methods after it.
    """

    def __init__(self, wiring: Wiring, oracle: Oracle, names: Namespace) -> None:
        super().__init__(oracle, names, min(10 * MAX_NODES, _SPARE_VALUES + _VALUES_PER_NODE * len(wiring.reads)))
        self.wiring = wiring
        self.node: Node | None = None
        self.made_for: dict[str, Node] = {}
        self.inputs: dict[str, Wire] = {}
        self.initializers: dict[str, Tensor] = {}
        self.mutations = Mutations()
        # Each time a value was bound: once, or once for each copy of an unrolled body.
        self.bindings: list[tuple[Value, Any]] = []
        # What a dialect's rules share.
        self.state: Any = None
        self.loop_memory: dict[Any, Any] = {}
        # Set once a node is skipped without a problem of its own, since an earlier one explains it.
        self.incomplete = False
        self._operands: dict[Value, Any] = {}
        self._failed: set[Value] = set()
        self._doubtful: set[Value] = set()
        self._mistyped: set[Node] = set()
        self._scopes = {scope.graph: scope for scope in wiring.scopes}

    def fresh_name(self, hint: str) -> str:
        name = super().fresh_name(hint)
        if self.node is not None:
            self.made_for[name] = self.node
        return name

    def input(self, name: str, fact: Fact) -> Wire:
        """An input of the ONNX graph; one for each name."""
        if name not in self.inputs:
            self.inputs[name] = self.define(name if name in self.names else self.names.fresh(name), fact)
        return self.inputs[name]

    def weight(self, tensor: Tensor) -> Wire:
        """An initializer of the ONNX graph, which shares the tensor's numbers."""
        if self.initializers.get(tensor.name, tensor) is not tensor:
            tensor = replace(tensor, name=self.names.fresh(tensor.name))
        self.initializers[tensor.name] = tensor
        return self.define(tensor.name, self.tensor_fact(tensor))

    def assume(self, x: Wire | None, dtype: str | None = None, shape: Iterable[Any] | None = None) -> None:
        """If `x` is a graph input whose dtype or rank nobody has stated, gives it the one that its consumer implies."""
        if x is not None and (port := self.inputs.get(x.name)) is not None:
            fact = port.fact
            if fact.shape is None and shape is not None:
                fact = replace(fact, shape=tuple(shape))
            x.fact = port.fact = self.facts[x.name] = replace(fact, dtype=fact.dtype or dtype)

    def rebind(self, old: Any, new: Any) -> Any:
        """After an in-place operator: every value bound to the object `old` now means `new`. Return the result."""
        return self.mutations.rebind(old, new)

    def report(
        self, code: str, message: str, values: Iterable[str] = (), severity: Severity = "error", reason: str = ""
    ) -> None:
        """Records a problem at the node being lowered, and goes on."""
        self.problems.append(Conflict(code, message, self.node, tuple(values), severity, reason))

    def operand(self, value: Value | None) -> Any:
        """What a value of the foreign graph is now."""
        if value is None:
            return None
        if value not in self._operands:
            self.report("undefined-value", f"{value.name!r} is read before anything writes it", [value.name])
            self._fail([value])
        return self.mutations.current(self._operands[value])

    def output(self, position: int = 0) -> Value | None:
        """That output of the node being lowered, if it has one."""
        writes = self.wiring.writes[self.node] if self.node else ()
        return writes[position] if position < len(writes) else None

    def is_used(self, position: int) -> bool:
        """Whether anything reads that output."""
        return (value := self.output(position)) is not None and value.is_used

    def declared_output(self, position: int = 0) -> ValueInfo:
        return declaration(self.output(position))

    def declared_input(self, position: int) -> ValueInfo:
        return declaration(self.wiring.operand(self.node, position) if self.node else None)

    def mark(self) -> tuple[int, int, bool]:
        """Starts a stretch of the walk that `take_back` can undo."""
        return len(self.problems), len(self.bindings), self.incomplete

    def take_back(self, mark: tuple[int, int, bool]) -> Progress:
        problems, bindings, incomplete = mark
        taken = Progress(self.problems[problems:], self.bindings[bindings:], self.incomplete)
        del self.problems[problems:], self.bindings[bindings:]
        self.incomplete = incomplete
        return taken

    def inline(self, graph: Graph, *arguments: Any) -> list[Any]:
        """Lowers a nested graph in place, its inputs bound to `arguments`. Gives its outputs."""
        scope = self._scopes[graph]
        if len(arguments) != len(scope.inputs):
            raise Malformed(f"its body takes {len(scope.inputs)} values, but is given {len(arguments)}")
        doubtful = self.node is not None and self._in_doubt(self.node)
        for value, argument in zip(scope.inputs, arguments, strict=True):
            self._bind(value, argument, doubtful)
        return self._walk(scope)

    def reachable(self, node: Node) -> set[int]:
        """The ids of the operands, as they first were, that the node or its subgraphs can read."""
        found: set[int] = set()
        pending = [self._operands.get(value) for value in self.wiring.needs(node)]
        while pending:
            operand = pending.pop()
            found.add(id(self.mutations.origin(operand)))
            if isinstance(current := self.mutations.current(operand), list | tuple):
                pending += current
        return found

    def lower_main(self, input_facts: Sequence[Fact]) -> list[tuple[str, Wire]]:
        """Lowers the whole graph. Gives the ONNX outputs, each with the name that it should have."""
        scope = self.wiring.main
        for value, info, fact in zip(scope.inputs, scope.graph.inputs, input_facts, strict=True):
            if value.tensor is None:
                self._bind(value, self._input_operand(value, replace(info, type=fact)))
        outputs: list[tuple[str, Wire]] = []
        for value, operand in zip(scope.results, self._walk(scope), strict=True):
            try:
                outputs += self._output_wires(value, operand)
            except CannotLower as error:
                if value not in self._doubtful:
                    self.report(error.code, f"the output {value.name!r} cannot be lowered: {error}", [value.name])
                self.incomplete = True
        return outputs

    def _walk(self, scope: Scope) -> list[Any]:
        for value in scope.values:
            if value.tensor is not None:
                self._bind(value, self.weight(value.tensor))
        outer = self.node, self._stem
        for node in scope.order:
            self.node, self._stem = node, next((name for name in node.outputs if name), node.op)
            self._spend(1)
            self._lower(node)
        self.node, self._stem = outer
        return [self.operand(value) for value in scope.results]

    def _lower(self, node: Node) -> None:
        operands = [self.operand(value) for value in self.wiring.reads[node]]
        writes = self.wiring.writes[node]
        rule = self._rule(node)
        if rule is None or rule.shapes_only:
            self.report(*self._no_rule(node))
        if rule is not None:
            try:
                self._apply(rule, node, operands)
                return
            except LimitError:
                raise
            except Exception as error:
                self._explain(rule, node, operands, error)
        self._sketch_subgraphs(node)
        self._fail(writes)

    def _apply(self, rule: LoweringRule, node: Node, operands: list[Any]) -> None:
        writes, problems = self.wiring.writes[node], len(self.problems)
        results = self.call(rule, node, operands)
        if len(results) < len(writes):
            raise CannotLower(f"it has {len(writes)} outputs, and only {len(results)} can be computed")
        doubtful = self._in_doubt(node) or len(self.problems) > problems
        if doubtful:  # The node may have added to a list.
            reads = zip(self.wiring.reads[node], operands, strict=True)
            self._doubtful.update(value for value, operand in reads if value and isinstance(operand, list))
        for value, result in zip(writes, results, strict=False):
            if value is not None:
                operand = self.placeholder(result) if isinstance(result, Fact) else result
                self._bind(value, self._written(node, value, operand), doubtful or rule.shapes_only)

    def _object(self, fault: str) -> None:
        """Reports a node's first shape fault. Its rule goes on with what is still known, and so does the walk."""
        if self.node is None or (self._has_fault(self.node) and self.problems[-1].code != "no-lowering"):
            return
        facts = {value.name: self.fact(self.operand(value)) for value in self.wiring.reads[self.node] if value}
        tensors = [name for name, fact in facts.items() if fact.shape is not None and not fact.container][:6]
        given = "; ".join(f"{name!r} is {facts[name]}" for name in tensors)
        reason = f"{fault}. {given}" if given else fault
        self.report(ShapeFault.code, f"{self.node.label}: {reason}", tensors, reason=reason)

    def _inspect(self, node: Node) -> None:
        # In an ONNX graph, wrong dtypes are for the repairs to find.
        if self.node is None or self.wiring.document.is_onnx or self._has_fault(self.node):
            return
        dtypes = [name and (None if self.facts[name].container else self.facts[name].dtype) for name in node.inputs]
        if fault := type_fault(node.op, tuple(dtypes)):
            if not any(value.producer in self._mistyped for value in self.wiring.needs(self.node)):
                self.report(CannotLower.code, f"{self.node.label} cannot be lowered: {fault}", reason=fault)
            self._mistyped.add(self.node)
            self.incomplete = True

    def _has_fault(self, node: Node) -> bool:
        last = self.problems[-1] if self.problems else None
        return last is not None and last.node is node and last.severity == "error"

    def _explain(self, rule: LoweringRule, node: Node, operands: list[Any], error: Exception) -> None:
        self.incomplete = True
        if isinstance(error, ShapeFault):
            self._object(str(error))
        elif self._has_fault(node) or any(value in self._failed for value in self.wiring.reads[node]):
            return
        elif isinstance(error, GraphkitError):
            if not (isinstance(error, NotKnown) and self._in_doubt(node)):
                code = getattr(error, "code", CannotLower.code)
                self.report(code, f"{node.label} cannot be lowered: {error}", reason=str(error))
        elif not _accepts(rule, operands):
            reason = f"cannot take {len(operands)} operands"
            self.report(Malformed.code, f"{node.label} {reason}", reason=reason)
        else:
            self.report(INTERNAL_ERROR, bug_report(f"lowering {node.label}", error))

    def _sketch_subgraphs(self, node: Node) -> None:
        """Gives types to the values nested in a node that failed, and finds their problems."""
        for child in self.wiring.children.get(node, ()):
            if not any(value in self._operands for value in child.values):
                self._fail(child.inputs)
                self._walk(child)

    def _in_doubt(self, node: Node) -> bool:
        """Whether a reported problem or an untyped input may be why too little is known here."""
        return any(
            value in self._doubtful or (value.origin == "input" and self._is_untyped(value))
            for value in self.wiring.needs(node)
        )

    def _is_untyped(self, value: Value) -> bool:
        port = self.inputs.get(value.name)
        return port is not None and is_untyped(port.fact)

    def _bind(self, value: Value, operand: Any, doubtful: bool = False) -> None:
        self._operands[value] = operand
        self.bindings.append((value, operand))
        self._failed.discard(value)
        if doubtful:
            self._doubtful.add(value)

    def _fail(self, values: Iterable[Value | None]) -> None:
        for value in values:
            if value is not None:
                self._bind(value, self._fallback(value), doubtful=True)
                self._failed.add(value)

    def call(self, rule: LoweringRule, node: Node, operands: list[Any]) -> list[Any]:
        """Runs the rule. Gives an operand for each of the node's outputs; further ones are dropped."""
        returned = rule.function(self, node, *operands)
        return list(returned) if isinstance(returned, tuple | list) else [returned]

    def _rule(self, node: Node) -> LoweringRule | None:
        return find_rule(node.domain, node.op)

    def _no_rule(self, node: Node) -> tuple[str, str]:
        """The code and the message for an operator without a rule."""
        return "no-lowering", f"{node.label} has no ONNX lowering; register one with graphkit.extend.lowering"

    def _input_operand(self, value: Value, info: ValueInfo) -> Any:
        """The operand for an input of the main graph."""
        return self.input(value.name, info.type)

    def _written(self, node: Node, value: Value, operand: Any) -> Any:
        """Sees each output of a lowered node, and may check or replace it."""
        return operand

    def _fallback(self, value: Value) -> Any:
        """The operand for a value that could not be lowered."""
        return self.placeholder(declaration(value).type)

    def _output_wires(self, value: Value, operand: Any) -> list[tuple[str, Wire]]:
        """The named ONNX outputs for one output of the main graph."""
        return [(value.name, self.wire(operand))]


def _accepts(rule: LoweringRule, operands: list[Any]) -> bool:
    try:
        inspect.signature(rule.function).bind(None, None, *operands)
    except TypeError:
        return False
    return True
