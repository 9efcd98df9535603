"""The widget behind a diagram or a comparison in a cell."""

from typing import TYPE_CHECKING, Any

import traitlets

from graphkit.display import assets
from graphkit.display.lifetime import CollectableWidget
from graphkit.draw import printable
from graphkit.errors import GraphkitError, bug_report

if TYPE_CHECKING:
    from graphkit.display.comparison_state import ComparisonExplorer
    from graphkit.display.explorer import Explorer


class Viewer(CollectableWidget):
    """`footer` is HTML that we made, to show below the canvas."""

    _esm = assets.script(assets.STATIC / "viewer.js", assets.STATIC / "widget.js")
    _css = assets.styles(assets.STATIC / "viewer.css")

    state = traitlets.Dict().tag(sync=True)
    footer = traitlets.Unicode().tag(sync=True)

    def __init__(self, explorer: "Explorer | ComparisonExplorer", footer: str = "") -> None:
        super().__init__(state={"scene": explorer.scene(), "details": None}, footer=footer)
        self.explorer = explorer
        self.on_msg(self._receive)

    def _receive(self, _widget: object, message: dict[str, Any], _buffers: object) -> None:
        try:
            if message.get("type") == "search":
                self.send({"hits": self.explorer.search(str(message.get("query", "")))})
                return
            self.explorer.act(message)
            self.state = {"scene": self.explorer.scene(), "details": self.explorer.details()}
            self.send({})
        except GraphkitError as error:
            self.send({"error": printable(str(error))})
        except Exception as error:  # Raised in a callback, it would vanish.
            self.send({"error": "\n".join(map(printable, bug_report("drawing", error).splitlines()))})
