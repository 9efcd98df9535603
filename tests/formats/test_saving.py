"""What saving does to links, permissions, missing weights and the folder."""

import os
import subprocess
import sys

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import TensorProto, helper, numpy_helper

import graphkit as gk
from graphkit.formats import load_document
from graphkit.formats.atomic import replacing
from tests.formats.samples import heavy, small

posix = pytest.mark.skipif(os.name != "posix", reason="needs links and modes")


def missing(location):
    tensor = TensorProto(name="lost", data_type=TensorProto.FLOAT, dims=[1000], data_location=TensorProto.EXTERNAL)
    tensor.external_data.add(key="location", value=location)
    return tensor


def with_missing_weight(path, location):
    proto = heavy(side=40)
    proto.graph.initializer.append(missing(location))
    path.write_bytes(proto.SerializeToString())
    return gk.load(path)


@pytest.mark.parametrize("location", ["m.onnx.data", "./m.onnx.data", ".\\m.onnx.data"])
def test_a_missing_weight_stays_missing(location, tmp_path):
    with_missing_weight(tmp_path / "m.onnx", location).save(tmp_path / "m.onnx", external_data=True)
    present, lost = load_document(tmp_path / "m.onnx").graph.initializers
    assert present.problem() is None
    assert "not beside the model" in lost.problem()


@pytest.mark.parametrize("place", ["sparse", "training"])
def test_data_that_is_never_read_keeps_its_file_name(place, tmp_path):
    proto = heavy(side=40)
    if place == "sparse":
        proto.graph.sparse_initializer.add(values=missing("m.onnx.data"), dims=[2000])
    else:
        proto.training_info.add().algorithm.initializer.append(missing("m.onnx.data"))
    gk.load(proto).save(tmp_path / "m.onnx", external_data=True)
    assert sorted(os.listdir(tmp_path)) == ["m.onnx", "m.onnx.1.data"]


@pytest.mark.parametrize("name", ["elsewhere/m.onnx", "weights.bin"])
def test_a_missing_weight_is_not_saved_where_another_file_has_its_name(name, tmp_path):
    (tmp_path / "elsewhere").mkdir()
    (tmp_path / "elsewhere" / "weights.bin").write_bytes(bytes(4000))
    with pytest.raises(gk.GraphkitError, match="'lost' is missing"):
        with_missing_weight(tmp_path / "m.onnx", "weights.bin").save(tmp_path / name)
    assert not (tmp_path / name).exists()


def test_a_weight_that_arrives_late_is_its_own(tmp_path):
    model = with_missing_weight(tmp_path / "m.onnx", "weights.bin")
    (tmp_path / "weights.bin").write_bytes(bytes(4000))
    model.save(tmp_path / "edited.onnx")
    assert load_document(tmp_path / "edited.onnx").graph.initializers[1].problem() is None


@posix
@pytest.mark.parametrize("external_data", [False, True])
@pytest.mark.parametrize("link", ["store/current.onnx", "current.onnx"])
@pytest.mark.parametrize("exists", [True, False])
def test_saving_to_a_link_updates_its_target(link, exists, external_data, tmp_path):
    link, target = tmp_path / link, tmp_path / "store" / "m.onnx"
    target.parent.mkdir()
    if exists:
        onnx.save(small(), target)
    link.symlink_to(target)
    gk.load(heavy()).save(link, external_data=external_data)
    assert link.is_symlink()
    for proto in (onnx.load(target), gk.load(link).to_onnx()):
        assert proto.graph.initializer[0].raw_data == heavy().graph.initializer[0].raw_data
    onnxruntime.InferenceSession(link)


@posix
def test_a_loop_of_links_is_a_clear_error(tmp_path):
    (tmp_path / "m.onnx").symlink_to("m.onnx")
    with pytest.raises(gk.GraphkitError, match="cannot write"):
        gk.load(small()).save(tmp_path / "m.onnx")


@pytest.fixture(params=["unnamed drafts", "named drafts"])
def named_drafts(request, monkeypatch):
    if request.param == "named drafts":
        monkeypatch.delattr(os, "O_TMPFILE", raising=False)
    return not hasattr(os, "O_TMPFILE")


@posix
@pytest.mark.parametrize("mode", [0o600, 0o664, None])
def test_the_data_file_has_the_models_mode(mode, named_drafts, tmp_path):
    (tmp_path / "plain").touch()
    if mode:
        (tmp_path / "plain").rename(tmp_path / "m.onnx").chmod(mode)
    expected = mode or (tmp_path / "plain").stat().st_mode & 0o777
    gk.load(heavy()).save(tmp_path / "m.onnx", external_data=True)
    assert [(tmp_path / name).stat().st_mode & 0o777 for name in ("m.onnx", "m.onnx.data")] == [expected] * 2


@posix
def test_a_private_files_draft_is_private_and_outlives_another_save(named_drafts, tmp_path):
    (tmp_path / "private").touch(0o600)
    with replacing(tmp_path / "private") as draft:
        draft.write(bytes(100_000))
        assert os.fstat(draft.fileno()).st_mode & 0o077 == 0
        gk.load(small()).save(tmp_path / "m.onnx")
    assert (tmp_path / "private").read_bytes() == bytes(100_000)


KILLED_SAVE = """
import os, sys, graphkit as gk
if sys.argv[2] == "True":
    vars(os).pop("O_TMPFILE", None)
os.fsync = lambda descriptor: os._exit(9)
gk.load(sys.argv[1]).save(sys.argv[1], external_data=True)
"""


def test_a_killed_save_leaves_nothing_past_the_next_save(named_drafts, tmp_path):
    onnx.save(heavy(), tmp_path / "m.onnx")
    assert subprocess.call([sys.executable, "-c", KILLED_SAVE, tmp_path / "m.onnx", str(named_drafts)]) == 9
    assert len(os.listdir(tmp_path)) == (3 if named_drafts else 1)
    assert onnx.load(tmp_path / "m.onnx") == heavy()
    gk.load(small()).save(tmp_path / "other.onnx")
    assert sorted(os.listdir(tmp_path)) == ["m.onnx", "other.onnx"]


@pytest.mark.parametrize("code", sorted(set(helper.get_all_tensor_dtypes()) - {TensorProto.STRING}))
def test_a_tensor_in_a_typed_field_goes_to_the_data_file(code, tmp_path):
    array = np.resize([1, 0.5, 1], 9001).astype(helper.tensor_dtype_to_np_dtype(code))
    proto = heavy(side=4)
    proto.graph.initializer.append(helper.make_tensor("typed", code, [9001], array))
    gk.load(proto).save(tmp_path / "m.onnx", external_data=True)
    assert (tmp_path / "m.onnx").stat().st_size < 1000
    assert numpy_helper.to_array(onnx.load(tmp_path / "m.onnx").graph.initializer[1]).tobytes() == array.tobytes()


@pytest.mark.parametrize("external", [False, True])
def test_weights_copied_from_their_file_give_protobufs_own_bytes(tmp_path, external):
    numbers = np.random.default_rng(0).random(300_000, np.float32)
    raw, listed = numpy_helper.from_array(numbers, "raw"), helper.make_tensor("listed", 1, [900], numbers[:900])
    raw.doc_string = "follows the data"
    small, held = numpy_helper.from_array(numbers[:6], "small"), numpy_helper.from_array(numbers[:700])
    node = helper.make_node("Constant", [], ["y"], value=held)
    graph = helper.make_graph([node], "g", [], [helper.make_tensor_value_info("y", 1, [700])], [raw, small, listed])
    onnx.save(helper.make_model(graph), tmp_path / "a.onnx", save_as_external_data=external)
    model = gk.load(tmp_path / "a.onnx")
    expected = model.to_onnx().SerializeToString()
    model.save(tmp_path / "a.onnx")
    assert (tmp_path / "a.onnx").read_bytes() == expected
