"""Seeded graphs of shape-changing operators and shape arithmetic. onnxruntime, not inference, decides what is kept."""

import random

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from tests.infer.helpers import expose_all, random_feeds, run

END = 2**63 - 1
SYMBOLS = ("n", "h", "w")


class RandomModel:
    def __init__(self, seed, steps=14):
        self.random = random.Random(seed)
        self.opset = self.random.choice([13, 15, 18, 19, 21])
        self.sizes = {name: self.random.randint(3, 9) for name in SYMBOLS}
        shapes = {"image": ["n", 4, "h", "w"], "rows": ["n", "w"], "line": ["h"]}
        self.inputs = [helper.make_tensor_value_info(name, TensorProto.FLOAT, shape) for name, shape in shapes.items()]
        self.nodes, self.constants = [], []
        self.arrays = random_feeds(self.proto(), self.sizes)
        makers = [getattr(self, name) for name in dir(self) if name.startswith("make_")]
        for _ in range(steps):
            self.attempt(self.random.choice(makers))

    def proto(self):
        graph = helper.make_graph(self.nodes, "random", self.inputs, [], self.constants)
        return helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", self.opset)])

    def attempt(self, make):
        kept = len(self.nodes)
        tensors = [
            name for name, array in self.arrays.items() if array.dtype == np.float32 and array.ndim and array.size
        ]
        x = self.random.choice(tensors[-4:] if self.random.random() < 0.6 else tensors)
        try:
            make(x, self.arrays[x].shape)
            arrays = run(expose_all(self.proto()), random_feeds(self.proto(), self.sizes))
            if max(array.size for array in arrays.values()) > 20_000:
                raise ValueError("too large to build on")
            self.arrays = arrays
        except Exception:
            del self.nodes[kept:]

    def op(self, op, *inputs, outputs=1, **attributes):
        names = [f"v{len(self.nodes)}_{place}" for place in range(outputs)]
        operands = [name if isinstance(name, str) else self.constant(name) for name in inputs]
        self.nodes.append(helper.make_node(op, operands, names, **attributes))
        return names[0]

    def constant(self, values):
        array = np.asarray(values)
        array = array.astype(np.float32) if array.dtype.kind == "f" else array
        self.constants.append(numpy_helper.from_array(array, f"c{len(self.constants)}"))
        return self.constants[-1].name

    def pick(self, *options):
        return self.random.choice(options)

    def axis(self, shape):
        return self.random.randrange(-len(shape), len(shape))

    def size(self, depth=2):
        """A one-element tensor, computed from shapes as exporters do."""
        if depth == 0 or self.random.random() < 0.3:
            x = self.pick(*(name for name, array in self.arrays.items() if array.ndim and array.dtype == np.float32))
            return self.op("Gather", self.op("Shape", x), [self.axis(self.arrays[x].shape)])
        left, right = self.size(depth - 1), self.pick([self.pick(-3, -1, 1, 2, 3, 5)], None) or self.size(depth - 1)
        kind = self.pick("Add", "Sub", "Sub", "Mul", "Div", "Mod", "Min", "Max", "Where", "float", "Abs")
        if kind == "Where":
            return self.op("Where", self.op(self.pick("Equal", "Less", "GreaterOrEqual"), left, right), right, left)
        if kind == "float":
            scaled = self.op(self.pick("Mul", "Div"), self.op("Cast", left, to=1), [self.pick(0.5, 1.5, 2.0, 3.0, 0.7)])
            return self.op("Cast", self.op(self.pick("Floor", "Ceil", "Identity"), scaled), to=7)
        if kind in ("Div", "Mod"):  # A division by zero would end the process.
            right = [self.pick(-2, 2, 3)] if self.pick(0, 1) else self.op("Max", right, [1])
        return self.op(kind, left) if kind == "Abs" else self.op(kind, left, right)

    def count(self):
        return self.op("Min", self.op("Max", self.size(), [1]), [12])

    def make_slice(self, x, shape):
        step = self.pick(1, 1, 1, 2, 3, -1, -2)
        start, end = (self.pick([self.pick(0, 1, 2, -1, -2, -5, 7, END, -END)], None) or self.size() for _ in "se")
        self.op("Slice", x, start, end, [self.axis(shape)], [step])

    make_another_slice = make_slice

    def make_window(self, x, shape):
        count = len(shape) - 2
        kernel = [self.pick(1, 2, 3, 4) for _ in range(count)]
        options = {"kernel_shape": kernel, "strides": [self.pick(1, 2, 3) for _ in kernel]}
        if mode := self.pick("", "", "", "SAME_UPPER", "SAME_LOWER", "VALID"):
            options["auto_pad"] = mode
        else:
            options["pads"] = [self.random.randrange(size) for size in kernel * 2]
        op = self.pick("Conv", "ConvTranspose", "MaxPool", "AveragePool")
        if op != "AveragePool" and not mode.startswith("SAME"):
            options["dilations"] = [self.pick(1, 1, 2) for _ in kernel]
        if "Pool" in op:
            # Where a window exceeds its input, the specification and onnxruntime disagree.
            spans = [(size - 1) * gap for size, gap in zip(kernel, options.get("dilations", [1] * count), strict=True)]
            x = self.op("Pad", x, [0, 0, *spans, *[0] * len(shape)])
            self.op(op, x, ceil_mode=self.pick(0, 1), **options)
        else:
            self.op(op, x, np.ones([*((2, shape[1]) if op == "Conv" else (shape[1], 2)), *kernel]), **options)

    make_another_window = make_window

    def make_reshape(self, x, shape):
        own = [self.op("Gather", self.op("Shape", x), [axis]) for axis in range(len(shape))]
        target = [*self.random.sample(own, self.random.randint(0, len(own))), [-1], *self.pick([], [[1]], [[2]], [[0]])]
        self.random.shuffle(target)
        self.op("Reshape", x, self.op("Concat", *target, axis=0))

    def make_broadcast(self, x, shape):
        other = self.pick(*(name for name, array in self.arrays.items() if array.dtype == np.float32))
        op = self.pick("Add", "Max", "MatMul", "Concat")
        self.op(op, x, other, **({"axis": self.axis(shape)} if op == "Concat" else {}))

    make_another_broadcast = make_broadcast

    def make_expand(self, x, shape):
        target = self.op("Concat", self.count(), [-1] * len(shape), axis=0)
        ones = self.op("ConstantOfShape", self.op("Shape", target), value=numpy_helper.from_array(np.array([1])))
        self.op("Expand", x, self.op("Where", self.op("Equal", target, self.op("Neg", ones)), ones, target))

    def make_range(self, x, shape):
        start, end = self.op("Squeeze", self.size()), self.op("Squeeze", self.size())
        self.op("Cast", self.op("Range", self.pick(0, start), end, self.pick(1, 1, 2, -1, -3)), to=1)

    def make_resize(self, x, shape):
        self.op("Resize", x, "", [self.pick(1.0, 1.0, 2.0, 0.5, 1.5, 0.7, 1 / 3, 0.6) for _ in shape])

    def make_pad(self, x, shape):
        self.op(
            "Pad", x, self.op("Concat", self.count(), [self.pick(0, 1, 2) for _ in range(2 * len(shape) - 1)], axis=0)
        )

    def make_split(self, x, shape):
        parts = self.pick(2, 3)
        self.op(
            "Split", x, outputs=parts, axis=self.axis(shape), **({"num_outputs": parts} if self.opset >= 18 else {})
        )

    def make_rearrangement(self, x, shape):
        self.pick(
            lambda: self.op("Transpose", x, perm=self.random.sample(range(len(shape)), len(shape))),
            lambda: self.op("Flatten", x, axis=self.axis(shape)),
            lambda: self.op("Unsqueeze", x, [self.axis(shape)]),
            lambda: self.op("Squeeze", x),
            lambda: self.op("Tile", x, self.op("Concat", self.count(), np.ones(len(shape) - 1, int), axis=0)),
            lambda: self.op("ReduceSum", x, [self.axis(shape)], keepdims=self.pick(0, 1)),
            lambda: self.op("DepthToSpace", x, blocksize=2),
            lambda: self.op("TopK", x, self.count(), outputs=2, axis=self.axis(shape)),
        )()

    make_another_rearrangement = make_rearrangement

    def make_selection(self, x, shape):
        where = self.op("NonZero", self.op("Greater", x, self.pick(0.0, 1.5)))
        self.op("GatherND", x, self.op("Transpose", where))

    def make_loop(self, x, shape):
        grown = helper.make_node(*self.pick(("Concat", ["kept", x]), ("Concat", ["kept", "kept"])), ["next"], axis=0)
        body = helper.make_graph(
            [helper.make_node("Identity", ["go"], ["on"]), grown, helper.make_node("Neg", [x], ["each"])],
            "body",
            [helper.make_tensor_value_info(*port) for port in (("trip", 7, []), ("go", 9, []), ("kept", 1, None))],
            [onnx.ValueInfoProto(name=name) for name in ("on", "next", "each")],
        )
        trips = self.pick(1, 3, None) or self.op("Squeeze", self.op("Min", self.count(), [3]))
        self.op("Loop", trips, True, x, outputs=2, body=body)

    def make_branch(self, x, shape):
        def branch(op):
            return helper.make_graph([helper.make_node(op, [x], [op])], op, [], [onnx.ValueInfoProto(name=op)])

        test = self.op("Less", self.size(), self.size())
        self.op("If", test, then_branch=branch("Relu"), else_branch=branch(self.pick("Neg", "Transpose")))
