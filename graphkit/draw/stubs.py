"""Choosing the edges that become stubs. Graphviz's time follows the ranks that edges cross, more than the nodes."""

from collections import Counter

from graphkit.draw.flow import Flow
from graphkit.draw.picture import Box, Edge, Picture
from graphkit.draw.units import Group, Unit
from graphkit.ir.ordering import sort_with_cycles

_MAX_SPAN = 24
_MAX_SHARED_SPAN = 4  # For a box with many consumers, such as an attention mask.
_MANY_CONSUMERS = 5
_MAX_TOTAL_SPAN = 900
_TANGLING_SPAN = 20
_MAX_EDGES = 420
_MAX_FAN_IN = 24


def set_minor_edges_aside(picture: Picture, flow: Flow) -> None:
    """Moves to `picture.far` the edges of folded groups that would only clutter. Every box keeps a way in and out."""
    joined = {(edge.source, edge.target) for edge in picture.edges}
    firsts = _first_turns(picture)
    ways_in = Counter(edge.target for edge in picture.edges)
    ways_out = Counter(edge.source for edge in picture.edges)

    def is_minor(edge: Edge) -> bool:
        if not edge.values or not any(map(_hides_layers, (edge.source.unit, edge.target.unit))):
            return False
        # What each turn of a repeat reads or gives is drawn for one of them.
        first = firsts.get(edge.target, ())
        if edge.source not in first and any((edge.source, box) in joined for box in first):
            return True
        if any(edge.source in turn and (run, edge.target) in joined for run, turn in firsts.items()):
            return True
        return all(flow.is_read_for_sizes(value, edge.target.unit) for value in edge.values)

    _measure_spans(picture)
    for edge in sorted(filter(is_minor, picture.edges), key=lambda edge: -edge.span):
        if ways_in[edge.target] > 1 and ways_out[edge.source] > 1:
            ways_in[edge.target] -= 1
            ways_out[edge.source] -= 1
            picture.far.append(edge)
    aside = set(picture.far)
    picture.edges = [edge for edge in picture.edges if edge not in aside]


def _hides_layers(unit: Unit) -> bool:
    return isinstance(unit, Group) and unit.kind not in ("shapes", "list")


def _first_turns(picture: Picture) -> dict[Box, set[Box]]:
    """For each box that holds all turns of a repeat but the first, the boxes of the first."""
    return {
        run: {box for box in picture.boxes if box is not run and run.frame in box.frames()}
        for run in picture.boxes
        if isinstance(run.unit, Group) and run.unit.kind == "run" and run.frame and run.frame.group.kind == "repeat"
    }


def set_far_edges_aside(picture: Picture) -> None:
    """Moves edges to `picture.far`, longest first, and notes their values on the boxes at both ends."""
    _measure_spans(picture)
    spans: dict[Box, list[int]] = {}
    for edge in picture.edges:
        spans.setdefault(edge.source, []).append(edge.span)
    shared = {box for box, own in spans.items() if len(own) >= _MANY_CONSUMERS and sum(own) > _TANGLING_SPAN}
    fan_in: Counter[Box] = Counter()
    drawn: set[Edge] = set()
    total = 0
    for edge in sorted(picture.edges, key=lambda edge: (bool(edge.values), edge.span)):
        limit = _MAX_SHARED_SPAN if edge.source in shared else _MAX_SPAN
        fits = len(drawn) < _MAX_EDGES and total + edge.span <= _MAX_TOTAL_SPAN
        if fits and (not edge.values or (edge.span <= limit and fan_in[edge.target] < _MAX_FAN_IN)):
            drawn.add(edge)
            total += edge.span
            fan_in[edge.target] += 1
    far = [edge for edge in picture.edges if edge not in drawn and edge.values]
    picture.far += far
    picture.edges = [edge for edge in picture.edges if edge in drawn]
    for edge in far:
        edge.target.far_inputs.update(edge.values)
        for value in edge.values:
            edge.source.far_outputs.setdefault(value, []).append(edge.target.id)


def _measure_spans(picture: Picture) -> None:
    """Ranks as Graphviz roughly will: as early as possible, then side branches moved down to their consumers."""
    sources: dict[Box, list[Box]] = {box: [] for box in picture.boxes}
    targets: dict[Box, list[Box]] = {box: [] for box in picture.boxes}
    for edge in picture.edges:
        sources[edge.target].append(edge.source)
        targets[edge.source].append(edge.target)
    order, _ = sort_with_cycles(picture.boxes, sources.__getitem__)
    rank: dict[Box, int] = {}
    for box in order:
        rank[box] = max((rank[source] + 1 for source in sources[box] if source in rank), default=0)
    for box in reversed(order):
        if targets[box] and len(targets[box]) >= len(sources[box]):
            rank[box] = max(rank[box], min(rank[target] for target in targets[box]) - 1)
    for edge in picture.edges:
        edge.span = max(1, abs(rank[edge.target] - rank[edge.source]))
