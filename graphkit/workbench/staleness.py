"""Requests that were made of a model which has changed since. A remote kernel may be a second behind the clicks."""

from typing import Any

from graphkit.display.sections import Json
from graphkit.workbench.session import Session

_IGNORED = {"notice": "The model had just changed, so that click was ignored."}
# They name a finding's repair, a node, a size or the preview as the browser saw it. Each with its stale answer.
_ANSWERS: dict[str, Any] = {
    **dict.fromkeys(("apply", "to_float16", "end_preview", "lower", "set_inputs", "feed_seeded", "swap"), _IGNORED),
    **dict.fromkeys(("rename", "set_attribute", "expose", "bypass", "extract"), _IGNORED),
    "go_to": _IGNORED,
    "findings": [],
    "act": None,
}


def is_stale(session: Session, request: Json) -> bool:
    """`seen` is the session's `state` that the browser showed. Undo, runs and exports mean the current model."""
    name, seen = request["name"], request.get("seen")
    if name not in _ANSWERS or seen is None or seen == session.state:
        return False
    if name == "go_to":  # Places in the history hold until a step is added.
        return bool(seen < session.pushed_at)
    if name == "act":  # A look harms nothing, and ids last through steps.
        action = request["arguments"]["action"]
        return action.get("type") == "size" or (action.get("id") is not None and session.resolve(action["id"]) is None)
    return True


def stale_answer(name: str, /, **_arguments: Any) -> Any:
    return _ANSWERS[name]
