"""Open, see, diagnose and repair neural-network graphs in Jupyter."""

import importlib
import typing

from graphkit.errors import GraphkitError
from graphkit.libraries import check_libraries

if typing.TYPE_CHECKING:
    from graphkit.catalog import passes
    from graphkit.examples import example
    from graphkit.infer import broadcast
    from graphkit.model import Model, compare, load, verify
    from graphkit.reducing.reduction import reduce
    from graphkit.rewrite.finding import Finding
    from graphkit.surveying import survey
    from graphkit.workbench import inspect

check_libraries()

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
    "reduce",
    "survey",
    "verify",
]

_HOMES = {
    "Finding": "rewrite.finding",
    "Model": "model",
    "broadcast": "infer",
    "compare": "model",
    "example": "examples",
    "inspect": "workbench",
    "load": "model",
    "passes": "catalog",
    "reduce": "reducing.reduction",
    "survey": "surveying",
    "verify": "model",
}


def __getattr__(name: str) -> object:
    """Loads each public name on first use."""
    if name not in _HOMES:
        raise AttributeError(f"module 'graphkit' has no attribute {name!r}")
    found = globals()[name] = getattr(importlib.import_module(f"graphkit.{_HOMES[name]}"), name)
    return found


def __dir__() -> list[str]:
    return __all__
