"""Graphs of awkward shapes, and readers of drawn SVG."""

import random
from xml.etree import ElementTree

import onnx

from graphkit.formats.onnx import from_proto
from graphkit.infer import analyze
from graphkit.ir import Document, Fact, Graph, Node, ValueInfo

HOSTILE_NAMES = [
    '<img src=x onerror="alert(1)">',
    "</script><b>&amp;",
    'a" -> "b"; } {\\N\\',
    "nul\x00 bell\x07\nline",
    "lone\udcff",
    "$x$ 名前 ]]>",
]

LOOP = """
<ir_version: 8, opset_import: ["" : 17]>
looping (float[2,3] x, int64 n, bool go) => (float[2,3] y) <float[3] bias = {1, 2, 3}> {
    [outer] scaled = Relu(x)
    [repeat] y = Loop(n, go, x) <body = step (int64 i, bool c, float[2,3] s) => (bool d, float[2,3] t) {
        [keep] d = Identity(c)
        [inner] u = Mul(s, scaled)
        [shift] t = Add(u, bias)
    }>
}
"""


def parsed(text):
    return analyze(from_proto(onnx.parser.parse_model(text)))


def of_nodes(nodes, inputs=("x",), outputs=None):
    ports = tuple(ValueInfo(name, Fact("float32", (2, 3))) for name in inputs)
    results = tuple(map(ValueInfo, nodes[-1].outputs if outputs is None else outputs))
    return analyze(Document(Graph(tuple(nodes), ports, results), opsets={"": 17}, ir_version=8))


def chain(length, name=lambda index: "", ops=("Relu", "Tanh", "Neg")):
    values = ["x", *(f"v{index}" for index in range(length))]
    return [
        Node.of(ops[index % len(ops)], [values[index]], [values[index + 1]], name(index)) for index in range(length)
    ]


def layered(layers=6, width=12):
    """Scopes "net/layer.N/first" and "net/layer.N/second"."""

    def name(index):
        return f"/net/layer.{index // width}/{'first' if index % width < width // 2 else 'second'}/op{index}"

    return of_nodes(chain(layers * width, name))


def irregular(size, reach=8, seed=0, operands=2):
    rng = random.Random(seed)
    values, nodes = ["x"], []
    for index in range(size):
        inputs = [values[-1], *rng.choices(values[-reach:], k=operands - 1)]
        nodes.append(Node.of(rng.choice(["Sum", "Max", "Min", "Mean"]), inputs, [f"v{index}"]))
        values.append(f"v{index}")
    return of_nodes(nodes)


def many_inputs(size):
    nodes = [Node.of("Relu", [f"x{index}"], [f"v{index}"]) for index in range(size)]
    total = Node.of("Sum", [node.outputs[0] for node in nodes], ["y"])
    return of_nodes([*nodes, total], [node.inputs[0] for node in nodes])


def many_outputs(size):
    nodes = [Node.of("Relu", ["x"], [f"v{index}"]) for index in range(size)]
    return of_nodes(nodes, outputs=[node.outputs[0] for node in nodes])


def masked(size):
    nodes = [Node.of("Add", [*node.inputs, "mask"], node.outputs) for node in chain(size)]
    return of_nodes(nodes, ["x", "mask"])


def tangled(size, seed=0):
    """Random scopes and operands, so cycles and undefined values too."""
    rng = random.Random(seed)

    def node(index):
        scope = "/".join(f"s{rng.randrange(4)}" for _ in range(rng.randrange(4)))
        inputs = [f"v{rng.randrange(size + size // 10)}" for _ in range(rng.randrange(1, 4))]
        return Node.of("Sum", inputs, [f"v{index}"], f"{scope}/n{index}")

    return of_nodes([node(index) for index in range(size)])


def nested(depth, width):
    inner = chain(width)
    for level in range(depth):
        branch = Graph(tuple(inner), outputs=(ValueInfo(inner[-1].outputs[0]),))
        other = Graph((Node.of("Neg", ["x"], ["e"]),), outputs=(ValueInfo("e"),))
        inner = [*chain(width), Node.of("If", ["x"], [f"r{level}"], then_branch=branch, else_branch=other)]
    return of_nodes(inner)


AWKWARD = {
    "chain": lambda size: of_nodes(chain(size)),
    "irregular": irregular,
    "dense": lambda size: irregular(size, reach=size, operands=8),
    "many inputs": many_inputs,
    "many outputs": many_outputs,
    "one mask": masked,
    "tangled": tangled,
    "a scope a node": lambda size: of_nodes(chain(size, lambda index: f"s{index // 3}/n{index}")),
    "nested": lambda size: nested(28, min(50, size // 28)),
}


def texts(svg):
    return ["".join(element.itertext()) for element in ElementTree.fromstring(svg.encode()).findall(".//{*}text")]


def with_class(svg, name):
    return [
        element for element in ElementTree.fromstring(svg.encode()).iter() if name in element.get("class", "").split()
    ]
