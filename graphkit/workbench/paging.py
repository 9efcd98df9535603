"""A table that stays in the kernel and hands the browser one page at a time."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeAlias

from graphkit.draw import printable
from graphkit.draw.units import unit_id
from graphkit.ir import Value
from graphkit.workbench.wording import said

PAGE_ROWS = 50
_MAX_CELL_LENGTH = 400
_MAX_NAME_LENGTH = 2000
_DIGITS = re.compile(r"[0-9]+")

Record: TypeAlias = Any
Cell: TypeAlias = str | int | float | None


@dataclass(frozen=True, slots=True)
class Column:
    """`kind` tells the browser how to show a cell (see table.js). `key` sorts in place of the cell."""

    title: str
    cell: Callable[[Record], Cell]
    kind: str = "text"
    key: Callable[[Record], Cell] | None = None


@dataclass
class Table:
    """Cells are worked out only for the rows on show, until the table is sorted or filtered.

    `about` gives the nodes or values that a row stands for. A click selects the first, unless `item` gives another id.
    """

    rows: Sequence[Record]
    columns: Sequence[Column]
    about: Callable[[Record], tuple[Any, ...]] = lambda row: (row,)
    caption: str = ""
    item: Callable[[Record], str | None] | None = None
    _arranged: tuple[tuple[str, int | None, bool], Sequence[int]] | None = field(default=None, init=False)

    def page(
        self,
        start: int = 0,
        query: str = "",
        sort: int | None = None,
        descending: bool = False,
        selected: object = None,
        follow: bool = False,
    ) -> dict[str, Any]:
        """The page that holds row `start`; with `follow`, the one that holds the selected node or value, if any."""
        order, rows = self._order(query, sort, descending), self.rows

        def is_selected(index: int) -> bool:
            for unit in self.about(rows[index]) if selected is not None else ():
                if unit == selected or (isinstance(unit, Value) and unit.producer is selected):
                    return True
            return False

        if follow and selected is not None and not any(map(is_selected, order[start : start + PAGE_ROWS])):
            start = next((place for place, index in enumerate(order) if is_selected(index)), start)
        start = max(0, min(start, len(order) - 1)) // PAGE_ROWS * PAGE_ROWS
        return {
            "caption": said(self.caption),
            "columns": [{"title": column.title, "kind": column.kind} for column in self.columns],
            "rows": [
                {"item": self._item(rows[index]), "cells": self._cells(rows[index]), "selected": is_selected(index)}
                for index in order[start : start + PAGE_ROWS]
            ],
            "start": start,
            "size": PAGE_ROWS,
            "matching": len(order),
            "total": len(rows),
        }

    def _item(self, row: Record) -> str | None:
        return self.item(row) if self.item else next(map(unit_id, filter(None, self.about(row))), None)

    def _cells(self, row: Record) -> list[Cell]:
        cells = ((column.cell(row), _whole_name if column.kind == "name" else shortened) for column in self.columns)
        return [fit(cell) if isinstance(cell, str) else cell for cell, fit in cells]

    def _order(self, query: str, sort: int | None, descending: bool) -> Sequence[int]:
        arrangement = (query, sort, descending)
        if self._arranged is None or self._arranged[0] != arrangement:
            order: Sequence[int] = range(len(self.rows))
            for word in query.casefold().split():
                texts = self._texts
                order = [index for index in order if word in texts[index]]
            if sort is not None:
                order = self._sorted(order, self.columns[sort], descending)
            self._arranged = (arrangement, order)
        return self._arranged[1]

    def _sorted(self, order: Sequence[int], column: Column, descending: bool) -> list[int]:
        """Empty cells come last either way."""
        keys: dict[int, Any] = {}
        key_of = column.key or column.cell
        for index in order:
            cell = key_of(self.rows[index])
            if cell is not None and cell != "":
                keys[index] = _natural(cell) if isinstance(cell, str) else cell
        return sorted(keys, key=keys.__getitem__, reverse=descending) + [index for index in order if index not in keys]

    @cached_property
    def _texts(self) -> list[str]:
        cells = ((column.cell(row) for column in self.columns) for row in self.rows)
        return ["\t".join([str(cell) for cell in row if cell is not None]).casefold() for row in cells]


def _natural(text: str) -> str:
    """A key that puts layer2 before layer10."""
    return _DIGITS.sub(lambda digits: digits[0].zfill(20), text.casefold())


def _whole_name(name: str) -> str:
    """The browser cuts it to the column's width, and keeps all of it for the tooltip and for copying."""
    half = _MAX_NAME_LENGTH // 2
    return printable(name if len(name) <= _MAX_NAME_LENGTH else f"{name[:half]}…{name[-half:]}")


def shortened(text: str, limit: int = _MAX_CELL_LENGTH) -> str:
    """A model's text, fit to send."""
    return printable(text if len(text) <= limit else f"{text[:limit]}…")
