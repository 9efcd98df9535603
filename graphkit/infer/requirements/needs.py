"""The demands that the shape rules noted, as comparisons of the inputs' sizes."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from graphkit.infer.analysis import Analysis
from graphkit.infer.call import if_empty, scalar_of, show
from graphkit.infer.demands import Branch, Case, Demand
from graphkit.infer.engine import Engine
from graphkit.infer.extents import Extent, extents
from graphkit.infer.requirements.comparisons import Comparison, is_too_large
from graphkit.ir import Dim, Expr, Node, Shape, Value
from graphkit.ir.dims import add, evaluated, lowest, sub
from graphkit.limits import MAX_SOLVED_DEMANDS

Reason = Literal["data", "unstated", "positions", "fault", "shapes", "assumed", "limit", "loosened", "foreign"]
_READS = "reads position {2} of an axis that has {0}"


class Need(NamedTuple):
    """One of `cases` has to hold. A bound may be stricter than its node, and an assumption is as in `Demand`."""

    kind: Literal["need", "bound", "assumption"]
    demand: Demand
    cases: tuple[Comparison, ...]
    when: tuple[Branch, ...]

    def sentence(self, sizes: dict[str, int]) -> str:
        """What the node does, with numbers for these names."""

        def text(shown: Dim | Shape) -> str:
            return show(map(text, shown)) if isinstance(shown, tuple) else str(evaluated(shown, sizes))

        node, (left, _, right) = self.demand.node, self.demand.cases[0]
        return f"{node.label} {self.demand.what.format(*map(text, (left, right, *self.demand.shown)))}"


class Needs(NamedTuple):
    """In the order in which the nodes run. `gaps` are the nodes whose demands could not be put that way."""

    needs: list[Need]
    gaps: dict[Node | None, Reason]


def input_names(analysis: Analysis) -> list[str]:
    sizes = (size for value in analysis.wiring.main.inputs for size in analysis.fact(value).shape or ())
    return list(dict.fromkeys(name for size in sizes if isinstance(size, Expr) for name in sorted(size.names)))


def gather(analysis: Analysis) -> Needs:
    if any(demand.kind == "shortcut" for demand in analysis.demands):
        analysis = Engine(analysis.wiring, analysis).exact().analysis(analysis.supposed)
    return _Gatherer(analysis).gather()


class _Gatherer:
    def __init__(self, analysis: Analysis) -> None:
        self._analysis, self._names = analysis, frozenset(input_names(analysis))
        self._gaps: dict[Node | None, Reason] = {c.node: "fault" for c in analysis.conflicts if c.severity == "error"}
        self._faulty = frozenset(self._gaps)
        self._seen: set[object] = set()
        self._guards: dict[Branch, Comparison | None] = {}

    def gather(self) -> Needs:
        needs: list[Need] = []
        for demand in self._analysis.demands:
            if demand.node in self._faulty:
                continue
            if demand.kind == "unknown":
                self._gaps.setdefault(demand.node, "unstated")
            elif demand.kind == "index":
                needs += self._index_needs(demand)
            else:
                needs += self._need(demand, "assumption" if demand.kind == "assumption" else "need")
            if len(self._seen) > MAX_SOLVED_DEMANDS:
                self._gaps[demand.node] = "limit"
                break
        self._note_unknown_shapes()
        return Needs(needs, self._gaps)

    def _note_unknown_shapes(self) -> None:
        for value, fact in self._analysis.facts.items():
            if (fact.shape is None or None in fact.shape) and value.consumers and not fact.container:
                self._gaps.setdefault(value.consumers[0], "shapes")
                return

    def _need(self, demand: Demand, kind: Literal["need", "bound", "assumption"]) -> Iterator[Need]:
        # An assumption is about what follows its own node, so none stands for another.
        if (key := (kind, demand.cases, demand.when)) in self._seen and kind != "assumption":
            return
        self._seen.add(key)
        cases = []
        for left, relation, right in demand.cases:
            if left is None or right is None:
                self._gaps.setdefault(demand.node, "shapes")
                return
            cases.append(Comparison(left, relation, right))
            if not cases[-1].names <= self._names or is_too_large(cases[-1]):
                self._gaps.setdefault(demand.node, "limit" if cases[-1].names <= self._names else "data")
                return
        when = []
        for branch in demand.when:
            if branch not in self._guards:
                self._guards[branch] = self._guard(branch)
            if guard := self._guards[branch]:
                cases.append(guard.negated())
            else:
                when.append(branch)
        yield Need(kind, demand, tuple(cases), tuple(when))

    def _guard(self, branch: Branch) -> Comparison | None:
        """Where a branch runs, if a comparison of the inputs' sizes decides that."""
        wiring, node, is_taken = self._analysis.wiring, branch.owner, branch.attribute == "then_branch"
        if node.op != "If" or wiring.scope_of[node].function:
            return None
        for _ in range(8):
            value = next(iter(wiring.reads[node]), None)
            if value is None or value.producer is None or (node := value.producer).domain:
                return None
            is_taken ^= node.op == "Not"
            if node.op not in ("Not", "Cast", "Identity", "Squeeze", "Unsqueeze", "Reshape"):
                break
        sides = list(map(scalar_of, self._analysis.inputs(node)))
        if len(sides) != 2 or not all(isinstance(side, int | Expr) for side in sides):
            return None
        left, right = sides[::-1] if node.op.startswith("Less") else sides
        if node.op == "Equal" or node.op.startswith(("Less", "Greater")):
            is_strict = node.op in ("Less", "Greater")
            found = Comparison(left, "==" if node.op == "Equal" else ">=", right + is_strict)
            is_stated = found.names <= self._names and not is_too_large(found)
            return (found if is_taken else found.negated()) if is_stated else None
        return None

    def _index_needs(self, demand: Demand) -> Iterator[Need]:
        for value, size, extent in _indexed_axes(self._analysis, demand):
            if extent is None:
                if extents(self._analysis).follows_sizes(value):
                    self._gaps.setdefault(demand.node, "positions")
                continue
            empty = if_empty((None,) if (shape := self._analysis.fact(value).shape) is None else shape)
            for index, least in ((extent.high, add(extent.high, 1)), (extent.low, sub(0, extent.low))):
                if (room := sub(size, least)) is None or lowest(room) < 0:
                    case: Case = size, ">=", least
                    stated = Demand("need", demand.node, _READS, (case, *empty), (index,), demand.when)
                    if isinstance(room, int) and not empty and extent.is_reached and not demand.when:
                        self._gaps[demand.node] = "fault"
                    else:
                        yield from self._need(stated, "need" if extent.is_reached else "bound")


def _indexed_axes(analysis: Analysis, demand: Demand) -> Iterator[tuple[Value, Dim, Extent | None]]:
    """The indices, with the size of each axis that they read and how far they reach along it."""
    sizes, reads = [size for _, _, size in demand.cases], analysis.wiring.reads[demand.node]
    position = demand.cases[0][0] if sizes else None
    value = reads[position] if isinstance(position, int) and position < len(reads) else None
    if value is not None and (value.constant is None or not all(isinstance(size, int) for size in sizes)):
        for size, extent in zip(sizes, extents(analysis).columns(value, len(sizes)), strict=True):
            yield value, size, extent
