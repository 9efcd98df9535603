"""The widget behind a diagram or a comparison in a cell."""

from functools import partial
from typing import Any

import traitlets

from graphkit.display import assets
from graphkit.display.channel import answer
from graphkit.display.comparison_state import ComparisonExplorer
from graphkit.display.explorer import Explorer
from graphkit.display.lifetime import CollectableWidget


class Viewer(CollectableWidget):
    """`header` and `footer` are HTML that we made, to show above and below the canvas.

    `inspecting` opens the selection's details.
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
    ) -> None:
        state = {"scene": explorer.scene(), "details": explorer.details() if inspecting else None}
        super().__init__(state=state, header=header, footer=footer)
        self.explorer = explorer
        self.on_msg(partial(answer, handle=self._handle))

    def _handle(self, name: str, /, **arguments: Any) -> Any:
        if name in ("search", "tensor"):
            return getattr(self.explorer, name)(**arguments)
        self.explorer.act(**arguments)
        self.state = {"scene": self.explorer.scene(), "details": self.explorer.details()}
        return None
