"""The runtimes. Each file here defines a `RUNTIME` of the file's name, and imports its library only to load a model."""

import pkgutil
from importlib import import_module

from graphkit.errors import GraphkitError
from graphkit.messages import listed
from graphkit.runtime.base import Runtime


def runtime_names() -> list[str]:
    return [module.name for module in pkgutil.iter_modules(__path__)]


def runtime_named(name: object) -> Runtime:
    if not isinstance(name, str) or name not in runtime_names():
        raise GraphkitError(f"a runtime is {listed(map(repr, runtime_names()), 'or')}, not {name!r}")
    runtime: Runtime = import_module(f"{__name__}.{name}").RUNTIME
    return runtime
