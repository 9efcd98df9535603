"""One thing wrong with a model, or worth knowing."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace

from graphkit.ir import Node, Patch, Severity

# A node with thousands of outputs can have a finding for each.
_NAMED_OUTPUTS = 16


@dataclass(frozen=True, slots=True)
class Finding:
    """`nodes` and `values` are names; `fix` names the pass that repairs it, if there is one."""

    code: str
    severity: Severity
    message: str
    nodes: tuple[str, ...] = ()
    values: tuple[str, ...] = ()
    fix: str | None = None
    # Names can be empty or repeated, so diagrams find the nodes by these.
    uids: tuple[int, ...] = field(default=(), compare=False, repr=False)
    patch: Callable[[], Patch] | None = field(default=None, compare=False, repr=False)
    remedy: str = field(default="", compare=False, repr=False)
    supersedes: "Superseded | None" = field(default=None, compare=False, repr=False)

    def fixed_by(self, name: str, patch: Callable[[], Patch] | None = None, remedy: str = "") -> "Finding":
        """The patch is built only when the pass runs. Without one, `name` is a pass that rewrites on its own.

        `remedy` says what the repair does, for the list of changes: "cast 'gain' to float32".
        """
        return replace(self, fix=name, patch=patch, remedy=remedy)

    def superseding(self, *codes: str, at: Iterable[Node] = ()) -> "Finding":
        """Marks this as the cause of what else is found at its nodes and at those in `at`, which is then not shown.

        With no `codes` that is every inference conflict and every finding of a generic code. With codes but no node
        at all, those codes are superseded in the whole model. A warning hides an error only by naming its code.
        """
        return replace(self, supersedes=Superseded(codes, (*self.uids, *(node.uid for node in at))))


@dataclass(frozen=True, slots=True)
class Superseded:
    codes: tuple[str, ...]
    uids: tuple[int, ...]


def finding(code: str, message: str, *nodes: Node, values: Iterable[str] = (), severity: Severity = "error") -> Finding:
    """Names the given values and the first node's outputs."""
    named = dict.fromkeys(name for name in (*values, *(nodes[0].outputs[:_NAMED_OUTPUTS] if nodes else ())) if name)
    handles, uids = tuple(node.handle for node in nodes), tuple(node.uid for node in nodes)
    return Finding(code, severity, message, handles, tuple(named), uids=uids)
