"""Writes the table of rules in docs/simplify.md from the registry: `python -m tests.repairs.simplify.rules_page`."""

from pathlib import Path

from graphkit.repairs.simplify.driver import RULES

PAGE = Path(__file__).resolve().parents[3] / "docs" / "simplify.md"
HEADING = "## The rules\n"


def page():
    rows = "".join(f"| `{name}` | {RULES[name].summary} |\n" for name in sorted(RULES))
    return (
        f"{PAGE.read_text(encoding='utf-8').partition(HEADING)[0]}{HEADING}\n| rule | what it does |\n|---|---|\n{rows}"
    )


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
