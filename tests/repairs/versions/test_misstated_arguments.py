"""Each faulty node has a sound twin, which the runtime computes as the oracle."""

import numpy as np
import pytest

import graphkit as gk
from graphkit.runtime.optimizer_faults import loses_outer_weights
from tests.repairs.helpers import applied, assert_gives, codes, errors, findings, parse, repaired, run, runtime_refuses
from tests.repairs.versions.helpers import feeds_for

WEIGHTS = ",".join(str(number * 7 % 23 - 11) for number in range(24))
CONSTANTS = f"""<
    float[4] twice = {{1,1,2,2}}, float[4] half = {{1,1,0.5,0.6}}, float[4] odd = {{1,1,1.3,1.3}}, float[0] none = {{}},
    int64[4] size = {{3,4,8,8}}, int64[4] five = {{3,4,5,5}}, int64[0] nothing = {{}}, int64[2] parts = {{1,3}},
    int64[8] pads = {{0,0,1,1,0,0,1,1}}, float[2] groups = {{2,3}}, float[4] channels = {{2,2,3,3}},
    int8[2,4,3,1] q = {{{WEIGHTS}}}, int8[2,4,1,2] tie = {{3,1,4,1,5,9,2,6,5,3,5,8,9,7,9,3}},
    float[2,1,1,1] kept = {{2,3}}, int8[2] zeros = {{1,1}}, int8 zero = {{1}}, float scale = {{0.1}},
    float[2,2,3,1] blocks = {{1,2,3,4,5,6,7,8,9,10,11,12}}
>"""


def model_of(opset, body):
    ports = "(float[N,4,4,4] x, float[N,2,2,2] grid, float[2,4,3,3] w) => (float[?,?,?,?] y)"
    return parse(f"g {ports} {CONSTANTS} {{ {body} }}", opset, 10)


def refused(model):
    try:
        run(model, feeds_for(model))
    except Exception:
        return True
    return False


PAIR = "a = QuantizeLinear{}(x, scale, zero) y = DequantizeLinear(a, scale, zero)"
FILTERS = "a = DequantizeLinear{} y = Conv(x, a)"
SHRUNK = 'y = Resize<coordinate_transformation_mode="asymmetric", nearest_mode="floor", mode="{}">(x, , half)'
# The opset and the faulty nodes, then the opset and the nodes that were meant.
TWINS = [
    (16, 'y = GridSample<mode="linear">(x, grid)', 20, None),
    (16, 'y = GridSample<mode="cubic">(x, grid)', 20, None),
    (20, 'y = GridSample<mode="bicubic">(x, grid)', 16, None),
    (16, 'y = GridSample<mode="Linear">(x, grid)', 16, "y = GridSample(x, grid)"),
    (20, 'y = GridSample<padding_mode="reflect">(x, grid)', 20, 'y = GridSample<padding_mode="reflection">(x, grid)'),
    (13, 'y = Resize<mode="bicubic">(x, , twice)', 13, 'y = Resize<mode="cubic">(x, , twice)'),
    (10, 'y = Resize<mode="bilinear">(x, twice)', 10, 'y = Resize<mode="linear">(x, twice)'),
    (13, 'y = Pad<mode="replicate">(x, pads)', 13, 'y = Pad<mode="edge">(x, pads)'),
    (13, 'y = Conv<auto_pad="same">(x, w)', 13, "y = Conv<pads=[1,1,1,1]>(x, w)"),
    (13, 'y = Conv<auto_pad="SAME_UPPER", pads=[1,1,1,1]>(x, w)', 13, "y = Conv<pads=[1,1,1,1]>(x, w)"),
    (13, 'y = Conv<auto_pad="VALID", pads=[0,0,0,0]>(x, w)', 13, "y = Conv(x, w)"),
    (18, "a, y = Split<axis=1, num_outputs=2>(x, parts)", 18, "a, y = Split<axis=1>(x, parts)"),
    (18, "a, y = Split<axis=1, num_outputs=2, split=[1,3]>(x)", 18, "a, y = Split<axis=1>(x, parts)"),
    (18, "a, y = Split<axis=1, num_outputs=2>(x, nothing)", 13, "a, y = Split<axis=1>(x)"),
    (18, 'a, y = Split<axis=-1>(x, "")', 13, None),
    (13, "y = Resize(x, , twice, size)", 13, "y = Resize(x, , twice)"),
    (11, 'y = Resize<mode="linear">(x, none, twice, size)', 13, 'y = Resize<mode="linear">(x, , twice)'),
    (19, "y = Resize(x, , twice, nothing)", 13, "y = Resize(x, , twice)"),
    (9, "y = Upsample(x, half)", 13, SHRUNK.format("nearest")),
    (7, 'y = Upsample<mode="linear", scales=[1.0,1.0,0.5,0.6]>(x)', 13, SHRUNK.format("linear")),
    (18, "y = GroupNormalization<num_groups=2>(x, channels, channels)", 21, None),
    (21, "y = GroupNormalization<num_groups=2>(x, groups, groups)", 18, None),
    (21, PAIR.format("<output_dtype=3>"), 21, PAIR.format("")),
    (19, PAIR.format("<output_dtype=3>"), 21, PAIR.format("")),
    (11, FILTERS.format("<axis=0>(q, groups, zeros)"), 13, None),
    (19, FILTERS.format("<axis=1, block_size=2>(q, blocks)"), 21, None),
    (13, FILTERS.format("(q, groups, zeros)"), 13, FILTERS.format("<axis=0>(q, groups, zeros)")),
    (10, FILTERS.format("(q, groups, zeros)"), 13, FILTERS.format("<axis=0>(q, groups, zeros)")),
    (13, FILTERS.format("<axis=7>(tie, groups)"), 13, FILTERS.format("<axis=0>(tie, groups)")),
    (13, FILTERS.format("<axis=0>(q, kept)"), 13, FILTERS.format("<axis=0>(q, groups)")),
    (13, FILTERS.format("<axis=0>(q, groups, zero)"), 13, FILTERS.format("<axis=0>(q, groups, zeros)")),
    (
        21,
        FILTERS.format("<axis=0, block_size=2>(q, blocks)"),
        21,
        FILTERS.format("<axis=1, block_size=2>(q, blocks)"),
    ),
]


@pytest.mark.parametrize(("opset", "faulty", "sound_opset", "sound"), TWINS)
def test_fix_gives_what_was_meant(opset, faulty, sound_opset, sound):
    model, twin = model_of(opset, faulty), model_of(sound_opset, sound or faulty)
    assert refused(model)
    assert len(errors(model)) == 1
    assert errors(twin) == []
    feeds, result = feeds_for(twin), repaired(model)
    assert_gives(result, feeds, *run(twin, feeds), rtol=1e-3)
    assert gk.verify(model, result, inputs=feeds).status != "different"


@pytest.mark.parametrize(
    ("opset", "faulty", "sound"),
    [
        (13, "y = Resize(x, , twice, five)", "y = Resize(x, , , five)"),
        (13, 'y = Resize<mode="linear">(x, , odd, five)', 'y = Resize<mode="linear">(x, , , five)'),
        (13, 'y = Conv<auto_pad="VALID", pads=[1,1,1,1]>(x, w)', "y = Conv(x, w)"),
        (21, PAIR.format("<output_dtype=2>"), PAIR.format("")),
    ],
)
def test_arguments_that_disagree_are_left_to_the_user(opset, faulty, sound):
    model, feeds = model_of(opset, faulty), feeds_for(model_of(opset, sound))
    assert refused(model)
    assert [found.code for found in errors(gk.load(model).fix().to_onnx())] == ["redundant-arguments"]
    assert_gives(applied(model, "drop_conflicting_arguments"), feeds, *run(model_of(opset, sound), feeds))


def test_scales_that_fit_two_axes_are_not_guessed_at():
    (found,) = errors(model_of(13, "y = DequantizeLinear(tie, groups)"))
    assert (found.code, found.fix) == ("quantization-axis", None)


def test_square_weights_without_an_axis_get_a_warning():
    text = "g (float[1,2,1] x) => (float[1,2,1] y) <int8[2,2,1] q = {1,2,3,4}, float[2] s = {1,10}> "
    model, feeds = parse(text + "{ w = DequantizeLinear(q, s) y = Conv(x, w) }"), {"x": np.ones((1, 2, 1), np.float32)}
    assert [found.severity for found in findings(model)] == ["warning"]
    assert_gives(repaired(model), feeds, np.float32([[[21], [43]]]))
    assert_gives(applied(model, "quantization_axis_to_filters"), feeds, np.float32([[[3], [70]]]))


MATRIX = np.arange(9, dtype=np.float32).reshape(3, 3)


@pytest.mark.parametrize(
    ("branch", "weights", "is_refused"),
    [
        ("w = DequantizeLinear(q, s) a = MatMul(x, w)", MATRIX / 2, True),
        ("w = DequantizeLinear(q, each) a = Gemm(x, w)", MATRIX * [1, 2, 4], True),
        ("i = Identity(q) w = DequantizeLinear(i, s) a = MatMul(x, w)", MATRIX / 2, True),
        ("w = DequantizeLinear(q, s) t = Transpose(w) a = MatMul(x, t)", MATRIX.T / 2, True),
        ("k = Constant<value=float {2}>() w = DequantizeLinear(q, k) a = MatMul(x, w)", MATRIX * 2, True),
        ("w = DequantizeLinear<axis=0>(q, each) a = MatMul(x, w)", MATRIX * [[1], [2], [4]], False),
        ("w = DequantizeLinear(q, s) a = Gemm<transB=1>(x, w)", MATRIX.T / 2, False),
    ],
)
def test_outer_weights_that_a_branch_dequantises(branch, weights, is_refused):
    model = parse(f"""g (float[2,3] x, bool c) => (float[2,3] y)
        <uint8[3,3] q = {{0,1,2,3,4,5,6,7,8}}, float s = {{0.5}}, float[3] each = {{1,2,4}}> {{
        y = If(c) <then_branch = t () => (float[2,3] a) {{ {branch} }},
                   else_branch = e () => (float[2,3] a) {{ w = Neg(x) a = Neg(w) }}> }}""")
    x, result = np.float32([[1, -2, 0.3], [4, 5, 6]]), repaired(model)
    is_refused = is_refused and loses_outer_weights()
    assert ("outer-quantized-weights" in codes(model)) == runtime_refuses(model) == is_refused
    assert_gives(result, {"x": x, "c": np.array(True)}, (x @ weights).astype(np.float32))
    assert_gives(result, {"x": x, "c": np.array(False)}, x)
    assert gk.verify(model, result).status != "different"
