"""Requests that were made of a model which has changed since. A remote kernel may be a second behind the clicks."""

from typing import Any

from graphkit.display.sections import Json
from graphkit.workbench.session import Session

_IGNORED = {"notice": "The model had just changed, so that click was ignored.", "ignored": True}
# They name a node, a size, a finding's place in the list or the preview as the browser saw it.
_OF_WHAT_WAS_SEEN = {"rename", "set_attribute", "expose", "bypass", "extract", "set_inputs", "feed_seeded", "findings"}
# A second click would do them again, or undo them.
_ONCE = {"to_float16", "lower", "swap"}


class StaleGuard:
    """Lets through whatever still means what the user meant. Undo, runs and exports mean the current model."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._last_pass: Json | None = None

    def refusal(self, name: str, arguments: Json, seen: int | None) -> Any:
        """The answer to a stale request, or None. `seen` is the session's `state` that the browser showed."""
        if seen is not None and seen != self._session.state and self._is_stale(name, arguments, seen):
            return [] if name == "findings" else _IGNORED
        if name in ("apply", "move", "go_to"):
            self._last_pass = arguments if name == "apply" else None
        return None

    def _is_stale(self, name: str, arguments: Json, seen: int) -> bool:
        session = self._session
        match name:
            case "apply":  # One repair after another is what a list of findings invites.
                return seen < session.opened_at or arguments == self._last_pass
            case "end_preview":
                return bool(arguments["accept"])
            case "go_to":  # Places in the history hold until a step is added.
                return seen < session.pushed_at
            case "act":  # A look harms nothing, and ids last through steps.
                action = arguments["action"]
                is_gone = action.get("id") is not None and session.resolve(action["id"]) is None
                return is_gone or action.get("type") == "size"
        return name in _OF_WHAT_WAS_SEEN or name in _ONCE
