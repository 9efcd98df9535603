"""Arguments and edge values, as the Caffe2 in PyTorch 1.8.1 treats them: see record_caffe2.py."""

import numpy as np

from tests.netdef.nets import net, op

CASES = {}


def case(kind, *arrays, outputs=1, **arguments):
    inputs = {f"x{place}": array for place, array in enumerate(arrays)}
    results = " ".join(f"y{place}" for place in range(outputs))
    text = net(op(kind, " ".join(inputs), results, **arguments), inputs=" ".join(inputs), outputs=results)
    CASES[f"{len(CASES)}-{kind}-{'-'.join(arguments)}"] = text, inputs


def floats(*values):
    return np.array(values, np.float32)


def ints(*values):
    return np.array(values, np.int32)


def f(*shape):
    return np.random.RandomState(len(CASES) + sum(shape)).standard_normal(shape).astype(np.float32)


for clip in (0, 1):
    case("FloatToHalf", floats(1e5, -1e5, 1.5, np.inf), clip=clip)
for average in (0, 1):
    for weights in ([], [floats(3, 1)], [floats(0, 0)], [floats(1, -1)]):
        options = {"outputs": 2, "average_by_batch_size": average, "scale": 2.0}
        case("SoftmaxWithLoss", f(2, 2), ints(0, 1), *weights, **options)
        case("SoftmaxWithLoss", f(2, 2), floats([0.25, 0.75], [1, 0]), *weights, label_prob=1, **options)
for kind in ("NormalizeL1", "Normalize"):
    case(kind, floats([1e-14, 3e-14], [1, -2]))
for affine in (0, 1):
    case("LayerNorm", f(2, 3), f(3), f(3) * 2, outputs=3, elementwise_affine=affine)
for kind in ("SumElements", "SumSqrElements"):
    case(kind, f(0, 2), average=1)
case("AveragedLoss", f(0))
case("Gather", f(3, 2), ints(-1, 0), wrap_indices=1)
case("Gather", f(2, 3, 2), ints([2], [0]), axis=1, match_outer=1)
case("BatchGather", f(2, 3), ints([2], [0]), match_outer=1)
case("FC", f(2, 3), f(4, 3), f(4), float16_compute=1)
case("MaxPool", f(1, 2, 4, 4), kernel=2, count_include_pad=1, group=2)
case("AveragePool", f(1, 2, 4, 4), global_pooling=1, stride=1, pad=0, count_include_pad=1)
case("Conv", f(1, 2, 3, 3), f(2, 2, 3, 3), kernel=3, no_bias=1)
case("ConvTranspose", f(1, 2, 3, 3), f(2, 2, 2, 2), kernel=2, dilation=2)
case("ChannelShuffle", f(1, 4, 2, 2), group=2, kernel=2, stride=2)
case("PadImage", f(1, 1, 3, 3), pad=1, kernel=2, mode="edge", value=2.0)
case("GroupNorm", f(1, 32, 2, 2), f(32), f(32), num_groups=2, is_test=1)
case("ReduceFrontSum", f(2, 3, 2), num_reduce_dims=2)
case("Concat", f(2, 3), f(2, 3), outputs=2, add_axis=1)
case("Split", f(2, 4), ints(1, 3), outputs=2, axis=1)
case("Split", f(2, 4), outputs=2, add_axis=1)
case("Tile", f(2, 3), ints(2), tiles=3, axis=1)
case("TopK", f(2, 3), np.array([2], np.int64), outputs=2, k=1)
case("Slice", f(3, 3), ints(1, 0), ints(2, -1), starts=[0, 0], ends=[1, -1])
case("ResizeNearest", f(1, 1, 2, 2), floats(2, 2), width_scale=3.0, height_scale=3.0)
case("GivenTensorIntFill", shape=[2], values=[1, 2], dtype=10)
case("SpatialBN", f(2, 2, 2), f(2), f(2), f(2), floats(1, 2), is_test=1, num_batches=2, momentum=0.5)
case("RoIAlign", f(1, 1, 6, 6), floats([0, 1, 1, 4, 3]), pooled_h=2, pooled_w=2, aligned=1)
case("Relu", f(2, 3), order="NHWC", cudnn_exhaustive_search=1)
