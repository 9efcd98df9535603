"""What `simplify` promises of any model."""

import contextlib
import json
import random

import numpy as np
import onnx
import pytest

import graphkit as gk
from tests.infer.helpers import random_feeds
from tests.infer.random_models import SYMBOLS, RandomModel
from tests.infer.test_soundness import REFUSALS
from tests.origins import exported
from tests.repairs.random_graphs import random_model
from tests.repairs.simplify.helpers import model_of, ops, rules_of, simplified, unoptimized
from tests.repairs.simplify.rules_page import PAGE, page

IDLE = "g (float[n] x) => (float[n] y) { a = Dropout(x) b = Identity(a) c = Cos(x) y = Sin(b) }"


@pytest.mark.parametrize("seed", range(25))
def test_random_shape_computations_hold_at_other_sizes(seed):
    model, generator = RandomModel(seed), random.Random(seed)
    proto, read = model.proto(), {name for node in model.nodes for name in node.input}
    for name in (name for node in model.nodes for name in node.output if name not in read):
        dtype = onnx.helper.np_dtype_to_tensor_dtype(model.arrays[name].dtype)
        proto.graph.output.append(onnx.helper.make_tensor_value_info(name, dtype, [None] * model.arrays[name].ndim))
    feeds, session = [random_feeds(proto, model.sizes)], unoptimized(proto)
    for _ in range(6):
        given = random_feeds(proto, {name: generator.choice([1, 1, 2, 3, 4, 6, 10]) for name in SYMBOLS})
        with contextlib.suppress(*REFUSALS):  # Not every graph runs at every size.
            session.run(None, given)
            feeds.append(given)
    simplified(proto, feeds)


@pytest.mark.parametrize("seed", range(20))
def test_random_graphs_with_bodies_and_functions_hold(seed):
    simplified(random_model(seed, functions=bool(seed % 2)), tolerance=1e-3)


def test_exports_come_out_no_longer_than_from_other_tools(corpus):
    for case in sorted((corpus / "modern").iterdir()):
        feeds = dict(np.load(case / "inputs.npz"))
        simple = simplified(onnx.load(case / "model.onnx"), [feeds], 1e-3)
        assert len(ops(simple)) <= min(json.loads((case / "truth.json").read_text())["nodes_after"].values())


def test_changes_has_a_line_for_each_rule():
    assert [change.message for change in simplified(IDLE).changes] == [
        "drop_dead_code: 1 node",
        "drop_dropout: the Dropout that writes 'a'",
        "drop_identity: the Identity that writes 'b'",
        "4 nodes became 1",
    ]
    assert simplified(IDLE).apply("simplify").changes[-1].message == "found nothing to simplify"


def test_rules_can_be_skipped():
    assert ops(simplified(IDLE, skip=["drop_dropout", "drop_dead_code"])) == ["Dropout", "Cos", "Sin"]
    assert rules_of(simplified(IDLE, skip="drop_identity")) == {"drop_dead_code", "drop_dropout"}
    with pytest.raises(gk.GraphkitError, match=r"no rule called 'drop_dropot'.*drop_dropout"):
        simplified(IDLE, skip=["drop_dropot"])
    with pytest.raises(gk.GraphkitError, match="names of rules"):
        simplified(IDLE, skip=True)


def test_fix_does_not_simplify():
    assert "Dropout" in ops(gk.load(model_of(IDLE)).fix())


def test_new_nodes_keep_module_and_line_through_saving(tmp_path):
    text = """g (float[n,2] x) => (float[n,2] y) <float[2,2] w = {1,2,3,4}, float[2] b = {1,2}>
        { m = MatMul(x, w) a = Add(m, b) r = Relu(a) y = Identity(r) }"""
    proto = exported(text, {"m": "body.fc", "a": "body.fc", "r": "body.act", "y": ""})
    simplified(proto).save(tmp_path / "simple.onnx")
    sources = gk.load(tmp_path / "simple.onnx").sources()
    assert list(zip(sources["module"], sources["line"], strict=True)) == [("body.fc", 2), ("body.act", 3)]


def test_a_longer_name_does_not_make_the_file_grow():
    long = "a" * 100
    simplified(f"g (float[n] {long}) => (float[n] y) {{ x = Identity({long}) y = Sum({', '.join('x' * 9)}) }}")


@pytest.mark.parametrize(
    ("body", "fault"),
    [
        ("y = Sin(lost)", "nothing defines 'lost'"),
        ("a = Sin(y) y = Cos(a)", "depends on itself"),
        ("y = Sin(x) y = Cos(x)", "'y' is defined twice"),
    ],
)
def test_a_graph_of_uncertain_meaning_is_refused(body, fault):
    with pytest.raises(gk.GraphkitError, match=fault):
        gk.load(model_of(f"g (float[n] x) => (float[n] y) {{ {body} }}")).apply("simplify")


@pytest.mark.parametrize("node", ["Add(a, z)", "Add(a)", "Transpose<perm=1.5>(a)"])
def test_a_faulty_node_is_left_and_mentioned(node):
    text = f"g (float[2] x, float[3] z) => (int64[1] y) {{ a = Identity(x) b = {node} y = Shape(b) }}"
    simple = gk.load(model_of(text)).apply("simplify")
    assert ops(simple) == [node.partition("(")[0].partition("<")[0], "Shape"]
    assert simple.changes[-2].message.startswith("left 1 node alone")


def test_a_weight_of_the_wrong_type_is_left():
    text = "g (float[n,1] x) => (float[n,1] y) <float c = {3}, int32[1,1] w = {2}> { a = Mul(x, c) y = MatMul(a, w) }"
    assert ops(gk.load(model_of(text)).apply("simplify")) == ["Mul", "MatMul"]


def test_a_pytorch_graph_is_to_be_lowered_first():
    with pytest.raises(gk.GraphkitError, match=r"lower\(\)"):
        gk.example("jit").apply("simplify")


def test_the_page_lists_the_rules():
    assert PAGE.read_text(encoding="utf-8") == page(), "run: python -m tests.repairs.simplify.rules_page"


def test_changes_says_that_fixed_sizes_may_be_built_in():
    simple = gk.load(model_of(IDLE)).with_inputs({"n": 4}).apply("simplify")
    assert "the sizes of 'x' may be built in" in simple.changes[-2].message
