"""What differs between two graphs: a row for each value, and one for each node that is not the same."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Literal, NamedTuple, TypeAlias, get_args

from graphkit.diff.contents import constant_tensor
from graphkit.diff.matching import Matching
from graphkit.diff.node_changes import describe_attributes, describe_changes, operator_name
from graphkit.frames import from_columns
from graphkit.infer.analysis import Analysis
from graphkit.ir import UNKNOWN, Expr, Fact, Node, Value
from graphkit.ir.collector import collector_paused
from graphkit.ir.dims import substitute
from graphkit.messages import counted

if TYPE_CHECKING:
    import pandas as pd

NodeStatus: TypeAlias = Literal["added", "removed", "changed"]
ValueStatus: TypeAlias = Literal["changed", "added", "removed", "renamed", "unchanged"]


class ValueRow(NamedTuple):
    name: str
    status: ValueStatus
    before: Value | None
    after: Value | None


@dataclass(frozen=True, slots=True)
class ValueRows(Sequence[ValueRow]):
    """Kept as columns: nearly all rows of a large graph are unchanged, and few are ever looked at."""

    statuses: list[ValueStatus]
    olds: list[Value | None]
    news: list[Value | None]

    def __len__(self) -> int:
        return len(self.statuses)

    def __getitem__(self, index: int) -> ValueRow:  # type: ignore[override]
        old, new = self.olds[index], self.news[index]
        named = new or old
        assert named is not None
        return ValueRow(named.name, self.statuses[index], old, new)


class NodeRow(NamedTuple):
    status: NodeStatus
    before: Node | None
    after: Node | None
    changes: tuple[str, ...] = ()


class Comparison:
    """Each part is worked out when it is first asked for."""

    def __init__(self, before: Analysis, after: Analysis) -> None:
        self.before, self.after = before, after

    @cached_property
    @collector_paused()
    def matching(self) -> Matching:
        return Matching(self.before, self.after)

    @cached_property
    def pairs(self) -> dict[int, int]:
        """Each matched node's uid before, to its uid after."""
        return {old.uid: new.uid for old, new in self.matching.nodes.items()}

    @cached_property
    def status_before(self) -> dict[int, NodeStatus]:
        return {row.before.uid: row.status for row in self.node_rows if row.before}

    @cached_property
    def status_after(self) -> dict[int, NodeStatus]:
        return {row.after.uid: row.status for row in self.node_rows if row.after}

    @cached_property
    def node_rows(self) -> list[NodeRow]:
        """Changed nodes, then added, then removed; each in graph order."""
        matching = self.matching
        reweighted = {node for value in self._changed_weights for node in value.consumers}
        changed, removed = [], []
        for old in self.before.wiring.nodes():
            new = matching.nodes.get(old)
            if new is None:
                removed.append(NodeRow("removed", old, None))
            elif (old is not new or old in reweighted) and (changes := tuple(describe_changes(matching, old, new))):
                changed.append(NodeRow("changed", old, new, changes))
        added = [NodeRow("added", None, new) for new in self.after.wiring.nodes() if new not in matching.old_nodes]
        return changed + added + removed

    @cached_property
    def _changed_weights(self) -> set[Value]:
        values, same = self.matching.values, self.matching.contents.same_tensor
        return {
            old
            for old, new in values.items()
            if old.producer is not new.producer or old.tensor is not new.tensor
            if (first := constant_tensor(old)) and (second := constant_tensor(new)) and not same(first, second)
        }

    @cached_property
    @collector_paused()
    def value_rows(self) -> ValueRows:
        """The rows of `table()`, in its order."""
        matched, partners = self.matching.values, self.matching.old_values
        groups: dict[ValueStatus, list[Value]] = {status: [] for status in get_args(ValueStatus)}
        olds, news, reweighted = self.before.facts, self.after.facts, self._changed_weights
        for new in self.after.wiring.values():
            old = partners.get(new)
            status: ValueStatus = "unchanged"
            if old is None:
                status = "added"
            elif olds.get(old) is not news.get(new) or old.name != new.name or old in reweighted:
                status = self._status(old, new)
            groups[status].append(new)
        groups["removed"] = [old for old in self.before.wiring.values() if old not in matched]
        rows = ValueRows([], [], [])
        for status, values in groups.items():
            rows.statuses.extend([status] * len(values))
            rows.olds.extend(values if status == "removed" else map(partners.get, values))
            rows.news.extend([None] * len(values) if status == "removed" else values)
        return rows

    def _status(self, old: Value, new: Value) -> ValueStatus:
        first, second = self.before.fact(old), self.after.fact(new)
        if first is not second and first.shape != second.shape and first.shape and self._renamed_sizes:
            first = replace(first, shape=tuple(size and substitute(size, self._renamed_sizes) for size in first.shape))
        if (first is not second and _type_of(first) != _type_of(second)) or old in self._changed_weights:
            return "changed"
        return "unchanged" if old.name == new.name else "renamed"

    @cached_property
    def _renamed_sizes(self) -> dict[str, Expr]:
        """Inference names a size after the value that it first appears in, so it follows when that value is renamed."""
        olds, news = _made_up_sizes(self.before), _made_up_sizes(self.after)
        renamed: dict[str, Expr] = {}
        for old, new in self.matching.values.items() if olds != news else ():
            for first, second in zip(self.before.fact(old).shape or (), self.after.fact(new).shape or (), strict=False):
                if isinstance(second, Expr) and str(first) in olds and str(second) in news:
                    renamed.setdefault(str(first), second)
        return renamed

    def table(self) -> "pd.DataFrame":
        """Each value's dtype and shape before and after, changed rows first. `name` is the later one."""
        rows = self.value_rows
        olds, news = (
            [facts.get(value, UNKNOWN) if value else UNKNOWN for value in values]
            for facts, values in ((self.before.facts, rows.olds), (self.after.facts, rows.news))
        )
        return from_columns(
            {
                "name": [value.name for old, new in zip(rows.olds, rows.news, strict=True) if (value := new or old)],
                "status": rows.statuses,
                "dtype_before": [fact.dtype for fact in olds],
                "dtype_after": [fact.dtype for fact in news],
                "shape_before": [fact.tensor_shape if fact.container else fact.shape for fact in olds],
                "shape_after": [fact.tensor_shape if fact.container else fact.shape for fact in news],
            }
        )

    def nodes(self) -> "pd.DataFrame":
        """Each added, removed or changed node, with the attributes, inputs and weights that changed."""
        rows = self.node_rows
        placed = [(row.after, self.after) if row.after else (row.before, self.before) for row in rows]
        shown = [(node, analysis.wiring.scope_of[node].path) for node, analysis in placed if node]
        return from_columns(
            {
                "name": [node.handle for node, _ in shown],
                "status": [row.status for row in rows],
                "op": [operator_name(node) for node, _ in shown],
                "graph": [path for _, path in shown],
                "changes": ["; ".join(row.changes) for row in rows],
            }
        )

    def renamed(self) -> dict[str, str]:
        """The matched values whose names differ: the earlier name to the later."""
        return {old.name: new.name for old, new in self.matching.values.items() if old.name != new.name}

    def model_changes(self) -> list[str]:
        """What differs outside the nodes: versions, ports, functions' defaults, declarations and order."""
        return [*self._version_changes(), *self._port_changes(), *self._default_changes(), *self._tidying()]

    def _version_changes(self) -> Iterator[str]:
        old, new = self.before.document, self.after.document
        if old.is_onnx and new.is_onnx:
            if old.ir_version != new.ir_version:
                yield f"IR version: {old.ir_version} → {new.ir_version}"
            for domain in {**old.opsets, **new.opsets}:
                first, second = old.opsets.get(domain, "none"), new.opsets.get(domain, "none")
                if first != second:
                    yield f"opset {domain or 'ai.onnx'}: {first} → {second}"

    def _port_changes(self) -> Iterator[str]:
        old, new = self.before.document, self.after.document
        before, after = self.before.wiring.main, self.after.wiring.main
        for kind, olds, news, old_ports, new_ports in (
            ("input", before.inputs, after.inputs, old.graph.inputs, new.graph.inputs),
            ("output", before.results, after.results, old.graph.outputs, new.graph.outputs),
        ):
            unmatched = dict(zip(news, new_ports, strict=True))
            for value, port in dict(zip(olds, old_ports, strict=True)).items():
                partner = unmatched.pop(self.matching.values.get(value, value), None)
                if partner is None:
                    yield f"{kind} {port.name!r} removed"
                elif _type_of(port.type) != _type_of(partner.type):
                    yield f"{kind} {partner.name!r} declared: {port.type} → {partner.type}"
            yield from (f"{kind} {port.name!r} added" for port in unmatched.values())

    def _default_changes(self) -> Iterator[str]:
        for old, new in self.matching.functions.items():
            for change in describe_attributes(self.matching, old.attributes, new.attributes):
                yield f"function {old.name!r}, default of {change}"

    def _tidying(self) -> Iterator[str]:
        """Only within one model's history: two exports differ in these as a matter of course."""
        if not self.matching.one_is_an_edit:
            return
        unsorted, declared = [], []
        for analysis in (self.before, self.after):
            scopes = analysis.wiring.scopes
            unsorted.append(any(tuple(scope.order) != scope.graph.nodes for scope in scopes))
            declared.append({(scope.path, info.name): info.type for scope in scopes for info in scope.graph.value_info})
        if unsorted[0] != unsorted[1]:
            yield "nodes sorted" if unsorted[0] else "nodes no longer sorted"
        values = {(value.scope.path, value.name) for value in self.after.wiring.values()} if declared[0] else set()
        if count := sum(key in values and declared[1].get(key) != fact for key, fact in declared[0].items()):
            yield f"{counted(count, 'declaration')} changed or dropped"

    def summary(self) -> str:
        """Such as "nodes: 1 changed, 2 added; values: 2 added"."""
        parts = []
        for kind, statuses in (("nodes", [row.status for row in self.node_rows]), ("values", self.value_rows.statuses)):
            counts = Counter(status for status in statuses if status != "unchanged")
            if counts:
                parts.append(f"{kind}: {', '.join(f'{count:,} {status}' for status, count in counts.items())}")
        changes = self.model_changes()
        parts += changes if len(changes) <= 3 else [*changes[:2], f"{len(changes) - 2:,} more changes to the model"]
        return "; ".join(parts) or "no differences"

    def __repr__(self) -> str:
        return f"Comparison({self.summary()})"


def compare(before: Analysis, after: Analysis) -> Comparison:
    return Comparison(before, after)


def _made_up_sizes(analysis: Analysis) -> set[str]:
    declared = {str(size) for port in analysis.document.graph.inputs for size in port.type.shape or ()}
    return analysis.origins.keys() - declared


def _type_of(fact: Fact) -> tuple[object, ...]:
    return fact.dtype, fact.shape, fact.container
