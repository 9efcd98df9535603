import itertools
import random
import re

import numpy as np
import onnx
import pytest

import graphkit as gk
from graphkit.ir.modules import module_path
from graphkit.model import analysis_of
from graphkit.repairs.precision import checking
from graphkit.repairs.precision.cut import smallest_side
from graphkit.rewrite.progress import listening
from graphkit.runtime.base import Failure
from tests.repairs.helpers import parse, run
from tests.repairs.precision.helpers import Converted, X, sandwich

BLOCK = '["/block.0/inner/Tanh"] t = Tanh (a) ["/block.0/MatMul"] m = MatMul (t, w1) ["/block.1/Relu"] b = Relu (m)'
SOFTPLUS = (
    '["/soft/Mul"] s = Mul (a, k) ["/soft/Exp"] e = Exp (s) ["/soft/Add"] t = Add (e, one) ["/soft/Log"] b = Log (t)'
)


def test_the_cut_is_the_smallest_of_the_cheapest():
    rng = random.Random(0)
    for _ in range(200):
        nets = [rng.sample(range(9), rng.randint(1, 4)) for _ in range(rng.randint(3, 12))]
        tie = rng.sample(range(3, 9), 2)
        sides = [{0, 1, *more} for count in range(7) for more in itertools.combinations(range(3, 9), count)]
        allowed = [side for side in sides if len(side.intersection(tie)) != 1]
        best = min(allowed, key=lambda side: sum(0 < len(side.intersection(net)) < len(net) for net in nets))
        assert smallest_side(nets, [tie], [0, 1], [2]) == best


def test_a_cheap_node_between_two_regions_joins_them():
    middle = "s = Mul (a, k) u = Div (s, k) r = Relu (u) v = Mul (r, k) b = Div (v, k)"
    half = Converted(sandwich(middle, "float k = {1e5}"))
    assert (half.wide("r"), half.casts) == (["r"], 4)


def test_what_sets_a_dtype_is_retargeted_and_not_cast():
    middle = """size = Shape (a) zeros = ConstantOfShape (size) twos = ConstantOfShape <value = float[1] {2}> (size)
        c = Constant <value_floats = [0.5]> () same = Cast <to = 1> (a) m = Less (a, zeros) f = Cast <to = 1> (m)
        like = CastLike (m, a) b = Sum (same, zeros, twos, c, f, like)"""
    half = Converted(sandwich(middle))
    assert half.wide(*half.dtypes) == ["x", "y"]
    assert half.error() < 0.01


def test_no_cast_reads_a_cast():
    middle = """m = Less (a, one) f = Cast <to = 1> (m) p = MatMul (f, w1) big = Mul (f, k) same = Cast <to = 1> (p)
        s = Add (big, same) b = Div (s, k)"""
    half = Converted(sandwich(middle, "float k = {1e5}"))
    casts = [node for node in half.proto.graph.node if node.op_type == "Cast"]
    assert {node.input[0] for node in casts}.isdisjoint(node.output[0] for node in casts)
    assert half.error() < 0.01


def test_a_shared_weight_is_stored_once():
    half = Converted(sandwich(BLOCK), keep="/block.0/MatMul")
    assert sorted(tensor.name for tensor in analysis_of(half.model).document.tensors() if tensor.size > 1) == [
        "w1",
        "w2",
    ]
    assert half.wide("m", "w1", "w2") == ["m", "w1"]


@pytest.mark.parametrize(
    ("keep", "kept"),
    [("Tanh", ["t"]), ("t", ["t"]), ("/block.0", ["t", "m"]), (["block.0.inner", "Relu"], ["t", "b"]), ("Conv", [])],
)
def test_keep_takes_operators_nodes_and_scopes(keep, kept):
    assert Converted(sandwich(BLOCK), keep=keep).wide("t", "m", "b") == kept


def test_keep_takes_a_weight_for_its_consumers():
    assert Converted(sandwich(BLOCK), keep="w2").wide("w1", "w2") == ["w2"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"keep": "block.00"}, "did you mean 'block.0'"),
        ({"keep": [3]}, "keep= takes names"),
        ({"tolerance": 0}, "tolerance= takes"),
        ({"float16_ports": "no"}, "True or False"),
        ({"inputs": {"z": X}}, "there is no input 'z'"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(gk.GraphkitError, match=message):
        gk.load(sandwich(BLOCK)).apply("to_float16", **options)


def test_ports_change_only_on_request():
    proto = sandwich(BLOCK)
    plain, half = Converted(proto).proto, Converted(proto, float16_ports=True)
    assert (plain.graph.input, plain.graph.output) == (proto.graph.input, proto.graph.output)
    assert (half.wide("x", "y"), half.casts) == ([], 0)
    np.testing.assert_allclose(run(half.proto, {"x": X.astype(np.float16)})[0], run(proto, {"x": X})[0], atol=0.01)


def test_a_port_that_float16_cannot_hold_stays():
    proto = parse(
        "g (float[6,16] x) => (float[6,16] y, float[6,16] r) <float k = {1e5}> { r = Relu (x) y = Mul (r, k) }"
    )
    half = Converted(proto, float16_ports=True)
    assert half.wide("x", "y", "r") == ["y"]
    assert "the port 'y' stays float32" in half.said


def test_an_output_that_is_also_read_keeps_its_name_and_dtype():
    proto = sandwich(BLOCK)
    proto.graph.output.extend([onnx.helper.make_tensor_value_info(name, 1, ["n", 16]) for name in "mx"])
    half = Converted(onnx.shape_inference.infer_shapes(proto))
    assert half.proto.graph.output == proto.graph.output
    assert half.error() < 0.01


def test_names_metadata_and_modules_survive():
    proto = sandwich(SOFTPLUS, "float k = {9}")
    for element in (proto, proto.graph.node[0], proto.graph.initializer[-1]):
        element.metadata_props.add(key="origin", value="test")
    half = Converted(proto)
    nodes = {node.name: node for node in half.proto.graph.node}
    assert {node.name for node in proto.graph.node} < nodes.keys()
    assert all(one.metadata_props for one in (half.proto, nodes["/first/MatMul"], half.proto.graph.initializer[-1]))
    assert {module_path(node) for node in analysis_of(half.model).wiring.nodes()} == {"first", "soft", "second"}
    assert "nodes of 'soft' (Exp, Add and Log) in float32: 'e' reaches" in half.said
    assert gk.verify(proto, half.model, inputs={"x": X}).status == "same"


def test_weights_that_are_inputs_too():
    proto = sandwich(BLOCK, opset=8)
    proto.graph.input.extend(
        onnx.helper.make_tensor_value_info(one.name, one.data_type, one.dims) for one in proto.graph.initializer
    )
    assert "remove_initializers_from_inputs" in Converted(proto).said
    proto.ir_version = 3
    assert Converted(proto).wide("w1", "w2") == []


def test_the_result_can_replace_its_source_file(tmp_path):
    proto, path = sandwich("b = Relu (a)", width=4096), tmp_path / "model.onnx"
    onnx.save(proto, path)
    size, half = path.stat().st_size, gk.load(path).apply("to_float16")
    half.save(path)
    assert path.stat().st_size < 0.51 * size
    np.testing.assert_allclose(run(half.to_onnx(), {"x": X})[0], run(proto, {"x": X})[0], atol=0.01)
    assert "checked on seeded inputs" in half.changes[-1].message


def test_converting_twice_adds_nothing():
    once = Converted(sandwich(SOFTPLUS, "float k = {9}"))
    twice = Converted(once.proto)
    assert twice.proto == once.proto
    assert "converted nothing" in twice.said


def test_a_model_that_cannot_hold_is_left_as_it_is():
    proto = sandwich(BLOCK)
    half = Converted(proto, tolerance=1e-7)
    assert half.proto == proto
    assert "converted nothing" in half.said


def test_the_tolerance_that_is_offered_gives_a_smaller_model():
    said = Converted(sandwich(BLOCK), tolerance=1e-7).said
    half = Converted(sandwich(BLOCK), tolerance=float(re.search(r"tolerance=([\d.]+) would accept", said)[1]))
    assert half.wide("w1", "w2") == []


def test_no_tolerance_is_offered_for_an_output_that_is_noise():
    assert "tolerance" not in Converted(sandwich("s = Add (a, k) b = Sub (s, k)", "float k = {3000}")).said


def test_outputs_that_show_nothing_are_no_check():
    half = Converted(sandwich(BLOCK), inputs={"x": 0 * X})
    assert "not checked" in half.said.splitlines()[-1]


def test_a_check_that_the_machine_prevents_is_not_claimed(monkeypatch):
    runs, real = itertools.count(), checking.Checker._run
    monkeypatch.setattr(
        checking.Checker, "_run", lambda *given: Failure("limit", "memory ran out") if next(runs) else real(*given)
    )
    assert Converted(sandwich(BLOCK)).said.splitlines()[-1].startswith("not checked")


@pytest.mark.parametrize(
    ("opset", "middle", "constants"),
    [
        (7, "c = Clip <max = 2.0> (a) u = Unsqueeze <axes = [0]> (c) m = Softmax (u) b = Squeeze <axes = [0]> (m)", ""),
        (9, "m = Less (a, one) w = Where (m, a, one) b = Upsample (w, scales)", "float[2] scales = {1, 1}"),
        (11, "r = Range (zero, n, one) b = Mul (a, r)", "float zero = {0}, float n = {16}"),
    ],
)
def test_old_opsets(opset, middle, constants):
    proto = sandwich(middle, constants, opset=opset)
    half = Converted(proto)
    assert half.proto.opset_import == proto.opset_import
    assert half.wide("w1", "w2") == []
    np.testing.assert_allclose(run(half.proto, {"x": X})[0], run(proto, {"x": X})[0], rtol=0.01, atol=0.03)


def test_a_weight_behind_an_identity_does_not_tie_its_readers():
    proto = sandwich("w = Identity (w1) m = MatMul (a, w) b = MatMul (m, w)")
    assert Converted(proto, keep="/first/MatMul").wide("a", "m", "b") == ["a"]


def test_a_model_that_does_not_run_is_refused_with_advice():
    with pytest.raises(gk.GraphkitError, match=r"has to run the model.*fix\(\) may mend it"):
        gk.example("classifier").apply("to_float16")


def test_a_fault_of_the_optimiser_widens_the_region(monkeypatch):
    def fault(checker, converted):
        halved = {value.name for value in converted.wiring.values() if converted.fact(value).dtype == "float16"}
        return "it is fused wrongly" * ("t" in halved)

    monkeypatch.setattr(checking.Checker, "plain_fault", fault)
    half = Converted(sandwich(BLOCK))
    assert half.wide("t", "m") == ["t"]
    assert "it is fused wrongly" in half.said


def test_a_search_reports_its_progress():
    steps = []
    with listening(lambda done, total: steps.append(done / total)):
        Converted(sandwich("s = Add (a, k) b = Sub (s, k)", "float k = {3000}"))
    assert 0 == steps[0] < steps[-1] <= 1
