"""The scripts and styles of the displays, joined without a build step."""

from pathlib import Path

from graphkit.draw.svg import STYLESHEET

STATIC = Path(__file__).with_name("static")
_SCRIPTS = ("dom", "viewport", "minimap", "placement", "canvas", "comparison", "details", "search")


def script(*more: Path) -> str:
    """One ES module: the canvas's files, then `more`. The files import nothing and share their top-level names."""
    return _joined(*(STATIC / f"{name}.js" for name in _SCRIPTS), *more)


def styles(*more: Path) -> str:
    return _joined(STYLESHEET, *(STATIC / f"{name}.css" for name in ("theme", "canvas", "details")), *more)


def _joined(*paths: Path) -> str:
    return "\n".join(Path(path).read_text(encoding="utf-8") for path in paths)
