"""The scripts and styles of the displays, joined without a build step.

A widget or a self-contained page takes one script, which can import no file. `script` therefore links ES modules:
each runs once, in a function of its own. It knows only the forms below, and refuses the rest.
"""

import re
from functools import cache
from pathlib import Path

from graphkit.draw.svg import STYLESHEET

STATIC = Path(__file__).with_name("static")

_IMPORT = re.compile(r'^import (?:\{((?:\s*\w+,)*\s*\w*\s*)\}|\* as (\w+)) from "(\.\.?/[\w./-]+)";$', re.MULTILINE)
_EXPORT = re.compile(r"^export (?=(?:const|class|function|async function) ([\w$]+))", re.MULTILINE)
_UNKNOWN = re.compile(r"^(?:import|export)\b.*|^[^/\n]*\bimport[(.].*", re.MULTILINE)


@cache
def script(entry: Path) -> str:
    """One ES module that does what `entry` does, and has its default export."""
    linked: dict[Path, str] = {}
    _link(entry.resolve(), linked, ())
    return "\n".join([*linked.values(), f"export default $module{len(linked) - 1}.$default;"])


def _link(path: Path, linked: dict[Path, str], importers: tuple[Path, ...]) -> str:
    """Adds a module to `linked` after those that it imports, and gives the variable that holds its exports."""
    if path in importers:
        raise ValueError(f"{path.name} imports itself through {importers[-1].name}")

    def bind(match: re.Match[str]) -> str:
        names, namespace, source = match.groups()
        module = _link((path.parent / source).resolve(), linked, (*importers, path))
        return f"const {namespace or '{' + names + '}'} = {module};"

    if path not in linked:
        text = path.read_text(encoding="utf-8").replace("\nexport default ", "\nexport const $default = ")
        exports = ", ".join(_EXPORT.findall(text))
        text = _EXPORT.sub("", _IMPORT.sub(bind, text))
        if unknown := _UNKNOWN.search(text):
            raise ValueError(f"{path.name} has a form that cannot be linked: {unknown[0]}")
        linked[path] = f"const $module{len(linked)} = (() => {{\n{text}return {{ {exports} }};\n}})();"
    return f"$module{list(linked).index(path)}"


def styles(*more: Path) -> str:
    shared = (STATIC / f"{name}.css" for name in ("theme", "controls", "canvas", "details"))
    return "\n".join(Path(path).read_text(encoding="utf-8") for path in (STYLESHEET, *shared, *more))
