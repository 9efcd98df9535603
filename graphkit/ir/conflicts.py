"""What lowering and inference have against a node."""

from dataclasses import dataclass

from graphkit.ir.graph import Node, Severity


@dataclass(frozen=True, slots=True)
class Conflict:
    """Something provably wrong, or not lowerable, at a node. `passes/` turns each into a finding."""

    code: str
    message: str
    node: Node | None
    values: tuple[str, ...] = ()
    severity: Severity = "error"
