"""The walk over an ONNX document: each node's rule in turn, going on past faults."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import filterfalse

from graphkit.errors import INTERNAL_ERROR, GraphkitError, LimitError, bug_report
from graphkit.infer.analysis import Analysis, Reuse
from graphkit.infer.call import ABSENT, Call, Undecided
from graphkit.infer.constants import fact_of_tensor, is_overridable
from graphkit.infer.fallback import breaks_schema, infer_by_schema, schema_dtypes
from graphkit.infer.functions import Functions, bind_attributes
from graphkit.infer.numbering import Numbering
from graphkit.infer.registry import RULES
from graphkit.infer.retired import infer_by_lowering
from graphkit.infer.symbols import Symbols
from graphkit.ir import UNKNOWN, Attribute, Conflict, Dim, Document, Expr, Fact, Node, Scope, Tensor, Value, Wiring
from graphkit.ir.dims import provably_differ
from graphkit.limits import MAX_EXPRESSION_SIZE, MAX_RANK

# Loops and function calls visit nodes again. Past this much work they settle for less, so that time stays linear.
_VISITS_PER_NODE = 12
_SPARE_VISITS = 50_000


class NodeContext:
    """A node's surroundings, for the few rules that need more than their operands. This one has none.

    `consulted` marks a node whose results follow from more than its operands' facts, and so cannot be reused.
    """

    def __init__(self, engine: "Engine") -> None:
        self.engine = engine
        self.consulted = False

    def declared(self, position: int) -> Fact:
        return UNKNOWN

    def body(self, attribute: str) -> Scope:
        raise Undecided

    def is_constant(self, position: int) -> bool:
        return False

    def place(self, position: int) -> str:
        return ""

    def source(self, position: int) -> str:
        return ""

    def twin(self) -> Sequence[Fact] | None:
        return None


class _WiredContext(NodeContext):
    """Stands at one node of a scope after another."""

    node: Node

    def __init__(self, engine: "Engine", scope: Scope) -> None:
        super().__init__(engine)
        self.scope = scope

    def declared(self, position: int) -> Fact:
        self.consulted = True
        info = self.scope.declared.get(self.node.outputs[position])
        return UNKNOWN if info is None else info.type

    def body(self, attribute: str) -> Scope:
        for child in self.engine.wiring.children.get(self.node, ()):
            if child.attribute == attribute:
                return child
        raise Undecided

    def is_constant(self, position: int) -> bool:
        self.consulted = True
        value = self.engine.wiring.reads[self.node][position]
        return value is not None and (value.tensor is not None or getattr(value.producer, "op", "") == "Constant")

    def place(self, position: int) -> str:
        self.consulted = True
        value = self.engine.wiring.writes[self.node][position]
        return f"{self.scope.path}#{value.version}" if value is not None and value.version else self.scope.path

    def source(self, position: int) -> str:
        value = self.engine.wiring.reads[self.node][position]
        if value is None or value.origin == "undefined":
            return ""
        if value.producer is not None:
            return f", from {value.producer.label if value.producer.name else f'a {value.producer.op}'}"
        return ", an initializer" if value.tensor is not None else ", an input"

    def twin(self) -> Sequence[Fact] | None:
        """The results of an earlier node in this scope that provably computes the same."""
        self.consulted = True
        engine = self.engine
        first = engine.twins.setdefault((self.scope, engine.numbering.of_node(self.node)), self.node)
        if first is self.node:
            return None
        return [engine.fact(value) for value in engine.wiring.writes[first]]


class Engine:
    def __init__(self, wiring: Wiring, previous: Analysis | None = None, symbols: Symbols | None = None) -> None:
        self.wiring = wiring
        self.facts: dict[Value, Fact] = {}
        self.conflicts: dict[Node, Conflict] = {}
        self.symbols = symbols or Symbols()
        self.reuse = Reuse()
        self.functions = Functions(self)
        self.numbering = Numbering(wiring, self.facts)
        self.twins: dict[tuple[Scope, int], Node] = {}
        self.bindings: Mapping[str, Attribute] = {}
        self.spare_visits = _SPARE_VISITS + _VISITS_PER_NODE * len(wiring.reads)
        self.visited: set[Scope] = set()
        self.depth = 0
        self._tensors = previous.reuse.tensors if previous is not None else {}
        self._previous = previous if previous is not None and self._can_reuse(previous) else None
        self._evaluated: list[Node] = []
        self._steps = {} if self._previous is None else self._previous.reuse.steps

    def _can_reuse(self, previous: Analysis) -> bool:
        before, now = previous.document, self.wiring.document
        same_functions = [(f.domain, f.name) for f in before.functions] == [(f.domain, f.name) for f in now.functions]
        return bool(previous.reuse.rules == RULES and before.opsets == now.opsets and same_functions)

    @property
    def can_refine(self) -> bool:
        """Whether there is work to spare beyond what the remaining loops need for their fixed points."""
        return self.spare_visits > _VISITS_PER_NODE * len(self.wiring.reads) // 2

    def fact(self, value: Value | None) -> Fact:
        return UNKNOWN if value is None else self.facts.get(value, UNKNOWN)

    def analysis(self) -> Analysis:
        document, main = self.wiring.document, self.wiring.main
        self.run(main, self._input_facts(document, main))
        self.functions.finish()
        for scope in self.wiring.scopes:  # What no rule entered: bodies of unknown operators, functions never called.
            if scope not in self.visited:
                self.run(scope, [self.trusted(port.type) for port in scope.graph.inputs])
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

    def trusted(self, declared: Fact) -> Fact:
        """A declaration, for a value of which nothing else can be known. Only the inputs' symbols mean anything."""

        def size(dim: Dim) -> Dim:
            if isinstance(dim, Expr):
                origins = [self.symbols.origins.get(name) for name in dim.names]
                return dim if all(origin is not None and origin.node is None for origin in origins) else None
            return dim if dim is not None and dim >= 0 else None

        return Fact(declared.dtype, declared.shape and tuple(map(size, declared.shape)), container=declared.container)

    def run(self, scope: Scope, inputs: Sequence[Fact]) -> list[Fact]:
        """Infers one graph from its inputs' facts, and gives those of its outputs."""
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
        context, steps = _WiredContext(self, scope), self.reuse.steps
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
            if self.functions.defines(node):
                call.context.consulted = True
                return self._settle(call, node, self.functions.call(call), False)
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
        return self._settle(call, node, result, rule is not None and rule.data_dependent)  # type: ignore[arg-type]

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
            results = infer_by_lowering(call)
        if results is None:
            results = [self.trusted(call.declared(position)) for position in range(len(call.node.outputs))]
        return results

    def _settle(self, call: Call, node: Node, results: Sequence[Fact], data_dependent: bool) -> list[Fact]:
        """Checks the sizes, records the rule's conflict, and names what is unknown for the first time."""
        settled = [*results[: len(node.outputs)], *[UNKNOWN] * (len(node.outputs) - len(results))]
        has_gaps = False
        for position, fact in enumerate(settled):
            if fact is ABSENT:
                settled[position] = UNKNOWN
            elif fact.shape:
                for size in fact.shape:
                    if not (0 <= size < 2**63 if type(size) is int else _is_followed(size)):
                        settled[position], has_gaps = _checked(call, fact), True
                        break
                if len(fact.shape) > MAX_RANK:
                    settled[position] = Fact(fact.dtype, container=fact.container)
        if call.conflict is not None:
            call.context.consulted = True
            self.conflicts.setdefault(node, _conflict(call, node, *call.conflict))
        elif has_gaps and (data_dependent or all(map(_is_fully_shaped, call.inputs))):
            return self._name_gaps(call, node, settled, data_dependent)
        return settled

    def _name_gaps(self, call: Call, node: Node, results: list[Fact], data_dependent: bool) -> list[Fact]:
        if data_dependent and (twin := call.context.twin()) is not None and len(twin) == len(results):
            return list(twin)
        for position, fact in enumerate(results):
            if fact.shape and None in fact.shape and node.outputs[position] and not fact.container:
                shape = [self.fresh(call, position, axis) if s is None else s for axis, s in enumerate(fact.shape)]
                results[position] = replace(fact, shape=tuple(shape))
        return results

    def fresh(self, call: Call, position: int, axis: int) -> Expr:
        """The name of one axis of one of the node's outputs."""
        node = getattr(call.context, "node", call.node)
        name = node.outputs[position] or f"{node.handle}_{position}"
        return self.symbols.fresh(call.context.place(position), node, name, axis)


def _admits(declared: Fact, stored: Fact) -> bool:
    if declared.shape is None or stored.shape is None or declared.rank != stored.rank:
        return False
    return not any(map(provably_differ, declared.shape, stored.shape))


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
