"""`verify` reaches what changed, or says that it did not."""

import numpy as np
import pytest

import graphkit as gk
from tests.verification.helpers import model

RANDOM = np.random.default_rng(0)
TABLE = RANDOM.normal(size=(512, 4)).astype("float32")
LOOKUPS = {
    "ids": ("int64[b,n] ids", "y = Gather(table, ids)"),
    "fixed ids": ("int64[1,2] ids", "y = Gather(table, ids)"),
    "shifted ids": ("int64[b,n] ids", "a = Abs(ids)  i = Add(a, one)  y = Gather(table, i)"),
    "cast table": ("int64[n] ids", "wide = Cast<to = 11>(table)  y = Gather(wide, ids)"),
    "transposed table": ("int64[n] ids", "t = Transpose(table)  y = Gather<axis = 1>(t, ids)"),
    "slice": ("float[b,n,1] x", "s = Shape<start = 1, end = 2>(x)  r = Slice(table, zeros, s)  y = Add(x, r)"),
    "range": ("float[n,1] x", "n = Size(x)  i = Range(zero, n, one)  r = Gather(table, i)  y = Add(x, r)"),
    "after a cache": (
        "float[p,1] past, float[1,1] x",
        "n = Size(past)  r = Gather(table, n)  y = Add(x, r)",
    ),
    "halved": ("float[n] x", "n = Size(x)  h = Div(n, two)  i = Range(zero, h, one)  y = Gather(table, i)"),
    "slice, then ids": (
        "float[n] x, int64[k] ids",
        "s = Shape(x)  r = Slice(table, zeros, s)  y = Gather(r, ids)",
    ),
    "one-hot": (
        "int64[n] ids",
        "d = Constant<value = int64 {512}>()  v = Constant<value = float[2] {0, 1}>()  "
        "h = OneHot(ids, d, v)  y = MatMul(h, table)",
    ),
    "cast like the input": ("float[n,1] x", "s = Shape<end = 1>(x)  t = CastLike(table, x)  y = Slice(t, zeros, s)"),
    "carried by a loop": (
        "int64[n] ids",
        """u, y = Loop(two, "", table) <body = b (int64 i, bool c, float[R,4] t) => (bool d, float[R,4] v, r) {
            d = Identity(c)  v = Identity(t)  r = Gather(t, ids) }>""",
    ),
    "in a branch": (
        "bool flag, int64[n] ids",
        "y = If(flag) <then_branch = t () => (a) { a = Gather(table, ids) }, "
        "else_branch = e () => (b) { b = Cast<to = 1>(ids) }>",
    ),
    "pooled under a mask": (
        "int64[b,n] ids, float[b,n] mask",
        "r = Gather(table, ids)  u = Unsqueeze(mask, last)  m = Mul(r, u)  y = ReduceMax<axes = [1]>(m)",
    ),
}
NUMBERS = "<int64 zero = {0}, int64 one = {1}, int64 two = {2}, int64[1] zeros = {0}, int64[1] last = {-1}>"


def lookup(kind, table=TABLE, extra=""):
    ports, body = LOOKUPS.get(kind, kind)
    graph = model(f"g ({ports}, float[R,4] table) => (y) {NUMBERS} {{ {body} {extra} }}")
    return graph.with_weights({"table": table})


def with_rows(rows, number=50):
    table = TABLE.copy()
    table[rows] = number
    return table


def branching(condition, ports="float[n] x", then="Neg"):
    return model(f"""g ({ports}) => (y) <float limit = {{50}}, int64 long = {{100}}, float none = {{-1}}> {{ {condition}
        y = If(c) <then_branch = a () => (p) {{ p = {then}(x) }}, else_branch = b () => (q) {{ q = Relu(x) }}> }}""")


@pytest.mark.parametrize("kind", LOOKUPS)
def test_one_changed_row_is_reached(kind):
    result = gk.verify(lookup(kind), lookup(kind, with_rows(300)))
    assert result.status == "different", result.reason


@pytest.mark.parametrize("kind", ["ids", "slice", "range"])
def test_a_table_cut_short_is_different(kind):
    assert gk.verify(lookup(kind), lookup(kind, TABLE[:500])).status == "different"


@pytest.mark.parametrize("kind", ["ids", "slice", "range"])
def test_a_harmless_change_of_every_row_does_not_hide_a_harmful_one(kind):
    ports, body = LOOKUPS[kind]
    absolute = (ports, body.replace("y = ", "z = ").replace("Add(x, r)", "Identity(r)") + "  y = Abs(z)")
    assert gk.verify(lookup(absolute), lookup(absolute, -TABLE)).status == "same"
    flipped = -TABLE
    flipped[77] *= 0.9
    assert gk.verify(lookup(absolute), lookup(absolute, flipped)).status == "different"


def test_a_table_that_is_passed_to_a_function_is_reached_or_named():
    graph = gk.load("""<ir_version: 8, opset_import: ["": 17, "local": 1]>
        g (int64[n] ids, float[512,4] table) => (y) { y = local.embed(table, ids) }
        <domain: "local", opset_import: ["": 17]> embed (t, i) => (r) { r = Gather(t, i) }""")
    before, after = (graph.with_weights({"table": table}) for table in (TABLE, with_rows(300)))
    assert gk.verify(before, after).status == "different"
    result = gk.verify(before, after, inputs=[np.arange(3)])
    assert (result.status, "'table'" in result.reason) == ("not compared", True)


def test_weights_that_change_together_to_the_same_effect_are_the_same():
    graph = model("g (float[n,512] x, float[512,4] a, float[4] b) => (y) { m = MatMul(x, a)  y = Mul(m, b) }")
    before, after = (graph.with_weights({"a": TABLE * k, "b": TABLE[0] / k}) for k in (1, 2))
    assert gk.verify(before, after).status == "same"


def test_rounding_a_table_is_the_same():
    rounded = TABLE.astype("float16").astype("float32")
    assert gk.verify(lookup("ids"), lookup("ids", rounded)).status == "same"


def test_rows_that_the_users_inputs_or_sizes_miss_are_named():
    before, after = lookup("slice"), lookup("slice", with_rows(slice(8, None)))
    for options in ({"sizes": {"n": 8}}, {"inputs": [np.ones((1, 8, 1))]}):
        result = gk.verify(before, after, **options)
        assert (result.status, "rows 8 to 511 of 'table'" in repr(result)) == ("not compared", True)


def test_rows_that_a_fixed_size_never_reads_are_dead():
    before, after = (lookup("slice", table).with_inputs({"n": 8}) for table in (TABLE, with_rows(8)))
    assert gk.verify(before, after).status == "same"


def test_a_square_table_is_reached_along_both_axes():
    def masked(table):
        body = "s = Shape(x)  r = Slice(mask, zeros, s, zeros)  y = Slice(r, zeros, s, last)"
        return model(f"g (float[n] x, float[64,64] mask) => (y) {NUMBERS} {{ {body} }}").with_weights({"mask": table})

    table = np.ones((64, 64), "float32")
    wrong = table.copy()
    wrong[0, 40] = 0
    assert gk.verify(masked(table), masked(wrong)).status == "different"


@pytest.mark.parametrize(
    ("condition", "ports"),
    [
        ("top = ReduceMax<keepdims = 0>(x)  c = Greater(top, limit)", "float[n] x"),
        ("low = ReduceMin<keepdims = 0>(x)  c = Greater(low, limit)", "float[n] x"),
        ("n = Size(x)  c = Greater(n, long)", "float[n] x"),
        ("n = Size(x)  c = Equal(n, long)", "float[b,n] x"),
        ("c = Equal(mode, long)", "float[n] x, int64 mode"),
        ("m = Not(f)  k = And(m, g)  c = And(k, h)", "float[n] x, bool f, bool g, bool h"),
    ],
)
def test_a_changed_branch_is_reached(condition, ports):
    result = gk.verify(branching(condition, ports), branching(condition, ports, "Abs"))
    assert (result.status, result.first_divergence) == ("different", "p"), result.reason


def test_an_equivalent_change_in_a_rare_branch_is_the_same():
    condition = "n = Size(x)  c = Greater(n, long)"
    before, after = (branching(condition, then=then) for then in ("Identity", "Sum"))
    assert gk.verify(before, after).status == "same"


def test_a_branch_that_no_input_takes_is_named():
    condition = "a = Abs(x)  low = ReduceMin<keepdims = 0>(a)  c = Less(low, none)"
    result = gk.verify(branching(condition), branching(condition, then="Abs"))
    assert result.status == "not compared"
    assert "the Abs that writes 'p', in the then_branch of the If that writes 'y'" in result.reason
    renamed = branching(condition).rename("p", "other", kind="value")
    assert gk.verify(branching(condition), renamed).status == "same"


def test_dead_changes_do_not_count():
    condition = "c = Less(long, long)"
    assert gk.verify(branching(condition), branching(condition, then="Abs")).status == "same"
    unused = ("int64[n] ids", "r = Gather(table, ids)  y = Neg(ids)")
    assert gk.verify(lookup(unused), lookup(unused, with_rows(9)), inputs=[np.array([1])]).status == "same"


def test_a_change_that_only_a_branch_reads_needs_that_branch():
    text = """g (bool flag, float[2] x) => (y) { t = %s(x)
        y = If(flag) <then_branch = a () => (p) { p = Neg(t) }, else_branch = b () => (q) { q = Relu(x) }> }"""
    assert gk.verify(model(text % "Sin"), model(text % "Cos"), inputs={"flag": False}).status == "not compared"
    assert (
        gk.verify(model(text % "Sin"), model(text % "Cos"), inputs=[{"flag": False}, {"flag": True}]).status
        == "different"
    )


def test_nested_branches_are_opened_in_turn():
    text = """g (float[n] x, int64 mode) => (y) <int64 long = {40}, int64 rare = {17}> {
        n = Size(x)  c = Greater(n, long)
        y = If(c) <else_branch = b () => (q) { q = Relu(x) }, then_branch = a () => (p) { d = Equal(mode, rare)
            p = If(d) <then_branch = e () => (r) { r = %s(x) }, else_branch = f () => (s) { s = Tanh(x) }> }> }"""
    assert gk.verify(model(text % "Sin"), model(text % "Cos")).first_divergence == "r"


def test_a_loop_that_makes_no_trip_and_a_function_inside_it():
    text = """g (float[n] x) => (y) <int64 long = {40}, bool go = {1}> { n = Size(x)  trips = Div(n, long)
        y = Loop(trips, go, x) <body = b (int64 i, bool c, float[n] v) => (bool d, float[n] w) {
            d = Identity(c)  w = local.f(v) }> }
        <domain: "local", opset_import: ["": 17]> f (a) => (b) { b = %s(a) }"""
    head = '<ir_version: 8, opset_import: ["": 17, "local": 1]>'
    before, after = gk.load(head + text % "Sin"), gk.load(head + text % "Cos")
    assert gk.verify(before, after).status == "different"
    result = gk.verify(before, after, sizes={"n": 3})
    assert (result.status, "body of the Loop" in result.reason) == ("not compared", True)


@pytest.mark.parametrize(
    "body",
    [
        "k = Constant<value = float {%d}>()  y = Min(x, k)",
        'k = Constant<value = float {%d}>()  y = Clip(x, "", k)',
        "k = Constant<value = float {%d}>()  y = Greater(x, k)",
        "k = Constant<value = int64 {%d}>()  n = Size(x)  y = Less(k, n)",
        "k = Constant<value = int64[1] {%d}>()  z = Constant<value = int64[1] {0}>()  y = Slice(x, z, k)",
        "k = Constant<value = float {%d}>()  t = Constant<value = float {90}>()  c = Greater(x, t)  y = Where(c, k, x)",
    ],
)
def test_a_changed_limit_is_reached(body):
    before, after = (model(f"g (float[n] x) => (y) {{ {body % limit} }}") for limit in (200, 300))
    assert gk.verify(before, after).status == "different"


def test_an_operator_that_an_opset_redefines_is_a_change():
    text = """g (float[n,3,4] x) => (y) <int64 long = {900}> { n = Size(x)  c = Greater(n, long)
        y = If(c) <then_branch = a () => (p) { p = Softmax<axis = 1>(x) },
                   else_branch = b () => (q) { q = Relu(x) }> }"""
    old = model(text, opset=12)
    assert gk.verify(old, model(text, opset=13)).status == "different"
    assert gk.verify(old, old.apply("set_opset", version=13)).status == "same"


def test_a_branch_for_an_empty_axis_is_reached():
    condition = "n = Size(x)  z = Sub(n, n)  c = Equal(n, z)"
    assert gk.verify(branching(condition), branching(condition, then="Abs")).status == "same"
    assert gk.verify(branching(condition), branching(condition, then="ReduceSum")).status == "different"


@pytest.mark.parametrize(
    ("body", "table"),
    [
        (LOOKUPS["one-hot"][1].replace("y = MatMul(h, table)", "t = Cast<to = 1>(table)  y = MatMul(h, t)"), TABLE * 9),
        ("u = Unsqueeze(ids, last)  y = Equal(u, table)", np.array([101, 102, 9000])),
    ],
)
def test_a_changed_weight_of_integers_is_reached_or_named(body, table):
    graph = model(f"g (int64[n] ids, int64{list(table.shape)} table) => (y) {NUMBERS} {{ {body} }}")
    table = table.astype("int64")
    other = table.copy()
    other[len(table) * 2 // 3] += 5
    assert gk.verify(*(graph.with_weights({"table": one}) for one in (table, other))).status != "same"


@pytest.mark.parametrize("upper", [0, 1])
@pytest.mark.parametrize("diagonals", [(-128, -64), (65, 64), (-64, -65)])
def test_a_changed_attention_window_is_reached(diagonals, upper):
    text = "g (float[n,m] x) => (y) <int64 k = {%d}> { t = Trilu<upper = %d>(x, k)  y = Exp(t) }"
    assert gk.verify(*(model(text % (k, upper)) for k in diagonals)).status == "different"


def test_masked_places_do_not_loosen_the_tolerance():
    text = """g (float[4] x) => (y) <float fill = {-1e9}, int64[2] pads = {0, 40}, float k = {%s}> {
        t = Mul(x, k)  y = Pad(t, pads, fill) }"""
    assert gk.verify(model(text % 1e-4), model(text % -1e-4)).status == "different"


def test_inputs_that_fit_neither_model_do_not_show_that_the_second_never_runs():
    grid = model("g (float[2,2,3] theta, int64[4] size) => (float[2,5,6,2] y) { y = AffineGrid(theta, size) }", 20, 9)
    assert gk.verify(grid, grid).warning != "The second model does not run in onnxruntime."
