"""What a shape rule asks of symbolic sizes. Inference only notes it down; `requirements` solves it."""

from typing import Literal, NamedTuple, TypeAlias

from graphkit.ir import Dim, Node, Shape

Relation: TypeAlias = Literal["==", "!=", ">=", "multiple of", "no multiple of"]
Case: TypeAlias = tuple[Dim, Relation, Dim]


class Branch(NamedTuple):
    """A subgraph that may not run."""

    owner: Node
    attribute: str


class Demand(NamedTuple):
    """One of `cases` has to hold, wherever all the branches in `when` run.

    | kind | means |
    | need | The node fails otherwise. `what` and `shown` are as in `Call.require`. |
    | index | The operand at the position on the left of each case indexes an axis of the size on its right. |
    | assumption | The node may run otherwise, but its results then have other shapes than the inferred ones. |
    | shortcut | The rule gave a simple formula, and has an exact one for an inference that asks. |
    | unknown | The node may have conditions that no rule states. |
    """

    kind: Literal["need", "index", "assumption", "shortcut", "unknown"]
    node: Node
    what: str = ""
    cases: tuple[Case, ...] = ()
    shown: tuple[Dim | Shape, ...] = ()
    when: tuple[Branch, ...] = ()
