"""What an edited model inherits from the one before changes nothing: findings, costs and picture equal cold ones."""

import gc
import random
import weakref
from dataclasses import replace

import pytest

from graphkit.draw import Drawing, Outline, View
from graphkit.formats.onnx import from_proto
from graphkit.infer import analyze, costs, with_input_types
from graphkit.ir import Node, Patch, Tensor, apply_patches
from graphkit.repairs import diagnose, fix
from tests.repairs.random_graphs import random_model


def scoped_document(seed):
    """Every other model has control flow and functions."""
    document = from_proto(random_model(seed, size=40, nested=seed % 2 == 1, functions=seed % 2 == 1))
    nodes = [
        replace(node, name=f"/all/stage.{place // 30}/layer.{place // 14}/{node.name}")
        for place, node in enumerate(document.graph.nodes)
    ]
    return replace(document, graph=replace(document.graph, nodes=tuple(nodes)))


def edited(document, generator):
    graph = document.graph
    node, other = (generator.choice([node for inner in document.graphs() for node in inner.nodes]) for _ in range(2))
    weight = generator.choice(graph.initializers)

    def with_nodes(*new):
        return apply_patches(document, [Patch.replace(node, *new)])

    def with_weight(new):
        weights = tuple(new if tensor is weight else tensor for tensor in graph.initializers)
        return replace(document, graph=replace(graph, initializers=weights))

    edits = [
        lambda: with_nodes(),
        lambda: with_nodes(replace(node, op=generator.choice(["Relu", "Shape", "MatMul", "Upsample", "Nothing"]))),
        lambda: with_nodes(replace(node, name=generator.choice(["", "/all/moved/node", f"{other.name}_2"]))),
        lambda: with_nodes(node.with_attrs(axes=[0])),
        lambda: with_nodes(node.with_input(0, other.outputs[0])),
        lambda: with_nodes(node, Node.of("Cast", node.outputs[:1], node.outputs[:1], to=11)),
        lambda: with_weight(Tensor.of([[1.0] * 4] * 4, "float64", weight.name)),
        lambda: with_weight(replace(weight, shape=(3, 5))),
        lambda: with_input_types(document, {graph.inputs[0].name: f"float32[{generator.randint(1, 9)},4]"}),
        lambda: replace(document, opsets={**document.opsets, "": generator.choice([9, 13, 17])}),
    ]
    return generator.choice(edits)()


def shown(analysis):
    findings, outline = diagnose(analysis), Outline(analysis)
    groups = [
        (group.id, group.title, [getattr(leaf, "uid", 0) for leaf in group.leaves]) for group in outline.groups.values()
    ]
    pictures = [Drawing(outline, findings, View(opening=opening)).dot for opening in ("readable", "unfolded")]
    return findings, list(costs(analysis).items()), groups, pictures


@pytest.mark.parametrize("seed", range(6))
def test_an_edited_model_shows_what_a_cold_one_shows(seed):
    generator, analysis = random.Random(seed), analyze(scoped_document(seed))
    shown(analysis)
    for step in range(10):
        analysis = fix(analysis).analysis if step == 6 else analyze(edited(analysis.document, generator), analysis)
        if step != 3:  # Memos also pass through an analysis that nobody looked at.
            assert shown(analysis) == shown(analyze(analysis.document))


@pytest.mark.parametrize("seed", range(2))
def test_nothing_of_an_earlier_analysis_stays_alive(seed):
    before = analyze(scoped_document(seed))
    shown(before)
    outline = Outline(before)
    Drawing(outline)
    last = before.document.graph.nodes[-1]
    after = analyze(apply_patches(before.document, [Patch.replace(last, replace(last, name="last"))]), before)
    assert any(after.reuse.memos.values())
    outline = Outline(after, previous=outline)
    gone, kind, graph = weakref.ref(before), type(before.wiring.main), before.document.graph
    del before
    gc.collect()
    assert gone() is None
    assert not any(type(thing) is kind and thing.graph is graph for thing in gc.get_objects())
