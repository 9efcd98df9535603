import base64
import json

import ml_dtypes
import numpy as np
import pytest

from graphkit.display.slices import describe_slice
from graphkit.errors import GraphkitError

TENSOR = np.random.default_rng(0).normal(size=(2, 5, 40, 30)).astype(np.float32)


def pixels(described):
    picture = described["picture"]
    return np.frombuffer(base64.b64decode(picture["numbers"]), "<f4").reshape(picture["size"])


@pytest.mark.parametrize("index", ["0, 0", "[1, -1, :, :]", "0, :, 3", "1, ..., 7", "0, 2, 30:5:-2, ::3", "0, 0, :, 0"])
def test_an_index_means_what_it_means_to_numpy(index):
    described = describe_slice(TENSOR, index)
    expected = eval(f"TENSOR[{index.strip('[]')}]")
    np.testing.assert_array_equal(pixels(described).squeeze(), expected)
    assert describe_slice(TENSOR, ", ".join(described["index"])) == described


def test_a_small_slice_is_written_out():
    cells = describe_slice(TENSOR, "0, 1, 2:4, 5:8")["cells"]
    np.testing.assert_allclose(np.array(cells, float), TENSOR[0, 1, 2:4, 5:8], rtol=1e-3)
    assert describe_slice(np.array(np.nan))["cells"] == [["nan"]]
    assert describe_slice(np.zeros((0, 3)))["cells"] == []
    words = describe_slice(np.full((50, 50), "word\0" * 99, object))
    assert words["left_out"] == 2500 - 32 and "\0" not in words["cells"][0][0]


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16, np.float64])
def test_one_nan_in_a_large_tensor_is_found_and_stays_visible_in_a_small_message(dtype):
    large = np.ones((3, 2, 1000, 700), dtype)
    large[2, 1, 999, 3], large[2, 1, 0, 699], large[2, 1, 500, 0] = np.nan, -np.inf, -64
    described = describe_slice(large)
    assert described["index"] == ["2", "1", ":", ":"]
    shown = pixels(described)[..., 0]
    assert np.isnan(shown[-1, 0]) and shown[0, -1] == -np.inf and described["picture"]["range"] == [-64, 1]
    assert len(json.dumps(described, allow_nan=False)) < 100_000


@pytest.mark.parametrize("order", [(0, 1, 2, 3), (0, 3, 1, 2)])
def test_three_channels_are_an_image(order):
    image = np.random.default_rng(0).integers(0, 256, (2, 20, 24, 3), np.uint8)
    np.testing.assert_array_equal(pixels(describe_slice(image.transpose(order))), image[0])


def test_a_mask_does_not_set_the_range_of_colours():
    scores = np.where(np.tri(20, dtype=bool), TENSOR[0, 0, :20, :20], np.finfo(np.float32).min)
    assert describe_slice(scores)["picture"]["range"] == [scores[np.tri(20, dtype=bool)].min(), scores.max()]


@pytest.mark.parametrize("index", ["2", "0, 0, 0, 0, 0", "0, 0, ::0", "os.getcwd()", "0, 0, 1.5", ":", "..., 0, ..."])
def test_a_bad_index_is_refused(index):
    with pytest.raises(GraphkitError):
        describe_slice(TENSOR, index)
