"""Blame against a recorded run, here of NumPy, so that no torch is needed."""

import gc
import os

import numpy as np
import pytest

import graphkit as gk
from graphkit import limits
from graphkit.blame import ModuleInquiry, Place, Side
from graphkit.blame.recording import RecordingWriter
from graphkit.model import analysis_of
from graphkit.runtime.staging import DEFAULT_RUNTIME

X, U, V = np.random.default_rng(0).normal(size=(3, 8, 8)).astype("float32") / 2
ROOT, BLOCK = Place("", "Net"), Place("block", "Block")


def recorded(kept=None):
    """head(tanh(block.linear(x))), where the block takes the tanh."""
    writer = RecordingWriter(kept)
    x, u = writer.argument("x", X, ["x"]), writer.weight("block.linear.weight", U)
    (a,) = writer.step("matmul", "MatMul", [x, u], [X @ U], (ROOT, BLOCK, Place("block.linear", "Linear")))
    (b,) = writer.step("tanh", "Tanh", [a], [np.tanh(X @ U)], (ROOT, BLOCK))
    y = np.tanh(X @ U) @ V
    (c,) = writer.step("matmul", "MatMul", [b, writer.weight("head.weight", V)], [y], (ROOT, Place("head", "Linear")))
    writer.output("y", c, y)
    return writer


def suspects(u=U, v=V, between="b = Tanh(a)"):
    ports = "g (float[8,8] x, float[8,8] u, float[8,8] v) => (float[8,8] y)"
    text = f'<ir_version: 9, opset_import: ["": 18]> {ports} {{ a = MatMul(x, u) {between} y = MatMul(b, v) }}'
    export = Side(analysis_of(gk.load(text).with_weights({"u": u, "v": v})).wiring, DEFAULT_RUNTIME, {"x": X}, False)
    return ModuleInquiry(recorded, export, differs=True, timeout=60).suspects


def test_a_weight_is_blamed_on_its_module_with_the_harm_that_it_does():
    (one,) = suspects(u=U * 1.1)
    want, got = np.tanh(X @ U) @ V, np.tanh(X @ U * 1.1) @ V
    assert (one.module, one.place.kind, one.node.handle) == ("block.linear", "Linear", "a")
    assert one.harm == pytest.approx(np.linalg.norm(got - want) / np.linalg.norm(want), rel=1e-3)
    assert "'block.linear.weight' is 1.1 times as large" in one.evidence


@pytest.mark.parametrize(
    ("between", "module", "words"),
    [
        ("b = Relu(a)", "block", "has Relu in the place of Tanh"),
        ("b = Identity(a)", "block", "lacks Tanh"),
        ("t = Tanh(a) b = Abs(t)", "", "adds Abs"),
    ],
)
def test_an_operator_is_blamed_on_the_module_around_it(between, module, words):
    (one,) = suspects(between=between)
    assert one.module == module and words in one.evidence


def test_a_sound_export_has_no_suspects():
    assert suspects() == ()


def test_past_the_limit_what_passes_between_outer_modules_is_kept(monkeypatch):
    monkeypatch.setattr(limits, "MAX_RECORDED_BYTES", X.nbytes)
    full = recorded()
    assert full.is_full and full.worth_keeping() == {"block/tanh"}
    assert list(recorded({"block/tanh"}).recording.stored) == ["block/tanh", "head/matmul"]


def test_the_file_goes_with_its_writer():
    writer = recorded()
    path = writer.recording.path
    assert os.path.getsize(path) >= 5 * X.nbytes
    del writer
    gc.collect()
    assert not os.path.exists(path)
