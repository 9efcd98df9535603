"""The encoder of google-t5/t5-small in ONNX, built from its published weights, so that no PyTorch is needed.

Its arithmetic is that of a torch.onnx export; the position buckets, which are integers, come from a table.
"""

import json
from pathlib import Path

import numpy as np
import onnx
from huggingface_hub import hf_hub_download
from onnx import TensorProto, helper, numpy_helper

LAYERS, HEADS, WIDTH, MAX_LENGTH = 6, 8, 512, 512
# Tokenised sentences: two to convert on, and two that the conversion does not see.
SEEN = (
    "13959 1566 12 2968 10 37 629 19 1627 6 11 8 2004 19 2186 145 27 816 5 1",
    "21603 10 2116 43 2008 24 293 53 3 9 1782 19 207 21 25 1",
)
UNSEEN = (
    "13959 1566 12 2379 10 22009 2124 116 8 336 2412 133 1175 5 1",
    "3 12600 7142 10 37 1335 19 30 8 953 5 1",
)


def padded(sentences: tuple[str, ...]) -> dict[str, np.ndarray]:
    rows = [list(map(int, sentence.split())) for sentence in sentences]
    tokens = np.array([row + [0] * (max(map(len, rows)) - len(row)) for row in rows])
    return {"input_ids": tokens, "attention_mask": (tokens != 0).astype(np.int64)}


def _read_safetensors(path: str) -> dict[str, np.ndarray]:
    content = memoryview(Path(path).read_bytes())
    start = 8 + int.from_bytes(content[:8], "little")
    return {
        name: np.frombuffer(content[start:][slice(*entry["data_offsets"])], np.float32).reshape(entry["shape"])
        for name, entry in json.loads(bytes(content[8:start])).items()
        if entry.get("dtype") == "F32"
    }


def _buckets() -> np.ndarray:
    """For each offset from -MAX_LENGTH up: 16 buckets each way, exact below 8 and logarithmic up to 128."""
    offsets = np.arange(-MAX_LENGTH, MAX_LENGTH)
    far = 8 + np.floor(2 * np.log2(np.maximum(abs(offsets), 8) / 8)).astype(np.int64)
    return 16 * (offsets > 0) + np.where(abs(offsets) < 8, abs(offsets), np.minimum(far, 15))


def t5_encoder() -> onnx.ModelProto:
    weights = _read_safetensors(hf_hub_download("google-t5/t5-small", "model.safetensors"))
    ports = [helper.make_tensor_value_info(name, TensorProto.INT64, ["batch", "length"]) for name in padded(SEEN)]
    graph = helper.make_graph([], "t5_encoder", ports, [])

    def value(operand) -> str:
        if isinstance(operand, str):
            return operand
        array = np.asarray(operand, np.float32 if isinstance(operand, float) else None)
        graph.initializer.append(numpy_helper.from_array(array, f"constant_{len(graph.initializer)}"))
        return graph.initializer[-1].name

    def op(kind: str, *operands, **attributes) -> str:
        name = f"/{scope}/{kind}_{len(graph.node)}"
        graph.node.append(helper.make_node(kind, list(map(value, operands)), [f"{name}_output_0"], name, **attributes))
        return f"{name}_output_0"

    def norm(hidden: str, name: str) -> str:
        variance = op("ReduceMean", op("Pow", hidden, 2.0), axes=[-1])
        scale = op("Div", 1.0, op("Sqrt", op("Add", variance, 1e-6)))
        return op("Mul", weights[f"{name}.weight"], op("Mul", hidden, scale))

    def linear(hidden: str, name: str) -> str:
        return op("MatMul", hidden, weights[f"{scope}.{name}.weight"].T)

    def heads(hidden: str, name: str, order: list[int]) -> str:
        split = op("Reshape", linear(hidden, f"SelfAttention.{name}"), [0, 0, HEADS, WIDTH // HEADS])
        return op("Transpose", split, perm=order)

    scope = "encoder"
    hidden = op("Gather", weights["shared.weight"], "input_ids")
    positions = op("Range", 0, op("Gather", op("Shape", "input_ids"), 1), 1)
    offsets = op("Add", op("Sub", positions, op("Unsqueeze", positions, [1])), MAX_LENGTH)
    table = weights["encoder.block.0.layer.0.SelfAttention.relative_attention_bias.weight"]
    bias = op("Transpose", op("Gather", table, op("Gather", _buckets(), offsets)), perm=[2, 0, 1])
    is_token = op("Cast", op("Unsqueeze", "attention_mask", [1, 2]), to=TensorProto.BOOL)
    mask = op("Where", is_token, 0.0, float(np.finfo(np.float32).min))
    for layer in range(LAYERS):
        scope = f"encoder.block.{layer}.layer.0"
        normed = norm(hidden, f"{scope}.layer_norm")
        scores = op("MatMul", heads(normed, "q", [0, 2, 1, 3]), heads(normed, "k", [0, 2, 3, 1]))
        attention = op("Softmax", op("Add", op("Add", scores, bias), mask), axis=-1)
        mixed = op("Transpose", op("MatMul", attention, heads(normed, "v", [0, 2, 1, 3])), perm=[0, 2, 1, 3])
        hidden = op("Add", hidden, linear(op("Reshape", mixed, [0, 0, WIDTH]), "SelfAttention.o"))
        scope = f"encoder.block.{layer}.layer.1"
        inner = op("Relu", linear(norm(hidden, f"{scope}.layer_norm"), "DenseReluDense.wi"))
        hidden = op("Add", hidden, linear(inner, "DenseReluDense.wo"))
    scope = "encoder.final_layer_norm"
    graph.output.append(
        helper.make_tensor_value_info(norm(hidden, scope), TensorProto.FLOAT, ["batch", "length", WIDTH])
    )
    return helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
