import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

import graphkit as gk
from graphkit.draw import METRICS, Metric, node_id
from graphkit.draw.metric import Amount
from graphkit.errors import GraphkitError
from tests.workbench.helpers import chain

CHECKOUT = Path(__file__).resolve().parents[2]

NEW_FILE = '''
"""How many consumers each node's outputs have."""

from graphkit.draw.metric import Metric
from graphkit.infer import Analysis
from graphkit.ir import Node


def _fan_out(analysis: Analysis) -> dict[Node, int]:
    writes = analysis.wiring.writes
    return {node: sum(len(value.consumers) for value in writes[node] if value) for node in writes}


FAN_OUT = Metric("fan_out", "Fan-out", _fan_out, format=lambda count: f"{count} uses", combine=max)
'''

USE_IT = """
import graphkit as gk
from tests.workbench.helpers import Browser, chain

assert ">to 1 uses<" in gk.load(chain(3)).draw(color_by="fan_out").svg
bench = gk.inspect(chain(3))
assert {"name": "fan_out", "label": "Fan-out"} in bench._picture["scene"]["colorings"]
Browser(bench).ask("act", action={"type": "color_by", "value": "fan_out"})
assert bench._picture["scene"]["legend"][0][0] == "to 1 uses"
"""


def test_one_new_file_adds_a_metric_everywhere(tmp_path):
    shutil.copytree(CHECKOUT / "graphkit", tmp_path / "graphkit")
    (tmp_path / "graphkit/draw/metrics/fan_out.py").write_text(NEW_FILE)
    onnx.save(chain(3), tmp_path / "chain.onnx")

    def python(*arguments):
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, [tmp_path, CHECKOUT]))}
        done = subprocess.run(
            [sys.executable, *arguments], cwd=tmp_path, env=environment, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    python("-c", USE_IT)


def by_name(values, **options):
    def measure(analysis):
        return {node: values[node.name] for node in analysis.wiring.nodes() if node.name in values}

    return Metric("measured", "Measured", measure, **options)


def painted(metric, length):
    drawing = gk.load(chain(length)).draw(color_by=metric)._explorer.drawing
    return drawing, [drawing.paint.styles[node_id(node)] for node in drawing.outline.analysis.wiring.nodes()]


@pytest.mark.parametrize("name", METRICS)
def test_a_metric_draws_as_its_name_does(name):
    model = gk.example("loop")
    assert model.draw(color_by=METRICS[name]).svg == model.draw(color_by=name).svg


def test_measured_numbers_may_be_fractions_missing_or_not_finite():
    times = {"n0": 0.5, "n1": np.float32(0.125), "n2": float("nan"), "n3": None}
    metric = by_name(times, format="{:.3g} ms".format)
    drawing, styles = painted(metric, 5)
    assert [style.figure for style in styles] == ["0.5 ms", "0.125 ms", "", "", ""]
    assert [color for _, color in drawing.paint.legend[:2]] == [style.color for style in styles[:2]]
    assert drawing.outline.total(metric, drawing.outline.root) == Amount(0.625, exact=False)


def test_a_group_combines_only_the_nodes_that_have_an_amount():
    metric = by_name({"n0": 7, "n2": 3}, combine=min)
    outline = painted(metric, 3)[0].outline
    assert outline.total(metric, outline.root) == Amount(3)


def test_categories_without_a_colour_are_other():
    drawing, styles = painted(by_name({"n0": "gpu", "n1": "npu"}, colors={"cpu": "#111111", "gpu": "#222222"}), 3)
    assert [label for label, _ in drawing.paint.legend] == ["gpu", "other"]
    assert styles[0].color == "#222222" != styles[1].color == styles[2].color


def test_a_metric_that_was_passed_stays_in_the_menu():
    explorer = gk.load(chain(2)).draw(color_by=by_name({"n0": 7}))._explorer
    opening = explorer.scene()
    assert opening["colorings"][-1] == {"name": "measured", "label": "Measured"}
    for name in ("dtype", "measured"):
        explorer.act({"type": "color_by", "value": name})
    assert explorer.scene() == opening


@pytest.mark.parametrize("wrong", ["rainbow", None, ["macs"]])
def test_an_unknown_metric_is_refused_with_the_choices(wrong):
    with pytest.raises(GraphkitError, match="choose one of family, parameters"):
        gk.load(chain(2)).draw(color_by=wrong)
