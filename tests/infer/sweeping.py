"""A model's conditions on its sizes, held against onnxruntime at many sizes."""

import numpy as np
from onnx import TensorProto, helper

from graphkit.formats.onnx import from_proto
from graphkit.infer import analyze
from graphkit.infer.requirements import requirements
from graphkit.repairs.kernel_limits.operands import EMPTY_PART
from graphkit.repairs.kernel_limits.releases import caveat
from tests import installed
from tests.infer.helpers import expose_all, random_feeds
from tests.infer.random_models import RandomModel


def requirements_of(proto):
    return requirements(analyze(from_proto(proto)))


def disagreements(proto, points, feeds=random_feeds):
    """The sizes that run against the conditions, and those that fail although a complete list allows them."""
    found, session = requirements_of(proto), expose_all(proto)
    claim = compile(
        " and ".join(f"({one.condition})" for one in found.conditions if not one.when) or "True", "", "eval"
    )
    is_exact = found.is_complete and not any(one.when for one in found.conditions)
    too_strict, too_loose = [], []
    for sizes in points:
        holds = eval(claim, {}, sizes)
        if holds and not is_exact:
            continue
        try:
            session.run(None, feeds(proto, sizes))
        except Exception as error:
            # An older onnxruntime refuses a Split that leaves its last part empty.
            is_older = "Split node" in str(error) and not installed.runs(EMPTY_PART)
            too_loose += [sizes] * bool(holds and not is_older)
        else:
            # An older one also runs some operands that do not fit, unchecked.
            too_strict += [sizes] * (not holds and not caveat())
    return too_strict, too_loose


class DemandingModel(RandomModel):
    """With more of the operators that run only at some sizes."""

    def make_unpadded_window(self, x, shape):
        kernel, op = [self.pick(1, 2, 2, 3) for _ in shape[2:]], self.pick("Conv", "MaxPool", "AveragePool")
        weights = [np.ones([2, shape[1], *kernel])] if op == "Conv" else []
        self.op(op, x, *weights, kernel_shape=kernel, strides=[self.pick(1, 2, 2, 3) for _ in kernel])

    def make_skip_connection(self, x, shape):
        factor, count = self.pick(2, 2, 3), len(shape) - 2
        small = self.op(
            "MaxPool", x, kernel_shape=[factor] * count, strides=[factor] * count, ceil_mode=self.pick(0, 1)
        )
        large = self.op("Resize", small, "", [1.0, 1.0, *[float(factor)] * count])
        self.op("Add", x, large) if self.pick(0, 1) else self.op("Concat", x, large, axis=1)

    def make_windows(self, x, shape):
        target = []
        for axis, size in enumerate(shape):
            own, part = self.op("Gather", self.op("Shape", x), [axis]), self.pick(2, 3, 4)
            target += [self.op("Div", own, [part]), [part]] if size % part == 0 else [self.pick(own, own, own, [size])]
        if self.pick(0, 0, 1):
            target[self.random.randrange(len(target))] = [-1]
        self.op("Reshape", x, self.op("Concat", *target, axis=0))

    def make_positions(self, x, shape):
        length, table = self.op("Gather", self.op("Shape", x), [-1]), np.ones(self.pick(7, 9, 70))
        start = self.pick([0], [2], self.count())
        end = self.op("Add", start, length)
        if self.pick(0, 1):
            rows = self.op("Slice", table, start, end)
        else:
            positions = self.op("Range", self.op("Squeeze", start), self.op("Squeeze", end), 1)
            scaled = self.op(self.pick("Add", "Sub", "Mul", "Div", "Min"), positions, self.pick(1, 2, 8))
            rows = self.op("Gather", self.pick(table, "line"), scaled)
        self.op("Add", x, rows)

    def make_bound(self, x, shape):
        axis = self.axis(shape)
        self.pick(
            lambda: self.op("TopK", x, [self.pick(2, 3, 5)], outputs=2, axis=axis),
            lambda: self.op("Gather", x, self.pick(2, -3, [0, 4]), axis=axis),
            lambda: self.op("Squeeze", x, [axis]),
            lambda: self.op("Split", x, [1, shape[axis] - 1], outputs=2, axis=axis),
            lambda: self.op(
                "Pad", x, [self.pick(0, 0, 1, 2, -1) for _ in shape * 2], mode=self.pick("reflect", "edge", "constant")
            ),
            lambda: self.op("SpaceToDepth", x, blocksize=2),
            lambda: self.op("GlobalAveragePool", x),
            lambda: self.op("Cast", self.op("ArgMax", x, axis=axis), to=TensorProto.FLOAT),
        )()

    make_another_bound = make_bound

    def complete_proto(self):
        proto = self.proto()
        proto.graph.output.extend(helper.make_empty_tensor_value_info(node.output[0]) for node in self.nodes)
        return proto

    def points(self, count):
        """Most are near the sizes that the model was built at, where it is likely to run."""
        for _ in range(count):
            yield {
                name: self.pick(size, self.random.randint(1, 4), self.random.randint(1, 14))
                for name, size in self.sizes.items()
            }
