"""Seconds from file to first picture, for the workbench and for Netron, in one Chromium."""

import time

import netron
from playwright.sync_api import TimeoutError as GaveUp

from tests.browser.lab import watched_page

NETRON_PATIENCE_SECONDS = 120
_NEXT_FRAME = "() => new Promise(done => requestAnimationFrame(() => setTimeout(done)))"


def graphkit_seconds(lab, browser, path):
    """In a new kernel that has shown one small example, as a running kernel would have."""
    cells = ["import graphkit as gk\ngk.inspect(gk.example('classifier'))", f"gk.inspect({str(path)!r})"]
    with lab.notebook(browser, cells) as notebook:
        notebook.run(0)
        notebook.output(0).locator(".gkw .gk-item").first.wait_for()
        notebook.command("notebook:clear-all-cell-outputs")
        start = time.perf_counter()
        notebook.run(1)
        notebook.output(1).locator(".gkw .gk-item").first.wait_for()
        notebook.page.evaluate(_NEXT_FRAME)
        return time.perf_counter() - start


def netron_seconds(browser, path):
    """From asking its running server for the page; None if no picture comes in time. Outside requests are aborted."""
    host, port = netron.start(str(path), address=("127.0.0.1", 0), browse=False)
    try:
        with watched_page(browser) as watched:
            page, url = watched.page, f"http://{host}:{port}/"
            page.context.add_cookies([{"name": "consent", "value": "1", "url": url}])  # As for a returning user.
            start = time.perf_counter()
            page.goto(url)
            page.locator("body.default #canvas .graph-node").first.wait_for(timeout=NETRON_PATIENCE_SECONDS * 1000)
            return time.perf_counter() - start
    except GaveUp:
        return None
    finally:
        netron.stop((host, port))
