"""Generated ONNX models of any size."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

WIDTH = 8
BLOCK_NODES = 10
BLOCKS_A_STAGE = 25


def residual_stack(nodes: int, *, scoped: bool = True, faulty_blocks: int = 0) -> onnx.ModelProto:
    """Gated residual blocks of ten nodes that all read one mask.

    Scoped names look like an exporter's ("/stages.0/blocks.3/gate/Mul"); flat ones say nothing.
    In the first `faulty_blocks` blocks, one node multiplies float32 by a float64 scalar.
    """
    random = np.random.default_rng(0)
    graph = helper.make_graph([], "residual_stack", [_port("x"), _port("mask")], [])

    def weight(name: str, values: np.ndarray) -> str:
        graph.initializer.append(numpy_helper.from_array(values, name))
        return name

    def add(scope: str, op: str, *inputs: str) -> str:
        name = f"{scope}/{op}" if scoped else f"n{len(graph.node)}"
        output = f"{name}_output_0" if scoped else f"v{len(graph.node)}"
        graph.node.append(helper.make_node(op, inputs, [output], name))
        return output

    current = "x"
    for block in range(nodes // BLOCK_NODES):
        scope = f"/stages.{block // BLOCKS_A_STAGE}/blocks.{block % BLOCKS_A_STAGE}"
        matrix = weight(f"w{block}", (random.normal(size=(WIDTH, WIDTH)) / WIDTH).astype(np.float32))
        gain = weight(f"gain{block}", np.array(0.5, np.float64 if block < faulty_blocks else np.float32))
        hidden = add(f"{scope}/dense", "Relu", add(f"{scope}/dense", "MatMul", current, matrix))
        gate = add(f"{scope}/gate", "Sigmoid", add(f"{scope}/gate", "Add", current, "mask"))
        gated = add(f"{scope}/gate", "Mul", hidden, gate)
        update = add(f"{scope}/out", "Mul", add(f"{scope}/out", "Softmax", add(f"{scope}/out", "Neg", gated)), gain)
        current = add(scope, "Tanh", add(scope, "Add", current, update))
    graph.output.append(_port(current))
    return helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])


def weight_heavy(megabytes: int) -> onnx.ModelProto:
    """A chain of MatMuls with 4 MiB of weights each."""
    side, layers = 1024, megabytes // 4
    model = helper.make_model(
        helper.make_graph([], "weight_heavy", [_port("h0", side)], [_port(f"h{layers}", side)]),
        ir_version=8,
        opset_imports=[helper.make_opsetid("", 17)],
    )
    matrix = np.random.default_rng(0).normal(size=(side, side)).astype(np.float32) / side
    for layer in range(layers):
        model.graph.initializer.append(numpy_helper.from_array(matrix, f"w{layer}"))
        model.graph.node.append(helper.make_node("MatMul", [f"h{layer}", f"w{layer}"], [f"h{layer + 1}"]))
    return model


def activation_heavy(megabytes: int) -> onnx.ModelProto:
    """A chain of elementwise nodes, which at a batch of 4,096 write 64 MiB each. It has no weights."""
    steps, ops = megabytes // 64, ("Sin", "Abs", "Tanh", "Neg")
    nodes = [helper.make_node(ops[step % len(ops)], [f"h{step}"], [f"h{step + 1}"]) for step in range(steps)]
    graph = helper.make_graph(nodes, "activation_heavy", [_port("h0", 4096)], [_port(f"h{steps}", 4096)])
    return helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])


def _port(name: str, width: int = WIDTH) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, TensorProto.FLOAT, ["batch", width])
