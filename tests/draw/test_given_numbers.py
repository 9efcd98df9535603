import math

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from onnx import helper

import graphkit as gk
from graphkit.draw import node_id
from graphkit.draw.scales import ALARM, COLD, HEAT, PLAIN, band_of, fitted
from graphkit.errors import GraphkitError
from tests.workbench.helpers import HOSTILE, chain, model_of


def painted(numbers, proto=None):
    drawing = gk.load(proto or chain(5)).draw(color_by=numbers)._explorer.drawing
    return drawing, [drawing.paint.styles[node_id(node)] for node in drawing.outline.analysis.wiring.nodes()]


def test_names_of_nodes_and_of_values_take_any_number():
    drawing, styles = painted({"n0": -8, "v2": np.float32(0.25), "n2": 0, "n3": math.nan, "n4": math.inf})
    assert [style.figure for style in styles] == ["-8", "0.25", "0", "", "inf"]
    assert [style.color for style in styles] == [COLD[0], HEAT[4], PLAIN, PLAIN, ALARM]
    assert {style.color for style in styles} <= {color for _, color in drawing.paint.legend}


def test_a_series_gives_its_name_and_its_repeated_rows_add_up():
    series = pd.Series([1, 2, pd.NA, 4], index=["n0", "n0", "n1", "nowhere"], name=HOSTILE, dtype="Int64")
    drawing, styles = painted(series)
    assert [style.figure for style in styles] == ["3", "", "", "", ""]
    assert "1 name of no node left out, such as 'nowhere'" in drawing.notes
    assert "&lt;img" in drawing.svg and "<img" not in drawing.svg


def test_a_name_of_several_nodes_is_counted_once_and_reported():
    twins = model_of(
        [helper.make_node("Relu", ["x"], ["a"], "twin"), helper.make_node("Neg", ["a"], ["y"], "twin")], "y"
    )
    drawing, styles = painted({"twin": 5}, twins)
    assert [style.figure for style in styles] == ["5", ""]
    assert "several nodes" in drawing.notes[-1]


def test_folded_groups_share_out_the_total():
    numbers = {f"n{index}": index - 100 for index in range(400)}
    drawing = gk.load(chain(400)).draw(color_by=numbers)._explorer.drawing
    figures = [float(style.figure) for style in drawing.paint.styles.values() if style.figure]
    assert len(figures) < 400 and sum(figures) == pytest.approx(sum(numbers.values()), rel=1e-3)


def test_numbers_that_lie_close_together_still_differ_in_colour():
    drawing, styles = painted({f"n{index}": 0.9991 + index * 0.0002 for index in range(5)})
    assert [style.color for style in styles] == list(reversed(HEAT))
    assert len({label for label, _ in drawing.paint.legend}) == len(drawing.paint.legend)


@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1))
def test_a_larger_number_never_has_a_lower_band(numbers):
    bands = fitted(numbers, str)
    places = [bands.index(band_of(number, bands)) for number in sorted(numbers)]
    assert places == sorted(places, reverse=True)


@pytest.mark.parametrize(
    ("numbers", "message"),
    [
        ({"nn0": 1}, "did you mean 'n0'"),
        ({"n0": "fast"}, "needs a number for 'n0'"),
        ({"n0": np.ones(2)}, "needs a number for 'n0'"),
        (pd.Series([1.0, 2.0]), "set_index"),
        (pd.DataFrame({"n0": [1]}), "one column"),
    ],
)
def test_what_cannot_colour_anything_is_refused(numbers, message):
    with pytest.raises(GraphkitError, match=message):
        painted(numbers)


@pytest.mark.parametrize(("combine", "expected"), [("max", 399), ("min", 0), ("mean", 199.5)])
def test_a_group_combines_its_numbers_as_asked(combine, expected):
    explorer = gk.load(chain(400)).draw(color_by={f"n{n}": n for n in range(400)}, combine=combine)._explorer
    assert explorer.outline.total(explorer.view.metric, explorer.outline.root).least == expected
