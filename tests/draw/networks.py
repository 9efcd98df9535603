"""Small graphs with the structure of real exports."""

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from graphkit.formats.onnx import from_proto
from graphkit.infer import analyze


class Network:
    """States modules in names, as the legacy exporter does, or given `classes`, as the default one does."""

    def __init__(self, classes=None):
        self.classes = classes
        self.graph = helper.make_graph([], "main_graph", [], [])

    def input(self, name, *shape, dtype=TensorProto.FLOAT):
        self.graph.input.append(helper.make_tensor_value_info(name, dtype, shape))
        return name

    def constant(self, array):
        self.graph.initializer.append(numpy_helper.from_array(array, f"w{len(self.graph.initializer)}"))
        return self.graph.initializer[-1].name

    def op(self, path, op, *inputs, output=None, **attributes):
        """With None for a path, the node says nothing of its module."""
        count = len(self.graph.node)
        name = f"node_{op}_{count}" if self.classes or path is None else f"/{path}/{op}_{count}".replace("//", "/")
        node = helper.make_node(op, inputs, [output or f"v{count}"], name, **attributes)
        if self.classes and path is not None:
            levels = path.split("/") if path else []
            names = [".".join(levels[:depth]) for depth in range(len(levels) + 1)]
            kinds = [self.classes.get(level.partition(".")[0], "Module") for level in ["", *levels]]
            stack = "/".join(f"{module}: pkg.{kind}" for module, kind in zip(names, kinds, strict=True))
            node.metadata_props.add(key="namespace", value=f"{stack}/{name}: aten.op.default")
        self.graph.node.append(node)
        return node.output[0]

    def linear(self, path, x, rows=8, columns=8):
        product = self.op(path, "MatMul", x, self.constant(np.ones((rows, columns), "f")))
        return self.op(path, "Add", product, self.constant(np.ones(columns, "f")))

    def chain(self, path, x, *ops):
        for op in ops:
            x = self.op(path, op, x)
        return x

    def reshaped(self, path, x):
        """To its own shape, worked out as exporters do."""
        sizes = self.op(path, "Shape", x)
        picked = [self.op(path, "Gather", sizes, self.constant(np.array([axis]))) for axis in range(3)]
        return self.op(path, "Reshape", x, self.op(path, "Concat", *picked, axis=0))

    def analysis(self, *outputs):
        self.graph.output.extend(map(helper.make_empty_tensor_value_info, outputs))
        return analyze(
            from_proto(helper.make_model(self.graph, ir_version=10, opset_imports=[helper.make_opsetid("", 18)]))
        )


def decoder(layers=6, classes=None):
    """A wrapped language model with a mask, a cache, and one node outside the wrapper."""
    net = Network(classes)
    tokens = net.input("tokens", "batch", "length", dtype=TensorProto.INT64)
    mask = net.chain("lm/model", net.input("mask", "batch", 1, "length"), "Neg", "Abs", "Sign", "Neg")
    x = net.op("lm/model/embed", "Gather", net.constant(np.ones((50, 8), "f")), tokens)
    presents = []
    for number in range(layers):
        layer = f"lm/model/layers.{number}"
        attention = f"{layer}/attention"
        normed = net.chain(f"{layer}/norm", x, "Abs", "Sqrt", "Tanh")
        q, k, v = (
            net.reshaped(attention, net.linear(f"{attention}/{name}", normed)) for name in ("query", "key", "value")
        )
        past = net.input(f"past.{number}.key", "batch", "past", 8)
        presents.append(net.op(attention, "Concat", past, k, output=f"present.{number}.key", axis=1))
        if number == 0:  # The first layer holds what the exporter computes once for all.
            q = net.chain(attention, q, "Neg", "Neg")
        scores = net.op(attention, "MatMul", q, net.op(attention, "Transpose", k, perm=[0, 2, 1]))
        weights = net.op(attention, "Softmax", net.op(attention, "Add", scores, mask))
        x = net.op(layer, "Add", x, net.op(attention, "MatMul", weights, v))
        hidden = net.op(f"{layer}/mlp", "Relu", net.linear(f"{layer}/mlp/up", x, 8, 32))
        x = net.op(layer, "Add", x, net.linear(f"{layer}/mlp/down", hidden, 32, 8))
    logits = net.op("lm/head", "MatMul", x, net.constant(np.ones((8, 50), "f")))
    return net.analysis(net.op("", "Neg", logits, output="logits"), *presents)


def vocoder():
    """A light front end with many nodes, loose nodes after it, and a heavy decoder of three stages of three blocks."""
    net = Network()
    x = net.input("text", 1, 8)
    for name in ("lookup", "prosody", "duration", "align"):
        x = net.chain(f"front/{name}", net.linear(f"front/{name}/proj", x), *["Abs", "Sqrt", "Tanh", "Neg"] * 5)
    x = net.chain("", x, "Exp", "Neg", "Softmax", "Neg", "Neg")
    size = 8
    for stage, width in enumerate((128, 64, 32)):
        x = net.op(f"dec/ups.{stage}", "MatMul", x, net.constant(np.ones((size, width), "f")))
        blocks = [f"dec/resblocks.{3 * stage + number}" for number in range(3)]
        branches = [net.chain(block, net.linear(block, x, width, width), "Relu") for block in blocks]
        x, size = net.op("dec", "Sum", *branches), width
    return net.analysis(net.op("dec", "Tanh", x, output="audio"))
