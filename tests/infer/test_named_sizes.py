"""Labels of data-dependent sizes, their origins, and tables at sizes that the user gives."""

import numpy as np
import pytest

import graphkit as gk
from graphkit.infer.given_sizes import with_sizes
from graphkit.infer.size_labels import with_labels
from graphkit.model import analysis_of
from tests.infer.helpers import expose_all, parse, run

SPEECH = """g (float[1,tokens] durations, float[8,8] w) => (float[?,8] y) <int64 zero = {0}, int64 one = {1},
        int64[1] last = {1}, int64[2] eight = {1, 8}> {
    total = ReduceSum<keepdims = 0>(durations)
    count = Cast<to = 7>(total)
    ["/model/encoder/Range"] "/model/encoder/Range_output_0" = Range(zero, count, one)
    column = Unsqueeze("/model/encoder/Range_output_0", last)
    tiled = Tile(column, eight)
    frames = Cast<to = 1>(tiled)
    twice = Concat<axis = 0>(frames, frames)
    [product] y = MatMul(twice, w)
}"""


@pytest.fixture(scope="module")
def speech():
    return gk.load(parse(SPEECH))


def shapes(model, sizes=None):
    return dict(model.values(sizes)[["name", "shape"]].to_numpy())


def test_a_size_has_a_label_and_an_origin_and_keeps_its_name(speech):
    given, computed = speech.sizes().itertuples()
    assert (given.label, given.name, given.value, given.axis) == ("tokens", "tokens", "durations", 1)
    assert (computed.label, computed.node) == ("encoder_range", "/model/encoder/Range")
    assert computed.name == str(shapes(speech)["frames"][0]) == "range_462a47"
    assert "from 0 to 'count'" in computed.origin and "contents of 'durations'." in computed.origin
    reasons = " ".join(speech.explain("y", 0)["reason"])
    assert "2*encoder_range" in reasons and computed.origin in reasons
    assert with_labels(analysis_of(speech), f"'{computed.name}' [{computed.name}]").endswith("462a47' [encoder_range]")


@pytest.mark.parametrize("spelling", ["label", "name"])
@pytest.mark.parametrize("frames", [0, 12])
def test_tables_at_given_sizes_agree_with_a_run(speech, spelling, frames):
    feeds = {"durations": np.full((1, 3), frames / 3, np.float32), "w": np.ones((8, 8), np.float32)}
    arrays = run(expose_all(parse(SPEECH)), feeds)
    sizes = {"tokens": 3, speech.sizes()[spelling][1]: np.int64(frames)}
    found = shapes(speech, sizes)
    assert all(found[name] == array.shape for name, array in arrays.items())
    costs = speech.costs(sizes=sizes).set_index("name")
    assert costs["macs"]["product"] == arrays["y"].size * 8 and costs["bytes"]["product"] == arrays["y"].nbytes
    assert speech.costs("scope", sizes)["macs"][0] == arrays["y"].size * 8
    assert speech.costs(sizes=speech.run(feeds).sizes).equals(speech.costs(sizes=sizes))
    assert str(shapes(speech)["y"][0]) == "2*range_462a47"


def test_labels_are_distinct_and_outlast_edits_elsewhere():
    model = gk.load(
        parse("""g (float[nonzero] x) => (int64[1,?] a) {
            ["/a/head/NonZero"] a = NonZero(x)  ["/b/head/NonZero"] b = NonZero(a)  ["/b/tail/NonZero_1"] c = NonZero(b)
            [other] e = Neg(x)  d = NonZero(e)  f = NonZero(d) }""")
    )
    labels = list(model.sizes()["label"])
    assert labels == ["nonzero", "a_head_nonzero", "b_head_nonzero", "tail_nonzero_1", "nonzero1", "nonzero2"]
    assert list(model.bypass("other").sizes()["label"])[:4] == labels[:4]
    supposed = with_sizes(analysis_of(model), {"nonzero1": 3})
    assert with_labels(supposed, model.sizes()["name"][5]) == "nonzero2"


def test_an_origin_tells_of_chance():
    model = gk.load(parse("g () => (int64[1,?] y) { r = RandomNormal<shape = [4]>()  y = NonZero(r) }"))
    assert model.sizes()["origin"][0].endswith("non-zero elements in 'r'. It depends on random numbers.")


def test_a_size_computed_in_floats_follows_from_the_input():
    proto = parse("""g (float[h] x) => (float[?] y) {
        n = Size(x)  f = Cast<to = 1>(n)  root = Sqrt(f)
        one = Constant<value_float = 1.0>()  y = Range(one, root, one) }""")
    model, y = gk.load(proto), run(expose_all(proto), {"x": np.ones(50, np.float32)})["y"]
    assert shapes(model, {"h": 50})["y"] == y.shape
    with pytest.raises(gk.GraphkitError, match="the other sizes make it 7"):
        model.values({"h": 50, model.sizes()["label"][1]: 5})


def test_sizes_that_the_model_cannot_take_are_refused():
    model = gk.load(parse("g (float[a] x, float[b] z) => (float[?] y) { [sum] y = Add(x, z) }"))
    with pytest.raises(gk.GraphkitError, match=r"a = 3, b = 4, the model fails.*nearest sizes"):
        model.costs(sizes={"a": 3, "b": 4})
    with pytest.raises(gk.GraphkitError, match="cannot run at these sizes"):
        model.costs(sizes={"a": 0, "b": 4})


@pytest.mark.parametrize(
    ("sizes", "message"),
    [
        ({"encoder_rang": 1}, "did you mean 'encoder_range'"),
        ({"q": 1}, "the named sizes are tokens and encoder_range"),
        ({"tokens": -1}, "whole number"),
        ({"tokens": 2.5}, "whole number"),
        ({"tokens": True}, "whole number"),
        ({"encoder_range": 1, "range_462a47": 2}, "given twice"),
        ([3], "takes a mapping"),
    ],
)
def test_bad_sizes_are_refused(speech, sizes, message):
    with pytest.raises(gk.GraphkitError, match=message):
        speech.values(sizes)
