"""Seconds that a user waits, for the workbench and for Netron, in one Chromium."""

import time
from contextlib import contextmanager
from pathlib import Path

import netron
from playwright.sync_api import TimeoutError as GaveUp

from tests.browser.lab import watched_page

NETRON_PATIENCE_SECONDS = 60
_WATCH = Path(__file__).with_name("watch.js").read_text()


@contextmanager
def _opened(lab, browser, path):
    """In a new kernel that has shown one small example, as a running kernel would have."""
    cells = ["import graphkit as gk\ngk.inspect(gk.example('classifier'))", f"gk.inspect({str(path)!r})"]
    with lab.notebook(browser, cells) as notebook:
        notebook.run(0)
        notebook.output(0).locator(".gkw[aria-busy=false] .gk-item").first.wait_for()
        notebook.command("notebook:clear-all-cell-outputs")
        start = time.perf_counter()
        notebook.run(1)
        _wait_for(notebook.page, ".gkw .gk-item")
        yield notebook, start


def _wait_for(page, selector):
    """Until the element is painted. A locator's own wait backs off to polling twice a second."""
    page.evaluate(_WATCH, selector)


def graphkit_seconds(lab, browser, path):
    with _opened(lab, browser, path) as (_, start):
        return time.perf_counter() - start


def open_and_click_seconds(lab, browser, path):
    """Until findings and picture both show: on opening the model, and after a click on its one Fix button."""
    with _opened(lab, browser, path) as (notebook, start):
        page = notebook.page
        _wait_for(page, ".gkw:has(.gk-item.gk-error) .gkw-finding")
        opening = time.perf_counter() - start
        button = page.get_by_role("button", name="Fix with unify_dtypes")
        button.hover()
        start = time.perf_counter()
        button.dispatch_event("click")
        _wait_for(page, ".gkw[aria-busy=false]:not(:has(.gk-item.gk-error)) .gk-item")
        return opening, time.perf_counter() - start


def netron_seconds(browser, path):
    """From asking its running server for the page; None if no picture comes in time. Outside requests are aborted."""
    host, port = netron.start(str(path), address=("127.0.0.1", 0), browse=False)
    try:
        with watched_page(browser) as watched:
            page, url = watched.page, f"http://{host}:{port}/"
            page.context.add_cookies([{"name": "consent", "value": "1", "url": url}])  # As for a returning user.
            start = time.perf_counter()
            page.goto(url)
            drawn_or_refused = page.locator("body.default #canvas .graph-node, body.alert")
            drawn_or_refused.first.wait_for(timeout=NETRON_PATIENCE_SECONDS * 1000)
            if page.locator("body.alert").count():
                raise RuntimeError(f"Netron refuses {path}: {page.locator('#message-text').inner_text()}")
            return time.perf_counter() - start
    except GaveUp:
        return None
    finally:
        netron.stop((host, port))
