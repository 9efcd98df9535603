"""Each method of Model that a click or a call can take as a step, with the step's label in the history."""

from collections.abc import Callable, Iterable
from typing import Any

from graphkit.messages import listed


def _pass(name: str, /, **options: Any) -> str:
    settings = ", ".join(f"{option}={_setting(value)}" for option, value in options.items())
    return f"{name} ({settings})" if settings else name


def _setting(value: Any) -> str:
    """Arrays would fill the list."""
    return text if "array(" not in (text := repr(value)) and "\n" not in text else "…"


def _node(reference: str | int) -> str:
    return reference if isinstance(reference, str) else f"node {reference}"


def _names(names: Iterable[str]) -> str:
    return listed(map(str, names), limit=3)


# Each takes the arguments of its method.
STEP_LABELS: dict[str, Callable[..., str]] = {
    "apply": _pass,
    "fix": lambda: "Fix all",
    "lower": lambda: "Convert to ONNX",
    "with_inputs": lambda types: f"Set the type of {_names(types)}",
    "rename": lambda old, new, kind=None: f"Rename {_node(old)} to {new}",
    "set_attribute": lambda node, name, value: f"{'Remove' if value is None else 'Set'} {name} of {_node(node)}",
    "expose": lambda *values: f"Expose {_names(values)}",
    "bypass": lambda node: f"Bypass {_node(node)}",
    "extract": lambda inputs, outputs: f"Extract {_names(outputs)}",
}
