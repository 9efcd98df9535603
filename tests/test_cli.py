import csv
import io
import json
import os
import re
import select
import shlex
import socket
import subprocess
import sys
import time
import urllib.error
import urllib.request
from xml.etree import ElementTree

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx.reference import ReferenceEvaluator

import graphkit as gk
from graphkit.cli import build_parser, main
from graphkit.cli.lab import prepare_notebook
from tests.formats.samples import small

PRINT = "It fails:\r\ngraph(%x : Tensor):\r\n%y : Tensor = aten::relu(%x)\r\nreturn (%y)\r\n"


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(small(), "sound.onnx")
    gk.example("loop").save("loop.onnx")
    (tmp_path / "page.onnx").write_text("<!doctype html>")


@pytest.fixture
def graphkit(capsys, monkeypatch):
    def run(*words, stdin=""):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin.encode())))
        status = main(words)
        captured = capsys.readouterr()
        return status, captured.out, captured.err

    return run


@pytest.mark.parametrize(
    ("names", "status"), [(["sound"], 0), (["loop", "sound"], 1), (["page", "loop"], 2), (["missing"], 2)]
)
def test_check_exits_with_the_worst_outcome(graphkit, names, status):
    assert graphkit("check", *(f"{name}.onnx" for name in names))[0] == status


def test_check_json_has_an_entry_for_each_file(graphkit):
    page, loop = json.loads(graphkit("check", "--json", "page.onnx", "loop.onnx")[1])
    assert "HTML page" in page["problem"]
    assert "loop_cond_to_bool" in [finding["fix"] for finding in loop["findings"]]


def test_fix_in_place_says_what_it_did_and_the_result_runs(graphkit):
    status, out, _ = graphkit("fix", "loop.onnx", "-o", "loop.onnx")
    assert status == 0
    assert "loop_cond_to_bool" in out
    assert "outputs same" in out
    x = np.array([[1], [2]], np.float32)
    (y,) = onnxruntime.InferenceSession("loop.onnx").run(None, {"x": x})
    np.testing.assert_allclose(y, np.hstack([np.tanh(x), x / 2]), rtol=1e-5)


def test_fix_converts_a_pasted_print_and_claims_no_proof(graphkit):
    status, out, _ = graphkit("fix", "-", "--input", "x=float32[2]", "-o", "out.onnx", stdin=PRINT)
    assert (status, "not compared" in out, "expected=" in out) == (0, True, False)
    (y,) = onnxruntime.InferenceSession("out.onnx").run(None, {"x": np.array([-1, 2], np.float32)})
    assert list(y) == [0, 2]


def test_advice_names_the_flag(graphkit):
    status, _, err = graphkit("fix", "-", "-o", "out.onnx", stdin=PRINT)
    assert (status, "--input NAME=TYPE" in err) == (2, True)


def test_shapes_follow_the_given_input(graphkit):
    rows = json.loads(graphkit("shapes", "-", "--json", "--input", "x=float32[n,3]", stdin=PRINT)[1])
    assert [(row["name"], row["dtype"], row["shape"]) for row in rows] == [(name, "float32", ["n", 3]) for name in "xy"]


def test_draw_writes_svg_and_html(graphkit, tmp_path):
    for name in ("out.svg", "out.html"):
        assert graphkit("draw", "loop.onnx", "-o", name)[0] == 0
    assert "Concat" in "".join(ElementTree.parse("out.svg").getroot().itertext())
    assert "<html" in (tmp_path / "out.html").read_text(encoding="utf-8")


def test_diff_exits_by_whether_the_models_differ(graphkit):
    gk.load("sound.onnx").set_attribute("h", "slope", 0.5).save("other.onnx")
    assert graphkit("diff", "sound.onnx", "sound.onnx")[0] == 0
    status, out, _ = graphkit("diff", "sound.onnx", "other.onnx")
    assert (status, "slope" in out) == (1, True)


def test_survey_prints_csv(graphkit):
    status, out, _ = graphkit("survey", ".", "--csv")
    rows = {os.path.basename(row["path"]): row for row in csv.DictReader(io.StringIO(out))}
    assert (status, rows["loop.onnx"]["fix_clears"], rows["sound.onnx"]["errors"]) == (2, "True", "0")


def test_names_stay_text_in_a_terminal_and_a_spreadsheet(graphkit):
    model = small()
    model.graph.node[0].input[1] = "=cmd()\x1b[2J\n\u202e"
    onnx.save(model, "hostile.onnx")
    for words in (["check"], ["shapes"], ["shapes", "--csv"], ["shapes", "--json"]):
        out = graphkit(*words, "hostile.onnx")[1]
        assert "=cmd()" in out
        assert not set(out) & {"\x1b", "\u202e"}
    cells = [cell for row in csv.reader(io.StringIO(graphkit("shapes", "--csv", "hostile.onnx")[1])) for cell in row]
    assert not any(cell.startswith("=") for cell in cells)


def test_colour_shows_only_on_a_terminal(graphkit, monkeypatch):
    monkeypatch.delenv("NO_COLOR", raising=False)
    monkeypatch.setenv("TERM", "xterm")
    assert "\x1b[" not in graphkit("check", "loop.onnx")[1]
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    assert "\x1b[31merror" in graphkit("check", "loop.onnx")[1]


@pytest.mark.parametrize(
    "words",
    [
        ["fix", "loop.onnx", "-o", "out.onnx", "--pass", "nonsense"],
        ["fix", "sound.onnx", "-o", "no/such/out.onnx", "--no-verify"],
        ["draw", "loop.onnx", "-o", "out.mp3"],
        ["shapes", "loop.onnx", "--input", "x=float33[2]"],
        ["shapes", "loop.onnx", "--input", "nobody=float32[2]"],
        ["shapes", "-"],
        ["shapes", "sound.onnx", "--opset", "0"],
        ["diff", "-", "-"],
        ["lab", "page.onnx"],
        ["diff", "sound.onnx", "sound.onnx", "--seed", "0"],
        ["diff", "sound.onnx", "sound.onnx", "--top", "3"],
        ["fix", "loop.onnx", "-o", "out.onnx", "--keep", "Add"],
        ["run", "loop.onnx", "--feed", "page.onnx"],
        ["run", "loop.onnx", "--value", "nobody"],
        ["run", "loop.onnx", "-o", "loop.onnx"],
        ["profile", "page.onnx"],
        ["check", "--json"],
        ["check", "sound.onnx", "--runtime", "cuda"],
        ["run", "sound.onnx", "--runtime", "openvin"],
        ["profile", "sound.onnx", "--runtime", "tensorrt"],
        ["fix", "sound.onnx", "-o", "out.onnx", "--runtime", "cuda"],
        ["fix", "sound.onnx", "-o", "out.onnx", "--no-verify", "--rtol", "1"],
        ["simplify", "sound.onnx", "-o", "out.onnx", "--skip", "nonsense"],
        ["verify", "sound.onnx"],
        ["verify", "sound.onnx", *["--runtime", "reference"] * 3],
        ["reduce", "sound.onnx", "-o", "out.onnx"],
        ["reduce", "loop.onnx", "-o", "loop.onnx"],
        ["reduce", "loop.onnx", "-o", "out.onnx", "--rtol", "1"],
        ["reduce", "loop.onnx", "-o", "out.onnx", "--command", "false"],
        ["reduce", "loop.onnx", "-o", "out.onnx", "--command", "no-such-program {model}"],
        ["shapes", "sound.onnx", "--weights", "page.onnx"],
        ["shapes", "sound.onnx", "--extend", "missing.py"],
    ],
)
def test_a_mistake_is_a_message(graphkit, words):
    status, _, err = graphkit(*words)
    assert (status, err.startswith("graphkit: ")) == (2, True)


def test_a_dash_as_output_writes_no_file_of_that_name(graphkit, tmp_path):
    with pytest.raises(SystemExit, match="2"):
        graphkit("fix", "loop.onnx", "-o", "-")
    assert not (tmp_path / "-").exists()


def test_lab_never_replaces_a_notebook(tmp_path):
    (tmp_path / "loop.ipynb").write_text("mine")
    arguments = build_parser().parse_args(["lab", "loop.onnx"])
    assert [prepare_notebook(arguments).name for _ in range(2)] == ["loop-2.ipynb"] * 2
    assert (tmp_path / "loop.ipynb").read_text() == "mine"


def wait_until_listening(port):
    """The server prints its address a moment before it listens."""
    for _ in range(600):
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", port)) == 0:
                return
        time.sleep(0.1)


def test_lab_prints_a_loopback_address_whose_token_opens_the_notebook(tmp_path):
    folders = {f"JUPYTER_{kind}_DIR": str(tmp_path / kind) for kind in ("CONFIG", "RUNTIME", "DATA")}
    command = [sys.executable, "-m", "graphkit", "lab", "loop.onnx", "--no-browser", "--port", "0"]
    with subprocess.Popen(
        command, env=os.environ | folders, stdin=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
    ) as server:
        try:
            addresses = (
                re.search(r"(http://127\.0\.0\.1:\d+)/lab/tree/loop\.ipynb\?token=(\w+)", line)
                for line in server.stderr
            )
            base, token = next(filter(None, addresses)).groups()
            wait_until_listening(int(base.rpartition(":")[2]))
            fetch = urllib.request.build_opener(urllib.request.ProxyHandler({})).open
            with fetch(f"{base}/api/contents/loop.ipynb?token={token}") as reply:
                assert "gk.inspect('loop.onnx')" in json.load(reply)["content"]["cells"][0]["source"]
            with pytest.raises(urllib.error.HTTPError, match="403"):
                fetch(f"{base}/api/contents/loop.ipynb")
        finally:
            server.kill()


def test_runs_take_the_users_inputs_and_sizes(graphkit, tmp_path):
    text = (
        '<ir_version: 9, opset_import: ["": 18]> g (float[n] x) => (float[n] %s, float[n] %s) { a = %s(x) b = Neg(x) }'
    )
    gk.load(text % ("a", "b", "Relu")).save("relu.onnx")
    gk.load(text % ("b", "a", "Abs")).save("abs.onnx")
    np.savez("up.npz", x=np.ones(3))
    np.savez("down.npz", x=-np.ones(2))
    words = ("diff", "relu.onnx", "abs.onnx", "--verify", "--feed", "up.npz")
    assert re.search("outputs same: .* order of the outputs", graphkit(*words)[1])
    assert "outputs different" in graphkit(*words, "--feed", "down.npz")[1]
    assert graphkit("check", "relu.onnx", "--runtime", "--feed", "up.npz", "--feed", "down.npz")[0] == 0
    for wrong in (["--runtime", "--size", "m=3"], ["--size", "n=3"], ["--runtime", "--feed", "page.onnx"]):
        assert graphkit("check", "relu.onnx", *wrong)[0] == 2


def test_a_model_that_does_not_run_is_reported_first(graphkit):
    gk.load('<ir_version: 4, opset_import: ["": 9]> g (float[2] x) => (y) { y = ConstantLike(x) }').save("old.onnx")
    printed = graphkit("diff", "old.onnx", "old.onnx", "--verify")[1]
    assert printed.index("does not run") < printed.index("outputs same")


NORM = """<ir_version: 9, opset_import: ["": 18]> g (float[n,4] x) => (float[n,4] y) <int64[1] last = {-1}> {
    h = Cast<to=%d>(x) [square] s = Mul(h, h) m = ReduceMean(s, last) r = Sqrt(m) q = Div(h, r) y = Cast<to=1>(q) }"""
LARGE = np.float32([[-1000, 2000, 3000, 4000]])


def strict_json(text):
    return json.loads(text, parse_constant=pytest.fail)


@pytest.fixture
def norms():
    gk.load(NORM % 1).save("full.onnx")
    gk.load(NORM % 10).save("half.onnx")
    np.savez("large.npz", x=LARGE)


def test_run_saves_and_prints_arrays(graphkit, norms):
    status, out, _ = graphkit("run", "full.onnx", "--feed", "large.npz", "--value", "s", "-o", "out.npz")
    assert (status, out.startswith("ran: ")) == (0, True)
    with np.load("out.npz") as saved:
        np.testing.assert_allclose(saved["y"], LARGE / np.sqrt(np.mean(LARGE**2)), rtol=1e-6)
        np.testing.assert_array_equal(saved["s"], LARGE**2)
    np.save("x.npy", np.float32([[1, 2, 3, 4]]))
    assert "s =\n[[ 1.  4.  9. 16.]]" in graphkit("run", "full.onnx", "--feed", "x.npy", "--value", "s")[1]
    assert graphkit("run", "full.onnx", "--feed", "large.npz", "-o", "./large.npz")[0] == 2
    np.testing.assert_array_equal(np.load("large.npz")["x"], LARGE)


def test_run_saves_what_numpy_would_pickle(graphkit):
    gk.load("""<ir_version: 9, opset_import: ["": 18]> g (float[2] x) => (file, b, t) {
        file = SequenceConstruct(x, x) b = Cast<to=16>(x) t = Cast<to=8>(x) }""").save("odd.onnx")
    np.savez("x.npz", x=[1.5, 2])
    assert graphkit("run", "odd.onnx", "--feed", "x.npz", "-o", "out.npz")[0] == 0
    saved = {name: list(array) for name, array in np.load("out.npz").items()}
    assert saved == {"file.0": [1.5, 2], "file.1": [1.5, 2], "b": [1.5, 2], "t": ["1.5", "2"]}


def test_run_exits_1_at_an_overflow_in_every_format(graphkit, norms):
    words = ("run", "half.onnx", "--feed", "large.npz")
    status, out, _ = graphkit(*words)
    assert (status, bool(re.match("spoiled: .*born at Mul 'square'", out))) == (1, True)
    assert "`graphkit fix --pass to_float16 --feed FILE` keeps" in out
    status, out, _ = graphkit(*words, "--json")
    assert (status, strict_json(out)["births"][0]["node"]) == (1, "square")
    status, out, err = graphkit(*words, "--csv")
    rows = {row["name"]: row for row in csv.DictReader(io.StringIO(out))}
    assert (status, float(rows["x"]["min"]), rows["s"]["inf"], "square" in err) == (1, -1000, "4", True)


def test_run_exits_1_at_an_underflow_and_at_a_failing_node(graphkit):
    head = '<ir_version: 9, opset_import: ["": 18]>'
    np.savez("x.npz", x=[1e-4], at=[5])
    tiny = head + "g (float16[1] x, int64[1] at) => (y) { s = Mul(x, x) y = Div(s, x) }"
    assert graphkit("run", "-", "--feed", "x.npz", stdin=tiny)[0] == 1
    beyond = head + "g (float[1] x, int64[1] at) => (y) { s = Neg(x) [pick] y = Gather(s, at) }"
    status, out, err = graphkit("run", "-", "--feed", "x.npz", "-o", "out.npz", stdin=beyond)
    assert (status, out.startswith("failed: Gather 'pick'"), "not written" in err) == (1, True, True)


def test_a_mistaken_run_says_what_to_give(graphkit, norms, capsys):
    np.savez("other.npz", pixels=LARGE)
    assert "the model takes 'x'" in graphkit("run", "full.onnx", "--feed", "other.npz")[2]
    assert "add -o" in graphkit("run", "full.onnx", "--json", "--value", "s")[2]
    with pytest.raises(SystemExit):
        graphkit("run", "full.onnx", "--input", "large.npz")
    assert "--feed takes arrays" in capsys.readouterr().err


def test_run_takes_a_seed_and_sizes(graphkit, norms):
    def first_row(*words):
        return strict_json(graphkit("run", "full.onnx", "--json", "--size", "n=7", *words)[1])["values"][0]

    assert first_row()["shape"] == [7, 4]
    assert first_row() == first_row("--seed", "0") != first_row("--seed", "1")


def test_profile_lists_the_slowest_first(graphkit, norms):
    report = strict_json(graphkit("profile", "full.onnx", "--json", "--size", "n=64")[1])
    seconds = [row["seconds"] for row in report["rows"]]
    assert (seconds, report["sizes"]) == (sorted(seconds, reverse=True), {"n": 64})
    assert "square" in [row["node"] for row in report["rows"]]
    status, out, _ = graphkit("profile", "full.onnx", "--top", "2")
    assert (status, out.count("%"), f"{len(seconds) - 2} more rows" in out) == (0, 2, True)
    assert "(all)" in graphkit("profile", "full.onnx", "--by", "scope", "--optimize")[1]


def test_diff_leads_with_the_verdict_and_the_worst_layer(graphkit, norms):
    words = ("diff", "full.onnx", "half.onnx", "--verify", "--feed", "large.npz")
    status, out, _ = graphkit(*words)
    verdict, heading, worst, *_ = out.splitlines()
    assert (status, verdict.startswith("outputs different"), heading.startswith("worst")) == (1, True, True)
    assert "Mul 'square'" in worst
    report = strict_json(graphkit(*words, "--json", "--top", "1")[1])
    assert [row["node"] for row in report["verification"]["blame"]] == ["square"]
    assert {"h", "s"} <= {row["name"] for row in report["values"]}
    assert graphkit(*words, "--atol", "10")[1].startswith("outputs same")


def test_check_shows_the_size_requirements(graphkit):
    text = '<ir_version: 9, opset_import: ["": 18]> g (float[n] x) => (y) <int64[2] s = {-1,4}> { y = Reshape(x, s) }'
    status, out, _ = graphkit("check", "-", stdin=text)
    assert (status, "n % 4 == 0" in out) == (0, True)
    (report,) = strict_json(graphkit("check", "-", "--json", stdin=text)[1])
    assert [row["condition"] for row in report["requirements"]] == ["n % 4 == 0"]


def test_fix_converts_to_float16_by_the_inputs_given(graphkit, norms):
    words = ("fix", "full.onnx", "--pass", "to_float16", "--feed", "large.npz", "-o", "out.onnx", "--float16-ports")
    assert graphkit(*words, "--no-verify")[0] == 0
    (y,) = ReferenceEvaluator("out.onnx").run(None, {"x": LARGE.astype("float16")})
    assert y.dtype == "float16"
    np.testing.assert_allclose(y, LARGE / np.sqrt(np.mean(LARGE**2)), rtol=2e-3)
    status, out, _ = graphkit(*words, "--keep", "Div")
    assert (status, "--keep names 'Div'" in out, "outputs same" in out) == (0, True, True)


def test_fix_gives_a_pass_its_options_and_reports_a_changed_input(graphkit, norms):
    words = ("fix", "full.onnx", "-o", "out.onnx", "--no-verify")
    assert "--pass NAME:OPTION=VALUE" in graphkit(*words, "--pass", "set_opset")[2]
    assert graphkit(*words, "--pass", "set_opset:version=17")[0] == 0
    assert onnx.load("out.onnx").opset_import[0].version == 17
    assert graphkit(*words, "--input", "n=1")[1].startswith("changed: set 'n' to 1")


@pytest.mark.parametrize("columns", [40, 90])
def test_a_narrow_terminal_loses_nothing(graphkit, monkeypatch, columns):
    name = "encoder_layer_0_attention_output_dense"
    text = (NORM % 1).replace(" y)", f" {name})").replace("y =", f"{name} =")
    piped = graphkit("run", "-", "--all", stdin=text)[1]
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    monkeypatch.setenv("NO_COLOR", "1")
    monkeypatch.setenv("COLUMNS", str(columns))
    out = graphkit("run", "-", "--all", stdin=text)[1]
    assert max(map(len, out.splitlines())) <= columns < max(map(len, piped.splitlines()))
    assert set(piped.split()) - {"name"} <= set(out.replace("=", " ").split())


def test_names_stay_text_in_a_run(graphkit, norms):
    name, model = "=cmd()\x1b[2J\u202e", onnx.load("half.onnx")
    model.graph.node[1].name = model.graph.node[1].output[0] = model.graph.node[2].input[0] = name
    onnx.save(model, "half.onnx")
    commands = (["run", "--value", name], ["run", "--csv"], ["profile"], ["diff", "--verify", "full.onnx"])
    for words in commands:
        printed = "".join(graphkit(*words, "half.onnx", "--feed", "large.npz")[1:])
        assert "=cmd()" in printed
        assert not set(printed) & {"\x1b", "\u202e"}


def test_ctrl_c_ends_a_run_quietly(graphkit, norms, monkeypatch):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr("graphkit.runs.activations.isolated", interrupt)
    assert graphkit("run", "full.onnx", "-o", "out.npz") == (130, "", "")
    assert not os.path.exists("out.npz")


CHAIN = """<ir_version: 9, opset_import: ["": 18]> g (float[n,2] x) => (float[n,2] y) <float[2] w = {1, -9}> {
    [add] a = Add(x, w) [copy] b = Identity(a) [root] c = Sqrt(b) [negate] y = Neg(c) }"""
# Its Sqrt is wrong.
OWN_RUNTIME = """
import onnx, onnxruntime
from graphkit.extend import runtime

@runtime("crooked")
def load(path):
    model = onnx.load(path)
    for node in model.graph.node:
        node.op_type = node.op_type.replace("Sqrt", "Abs")
    session = onnxruntime.InferenceSession(model.SerializeToString())
    return lambda feeds: session.run(None, dict(feeds))
"""
X = np.float32([[3, 25]])


@pytest.fixture
def chain(tmp_path):
    gk.load(CHAIN).save("chain.onnx")
    np.savez("x.npz", x=X)
    (tmp_path / "own.py").write_text(OWN_RUNTIME)


def operators(path):
    return [node.op_type for node in onnx.load(path).graph.node]


@pytest.mark.parametrize(
    "words",
    [["--runtime", "chain.onnx", "loop.onnx"], ["chain.onnx", "loop.onnx", "--runtime"]]
    + [["--runtime", name, "chain.onnx", "loop.onnx"] for name in ("cpu", "onnxruntime:all", "openvino")],
)
def test_check_takes_a_runtime_with_or_without_a_name(graphkit, chain, words):
    reports = strict_json(graphkit("check", "--json", *words)[1])
    assert [(report["file"], report["problem"]) for report in reports] == [("chain.onnx", None), ("loop.onnx", None)]


def test_every_run_takes_a_runtime_of_the_users_own(graphkit, chain):
    own = ("--feed", "x.npz", "--extend", "own.py")
    assert graphkit("run", "chain.onnx", *own, "--runtime", "crooked", "-o", "y.npz")[0] == 0
    np.testing.assert_array_equal(np.load("y.npz")["y"], [[-4, -16]])
    pair = (*own, "--runtime", "onnxruntime", "--runtime", "crooked")
    status, out, _ = graphkit("verify", "chain.onnx", *pair, "--json")
    assert (status, strict_json(out)["blame"][0]["node"]) == (1, "root")
    assert graphkit("verify", "chain.onnx", *pair, "--atol", "20")[0] == 0
    assert (graphkit("fix", "chain.onnx", *pair, "-o", "out.onnx")[0], os.path.exists("out.onnx")) == (1, False)
    assert graphkit("reduce", "chain.onnx", *pair, "-o", "bug.onnx")[0] == 0
    assert operators("bug.onnx") == ["Sqrt"]
    np.testing.assert_array_equal(np.load("bug.inputs.npz")["b"], [[4, 16]])


def test_verify_exits_by_the_outputs_alone_and_only_on_proof(graphkit, chain):
    gk.load(CHAIN).bypass("copy").save("short.onnx")
    assert graphkit("verify", "chain.onnx", "short.onnx", "--feed", "x.npz")[0] == 0
    for y, status in (([[-2, -4]], 0), ([[-2, -5]], 1)):
        np.savez("y.npz", y=np.float32(y))
        assert graphkit("verify", "chain.onnx", "--feed", "x.npz", "--expected", "y.npz")[0] == status
    status, out, _ = graphkit("verify", "loop.onnx", "sound.onnx")
    assert (status, out.startswith("outputs same")) == (1, False)


def test_fix_proves_a_conversion_by_the_expected_outputs(graphkit):
    np.save("x.npy", np.float32([-1, 2]))
    np.save("y.npy", np.float32([0, 2]))
    words = ("fix", "-", "--input", "x=float32[2]", "-o", "out.onnx", "--pass", "set_opset:version=13")
    status, out, _ = graphkit(*words, "--feed", "x.npy", "--expected", "y.npy", stdin=PRINT)
    assert (status, "outputs same" in out, onnx.load("out.onnx").opset_import[0].version) == (0, True, 13)


@pytest.mark.parametrize("words", [["simplify"], ["fix", "--pass", "simplify"]])
def test_simplify_says_what_it_did_and_verifies_it(graphkit, chain, words):
    status, out, _ = graphkit(*words, "chain.onnx", "-o", "out.onnx", "--feed", "x.npz")
    assert (status, "outputs same" in out, "nothing was changed" in out) == (0, True, False)
    assert operators("out.onnx") == ["Add", "Sqrt", "Neg"]
    assert "nothing was changed" in graphkit(*words, "out.onnx", "-o", "out.onnx", "--no-verify")[1]


def test_weights_from_a_file_are_a_change(graphkit, chain):
    np.savez("w.npz", w=np.float32([6, 0]))
    out = graphkit("fix", "chain.onnx", "--weights", "w.npz", "-o", "out.onnx", "--feed", "x.npz")[1]
    assert ("nothing was changed" in out, "not verified" in out) == (False, True)
    np.testing.assert_array_equal(onnxruntime.InferenceSession("out.onnx").run(None, {"x": X})[0], [[-3, -5]])


def test_reduce_by_a_refusal_by_nan_and_by_a_command(graphkit, chain, tmp_path):
    gk.load(CHAIN.replace("Neg", "Nonsense")).save("unknown.onnx")
    status, out, _ = graphkit("reduce", "unknown.onnx", "-o", "bug.onnx")
    assert (status, operators("bug.onnx"), "Nonsense" in out) == (0, ["Nonsense"], True)
    assert graphkit("reduce", "chain.onnx", "-o", "bug.onnx", "--nan")[0] == 0
    assert operators("bug.onnx") == ["Sqrt"]
    assert graphkit("run", "bug.onnx", "--feed", "bug.inputs.npz")[0] == 1
    (tmp_path / "compile.py").write_text(
        "import sys\nmodel = open(sys.argv[1], 'rb').read()\nprint('no Neg here')\n"
        "sys.exit(3 if b'Neg' in model else 4 if b'Add' in model else 0)"
    )
    command = shlex.join([sys.executable, "compile.py", "{model}"])
    status, out, _ = graphkit("reduce", "chain.onnx", "-o", "bug.onnx", "--command", command)
    assert (status, operators("bug.onnx"), "exits with 3: no Neg here" in out) == (0, ["Neg"], True)


MASKED = """<ir_version: 9, opset_import: ["": 17, "local": 1]>
g (float[1,2] x) => (float[1,2] y) <float[2] keep = {1, 0}, float two = {2}, int64 trips = {40}> {
    mask = Log(keep) scores = Add(x, mask) shares = Softmax(scores) %s
}
<domain: "local", opset_import: ["": 17]> F (a) => (b) { negative = Neg(a) b = Sqrt(negative) }"""
LATE_IN_A_LOOP = """start = Add(shares, two) y = Loop(trips, , start) <body = b (int64 i, bool c, float[1,2] v)
    => (bool d, float[1,2] w) { d = Identity(c) root = Sqrt(v) square = Mul(root, root) w = Sub(square, shares) }>"""


@pytest.mark.parametrize(
    ("ending", "operator"),
    [
        ("low = Sub(shares, two) root = Sqrt(low) y = Abs(root)", "Sqrt"),
        ("large = Div(two, shares) y = Abs(large)", "Div"),
        ("y = local.F(shares)", "Sqrt"),
        (LATE_IN_A_LOOP, "Sqrt"),
    ],
)
def test_reduce_by_nan_passes_over_a_mask(graphkit, chain, ending, operator):
    gk.load(MASKED % ending).save("masked.onnx")
    assert graphkit("reduce", "masked.onnx", "--nan", "--feed", "x.npz", "-o", "bug.onnx")[0] == 0
    assert operators("bug.onnx") == [operator]
    feeds = dict(np.load("bug.inputs.npz"))
    assert all(np.isfinite(array).all() for array in feeds.values())
    assert not np.isfinite(onnxruntime.InferenceSession("bug.onnx").run(None, feeds)[0]).all()


def test_a_command_that_runs_out_of_time_ends_with_its_children(graphkit):
    """The child holds a pipe open, whose reader sees the end only when the child is gone."""
    os.mkfifo("pipe")
    reader = os.open("pipe", os.O_RDONLY | os.O_NONBLOCK)
    words = ("--command", "sh -c '(echo begun; sleep 60) > pipe & wait' {model}", "--timeout", "1", "--max-runs", "1")
    assert "takes more than 1 seconds" in graphkit("reduce", "sound.onnx", "-o", "bug.onnx", *words)[1]
    with open(reader, "rb", buffering=0) as pipe:
        assert pipe.read(6) == b"begun\n"
        assert select.select([pipe], [], [], 20)[0]


def test_no_file_of_arrays_is_lost_and_reduce_says_so_before_it_searches(graphkit, chain, tmp_path):
    np.savez("bug.inputs.npz", x=X)
    status, out, err = graphkit("reduce", "chain.onnx", "--nan", "-o", "bug.onnx")
    assert (status, out, "no reduction wrote" in err) == (2, "", True)
    for flag in ("--feed", "--weights", "--expected"):
        assert "is read by this run" in graphkit("simplify", "chain.onnx", flag, "x.npz", "-o", "x.npz")[2]


def test_weights_that_change_nothing_are_no_change_and_warnings_are_shown(graphkit, chain):
    np.savez("w.npz", w=gk.load(CHAIN).weight("w"), spare=1)
    _, out, err = graphkit("fix", "chain.onnx", "--weights", "w.npz", "-o", "out.onnx", "--feed", "x.npz")
    assert ("nothing was changed" in out, "--weights" in out) == (True, False)
    assert err == "graphkit: warning: not every array was used: the model has no weight 'spare'\n"


def test_weights_hide_no_difference_between_two_models(graphkit, chain):
    gk.load(CHAIN).with_weights({"w": [6, 0]}).save("other.onnx")
    gk.load(CHAIN).extract(["x", "w"], ["y"]).save("open.onnx")
    np.savez("w.npz", w=gk.load(CHAIN).weight("w"))
    for first, second, status in (("open", "chain", 0), ("other", "open", 1), ("chain", "other", 2)):
        assert (
            graphkit("verify", f"{first}.onnx", f"{second}.onnx", "--weights", "w.npz", "--feed", "x.npz")[0] == status
        )


@pytest.mark.parametrize(
    ("words", "advice"),
    [
        ("reduce unknown.onnx -o b.onnx --runtime cpu --runtime reference", "--runtime onnxruntime alone"),
        ("reduce unknown.onnx -o b.onnx --max-runs 0", "--max-runs takes"),
        ("reduce unknown.onnx -o b.onnx --max-runs 1", "`graphkit reduce` goes on"),
        ("run unknown.onnx --runtime openvino", "`graphkit check --runtime openvino`"),
        ("shapes chain.onnx --weights w.npz", "save it in that dtype"),
        ("fix chain.onnx -o b.onnx --pass nonsense", "`graphkit passes`"),
        ("fix chain.onnx -o b.onnx --opset 13", "--opset is for"),
        ("draw chain.onnx -o b.svg --color-by time", "only Python"),
    ],
)
def test_advice_is_for_the_command_line(graphkit, chain, words, advice):
    gk.load(CHAIN.replace("Neg", "Nonsense")).save("unknown.onnx")
    np.savez("w.npz", w=[0.1, 0.2])
    said = "".join(graphkit(*words.split())[1:])
    assert advice in said
    assert not re.search(r"\w\(\)|\b(?!version)[a-z_]+=", said)


def test_passes_lists_each_with_its_options(graphkit):
    rows = {row["name"]: row for row in strict_json(graphkit("passes", "--json")[1])}
    assert (list(rows), rows["set_opset"]["options"]) == (list(gk.passes()), "version")
    assert "set_opset (version)" in graphkit("passes")[1]


def test_shapes_and_draw_take_sizes(graphkit, chain):
    assert "[7,2]" in graphkit("shapes", "chain.onnx", "--size", "n=7")[1]
    graphkit("draw", "chain.onnx", "-o", "g.svg", "--size", "n=7", "--color-by", "memory", "--trace", "root")
    gk.load("chain.onnx").draw(sizes={"n": 7}, color_by="memory", trace="root").save("wanted.svg")
    drawn, wanted = (ElementTree.parse(name).findall(".//{*}text") for name in ("g.svg", "wanted.svg"))
    assert [text.text for text in drawn] == [text.text for text in wanted]


def test_run_fails_where_the_runtime_takes_only_the_single_nodes(graphkit, chain, tmp_path):
    picky = OWN_RUNTIME.replace("    for node", "    assert len(model.graph.node) < 4, 'too long'\n    for node")
    (tmp_path / "own.py").write_text(picky)
    status, out, _ = graphkit("run", "chain.onnx", "--feed", "x.npz", "--extend", "own.py", "--runtime", "crooked")
    assert (status, out.startswith("failed"), "too long" in out) == (1, True, True)


def test_fix_writes_a_float16_model_that_it_mended(graphkit, norms):
    status, out, _ = graphkit("fix", "half.onnx", "--pass", "to_float16", "--feed", "large.npz", "-o", "out.onnx")
    assert (status, "in float32" in out, "outputs same" in out) == (0, True, True)
    (y,) = ReferenceEvaluator("out.onnx").run(None, {"x": LARGE})
    np.testing.assert_allclose(y, LARGE / np.sqrt(np.mean(LARGE**2)), rtol=2e-3)
