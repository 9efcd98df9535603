"""An ATen call in the words of ONNX, as far as pairing values and explaining a fault need them. Nothing runs these."""

from collections.abc import Mapping
from typing import Any

_ALIASES = {
    "Add": "add",
    "Attention": "scaled_dot_product_attention scaled_dot_product_flash_attention_for_cpu",
    "AveragePool": "avg_pool1d avg_pool2d avg_pool3d adaptive_avg_pool1d adaptive_avg_pool2d adaptive_avg_pool3d",
    "BatchNormalization": "batch_norm native_batch_norm native_batch_norm_legit_no_training cudnn_batch_norm",
    "Cast": "to to_copy type_as",
    "Clip": "clamp clamp_min clamp_max hardtanh relu6",
    "Concat": "cat concat concatenate stack",
    "Conv": "conv1d conv2d conv3d convolution",
    "ConvTranspose": "conv_transpose1d conv_transpose2d conv_transpose3d",
    "Div": "true_divide",
    "Equal": "eq",
    "Expand": "expand_as broadcast_to",
    "GRU": "gru",
    "Gather": "embedding index_select select",
    "GatherND": "index",
    "Gemm": "linear addmm",
    "Greater": "gt",
    "GroupNormalization": "group_norm native_group_norm",
    "HardSigmoid": "hardsigmoid",
    "HardSwish": "hardswish",
    "InstanceNormalization": "instance_norm",
    "LSTM": "lstm",
    "LayerNormalization": "layer_norm native_layer_norm",
    "Less": "lt",
    "MatMul": "matmul mm bmm baddbmm",
    "MaxPool": "max_pool1d max_pool2d max_pool3d max_pool2d_with_indices",
    "PRelu": "prelu",
    "Pad": "constant_pad_nd",
    "RMSNormalization": "rms_norm",
    "RNN": "rnn_tanh rnn_relu",
    "ReduceMax": "amax",
    "ReduceMean": "mean",
    "ReduceSum": "sum",
    "Reshape": "view view_as reshape_as unsafe_view unflatten flatten squeeze unsqueeze",
    "Resize": "upsample_nearest1d upsample_nearest2d upsample_linear1d upsample_bilinear2d upsample_bicubic2d",
    "Slice": "narrow",
    "Split": "chunk split_with_sizes unbind",
    "Sub": "rsub",
    "Swish": "silu",
    "Tile": "repeat",
    "Transpose": "t permute movedim swapaxes mT numpy_T",
    "Where": "masked_fill",
}
_OPERATORS = {alias: op for op, aliases in _ALIASES.items() for alias in aliases.split()}
_FLOATS = {"eps": "epsilon", "negative_slope": "alpha"}
_PER_AXIS = {"stride": "strides", "dilation": "dilations", "padding": "pads"}
_WINDOWED = ("Conv", "ConvTranspose", "MaxPool")


def onnx_operator(name: str) -> str:
    """`leaky_relu_` is LeakyRelu."""
    return _OPERATORS.get(name := name.strip("_")) or name.title().replace("_", "")


def operand_names(name: str, names: list[str]) -> list[str]:
    """The arguments whose numbers the call reads, in ONNX's order."""
    if name == "addmm":
        return ["mat1", "mat2", "self"]
    if name.endswith("_like") or name.startswith("new_") or name in ("copy_", "fill_", "zero_"):
        return names[1:]
    return names[:1] if name.endswith("_as") or name == "to" else [one for one in names if one != "out"]


def onnx_attributes(name: str, arguments: Mapping[str, Any], rank: int) -> dict[str, Any]:
    """Those that mean the same in both. `rank` is the first operand's."""
    op = onnx_operator(name)
    found: dict[str, Any] = {
        new: float(arguments[old]) for old, new in _FLOATS.items() if _is_number(arguments.get(old))
    }
    if name == "linear":
        found["transB"] = 1
    if op == "BatchNormalization":
        found["training_mode"] = int(arguments.get("training", False))
    if op == "Gelu":
        found["approximate"] = arguments.get("approximate", "none")
    if op in ("Softmax", "LogSoftmax", "Concat") and name != "stack" and isinstance(arguments.get("dim"), int):
        found["axis"] = arguments["dim"] % max(rank, 1)
    for old, new in _PER_AXIS.items() if op in _WINDOWED else ():
        if isinstance(sizes := arguments.get(old), list) and sizes:
            found[new] = (sizes * (rank - 2) if len(sizes) == 1 else sizes) * (2 if new == "pads" else 1) or None
    return found


def _is_number(item: Any) -> bool:
    return isinstance(item, int | float)
