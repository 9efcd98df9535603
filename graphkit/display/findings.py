"""Findings as a cell shows them."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, overload

from graphkit.display.static_html import paragraph_html, rows_html
from graphkit.draw.text import printable
from graphkit.frames import from_columns
from graphkit.messages import counted
from graphkit.rewrite.finding import Finding

if TYPE_CHECKING:
    import pandas as pd

_SHOWN = 60


class FindingList(Sequence[Finding]):
    """A sequence of findings that displays as a table."""

    def __init__(self, findings: Iterable[Finding]) -> None:
        self._findings = tuple(findings)

    def __len__(self) -> int:
        return len(self._findings)

    @overload
    def __getitem__(self, index: int) -> Finding: ...
    @overload
    def __getitem__(self, index: slice) -> "FindingList": ...
    def __getitem__(self, index: int | slice) -> "Finding | FindingList":
        return FindingList(self._findings[index]) if isinstance(index, slice) else self._findings[index]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, FindingList | list | tuple) and self._findings == tuple(other)

    def table(self) -> "pd.DataFrame":
        columns = ("severity", "code", "message", "nodes", "values", "fix")
        return from_columns({column: [getattr(finding, column) for finding in self._findings] for column in columns})

    def summary(self) -> str:
        """Such as "2 errors, 1 note"."""
        counts = Counter(finding.severity for finding in self._findings)
        parts = [counted(counts[severity], severity) for severity in ("error", "warning", "note") if counts[severity]]
        return ", ".join(parts) or "No findings"

    def __repr__(self) -> str:
        lines = [self.summary()]
        for finding in self._findings[:_SHOWN]:
            fix = f" (fix: {finding.fix})" if finding.fix else ""
            lines.append(printable(f"{finding.severity} [{finding.code}] {finding.message}{fix}"))
        if len(self) > _SHOWN:
            lines.append(f"and {len(self) - _SHOWN:,} more")
        return "\n".join(lines)

    def _repr_html_(self, limit: int = _SHOWN) -> str:
        rows = [(finding.severity, finding.code, finding.message, finding.fix) for finding in self._findings[:limit]]
        table = rows_html(("severity", "code", "message", "fix"), rows, len(self) - limit) if rows else ""
        return paragraph_html("", lead=self.summary()) + table
