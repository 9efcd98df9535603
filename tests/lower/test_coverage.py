from tests.lower.operators_page import PAGE, render


def test_the_operators_page_is_current():
    assert PAGE.read_text(encoding="utf-8") == render(), "run: python -m tests.lower.operators_page"
