"""The widget behind a diagram or a comparison in a cell."""

from collections.abc import Callable
from functools import partial
from typing import Any

import traitlets

from graphkit.display import assets
from graphkit.display.channel import answer
from graphkit.display.comparison_state import ComparisonExplorer
from graphkit.display.explorer import Explorer
from graphkit.display.lifetime import CollectableWidget
from graphkit.display.live import is_shown, update_static
from graphkit.display.static_html import picture_html


class Viewer(CollectableWidget):
    """`header` and `footer` are HTML that we made, to show above and below the canvas.

    `inspecting` opens the selection's details. `static` gives, from the explorer, what a saved notebook shows.
    """

    _esm = assets.script(assets.STATIC / "widget.js")
    _css = assets.styles(assets.STATIC / "viewer.css")

    state = traitlets.Dict().tag(sync=True)
    header = traitlets.Unicode().tag(sync=True)
    footer = traitlets.Unicode().tag(sync=True)

    def __init__(
        self,
        explorer: Explorer | ComparisonExplorer,
        header: str = "",
        footer: str = "",
        inspecting: bool = False,
        static: Callable[[Any], str] = lambda explorer: picture_html(explorer.drawing.svg),
    ) -> None:
        state = {"scene": explorer.scene(), "details": explorer.details() if inspecting else None}
        super().__init__(state=state, header=header, footer=footer)
        self.explorer, self._static_html = explorer, static
        self.on_msg(partial(answer, handle=self._handle))

    def _handle(self, name: str, /, **arguments: Any) -> Any:
        if name == "pending":  # Each request is answered before the next is read.
            return []
        if name in ("search", "tensor"):
            return getattr(self.explorer, name)(**arguments)
        self.explorer.act(**arguments)
        self.state = {"scene": self.explorer.scene(), "details": self.explorer.details()}
        if is_shown(self):
            update_static(self, self._static_html(self.explorer))
        return None
