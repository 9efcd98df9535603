import graphlib

from hypothesis import given
from hypothesis import strategies as st

from graphkit.ir import Document, Graph, Node, Patch, ValueInfo, Wiring, apply_patches
from graphkit.ir.ordering import sort_with_cycles


def graph(*nodes, inputs=(), outputs=()):
    return Graph(nodes, tuple(map(ValueInfo, inputs)), tuple(map(ValueInfo, outputs)))


def test_a_read_means_the_latest_earlier_write():
    first, in_place, last = Node.of("Abs", "x", "h"), Node.of("Relu", "h", "h"), Node.of("Neg", "h", "y")
    wiring = Wiring(Document(graph(first, in_place, last, inputs="x", outputs="y")))
    assert wiring.reads[in_place][0].producer is first
    assert wiring.reads[last][0].producer is in_place
    assert [value.version for value in wiring.values() if value.name == "h"] == [0, 1]


def test_a_value_captured_before_it_is_written_orders_its_owner_later():
    branch = graph(Node.of("Neg", "h", "t"), outputs="t")
    choice, late = Node.of("If", "c", "y", then_branch=branch), Node.of("Abs", "x", "h")
    wiring = Wiring(Document(graph(choice, late, inputs="cx", outputs="y")))
    assert list(wiring.main.order) == [late, choice]
    assert [value.name for value in wiring.children[choice][0].captures] == ["h"]


def test_a_name_that_nothing_defines_is_one_undefined_value():
    wiring = Wiring(Document(graph(Node.of("Add", "bb", "y"), outputs="y")))
    assert [(value.name, value.origin) for value in wiring.values()] == [("y", "node"), ("b", "undefined")]


@given(st.lists(st.lists(st.integers(0, 7), max_size=2), min_size=8, max_size=8))
def test_order_and_cycles_agree_with_graphlib(needs):
    order, cycles = sort_with_cycles(range(8), needs.__getitem__)
    try:
        graphlib.TopologicalSorter(dict(enumerate(needs))).prepare()
        in_a_cycle = set()
    except graphlib.CycleError as error:
        in_a_cycle = set(error.args[1])
    assert sorted(order) == list(range(8))
    assert bool(cycles) == bool(in_a_cycle)
    assert not cycles or any(in_a_cycle <= set(cycle) for cycle in cycles)
    for item in order:
        for needed in needs[item]:
            assert order.index(needed) < order.index(item) or any({item, needed} <= set(cycle) for cycle in cycles)


def test_a_long_reversed_chain_sorts_without_recursion():
    order, cycles = sort_with_cycles(range(20_000), lambda item: [item + 1] if item < 19_999 else [])
    assert (order, cycles) == (list(reversed(range(20_000))), [])


def test_a_patch_deep_inside_shares_everything_else():
    inner, bystander = Node.of("Neg", "x", "t"), Node.of("Abs", "x", "h")
    choice = Node.of("If", "c", "y", then_branch=graph(inner, outputs="t"))
    before = Document(graph(bystander, choice, inputs="cx", outputs="y"))
    after = apply_patches(before, [Patch.replace(inner, Node.of("Relu", "x", "t"))])
    assert after.graph.nodes[0] is bystander
    assert after.graph.nodes[1].uid == choice.uid
    assert [node.op for graph in after.graphs() for node in graph.nodes] == ["Abs", "If", "Relu"]
    assert apply_patches(before, []) is before


def test_a_patch_that_clashes_with_an_earlier_one_is_skipped_whole():
    first, second = Node.of("Abs", "x", "h"), Node.of("Neg", "h", "y")
    patches = [Patch.replace(first, Node.of("Relu", "x", "h")), Patch.replace(second) + Patch.replace(first)]
    after = apply_patches(Document(graph(first, second)), patches)
    assert [node.op for node in after.graph.nodes] == ["Relu", "Neg"]
