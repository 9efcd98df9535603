import re
import subprocess
import sys
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).resolve().parents[1]
PAGES = [CHECKOUT / "README.md", *sorted((CHECKOUT / "docs").glob("*.md"))]


def python_of(page):
    return "\n".join(re.findall(r"(?ms)^```python\n(.*?)^```", page.read_text(encoding="utf-8")))


@pytest.mark.parametrize("page", [page for page in PAGES if python_of(page)], ids=lambda page: page.name)
def test_the_code_on_a_page_runs(page, tmp_path):
    # In a process of its own, since a page may register passes and rules.
    (tmp_path / "page.py").write_text(python_of(page), encoding="utf-8")
    done = subprocess.run([sys.executable, "page.py"], cwd=tmp_path, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"(?s)```.*?```|`[^`]*`", "", page.read_text(encoding="utf-8"))
    targets = re.findall(r"\]\((?!https?:|#)([^)#\s]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_readme_lists_every_page_and_tutorial():
    readme = PAGES[0].read_text(encoding="utf-8")
    files = [*PAGES[1:], *(CHECKOUT / "notebooks").glob("*.ipynb")]
    assert [file.name for file in files if file.relative_to(CHECKOUT).as_posix() not in readme] == []


def test_the_limits_page_names_every_limit():
    from graphkit import limits

    page = (CHECKOUT / "docs" / "limits.md").read_text(encoding="utf-8")
    assert [name for name in vars(limits) if name.startswith("MAX_") and name not in page] == []
