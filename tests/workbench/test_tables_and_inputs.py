"""Explain, Inputs, Counterparts, and what is uploaded or pasted."""

import tempfile

import pytest

import graphkit as gk
from tests.formats.prints.models import control_flow, printable, recorded
from tests.netdef.helpers import binary
from tests.workbench.helpers import FILTERING, HEADER, Browser, chain, replayed
from tests.workbench.test_requests import upload

PREDICT = """op { input: "x" input: "w" input: "b" output: "h" type: "FC" }
op { input: "h" output: "r" type: "Relu" } op { input: "r" output: "y" type: "Tanh" } external_output: "y" """
INIT = """op { output: "w" type: "ConstantFill" arg { name: "shape" ints: [3, 2] } arg { name: "value" f: 1 } }
op { output: "b" type: "ConstantFill" arg { name: "shape" ints: 3 } arg { name: "value" f: 2 } }"""
PAIR = HEADER + "g (float[batch, length] a, float[batch, 2] b) => (float[?, ?] y) { y = Concat <axis = 1> (a, b) }"


def explained(browser, name, axis):
    return browser.ask("explain", item=browser.select(name)["outputs"][0]["id"], axis=axis)


def test_explain_answers_first_and_folds_what_changes_nothing():
    browser = Browser(gk.inspect(chain(130)))
    found = explained(browser, "n129", 0)
    assert found["answer"] == "Axis 0 is batch. It comes from axis 0 of the input 'v0'."
    assert [part["count"] for part in found["parts"]] == [130, 1]
    table = browser.bench.model.explain("v130", 0)
    assert [step["value"] for part in found["parts"] for step in part["steps"]] == list(table["value"])


def test_explain_names_what_computes_a_size_and_why_one_is_unknown():
    assert explained(Browser(gk.inspect(PAIR)), "y", 1)["answer"] == (
        "Axis 1 is length + 2. It is computed by Concat from axis 1 of the input 'a'."
    )
    answer = explained(Browser(gk.inspect(FILTERING)), "spread", 0)["answer"]
    assert "Compress 'pick'" in answer and "known only once it runs" in answer


def test_explain_outlasts_an_axis_and_its_value():
    browser = Browser(gk.inspect(chain(3)))
    subject = browser.select("n1")
    item = subject["outputs"][0]["id"]
    browser.bench.set_inputs({"v0": "float16[5]"})
    assert browser.ask("explain", item=item, axis=1)["answer"].startswith("The dtype is float16.")
    browser.ask("bypass", item=subject["id"])
    assert browser.ask("explain", item=item, axis=0) is None


def typed(text, field):
    browser = Browser(gk.inspect(PAIR))
    first = browser.ask("table", name="inputs")["rows"][0]["item"]
    arguments = {"types": {}, "sizes": text} if field == "sizes" else {"types": {first: text}}
    return browser, browser.reply("set_inputs", **arguments)


@pytest.mark.parametrize(
    ("text", "field", "types"),
    [
        ("batch=1", "sizes", "[1,length] [1,2]"),
        ("batch = 1", "input", "[1,length] [1,2]"),
        ("batch=1 length=8", "sizes", "[1,8] [1,2]"),
        ('{"batch": 1, "length": 8}', "input", "[1,8] [1,2]"),
        ("batch: n; length: 8", "sizes", "[n,8] [n,2]"),
        ("float32[batch=1, length]", "input", "[1,length] [1,2]"),
        *((shape, "input", "[1,8] [batch,2]") for shape in ("1, 8", "1x8", "float32 1 × 8", "torch.Size([1, 8])")),
    ],
)
def test_inputs_takes_sizes_as_people_type_them(text, field, types):
    browser, _ = typed(text, field)
    wanted = [f"float32{shape}" for shape in types.split()]
    assert [row[1] for row in browser.rows("inputs")] == wanted
    assert replayed(browser.bench.code).to_onnx() == browser.bench.model.to_onnx()


@pytest.mark.parametrize(
    ("text", "cause"),
    [("bach=1", "did you mean 'batch'"), ("batch", "batch=1"), ("batch=1, batch=2", "both"), ("batch=1.5", "number")],
)
def test_inputs_says_what_it_cannot_take(text, cause):
    assert cause in typed(text, "sizes")[1]["error"]["message"]


def test_a_shape_alone_is_not_called_done_where_the_dtype_is_needed():
    browser = Browser(gk.inspect(PREDICT, init_net=INIT))
    source = browser.ask("table", name="inputs")["rows"][0]["item"]
    assert "as in float32[1,2]" in browser.reply("set_inputs", types={source: "1x2"})["error"]["message"]
    assert browser.summary["position"] == 0


def test_counterparts_follows_later_steps():
    browser = Browser(gk.inspect(PREDICT, init_net=INIT, inputs={"x": "float32[n,2]"}))
    browser.ask("lower")

    def shown():
        return {row[0]: tuple(row[2:]) for row in browser.rows("counterparts")}

    for old, new in [("r", "active"), ("h", "r"), ("x", "image"), ("w", "matrix"), ("active", "last")]:
        subject = browser.select(old)
        browser.ask("rename", item=next((port["id"] for port in subject["outputs"]), subject["id"]), name=new)
    browser.ask("set_inputs", types={}, sizes="n=4")
    assert [shown()[name][0] for name in "rhxwy"] == ["last", "r", "image", "matrix", "y"]
    assert shown()["r"] == ("last", "float32[4,3]")
    browser.ask("bypass", item=browser.select("last")["id"])
    assert shown()["r"] == (None, None, "removed")
    browser.bench.undo()
    assert shown()["r"] == ("last", "float32[4,3]")


@pytest.mark.parametrize(
    ("files", "used"),
    [
        ("predict_net.pb predict_net.pbtxt init_net.pb", "predict_net.pb init_net.pb"),
        ("predict_net.pbtxt INIT_net.pb", "predict_net.pbtxt INIT_net.pb"),
        ("deploy.pbtxt train.pb init.pb init.pbtxt notes.md", "deploy.pbtxt init.pb"),
        ("net.pb net.pbtxt", "net.pb"),
    ],
)
def test_an_upload_keeps_the_init_net_and_names_what_it_leaves(files, used):
    texts = {name: INIT if "init" in name.lower() else PREDICT for name in files.split()}
    browser = Browser(gk.inspect())
    contents = {name: binary(text) if name.endswith(".pb") else text.encode() for name, text in texts.items()}
    notice = browser.ask("open", kind="upload", source=upload(browser, contents), compare=False)["notice"]
    assert {name for name in texts if f'"{name}"' in browser.bench.code} == set(used.split())
    assert all(name in notice.partition("Not used:")[2] for name in texts.keys() - used.split())
    assert bool(notice) == (files != used)
    assert ("no-weights" in [found.code for found in browser.bench.model.diagnose()]) == ("init" not in used.lower())


def test_an_upload_to_compare_with_names_what_it_leaves_too():
    browser = Browser(gk.inspect(chain(2)))
    ticket = upload(browser, {"other.onnx": chain(3).SerializeToString(), "labels.txt": b"cat"})
    notice = browser.ask("open", kind="upload", source=ticket, compare=True)["notice"]
    assert notice == "Opened other.onnx. Not used: labels.txt."


@pytest.mark.parametrize(
    "text",
    [
        "hello",
        "model.onnx",
        __file__,
        "first line\nsecond line",
        recorded("control_flow")[:700],
        printable(control_flow())[:300],
        PREDICT[:50],
        'op { input: "a\nb" }',
        HEADER + "g (float[2] x) => (float[2] y) {\n y = Relu(x\n}",
    ],
    ids=lambda _: "",
)
def test_an_error_about_pasted_text_speaks_of_the_text(text):
    browser = Browser(gk.inspect())
    ticket = upload(browser, {"pasted.txt": text.encode()})
    message = browser.reply("open", kind="paste", source=ticket, compare=False)["error"]["message"]
    assert message.startswith("line ")
    assert not any(
        part in message for part in ("no such file", "\\n", "pasted.txt", f"{tempfile.gettempdir()}/graphkit")
    )
