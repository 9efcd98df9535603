"""Tables as aligned text, CSV and JSON."""

import csv
import json
import math
import sys
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from graphkit.cli.terminal import plain, terminal_width, wrapped

if TYPE_CHECKING:
    import pandas as pd

_WIDEST_COLUMN = 60


def records(table: "pd.DataFrame") -> list[dict[Any, Any]]:
    return table.astype(object).where(table.notna(), None).to_dict("records")


def show_json(content: object) -> None:
    print(json.dumps(_strict(content), indent=2, default=str))


def _strict(content: Any) -> Any:
    """JSON has no number for infinity or NaN."""
    if isinstance(content, dict):
        return {key: _strict(item) for key, item in content.items()}
    if isinstance(content, list | tuple):
        return list(map(_strict, content))
    return str(content) if isinstance(content, float) and not math.isfinite(content) else content


def show_table(table: "pd.DataFrame", *, as_json: bool = False, as_csv: bool = False) -> None:
    if as_json:
        show_json(records(table))
        return
    rows = [list(map(str, table.columns)), *(list(record.values()) for record in records(table))]
    if as_csv:
        csv.writer(sys.stdout, lineterminator="\n").writerows(map(_csv_cell, row) for row in rows)
    else:
        print(*_fitted([list(map(_cell, row)) for row in rows], terminal_width()), sep="\n")


def _fitted(rows: list[list[str]], width: int | None) -> list[str]:
    """On a narrow terminal the first cell gets a line of its own, and then each cell its heading. Nothing is cut."""
    lines = _aligned(rows)
    if width is None or max(map(len, lines)) <= width:
        return lines
    rest = [f"  {line}" for line in _aligned([row[1:] for row in rows])]
    if max(map(len, rest)) <= width:
        return [line for row, cells in zip(rows, rest, strict=True) for line in (row[0], cells)]
    return [line for row in rows[1:] for line in _labelled(rows[0], row, width)]


def _aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    widths = [min(max(map(len, column)), _WIDEST_COLUMN) for column in zip(*rows, strict=True)]
    return ["  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip() for row in rows]


def _labelled(headings: Sequence[str], row: Sequence[str], width: int) -> Iterator[str]:
    yield row[0]
    cells = "  ".join(f"{heading}={cell}" for heading, cell in zip(headings[1:], row[1:], strict=True) if cell)
    yield from wrapped(cells, width, indent=2)


def _cell(cell: Any) -> str:
    if isinstance(cell, tuple):
        return plain(f"[{','.join('?' if item is None else str(item) for item in cell)}]")
    if isinstance(cell, dict):
        return plain(" ".join(f"{key}:{number}" for key, number in cell.items()))
    return "" if cell is None else plain(cell)


def _csv_cell(cell: Any) -> str:
    text = _cell(cell)
    is_formula = not isinstance(cell, int | float) and text.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{text}" if is_formula else text
