"""Whether the installed libraries can be trusted with a model. This runs on import, so it imports none of them.

pip enforces the bounds only while it installs graphkit: `--no-deps`, or the next package, can leave older libraries.
`importlib.metadata` alone takes longer to import than graphkit, so versions are read off the libraries' own files,
or failing that off the names of their metadata.
"""

import os
import re
import sys
import warnings
from contextlib import suppress
from functools import cache
from importlib.util import find_spec

# Those that hold a model's numbers: too old, they give wrong results and no error. For each distribution, the bound in
# pyproject.toml, which a zip or a copy of the package comes without; the module; and its file that states the version.
_CHECKED = {
    "ml_dtypes": ("0.5", "ml_dtypes", "__init__.py"),
    "numpy": ("1.24.4", "numpy", "version.py"),
    "onnx": ("1.19", "onnx", "version.py"),
    "onnxruntime": ("1.22", "onnxruntime", "__init__.py"),
    "pandas": ("2.1", "pandas", "_version_meson.py"),
    "protobuf": ("4.25.1", "google.protobuf", "__init__.py"),
}
_KEEP = "`pip install ./keep-onnxruntime` in graphkit's clone installs graphkit and leaves onnxruntime alone."


def check_libraries() -> None:
    """Raises ImportError for a library that is too old or an absent onnxruntime, and warns of two builds of that.

    The command cannot catch this, being part of the package, so it is ended here as for any unusable input.
    """
    _listing.cache_clear()  # An import that was refused may be tried again after the cure.
    try:
        builds = _onnxruntime_builds()
        if len(builds) > 1 and _is_command():
            print(f"graphkit: warning: {_two_builds(builds)}", file=sys.stderr)
        elif len(builds) > 1:
            warnings.warn(_two_builds(builds), stacklevel=3)
        _refuse_old()
    except ImportError as refusal:
        if not _is_command():
            raise
        print(refusal, file=sys.stderr)
        raise SystemExit(2) from None


@cache
def onnxruntime_is_before(release: str) -> bool:
    """For code that cannot ask the runtime itself."""
    return _is_below(_installed("onnxruntime")[1], release)


def _is_command() -> bool:
    """While `python -m` imports the module's package, `sys.argv` has "-m" in place of the module."""
    program = sys.argv[0] if sys.argv else ""
    if program == "-m" and len(sys.argv) < len(sys.orig_argv):
        program = sys.orig_argv[-len(sys.argv)]
    return os.path.basename(program).lower() in ("graphkit", "graphkit.exe")


def _refuse_old() -> None:
    found = ((*_installed(name), bound) for name, (bound, _, _) in _CHECKED.items())
    if old := [(name, version, bound) for name, version, bound in found if _is_below(version, bound)]:
        needs = "; ".join(f"{name} {bound} or later, not {version}" for name, version, bound in old)
        wanted = " ".join(f'"{name}>={bound}"' for name, _, bound in old)
        raise ImportError(
            f"graphkit needs {needs}. With older libraries it could misread a model or judge it wrongly. "
            f"Run this, then start Python again:\n    {_pip()} install {wanted}"
        )


def _installed(name: str) -> tuple[str, str]:
    """The distribution to upgrade, and the version that would be imported, which is empty if nothing tells.

    Metadata comes last: it may be absent, be under another name, or be left from what conda or pip overwrote.
    """
    _, module, file = _CHECKED[name]
    home = _home(module)
    listed = _builds_in(home) if name == "onnxruntime" else _versions(home, name)
    # A running kernel keeps the version that it imported, whatever was installed since.
    version = getattr(sys.modules.get(module), "__version__", None)
    if not isinstance(version, str):
        text = _read(home, *module.split("."), file) if home else ""
        stated = re.search(r"""(?m)^(?:__version__|version) ?= ?["']([^"']+)""", text)
        version = stated[1] if stated else max(listed.values(), key=_numbers, default="")
    return max(listed, key=lambda one: one != name, default=name), version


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
    return {one: version for one, version, _ in _distributions(folder, (f"{name}-",)) if one == name}


def _distributions(folder: str | None, prefixes: tuple[str, ...]) -> list[tuple[str, str, str]]:
    """The name, version and metadata folder of each whose name starts so, with the newest of a name last."""
    if folder is None:
        return []
    entries = (entry for entry in _listing(folder) if entry.lower().startswith(prefixes))
    matches = (re.fullmatch(r"(\w+)-(\d[^-]*)(?:-.*)?\.(?:dist|egg)-info", entry) for entry in entries)
    found = [(match[1].lower(), match[2], os.path.join(folder, match[0])) for match in matches if match]
    return sorted(found, key=lambda one: (one[0], _numbers(one[1])))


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
