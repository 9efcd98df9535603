"""The runtimes, and the one place that resolves their names.

Each file here defines a `RUNTIME` of the file's name, and imports its library only to load a model. One that takes a
suffix, as in "openvino:GPU", also has `variant(suffix)`; one whose library is optional has `require()`.
"""

import pkgutil
from collections.abc import Callable
from functools import cache
from importlib import import_module

from graphkit.errors import GraphkitError
from graphkit.messages import did_you_mean, listed
from graphkit.runtime import providers
from graphkit.runtime.backends import onnxruntime
from graphkit.runtime.base import Runtime
from graphkit.runtime.process import isolated
from graphkit.runtime.user_runtimes import UserLoader, as_runtime

_START_SECONDS = 300
_users: dict[str, tuple[str, UserLoader]] = {}


def runtime_names() -> list[str]:
    """The built-in ones, installed or not."""
    return [module.name for module in pkgutil.iter_modules(__path__)]


def runtime_named(name: object) -> Runtime:
    """Takes a runtime or a provider of onnxruntime, in any letter case, with a level or a device after a colon.

    Raises GraphkitError for one that is unknown, is not installed, or does not start on this machine.
    """
    if not isinstance(name, str):
        raise GraphkitError(f"a runtime is given by its name, not as {name!r}; {_choices()}")
    base, colon, suffix = (part.strip() for part in name.partition(":"))
    if base.lower() in _users:
        _refuse_suffix(base, colon)
        return as_runtime(*_users[base.lower()])
    return _built_in(base, colon, suffix)


@cache
def _built_in(base: str, colon: str, suffix: str) -> Runtime:
    runtime: Runtime
    if base.lower() in runtime_names():
        module = import_module(f"{__name__}.{base.lower()}")
        getattr(module, "require", bool)()
        if not hasattr(module, "variant"):
            _refuse_suffix(base, colon)
        runtime = module.variant(suffix) if colon else module.RUNTIME
    elif provider := providers.provider_named(base):
        runtime = onnxruntime.variant(suffix if colon else None, provider)
    else:
        known = [*runtime_names(), *_users, *map(providers.short_name, providers.installed())]
        raise GraphkitError(f"there is no runtime {base!r}; {_choices()}{did_you_mean(base, known)}")
    if runtime.start is not None:
        isolated(runtime.start, timeout=_START_SECONDS)
    return runtime


def _refuse_suffix(base: str, colon: str) -> None:
    if colon:
        raise GraphkitError(f"the runtime {base!r} takes no level or device after a colon")


def _choices() -> str:
    names = listed(map(repr, [*runtime_names(), *(name for name, _ in _users.values())]), limit=20)
    return f"the runtimes are {names}, and onnxruntime's providers {listed(providers.installed(), limit=20)}"


def runtime(name: str) -> Callable[[UserLoader], UserLoader]:
    """Makes a function the runtime `name`, for `runtime=`. A later function of that name takes its place.

    The function gets the path of an ONNX file. It gives a function from a dict of input arrays to the outputs, as a
    list in order or a dict by name. Both run in a worker process, and whatever they raise is a refusal of the model.
    """
    if not isinstance(name, str) or not name or name != name.strip() or ":" in name or "," in name:
        raise GraphkitError(f'a runtime needs a name without a colon or a comma, as in @runtime("mine"), not {name!r}')
    if name.lower() in runtime_names() or providers.provider_named(name):
        raise GraphkitError(f"{name!r} is the name of a built-in runtime or of a provider of onnxruntime")

    def register(load: UserLoader) -> UserLoader:
        if not callable(load):
            raise GraphkitError(f"the runtime {name!r} takes a function that loads a file, not {load!r}")
        _users[name.lower()] = name, load
        return load

    return register
