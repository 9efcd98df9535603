"""Choosing the edges that become stubs. Layout time follows the ranks that edges cross, more than the nodes."""

from collections import Counter

from graphkit.draw.picture import Box, Edge, Picture
from graphkit.ir.ordering import sort_with_cycles

_MAX_SPAN = 24
_MAX_SHARED_SPAN = 4  # For a box with many consumers, such as an attention mask.
_MAX_BUNDLE_SPAN = 16  # In a block diagram, where its edges run as one.
_MANY_CONSUMERS = 5
_MAX_TOTAL_SPAN = 900
_TANGLING_SPAN = 20
_MAX_EDGES = 420
_MAX_FAN_IN = 24


def set_far_edges_aside(picture: Picture) -> None:
    """Moves edges to `picture.far`, longest first, and notes their values on the boxes at both ends."""
    measure_spans(picture)
    spans: dict[Box, list[int]] = {}
    for edge in picture.edges:
        spans.setdefault(edge.source, []).append(edge.span)
    shared = {box for box, own in spans.items() if len(own) >= _MANY_CONSUMERS and sum(own) > _TANGLING_SPAN}
    fan_in: Counter[Box] = Counter()
    drawn: set[Edge] = set()
    total = 0
    for edge in sorted(picture.edges, key=lambda edge: (bool(edge.values), edge.span)):
        limit = _MAX_SPAN if edge.source not in shared else _MAX_BUNDLE_SPAN if picture.is_blocks else _MAX_SHARED_SPAN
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


def measure_spans(picture: Picture) -> None:
    """Ranks roughly as the layout will: as early as possible, then side branches moved down to their consumers."""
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
