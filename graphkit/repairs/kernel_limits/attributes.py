"""The values that kernels take for single attributes."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from graphkit.ir.lists import LIST_DTYPES, distinct_items
from graphkit.messages import listed
from graphkit.repairs.kernel_limits.checking import ATTRIBUTE_VALUE, Fault, Use, limit
from graphkit.rewrite.rewriter import setting


@dataclass(frozen=True, slots=True)
class Allowed:
    """`allows` is asked of each item of a list. The limit holds for the operator's versions in `since`."""

    wording: str
    allows: Callable[[Any], bool]
    since: range = range(2**31)


def one_of(*choices: Any, since: range = range(2**31)) -> Allowed:
    return Allowed(listed((repr(one) for one in choices if one != ""), "or", 12), choices.__contains__, since)


def any_case(*choices: str) -> Allowed:
    return Allowed(one_of(*choices).wording, lambda text: text.lower() in map(str.lower, choices))


POSITIVE = Allowed("more than 0", lambda number: number > 0)
NOT_NEGATIVE = Allowed("0 or more", lambda number: number >= 0)
FLAG = one_of(0, 1)

CONV_KERNELS = "Conv ConvInteger QLinearConv ms.FusedConv ms.QLinearConv"
POOL_KERNELS = "AveragePool LpPool MaxPool ms.QLinearAveragePool ms.NhwcMaxPool"
TREES = "ml.TreeEnsembleClassifier ml.TreeEnsembleRegressor"
_WINDOWS = f"{CONV_KERNELS} {POOL_KERNELS} ConvTranspose"
_SCORING = f"{TREES} ml.LinearClassifier ml.LinearRegressor ml.SVMClassifier ml.SVMRegressor"
_FUSED_NORMALIZATIONS = "ms.EmbedLayerNormalization ms.SkipLayerNormalization ms.SkipSimplifiedLayerNormalization"
_ACTIVATIONS = "Relu Tanh Sigmoid Affine LeakyRelu ThresholdedRelu ScaledTanh HardSigmoid Elu Softsign Softplus"
_COORDINATES = (
    "half_pixel half_pixel_symmetric pytorch_half_pixel align_corners asymmetric "
    "tf_half_pixel_for_nn tf_crop_and_resize"
)
_BRANCHES = "BRANCH_LEQ BRANCH_LT BRANCH_GTE BRANCH_GT BRANCH_EQ BRANCH_NEQ BRANCH_MEMBER LEAF"

# Operators, their attributes, and the values allowed. The shape rules see to strides, dilations and axes.
_ROWS: list[tuple[str, str, Allowed]] = [
    (_WINDOWS, "auto_pad", one_of("NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER", "")),
    (f"{_WINDOWS} DeformConv", "pads", NOT_NEGATIVE),
    (f"{POOL_KERNELS} MaxUnpool", "kernel_shape", POSITIVE),
    ("Attention", "scale", POSITIVE),
    ("BitShift", "direction", one_of("LEFT", "RIGHT")),
    ("Col2Im", "strides dilations", POSITIVE),
    ("Col2Im", "pads", NOT_NEGATIVE),
    ("ConvTranspose", "output_padding", NOT_NEGATIVE),
    ("CumSum CumProd", "exclusive reverse", FLAG),
    ("DeformConv", "offset_group", POSITIVE),
    ("DepthToSpace SpaceToDepth", "blocksize", POSITIVE),
    ("DepthToSpace SpaceToDepth", "mode", one_of("DCR", "CRD")),
    ("GatherND", "batch_dims", NOT_NEGATIVE),
    ("Gelu", "approximate", one_of("none", "tanh")),
    ("GridSample", "mode", one_of("bilinear", "nearest", "bicubic", since=range(20))),
    ("GridSample", "mode", one_of("linear", "nearest", "cubic", since=range(20, 2**31))),
    ("GridSample", "padding_mode", one_of("zeros", "border", "reflection")),
    ("GRU LSTM RNN", "activations", any_case(*_ACTIVATIONS.split())),
    ("GRU LSTM", "clip", POSITIVE),
    ("GRU LSTM RNN", "direction", one_of("forward", "reverse", "bidirectional")),
    ("GRU LSTM RNN", "layout", FLAG),
    ("LpNormalization", "p", one_of(1, 2)),
    ("LRN", "alpha beta size", POSITIVE),
    ("MaxPool", "storage_order", FLAG),
    ("MaxRoiPool", "pooled_shape spatial_scale", POSITIVE),
    ("Mod", "fmod", FLAG),
    ("Multinomial", "sample_size", POSITIVE),
    ("NonMaxSuppression", "center_point_box", FLAG),
    ("Pad", "mode", one_of("constant", "reflect", "edge", "wrap")),
    ("RandomNormal RandomNormalLike", "scale", POSITIVE),
    ("Resize Upsample", "mode", one_of("nearest", "linear", "cubic")),
    ("Resize", "coordinate_transformation_mode", one_of(*_COORDINATES.split())),
    ("Resize", "keep_aspect_ratio_policy", one_of("stretch", "not_larger", "not_smaller")),
    ("ReverseSequence", "batch_axis time_axis", Allowed("0 or 1", lambda axis: axis < 2)),
    ("RoiAlign", "mode", any_case("avg", "max")),
    ("RotaryEmbedding ms.RotaryEmbedding", "num_heads rotary_embedding_dim", NOT_NEGATIVE),
    ("StringNormalizer", "case_change_action", one_of("LOWER", "UPPER", "NONE")),
    ("TensorScatter", "mode", one_of("linear", "circular")),
    ("TfIdfVectorizer", "mode", one_of("TF", "IDF", "TFIDF")),
    ("TfIdfVectorizer", "min_gram_length max_gram_length", POSITIVE),
    ("TfIdfVectorizer", "max_skip_count ngram_counts ngram_indexes", NOT_NEGATIVE),
    (_SCORING, "post_transform", one_of("NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT")),
    (TREES, "nodes_modes", one_of(*_BRANCHES.split())),
    ("ml.CastMap", "cast_to", one_of("TO_FLOAT", "TO_STRING", "TO_INT64")),
    ("ml.CastMap", "map_form", one_of("DENSE", "SPARSE")),
    ("ml.LinearRegressor", "targets", POSITIVE),
    ("ml.Normalizer", "norm", one_of("MAX", "L1", "L2")),
    ("ml.SVMClassifier ml.SVMRegressor", "kernel_type", one_of("LINEAR", "POLY", "RBF", "SIGMOID")),
    ("ml.SVMClassifier", "vectors_per_class", NOT_NEGATIVE),
    ("ml.TreeEnsemble", "aggregate_function", one_of(*range(4))),
    ("ml.TreeEnsemble", "post_transform", one_of(*range(5))),
    ("ml.TreeEnsemble ml.TreeEnsembleRegressor", "n_targets", POSITIVE),
    ("ml.TreeEnsembleRegressor", "aggregate_function", one_of("AVERAGE", "SUM", "MIN", "MAX")),
    ("ms.Attention ms.QAttention ms.MultiHeadAttention ms.GroupQueryAttention", "num_heads", POSITIVE),
    ("ms.Attention", "qkv_hidden_sizes", POSITIVE),
    ("ms.Attention", "do_rotary", Allowed("0 on the CPU", lambda flag: flag != 1)),
    (_FUSED_NORMALIZATIONS, "epsilon", NOT_NEGATIVE),
    ("ms.FusedConv", "activation", one_of("Relu", "Tanh", "Sigmoid", "LeakyRelu", "Clip", "HardSigmoid", "HardSwish")),
    ("ms.GroupQueryAttention", "causal", FLAG),
    ("ms.GroupQueryAttention", "qk_output", one_of(0, 1, 2)),
    ("ms.GroupQueryAttention", "kv_num_heads", POSITIVE),
    ("ms.GroupQueryAttention", "k_quant_type v_quant_type", any_case("NONE", "PER_TENSOR", "PER_CHANNEL")),
    ("ms.MatMulNBits", "bits", one_of(2, 4, 8)),
    ("ms.MatMulNBits", "block_size", Allowed("a power of two from 16 on", lambda n: n >= 16 and n.bit_count() == 1)),
]
_TABLE: dict[tuple[str, str], list[Allowed]] = {}
for _ops, _names, _values in _ROWS:
    for _op in _ops.split():
        for _name in _names.split():
            _TABLE.setdefault((_op, _name), []).append(_values)


@limit(*dict.fromkeys(op for op, _ in _TABLE), stage=0)
def attribute_values(use: Use) -> Iterator[Fault]:
    for attribute in use.node.attributes:
        for values in _TABLE.get((use.key, attribute.name), ()):
            if use.defined.since not in values.since:
                continue
            if attribute.kind not in LIST_DTYPES:
                if attribute.value is not None and not values.allows(attribute.value):
                    yield use.refuses(attribute.name, values.wording)
            elif odd := [item for item in distinct_items(attribute) if not values.allows(item)]:
                text = f"has {min(odd)!r} among its {attribute.name}, where onnxruntime needs {values.wording}"
                yield Fault(ATTRIBUTE_VALUE, text)


@limit("BatchNormalization", stage=0)
def training_outputs(use: Use) -> Iterator[Fault]:
    """Whether the mode or the outputs are the mistake, the file does not say."""
    count = len(use.node.outputs)
    if use.defined.since >= 14 and count != (3 if use.node.attr("training_mode") else 1):
        yield use.refuses("training_mode", f"3 outputs in training mode and 1 otherwise; it has {count}")


@limit("RandomUniform", "RandomUniformLike", stage=0)
def ordered_bounds(use: Use) -> Iterator[Fault]:
    if use.node.attr("low", 0.0) > (high := use.node.attr("high", 1.0)):
        yield use.refuses("low", f"it to be at most high, which is {high}")


@limit("ReverseSequence")
def distinct_axes(use: Use) -> Iterator[Fault]:
    if use.node.attr("batch_axis", 1) == use.node.attr("time_axis", 0):
        yield use.refuses("batch_axis", "batch_axis and time_axis to differ")


@limit("RoiAlign", stage=0)
def sampling_ratio(use: Use) -> Iterator[Fault]:
    """torchvision writes -1 for what ONNX calls 0: as many samples as each region takes."""
    if use.node.attr("sampling_ratio", 0) < 0:
        remedy = "gave {} sampling_ratio=0, which adapts to each region"
        yield use.refuses("sampling_ratio", "0 or more", setting(sampling_ratio=0), remedy)


@limit("Transpose")
def negative_permutation(use: Use) -> Iterator[Fault]:
    order = use.node.attr("perm", ())
    if order and -len(order) <= min(order) < 0 and max(order) < len(order):
        forwards = [axis % len(order) for axis in order]
        if len(set(forwards)) == len(order) and use.fact(0).rank in (None, len(order)):
            yield use.refuses("perm", "axes counted from 0", setting(perm=forwards), f"gave {{}} perm={forwards}")
