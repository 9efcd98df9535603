"""The code, the report and exported files say what was done, and to what."""

import html
import os
import re
import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import graphkit as gk
from graphkit.formats import fingerprints
from graphkit.workbench.snapshot import snapshot_html
from tests.workbench.helpers import Browser, chain, layers, replayed, scaled_chain
from tests.workbench.test_requests import upload

NET = 'op { input: "x" input: "w" output: "y" type: "Mul" } external_input: ["x", "w"] external_output: "y"'
INIT = 'op { output: "w" type: "GivenTensorFill" arg { name: "shape" ints: 1 } arg { name: "values" floats: %d } }'


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(scaled_chain(4, 1, 2.0), "m.onnx")
    onnx.save(scaled_chain(4, 1, 3.0), "other.onnx")


def assert_refused(bench, name):
    with pytest.raises(gk.GraphkitError, match=f"{name} has changed"):
        replayed(bench.code)


def test_after_saving_over_the_source_the_code_starts_from_what_was_saved():
    bench = gk.inspect("m.onnx")
    bench.bypass("n0")
    bench.save("m.onnx")
    bench.bypass("n2")
    bench.verify()
    assert '# model = model.bypass("n0")' in bench.code
    assert replayed(bench.code).to_onnx() == bench.model.to_onnx()


def test_after_saving_over_the_source_and_undoing_the_code_refuses_until_the_original_is_back():
    shutil.copy("m.onnx", "kept.onnx")
    bench = gk.inspect("m.onnx")
    bench.bypass("n0")
    bench.save("m.onnx")
    bench.undo()
    bench.bypass("n2")
    assert_refused(bench, "m.onnx")
    shutil.copy("kept.onnx", "m.onnx")
    assert "changed since" not in bench.code
    assert replayed(bench.code).to_onnx() == bench.model.to_onnx()


def test_the_code_is_plain_until_the_source_holds_something_else():
    bench = gk.inspect("m.onnx")
    os.utime("m.onnx", (1e9, 1e9))
    assert bench.code == 'import graphkit as gk\n\nmodel = gk.load("m.onnx")\n'
    shutil.copy2("other.onnx", "m.onnx")
    assert_refused(bench, "m.onnx")


def test_a_model_whose_file_changed_before_it_was_inspected_is_not_loaded_again():
    model = gk.load("m.onnx")
    os.replace("other.onnx", "m.onnx")
    assert "gk.load" not in gk.inspect(model).code


def test_external_data_counts():
    proto = scaled_chain(4, 1, 2.0)
    proto.graph.initializer[0].CopyFrom(numpy_helper.from_array(np.float32(2), "gain"))
    Path("sub").mkdir()
    onnx.save(proto, "sub/m.onnx", save_as_external_data=True, location="w.bin", size_threshold=0)
    bench = gk.inspect("sub/m.onnx")
    replayed(bench.code)
    Path("sub/w.bin").write_bytes(np.float32(3).tobytes())
    assert_refused(bench, "sub/w.bin")
    loaded = gk.load("sub/m.onnx")
    os.replace("other.onnx", "sub/w.bin")
    assert_refused(gk.inspect(loaded), "sub/w.bin")


def test_an_upload_is_not_taken_for_another_file_of_its_name():
    browser = Browser(gk.inspect())
    browser.ask(
        "open", kind="upload", source=upload(browser, {"m.onnx": Path("other.onnx").read_bytes()}), compare=False
    )
    with pytest.raises(gk.GraphkitError, match="not the file that was uploaded"):
        replayed(browser.bench.code)
    shutil.copy("other.onnx", "m.onnx")
    assert replayed(browser.bench.code).to_onnx() == onnx.load("other.onnx")


def test_an_init_net_counts():
    Path("net.pbtxt").write_text(NET)
    Path("init.pbtxt").write_text(INIT % 2)
    bench = gk.inspect("net.pbtxt", init_net="init.pbtxt")
    replayed(bench.code)
    Path("init.pbtxt").write_text(INIT % 30)
    assert_refused(bench, "init.pbtxt")


def test_the_compared_model_counts():
    bench = gk.inspect("m.onnx")
    bench.compare("other.onnx")
    bench.verify()
    bench.save("other.onnx")
    assert "other.onnx has changed" in bench.code
    exec(bench.code, variables := {})
    assert "model" in variables and "result" not in variables


def test_a_large_files_digest_covers_its_ends_and_samples_between():
    digests = set()
    with open("large", "wb") as file:
        file.truncate(2**30)
        for place in (2**23, 2**29, 2**30 - 2**21):
            digests.add(fingerprints.digest_of("large"))
            file.seek(place)
            file.write(b"x")
            file.flush()
    assert len(digests | {fingerprints.digest_of("large")}) == 4


def test_swapping_exchanges_the_models_and_their_code():
    browser = Browser(bench := gk.inspect("m.onnx"))
    bench.rename("nv1", "model")
    edited = bench.model.to_onnx()
    bench.compare("other.onnx")
    sides = ("other.onnx", "m.onnx after 1 step")
    assert (browser.summary["baseline"]["label"], browser.summary["baseline"]["after"]) == sides
    browser.ask("swap")
    assert (browser.summary["baseline"]["after"], browser.summary["baseline"]["label"]) == sides
    assert bench.verify().status == "different"
    exec(bench.code, variables := {})
    assert (variables["before"].to_onnx(), variables["model"].to_onnx()) == (edited, onnx.load("other.onnx"))
    bench.swap()
    assert replayed(bench.code).to_onnx() == bench.model.to_onnx() == edited


def test_undoing_a_swap_swaps_back():
    browser = Browser(bench := gk.inspect("m.onnx"))
    bench.compare("other.onnx")
    bench.swap()
    for move, sides in [(bench.undo, ("other.onnx", "m.onnx")), (bench.redo, ("m.onnx", "other.onnx"))]:
        move()
        assert (browser.summary["baseline"]["label"], browser.summary["baseline"]["after"]) == sides
        assert browser.summary["comparing"]


def report_text(bench):
    bench.save("report.html")
    body = re.sub(r"(?s)<(script|style).*?</\1>", "", Path("report.html").read_text(encoding="utf-8"))
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", body)).split())


def test_the_report_tells_the_faults_the_steps_what_before_is_and_the_verdict():
    onnx.save(layers(), "broken.onnx")
    bench = gk.inspect("broken.onnx")
    [fault] = bench.model.diagnose()
    bench.fix()
    text = report_text(bench)
    for told in ("broken.onnx after 1 step", f"{fault.message} gone", bench.model.changes[0].message, "model.fix()"):
        assert told in text
    assert '"Before" is the model as opened' in text and "not verified" in text
    status = bench.verify().status
    assert f"Verdict. {status.capitalize()}" in report_text(bench)


def test_a_recorded_verdict_names_its_models_and_speaks_of_the_controls():
    bench = gk.inspect(NET)
    bench.rename("y", "z")
    assert "inputs=" in bench.verify().reason
    for text in (report_text(bench), html.unescape(snapshot_html(bench._session))):
        assert "The first model is the model as opened; the second is untitled after 1 step." in text
        assert "inputs=" not in text and "\\n" not in text


def test_the_report_calls_no_warning_gone_that_a_conversion_only_hides():
    bench = gk.inspect('op { input: ["x", "w", "b"] output: "y" type: "FC" } external_input: ["x", "w", "b"]')
    messages = {found.code: found.message for found in bench._session.findings}
    bench.set_inputs({"x": "float32[1,2]", "w": "float32[3,2]", "b": "float32[3]"})
    bench.lower()
    text = report_text(bench)
    assert f"{messages['no-weights']} not checked after the conversion" in text
    assert f"{messages['input-type-needed']} gone" in text


@pytest.mark.parametrize(
    ("kind", "name", "written", "start"),
    [
        ("report", "my_report", "my_report.html", b"<!doctype"),
        ("report", "m.onnx", "m.onnx.html", b"<!doctype"),
        ("report", "page.HTM", "page.HTM", b"<!doctype"),
        ("code", "v1.2", "v1.2.py", b"import"),
        ("model", "page.html", "page.html.onnx", b"\x08"),
        ("model", "text.textproto", "text.textproto", b"ir_version"),
    ],
)
def test_the_chosen_kind_decides_what_is_written(kind, name, written, start):
    browser = Browser(gk.inspect(chain(2)))
    assert browser.ask("save", path=name, replace=False, kind=kind) == {"notice": f"Saved {written}."}
    assert Path(written).read_bytes().startswith(start)
    assert browser.ask("save", path=name, replace=False, kind=kind)["warning"] == f"{written} exists."
    assert [file["name"] for file in browser.ask("start_download", name=name, kind=kind)["files"]] == [written]
