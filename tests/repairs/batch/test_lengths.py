"""Freeing a length: the model must then give what an export at the other length gives."""

import numpy as np
import pytest

import graphkit as gk
from tests.repairs.batch.helpers import assert_close, constant, errors, ints, model, problems
from tests.repairs.helpers import run
from tests.repairs.versions.helpers import seeded

TABLE = seeded(12, 4)
SCORES = "k = Transpose<perm=[0,2,1]>(x)  s = MatMul(x, k)  "
# Each gives the constants and the nodes of an export at the length n.
EXPORTS = {
    "heads": lambda n: (
        ints(apart=[1, n, 2, -1], rows=[2 * n, 2], back=[1, 2, n, 2]),
        """h = Reshape(x, apart)  t = Transpose<perm=[0,2,1,3]>(h)  r = Reshape(t, rows)  s = Softmax(r)
        y = Reshape(s, back)""",
    ),
    "causal mask": lambda n: (
        constant("mask", np.triu(np.full((n, n), -99.0), 1)),
        f"{SCORES} m = Add(s, mask)  y = Softmax(m)",
    ),
    "mask of flags": lambda n: (
        f"{constant('keep', np.tri(n, dtype=bool))}, float low = {{-99}}",
        f"{SCORES} y = Where(keep, s, low)",
    ),
    "computed mask": lambda n: (
        ints(square=[n, n]),
        f"{SCORES} f = ConstantOfShape<value=float[1] {{1}}>(square)  m = Trilu(f)  y = Mul(s, m)",
    ),
    "positions": lambda n: (
        f"{constant('table', TABLE)}, {ints(at=np.arange(2, n + 2))}",
        "p = Gather(table, at)  y = Add(x, p)",
    ),
    "sliced table": lambda n: (
        f"{constant('table', TABLE)}, {ints(start=[0], end=[n])}",
        "p = Slice(table, start, end)  y = Add(x, p)",
    ),
    "range": lambda n: (
        ints(start=0, end=n, step=1, last=[1]),
        "r = Range(start, end, step)  u = Unsqueeze(r, last)  c = Cast<to=1>(u)  y = Mul(x, c)",
    ),
    "fill": lambda n: (constant("ones", np.ones((1, n, 1))), "y = Concat<axis=2>(x, ones)"),
    "shift": lambda n: (ints(start=[1], end=[n], axis=[1]), "y = Slice(x, start, end, axis)"),
}


def exported(name, length):
    return model(f"float[1,{length},4] x", *EXPORTS[name](length))


def opened(proto, batch=1):
    return gk.load(proto, inputs={"x": (batch, "length", 4)})


@pytest.mark.parametrize("name", EXPORTS)
def test_a_length_and_the_batch_are_freed_together(name):
    fixed = opened(exported(name, 6), "batch").fix()
    assert not problems(fixed)
    for length in (3, 9):
        x = seeded(2, length, 4)
        want = np.concatenate([run(exported(name, length), {"x": one[None]})[0] for one in x])
        assert_close(run(fixed.to_onnx(), {"x": x})[0], want)


def test_a_length_that_is_set_to_another_number():
    fixed, feeds = gk.load(exported("heads", 6), inputs={"x": (1, 9, 4)}).fix(), {"x": seeded(1, 9, 4)}
    assert_close(run(fixed.to_onnx(), feeds)[0], run(exported("heads", 9), feeds)[0])


def test_a_folded_table_is_cut_where_the_padded_export_confirms_it():
    fixed, x = opened(model("float[1,12,4] x", constant("table", TABLE), "y = Add(x, table)")).fix(), seeded(1, 5, 4)
    np.testing.assert_allclose(run(fixed.to_onnx(), {"x": x})[0], x + TABLE[:5], atol=1e-3)
    assert "12" in " ".join(fixed.requirements()["condition"])


@pytest.mark.parametrize(
    ("constants", "body"),
    [
        (constant("table", TABLE), "a = Add(x, table)  y = Softmax<axis=1>(a)"),
        (ints(cut=[1, 3, 4, 4]), "w = Reshape(x, cut)  y = Softmax<axis=2>(w)"),
        (ints(flat=[12, 4], last=11), "r = Reshape(x, flat)  y = Gather(r, last)"),
        (
            f"{ints(flat=[12, 4], axis=[0])}, float n = {{12}}",
            "r = Reshape(x, flat)  s = ReduceSum(r, axis)  y = Div(s, n)",
        ),
        (
            f"{ints(flat=[12, 4], axis=[0])}, float share = {{{1 / 12}}}",
            "r = Reshape(x, flat)  s = Mul(share, r)  y = ReduceSum(s, axis)",
        ),
    ],
    ids=["table", "windows", "last position", "mean", "sum of shares"],
)
def test_a_reading_that_nothing_confirms_leaves_an_error(constants, body):
    found = opened(model("float[1,12,4] x", constants, body))
    assert {one.code for one in errors(found.fix())} == {"baked-batch-size"}
    assert run(found.apply("keep_batch_axis").to_onnx(), {"x": seeded(1, 12, 4)})[0].size


def test_a_split_grows_outside_where_weights_fix_the_inside():
    proto = model(
        "float[1,12,4] x",
        f"{ints(pairs=[1, 6, 8])}, {constant('w', np.eye(8))}",
        "p = Reshape(x, pairs)  y = MatMul(p, w)",
    )
    x = seeded(1, 8, 4)
    assert_close(run(opened(proto).fix().to_onnx(), {"x": x})[0], x.reshape(1, 4, 8))


def test_a_length_of_one_is_not_taken_for_a_batch():
    proto = model("float[1,1,4] x", ints(apart=[1, 1, 2, 2]), "h = Reshape(x, apart)  y = Softmax<axis=1>(h)")
    assert errors(opened(proto).fix())
    assert errors(gk.load(proto, inputs={"x": (1, 5, 4)}).fix())


@pytest.mark.parametrize(
    "numbers",
    [np.full(8, 1 / 8), np.linspace(-1, 1, 8), np.linspace(0, 1, 8), (np.arange(8) + 0.5) / 8, np.arange(-7.0, 1)],
    ids=["mean", "coordinates", "ramp", "centres", "countdown"],
)
def test_a_constant_that_was_scaled_to_the_length_is_not_cut_or_repeated(numbers):
    fixed = opened(model("float[1,8,4] x", constant("c", numbers[:, None]), "y = Mul(x, c)")).fix()
    assert [found.code for found in errors(fixed)] == ["baked-batch-size"]


def test_a_freed_length_says_what_the_run_did_not_cover():
    assert any(change.message.startswith("not covered") for change in opened(exported("heads", 6)).fix().changes)


def test_numbers_that_a_reshape_already_fits_are_no_fault():
    proto = model("float[1,3,4] x", ints(flat=[1, 12]), "y = Reshape(x, flat)")
    assert not errors(gk.load(proto, inputs={"x": (1, 4, 3)}))
    assert errors(gk.load(proto, inputs={"x": (1, 4, 4)}))
