import numpy as np
import onnx
import onnx.reference
import pytest

from graphkit.errors import GraphkitError
from graphkit.ops.versions import history, newest_opset
from graphkit.rewrite.opsets.conversion import OpsetError
from graphkit.rewrite.opsets.steps import DOWNGRADES, UPGRADES
from tests.repairs.helpers import applied, assert_gives, parse, run
from tests.repairs.random_graphs import random_inputs, random_model
from tests.repairs.versions.helpers import assert_alike, converted, feeds_for, ops, seeded

IMAGE = "g (float[N,4,5,6] x) => (float[?,?,?,?] y)"
GROW, MIXED = "<float[4] s = {1,1,1.5,2.5}>", "<float[4] s = {1,1,0.6,1.7}>"

# Each runs as it is, so the runtime on the original is the oracle. The last number is the lowest opset it can reach.
RUNNING = [
    (9, IMAGE + "{ y = Softmax(x) }", 7),
    (11, IMAGE + "{ y = LogSoftmax<axis=-2>(x) }", 7),
    (11, IMAGE + "{ y = Hardmax<axis=0>(x) }", 7),
    (11, "g (float[N,4,1,1] x) => (float[N,4,1,1] y) { y = Softmax(x) }", 7),
    (13, IMAGE + "{ y = Softmax<axis=1>(x) }", 7),
    (13, IMAGE + "{ y = Hardmax(x) }", 7),
    (7, IMAGE + '{ y = Upsample<mode="linear", scales=[1.0,1.0,1.5,2.5]>(x) }', 7),
    (9, IMAGE + GROW + "{ y = Upsample(x, s) }", 7),
    (10, IMAGE + MIXED + "{ y = Resize(x, s) }", 10),
    (10, IMAGE + MIXED + '{ y = Resize<mode="linear">(x, s) }', 10),
    (10, IMAGE + "<float[4] s = {1,1,0.6,0.7}> { y = Resize(x, s) }", 10),
    (13, IMAGE + "<float[4] s = {1,1,2,3}> { y = Resize(x, , s) }", 7),
    (18, IMAGE + '<int64[2] s = {7,3}> { y = Resize<axes=[3,2], mode="cubic">(x, , , s) }', 11),
    (
        11,
        IMAGE + MIXED + '{ r = Constant<value=float[0] {}>() y = Resize<nearest_mode="floor", '
        'coordinate_transformation_mode="tf_half_pixel_for_nn">(x, r, s) }',
        11,
    ),
    (9, IMAGE + "{ y = Clip<min=-0.5>(x) }", 7),
    (13, "g (float[N,4] x, float a, float b) => (float[N,4] y) { y = Clip(x, a, b) }", 8),
    (9, "g (double[N,2] x) => (double[?,?] y) { y = Pad<pads=[0,1,2,3], value=1.5>(x) }", 7),
    (18, IMAGE + '<int64[2] p = {1,2}, int64[1] a = {-1}> { y = Pad<mode="edge">(x, p, , a) }', 7),
    (9, IMAGE + "{ y = Slice<starts=[1], ends=[9223372036854775807], axes=[2]>(x) }", 7),
    (9, IMAGE + "{ y, i = TopK<k=2, axis=1>(x) }", 7),
    (11, IMAGE + "{ y, z = Split<axis=-1, split=[2,4]>(x) }", 7),
    (13, IMAGE + "{ y, z = Split<axis=1>(x) }", 7),
    (18, IMAGE + "{ z, y = Split<axis=0, num_outputs=2>(x) }", 13),
    (18, IMAGE + "{ z, y = Split<axis=2, num_outputs=2>(x) }", 7),
    (11, IMAGE + "{ a = ReduceMean<axes=[-1]>(x) b = Squeeze<axes=[-1]>(a) y = Unsqueeze<axes=[-3]>(b) }", 7),
    (18, IMAGE + "{ y = ReduceL1<noop_with_empty_axes=1>(x) }", 7),
    (9, IMAGE + "{ y, mask = Dropout<ratio=0.2>(x) }", 7),
    (13, IMAGE + "{ z, mask = Dropout(x) y = Cast<to=1>(mask) }", 9),
    (9, "g (float[2,3] x, float[1,3] u) => (float[2,3] y) <int64[1,3] i = {1,0,1}> { y = Scatter(x, i, u) }", 9),
    (13, IMAGE + "<int64[2] i = {-1,0}> { y = Gather<axis=-2>(x, i) }", 7),
    (
        10,
        IMAGE + "<float[1,4] r = {0.5,1,4,3}, int64[1] b = {0}> { y = RoiAlign<output_height=2>(x, r, b) }",
        10,
    ),
    (16, 'g (float[1,2,4,4] x, float[1,2,2,2] p) => (float[1,2,2,2] y) { y = GridSample<mode="bicubic">(x, p) }', 16),
    (17, "g (float[2,4,6,1] x) => (float[2,4,6,2] y) { y = DFT(x) }", 17),
    (20, "g (float[2,4,6,1] x) => (float[2,4,6,2] y) { y = DFT(x) }", 17),
    (13, "g (float[2,3] a, float[3,4] b) => (float[2,4] y) { y = Gemm(a, b) }", 7),
    (15, "g (float[N,4,5] x) => (int64[2] y) { y = Shape<start=1>(x) }", 7),
    (17, "g (float[N,6] x, float[6] w) => (float[N,6] y) { y = LayerNormalization(x, w) }", 13),
    (20, IMAGE + '{ a = Gelu<approximate="tanh">(x) b = HardSwish(a) y = Mish(b) }', 9),
    (21, "g (float[2,4,3] x, float[4] s) => (float[2,4,3] y) { y = GroupNormalization<num_groups=2>(x, s, s) }", 21),
    (
        7,
        "g (float[N,2,3] x, float[2,3] s, float[2,3] m) => (float[N,2,3] y) "
        "{ v = Abs(s) y = BatchNormalization<spatial=0>(x, s, m, m, v) }",
        7,
    ),
    (
        8,
        "g (float[2,3] s, float[2,4,3] x) => (float[2,3] last, float[2,4,3] y) { last, y = Scan<num_scan_inputs=1, "
        "directions=[1], body=b (float[3] a, float[3] e) => (float[3] c, float[3] o) "
        '{ c = Add(a, e) o = Clip<min=0.0>(c) }>("", s, x) }',
        8,
    ),
]


@pytest.mark.parametrize(("source", "text", "lowest"), RUNNING)
def test_results_are_the_same_at_every_opset(source, text, lowest):
    model = parse(text, source, ir_version=4)
    for target in {lowest, 9, 10, 11, 13, 18, 20, 21} - set(range(lowest)):
        assert_alike(model, converted(model, target), feeds_for(model))


def test_resize_with_scales_known_only_at_run_time():
    model = parse("g (float[1,1,7,7] x, float[4] s) => (float[?,?,?,?] y) { y = Resize(x, s) }", 10)
    feeds = {"x": seeded(1, 1, 7, 7), "s": np.float32([1, 1, 0.6, 1.7])}
    assert_alike(model, converted(model, 13), feeds)


def test_group_normalization_gets_a_scale_for_each_channel():
    text = "g (float[2,6,3] x, float[2] s, float[2] b) => (float[2,6,3] y) "
    text += "{ y = GroupNormalization<num_groups=2>(x, s, b) }"
    model = parse(text, 18)
    assert_alike(model, converted(model, 21), feeds_for(model))


def test_hamming_window_keeps_its_coefficients():
    model = parse("g () => (float[8] y) <int64 n = {8}> { y = HammingWindow(n) }", 17)
    newest = converted(model, min(newest_opset(), 29))
    np.testing.assert_allclose(onnx.reference.ReferenceEvaluator(newest).run(None, {})[0], run(model, {})[0], atol=1e-6)
    assert_alike(model, converted(newest, 17), {})


@pytest.mark.parametrize(("op", "truth"), [("Log1p", np.log1p), ("Expm1", np.expm1)])
def test_operators_of_the_newest_opset_stay_accurate_near_zero(op, truth):
    x = np.float32([0, 1e-12, -1e-6, 3e-4, 0.4, -0.9, 30, np.inf])
    (y,) = run(converted(parse(f"g (float[8] x) => (float[8] y) {{ y = {op}(x) }}", 29), 20), {"x": x})
    np.testing.assert_allclose(y, truth(x), rtol=1e-5)


@pytest.mark.parametrize(
    ("source", "body", "target", "reason"),
    [
        (14, "y = Trilu(x)", 13, "came with opset 14"),
        (13, "y = MaxPool<kernel_shape=[2,2], ceil_mode=1>(x)", 9, "ceil_mode"),
        (13, 'y = Resize<mode="linear">(x, , s)', 10, "half_pixel"),
        (13, "k = Constant<value_ints=[0]>() y, i = TopK(x, k)", 9, "k of 0"),
        (13, "y = Equal(x, x)", 10, "float32"),
        (19, 'p = Constant<value_ints=[0,0,0,1,0,0,0,1]>() y = Pad<mode="wrap">(x, p)', 18, "wrap"),
        (13, "a = Cast<to=7>(x) y = ReduceSum(x, a)", 11, "must be constant"),
    ],
)
def test_a_refusal_names_the_node_and_the_reason(source, body, target, reason):
    with pytest.raises(OpsetError, match=f"opset {target}.*writes 'y'.*{reason}"):
        applied(parse(f"{IMAGE} {GROW} {{ {body} }}", source), "set_opset", version=target)


@pytest.mark.parametrize("version", [6, 1000, "13", 13.0, True])
def test_the_target_must_be_a_usable_opset(version):
    with pytest.raises(GraphkitError, match="from 7 to"):
        applied(parse(IMAGE + "{ y = Relu(x) }"), "set_opset", version=version)


def test_other_nodes_are_left_alone_and_absorbed_constants_go():
    model = parse(IMAGE + "<int64[1] a = {1}> { [first] r = Relu(x) [sum] y = ReduceSum(r, a) }", 13)
    model.graph.node[1].doc_string = "kept"
    older = converted(model, 11)
    assert older.graph.node[0] == model.graph.node[0]
    assert [(node.name, node.doc_string) for node in older.graph.node] == [("first", ""), ("sum", "kept")]
    assert not older.graph.initializer
    assert older.ir_version == 6


def test_a_softmax_over_the_last_axis_stays_one_node():
    assert ops(converted(parse("g (float[N,4] x) => (float[N,4] y) { y = Softmax(x) }", 9), 13)) == ["Softmax"]


FUNCTIONS = """
<ir_version: 8, opset_import: ["": 12, "local": 1]>
g (float[2,3,4] x) => (float[?,?,?] y) { a = local.F<axes=[1], axis=0>(x) y = local.F<axes=[2], axis=1>(a) }
<domain: "local", opset_import: ["": 12]>
F <axes, axis> (p) => (q) { s = Softmax<axis: int = @axis>(p) m = ReduceSum<axes: ints = @axes>(s) q = Mul(m, p) }
"""


def test_attributes_that_differ_between_the_calls_of_a_function():
    model = parse(FUNCTIONS)
    assert_alike(model, converted(model, 18), feeds_for(model))


def test_an_attribute_that_only_some_calls_give_is_refused():
    with pytest.raises(OpsetError, match="only some calls"):
        applied(parse(FUNCTIONS.replace("axes=[2], ", "")), "set_opset", version=13)


def test_retired_operators_that_ran_still_run_after_opset_nine():
    model = parse(IMAGE + "{ a = Affine<alpha=2.0>(x) y = MeanVarianceNormalization<across_channels=1>(a) }", 7)
    assert_alike(model, converted(model, 13), feeds_for(model))


def test_a_fault_that_has_nothing_to_do_with_opsets_does_not_stop_it():
    model = parse(IMAGE + "{ a = Mystery(x, nowhere) y = Unsqueeze<axes=[0]>(a) }", 11)
    assert [len(node.input) for node in applied(model, "set_opset", version=13).graph.node] == [2, 0, 2]


@pytest.mark.parametrize("seed", range(12))
def test_random_graphs_keep_their_results_there_and_back(seed):
    model = random_model(seed, functions=seed % 2 == 0)
    feeds = random_inputs(model, seed)
    older = converted(model, 11)
    for other in (older, converted(older, 21)):
        assert_gives(other, feeds, *run(model, feeds))


def test_every_change_of_signature_in_onnx_has_a_rule_or_is_harmless():
    """Fails when a newer onnx drops an attribute or changes a default, so that someone looks at it."""
    harmless = {"consumed_inputs", "output_sequence", "broadcast", "is_test"}
    reviewed = {("Clip", 6)}  # Its defaults were only documented before.
    unhandled = set()
    for op in {schema.name for schema in onnx.defs.get_all_schemas() if not schema.domain}:
        for old, new in zip(history(op), history(op)[1:], strict=False):
            before, after = old.schema.attributes, new.schema.attributes
            changed = {
                name for name in before if name not in after or before[name].default_value != after[name].default_value
            }
            if changed - harmless and (op, new.since) not in UPGRADES.keys() | reviewed:
                unhandled.add((op, new.since))
    assert unhandled == set()
    assert all(
        any(one.since == since for one in history(op)) for op, since in UPGRADES | DOWNGRADES if since <= newest_opset()
    )
