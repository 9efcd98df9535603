"""Whether the installed libraries can be trusted with a model. This runs on import, so it imports none of them.

pip enforces the bounds only while it installs graphkit: `--no-deps`, or the next package, can leave older libraries.
`importlib.metadata` alone takes longer to import than graphkit, so versions are read off the names of folders.
"""

import os
import re
import sys
import warnings
from contextlib import suppress
from functools import cache
from importlib.util import find_spec

# Those that hold a model's numbers, by distribution and module. Too old, they give wrong results and no error.
_CHECKED = {
    "ml_dtypes": "ml_dtypes",
    "numpy": "numpy",
    "onnx": "onnx",
    "onnxruntime": "onnxruntime",
    "pandas": "pandas",
    "protobuf": "google.protobuf",
}
_KEEP = "`pip install ./keep-onnxruntime` in graphkit's clone installs graphkit and leaves onnxruntime alone."


def check_libraries() -> None:
    """Raises ImportError for a library that is too old or an absent onnxruntime, and warns of two builds of that."""
    _listing.cache_clear()  # An import that was refused may be tried again after the cure.
    builds = _onnxruntime_builds()
    old: dict[str, tuple[str, str]] = {}
    for name, bound in _bounds().items():
        installed = builds if name == "onnxruntime" else _versions(_home(_CHECKED[name]), name)
        # A running kernel keeps the version that it imported, whatever was installed since.
        loaded = getattr(sys.modules.get(_CHECKED[name]), "__version__", None)
        if isinstance(loaded, str) and len(installed) < 2:
            installed = {next(iter(installed), name): loaded}
        old |= {one: (version, bound) for one, version in installed.items() if _is_below(version, bound)}
    # Either of two builds may be the one that is imported.
    if len(builds) > 1:
        warnings.warn(_two_builds(builds), stacklevel=3)
        old = {name: versions for name, versions in old.items() if name not in builds or builds.keys() <= old.keys()}
    if old:
        needs = "; ".join(f"{name} {bound} or later, not {version}" for name, (version, bound) in old.items())
        wanted = " ".join(f'"{name}>={bound}"' for name, (_, bound) in old.items())
        raise ImportError(
            f"graphkit needs {needs}. With older libraries it could misread a model or judge it wrongly. "
            f"Run this, then start Python again:\n    {_pip()} install {wanted}"
        )


@cache
def onnxruntime_is_before(release: str) -> bool:
    """For code that cannot ask the runtime itself."""
    return any(_is_below(version, release) for version in _onnxruntime_builds().values())


def _bounds() -> dict[str, str]:
    """From pyproject.toml in a checkout, else from the metadata that the installer made of it."""
    root = os.path.dirname(os.path.dirname(__file__))
    text = _read(root, "pyproject.toml")
    if 'name = "graphkit-onnx"' not in text:
        text = "".join(_read(root, entry, "METADATA") for entry in _listing(root) if entry.startswith("graphkit_onnx-"))
    stated = re.findall(r'(?m)^(?:Requires-Dist: | +")([\w-]+)[^";\n]*?>=([\d.]+)', text)
    return {key: bound for name, bound in reversed(stated) if (key := name.replace("-", "_")) in _CHECKED}


def _onnxruntime_builds() -> dict[str, str]:
    """Each distribution that wrote the `onnxruntime` folder, with its version. Raises ImportError if there is none."""
    home = _home("onnxruntime")
    if home is not None or "onnxruntime" in sys.modules:
        return _builds_in(home)
    for folder in sys.path:
        for name, version in _builds_in(folder).items():
            raise ImportError(
                f"graphkit needs onnxruntime. {name} is installed, but its files are gone, as happens when another "
                f"build is uninstalled. To bring them back:\n    {_reinstall(name, version)}",
                name="onnxruntime",
            )
    raise ImportError(
        "graphkit needs onnxruntime, and no build of it is installed. Install one, such as onnxruntime-gpu or the "
        f"plain one:\n    {_pip()} install onnxruntime",
        name="onnxruntime",
    )


def _builds_in(folder: str | None) -> dict[str, str]:
    """The names alone do not tell: onnxruntime-genai and onnxruntime-extensions are no builds."""
    return {
        name.replace("_", "-"): version
        for name, version, entry in _distributions(folder, ("onnxruntime", "ort_"))
        if name == "onnxruntime" or "\nonnxruntime/__init__.py," in "\n" + _read(entry, "RECORD")
    }


def _two_builds(builds: dict[str, str]) -> str:
    kept = max(builds, key=lambda name: name != "onnxruntime")
    found = " and ".join(f"{name} {version}" for name, version in builds.items())
    pip = _pip()
    uninstall = f"{pip} uninstall{'' if pip == 'uv pip' else ' -y'} {' '.join(sorted(builds.keys() - {kept}))}"
    return (
        f"{found} are installed in one folder, where the later overwrote the earlier, so providers such as CUDA may "
        f"be gone. To keep {kept}:\n    {uninstall}\n    {_reinstall(kept, builds[kept])}\n{_KEEP}"
    )


def _reinstall(name: str, version: str) -> str:
    return f"{_pip()} install --force-reinstall --no-deps {name}=={version}"


def _pip() -> str:
    """uv's environments have no pip, and a bare `pip` there would change another environment."""
    return "uv pip" if find_spec("pip") is None and "\nuv = " in _read(sys.prefix, "pyvenv.cfg") else "python -m pip"


def _home(module: str) -> str | None:
    """The folder on `sys.path` that the module would be imported from. What an uninstall left of it does not count."""
    with suppress(ImportError, ValueError):
        if (spec := find_spec(module)) and spec.origin:
            return os.path.normpath(os.path.join(spec.origin, *[os.pardir] * (module.count(".") + 2)))
    return None


def _versions(folder: str | None, name: str) -> dict[str, str]:
    """At most one: an upgrade that was cut short leaves the old version's metadata too."""
    found = [version for one, version, _ in _distributions(folder, (f"{name}-",)) if one == name]
    return {name: max(found, key=_numbers)} if found else {}


def _distributions(folder: str | None, prefixes: tuple[str, ...]) -> list[tuple[str, str, str]]:
    """The name, version and metadata folder of each whose name starts so."""
    if folder is None:
        return []
    entries = (entry for entry in _listing(folder) if entry.startswith(prefixes))
    matches = (re.fullmatch(r"(\w+)-(\d[^-]*)(?:-.*)?\.(?:dist|egg)-info", entry) for entry in entries)
    return [(match[1], match[2], os.path.join(folder, match[0])) for match in matches if match]


def _is_below(version: str, bound: str) -> bool:
    """A build from source may call itself 0.0.0, or have no number at all."""
    return any(_numbers(version)) and _numbers(version) < _numbers(bound)


def _numbers(version: str) -> list[int]:
    return [int(part) for part in [*re.findall(r"\d+", re.split(r"[^\d.]", version)[0]), 0, 0, 0][:3]]


@cache
def _listing(folder: str) -> list[str]:
    try:
        return sorted(os.listdir(folder or os.curdir))
    except OSError:
        return []


def _read(*path: str) -> str:
    try:
        with open(os.path.join(*path), encoding="utf-8", errors="replace") as file:
            return file.read()
    except OSError:
        return ""
