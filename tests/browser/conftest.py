import os

import pytest

from tests.browser.firefox import firefox_path, headless_firefox
from tests.browser.lab import chromium, chromium_path, jupyter_lab


def _require(path, browser):
    if path is None:
        stop = pytest.fail if os.environ.get("GRAPHKIT_REQUIRE_BROWSER") == "1" else pytest.skip
        stop(f"there is no {browser} on PATH")


@pytest.fixture
def firefox(tmp_path):
    _require(firefox_path(), "Firefox")
    with headless_firefox(tmp_path) as firefox:
        yield firefox


@pytest.fixture(scope="module")
def browser():
    """Lasts one module: Playwright's event loop must be gone before tests that run a loop of their own."""
    _require(chromium_path(), "Chromium")
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="module")
def lab(browser, tmp_path_factory):
    """Asks for `browser` so that no server starts for tests that are skipped."""
    with jupyter_lab(tmp_path_factory.mktemp("lab")) as lab:
        yield lab


@pytest.fixture
def notebook(shared_notebook):
    """The module's `shared_notebook`, with its outputs cleared."""
    shared_notebook.command("notebook:clear-all-cell-outputs")
    shared_notebook.console_errors.clear()
    yield shared_notebook
    shared_notebook.assert_quiet()
