"""Random graphs that move a batch about: each sample gets what it gets alone, or an error is left."""

import os

import numpy as np
from onnx import helper, numpy_helper

import graphkit as gk
from tests.repairs.helpers import run

ROUNDS = int(os.environ.get("GRAPHKIT_FUZZ_ROUNDS", "30"))


class Chain:
    """Each step reads the one before. `x` is a tensor of the last result's shape, by which NumPy tracks that."""

    def __init__(self, seed, shape):
        self.random, self.nodes, self.weights = np.random.default_rng(seed), [], []
        self.last, self.x = "x", np.zeros(shape)

    def constant(self, array):
        self.weights.append(numpy_helper.from_array(np.asarray(array), f"w{len(self.weights)}"))
        return self.weights[-1].name

    def weight(self, shape):
        return self.constant(self.random.standard_normal(shape).astype(np.float32))

    def add(self, op, result, *operands, **attributes):
        self.nodes.append(helper.make_node(op, [self.last, *operands], [f"v{len(self.nodes)}"], **attributes))
        self.last, self.x = self.nodes[-1].output[0], result

    def reshape(self, axis):
        left, shape = self.x.size, []
        for _ in range(self.random.integers(4)):
            shape.append(int(self.random.choice([size for size in range(1, left + 1) if left % size == 0])))
            left //= shape[-1]
        target = [*shape, left]
        if self.random.random() < 0.4:
            target[self.random.integers(len(target))] = -1
        self.add("Reshape", self.x.reshape(target), self.constant(target))

    def transpose(self, axis):
        order = self.random.permutation(self.x.ndim).tolist()
        self.add("Transpose", self.x.transpose(order), perm=order)

    def softmax(self, axis):
        self.add("Softmax", self.x, axis=axis)

    def dense(self, axis):
        self.add("MatMul", self.x @ np.zeros((self.x.shape[-1], 2)), self.weight((self.x.shape[-1], 2)))

    def shift(self, axis):
        self.add("Add", self.x, self.weight(self.x.shape[axis:]))

    def join(self, axis):
        other = self.last if self.random.random() < 0.5 else self.weight(self.x.shape)
        self.add("Concat", np.concatenate([self.x] * 2, axis), other, axis=axis)

    def cut(self, axis):
        start, end = sorted(self.random.choice(self.x.shape[axis] + 1, 2, replace=False))
        self.add("Slice", self.x.take(range(start, end), axis), *(self.constant([n]) for n in (start, end, axis)))

    def pick(self, axis):
        places = self.random.integers(self.x.shape[axis], size=[(1,), (2,), (1, 2)][self.random.integers(3)])
        self.add("Gather", self.x.take(places, axis), self.constant(places), axis=axis)

    def total(self, axis):
        keep = self.x.ndim == 1 or self.random.random() < 0.5
        self.add("ReduceSum", self.x.sum(axis, keepdims=keep), self.constant([axis]), keepdims=int(keep))

    def spread(self, axis):
        self.add("Unsqueeze", np.expand_dims(self.x, axis), self.constant([axis]))
        self.add("Expand", wide := self.x.repeat(2, axis), self.constant(wide.shape))

    def squeeze(self, axis):
        if self.x.shape[axis] == 1 and self.x.ndim > 1:
            self.add("Squeeze", self.x.squeeze(axis), self.constant([axis]))

    def residual(self, axis):
        before, shape = self.last, self.x.shape
        self.reshape(axis)
        self.transpose(axis)
        self.add("Reshape", self.x.reshape(shape), self.constant(shape))
        self.add("Mul", self.x, before)


STEPS = [
    step
    for name, step in vars(Chain).items()
    if callable(step) and name not in ("__init__", "constant", "weight", "add")
]


def random_export(seed, size):
    chain = Chain(seed, (size, 2, 6))
    for step in chain.random.choice([*STEPS, Chain.reshape, Chain.reshape], 5):
        step(chain, int(chain.random.integers(chain.x.ndim)))
    chain.add("Sin", chain.x)
    ports = [helper.make_tensor_value_info(*port) for port in (("x", 1, (size, 2, 6)), (chain.last, 1, chain.x.shape))]
    graph = helper.make_graph(chain.nodes, "g", ports[:1], ports[1:], chain.weights)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)


def holds_each(whole, alone):
    """Whether the samples' results lie in the batch's at some even distance."""
    count = alone[0].size
    return whole.size == count * len(alone) and any(
        np.allclose(whole.reshape(-1, len(alone), run), np.stack([one.reshape(-1, run) for one in alone], 1), atol=1e-4)
        for run in range(1, count + 1)
        if count % run == 0
    )


def test_fuzz_exports_at_batch_one():
    freed = 0
    for seed in range(ROUNDS):
        proto, x = random_export(seed, 1), np.random.default_rng(seed).standard_normal((4, 2, 6), np.float32)
        opened = gk.load(proto, inputs={"x": ("batch", 2, 6)})
        if any(found.fix != "free_batch_size" for found in opened.diagnose() if found.severity == "error"):
            continue
        # Without the run that fix() would add, so that the rewriting alone must be right.
        whole = run(opened.apply("keep_batch_axis").to_onnx(), {"x": x})[0]
        assert holds_each(whole, [run(proto, {"x": sample[None]})[0] for sample in x]), seed
        freed += 1
    assert freed > ROUNDS / 2


def test_fuzz_exports_at_batch_two():
    for seed in range(ROUNDS):
        proto, x = random_export(seed, 2), np.random.default_rng(seed).standard_normal((2, 2, 6), np.float32)
        fixed = gk.load(proto, inputs={"x": ("batch", 2, 6)}).fix()
        result = fixed.to_onnx()
        np.testing.assert_allclose(run(result, {"x": x})[0], run(proto, {"x": x})[0], atol=1e-4, err_msg=str(seed))
        if not [found for found in fixed.diagnose() if found.severity != "note"] and "the length" not in str(
            fixed.changes
        ):
            assert holds_each(
                run(result, {"x": x[[0, 1, 0]]})[0], [run(result, {"x": x[[n]]})[0] for n in (0, 1, 0)]
            ), seed
