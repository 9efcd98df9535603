"""Inference over a document: each node's rule in turn, going on past faults."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import filterfalse

from graphkit.errors import INTERNAL_ERROR, GraphkitError, LimitError, bug_report
from graphkit.infer.analysis import Analysis, Reuse
from graphkit.infer.call import ABSENT, Call, Undecided, shapes_differ
from graphkit.infer.constants import fact_of_tensor, is_overridable
from graphkit.infer.demands import Demand
from graphkit.infer.fallback import breaks_schema, infer_by_schema, schema_dtypes
from graphkit.infer.functions import Functions
from graphkit.infer.numbering import Numbering
from graphkit.infer.registry import RULES
from graphkit.infer.state import InferenceState
from graphkit.infer.symbols import Symbols
from graphkit.infer.via_lowering import analyze_foreign, infer_by_lowering
from graphkit.ir import UNKNOWN, Conflict, Document, Fact, Graph, Node, Scope, Tensor, Value, ValueInfo, Wiring
from graphkit.ir.collector import collector_paused
from graphkit.ir.dims import Dim, Expr, Shape
from graphkit.ir.editor import bind_attributes
from graphkit.ir.traversal import read_names
from graphkit.limits import MAX_EXPRESSION_SIZE, MAX_RANK

_NO_GRAPH = Wiring(Document(Graph()))


class Engine(InferenceState):
    """Without a wiring, it evaluates nodes apart from any graph."""

    def __init__(
        self, wiring: Wiring = _NO_GRAPH, previous: Analysis | None = None, symbols: Symbols | None = None
    ) -> None:
        super().__init__(wiring, symbols or Symbols())
        self.reuse = Reuse()
        self.functions = Functions(self)
        self._has_functions = bool(wiring.document.functions)
        self.numbering = Numbering(wiring, self.facts)
        self.visited: set[Scope] = set()
        self._tensors = previous.reuse.tensors if previous is not None else {}
        self._previous = previous if previous is not None and self._can_reuse(previous) else None
        self._evaluated: list[Node] = []
        self._steps = {} if self._previous is None else self._previous.reuse.steps

    def exact(self) -> "Engine":
        """Has the rules take no shortcuts."""
        self.is_exact = True
        self._steps = {n: step for n, step in self._steps.items() if all(one.kind != "shortcut" for one in step[2])}
        return self

    def _can_reuse(self, previous: Analysis) -> bool:
        before, now = previous.document, self.wiring.document
        same_functions = [f.identifier for f in before.functions] == [f.identifier for f in now.functions]
        return bool(previous.reuse.rules == RULES and before.opsets == now.opsets and same_functions)

    def analysis(self, inputs: Mapping[Value, Fact]) -> Analysis:
        """`inputs` has the facts that take the place of declared ones."""
        document, main = self.wiring.document, self.wiring.main
        self.run(main, list(map(inputs.get, main.inputs, self._input_facts(document, main))))
        self.functions.finish()
        demanded = len(self.demands)
        for scope in self.wiring.scopes:  # What no rule entered: bodies of unknown operators, functions never called.
            if scope not in self.visited:
                self.run(scope, [self.symbols.trusted(port.type) for port in scope.graph.inputs])
        del self.demands[demanded:]
        self.reuse.rules = dict(RULES)
        if self._previous is not None:
            self._inherit_memos(self._previous)
        conflicts = list(self.conflicts.values())
        return Analysis(
            document, self.wiring, self.facts, conflicts, self.symbols.origins, self.reuse, self.demands, inputs
        )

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
        demands, steps, earlier = self.demands, self.reuse.steps, {} if scope.function else self._steps
        for node in scope.order:
            operands = []
            for value in reads[node]:  # For so few, a comprehension's call costs more than the loop.
                operands.append(ABSENT if value is None else facts.get(value, UNKNOWN))
            step = earlier.get(node)
            if step is not None and step[0] == operands:
                steps[node], results = step, step[1]
                if step[2]:
                    demands += step[2]
            else:
                self._evaluated.append(node)
                call = Call(node, operands, scope.opsets, self)
                if scope.function:
                    call.node, call.is_reusable = bind_attributes(node, self.bindings), False
                results = self.evaluate(call)
                if call.is_reusable:
                    steps[node] = operands, results, call.demands
            for value, fact in zip(writes[node], results):  # noqa: B905  The keyword costs a tenth of this loop.
                if value is not None:
                    facts[value] = fact

    def evaluate(self, call: Call) -> Sequence[Fact]:
        """A fact for each output."""
        node = call.original
        rule = RULES.get((node.domain, node.op))
        if node.attributes and node in self.wiring.children:
            call.is_reusable = False
            self.visited.difference_update(self.wiring.children[node])
        try:
            if self._has_functions and (callee := self.wiring.callee(node)):
                call.is_reusable = False
                return self._finalize(call, self.functions.call(call, callee), False)
            result = self._without_rule(call) if rule is None else rule.apply(call)
        except (Undecided, LimitError):
            call.leave_open()
            result = schema_dtypes(call)
        except GraphkitError:
            raise
        except Exception as error:
            self._crashed(call, error)
            call.leave_open()
            result = schema_dtypes(call)
        if type(result) is Fact:
            # Most nodes hand a shape on as it is, or give one that needs no fresh name.
            is_single = len(node.outputs) == 1 and call.conflict is None
            if is_single and ((call.inputs and result is call.inputs[0]) or _is_final(result.shape)):
                return (UNKNOWN if result is ABSENT else result,)
            result = (result,)
        return self._finalize(call, result, rule is not None and rule.data_dependent)  # type: ignore[arg-type]

    def _crashed(self, call: Call, error: Exception) -> None:
        """A rule may trust its node to keep to the schema, and to have no conflict; else the fault is the rule's."""
        if call.conflict is None and not breaks_schema(call):
            node, call.is_reusable = call.original, False
            message = bug_report(f"inferring the shapes of {node.label}", error)
            self.conflicts.setdefault(node, Conflict(INTERNAL_ERROR, message, node, severity="warning"))

    def _without_rule(self, call: Call) -> Sequence[Fact]:
        results = infer_by_schema(call)
        if results is None:
            call.is_reusable = False
            if (results := infer_by_lowering(call, make_oracle)) is not None:
                return results
        call.leave_open()
        if results is None:
            results = [self.symbols.trusted(call.declared(position)) for position in range(len(call.node.outputs))]
        return results

    def _finalize(self, call: Call, results: Sequence[Fact], data_dependent: bool) -> list[Fact]:
        """Checks the sizes, records the rule's conflict, and names what is unknown for the first time."""
        count = len(call.node.outputs)
        final = [*results[:count], *[UNKNOWN] * (count - len(results))]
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
            call.is_reusable = False
            self.conflicts.setdefault(call.original, _conflict(call, *call.conflict))
        elif has_gaps and (data_dependent or all(map(_is_fully_shaped, call.inputs))):
            return (data_dependent and self._equivalent_results(call)) or _with_fresh_names(call, final)
        return final

    def _equivalent_results(self, call: Call) -> list[Fact]:
        """Those of an earlier node in the same scope that provably computes the same, if there is one."""
        node, call.is_reusable = call.original, False
        first = self.numbering.first_equivalent(node) if node in self.wiring.reads else node
        return [] if first is node else [self.fact(value) for value in self.wiring.writes[first]]


@collector_paused()
def analyze(document: Document, previous: Analysis | None = None) -> Analysis:
    """Infers every value. `previous`, of a document that shares nodes with this one, saves work and changes nothing."""
    if not document.is_onnx:
        return analyze_foreign(document, make_oracle)
    return Engine(Wiring(document), previous).analysis({})


def infer_node(
    node: Node,
    facts: Mapping[str, Fact],
    opsets: Mapping[str, int],
    symbols: Symbols | None = None,
    demands: list[Demand] | None = None,
) -> tuple[list[Fact], list[Conflict]]:
    """A fact for each output of one ONNX node, whose operands and subgraphs read from `facts` by name.

    Fresh names follow from the outputs' names. Calls that share `symbols` never clash, and it tells their origins.
    What the node demands is added to `demands`.
    """
    if not any(node.subgraphs()):
        engine = Engine(symbols=symbols)
        engine.demands = [] if demands is None else demands
        operands = [facts.get(name, UNKNOWN) if name else ABSENT for name in node.inputs]
        results = engine.evaluate(Call(node, operands, opsets, engine))
        return list(results), list(engine.conflicts.values())
    names = sorted(name for name in read_names(node) if name in facts)
    wiring = Wiring(Document(Graph((node,), tuple(map(ValueInfo, names))), opsets=opsets))
    engine = Engine(wiring, symbols=symbols)
    engine.demands = [] if demands is None else demands
    engine.run(wiring.main, [facts[name] for name in names])
    return [engine.fact(value) for value in wiring.writes[node]], list(engine.conflicts.values())


def make_oracle(
    symbols: Symbols | None = None, demands: list[Demand] | None = None
) -> Callable[[Node, Mapping[str, Fact]], tuple[list[Fact], list[str]]]:
    """Infers each node that a lowering emits."""
    from graphkit.lower import LOWERED_OPSET

    symbols, opsets = symbols or Symbols(), {"": LOWERED_OPSET}

    def oracle(node: Node, facts: Mapping[str, Fact]) -> tuple[list[Fact], list[str]]:
        inferred, conflicts = infer_node(node, facts, opsets, symbols, demands)
        if crashes := [conflict.message for conflict in conflicts if conflict.code == INTERNAL_ERROR]:
            raise RuntimeError(crashes[0])  # The builder reports it at the node that is being lowered.
        return inferred, [conflict.reason for conflict in conflicts if conflict.severity == "error"]

    return oracle


def _with_fresh_names(call: Call, results: list[Fact]) -> list[Fact]:
    for position, fact in enumerate(results):
        if fact.shape and None in fact.shape and call.node.outputs[position] and not fact.container:
            shape = [call.fresh(position, axis) if size is None else size for axis, size in enumerate(fact.shape)]
            results[position] = replace(fact, shape=tuple(shape))
    return results


def _admits(declared: Fact, stored: Fact) -> bool:
    return declared.shape is not None and stored.shape is not None and not shapes_differ(declared.shape, stored.shape)


def _is_final(shape: Shape | None) -> bool:
    for size in shape or ():
        if not (0 <= size < 2**63 if type(size) is int else _is_followed(size)):
            return False
    return shape is None or len(shape) <= MAX_RANK


def _is_followed(size: Dim) -> bool:
    return isinstance(size, Expr) and size.size <= MAX_EXPRESSION_SIZE


def _is_fully_shaped(fact: Fact) -> bool:
    return fact is ABSENT or bool(fact.container) or (fact.shape is not None and None not in fact.shape)


def _checked(call: Call, fact: Fact) -> Fact:
    shape: list[Dim] = []
    for axis, size in enumerate(fact.shape or ()):
        if isinstance(size, int) and size < 0:
            message = f"axis {axis} of its result would have the size {size}"
            call.report("invalid-size", message, *range(len(call.inputs)))
        shape.append(size if (0 <= size < 2**63 if isinstance(size, int) else _is_followed(size)) else None)
    return Fact(fact.dtype, tuple(shape), None, fact.container, fact.members)


def _source(value: Value | None) -> str:
    if value is None or value.origin == "undefined":
        return ""
    if value.producer is not None:
        return f", from {value.producer.label if value.producer.name else f'a {value.producer.op}'}"
    return ", an initializer" if value.tensor is not None else ", an input"


def _conflict(call: Call, code: str, message: str, operands: tuple[int, ...]) -> Conflict:
    node = call.original
    shown = [position for position in dict.fromkeys(operands) if call.operand(position) is not ABSENT][:4]
    sources = [f"{node.inputs[place]!r} is {call.inputs[place]}{_source(call.value(place))}" for place in shown]
    text = f"{node.label}: {message}" + (f". {'; '.join(sources)}" if sources else "")
    return Conflict(code, text, node, tuple(node.inputs[position] for position in shown), reason=message)
