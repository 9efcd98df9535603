"""HTML that needs no script and survives a notebook's sanitiser: pictures as images, and plain tables."""

import base64
from collections.abc import Iterable, Sequence
from html import escape
from itertools import chain, repeat
from typing import TYPE_CHECKING

from graphkit.draw.text import clip

if TYPE_CHECKING:
    import pandas as pd


def picture_html(svg: str, alt: str = "Diagram of the graph") -> str:
    """An image, since untrusted notebooks and GitHub strip inline SVG."""
    source = f"data:image/svg+xml;base64,{base64.b64encode(svg.encode()).decode()}"
    return f'<img alt="{alt}" style="max-width:100%;height:auto" src="{source}">'


def text_html(text: str) -> str:
    return escape(clip(text, 2000))


def cell_text(cell: object) -> str:
    if isinstance(cell, tuple | list):
        return f"[{', '.join('?' if item is None else str(item) for item in cell)}]"
    if isinstance(cell, float):
        return f"{cell:.3g}"
    return "" if cell is None else str(cell)


def rows_html(
    header: Sequence[str], rows: Iterable[Sequence[object]], left_out: int = 0, items: Sequence[str | None] = ()
) -> str:
    """The classes keep MathJax from reading dollar signs in names as formulas. `items` are what the rows lead to."""

    def line(tag: str, cells: Iterable[object], item: str | None = None) -> str:
        written = "".join(f"<{tag} {_LEFT}>{text_html(cell_text(cell))}</{tag}>" for cell in cells)
        return f"<tr{_leading_to(item)}>{written}</tr>"

    body = "\n".join(line("td", row, item) for row, item in zip(rows, chain(items, repeat(None)), strict=False))
    more = f"<p>and {left_out:,} more rows</p>" if left_out > 0 else ""
    return f'<table class="{_NO_MATH}"><thead>{line("th", header)}</thead><tbody>\n{body}</tbody></table>{more}'


_LEFT = 'style="text-align:left"'
_NO_MATH = "tex2jax_ignore mathjax_ignore"


def _leading_to(item: str | None) -> str:
    """Above a live diagram, a click on such an element shows its item."""
    return f' data-id="{item}"' if item else ""


def paragraph_html(text: str, lead: str = "", item: str | None = None) -> str:
    bold = f"<b>{text_html(lead)}</b> " if lead else ""
    return f'<p class="{_NO_MATH}"{_leading_to(item)}>{bold}{text_html(text)}</p>'


def places_html(lead: str, places: Sequence[tuple[str, str]], total: int) -> str:
    """A sentence that lists names, each with the item that it leads to."""
    links = ", ".join(f"<span{_leading_to(item)}>{text_html(name)}</span>" for name, item in places)
    more = f" and {total - len(places):,} more" if total > len(places) else ""
    return f'<p class="{_NO_MATH}">{text_html(lead)} {links}{more}.</p>'


def table_html(table: "pd.DataFrame", limit: int = 60) -> str:
    """The first rows of a DataFrame, without its index."""
    rows = table.head(limit).itertuples(index=False, name=None)
    return rows_html([str(column) for column in table.columns], rows, len(table) - limit)


def rows_text(header: Sequence[str], rows: Iterable[Sequence[object]], left_out: int = 0) -> str:
    """The same table in aligned text, which does not depend on pandas's display options."""
    lines = [list(header), *([clip(cell_text(cell), 60) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    text = "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)
    return text + (f"\nand {left_out:,} more rows" if left_out > 0 else "")
