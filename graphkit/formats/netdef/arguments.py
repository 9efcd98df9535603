"""The arguments that Caffe2's results do not depend on. A conversion must account for every other one."""

from collections.abc import Container

from graphkit.ir import Node

# Choices of engine, memory and debugging output. Caffe2's helpers also put `order` and `is_test` on operators that
# have no use for them; the rules of those that do, read them.
_HINTS = frozenset(
    """algo convolution_transform_strategy cudnn_exhaustive_search cudnn_state deterministic enable_tensor_core engine
    exhaustive_search float16_compute force_algo force_algo_dgrad force_algo_fwd force_algo_wgrad grad_on_w
    grad_on_weights init_cudnn_state is_learnable is_test net_pos order shared_buffer use_cudnn use_gpu_engine
    ws_nbytes_limit""".split()  # noqa: SIM905
)
_WINDOW = "kernel kernels kernel_h kernel_w stride strides stride_h stride_w dilation dilations dilation_h dilation_w"
_PADS = "pad pads pad_t pad_l pad_b pad_r legacy_pad"
# By the start of an operator's name: what Caffe2 passes over, only checks, or lets an operand or a mode override.
_WITHOUT_EFFECT: dict[str | tuple[str, ...], str] = {
    ("AveragePool", "MaxPool"): f"{_WINDOW} {_PADS} count_include_pad group",
    "BatchGather": "wrap_indices",
    "BatchMatMul": "broadcast use_scratch",
    "Cast": "from_type",
    "ChannelShuffle": _WINDOW,
    ("Concat", "DepthConcat"): "add_axis",
    "ConstantFill": "value",
    "Conv": "no_bias",
    ("DepthSplit", "Split"): "add_axis split",
    "Do": "copy_external_blobs reuse_workspace saved_fwd_blobs",
    "Dropout": "ratio seed",
    "Gather": "dense_gradient wrap_indices",
    ("GaussianFill", "GivenTensor", "MSRAFill", "Uniform", "XavierFill"): "dtype",
    "GroupNorm": "num_groups",
    "Int8Given": "Y_scale Y_zero_point",
    "LpPool": f"{_WINDOW} {_PADS}",
    "PadImage": "kernel kernels kernel_h kernel_w value",
    "Print": "every_n limit message to_file",
    ("ReduceBack", "ReduceFront"): "num_reduce_dims",
    ("ResizeNearest", "UpsampleBilinear"): "height_scale width_scale",
    "Slice": "starts ends",
    "SoftmaxWithLoss": "only_loss",
    "SpatialBN": "momentum",
    "Tile": "axis tiles",
}


def unaccounted(node: Node, read: Container[str]) -> list[str]:
    """The node's arguments that are neither among those `read` nor known to have no effect."""
    names = [one.name for one in node.attributes if one.name not in read and one.name not in _HINTS]
    for start, harmless in _WITHOUT_EFFECT.items():
        if names and node.op.startswith(start):
            names = [name for name in names if name not in harmless.split()]
    return names
