"""A source that is disturbed while its model is open: never other bytes, and no end for metadata alone."""

import os
import shutil
import subprocess
import sys
import time

import numpy as np
import onnx
import pytest

import graphkit as gk
from graphkit.formats import stores, watching
from tests.formats.samples import heavy, weights

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells a write from a touch")


@pytest.fixture(params=["inline", "external", "reopened by path"])
def opened(request, tmp_path, monkeypatch):
    """A model, and the file that holds its weights."""
    if request.param == "reopened by path":
        monkeypatch.setattr(stores, "_MAX_HELD_FILES", 0)
    external = request.param == "external"
    onnx.save(heavy(), tmp_path / "model.onnx", save_as_external_data=external, location="weights.bin")
    model = gk.load(tmp_path / "model.onnx")
    time.sleep(0.02)  # File times are coarse.
    return model, tmp_path / ("weights.bin" if external else "model.onnx")


def assert_whole(model):
    np.testing.assert_array_equal(onnx.numpy_helper.to_array(model.to_onnx().graph.initializer[0]), weights(0))


def assert_refused(model):
    with pytest.raises(gk.GraphkitError, match="has changed"):
        model.to_onnx()


def away_and_back(path):
    path.rename(path.with_name("away")).rename(path)


def link_and_unlink(path):
    os.link(path, path.with_name("second"))
    os.remove(path.with_name("second"))


METADATA = {
    "utime": os.utime,
    "touch": lambda path: subprocess.run(["touch", path], check=True),
    "same mode": lambda path: path.chmod(path.stat().st_mode),
    "other mode": lambda path: path.chmod(0o400),
    "away and back": away_and_back,
    "link and unlink": link_and_unlink,
}


@pytest.mark.parametrize("change", METADATA)
def test_a_change_of_metadata_leaves_the_model_whole(opened, change):
    model, path = opened
    for _ in range(2):
        METADATA[change](path)
        assert_whole(model)


def copy_with_one_other_byte(path):
    data = bytearray(path.read_bytes())
    data[100_001] ^= 1
    other = path.with_name("other")
    other.write_bytes(data)
    shutil.copystat(path, other)
    other.chmod(0o640)
    shutil.copy2(other, path)


def edit_through_a_mapping(path):
    np.memmap(path, np.uint8, "r+")[100_001] ^= 1


@pytest.mark.parametrize("write", [copy_with_one_other_byte, edit_through_a_mapping])
@pytest.mark.parametrize("change", ["utime", "touch", "away and back"])
def test_a_write_does_not_hide_among_changes_of_metadata(opened, write, change):
    model, path = opened
    METADATA[change](path)
    write(path)
    METADATA[change](path)
    assert_refused(model)
    assert_refused(model)


def test_a_model_opened_after_a_write_is_whole(opened):
    first, path = opened
    path.write_bytes(path.read_bytes())
    second = gk.load(path.with_name("model.onnx"))
    os.utime(path)
    assert_whole(second)
    assert_refused(first)


def test_a_forked_child_does_not_take_the_news_of_a_write(opened):
    model, path = opened
    copy_with_one_other_byte(path)
    if (child := os.fork()) == 0:
        try:
            assert_refused(model)
            os._exit(0)
        finally:
            os._exit(1)
    assert os.waitpid(child, 0)[1] == 0
    os.utime(path)
    assert_refused(model)


def test_without_a_watch_only_a_move_is_trusted(tmp_path, monkeypatch):
    monkeypatch.setattr(watching, "watch", lambda descriptor: None)
    paths = [tmp_path / name for name in ("moved", "edited", "replaced and moved")]
    for path in paths:
        onnx.save(heavy(), path)
    moved, edited, replaced = map(gk.load, paths)
    time.sleep(0.02)
    paths[0].rename(tmp_path / "away")
    copy_with_one_other_byte(paths[1])
    onnx.save(heavy(seed=1), tmp_path / "other")
    shutil.copystat(paths[2], tmp_path / "other")
    shutil.copy2(tmp_path / "other", paths[2]).unlink()
    assert_whole(moved)
    assert_refused(edited)
    assert_refused(replaced)
