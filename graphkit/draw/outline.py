"""The hierarchy of groups that a diagram folds by. A group is partitioned only when someone looks inside it."""

import re
from collections.abc import Hashable, Iterator, Mapping
from functools import cached_property
from typing import Any

from graphkit.draw.flow import Flow
from graphkit.draw.metric import Amount, Metric, combined
from graphkit.draw.metrics.costs import PARAMETERS
from graphkit.draw.partition import MAX_FLAT, Partition, plan_of
from graphkit.draw.scopes import group_by_scope
from graphkit.draw.text import clip
from graphkit.draw.titles import glue_title, title_of
from graphkit.draw.units import Group, GroupKind, Unit, hashed_id, leaves_of, node_id, unit_id
from graphkit.infer.analysis import Analysis
from graphkit.ir import Node, Scope, Value
from graphkit.ir.collector import collector_paused
from graphkit.ir.module_names import enclosing_paths, paths_named, short_class
from graphkit.ir.ordering import grouped
from graphkit.ir.placement import module_classes, module_paths
from graphkit.messages import counted

_MAX_PLAIN = 24
_MAX_PORTS = 8
_CLASS_LENGTH = 28
_MIN_PORT_FAMILY = 4


class Outline:
    """With `previous`, the outline of the same model before an edit, groups keep their members and their ids."""

    @collector_paused()
    def __init__(self, analysis: Analysis, previous: "Outline | None" = None) -> None:
        self.analysis = analysis
        self.flow = Flow(analysis)
        self.groups: dict[str, Group] = {}
        self.boxed: dict[Node, Group] = {}
        self._children: dict[str, list[Unit]] = {}
        self._earlier = {key: plan_of(key, units) for key, units in previous._children.items()} if previous else {}
        self._measured: dict[Metric, Mapping[Node, Any]] = {}
        self._totals: dict[tuple[Metric, Unit], Amount] = {}
        wiring = analysis.wiring
        # Where all is in sight, a frame around two nodes hides less than it costs.
        self._is_small = len(wiring.reads) - len(self.flow.absorbed) <= MAX_FLAT
        self.openings: dict[Hashable, dict[str, int]] = {}
        self.earlier_openings: dict[Hashable, dict[str, int]] = (
            (previous.earlier_openings | previous.openings) if previous else {}
        )
        self.root = self._graph(wiring.main, "graph", self.class_of("") or analysis.document.name or "model")
        functions: list[Unit] = [
            self._graph(scope, "function", scope.function.name)
            for scope in wiring.scopes
            if scope.function and scope.parent is None
        ]
        if functions:
            self.root.units.append(self._add(Group("gfunctions", "list", "local functions", functions)))

    @cached_property
    def is_blocks(self) -> bool:
        """Whether its pictures are block diagrams, rather than a plain graph of a few nodes."""
        return len(self.root.leaves) > _MAX_PLAIN

    def _add(self, group: Group) -> Group:
        self.groups[group.id] = group
        return group

    def _graph(self, scope: Scope, kind: GroupKind, title: str) -> Group:
        flow = self.flow
        group = self._add(Group(hashed_id("g", scope.path), kind, title or kind, path=scope.path))
        nodes = [node for node in scope.order if node not in flow.absorbed] if flow.absorbed else scope.order
        for node in nodes:
            if node in flow.exits:
                bodies = flow.wiring.children[node]
                units: list[Unit] = [node, *(self._graph(body, "graph", body.attribute) for body in bodies)]
                control = Group(hashed_id("gc", bodies[0].path), "control", node.op or "?", path=node.handle)
                control.units = [*units, flow.exits[node]]
                self.boxed[node] = self._add(control)
        units, scopes = group_by_scope(nodes, self.boxed, self.analysis, group, 3 if self._is_small else 2)
        self.groups.update((made.id, made) for made in scopes)
        sources = [value for value in scope.values if value.producer is None and value in flow.origin]
        group.units = [
            *self._ports(group, "input", [value for value in sources if value.origin != "undefined"]),
            *self._ports(group, "undefined value", [value for value in sources if value.origin == "undefined"]),
            *units,
            *self._ports(group, "output", list(flow.outputs[scope])),
        ]
        return group

    def _ports(self, owner: Group, noun: str, ports: list[Unit]) -> list[Unit]:
        """Numbered ports such as past.0.key fold by the start of their names, and too many others fold together."""

        def folded(title: str, members: list[Unit], key: object) -> Group:
            return self._add(Group(hashed_id("g", owner.id, noun, key), "list", title, members))

        if self._is_small and len(ports) <= _MAX_PORTS:
            return ports
        shown: list[Unit] = []
        for stem, family in grouped(ports, lambda port: re.sub(r"(?s)\d.*", "*", title_of(port))).items():
            is_family = len(family) >= _MIN_PORT_FAMILY and stem != "*"
            shown += [folded(stem, family, stem)] if is_family else family
        return shown if len(shown) <= _MAX_PORTS else [folded(counted(len(ports), noun), shown, 0)]

    def children(self, group: Group) -> list[Unit]:
        """What unfolding the group shows: never more than a few dozen units."""
        if group.id not in self._children:
            partition = Partition(group, self.flow, lambda unit: self.total(PARAMETERS, unit).least)
            small = len(self.root.leaves) <= MAX_FLAT
            self._children[group.id] = group.units if small else partition.children(self._earlier.get(group.id))
            for made in partition.made:
                if made.units:
                    self.groups[made.id] = made
                    made.title = glue_title(made, self.flow) if made.kind == "glue" else ""
        return self._children[group.id]

    def class_of(self, path: str) -> str:
        """A module's class without its package; empty where the file does not say."""
        return clip(short_class(module_classes(self.flow.wiring).get(path, "")), _CLASS_LENGTH)

    @cached_property
    def nodes(self) -> dict[int, Node]:
        return {node.uid: node for node in self.flow.wiring.reads}

    @cached_property
    def _ends(self) -> dict[str, Unit]:
        flow = self.flow
        ends: list[Unit] = [value for value in flow.wiring.values() if value.producer is None]
        ends += [port for ports in (*flow.outputs.values(), flow.exits.values()) for port in ports]
        return {unit_id(unit): unit for unit in ends}

    @cached_property
    def values_named(self) -> dict[str, Value]:
        """The first value of each name, the main graph's before a nested one's."""
        return {value.name: value for value in reversed(list(self.flow.wiring.values()))}

    def resolve(self, item: str | None) -> Unit | None:
        """The thing that an id names, or None if this model has no such thing."""
        if not item:
            return None
        if item[0] == "g":
            if item not in self.groups and isinstance(maker := self.resolve(item.rpartition("-")[0]), Group):
                self.children(maker)
            return self.groups.get(item)
        if item[0] not in "nv":
            return self._ends.get(item)
        uid, _, position = item[1:].partition(".")
        node = self.nodes.get(int(uid)) if uid.isdecimal() else None
        if node is None or item[0] == "n":
            return node
        written = self.flow.wiring.writes[node]
        return written[int(position)] if position.isdecimal() and int(position) < len(written) else None

    def find(self, name: str) -> str | None:
        """The id of the node, else the value, else the first scope, that has this name."""
        return next(iter(self.find_all(name)), None)

    def find_all(self, name: str) -> list[str]:
        """One node or value, or else every module that the name may mean, and every call of it."""
        for node in self.flow.wiring.nodes():
            if node.name and node.name == name:
                return [node_id(node)]
        if item := self.find_value(name):
            return [item]
        named = [group for group in self.groups.values() if not group.maker]
        exact = [group.id for group in named if name.strip("/") in (group.path, group.module or group.path)]
        if found := exact or [group.id for group in named if group.title == name]:
            return found
        paths = module_paths(self.flow.wiring)
        return list(dict.fromkeys(self._modules(paths_named(name, filter(None, paths.values())))))

    def _modules(self, wanted: list[str]) -> Iterator[str]:
        """A module without a group of its own is the outermost group within it, or else its first node."""
        within: dict[str, str] = {}
        scopes = [(group.module, group.id) for group in self.groups.values() if group.kind == "scope"]
        nodes = [(path, node_id(node)) for node, path in module_paths(self.flow.wiring).items() if path]
        for path, item in [*scopes, *nodes] if wanted else ():
            for outer in enclosing_paths(path):
                within.setdefault(outer, item)
        return (within[path] for path in wanted)

    def find_value(self, name: str) -> str | None:
        """The id of the node that writes the value of this name, or else of the value itself."""
        return unit_id(value.producer or value) if (value := self.values_named.get(name)) else None

    def ancestors(self, item: str | None) -> list[Group]:
        """The groups around an item, from the whole model inwards."""
        unit = self.resolve(item)
        if unit is None or unit is self.root:
            return []
        leaf = next(iter(unit.leaves), None) if isinstance(unit, Group) else self.flow.home(unit)
        path = [self.root]
        while leaf is not None:
            holders = (child for child in self.children(path[-1]) if isinstance(child, Group) and leaf in child.leaves)
            holder = next(holders, unit)
            if holder is unit or not isinstance(holder, Group):
                break
            path.append(holder)
        return path

    def nodes_in(self, unit: Unit) -> list[Node]:
        """With the constants that sit inside them."""
        leaves, held = leaves_of(unit), self._constants_held
        nodes = [leaf for leaf in leaves if isinstance(leaf, Node)]
        return nodes + [constant for leaf in leaves if leaf in held for constant in held[leaf]] if held else nodes

    @cached_property
    def _constants_held(self) -> dict[Unit, list[Node]]:
        held: dict[Unit, list[Node]] = {}
        for constant, consumer in self.flow.absorbed.items():
            held.setdefault(consumer, []).append(constant)
        return held

    def measured(self, metric: Metric) -> Mapping[Node, Any]:
        if metric not in self._measured:
            self._measured[metric] = metric.measure(self.analysis)
        return self._measured[metric]

    def total(self, metric: Metric, unit: Unit) -> Amount:
        if (metric, unit) not in self._totals:
            values, nodes = self.measured(metric), self.nodes_in(unit)
            self._totals[metric, unit] = combined(metric, [values[node] for node in nodes if node in values])
        return self._totals[metric, unit]
