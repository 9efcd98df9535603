"""The walk over an ONNX document: each node's rule in turn, going on past faults."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import filterfalse

from graphkit.errors import INTERNAL_ERROR, GraphkitError, LimitError, bug_report
from graphkit.infer.analysis import Analysis, Reuse
from graphkit.infer.call import ABSENT, Call, Undecided, shapes_differ
from graphkit.infer.constants import fact_of_tensor, is_overridable
from graphkit.infer.fallback import breaks_schema, infer_by_schema, schema_dtypes
from graphkit.infer.functions import Functions, bind_attributes
from graphkit.infer.numbering import Numbering
from graphkit.infer.registry import RULES
from graphkit.infer.retired import infer_by_lowering
from graphkit.infer.state import NodeContext, Walk
from graphkit.infer.symbols import Symbols
from graphkit.ir import UNKNOWN, Conflict, Dim, Document, Expr, Fact, Graph, Node, Scope, Tensor, ValueInfo, Wiring
from graphkit.ir.traversal import read_names
from graphkit.limits import MAX_EXPRESSION_SIZE, MAX_RANK

_NO_GRAPH = Wiring(Document(Graph()))


class _WiredContext(NodeContext):
    """Stands at one node of a scope after another."""

    def __init__(self, walk: Walk, scope: Scope, numbering: Numbering) -> None:
        super().__init__(walk)
        self.scope, self._numbering = scope, numbering

    def declared(self, position: int) -> Fact:
        self.consulted = True
        info = self.scope.declared.get(self.node.outputs[position])
        return UNKNOWN if info is None else info.type

    def body(self, attribute: str) -> Scope | None:
        children = self.walk.wiring.children.get(self.node, ())
        return next((child for child in children if child.attribute == attribute), None)

    def is_constant(self, position: int) -> bool:
        self.consulted = True
        value = self.walk.wiring.reads[self.node][position]
        return value is not None and (value.tensor is not None or getattr(value.producer, "op", "") == "Constant")

    def place(self, position: int) -> str:
        self.consulted = True
        value = self.walk.wiring.writes[self.node][position]
        return f"{self.scope.path}#{value.version}" if value is not None and value.version else self.scope.path

    def source(self, position: int) -> str:
        value = self.walk.wiring.reads[self.node][position]
        if value is None or value.origin == "undefined":
            return ""
        if value.producer is not None:
            return f", from {value.producer.label if value.producer.name else f'a {value.producer.op}'}"
        return ", an initializer" if value.tensor is not None else ", an input"

    def equivalent_results(self) -> Sequence[Fact] | None:
        self.consulted = True
        first = self._numbering.first_equivalent(self.node)
        return None if first is self.node else [self.walk.fact(value) for value in self.walk.wiring.writes[first]]


class Engine(Walk):
    """Without a wiring, it evaluates nodes apart from any graph."""

    def __init__(
        self, wiring: Wiring = _NO_GRAPH, previous: Analysis | None = None, symbols: Symbols | None = None
    ) -> None:
        super().__init__(wiring, symbols or Symbols())
        self.reuse = Reuse()
        self.functions = Functions(self)
        self.numbering = Numbering(wiring, self.facts)
        self.visited: set[Scope] = set()
        self._tensors = previous.reuse.tensors if previous is not None else {}
        self._previous = previous if previous is not None and self._can_reuse(previous) else None
        self._evaluated: list[Node] = []
        self._steps = {} if self._previous is None else self._previous.reuse.steps

    def _can_reuse(self, previous: Analysis) -> bool:
        before, now = previous.document, self.wiring.document
        same_functions = [f.identifier for f in before.functions] == [f.identifier for f in now.functions]
        return bool(previous.reuse.rules == RULES and before.opsets == now.opsets and same_functions)

    def analysis(self) -> Analysis:
        document, main = self.wiring.document, self.wiring.main
        self.run(main, self._input_facts(document, main))
        self.functions.finish()
        for scope in self.wiring.scopes:  # What no rule entered: bodies of unknown operators, functions never called.
            if scope not in self.visited:
                self.run(scope, [self.symbols.trusted(port.type) for port in scope.graph.inputs])
        self.reuse.rules = dict(RULES)
        if self._previous is not None:
            self._inherit_memos(self._previous)
        conflicts = list(self.conflicts.values())
        return Analysis(document, self.wiring, self.facts, conflicts, self.symbols.origins, self.reuse)

    def _inherit_memos(self, previous: Analysis) -> None:
        stale: set[Node | Tensor] = {*self._evaluated}
        stale.update(filterfalse(self.wiring.reads.__contains__, previous.wiring.reads))
        stale.update(filterfalse(self.reuse.tensors.__contains__, previous.reuse.tensors))
        # In a body or a cycle, the facts that a step saw need not be the final ones.
        for wiring in (previous.wiring, self.wiring):
            for scope in wiring.scopes:
                if scope is not wiring.main or scope.cycles:
                    stale.update(scope.graph.nodes)
        for memo, entries in previous.reuse.memos.items():
            kept = self.reuse.memos[memo] = entries.copy()
            for subject in stale:
                kept.pop(subject, None)

    def _input_facts(self, document: Document, main: Scope) -> list[Fact]:
        facts = self.symbols.input_facts(main.graph.inputs)
        for position, value in enumerate(main.inputs):
            if value.tensor is not None:
                stored, declared = self._tensor_fact(value.tensor), facts[position]
                if not is_overridable(value, document.ir_version):
                    facts[position] = stored
                elif declared.dtype != stored.dtype or not _admits(declared, stored):
                    facts[position] = Fact(stored.dtype, stored.shape)
        return facts

    def _tensor_fact(self, tensor: Tensor) -> Fact:
        fact = self.reuse.tensors.get(tensor) or self._tensors.get(tensor) or fact_of_tensor(tensor)
        self.reuse.tensors[tensor] = fact
        return fact

    def run(self, scope: Scope, inputs: Sequence[Fact]) -> list[Fact]:
        facts = self.facts
        if scope.cycles:
            facts.update(dict.fromkeys(scope.values, UNKNOWN))
        self.visited.add(scope)
        self.spare_visits -= len(scope.order) + 1
        for value in scope.values:
            if value.tensor is not None:
                facts[value] = self._tensor_fact(value.tensor)
            elif value.origin == "node":
                break
        for position, value in enumerate(scope.inputs):
            if position < len(inputs) or value.tensor is None:
                facts[value] = inputs[position] if position < len(inputs) else UNKNOWN
        self.depth += 1
        try:
            self._run_nodes(scope)
        finally:
            self.depth -= 1
        return [facts.get(value, UNKNOWN) for value in scope.results]

    def _run_nodes(self, scope: Scope) -> None:
        facts, reads, writes = self.facts, self.wiring.reads, self.wiring.writes
        context, steps = _WiredContext(self, scope, self.numbering), self.reuse.steps
        earlier = {} if scope.function else self._steps
        for node in scope.order:
            operands = []
            for value in reads[node]:  # For so few, a comprehension's call costs more than the loop.
                operands.append(ABSENT if value is None else facts.get(value, UNKNOWN))
            step = earlier.get(node)
            if step is not None and step[0] == operands:
                steps[node], results = step, step[1]
            else:
                self._evaluated.append(node)
                context.node, context.consulted = node, scope.function is not None
                bound = bind_attributes(node, self.bindings) if scope.function else node
                results = self.evaluate(Call(bound, operands, scope.opsets, context), node)
                if not context.consulted:
                    steps[node] = operands, results
            for value, fact in zip(writes[node], results):  # noqa: B905  The keyword costs a tenth of this loop.
                if value is not None:
                    facts[value] = fact

    def evaluate(self, call: Call, node: Node) -> Sequence[Fact]:
        """A fact for each output. `node` is the one in the document; the call's has its function's attributes bound."""
        rule = RULES.get((node.domain, node.op))
        if node.attributes and node in self.wiring.children:
            call.context.consulted = True
            self.visited.difference_update(self.wiring.children[node])
        try:
            if callee := self.wiring.callee(node):
                call.context.consulted = True
                return self._finalize(call, node, self.functions.call(call, callee), False)
            result = self._without_rule(call) if rule is None else rule.apply(call)
        except (Undecided, LimitError):
            result = schema_dtypes(call)
        except GraphkitError:
            raise
        except Exception as error:
            self._crashed(call, node, error)
            result = schema_dtypes(call)
        if type(result) is Fact:
            # Most nodes hand a shape on as it is.
            if len(node.outputs) == 1 and call.conflict is None and call.inputs and result is call.inputs[0]:
                return (UNKNOWN if result is ABSENT else result,)
            result = (result,)
        return self._finalize(call, node, result, rule is not None and rule.data_dependent)  # type: ignore[arg-type]

    def _crashed(self, call: Call, node: Node, error: Exception) -> None:
        """A rule may trust its node to keep to the schema, and to have no conflict; else the fault is the rule's."""
        if call.conflict is None and not breaks_schema(call):
            call.context.consulted = True
            message = bug_report(f"inferring the shapes of {node.label}", error)
            self.conflicts.setdefault(node, Conflict(INTERNAL_ERROR, message, node, severity="warning"))

    def _without_rule(self, call: Call) -> Sequence[Fact]:
        results = infer_by_schema(call)
        if results is None:
            call.context.consulted = True
            results = infer_by_lowering(call, infer_node)
        if results is None:
            results = [self.symbols.trusted(call.declared(position)) for position in range(len(call.node.outputs))]
        return results

    def _finalize(self, call: Call, node: Node, results: Sequence[Fact], data_dependent: bool) -> list[Fact]:
        """Checks the sizes, records the rule's conflict, and names what is unknown for the first time."""
        final = [*results[: len(node.outputs)], *[UNKNOWN] * (len(node.outputs) - len(results))]
        has_gaps = False
        for position, fact in enumerate(final):
            if fact is ABSENT:
                final[position] = UNKNOWN
            elif fact.shape:
                for size in fact.shape:
                    if not (0 <= size < 2**63 if type(size) is int else _is_followed(size)):
                        final[position], has_gaps = _checked(call, fact), True
                        break
                if len(fact.shape) > MAX_RANK:
                    final[position] = Fact(fact.dtype, container=fact.container)
        if call.conflict is not None:
            call.context.consulted = True
            self.conflicts.setdefault(node, _conflict(call, node, *call.conflict))
        elif has_gaps and (data_dependent or all(map(_is_fully_shaped, call.inputs))):
            return _name_gaps(call, final, data_dependent)
        return final


def infer_node(
    node: Node, facts: Mapping[str, Fact], opsets: Mapping[str, int], symbols: Symbols | None = None
) -> tuple[list[Fact], list[Conflict]]:
    """A fact for each output of one ONNX node, whose operands and subgraphs read from `facts` by name.

    Fresh names follow from the outputs' names. Calls that share `symbols` never clash, and it tells their origins.
    """
    if not any(node.subgraphs()):
        engine, operands = (
            Engine(symbols=symbols),
            [facts.get(name, UNKNOWN) if name else ABSENT for name in node.inputs],
        )
        results = engine.evaluate(Call(node, operands, opsets, NodeContext(engine)), node)
        return list(results), list(engine.conflicts.values())
    names = sorted(name for name in read_names(node) if name in facts)
    wiring = Wiring(Document(Graph((node,), tuple(map(ValueInfo, names))), opsets=opsets))
    engine = Engine(wiring, symbols=symbols)
    engine.run(wiring.main, [facts[name] for name in names])
    return [engine.fact(value) for value in wiring.writes[node]], list(engine.conflicts.values())


def _name_gaps(call: Call, results: list[Fact], data_dependent: bool) -> list[Fact]:
    if data_dependent and (earlier := call.context.equivalent_results()) is not None and len(earlier) == len(results):
        return list(earlier)
    for position, fact in enumerate(results):
        if fact.shape and None in fact.shape and call.node.outputs[position] and not fact.container:
            shape = [call.fresh(position, axis) if size is None else size for axis, size in enumerate(fact.shape)]
            results[position] = replace(fact, shape=tuple(shape))
    return results


def _admits(declared: Fact, stored: Fact) -> bool:
    return declared.shape is not None and stored.shape is not None and not shapes_differ(declared.shape, stored.shape)


def _is_followed(size: Dim) -> bool:
    return isinstance(size, Expr) and size.size <= MAX_EXPRESSION_SIZE


def _is_fully_shaped(fact: Fact) -> bool:
    return fact is ABSENT or bool(fact.container) or (fact.shape is not None and None not in fact.shape)


def _checked(call: Call, fact: Fact) -> Fact:
    shape: list[Dim] = []
    for axis, size in enumerate(fact.shape or ()):
        if isinstance(size, int) and size < 0:
            call.report(
                "invalid-size", f"axis {axis} of its result would have the size {size}", *range(len(call.inputs))
            )
        shape.append(size if (0 <= size < 2**63 if isinstance(size, int) else _is_followed(size)) else None)
    return Fact(fact.dtype, tuple(shape), None, fact.container, fact.members)


def _conflict(call: Call, node: Node, code: str, message: str, operands: tuple[int, ...]) -> Conflict:
    shown = [position for position in dict.fromkeys(operands) if call.operand(position) is not ABSENT][:4]
    sources = [f"{node.inputs[place]!r} is {call.inputs[place]}{call.context.source(place)}" for place in shown]
    text = f"{node.label}: {message}" + (f". {'; '.join(sources)}" if sources else "")
    return Conflict(code, text, node, tuple(node.inputs[position] for position in shown), reason=message)
