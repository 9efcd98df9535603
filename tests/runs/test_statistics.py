"""A value's statistics, against NumPy's in extended precision."""

import ml_dtypes
import numpy as np
import pytest

from graphkit.runs.statistics import measure, merged

FLOATS = [np.float16, np.float32, np.float64, ml_dtypes.bfloat16, ml_dtypes.float8_e5m2, ml_dtypes.float8_e4m3fn]
OTHERS = [bool, np.int8, np.uint8, np.int32, np.int64, np.uint64, ml_dtypes.int4, ml_dtypes.float4_e2m1fn]
SIZES = [1, 7, 100, 9000, 2**17 + 2**10 + 5]


def assert_describes(found, array):
    numbers = array.astype(np.float64).astype(np.longdouble).ravel()
    finite = numbers[np.isfinite(numbers)]
    assert (found.zeros, found.nan, found.inf) == (
        (numbers == 0).sum(),
        np.isnan(numbers).sum(),
        np.isinf(numbers).sum(),
    )
    if not finite.size:
        assert found.min is found.max is found.mean is found.std is None
        return
    assert (float(found.min), float(found.max)) == (finite.min(), finite.max())
    assert found.smallest == (np.abs(finite[finite != 0]).min() if finite.any() else None)
    scale = np.abs(finite).max() or 1
    mean, std = float((finite / scale).mean() * scale), float((finite / scale).std() * scale)
    assert found.std == pytest.approx(std, rel=1e-4, abs=float(scale) * 1e-12)
    assert found.mean == pytest.approx(mean, rel=1e-6, abs=1e-5 * std)


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("dtype", FLOATS + OTHERS)
def test_every_dtype(dtype, size):
    rng = np.random.default_rng(size)
    array = (rng.normal(size=size) if dtype in FLOATS else rng.integers(0, 7, size)).astype(np.float32).astype(dtype)
    assert_describes(measure(array), array)
    if dtype in FLOATS:
        array[::3], array[1::5], array[2::7], array[3::11] = np.nan, np.inf, -np.inf, -0.0
        assert_describes(measure(array), array)


@pytest.mark.parametrize("size", SIZES[1:])
@pytest.mark.parametrize(
    ("dtype", "offset", "scale"),
    [("f4", 1e4, 0.01), ("f4", 0, 5e37), ("f4", 0, 1e-42), ("f8", 0, 1e307), ("f8", 1e12, 1), ("f2", 0, 1e4)],
)
def test_numbers_that_defeat_plain_sums(dtype, offset, scale, size):
    array = (offset + scale * np.random.default_rng(0).normal(size=size)).astype(dtype)
    assert_describes(measure(array), array)


def test_large_integers_stay_exact():
    assert measure(np.arange(100) + (2**63 - 100))[2:4] == (2**63 - 100, 2**63 - 1)


def test_parts_add_up():
    parts = [np.full(3, np.nan, "f4"), np.arange(50, dtype="f4"), np.zeros(0, "f4"), np.array([-np.inf, 1e6], "f4")]
    total = merged(merged(*map(measure, parts[:2])), merged(*map(measure, parts[2:])))
    assert_describes(total, np.concatenate(parts))
    assert_describes(measure(parts), np.concatenate(parts))
    assert (total.visits, total.shape) == (4, (None,))
