"""A workbench as a user meets it: by its labels. What is in a closed panel is opened first."""

from playwright.sync_api import expect


class Bench:
    def __init__(self, notebook, output):
        self.page = notebook.page
        self.root = output.locator(".gkw")
        self.verdict = self.root.locator(".gkw-health")
        self.items = self.root.locator(".gk-item:visible")
        self.selected = self.root.locator(".gk-item.gk-selected:visible")
        self.root.evaluate("(root) => root.scrollIntoView({block: 'center'})")
        self.settle()

    @property
    def side(self):
        self.open_side()
        return self.root.locator(".gkw-side")

    def open_side(self):
        """Opens the findings, if the side panel is closed and shows no error."""
        if self._stays(self.root.locator(".gkw-side.gkw-closed:not(:has([role=alert]))").count):
            self.tab("Findings")

    @property
    def drawer(self):
        """The tables; if they are closed, opened at the tab with the latest news, or else at the values."""
        drawer = self.root.locator(".gkw-drawer")
        if self._stays(self.root.locator(".gkw-collapsed").count):
            news = drawer.locator(".gkw-news")
            (news.last if news.count() else drawer.get_by_role("tab", name="Values")).click()
            self.settle()
        return drawer

    @property
    def rows(self):
        return self.drawer.locator("tbody tr")

    def settle(self):
        expect(self.root).to_have_attribute("aria-busy", "false")

    def _stays(self, condition):
        """Whether it holds now, and still when the kernel has answered."""
        if condition():
            self.settle()
        return condition()

    def click(self, label, within=None):
        button = (within or self.root).get_by_role("button", name=label, exact=True).first
        if within is None and self._stays(lambda: not button.count()) and self.verdict.is_visible():
            self.open_side()
        button.click()
        self.settle()

    def tab(self, label, within=None):
        """Shows a tab. A click on one that is on show would close it."""
        tab = (within or self.root).get_by_role("tab", name=label).first
        if tab.get_attribute("aria-selected") != "true":
            tab.click()
        self.settle()

    def find(self, query):
        """Searches, and takes the first hit."""
        self.root.get_by_role("searchbox").fill("")
        expect(self.root.locator(".gk-hits")).to_be_hidden()
        self.root.get_by_role("searchbox").fill(query)
        self.root.locator(".gk-hit").first.click()
        self.settle()

    def row(self, text):
        return self.rows.filter(has=self.page.get_by_text(text, exact=True))

    def download(self, kind):
        self.click("Export")
        self.root.get_by_role("radio", name=kind).first.check()
        with self.page.expect_download() as started:
            self.click("Download")
        return started.value.path().read_bytes()
