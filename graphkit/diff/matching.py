"""Which node and value of one graph is which of another: by identity, then by name, then by structure."""

import re
from collections import Counter
from collections.abc import Container, Iterable
from itertools import chain
from typing import TypeVar

from graphkit.convert import convert
from graphkit.diff.contents import Contents, constant_tensor
from graphkit.diff.structure import Link, StructureMatcher, Unmatched
from graphkit.errors import GraphkitError
from graphkit.infer.analysis import Analysis
from graphkit.ir import Node, Scope, Value
from graphkit.ir.ordering import grouped

T = TypeVar("T")

# Exporters number their values, so "12", "input.3" or "onnx::Add_7" may be anything in another export.
_COUNTED_NAME = re.compile(r"/?[A-Za-z_:.]*\d+(\.\d+|_output_\d+)?")
_KINSHIP = re.compile(r"^(QLinear|Fused|Dynamic(Quantize)?|Q(?=[A-Z])|Nhwc)|(Integer(ToFloat)?|NBits)$")


class Matching:
    """`nodes`, `values` and `functions` map those of `before` to their partners in `after`, one to one.

    `old_nodes` and `old_values` map back.
    """

    def __init__(self, before: Analysis, after: Analysis) -> None:
        self.before, self.after = before.wiring, after.wiring
        self.contents = Contents()
        self.nodes: dict[Node, Node] = {}
        self.values: dict[Value, Value] = {}
        self.old_nodes: dict[Node, Node] = {}
        self.old_values: dict[Value, Value] = {}
        self._pair_identities()
        self.one_is_an_edit = bool(self.nodes)
        self.is_lowering = self._pair_counterparts(before, after)
        named = {function.identifier: function for function in self.after.bodies}
        self.functions = {old: new for old in self.before.bodies if (new := named.pop(old.identifier, None))}
        self._match_scopes(self.before.main, self.after.main)
        for old, new in self.functions.items():
            self._match_scopes(self.before.bodies[old], self.after.bodies[new])

    def _pair_identities(self) -> None:
        before, after = self.before, self.after
        self.nodes = {node: node for node in before.reads if node in after.reads}
        self.old_nodes = dict(self.nodes)
        olds, news = (chain.from_iterable(map(side.writes.__getitem__, self.nodes)) for side in (before, after))
        self.values = {old: new for old, new in zip(olds, news, strict=True) if old and new}
        self.old_values = dict(zip(self.values.values(), self.values, strict=True))
        self._unshared = {scope: _lacking(scope.graph.nodes, self.nodes) for scope in (*before.scopes, *after.scopes)}
        edited = grouped(_lacking(after.reads, self.nodes), lambda node: node.uid)
        for node in _lacking(before.reads, self.nodes):
            if copies := edited.get(node.uid):
                self._pair_nodes(node, next((copy for copy in copies if copy.op == node.op), copies[0]))

    def _pair_counterparts(self, before: Analysis, after: Analysis) -> bool:
        """If one graph is the other's lowering, pairs their values as the lowering does."""
        if before.document.is_onnx == after.document.is_onnx:
            return False
        foreign, lowered = (after, before) if before.document.is_onnx else (before, after)
        try:
            converted = convert(foreign)
        except GraphkitError:
            return False
        expected = {(node.op, node.outputs) for graph in converted.document.graphs() for node in graph.nodes}
        if 2 * sum((node.op, node.outputs) in expected for node in lowered.wiring.nodes()) < len(expected):
            return False
        by_name = {value.name: value for value in lowered.wiring.values()}
        # An alias shares its counterpart with the value that it stands for, whose name that has.
        for value, name in sorted(converted.counterparts.items(), key=lambda item: item[0].name != item[1]):
            if partner := by_name.get(name):
                self._pair_values(*((value, partner) if foreign is before else (partner, value)))
        return True

    def _match_scopes(self, old: Scope, new: Scope) -> None:
        olds, news = _lacking(self._unshared[old], self.nodes), _lacking(self._unshared[new], self.old_nodes)
        trust_counted, trust_worded = self._trust_in_names(olds, news)

        def trusted(name: str) -> bool:
            return bool(name) and (trust_counted or (trust_worded and not _COUNTED_NAME.fullmatch(name)))

        self._pair_ports(old, new)
        named = _unique_names(_lacking(new.values, self.old_values))
        for name, value in _unique_names(_lacking(old.values, self.values)).items():
            if name in named and trusted(name):
                self._pair_values(value, named[name])
        for key in (lambda node: (node.name, node.op), lambda node: (next(iter(node.outputs), ""), node.op)):
            firsts, seconds = grouped(olds, key), grouped(news, key)
            for shared, (node, *others) in firsts.items():
                if not others and len(seconds.get(shared, ())) == 1 and trusted(key(node)[0]):
                    self._pair_nodes(node, seconds[shared][0])
        self._pair_the_rest(old, olds, news)
        for node in old.graph.nodes if self.before.children else ():
            if node in self.before.children and (partner := self.nodes.get(node)):
                self._match_children(self.before.children[node], self.after.children.get(partner, []))

    def _match_children(self, olds: list[Scope], news: list[Scope]) -> None:
        if sorted(scope.attribute for scope in olds) == sorted(scope.attribute for scope in news):
            olds, news = (sorted(scopes, key=lambda scope: scope.attribute) for scopes in (olds, news))
        for old, new in zip(olds, news, strict=False):
            self._match_scopes(old, new)

    def _trust_in_names(self, olds: list[Node], news: list[Node]) -> tuple[bool, bool]:
        """Whether counted names, and whether worded ones, mean the same on both sides: the shared ones vote."""
        if self.one_is_an_edit or self.is_lowering:
            return not self.is_lowering, True
        by_outputs = {node.outputs: node for node in news}
        shared = [(node, by_outputs[node.outputs]) for node in olds if node.outputs in by_outputs]
        worded = [(old, new) for old, new in shared if not _COUNTED_NAME.fullmatch(next(iter(old.outputs), ""))]
        alike = sum(_read_alike(old, new) for old, new in worded)
        signature = self.contents.signature
        twins = [(old, new) for old, new in shared if old.op == new.op and _read_alike(old, new)]
        enough = 0.9 * len(shared)
        trust_counted = len(twins) > enough and (
            sum(signature(old, self.before) == signature(new, self.after) for old, new in twins) > enough
        )
        return trust_counted, 2 * alike >= len(worded)

    def _pair_ports(self, old: Scope, new: Scope) -> None:
        """Callers name the main graph's ports, so names come first there; the rest go by position."""
        for olds, news in ((old.inputs, new.inputs), (old.results, new.results)):
            olds = [value for value in olds if value.scope is old and value.tensor is None]
            news = [value for value in news if value.scope is new and value.tensor is None]
            if old is self.before.main or self.one_is_an_edit:
                self._pair_ports_by_name(olds, news)
            olds, news = _lacking(olds, self.values), _lacking(news, self.old_values)
            for first, second in zip(olds, news, strict=False):
                if not self.one_is_an_edit or (len(olds) == len(news) and first.origin == second.origin == "input"):
                    self._pair_values(first, second)

    def _pair_ports_by_name(self, olds: list[Value], news: list[Value]) -> None:
        named = {value.name: value for value in news}
        for value in olds:
            counted = len(olds) == len(news) and _COUNTED_NAME.fullmatch(value.name)
            if value.name in named and (self.one_is_an_edit or not counted or value.origin == "input"):
                self._pair_values(value, named[value.name])

    def _pair_the_rest(self, scope: Scope, olds: list[Node], news: list[Node]) -> None:
        before = Unmatched(self.before, _lacking(olds, self.nodes), self.contents)
        after = Unmatched(self.after, _lacking(news, self.old_nodes), self.contents)
        if before.free and after.free and not self.is_lowering:
            known = self._edited_pairs(scope)
            for old, new in StructureMatcher(before, after).match(self._links(before), known).items():
                self._pair_nodes(old, new)
        self._pair_node_values(self._edited_pairs(scope))
        replaced = [pair for link in self._links(before) if (pair := self._replacement(before, after, *link))]
        self._pair_node_values(replaced)

    def _edited_pairs(self, scope: Scope) -> list[tuple[Node, Node]]:
        return [(node, self.nodes[node]) for node in self._unshared[scope] if node in self.nodes]

    def _links(self, side: Unmatched) -> list[Link]:
        """The paired values that touch a free node."""
        touched = (value for node in side.free for value in chain(self.before.writes[node], self.before.needs(node)))
        return [(value, self.values[value]) for value in dict.fromkeys(touched) if value and value in self.values]

    def _replacement(self, before: Unmatched, after: Unmatched, old: Value, new: Value) -> tuple[Node, Node] | None:
        """Pairs two different operators that stand in the same place, such as MatMul and MatMulInteger."""
        if not (before.producer(old) and after.producer(new)):
            return None
        (first,), (second,) = before.producer(old), after.producer(new)
        nearby = chain(
            ((first, node) for node in after.upstream(new)), ((node, second) for node in before.upstream(old))
        )
        pair = next((pair for pair in nearby if operator_family(pair[0].op) == operator_family(pair[1].op)), None)
        if pair is None:
            operands = set(self.after.reads[second]) - {None}
            fed_alike = any(value and self.values.get(value) in operands for value in self.before.reads[first])
            if not (fed_alike or self.is_lowering or self.one_is_an_edit or first.name == second.name != ""):
                return None
            pair = first, second
        self._pair_nodes(*pair)
        del before.free[pair[0]], after.free[pair[1]]
        return pair

    def _pair_node_values(self, pairs: list[tuple[Node, Node]]) -> None:
        for first, second in pairs:
            for old, new in zip(self.before.writes[first], self.after.writes[second], strict=False):
                if old and new:
                    self._pair_values(old, new)
        for first, second in pairs:
            for old, new in zip(self.before.reads[first], self.after.reads[second], strict=False):
                if old and new and old not in self.values and self._may_be_renamed(old, new):
                    self._pair_values(old, new)

    def _may_be_renamed(self, old: Value, new: Value) -> bool:
        """Of two operands in the same place. An edit that gives an operand another name mostly means another value."""
        first, second = constant_tensor(old), constant_tensor(new)
        if not self.one_is_an_edit:
            return (first is None) == (second is None)
        if first and second:
            return self.contents.same_tensor(first, second)
        return old.origin == new.origin == "undefined"

    def _pair_nodes(self, old: Node, new: Node) -> None:
        if old not in self.nodes and new not in self.old_nodes:
            self.nodes[old] = new
            self.old_nodes[new] = old

    def _pair_values(self, old: Value, new: Value) -> None:
        if old not in self.values and new not in self.old_values:
            self.values[old] = new
            self.old_values[new] = old


def _read_alike(old: Node, new: Node) -> bool:
    return old.inputs == new.inputs or not set(old.inputs).isdisjoint(new.inputs)


def _lacking(items: Iterable[T], known: Container[T]) -> list[T]:
    return [item for item in items if item not in known]


def _unique_names(values: list[Value]) -> dict[str, Value]:
    uses = Counter([value.name for value in values])
    return {value.name: value for value in values if uses[value.name] == 1}


def operator_family(op: str) -> str:
    """The operator without what quantisers and fusers add to its name."""
    return _KINSHIP.sub("", op).replace("Gemm", "MatMul").lower()
