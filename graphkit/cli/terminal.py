"""Output in which a model's names stay text: no escape sequences, no spreadsheet formulas."""

import csv
import json
import os
import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas as pd

    from graphkit.rewrite import Finding

_COLOURS = {"error": 31, "warning": 33, "note": 36, "good": 32}
_WIDEST_COLUMN = 60
_FLAGS = {"inputs=": "--input NAME=TYPE", "init_net=": "--init-net", "opset=": "--opset", "graph=": "--graph"}


def plain(text: object) -> str:
    spelled = str(text)
    if spelled.isprintable():
        return spelled
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in spelled)


def say(text: str, *, label: str = "", tone: str = "", indent: int = 0) -> None:
    if label and sys.stdout.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb":
        label = f"\x1b[{_COLOURS[tone or label]}m{label}\x1b[0m"
    print(" " * indent + (f"{label}: " if label else "") + plain(text))


def _with_flag(message: str) -> str:
    """The library's advice names arguments of `gk.load`."""
    flag = next((flag for argument, flag in _FLAGS.items() if f" {argument}" in message), None)
    return message if flag is None else f"{message} (on the command line: {flag})"


def complain(error: Exception) -> None:
    sys.stdout.flush()
    print("graphkit: " + "\n  ".join(map(plain, _with_flag(str(error)).split("\n"))), file=sys.stderr)


def show_findings(findings: "Iterable[Finding]") -> None:
    for finding in findings:
        advice = f"; fix: {finding.fix}" if finding.fix else ""
        say(f"{_with_flag(finding.message)} [{finding.code}{advice}]", label=finding.severity, indent=2)


def show_json(content: object) -> None:
    print(json.dumps(content, indent=2, default=str))


def show_table(table: "pd.DataFrame", *, as_json: bool = False, as_csv: bool = False) -> None:
    records = table.astype(object).where(table.notna(), None).to_dict("records")
    if as_json:
        show_json(records)
        return
    rows = [list(map(str, table.columns)), *([plain(_cell(cell)) for cell in record.values()] for record in records)]
    if as_csv:
        writer = csv.writer(sys.stdout, lineterminator="\n")
        writer.writerows(
            [f"'{cell}" if cell.lstrip().startswith(("=", "+", "-", "@")) else cell for cell in row] for row in rows
        )
        return
    widths = [min(max(map(len, column)), _WIDEST_COLUMN) for column in zip(*rows, strict=True)]
    for row in rows:
        print("  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip())


def _cell(cell: Any) -> str:
    if isinstance(cell, tuple):
        return f"[{','.join('?' if item is None else str(item) for item in cell)}]"
    if isinstance(cell, dict):
        return " ".join(f"{key}:{number}" for key, number in cell.items())
    return "" if cell is None else str(cell)
