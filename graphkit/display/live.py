"""Showing a widget so that a saved notebook still shows a picture.

JupyterLab prefers a widget's view to every other entry of the same output, even once the kernel is gone, and then
shows only an error. So the picture is an output of its own, and styles show whichever of the two is of use.
"""

from typing import Any

from graphkit.display.assets import STATIC

_WIDGET_VIEW = "application/vnd.jupyter.widget-view+json"


def in_kernel() -> bool:
    from IPython.core.getipython import get_ipython

    return hasattr(get_ipython(), "kernel")


class StaticOutput:
    """The output that shows in place of a widget without a kernel."""

    def __init__(self, widget_id: str, html: str, text: str) -> None:
        from IPython.display import DisplayHandle

        self._widget_id = widget_id
        self._handle = DisplayHandle()
        self._handle.display(self._bundle(html, text), raw=True)

    def update(self, html: str, text: str) -> None:
        self._handle.update(self._bundle(html, text), raw=True)

    def _bundle(self, html: str, text: str) -> dict[str, str]:
        styles = (STATIC / "fallback.css").read_text(encoding="utf-8").replace("WIDGET", self._widget_id)
        return {
            "text/html": f'<style>{styles}</style><div class="gk-static gk-static-{self._widget_id}">{html}</div>',
            "text/plain": text,
        }


def show_live(widget: Any, html: str, text: str) -> StaticOutput | None:
    """Displays the static form, then the widget. Outside a kernel, displays only the static form and gives None."""
    from IPython.core.getipython import get_ipython
    from IPython.display import display

    from graphkit.display.lifetime import screen_of

    if not in_kernel():
        display({"text/html": html, "text/plain": text}, raw=True)
        return None
    # A widget's script is not told its own id, but it can see its layout's.
    output = StaticOutput(widget.layout.model_id, html, text)
    view = {"version_major": 2, "version_minor": 0, "model_id": widget.model_id}
    display({_WIDGET_VIEW: view, "text/plain": ""}, raw=True)
    screen_of(get_ipython()).keep(widget)
    return output
