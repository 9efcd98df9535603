"""Reading and replacing weights, judged by onnx and onnxruntime."""

import ml_dtypes
import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper, numpy_helper

import graphkit as gk
from graphkit.ir import dtypes

X, W, NEW = np.float32([1, 2]), np.float32([3, 0]), np.float32([-5, 0.25])
HEAD = '<ir_version: 9, opset_import: ["": 17, "local": 1]> g '
PLAIN = HEAD + "(float[2] x) => (float[2] y) <float[2] scale = {3, 0}> { y = Mul(x, scale) }"
HOMES = {
    "initializer": PLAIN,
    "default": HEAD + "(float[2] x, float[2] scale = {3, 0}) => (float[2] y) { y = Mul(x, scale) }",
    "old": '<ir_version: 3, opset_import: ["": 8]> g (float[2] x, float[2] scale = {3, 0}) => (float[2] y)'
    "{ y = Mul(x, scale) }",
    "constant": HEAD
    + "(float[2] x) => (float[2] y) { scale = Constant <value_floats = [3.0, 0.0]> () y = Mul(x, scale) }",
    "shared": HEAD + "(float[2] x) => (float[2] y) <float[2] a = {3, 0}> { scale = Identity(a) y = Mul(x, scale) }",
    "branch": HEAD
    + """(float[2] x) => (float[2] y) <bool c = {1}> { y = If(c) <
        then_branch = t () => (float[2] a) <float[2] scale = {3, 0}> { a = Mul(x, scale) },
        else_branch = e () => (float[2] b) { b = Neg(x) }> }""",
    "function": HEAD
    + """(float[2] x) => (float[2] y) { y = local.F(x) } <domain: "local", opset_import: ["": 17]>
        F (a) => (b) { scale = Constant <value = float[2] {3, 0}> () b = Mul(a, scale) }""",
}


def result(model):
    return onnxruntime.InferenceSession(model.to_onnx().SerializeToString()).run(None, {"x": X})[0]


def sparse():
    proto = onnx.parser.parse_model(PLAIN)
    del proto.graph.initializer[:]
    values, indices = numpy_helper.from_array(W[:1], "scale"), numpy_helper.from_array(np.int64([0]))
    proto.graph.sparse_initializer.append(helper.make_sparse_tensor(values, indices, [2]))
    return proto


@pytest.mark.parametrize("source", [*HOMES.values(), sparse()], ids=[*HOMES, "sparse"])
def test_a_weight_is_read_and_replaced_wherever_it_lies(source, tmp_path):
    model, given = gk.load(source), NEW.copy()
    model.weight("scale")[:] = 9
    changed = model.with_weights({"scale": given})
    given[:] = 9
    np.testing.assert_array_equal(model.weight("scale"), W, strict=True)
    changed.save(tmp_path / "changed.onnx")
    onnx.checker.check_model(tmp_path / "changed.onnx", full_check=True)
    np.testing.assert_array_equal(gk.load(tmp_path / "changed.onnx").weight("scale"), NEW, strict=True)
    np.testing.assert_array_equal(result(changed), X * NEW)
    assert changed.to_onnx().ir_version == max(model.to_onnx().ir_version, 4)
    assert gk.verify(model, changed).status == "different"
    assert "changed" in {*gk.compare(model, changed).table()["status"], *gk.compare(model, changed).nodes()["status"]}


@pytest.mark.parametrize("dtype", sorted(dtypes.ALL))
def test_every_dtype(dtype):
    old, new = (np.array(one).astype(str if dtype == "object" else np.float32) for one in ([1, 0, 1], [0, 1, 1]))
    old, new = old.astype(dtypes.to_numpy(dtype)), new.astype(dtypes.to_numpy(dtype))
    proto = onnx.parser.parse_model(PLAIN)
    proto.graph.initializer[0].CopyFrom(numpy_helper.from_array(old, "scale"))
    model = gk.load(proto)
    saved = numpy_helper.to_array(model.with_weights({"scale": new}).to_onnx().graph.initializer[0])
    for found, want in ((model.weight("scale"), old), (saved, new)):
        assert (found.dtype, str(found.tolist())) == (want.dtype, str(want.tolist()))


def test_only_the_weight_asked_for_is_read_and_a_lost_one_can_be_replaced(tmp_path):
    proto = onnx.parser.parse_model(PLAIN)
    proto.graph.initializer[0].CopyFrom(numpy_helper.from_array(W, "scale"))
    proto.graph.initializer.append(numpy_helper.from_array(X, "other"))
    onnx.save(proto, tmp_path / "m.onnx", save_as_external_data=True, all_tensors_to_one_file=False, size_threshold=0)
    (tmp_path / "scale").unlink()
    model = gk.load(tmp_path / "m.onnx")
    np.testing.assert_array_equal(model.weight("other"), X)
    with pytest.raises(gk.GraphkitError, match="scale"):
        model.weight("scale")
    mended = model.with_weights({"scale": NEW})
    assert not [found for found in mended.diagnose() if found.severity == "error"]
    np.testing.assert_array_equal(result(mended), X * NEW)


@pytest.mark.parametrize("home", ["initializer", "default", "constant"])
def test_no_number_changes_unasked(home):
    model = gk.load(HOMES[home])
    for fitting in (
        np.float64([0.5, np.nan]),
        [0.1, 2],
        np.int64([1, 2]),
        NEW.astype(ml_dtypes.bfloat16),
        NEW.astype(">f4"),
    ):
        np.testing.assert_array_equal(
            model.with_weights({"scale": fitting}).weight("scale"), np.float32(fitting), strict=True
        )
    lossy = [
        np.float64([0.1, 2]),
        [1e40, 1.0],
        [1e-60, 1.0],
        np.int64([2**53 + 1, 1]),
        [2**24 + 1, 1],
        np.array([1j, 1]),
    ]
    for misfit in (*lossy, ["1", "2"], np.float32([1]), np.float32(1), [None, 1], [[1], [1, 2]], None):
        with pytest.raises(gk.GraphkitError, match="the weight 'scale'"):
            model.with_weights({"scale": misfit})


def test_inference_sees_a_new_constant_and_retype_changes_its_shape():
    model = gk.load(HEAD + "(float[2] x) => (float[2,1] y) <int64[2] to = {2, 1}> { y = Reshape(x, to) }")
    for changed, shape in (
        (model.with_weights({"to": [1, 2]}), (1, 2)),
        (model.with_weights({"to": [1, 2, 1]}, retype=True), (1, 2, 1)),
    ):
        assert changed.values()["shape"].iloc[-1] == result(changed).shape == shape
        onnx.checker.check_model(changed.to_onnx(), full_check=True)
    for misfit in ([1.5, 2], np.uint64([2**64 - 1, 2])):
        with pytest.raises(gk.GraphkitError, match="cannot hold"):
            model.with_weights({"to": misfit})


def test_names_that_are_no_weights():
    model = gk.load(PLAIN)
    for name, words in (("scael", "did you mean 'scale'"), ("y", "computes it"), ("x", "an input"), (3, "no weight")):
        with pytest.raises(gk.GraphkitError, match=words):
            model.weight(name)
    with pytest.raises(gk.GraphkitError, match="did you mean 'scale'"):
        model.with_weights({"scael": NEW})
    with pytest.warns(UserWarning, match="no weight 'count'"):
        np.testing.assert_array_equal(result(model.with_weights({"scale": NEW, "count": 1})), X * NEW)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("home", ["initializer", "constant", "shared", "branch", "function"])
@pytest.mark.parametrize("bind", [lambda text, arrays: gk.load(text).with_weights(arrays), None])
def test_a_state_dict_that_binds_an_input_leaves_stored_weights_alone(home, bind):
    def bound(**others):
        arrays = {"x": X, **others}
        return (bind(HOMES[home], arrays) if bind else gk.load(HOMES[home], weights=arrays)).to_onnx()

    assert bound(scale=W, count=1, y=2) == bound()
    for other in (NEW, [1, 2, 3], None):
        with pytest.warns(UserWarning, match="other numbers were given for 'scale'") as caught:
            assert bound(scale=other) == bound()
        assert caught[0].filename == __file__


def test_a_caffe2_weight():
    model = gk.example("netdef")
    changed = model.with_weights({"conv_w": model.weight("conv_w") * 0})
    stored = {one.name: numpy_helper.to_array(one) for one in changed.to_onnx().graph.initializer}
    assert model.weight("conv_w").any()
    assert not stored["conv_w"].any()


def test_the_workbench_undoes_and_replays_it():
    bench = gk.inspect(PLAIN)
    bench.set_weights({"scale": NEW})
    assert bench.verify().status == "different"
    exec(bench.code, replayed := {})
    np.testing.assert_array_equal(result(replayed["model"]), X * NEW)
    bench.undo()
    np.testing.assert_array_equal(bench.model.weight("scale"), W)
