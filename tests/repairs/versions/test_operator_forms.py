import numpy as np
import pytest

from tests.repairs.helpers import applied, assert_gives, errors, findings, parse, repaired, run, runtime_refuses
from tests.repairs.versions.helpers import assert_alike, feeds_for, ops, opset, seeded

IMAGE = "g (float[2,3,4,6] x) => (float[?,?,?,?] y)"
CONSTANTS = (
    "<int64[1] one = {1}, int64[1] two = {2}, float half = {0.5}, float[4] s = {1,1,2,1.5}, float[3] c = {1,2,3}>"
)
X = seeded(2, 3, 4, 6)


def at(version, body, producer=""):
    model = parse(f"{IMAGE} {CONSTANTS} {{ {body} }}", version)
    model.producer_name = producer
    return model


@pytest.mark.parametrize(
    ("body", "right", "wrong", "code"),
    [
        ("y = ReduceMax<axes=[1]>(x)", 13, 18, "attribute-vs-input"),
        ("y = ReduceMax(x, one)", 18, 13, "attribute-vs-input"),
        ("a = Unsqueeze(x, one) y = Squeeze(a, one)", 13, 11, "attribute-vs-input"),
        ("y, z = Split<axis=1, split=[1,2]>(x)", 11, 18, "attribute-vs-input"),
        ("y = Clip<min=-0.5, max=0.25>(x)", 9, 13, "attribute-vs-input"),
        ("y = Clip(x, half)", 11, 9, "attribute-vs-input"),
        ("y = Slice<starts=[1], ends=[3], axes=[2]>(x)", 9, 11, "attribute-vs-input"),
        ("y = Slice(x, one, two, two, two)", 10, 9, "attribute-vs-input"),
        ("y = Pad<pads=[0,0,1,1,0,0,1,1], value=2.0>(x)", 10, 11, "attribute-vs-input"),
        ("y, i = TopK<k=2>(x)", 9, 11, "attribute-vs-input"),
        ("y = Dropout<ratio=0.1>(x)", 10, 13, "attribute-vs-input"),
        ("y = Upsample<scales=[1.0,1.0,2.0,2.0]>(x)", 7, 9, "attribute-vs-input"),
        ("y = BatchNormalization<spatial=1>(x, c, c, c, c)", 7, 15, "form-of-other-opset"),
        ("y, z = Split<axis=2>(x)", 13, 18, "form-of-other-opset"),
        ("y, z = Split<axis=2, num_outputs=2>(x)", 18, 13, "form-of-other-opset"),
        ("y = MaxPool<kernel_shape=[3,3], strides=[2,2], ceil_mode=1>(x)", 10, 9, "form-of-other-opset"),
        ('y = Resize<mode="linear">(x, s)', 10, 11, "form-of-other-opset"),
        ('y = Upsample<mode="linear">(x, s)', 9, 10, "superseded-operator"),
        ('y = Upsample<mode="linear">(x, s)', 9, 11, "superseded-operator"),
        ("y = Upsample<scales=[1.0,1.0,1.5,2.5]>(x)", 7, 17, "superseded-operator"),
        ("y = Trilu(x)", 14, 11, "operator-needs-newer-opset"),
        ("y = Gelu(x)", 20, 13, "operator-needs-newer-opset"),
    ],
)
def test_a_node_written_for_another_opset(body, right, wrong, code):
    broken = at(wrong, body)
    assert runtime_refuses(broken)
    assert {found.code for found in errors(broken)} == {code}
    assert_alike(at(right, body), repaired(broken), {"x": X})


def test_the_opset_stays_unless_the_node_needs_a_newer_one():
    assert opset(repaired(at(9, "y = Slice(x, one, two, two)"))) == 9
    assert opset(repaired(at(9, "y = Slice(x, one, two, two, two)"))) == 10


def test_raising_the_opset_keeps_the_meaning_of_the_other_nodes():
    rows = np.exp(X) / np.exp(X).sum((1, 2, 3), keepdims=True)
    assert_gives(repaired(at(11, "p = Softmax(x) y = Trilu(p)")), {"x": X}, np.triu(rows))


def test_a_node_that_mixes_two_forms():
    assert_gives(repaired(at(13, "y = Clip<max=1.0>(x, half)")), {"x": X}, X.clip(0.5, 1))


def test_one_axis_given_as_a_plain_number():
    assert_gives(repaired(at(13, "y = ReduceSum<axes=1>(x)")), {"x": X}, X.sum(1, keepdims=True))


def test_an_argument_given_both_ways_is_not_guessed():
    (found,) = errors(at(13, "y = ReduceSum<axes=[2]>(x, one)"))
    assert found.fix is None
    assert "both" in found.message


def test_a_missing_axis_is_not_taken_for_the_default_of_opset_one():
    assert [found.fix for found in errors(at(13, "y = Concat(x, x)"))] == [None]


def test_statistics_for_each_activation():
    text = "g (float[N,2,3] x, float[2,3] s) => (float[N,2,3] y) "
    text += "{ v = Abs(s) y = BatchNormalization<spatial=0>(x, s, s, s, v) }"
    assert_alike(parse(text, 7), repaired(parse(text, 11)), feeds_for(parse(text)))


def test_a_negative_axis_is_an_error_only_where_the_runtime_refuses():
    text = "g (float[2,3] x, float[2,3,1] z) => (float[2,3,?] y) {{ u = Unsqueeze<axes=[-1]>(x) y = {} }}"
    for tail in ("Relu(u)", "Concat<axis=2>(u, z)"):
        model = parse(text.format(tail), 9)
        assert bool(errors(model)) == runtime_refuses(model)
        assert_alike(parse(text.format(tail), 11), repaired(model), feeds_for(model))


def test_floored_remainder_of_floats():
    assert_gives(repaired(at(13, "y = Mod(x, half)")), {"x": X}, np.mod(X, np.float32(0.5)))


def half_pixel(x, axis, size):
    places = ((np.arange(size) + 0.5) * x.shape[axis] / size - 0.5).clip(0)
    return np.apply_along_axis(lambda row: np.interp(places, np.arange(len(row)), row), axis, x).astype(np.float32)


@pytest.mark.parametrize("version", [9, 11])
def test_bilinear_upsample_from_pytorch_changes_only_on_request(version):
    body = 'y = Upsample<mode="linear">(x, s)'
    model = at(version, body, "pytorch")
    (warning,) = [found for found in findings(model) if found.code == "pytorch-bilinear"]
    assert warning.severity == "warning"
    assert_alike(at(9, body), repaired(model), {"x": X})
    for start in (model, repaired(model)):
        assert_gives(repaired(applied(start, warning.fix)), {"x": X}, half_pixel(half_pixel(X, 2, 8), 3, 9))
    assert "pytorch-bilinear" not in [found.code for found in findings(at(version, body, "tf2onnx"))]


def test_slopes_that_fit_only_the_channels():
    model = at(9, "y = PRelu(x, c)")
    assert [found.code for found in errors(model)] == ["prelu-slope-axis"]
    assert_gives(repaired(model), {"x": X}, np.where(X > 0, X, X * np.float32([1, 2, 3])[:, None, None]))


def test_slopes_that_fit_the_last_axis_too_change_only_on_request():
    model = parse("g (float[1,2,2] x) => (float[1,2,2] y) <float[2] c = {1,2}> { y = PRelu(x, c) }", 9)
    model.producer_name = "pytorch"
    feeds = {"x": -np.ones((1, 2, 2), np.float32)}
    assert_gives(repaired(model), feeds, np.float32([[[-1, -2], [-1, -2]]]))
    assert_gives(applied(model, "prelu_slopes_to_channels"), feeds, np.float32([[[-1, -1], [-2, -2]]]))


def test_rnn_activations_as_pytorch_wrote_them():
    text = """g (float[3,1,2] x, float[2,2,2] w) => (float[3,2,1,2] y)
        {{ y = RNN<hidden_size=2, direction="bidirectional", activations={}>(x, w, w) }}"""
    broken, right = parse(text.format('["relu"]'), 9), parse(text.format('["Relu", "Relu"]'), 9)
    assert runtime_refuses(broken)
    assert_alike(right, repaired(broken), feeds_for(right))


def test_pixel_shuffle_as_pytorch_wrote_it():
    model = parse("""g (float[1,12,2,2] x) => (float[1,3,4,4] y) <int64[6] a = {-1,2,2,3,2,2}, int64[4] b = {-1,3,4,4}>
        { r = Reshape(x, a) t = Transpose<perm=[0,1,4,2,5,3]>(r) y = Reshape(t, b) }""")
    model.producer_name = "pytorch"
    truth = parse('g (float[1,12,2,2] x) => (float[1,3,4,4] y) { y = DepthToSpace<blocksize=2, mode="CRD">(x) }')
    feeds = feeds_for(model)
    assert not np.array_equal(run(repaired(model), feeds), run(truth, feeds))
    shuffled = applied(model, "reorder_pixel_shuffle")
    assert_alike(truth, shuffled, feeds)
    assert ops(shuffled) == ops(model)
