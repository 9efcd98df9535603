import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).resolve().parents[1]
PAGES = [CHECKOUT / "README.md", *sorted((CHECKOUT / "docs").glob("*.md"))]
TUTORIALS = sorted((CHECKOUT / "notebooks").glob("*.ipynb"))


def python_of(page):
    return "\n".join(re.findall(r"(?ms)^```python\n(.*?)^```", page.read_text(encoding="utf-8")))


@pytest.mark.parametrize("page", [page for page in PAGES if python_of(page)], ids=lambda page: page.name)
def test_the_code_on_a_page_runs(page, tmp_path):
    # In a process of its own, since a page may register passes and rules.
    (tmp_path / "page.py").write_text(python_of(page), encoding="utf-8")
    done = subprocess.run([sys.executable, "page.py"], cwd=tmp_path, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr


def prose_of(page):
    text = page.read_text(encoding="utf-8")
    if page.suffix == ".ipynb":
        cells = json.loads(text)["cells"]
        text = "\n".join("".join(cell["source"]) for cell in cells if cell["cell_type"] == "markdown")
    return re.sub(r"(?s)```.*?```", "", text)


def anchors_of(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"(?m)^#+ (.*)", prose_of(page))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def leads_somewhere(link, page):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in anchors_of(target))


@pytest.mark.parametrize("page", [*PAGES, *TUTORIALS], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!https?:)([^)\s]+)", re.sub(r"`[^`]*`", "", prose_of(page)))
    assert [link for link in links if not leads_somewhere(link, page)] == []


def test_the_readme_lists_every_page_and_tutorial():
    readme = PAGES[0].read_text(encoding="utf-8")
    files = [*PAGES[1:], *TUTORIALS]
    assert [file.name for file in files if file.relative_to(CHECKOUT).as_posix() not in readme] == []


def test_the_limits_page_names_every_limit():
    from graphkit import limits

    page = (CHECKOUT / "docs" / "limits.md").read_text(encoding="utf-8")
    assert [name for name in vars(limits) if name.startswith("MAX_") and name not in page] == []
