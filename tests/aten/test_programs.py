"""How a program's calls become nodes, and what is said of the ones that cannot be converted as they stand."""

import numpy as np
import pytest

import graphkit as gk
from graphkit.extend import lowering
from graphkit.lower import registry
from tests.jit.helpers import assert_same, run
from tests.workbench.helpers import Browser

X = np.arange(12, dtype="float32").reshape(3, 4) - 5


def program(*lines, inputs='x: "f32[s0, 4]"', returns="y", signature=("x: USER_INPUT",), outputs=None, ranges=""):
    """A print in which `aten.` stands for `torch.ops.aten.`."""
    outputs = outputs or [f"{name}: USER_OUTPUT" for name in returns.split(", ")]
    text = [
        *("ExportedProgram:", "    class GraphModule(torch.nn.Module):", f"        def forward(self, {inputs}):"),
        *(f"            {line.replace('aten.', 'torch.ops.aten.')}" for line in (*lines, f"return ({returns},)")),
        *("", "Graph signature:", "    # inputs", *(f"    {line}" for line in signature), ""),
        *("    # outputs", *(f"    {line}" for line in outputs), "", f"Range constraints: {{{ranges}}}"),
    ]
    return gk.load("\n".join(text))


def codes(model):
    return [finding.code for finding in model.diagnose()]


def types(model):
    table = model.values()
    return {
        name: f"{dtype}{list(shape or ())}"
        for name, dtype, shape in zip(table["name"], table["dtype"], table["shape"], strict=True)
    }


def test_a_call_is_one_node_with_named_literals():
    model = program(
        'n: "Sym(s0)" = aten.sym_size.int(x, 0)',
        "top = aten.topk.default(x, 2, largest=False)",
        'places: "i64[s0, 2]" = top[1]',
        'y: "i64[s0, 2, 1]" = aten.view.default(places, [n, 2, -1])',
    )
    _, top, view = model._document.graph.nodes
    assert (top.op, top.outputs, top.attr("k"), top.attr("largest")) == ("topk", ("", "places"), 2, False)
    assert (view.inputs, view.attr("size"), view.detail("operands")) == (("places", "n"), "[_, 2, -1]", "self, size[0]")


def test_edits_reach_the_conversion():
    model = program('r: "f32[s0, 4]" = aten.relu.default(x)', 'y: "f32[s0]" = aten.sum.dim_IntList(r, [1])')
    edited = model.rename("r", "positive").set_attribute("y", "dim", [0]).expose("positive")
    assert_same(run(edited, [X]), [X.clip(0).sum(0), X.clip(0)])
    assert_same(run(model.bypass("r"), [X]), [X.sum(1)])
    assert_same(run(model.bypass("y"), [X]), [X.clip(0)])


CUSTOM = (
    'a: "f32[s0, 8]" = torch.ops.mine.widen.default(x, 2, mode="tile")',
    'b: "f32[u0, 8]" = aten.linalg_pinv.default(a)',
    "y = aten.sum.dim_IntList(a, [1])",
    "z = aten.view.dtype(b, torch.int32)",
)


def test_stated_types_carry_inference_past_an_operator_without_a_rule():
    model = program(*CUSTOM)
    assert (types(model)["b"], types(model)["y"]) == ("float32[u0, 8]", "float32[s0]")
    assert types(model.with_inputs({"s0": 7}))["y"] == "float32[7]"
    with pytest.raises(gk.GraphkitError, match=r"(?s)mine::widen, aten::linalg_pinv.*another type") as caught:
        model.lower()
    assert "TorchScript" not in str(caught.value)


def test_a_stated_type_is_not_trusted_for_other_inputs():
    model = program(*CUSTOM[:1], returns="a").with_inputs({"x": "float16[3,9]"})
    assert model.values().set_index("name").at["a", "shape"] != (3, 8)
    assert "stated-type-mismatch" in codes(model)


def test_a_users_rule_gets_positional_and_keyword_arguments(monkeypatch):
    monkeypatch.setattr(registry, "_rules", dict(registry.find_rule("aten", "add") and registry._rules))
    lowering("mine", "widen")(lambda b, node, x, count, mode: b.op("Tile", x, [1, count * (mode == "tile")]))
    assert_same(run(program(*CUSTOM[:1], returns="a"), [X]), [np.tile(X, (1, 2))])


@pytest.mark.parametrize("claim", ["f16[s0, 4]", "f32[s0, 5]", "f32[s0 + 1, 4]", "f32[s0]"])
def test_a_false_claim_is_found_once(claim):
    model = program(f'r: "{claim}" = aten.relu.default(x)', f'y: "{claim}" = aten.neg.default(r)')
    assert [(found.code, found.values) for found in model.diagnose()] == [("stated-type-mismatch", ("r",))]
    assert types(model)["y"] == "float32[s0, 4]"


@pytest.mark.parametrize(
    "call",
    ["relu.default(x, 1)", "relu.default(x, novel=1)", "softmax.int(x)", "relu.novel(x)"],
)
def test_arguments_that_the_schema_lacks_are_refused(call):
    assert codes(program(f"y = aten.{call}")) == ["malformed-node"]


@pytest.mark.parametrize("call", ["add.out(x, x, out=x)", "view.dtype(x, torch.int32)"])
def test_a_sound_call_that_onnx_lacks_is_not_called_malformed(call):
    assert codes(program(f"y = aten.{call}")) == ["cannot-lower"]


def test_the_update_of_a_buffer_is_a_write_and_no_output():
    model = program(
        'more: "f32[4]" = aten.add.Tensor(b_count, 1)',
        'y: "f32[s0, 4]" = aten.mul.Tensor(x, more)',
        inputs='b_count: "f32[4]", x: "f32[s0, 4]"',
        returns="more, y",
        signature=("b_count: BUFFER target='count' persistent=True", "x: USER_INPUT"),
        outputs=("more: BUFFER_MUTATION target='count'", "y: USER_OUTPUT"),
    ).with_weights({"count": np.ones(4, "float32")})
    assert codes(model) == codes(model.lower()) == ["dropped-update"]
    assert_same(run(model, [X]), [X * 2])
    assert_same(run(model.expose("more"), [X]), [X * 2, np.full(4, 2, "float32")])


def test_what_is_no_tensor_is_returned_or_said_to_be_left_out():
    model = program("y = aten.neg.default(x)", returns="y, None, 2.5")
    assert codes(model) == ["omitted-output"]
    assert_same(run(model, [X]), [-X, 2.5])


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        ("dropout.default(x, 0.5, True)", ["training-mode"]),
        ("dropout.default(x, 0.5, False)", []),
        ("dropout.default(x, 0.0, True)", []),
        ("batch_norm.default(x, None, None, m, m, True, 0.1, 1e-05, False)", ["training-mode"]),
        ("batch_norm.default(x, None, None, None, None, True, 0.1, 1e-05, False)", []),
    ],
)
def test_training_mode_is_said(call, expected):
    assert codes(program("m = aten.ones.default([4])", f"y = aten.{call}")) == expected


def test_ranges_and_assertions_are_requirements():
    lines = ('n: "Sym(s0)" = aten.sym_size.int(x, 0)', "rest = n % 4", "even = rest == 0")
    model = program(
        *lines,
        "check = aten._assert_scalar.default(even, 'by fours')",
        "y = aten.neg.default(x)",
        ranges="s0: VR[4, 64]",
    )
    claim = " and ".join(model.requirements()["condition"])
    assert [size for size in range(1, 99) if eval(claim, {"s0": size})] == list(range(4, 65, 4))
    shown = Browser(gk.inspect(model)).rows("size_requirements")
    assert [row[0] for row in shown] == list(model.requirements()["condition"])
    assert codes(model) == ["dropped-check"]
    assert codes(model.with_inputs({"s0": 8})) == []
    assert codes(model.with_inputs({"s0": 6})) == ["always-raises"]
    assert codes(model.with_inputs({"s0": 68})) == ["stated-type-mismatch"]


@pytest.mark.parametrize(("test", "allowed"), [("n > 20", {21, 22}), ("n < 12", {11}), ("n != 11", set(range(12, 23)))])
def test_a_run_keeps_to_the_sizes_that_the_program_was_exported_for(test, allowed):
    lines = ('n: "Sym(s0)" = aten.sym_size.int(x, 0)', f"fits = {test}", "c = aten._assert_scalar.default(fits, '')")
    model = program(*lines, "y = aten.neg.default(x)", ranges="s0: VR[11, 22]")
    assert len(model.run().inputs["x"]) in allowed
    for size in range(10, 24):
        caveats = model.run(sizes={"s0": size}).caveats
        assert any("was exported for" in one for one in caveats) == (size not in allowed)


def test_strides_are_refused_where_the_layout_is_not_certain():
    model = program("t = aten.t.default(x)", "r = aten.relu.default(t)", "y = aten.as_strided.default(r, [2], [1])")
    assert codes(model) == ["cannot-lower"]


def test_a_complex_output_is_refused():
    with pytest.raises(gk.GraphkitError, match="view_as_real"):
        program("y = aten.complex.default(x, x)").lower()


def test_a_python_call_of_unknown_meaning_draws_with_a_finding():
    lines = [
        "a = self.block(x);  x = None",
        "b = torch.nn.functional.gumbel_softmax(a)",
        "c = b.novel()",
        "d = torch.relu(c)",
        "return d",
    ]
    model = gk.load("\n    ".join(["def forward(self, x):", *lines]), inputs={"x": "float32[2]"})
    assert codes(model) == ["unknown-call"] * 3
    assert "gumbel_softmax" in model.draw().svg


def test_runs_costs_and_verdicts_go_by_the_programs_names():
    model = program('w: "f32[4, s0]" = aten.t.default(x)', 'y: "f32[s0, s0]" = aten.mm.default(x, w)')
    np.testing.assert_array_equal(model.run({"x": X})["w"], X.T)
    assert model.with_inputs({"s0": 3}).costs().set_index("name").at["y", "macs"] == 36
    statuses = [
        gk.verify(model, model.lower(), inputs={"x": X}, expected=[truth]).status for truth in (X @ X.T, X @ X.T + 1)
    ]
    assert statuses[0] == "same" != statuses[1]


def test_a_branch_that_returns_its_result_bare():
    branches = [
        f"    class {name}(torch.nn.Module):\n        def forward(self, a):\n"
        f"            b = torch.ops.aten.{op}.default(a);  a = None\n            return b\n"
        for name, op in (("yes", "neg"), ("no", "relu"))
    ]
    text = """class GraphModule(torch.nn.Module):
    def forward(self, flag: "b8[]", x: "f32[3, 4]"):
        yes = self.yes
        no = self.no
        c = torch.ops.higher_order.cond(flag, yes, no, [x]);  yes = no = None
        y = torch.ops.aten.mul.Tensor(c, 2);  c = None
        return (y,)
"""
    model = gk.load("\n".join([text, *branches]))
    assert_same([run(model, [flag, X])[0] for flag in (True, False)], [X * -2, X.clip(0) * 2])


def test_the_workbench_converts_a_program():
    bench = gk.inspect(program("y = aten.neg.default(x)"))
    bench.lower()
    assert bench.model.format == "onnx"
    assert_same(run(bench.model, [X]), [-X])


def test_a_weights_key_does_not_bind_the_input_of_that_name():
    model = program(
        "y = aten.sub.Tensor(mask, b_mask)",
        inputs='b_mask: "f32[3, 4]", mask: "f32[3, 4]"',
        signature=("b_mask: BUFFER target='mask' persistent=True", "mask: USER_INPUT"),
    )
    for unbound in (model, model.lower()):
        assert_same(run(unbound.with_weights({"mask": X}), [X * 3]), [X * 2])


def test_a_name_that_fits_two_keys_binds_neither():
    code = "def forward(self, p_a, p_a_1, p_b, x):\n    y = torch.ops.aten.add.Tensor(p_a, x);  x = None\n    return y"
    model = gk.load(code, weights={"A": X, "a": X, "b": X})
    assert [port.name for port in model._document.graph.inputs] == ["p_a", "p_a_1", "x"]


@pytest.mark.parametrize(
    ("call", "macs"),
    [
        ("einsum.default('abc,dc->abd', [x, w])", 2 * 3 * 4 * 5),
        ("tensordot.default(x, w, [2], [1])", 2 * 3 * 4 * 5),
        ("rnn_tanh.input(x, h, [w, r], False, 1, 0.0, False, False, False)", 2 * 3 * (5 * 4 + 5 * 5)),
        ("bilinear.default(x, x, k)", 2 * 3 * 6 * 4 * 4),
        ("addbmm.default(w, k, k)", 6 * 4 * 4 * 4),
        ("linalg_multi_dot.default([r, r, w])", None),
    ],
)
def test_no_product_is_free(call, macs):
    shapes = {"x": [2, 3, 4], "w": [4, 4] if "addbmm" in call else [5, 4], "r": [5, 5], "h": [1, 3, 5], "k": [6, 4, 4]}
    inputs = ", ".join(f'{name}: "f32{shape}"' for name, shape in shapes.items())
    lines = [f"both = aten.{call}", "y = both[0]"] if "rnn" in call else [f"y = aten.{call}"]
    assert program(*lines, inputs=inputs, signature=()).costs(by="scope")["macs"][0] == macs


def test_an_unseen_modules_work_is_unknown():
    model = gk.load("def forward(self, x):\n    fc = self.fc(x);  x = None\n    return fc", inputs={"x": X})
    assert model.costs()["macs"][0] is None
