import re
from pathlib import Path

import graphkit
from tests.repairs.findings_page import PAGE, page, sections


def test_the_page_is_current():
    assert PAGE.read_text(encoding="utf-8") == page(), "run: python -m tests.repairs.findings_page"


def test_every_code_that_a_loader_or_a_lowering_reports_is_listed():
    sources = "".join(path.read_text(encoding="utf-8") for path in Path(graphkit.__file__).parent.rglob("*.py"))
    reported = set(re.findall(r'(?:Remark|Conflict|report|about_values)\(\s*"([a-z0-9-]+)"', sources))
    assert reported
    assert reported - {code for codes in sections().values() for code in codes} == set()
