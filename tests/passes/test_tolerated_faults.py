"""A fault is an error just when onnxruntime refuses the model, and its repair keeps what the runtime computed."""

import numpy as np
import pytest

from tests.passes.helpers import assert_gives, codes, errors, parse, repaired, run, runtime_refuses

X = {"x": np.float32([1, -2])}
MAIN = "g (float[2] x) => (float[2] y)"
ONE, FIVE = "c = Constant<value = float {1}>()", "c = Constant<value_float = 5.0>()"


def branching(body, weights=""):
    return f"""y = If(k) <then_branch = t () => (float[2] r) {weights} {{ {body} }},
                          else_branch = e () => (float[2] e) {{ e = Neg(x) }}>"""


def with_imports(imports, text):
    return parse(f"<ir_version: 8, opset_import: [{imports}]> {text}")


def assert_tolerated(model, code):
    expected = run(model, X)
    assert code in codes(model)
    assert errors(model) == []
    assert_gives(repaired(model), X, *expected)


def assert_refused(model, code):
    assert runtime_refuses(model)
    assert code in [found.code for found in errors(model)]


@pytest.mark.parametrize(
    "text",
    [
        f"{MAIN} {{ {ONE} y = Add(x, c) {FIVE} }}",
        f"{MAIN} {{ {ONE} h = Add(x, c) {FIVE} y = Mul(h, c) }}",
        f"{MAIN} {{ y = Add(x, c) {ONE} {FIVE} }}",
        f"{MAIN} <float c = {{1}}> {{ y = Add(x, c) {FIVE} }}",
        f"{MAIN} <bool k = {{1}}> {{ {ONE} {branching('r = Add(x, c)')} {FIVE} }}",
        f"g (float[2] x, float c) => (float[2] y) {{ y = Add(x, c) {FIVE} }}",
        f"g (float[2] x, float c = {{1}}) => (float[2] y) {{ y = Add(x, c) {FIVE} }}",
        f"g (float[2] x) => (float[2] y, float c) <float c = {{1}}> {{ y = Add(x, c) {FIVE} }}",
    ],
)
def test_the_last_constant_of_a_name_serves_every_read(text):
    assert_tolerated(parse(text), "value-written-twice")


def test_a_constant_overrides_a_weight_that_is_listed_as_an_input():
    text = "g (float[2] x, float c = {1}) => (float[2] y) { y = Add(x, c) c = Constant<value = float {5}>() }"
    assert_tolerated(parse(text, opset=9, ir_version=3), "value-written-twice")


@pytest.mark.parametrize("again", ["c = Constant<value = float[2] {5, 5}>()", "c = Abs(x)"])
def test_a_read_means_the_write_before_it_where_the_runtime_settles_nothing(again):
    model = parse(f"{MAIN} {{ {ONE} y = Add(x, c) {again} }}")
    assert_refused(model, "value-written-twice")
    assert_gives(repaired(model), X, X["x"] + 1)


def test_a_subgraph_may_not_repeat_a_constant_or_a_weight():
    start = f"{MAIN} <bool k = {{1}}>"
    assert_refused(parse(f"{start} {{ {branching(f'{ONE} r = Add(x, c) {FIVE}')} }}"), "value-written-twice")
    twice = branching("r = Add(x, c)", "<float c = {1}, float c = {3}>")
    assert_refused(parse(f"{start} {{ {twice} }}"), "duplicate-source")


def test_repeated_weights_of_different_shapes_are_refused():
    assert_refused(parse(f"{MAIN} <float c = {{1}}, float[2] c = {{4, 5}}> {{ y = Add(x, c) }}"), "duplicate-source")


def test_a_constant_may_share_its_node_name():
    assert_tolerated(parse(f"{MAIN} {{ [n] {ONE} [n] y = Add(x, c) }}"), "duplicate-node-name")


@pytest.mark.parametrize(
    "text",
    [
        f"{MAIN} <int64 c> {{ {ONE} y = Add(x, c) }}",
        f"g (float[2] x) => (float[2] y, int64 c) {{ {ONE} y = Add(x, c) }}",
        "g (float[2] x) => (float[2] y, int64 c) <float c = {1}> { y = Add(x, c) }",
    ],
)
def test_a_wrong_type_declared_of_a_weight_is_ignored(text):
    assert_tolerated(parse(text), "wrong-declared-dtype")


@pytest.mark.parametrize(
    ("imports", "body"),
    [
        ('"": 17', "y = com.microsoft.Gelu(x)"),
        ('"": 17', "y = ai.onnx.ml.Binarizer(x)"),
        ('"": 17', branching("r = com.microsoft.Gelu(x)")),
        ('"com.microsoft": 1', "y = Softmax(x)"),
    ],
)
def test_the_runtime_assumes_an_import_of_its_own_domains(imports, body):
    assert_tolerated(with_imports(imports, f"{MAIN} <bool k = {{1}}> {{ {body} }}"), "missing-opset-import")


@pytest.mark.parametrize(
    ("imports", "body"),
    [
        ('"": 17', "y = com.microsoft.Gelo(x)"),
        ('"": 17', "y = com.microsoft.Gelu<stray = 1>(x)"),
        ('"": 17', "y = custom.Gelu(x)"),
        ('"": 17, "com.microsoft": 0', "y = com.microsoft.Gelu(x)"),
        ('"com.microsoft": 1', "y = ReduceSum<axes = [0]>(x)"),
    ],
)
def test_an_assumed_import_that_does_not_fit_is_an_error(imports, body):
    assert_refused(with_imports(imports, f"{MAIN} {{ {body} }}"), "missing-opset-import")


@pytest.mark.parametrize(("own", "models"), [("", ', "inner": 1'), (', "inner": 1', "")])
def test_a_nested_call_needs_an_import_in_the_function_and_in_the_model(own, models):
    model = with_imports(
        f'"": 17, "outer": 1{models}',
        f"""{MAIN} {{ y = outer.F(x) }}
        <domain: "outer", opset_import: ["": 17{own}]> F (a) => (b) {{ b = inner.G(a) }}
        <domain: "inner", opset_import: ["": 17]> G (a) => (b) {{ b = Neg(a) }}""",
    )
    assert_refused(model, "missing-opset-import")
    assert_gives(repaired(model), X, -X["x"])


def test_a_warning_does_not_hide_an_error():
    model = parse("g (float[1,2,2] x, float[1] s) => (float[1,2,2] y) { y = GroupNormalization(x, s, s) }", opset=18)
    assert_refused(model, "missing-attribute")
