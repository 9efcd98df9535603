"""Conversions for an onnxruntime with faulty kernels. NumPy is the reference."""

import numpy as np
import pytest

import graphkit as gk
from graphkit.lower.aten import arithmetic, carriers, ordering
from tests.jit.helpers import run

LARGE = np.array([2**62 + 1, -(2**62) - 1, 2**31 + 5, -6, 0, 7])


@pytest.fixture(autouse=True)
def older(monkeypatch):
    for module in (arithmetic, carriers, ordering):
        monkeypatch.setattr(module, "onnxruntime_is_before", lambda release: True)


def graph(body, x):
    return gk.load(f"graph(%x : Tensor):\n{body}\n  return (%y)", inputs={"x": x})


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_nan_sorts_after_infinity(dtype):
    x = np.array([np.nan, np.inf, 7, -np.inf, np.nan, -4], dtype)
    body = """  %d : int = prim::Constant[value=0]()
  %down : bool = prim::Constant[value=0]()
  %y : Tensor, %i : Tensor = aten::sort(%x, %d, %down)"""
    np.testing.assert_array_equal(run(graph(body, x), {"x": x})[0], np.sort(x), strict=True)


@pytest.mark.parametrize("divisor", [3, -3])
def test_fmod_of_large_integers_is_exact(divisor):
    body = f"  %d : int = prim::Constant[value={divisor}]()\n  %y : Tensor = aten::fmod(%x, %d)"
    np.testing.assert_array_equal(run(graph(body, LARGE), {"x": LARGE})[0], np.fmod(LARGE, divisor))


@pytest.mark.parametrize("op", ["sign", "max", "relu"])
@pytest.mark.parametrize(("dtype", "codes"), [("int64", ["inexact-conversion"]), ("int32", [])])
def test_a_comparison_of_int64_has_a_note(op, dtype, codes):
    model = graph(f"  %y : Tensor = aten::{op}(%x)", LARGE.astype(dtype))
    assert [found.code for found in model.diagnose()] == codes
