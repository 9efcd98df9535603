"""Requests that were made of a model which has changed since. A remote kernel may be seconds behind the clicks."""

from typing import Any

from graphkit.display.sections import Json
from graphkit.workbench.session import Session

_IGNORED = {"notice": "The model had just changed, so that click was ignored.", "ignored": True}
# They name what they change by an id or a name, which lasts through steps, so one may follow another at any speed.
_EDITS = {"rename", "set_attribute", "expose", "bypass", "extract", "set_inputs"}
_STEPS = _EDITS | {"apply", "to_float16", "lower", "swap"}
_MOVES = {"move", "go_to", "end_preview"}


class StaleGuard:
    """Lets through whatever still means what the user meant. Undo, runs and exports mean the current model."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._last: tuple[str, Json] | None = None

    def refusal(self, name: str, arguments: Json, seen: int | None) -> Any:
        """The answer to a stale request, or None. `seen` is the session's `state` that the browser showed."""
        if seen is not None and seen != self._session.state and self._is_stale(name, arguments, seen):
            return [] if name == "findings" else _IGNORED
        if name in _STEPS | _MOVES:
            self._last = (name, arguments)
        return None

    def _is_stale(self, name: str, arguments: Json, seen: int) -> bool:
        session = self._session
        match name:
            case "end_preview":
                return bool(arguments["accept"])
            case "go_to":  # Places in the history hold until a step is added.
                return seen < session.pushed_at
            case "findings":  # It names a kind by its place in the list.
                return True
            case "feed_seeded":
                return seen < session.opened_at
            case "act":  # A look harms nothing, but a step may give a computed size's label to another.
                action = arguments["action"]
                is_gone = action.get("id") is not None and session.resolve(action["id"]) is None
                return is_gone or action.get("type") == "size"
        return name in _STEPS and (seen < session.opened_at or (name, arguments) == self._last)
