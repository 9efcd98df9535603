"""Whatever loads can be drawn and looked into."""

import json
import random

import pytest

from graphkit.display.explorer import Explorer
from graphkit.display.frozen import freeze
from graphkit.draw import METRICS, node_id, value_id
from graphkit.infer import analyze
from graphkit.ir import Attribute, Document, Fact, Graph, Node, Tensor, ValueInfo
from tests.draw.helpers import texts

NAMES = ["", "a", "b", "c", "d", "s/e", "s/f", "s/t/g", "\udcff"]
OPS = ["", "Constant", "Cast", "Add", "Slice", "Shape", "MatMul", "If", "Loop", "GetAttr", "ListConstruct"]
TENSORS = [
    Tensor("a", None, (-1,)),
    Tensor("b", "float32", (2**62,) * 300),
    Tensor.of([1.5, float("nan")], name="c"),
    Tensor.of(["\x00"], "object", name="d"),
]


def random_graph(rng, depth=0):
    def names():
        return tuple(rng.choices(NAMES, k=rng.randrange(3)))

    def attribute():
        name = rng.choice(["value", "to", "axis", "name", "body"])
        if depth < 2 and rng.random() < 0.3:
            return Attribute.of(name, [random_graph(rng, depth + 1) for _ in range(rng.randrange(1, 3))])
        value = rng.choice([None, 2**63 - 1, "\n", (), (1.5,), Fact(), *TENSORS])
        return Attribute(name, "undefined", None) if value is None else Attribute.of(name, value)

    def node():
        attributes = tuple(attribute() for _ in range(rng.randrange(3)))
        return Node(rng.choice(OPS), names(), names(), attributes, rng.choice(NAMES), rng.choice(["", "prim"]))

    nodes = tuple(node() for _ in range(rng.choice([0, 1, 4, 40 if depth == 0 else 2])))
    ports = [tuple(ValueInfo(name) for name in names() if name) for _ in range(2)]
    return Graph(nodes, *ports, tuple(rng.sample(TENSORS, rng.randrange(3))))


@pytest.mark.parametrize("seed", range(12))
def test_a_malformed_graph_takes_any_action(seed):
    rng = random.Random(seed)
    explorer = Explorer(analyze(Document(random_graph(rng), opsets={"": rng.choice([-1, 13, 2**40])})))
    json.dumps(freeze(explorer), ensure_ascii=False, allow_nan=False).encode()
    wiring = explorer.analysis.wiring
    items = [*map(node_id, wiring.nodes()), *map(value_id, wiring.values()), *explorer.outline.groups]
    for kind in ("reveal", "trace", "color_by", "fold", "hide_shapes", "focus", "enter", "unfold"):
        explorer.act({"type": kind, "id": rng.choice(items), "value": rng.choice(list(METRICS))})
        json.dumps([explorer.scene(), explorer.details()], ensure_ascii=False, allow_nan=False).encode()
        assert texts(explorer.drawing.svg)
