import numpy as np
import pytest

from tests.repairs.helpers import analysis_of, assert_gives, errors, findings, parse, repaired, runtime_refuses
from tests.repairs.versions.helpers import assert_alike, opset, seeded

X = seeded(2, 3, 6, 7)


def at(version, body, kind="float"):
    return parse(f"g ({kind}[2,3,6,7] x) => ({kind}[?,?,?,?] y) {{ {body} }}", version, ir_version=4)


@pytest.mark.parametrize(
    "body",
    [
        "y = Affine<alpha=2.0, beta=-1.0>(x)",
        "y = Scale<scale=0.25>(x)",
        "y = ScaledTanh<alpha=2.0, beta=0.5>(x)",
        "y = ParametricSoftplus<alpha=2.0, beta=0.5>(x)",
        "y = ImageScaler<scale=0.5, bias=[1.0, 2.0, 3.0]>(x)",
        "y = Crop<border=[1,2,0,1]>(x)",
        "y = Crop<border=[1,2,0,0], scale=[3,4]>(x)",
        "y = MeanVarianceNormalization<across_channels=1>(x)",
        "y = MeanVarianceNormalization<normalize_variance=0>(x)",
        "s = Constant<value=int32[2] {1,-3}>() e = Constant<value=int32[2] {2,99}>() y = DynamicSlice(x, s, e)",
    ],
)
def test_an_operator_that_the_runtime_knows_only_at_old_opsets(body):
    running = at(8, body)
    assert errors(running) == []
    assert "retired-operator" in [found.code for found in findings(running)]
    assert_alike(running, repaired(running), {"x": X})
    for version in (10, 13, 21):
        broken = at(version, body)
        assert runtime_refuses(broken)
        assert [found.code for found in errors(broken)] == ["retired-operator"]
        assert opset(repaired(broken)) == version
        assert_alike(running, repaired(broken), {"x": X})


def test_thresholded_relu_before_it_became_standard():
    model = at(8, "y = ThresholdedRelu<alpha=0.5>(x)")
    assert errors(model) == []
    assert_alike(model, repaired(model), {"x": X})


def test_an_error_where_the_old_kernel_refuses():
    for model, x in (
        (at(9, "y = Scale<scale=2.0>(x)", "double"), X.astype(np.float64)),
        (at(9, "y = ImageScaler<scale=2.0>(x)"), X),
    ):
        assert runtime_refuses(model)
        assert [found.code for found in errors(model)] == ["retired-operator"]
        assert_gives(repaired(model), {"x": x}, 2 * x)


def test_shapes_are_known_before_the_repair():
    analysis = analysis_of(at(11, "y = Crop<border=[1,2,2,1]>(x)"))
    assert analysis.fact(analysis.wiring.main.results[0]).shape == (2, 3, 3, 4)


def test_a_malformed_one_is_an_error_without_a_repair():
    (found,) = errors(at(11, "y = Crop<border=[1]>(x)"))
    assert found.fix is None
    assert "four borders" in found.message


def test_given_tensor_fill_and_fully_connected():
    model = parse(
        """g (float[2,2,3] x) => (float[2,2,2] y) {
        w = GivenTensorFill<shape=[2,3], values=[1.0,2.0,3.0,4.0,5.0,6.0]>()
        b = GivenTensorFill<shape=[2], values=[1.0,-1.0]>() y = FC<axis=2>(x, w, b) }""",
        9,
    )
    x = seeded(2, 2, 3)
    assert_gives(repaired(model), {"x": x}, x @ np.float32([[1, 2, 3], [4, 5, 6]]).T + np.float32([1, -1]))


@pytest.mark.parametrize("drop", [0, 1])
def test_gru_unit(drop):
    model = parse(
        f"""g (float[1,2,4] h, float[1,2,12] gates, int32[2] n, int32[1] t) => (float[1,2,4] y)
        {{ y = GRUUnit<drop_states={drop}>(h, gates, n, t) }}""",
        9,
    )
    h, gates = seeded(1, 2, 4), seeded(1, 2, 12)
    update = 1 / (1 + np.exp(-gates[..., 4:8]))
    truth = h * update + np.tanh(gates[..., 8:]) * (1 - update)
    truth[0, 1] = 0 if drop else h[0, 1]
    assert_gives(repaired(model), {"h": h, "gates": gates, "n": np.int32([3, 1]), "t": np.int32([1])}, truth)


def standardized(x, axes):
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + 1e-5)


def with_rows(x, rows, value):
    x = x.copy()
    x[rows] = value
    return x


@pytest.mark.parametrize(
    ("body", "truth"),
    [
        ('y = ATen<operator="add">(x, x)', X + X),
        ('y = ATen<operator="cumsum", dim=2>(x)', X.cumsum(2)),
        ('y, i = ATen<operator="max", dim=1, keepdim=1>(x)', X.max(1, keepdims=True)),
        ('n = Neg(x) c = Less(x, n) y = ATen<operator="where">(c, n, x)', abs(X)),
        (
            'y = ATen<operator="layer_norm", normalized_shape=[6,7], eps=1e-5, cudnn_enable=1>(x, "", "")',
            standardized(X, (2, 3)),
        ),
        (
            "i = Constant<value=int64[1] {1}>() v = Constant<value=float {9}>() no = Constant<value=int64 {0}>() "
            'y = ATen<operator="index_put">(x, i, v, no)',
            with_rows(X, [1], 9),
        ),
    ],
)
def test_calls_into_pytorch(body, truth):
    model = at(9, body)
    assert [found.code for found in errors(model)] == ["retired-operator"]
    assert_gives(repaired(model), {"x": X}, truth)


def test_calls_that_only_exports_make():
    model = parse(
        """g (float[5,2,3] x, float[1,3,4] w, float[4] b, float[4] u) => (float[5,2,4] y, float[?] v, int64[4] i)
        { y = ATen<operator="conv_tbc", pad=0>(x, w, b)
          v, i = ATen<operator="_unique", sorted=1, return_inverse=1>(u) }""",
        9,
    )
    feeds = {"x": seeded(5, 2, 3), "w": seeded(1, 3, 4), "b": seeded(4), "u": np.float32([3, 1, 3, 2])}
    assert_gives(
        repaired(model), feeds, feeds["x"] @ feeds["w"][0] + feeds["b"], *np.unique(feeds["u"], return_inverse=True)
    )


def test_an_unknown_call_stays_an_error():
    (found,) = errors(at(9, 'y = ATen<operator="mystery">(x)'))
    assert (found.fix, "mystery" in found.message) == (None, True)
