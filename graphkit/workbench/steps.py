"""Each step that a click or a call can take: its label in the history, and the call on the model."""

from collections.abc import Iterable, Mapping
from typing import Any

from graphkit.messages import listed
from graphkit.workbench.session import Proposal, Session


def apply(session: Session, name: str, /, **options: Any) -> Proposal | None:
    settings = ", ".join(f"{option}={value!r}" for option, value in options.items())
    return session.propose(f"{name} ({settings})" if settings else name, "apply", name, **options)


def fix(session: Session) -> Proposal | None:
    return session.propose("Fix all", "fix")


def lower(session: Session) -> Proposal | None:
    return session.propose("Convert to ONNX", "lower")


def set_inputs(session: Session, types: Mapping[str, Any]) -> Proposal | None:
    return session.propose(f"Set the type of {_names(types)}", "with_inputs", types)


def rename(session: Session, /, old: str | int, new: str, **options: str) -> Proposal | None:
    return session.propose(f"Rename {_node(old)} to {new}", "rename", old, new, **options)


def set_attribute(session: Session, node: str | int, name: str, value: Any) -> Proposal | None:
    label = f"{'Remove' if value is None else 'Set'} {name} of {_node(node)}"
    return session.propose(label, "set_attribute", node, name, value)


def expose(session: Session, *values: str) -> Proposal | None:
    return session.propose(f"Expose {_names(values)}", "expose", *values)


def bypass(session: Session, node: str | int) -> Proposal | None:
    return session.propose(f"Bypass {_node(node)}", "bypass", node)


def extract(session: Session, inputs: Iterable[str], outputs: Iterable[str]) -> Proposal | None:
    inputs, outputs = ([names] if isinstance(names, str) else list(names) for names in (inputs, outputs))
    return session.propose(f"Extract {_names(outputs)}", "extract", inputs, outputs)


def _node(reference: str | int) -> str:
    return reference if isinstance(reference, str) else f"node {reference}"


def _names(names: Iterable[str]) -> str:
    return listed(map(str, names), limit=3)
