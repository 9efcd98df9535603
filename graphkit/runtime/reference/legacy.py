"""What today's operators meant in older opsets, or to the exporters that misused them, restated for a recent opset."""

from typing import Any

import numpy as np
import onnx

_ELEMENTWISE = frozenset({"Add", "Sub", "Mul", "Div", "Pow", "And", "Or", "Xor", "Equal", "Less", "Greater"})
_ACTIVATIONS = {name.lower(): name for name in ("Relu", "Tanh", "Sigmoid")}
_GRID_MODES = {"bilinear": "linear", "bicubic": "cubic"}
# onnx.reference reads any other text as one of these, without a word. By operator ("" for all) and attribute.
_CHOICES = {
    ("", "approximate"): ("none", "tanh"),
    ("", "auto_pad"): ("", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"),
    ("", "padding_mode"): ("zeros", "border", "reflection"),
    ("BitShift", "direction"): ("LEFT", "RIGHT"),
    ("DepthToSpace", "mode"): ("DCR", "CRD"),
    ("Resize", "nearest_mode"): ("round_prefer_floor", "round_prefer_ceil", "floor", "ceil"),
}
# The opset that changed an operator's defaults, and what they were before.
_OLD_DEFAULTS: dict[str, tuple[int, dict[str, Any]]] = {
    "Concat": (4, {"axis": 1}),
    "Selu": (6, {"alpha": 1.6732, "gamma": 1.0507}),
    "RoiAlign": (16, {"coordinate_transformation_mode": "output_half_pixel"}),
}
_DROPPED_ATTRIBUTES = {"Gemm": ("broadcast",), "BatchNormalization": ("is_test", "spatial")}


def refuse_unknown_choices(op: str, attributes: dict[str, Any]) -> None:
    for (owner, name), choices in _CHOICES.items():
        if owner in ("", op) and attributes.get(name, choices[0]) not in choices:
            raise ValueError(f"the meaning of {name}={attributes[name]!r} is unknown")


def restate(op: str, opset: int, operands: list[Any], attributes: dict[str, Any], outputs: int) -> str:
    """Edits `operands` and `attributes` in place, and gives the operator's present name.

    Attributes that merely became inputs are left to the caller.
    """
    if op in _ELEMENTWISE:
        broadcast, axis = attributes.pop("broadcast", 0), attributes.pop("axis", None)
        if axis is not None and (broadcast or opset > 6):
            operands[1] = aligned_at(operands[1], axis, operands[0].ndim)
    changed, defaults = _OLD_DEFAULTS.get(op, (0, {}))
    if opset < changed:
        attributes.update(defaults | attributes)
    for name in _DROPPED_ATTRIBUTES.get(op, ()):
        attributes.pop(name, None)
    _restate_attributes(op, opset, operands, attributes, outputs)
    _restate_operands(op, opset, operands)
    if op in ("Conv", "ConvInteger", "QLinearConv"):
        _spell_pads(operands[0], operands[3 if op == "QLinearConv" else 1], attributes)
    return "ScatterElements" if op == "Scatter" else op


def _spell_pads(x: np.ndarray, weights: np.ndarray, attributes: dict[str, Any]) -> None:
    """An older onnx.reference takes `auto_pad` from the wrong axes."""
    mode, ones = attributes.get("auto_pad"), (1,) * (x.ndim - 2)
    if mode not in ("VALID", "SAME_UPPER", "SAME_LOWER"):
        return
    strides, gaps = (attributes.get(name) or ones for name in ("strides", "dilations"))
    axes = zip(x.shape[2:], weights.shape[2:], strides, gaps, strict=True)
    short = [(taps - 1) * gap - (size - 1) % stride for size, taps, stride, gap in axes]
    totals = [0 if mode == "VALID" else max(amount, 0) for amount in short]
    before = [(total + (mode == "SAME_LOWER")) // 2 for total in totals]
    attributes.update(auto_pad="NOTSET", pads=(*before, *np.subtract(totals, before).tolist()))


def _restate_attributes(op: str, opset: int, operands: list[Any], attributes: dict[str, Any], outputs: int) -> None:
    match op:
        case "Cast" if isinstance(attributes.get("to"), str):
            attributes["to"] = onnx.TensorProto.DataType.Value(attributes["to"].upper())
        case "Split" if "split" not in attributes and all(operand is None for operand in operands[1:]):
            attributes.setdefault("num_outputs", outputs)
        case "LpPool" | "GlobalLpPool" if "p" in attributes:
            attributes["p"] = int(attributes["p"])
        case "GridSample" if opset >= 20 and attributes.get("mode") in _GRID_MODES:
            attributes["mode"] = _GRID_MODES[attributes["mode"]]
        case "RNN" | "GRU" | "LSTM" if "activations" in attributes:
            names = tuple(_ACTIVATIONS.get(name.lower(), name) for name in attributes["activations"])
            for_one_direction = len(names) == {"RNN": 1, "GRU": 2, "LSTM": 3}[op]
            attributes["activations"] = names * (len(operands[1]) if for_one_direction else 1)
        case "ConstantOfShape" if "value" in attributes:
            value = attributes["value"]
            attributes["value"] = np.asarray(value, np.float32 if isinstance(value, float) else None).reshape(1)


def _restate_operands(op: str, opset: int, operands: list[Any]) -> None:
    match op:
        case "PRelu" if opset < 7 and operands[1].ndim == 1 and operands[1].shape == operands[0].shape[1:2]:
            operands[1] = aligned_at(operands[1], 1, operands[0].ndim)
        case "Tile" if len(operands) == 3:
            repeats = np.ones(operands[0].ndim, np.int64)
            repeats[int(operands[2].item())] = operands[1].item()
            operands[1:] = [repeats]
        case "GroupNormalization" if len(operands[1]) != operands[0].shape[1]:
            operands[1:] = [np.repeat(item, operands[0].shape[1] // len(item)) for item in operands[1:]]
        case "Expand":
            # As in PyTorch, -1 keeps the size.
            operands[1] = np.where(operands[1] == -1, 1, operands[1])
        case "Resize" if len(operands) == 2:
            operands.insert(1, None)
        case "Resize":
            operands[1:] = [None if item is None or not item.size else item for item in operands[1:]]


def aligned_at(operand: np.ndarray, axis: int, rank: int) -> np.ndarray:
    """Pads the shape with ones, so that NumPy lines its first axis up with `axis` of a tensor of this rank."""
    start = axis + rank if axis < 0 else axis
    return operand.reshape(operand.shape + (1,) * max(rank - start - operand.ndim, 0))
