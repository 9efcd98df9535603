"""Opening the batch of a model made for one sample: each sample gets what it gets alone, or an error is left."""

import numpy as np
import pytest

import graphkit as gk
from graphkit.runtime.staging import StagedModel
from tests.repairs.batch.helpers import assert_close, constant, errors, ints, model, problems, weight
from tests.repairs.helpers import parse, run
from tests.repairs.versions.helpers import seeded


def exported(constants, body, after=""):
    return model("float[1,4,6] x", constants, body, after)


def opened(proto):
    return gk.load(proto, inputs={"x": "float32[batch,4,6]"})


ATTENTION = """t = Transpose<perm=[1,0,2]>(x)  h = Reshape(t, heads)  u = Transpose<perm=[1,0,2]>(h)
    q = Reshape(u, apart)  k = Transpose<perm=[0,1,3,2]>(q)  s = MatMul(q, k)  p = Softmax(s)  a = MatMul(p, q)
    b = Transpose<perm=[2,0,1,3]>(a)  r = Reshape(b, rows)  o = Gemm(r, w)  v = Reshape(o, back)
    f = Transpose<perm=[1,0,2]>(v)  y = Reshape(f, flat)"""
FLAT = ints(flat=[1, 24])
REPAIRABLE = {
    "attention": (
        ints(heads=[4, 2, 3], apart=[1, 2, 4, 3], rows=[4, 6], back=[4, 1, 6], flat=[1, 24]) + ", " + weight("w", 6, 6),
        ATTENTION,
    ),
    "attention with -1": (
        ints(heads=[4, -1, 3], apart=[1, 2, -1, 3], rows=[-1, 6], back=[-1, 1, 6], flat=[1, -1])
        + f", {weight('w', 6, 6)}",
        ATTENTION,
    ),
    "class token": (weight("token", 1, 1, 6), "y = Concat<axis=1>(token, x)"),
    "recurrent state": (
        ", ".join([weight("w", 1, 6, 6), weight("r", 1, 6, 2), weight("h", 1, 1, 2), ints(flat=[1, 2])]),
        't = Transpose<perm=[1,0,2]>(x)  all, last = GRU<hidden_size=2>(t, w, r, "", "", h)  y = Reshape(last, flat)',
    ),
    "one row": (ints(flat=[1, -1]), "y = Reshape(x, flat)"),
    "softmax of one row": (ints(flat=[1, -1]), "r = Reshape(x, flat)  y = Softmax(r)"),
    "flattened": (FLAT, "r = Reshape(x, flat)  f = Flatten<axis=0>(r)  y = Softmax(f)"),
    "windows": (ints(cut=[2, 2, 6], flat=[1, 24]), "c = Reshape(x, cut)  s = Softmax<axis=1>(c)  y = Reshape(s, flat)"),
    "loop": (
        f"{FLAT}, int64 n = {{2}}",
        """r = Reshape(x, flat)  y = Loop(n, "", r) <body = b (int64 i, bool c, float[] v) => (bool d, float[] w) {
            d = Identity(c)  w = Softmax(v) }>""",
    ),
    "loop that starts from zeros": (
        f"{constant('zeros', np.zeros((1, 1, 6)))}, int64 n = {{3}}",
        """y = Loop(n, "", zeros) <body = b (int64 i, bool c, float[1,1,6] v) => (bool d, float[1,1,6] w) {
            d = Identity(c)  m = ReduceMean<axes=[1]>(x)  j = Concat<axis=1>(v, m)  w = ReduceMax<axes=[1]>(j) }>""",
    ),
    "scan": (
        FLAT,
        """r = Reshape(x, flat)  y = Scan<num_scan_inputs=1, scan_input_axes=[1], scan_output_axes=[1],
            body = b (float[] v) => (float[] w) { w = Sin(v) }>(r)""",
    ),
    "flattened lookup": (
        ints(rows=[4, 6]),
        """m = ReduceMax<axes=[2], keepdims=0>(x)  i = ArgMax<axis=1, keepdims=0>(m)
        r = Reshape(x, rows)  y = Gather(r, i)""",
    ),
    "assignment": (
        ints(at=[[[0, 1], [0, -1]]], start=[0], end=[2], axis=[1]),
        "part = Slice(x, start, end, axis)  y = ScatterND(x, at, part)",
    ),
    "resize": (ints(size=[1, 4, 12]), 'y = Resize(x, "", "", size)'),
    "expand": (
        ints(one=[1], wide=[1, 2, 4, 6], flat=[1, 48]),
        "u = Unsqueeze(x, one)  e = Expand(u, wide)  y = Reshape(e, flat)",
    ),
    "function": (
        FLAT,
        "r = Reshape(x, flat)  s = local.F(r)  y = local.F(s)",
        '<domain: "local", opset_import: ["": 18]> F (a) => (b) { b = Softmax(a) }',
    ),
}


@pytest.mark.parametrize("name", REPAIRABLE)
def test_each_sample_gets_what_it_gets_alone(name):
    proto, x = exported(*REPAIRABLE[name]), seeded(3, 4, 6)
    assert errors(opened(proto))
    fixed = opened(proto).fix()
    assert not errors(fixed)
    alone = np.concatenate([run(proto, {"x": sample[None]})[0] for sample in x])
    np.testing.assert_allclose(run(fixed.to_onnx(), {"x": x})[0], alone, rtol=1e-4, atol=1e-5, strict=True)


MIXING = {
    "softmax": "y = Softmax<axis=0>(r)",
    "mean": "m = ReduceMean(r)  y = Sub(r, m)",
    "running sum": "y = CumSum(r, zero)",
    "layer norm": "y = LayerNormalization<axis=0>(r, gain)",
    "gram matrix": "t = Transpose(r)  g = MatMul(t, r)  y = MatMul(r, g)",
    "pairs": "t = Transpose(r)  y = MatMul(r, t)",
    "einsum": 'y = Einsum<equation="ai,bi->ai">(r, r)',
    "first sample": "y = Gather(r, first)",
    "count": "n = Size(r)  f = Cast<to=1>(n)  y = Div(r, f)",
    "triangle": "y = Trilu(r)",
}
CONSTANTS = f"{ints(flat=[1, 24], first=[0])}, int64 zero = {{0}}, float[1] gain = {{2}}"


@pytest.mark.parametrize("name", MIXING)
@pytest.mark.parametrize("start", ["r = Reshape(x, flat)", "r = Flatten(x)"])
def test_a_model_that_would_mix_its_samples_keeps_an_error(start, name):
    fixed = opened(exported(CONSTANTS, f"{start}  {MIXING[name]}")).fix()
    assert {found.code for found in errors(fixed)} & {"mixed-samples", "baked-batch-size"}
    assert "free_batch_size" not in {change.pass_name for change in fixed.changes}


@pytest.mark.parametrize("name", MIXING)
def test_a_file_that_leaves_the_batch_open_is_not_repaired_into_mixing(name):
    saved = opened(exported(CONSTANTS, f"r = Reshape(x, flat)  {MIXING[name]}")).to_onnx()
    (found,) = errors(gk.load(saved).fix())
    assert (found.nodes, found.fix) == (("r",), "keep_batch_axis")


def test_a_number_for_the_batch_of_a_model_that_mixes_is_an_error():
    assert errors(gk.load(exported("", "y = Softmax<axis=0>(x)"), inputs={"x": (3, 4, 6)}).fix())


def test_a_model_whose_author_combines_the_samples_is_sound():
    assert not gk.load(parse("g (float[N,6] x) => (float[N,6] y) { y = Softmax<axis=0>(x) }")).diagnose()


def test_an_unknown_operator_proves_nothing():
    fixed = opened(exported(FLAT, "r = Reshape(x, flat)  y = local.Mystery(r)")).fix()
    assert "baked-batch-size" in {found.code for found in errors(fixed)}


def test_a_built_in_length_is_freed_though_attention_combines_its_entries():
    text = """g (float[%s,1,6] x) => (float[?,1,6] y) <int64[3] heads = {L,2,3}, int64[3] back = {L,1,6}> {
        h = Reshape(x, heads)  q = Transpose<perm=[1,0,2]>(h)  k = Transpose<perm=[1,2,0]>(h)  s = MatMul(q, k)
        p = Softmax(s)  a = MatMul(p, q)  t = Transpose<perm=[1,0,2]>(a)  y = Reshape(t, back) }"""
    fixed, feeds = gk.load(parse(text.replace("L", "5") % "T")).fix(), {"x": seeded(3, 1, 6)}
    want = run(parse(text.replace("L", "3") % 3), feeds)[0]
    np.testing.assert_allclose(run(fixed.to_onnx(), feeds)[0], want, rtol=1e-5, strict=True)


@pytest.mark.parametrize("name", REPAIRABLE)
def test_a_batch_of_one_that_is_set_to_a_larger_number(name):
    proto, x = exported(*REPAIRABLE[name]), seeded(3, 4, 6)
    fixed = gk.load(proto, inputs={"x": (3, 4, 6)}).fix()
    assert not fixed.diagnose()
    alone = np.concatenate([run(proto, {"x": sample[None]})[0] for sample in x])
    np.testing.assert_allclose(run(fixed.to_onnx(), {"x": x})[0], alone, rtol=1e-4, atol=1e-5, strict=True)


OF_TWO = {
    "heads": (
        ints(heads=[4, 4, 3], back=[4, 2, 6]),
        """t = Transpose<perm=[1,0,2]>(x)  h = Reshape(t, heads)
        s = Softmax<axis=0>(h)  b = Reshape(s, back)  y = Transpose<perm=[1,0,2]>(b)""",
    ),
    "class token": (constant("token", seeded(1, 1, 6).repeat(2, 0)), "y = Concat<axis=1>(token, x)"),
    "twins": (
        ints(halves=[2, 2]),
        """n = Neg(x)  both = Concat<axis=0>(x, n)  s = Softmax(both)
        a, b = Split(s, halves)  y = Mul(a, b)""",
    ),
    "twins by slices": (
        ints(start=[0], half=[2], end=[4]),
        """n = Neg(x)  both = Concat<axis=0>(x, n)
        a = Slice(both, start, half)  b = Slice(both, half, end)  y = Max(a, b)""",
    ),
    "flattened lookup": (
        ints(rows=[8, 6], firsts=[0, 4]),
        """m = ReduceMax<axes=[2], keepdims=0>(x)
        i = ArgMax<axis=1, keepdims=0>(m)  at = Add(i, firsts)  r = Reshape(x, rows)  y = Gather(r, at)""",
    ),
}


@pytest.mark.parametrize("name", OF_TWO)
def test_an_export_at_a_larger_batch(name):
    proto, x = model("float[2,4,6] x", *OF_TWO[name]), seeded(3, 4, 6)
    fixed = opened(proto).fix()
    assert not problems(fixed)
    alone = np.concatenate([run(proto, {"x": x[[n, n]]})[0][:1] for n in range(3)])
    assert_close(run(fixed.to_onnx(), {"x": x})[0], alone)


@pytest.mark.parametrize(
    ("constants", "body"),
    [(weight("own", 2, 1, 6), "y = Add(x, own)"), (ints(start=[0], end=[1]), "y = Slice(x, start, end)")],
)
def test_samples_that_the_export_treats_unequally_keep_an_error(constants, body):
    assert errors(opened(model("float[2,4,6] x", constants, body)).fix())


@pytest.mark.parametrize("opset", [7, 9, 11, 13])
def test_older_opsets(opset):
    proto = model(
        "float[1,4,6] x",
        f"{weight('token', 1, 1, 6)}, {ints(flat=[1, 30])}",
        "j = Concat<axis=1>(token, x)  y = Reshape(j, flat)",
        opset=opset,
    )
    x = seeded(3, 4, 6)
    assert_close(
        run(opened(proto).fix().to_onnx(), {"x": x})[0], np.concatenate([run(proto, {"x": one[None]})[0] for one in x])
    )


@pytest.mark.parametrize("size", ["batch", "N", None, 3])
def test_a_batch_on_the_second_axis(size):
    proto, x = (
        model(
            "float[4,1,6] x",
            ints(heads=[4, 2, 3], back=[4, 1, 6]),
            "h = Reshape(x, heads)  s = Softmax<axis=0>(h)  y = Reshape(s, back)",
        ),
        seeded(4, 3, 6),
    )
    fixed = gk.load(proto, inputs={"x": (4, size, 6)}).fix()
    assert_close(
        run(fixed.to_onnx(), {"x": x})[0], np.concatenate([run(proto, {"x": x[:, [n]]})[0] for n in range(3)], 1)
    )


@pytest.mark.parametrize("sizes", [("batch", "batch"), (None, None), ("a", "b"), (3, 3), ("batch", 1)])
def test_several_inputs(sizes):
    proto = model("float[1,4,6] x, float[1,6] z", ints(flat=[1, 24]), "r = Reshape(x, flat)  y = Concat<axis=1>(r, z)")
    x, z = seeded(3, 4, 6), seeded(1 if sizes[1] == 1 else 3, 6)
    fixed = gk.load(proto, inputs={"x": (sizes[0], 4, 6), "z": (sizes[1], 6)}).fix()
    assert_close(run(fixed.to_onnx(), {"x": x, "z": z})[0], np.hstack([x.reshape(3, 24), np.broadcast_to(z, (3, 6))]))


def test_a_file_with_another_name_for_each_inputs_batch():
    proto = model("float[a,4,6] x, float[b,6] z", FLAT, "r = Reshape(x, flat)  y = Concat<axis=1>(r, z)")
    fixed, x, z = gk.load(proto).fix(), seeded(3, 4, 6), seeded(3, 6)
    assert not problems(fixed)
    assert_close(run(fixed.to_onnx(), {"x": x, "z": z})[0], np.hstack([x.reshape(3, 24), z]))


def test_an_open_input_that_is_no_batch_stays_open():
    proto = model("float[1,4,6] x, float[rows,24] z", FLAT, "r = Reshape(x, flat)  y = Gemm<transB=1>(r, z)")
    x, z = seeded(3, 4, 6), seeded(5, 24)
    assert_close(run(opened(proto).fix().to_onnx(), {"x": x, "z": z})[0], x.reshape(3, 24) @ z.T)


def test_two_batches_that_are_paired_each_with_each():
    proto = model(
        "float[1,2,3] x, float[1,3,2] z",
        ints(flat=[1, 6]),
        "a = Reshape(x, flat)  b = Reshape(z, flat)  y = Gemm<transB=1>(a, b)",
    )
    x, z = seeded(3, 2, 3), seeded(5, 3, 2)
    fixed = gk.load(proto, inputs={"x": ("images", 2, 3), "z": ("texts", 3, 2)}).fix()
    assert not problems(fixed)
    assert_close(run(fixed.to_onnx(), {"x": x, "z": z})[0], x.reshape(3, 6) @ z.reshape(5, 6).T)


@pytest.mark.parametrize("then", [{}, {"batch": 3}])
@pytest.mark.parametrize("name", ["attention", "class token", "recurrent state", "one row"])
def test_a_file_whose_input_was_opened_by_hand(name, then):
    proto, x = gk.load(exported(*REPAIRABLE[name])).fix().to_onnx(), seeded(3, 4, 6)
    alone = np.concatenate([run(proto, {"x": sample[None]})[0] for sample in x])
    proto.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "batch"
    fixed = gk.load(proto, inputs=then).fix()
    assert not problems(fixed)
    assert_close(run(fixed.to_onnx(), {"x": x})[0], alone)


def test_a_file_that_resizes_its_open_batch_is_left_to_the_user():
    found = gk.load(model("float[N,4,6] x", *REPAIRABLE["resize"])).fix()
    assert [(one.severity, one.fix) for one in problems(found)] == [("warning", "keep_batch_axis")]
    assert run(found.apply("keep_batch_axis").to_onnx(), {"x": seeded(3, 4, 6)})[0].shape == (3, 4, 12)


def test_an_output_gets_back_the_axis_that_was_squeezed_away():
    proto, x = (
        exported(ints(first=[0]), "s = Squeeze(x, first)  t = Transpose(s)  y = Softmax<axis=0>(t)"),
        seeded(3, 4, 6),
    )
    fixed = opened(proto).fix()
    assert_close(run(fixed.to_onnx(), {"x": x})[0], np.stack([run(proto, {"x": one[None]})[0] for one in x]))
    assert any("squeezed away" in one.message for one in fixed.changes)
    assert gk.verify(proto, fixed).status == "same"


def test_each_sample_draws_its_own_noise():
    fixed = opened(exported("", "noise = RandomNormal<shape=[1,4,6]>()  y = Add(x, noise)")).fix()
    first, second = run(fixed.to_onnx(), {"x": np.zeros((2, 4, 6), np.float32)})[0]
    assert not np.allclose(first, second)


def test_a_reading_that_the_run_refutes_leaves_an_error():
    """No rule follows samples through a Scan, and this one sums them up."""
    proto = exported(
        constant("zeros", np.zeros((4, 6))),
        """last, y = Scan<num_scan_inputs=1, body = b (float[4,6] s, float[4,6] v) => (float[4,6] t, float[4,6] w) {
            t = Add(s, v)  w = Identity(t) }>(zeros, x)""",
    )
    assert not errors(opened(proto))
    (found,) = errors(opened(proto).fix())
    assert (found.code, found.nodes) == ("mixed-samples", ("last",))


def test_only_the_repair_runs_the_model(monkeypatch):
    runs, run_staged = [], StagedModel.run
    monkeypatch.setattr(StagedModel, "run", lambda *args, **options: runs.append(1) or run_staged(*args, **options))
    found = opened(exported(*REPAIRABLE["attention"]))
    assert errors(found)
    assert not runs
    assert "checked by running" in found.fix().changes[0].message
    assert runs


def test_a_model_that_cannot_be_run_is_freed_by_the_graph_alone_and_says_so():
    proto = exported(FLAT, "y = Reshape(x, flat)  other = local.Mystery()")
    proto.graph.output.add(name="other").type.tensor_type.elem_type = 1
    assert "not checked by running" in opened(proto).apply("free_batch_size").changes[0].message


def test_the_steps_of_a_recurrent_layer_that_was_exported_for_one_are_no_error():
    proto = model(
        "float[1,1,2] x", f"{weight('w', 1, 3, 2)}, {weight('r', 1, 3, 3)}", "y = RNN<hidden_size=3>(x, w, r)"
    )
    assert [found.severity for found in problems(gk.load(proto, inputs={"x": (10, 1, 2)}).fix())] == ["warning"]
    assert errors(gk.load(proto, inputs={"x": ("batch", 1, 2)}))


def test_a_first_axis_that_is_no_batch_is_told_how_to_say_so():
    proto = model("float[1,4] x", "", "y = Softmax<axis=0>(x)")
    (error,) = errors(gk.load(proto, inputs={"x": ("points", 4)}))
    assert "'length'" in error.message and not problems(gk.load(proto, inputs={"x": ("length", 4)}).fix())


def test_two_names_for_a_batch_that_is_joined_and_parted_again():
    body = "both = Concat<axis=0>(a, b)  r = Reshape(both, rows)  p, q = Split(r)  y = Sub(p, q)"
    fixed = gk.load(model("float[m,2,2] a, float[n,2,2] b", ints(rows=[2, 4]), body)).fix()
    a, b = seeded(2, 3, 2, 2)
    np.testing.assert_allclose(run(fixed.to_onnx(), {"a": a, "b": b})[0], (a - b).reshape(3, 4), rtol=1e-5)
