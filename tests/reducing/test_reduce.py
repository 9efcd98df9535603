"""gk.reduce, with onnxruntime and NumPy as the judges of what it gives."""

import itertools
import random

import numpy as np
import onnx
import pytest

import graphkit as gk
from graphkit.reducing.search import smallest, without_spare
from tests.reducing.graphs import FORMS, has, in_onnxruntime, ops, parsed, planted

X = np.array([[1, -2, 3, -4], [0.5, 6, -7, 8]], np.float32)
GATHERS = """g (float[n,4] x) => (float[?,?] y) {
    a = Abs(x)  top = ReduceMax <keepdims = 0> (a)  at = Cast <to = 7> (top)
    [pick] b = Gather <axis = 1> (a, at)  c = Neg(b)  y = Add(c, x)
}"""


@pytest.mark.parametrize(("form", "place"), list(zip(FORMS, (0, 1001, 1998, 777), strict=True)))
def test_two_thousand_nodes_go_to_one_in_few_runs(form, place):
    seen = []
    part = gk.reduce(planted(form, 2000, {place: "Sin"}), lambda part: seen.append(1) or has("Sin")(part))
    assert isinstance(part, gk.Model)
    assert list(part.nodes()["name"]) == [f"n{place}"]
    assert part.runs == len(seen) <= 16
    assert part.minimal
    assert not part.caveats
    onnx.checker.check_model(part.to_onnx(), full_check=True)
    assert set(part.to_onnx().opset_import[0].domain) == set() and len(part.to_onnx().opset_import) == 1


@pytest.mark.parametrize(("places", "most"), [((200, 201), 24), ((200, 201, 202), 30), ((3, 390), 34)])
def test_a_fault_of_several_nodes(places, most):
    wanted = dict(zip(places, ("Sin", "Cos", "Abs"), strict=False))
    part = gk.reduce(planted("residual", 400, wanted), has(*wanted.values()))
    assert ops(part) == list(wanted.values())
    assert part.runs <= most


def test_the_search_ends_minimal_whatever_the_test():
    for seed in range(200):
        items = list(range(random.Random(seed).randint(1, 12)))

        def fails(kept, seed=seed, items=items):
            return len(kept) == len(items) or (bool(kept) and random.Random(f"{seed}{sorted(kept)}").random() < 0.3)

        kept = without_spare(smallest(items, fails, lambda _, others: others[::-1], fails), fails)
        assert fails(kept)
        assert not any(map(fails, itertools.combinations(kept, len(kept) - 1)))


def test_the_cut_holds_the_real_values_and_keeps_open_sizes():
    part = gk.reduce(planted("chain", 9, {3: "Sin"}), has("Sin"), inputs=X)
    np.testing.assert_allclose(part.inputs["v2"], np.tanh(np.tanh(np.tanh(X))), rtol=1e-5)
    assert str(part.values()["shape"][0]) == "(batch, 4)"
    assert part.made_up == ()
    for model in (part, part.fix(), part.rename("v3", "out")):
        np.testing.assert_array_equal(model.run().inputs["v2"], part.inputs["v2"])
    np.testing.assert_array_equal(gk.verify(part, part).inputs["v2"], part.inputs["v2"])
    assert gk.verify(planted("chain", 9, {3: "Sin"}), part).status != "different"
    assert part.run(sizes={"batch": 5}).inputs["v2"].shape == (5, 4)
    assert part.with_inputs({"v2": "float32[7,4]"}).run().inputs["v2"].shape == (7, 4)


def test_a_nan_is_traced_to_the_node_that_makes_it():
    part = gk.reduce(planted("chain", 40, {11: "Log"}), lambda part: part.run().culprit is not None, inputs=X)
    assert ops(part) == ["Log"]
    assert np.isfinite(part.inputs["v10"]).all()


def test_the_saved_files_fail_in_onnxruntime_alone(tmp_path):
    part = gk.reduce(parsed(GATHERS), "onnxruntime", inputs=X)
    assert ops(part) == ["Gather"]
    assert "idx=8" in part.failure
    part.save(tmp_path / "bug.onnx")
    with pytest.raises(Exception, match="idx=8"):
        in_onnxruntime(tmp_path / "bug.onnx", np.load(tmp_path / "bug.inputs.npz"))
    assert gk.load(tmp_path / "bug.onnx").run(tmp_path / "bug.inputs.npz", partial=True).failure


def test_another_failure_does_not_count():
    model = parsed("""g (float[2,4] x) => (float[?] y, float[?] z) {
        top = ReduceMax <keepdims = 0> (x)  at = Cast <to = 7> (top)  y = Gather(x, at)
        low = Neg(at)  z = Gather(x, low)
    }""")
    with pytest.raises(Exception, match="idx=") as whole:
        in_onnxruntime(model.to_onnx(), {"x": X})
    part = gk.reduce(model, "onnxruntime", inputs=X)
    assert ops(part) == ["Gather"]
    assert part.failure.endswith(str(whole.value).partition("idx=")[2])


def test_values_behind_a_node_that_cannot_run_are_said_to_be_made_up():
    model = planted("wide", 30, {5: "Foo", 7: "Sin", 14: "Cos"})
    refused = gk.reduce(model, "onnxruntime", inputs=X)
    assert (ops(refused), refused.made_up) == (["Foo"], ())
    assert gk.reduce(model, has("Cos"), inputs=X).made_up == ()
    behind = gk.reduce(model, has("Sin"), inputs=X)
    assert behind.made_up == ("v6",)
    assert "'v6' are made up" in behind.caveats[0]
    onnx.checker.check_model(behind.to_onnx(), full_check=True)
    assert in_onnxruntime(behind.to_onnx(), behind.inputs)[0].shape == X.shape


def stored(part):
    return {one.name: onnx.numpy_helper.to_array(one).tolist() for one in part.to_onnx().graph.initializer}


def test_constants_stay_constants_and_unused_weights_go():
    model = parsed("""g (float[2,4] x) => (float[8] y) <float[4] w = {1, 2, 3, 4}> {
        a = Mul(x, w)  two = Constant <value_ints = [2]> ()  four = Add(two, two)  to = Add(four, four)
        b = Reshape(a, to)  y = Neg(b)
    }""")
    part = gk.reduce(model, has("Reshape"))
    assert (ops(part), list(part.inputs), stored(part)) == (["Reshape"], ["a"], {"to": [8]})
    assert ops(gk.reduce(model, has("Constant"))) == ["Constant"]


def test_a_computed_target_becomes_a_constant_only_if_that_keeps_the_failure():
    model = parsed("g (float[n,4] x) => (float[n,4] y) { a = Neg(x)  to = Shape(a)  y = Reshape(a, to) }")
    assert list(gk.reduce(model, has("Reshape"), inputs=X).inputs) == ["a", "to"]
    part = gk.reduce(model, lambda part: "Reshape" in ops(part) and "to" not in part.inputs, inputs=X)
    assert (ops(part), stored(part)) == (["Reshape"], {"to": [2, 4]})


@pytest.mark.parametrize(
    ("text", "more", "left"),
    [
        ("{ a = Neg(x)  b = Abs(nowhere)  y = Add(a, b) }", "", 1),
        ("{ a = Neg(x)  b = Abs(a)  b = Sin(x)  c = Cos(b)  y = Neg(c) }", "", 2),
        ("{ a = Neg(x)  b = Add(a, c)  c = Sin(b)  y = Neg(c) }", "", 2),
        ("{ a = Neg(x)  i = Cast <to = 7> (a)  b = Add(a, i)  y = Neg(b) }", "", 1),
        ("<int64[2,4] b> { a = Neg(x)  b = Abs(a)  y = Neg(b) }", "", 1),
        ("{ a = Neg(x)  b = Abs(a)  y = Neg(b) }", ', "ai.onnx.ml": 99', 1),
    ],
)
def test_a_model_that_does_not_load(text, more, left):
    part = gk.reduce(parsed(f"g (float[2,4] x) => (float[2,4] y) {text}", more=more), "onnxruntime")
    assert len(ops(part)) == left
    with pytest.raises(Exception, match="ONNXRuntimeError"):
        in_onnxruntime(part.to_onnx(), part.inputs)


LOOP = """g (float[2,4] x) => (float[2,4] y) <int64 trips = {9}, float step = {2}> {
    a = Abs(x)
    b = Loop(trips, , a) <body = body (int64 i, bool go, float[2,4] acc) => (bool on, float[2,4] next) {
        on = Identity(go)  less = Sub(acc, step)  %s  next = Add(less, nothing)
    }>
    y = Neg(b)
}"""


def test_it_goes_into_the_trip_of_a_loop_that_fails():
    model = parsed(LOOP % "row = Gather <axis = 1> (less, i)  top = ReduceMax(row)  nothing = Sub(top, top)")
    part = gk.reduce(model, "onnxruntime", inputs=X)
    assert ops(part) == ["Gather"]
    assert part.inputs["i"] == 4
    np.testing.assert_array_equal(part.inputs["less"], abs(X) - 10)
    assert "on trip 5 of 5" in part.caveats[0]


def test_it_takes_the_first_trip_that_fails():
    model = parsed(LOOP % "root = Sqrt(less)  nothing = Sub(root, root)")
    part = gk.reduce(model, lambda part: part.run().culprit is not None, inputs=np.full((2, 4), 7, np.float32))
    assert ops(part) == ["Sqrt"]
    assert (part.inputs["less"] == -1).all()


def test_a_loop_that_is_needed_stays_whole():
    part = gk.reduce(parsed(LOOP % "nothing = Sub(less, less)"), has("Loop"))
    assert ops(part)[0] == "Loop"
    assert "kept whole" in part.caveats[0]


def test_it_goes_into_a_branch_a_scan_and_a_function():
    model = parsed(
        """g (float[2,4] x) => (float[2,4] y) <bool yes = {1}> {
            a = Neg(x)
            y = If(yes) <
                then_branch = t () => (float[2,4] r) {
                    r = Scan(a) <num_scan_inputs = 1, body = s (float[4] row) => (float[4] out) {
                        out = local.F <slope = 0.5> (row)
                    }>
                },
                else_branch = e () => (float[2,4] r) { c = Cos(a)  r = Neg(c) }
            >
        }
        <domain: "local", opset_import: ["": 17]>
        F <slope> (x) => (y) { a = Add(x, x)  b = LeakyRelu <alpha: float = @slope> (a)  y = Neg(b) }""",
        more=', "local": 1',
    )
    part = gk.reduce(model, has("LeakyRelu"), inputs=X)
    assert ops(part) == ["LeakyRelu"]
    onnx.checker.check_model(part.to_onnx(), full_check=True)
    np.testing.assert_array_equal(in_onnxruntime(part.to_onnx(), part.inputs)[0], [-1, 4, -3, 8])
    other = gk.reduce(model, has("Cos"), inputs=X)
    assert ops(other) == ["Cos"]
    assert "do not take" in other.caveats[0]


@pytest.mark.parametrize("op", ["SequenceAt", "StringConcat", "Transpose"])
def test_sequences_strings_and_bfloat16_are_cut_saved_and_read_back(op, tmp_path):
    model = parsed(
        """g (float[2,4] x) => (float[1,4] y, string[2,4] t, float[4,2] z) <int64 one = {1}> {
            s = SplitToSequence(x)  y = SequenceAt(s, one)
            w = Cast <to = 8> (x)  t = StringConcat(w, w)
            h = Cast <to = 16> (x)  f = Transpose(h)  z = Cast <to = 1> (f)
        }""",
        opset=20,
    )
    part = gk.reduce(model, has(op), inputs=X)
    assert (ops(part), part.made_up) == ([op], ())
    part.save(tmp_path / "bug.onnx")
    ((name, found),) = gk.load(tmp_path / "bug.onnx").run([tmp_path / "bug.inputs.npz"]).outputs.items()
    np.testing.assert_array_equal(found, model.run(X)[name])


@pytest.mark.parametrize(("example", "op", "value"), [("netdef", "Relu", "conv#1"), ("jit", "relu", "hidden")])
def test_other_formats_are_reduced_in_their_own_operators(example, op, value, tmp_path):
    model = gk.example(example)
    part = gk.reduce(model, has(op))
    assert ops(part) == [op]
    part.save(tmp_path / "bug.onnx")
    (found,) = in_onnxruntime(tmp_path / "bug.onnx", np.load(tmp_path / "bug.inputs.npz"))
    np.testing.assert_array_equal(found, np.maximum(model.run()[value], 0))


def test_a_model_that_does_not_fail_is_an_error():
    model = planted("chain", 5, {})
    for fails, words in [
        (has("Sin"), "returns False"),
        ("reference", "runs it"),
        (("onnxruntime", "reference"), "agree"),
    ]:
        with pytest.raises(gk.GraphkitError, match=f"does not fail.*{words}"):
            gk.reduce(model, fails)
    with pytest.raises(gk.GraphkitError, match="fails='onnxruntime' reduces that"):
        gk.reduce(parsed(GATHERS), ("onnxruntime", "reference"), inputs=X)


@pytest.mark.parametrize(
    "options", [{"fails": 3}, {"fails": "ort"}, {"rtol": 1}, {"max_runs": 0}, {"seed": -1}, {"sizes": {"m": 1}}]
)
def test_bad_arguments(options):
    with pytest.raises(gk.GraphkitError):
        gk.reduce(planted("chain", 5, {}), **{"fails": bool, **options})


def after(calls, then):
    count = itertools.count(1)
    return lambda part: then() if next(count) > calls else has("Sin")(part)


def test_what_the_test_raises_is_not_swallowed():
    with pytest.raises(ZeroDivisionError):
        gk.reduce(planted("chain", 50, {9: "Sin"}), after(2, lambda: 1 / 0))


def test_a_budget_or_an_interrupt_keeps_the_best_so_far():
    def interrupt():
        raise KeyboardInterrupt

    model = planted("chain", 64, {9: "Sin"})
    for part in (gk.reduce(model, has("Sin"), max_runs=3), gk.reduce(model, after(3, interrupt))):
        assert "Sin" in ops(part)
        assert 1 < len(ops(part)) < 32
        assert not part.minimal
        assert "a smaller part may fail" in repr(part)
        np.testing.assert_array_equal(gk.reduce(part, has("Sin")).inputs["v8"], part.run()["v8"])
    with pytest.raises(KeyboardInterrupt):
        gk.reduce(model, after(0, interrupt))


def test_a_part_that_failed_by_chance_is_not_the_result():
    count = itertools.count()
    part = gk.reduce(planted("chain", 64, {50: "Sin"}), lambda part: next(count) == 1 or has("Sin")(part))
    assert "Sin" in ops(part)
    assert not part.minimal
    assert "flaky" in part.caveats[0]


def test_saving_damages_nothing(tmp_path):
    onnx.save(planted("chain", 5, {2: "Sin"}), tmp_path / "model.onnx")
    np.savez(tmp_path / "mine.inputs.npz", x=X)
    (tmp_path / "folder.onnx").mkdir()
    part = gk.reduce(tmp_path / "model.onnx", has("Sin"))
    part.save(tmp_path / "bug.onnx")
    part.save(tmp_path / "bug.onnx")
    before = {path: path.is_file() and path.read_bytes() for path in tmp_path.iterdir()}
    for name in ("model.onnx", "mine.onnx", "folder.onnx"):
        with pytest.raises(gk.GraphkitError):
            part.save(tmp_path / name)
    assert {path: path.is_file() and path.read_bytes() for path in tmp_path.iterdir()} == before


def test_a_name_stays_text_in_a_cell():
    model = gk.load(planted("chain", 5, {2: "Sin"})).rename("v1", "<script>").rename("n2", "<b>")
    html = gk.reduce(model, has("Sin"))._repr_mimebundle_()["text/html"]
    assert "&lt;script&gt;" in html
    assert "Sin &#x27;&lt;b&gt;" in html


def test_an_untyped_input_takes_its_arrays_type_and_a_value_may_be_the_input_itself():
    model = gk.load("""graph(%x : Tensor):
        %a : Tensor = aten::detach(%x)
        %y : Tensor = aten::relu(%a)
        return (%y)""")
    for op in ("detach", "relu"):
        part = gk.reduce(model, has(op), inputs=X)
        assert (ops(part), part.made_up) == ([op], ())
        (found,) = in_onnxruntime(part.to_onnx(), part.inputs)
        np.testing.assert_array_equal(found, X if op == "detach" else np.maximum(X, 0))


def test_values_too_large_to_keep_are_computed_again():
    x = np.full((2**21, 4), 0.5, np.float32)
    part = gk.reduce(planted("chain", 8, {2: "Sin"}), has("Sin"), inputs=x)
    np.testing.assert_allclose(part.inputs["v1"][-1], np.tanh(np.tanh(x[0])), rtol=1e-5)


def test_the_workbench_runs_a_part_on_its_inputs():
    text = '<ir_version: 9, opset_import: ["": 17]> g (float[2] x) => (float[2] y) { a = Neg(x) y = Abs(a) }'
    part = gk.reduce(text, lambda part: "Abs" in set(part.nodes()["op"]), inputs={"x": np.float32([7, 8])})
    bench = gk.inspect(part)
    assert bench.run().outputs["y"].tolist() == [7, 8]
    bench.rename("a", "b")
    assert bench.run().failure is None
    bench.undo()
    assert bench.run()["a"].tolist() == [-7, -8]
    assert "1 set of inputs" in bench.verify().reason


def test_a_simplified_part_keeps_its_inputs():
    text = '<ir_version: 9, opset_import: ["": 17]> g (float[2] x) => (float[2] y) { a = Neg(x) y = Abs(a) }'
    part = gk.reduce(text, lambda part: "Abs" in set(part.nodes()["op"]), inputs={"x": np.float32([7, 8])})
    np.testing.assert_array_equal(part.apply("simplify").run().outputs["y"], [7, 8])
