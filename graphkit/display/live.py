"""Showing a widget so that a saved notebook still shows a picture.

JupyterLab prefers a widget's view to every other entry of the same output, even once the kernel is gone, and then
shows only an error. So the picture is an output of its own, and styles show whichever of the two is of use.
"""

from collections.abc import Callable
from typing import Any

from graphkit.display.assets import STATIC

_WIDGET_VIEW = "application/vnd.jupyter.widget-view+json"


def show_live(widget: Any, html: str, text: str) -> Callable[[str, str], None] | None:
    """Displays the static form, then the widget, and gives a function that replaces the static form.

    Outside a kernel, displays only the static form and gives None.
    """
    from IPython.core.getipython import get_ipython
    from IPython.display import display

    from graphkit.display.lifetime import screen_of

    if not hasattr(get_ipython(), "kernel"):
        display({"text/html": html, "text/plain": text}, raw=True)
        return None
    widget_id = widget.layout.model_id  # A widget's script is not told its own id, but it can see its layout's.
    styles = (STATIC / "fallback.css").read_text(encoding="utf-8").replace("WIDGET", widget_id)

    def bundle(html: str, text: str) -> dict[str, str]:
        wrapped = f'<style>{styles}</style><div class="gk-static gk-static-{widget_id}">{html}</div>'
        return {"text/html": wrapped, "text/plain": text}

    output = display(bundle(html, text), raw=True, display_id=True)
    view = {"version_major": 2, "version_minor": 0, "model_id": widget.model_id}
    display({_WIDGET_VIEW: view, "text/plain": ""}, raw=True)
    screen_of(get_ipython()).keep(widget)
    return lambda html, text: output.update(bundle(html, text), raw=True)
