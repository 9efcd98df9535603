"""`Model.run`, with onnxruntime and NumPy as judges."""

import os
import platform
import signal
import tracemalloc

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import graphkit as gk
from graphkit.runs import activations, fetching, recording, tally
from graphkit.runs.statistics import measure
from graphkit.runtime import process
from graphkit.runtime.sharing import shared
from tests.infer.helpers import analysis_of, expose_all, parse, random_feeds, run
from tests.infer.random_models import RandomModel

X = np.array([[1, -2, 0], [3, 4, -5]], np.float32)
LOOP = """g (float[2,3] x, int64 n) => (y, all) {
    [loop] y, all = Loop(n, , x) <body = b (int64 i, bool c, h) => (c, h2, s) { h2 = Add(h, x)  s = local.F(h2) }>
}
<domain: "local", opset_import: ["": 18]> F (u) => (v) { inner = Neg(u)  v = Relu(inner) }"""


def model(text, opset=18, ir_version=9):
    return gk.load(parse(text, opset, ir_version))


def rows(found):
    return found.table().set_index("name")


@pytest.mark.parametrize("seed", range(12))
def test_every_value_is_the_runtimes(seed):
    drawn = RandomModel(seed)
    found = gk.load(drawn.proto()).run(random_feeds(drawn.proto(), drawn.sizes))
    table, arrays = rows(found), found.arrays(drawn.arrays)
    for name, want in drawn.arrays.items():
        np.testing.assert_allclose(arrays[name], want, 1e-4, 1e-4, strict=True)
        row = table.loc[name]
        assert (row["dtype"], row["shape"], row["nan"]) == (want.dtype.name, want.shape, 0)
        if want.size:
            numbers = want.min(), want.max(), want.mean(dtype="f8"), want.std(dtype="f8")
            np.testing.assert_allclose(row[["min", "max", "mean", "std"]].astype("f8"), np.float64(numbers), 1e-4, 1e-4)


def test_values_inside_loops_and_functions():
    found = model(LOOP).run([X, 3])
    np.testing.assert_array_equal(found.outputs["all"], [np.maximum(-k * X, 0) for k in (2, 3, 4)])
    np.testing.assert_array_equal(found["h2"], 4 * X)
    np.testing.assert_array_equal(found.array("loop/body/h", 0), X)
    np.testing.assert_array_equal(found.array("inner", "all"), [-2 * X, -3 * X, -4 * X])
    row = rows(found).loc["h2"]
    assert (row["graph"], row["visits"], row["min"], row["zeros"]) == ("loop/body", 3, -20, 3)
    assert "inner" in found and "loop/body/h" in found and "loop" not in found
    with pytest.raises(gk.GraphkitError, match="computed 3 times, so there is no visit=3"):
        found.array("h2", 3)
    with pytest.raises(gk.GraphkitError, match="did you mean 'inner'"):
        found["iner"]
    with pytest.raises(gk.GraphkitError, match="is a node, which writes 'y' and 'all'"):
        found["loop"]


def test_a_body_that_never_ran():
    found = model(LOOP).run([X, 0])
    assert found.outputs["all"].size == 0 and rows(found).loc["h2", "visits"] == 0
    with pytest.raises(gk.GraphkitError, match="loop/body did not run"):
        found["h2"]


@pytest.mark.parametrize(
    "text",
    [
        """g (float[2,3] x) => (y, z) <float[2] s = {1, 2}> { y, z = Scan(s, x) <num_scan_inputs=1, scan_input_axes=[1],
            scan_input_directions=[1], scan_output_axes=[1],
            body = b (a, e) => (n, o) { n = Add(a, e)  o = Neg(n) }> }""",
        """g (float[2,3] x) => (y) { s = SplitToSequence(x)
            t = SequenceMap(s) <body = b (float[1,3] e) => (float[1,3] o) { o = Abs(e) }>
            y = ConcatFromSequence<axis=1>(t) }""",
        "g (float[2,3] x) => (y) <int64[2] to = {4, 5}> { y = Resize(x, , , to) }",
        "g (float[2,3] x) => (y) { o = Optional(x)  y = OptionalGetElement(o) }",
        "g (float[2,3] x) => (y, z) { y = Cast<to=8>(x)  z = Cast<to=9>(x) }",
        "g (float[2,3] x) => (y, z) <bool[2] no = {0, 0}> { y = Compress<axis=0>(x, no)  z = NonZero(y) }",
        "g (float[2,3] x) => (y) <float[3] b = {1, 2, 3}> { y = com.microsoft.BiasGelu(x, b) }",
        "g (float[2,3] x) => (y) { y = RandomNormalLike<seed=3.0>(x) }",
    ],
)
def test_outputs_are_the_runtimes(text):
    found, want = model(text).run(X), run(expose_all(parse(text)), {"x": X})
    for name, array in found.outputs.items():
        np.testing.assert_array_equal(array, want[name], strict=True)
        assert rows(found).loc[name, "shape"] == array.shape


def test_a_domain_that_is_not_imported():
    proto = parse("g (float[2,3] x) => (y) { y = com.microsoft.Gelu(x) }")
    del proto.opset_import[1:]
    np.testing.assert_array_equal(gk.load(proto).run(X).outputs["y"], run(expose_all(proto), {"x": X})["y"])


@pytest.mark.parametrize("dtype", ["int4", "uint4", "float8_e4m3fn", "float8_e5m2", "bfloat16", "float16"])
def test_types_that_numpy_lacks(dtype):
    element = np.dtype(getattr(ml_dtypes, dtype, dtype))
    x, code = np.array([1, 2, 0, 3, 7], np.float32), onnx.helper.np_dtype_to_tensor_dtype(element)
    found = model(f"g (float[5] x) => (q, y) {{ q = Cast<to={code}>(x)  y = Cast<to=1>(q) }}", 21, 10).run(x)
    assert found["q"].dtype == found.outputs["q"].dtype == element
    assert found["q"].astype("f4").tolist() == found.outputs["y"].tolist() == x.tolist()
    assert rows(found).loc["q", ["dtype", "max", "zeros"]].tolist() == [dtype, 7, 1]


@pytest.mark.parametrize(("name", "dtype"), [("float16", np.float16), ("bfloat16", ml_dtypes.bfloat16)])
def test_each_narrow_value_is_rounded(name, dtype):
    x, big = np.array([0.3, 1.1], dtype), np.array(4096, dtype)
    text = f"g ({name}[2] x, {name} b) => (y) {{ s = Add(x, b)  d = Sub(s, b)  y = SplitToSequence(d) }}"
    parts = model(text, 24, 10).run([x, big]).outputs["y"]
    assert np.concatenate(parts).tolist() == ((x + big) - big).tolist() == [0, 0]


def test_strings_sequences_and_optionals_as_inputs():
    text = """g (string[2] words, seq(float[N]) s, optional(float[2]) o) => (same, s2, has) {
        same = Equal(words, words)  s2 = SequenceErase(s)  has = OptionalHasElement(o) }"""
    found = model(text, 19).run({"words": ["a", "b"], "s": [[1, 2], [3], [9]], "o": None})
    assert [item.tolist() for item in found.outputs["s2"]] == [[1, 2], [3]] and not found.outputs["has"]
    assert rows(found).loc["s2", ["max", "mean"]].tolist() == [3, 2] and np.isnan(rows(found).loc["words", "min"])


def test_random_numbers_follow_the_seed():
    noisy = model(
        """g (float[2,3] x) => (y) <int64 n = {3}> { a = RandomNormalLike(x)
        y = Loop(n, ) <body = b (int64 i, bool c) => (c, o) { r = RandomNormalLike(x)  o = Add(r, a) }> }"""
    )
    found = noisy.run(X)
    draws = found.array("r", "all")
    np.testing.assert_array_equal(found.outputs["y"], [draw + found["a"] for draw in draws])
    assert len({draw.tobytes() for draw in (*draws, found["a"])}) == 4
    assert (noisy.run(X).outputs["y"] == found.outputs["y"]).all()
    assert (noisy.run(X, seed=1).outputs["y"] != found.outputs["y"]).all()
    assert "follow from seed=" in repr(found)


class Tensor:
    """What graphkit uses of a PyTorch tensor that requires a gradient, or that NumPy cannot hold."""

    def __init__(self, array, dtype, requires_grad=True):
        self.array, self.dtype, self.shape, self.requires_grad = array, f"torch.{dtype}", array.shape, requires_grad

    def detach(self):
        return Tensor(self.array, self.dtype[6:], False)

    def cpu(self):
        return self

    def float(self):
        return Tensor(self.array, "float32", self.requires_grad)

    def numpy(self):
        assert not self.requires_grad and self.dtype != "torch.bfloat16"
        return self.array

    def __array__(self, dtype=None, copy=None):
        return self.numpy()


def test_forms_of_inputs(tmp_path):
    np.savez(tmp_path / "named.npz", x=X), np.savez(tmp_path / "bare.npz", X), np.save(tmp_path / "one.npy", X)
    negate = model("g (float[N,3] x) => (y) { y = Neg(x) }")
    files = [tmp_path / "named.npz", str(tmp_path / "bare.npz"), {"x": tmp_path / "one.npy"}]
    tensors = [Tensor(X, "float32"), [Tensor(X, "bfloat16")]]
    for inputs in [
        X,
        [X],
        (X,),
        {"x": X.tolist()},
        X.tolist(),
        X.astype(">f8"),
        np.asfortranarray(X),
        *files,
        *tensors,
    ]:
        np.testing.assert_array_equal(negate.run(inputs).outputs["y"], -X, strict=True)
    assert negate.run(sizes={"N": 7}).outputs["y"].shape == (7, 3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"inputs": {"X": X}}, "did you mean 'x'"),
        ({"inputs": X[0]}, r"is float32\[N,3\], but the array given is float32\[3\]"),
        ({"inputs": [X, X]}, "one set of inputs"),
        ({"inputs": {"x": [["a", "b", "c"]]}}, "cannot hold"),
        ({"inputs": "missing.npz"}, "No such file"),
        ({"inputs": X, "sizes": {"N": 5}}, "it is 2 in the inputs given"),
        ({"sizes": {"M": 5}}, "no input has a size called 'M'"),
        ({"seed": -1}, "seed="),
        ({"timeout": 0}, "timeout="),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(gk.GraphkitError, match=message):
        model("g (float[N,3] x) => (y) { y = Neg(x) }").run(**options)


def test_writing_into_arrays_changes_nothing():
    x = X.copy()
    found = model("g (float[2,3] x) => (y) { a = Neg(x)  b = Identity(a)  y = Abs(b) }").run(x)
    x[:] = found.outputs["y"][:] = found["x"][:] = found["a"][:] = 9
    assert [found[name].tolist() for name in "xaby"] == [part.tolist() for part in (X, -X, -X, abs(X))]


def test_a_failure_names_its_node_and_keeps_what_came_before():
    broken = model("g (float[N,3] x, int64[2] to) => (y) { a = Neg(x)  [fold] b = Reshape(a, to)  y = Abs(b) }")
    with pytest.raises(gk.GraphkitError, match=r"Reshape 'fold' fails on float32\[2,3\] and int64\[2\] = \[4, 2\]"):
        broken.run([X, [4, 2]])
    found = broken.run([X, [4, 2]], partial=True)
    assert (found.failure.node.name, found.outputs, found["a"].tolist()) == ("fold", {}, (-X).tolist())
    with pytest.raises(gk.GraphkitError, match="stopped at Reshape 'fold'"):
        found["y"]


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("i = Cast<to=7>(x)  y = Add(x, i)", "No input gets past it"),
        ("y = local.Mystery(x)", "Mystery"),
        ("y = Add(x, nowhere)", "'nowhere' is not defined"),
        ("a = Neg(y)  y = Neg(a)", "depends on itself"),
    ],
)
def test_broken_models(body, message):
    with pytest.raises(gk.GraphkitError, match=message):
        model(f"g (float[2,3] x) => (y) {{ {body} }}").run()


@pytest.mark.skipif(platform.machine() not in ("x86_64", "AMD64"), reason="only x86 traps on this division")
def test_a_crash_names_its_node():
    dividing = model("g (int32[1] a, int32[1] b) => (y) { n = Abs(b)  [divide] q = Div(a, b)  y = Neg(q) }")
    found = dividing.run([[-(2**31)], [-1]], partial=True)
    assert found.failure.node.name == "divide" and "crashed" in found.failure.message and found["n"] == 1


def test_a_long_loop_has_the_statistics_of_all_trips():
    found = model(LOOP).run([X, 700])
    sums = np.arange(2, 702)[:, None, None] * X
    row = rows(found).loc["h2"]
    assert (row["visits"], row["shape"], row["zeros"], row["max"]) == (700, (2, 3), 700, sums.max())
    assert (row["mean"], row["std"]) == pytest.approx((sums.mean(), sums.std()))


def test_a_growing_sequence_is_measured_once(monkeypatch):
    text = """g (float[2] x, int64 n) => (y) { none = SequenceEmpty()
        s = Loop(n, , none) <body = b (int64 i, bool c, old) => (c, new) { r = Sqrt(x)  new = SequenceInsert(old, r) }>
        y = ConcatFromSequence<axis=0>(s) }"""
    found = model(text).run([[4, -1], 50])
    assert found.culprit.name == "r"
    assert rows(found).loc[["old", "new", "s"], "nan"].tolist() == [49 * 25, 51 * 25, 50]
    lengths = []
    monkeypatch.setattr(
        tally, "measure", lambda item: lengths.append(isinstance(item, list) and len(item)) or measure(item)
    )
    with shared(analysis_of(text).document) as document:
        recording.record(document, {"x": np.float32([4, -1]), "n": np.array(50)}, 0, recording.Engine())
    assert lengths and not any(lengths)


def test_what_the_runtime_would_refuse_is_said():
    assert "refuses the model as a whole" in repr(model("g (float[2,3] x) => (int64[2,3] y) { y = Neg(x) }").run())
    assert "no kernel for the Hardmax" in repr(model("g (double[2,3] x) => (y) { y = Hardmax(x) }").run())
    assert not model("g (float[2,3] x) => (float[2,3] y) { y = Neg(x) }").run().caveats


def test_data_dependent_sizes_get_numbers():
    counting = model("g (float[N,3] x) => (y) { y = NonZero(x) }")
    assert sorted(counting.run(X).sizes.values()) == [2, 5]


def test_external_data(tmp_path):
    proto, weight = parse("g (float[2,3] x) => (y) { y = MatMul(x, w) }"), np.ones((3, 999), np.float32)
    proto.graph.initializer.append(numpy_helper.from_array(weight, "w"))
    onnx.save(proto, tmp_path / "m.onnx", save_as_external_data=True, location="m.data")
    np.testing.assert_array_equal(gk.load(tmp_path / "m.onnx").run(X).outputs["y"], X @ weight)
    (tmp_path / "m.data").unlink()
    with pytest.raises(gk.GraphkitError, match=r"cannot read tensor 'w'.*m\.data"):
        gk.load(tmp_path / "m.onnx").run(X)


@pytest.mark.parametrize(
    ("text", "inputs"),
    [
        ("graph(%x : Tensor):\n  %a : Tensor = aten::sqrt(%x)\n  %y : Tensor = aten::neg(%a)\n  return (%y)", [X]),
        (
            'op { input: "x" output: "a" type: "Sqrt" } op { input: "a" output: "y" type: "Negative" }'
            ' external_input: "x" external_output: "y"',
            {"x": X},
        ),
    ],
)
def test_untyped_graphs_take_their_types_from_the_inputs(text, inputs):
    found = gk.load(text).run(inputs)
    with np.errstate(invalid="ignore"):
        np.testing.assert_array_equal(found["a"], np.sqrt(X), strict=True)
    assert found.culprit.node.op.lower() == "sqrt" and found.culprit.node.domain


def test_a_caffe2_net_with_weights_and_an_unused_value():
    net = """op { input: "x" input: "w" output: "y" type: "Mul" } op { input: "y" output: "spare" type: "Negative" }
        external_input: "x" external_input: "w" external_output: "y" """
    fill = 'arg { name: "shape" ints: 2 } arg { name: "values" floats: 2 floats: 3 }'
    found = gk.load(net, init_net=f'op {{ output: "w" type: "GivenTensorFill" {fill} }}').run({"x": [1.0, -1.0]})
    np.testing.assert_array_equal(found["spare"], np.float32([-2, 3]), strict=True)


@pytest.mark.parametrize("folder", ["modern/mask_rcnn_legacy", "modern/llama_legacy"])
def test_real_exports(corpus, folder):
    found = gk.load(corpus / folder / "model.onnx").run(corpus / folder / "inputs.npz")
    for got, want in zip(found.outputs.values(), np.load(corpus / folder / "outputs.npz").values(), strict=True):
        np.testing.assert_allclose(got, want, 1e-3, 1e-4)
    assert found.culprit is None


def chain(length, size):
    steps = "  ".join(f"v{place + 1} = Neg(v{place})" for place in range(length))
    return f"g (float[{size}] v0) => (v{length}) {{ {steps} }}"


def test_values_are_let_go(monkeypatch):
    class Negating(recording.EngineRunner):
        def __call__(self, visit):
            return [-visit.operands[0]]  # In NumPy, whose memory can be traced.

    monkeypatch.setattr(recording, "EngineRunner", Negating)
    x = np.random.default_rng(0).random(2**20, np.float32)
    with shared(analysis_of(chain(30, x.size)).document) as document:
        tracemalloc.start()
        found = recording.record(document, {"v0": x}, 0, recording.Engine())
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert len(found.statistics) == 31 and x.nbytes < peak < 3 * x.nbytes


def test_going_through_all_values_takes_few_passes(monkeypatch):
    passes, x = [], np.ones(1024, np.float32)
    monkeypatch.setattr(fetching, "_LEAST_KEPT_BYTES", 3 * x.nbytes)
    monkeypatch.setattr(fetching, "isolated", lambda function, *given, **_: passes.append(1) or function(*given))
    found = model(chain(100, x.size)).run(x)
    assert [found[f"v{place}"][0] for place in range(101)] == [(-1) ** place for place in range(101)]
    assert len(passes) <= 7


ENDLESS = "g (float[2] x) => (y) { y = Loop(, , x) <body = b (int64 i, bool c, v) => (c, w) { w = Neg(v) }> }"


def test_an_endless_run_shows_progress_and_can_be_stopped():
    reports, workers = [], []

    def interrupt(done, total):
        reports.append(done)
        if len(reports) == 3:
            workers.extend(process._shared._workers - process._shared._idle.keys())
            os.kill(os.getpid(), signal.SIGINT)

    with pytest.raises(KeyboardInterrupt):
        activations.run(analysis_of(ENDLESS), progress=interrupt)
    assert reports[0] < reports[1] < reports[2]
    assert [worker.process.poll() is not None for worker in workers] == [True]
    with pytest.raises(gk.GraphkitError, match=r"stopped after 0\.3 seconds"):
        model(ENDLESS).run(timeout=0.3)


def test_the_summary_tells_given_inputs_from_seeded_ones():
    added = gk.load('<ir_version: 9, opset_import: ["": 18]> g (float[1] a, float[1] b) => (y) { y = Add(a, b) }')
    assert "on partly seeded inputs" in added.run({"a": [1]}).summary and "on seeded inputs" in added.run().summary
