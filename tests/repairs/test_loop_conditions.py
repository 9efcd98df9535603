import numpy as np
import pytest
from onnx import TensorProto

from tests.repairs.helpers import applied, assert_gives, codes, parse, repaired, run

X = np.array([1.0, 2.0], np.float32)
THREE = np.array(3)

LOOPS = {
    "shared with a user of the number": (
        """g (int64 n, float[2] x) => (float[2] y, int64 m) {
            one = Constant <value = int64 {1}> ()
            m = Add (n, one)
            y = Loop (n, one, x) <body = b (int64 i, int64 c, float[2] s) => (int64 one, float[2] t) { t = Add (s, x) }>
        }""",
        (4 * X, np.array(4)),
    ),
    "an initializer that the body reads too": (
        """g (int64 n, float[2] x) => (float[2] y) <int64 one = {1}> {
            y = Loop (n, one, x) <body = b (int64 i, bool c, float[2] s) => (int64 one, float[2] t) {
                j = Add (i, one)
                f = Cast <to = 1> (j)
                t = Mul (s, f)
            }>
        }""",
        (6 * X,),
    ),
    "computed, and counted down in the body": (
        """g (int64 n, float[2] x) => (float[2] y) <int64 one = {1}> {
            left = Div (n, n)
            y = Loop (n, left, x) <body = b (int64 i, int64 c, float[2] s) => (int64 d, float[2] t) {
                d = Sub (c, one)
                t = Add (s, x)
            }>
        }""",
        (2 * X,),
    ),
    "passed through": (
        """g (int64 n, float[2] x) => (float[2] y) {
            y = Loop (n, n, x) <body = b (int64 i, int64 c, float[2] s) => (int64 d, float[2] t) <int64 d> {
                d = Identity (c)
                t = Add (s, x)
            }>
        }""",
        (4 * X,),
    ),
    "false from the start": (
        """g (int64 n, float[2] x) => (float[2] y) <uint8 zero = {0}> {
            y = Loop (n, zero, x) <body = b (int64 i, uint8 c, float[2] s) => (uint8 c, float[2] t) { t = Add (s, x) }>
        }""",
        (X,),
    ),
    "of shape [1]": (
        """g (int64 n, float[2] x) => (float[2] y) <int64[1] one = {1}> {
            y = Loop (n, one, x) <body = b (int64 i, c, float[2] s) => (int64[1] one, float[2] t) { t = Add (s, x) }>
        }""",
        (4 * X,),
    ),
    "omitted outside": (
        """g (int64 n, float[2] x) => (float[2] y) {
            y = Loop (n, "", x) <body = b (int64 i, bool c, float[2] s) => (int64 d, float[2] t) {
                d = Constant <value_int = 1> ()
                t = Add (s, x)
            }>
        }""",
        (4 * X,),
    ),
    "also a scan output": (
        """g (int64 n, float[2] x) => (float[2] y, int64[3] all) <int64 one = {1}> {
            y, all = Loop (n, one, x) <body = b (int64 i, int64 c, float[2] s) => (int64 d, float[2] t, int64 d) {
                d = Identity (c)
                t = Add (s, x)
            }>
        }""",
        (4 * X, np.ones(3, np.int64)),
    ),
    "nested in a loop and a branch, with one constant": (
        """g (int64 n, float[2] x) => (float[2] y) <bool yes = {1}> {
            one = Constant <value = int64 {1}> ()
            y = Loop (n, one, x) <body = b (int64 i, int64 c, float[2] s) => (int64 one, float[2] t) {
                t = If (yes) <else_branch = e () => (float[2] w) { w = Neg (s) }, then_branch = h () => (float[2] u) {
                    u = Loop (n, c, s) <body = k (int64 j, int64 d, float[2] p) => (int64 c, float[2] q) {
                        q = Add (p, x)
                    }>
                }>
            }>
        }""",
        (10 * X,),
    ),
    "in a function": (
        """<ir_version: 8, opset_import: ["": 17, "local": 1]>
        g (int64 n, float[2] x) => (float[2] y) { y = local.Repeat (n, x) }
        <domain: "local", opset_import: ["": 17]>
        Repeat (n, x) => (y) {
            one = Constant <value = int64 {1}> ()
            y = Loop (n, one, x) <body = b (int64 i, int64 c, float[2] s) => (int64 one, float[2] t) { t = Add (s, x) }>
        }""",
        (4 * X,),
    ),
}


@pytest.mark.parametrize("name", LOOPS)
def test_the_pass_alone_makes_the_loop_run(name):
    text, expected = LOOPS[name]
    model = parse(text)
    with pytest.raises(Exception, match="ONNXRuntimeError"):
        run(model, {"n": THREE, "x": X})
    assert set(codes(model)) == {"loop-condition-not-bool"}
    alone = applied(model, "loop_cond_to_bool")
    assert codes(alone) == []
    for fixed in (alone, repaired(model)):
        assert_gives(fixed, {"n": THREE, "x": X}, *expected)


def old_export():
    """As PyTorch 1.0 wrote loops; the carried value grows from (2,1) to (2,2)."""
    model = parse(
        """g (float[2,1] v, float[2,2] x) => (float[2,2] y) {
            one = Constant <value = int64 {1}> ()
            n = Constant <value = int64 {3}> ()
            y = Loop (n, one, v) <body = b (float i, float c, float s) => (int64 one, float t) {
                half = Constant <value = double {0.5}> ()
                scaled = Mul (s, half)
                t = Add (scaled, x)
            }>
        }""",
        opset=9,
        ir_version=3,
    )
    body = model.graph.node[2].attribute[0].g
    for port in (*body.input, body.output[1]):
        port.type.tensor_type.elem_type = TensorProto.UNDEFINED
    return model


def test_an_old_export_runs_after_fix():
    v, x = np.array([[8.0], [16.0]], np.float32), np.arange(4, dtype=np.float32).reshape(2, 2)
    assert_gives(repaired(old_export()), {"v": v, "x": x}, v / 8 + 1.75 * x)


def test_a_carried_value_may_be_declared_with_the_shape_that_it_starts_with():
    model = parse("""g (int64 n, float[2,1] v, float[2,2] x) => (float[2,2] y) <int64 one = {1}> {
        y = Loop (n, one, v) <body = b (int64 i, int64 c, float[2,1] s) => (int64 one, float[2,2] t) { t = Mul (x, s) }>
    }""")
    v, x = X[:, None], np.arange(4, dtype=np.float32).reshape(2, 2)
    assert_gives(repaired(model), {"n": THREE, "v": v, "x": x}, v * x**3)


def test_a_body_with_weights_runs_at_ir_version_3():
    text = """g (int64 n, float[2] x) => (float[2] y) {
        y = Loop (n, n, x) <body = b (int64 i, int64 c, float[2] s) => (int64 c, float[2] t) <double two = {2}> {
            t = Mul (s, two)
        }>
    }"""
    assert_gives(repaired(parse(text, opset=8, ir_version=3)), {"n": THREE, "x": X}, 8 * X)


def test_a_constant_that_is_only_the_condition_becomes_bool_itself():
    fixed = applied(old_export(), "loop_cond_to_bool")
    body = fixed.graph.node[2].attribute[0].g
    assert fixed.graph.node[0].attribute[0].t.data_type == TensorProto.BOOL
    assert [port.type.tensor_type.elem_type for port in (body.input[1], body.output[0])] == [TensorProto.BOOL] * 2
    assert set(codes(fixed)) == {"untyped-value", "mixed-dtypes"}


@pytest.mark.parametrize("ports", ["i, c", "int64[] i, bool[] c", "int32 i, bool c"])
def test_the_counter_and_condition_get_the_types_that_the_runtime_needs(ports):
    model = parse(f"""g (int64 n, float[2] x) => (float[2] y) {{
        y = Loop (n, "", x) <body = b ({ports}, float[2] s) => (bool d, float[2] t) {{
            d = Identity (c)
            f = Cast <to = 1> (i)
            t = Add (s, f)
        }}>
    }}""")
    assert len(codes(model)) == 1
    assert_gives(repaired(model), {"n": THREE, "x": X}, X + 3)


@pytest.mark.parametrize(("start", "step"), [("int64", "float"), ("float", "double")])
def test_a_carried_value_keeps_one_type_and_is_not_truncated(start, step):
    model = parse(f"""g (int64 n) => (float y) <{start} zero = {{0}}, {step} half = {{0.5}}> {{
        y = Loop (n, "", zero) <body = b (int64 i, bool c, {start} s) => (bool c, {step} t) {{
            wide = Cast <to = {TensorProto.DataType.Value(step.upper())}> (s)
            t = Add (wide, half)
        }}>
    }}""")
    assert codes(model) == ["mixed-dtypes"]
    assert_gives(repaired(model), {"n": THREE}, np.float32(1.5))
