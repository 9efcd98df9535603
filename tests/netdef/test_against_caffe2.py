"""Each operator's lowering beside what the Caffe2 in PyTorch 1.0.0 computed."""

import json
import math
import re
from functools import cache
from pathlib import Path

import numpy as np
import pytest

import graphkit as gk
from graphkit.model import analysis_of
from graphkit.repairs.kernel_limits.miscomputed import miscounts_padding
from tests.netdef.cases import CASES, LOWERED, ONLY_SHAPED
from tests.netdef.helpers import load_for, run, type_of

# With these, padding depends on the image's size in a way that ONNX's modes do not express.
NEED_SIZES = re.compile(r"stride=4-legacy_pad=2|^LpPool.*legacy_pad=[23]|^Conv-.*legacy_pad=3")


@cache
def records(prefix):
    with np.load(Path(__file__).with_name(f"{prefix}recorded.npz")) as file:
        return json.loads(file["index"].item()), file["numbers"].tobytes()


def recorded(name, prefix=""):
    index, numbers = records(prefix)
    return [
        np.frombuffer(numbers, dtype, math.prod(shape), start).reshape(shape) for dtype, shape, start in index[name]
    ]


def check_types(model, name, sizes):
    """Only a size that depends on data may be left open."""
    analysis = analysis_of(model)
    for want, value in zip(recorded(name), analysis.wiring.main.results, strict=True):
        fact = analysis.fact(value)
        assert (fact.dtype, fact.rank) == (want.dtype.name, want.ndim)
        for size, true_size in zip(fact.shape, want.shape, strict=True):
            assert size is not None
            if getattr(size, "names", set()) <= sizes.keys():
                assert eval(str(size), dict(sizes)) == true_size


def check(model, name, sizes):
    assert not analysis_of(model).conflicts
    is_miscomputed = name.startswith(("LRN", "LpPool")) and miscounts_padding()
    judged = model.lower().apply("set_opset", version=18) if is_miscomputed else model  # That kernel is sound.
    for got, want in zip(run(judged, **CASES[name][1]), recorded(name), strict=True):
        np.testing.assert_allclose(got, want, rtol=1e-4, atol=1e-5, strict=True)
    check_types(model, name, sizes)


@pytest.mark.parametrize("name", LOWERED)
def test_with_known_sizes(name):
    text, inputs = CASES[name]
    check(load_for(text, **inputs), name, {})


@pytest.mark.parametrize("name", [name for name in LOWERED if CASES[name][1]])
def test_with_symbolic_sizes(name):
    text, inputs = CASES[name]
    first, array = next(iter(inputs.items()))
    is_shape = "input_as_shape" in name or array.size == 0
    sizes = {} if is_shape else {f"d{axis}": size for axis, size in enumerate(array.shape)}
    declared = {blob: type_of(value) for blob, value in inputs.items()} | {first: type_of(array, sizes)}
    model = gk.load(text, inputs=declared)
    if NEED_SIZES.search(name):
        with pytest.raises(gk.GraphkitError, match="size must be a number"):
            model.to_onnx()
    else:
        check(model, name, sizes)


@pytest.mark.parametrize("name", ONLY_SHAPED)
def test_operators_that_have_only_shapes(name):
    text, inputs = CASES[name]
    model = load_for(text, **inputs)
    check_types(model, name, {})
    assert {conflict.code for conflict in analysis_of(model).conflicts} == {"no-lowering"}
