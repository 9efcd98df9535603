"""The main job, outside JupyterLab in Chromium: see a fault, fix it, undo and redo by key, verify, and save."""

from marionette_driver.keys import Keys
from playwright.sync_api import expect

from tests.browser.bench import Bench
from tests.browser.lab import KERNEL_IS_READY, Notebook, save_until_written, watched_page

CELL = "import graphkit as gk\nbench = gk.inspect(gk.example('loop'))\nbench"


def test_in_jupyter_notebook_7(lab, browser):
    path = lab.write([CELL])
    with watched_page(browser, width=1366, height=768) as watched:
        page, notebook = watched.page, Notebook(watched, path)
        page.goto(lab.address_of(path, "notebook"))
        page.wait_for_function(KERNEL_IS_READY)
        assert page.evaluate("jupyterapp.name") == "Jupyter Notebook"
        notebook.run_all()
        bench = Bench(notebook, notebook.output(0))
        expect(bench.root.locator(".gk-item.gk-error").first).to_be_in_viewport()
        bench.click("Fix all")
        expect(bench.verdict).to_have_text("No errors")
        page.keyboard.press("Control+z")
        expect(bench.verdict).not_to_have_text("No errors")
        page.keyboard.press("Control+Shift+z")
        expect(bench.verdict).to_have_text("No errors")
        bench.click("Verify outputs")
        expect(bench.root.locator(".gkw-status").first).to_have_text("same")
        save_until_written(lambda: page.keyboard.press("Control+s"), path, "model.fix()")
        assert watched.outside_requests == []


def test_in_firefox(lab, firefox):
    path = lab.write([CELL])
    firefox.driver.navigate(lab.address_of(path, "lab"))
    firefox.until(lambda: firefox.evaluate(KERNEL_IS_READY))
    firefox.evaluate("() => void jupyterapp.commands.execute('notebook:run-all-cells')")

    def faults_shown():
        return bool(firefox.shown(".gk-item.gk-error"))

    firefox.until(faults_shown)
    [canvas], [box, *_] = firefox.shown(".gk-surface"), firefox.shown(".gk-item")
    assert canvas.rect["height"] > 400 and box.rect["width"] > 40
    firefox.click(".gkw button", "Fix all")
    firefox.until(lambda: not faults_shown())
    firefox.press(Keys.CONTROL, "z")
    firefox.until(faults_shown)
    firefox.press(Keys.CONTROL, "y")
    firefox.until(lambda: not faults_shown())
    firefox.click(".gkw button", "Verify outputs")
    assert firefox.until(lambda: firefox.shown(".gkw-status"))[0].text == "same"
    save_until_written(lambda: firefox.press(Keys.CONTROL, "s"), path, "model.fix()")
