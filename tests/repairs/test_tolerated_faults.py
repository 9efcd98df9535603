"""A fault is an error just when onnxruntime refuses the model, and its repair keeps what the runtime computed."""

import numpy as np
import pytest

from tests.repairs.helpers import assert_gives, codes, errors, parse, repaired, run, runtime_refuses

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


def test_an_attribute_that_states_no_type_is_given_one():
    model = parse(f"{MAIN} {{ y = LeakyRelu<alpha = 0.5>(x) }}")
    model.graph.node[0].attribute[0].ClearField("type")
    assert_refused(model, "attribute-type")
    assert_gives(repaired(model), X, np.float32([1, -1]))


def test_an_attribute_may_not_fill_another_types_field():
    model = parse(f"{MAIN} {{ y = LeakyRelu<alpha = 0.5>(x) }}")
    model.graph.node[0].attribute[0].i = 2
    assert_refused(model, "attribute-type")


def test_the_default_domain_has_no_alias_in_a_subgraph():
    model = parse(f"{MAIN} <bool k = {{1}}> {{ {branching('r = ai.onnx.Abs(x)')} }}")
    assert_refused(model, "domain-alias")
    assert_gives(repaired(model), X, abs(X["x"]))


@pytest.mark.parametrize(("ir_version", "check"), [(3, assert_refused), (8, assert_tolerated)])
def test_an_initializer_without_a_name(ir_version, check):
    model = parse(f"{MAIN} <float c = {{1}}> {{ y = Abs(x) }}", opset=9, ir_version=ir_version)
    model.graph.initializer[0].name = ""
    check(model, "unnamed-initializer")
    assert_gives(repaired(model), X, abs(X["x"]))


def test_a_damaged_weight_matters_only_if_it_is_used():
    assert_tolerated(parse(f"{MAIN} <float[2] c = {{1}}> {{ y = Abs(x) }}"), "damaged-tensor")
    assert_refused(parse(f"{MAIN} <float[2] c = {{1}}> {{ y = Add(x, c) }}"), "damaged-tensor")


def test_an_old_subgraph_must_list_its_weights():
    text = f"g (float[2] x, bool k = {{1}}) => (float[2] y) {{ {branching('r = Add(x, c)', '<float c = {1}>')} }}"
    model = parse(text, opset=9, ir_version=3)
    assert_refused(model, "initializer-not-an-input")
    assert_gives(repaired(model), X, X["x"] + 1)


@pytest.mark.parametrize("name", ["x", "y", "ghost", "h"])
def test_value_info_without_a_type_matters_only_for_a_computed_value(name):
    model = parse(f"{MAIN} <float[2] {name}> {{ h = Neg(x) y = Abs(h) }}")
    model.graph.value_info[0].type.tensor_type.elem_type = 0
    (assert_refused if name == "h" else assert_tolerated)(model, "untyped-value")


def test_an_outputs_own_declaration_wins_over_value_info():
    assert_tolerated(parse(f"{MAIN} <int64[2] y> {{ y = Abs(x) }}"), "wrong-declared-dtype")


def test_a_subgraph_may_not_misdeclare_an_outer_value():
    model = parse(f"{MAIN} <bool k = {{1}}> {{ {branching('r = Abs(x)', '<int64[2] x>')} }}")
    assert_refused(model, "wrong-declared-dtype")
    assert_gives(repaired(model), X, abs(X["x"]))


def test_batch_normalization_has_one_output_or_all():
    model = parse("g (float[1,2] x, float[2] p) => (float[1,2] y) { y = BatchNormalization(x, p, p, p, p) }", opset=9)
    model.graph.node[0].output.append("")
    assert_refused(model, "operand-count")
    assert not runtime_refuses(repaired(model))


def test_branches_may_not_differ_in_a_type_that_is_no_number():
    model = parse("""g (float[2] x, string[2] s, bool k) => (float[2] y) {
        y = If(k) <then_branch = t () => (string[2] r) { r = Identity(s) },
                   else_branch = e () => (float[2] e) { e = Neg(x) }> }""")
    assert_refused(model, "mixed-dtypes")


def test_a_scans_state_keeps_its_shape():
    model = parse("""g (float[3,2] x, float[1] start) => (float[?] last) {
        last = Scan(start, x) <num_scan_inputs = 1, body = b (float[?] s, float[2] e) => (float[?] t) { t = Add(s, e) }>
    }""")
    with pytest.raises(Exception, match="Scan"):
        run(model, {"x": np.ones((3, 2), np.float32), "start": np.float32([0])})
    assert [found.code for found in errors(model)] == ["shape-mismatch"]
