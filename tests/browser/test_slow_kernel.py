"""Clicks that outrun the kernel, and answers that never come."""

import pytest
from playwright.sync_api import expect

from tests.browser.bench import Bench

# In one turn of the browser, so that no answer comes in between.
CLICK_ALL = """(root, labels) => labels.forEach((label) =>
  [...root.querySelectorAll("button")].find((el) => (el.ariaLabel ?? el.textContent) === label).click())"""
LOSE_ONE_REPLY = "bench.send = lambda *reply: vars(bench).pop('send')"


@pytest.fixture(scope="module")
def shared_notebook(lab, browser):
    with lab.notebook(browser, ["import graphkit as gk"], kernel_delay=300) as notebook:
        notebook.run_all()
        yield notebook


def inspect(notebook, example):
    return Bench(notebook, notebook.add(f"bench = gk.inspect(gk.example({example!r}))\nbench"))


def test_two_quick_repairs_both_count(notebook):
    bench = inspect(notebook, "classifier")
    fixes = bench.root.get_by_role("button", name="Fix with").evaluate_all("(all) => all.map((el) => el.ariaLabel)")
    bench.root.evaluate(CLICK_ALL, fixes[:2])
    bench.settle()
    assert notebook.evaluate("bench.code").count("model.apply(") == 2


def test_a_step_that_was_undone_at_once_is_not_called_done(notebook):
    bench = inspect(notebook, "classifier")
    bench.root.evaluate(
        f"""(root) => {{ ({CLICK_ALL})(root, ["Fix all"]);
        root.dispatchEvent(new KeyboardEvent("keydown", {{ key: "z", ctrlKey: true }})); }}"""
    )
    bench.settle()
    expect(bench.root.get_by_role("button", name="Redo", exact=True)).to_be_enabled()
    assert bench.root.locator(".gkw-notice").text_content() == ""


def test_a_repair_and_new_input_types_at_once_both_count(notebook):
    bench = inspect(notebook, "classifier")
    bench.tab("Inputs")
    bench.root.get_by_label("Numbers for named sizes").fill("batch=1")
    bench.root.evaluate(CLICK_ALL, ["Fix all", "Set types"])
    bench.settle()
    assert notebook.evaluate("bench.code").endswith('model.fix()\nmodel = model.with_inputs({"batch": 1})\n')


def test_a_form_outlasts_the_answer_to_an_earlier_step(notebook):
    bench = inspect(notebook, "dynamic")
    bench.find("op:Reshape")
    bench.click("Expose")
    bench.root.evaluate(CLICK_ALL, ["Expose", "Rename"])
    bench.settle()
    name = bench.root.get_by_label("New name")
    assert name.is_visible()
    name.fill("half typ")
    notebook.execute("bench.undo()")
    expect(bench.root.get_by_role("button", name="Redo", exact=True)).to_be_enabled()
    assert name.input_value() == "half typ"


def test_a_lost_answer_ends_in_an_error_and_not_in_endless_work(notebook):
    bench = inspect(notebook, "classifier")
    notebook.execute(LOSE_ONE_REPLY)
    bench.tab("Values")
    expect(bench.root.get_by_role("alert")).to_contain_text("No answer came")
    bench.click("Fix all")
    expect(bench.verdict).to_have_text("No errors")
