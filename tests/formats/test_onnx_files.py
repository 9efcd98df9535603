import os
import tracemalloc

import numpy as np
import onnx
import pytest

import graphkit as gk
from graphkit.formats import load_document, stores
from graphkit.formats.onnx import saving
from tests.formats.samples import everything, heavy, small, weights


@pytest.fixture(params=[64, 0], ids=["handle held", "reopened by path"])
def heavy_file(request, tmp_path, monkeypatch):
    monkeypatch.setattr(stores, "_MAX_HELD_FILES", request.param if os.name == "posix" else 0)
    onnx.save(heavy(), tmp_path / "model.onnx")
    return tmp_path / "model.onnx"


def weights_of(model):
    return onnx.numpy_helper.to_array(model.to_onnx().graph.initializer[0])


def with_external_data(folder, location="weights.bin", **entries):
    folder.mkdir(exist_ok=True)
    proto = heavy(side=4)
    tensor = proto.graph.initializer[0]
    tensor.ClearField("raw_data")
    tensor.data_location = onnx.TensorProto.EXTERNAL
    for key, value in {"location": location, **entries}.items():
        tensor.external_data.add(key=key, value=str(value))
    (folder / "model.onnx").write_bytes(proto.SerializeToString())
    return folder / "model.onnx"


@pytest.mark.parametrize("build", [small, heavy, everything])
def test_an_untouched_model_saves_as_an_equal_proto(build, tmp_path):
    gk.load(build().SerializeToString()).save(tmp_path / "out.onnx")
    assert onnx.load(tmp_path / "out.onnx") == build()


def test_corpus_models_come_back_equal(corpus):
    paths = list(corpus.rglob("*.onnx"))
    assert paths
    for path in paths:
        assert gk.load(path).to_onnx() == onnx.load(path, load_external_data=False), path


@pytest.mark.parametrize("suffix", [".json", ".textproto", ".ONNX"])
def test_the_suffix_picks_the_saved_encoding(suffix, tmp_path):
    gk.load(small()).save(tmp_path / f"out{suffix}")
    assert onnx.load(tmp_path / f"out{suffix}") == small()


def test_stored_tensors_read_as_onnx_reads_them():
    tensors = {tensor.name: tensor.numpy() for tensor in load_document(everything()).graph.initializers}
    np.testing.assert_array_equal(tensors["large"], weights(side=40))
    np.testing.assert_array_equal(tensors["listed"], weights(side=40).ravel())
    np.testing.assert_array_equal(tensors["sparse"], [[0, 2, 0], [0, 0, 3]])


def test_changing_the_message_later_leaves_the_model_alone():
    proto = small()
    model = gk.load(proto)
    proto.graph.initializer[0].float_data[0] = 9
    assert model.to_onnx() == small()


def test_opening_leaves_the_weights_in_the_file(heavy_file):
    load_document(heavy_file)
    tracemalloc.start()
    load_document(heavy_file)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < heavy_file.stat().st_size / 10


def test_saving_over_the_source_keeps_earlier_models_whole(heavy_file):
    first = gk.load(heavy_file)
    first.save(heavy_file)
    second = gk.load(heavy_file)
    gk.load(heavy(seed=1)).save(heavy_file)
    np.testing.assert_array_equal(weights_of(first), weights(0))
    np.testing.assert_array_equal(weights_of(second), weights(0))
    np.testing.assert_array_equal(weights_of(gk.load(heavy_file)), weights(1))


def overwrite(path):
    path.write_bytes(heavy(seed=1).SerializeToString())


def overwrite_keeping_times(path):
    before = path.stat()
    overwrite(path)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def swap(path):
    overwrite(path.with_name("other"))
    path.with_name("other").replace(path)


@pytest.mark.parametrize(
    "disturb", [overwrite, overwrite_keeping_times, swap, os.remove, lambda path: os.truncate(path, 9)]
)
def test_a_disturbed_source_gives_the_right_bytes_or_a_clear_error(heavy_file, disturb):
    if disturb is overwrite_keeping_times and os.name != "posix":
        pytest.skip("only POSIX records when a file last changed")
    model = gk.load(heavy_file)
    disturb(heavy_file)
    try:
        np.testing.assert_array_equal(weights_of(model), weights(0))
    except gk.GraphkitError as error:
        assert "model.onnx has changed" in str(error) or "model.onnx can no longer be read" in str(error)


def test_a_failed_save_leaves_the_target_and_no_litter(heavy_file, tmp_path):
    model = gk.load(heavy_file)
    overwrite(heavy_file)
    target = tmp_path / "target.onnx"
    target.write_bytes(b"precious")
    for external_data in (False, True):
        with pytest.raises(gk.GraphkitError, match="has changed"):
            model.save(target, external_data=external_data)
    assert target.read_bytes() == b"precious"
    assert sorted(os.listdir(tmp_path)) == ["model.onnx", "target.onnx"]


def test_saving_into_a_missing_folder_is_a_clear_error(tmp_path):
    with pytest.raises(gk.GraphkitError, match="cannot write"):
        gk.load(small()).save(tmp_path / "no" / "out.onnx")


def test_external_data_loads_as_onnx_loads_it(tmp_path):
    onnx.save(heavy(), tmp_path / "model.onnx", save_as_external_data=True, location="weights.bin")
    assert gk.load(tmp_path / "model.onnx").to_onnx() == onnx.load(tmp_path / "model.onnx")


def test_weights_too_large_for_protobuf_go_to_a_new_data_file(tmp_path, monkeypatch):
    monkeypatch.setattr(saving, "_MAX_EMBEDDED_BYTES", 1000)
    path = tmp_path / "model.onnx"
    gk.load(heavy()).save(path)
    first = gk.load(path)
    gk.load(heavy(seed=1)).save(path)
    assert path.stat().st_size < 1000
    np.testing.assert_array_equal(onnx.numpy_helper.to_array(onnx.load(path).graph.initializer[0]), weights(1))
    np.testing.assert_array_equal(weights_of(first), weights(0))


@pytest.mark.parametrize(
    "way", ["../secret.bin", "..\\secret.bin", "sub/../../secret.bin", "absolute", "link", "folder link"]
)
def test_external_data_may_not_leave_the_folder(way, tmp_path):
    secret = tmp_path / "secret.bin"
    secret.write_bytes(b"s" * 64)
    location = {"absolute": secret, "link": "link.bin", "folder link": "up/secret.bin"}.get(way, way)
    path = with_external_data(tmp_path / "model", location)
    if "link" in way:
        (path.parent / "link.bin").symlink_to(secret)
        (path.parent / "up").symlink_to(tmp_path)
    model = gk.load(path)
    assert any("outside the model's folder" in finding.message for finding in model.diagnose())
    assert b"s" * 64 not in model.to_onnx().SerializeToString()


def test_a_linked_model_cannot_name_files_beside_its_target(tmp_path):
    target = with_external_data(tmp_path / "blobs", "other.bin")
    (tmp_path / "blobs" / "other.bin").write_bytes(b"s" * 64)
    (tmp_path / "model.onnx").symlink_to(target)
    assert "not beside the model" in load_document(tmp_path / "model.onnx").graph.initializers[0].problem()


def test_a_hub_cache_of_links_loads(tmp_path):
    target = with_external_data(tmp_path / "blobs")
    (tmp_path / "blobs" / "abc").write_bytes(weights(side=4).tobytes())
    (tmp_path / "snapshot").mkdir()
    (tmp_path / "snapshot" / "model.onnx").symlink_to(target)
    (tmp_path / "snapshot" / "weights.bin").symlink_to(tmp_path / "blobs" / "abc")
    np.testing.assert_array_equal(weights_of(gk.load(tmp_path / "snapshot" / "model.onnx")), weights(side=4))


@pytest.mark.parametrize(
    "entries", [{"offset": 8}, {"length": 2**60}, {"offset": -1}, {"length": "many"}, {"length": 8}]
)
def test_a_bad_span_of_external_data_is_an_error(entries, tmp_path):
    (tmp_path / "weights.bin").write_bytes(bytes(64))
    findings = gk.load(with_external_data(tmp_path, **entries)).diagnose()
    assert [finding.severity for finding in findings if "w" in finding.values] == ["error"]


def test_a_tensor_that_claims_more_than_it_holds_is_never_allocated():
    proto = heavy(side=4)
    proto.graph.initializer[0].dims[:] = [2**30, 2**30]
    with pytest.raises(gk.GraphkitError, match="but it holds 64"):
        load_document(proto).graph.initializers[0].numpy()


def with_weight(tensor):
    proto = heavy(side=4)
    del proto.graph.initializer[:]
    is_sparse = isinstance(tensor, onnx.SparseTensorProto)
    (proto.graph.sparse_initializer if is_sparse else proto.graph.initializer).append(tensor)
    return proto


def sparse(values, indices, shape):
    parts = onnx.numpy_helper.from_array(np.array(values), "w"), onnx.numpy_helper.from_array(np.array(indices, int))
    return onnx.helper.make_sparse_tensor(*parts, shape)


def read_back(tensor):
    return load_document(with_weight(tensor)).graph.initializers[0].numpy()


@pytest.mark.parametrize("code", sorted(set(onnx.helper.get_all_tensor_dtypes()) - {onnx.TensorProto.STRING}))
@pytest.mark.parametrize("count", [5, 9001])
def test_every_dtype_reads_from_raw_and_typed_fields(code, count):
    array = np.resize([1, 0.5, 1], count).astype(onnx.helper.tensor_dtype_to_np_dtype(code))
    for tensor in (onnx.numpy_helper.from_array(array, "w"), onnx.helper.make_tensor("w", code, [count], array)):
        assert read_back(tensor).tobytes() == array.tobytes()


def test_a_sparse_tensor_of_strings_is_empty_elsewhere():
    assert read_back(sparse(np.array(["a"], object), [1], [3])).tolist() == ["", "a", ""]


@pytest.mark.parametrize(
    ("tensor", "cause"),
    [
        (sparse([1.0], [0, 1, 2], [3]), "do not match"),
        (sparse([1.0], [[0]], [3, 3]), "do not match"),
        (sparse([1.0], [-1], [3]), "negative index"),
        (onnx.TensorProto(name="w", data_type=onnx.TensorProto.STRING, dims=[1], raw_data=b"12345678"), "raw bytes"),
    ],
    ids=["too many indices", "too few axes", "negative index", "raw strings"],
)
def test_a_tensor_that_breaks_the_spec_is_not_misread(tensor, cause):
    with pytest.raises(gk.GraphkitError, match=cause):
        read_back(tensor)


def test_a_sparse_tensor_counts_as_stored_not_as_dense(tmp_path):
    gk.load(with_weight(sparse([1.0], [0], [2**40]))).save(tmp_path / "model.onnx")
    assert os.listdir(tmp_path) == ["model.onnx"]


def test_a_tensor_of_very_many_huge_axes_is_a_finding(tmp_path):
    model = gk.load(with_weight(onnx.TensorProto(name="w", data_type=1, dims=[2**62] * 50_000)))
    assert any("64-bit" in finding.message for finding in model.diagnose())
    assert "MatMul" in str(model.costs())
    model.save(tmp_path / "model.onnx")


def test_an_external_length_of_zero_is_unstated(tmp_path):
    (tmp_path / "weights.bin").write_bytes(weights(side=4).tobytes())
    np.testing.assert_array_equal(weights_of(gk.load(with_external_data(tmp_path, length=0))), weights(side=4))


def test_an_empty_external_tensor_takes_no_bytes(tmp_path):
    (tmp_path / "weights.bin").write_bytes(bytes(64))
    path = with_external_data(tmp_path)
    proto = onnx.load(path, load_external_data=False)
    proto.graph.initializer[0].dims[0] = 0
    path.write_bytes(proto.SerializeToString())
    assert weights_of(gk.load(path)).shape == (0, 4)


def test_a_large_tensor_in_a_mistyped_attribute_keeps_its_bytes():
    proto = heavy(side=40)
    proto.graph.node[0].attribute.add(name="value", type=onnx.AttributeProto.FLOAT, t=proto.graph.initializer[0])
    assert gk.load(proto).to_onnx() == proto


@pytest.mark.parametrize("proto", [everything(), with_weight(sparse([1.0], [0], [4, 4]))], ids=["bytes", "sparse"])
def test_text_syntax_that_would_lose_something_is_not_written(proto, tmp_path):
    with pytest.raises(gk.GraphkitError, match=r"save it as \.onnx"):
        gk.load(proto).save(tmp_path / "model.onnxtxt")
    assert os.listdir(tmp_path) == []


@pytest.mark.parametrize("path", [None, 5, "a\0b.onnx", "x" * 5000], ids=["None", "number", "NUL", "long"])
def test_saving_to_what_is_no_path_is_a_clear_error(path):
    with pytest.raises(gk.GraphkitError, match=r"takes a path|cannot write"):
        gk.load(small()).save(path)


def test_a_bfloat16_tensor_of_pytorch_becomes_a_weight():
    class Bfloat16:
        dtype = "torch.bfloat16"
        detach = cpu = float = lambda self: self

        def numpy(self):
            return np.array([1.5, -2], np.float32)

    text = '<ir_version: 8, opset_import: ["" : 17]> g (bfloat16[2] w) => (bfloat16[2] y) { y = Identity (w) }'
    assert weights_of(gk.load(text, weights={"w": Bfloat16()})).astype(float).tolist() == [1.5, -2]
