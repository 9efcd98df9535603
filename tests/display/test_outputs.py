"""What cells and files get."""

import base64
import re
import subprocess
import sys
from html.parser import HTMLParser

import pytest

import graphkit as gk
from graphkit.diff import compare
from graphkit.display import Diagram, FindingList
from graphkit.display.report import report_html
from graphkit.ir import Node
from graphkit.rewrite.finding import finding
from tests.draw.helpers import HOSTILE_NAMES, LOOP, layered, of_nodes, parsed, texts, with_class

SCALED = """<ir_version: 8, opset_import: ["" : 17]> g (float[4] x) => (float[4] y) <float k = {%s}> {
    a = Neg(x) b = Mul(a, k) y = Tanh(b) }"""


def pictures(html):
    return [base64.b64decode(data).decode() for data in re.findall(r'src="data:image/svg\+xml;base64,([^"]+)"', html)]


class Tags(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.cells = [], []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.cells.append(data)


def test_a_diagram_has_a_picture_and_a_stable_text():
    bundle = Diagram(parsed(LOOP))._repr_mimebundle_()
    assert bundle["text/plain"] == "Diagram(5 nodes)"
    assert pictures(bundle["text/html"]) == [bundle["image/svg+xml"]]


def test_options_name_scopes_and_nodes():
    assert "op27" in texts(Diagram(layered(), unfold="net/layer.2/first").svg)
    assert "op27" in texts(Diagram(layered(), unfold=["/net/layer.2/first/op27"]).svg)
    assert len(with_class(Diagram(layered(), unfold="all").svg, "gk-node")) == 72
    assert len(with_class(Diagram(layered(), focus="v30").svg, "gk-node")) == 5
    with pytest.raises(gk.GraphkitError, match=r"similar: '/net/layer.2/first/op27'"):
        Diagram(layered(), focus="op27")


def test_saving(tmp_path):
    diagram = Diagram(parsed(LOOP))
    for name, start in {"a.SVG": "<svg", "a.dot": "digraph", "a.html": "<!doctype html>"}.items():
        diagram.save(tmp_path / name)
        assert (tmp_path / name).read_text(encoding="utf-8").startswith(start)
    for name in ("a.png", "missing/a.svg"):
        with pytest.raises(gk.GraphkitError):
            diagram.save(tmp_path / name)


def test_findings_are_a_sequence_a_table_and_a_text():
    node = Node.of("Add", [], ["y"])
    listed = FindingList([finding("bad", "a <b> c", node).fixed_by("mend"), finding("fyi", "so", severity="note")])
    assert repr(listed) == "1 error, 1 note\nerror [bad] a <b> c (fix: mend)\nnote [fyi] so"
    assert listed.table()["fix"].tolist() == ["mend", None]
    assert "a <b> c" in Tags(listed._repr_html_()).cells
    assert listed[2:] == []


def test_listing_findings_loads_no_heavy_library():
    code = "import sys, graphkit.display; print({'pandas', 'anywidget', 'graphviz', 'IPython'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "set()\n"


def test_a_comparison_shows_both_pictures_over_the_changes():
    broken = gk.example("loop")
    bundle = gk.compare(broken, broken.fix())._repr_mimebundle_()
    before, after = pictures(bundle["text/html"])
    assert with_class(before, "gk-error")
    assert with_class(after, "gk-changed")
    assert not with_class(after, "gk-error")
    assert re.search(r"cond +changed +int64 +bool", bundle["text/plain"])


def test_a_verification_marks_the_first_divergence():
    result = gk.verify(gk.load(SCALED % 1), gk.load(SCALED % 2))
    assert result.status == "different"
    assert repr(result).endswith("first divergence: b")
    *_, picture = pictures(result._repr_mimebundle_()["text/html"])
    (marked,) = with_class(picture, "gk-divergent")
    assert "Mul" in marked.itertext()


def test_a_report_is_self_contained_and_keeps_names_as_text():
    nodes = [Node.of("Relu", ["x"], [name], name) for name in HOSTILE_NAMES]
    analysis = of_nodes(nodes)
    html = report_html(
        analysis, [finding("bad", node.name, node) for node in nodes], compare(of_nodes(nodes[:1]), analysis)
    )
    page = Tags(html.encode().decode())
    assert {*HOSTILE_NAMES[:3]} <= {*page.cells}
    assert [tag for tag, _ in page.tags].count("script") == 3
    assert all(found["src"].startswith("data:") for _, found in page.tags if "src" in found)
    assert not any("href" in found or "onerror" in found for _, found in page.tags)
