"""A run as a cell shows it."""

from typing import Any


class RunView:
    """Has the run's own attributes: `outputs`, `table()`, `births`, `caveats`, `sizes`; `[name]` gives any value."""

    def __init__(self, activations: Any) -> None:
        self._activations = activations

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._activations, name)

    def __getitem__(self, name: str) -> Any:
        return self._activations[name]

    def __repr__(self) -> str:
        return repr(self._activations)
