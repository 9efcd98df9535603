"""What lowering and inference have against a node."""

from dataclasses import dataclass

from graphkit.ir.graph import Node, Severity


@dataclass(frozen=True, slots=True)
class Conflict:
    """Something provably wrong, or not lowerable, at a node. `diagnose` turns each into a finding.

    `message` stands alone. `reason`, where given, is its cause without the node's name, for use in other sentences.
    """

    code: str
    message: str
    node: Node | None
    values: tuple[str, ...] = ()
    severity: Severity = "error"
    reason: str = ""
