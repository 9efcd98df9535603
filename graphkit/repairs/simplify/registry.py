"""Where the rules of `simplify` are declared."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

from graphkit.ir import Node
from graphkit.repairs.simplify.site import Result, Site

Rewrite: TypeAlias = Callable[[Node, Site], Result | None]


@dataclass(frozen=True, slots=True)
class Rule:
    """Without `rewrite`, it is a step that the driver takes on the whole graph."""

    name: str
    summary: str
    ops: tuple[str, ...] = ()
    rewrite: Rewrite | None = None
    order: int = 0


RULES: dict[str, Rule] = {}


def rule(*ops: str, order: int = 0) -> Callable[[Rewrite], Rewrite]:
    """Declares a rule for the nodes of these standard operators, or of all. Those of a lower `order` are tried first.

    Users read the function's name, and the first paragraph of its docstring. It returns one of:

    - None, where it does not apply. Raising Refusal means the same.
    - A node that writes the outputs of the one that it was given. The nodes that it added to the site go before it.
    - The name of a value, old or new, that equals the node's first output; or such a name for each output.

    It need not clean up: what it leaves unused is removed, and new nodes inherit the module and the source line. It
    must make progress, as the rules are tried again on what it writes. A rewrite that would make the file larger, or
    that the model's opset cannot express, is dropped.
    """

    def register(rewrite: Rewrite) -> Rewrite:
        summary = " ".join((inspect.getdoc(rewrite) or "").split("\n\n")[0].split())
        RULES[rewrite.__name__] = Rule(rewrite.__name__, summary, ops, rewrite, order)
        return rewrite

    return register


def step(name: str, summary: str) -> str:
    """Declares what the driver does to a whole graph, so that users can read of it and skip it like any rule."""
    RULES[name] = Rule(name, summary)
    return name
