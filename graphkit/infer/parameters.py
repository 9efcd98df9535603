"""How many learned numbers a model stores, also where they are packed into bytes or held in attributes."""

from collections.abc import Callable, Iterator
from typing import TypeAlias

from graphkit.ir import Node, Tensor, Value, Wiring
from graphkit.ir.lists import list_items

Count: TypeAlias = Callable[[Node, Tensor], int]

_TREES = "nodes_values base_values"
_LEARNED = {
    "TreeEnsembleRegressor": f"{_TREES} target_weights",
    "TreeEnsembleClassifier": f"{_TREES} class_weights",
    "TreeEnsemble": "nodes_splits leaf_weights membership_values",
    "LinearRegressor": "coefficients intercepts",
    "LinearClassifier": "coefficients intercepts",
    "SVMRegressor": "coefficients support_vectors rho",
    "SVMClassifier": "coefficients support_vectors rho prob_a prob_b",
    "Scaler": "offset scale",
}
CLASSICAL_DOMAIN = "ai.onnx.ml"


def attribute_parameters(node: Node) -> tuple[int, int]:
    """The learned numbers in the attributes of a classical model's node, and their bytes."""
    learned = _LEARNED.get(node.op, "").split()
    count = size = 0
    for attribute in node.attributes:
        if attribute.name.removesuffix("_as_tensor") in learned:
            floats = len(list_items(attribute)) if attribute.kind == "floats" else 0
            tensors = [tensor for tensor in attribute.tensors if tensor.size > 0]
            count += floats + sum(tensor.size for tensor in tensors)
            size += 4 * floats + sum(tensor.nbytes for tensor in tensors)
    return count, size


def weights(wiring: Wiring) -> Iterator[tuple[Value, int, int]]:
    """Each weight that is read, with its parameters and its bytes.

    Sizes, indices and masks are not parameters, nor are the single numbers that Constant nodes hold.
    """
    omitted = _omitted_weights(wiring)
    for value in wiring.values():
        is_stored = value.tensor is not None or (value.producer is not None and value.producer.op == "Constant")
        tensor = value.constant if is_stored else omitted.get(value)
        fewest = 1 if value.producer is None else 2
        if tensor is not None and value.consumers and tensor.dtype not in ("int64", "bool") and tensor.size >= fewest:
            yield value, _parameter_count(value, tensor), tensor.nbytes


def _omitted_weights(wiring: Wiring) -> dict[Value, Tensor]:
    """A print has no numbers, but may state each weight's type."""
    remarks = (remark for remark in wiring.document.remarks if remark.code == "omitted-weights")
    names, found = {name for remark in remarks for name in remark.values}, {}
    for value, port in zip(wiring.main.inputs, wiring.main.graph.inputs, strict=True):
        sizes = tuple(size for size in port.type.shape or () if isinstance(size, int))
        if (port.weight_name or port.name in names) and port.type.dtype and port.type.shape == sizes:
            found[value] = Tensor(port.name, port.type.dtype, sizes)
    return found


def _stated(node: Node, *names: str) -> int | None:
    """The first of these attributes that is a positive number."""
    return next((value for value in map(node.attr, names) if isinstance(value, int) and value > 0), None)


def _packed(*widths: str) -> Count:
    """Bytes filled with numbers whose width one of these attributes states, else four bits."""
    return lambda node, tensor: tensor.size * 8 // (_stated(node, *widths) or 4)


def _matrix(columns: str = "N") -> Count:
    """The stated sizes leave out the padding of the last block."""
    return lambda node, tensor: (_stated(node, "K") or 0) * (_stated(node, columns) or 0) or tensor.size


def _zero_points(node: Node, tensor: Tensor) -> int:
    """One for each block of each column."""
    depth, columns, block = (_stated(node, name) for name in ("K", "N", "block_size"))
    return columns * -(-depth // block) if depth and columns and block else tensor.size


def _experts(layer: int) -> Count:
    packed = _packed(f"fc{layer}_expert_weight_bits", "expert_weight_bits")
    return lambda node, tensor: tensor.size if node.attr("quant_type") == "fp8" else packed(node, tensor)


# The operands of onnxruntime's operators that pack several numbers into each uint8, by position.
_PACKED: dict[str, dict[int, Count]] = {
    "MatMulNBits": {1: _matrix(), 3: _zero_points},
    "MatMulNBitsMlp": {3: _matrix(), 6: _matrix()},
    "MatMulNBitsQkv": {3: _matrix("Nq"), 6: _matrix("Nkv"), 9: _matrix("Nkv")},
    "MatMulNBitsQLoRA": {1: _matrix()},
    "MatMulBnb4": {1: _matrix()},
    "MatMulBlockQuantizedFp4Weight": {1: _packed()},
    "GatherBlockQuantized": {0: _packed("bits"), 3: _packed("bits")},
    "QMoE": {2: _experts(1), 5: _experts(2), 8: _experts(3), 11: _experts(1), 12: _experts(2), 13: _experts(3)},
}


def _parameter_count(value: Value, tensor: Tensor) -> int:
    """The numbers that a weight stands for. A tensor of a narrow type, such as int4, already counts them."""
    if tensor.dtype == "uint8":
        for consumer in value.consumers:
            operands = _PACKED.get(consumer.op, {}) if consumer.domain == "com.microsoft" else {}
            for position, count in operands.items():
                if consumer.inputs[position : position + 1] == (value.name,):
                    return count(consumer, tensor)
    return tensor.size
