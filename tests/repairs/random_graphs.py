"""Seeded random models that are valid and run: float32 [batch,4] values through plain nodes, If, Loop and functions."""

import itertools

import numpy as np
from onnx import TensorProto, helper, numpy_helper

WIDTH = 4
FLOAT, INT64, BOOL = TensorProto.FLOAT, TensorProto.INT64, TensorProto.BOOL


def port(name, dtype=FLOAT, shape=("batch", WIDTH)):
    return helper.make_tensor_value_info(name, dtype, shape)


class Builder:
    """Each step reads the step before it, so that no node is dead."""

    def __init__(self, seed, opset, nested, functions):
        self.random = np.random.default_rng(seed)
        self.opset, self.nested = opset, nested
        self.functions = [] if functions else None
        self.initializers = []
        self.in_function = False
        self.count = itertools.count()

    def pick(self, items):
        return items[self.random.integers(len(items))]

    def add(self, nodes, op, *inputs, **attributes):
        number = next(self.count)
        nodes.append(helper.make_node(op, inputs, [f"v{number}"], f"{op}_{number}", **attributes))
        return f"v{number}"

    def constant(self, nodes, array):
        if self.in_function or self.random.random() < 0.5:
            return self.add(nodes, "Constant", value=numpy_helper.from_array(array))
        self.initializers.append(numpy_helper.from_array(array, f"w{next(self.count)}"))
        return self.initializers[-1].name

    def weight(self, nodes, *shape):
        """Multiples of 1/8, which every float type holds exactly."""
        return self.constant(nodes, np.asarray(self.random.integers(-8, 9, shape) / 8, np.float32))

    def chain(self, nodes, visible, length, depth):
        visible = list(visible)
        steps = [self.unary, self.binary, self.scale, self.dense, self.select, self.mask, self.reshape, self.gather]
        if self.nested and depth < 2:
            steps += [self.branch, self.loop]
        if self.functions is not None and not self.in_function:
            steps.append(self.call)
        for _ in range(length):
            visible.append(self.pick(steps)(nodes, visible, depth))
        return visible[-1]

    def unary(self, nodes, visible, depth):
        return self.add(nodes, self.pick(["Relu", "Tanh", "Sigmoid", "Neg", "Abs", "Softmax"]), visible[-1])

    def binary(self, nodes, visible, depth):
        return self.add(
            nodes, self.pick(["Add", "Sub", "Max"]), visible[-1], self.add(nodes, "Sin", self.pick(visible))
        )

    def scale(self, nodes, visible, depth):
        return self.add(nodes, self.pick(["Mul", "Add"]), visible[-1], self.weight(nodes, *self.pick([(), (WIDTH,)])))

    def dense(self, nodes, visible, depth):
        return self.add(nodes, "MatMul", visible[-1], self.weight(nodes, WIDTH, WIDTH))

    def above(self, nodes, value):
        return self.add(nodes, "Greater", value, self.constant(nodes, np.array(0.3, np.float32)))

    def select(self, nodes, visible, depth):
        return self.add(nodes, "Where", self.above(nodes, self.pick(visible)), visible[-1], self.pick(visible))

    def mask(self, nodes, visible, depth):
        keep = self.add(nodes, "Cast", self.above(nodes, self.pick(visible)), to=FLOAT)
        return self.add(nodes, "Mul", visible[-1], keep)

    def reshape(self, nodes, visible, depth):
        folded = self.add(nodes, "Reshape", visible[-1], self.constant(nodes, np.array([0, 2, WIDTH // 2], np.int64)))
        turned = self.add(nodes, "Transpose", folded, perm=[0, 2, 1])
        return self.add(nodes, "Reshape", turned, self.constant(nodes, np.array([0, WIDTH], np.int64)))

    def gather(self, nodes, visible, depth):
        order = self.constant(nodes, self.random.permutation(WIDTH).astype(np.int64))
        return self.add(nodes, "Gather", visible[-1], order, axis=1)

    def branch(self, nodes, visible, depth):
        condition = self.above(nodes, self.add(nodes, "ReduceSum", self.pick(visible), keepdims=0))
        branches = {}
        for attribute in ("then_branch", "else_branch"):
            inner = []
            result = self.chain(inner, visible, 2, depth + 1)
            branches[attribute] = helper.make_graph(inner, f"branch{next(self.count)}", [], [port(result)])
        return self.add(nodes, "If", condition, **branches)

    def loop(self, nodes, visible, depth):
        trip, going, state = (f"{name}{next(self.count)}" for name in ("trip", "going", "state"))
        inner = []
        result = self.add(inner, "Tanh", self.chain(inner, [*visible, state], 2, depth + 1))
        go_on = self.add(inner, "Less", trip, self.constant(inner, np.array(1, np.int64)))
        ports = [port(trip, INT64, ()), port(going, BOOL, ()), port(state)]
        body = helper.make_graph(inner, f"body{next(self.count)}", ports, [port(go_on, BOOL, ()), port(result)])
        limit, start = self.constant(nodes, np.array(3, np.int64)), self.constant(nodes, np.array(True))
        return self.add(nodes, "Loop", limit, start, visible[-1], body=body)

    def call(self, nodes, visible, depth):
        name, argument, inner = f"Block{next(self.count)}", f"argument{next(self.count)}", []
        self.in_function = True
        result = self.chain(inner, [argument], 3, 1)
        self.in_function = False
        imports = [helper.make_opsetid("", self.opset)]
        self.functions.append(helper.make_function("local", name, [argument], [result], inner, imports))
        return self.add(nodes, name, visible[-1], domain="local")


def random_model(seed, *, opset=17, size=8, nested=True, functions=False):
    """`size` steps from the inputs `x` and `z` to one output; `opset` is 9 or later."""
    builder, nodes = Builder(seed, opset, nested, functions), []
    result = builder.chain(nodes, ["z", builder.add(nodes, "Add", "x", "z")], size, 0)
    graph = helper.make_graph(nodes, "random", [port("x"), port("z")], [port(result)], builder.initializers)
    imports = [helper.make_opsetid("", opset)]
    ir_version = max(helper.find_min_ir_version_for(imports), 8 if builder.functions else 4)
    if builder.functions:
        imports.append(helper.make_opsetid("local", 1))
    return helper.make_model(graph, opset_imports=imports, ir_version=ir_version, functions=builder.functions or [])


def random_inputs(model, seed=0, batch=3):
    random = np.random.default_rng(seed)
    weights = {tensor.name for tensor in model.graph.initializer}
    names = [info.name for info in model.graph.input if info.name not in weights]
    return {name: random.normal(size=(batch, WIDTH)).astype(np.float32) for name in names}


def bodies(model):
    """The main graph, every function and every graph nested in them; each has a `node` list."""
    found = [model.graph, *model.functions]
    for body in found:
        found += [attribute.g for node in body.node for attribute in node.attribute if attribute.HasField("g")]
    return found
