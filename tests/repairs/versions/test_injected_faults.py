"""Each version and shape fault, put into random valid models, is found and repaired, and `fix()` then has no work."""

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from tests.repairs.helpers import assert_gives, codes, repaired, run
from tests.repairs.injections import insert_before, nodes_of, some
from tests.repairs.random_graphs import WIDTH, bodies, random_inputs, random_model

FAULTS = {}


def finds(code):
    def register(fault):
        FAULTS[fault] = code
        return fault

    return register


def detour(model, random, text):
    """Sends the first operand of some nodes through `text`, which must give back as `out` what it gets as `in`."""
    for body, node in some(random, nodes_of(model, "Add", "Sub", "Mul", "MatMul", "Tanh")):
        stem = f"detour{random.integers(2**40)}_"
        steps = onnx.parser.parse_graph(f"g () => () {{ {text} }}").node
        for step in steps:
            step.input[:] = [node.input[0] if name == "in" else name and stem + name for name in step.input]
            step.output[:] = [stem + name for name in step.output]
        insert_before(body, node, *steps)
        node.input[0] = stem + "out"


def constant(name, dtype, *values):
    return f"{name} = Constant<value={dtype}[{len(values)}] {{{','.join(map(str, values))}}}>() "


@finds("attribute-vs-input")
def attribute_for_input(model, random):
    detour(model, random, "u = Unsqueeze<axes=[1]>(in) out = ReduceSum<axes=[1], keepdims=0>(u)")


@finds("form-of-other-opset")
def spatial(model, random):
    parameters = constant("one", "float", *[1] * WIDTH) + constant("zero", "float", *[0] * WIDTH)
    detour(model, random, parameters + "out = BatchNormalization<spatial=0, epsilon=0.0>(in, one, zero, zero, one)")


@finds("superseded-operator")
def upsample(model, random):
    numbers = constant("s", "float", 1, 2) + constant("i", "int64", *range(0, 2 * WIDTH, 2))
    detour(model, random, numbers + "big = Upsample(in, s) out = Gather<axis=1>(big, i)")


@finds("operator-needs-newer-opset")
def newer_operator(model, random):
    detour(model, random, "n = Neg(in) a = Gelu(in) b = Gelu(n) out = Sub(a, b)")


@finds("retired-operator")
def retired(model, random):
    detour(model, random, "a = Scale<scale=2.0>(in) out = Affine<alpha=0.5>(a)")


@finds("constant-fill")
def constant_fill(model, random):
    detour(model, random, "s = Shape(in) f = ConstantFill<input_as_shape=1, value=1.0>(s) out = Mul(in, f)")


@finds("constant-like")
def constant_like(model, random):
    detour(model, random, "f = ConstantLike(in) out = Add(in, f)")


@finds("constant-of-shape-value")
def scalar_value(model, random):
    detour(model, random, "s = Shape(in) f = ConstantOfShape<value=float {1}>(s) out = Mul(in, f)")


@finds("expand-minus-one")
def minus_one(model, random):
    detour(model, random, constant("s", "int64", -1, WIDTH) + "out = Expand(in, s)")


@finds("baked-batch-size")
def baked_batch(model, random):
    place, first = next(pair for pair in enumerate(model.graph.node) if pair[1].name == "Add_0")
    model.graph.initializer.append(numpy_helper.from_array(np.array([1, WIDTH]), "baked"))
    model.graph.node.insert(place + 1, helper.make_node("Reshape", ["whole", "baked"], first.output[:1], "baking"))
    first.output[0] = "whole"


@finds("stale-shape")
def stale(model, random):
    for body, node in some(random, nodes_of(model, "Add", "Sub", "Mul", "MatMul", "Tanh")):
        body.value_info.append(helper.make_tensor_value_info(node.output[0], onnx.TensorProto.FLOAT, [None, WIDTH + 1]))


@finds("negative-dim")
def negative(model, random):
    for body in bodies(model):
        for port in getattr(body, "output", ()) if isinstance(body, onnx.GraphProto) else ():
            for dim in port.type.tensor_type.shape.dim[:1]:
                dim.dim_value = -1


@finds("ir-version")
def new_ir(model, random):
    model.ir_version = 99


@finds("opset-too-new")
def new_opset(model, random):
    for owner in (model, *model.functions):
        owner.opset_import[0].version = 99


@finds("missing-opset-import")
def no_import(model, random):
    del model.opset_import[:]


def check(seed, faults):
    model, random = random_model(seed, opset=(13, 17)[seed % 2], functions=seed % 3 == 0), np.random.default_rng(seed)
    feeds = random_inputs(model, seed)
    expected = run(model, feeds)
    for fault in faults:
        fault(model, random)
    assert_gives(fixed := repaired(model), feeds, *expected, rtol=1e-3)
    assert codes(fixed) == []
    return set(codes(model))


@pytest.mark.parametrize("fault", FAULTS, ids=lambda fault: fault.__name__)
def test_a_fault_is_found_alone_and_repaired(fault):
    for seed in range(3):
        assert check(seed, [fault]) == {FAULTS[fault]}, seed


@pytest.mark.parametrize("seed", range(8))
def test_several_faults_at_once_are_repaired(seed):
    random = np.random.default_rng(seed)
    assert check(seed, [fault for fault in FAULTS if random.random() < 0.35])


@pytest.mark.parametrize("seed", range(6))
def test_a_model_that_imports_opset_six(seed):
    model = random_model(seed, opset=9)
    feeds = random_inputs(model, seed)
    expected = run(model, feeds)
    model.opset_import[0].version = 6
    for _, node in nodes_of(model, "Add", "Mul", "Greater"):
        node.attribute.append(helper.make_attribute("broadcast", 1))
    assert "opset-too-old" in codes(model)
    assert_gives(repaired(model), feeds, *expected, rtol=1e-3)
