"""Opening the batch of a model made for one sample: each sample gets what it gets alone, or an error is left."""

import numpy as np
import pytest

import graphkit as gk
from tests.repairs.helpers import parse, run
from tests.repairs.versions.helpers import seeded


def weight(name, *shape):
    return f"float[{','.join(map(str, shape))}] {name} = {{{','.join(f'{x:.3f}' for x in seeded(*shape).ravel())}}}"


def ints(**lists):
    return ", ".join(f"int64[{len(sizes)}] {name} = {{{str(sizes)[1:-1]}}}" for name, sizes in lists.items())


def exported(constants, body, after=""):
    text = f"g (float[1,4,6] x) => (float[] y) <{constants}> {{ {body} }} {after}"
    proto = parse(text)
    proto.opset_import.add(domain="local", version=1)
    return proto


def opened(proto):
    return gk.load(proto, inputs={"x": "float32[batch,4,6]"})


def errors(model):
    return [found for found in model.diagnose() if found.severity == "error"]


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


def test_a_model_whose_author_combines_the_samples_is_sound():
    assert not gk.load(parse("g (float[N,6] x) => (float[N,6] y) { y = Softmax<axis=0>(x) }")).diagnose()


def test_an_unknown_operator_proves_nothing():
    fixed = opened(exported(FLAT, "r = Reshape(x, flat)  y = local.Mystery(r)")).fix()
    assert "baked-batch-size" in {found.code for found in errors(fixed)}


def test_a_built_in_length_is_freed_though_attention_combines_its_entries():
    text = f"""g (float[%s,1,6] x) => (float[?,1,6] y) <{ints(heads=["L", 2, 3], back=["L", 1, 6])}> {{
        h = Reshape(x, heads)  q = Transpose<perm=[1,0,2]>(h)  k = Transpose<perm=[1,2,0]>(h)  s = MatMul(q, k)
        p = Softmax(s)  a = MatMul(p, q)  t = Transpose<perm=[1,0,2]>(a)  y = Reshape(t, back) }}"""
    fixed, feeds = gk.load(parse(text.replace("'L'", "5") % "T")).fix(), {"x": seeded(3, 1, 6)}
    want = run(parse(text.replace("'L'", "3") % 3), feeds)[0]
    np.testing.assert_allclose(run(fixed.to_onnx(), feeds)[0], want, rtol=1e-5, strict=True)


@pytest.mark.parametrize("name", REPAIRABLE)
def test_a_batch_of_one_that_is_set_to_a_larger_number(name):
    proto, x = exported(*REPAIRABLE[name]), seeded(3, 4, 6)
    fixed = gk.load(proto, inputs={"x": (3, 4, 6)}).fix()
    assert not fixed.diagnose()
    alone = np.concatenate([run(proto, {"x": sample[None]})[0] for sample in x])
    np.testing.assert_allclose(run(fixed.to_onnx(), {"x": x})[0], alone, rtol=1e-4, atol=1e-5, strict=True)
