"""The linker, and the contract between the scripts and the kernel. tests/browser runs what is linked."""

import re

import pytest

import graphkit as gk
from graphkit.display import assets
from graphkit.display.explorer import Explorer
from graphkit.display.widget import Viewer
from graphkit.model import analysis_of
from graphkit.workbench.requests import Requests
from tests.workbench.helpers import Browser

TYPES = (assets.STATIC / "types.d.ts").read_text(encoding="utf-8")


def members(interface):
    body = re.search(rf"^interface {interface}\b.*?^}}", TYPES, re.MULTILINE | re.DOTALL)[0]
    return set(re.findall(r"^  (\w+)[:(]", body, re.MULTILINE))


@pytest.mark.parametrize(
    "line",
    [
        'import other from "./other.js";',
        'import { a as b } from "./other.js";',
        'import { a } from "left-pad";',
        'import "./other.js";',
        'export * from "./other.js";',
        "export let count = 0;",
        'const later = import("./other.js");',
        "const here = import.meta.url;",
    ],
)
def test_the_linker_refuses_a_form_that_it_does_not_know(tmp_path, line):
    (tmp_path / "other.js").write_text("export const a = 1;\n")
    (tmp_path / "entry.js").write_text(line + "\n")
    with pytest.raises(ValueError, match=re.escape(line)):
        assets.script(tmp_path / "entry.js")


def test_the_linker_refuses_a_cycle(tmp_path):
    (tmp_path / "a.js").write_text('import { b } from "./b.js";\nexport const a = 1;\n')
    (tmp_path / "b.js").write_text('import { a } from "./a.js";\nexport const b = 1;\n')
    with pytest.raises(ValueError, match="imports itself"):
        assets.script(tmp_path / "a.js")


def test_the_types_name_what_the_kernel_sends_and_answers():
    bench = gk.inspect(gk.example("loop"))
    assert members("Requests") == {name for name in vars(Requests) if not name.startswith("_")} | {"stop", "pending"}
    assert members("Summary") == set(Browser(bench).summary)
    assert members("Scene") | {"width", "height"} == set(Explorer(analysis_of(bench.model)).scene())


def test_every_listed_table_and_colouring_can_be_asked_for():
    bench = gk.inspect(gk.example("jit"))
    browser = Browser(bench)
    assert "counterparts" not in [tab["name"] for tab in browser.summary["tabs"]]
    opened = browser.ask("lower")["tab"]
    assert {opened, browser.summary["default_tab"]} <= {tab["name"] for tab in browser.summary["tabs"]}
    for table in [table for tab in browser.summary["tabs"] for table in tab["tables"]]:
        assert browser.ask("table", name=table["name"])["columns"]
    for coloring in bench._picture["scene"]["colorings"]:
        browser.ask("act", action={"type": "color_by", "value": coloring["name"]})
        assert bench._picture["scene"]["view"]["color_by"] == coloring["name"]


def test_a_diagram_speaks_the_workbenchs_protocol_and_always_replies(monkeypatch):
    viewer = Viewer(Explorer(analysis_of(gk.example("loop"))))
    browser = Browser(viewer)
    item = browser.ask("search", query="Loop_grow")["hits"][0]["id"]
    browser.ask("act", action={"type": "select", "id": item})
    assert viewer.state["details"]["name"] == "Loop_grow"
    assert "trace" not in browser.reply("act", action={"type": "select", "id": "nothing"})["error"]
    monkeypatch.setattr(viewer.explorer, "scene", lambda: 1 / 0)
    assert "error" in browser.reply("act", action={"type": "reset"})
    monkeypatch.delenv("GRAPHKIT_STRICT")
    error = browser.reply("act", action={"type": "reset"})["error"]
    assert "bug in graphkit" in error["message"] and "ZeroDivisionError" in error["trace"]
