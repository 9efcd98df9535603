"""The built-in checks and passes: a module for each family of faults, with finding and repair side by side."""

import importlib
import pkgutil

from graphkit.repairs.pipeline import fix, list_passes
from graphkit.rewrite.diagnosis import diagnose
from graphkit.rewrite.runner import apply_pass

__all__ = ["apply_pass", "diagnose", "fix", "list_passes"]

# Each module registers itself, so a new family of faults is one new file.
for module in pkgutil.walk_packages(__path__, f"{__name__}."):
    if not module.name.startswith(f"{__name__}.precision."):  # It has no checks, so opening a model does not need it.
        importlib.import_module(module.name)
