"""ATen's rules against NumPy, with no torch installed, and the forms that only old releases printed."""

import subprocess
import sys

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import graphkit as gk
from graphkit.formats.jit.printed_types import TORCH_DTYPES
from graphkit.lower.aten import CODES
from tests.jit.helpers import assert_same, codes, printed, run
from tests.jit.samples import BRACES, EARLIEST, TODAY

rng = np.random.default_rng(0)
x, y, v, w, t, image, kernel = (
    rng.normal(size=shape).astype("float32")
    for shape in ((3, 4), (3, 4), 4, (5, 4), (2, 3, 4), (2, 4, 6, 6), (3, 4, 2, 2))
)
i, k, m = np.array([[-7, 5, 2, -1]] * 3), np.array([2, 0, 2]), x > 0
TYPE_NAMES = {dtype: name for name, dtype in TORCH_DTYPES.items()}


def call(op, *arguments, outputs=1):
    """TorchScript IR of one call, and its inputs. Arrays become inputs and everything else constants."""
    ports, lines, feeds = [], [], []

    def operand(value):
        members = [operand(item) for item in value] if isinstance(value, list) else ()
        name = f"%v{len(ports) + len(lines)}"
        if isinstance(value, np.ndarray):
            ports.append(f"{name} : {TYPE_NAMES[value.dtype.name]}({', '.join(map(str, value.shape))})")
            feeds.append(value)
        elif isinstance(value, list):
            element = type(value[0]).__name__ if value and isinstance(value[0], int | float) else "Tensor"
            lines.append(f"{name} : {element}[] = prim::ListConstruct({', '.join(members)})")
        else:
            shown = f'"{value}"' if isinstance(value, str) else value is not None and value + 0
            attribute = "" if value is None else f"[value={shown}]"
            lines.append(f"{name} : {type(value).__name__} = prim::Constant{attribute}()")
        return name

    operands = ", ".join([operand(argument) for argument in arguments])
    results = [f"%y{place}" for place in range(outputs)]
    lines.append(f"{', '.join(f'{name} : Tensor' for name in results)} = aten::{op}({operands})")
    return printed(", ".join(ports), *lines, returns=", ".join(results)), feeds


def with_braces(text):
    return text.replace("):\n", ") {\n", 1) + "}"


def sigmoid(a):
    return 1 / (1 + np.exp(-a))


def softmax(a):
    return np.exp(a) / np.exp(a).sum(-1, keepdims=True)


def standardized(a, axes):
    return (a - a.mean(axes, keepdims=True)) / np.sqrt(a.var(axes, keepdims=True) + np.float32(1e-5))


def assigned(a, where, value):
    a = a.copy()
    a[where] = value
    return a


def patches(size, step):
    return sliding_window_view(image, (size, size), (2, 3))[:, :, ::step, ::step]


def lstm(steps, h, c, w_ih, w_hh):
    seen = []
    for step in steps:
        admit, forget, new, emit = np.split(step @ w_ih.T + h @ w_hh.T, 4, -1)
        c = sigmoid(forget) * c + sigmoid(admit) * np.tanh(new)
        h = sigmoid(emit) * np.tanh(c)
        seen.append(h)
    return np.stack(seen), h[None], c[None]


gates = [rng.normal(size=(16, 4)).astype("float32") for _ in range(2)]
channels = (4, 1, 1)
CALLS = [
    (("add", x, v, 2), x + 2 * v),
    (("add", i, 0.5, 1), (i + 0.5).astype("float32")),
    (("mul", x, np.array(2.0)), x * 2),
    (("add", m, m, 1), m),
    (("div", i, 2), (i / 2).astype("float32")),
    (("div", i, 2, "floor"), i // 2),
    (("remainder", x, -0.5), x % np.float32(-0.5)),
    (("clamp", x, None, 0.5), np.minimum(x, 0.5)),
    (("ge", i, 1.5), i >= 1.5),
    (("where", m, x, 0.0), np.where(m, x, 0)),
    (("__and__", i, 6), i & 6),
    (("silu", x), x * sigmoid(x)),
    (("log1p", abs(x)), np.log1p(abs(x))),
    (("threshold", x, 0.1, 2.0), np.where(x > 0.1, x, 2)),
    (("softmax", t, -1, None), softmax(t)),
    (("sum", m, None), m.sum()),
    (("mean", t, [0, 2], True, None), t.mean((0, 2), keepdims=True)),
    (("std", x, [1], True, False), x.std(1, ddof=1)),
    (("max", x, 1, False), (x.max(1), x.argmax(1))),
    (("sort", x, 1, True), (-np.sort(-x), np.argsort(-x))),
    (("cumprod", x, 1, None), x.cumprod(1)),
    (("linear", t, w, w[:, 0]), t @ w.T + w[:, 0]),
    (("addmm", w[:, 0], x, w.T, 2, 3), 2 * w[:, 0] + 3 * x @ w.T),
    (("einsum", "bij,kj->bk", [t, w], None), np.einsum("bij,kj->bk", t, w)),
    (("permute", t, [2, 0, -2]), t.transpose(2, 0, 1)),
    (("expand", v, [2, -1]), np.broadcast_to(v, (2, 4))),
    (("slice", x, 1, -3, None, 2), x[:, -3::2]),
    (("flatten", image, 1, 2), image.reshape(2, 24, 6)),
    (("diagonal", x, 1, 0, 1), x.diagonal(1)),
    (("stack", [x, y], -1), np.stack([x, y], -1)),
    (("roll", x, [1], [1]), np.roll(x, 1, 1)),
    (("repeat_interleave", x, k, 0, None), x.repeat(k, 0)),
    (("triu", x, 1), np.triu(x, 1)),
    (("index", image, [None, k, None, k]), image[:, k, :, k]),
    (("index_put_", x, [m], np.array(0, "float32"), False), assigned(x, m, 0)),
    (("index_put", x, [k[:2]], v, False), assigned(x, k[:2], v)),
    (("gather", x, 1, k[:, None], False), np.take_along_axis(x, k[:, None], 1)),
    (("embedding", w, k, -1, False, False), w[k]),
    (("full_like", i, 2.5, None, None, None, None, None), np.full_like(i, 2)),
    (("arange", 1, 7, 2, None, None, None, None), np.arange(1, 7, 2)),
    (("conv2d", image, kernel, None, [2], [0], [1], 1), np.einsum("nchwij,ocij->nohw", patches(2, 2), kernel)),
    (("max_pool2d", image, [3], [2], [0], [1], False), patches(3, 2).max((4, 5))),
    (("adaptive_avg_pool2d", image, [2, 2]), patches(3, 3).mean((4, 5))),
    (("pad", t, [2, 1], "reflect", None), np.pad(t, [(0, 0), (0, 0), (2, 1)], "reflect")),
    (("upsample_nearest2d", image, None, [2.0, 2.0]), image.repeat(2, 2).repeat(2, 3)),
    (("layer_norm", t, [4], v, None, 1e-5, True), standardized(t, -1) * v),
    (("batch_norm", image, None, v, None, None, True, 0.1, 1e-5), standardized(image, (0, 2, 3)) + v.reshape(channels)),
    (("scaled_dot_product_attention", t, t, t, None, 0.0, False), softmax(t @ t.transpose(0, 2, 1) / 2) @ t),
    (("lstm", t, [x[None], y[None]], gates, False, 1, 0.0, False, False, False), lstm(t, x, y, *gates)),
    (("cross_entropy_loss", x, k, None, 1, -100, 0.0), -np.log(softmax(x))[range(3), k].mean()),
]


@pytest.mark.parametrize(("arguments", "expected"), CALLS, ids=[arguments[0] for arguments, _ in CALLS])
def test_operators(arguments, expected):
    expected = expected if isinstance(expected, tuple) else (expected,)
    text, feeds = call(*arguments, outputs=len(expected))
    assert_same(run(gk.load(text), feeds), expected)


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (("gt", x, y), (x > y).astype("uint8")),
        (("div", i, 2), np.trunc(i / 2).astype("int64")),
        (("mul", i, 2.5), i * 2),
        (("masked_fill", x, m.astype("uint8"), 0), np.where(m, 0, x)),
        (("clamp", x, 0.0, float("nan")), np.maximum(x, 0)),
        (("sum", x, [1]), x.sum(1)),
        (("mean", x, 1, False), x.mean(1)),
        (("arange", 1, 4, 4, 0, "cpu"), np.arange(1, 4)),
        (("arange", 3, 6, 0, "cpu"), np.arange(3, dtype="float32")),
        (("full", [2], 3, 6, 0, "cpu"), np.float32([3, 3])),
        (("to", x, "cpu", 4, False, False), x.astype("int64")),
    ],
)
def test_prints_with_braces_keep_the_meaning_of_their_time(arguments, expected):
    text, feeds = call(*arguments)
    assert_same(run(gk.load(with_braces(text)), feeds), [expected])


@pytest.mark.parametrize(
    ("node", "expected"),
    [
        ("add[other={2}, alpha={3}](%x)", x + 6),
        ("aten::sum[dim=[1], keepdim=1](%x)", x.sum(1, keepdims=True)),
        ("aten::slice[dim=1, start=1, end=9223372036854775807, step=2](%x)", x[:, 1::2]),
        ("cat[dim=1](%x, %x)", np.hstack([x, x])),
        ("aten::chunk[chunks=1, dim=0](%x)", x),
        ("aten::view[size=[-1, 2]](%x)", x.reshape(-1, 2)),
        ("aten::size[dim=1](%x)", 4),
        ("aten::pow[exponent={2}](%x)", x**2),
        ("aten::clamp[max={0.5}](%x)", np.minimum(x, 0.5)),
    ],
)
def test_arguments_as_attributes(node, expected):
    assert_same(run(gk.load(with_braces(printed("%x : Float(3, 4)", f"%y : Dynamic = {node}"))), [x]), [expected])


def test_integer_division_of_an_unknown_era_is_flagged():
    text, _ = call("div", i, 2)
    assert codes(text) == []
    assert codes(text.replace("  return", "  %none : None = prim::Constant()\n  return")) == ["ambiguous-division"]


def test_a_meaning_that_depends_on_an_unknown_release_gets_one_note():
    lines = [f"%{name} : Tensor = aten::{op}(%a, %a)" for name, op in (("b", "floor_divide"), ("y", "floor_divide"))]
    for text in (printed("%a : Tensor", *lines), printed("%a : Tensor", "%y : Tensor = aten::div(%a, %a)")):
        (finding,) = gk.load(text, inputs={"a": "int64[2]"}).diagnose()
        assert (finding.code, finding.severity) == ("ambiguous-division", "note")
    assert codes(printed("%a : Tensor", *lines), inputs={"a": "uint8[2]"}) == []
    text, _ = call("full", [2], 3, None, None, None, None)
    assert codes(text) == []
    assert codes(text.replace("NoneType", "None")) == ["ambiguous-dtype"]


def test_beside_convolutions_pooling_stays_one_node_and_says_what_it_passes_over():
    pools = [f"%{new} : Tensor = aten::max_pool2d[kernel_size=[2]](%{old})" for old, new in ("ab", "by")]
    model = gk.load(
        printed("%x : Float(1, 1, 9, 9), %w : Float(1, 1, 2, 2)", "%a : Tensor = aten::conv2d(%x, %w)", *pools)
    )
    assert [(finding.code, finding.severity) for finding in model.diagnose()] == [("non-finite-values", "note")]
    assert [node.op_type for node in model.to_onnx().graph.node] == ["Conv", "MaxPool", "MaxPool"]


def test_a_fusion_group_has_its_own_names():
    first, second = image[0, 0, :2], image[0, 1, :2]
    left, right = np.hsplit(first + 2 * second, 2)
    assert_same(run(gk.load(BRACES), [first, second]), [left * right, (left > right).astype("uint8")])


@pytest.mark.parametrize("steps", [0, 1, 5])
def test_a_loop_that_branches_and_appends(steps):
    rows = [x[:2] @ w[:4].T]
    for _ in range(steps):
        rows.append(rows[-1] / 2 if rows[-1].sum() > 1 else rows[-1] + np.float32([1, -2, 3, 4]))
    model = gk.load(TODAY, weights={"fc.weight": w[:4]})
    assert_same(run(model, [x[:2], steps]), [rows[-1], np.hstack(rows)])


def writing_through(view, returns):
    lines = "%one : int = prim::Constant[value=1]()", "%all : int[] = prim::Constant[value=[-1]]()"
    views = "%row : Tensor = aten::t(%x)", f"%part : Tensor = aten::{view}"
    return printed("%x : Float(3, 4)", *lines, *views, "%done : Tensor = aten::neg_(%part)", returns=returns)


def test_a_write_through_a_view_reaches_the_base_and_its_other_views():
    changed = assigned(x, (slice(None), 1), -x[:, 1])
    assert_same(run(gk.load(writing_through("select(%x, %one, %one)", "%x, %row")), [x]), [changed, changed.T])


def test_a_view_in_a_list_follows_its_base():
    text = printed(
        "%x : Float(3, 4)",
        "%tail : Tensor = aten::slice[dim=0, start=1, end=3, step=1](%x)",
        "%parts : Tensor[] = prim::ListConstruct(%tail, %x)",
        "%done : Tensor = aten::neg_(%x)",
        "%y : Tensor = aten::cat[dim=0](%parts)",
    )
    assert_same(run(gk.load(text), [x]), [-np.vstack([x[1:], x])])


def test_a_write_through_what_may_be_a_copy_is_refused_only_if_it_matters():
    assert_same(run(gk.load(writing_through("reshape(%x, %all)", "%part")), [x]), [-x.ravel()])
    with pytest.raises(gk.GraphkitError, match="may have changed through an alias"):
        gk.load(writing_through("reshape(%x, %all)", "%x")).to_onnx()


def test_a_wrong_printed_type_is_reported_once_and_not_after_retyping():
    text = printed("%x : Float(3, 4)", "%a : Float(3, 4) = aten::t(%x)", "%y : Float(3, 4) = aten::relu(%a)")
    (finding,) = gk.load(text).diagnose()
    assert (finding.code, finding.values) == ("printed-type-mismatch", ("a",))
    assert codes(text, inputs={"x": "float32[5,4]"}) == []


def test_an_optional_input_is_none_until_it_has_a_type():
    text = printed("%x : Float(3, 4), %w : Float(5, 4), %bias : Tensor?", "%y : Tensor = aten::linear(%x, %w, %bias)")
    assert codes(text) == ["optional-input"]
    assert_same(run(gk.load(text), [x, w]), [x @ w.T])
    assert_same(run(gk.load(text, inputs={"bias": "float32[5]"}), [x, w, w[:, 0]]), [x @ w.T + w[:, 0]])


def test_a_tuple_input_is_an_input_for_each_member():
    lines = "%a : Tensor, %n : int = prim::TupleUnpack(%pair)", "%y : Tensor = aten::mul(%a, %n)"
    model = gk.load(printed("%pair : (Tensor, int)", *lines), inputs={"pair.0": "float32[3,4]"})
    assert_same(run(model, {"pair.0": x, "pair.1": np.array(3)}), [x * 3])


def test_untyped_inputs_cause_no_false_errors():
    untyped = TODAY.replace("Float(2, 4, strides=[4, 1], requires_grad=0, device=cpu)", "Tensor")
    untyped = untyped.replace("Float(2, 4, strides=[4, 1], device=cpu)", "Tensor").replace(
        "Construct(%h)", "Construct()"
    )
    assert set(codes(untyped)) == {"input-type-needed"}


def test_code_that_a_print_does_not_hold_is_explained():
    text = printed("%self : __torch__.Net, %x : Float(2)", '%y : Tensor = prim::CallMethod[name="f"](%self, %x)')
    (finding,) = gk.load(text).diagnose()
    assert finding.code in CODES and ".inlined_graph" in finding.message
    assert "python-op" in codes(EARLIEST)


def test_an_exception_is_an_error_only_if_it_is_certain():
    def guarded(test):
        raising = '%why : str = prim::Constant[value="bad input"]()', "= prim::RaiseException(%why)", "-> ()"
        return printed(
            "%y : Float(1)", f"%test : bool = {test}", "= prim::If(%test)", "block0():", *raising, "block1():", "-> ()"
        )

    assert codes(guarded("aten::Bool(%y)")) == ["dropped-check"]
    assert codes(guarded("aten::is_complex(%y)")) == []
    with pytest.raises(gk.GraphkitError, match="bad input"):
        gk.load(guarded("aten::is_floating_point(%y)")).to_onnx()


@pytest.mark.parametrize(
    "node", ["(Tensor, Tensor) = prim::TupleConstruct({0}, {0})", "Tensor[] = prim::ListConstruct({0})"]
)
def test_containers_cannot_grow_without_bound(node):
    lines = [f"%t{level + 1} : {node.format(f'%t{level}')}" for level in range(100)]
    assert "cannot-lower" in codes(printed("%t0 : Float(1)", *lines, returns="%t100"))


def test_a_list_cannot_hold_itself():
    lines = "%y : Tensor[] = prim::ListConstruct()", "%z : Tensor[] = aten::append(%y, %y)"
    assert "cannot-lower" in codes(printed("", *lines))


def test_an_out_argument_is_not_ignored():
    text, _ = call("add", x, y, 1, x)
    assert codes(text) == ["malformed-node"]


@pytest.mark.parametrize(("declared", "shape"), [("Float(2, 3)", (2, 5)), ("Float(*, 3)", (None, None))])
def test_traced_sizes_stand_in_for_a_module_tensors_shape_only_when_the_rest_is_fixed(declared, shape):
    text = printed(
        f"%self : __torch__.Net, %x : {declared}",
        '%w : Tensor = prim::GetAttr[name="weight"](%self)',
        "%none : NoneType = prim::Constant()",
        "%y : Float(2, 5) = aten::linear(%x, %w, %none)",
    )
    found = gk.load(text).values().set_index("name")["shape"]["y"]
    assert tuple(size if isinstance(size, int) else None for size in found) == shape


def test_an_early_onnx_node_may_be_the_first_that_a_process_lowers():
    text = "graph(%0 : Float(2)) {\n  %1 : Float(2) = Add(%0, %0)\n  %2 : Float(2) = tanh(%1)\n  return (%2);\n}"
    subprocess.run([sys.executable, "-c", f"import graphkit as gk; gk.load({text!r}).to_onnx()"], check=True)
