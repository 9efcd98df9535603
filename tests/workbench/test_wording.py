"""The workbench speaks of its own controls. Every text in the package is held to that, unless only Python meets it."""

import ast
import re
from pathlib import Path

import pytest

import graphkit as gk
from graphkit.workbench.wording import reworded, said
from tests.workbench.helpers import Browser, chain
from tests.workbench.test_requests import upload

PACKAGE = Path(gk.__file__).parent
ARGUMENTS = "inputs|sizes|seed|weights|init_net|opset|graph|expected|keep|tolerance|atol|rtol|runtime|timeout|color_by"
METHODS = "|".join(name for name in [*dir(gk.Model), "blame", "load"] if not name.startswith("_"))
PYTHON = re.compile(rf"\b({ARGUMENTS})=|(?<![\w.])(model\.)?({METHODS})\(|\bgk\.\w")
FILES_FOR_PYTHON = ("cli/", "pytorch/", "surveying.py", "model.py", "display/diagram.py", "workbench/wording.py")
FILES_FOR_PYTHON += ("reducing/",)
# What no click can lead to: an argument that the workbench never passes or always passes well, the manual's text,
# or the end of a sentence that is reworded whole.
TEXTS_FOR_PYTHON = re.compile(
    r"expected=|color_by=|in nodes\(\)|^(sizes|timeout|runtime)= takes|^(opset|graph)=(X is | )"
    r"|^The search for the node|^the last is graph=|^save takes|^raise |`(graph|opset|weights|runtime)=\w*`.*\.$"
)


def texts(path):
    """Each sentence in a file but its docstrings, with a name where it has a field."""
    tree = ast.parse(path.read_text(encoding="utf-8"))
    inner = {id(node.value) for node in ast.walk(tree) if isinstance(node, ast.Expr)}
    inner |= {id(part) for node in ast.walk(tree) if isinstance(node, ast.JoinedStr) for part in node.values}
    for node in ast.walk(tree):
        if isinstance(node, ast.JoinedStr | ast.Constant) and id(node) not in inner:
            parts = node.values if isinstance(node, ast.JoinedStr) else [node]
            text = "".join(str(part.value) if isinstance(part, ast.Constant) else "X" for part in parts)
            if " " in text and "\\" not in text:  # A backslash marks a pattern.
                yield text


def test_no_message_that_a_click_can_lead_to_speaks_python():
    """Reword it in workbench/wording.py, or, if no click leads to it, list it above."""
    left = [
        (name, text)
        for path in sorted(PACKAGE.rglob("*.py"))
        if not (name := path.relative_to(PACKAGE).as_posix()).startswith(FILES_FOR_PYTHON)
        for text in texts(path)
        if PYTHON.search(text) and PYTHON.search(reworded(text)) and not TEXTS_FOR_PYTHON.search(text)
    ]
    assert left == []


@pytest.mark.parametrize(
    "text", ["Conv 'fix()' has axis=1", "there is no value 'inputs='", "/data/graphkit-12345678/m"]
)
def test_a_models_own_words_stay(text):
    assert said(text) == text


def test_an_error_names_the_controls_and_keeps_its_lines():
    browser = Browser(
        gk.inspect('op { input: "x" output: "y" type: "Mystery" } op { input: "y" output: "z" type: "Relu" }')
    )
    message = browser.reply("lower")["error"]["message"]
    assert "\n" in message and "\\n" not in message
    assert not PYTHON.search(message)
    assert (
        "Convert to ONNX"
        in browser.reply("apply", name="set_opset", options={"version": "18"}, preview=False)["error"]["message"]
    )


def test_findings_name_the_controls():
    proto = chain(2)
    del proto.graph.output[:]
    browser = Browser(gk.inspect(proto))
    assert "expose()" in str(browser.bench.model.diagnose())
    assert "Expose" in str(browser.summary["findings"]) and "expose()" not in str(browser.summary["findings"])


def test_an_upload_is_named_without_its_temporary_folder():
    browser = Browser(gk.inspect())
    ticket = upload(browser, {"broken.onnx": b"\xff" * 9})
    assert browser.reply("open", kind="upload", source=ticket, compare=False)["error"]["message"].startswith(
        "broken.onnx: "
    )
