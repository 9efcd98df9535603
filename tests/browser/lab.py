"""A real JupyterLab and a real Chromium, as plain context managers.

with jupyter_lab(folder) as lab, chromium() as browser, lab.notebook(browser, ["1 + 1"]) as notebook:
    notebook.run_all()
    notebook.output(0).get_by_text("2").wait_for()
"""

import ast
import itertools
import json
import os
import secrets
import shutil
import subprocess
import sys
import tempfile
import time
import urllib.request
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit

import nbformat
from playwright.sync_api import Page, expect, sync_playwright

PATIENCE_SECONDS = 180  # Only a failing test waits this long.
KERNEL_DELAY_MS = int(os.environ.get("GRAPHKIT_KERNEL_DELAY_MS", "0"))
SLOW_KERNEL = Path(__file__).with_name("slow_kernel.js")
LOOPBACK = ("127.0.0.1", "localhost")
THEMES = {"light": "JupyterLab Light", "dark": "JupyterLab Dark"}
KERNEL_IS_READY = (
    "() => { const kernel = window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel;"
    " return kernel?.connectionStatus === 'connected' && kernel.status === 'idle'; }"
)
SETTINGS = {
    "@jupyterlab/apputils-extension/notification": {"fetchNews": "false", "checkForUpdates": False},
    "@jupyterlab/docmanager-extension/plugin": {"autosave": False},
}

expect.set_options(timeout=PATIENCE_SECONDS * 1000 / 2)
_serial = itertools.count(1)


def chromium_path():
    return next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)


@contextmanager
def chromium():
    """The Chromium on PATH, headless. It can resolve no host but this machine."""
    with sync_playwright() as playwright:
        rules = "MAP * ~NOTFOUND, " + ", ".join(f"EXCLUDE {host}" for host in LOOPBACK)
        arguments = ["--no-proxy-server", f"--host-resolver-rules={rules}"]
        browser = playwright.chromium.launch(executable_path=chromium_path(), args=arguments)
        try:
            yield browser
        finally:
            browser.close()


@dataclass
class Watched:
    """A page, with the errors that it logged and the requests that it aimed at other machines (all aborted)."""

    page: Page
    console_errors: list[str] = field(default_factory=list)
    outside_requests: list[str] = field(default_factory=list)

    def assert_quiet(self):
        assert self.console_errors == []
        assert self.outside_requests == []


def _is_outside(url):
    parts = urlsplit(url)
    return parts.scheme in ("http", "https", "ws", "wss") and parts.hostname not in LOOPBACK


@contextmanager
def watched_page(browser, *, width=1400, height=1000, scale=1, kernel_delay=KERNEL_DELAY_MS):
    context = browser.new_context(viewport={"width": width, "height": height}, device_scale_factor=scale)
    context.set_default_timeout(PATIENCE_SECONDS * 1000)
    if kernel_delay:
        context.add_init_script(f"const KERNEL_DELAY = {kernel_delay};{SLOW_KERNEL.read_text()}")
    watched = Watched(context.new_page())

    def refuse(route):
        watched.outside_requests.append(route.request.url)
        route.abort()

    def log(message):
        if message.type == "error":
            watched.console_errors.append(f"{message.text} ({message.location.get('url', '')})")

    context.route(_is_outside, refuse)
    watched.page.on("websocket", lambda socket: _is_outside(socket.url) and watched.outside_requests.append(socket.url))
    watched.page.on("console", log)
    watched.page.on("pageerror", lambda error: watched.console_errors.append(error.stack or error.message))
    try:
        yield watched
    finally:
        context.close()


class Notebook:
    """A notebook that is open in JupyterLab."""

    def __init__(self, watched, path):
        self.page, self.path = watched.page, path
        self.console_errors, self.outside_requests = watched.console_errors, watched.outside_requests
        self.assert_quiet = watched.assert_quiet

    def command(self, name, **arguments):
        """Runs one of JupyterLab's commands and waits for it."""
        script = "async ([name, args]) => { await window.jupyterapp.commands.execute(name, args); }"
        self.page.evaluate(script, [name, arguments])

    def run_all(self):
        self.command("notebook:run-all-cells")
        self._assert_no_traceback()

    def run(self, index):
        self.page.evaluate(
            "(index) => { const cells = jupyterapp.shell.currentWidget.content;"
            " cells.deselectAll(); cells.activeCellIndex = index; }",
            index,
        )
        self.command("notebook:run-cell")
        self._assert_no_traceback()

    def add(self, source):
        """Appends a cell, runs it, and returns its output area."""
        index = self.page.evaluate(
            "(source) => { const cells = jupyterapp.shell.currentWidget.model.sharedModel;"
            " cells.addCell({cell_type: 'code', source, metadata: {trusted: true}}); return cells.cells.length - 1; }",
            source,
        )
        self.run(index)
        return self.output(index)

    def output(self, index):
        """A locator for the output area of a cell."""
        return self.page.locator(f'.jp-Cell[data-windowed-list-index="{index}"] .jp-Cell-outputArea')

    def execute(self, code, expression="None"):
        """Runs code in the kernel, outside any cell, and returns the expression's value, which must be a literal."""
        reply = self.page.evaluate(
            "async ([code, value]) => { const kernel = jupyterapp.shell.currentWidget.sessionContext.session.kernel;"
            " const request = {code, silent: true, user_expressions: {value}};"
            " return (await kernel.requestExecute(request, true).done).content; }",
            [code, f"repr(({expression}))"],
        )
        result = reply["user_expressions"]["value"] if reply["status"] == "ok" else reply
        assert result["status"] == "ok", "\n".join(result["traceback"])
        return ast.literal_eval(ast.literal_eval(result["data"]["text/plain"]))

    def evaluate(self, expression):
        return self.execute("", expression)

    def set_theme(self, theme):
        """Switches to "light" or "dark"."""
        self.command("apputils:change-theme", theme=THEMES[theme])
        self.page.locator(f'body[data-jp-theme-name="{THEMES[theme]}"]').wait_for(state="attached")
        self.page.locator("#jupyterlab-splash").wait_for(state="detached")

    def save(self):
        """Saves, and returns the notebook as it is on disk."""
        self.page.evaluate("() => jupyterapp.shell.currentWidget.context.save()")
        return nbformat.read(self.path, as_version=4)

    def _assert_no_traceback(self):
        cells = self.page.evaluate("() => jupyterapp.shell.currentWidget.model.toJSON().cells")
        errors = [output for cell in cells for output in cell.get("outputs", ()) if output["output_type"] == "error"]
        assert not errors, "\n".join(errors[0]["traceback"])


@dataclass
class Lab:
    """A running JupyterLab. Kernels start in `folder`."""

    url: str
    token: str
    folder: Path
    settings: Path

    @contextmanager
    def notebook(self, browser, cells=("",), *, theme="light", **page_options):
        """Writes a notebook of these cells and opens it with a kernel of its own. No cell is run yet."""
        with self.open(browser, self.write(cells), theme=theme, **page_options) as opened:
            yield opened

    def write(self, cells):
        path = self.folder / f"notebook-{next(_serial)}.ipynb"
        notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(source) for source in cells])
        notebook.metadata.kernelspec = {"name": "python3", "display_name": "Python 3", "language": "python"}
        nbformat.write(notebook, path)
        return path

    def address_of(self, path, front_end):
        """Of a notebook in "lab", or in Jupyter Notebook 7 for "notebook"."""
        route = {"lab": f"lab/workspaces/w{next(_serial)}/tree", "notebook": "notebooks"}[front_end]
        return f"{self.url}{route}/{path.name}?token={self.token}"

    @contextmanager
    def open(self, browser, path, *, theme="light", **page_options):
        """Opens a notebook that lies in `folder`, with a fresh kernel."""
        _write_setting(self.settings, "@jupyterlab/apputils-extension/themes", {"theme": THEMES[theme]})
        try:
            with watched_page(browser, **page_options) as watched:
                page, notebook = watched.page, Notebook(watched, path)
                page.goto(f"{self.url}lab/workspaces/w{next(_serial)}?token={self.token}")
                page.wait_for_function("() => window.jupyterapp !== undefined")
                page.evaluate("async () => { await jupyterapp.restored; jupyterapp.shell.collapseLeft(); }")
                notebook.command("docmanager:open", path=path.name)
                page.wait_for_function(KERNEL_IS_READY)
                page.locator("#jupyterlab-splash").wait_for(state="detached")
                yield notebook
        finally:
            for session in self.request("GET", "api/sessions"):
                if session["path"] == path.name:
                    self.request("DELETE", f"api/sessions/{session['id']}")

    def request(self, method, route):
        request = urllib.request.Request(self.url + route, headers={"Authorization": f"token {self.token}"})
        request.method = method
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(request, timeout=PATIENCE_SECONDS) as response:
            return json.loads(response.read() or "null")


def save_until_written(save, path, text):
    """Calls `save`, which only starts the saving, until the notebook's file holds this text."""
    deadline = time.monotonic() + PATIENCE_SECONDS / 2
    while text not in path.read_text(encoding="utf-8"):
        assert time.monotonic() < deadline, f"{text!r} was never saved"
        save()
        time.sleep(1)


def _write_setting(folder, plugin, values):
    path = folder / f"{plugin}.jupyterlab-settings"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(values))


@contextmanager
def jupyter_lab(folder):
    """Serves `folder` on a free loopback port, with a token. It reads and writes none of the user's Jupyter folders."""
    with tempfile.TemporaryDirectory(prefix="lab-", ignore_cleanup_errors=True) as scratch:
        home, token = Path(scratch), secrets.token_hex(16)
        for plugin, values in SETTINGS.items():
            _write_setting(home / "settings", plugin, values)
        folders = {
            "JUPYTER_CONFIG_DIR": "config",
            "JUPYTER_DATA_DIR": "data",
            "JUPYTER_RUNTIME_DIR": "runtime",
            "JUPYTERLAB_SETTINGS_DIR": "settings",
            "JUPYTERLAB_WORKSPACES_DIR": "workspaces",
            "IPYTHONDIR": "ipython",
        }
        environment = os.environ | {name: str(home / part) for name, part in folders.items()} | {"JUPYTER_TOKEN": token}
        command = [
            *(sys.executable, "-m", "jupyterlab", "--no-browser", "--allow-root", "--ip=127.0.0.1"),
            f"--port={20000 + secrets.randbelow(10000)}",  # The server tries other ports if this one is taken.
            f"--ServerApp.root_dir={folder}",
            "--ServerApp.terminals_enabled=False",
            "--LanguageServerManager.autodetect=False",
            "--LabApp.expose_app_in_browser=True",
            "--JupyterNotebookApp.expose_app_in_browser=True",
            "--LabApp.extension_manager=readonly",
            "--LabApp.news_url=None",
            "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
        ]
        with (home / "log").open("wb") as log:
            server = subprocess.Popen(command, env=environment, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        try:
            yield _wait_until_up(server, home, token, Path(folder))
        finally:
            server.terminate()  # The server ends its kernels on its way out.
            try:
                server.wait(30)
            except subprocess.TimeoutExpired:
                server.kill()
                server.wait()


def _wait_until_up(server, home, token, folder):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while server.poll() is None and time.monotonic() < deadline:
        for record in (home / "runtime").glob("jpserver-*.json"):
            try:
                lab = Lab(json.loads(record.read_text())["url"], token, folder, home / "settings")
                lab.request("GET", "api/status")
            except (OSError, ValueError):  # The record is half written, or the port is not open yet.
                continue
            return lab
        time.sleep(0.2)
    raise RuntimeError(f"JupyterLab did not start:\n{(home / 'log').read_text(errors='replace')}")
