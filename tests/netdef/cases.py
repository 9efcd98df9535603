"""Small nets whose results Caffe2 itself has given: see record_caffe2.py, which imports this under Python 3.7."""

import zlib
from itertools import product

import numpy as np

from tests.netdef.nets import net, op

CASES = {}


def f(*shape):
    seed = zlib.crc32(repr((shape, next(_draws))).encode())
    return np.random.RandomState(seed).standard_normal(shape).astype(np.float32)


def positive(*shape):
    return np.abs(f(*shape)) + np.float32(0.1)


def i32(*values):
    return np.array(values, np.int32)


def i64(*values):
    return np.array(values, np.int64)


def _restart():
    """Numbers depend only on their place in a case, so a new case leaves the others' records valid."""
    global _draws
    _draws = iter(range(100))


def whole(name, text, **inputs):
    CASES[name] = (text, inputs)
    _restart()


def case(kind, *arrays, outputs=1, **arguments):
    inputs = {f"x{place}": array for place, array in enumerate(arrays)}
    results = " ".join(f"y{place}" for place in range(outputs))
    text = net(op(kind, " ".join(inputs), results, **arguments), inputs=" ".join(inputs), outputs=results)
    types = [f"{array.dtype}{list(array.shape)}" for array in arrays]
    name = "-".join([kind, *types, *[f"{key}={value}"[:40] for key, value in arguments.items()], str(outputs)])
    whole(name.replace(" ", ""), text, **inputs)


def windows():
    spellings = [
        {"kernel": 3},
        {"kernel": 3, "stride": 2, "pad": 1},
        {"kernel_h": 3, "kernel_w": 3, "stride_h": 2, "stride_w": 1, "pad_t": 1, "pad_l": 0, "pad_b": 2, "pad_r": 1},
        {"kernels": [3, 3], "strides": [1, 3], "pads": [0, 1, 2, 0]},
        {"kernel": 3, "stride_h": 2, "pad_t": 1},
        {"kernel": 3, "stride": 2, "legacy_pad": 1},
        {"kernel": 3, "stride": 2, "legacy_pad": 2},
        {"kernel": 3, "stride": 2, "legacy_pad": 3},
        {"kernel": 3, "stride": 2, "pad": 1, "legacy_pad": 3},
        {"kernel": 3, "stride": 3, "pad": 2, "legacy_pad": 3},
    ]
    for spelling in spellings:
        case("Conv", f(1, 2, 7, 8), f(2, 2, 3, 3), f(2), **spelling)
        case("Conv", f(1, 7, 8, 2), f(2, 3, 3, 2), order="NHWC", **spelling)
        for pool in ("MaxPool", "AveragePool", "LpPool"):
            case(pool, f(1, 2, 7, 8), **spelling)
        for pool in ("MaxPool", "AveragePool"):
            case(pool, f(1, 7, 8, 2), order="NHWC", **spelling)
    for pool, order in product(("MaxPool", "AveragePool", "LpPool"), ("NCHW", "NHWC")):
        case(pool, f(2, 3, 4, 5), global_pooling=1, order=order)
    for pool in ("MaxPool", "AveragePool"):
        case(pool, f(1, 2, 9), kernels=[3], strides=[2], pads=[1, 1])
        case(pool, f(1, 2, 4, 5, 4), kernels=[2, 3, 2], strides=[2, 1, 2])
        case(pool, f(1, 2, 7, 7), kernel=2, stride=2, legacy_pad=3)
        case(pool, f(1, 2, 8, 8), kernel=2, stride=4, legacy_pad=2)
    case("LpPool", f(1, 2, 4, 4), kernel=2, p=1.5)
    case("Conv", f(1, 2, 8, 8), f(2, 2, 1, 1), kernel=1, stride=4, legacy_pad=2)
    case("Conv", f(2, 4, 5, 5), f(6, 2, 3, 3), f(6), kernel=3, group=2)
    case("Conv", f(2, 5, 5, 4), f(6, 3, 3, 2), f(6), kernel=3, group=2, order="NHWC")
    case("Conv", f(1, 2, 7, 7), f(2, 2, 3, 2), kernel_h=3, kernel_w=2, dilation=2)
    case("Conv", f(1, 2, 7, 7), f(2, 2, 2, 2), kernel=2, dilation_h=3, dilation_w=1)
    case("Conv1D", f(1, 2, 9), f(3, 2, 3), f(3), kernels=[3], dilations=[2])
    case("Conv3D", f(1, 2, 4, 4, 4), f(2, 2, 2, 3, 2), kernels=[2, 3, 2], pads=[0, 1, 0, 1, 1, 0])
    for spelling in [
        {"kernel": 3},
        {"kernel": 3, "stride": 2, "pad": 1, "adj": 1},
        {"kernel": 3, "stride_h": 3, "stride_w": 2, "adj_h": 2, "adj_w": 0},
        {"kernels": [3, 3], "strides": [2, 2], "pads": [0, 1, 2, 0], "adjs": [0, 1]},
        {"kernel": 3, "stride": 2, "legacy_pad": 2},
    ]:
        case("ConvTranspose", f(1, 2, 3, 4), f(2, 3, 3, 3), f(3), **spelling)
        case("ConvTranspose", f(1, 3, 4, 2), f(2, 3, 3, 3), order="NHWC", **spelling)
    for mode, order in product(("constant", "reflect", "edge"), ("NCHW", "NHWC")):
        case("PadImage", f(1, 3, 4, 3), mode=mode, order=order, pad_t=1, pad_l=2, pad_b=0, pad_r=1, value=1.5)
    case("PadImage", f(1, 1, 3, 3), pad=1)
    case("PadImage", f(1, 1, 3, 3), pads=[0, 1, 2, 3])


def images():
    case("NCHW2NHWC", f(1, 2, 3, 4))
    case("NHWC2NCHW", f(1, 2, 3, 4, 2))
    case("ChannelShuffle", f(2, 6, 2, 3), group=3, kernel=1)
    case("ChannelShuffle", f(2, 2, 3, 6), group=2, kernel=1, order="NHWC")
    for height, width in [(2.0, 2.0), (3.0, 1.0), (1.5, 0.5), (0.7, 1.3)]:
        case("ResizeNearest", f(1, 1, 10, 7), height_scale=height, width_scale=width)
    case("ResizeNearest", f(1, 1, 3, 4), np.array([2, 1.5], np.float32))
    case("UpsampleBilinear", f(1, 2, 3, 4), height_scale=2.0, width_scale=1.5)
    boxes = np.array([[0, 1, 1, 9, 7], [1, 0, 2, 5.5, 11], [0, 3, 3, 3.2, 3.1]], np.float32)
    case("RoIAlign", f(2, 2, 6, 6), boxes, pooled_h=2, pooled_w=3, spatial_scale=0.5, sampling_ratio=2)
    case("RoIAlign", f(2, 6, 6, 2), boxes, pooled_h=2, pooled_w=2, spatial_scale=0.5, sampling_ratio=1, order="NHWC")
    case("RoIAlign", f(1, 2, 12, 12), boxes[:, 1:], pooled_h=2, pooled_w=2, sampling_ratio=0)
    case("BRGNCHWCToPackedInt8BGRAStylizerDeprocess", f(1, 3, 2, 4) * 100, np.array([100, 120, 140], np.float32))


def normalization():
    for order, shape in [("NCHW", (2, 4, 3, 2)), ("NHWC", (2, 3, 2, 4))]:
        case("SpatialBN", f(*shape), f(4), f(4), f(4), positive(4), is_test=1, epsilon=0.01, order=order)
        case("InstanceNorm", f(*shape), f(4), f(4), order=order)
        case("InstanceNorm", f(*shape), f(4), f(4), epsilon=0.1, order=order, outputs=3)
        case("GroupNorm", f(*shape), f(4), f(4), group=2, order=order, outputs=3)
        case("AffineChannel", f(*shape), f(4), f(4), order=order)
        case("LRN", f(*shape), size=3, alpha=0.5, beta=0.75, bias=2.0, order=order, outputs=2)
        case("PRelu", f(*shape), f(4), order=order)
        case("PRelu", f(*shape), f(1), order=order)
    case("SpatialBN", f(2, 4, 3), f(4), f(4), f(4), positive(4), is_test=1)
    case("LRN", f(1, 3, 2, 2), size=5, alpha=0.001, beta=0.75)
    training = op("SpatialBN", "x s b m v", "y m v mean inverse", is_test=0, momentum=0.8)
    text = net(training, inputs="x s b m v", outputs="y mean inverse")
    whole("SpatialBN-training", text, x=f(3, 2, 2, 2), s=f(2), b=f(2), m=f(2), v=positive(2))
    case("LayerNorm", f(2, 3, 4), outputs=3)
    case("LayerNorm", f(2, 3, 4), axis=-1, epsilon=0.1, outputs=3)
    case("NormalizePlanarYUV", f(2, 3, 2, 2), f(1, 3), positive(1, 3))
    for kind in ("Normalize", "NormalizeL1"):
        case(kind, f(2, 3, 4))
        case(kind, f(2, 3, 4), axis=1)
    case("Softmax", f(2, 3, 4))
    for axis in (0, 2, -1, -2):
        case("Softmax", f(2, 3, 2, 2), axis=axis)
    case("Dropout", f(2, 3), is_test=1, ratio=0.3)


def elementwise():
    plain = """Abs Atan Cbrt Ceil Cos Cosh Cube Elu Exp Floor HardSigmoid LeakyRelu Negative Reciprocal Relu ReluN Selu
        Sigmoid Sign Sin Sinh Softplus Softsign Sqr Swish Tan Tanh ThresholdedRelu Scale Clip Glu Copy Alias
        StopGradient EnsureDense"""
    for kind in plain.split():
        case(kind, f(2, 4) * 2)
    for kind in ("Acos", "Asin", "Log", "Logit", "Rsqrt", "Sqrt"):
        case(kind, positive(2, 3) / 4)
    for kind in ("Elu", "LeakyRelu", "ThresholdedRelu", "HardSigmoid"):
        case(kind, f(8), alpha=0.3)
    case("Selu", f(8), alpha=1.2, scale=1.5)
    case("ReluN", f(8), n=0.5)
    case("Logit", f(8), eps=0.1)
    case("Glu", f(4, 3), dim=0)
    case("Clip", f(8), min=-0.5)
    case("Clip", f(8), max=0.5)
    case("Scale", f(8), scale=-2.5)
    case("ReplaceNaN", np.array([1, np.nan], np.float32), value=7.0)
    case("Mod", i32(-7, -3, 0, 5), divisor=3)
    case("Mod", i64(-7, -3, 0, 5), divisor=-3, sign_follow_divisor=1)
    for to in (1, 2, 5, 7, 9, 10, 13, "int64", "FLOAT"):
        case("Cast", f(6) * 9, to=to)
    for kind in ("Add", "Sub", "Mul", "Div", "EQ", "NE", "LT", "LE", "GT", "GE"):
        case(kind, f(2, 1, 3), f(4, 1))
        case(kind, i32(-7, 2, 5), i32(2, 2, -3))
        case(kind, f(2, 3, 4), f(3), broadcast=1, axis=1)
    for shape, arguments in [
        ((3, 4), {}),
        ((), {}),
        ((1, 1, 1, 1, 1), {}),
        ((2,), {"axis": 0}),
        ((2, 3), {"axis": 1}),
        ((1, 3, 1), {"axis": 1}),
        ((2,), {"axis_str": "C"}),
        ((4,), {"axis_str": "C", "order": "NHWC"}),
    ]:
        case("Add", f(2, 2, 3, 4), f(*shape), broadcast=1, **arguments)
    for kind in ("And", "Or", "Xor", "BitwiseAnd", "EQ", "LT"):
        case(kind, f(2, 4) > 0, f(4) > 0, broadcast=1)
    for kind in ("BitwiseAnd", "BitwiseOr", "BitwiseXor"):
        case(kind, i32(12, 5), i32(10, 3))
    case("Not", f(4) > 0)
    case("Pow", positive(2, 3), exponent=1.5)
    case("Pow", positive(2, 3), f(2), broadcast=1, axis=0)
    for kind in ("Sum", "Mean", "Max", "Min"):
        case(kind, f(2, 3), f(2, 3), f(2, 3))
        case(kind, f(2, 3))
    case("Sum", i32(1, 2), i32(3, 4), i32(5, 6))
    case("WeightedSum", f(2, 3), f(1), f(2, 3), f(1))
    case("Where", f(2, 3) > 0, f(2, 3), f(2, 3))
    case("Where", f(4) > 0, f(4) > 0, f(4) > 0)
    case("Where", np.array([True, False]), f(2, 3), f(2, 3), broadcast_on_rows=1)
    case("Conditional", np.array([True, False]), f(2, 3), f(2, 3))


def linear():
    case("FC", f(2, 3, 4), f(5, 12), f(5))
    case("FC", f(2, 3, 4), f(5, 3, 4), f(5))
    case("FC", f(2, 3, 4), f(5, 4), f(5), axis=2)
    case("FC", f(2, 3, 4), f(5, 4), f(5), axis=-1)
    case("FC", f(2, 3), f(5, 6), f(5), axis=0)
    case("FC", f(2, 4), f(1, 1, 5, 4), f(5), axis_w=3)
    case("FCTransposed", f(2, 4), f(4, 5), f(5))
    for a, b in product((0, 1), (0, 1)):
        case("MatMul", f(3, 3), f(3, 3), trans_a=a, trans_b=b)
        case("BatchMatMul", f(2, 3, 3), f(2, 3, 3), trans_a=a, trans_b=b)
    case("MatMul", f(2, 3, 4), f(2, 2, 5), axis_a=2, axis_b=2)
    for left, right in [
        ((2, 2, 3, 4), (4, 5)),
        ((3, 4), (2, 4, 5)),
        ((4,), (4,)),
        ((2, 3, 4), (4,)),
        ((4,), (2, 4, 3)),
    ]:
        case("BatchMatMul", f(*left), f(*right), broadcast=1)
    case("ElementwiseLinear", f(2, 3, 2), f(6), f(6))
    case("RowMul", f(2, 3), f(2))
    for kind in ("DotProduct", "CosineSimilarity", "SquaredL2Distance", "L1Distance"):
        case(kind, f(3, 4), f(3, 4))
        case(kind, f(3), f(3))


def reductions():
    for kind in ("Mean", "Sum", "Max", "Min", "L1", "L2"):
        case(f"Reduce{kind}", f(2, 3, 4))
        case(f"Reduce{kind}", f(2, 3, 4), keepdims=0)
        case(f"Reduce{kind}", f(2, 3, 4), axes=[2, 0], keepdims=0)
    case("ReduceSum", i32(1, 2, 3), axes=[0])
    for end, kind in product(("Front", "Back"), ("Mean", "Sum", "Max")):
        for count in (0, 1, 2, 3):
            case(f"Reduce{end}{kind}", f(2, 3, 4), num_reduce_dim=count)
        case(f"Reduce{end}{kind}", f(3, 2, 3), i32(3, 1, 2, 0, 2, 3))
    case("ReduceFrontSum", np.arange(6).reshape(3, 2), i32(2, 3))
    for kind in (
        "ReduceTailSum",
        "RowwiseMax",
        "ColwiseMax",
        "SumElements",
        "SumSqrElements",
        "LpNorm",
        "AveragedLoss",
    ):
        case(kind, f(2, 3, 4))
    case("SumElements", f(2, 3), average=1)
    case("LpNorm", f(2, 3), p=1, average=1)
    case("Moments", f(2, 3, 4), outputs=2)
    case("Moments", f(2, 3, 4), axes=[1], keepdims=0, outputs=2)
    for kind in ("ArgMax", "ArgMin"):
        case(kind, f(2, 3, 4))
        case(kind, f(2, 3, 4), axis=1, keepdims=0)
    case("TopK", f(2, 5), k=2, outputs=2)
    case("TopK", f(2, 4, 3), k=2, axis=1, outputs=3)
    case("LabelCrossEntropy", positive(3, 4), i32(0, 3, 1))
    case("SoftmaxWithLoss", f(3, 4), i32(0, 3, 1), outputs=2, scale=2.0)
    case("SoftmaxWithLoss", f(3, 4), i32(0, 3, 1), positive(3), outputs=2)


def tensors():
    for kind in ("Shape", "Size", "IsEmpty", "HasElements", "Flatten", "FlattenToVec", "MergeDim", "Transpose"):
        case(kind, f(2, 3, 4))
    case("Shape", f(2, 3, 4), axes=[2, 0])
    case("Flatten", f(2, 3, 4), axis=0)
    case("Flatten", f(2, 3, 4), axis=3)
    case("Transpose", f(2, 3, 4), axes=[1, 2, 0])
    case("PrependDim", f(6, 2), dim_size=3)
    case("ExpandDims", f(2, 3), dims=[3, 0])
    case("Squeeze", f(1, 2, 1, 1), dims=[0, 2])
    case("Reshape", f(2, 3, 4), shape=[0, -1, 2], outputs=2)
    case("Reshape", f(2, 3, 4), i32(4, 0, -1), outputs=2)
    case("Reshape", f(2, 3, 4), i64(6, 4), outputs=2)
    case("ResizeLike", f(2, 3), f(3, 2))
    for arguments in [{}, {"order": "NHWC"}, {"axis": 0}, {"axis": -1}, {"axis": 2, "add_axis": 1}, {"add_axis": 1}]:
        case("Concat", f(2, 2, 2, 2), f(2, 2, 2, 2), outputs=2, **arguments)
        case("Split", f(2, 2, 2, 2), outputs=2, **arguments)
    case("Concat", f(2, 3), f(2, 3), axis=-1, add_axis=1, outputs=2)
    case("DepthConcat", f(1, 2, 2), f(1, 3, 2), outputs=2)
    case("Split", f(2, 6), split=[1, 3, 2], outputs=3)
    case("Split", f(5, 2), i32(4, 1), axis=0, outputs=2)
    for starts, ends in [
        ([0, 1], [-1, 3]),
        ([0, -3], [-1, -1]),
        ([0, 0], [-1, -2]),
        ([1, 0], [2, 5]),
        ([0, 2], [3, 2]),
    ]:
        case("Slice", f(3, 5), starts=starts, ends=ends)
        whole(
            f"Slice-{starts}-{ends}".replace(" ", ""),
            net(op("Slice", "x starts ends", "y"), inputs="x starts ends", outputs="y"),
            x=f(3, 5),
            starts=i32(*starts),
            ends=i32(*ends),
        )
    case("Tile", f(2, 3), tiles=2, axis=1)
    case("Tile", f(2, 3), i32(3), axis=0)
    case("NumpyTile", f(2, 3), i64(2, 2))
    case("Expand", f(3, 1), i64(2, 1, 4))
    case("Gather", f(4, 3), i32(3, 0, 3, 1).reshape(2, 2))
    case("BatchGather", f(2, 4, 3), i64(3, 0))
    case("BooleanMask", f(4, 2), np.array([True, False, True, True]), outputs=2)
    case("OneHot", i64(0, 2, 1), i64(4))


def segments():
    lengths, indices, ids = i32(0, 2, 0, 3, 1, 0), i64(4, 0, 0, 2, 1, 3), i32(0, 0, 1, 2, 2, 2)
    for kind in ("Sum", "Mean", "Max"):
        case(f"Lengths{kind}", f(6, 2, 2), lengths)
        case(f"Lengths{kind}", f(6), lengths)
        case(f"SortedSegmentRange{kind}", f(6, 2), ids)
    for kind in ("Sum", "Mean"):
        case(f"SparseLengths{kind}", f(5, 3), indices, lengths)
        case(f"SparseLengths{kind}", f(5, 3), i32(), i32(0, 0))
    case("SparseLengthsSum", f(5, 3).astype(np.float16), indices, lengths)
    case("LengthsWeightedSum", f(6, 2), f(6), lengths)
    case("SparseLengthsWeightedSum", f(5, 3), f(6), indices, lengths)
    case("SparseLengthsPositionalWeightedSum", f(5, 3), f(4), indices, lengths)
    for family, labels in [("SortedSegment", ids), ("UnsortedSegment", i32(3, 0, 3, 1, 0, 0))]:
        for kind in ("Sum", "Mean"):
            case(family + kind, f(6, 2), labels)
            case(f"Sparse{family}{kind}", f(5, 2), indices, labels)
        case(f"{family}WeightedSum", f(6, 2), f(6), labels)
        case(f"Sparse{family}WeightedSum", f(5, 2), f(6), indices, labels)
    case("UnsortedSegmentSum", f(6, 2), ids, num_segments=5)
    table = np.arange(0, 240, 12, dtype=np.uint8).reshape(5, 4)
    scale_and_bias = np.array([[0.5, -1], [0.01, 0], [2, 3e-5], [1e-3, -7.25], [0, 1]], np.float32)
    fused = np.concatenate([table, scale_and_bias.view(np.uint8)], axis=1)
    for kind in ("Sum", "Mean"):
        case(f"SparseLengths{kind}Fused8BitRowwise", fused, indices, lengths)
        case(f"SparseLengths{kind}8BitsRowwise", table, indices, lengths, scale_and_bias)
    case("SparseLengthsWeightedSumFused8BitRowwise", fused, f(6), indices, lengths)
    case("SparseLengthsWeightedSum8BitsRowwise", table, f(6), indices, lengths, scale_and_bias)
    case("SparseLengthsWeightedMean8BitsRowwise", table, f(6), indices, lengths, scale_and_bias)
    case("Fused8BitRowwiseQuantizedToFloat", fused)
    case("GatherFused8BitRowwise", fused, indices)
    case("Rowwise8BitQuantizedToFloat", table, scale_and_bias)
    case("SparseToDense", i32(3, 0, 3), f(3, 2))
    case("SparseToDense", i32(3, 0, 3), f(3, 2), f(6, 1))
    case("SparseToDense", i32(3, 0, 3), f(3, 2), output_first_dim=5)
    for kind in ("LengthsToSegmentIds", "LengthsRangeFill", "LengthsToRanges"):
        case(kind, lengths)
    case("LengthsTile", f(6, 2), lengths)


def fills():
    case("ConstantFill")
    case("ConstantFill", shape=[2, 0])
    case("ConstantFill", shape=[2], value=3)
    for dtype in (2, 5, 6, 7, 8, 9, 10):
        case("ConstantFill", f(2, 3), value=1, dtype=dtype)
    case("ConstantFill", f(2), extra_shape=[3], value=1.5, dtype=13)
    case("ConstantFill", i64(2, 3), input_as_shape=1, extra_shape=[2], value=1.5)
    case("GivenTensorFill", shape=[2, 2], values=[1.0, 2.0, 3.0, 4.0])
    case("GivenTensorFill", shape=[300], values=[float(n) for n in range(300)])
    case("GivenTensorFill", shape=[2], values=[1, 2], dtype=10)
    case("GivenTensorDoubleFill", shape=[], values=[1.5])
    for kind in ("Int", "Int64", "Bool"):
        case(f"GivenTensor{kind}Fill", shape=[3], values=[1, 0, 1])
    case("GivenTensorByteStringToUInt8Fill", shape=[3], values=["abc"])
    case("RangeFill", shape=[2, 3])
    case("DiagonalFill", shape=[2, 3], value=2.0)
    case("DiagonalFill", shape=[5, 2], value=2, dtype=2)
    case("Range", np.array(4, np.int64))
    case("Range", np.array(1, np.int32), np.array(4, np.int32))
    case("Range", np.array(3, np.float32), np.array(1, np.float32), np.array(-0.5, np.float32))


def control_flow():
    counter = [op("ConstantFill", "", name, shape=[], value=value) for name, value in (("i", 0), ("one", 1))]
    counter.append(op("ConstantFill", "", "go", shape=[], value=1, dtype=5))
    count, check = op("Add", "i one", "i"), net(op("LT", "i n", "go"), name="check")
    for flag in (True, False):
        given = {"c": np.array(flag)}
        then = net(op("Relu", "x", "y"), name="then")
        text = net(op("Tanh", "x", "y"), op("If", "c", "", then_net=then), inputs="x c", outputs="y")
        whole(f"If-without-else-{flag}", text, x=f(4), **given)
        otherwise = net(op("Concat", "x x", "y sizes", axis=0), name="else")
        text = net(op("If", "c", "y", then_net=then, else_net=otherwise), inputs="x c", outputs="y")
        whole(f"If-of-two-shapes-{flag}", text, x=f(4), **given)
        inner = net(op("Not", "c", "d"), op("If", "d", "y", then_net=then), name="inner")
        text = net(op("Tanh", "x", "y"), op("If", "c", "y", then_net=inner, else_net=inner), inputs="x c", outputs="y")
        whole(f"If-nested-{flag}", text, x=f(4), **given)
        forwarded = {"inner_blobs": ["a", "b", "test"], "outer_blobs_idx": [0, 2, 1]}
        body = net(op("If", "test", "b", then_net=net(op("Relu", "a", "b"), name="then")), name="body")
        ops = op("Tanh", "x", "y"), op("CreateScope", "", "ws"), op("Do", "x c ws", "y ws", net=body, **forwarded)
        whole(f"Do-renaming-{flag}", net(*ops, inputs="x c", outputs="y"), x=f(4), **given)
    for trips in (0, 3):
        given = {"n": np.array(trips, np.int64)}
        step = net(op("Concat", "y x", "z sizes", axis=0), op("Copy", "z", "y"), count, name="step")
        repeat = op("While", "go", "", cond_net=check, loop_net=step)
        whole(
            f"While-growing-{trips}",
            net(*counter, op("Copy", "x", "y"), repeat, inputs="x n", outputs="y i"),
            x=f(2),
            **given,
        )
        step = net(op("Scale", "x", "x", scale=2.0), count, op("LT", "i n", "go"), name="step")
        ops = *counter, op("LT", "i n", "go"), op("While", "go", "x", loop_net=step), op("Relu", "x", "y")
        whole(f"While-without-cond-net-{trips}", net(*ops, inputs="x n", outputs="y"), x=f(3), **given)
        odd = net(op("Scale", "y", "y", scale=3.0), name="odd")
        step = net(
            op("EQ", "i one", "is_one"), op("If", "is_one", "", then_net=odd), op("Add", "y x", "y"), count, name="step"
        )
        repeat = op("While", "go", "y", cond_net=check, loop_net=step)
        whole(
            f"While-around-If-{trips}",
            net(*counter, op("Copy", "x", "y"), repeat, inputs="x n", outputs="y"),
            x=f(2),
            **given,
        )
        inner_check, inner_step = (
            net(op("LT", "j i", "more"), name="c2"),
            net(op("Add", "y x", "y"), op("Add", "j one", "j"), name="s2"),
        )
        inner = op("While", "more", "", cond_net=inner_check, loop_net=inner_step)
        step = net(op("Sub", "i i", "j"), op("Copy", "go", "more"), inner, count, name="step")
        repeat = op("While", "go", "y", cond_net=check, loop_net=step)
        whole(
            f"While-nested-{trips}",
            net(*counter, op("Copy", "x", "y"), repeat, inputs="x n", outputs="y"),
            x=f(2),
            **given,
        )
        branching = net(op("LT", "i n", "go"), op("If", "go", "", then_net=odd), name="check")
        repeat = op("While", "go", "y", cond_net=branching, loop_net=net(op("Add", "y x", "y"), count, name="step"))
        text = net(*counter, op("Copy", "x", "y"), repeat, inputs="x n", outputs="y")
        whole(f"While-with-If-in-cond-net-{trips}", text, x=f(2), **given)
    step = net(op("Cast", "i", "last", to=1), count, name="step")
    repeat = op("While", "go", "last", cond_net=check, loop_net=step)
    whole("While-first-writes-inside", net(*counter, repeat, inputs="n", outputs="last"), n=np.array(3, np.int64))


def only_shaped():
    boxes, info = np.array([[0, 1, 1, 9, 7], [0, 0, 2, 5, 11]], np.float32), np.array([[32, 32, 1]], np.float32)
    case("RoIPool", f(1, 2, 12, 12), boxes, pooled_h=2, pooled_w=3, is_test=0, outputs=2)
    rotated = np.array([[0, 5, 5, 4, 3, 30]], np.float32)
    case("RoIAlignRotated", f(1, 2, 12, 12), rotated, pooled_h=2, pooled_w=3, sampling_ratio=2)
    anchors = np.array([[-4, -4, 4, 4], [-8, -2, 8, 2]], np.float32)
    case("GenerateProposals", positive(1, 2, 4, 4), f(1, 8, 4, 4), info, anchors, min_size=1.0, outputs=2)
    case("BBoxTransform", boxes, f(2, 12), info, weights=[1.0, 1.0, 1.0, 1.0], outputs=2)
    case("BoxWithNMSLimit", positive(2, 3), np.tile(boxes[:, 1:], 3), outputs=6)
    levels = {"rpn_min_level": 2, "rpn_max_level": 3, "roi_min_level": 2, "roi_max_level": 3}
    case("CollectAndDistributeFpnRpnProposals", boxes, boxes, f(2), f(2), outputs=4, **levels)
    case("HeatmapMaxKeypoint", f(2, 3, 4, 4), boxes[:, 1:])
    case("PackedInt8BGRANHWCToNCHWCStylizerPreprocess", np.zeros((1, 2, 5, 4), np.uint8), f(3))
    scaled = {"Y_scale": 1.0, "Y_zero_point": 0}
    probability = {"Y_scale": 1 / 256, "Y_zero_point": 0}
    image = dict(scaled, order="NHWC")
    for kind, inputs, outputs, arguments in [
        ("Conv", "q filter bias", "r", dict(image, kernel=1, stride=2, Y_scale=2.0)),
        ("ConvRelu", "q filter bias", "r", dict(image, kernel=1, Y_scale=2.0)),
        ("FC", "q matrix bias", "r", dict(scaled, Y_scale=2.0)),
        ("MaxPool", "q", "r", dict(image, kernel=2, stride=2)),
        ("AveragePool", "q", "r", dict(image, global_pooling=1)),
        ("SumRelu", "q q", "r", scaled),
        ("Add", "q q", "r", scaled),
        ("Concat", "q q", "r", image),
        ("Concat", "q q", "r", dict(scaled, axis=1)),
        ("Flatten", "q", "r", scaled),
        ("Reshape", "q", "r old", dict(scaled, shape=[2, -1])),
        ("ResizeNearest", "q", "r", dict(scaled, width_scale=2.0, height_scale=1.0)),
        ("ChannelShuffle", "q", "r", dict(image, group=2, kernel=1)),
        ("Softmax", "q", "r", probability),
    ]:
        ops = [
            op("Int8Quantize", "x", "q", **scaled),
            op("Int8GivenTensorFill", "", "filter", shape=[3, 1, 1, 2], values="abcdef", **scaled),
            op("Int8GivenTensorFill", "", "matrix", shape=[3, 16], values="a" * 48, **scaled),
            op("Int8GivenIntTensorFill", "", "bias", shape=[3], values=[1, 2, 3], **scaled),
            op(f"Int8{kind}", inputs, outputs, **arguments),
            op("Int8Dequantize", "r", "y"),
        ]
        whole(f"Int8{kind}-{len(arguments)}-{'axis' in arguments}", net(*ops, inputs="x", outputs="y"), x=f(1, 2, 4, 2))


_restart()
for family in (windows, images, normalization, elementwise, linear, reductions, tensors, segments, fills, control_flow):
    family()
LOWERED = list(CASES)
only_shaped()
ONLY_SHAPED = list(CASES)[len(LOWERED) :]
