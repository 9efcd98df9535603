"""The list of passes, as users see it."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

from graphkit.repairs import list_passes

if TYPE_CHECKING:
    import pandas as pd


class PassCatalog(Mapping[str, str]):
    """Each pass's name and what it does; shows as a table."""

    def __init__(self) -> None:
        self._passes = {entry.name: entry for entry in list_passes()}

    def __getitem__(self, name: str) -> str:
        return self._passes[name].summary

    def __iter__(self) -> Iterator[str]:
        return iter(self._passes)

    def __len__(self) -> int:
        return len(self._passes)

    def table(self) -> "pd.DataFrame":
        """Columns: name, safe (whether `fix()` may run it), summary."""
        import pandas as pd

        rows = [(entry.name, entry.safe, entry.summary) for entry in self._passes.values()]
        return pd.DataFrame(rows, columns=["name", "safe", "summary"])

    def __repr__(self) -> str:
        return "\n".join(f"{name}: {summary}" for name, summary in self.items())

    def _repr_html_(self) -> str:
        from graphkit.display import table_html

        return table_html(self.table(), limit=len(self))


def passes() -> PassCatalog:
    """The passes that `Model.apply` takes, users' own included: a mapping from name to summary."""
    return PassCatalog()
