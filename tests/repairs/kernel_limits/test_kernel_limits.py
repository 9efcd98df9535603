"""Each limit against the installed onnxruntime, and each repair against the reference evaluator or NumPy."""

import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator

from graphkit.formats.onnx import to_proto
from graphkit.repairs import fix
from graphkit.repairs.kernel_limits.releases import caveat
from graphkit.runtime.reference.interpreter import Interpreter
from tests import installed
from tests.repairs.helpers import analysis_of, applied, assert_gives, errors, findings, parse, run
from tests.repairs.kernel_limits.examples import EXAMPLES, IMAGE, node, w, x
from tests.repairs.kernel_limits.variants import variants

KERNEL_CODES = {"attribute-value", "operand-value", "operand-shape", "index-out-of-range"}
# The runtime aborts the process on these.
NOT_ASKED = {
    ("RandomNormal", "scale=-1.0"),
    ("RandomNormal", "scale=0.0"),
    ("RandomUniformLike", "high=-1.0"),
}
# Examples with refused variants that only `diagnose(runtime=True)` finds.
INCOMPLETE = """
    AffineGrid CenterCropPad Col2Im Dropout GroupNormalization HannWindow LpNormalization MaxRoiPool MaxUnpool
    MeanVarianceNormalization MelWeightMatrix RMSNormalization ScatterND TfIdfVectorizer SVMClassifier
    SVMRegressor TreeEnsemble TreeEnsembleClassifier TreeEnsembleRegressor ms.DynamicQuantizeMatMul
    ms.EmbedLayerNormalization ms.GroupQueryAttention ms.QGemm ms.RotaryEmbedding ConvTranspose/sized
    Attention/25 MaxPool/same ms.MultiHeadAttention/cached
"""


def faults(example):
    return [found for found in findings(example.model()) if found.code != "untyped-output"]


def is_too_new(example):
    """For an older onnxruntime, by graphkit's account."""
    return bool(caveat()) and any(found.code in ("opset-too-new", "no-kernel") for found in faults(example))


def assert_refused_as_said(example, found=None, label=""):
    """An older release is not asked where it is said to crash or give undefined results."""
    messages = [one.message for one in found or faults(example)]
    if not (caveat() and any(caveat() in message for message in messages)):
        is_let_pass = all("lets that pass" in message for message in messages)
        assert bool(example.refusal()) != is_let_pass, f"{label}: {messages}"


@pytest.mark.parametrize("name", EXAMPLES)
def test_a_variant_is_reported_if_and_only_if_the_runtime_refuses_it(name):
    example = EXAMPLES[name]
    if is_too_new(example):
        assert example.refusal()
        return
    assert example.refusal() == ""
    assert [found.message for found in faults(example) if found.severity == "error"] == []
    for label, variant in variants(example):
        found = [one for one in faults(variant) if one.severity == "error" or one.code in KERNEL_CODES]
        if (name, label) in NOT_ASKED:
            assert found, label
        elif limits := [one for one in found if one.code in KERNEL_CODES]:
            assert_refused_as_said(variant, limits, label)
        elif not found and name not in INCOMPLETE.split() and not (caveat() and label.startswith("locale=")):
            assert variant.refusal() == "", label


def changed(name, *operands, **attributes):
    return EXAMPLES[name].but(*operands, **attributes)


def meant(example, feeds):
    if example.op.endswith("Pool"):  # graphkit's reference leaves these to the runtime.
        return ReferenceEvaluator(example.model()).run(None, feeds)
    return Interpreter(analysis_of(example.model()).wiring, ()).run(feeds).outputs


def fixed(example):
    assert any(found.fix == "fit_kernel_limits" for found in faults(example))
    result = to_proto(fix(analysis_of(example.model())).analysis.document)
    assert errors(result) == []
    return result


DILATED = {"dilations": [2, 3], "kernel_shape": None, "group": None}
VALID_ONNX = [
    changed("Clip", {1: w(3)}),
    changed("Clip", {1: None, 2: x(2, 1)}),
    changed("Clip", {1: w(2, 3), 2: None}),
    changed("Conv/same", {1: w(6, 4, 3, 2)}, **DILATED),
    changed("Conv/same", {1: w(6, 4, 3, 2)}, auto_pad="SAME_LOWER", strides=[2, 3], **DILATED),
    changed("AveragePool", pads=[3, 0, 4, 3], count_include_pad=1),
    changed("MaxPool", pads=[3, 0, 4, 3], dilations=[2, 2]),
    changed("RotaryEmbedding/tables", {1: x(1, 3, 2), 2: x(1, 3, 2)}),
    changed("RotaryEmbedding", {3: [[0, 5, 2]]}),
    changed("Attention", {3: x(2, 1, 1, 7)}),
]


@pytest.mark.parametrize(
    "example", [one for one in VALID_ONNX if one.opset == installed.opset(one.opset)], ids=lambda example: example.op
)
def test_a_repair_computes_what_the_reference_does(example):
    assert_refused_as_said(example)
    feeds = example.feeds()
    assert_gives(fixed(example), feeds, *meant(example, feeds), rtol=1e-3)


SAME_MEANING = [
    ("Conv", {2: w(1, 6, 1, 1)}, {}),
    ("BatchNormalization", {2: w(4, 1)}, {}),
    ("Clip", {2: [[1.0]]}, {}),
    ("Dropout", {1: [0.5]}, {}),
    ("GRU", {}, {"hidden_size": None}),
    ("Resize/nearest", {}, {"antialias": 1}),
    ("RoiAlign", {}, {"sampling_ratio": -1}),
    ("Transpose", {}, {"perm": [-1, 0]}),
    ("ms.QLinearAdd", {1: [0.5]}, {}),
]


@pytest.mark.parametrize(("name", "operands", "attributes"), SAME_MEANING)
def test_a_repair_gives_what_the_sound_spelling_does(name, operands, attributes):
    sound, faulty = EXAMPLES[name], changed(name, operands, **attributes)
    assert_refused_as_said(faulty)
    assert_gives(fixed(faulty), sound.feeds(), *run(sound.model(), sound.feeds()))


@pytest.mark.parametrize("opset", [9, 11, 18])
@pytest.mark.parametrize("mode", ["SAME_UPPER", "SAME_LOWER"])
def test_same_padding_follows_an_open_size(opset, mode):
    example = node("Conv", opset, x(1, 2, "T"), w(3, 2, 2), auto_pad=mode, dilations=[3], strides=[5])
    result = fixed(example)
    for length in range(1, 12):
        feeds = example.feeds(T=length)
        assert_gives(result, feeds, *meant(example, feeds), rtol=1e-3)


def test_same_padding_of_pools():
    dilated = node("MaxPool", 12, x(1, 1, 7), kernel_shape=[3], dilations=[3], auto_pad="SAME_UPPER")
    data = dilated.feeds()["x0"]
    assert run(dilated.model(), {"x0": data})[0].shape != data.shape
    padded = np.pad(data, [(0, 0), (0, 0), (3, 3)], constant_values=-np.inf)
    assert_gives(
        applied(dilated.model(), "pad_dilated_pools"),
        {"x0": data},
        np.max([padded[..., at : at + 7] for at in (0, 3, 6)], 0),
    )
    strided = node("MaxPool", 12, x(1, 1, 7), kernel_shape=[1], strides=[4], auto_pad="SAME_UPPER")
    assert_refused_as_said(strided)
    assert_gives(fixed(strided), {"x0": data}, data[..., ::4])


@pytest.mark.parametrize(("data", "size"), [(IMAGE, 2), (IMAGE, 4), (x(2, 5, 3), 3)])
def test_lrn_of_an_even_size_or_another_rank(data, size):
    example = node("LRN", 13, data, size=size, alpha=0.3)
    assert_refused_as_said(example)
    given = example.feeds()["x0"]
    windows = [given[:, max(at - (size - 1) // 2, 0) : at + size // 2 + 1] for at in range(given.shape[1])]
    squares = np.stack([(window**2).sum(1) for window in windows], 1)
    assert_gives(fixed(example), {"x0": given}, given / (1 + 0.3 / size * squares) ** 0.75)


@pytest.mark.parametrize(
    "example",
    [
        changed("BatchNormalization", training_mode=1),
        changed("Clip", {1: w(4)}),
        changed("Conv", {2: w(2, 3)}),
        changed("GRU", clip=0.0),
        changed("AveragePool", pads=[3, 3, 3, 3]),
        changed("MaxPool", pads=[3, 3, 3, 3]),
        changed("Pad/reflect", {1: [0, 3, 0, 0]}),
        changed("Resize", {2: [1.0, 2, 2, 2]}),
    ],
    ids=lambda example: example.op,
)
def test_a_fault_whose_meaning_is_open_stays(example):
    assert_refused_as_said(example)
    assert len([found for found in faults(example) if found.severity == "error"]) == 1
    assert errors(to_proto(fix(analysis_of(example.model())).analysis.document))


@pytest.mark.parametrize(
    ("length", "offset", "runs"), [(512, 0, True), (513, 0, False), (511, 2, False), (600, -100, True)]
)
def test_many_positions_are_held_to_the_table(length, offset, runs):
    model = parse(f"""g (float[512,1] table) => (float[1,{length},1] y)
        <int64 zero = {{0}}, int64 one = {{1}}, int64 n = {{{length}}},
         int64 offset = {{{offset}}}, int64[1] axes = {{0}}> {{
        range = Range(zero, n, one)  row = Unsqueeze(range, axes)  positions = Add(row, offset)
        y = Gather(table, positions) }}""")
    assert [found.code for found in errors(model)] == ([] if runs else ["index-out-of-range"])
    if runs:
        run(model, {"table": w(512, 1)})
    else:
        with pytest.raises(Exception, match="out of data bounds"):
            run(model, {"table": w(512, 1)})


def test_many_stored_indices_are_held_to_the_table():
    for count in (300, 301):
        example = node("Gather", 13, x(300, 2), np.arange(count))
        assert (
            bool(example.refusal())
            == (count == 301)
            == any(found.severity == "error" for found in errors(example.model()) if found.code in KERNEL_CODES)
        )


@pytest.mark.parametrize("taken", [0, 1])
def test_a_branch_that_never_runs_is_not_held_to_the_limits(taken):
    model = parse(f"""g (float[2,3] x) => (float[2,3] y) <bool c = {{{taken}}}, float[3] low = {{0, 1, 2}}> {{
        y = If(c) <then_branch = a () => (float[2,3] p) {{ p = Clip(x, low) }},
                   else_branch = b () => (float[2,3] q) {{ q = Relu(x) }}> }}""")
    assert [found.code for found in errors(model)] == ["operand-shape"] * taken
    if not taken:
        run(model, {"x": w(2, 3)})


def test_a_sound_node_does_not_vouch_for_one_with_other_numbers():
    model = parse("""g (float[1,2,4,4] x) => (float[N,C,H,W] y, float[N,D,H,W] z)
        <float[4] good = {1, 1, 2, 2}, float[4] bad = {1, 2, 2, 2}> {
        y = Resize<mode = "linear">(x, "", good)  z = Resize<mode = "linear">(x, "", bad) }""")
    assert [found.nodes for found in errors(model)] == [("z",)]


def test_a_constant_condition_may_be_longer_than_an_open_axis():
    example = node("Compress", 11, x("n"), [True, False, True])
    analysis = analysis_of(example.model())
    assert {len(run(example.model(), example.feeds(n=size))[0]) for size in (2, 3)} == {1, 2}
    assert not isinstance(analysis.fact(analysis.wiring.main.results[0]).shape[0], int)


@pytest.mark.parametrize(("operands", "axis"), [({1: w()}, -1), ({2: w(1)}, -1), ({}, 1)])
def test_a_broadcast_scale_is_spread_only_for_a_release_that_needs_it(operands, axis):
    example = changed("LayerNormalization", operands, axis=axis)
    assert bool(example.refusal()) == any(found.severity == "error" for found in faults(example))
    result, feeds = to_proto(fix(analysis_of(example.model())).analysis.document), example.feeds()
    assert_gives(result, feeds, *meant(example, feeds), rtol=1e-3)


def test_an_empty_last_part_is_spelled_out_only_for_a_release_that_needs_it():
    example = node("Split", 18, x(4), outputs=3, num_outputs=3)
    assert bool(example.refusal()) == any(found.severity == "error" for found in faults(example))
    result, feeds = to_proto(fix(analysis_of(example.model())).analysis.document), example.feeds()
    assert_gives(result, feeds, *np.split(feeds["x0"], [2, 4]))
