"""The built-in shape rules, a module for each family. Importing one registers its rules."""

import importlib
import pkgutil

for module in pkgutil.iter_modules(__path__, f"{__name__}."):
    importlib.import_module(module.name)
