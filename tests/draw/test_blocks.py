"""A block diagram's geometry, in one column and wrapped."""

import random
from itertools import combinations, pairwise

import pytest

from graphkit.draw import Drawing, Outline, View, layout, node_id
from graphkit.draw.clusters import clusters
from graphkit.draw.layout import Rect
from graphkit.draw.view import Room
from graphkit.ir.ordering import sort_with_cycles
from tests.draw.helpers import AWKWARD, chain, of_nodes, parsed, with_class
from tests.draw.networks import decoder, vocoder

# "tangled" is unsorted, and has cycles and undefined values.
BUILDERS = {"decoder": decoder, "vocoder": vocoder} | {name: lambda name=name: AWKWARD[name](150) for name in AWKWARD}


def overlap(a, b, slack=0.5):
    across = a.x + slack < b.x + b.width and b.x + slack < a.x + a.width
    return across and a.y + slack < b.y + b.height and b.y + slack < a.y + a.height


def holds(outer, inner, slack=0.5):
    across = outer.x - slack <= inner.x and inner.x + inner.width <= outer.x + outer.width + slack
    return across and outer.y - slack <= inner.y and inner.y + inner.height <= outer.y + outer.height + slack


def assert_sound(drawing):
    picture, placed = drawing.picture, drawing.layout
    rects = {box: placed.boxes[number] for number, box in enumerate(picture.boxes)}
    page = Rect(0, 0, placed.width, placed.height)
    assert all(holds(page, rect) for rect in rects.values())
    assert not any(overlap(a, b) for a, b in combinations(rects.values(), 2))
    for number, frame in enumerate(picture.frames):
        pieces = [placed.frames[number], *placed.continued.get(number, ())]
        for box, rect in rects.items():
            assert any((holds if frame in box.frames() else overlap)(piece, rect) for piece in pieces) == (
                frame in box.frames()
            )
    drawn = [(edge.get("data-from"), edge.get("data-to")) for edge in with_class(drawing.svg, "gk-edge")]
    assert sorted(drawn) == sorted((edge.source.id, edge.target.id) for edge in picture.edges if not edge.hidden)
    without_stub = sum(edge.target.far_inputs.keys().isdisjoint(edge.values) for edge in picture.far)
    assert without_stub <= sum(int(note.split()[0]) for note in picture.notes if "minor" in note)
    carried = {}
    for number, route in placed.routes.items():
        edge = picture.edges[number]
        source, target = rects[edge.source], rects[edge.target]
        assert holds(Rect(source.x, source.y + source.height, source.width, 0), Rect(*route.points[0], 0, 0))
        assert holds(Rect(target.x, target.y, target.width, 0), Rect(*route.tip, 0, 0))
        for (x0, y0), (x1, y1) in pairwise(route.points):
            line = Rect(min(x0, x1), min(y0, y1), abs(x1 - x0), abs(y1 - y0))
            assert min(line.width, line.height) <= 0.6
            assert holds(page, line)
            assert not any(overlap(line, rect) for rect in rects.values())
            if line.height > 1:
                carried.setdefault(round(line.x), set()).add((line.y, line.y + line.height, edge.source))
    return carried


@pytest.mark.parametrize("name", BUILDERS)
def test_boxes_keep_apart_frames_hold_their_own_and_wires_join_their_ends_around_all_else(name):
    outline, rng = Outline(BUILDERS[name]()), random.Random(0)
    for room in (Room(), Room(660, 520), Room(2400, 900)):
        view = View(room=room)
        assert_sound(Drawing(outline, view=view))
        around = outline.ancestors(node_id(rng.choice(list(outline.nodes))))
        assert_sound(Drawing(outline, view=view.unfold(*(group.id for group in around))))


@pytest.mark.parametrize("build", [decoder, vocoder])
def test_every_edge_of_a_network_has_a_wire_that_no_other_source_shares(build):
    for view in (View(), View(opening="unfolded")):
        drawing = Drawing(build(), view=view)
        assert len(drawing.layout.routes) == len(drawing.picture.edges)
        for lines in assert_sound(drawing).values():
            for (top, bottom, source), (start, end, other) in combinations(lines, 2):
                assert source is other or min(bottom, end) - max(top, start) < 1


def test_a_long_chain_wraps_into_columns_that_read_downwards_and_needs_no_graphviz(monkeypatch):
    monkeypatch.setattr(layout, "run_graphviz", pytest.fail)
    placed = Drawing(of_nodes(chain(40))).layout
    assert Room().scale_for(placed.width, placed.height) >= 0.86
    places = [(rect.x + rect.width / 2, rect.y) for rect in placed.boxes.values()]
    assert places == sorted(places)
    assert 2 < len({x for x, _ in places}) < 7


def test_a_small_graph_folds_a_body_only_if_it_would_not_show_whole():
    def negations(name, length):
        return " ".join(f"{name}{n + 1} = Neg({f'{name}{n}' if n else 'x'})" for n in range(length))

    branches = (f"{side}_branch = {side} () => ({side}15) {{ {negations(side, 15)} }}" for side in ("then", "else"))
    head = '<ir_version: 8, opset_import: ["": 17]> g (float[2] x, bool c) => (float[2] y)'
    model = parsed(f"{head} {{ y = If <{', '.join(branches)}> (c) }}")
    cramped, roomy = (Drawing(model, view=View(room=room)) for room in (Room(), Room(2000, 3000)))
    assert Room().scale_for(cramped.layout.width, cramped.layout.height) >= 0.7
    assert len(cramped.picture.boxes) < 10 and len(roomy.picture.boxes) > 30


def test_a_few_nodes_stay_one_column_from_graphviz():
    placed = Drawing(of_nodes(chain(20))).layout
    assert not any(route.is_square for route in placed.routes.values())
    assert placed.height > 2 * placed.width


@pytest.mark.parametrize("seed", range(40))
def test_gathering_makes_no_cycle(seed):
    rng = random.Random(seed)
    needs = [rng.sample(range(max(0, item - 6), item), min(item, rng.randrange(3))) for item in range(40)]
    loose, fed = ([rng.random() < share for _ in needs] for share in (0.7, 0.5))
    found = clusters(needs, loose, fed)
    assert sorted(item for one in found for item in one) == [item for item in range(40) if loose[item]]
    home = {item: item for item in range(40)} | {item: one[0] for one in found for item in one}
    reads = {(home[item], home[source]) for item in range(40) for source in needs[item] if home[item] != home[source]}
    assert sort_with_cycles(set(home.values()), lambda box: [b for a, b in reads if a == box])[1] == []
