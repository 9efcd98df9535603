"""Every matched value's error, against one plain run of each model with all values as outputs."""

import numpy as np
import pytest

import graphkit as gk
from graphkit.blame import evaluation
from graphkit.blame.program import Program
from graphkit.blame.runners import Runner
from graphkit.runtime.staging import DEFAULT_RUNTIME
from tests.blame.helpers import IMAGES, ROWS, all_values, blocks, changed, convolutions, quantized, relative
from tests.verification.helpers import model, renumbered


@pytest.mark.parametrize("style", ["dynamic", "QDQ"])
def test_errors_are_those_of_whole_runs(style, tmp_path):
    after = quantized(blocks(), style, ROWS, tmp_path)
    olds, news = all_values(blocks(), ROWS), all_values(after, ROWS)
    table = gk.verify(blocks(), after, inputs=ROWS).values()
    assert list(table.name) == list(table.name_after) == list(olds)
    for row in table.itertuples():
        want, got = olds[row.name].ravel(), news[row.name].ravel()
        assert row.max_error == pytest.approx(np.abs(got - want).max(), rel=1e-4)
        assert 10 ** (-row.sqnr_db / 20) == pytest.approx(relative(want, got), rel=1e-3)
        assert row.cosine == pytest.approx(want @ got / np.linalg.norm(want) / np.linalg.norm(got), abs=1e-5)


def test_quantised_values_are_compared_as_the_numbers_that_they_stand_for(tmp_path):
    table = gk.verify(convolutions(), quantized(convolutions(), "QOperator", IMAGES, tmp_path), inputs=IMAGES).values()
    assert list(table.name) == ["h0", "h1", "h2", "h3", "h4"]
    assert table.name_after[1].endswith("_quantized")
    assert table.sqnr_db.between(25, 50).all()


def test_values_pair_without_names_past_a_fault():
    after, numbers = renumbered(changed(blocks(), up0=np.transpose), 3)
    result = gk.verify(blocks(), after, inputs=ROWS)
    assert list(result.values().name_after) == [numbers[name] for name in all_values(blocks(), ROWS)]
    assert result.unmatched == ()


def test_a_mask_is_no_error_and_a_nan_is():
    text = """g (float[4] x) => (float[4] y) <bool[4] keep = {1, 1, 0, 1}, float fill = {%s}> {
        masked = Where(keep, x, fill)  p = Softmax(masked)  y = %s(x) z = Add(p, y) }"""
    text = text.replace("(float[4] y)", "(float[4] z)")
    result = gk.verify(model(text % (-3e38, "Abs")), model(text % (-1e4, "Sqrt")), inputs=[[-1.0, 1, 2, 1]])
    errors = result.values().set_index("name").max_error
    assert (errors["masked"], errors["y"]) == (0, np.inf)


def test_expected_values_have_errors_but_no_blame():
    subject, x = model("g (float[2] x) => (float[2] y) { a = Neg(x)  y = Exp(a) }"), np.float32([1, 2])
    result = gk.verify(subject, subject, inputs=[x], expected={"a": 0.5 - x, "y": np.exp(-x)})
    assert result.values().set_index("name").max_error["a"] == 0.5
    with pytest.raises(gk.GraphkitError, match="expected="):
        result.blame()


def test_models_that_were_not_run_have_no_values():
    first = model("g (float[2] x) => (y) { y = Neg(x) }")
    second = model("g (float[2] x, float[2] z) => (y) { y = Add(x, z) }")
    with pytest.raises(gk.GraphkitError, match="Only the second model has the input"):
        gk.verify(first, second).values()


def test_a_part_is_compared_from_where_it_was_cut():
    before = gk.load(blocks())
    result = gk.verify(before, before.extract(["h2"], ["h3"]).set_attribute("mean2", "axes", [1]), inputs=ROWS)
    assert result.blame().node[0] == "/2/norm/ReduceMean"


def test_values_that_were_dropped_are_computed_again_in_bounded_memory(monkeypatch):
    monkeypatch.setattr(evaluation, "_SPARE_BYTES", 0)
    wiring, truth = gk.verify(blocks(), blocks(), inputs=ROWS).before.wiring, all_values(blocks(), ROWS)
    program, values = (
        Program(wiring, ROWS, Runner(wiring, DEFAULT_RUNTIME), wiring.main.results),
        evaluation.Evaluation(),
    )
    slots = [slot for slot in program.computed() if slot.step.node]
    for slot in [*slots, *slots[::-7]]:
        np.testing.assert_allclose(values[slot], truth[slot.value.name], rtol=1e-5)
        assert values._bytes < sum(array.nbytes for array in truth.values()) / 2
