"""The built-in checks and passes: a module for each family of faults, with finding and repair side by side."""

import importlib
import pkgutil

from graphkit.repairs.pipeline import fix, list_passes
from graphkit.rewrite.diagnosis import diagnose
from graphkit.rewrite.runner import apply_pass

__all__ = ["apply_pass", "diagnose", "fix", "list_passes"]

# These have no checks, so opening a model needs only the passes that their `__init__` declares.
_LOADED_ON_USE = (f"{__name__}.precision", f"{__name__}.simplify")


def _register(name: str) -> None:
    """Each module registers itself, so a new family of faults is one new file."""
    module = importlib.import_module(name)
    if name not in _LOADED_ON_USE:
        for inner in pkgutil.iter_modules(getattr(module, "__path__", []), f"{name}."):
            _register(inner.name)


_register(__name__)
