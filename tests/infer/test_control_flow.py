import pytest

import graphkit as gk
from graphkit.infer import costs, explain, infer_node
from graphkit.ir import Fact
from tests.infer.helpers import analysis_of, checked, type_of, value_named

SIZES = {"n": 2}, {"n": 5}
BODY = "body = b (int64 i, bool go, float[] v) => (on, next, each) {{ on = Identity(go) next = {} each = Neg(x) }}"


def loop(trips, step):
    return f"""g (float[n,1] x) => (y) <bool yes = {{1}}, int64 three = {{3}}, int64 many = {{100}}> {{
        size = Size(x)
        y, all = Loop({trips}, yes, x) <{BODY.format(step)}>
    }}"""


@pytest.mark.parametrize(
    ("trips", "step", "final", "stacked"),
    [
        ("many", "Relu(v)", "float32[n,1]", "float32[100,n,1]"),
        ("three", "Concat <axis=1> (v, v)", "float32[n,8]", "float32[3,n,1]"),
        ("many", "Concat <axis=1> (v, x)", "float32[n,101]", "float32[100,n,1]"),
        ("size", "Concat <axis=1> (v, x)", "float32[n,n + 1]", "float32[n,n,1]"),
        ("size", "Concat <axis=1> (v, v)", "float32[n,y_dim1]", "float32[n,n,1]"),
    ],
)
def test_loop(trips, step, final, stacked):
    analysis = checked(loop(trips, step), *SIZES)
    assert (type_of(analysis, "y"), type_of(analysis, "all")) == (final, stacked)


def test_a_value_that_grows_has_no_constant_shape_in_the_body():
    analysis = analysis_of(loop("three", "Concat <axis=1> (v, x)"))
    assert (type_of(analysis, "v"), type_of(analysis, "next")) == ("float32[n,v_dim1]", "float32[n,v_dim1 + 1]")


def test_a_sequence_that_gains_a_member_on_each_trip():
    analysis = checked(
        """g (float[n,2] x) => (y) <bool yes = {1}> {
            size = Size(x)
            empty = SequenceEmpty()
            all = Loop(size, yes, empty) <body = b (int64 i, bool go, seq(float[]) old) => (on, new) {
                on = Identity(go)  new = SequenceInsert(old, x)
            }>
            y = ConcatFromSequence <axis=1, new_axis=1> (all)
            joined = ConcatFromSequence <axis=1> (all)
            count = SequenceLength(all)
        }""",
        *SIZES,
    )
    assert (type_of(analysis, "y"), type_of(analysis, "joined")) == ("float32[n,2*n,2]", "float32[n,4*n]")
    assert [step.value for step in explain(analysis, value_named(analysis, "y"), 1)][:2] == ["y", "all"]


def test_a_loop_that_ends_on_its_data():
    analysis = checked(
        """g (float[n] x) => (y) <bool yes = {1}, int64 most = {9}, float zero = {0}> {
            y, all = Loop(most, yes, x) <body = b (int64 i, bool go, float[] v) => (on, next, each) {
                next = Neg(v)  sum = ReduceSum <keepdims=0> (next)  on = Less(sum, zero)  each = Relu(v)
            }>
        }""",
        *SIZES,
    )
    assert (type_of(analysis, "y"), type_of(analysis, "all")) == ("float32[n]", "float32[all_dim0,n]")


def test_untyped_body_inputs_take_the_loops_types():
    analysis = analysis_of(
        """g (float[2] x) => (y) <int64 one = {1}> {
            y = Loop(one, one, x) <body = b (i, go, v) => (one, next) { next = Relu(v) }>
        }"""
    )
    assert [type_of(analysis, name) for name in ("i", "go", "v", "y")] == ["int64[]", "int64[]", *["float32[2]"] * 2]


def test_a_counter_that_the_body_declares_as_a_list():
    analysis = checked(
        """g (float[n] x) => (y) <bool[1] yes = {1}, int64 two = {2}> {
            y = Loop(two, yes) <body = b (int64[1] i, bool[1] go) => (on, each) { on = Identity(go)  each = Neg(i) }>
        }""",
        *SIZES,
    )
    assert type_of(analysis, "y") == "int64[2,1]"


def test_a_sequence_built_in_a_loop():
    analysis = checked(
        """g (float[n,2] x) => (y) <bool yes = {1}, int64 three = {3}> {
            none = SequenceEmpty()
            all = Loop(three, yes, none) <body = b (int64 i, bool go, seq(float[]) s) => (on, more) {
                on = Identity(go)  more = SequenceInsert(s, x)
            }>
            y = ConcatFromSequence <axis=0, new_axis=1> (all)
        }""",
        *SIZES,
    )
    assert type_of(analysis, "y") == "float32[3,n,2]"


def test_scan():
    analysis = checked(
        """g (float[2] start, float[2,n] x) => (y) {
            last, y = Scan(start, x) <num_scan_inputs=1, scan_input_axes=[1], body = b (float[2] s, float[2] e)
                => (next, each) { next = Add(s, e)  each = Concat <axis=0> (s, e) }>
        }""",
        *SIZES,
    )
    assert (type_of(analysis, "last"), type_of(analysis, "y")) == ("float32[2]", "float32[n,4]")


def test_if_merges_its_branches():
    text = """g (float[n,3] x, bool c) => (y) {
        y = If(c) <then_branch = t () => (a) { a = Relu(x) }, else_branch = e () => (b) { b = Concat <axis=1> (x, x) }>
    }"""
    analysis = checked(text, *SIZES)
    assert type_of(analysis, "y") == "float32[n,y_dim1]"
    facts = {"x": Fact("float32", (5, 3)), "c": Fact("bool", (), (False,))}
    assert infer_node(analysis.document.graph.nodes[0], facts, {"": 18}) == ([Fact("float32", (5, 6))], [])


def test_a_branch_that_is_never_taken_has_no_conflicts():
    analysis = analysis_of(
        """g (float[2,3] x) => (y) <int64[1] one = {1}> {
            w = Shape <start=1> (x)  c = Equal(w, one)
            y = If(c) <then_branch = t () => (a) { a = Squeeze(x, one) }, else_branch = e () => (b) { b = Relu(x) }>
        }"""
    )
    assert (type_of(analysis, "y"), analysis.conflicts) == ("float32[2,3]", [])


FUNCTION = '<domain: "local", opset_import: ["": 18, "local": 1]>\n'


def test_each_call_of_a_function_has_its_own_shapes_and_names():
    analysis = checked(
        f"""g (float[n,3] x, float[n,3] z) => (a) {{
            a, i = local.Twice <along=0> (x)  b, j = local.Twice <along=1> (x)  c, k = local.Twice <along=1> (z)
        }}
        {FUNCTION} Twice <along> (v) => (w, at) {{ w = Concat <axis: int = @along> (v, v)  at = NonZero(v) }}""",
        *SIZES,
    )
    assert [type_of(analysis, name) for name in "abw"] == ["float32[2*n,3]", "float32[n,6]", "float32[?,?]"]
    assert [type_of(analysis, name) for name in "jk"] == ["int64[2,j_dim1]", "int64[2,k_dim1]"]


def test_a_function_that_calls_itself():
    analysis = analysis_of(f"g (float[2] x) => (y) {{ y = local.F(x) }} {FUNCTION} F (v) => (w) {{ w = local.F(v) }}")
    assert type_of(analysis, "y") == "?"


def test_functions_that_double_at_each_level_end(monkeypatch):
    monkeypatch.setattr("graphkit.infer.state._SPARE_VISITS", 2000)
    calls = "u = Concat <axis=0> (v, v, v)  a = local.F{0}(u)  t = Concat <axis=0> (a, v)  w = local.F{0}(t)"
    levels = [f"{FUNCTION} F{level} (v) => (w) {{ {calls.format(level + 1)} }}" for level in range(30)]
    last = f"{FUNCTION} F30 (v) => (w) {{ w = Relu(v) }}"
    analysis = analysis_of(f"g (float[1] x) => (y) {{ y = local.F0(x) z = Relu(x) }} {' '.join(levels)} {last}")
    assert type_of(analysis, "z") == "float32[1]"


def test_deeply_nested_loops_end():
    inner = "r0 = Concat <axis=0> (v0, v0)"
    for depth in range(20):
        body = f"b (i{depth}, c{depth}, v{depth}) => (c{depth}, r{depth}) {{ {inner} }}"
        inner = f"r{depth + 1} = Loop(trips, yes, v{depth + 1}) <body = {body}>"
    analysis = analysis_of(f"g (float[1] v20) => (r20) <bool yes = {{1}}, int64 trips = {{30}}> {{ {inner} }}")
    assert type_of(analysis, "r20").startswith("float32")


def test_an_explanation_passes_through_torchscript_blocks():
    model = gk.load(
        """graph(%x : Float(3), %n : int):
  %go : bool = prim::Constant[value=1]()
  %y : Tensor = prim::Loop(%n, %go, %x)
    block0(%i : int, %carried : Tensor):
      %next : Tensor = aten::relu(%carried)
      -> (%go, %next)
  return (%y)"""
    )
    analysis = model._analysis
    assert [step.value for step in explain(analysis, value_named(analysis, "y"))] == ["y", "next", "carried", "x"]


def test_costs_follow_nested_calls_and_stop_at_recursion():
    header = '<domain: "local", opset_import: ["": 18, "local": 1]>'
    analysis = analysis_of(
        f"""g (float[2,2] x) => (y, z) {{ y = local.Outer(x)  z = local.Endless(x) }}
        {header} Outer (a) => (c) {{ b = local.Inner(a)  c = local.Inner(b) }}
        {header} Inner (a) => (b) {{ b = MatMul(a, a) }}
        {header} Endless (a) => (b) {{ b = local.Endless(a) }}"""
    )
    found = costs(analysis)
    assert [found[node].macs for node in analysis.document.graph.nodes] == [16, None]
