"""One walk that gives each value the type it will have once the faults before it are mended.

Inference says what a graph holds. This says what it should hold, so that a wrong type is reported where it arises,
and not again at every node that it reaches, and so that one batch of casts mends a chain of faults.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TypeAlias

from graphkit import infer
from graphkit.infer.analysis import Analysis, per_analysis
from graphkit.ir import Document, Function, Node, Scope, Value
from graphkit.limits import MAX_NESTING
from graphkit.ops.schema import Signature, type_of
from graphkit.repairs.dtypes.constraints import Group, Mend, Types, Verdict, mend_operands, mend_results, verdict
from graphkit.repairs.dtypes.expected_dtypes import demands
from graphkit.repairs.dtypes.kernel_support import Call, has_kernel, mend_kernel
from graphkit.repairs.dtypes.promotion import FLOATS, HALVES, NUMERIC, Operand, holds, meet
from graphkit.runtime.schemas import signature

_Key: TypeAlias = tuple[str, str, int | None, Types, int]
_MAX_BINDINGS = 32
_TAKES_BOOL = {"Cast": 1, "And": 2, "Or": 2, "Xor": 2, "Not": 1, "If": 1, "Where": 1}
_TYPE_FROM_ATTRIBUTE = frozenset(
    {"Cast", "Constant", "ConstantOfShape", "EyeLike", "Bernoulli"}
    | {f"Random{kind}{like}" for kind in ("Normal", "Uniform") for like in ("", "Like")}
)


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
class LoopCounter:
    """A body that declares the trip number as something other than int64."""

    node: Node
    body: Scope
    declared: str


@dataclass(frozen=True, slots=True)
class Disagreement:
    """Two types that must be one: an If's branches, or a carried value going in and coming out.

    Each place is a subgraph's result, or with no scope the node's own input. No `target` means no repair.
    """

    node: Node
    places: tuple[tuple[Scope | None, int, str], ...]
    target: str | None


Fault = Mend | LoopCondition | LoopCounter | Disagreement


@dataclass(slots=True)
class Binding:
    """A function's body under one choice of its arguments' types."""

    faults: list[Fault]
    results: Types
    callers: dict[Node, None] = field(default_factory=dict)


class TypeWalk:
    def __init__(self, analysis: Analysis) -> None:
        self.analysis, self.wiring = analysis, analysis.wiring
        self.types: dict[Value | None, str | None] = {}
        self.faults: list[Fault] = []
        self.bindings: dict[Function, dict[Types, Binding]] = {}
        self._sound: dict[_Key, Types] = {}  # Most nodes repeat a few healthy cases that the operands decide.
        self._active: set[Function] = set()
        self._depth = 0
        self._scope(self.wiring.main, ())

    def wanted(self, value: Value | None) -> str | None:
        return None if value is None else demands(self.analysis).get(value)

    @cached_property
    def halves(self) -> frozenset[str]:
        """The half-precision types that the model computes in somewhere."""
        return frozenset(HALVES) & {fact.dtype for fact in self.analysis.facts.values() if fact.dtype}

    def _scope(self, scope: Scope, inputs: Sequence[str | None]) -> Types:
        types, fact = self.types, self.analysis.fact
        for value in scope.values:
            if value.producer is not None:
                break
            if value.origin == "input" and value.position < len(inputs):
                types[value] = inputs[value.position] or type_of(fact(value))
            else:
                types[value] = type_of(fact(value))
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
            for child in self.wiring.children.get(node, ()):
                self._scope(child, ())
            return self._completed(node, ())
        judged = verdict(defined, given, len(node.outputs))
        results = self._subgraphs(node, given) if node in self.wiring.children else judged.results
        if judged.faulty:
            return self._mended(node, defined, judged, given, results)
        if None in results or node in self.wiring.children:
            results = self._completed(node, results)
            if node.op in _TYPE_FROM_ATTRIBUTE and (half := self._half_meant(node, judged, results)):
                return (half,)
            if mends := list(mend_results(node, defined, judged, results)):
                self.faults += mends
                return results
        if has_kernel(defined, opset, given, results):
            if results is judged.results:
                self._sound[key] = results
        else:
            absent = tuple(position for position, name in enumerate(node.inputs) if not name)
            plain = tuple(replace(one, proto=None) for one in node.attributes if not one.graphs)
            call = Call(defined, opset, given, results, absent, plain)
            if node not in self.wiring.children and (mend := mend_kernel(node, call, _runs_whole)):
                self.faults.append(mend)
        return results

    def _completed(self, node: Node, results: Sequence[str | None]) -> Types:
        """What is not known yet is taken from inference."""
        return tuple(
            (results[position] if position < len(results) else None) or type_of(self.analysis.fact(value))
            for position, value in enumerate(self.wiring.writes[node])
        )

    def _operand(self, value: Value | None) -> Operand:
        assert value is not None
        return Operand(value, self.types.get(value) or "", self.analysis.fact(value))

    def _mended(self, node: Node, defined: Signature, judged: Verdict, given: Types, known: Types) -> Types:
        reads, writes = self.wiring.reads[node], self.wiring.writes[node]
        results = list(self._completed(node, known))
        for group in judged.faulty:
            if node.op == "Loop" and group.inputs == (1,) and given[1] in NUMERIC and self._loop_body(node):
                continue

            def wanted(group: Group = group) -> str | None:
                return self.wanted(writes[group.outputs[0]])

            operands = [self._operand(reads[position]) for position in group.inputs]
            mend = mend_operands(node, defined, group, operands, wanted)
            self.faults.append(mend)
            for position in group.outputs:
                results[position] = mend.result
        return tuple(results)

    def _half_meant(self, node: Node, judged: Verdict, results: Types) -> str | None:
        """A conversion to half precision that redeclared this node's result but left its attribute alone."""
        value = self.wiring.writes[node][0] if results == ("float32",) else None
        declared = value and value.scope.declared.get(value.name)
        half = declared.type.dtype if declared else None
        if value is None or half not in HALVES or half not in self.halves or self.wanted(value) != half:
            return None
        if node.op == "Constant" and not Operand(value, "float32", self.analysis.fact(value)).survives(half):
            return None
        self.faults.append(Mend("half", node, judged.groups[-1], ("float32",), result=half, dtype_attribute=half))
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
            known[given], self.faults = Binding(self.faults, results), outer
        known[given].callers[node] = None
        return known[given].results

    def _subgraphs(self, node: Node, given: Types) -> Types:
        children = self.wiring.children[node]
        if node.op == "If" and not node.domain and len(children) == 2:
            return self._branches(node, children)
        if body := self._loop_body(node):
            return self._loop(node, body, given)
        scanned = node.attr("num_scan_inputs")
        if node.op == "Scan" and not node.domain and len(children) == 1 and isinstance(scanned, int):
            # Opset 8 has the sequences' lengths first.
            skipped = len(given) - len(children[0].inputs)
            if skipped in (0, 1):
                results = self._scope(children[0], given[skipped:])
                return self._carried(node, children[0], given, results, skipped, 0, len(given) - skipped - scanned)
        for child in children:
            self._scope(child, ())
        return ()

    def _branches(self, node: Node, branches: list[Scope]) -> Types:
        results: list[str | None] = []
        for position, pair in enumerate(zip(*(self._scope(branch, ()) for branch in branches), strict=False)):
            if None in pair or _unwrapped(pair[0]) == _unwrapped(pair[1]):
                results.append(pair[0] if pair[0] == pair[1] else None)
                continue
            operands = [self._operand(branch.results[position]) for branch in branches]
            writes = self.wiring.writes[node]
            choice = meet("If", operands, self.wanted(writes[position]) if position < len(writes) else None, False)
            places = tuple((branch, position, one.dtype) for branch, one in zip(branches, operands, strict=True))
            results.append(choice[1] if choice else None)
            self.faults.append(Disagreement(node, places, results[-1]))
        return tuple(results)

    def _loop_body(self, node: Node) -> Scope | None:
        children = self.wiring.children.get(node, ())
        if (node.domain, node.op) != ("", "Loop") or len(children) != 1:
            return None
        body = children[0]
        fed = sum(value.tensor is None for value in body.inputs)  # Before IR version 4, weights are inputs too.
        return body if len(node.inputs) in (fed, len(body.inputs)) and len(node.inputs) >= 2 and body.results else None

    def _loop(self, node: Node, body: Scope, given: Types) -> Types:
        counter, condition = (port.type.dtype for port in body.graph.inputs[:2])
        if counter is not None and counter != "int64" and counter in NUMERIC:
            self.faults.append(LoopCounter(node, body, counter))
        inner = condition or given[1] or "bool"
        read_as_number = inner != "bool" and self._is_read_as_number(body.inputs[1], body)
        results = self._scope(body, (counter or "int64", inner if read_as_number else "bool", *given[2:]))
        found = {given[1], inner, results[0], body.graph.outputs[0].type.dtype} - {None}
        if found != {"bool"} and NUMERIC.issuperset(found):
            self.faults.append(LoopCondition(node, body, given[1], inner, results[0], read_as_number))
        return self._carried(node, body, given, results, 2, 1, len(given) - 2)

    def _is_read_as_number(self, condition: Value, body: Scope) -> bool:
        pending, seen = [condition], {condition}
        while pending:
            value = pending.pop()
            if value.returned and (value is not body.results[0] or value in body.results[1:]):
                return True
            for reader in value.consumers:
                reads, writes = self.wiring.reads[reader], self.wiring.writes[reader]
                if reader.op == "Identity" and self.wiring.scope_of[reader] is body:
                    pending += [copy for copy in writes if copy is not None and copy not in seen]
                    seen.update(pending)
                elif value in (
                    reads[:1] + reads[2:] if reader.op == "Loop" else reads[_TAKES_BOOL.get(reader.op, 0) :]
                ):
                    return True
        return False

    def _carried(
        self, node: Node, body: Scope, given: Types, results: Types, first_in: int, first_out: int, count: int
    ) -> Types:
        """A carried value comes out in the type that it went in, unless that would truncate it."""
        outputs, writes = list(results[first_out:]), self.wiring.writes[node]
        for index in range(min(count, len(outputs), len(writes), len(given) - first_in)):
            start, end = given[first_in + index], outputs[index]
            if start is None or end is None or start == end or not NUMERIC.issuperset((start, end)):
                outputs[index] = start if start == end or end is None else None
                continue
            target: str | None = start
            if holds(end, start) and self.wanted(writes[index]) == end:
                target = end
            elif start not in FLOATS and not holds(start, end):
                target = end if end in FLOATS or holds(end, start) else None
            places = ((None, first_in + index, start), (body, first_out + index, end))
            self.faults.append(Disagreement(node, places, target))
            outputs[index] = target
        return tuple(outputs)

    def settled_faults(self) -> list[Fault]:
        """Those of the main graph, and of each function in which every call meets the same ones."""
        found = list(self.faults)
        for function, bindings in self.bindings.items():
            if bindings and not self.differs_by_call(function):
                found += next(iter(bindings.values())).faults
        return found

    def differs_by_call(self, function: Function) -> bool:
        first, *others = self.bindings[function].values()
        return any(other.faults != first.faults for other in others)

    def is_settled(self, scope: Scope) -> bool:
        """Whether `types` holds for every run of the scope."""
        return scope.function is None or len(self.bindings.get(scope.function, ())) == 1


@per_analysis
def type_walk(analysis: Analysis) -> TypeWalk:
    return TypeWalk(analysis)


def _unwrapped(name: str) -> str:
    """A branch may give as it is what the other gives as optional."""
    return name.removeprefix("optional<").rstrip(">")


def _runs_whole(expansion: Document) -> bool:
    faults = TypeWalk(infer.analyze(expansion)).settled_faults()
    return not any(isinstance(fault, Mend) and fault.node.op != "Constant" for fault in faults)
