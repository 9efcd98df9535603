"""Subgraphs and functions."""

import numpy as np

import graphkit as gk
from tests.repairs.simplify.cases import graph, left, noise
from tests.repairs.simplify.helpers import model_of, ops, simplified

WITH_FUNCTIONS = '<ir_version: 8, opset_import: ["": 17, "local": 1]>'
FUNCTION = '<domain: "local", opset_import: ["": 17]>'


def branches(then, otherwise):
    return (
        f"If<then_branch = a () => (float[?,?] p) {{ {then} }}, else_branch = b () => (float[?,?] q) {{ {otherwise} }}>"
    )


def test_a_known_branch_is_taken_and_an_open_one_is_not():
    body = f"s = Shape<start=1>(x) c = Equal(s, four) y = {branches('p = Sin(x)', 'q = Cos(x)')}(c)"
    assert left(graph("(float[n,4] x) => (float[?,?] y)", body, four=[4])) == "Sin"
    assert "If" in left(graph("(float[n,m] x) => (float[?,?] y)", body, four=[3]))


def test_a_branch_reuses_outer_work_but_not_its_siblings():
    inner = branches("s = Sin(x) t = Cos(x) p = Add(s, t)", "t = Cos(x) q = Neg(t)")
    body = f"o = Sin(x) r = {inner}(c) u = Cos(x) y = Sum(o, r, u)"
    feeds = [{"x": noise(2, 2), "c": np.array(truth)} for truth in (False, True)]
    found = left(graph("(float[n,2] x, bool c) => (float[?,?] y)", body), feeds).split()
    assert (found.count("Sin"), found.count("Cos")) == (1, 3)


def test_a_loops_own_name_does_not_capture_an_outer_value():
    loop = """Loop<body = b (int64 i, bool go, float[2] x) => (bool on, float[2] z)
        { on = Identity(go) z = Add(x, copy) }>(three, "", copy)"""
    proto = graph("(float[2] x) => (float[2] y)", f"copy = Identity(x) y = {loop}", three=3)
    assert left(proto) == "Loop Identity Add"


def test_a_size_that_grows_in_a_loop_stays_open():
    loop = """Loop<body = b (int64 i, bool go, float[?] v) => (bool on, float[?] w, int64[1] s)
        { on = Identity(go) s = Shape(v) w = Concat<axis=0>(v, v) }>(three, "", x)"""
    assert "Shape" in left(graph("(float[2] x) => (float[?] y, int64[3,1] z)", f"y, z = {loop}", three=3))


def test_a_function_is_simplified_for_all_its_calls_and_an_unused_one_goes():
    simple = simplified(f"""{WITH_FUNCTIONS} g (float[2] x, float[3] z) => (float[2] y, float[3] w)
        {{ y = local.F<slope=0.5>(x) w = local.F<slope=2.0>(z) }}
        {FUNCTION} F<slope>(v) => (r) {{
            i = Identity(v) a = LeakyRelu<alpha: float = @slope>(i) b = LeakyRelu(i)
            s = Shape(v) f = Cast<to=1>(s) r = Sum(a, b, f) }}
        {FUNCTION} Unused(v) => (r) {{ r = Sin(v) }}""")
    assert ops(simple) == ["F", "F", "LeakyRelu", "LeakyRelu", "Shape", "Cast", "Sum"]


def test_an_operand_that_one_call_omits_is_no_constant():
    simplified(f"""{WITH_FUNCTIONS} g (float[n] x) => (float[n] y, float[n] z) <float low = {{-0.5}}>
        {{ y = local.F(x, low) z = local.F(x, "") }}
        {FUNCTION} F(v, least) => (r) {{
            top = Constant<value = float {{0.5}}>() a = Clip(v, least) r = Min(a, top) }}""")


def test_a_foreign_operator_stays_with_its_body_and_what_that_captures():
    proto = model_of("""<ir_version: 8, opset_import: ["": 17, "acme": 1]> g (float[2] x) => (float[2] y) {
        c = Identity(x)
        unused = acme.Search<body = b (float[2] x) => (float[2] z) { i = Identity(c) z = Add(i, x) }>(x)
        y = Sin(x) }""")
    assert gk.load(proto).apply("simplify").to_onnx() == proto


def test_the_declared_shape_of_a_foreign_result_is_not_built_in():
    model = gk.load("""<ir_version: 8, opset_import: ["": 17, "acme": 1]> g (float[2] x) => (int64[1] y) <float[2] a>
        { a = acme.Find(x) y = Shape(a) }""")
    assert ops(model.apply("simplify")) == ["Find", "Shape"]
