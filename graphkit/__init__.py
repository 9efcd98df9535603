"""Open, see, diagnose and repair neural-network graphs in Jupyter."""

import importlib
import sys
import types
import typing

from graphkit.errors import GraphkitError

if typing.TYPE_CHECKING:
    from graphkit.catalog import passes
    from graphkit.examples import example
    from graphkit.infer import broadcast
    from graphkit.model import Model, compare, load, verify
    from graphkit.passes.finding import Finding
    from graphkit.survey import survey
    from graphkit.workbench import inspect

__version__ = "0.1.0"
__all__ = [
    "Finding",
    "GraphkitError",
    "Model",
    "broadcast",
    "compare",
    "example",
    "inspect",
    "load",
    "passes",
    "survey",
    "verify",
]

_HOMES = {
    "Finding": "passes.finding",
    "Model": "model",
    "broadcast": "infer",
    "compare": "model",
    "example": "examples",
    "inspect": "workbench",
    "load": "model",
    "passes": "catalog",
    "survey": "survey",
    "verify": "model",
}


class _Package(types.ModuleType):
    """Loads each public name on first use."""

    def __getattr__(self, name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'graphkit' has no attribute {name!r}")
        found = vars(self)[name] = getattr(importlib.import_module(f"graphkit.{_HOMES[name]}"), name)
        return found

    def __setattr__(self, name: str, value: object) -> None:
        # Importing graphkit.compare, .passes or .survey would otherwise hide the function of that name.
        if not (name in _HOMES and isinstance(value, types.ModuleType)):
            super().__setattr__(name, value)

    def __dir__(self) -> list[str]:
        return __all__


sys.modules[__name__].__class__ = _Package
