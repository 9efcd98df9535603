"""Profiles: whose time is whose, and how much is alive. No test depends on how fast the machine is."""

import json
import os
import pickle

import ml_dtypes
import numpy as np
import onnx
import pandas as pd
import pytest

import graphkit as gk
from graphkit.formats.onnx import from_proto
from graphkit.ir import Wiring
from graphkit.runs.profiling.measurements import Measurements
from graphkit.runs.profiling.trace import read_runs
from tests.infer.helpers import expose_all, parse, random_feeds, run

both_ways = pytest.mark.parametrize("optimize", [False, True])

LOOP = """g (float[16,16] x, int64 n) => (float[16,16] y, float[?,16,16] all) {
    ["/rnn/Loop"] y, all = Loop(n, , x) <body = b (int64 i, bool c, float[16,16] h)
        => (bool d, float[16,16] h2, float[16,16] s) {
        [keep] d = Identity(c)
        [product] m = MatMul(h, x)
        ["/rnn/cell/Tanh"] h2 = Tanh(m)
        [copy] s = Neg(h2)
    }>
}"""
BRANCHES = """g (float[8,8] x, bool c) => (float[8,8] y) {
    [choice] y = If(c) <then_branch = a () => (float[8,8] r) { [same] r = MatMul(x, x) },
                        else_branch = b () => (float[8,8] r) { [same] r = MatMul(x, x) }>
}"""
FUNCTIONS = """g (float[8,8] x) => (float[8,8] z) {
    ["/first/Twice"] y = local.Twice(x)
    ["/second/Leaky"] z = local.Leaky<slope = 0.5>(y)
}
<domain: "local", opset_import: ["": 18, "local": 1]> Twice (a) => (c) {
    [call] b = local.Leaky<slope = 0.1>(a)
    [call] c = local.Leaky<slope = 0.2>(b)
}
<domain: "local", opset_import: ["": 18]> Leaky <slope> (a) => (c) {
    [product] b = MatMul(a, a)
    [leak] c = LeakyRelu<alpha: float = @slope>(b)
}"""


def with_weights(text, **shapes):
    proto, random = parse(text), np.random.default_rng(0)
    for name, shape in shapes.items():
        proto.graph.initializer.append(onnx.numpy_helper.from_array(random.random(shape, np.float32), name))
    return proto


def profiled(source, *arguments, **options):
    """In the order of `nodes()`, once it is seen to have those rows and no others, and shares that add up."""
    model = gk.load(parse(source) if isinstance(source, str) else source)
    table = model.profile(*arguments, **options)
    assert table["seconds"].is_monotonic_decreasing and table["seconds"].min() >= 0
    assert table["share"].sum() == pytest.approx(1)
    attrs, table = table.attrs, table.sort_index()
    assert list(table["op"]) == list(model.nodes()["op"])
    table.attrs = attrs
    return table


@both_ways
@pytest.mark.parametrize("name", ["", "[twin]", "[gk0n]"])
def test_nodes_with_no_name_or_the_same_are_told_apart(name, optimize):
    text = f"""g (float[2,2] small, float[256,256] big) => (float[2,2] a, float[256,256] b, float[2,2] c) {{
        {name} a = MatMul(small, small)  {name} b = MatMul(big, big)  {name} c = MatMul(a, small) }}"""
    table = profiled(text, optimize=optimize)
    assert table["seconds"].idxmax() == 1  # It has two million times the work.
    assert list(table["calls"]) == [1, 1, 1]


@both_ways
def test_a_loop_leaves_its_bodys_time_to_the_body(optimize):
    table = profiled(LOOP, {"n": 7}, optimize=optimize).set_index("node")
    assert table["calls"][["/rnn/Loop", "product", "/rnn/cell/Tanh"]].tolist() == [1, 7, 7]
    assert table["total_seconds"]["/rnn/Loop"] == pytest.approx(table["seconds"].sum())


@pytest.mark.parametrize("taken", [True, False])
def test_only_the_branch_taken_has_time(taken):
    table = profiled(BRANCHES, {"c": taken})
    ran, idle = (table[table["graph"].str.contains(word)].iloc[0] for word in ("then", "else")[:: 1 if taken else -1])
    assert (ran["calls"], idle["calls"], idle["seconds"], idle["note"]) == (1, 0, 0, "not run")


@pytest.mark.parametrize("taken", [0, 1])
def test_a_branch_that_the_runtime_inlines_keeps_its_time(taken):
    text = f"""g (float[8,8] x) => (float[8,8] z) <bool c = {{{taken}}}> {{
        y = If(c) <then_branch = a () => (float[8,8] r) {{ r = Gemm(x, x) }},
                   else_branch = b () => (float[8,8] r) {{ s = Sin(x)  r = Cos(s) }}>
        z = Relu(y) }}"""
    table = profiled(text, optimize=True).set_index("op")
    ran = {"Gemm": "FusedGemm", "Relu": "FusedGemm"} if taken else {"Sin": "Sin", "Cos": "Cos", "Relu": "Relu"}
    assert table["kernel"].dropna().to_dict() == ran


def test_an_operator_that_the_runtime_expands_keeps_its_time():
    text = """g (seq(float[?]) s, float[4] x) => (seq(float[?]) y, float[4] z) {
        y = SequenceMap(s) <body = b (float[?] a) => (float[?] r) { r = Sin(a) }>  z = Mish(x) }"""
    kernels = profiled(text).set_index("op")["kernel"]
    assert "Loop" in kernels["SequenceMap"] and "Sin" in kernels["Sin"] and "Softplus" in kernels["Mish"]


@both_ways
def test_a_function_adds_up_its_calls(optimize):
    table = profiled(FUNCTIONS, optimize=optimize)
    assert list(table["calls"]) == [0, 0, 0, 0, 3, 3]
    assert table["total_seconds"][:2].sum() == pytest.approx(table["seconds"].sum())
    assert table["total_seconds"][2:4].sum() == pytest.approx(table["total_seconds"][0])


def test_scopes_hold_their_functions_and_bodies():
    calls = gk.load(parse(FUNCTIONS)).profile(by="scope").set_index("scope")["share"]
    assert calls[""] == 1 and calls["first"] + calls["second"] == pytest.approx(1) and calls.min() > 0
    loop = gk.load(parse(LOOP)).profile({"n": 3}, by="scope").set_index("scope")["share"]
    assert 0 < loop["rnn/cell"] < loop["rnn"] == pytest.approx(1)


def test_a_fused_kernel_is_shared_by_its_nodes_and_no_others():
    text = """g (float[1,16,32,32] x) => (float[1,16,30,30] y) {
        [conv] a = Conv(x, w)  [norm] b = BatchNormalization(a, s, s, s, s)  [relu] c = Relu(b)  [sin] y = Sin(c) }"""
    proto = with_weights(text, w=(16, 16, 3, 3), s=16)
    assert list(profiled(proto)["kernel"]) == ["Conv", "BatchNormalization", "Relu", "Sin"]
    conv, norm, relu, sin = profiled(proto, optimize=True).itertuples()
    assert "Conv" in conv.kernel and conv.kernel == norm.kernel == relu.kernel and sin.kernel == "Sin"
    assert conv.seconds == pytest.approx(relu.seconds * (16 * 3 * 3 + 1)) and "'conv'" in relu.note


@pytest.mark.parametrize("dtype", ["float", "float16"])
def test_a_bias_goes_with_its_product(dtype):
    text = f"""g ({dtype}[2,8,16] x, {dtype}[16,16] w, {dtype}[16] b) => ({dtype}[2,8,16] y) {{
        m = MatMul(x, w)  a = Add(m, b)  y = Sin(a) }}"""
    product, bias, sin = profiled(text, optimize=True)["kernel"]
    assert "Gemm" in product and "Gemm" in bias and "Sin" in sin and "Gemm" not in sin


def test_a_quantised_kernel_is_shared_with_its_conversions():
    text = """g (float[1,4,8,8] x) => (float[1,4,8,8] y)
        <float s = {0.1}, uint8 z = {128}, int8 o = {0}, int8[4,4,1,1] k = {1,2,3,4,1,2,3,4,1,2,3,4,1,2,3,4}> {
        q = QuantizeLinear(x, s, z)  d = DequantizeLinear(q, s, z)  w = DequantizeLinear(k, s, o)  c = Conv(d, w)
        q2 = QuantizeLinear(c, s, z)  y = DequantizeLinear(q2, s, z) }"""
    kernels = profiled(text, optimize=True)["kernel"].fillna("")
    assert list(kernels.str.contains("QLinearConv")) == [False, True, False, True, True, False]


def test_nodes_without_a_kernel_say_why():
    text = """g (float[4] x) => (float[4] y) {
        k = Constant<value = float[4] {1,2,3,4}>()  e = Exp(k)  i = Identity(x)  y = Mul(i, e) }"""
    assert list(profiled(text, optimize=True)["note"]) == ["constant", "constant", "removed by the runtime", ""]


def test_live_memory_is_what_the_arrays_add_up_to():
    proto = parse("""g (float[n,8] x) => (float y, int64[2,?] where) {
        a = Relu(x)  where = NonZero(a)  f = Cast<to = 11>(where)  m = ReduceSum<keepdims = 0>(f)
        h = Cast<to = 1>(m)  b = Mul(a, h)  c = Add(b, x)  y = ReduceSum<keepdims = 0>(c) }""")
    feeds = random_feeds(proto, {"n": 50})
    arrays, nodes = run(expose_all(proto), feeds), proto.graph.node
    expected = []
    for step, node in enumerate(nodes):
        born = {"x", *(name for earlier in nodes[: step + 1] for name in earlier.output)}
        needed = {"y", "where", *node.output, *(name for later in nodes[step:] for name in later.input)}
        expected.append(sum(arrays[name].nbytes for name in born & needed))
    table = profiled(proto, feeds)
    assert list(table["live_bytes"]) == expected
    assert table.attrs["peak_bytes"] == max(expected) and table.attrs["peak_node"] == table["node"][np.argmax(expected)]
    found = gk.load(proto).values(table.attrs["sizes"]).set_index("name")["shape"]
    assert all(found[name] == array.shape for name, array in arrays.items())


def test_a_loops_memory_grows_by_what_each_trip_puts_by():
    few, many = (profiled(LOOP, {"n": trips}).attrs["peak_bytes"] for trips in (10, 30))
    assert many - few == 20 * 16 * 16 * 4


def test_a_scan_and_a_sequence():
    text = """g (float[5,4] x, float[4] h) => (float[4] last, float[10,4] y) {
        last, rows = Scan(h, x) <num_scan_inputs = 1, body = b (float[4] s, float[4] r) => (float[4] t, float[4] o) {
            t = Add(s, r)  o = Neg(t) }>
        both = SequenceConstruct(rows, x)  y = ConcatFromSequence<axis = 0>(both) }"""
    table = profiled(text)
    assert dict(zip(table["op"], table["calls"], strict=True))["Add"] == 5
    assert "sequences and maps are left out of the memory" in table.attrs["caveats"]


def test_inputs_that_numpy_has_no_type_for():
    text = "g (bfloat16[4] x, string[2] s) => (float[4] y, string[2] t) { y = Cast<to = 1>(x)  t = Identity(s) }"
    assert list(profiled(text, {"x": np.ones(4, ml_dtypes.bfloat16)})["calls"]) == [1, 1]


def test_a_model_in_which_nothing_runs():
    table = gk.load(parse("g () => (float y) { y = Constant<value = float {1}>() }")).profile()
    assert list(table["seconds"]) == [0] and list(table["note"]) == ["constant"]


def test_a_torchscript_graph_is_profiled_by_its_own_nodes():
    text = """graph(%x : Float(4, 8), %w : Float(8, 8)):
      %two : int = prim::Constant[value=2]()
      %one : int = prim::Constant[value=1]()
      %m : Tensor = aten::matmul(%x, %w)
      %parts : Tensor[] = aten::chunk(%m, %two, %one)
      %a : Tensor, %b : Tensor = prim::ListUnpack(%parts)
      %y : Tensor = aten::mul(%a, %b)
      return (%y)"""
    table = profiled(gk.load(text)).dropna(subset="kernel")
    assert dict(zip(table["op"], table["kernel"], strict=True)) == {"matmul": "MatMul", "chunk": "Split", "mul": "Mul"}


def test_no_file_is_left_and_the_table_travels(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(parse('g (float[n] x) => (float[n] y) { ["<b>"] y = Relu(x) }'), "model.onnx")
    table = gk.load("model.onnx").profile(sizes={"n": 5}, optimize=True)
    assert os.listdir() == ["model.onnx"]
    assert "At n = 5" in repr(table) and "40 B" in table._repr_html_() and "<b>" not in table._repr_html_()
    pd.testing.assert_frame_equal(pickle.loads(pickle.dumps(table)), table)


@pytest.mark.parametrize(
    ("body", "options", "message"),
    [
        ("[pick] y = Gather(x, i)", {"inputs": {"i": np.array([9])}}, "cannot run the model.*pick.*out of data bounds"),
        ("y = local.Missing(x)", {}, "cannot load the model.*Missing"),
        ("y = Neg(nowhere)", {}, "nowhere"),
        ("a = Neg(y)  y = Neg(a)", {}, "cannot load the model"),
        ("y = local.Missing(x)", {"by": "layer"}, "not by 'layer'"),
        ("y = Neg(x)", {"optimize": "no"}, "True or False"),
        ("y = Neg(x)", {"timeout": 0}, "timeout="),
        ("y = Neg(x)", {"inputs": {"z": 1}}, "no input"),
    ],
)
def test_refusals_use_the_models_own_names(body, options, message):
    with pytest.raises(gk.GraphkitError, match=message):
        gk.load(parse(f"g (float[1] x, int64[1] i) => (float[1] y) {{ {body} }}")).profile(**options)


def test_the_time_limit_ends_a_long_run():
    with pytest.raises(gk.GraphkitError, match="cannot profile"):
        gk.load(parse(LOOP.replace("16", "1"))).profile({"n": 10**9}, timeout=0.5)


def events(start, loop, product):
    def kernel(name, op, begins, lasts):
        details = {"op_name": op, "output_size": "0", "output_type_shape": []}
        return {"cat": "Node", "name": f"{name}_kernel_time", "ts": start + begins, "dur": lasts, "args": details}

    def span(name, begins, lasts):
        return {"cat": "Session", "name": name, "ts": start + begins, "dur": lasts}

    for begins in (10, 20 + product):
        yield kernel("product", "MatMul", begins + 1, product)
        yield span("SequentialExecutor::Execute", begins, product + 2)
    yield kernel("/rnn/Loop", "Loop", 5, 2 * (product + 2) + loop)
    yield span("SequentialExecutor::Execute", 1, 9_000)
    yield span("model_run", 0, 9_500)


def test_a_trace_gives_medians_of_own_time_after_the_warm_up():
    runs = [(900, 900), (800, 800), (30, 100), (50, 700), (40, 110)]
    lines = [json.dumps(one) + ",\n" for number, times in enumerate(runs) for one in events(number * 10_000, *times)]
    kernels = Wiring(from_proto(parse(LOOP)))
    measured = Measurements.of(read_runs(lines, kernels))
    assert {node.op: time for node, time in measured.seconds.items()} == pytest.approx({"Loop": 4e-5, "MatMul": 22e-5})
    assert measured.repeats == 3
    cut_short = Measurements.of(read_runs(lines[:3], kernels))
    assert not cut_short.last.complete and sum(cut_short.seconds.values()) == pytest.approx(18e-4)


@pytest.mark.parametrize(
    ("products", "is_unsteady"), [((900, 300, 100, 110, 120), False), ((900, 100, 700, 800, 100), True)]
)
def test_times_that_vary_widely_are_noticed(products, is_unsteady):
    lines = [json.dumps(one) for number, time in enumerate(products) for one in events(number * 10_000, 30, time)]
    assert Measurements.of(read_runs(lines, Wiring(from_proto(parse(LOOP))))).is_unsteady == is_unsteady
