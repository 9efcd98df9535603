"""Type repairs keep every digit of an integer, and the types that the outputs are declared as."""

import numpy as np
import pytest

from tests.repairs.helpers import assert_gives, errors, parse, repaired

LARGE = np.array([2**60 + 1, -3])


@pytest.mark.parametrize(
    ("body", "want"),
    [("Relu(x)", np.maximum(LARGE, 0)), ("Sum(x, x, x)", 3 * LARGE), ("Sum(x)", LARGE), ("Floor(x)", LARGE)],
)
def test_large_integers_take_no_detour_through_floats(body, want):
    assert_gives(repaired(parse(f"g (int64[2] x) => (int64[2] y) {{ y = {body} }}")), {"x": LARGE}, want)


@pytest.mark.parametrize(("body", "added"), [("Relu(x)", "y_zero"), ("Sum(x, x, x)", "y_partial")])
def test_a_decomposition_names_its_values_as_released(body, added):
    proto = parse(f"g (int64[2] x) => (int64[2] y) {{ y = {body} }}")
    proto.graph.node[0].name = "named"
    assert [node.output[0] for node in repaired(proto).graph.node] == [added, "y"]


def test_a_tiny_double_is_not_zero():
    proto = repaired(parse("g (double[3] x) => (int64[1,K] y) { y = NonZero(x) }"))
    assert_gives(proto, {"x": np.array([0, 1e-60, 1])}, [[1, 2]])


def test_a_shape_with_a_float_part_is_one_fault():
    proto = parse("""g (float[N,4] x) => (float[N,2,2] y) <float[2] tail = {2, 2}> {
        head = Shape<end = 1>(x)  target = Concat<axis = 0>(head, tail)  y = Reshape(x, target) }""")
    assert [found.nodes for found in errors(proto)] == [("target",)]
    assert_gives(repaired(proto), {"x": np.ones((3, 4), np.float32)}, np.ones((3, 2, 2), np.float32))


def test_the_declared_output_type_decides_inside_nested_functions():
    proto = parse("""<ir_version: 8, opset_import: ["": 17, "own": 1]>
        g (double[2] x, float[2] w) => (float[2] y) { y = own.Outer(x, w) }
        <domain: "own", opset_import: ["": 17]> Inner (a, b) => (c) { c = Mul(a, b) }
        <domain: "own", opset_import: ["": 17, "own": 1]> Outer (a, b) => (c) { p = own.Inner(a, b)  c = Neg(p) }""")
    assert_gives(repaired(proto), {"x": np.array([1.0, 2.0]), "w": np.float32([3, 4])}, np.float32([-3, -8]))


def test_an_integer_constant_before_opset_9_is_an_error_in_a_function():
    proto = parse("""<ir_version: 8, opset_import: ["": 8, "own": 1]>
        g (float[2] x) => (float[1,2] y) { y = own.Row(x) }
        <domain: "own", opset_import: ["": 8]>
        Row (a) => (b) { s = Constant<value = int64[2] {1, 2}>()  b = Reshape(a, s) }""")
    assert [found.code for found in errors(proto)] == ["needs-newer-opset"]
    assert_gives(repaired(proto), {"x": np.float32([1, 2])}, np.float32([[1, 2]]))
