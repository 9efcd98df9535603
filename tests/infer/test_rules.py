"""Operators that the random graphs leave out, each run in onnxruntime."""

import numpy as np
import onnx
import onnxruntime as ort
import pytest

from graphkit.formats.onnx import from_proto
from graphkit.infer import analyze
from graphkit.ir import Expr
from tests import installed
from tests.infer.helpers import analysis_of, checked, expose_all, false_claims, parse, random_feeds, run, type_of

SIZES = {"n": 2, "s": 3, "p": 4}, {"n": 1, "s": 7, "p": 1}
LSTM_INPUTS = "float[s,n,3] x, float[2,16,3] w, float[2,16,4] r"
HEADS = "float[n,s,32] q, float[n,s,32] k, float[n,s,32] v"
QUANTIZED = "<float c = {0.5}, uint8 z = {0}>"

RESOLVED = [
    (LSTM_INPUTS, "", 'y, h, c = LSTM <hidden_size=4, direction="bidirectional"> (x, w, r)', "float32[s,2,n,4]"),
    ("float[n,s,3] a, float[3,p] b", "", 'y = Einsum <equation="...ij,jk"> (a, b)', "float32[n,s,p]"),
    ("float[s,n] a, float[p,s] b", "", "y = Gemm <transA=1, transB=1> (a, b)", "float32[n,p]"),
    ("float[n,s] x, float[s] g", "", "o, y, d = LayerNormalization(x, g)", "float32[n,1]"),
    ("int64[2,2] i", "<int64 d = {5}, float[2] v = {0, 1}>", "y = OneHot <axis=1> (i, d, v)", "float32[2,5,2]"),
    ("float[n,2,s,p] x, float[n,5,6,2] g", "", "y = GridSample(x, g)", "float32[n,2,5,6]"),
    ("float[n,s,1] x", "", "y = DFT <onesided=1> (x)", "float32[n,s//2 + 1,2]"),
    ("float[n,s] x", "<int64[2] t = {4, 9}>", "y = CenterCropPad(x, t)", "float32[4,9]"),
    ("float[n,s] x", "", "y, c, z = DynamicQuantizeLinear(x)", "uint8[n,s]"),
    ("uint8[n,s] a, uint8[s,p] b", "", "y = MatMulInteger(a, b)", "int32[n,p]"),
    ("uint8[n,s] a, uint8[s,p] b", QUANTIZED, "y = QLinearMatMul(a, c, z, b, c, z, c, z)", "uint8[n,p]"),
    (
        "float[n,s] a, float[p,s] b",
        "",
        "q = SequenceConstruct(a, b) y = ConcatFromSequence <axis=0> (q)",
        "float32[n + p,s]",
    ),
    (
        "float[n,6] x",
        "<int64 i = {-1}, int64 e = {4}>",
        "q = SplitToSequence <axis=1> (x, e) y = SequenceAt(q, i)",
        "float32[n,2]",
    ),
    (
        "float[n,s] x",
        "<int64 one = {1}>",
        "q = SplitToSequence <axis=1, keepdims=0> (x, one) y = ConcatFromSequence <axis=0, new_axis=1> (q)",
        "float32[s,n]",
    ),
    (
        "float[s] x",
        "<int64[1] zero = {0}, int64[1] two = {2}, int64[1] end = {9223372036854775807}>",
        "tail = Slice(x, two, end) head = Slice(x, zero, two) y = Concat <axis=0> (tail, head)",
        "float32[s]",
    ),
    (
        "float[s] x",
        "<float zero = {0}, float half = {0.5}>",
        "count = Size(x) end = Cast <to=1> (count) y = Range(zero, end, half)",
        "float32[2*s]",
    ),
    (
        "float[s] x, float[p] past, float[128] table",
        "",
        "start = Shape(past) size = Shape(x) end = Add(start, size) rows = Slice(table, start, end) y = Add(x, rows)",
        "float32[s]",
    ),
    ("float[3] x, int64[n] i", "", "y = ai.onnx.ml.ArrayFeatureExtractor(x, i)", "float32[1,n]"),
    ("float[n,s] x", "", "o = Optional(x) y = OptionalGetElement(o)", "float32[n,s]"),
    (
        "float[n,2] x",
        "",
        "y = ai.onnx.ml.LinearRegressor <coefficients=[1.0,2.0], intercepts=[0.0]> (x)",
        "float32[n,1]",
    ),
    ("int64[n] x", "", "y = ai.onnx.ml.OneHotEncoder <cats_int64s=[0,1,2]> (x)", "float32[n,3]"),
    ("int64[n] x", "", "y = ai.onnx.ml.LabelEncoder <keys_int64s=[0], values_floats=[1.0]> (x)", "float32[n]"),
    ("float[n,3] x", "<int64[2] i = {0, 2}>", "y = ai.onnx.ml.ArrayFeatureExtractor(x, i)", "float32[n,2]"),
    (
        "float[n,1] x",
        "",
        "l, y = ai.onnx.ml.LinearClassifier <coefficients=[1.0,2.0,3.0], intercepts=[0.0,0.0,0.0],"
        " classlabels_ints=[0,1,2]> (x)",
        "float32[n,3]",
    ),
    (
        "float[n,s,8] x, float[8,24] w, float[24] b, float[2,n,2,p,4] past",
        "",
        'o, y = com.microsoft.Attention <num_heads=2, unidirectional=1> (x, w, b, "", past)',
        "float32[2,n,2,p + s,4]",
    ),
    (
        f"{HEADS}, float[n,2,p,16] pk, float[n,2,p,16] pv",
        "",
        'o, y, z = com.microsoft.MultiHeadAttention <num_heads=2> (q, k, v, "", "", "", pk, pv)',
        "float32[n,2,p + s,16]",
    ),
    (
        "float[1,s,64] q",
        "<int32[1] one = {1}>",
        "z = Shape <start=1, end=2> (q) t = Cast <to=6> (z) l = Sub(t, one)"
        ' o, y, v = com.microsoft.GroupQueryAttention <num_heads=2, kv_num_heads=1> (q, "", "", "", "", l, t)',
        "float32[1,1,s,16]",
    ),
    (
        "float[n,s,8] x, float[8] g",
        "",
        'o, "", "", y = com.microsoft.SkipLayerNormalization(x, x, g, g)',
        "float32[n,s,8]",
    ),
    (
        "int32[n,s] i, float[9,8] w, float[8] g",
        "",
        "y, m = com.microsoft.EmbedLayerNormalization(i, i, w, w, w, g, g)",
        "float32[n,s,8]",
    ),
    (
        "float[s,n,3] a, float[p,n,3] b",
        "",
        "y = com.microsoft.FusedMatMul <transBatchA=1, transBatchB=1, transB=1> (a, b)",
        "float32[n,s,p]",
    ),
    (
        "float[n,s,16] a, uint8[4,1,8] b, float[4] c",
        "",
        "y = com.microsoft.MatMulNBits <K=16, N=4, bits=4, block_size=16> (a, b, c)",
        "float32[n,s,4]",
    ),
    (
        "uint8[5,16] t, int64[n,s] i, float[5,2] c",
        "",
        "y = com.microsoft.GatherBlockQuantized <bits=4, block_size=16> (t, i, c)",
        "float32[n,s,32]",
    ),
    ("uint8[n,1] a, uint8[s] b", QUANTIZED, "y = com.microsoft.QLinearAdd(a, c, z, b, c, z, c, z)", "uint8[n,s]"),
    (
        "uint8[n] a, uint8[s] b",
        QUANTIZED,
        "y = com.microsoft.QLinearConcat <axis=0> (c, z, a, c, z, b, c, z)",
        "uint8[n + s]",
    ),
    (
        "uint8[n,s,p,3] x",
        QUANTIZED,
        "y = com.microsoft.QLinearGlobalAveragePool <channels_last=1> (x, c, z, c, z)",
        "uint8[n,1,1,3]",
    ),
    ("uint8[n,s] a, uint8[p,s] b", QUANTIZED, "y = com.microsoft.QGemm <transB=1> (a, c, z, b, c, z)", "float32[n,p]"),
]


@pytest.mark.parametrize(
    ("inputs", "constants", "nodes", "expected"), RESOLVED, ids=[case[2][:48] for case in RESOLVED]
)
def test_resolves_to_the_inputs_symbols(inputs, constants, nodes, expected):
    text = f"g ({inputs}) => (y) {constants} {{ {nodes} }}"
    is_too_new = "GatherBlockQuantized <bits" in nodes and not installed.has_attribute("GatherBlockQuantized", "bits")
    analysis = analysis_of(text) if is_too_new else checked(text, *SIZES)
    assert type_of(analysis, "y") == expected
    assert not any(origin.node for origin in analysis.origins.values())


def test_a_data_dependent_size_gets_one_name_that_propagates():
    analysis = checked(
        """g (float[n,s] x) => (y) <float zero = {0}> {
            mask = Greater(x, zero)      found = NonZero(mask)    at = Transpose(found)
            again = Greater(x, zero)     twin = NonZero(again)
            other = Less(x, zero)        rest = NonZero(other)
            y = GatherND(x, at)          both = Concat <axis=1> (twin, rest)
        }""",
        *SIZES,
    )
    assert type_of(analysis, "y") == "float32[found_dim1]"
    assert type_of(analysis, "both") == "int64[2,found_dim1 + rest_dim1]"
    assert analysis.origins["found_dim1"].node.op == "NonZero"


def test_random_masks_do_not_share_a_name():
    text = "g (float[n] x) => (a) { p = Bernoulli(x) q = Bernoulli(x) a = NonZero(p) b = NonZero(q) }"
    analysis = analysis_of(text)
    assert type_of(analysis, "a") != type_of(analysis, "b")


def test_the_length_of_an_axis_is_never_minus_one():
    analysis = checked(
        """g (float[n,1,s] x, float[1,1,3] w, float[1] v) => (y) <int64 m = {-1}, int64 one = {1}> {
            c = Conv(x, w)  t = Shape(c)  keep = Equal(t, m)  target = Where(keep, one, t)  y = Expand(v, target)
        }""",
        *SIZES,
    )
    assert type_of(analysis, "y") == "float32[n,1,s - 2]"


@pytest.mark.parametrize(
    ("opset", "nodes", "expected"),
    [
        (1, "y = Reshape <shape=[0,-1]> (x)", "float32[n,96]"),
        (9, "y = Slice <starts=[1], ends=[-1], axes=[2]> (x)", "float32[n,2,4,8]"),
        (9, "y, i = TopK <k=3> (x)", "float32[n,2,6,3]"),
        (2, "y = Pad <pads=[0,0,1,1,0,0,1,1]> (x)", "float32[n,2,8,10]"),
        (13, "y = ReduceSum <axes=[1], keepdims=0> (x)", "float32[n,6,8]"),
        (11, "a = Constant <value_ints=[0]> () y = Unsqueeze(x, a)", "float32[1,n,2,6,8]"),
        (11, "y = Upsample <scales=[1.0,1.0,2.0,1.5]> (x)", "float32[n,2,12,12]"),
        (99, "t = Constant <value=int32[2] {-1, 8}> () y = Reshape(x, t)", "float32[12*n,8]"),
        (13, "t = Shape(x) y = ConstantOfShape <value=int32 {1}> (t)", "int32[n,2,6,8]"),
        (13, "c = Constant <value=double {2}> () y = Mul(c, x)", "float32[n,2,6,8]"),
        (9, "y = ConstantLike <dtype=7, value=1.0> (x)", "int64[n,2,6,8]"),
    ],
)
def test_old_and_mistaken_forms_are_read_as_meant(opset, nodes, expected):
    analysis = analysis_of(f"g (float[n,2,6,8] x) => (y) {{ {nodes} }}", opset)
    assert (type_of(analysis, "y"), analysis.conflicts) == (expected, [])


def test_an_operator_without_a_rule_keeps_its_symbols_through_onnx():
    analysis = analysis_of("g (float[n,s] x) => (y) { z = Concat <axis=0> (x, x) y = BitCast <to=6> (z) }", 26)
    if not onnx.defs.has("BitCast"):
        assert type_of(analysis, "y") == "?"
        return
    assert type_of(analysis, "y") == "int32[2*n,s]"
    assert isinstance(analysis.outputs(analysis.document.graph.nodes[1])[0].shape[0], Expr)


def test_a_slice_past_the_end_of_a_short_axis_may_be_empty():
    checked(
        """g (float[s] x, float[p] past, float[3] table) => (y) {
            start = Shape(past)  size = Shape(x)  end = Add(start, size)  rows = Slice(table, start, end)
            y = Add(x, rows)
        }""",
        {"s": 1, "p": 5},
        {"s": 2, "p": 1},
    )


def test_a_clamp_at_zero_does_not_set_two_lengths_apart():
    analysis = checked(
        """g (float[1,1,s] x, float[1,1,4] w) => (y) <int64[1] zero = {0}, int64[1] last = {-1}> {
            valid = Conv(x, w)  longer = Conv <pads=[1,0]> (x, w)  cut = Slice(longer, zero, last, last)
            y = Add(valid, cut)
        }""",
        {"s": 4},
        {"s": 9},
    )
    assert type_of(analysis, "y") == "float32[1,1,s - 3]"


def test_sequences_of_one_length_do_not_hold_the_same():
    analysis = checked(
        """g (float[n,9] a, float[n,9] b) => (y) <int64 first = {0}, float zero = {0}> {
            p = SplitToSequence(a)  u = SequenceAt(p, first)  up = Less(u, zero)  y = NonZero(up)
            q = SplitToSequence(b)  v = SequenceAt(q, first)  vp = Less(v, zero)  z = NonZero(vp)
        }""",
        *SIZES,
    )
    assert type_of(analysis, "y") != type_of(analysis, "z")


def test_a_convolutional_network_as_onnxruntime_saves_it(tmp_path):
    proto = parse("""g (float[n,3,s,p] x) => (float[n,20,?,?] y) <float[4] scales = {1, 1, 2, 2}> {
        first = Conv <pads=[1,1,1,1]> (x, w)  small = MaxPool <kernel_shape=[1,1], strides=[2,2]> (first)
        large = Resize <coordinate_transformation_mode="asymmetric", nearest_mode="floor"> (small, "", scales)
        y = Conv(large, v)
    }""")
    for name, shape in (("w", (32, 3, 3, 3)), ("v", (20, 32, 1, 1))):
        proto.graph.initializer.append(onnx.numpy_helper.from_array(np.ones(shape, np.float32), name))
    options = ort.SessionOptions()
    options.optimized_model_filepath, options.log_severity_level = str(tmp_path / "saved.onnx"), 4
    ort.InferenceSession(proto.SerializeToString(), options, providers=["CPUExecutionProvider"])
    saved = onnx.load(options.optimized_model_filepath)
    analysis = analyze(from_proto(saved))
    assert (analysis.conflicts, type_of(analysis, "y")) == ([], "float32[n,20,2*((s + 1)//2),2*((p + 1)//2)]")
    for sizes in SIZES:
        assert false_claims(analysis, run(expose_all(saved), random_feeds(saved, sizes))) == []


def test_dilated_pooling_with_same_padding():
    checked(
        'g (float[1,1,s] x) => (y) { y = MaxPool <kernel_shape=[3], dilations=[2], auto_pad="SAME_UPPER"> (x) }',
        {"s": 8},
    )
