import numpy as np
import pytest

from graphkit.repairs import fix
from graphkit.runtime import kernels
from tests.repairs.helpers import (
    analysis_of,
    applied,
    assert_gives,
    codes,
    errors,
    findings,
    parse,
    repaired,
    run,
    runtime_refuses,
)
from tests.repairs.versions.helpers import assert_alike, feeds_for, opset, seeded

RELU = "g (float[2,3] x) => (float[2,3] y) { y = Relu(x) }"
X = seeded(2, 3, 4, 5)


def old(body, other="float[1] b", version=6, result="float[?,?,?,?]"):
    return parse(f"g (float[2,3,4,5] x, {other}) => ({result} y) {{ {body} }}", version, ir_version=3)


@pytest.mark.parametrize(
    ("header", "code"),
    [
        ('ir_version: 99, opset_import: ["": 17]', "ir-version"),
        ('ir_version: 8, opset_import: ["": 99]', "opset-too-new"),
        ('ir_version: 8, opset_import: ["": 17, "ai.onnx.ml": 99]', "opset-too-new"),
        ('ir_version: 8, opset_import: ["": 17, "com.microsoft": 2]', "opset-too-new"),
        ('ir_version: 8, opset_import: ["": 0]', "missing-opset-import"),
        ("ir_version: 8", "missing-opset-import"),
        ("ir_version: 2", "missing-opset-import"),
        ('opset_import: ["": 17]', "ir-version"),
    ],
)
def test_a_version_that_the_runtime_refuses(header, code):
    model, x = parse(f"<{header}> {RELU}"), seeded(2, 3)
    assert runtime_refuses(model)
    assert [found.code for found in errors(model)] == [code]
    assert_gives(repaired(model), {"x": x}, np.maximum(x, 0))


def test_a_node_that_keeps_the_model_too_new_is_named():
    if kernels.max_opset() >= 29:
        pytest.skip("this runtime takes the newest opset")
    text = 'g (float[4] x, int64[1,1] i, float[1] u) => (float[4] y) { [put] y = ScatterND<reduction="mean">(x, i, u) }'
    found = errors(parse(text, 29))
    assert [(one.code, one.nodes, one.fix) for one in found] == [
        ("opset-too-new", (), None),
        ("not-convertible", ("put",), None),
    ]


@pytest.mark.parametrize(
    ("body", "shape", "truth"),
    [
        ("y = Add<broadcast=1, axis=1>(x, b)", (3,), lambda b: X + b[:, None, None]),
        ("y = Mul<broadcast=1, axis=0>(x, b)", (2, 3), lambda b: X * b[:, :, None, None]),
        ("y = Sub<broadcast=1, axis=-2>(x, b)", (4,), lambda b: X - b[:, None]),
        ("y = Div<broadcast=1>(x, b)", (4, 5), lambda b: X / b),
        ("y = Add<broadcast=1, axis=3>(x, b)", (1, 1), lambda b: X + b),
        ("c = Less<broadcast=1, axis=2>(x, b) y = Cast<to=1>(c)", (4,), lambda b: np.float32(b[:, None] > X)),
        ("y = PRelu(x, b)", (3,), lambda b: np.where(X > 0, X, X * b[:, None, None])),
        ("d = Dropout<is_test=1>(x) y = Add<broadcast=1>(d, b)", (1,), lambda b: X + b),
        (
            "v = Abs(b) y = BatchNormalization<is_test=1, spatial=1, epsilon=0.0>(x, b, b, b, v)",
            (3,),
            lambda b: (X - (c := b[:, None, None])) / np.sqrt(abs(c)) * c + c,
        ),
        ("y = Upsample<height_scale=2.0, width_scale=3.0>(x)", (1,), lambda b: X.repeat(2, 2).repeat(3, 3)),
    ],
)
def test_opset_six(body, shape, truth):
    model, b = old(body, f"float{list(shape)} b"), seeded(*shape)
    assert runtime_refuses(model)
    assert [found.code for found in errors(model)] == ["opset-too-old"]
    assert_gives(repaired(model), {"x": X, "b": b}, truth(b))


@pytest.mark.parametrize(
    ("body", "truth"),
    [
        ("y = Relu<consumed_inputs=[0]>(x)", np.maximum(X, 0)),
        ("y = Reshape<shape=[1,0,-1,2]>(x)", X.reshape(1, 3, -1, 2)),
        ("y = Concat(x, x)", np.concatenate([X, X], 1)),
        ('d = Cast<to="DOUBLE">(x) y = Cast<to="FLOAT">(d)', X),
        ("y = Pad<paddings=[0,0,0,1,0,0,2,0]>(x)", np.pad(X, [(0, 0), (0, 0), (0, 2), (1, 0)])),
        ("y = GlobalLpPool<p=2.0>(x)", np.sqrt((X * X).sum((2, 3), keepdims=True))),
        ("n = Constant<value=float {2}>() a = Constant<value=float {1}>() y = Tile(x, n, a)", np.tile(X, (1, 2, 1, 1))),
    ],
)
def test_opset_one(body, truth):
    assert_gives(repaired(old(body, version=1)), {"x": X, "b": seeded(1)}, truth)


def test_an_old_model_that_runs_is_only_warned_of():
    model = old("y = Relu(x)")
    assert not runtime_refuses(model)
    assert [found.severity for found in findings(model) if found.code == "opset-too-old"] == ["warning"]


def test_an_old_dropout_in_training_stays_in_training():
    (y,) = run(repaired(old("y = Dropout<is_test=0, ratio=0.5>(x)")), {"x": X, "b": seeded(1)})
    assert 0 < (y == 0).sum() < y.size
    np.testing.assert_allclose(y[y != 0], 2 * X[y != 0])


def test_the_opset_is_deduced_from_the_form_of_the_nodes():
    model = parse("g (float[2,3,4] x) => (float[1,2,3,4] y) { s = Softmax(x) y = Unsqueeze<axes=[0]>(s) }", 11)
    bare = parse(f"<ir_version: 8> {RELU}")
    bare.graph.CopyFrom(model.graph)
    (found,) = errors(bare)
    assert "Softmax" in found.message
    assert opset(repaired(bare)) == 12
    assert_alike(model, repaired(bare), feeds_for(model))


def test_other_domains_and_functions_get_their_imports():
    model = parse("""
        <ir_version: 8, opset_import: ["": 17]>
        g (float[2,3] x) => (float[2,3] y) { a = ai.onnx.ml.Binarizer(x) y = local.Twice(a) }
        <domain: "local"> Twice (p) => (q) { q = Add(p, p) }
    """)
    assert codes(model) == ["missing-opset-import"] * 3
    x = seeded(2, 3)
    assert_gives(repaired(model), {"x": x}, np.float32(x > 0) * 2)


def calling(body):
    return parse(f"""
        <ir_version: 8, opset_import: ["": 17, "local": 1]>
        g (float[2,3,4,5] x) => (float[?,?,?,?] y) {{ y = local.Rows(x) }}
        <domain: "local", opset_import: ["": 11]> Rows (p) => (q) {{ {body} }}
    """)


def test_a_function_of_another_opset_that_the_runtime_refuses():
    model = calling("q = ReduceSum<axes=[1]>(p)")
    assert runtime_refuses(model)
    assert [found.code for found in errors(model)] == ["function-opset"]
    assert_gives(repaired(model), {"x": X}, X.sum(1, keepdims=True))


def test_a_function_of_another_opset_that_runs_changes_only_on_request():
    same = calling("q = Relu(p)")
    assert errors(same) == []
    assert_alike(same, repaired(same), {"x": X})
    model = calling("q = Softmax(p)")
    assert fix(analysis_of(model)).changes == ()
    rows = np.exp(X) / np.exp(X).sum((1, 2, 3), keepdims=True)
    assert_gives(applied(model, "honour_function_opsets"), {"x": X}, rows)


def test_a_tree_ensemble_under_the_opset_that_dropped_it():
    text = """<ir_version: 8, opset_import: ["": 17, "ai.onnx.ml": {}]> g (float[2,1] x) => (float[2,1] y) {{
        y = ai.onnx.ml.TreeEnsembleRegressor<n_targets=1, nodes_treeids=[0], nodes_nodeids=[0], nodes_featureids=[0],
            nodes_modes=["LEAF"], nodes_values=[0.0], nodes_truenodeids=[0], nodes_falsenodeids=[0],
            target_treeids=[0], target_nodeids=[0], target_ids=[0], target_weights=[2.5]>(x) }}"""
    broken = parse(text.format(5))
    assert runtime_refuses(broken)
    assert_alike(parse(text.format(3)), repaired(broken), feeds_for(broken))
