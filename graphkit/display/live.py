"""Showing a widget so that a saved notebook still shows a picture.

JupyterLab prefers a widget's view to every other entry of the same output, even once the kernel is gone, and then
shows only an error. So the picture is an output of its own, and styles show whichever of the two is of use.
"""

from dataclasses import dataclass, field
from typing import Any
from weakref import WeakKeyDictionary

from graphkit.display.assets import STATIC

_WIDGET_VIEW = "application/vnd.jupyter.widget-view+json"


@dataclass
class _Static:
    """The outputs that show one widget's static form, and what they hold."""

    outputs: list[Any] = field(default_factory=list)
    bundle: dict[str, str] = field(default_factory=dict)


_statics: WeakKeyDictionary[Any, _Static] = WeakKeyDictionary()


def show_live(widget: Any, html: str, text: str) -> None:
    """Displays the static form, then the widget. Outside a kernel, only the static form."""
    from IPython.core.getipython import get_ipython
    from IPython.display import display

    from graphkit.display.lifetime import screen_of

    if not hasattr(get_ipython(), "kernel"):
        display({"text/html": html, "text/plain": text}, raw=True)
        return
    update_static(widget, html, text)
    static = _statics.setdefault(widget, _Static())
    static.bundle = _bundle(widget, html, text)
    static.outputs.append(display(static.bundle, raw=True, display_id=True))
    view = {"version_major": 2, "version_minor": 0, "model_id": widget.model_id}
    display({_WIDGET_VIEW: view, "text/plain": ""}, raw=True)
    screen_of(get_ipython()).keep(widget)


def is_shown(widget: Any) -> bool:
    return widget in _statics


def update_static(widget: Any, html: str, text: str | None = None) -> None:
    """By Jupyter's own way, and through the widget for outputs that this no longer reaches: see saved.js."""
    if (static := _statics.get(widget)) is None:
        return
    bundle = _bundle(widget, html, text or static.bundle["text/plain"])
    if bundle != static.bundle:
        static.bundle = bundle
        for output in static.outputs:
            output.update(bundle, raw=True)
        widget.set_trait("_static", bundle)


def _bundle(widget: Any, html: str, text: str) -> dict[str, str]:
    widget_id = widget.layout.model_id  # A widget's script is not told its own id, but it can see its layout's.
    styles = (STATIC / "fallback.css").read_text(encoding="utf-8").replace("WIDGET", widget_id)
    wrapped = f'<style>{styles}</style><div class="gk-static gk-static-{widget_id}">{html}</div>'
    return {"text/html": wrapped, "text/plain": text}
