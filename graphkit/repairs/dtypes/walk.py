"""One walk that gives each value the type it will have once the faults before it are repaired.

Inference says what a graph holds. This says what it should hold, so that a wrong type is reported where it arises,
and not again at every node that it reaches, and so that one batch of casts repairs a chain of faults.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TypeAlias, TypeVar

from graphkit import infer
from graphkit.infer.analysis import Analysis, per_analysis
from graphkit.ir import Document, Function, Node, Scope, Value, Wiring
from graphkit.ir.traversal import descendants
from graphkit.limits import MAX_NESTING
from graphkit.ops.control_flow import ports
from graphkit.ops.schema import Signature, type_of
from graphkit.ops.traits import RANDOM
from graphkit.repairs.dtypes.constraints import (
    CastPlan,
    TypeCheck,
    Types,
    check_types,
    plan_operand_casts,
    refused_results,
)
from graphkit.repairs.dtypes.expected_dtypes import expected_dtypes
from graphkit.repairs.dtypes.kernel_support import KernelQuery, has_kernel, plan_kernel_casts
from graphkit.repairs.dtypes.promotion import FLOATS, HALVES, NUMERIC, TypedOperand, holds, promote
from graphkit.runtime.schemas import signature

_Key: TypeAlias = tuple[str, str, int | None, Types, int]
# A subgraph's result by its position, or with no scope the node's own input, and the type there.
_Place: TypeAlias = tuple[Scope | None, int, str]

_MAX_BINDINGS = 32
_TAKES_BOOL = {"Cast": 1, "And": 2, "Or": 2, "Xor": 2, "Not": 1, "If": 1, "Where": 1}
_TYPE_FROM_ATTRIBUTE = (RANDOM - {"Multinomial"}) | {"Cast", "Constant", "ConstantOfShape", "EyeLike"}


@dataclass(frozen=True, slots=True)
class LoopCondition:
    """The types of a Loop's condition in its three places. `read_as_number` is about the body's input."""

    node: Node
    body: Scope
    outer: str | None
    inner: str
    returned: str | None
    read_as_number: bool


@dataclass(frozen=True, slots=True)
class Disagreement:
    """Two types that must be one: an If's branches, or a carried value going in and out. No `target`: no repair."""

    node: Node
    places: tuple[_Place, ...]
    target: str | None


TypeFault = CastPlan | LoopCondition | Disagreement
FaultT = TypeVar("FaultT", bound=TypeFault)


@dataclass(slots=True)
class TypedBody:
    """A function's body under one choice of its arguments' types."""

    faults: list[TypeFault]
    results: Types
    callers: dict[Node, None] = field(default_factory=dict)


class TypeWalk:
    def __init__(self, analysis: Analysis) -> None:
        self.analysis, self.wiring = analysis, analysis.wiring
        self.types: dict[Value | None, str | None] = {}
        self.faults: list[TypeFault] = []
        self.bindings: dict[Function, dict[Types, TypedBody]] = {}
        self._sound: dict[_Key, Types] = {}  # Most nodes repeat a few healthy cases that the operands decide.
        self._active: set[Function] = set()
        self._depth = 0
        self._scope(self.wiring.main, ())

    def wanted(self, value: Value | None) -> str | None:
        return None if value is None else expected_dtypes(self.analysis).get(value)

    @cached_property
    def halves(self) -> frozenset[str]:
        """The half-precision types that the model computes in somewhere."""
        return frozenset(HALVES) & {fact.dtype for fact in self.analysis.facts.values() if fact.dtype}

    def _scope(self, scope: Scope, inputs: Sequence[str | None]) -> Types:
        types, fact = self.types, self.analysis.fact
        for value in scope.values:
            if value.producer is not None:
                break
            is_fed = value.origin == "input" and value.position < len(inputs)
            types[value] = (inputs[value.position] if is_fed else None) or type_of(fact(value))
        self._depth += 1
        reads, writes, sound = self.wiring.reads, self.wiring.writes, self._sound
        children, opsets, known = self.wiring.children, scope.opsets, types.get
        for node in scope.order:
            key = node.op, node.domain, opsets.get(node.domain), tuple(map(known, reads[node])), len(node.outputs)
            results = None if node in children else sound.get(key)
            for written, name in zip(writes[node], results or self._node(node, key)):  # noqa: B905  A slow keyword.
                if written is not None:
                    types[written] = name
        self._depth -= 1
        return tuple(map(types.get, scope.results))

    def _node(self, node: Node, key: _Key) -> Types:
        _, _, opset, given, _ = key
        if function := self.wiring.callee(node):
            return self._completed(node, self._call(node, function, given))
        defined = signature(node.domain, node.op, opset)
        if defined is None or opset is None or defined.deprecated or len(given) not in defined.input_counts:
            return self._completed(node, self._opaque(node))
        checked = check_types(defined, given, len(node.outputs))
        results = self._subgraphs(node, given) if node in self.wiring.children else checked.results
        if checked.faulty:
            return self._repaired(node, defined, checked, given, results)
        if None in results or node in self.wiring.children:
            results = self._completed(node, results)
            if node.op in _TYPE_FROM_ATTRIBUTE and (half := self._intended_half(node, checked, results)):
                return (half,)
            if plans := list(refused_results(node, defined, checked, results)):
                self.faults += plans
                return results
        if not has_kernel(defined, opset, given, results):
            self._missing_kernel(node, defined, opset, given, results)
        elif results is checked.results:
            self._sound[key] = results
        return results

    def _missing_kernel(self, node: Node, defined: Signature, opset: int, given: Types, results: Types) -> None:
        if node not in self.wiring.children:
            absent = tuple(position for position, name in enumerate(node.inputs) if not name)
            attributes = tuple(replace(one, proto=None) for one in node.attributes)
            if plan := plan_kernel_casts(KernelQuery(defined, opset, given, results, absent, attributes), _runs_whole):
                self.faults.append(replace(plan, node=node))

    def _completed(self, node: Node, results: Sequence[str | None]) -> Types:
        """What is not known yet is taken from inference."""
        return tuple(
            (results[position] if position < len(results) else None) or type_of(self.analysis.fact(value))
            for position, value in enumerate(self.wiring.writes[node])
        )

    def _operand(self, value: Value | None) -> TypedOperand:
        assert value is not None
        return TypedOperand(value, self.types.get(value) or "", self.analysis.fact(value))

    def _repaired(self, node: Node, defined: Signature, checked: TypeCheck, given: Types, known: Types) -> Types:
        reads, writes = self.wiring.reads[node], self.wiring.writes[node]
        results = list(self._completed(node, known))
        for group in checked.faulty:
            if node.op == "Loop" and group.inputs == (1,) and given[1] in NUMERIC and loop_body(self.wiring, node):
                continue
            expected = self.wanted(writes[group.outputs[0]]) if group.outputs else None
            operands = [self._operand(reads[position]) for position in group.inputs]
            plan = plan_operand_casts(node, defined, group, operands, expected)
            self.faults.append(plan)
            for position in group.outputs:
                results[position] = plan.result
        return tuple(results)

    def _intended_half(self, node: Node, checked: TypeCheck, results: Types) -> str | None:
        """A conversion to half precision that redeclared this node's result but left its attribute alone."""
        value = self.wiring.writes[node][0] if results == ("float32",) else None
        declared = value and value.scope.declared.get(value.name)
        half = declared.type.dtype if declared else None
        if value is None or half not in HALVES or half not in self.halves or self.wanted(value) != half:
            return None
        if node.op == "Constant" and not TypedOperand(value, "float32", self.analysis.fact(value)).survives(half):
            return None
        self.faults.append(CastPlan("half", node, checked.groups[-1], ("float32",), result=half, dtype_attribute=half))
        return half

    def _call(self, node: Node, function: Function, given: Types) -> Types:
        known = self.bindings.setdefault(function, {})
        if given not in known:
            if function in self._active or self._depth > 2 * MAX_NESTING or len(known) >= _MAX_BINDINGS:
                return ()
            outer, self.faults = self.faults, []
            self._active.add(function)
            results = self._scope(self.wiring.bodies[function], given)
            self._active.remove(function)
            known[given], self.faults = TypedBody(self.faults, results), outer
        known[given].callers[node] = None
        return known[given].results

    def _subgraphs(self, node: Node, given: Types) -> Types:
        children = self.wiring.children[node]
        if node.op == "If" and not node.domain and len(children) == 2:
            return self._branches(node, children)
        if body := loop_body(self.wiring, node):
            return self._loop(node, body, given)
        if node.op == "Scan" and len(children) == 1:
            layout = ports(node, children[0].graph, self.wiring.opset(node))
            fed = [given[port.operand] for port in layout if port.operand is not None]
            if layout and len(fed) == len(children[0].inputs):
                return self._loop_outputs(node, children[0], given, self._scope(children[0], fed))
        return self._opaque(node)

    def _opaque(self, node: Node) -> Types:
        """Walks the subgraphs of a node of which it is unknown what it feeds them, or makes of their results."""
        for child in self.wiring.children.get(node, ()):
            self._scope(child, ())
        return ()

    def _branches(self, node: Node, branches: list[Scope]) -> Types:
        results: list[str | None] = []
        for position, pair in enumerate(zip(*(self._scope(branch, ()) for branch in branches), strict=False)):
            # A branch may give as it is what the other gives as optional.
            if None in pair or len({name.removeprefix("optional<").rstrip(">") for name in pair}) == 1:
                results.append(pair[0] if pair[0] == pair[1] else None)
                continue
            operands = [self._operand(branch.results[position]) for branch in branches]
            writes = self.wiring.writes[node]
            choice = promote("If", operands, self.wanted(writes[position]) if position < len(writes) else None, False)
            places = tuple((branch, position, one.dtype) for branch, one in zip(branches, operands, strict=True))
            results.append(choice[1] if choice else None)
            self.faults.append(Disagreement(node, places, results[-1]))
        return tuple(results)

    def _loop(self, node: Node, body: Scope, given: Types) -> Types:
        counter, condition = (port.type.dtype for port in body.graph.inputs[:2])
        inner = condition or given[1] or "bool"
        read_as_number = inner != "bool" and _is_read_as_number(self.wiring, body)
        results = self._scope(body, (counter or "int64", inner if read_as_number else "bool", *given[2:]))
        found = {given[1], inner, results[0], body.graph.outputs[0].type.dtype} - {None}
        if found != {"bool"} and NUMERIC.issuperset(found):
            self.faults.append(LoopCondition(node, body, given[1], inner, results[0], read_as_number))
        return self._loop_outputs(node, body, given, results)

    def _loop_outputs(self, node: Node, body: Scope, given: Types, results: Types) -> Types:
        outputs: list[str | None] = [None] * len(node.outputs)
        for _, operand, _, result, output in ports(node, body.graph, self.wiring.opset(node)):
            if result is None or output is None or result >= len(results) or output >= len(outputs):
                continue
            start, end = results[result] if operand is None else given[operand], results[result]
            if operand is not None and start != end and start in NUMERIC and end in NUMERIC:
                outputs[output] = target = _carried_dtype(start, end, self.wanted(self.wiring.writes[node][output]))
                self.faults.append(Disagreement(node, ((None, operand, start), (body, result, end)), target))
            elif end in (start, None):
                outputs[output] = start
        return tuple(outputs)

    def settled_faults(self, kind: type[FaultT]) -> list[FaultT]:
        """Those of the main graph, and of each function in which every call meets the same ones."""
        found = list(self.faults)
        for function, bindings in self.bindings.items():
            if bindings and not self.differs_by_call(function):
                found += next(iter(bindings.values())).faults
        return [fault for fault in found if isinstance(fault, kind)]

    def differs_by_call(self, function: Function) -> bool:
        first, *others = self.bindings[function].values()
        return any(other.faults != first.faults for other in others)

    def is_settled(self, scope: Scope) -> bool:
        """Whether `types` holds for every run of the scope."""
        return scope.function is None or len(self.bindings.get(scope.function, ())) == 1


@per_analysis
def type_walk(analysis: Analysis) -> TypeWalk:
    return TypeWalk(analysis)


def loop_body(wiring: Wiring, node: Node) -> Scope | None:
    """None unless the node is a Loop whose body has a port for each of its operands."""
    children = wiring.children.get(node, ())
    if (node.domain, node.op) != ("", "Loop") or len(children) != 1:
        return None
    body = children[0]
    fed = sum(value.tensor is None for value in body.inputs)  # Before IR version 4, weights are inputs too.
    return body if len(node.inputs) in (fed, len(body.inputs)) and len(node.inputs) >= 2 and body.results else None


def condition_copies(wiring: Wiring, body: Scope) -> list[Value]:
    """A Loop body's condition input, and the body's values that are that under another name."""

    def is_other(value: Value) -> bool:
        return value.producer is not None and value.producer.op != "Identity"

    return [value for value in descendants(wiring, body.inputs[1:2], stop=is_other) if not is_other(value)]


def _is_read_as_number(wiring: Wiring, body: Scope) -> bool:
    for value in condition_copies(wiring, body):
        if value.returned and (value is not body.results[0] or value in body.results[1:]):
            return True
        for node in value.consumers:
            reads, is_copy = wiring.reads[node], node.op == "Identity" and wiring.scope_of[node] is body
            numbers = reads[:1] + reads[2:] if node.op == "Loop" else reads[_TAKES_BOOL.get(node.op, 0) :]
            if value in numbers and not is_copy:
                return True
    return False


def _carried_dtype(start: str, end: str, wanted: str | None) -> str | None:
    """A carried value comes out in the type that it went in, unless that would truncate it."""
    if holds(end, start) and wanted == end:
        return end
    if start in FLOATS or holds(start, end):
        return start
    return end if end in FLOATS or holds(end, start) else None


def _runs_whole(expansion: Document) -> bool:
    return all(plan.node.op == "Constant" for plan in TypeWalk(infer.analyze(expansion)).settled_faults(CastPlan))
