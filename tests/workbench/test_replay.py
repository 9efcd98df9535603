import math
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from graphkit.workbench.replay import script, statement
from tests.workbench.helpers import replayed

ANY_TEXT = st.text(st.characters() | st.sampled_from("\"'\\\n\r\0\ud800\u2028"))
LITERALS = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | ANY_TEXT,
    lambda inner: st.lists(inner) | st.tuples(inner) | st.tuples(inner, inner) | st.dictionaries(ANY_TEXT, inner),
    max_leaves=6,
)


def written_and_read(value):
    code = script([statement("identity", [value])])
    return replayed(code.encode().decode(), identity=lambda value: value)


@given(LITERALS)
def test_a_literal_reads_back_as_it_was(value):
    assert written_and_read(value) == value


@given(st.text('"\\a\n'))
def test_pasted_text_reads_back_and_keeps_its_plain_quotes(tail):
    text = f'type: "Relu"\n\n{tail}'
    assert written_and_read(text) == text
    assert 'type: "Relu"' in statement("identity", [text])


@pytest.mark.parametrize("array", [np.float16([[1, np.inf]]), np.zeros((0, 3), np.int8), np.array(True)])
def test_a_small_array_reads_back(array):
    np.testing.assert_array_equal(written_and_read(array), array, strict=True)


def test_nan_paths_and_numpy_numbers():
    assert math.isnan(written_and_read(math.nan))
    assert written_and_read([Path("a b.onnx"), np.int64(3), np.float64(0.5)]) == ["a b.onnx", 3, 0.5]


def test_a_variable_replaces_what_has_no_literal():
    code = statement("gk.load", [b"\x08"], {"weights": {"w": np.zeros(5000)}, "opset": 9})
    assert code.splitlines()[-1] == "model = gk.load(source, weights=weights, opset=9)"
    assert code.count("# Set") == 2
