"""One sound node for each operator, which tests change one attribute or operand at a time."""

from dataclasses import dataclass, field, replace

import numpy as np
import onnx
from onnx import helper, numpy_helper

from tests.repairs.helpers import run

ML, MS = "ai.onnx.ml", "com.microsoft"


@dataclass(frozen=True)
class Fed:
    """An operand that is an input of the model. Any other is a constant, and None is left out."""

    shape: tuple
    dtype: str = "float32"


def x(*shape, dtype="float32"):
    return Fed(shape, dtype)


def w(*shape, dtype="float32"):
    """Positive weights; ones, if they are integers."""
    return np.random.default_rng(0).uniform(1, 2, shape).astype(dtype)


def i32(values):
    return np.array(values, "int32")


def as_array(operand):
    array = np.asarray(operand)
    return (
        array.astype("float32")
        if array.dtype == "float64"
        else array.astype(object)
        if array.dtype.kind == "U"
        else array
    )


@dataclass(frozen=True)
class Example:
    op: str
    opset: int
    operands: tuple
    attributes: dict = field(default_factory=dict)
    outputs: int = 1
    domain: str = ""

    def but(self, operands=(), /, *, opset=None, outputs=None, **attributes):
        """`operands` maps positions to new operands. An attribute of None is removed."""
        placed = dict(enumerate(self.operands)) | dict(operands)
        listed = tuple(placed.get(position) for position in range(max(placed, default=-1) + 1))
        merged = {name: value for name, value in (self.attributes | attributes).items() if value is not None}
        return Example(self.op, opset or self.opset, listed, merged, outputs or self.outputs, self.domain)

    def model(self):
        names = ["" if operand is None else f"x{place}" for place, operand in enumerate(self.operands)]
        given = [(name, operand) for name, operand in zip(names, self.operands, strict=True) if name]
        inputs = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(one.dtype)), one.shape)
            for name, one in given
            if isinstance(one, Fed)
        ]
        weights = [numpy_helper.from_array(as_array(one), name) for name, one in given if not isinstance(one, Fed)]
        outputs = [onnx.ValueInfoProto(name=f"y{place}") for place in range(self.outputs)]
        node = helper.make_node(
            self.op, names, [one.name for one in outputs], "node", domain=self.domain, **self.attributes
        )
        opsets = [helper.make_opsetid(*pair) for pair in ({"": 18} | {self.domain: self.opset}).items()]
        graph = helper.make_graph([node], "g", inputs, outputs, weights)
        return helper.make_model(graph, opset_imports=opsets, ir_version=10)

    def feeds(self, **sizes):
        def filled(one):
            shape = [sizes.get(size, size) for size in one.shape]
            if one.dtype == "object":
                return np.full(shape, "a", object)
            numbers = np.random.default_rng(1).normal(size=shape)
            return np.asarray(numbers if "float" in one.dtype else np.ones(shape)).astype(one.dtype)

        return {f"x{place}": filled(one) for place, one in enumerate(self.operands) if isinstance(one, Fed)}

    def refusal(self):
        """What onnxruntime says, or "" if it runs the node."""
        try:
            run(self.model(), self.feeds())
        except Exception as error:
            return str(error)
        return ""


def node(op, opset, *operands, outputs=1, domain="", **attributes):
    return Example(op, opset, operands, attributes, outputs, domain)


IMAGE, BYTES = x(2, 4, 6, 6), x(2, 4, 6, 6, dtype="uint8")
SCALE, ZERO = 0.5, np.uint8(1)
Q = (SCALE, ZERO)
WINDOW = {"kernel_shape": [3, 3], "strides": [1, 1], "pads": [1, 1, 1, 1]}
FILTERS = w(6, 4, 3, 3, dtype="uint8")
STUMP = {
    "nodes_treeids": [0, 0, 0],
    "nodes_nodeids": [0, 1, 2],
    "nodes_featureids": [3, 0, 0],
    "nodes_modes": ["BRANCH_LT", "LEAF", "LEAF"],
    "nodes_values": [0.5, 0.0, 0.0],
    "nodes_truenodeids": [1, 0, 0],
    "nodes_falsenodeids": [2, 0, 0],
}
LEAVES = {"treeids": [0, 0], "nodeids": [1, 2], "ids": [0, 1], "weights": [1.0, 1.0]}
SVM = {"kernel_type": "RBF", "kernel_params": [0.1, 0.0, 3.0], "support_vectors": [0.5] * 8, "rho": [0.1]}


def recurrent(op, gates, *extra, **attributes):
    operands = x(5, 2, 3), w(1, gates * 4, 3), w(1, gates * 4, 4), w(1, gates * 8), i32([5, 4]), x(1, 2, 4), *extra
    return node(op, 14, *operands, hidden_size=4, **attributes)


def tensor(values, dtype="float32"):
    return numpy_helper.from_array(np.array(values, dtype))


_STANDARD = [
    node("AffineGrid", 20, x(2, 2, 3), [2, 3, 4, 4]),
    node("ArgMax", 13, x(2, 3)),
    node(
        "Attention",
        23,
        x(2, 4, 3, 8),
        x(2, 2, 5, 8),
        x(2, 2, 5, 6),
        x(2, 4, 3, 7),
        x(2, 2, 2, 8),
        x(2, 2, 2, 6),
        outputs=3,
    ),
    node("AveragePool", 19, IMAGE, dilations=[1, 1], **WINDOW),
    node("BatchNormalization", 15, IMAGE, w(4), w(4), w(4), w(4)),
    node("BitShift", 11, x(3, dtype="uint8"), w(3, dtype="uint8"), direction="LEFT"),
    node("Celu", 12, x(3)),
    node("CenterCropPad", 18, x(4, 5), [3, 6], axes=[0, 1]),
    node("Clip", 13, x(2, 3), 0.0, 1.0),
    node("Col2Im", 18, x(1, 4, 9), [4, 4], [2, 2], strides=[1, 1], dilations=[1, 1], pads=[0, 0, 0, 0]),
    node("Compress", 11, x(2, 3), [True, False], axis=0),
    node("ConstantOfShape", 20, [2, 3]),
    node("Conv", 13, IMAGE, w(6, 2, 3, 3), w(6), group=2, dilations=[1, 1], **WINDOW),
    node("ConvInteger", 13, BYTES, FILTERS, ZERO, ZERO, **WINDOW),
    node("ConvTranspose", 13, IMAGE, w(4, 3, 3, 3), w(6), group=2, dilations=[1, 1], output_padding=[0, 0], **WINDOW),
    node("CumSum", 14, x(2, 3), 1),
    node("DFT", 20, x(2, 8, 1), 8, 1),
    node("DeformConv", 19, IMAGE, w(6, 4, 3, 3), x(2, 18, 6, 6), w(6), x(2, 9, 6, 6), **WINDOW),
    node("DepthToSpace", 13, IMAGE, blocksize=2),
    node("Dropout", 13, x(2, 3), 0.5, False),
    node("Einsum", 12, x(2, 3), x(3, 4), equation="ij,jk->ik"),
    node("Expand", 13, x(2, 1), [2, 3]),
    node("EyeLike", 9, x(2, 3)),
    node("GRU", 14, *recurrent("GRU", 3).operands, hidden_size=4, activations=["Sigmoid", "Tanh"]),
    node("Gather", 13, x(4, 3), [0, 3]),
    node("GatherElements", 13, x(4, 3), [[0, 3, 1]]),
    node("GatherND", 13, x(4, 3), [[0, 2], [3, 1]]),
    node("Gelu", 20, x(3)),
    node("Gemm", 13, x(2, 3), w(3, 4), w(4)),
    node("GlobalAveragePool", 13, x(2, 3, 4)),
    node("GlobalLpPool", 13, x(2, 3, 4)),
    node("GlobalMaxPool", 13, x(2, 3, 4)),
    node("GridSample", 20, IMAGE, x(2, 3, 3, 2)),
    node("GroupNormalization", 21, IMAGE, w(4), w(4), num_groups=2),
    node("HannWindow", 17, 8),
    node("InstanceNormalization", 13, x(2, 4, 5), w(4), w(4)),
    node("IsInf", 10, x(3)),
    node("LRN", 13, IMAGE, size=3),
    recurrent("LSTM", 4, x(1, 2, 4), w(1, 12), activations=["Sigmoid", "Tanh", "Tanh"]),
    node("LayerNormalization", 17, x(2, 3, 4), w(4), w(4)),
    node("LpNormalization", 13, x(2, 3)),
    node("LpPool", 18, IMAGE, **WINDOW),
    node("MatMulInteger", 13, x(2, 3, dtype="uint8"), w(3, 4, dtype="uint8"), ZERO, w(4, dtype="uint8")),
    node("MaxPool", 12, IMAGE, dilations=[1, 1], **WINDOW),
    node("MaxRoiPool", 13, IMAGE, [[0.0, 0, 0, 3, 3]], pooled_shape=[2, 2]),
    node("MaxUnpool", 11, x(1, 1, 2, 2), [[[[0, 2], [8, 10]]]], kernel_shape=[2, 2], strides=[2, 2]),
    node("MeanVarianceNormalization", 13, IMAGE, axes=[0, 2, 3]),
    node("MelWeightMatrix", 17, 4, 16, 8000, 0.0, 3000.0),
    node("Mod", 13, x(3, dtype="int64"), [2]),
    node("Div", 14, x(3, dtype="int64"), [2]),
    node("Multinomial", 13, x(2, 3)),
    node("NonMaxSuppression", 11, x(1, 5, 4), x(1, 2, 5), [3], [0.5], [0.1]),
    node("OneHot", 11, x(3, dtype="int64"), 4, [0.0, 1.0]),
    node("PRelu", 16, x(2, 3), w(3)),
    node("Pad", 19, x(2, 3), [1, 1], 0.0, [1]),
    node("QLinearConv", 13, BYTES, *Q, FILTERS, w(6), w(6, dtype="uint8"), *Q, w(6, dtype="int32"), **WINDOW),
    node("QLinearMatMul", 13, x(2, 3, dtype="uint8"), *Q, w(3, 4, dtype="uint8"), w(4), w(4, dtype="uint8"), *Q),
    node("RMSNormalization", 23, x(2, 3, 4), w(4)),
    recurrent("RNN", 1, activations=["Tanh"]),
    node("RandomNormal", 13, shape=[2, 3]),
    node("RandomUniformLike", 13, x(2, 3)),
    node("ReduceSum", 13, x(2, 3), [1]),
    node("Resize", 19, IMAGE, None, [1.0, 1, 2, 2], mode="linear"),
    node("ReverseSequence", 13, x(4, 2), [4, 3]),
    node("RoiAlign", 16, IMAGE, w(3, 4), [0, 1, 1]),
    node("RotaryEmbedding", 23, x(2, 2, 3, 4), w(8, 2), w(8, 2), [[0, 1, 2], [3, 4, 7]]),
    node("STFT", 17, x(1, 16, 1), 4, w(8), 8),
    node("ScatterElements", 18, x(4, 3), [[0, 3, 1]], x(1, 3)),
    node("ScatterND", 18, x(4, 3), [[0, 2], [3, 1]], x(2)),
    node("SpaceToDepth", 13, IMAGE, blocksize=2),
    node("SplitToSequence", 13, x(4, 3), [1, 3]),
    node("StringNormalizer", 10, x(1, 3, dtype="object"), locale="C"),
    node("TensorScatter", 24, x(2, 2, 6, 4), x(2, 2, 2, 4), [0, 4]),
    node(
        "TfIdfVectorizer",
        9,
        x(2, 4, dtype="int64"),
        mode="TF",
        min_gram_length=1,
        max_gram_length=1,
        max_skip_count=0,
        ngram_counts=[0],
        ngram_indexes=[0, 1],
        pool_int64s=[1, 2],
        weights=[1.0, 1.0],
    ),
    node("Tile", 13, x(2, 3), [1, 2]),
    node("TopK", 13, x(2, 3), [2], outputs=2),
    node("Transpose", 13, x(2, 3), perm=[1, 0]),
    node("Trilu", 14, x(3, 3), 1),
    node("Upsample", 9, IMAGE, [1.0, 1, 2, 2], mode="linear"),
]
_CLASSICAL = [
    node("ArrayFeatureExtractor", 1, x(2, 4), [0, 3]),
    node("CategoryMapper", 1, x(2, dtype="int64"), cats_int64s=[1, 2], cats_strings=["a", "b"]),
    node("Imputer", 1, x(2, 4), imputed_value_floats=[1.0] * 4),
    node("LabelEncoder", 2, x(2, dtype="int64"), keys_int64s=[1, 2], values_floats=[1.0, 2.0]),
    node(
        "LinearClassifier",
        1,
        x(2, 4),
        coefficients=[1.0] * 12,
        intercepts=[0.0] * 3,
        classlabels_ints=[0, 1, 2],
        outputs=2,
    ),
    node("LinearRegressor", 1, x(2, 4), coefficients=[1.0] * 8, intercepts=[0.0] * 2, targets=2),
    node("Normalizer", 1, x(2, 4), norm="L1"),
    node("OneHotEncoder", 1, x(2, dtype="int64"), cats_int64s=[1, 2]),
    node(
        "SVMClassifier",
        1,
        x(2, 4),
        coefficients=[1.0, -1.0],
        vectors_per_class=[1, 1],
        classlabels_ints=[0, 1],
        prob_a=[1.0],
        prob_b=[1.0],
        outputs=2,
        **SVM,
    ),
    node("SVMRegressor", 1, x(2, 4), coefficients=[1.0, -1.0], n_supports=2, **SVM),
    node("Scaler", 1, x(2, 4), scale=[1.0] * 4, offset=[0.0] * 4),
    node(
        "TreeEnsemble",
        5,
        x(2, 4),
        n_targets=2,
        tree_roots=[0],
        nodes_featureids=[3],
        nodes_modes=tensor([0], "uint8"),
        nodes_splits=tensor([0.5]),
        nodes_truenodeids=[0],
        nodes_trueleafs=[1],
        nodes_falsenodeids=[1],
        nodes_falseleafs=[1],
        leaf_targetids=[0, 1],
        leaf_weights=tensor([1, 2]),
    ),
    node(
        "TreeEnsembleClassifier",
        3,
        x(2, 4),
        classlabels_int64s=[0, 1],
        outputs=2,
        **STUMP,
        **{f"class_{name}": value for name, value in LEAVES.items()},
    ),
    node(
        "TreeEnsembleRegressor",
        3,
        x(2, 4),
        n_targets=2,
        base_values=[0.0, 0.0],
        **STUMP,
        **{f"target_{name}": value for name, value in LEAVES.items()},
    ),
    node("ZipMap", 1, x(2, 3), classlabels_int64s=[0, 1, 2]),
]
_CONTRIB = [
    node("Attention", 1, x(2, 3, 8), w(8, 24), w(24), num_heads=2),
    node("BiasGelu", 1, x(2, 3, 8), w(8)),
    node("DynamicQuantizeMatMul", 1, x(2, 3), w(3, 4, dtype="uint8"), w(4), w(4, dtype="uint8"), w(4)),
    node("EmbedLayerNormalization", 1, x(2, 3, dtype="int32"), None, w(9, 8), w(5, 8), None, w(8), w(8), outputs=2),
    node("FastGelu", 1, x(2, 3, 8), w(8)),
    node("FusedConv", 1, IMAGE, w(6, 4, 3, 3), w(6), activation="Relu", dilations=[1, 1], **WINDOW),
    node(
        "GroupQueryAttention",
        1,
        x(2, 3, 32),
        x(2, 3, 16),
        x(2, 3, 16),
        None,
        None,
        i32([2, 2]),
        i32(3),
        num_heads=4,
        kv_num_heads=2,
        outputs=3,
    ),
    node("MatMulNBits", 1, x(2, 32), w(4, 2, 8, dtype="uint8"), w(4, 2), K=32, N=4, bits=4, block_size=16),
    node("MultiHeadAttention", 1, x(2, 3, 8), x(2, 5, 8), x(2, 5, 8), w(24), num_heads=2),
    node("QGemm", 1, x(2, 3, dtype="uint8"), *Q, w(3, 4, dtype="uint8"), *Q, None, *Q),
    node("QLinearAdd", 1, BYTES, *Q, BYTES, *Q, *Q),
    node("QLinearAveragePool", 1, BYTES, *Q, *Q, **WINDOW),
    node("QLinearSigmoid", 1, BYTES, *Q, *Q),
    node("RotaryEmbedding", 1, x(2, 2, 3, 4), [[0, 1, 2], [3, 4, 7]], w(8, 2), w(8, 2)),
    node("SkipLayerNormalization", 1, x(2, 3, 8), x(2, 3, 8), w(8), w(8), w(8)),
]
EXAMPLES = {
    **{one.op: one for one in _STANDARD},
    **{one.op: replace(one, domain=ML) for one in _CLASSICAL},
    **{f"ms.{one.op}": replace(one, domain=MS) for one in _CONTRIB},
}
EXAMPLES |= {
    "Attention/3d": node("Attention", 23, x(2, 3, 32), x(2, 5, 16), x(2, 5, 12), q_num_heads=4, kv_num_heads=2),
    "Conv/same": EXAMPLES["Conv"].but(pads=None, auto_pad="SAME_UPPER"),
    "ConvTranspose/same": EXAMPLES["ConvTranspose"].but(pads=None, auto_pad="SAME_UPPER"),
    "ConvTranspose/sized": EXAMPLES["ConvTranspose"].but(pads=None, strides=[2, 2], output_shape=[13, 13]),
    "MaxPool/same": EXAMPLES["MaxPool"].but(pads=None, auto_pad="SAME_UPPER"),
    "AveragePool/same": EXAMPLES["AveragePool"].but(pads=None, auto_pad="SAME_UPPER", kernel_shape=[1, 1]),
    "LpPool/same": EXAMPLES["LpPool"].but(pads=None, auto_pad="SAME_LOWER", kernel_shape=[1, 1]),
    "MaxPool/point": EXAMPLES["MaxPool"].but(pads=None, auto_pad="SAME_UPPER", kernel_shape=[1, 1]),
    "MaxPool/lower": node("MaxPool", 10, x(1, 1, 8), auto_pad="SAME_LOWER", kernel_shape=[1], strides=[1]),
    "Attention/24": node("Attention", 24, x(2, 2, 3, 8), x(2, 2, 5, 8), x(2, 2, 5, 8), x(3, 5)),
    "Attention/25": EXAMPLES["Attention"].but(opset=25),
    "ms.Attention/masked": EXAMPLES["ms.Attention"].but({3: x(2, 3, dtype="int32")}),
    "ms.MatMulNBits/zeros": EXAMPLES["ms.MatMulNBits"].but({3: w(4, 1, dtype="uint8"), 5: w(4)}),
    "ms.MultiHeadAttention/cached": EXAMPLES["ms.MultiHeadAttention"].but(
        {4: x(2, 7, dtype="int32"), 5: x(2, 2, 3, 7), 6: x(2, 2, 2, 4), 7: x(2, 2, 2, 4)}, outputs=3
    ),
    "Pad/reflect": node("Pad", 19, x(2, 3), [0, 2, 0, 2], mode="reflect"),
    "Pad/wrap": node("Pad", 19, x(2, 3), [0, 2, 0, 2], mode="wrap"),
    "Pad/old": node("Pad", 10, x(2, 3), pads=[0, 2, 0, 2], mode="reflect"),
    "Resize/cubic": node("Resize", 19, IMAGE, None, None, [2, 4, 9, 9], mode="cubic"),
    "Resize/nearest": node("Resize", 19, IMAGE, None, [2.0, 2], axes=[2, 3]),
    "Resize/crop": node(
        "Resize", 13, x(4, 4), [0.0, 0, 1, 1], None, [3, 3], coordinate_transformation_mode="tf_crop_and_resize"
    ),
    "RotaryEmbedding/tables": node("RotaryEmbedding", 23, x(2, 3, 8), x(2, 3, 2), x(2, 3, 2), num_heads=2),
}
