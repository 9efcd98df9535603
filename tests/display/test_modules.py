"""Modules and source lines in search, the inspector and the tables, and costs that only a run fixes."""

import pickle

import pytest

import graphkit as gk
from graphkit.display.explorer import Explorer
from graphkit.draw.scales import HEAT, PLAIN, UNKNOWN
from graphkit.draw.search import search
from graphkit.draw.units import unit_id
from graphkit.model import analysis_of
from graphkit.workbench.tables import node_costs, scope_costs
from tests.display.test_explorer import rows
from tests.origins import exported, layers
from tests.repairs.helpers import parse


@pytest.fixture(scope="module")
def explorer():
    return Explorer(analysis_of(layers()))


@pytest.mark.parametrize(
    ("query", "total", "first"),
    [
        ("softmax layers.3", 1, "s3"),
        ("layer 3 softmax", 1, "s3"),
        ("softmax layer.1", 1, "s1"),
        ("softmax model.body.layers[2].attn", 1, "s2"),
        ("softmax /body/layers.11/", 1, "s11"),
        ("block softmax", 12, "s0"),
        ("class:attn op:relu", 12, "r0"),
        ("module:layers.4 op:add", 1, "h5"),
        ("model.py:6", 1, "s1"),
        ("softmax 32", 0, None),
        ("softmax float3", 12, "s0"),
    ],
)
def test_search_knows_modules_classes_and_lines(explorer, query, total, first):
    found = search(explorer.outline, query)
    assert (found["total"], next((hit["title"] for hit in found["hits"]), None)) == (total, first)


def test_a_modules_group_is_its_first_hit(explorer):
    hit = search(explorer.outline, "layers.1")["hits"][0]
    assert (hit["title"], hit["detail"]) == ("body/layers.1", "Block")
    assert rows(explorer.details(hit["id"]), "Source") == [("module", "body.layers.1", "Block")]


def test_the_inspector_shows_the_origin_and_not_the_metadata(explorer):
    details = explorer.details(explorer.outline.find("s1"))
    assert rows(details, "Source") == [
        ("module", "body.layers.1.attn", "Attn"),
        ("source", "model.py:6", "y = self.step(x)"),
    ]
    stack = next(section for section in details["sections"] if section["title"] == "Call stack")
    assert stack["collapsed"]
    assert [row["text"].rpartition("/")[2] for row in stack["rows"]] == [
        "model.py:6 in forward",
        "linear.py:134 in forward",
    ]
    assert "pkg.torch" not in str(details)


def test_costs_and_times_add_up_by_module():
    model = layers(2)
    costs = model.costs(by="scope", sizes={"n": 2})
    expected = {"": 36, "body": 36} | {f"body/layers.{at}{part}": 18 for at in (0, 1) for part in ("", "/attn")}
    assert dict(zip(costs["scope"], costs["macs"], strict=True)) == expected
    assert set(model.profile(by="scope")["scope"]) == set(expected)


def test_a_size_is_labelled_after_its_module_and_keeps_its_plain_label():
    model = gk.load(exported("g (float[4] x) => (int64[1,?] y) { y = NonZero (x) }", {"y": "rpn"}))
    assert list(model.sizes()["label"]) == ["rpn_nonzero"]
    for label in ("rpn_nonzero", "nonzero"):
        assert model.values(sizes={label: 3})["shape"].iloc[-1] == (1, 3)


@pytest.fixture(scope="module")
def open_ended():
    """The decoder's work depends on the data, and that of "/odd" is partly unknown."""
    proto = parse("""g (float[1,4] x, bool[1] keep, float[4,2] small, float[4,64] large, float[] any)
        => (float[] e, float[] d, float[] u, float[] k) {
        e = MatMul (x, small)
        frames = Compress <axis = 0> (x, keep)
        d = MatMul (frames, large)
        u = MatMul (any, small)
        k = MatMul (x, small) }""")
    for node, name in zip(proto.graph.node, ["/enc/e", "/pick/frames", "/dec/d", "/odd/u", "/odd/k"], strict=True):
        node.name = name
    for port in (proto.graph.input[-1], *proto.graph.output):
        port.type.tensor_type.ClearField("shape")
    return gk.load(proto)


def test_a_cost_with_a_run_time_size_sorts_by_its_work(open_ended):
    table = pickle.loads(pickle.dumps(open_ended.costs(by="scope"))).sort_values("macs", ascending=False)
    assert list(table["scope"][:3]) == ["dec", "enc", "pick"]
    assert table.set_index("scope").loc["odd", "macs"] is None
    assert open_ended.costs().sort_values("macs", ascending=False)["name"].iloc[0] == "/dec/d"


def test_the_workbench_sorts_them_so_and_marks_a_partial_sum(open_ended):
    session = gk.inspect(open_ended)._session
    cells = [(row["cells"][0], row["cells"][-1]) for row in scope_costs(session).page(sort=4, descending=True)["rows"]]
    assert [name for name, _ in cells] == ["(whole model)", "dec", "enc", "odd", "pick"]
    assert dict(cells)["odd"] == "≥8 + ?"
    assert node_costs(session).page(sort=5, descending=True)["rows"][0]["cells"][0] == "/dec/d"


def test_a_long_sum_of_costs_starts_with_its_least_amount():
    model = """<ir_version: 8, opset_import: ["": 17]>
    g (float[phoneme_count, 2] a, float[frame_count, 2] b, float[2, 50] w) => (float[?, 2] y, float[?, 50] z) {
        square = Constant <value = float[2, 2] {1, 2, 3, 4}> ()
        y = MatMul(a, square)
        z = MatMul(b, w)
    }"""
    assert scope_costs(gk.inspect(model)._session).page()["rows"][0]["cells"][-1].startswith(f"≥{2 * 2 + 2 * 50}: ")


def test_neither_a_run_time_cost_nor_an_unknown_one_is_coloured_as_free(open_ended):
    explorer = Explorer(analysis_of(open_ended))
    explorer.act({"type": "color_by", "value": "macs"})
    styles = {node.name: explorer.drawing.paint.styles[unit_id(node)] for node in explorer.outline.nodes.values()}
    assert [styles[name].color for name in ("/dec/d", "/odd/u", "/pick/frames")] == [HEAT[0], UNKNOWN, PLAIN]
    assert styles["/dec/d"].figure == "≥256"
    whole = rows(explorer.details(explorer.outline.root.id), "Cost")[0]
    assert whole[1] == "at least 272" and "unknown for 1 node" in whole[2]


def test_a_cost_that_is_nothing_at_size_one_ranks_at_the_first_size_that_works():
    patches = "g (float[1,1,h,w] x, float[8,1,7,7] k) => (float[1,8,?,?] y) { y = Conv (x, k) }"
    assert gk.load(parse(patches)).costs()["macs"][0].least == 8 * 49
