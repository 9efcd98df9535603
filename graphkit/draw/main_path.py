"""Which edges make a picture's main path, and which of a folded group's would only clutter it."""

from collections import Counter

from graphkit.draw.flow import Flow
from graphkit.draw.picture import Box, Edge, Picture
from graphkit.draw.stubs import measure_spans
from graphkit.draw.units import Group, Unit, is_minor
from graphkit.ir import Value
from graphkit.messages import counted


def set_minor_edges_aside(picture: Picture, flow: Flow) -> None:
    """Moves to `picture.far` the edges of folded groups that would only clutter. Every box keeps a way in and out."""
    joined = {(edge.source, edge.target) for edge in picture.edges}
    firsts = _first_turns(picture)
    ways_in = Counter(edge.target for edge in picture.edges)
    ways_out = Counter(edge.source for edge in picture.edges)

    def is_clutter(edge: Edge) -> bool:
        if not edge.values or not any(map(_hides_work, (edge.source.unit, edge.target.unit))):
            return False
        # What each turn of a repeat reads or gives is drawn for one of them.
        first = firsts.get(edge.target, ())
        if edge.span > 1 if edge.source in first else any((edge.source, box) in joined for box in first):
            return True
        if any(edge.source in turn and (run, edge.target) in joined for run, turn in firsts.items()):
            return True
        return all(flow.is_read_for_sizes(value, edge.target.unit) for value in edge.values)

    measure_spans(picture)
    for edge in sorted(filter(is_clutter, picture.edges), key=lambda edge: -edge.span):
        if ways_in[edge.target] > 1 and ways_out[edge.source] > 1:
            ways_in[edge.target] -= 1
            ways_out[edge.source] -= 1
            picture.far.append(edge)
    if aside := set(picture.far):
        picture.notes.append(f"{counted(len(aside), 'minor edge')} hidden")
    picture.edges = [edge for edge in picture.edges if edge not in aside]


def _hides_work(unit: Unit) -> bool:
    return isinstance(unit, Group) and unit.kind not in ("shapes", "list")


def _first_turns(picture: Picture) -> dict[Box, set[Box]]:
    """For each box that holds all turns of a repeat but the first, the boxes of the first."""
    return {
        run: {box for box in picture.boxes if box is not run and run.frame in box.frames()}
        for run in picture.boxes
        if isinstance(run.unit, Group) and run.unit.kind == "run" and run.frame and run.frame.group.kind == "repeat"
    }


def rank_edges(picture: Picture, flow: Flow) -> None:
    """The main path carries activations from layer to layer, starting at the first input."""
    inputs = {box: number for number, box in enumerate(picture.boxes) if isinstance(box.unit, Value)}

    def key(edge: Edge) -> tuple[bool, bool, int, int]:
        value = next(iter(edge.values), None)
        is_side = any(is_minor(box.unit) and not _hides_work(box.unit) for box in (edge.source, edge.target))
        order = inputs.get(edge.source, -flow.bulk(value) if value else 0)
        return is_side, edge.span > 1, is_minor(edge.source.unit), order

    for rank, edge in enumerate(sorted(picture.edges, key=key)):
        edge.rank = rank
