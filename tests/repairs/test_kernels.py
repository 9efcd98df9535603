"""What graphkit says of the installed onnxruntime is checked by handing it models."""

import pytest

import graphkit as gk
from graphkit.ir import dtypes
from graphkit.runtime import kernels
from tests.repairs.helpers import errors, parse, repaired, runtime_refuses

NEG = "g (float[2] x) => (float[2] y) { y = Neg (x) }"
UNARY = ["Relu", "Erf", "Abs", "Sqrt", "Softplus", "HardSwish", "Elu", "Softmax", "Sign", "ReduceSum", "ReduceMax"]
TYPES = ["float16", "bfloat16", "float64", "int8", "int32", "uint16", "bool"]


def test_the_newest_opset_and_ir_version_load_and_the_next_do_not():
    opset, ir_version = kernels.max_opset(), kernels.max_ir_version()
    assert not runtime_refuses(parse(NEG, opset, ir_version))
    assert runtime_refuses(parse(NEG, opset + 1, ir_version))
    assert runtime_refuses(parse(NEG, opset, ir_version + 1))
    assert kernels.max_opset("com.example") is None


def test_contrib_operators_are_known():
    text = """<ir_version: 8, opset_import: ["": 17, "com.microsoft": 1]>
        g (float[2] x) => (float[2] y) { y = com.microsoft.BiasGelu (x%s) }"""
    assert errors(parse(text % ", x")) == []
    assert [found.code for found in errors(parse(text % ""))] == ["operand-count"]


def fixed(model):
    return gk.load(model).fix().to_onnx()


@pytest.mark.parametrize("opset", [14, 18, 22])
@pytest.mark.parametrize("op", UNARY)
def test_an_error_is_reported_just_where_the_runtime_refuses_a_type(op, opset):
    for dtype in TYPES:
        model = parse(f"g (float[1] x) => (float[1] y) {{ h = {op} (x) y = Cast <to = 1> (h) }}", opset, 10)
        model.graph.input[0].type.tensor_type.elem_type = dtypes.to_onnx(dtype)
        found = errors(model)
        assert bool(found) == runtime_refuses(model), dtype
        # An older runtime has Erf only for float32, and narrowing an int32 to that is opt-in.
        if found and not any(one.fix == "compute_in_narrower_dtype" for one in errors(fixed(model))):
            assert not runtime_refuses(repaired(model)), dtype
