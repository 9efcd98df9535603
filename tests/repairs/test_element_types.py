"""Each case is a model that onnxruntime refuses, the one code that it gets, and what NumPy says it means."""

import math

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper

from graphkit.repairs import apply_pass, fix
from tests.repairs.helpers import analysis_of, applied, assert_gives, codes, findings, parse, repaired, runtime_refuses

F = np.array([-1.5, 0.0, 2.25], np.float32)
H, D = F.astype(np.float16), F.astype(np.float64)
B = np.array([True, False, True])
BIG = np.array([2**40 + 1, 0, -3])
SMALL = np.array([7, 0, -3], np.int32)


def case(code, text, feeds, *expected, opset=17):
    return pytest.param(code, f'<ir_version: 8, opset_import: ["": {opset}]> g {text}', feeds, expected, id=text[:90])


CASES = [
    case(
        "condition-not-bool",
        "(uint8[3] m, float[3] x) => (float[3] y) { n = Neg (x) y = Where (m, x, n) }",
        {"m": B.astype(np.uint8), "x": F},
        np.where(B, F, -F),
    ),
    case(
        "condition-not-bool",
        "(float[3] x, bool[3] b) => (bool[3] y) { y = And (x, b) }",
        {"x": F, "b": B},
        (F != 0) & B,
    ),
    case(
        "condition-not-bool",
        "(uint8[3] m) => (uint8[3] y) { y = Not (m) }",
        {"m": B.astype(np.uint8)},
        (~B).astype(np.uint8),
    ),
    case(
        "condition-not-bool",
        "(float[3] x) => (float[N] y) <int64[3] m = {2,0,1}> { y = Compress (x, m) }",
        {"x": F},
        F[B],
    ),
    case(
        "bool-in-arithmetic",
        "(bool[3] b) => (float[3] y) <float one = {1}> { y = Sub (one, b) }",
        {"b": B},
        1 - B.astype(np.float32),
    ),
    case("bool-in-arithmetic", "(bool[3] b) => (int64 y) { y = ReduceSum <keepdims = 0> (b) }", {"b": B}, B.sum()),
    case(
        "bool-in-arithmetic",
        "(bool[3] b) => (float y) { y = ReduceMean <keepdims = 0> (b) }",
        {"b": B},
        np.float32(2 / 3),
    ),
    case("bool-in-arithmetic", "(bool[3] a, bool[3] b) => (bool[3] y) { y = Add (a, b) }", {"a": B, "b": B}, B + B),
    case(
        "bool-in-arithmetic", "(bool[3] b, int64[3] n) => (int64[3] y) { y = Mul (b, n) }", {"b": B, "n": BIG}, B * BIG
    ),
    case(
        "bool-in-arithmetic",
        "(bool[3] b, float[3] x) => (float[6] y) { y = Concat <axis = 0> (b, x) }",
        {"b": B, "x": F},
        np.concatenate([B, F]),
    ),
    case(
        "mixed-dtypes",
        "(float[3] x) => (float[3] y) <double h = {0.5}> { a = Mul (h, x) b = Add (a, h) y = Sub (b, h) }",
        {"x": F},
        F / 2,
    ),
    case("mixed-dtypes", "(float[3] x, double[3] d) => (double[3] y) { y = Add (x, d) }", {"x": F, "d": D}, 2 * D),
    case(
        "mixed-dtypes",
        "(float[3] x, double[3] d) => (float[3] y) { s = Add (d, x) y = Abs (s) }",
        {"x": F, "d": D},
        abs(2 * F),
    ),
    case(
        "mixed-dtypes",
        "(int32[3] a, int64[3] b) => (int64[3] y) { y = Add (a, b) }",
        {"a": SMALL, "b": BIG},
        SMALL + BIG,
    ),
    case(
        "mixed-dtypes", "(int32[3] a) => (int32[3] y) <int64 two = {2}> { y = Mul (a, two) }", {"a": SMALL}, SMALL * 2
    ),
    case(
        "mixed-dtypes",
        "(int32[3] a) => (float[3] y) <float h = {0.5}> { y = Mul (a, h) }",
        {"a": SMALL},
        np.float32(SMALL / 2),
    ),
    case(
        "mixed-dtypes",
        "(int64[3] a) => (bool[3] y) <float k = {1099511627776}> { y = Equal (a, k) }",
        {"a": BIG},
        BIG == 2**40,
    ),
    case(
        "mixed-dtypes",
        "(int64[3] a, float[3] x) => (bool[3] y) { y = Greater (a, x) }",
        {"a": BIG, "x": np.full(3, 2**40, np.float32)},
        BIG > 2**40,
    ),
    case(
        "mixed-dtypes",
        "(uint8[3] a, int8[3] b) => (int16[3] y) { y = Add (a, b) }",
        {"a": np.full(3, 250, np.uint8), "b": SMALL.astype(np.int8)},
        (250 + SMALL).astype(np.int16),
    ),
    case(
        "mixed-dtypes",
        "(float16[3] x) => (float16[3] y) <float k = {-1e9}, float[3] m = {0,0,1e-9}> "
        "{ p = Mul (m, k) y = Add (x, p) }",
        {"x": H},
        H - np.float16([0, 0, 1]),
    ),
    case(
        "mixed-dtypes",
        "(float16[3] x) => (float16[3] y) <float far = {100000}> { y = Div (x, far) }",
        {"x": H * np.float16(1000)},
        (F / 100).astype(np.float16),
    ),
    case(
        "mixed-dtypes",
        "(bool[3] b, float[3] x) => (float[3] y) <int64 zero = {0}> { y = Where (b, zero, x) }",
        {"b": B, "x": F},
        np.where(B, 0, F),
    ),
    case(
        "mixed-dtypes",
        "(bool b, float[3] x) => (float[3] y) { y = If (b) <then_branch = t () => (float[3] p) { p = Neg (x) }, "
        "else_branch = e () => (double[3] q) { q = Cast <to = 11> (x) }> }",
        {"b": np.array(False), "x": F},
        F,
    ),
    case(
        "index-dtype",
        "(float[3] x, int32[2] s) => (float[A,B] y) { y = Expand (x, s) }",
        {"x": F, "s": np.int32([2, 3])},
        np.stack([F, F]),
    ),
    case(
        "index-dtype",
        "(float[3] x) => (float[2] y, int64[2] i) <int32[1] k = {2}> { y, i = TopK (x, k) }",
        {"x": F},
        F[[2, 1]],
        np.array([2, 1]),
    ),
    case(
        "index-dtype",
        "(float[3] x) => (float[2] y) <int32[1] a = {1}, int64[1] b = {9223372036854775807}> { y = Slice (x, a, b) }",
        {"x": F},
        F[1:],
    ),
    case(
        "index-dtype", "(float[3] x) => (float[2] y) <float[2] i = {2, 0}> { y = Gather (x, i) }", {"x": F}, F[[2, 0]]
    ),
    case(
        "index-dtype",
        "(float[3] x) => (float[6] y, int32[1] z) <int32[1] r = {2}> { y = Tile (x, r) z = Neg (r) }",
        {"x": F},
        np.tile(F, 2),
        np.int32([-2]),
    ),
    case(
        "type-not-allowed",
        "(int32[3] a) => (float[3] y) { y = Sqrt (a) }",
        {"a": abs(SMALL)},
        np.sqrt(abs(SMALL)).astype(np.float32),
    ),
    case("type-not-allowed", "(int64[3] a) => (int64[3] y) { y = Floor (a) }", {"a": BIG}, BIG),
    case(
        "type-not-allowed",
        '(float[3] x) => (float[6] y) <int64[1] s = {2}> { y = Resize (x, "", s) }',
        {"x": F},
        F.repeat(2),
    ),
    case(
        "needs-newer-opset",
        "(int32[3] a) => (int32[3] y) { y = Relu (a) }",
        {"a": SMALL},
        np.maximum(SMALL, 0),
        opset=13,
    ),
    case(
        "needs-newer-opset",
        "(int64[3] a, float[1,1,3] x) => (int64[3] y, float[1,1,3] p) <int64 low = {0}> "
        "{ y = Max (a, low) p = Softmax <axis = 1> (x) }",
        {"a": BIG, "x": F[None, None]},
        np.maximum(BIG, 0),
        (np.exp(F) / np.exp(F).sum())[None, None],
        opset=11,
    ),
    case("no-kernel", "(double[3] x) => (double[3] y) { y = Atan (x) }", {"x": D}, np.arctan(D)),
    case(
        "no-kernel",
        "(double[3] x) => (double[3] y) { y = Mish (x) }",
        {"x": D},
        D * np.tanh(np.log1p(np.exp(D))),
        opset=22,
    ),
    case(
        "no-kernel",
        "(bool[3] c, bool[3] a) => (bool[3] y) { n = Not (a) y = Where (c, a, n) }",
        {"c": B, "a": B},
        np.ones(3, bool),
    ),
    case(
        "no-kernel",
        "(bool[3] c, int16[3] a) => (int16[3] y) { y = Where (c, a, a) }",
        {"c": B, "a": np.int16(SMALL)},
        np.int16(SMALL),
    ),
    case(
        "no-kernel",
        "(float[1,1,3] x) => (float[1,1,1] y) { y = GlobalLpPool (x) }",
        {"x": F[None, None]},
        np.float32([[[math.hypot(*F)]]]),
        opset=22,
    ),
    case(
        "no-kernel",
        "(float[1] i) => (int32[1,2] y) <float d = {2}, int32[2] v = {0, 7}> { y = OneHot (i, d, v) }",
        {"i": np.float32([1])},
        np.int32([[0, 7]]),
    ),
    case(
        "half-conversion",
        "(float16[3] x) => (float16[3] y) <float16[3] c> { s = Shape (x) c = ConstantOfShape (s) y = Add (c, x) }",
        {"x": H},
        H,
    ),
    case(
        "half-conversion",
        "(float16[3] x) => (float16[3] y) <float16 c> { c = Constant <value_float = 2.0> () y = Mul (x, c) }",
        {"x": H},
        2 * H,
    ),
    case("half-conversion", "(float16[3] x) => (float16[3] y) { w = Cast <to = 1> (x) y = Neg (w) }", {"x": H}, -H),
    case(
        "wrong-declared-dtype",
        "(float16[3] x) => (float16[6] y) <float16[1] s, int64[1] two = {2}> "
        '{ s = Cast <to = 1> (two) y = Resize (x, "", s) }',
        {"x": H},
        H.repeat(2),
    ),
    case("wrong-declared-dtype", "(float[3] x) => (float[3] y) { y = IsNaN (x) }", {"x": F}, np.isnan(F)),
    case(
        "wrong-declared-dtype", "(int64[3] a) => (int32[3] y) <float[3] n> { n = Neg (a) y = Neg (n) }", {"a": BIG}, BIG
    ),
    case(
        "wrong-declared-dtype",
        "(float[3] x, double w) => (float[3] y) <float w = {2}> { y = Mul (x, w) }",
        {"x": F},
        2 * F,
    ),
]


@pytest.mark.parametrize(("code", "text", "feeds", "expected"), CASES)
def test_a_type_fault_is_found_and_repaired(code, text, feeds, expected):
    model = parse(text)
    assert runtime_refuses(model)
    assert {found.code for found in findings(model) if found.severity == "error"} == {code}
    assert_gives(repaired(model), feeds, *expected, rtol=1e-3)


@pytest.mark.parametrize(
    "text",
    [
        "g (float16[3] x) => (float16[3] y) { y = Erf (x) }",
        "g (float[3] x) => (float[3] y) { y = HardSwish (x) }",
        "g (float[3] x, int64[3] n) => (float[3] y) { y = Pow (x, n) }",
        "g (float[3] x, int32[1] i) => (float[1] y) { y = Gather (x, i) }",
        "g (float[3] x, double[1] d) => (double[3] y) { y = CastLike (x, d) }",
    ],
)
def test_what_the_runtime_casts_or_expands_is_no_fault(text):
    assert not runtime_refuses(parse(text))
    assert codes(parse(text)) == []


@pytest.mark.parametrize(
    "text",
    [
        "g (float[3] x) => (float[1] y) <float[1] i = {0.5}> { y = Gather (x, i) }",
        "g (float[3] x, bool[3] b) => (float[3] y) { y = Gather (x, b) }",
        "g (float[3] x, string[3] s) => (float[3] y) { y = Add (x, s) }",
        "g (uint64[3] a, int64[3] b) => (int64[3] y) { y = Add (a, b) }",
    ],
)
def test_no_cast_is_offered_that_would_change_the_meaning(text):
    assert [(found.severity, found.fix) for found in findings(parse(text))] == [("error", None)]


def test_an_integer_result_is_widened_rather_than_truncated_to_its_declaration():
    model = parse("g (int32[3] a, int64[3] b) => (int32[3] y) { y = Add (a, b) }")
    assert_gives(repaired(model), {"a": SMALL, "b": BIG}, SMALL + BIG)


def test_computing_integers_in_a_narrower_type_is_opt_in():
    model = parse('g (int64[3] a) => (int64[6] y) <float[1] s = {2}> { y = Resize (a, "", s) }')
    analysis = analysis_of(model)
    assert fix(analysis).analysis is analysis
    assert_gives(applied(model, "compute_in_narrower_dtype"), {"a": np.int64(SMALL)}, np.int64(SMALL).repeat(2))


def test_a_missing_kernel_leaves_the_weights_at_full_precision():
    model = parse("g (double[1,1,3] x) => (double[1,1,3] y) <double[1,1,1] w = {0.1}> { y = Conv (x, w) }")
    assert numpy_helper.to_array(repaired(model).graph.initializer[0]).item() == 0.1


def test_a_function_called_with_two_types_is_mended_for_each():
    model = parse("""<ir_version: 8, opset_import: ["": 17, "local": 1]>
        g (float[3] x, double[3] d) => (float[3] y, double[3] z) { y = local.Outer (x) z = local.Outer (d) }
        <domain: "local", opset_import: ["": 17, "local": 1]> Outer (a) => (b) { b = local.Half (a) }
        <domain: "local", opset_import: ["": 17]> Half (a) => (b) {
            h = Constant <value = double {0.5}> ()
            b = Mul (a, h)
        }
    """)
    assert codes(model) == ["function-dtypes"]
    assert_gives(repaired(model), {"x": F, "d": D}, F / 2, D / 2)


def test_a_chain_of_faults_is_repaired_in_one_round():
    names = [f"v{index}" for index in range(101)]
    nodes = [helper.make_node("Mul", [f"gain{index}", names[index]], [names[index + 1]]) for index in range(100)]
    gains = [numpy_helper.from_array(np.ones(3), f"gain{index}") for index in range(100)]
    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, [3]) for name in (names[0], names[-1]))
    graph = helper.make_graph(nodes, "chain", [x], [y], gains)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    assert codes(model) == ["mixed-dtypes"] * 100
    assert len(apply_pass(analysis_of(model), "unify_dtypes").changes) == 100
    assert_gives(repaired(model), {"v0": F}, F)


def test_a_sparse_constant_keeps_its_numbers_in_a_half_done_conversion():
    model = parse("g (float16[3] x) => (float16[3] y) <float16[3] c> { c = Constant()  y = Add(x, c) }")
    values, indices = numpy_helper.from_array(np.float32([4]), "c"), numpy_helper.from_array(np.int64([1]))
    sparse = helper.make_sparse_tensor(values, indices, [3])
    model.graph.node[0].attribute.append(helper.make_attribute("sparse_value", sparse))
    assert_gives(repaired(model), {"x": H}, H + np.float16([0, 4, 0]))
