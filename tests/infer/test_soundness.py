"""Every claim about a random graph holds in onnxruntime, at sizes that the graph was not built for."""

import contextlib
import random

import pytest
from onnxruntime.capi import onnxruntime_pybind11_state as runtime_errors

from graphkit.formats.onnx import from_proto
from graphkit.infer import analyze, with_input_types
from tests.infer.helpers import expose_all, false_claims, random_feeds, run
from tests.infer.random_models import SYMBOLS, RandomModel

REFUSALS = (runtime_errors.Fail, runtime_errors.InvalidArgument, runtime_errors.RuntimeException)


@pytest.mark.parametrize("seed", range(40))
def test_no_claim_is_false(seed):
    model = RandomModel(seed)
    proto, generator = model.proto(), random.Random(seed)
    document, session = from_proto(proto), expose_all(proto)
    symbolic = analyze(document)
    assert model.nodes
    assert symbolic.conflicts == []
    assert false_claims(symbolic, model.arrays) == []
    for _ in range(6):
        sizes = {name: generator.choice([1, 1, 2, 3, 4, 6, 10, 13]) for name in SYMBOLS}
        with contextlib.suppress(*REFUSALS):  # Not every graph runs at every size.
            arrays = run(session, random_feeds(proto, sizes))
            static = analyze(with_input_types(document, sizes))
            assert false_claims(symbolic, arrays) == []
            assert false_claims(static, arrays) == []
            assert static.conflicts == []
