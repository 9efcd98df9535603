"""A workbench as a user meets it: by its labels."""

from playwright.sync_api import expect


class Bench:
    def __init__(self, notebook, output):
        self.page = notebook.page
        self.root = output.locator(".gkw")
        self.side = self.root.locator(".gkw-side")
        self.drawer = self.root.locator(".gkw-drawer")
        self.rows = self.drawer.locator("tbody tr")
        self.verdict = self.root.locator(".gkw-verdict strong")
        self.items = self.root.locator(".gk-item:visible")
        self.selected = self.root.locator(".gk-item.gk-selected:visible")
        self.root.evaluate("(root) => root.scrollIntoView({block: 'center'})")
        self.settle()

    def settle(self):
        expect(self.root).to_have_attribute("aria-busy", "false")

    def click(self, label, within=None):
        (within or self.root).get_by_role("button", name=label, exact=True).first.click()
        self.settle()

    def tab(self, label, within=None):
        (within or self.root).get_by_role("tab", name=label).first.click()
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
