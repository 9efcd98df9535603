import csv
import io
import json
import os
import re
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
    assert (status, "not compared" in out) == (0, True)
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
