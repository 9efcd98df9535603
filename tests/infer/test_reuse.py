"""An analysis that reuses an earlier one equals a cold one."""

import random
from dataclasses import replace

import pytest

from graphkit.formats.onnx import from_proto
from graphkit.infer import analyze, shape_rule, with_input_types
from graphkit.infer.registry import RULES
from graphkit.ir import Document, Fact, Graph, Node, Patch, ValueInfo, apply_patches
from tests.infer.helpers import analysis_of, type_of
from tests.infer.random_models import RandomModel


def summary(analysis):
    facts = [(value.scope.path, value.name, analysis.fact(value)) for value in analysis.wiring.values()]
    return facts, analysis.conflicts, analysis.origins


@pytest.mark.parametrize("seed", range(8))
def test_edits_give_what_a_cold_analysis_gives(seed):
    generator, document = random.Random(seed), from_proto(RandomModel(seed, steps=10).proto())
    analysis = analyze(document)
    for step in range(12):
        node = generator.choice([node for graph in document.graphs() for node in graph.nodes])
        changed = generator.choice([(), *[(replace(node, op=op),) for op in ("Relu", "NonZero", "Transpose", "Shape")]])
        document = apply_patches(document, [Patch.replace(node, *changed)])
        if step == 5:
            document = with_input_types(document, {"h": 6})
        analysis = analyze(document, analysis)
        assert summary(analysis) == summary(analyze(document))


def test_only_the_edited_node_is_inferred_again(monkeypatch):
    monkeypatch.setitem(RULES, ("local", "Step"), None)
    calls = []

    @shape_rule("Step", domain="local")
    def step(node, x):
        calls.append(node)
        return x

    nodes = tuple(Node.of("Step", [f"v{place}"], [f"v{place + 1}"], domain="local") for place in range(3000))
    before = analyze(Document(Graph(nodes, (ValueInfo("v0", Fact("float32", (2,))),))))
    calls.clear()
    edited = replace(nodes[1500], name="edited")
    after = analyze(apply_patches(before.document, [Patch.replace(nodes[1500], edited)]), before)
    assert calls == [edited]
    assert type_of(after, "v3000") == "float32[2]"


def test_a_fresh_name_survives_edits_elsewhere():
    alone = analysis_of('g (float[n] x) => (y) { "/deep/scope/of/a/model/NonZero" = NonZero(x) }')
    joined = analysis_of(
        'g (float[n] x) => (y) { r = Relu(x) y = NonZero(r) "/deep/scope/of/a/model/NonZero" = NonZero(x) }'
    )
    assert set(alone.origins) < set(joined.origins)
