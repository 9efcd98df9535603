"""Repairs that are written for whichever opset suits them, and fitted into the model's.

Such a repair may have to raise the opset, which touches the whole model, so a pass makes one patch of all its repairs.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from graphkit.infer.analysis import Analysis
from graphkit.ir import Namespace, Node, Patch
from graphkit.rewrite.finding import Finding
from graphkit.rewrite.opsets.conversion import Drafter, change_opset, opset_at, rewritten, runtime_opset
from graphkit.rewrite.opsets.translation import OLDEST_TARGET, run_rule
from graphkit.rewrite.rewriter import Refusal, RewriteRule


@dataclass(frozen=True, slots=True)
class NodeRepair:
    """`raises_to` is the opset that the model must move to, or 0. Called, it gives the patch for this node alone."""

    analysis: Analysis
    node: Node
    drafter: Drafter
    raises_to: int = 0

    def __call__(self) -> Patch:
        return combined(self.analysis, [self])


def combined(analysis: Analysis, repairs: Sequence[NodeRepair]) -> Patch:
    drafters = {repair.node: repair.drafter for repair in repairs}
    if needed := max((repair.raises_to for repair in repairs), default=0):
        return change_opset(analysis, max(needed, analysis.document.opsets.get("", 0)), drafters)
    replacements = {
        node: rewritten(analysis, node, drafter, opset_at(analysis, node), analysis.names)
        for node, drafter in drafters.items()
    }
    return Patch.replace_all(replacements)


def by_rule(rule: RewriteRule) -> Drafter:
    """For a rule that writes nodes of the opset that the model has now."""
    return lambda node, rewriter: run_rule(rule, node, opset_at(rewriter.analysis, rewriter.origin), rewriter)


def offer(
    found: Finding, analysis: Analysis, node: Node, name: str, drafter: Drafter, remedy: str, at_least: int = 0
) -> Finding:
    """The finding with a repair by the pass `name`, or with the reason why there is none."""
    current = opset_at(analysis, node)
    try:
        fit = _lowest_fit(analysis, node, drafter, max(current, min(at_least, runtime_opset())))
    except Refusal as refusal:
        return replace(found, message=f"{found.message}. It cannot be rewritten: {refusal}")
    if fit == current:
        return found.fixed_by(name, NodeRepair(analysis, node, drafter), remedy)
    remedy += f", which takes raising the opset from {current} to at least {fit}"
    return found.fixed_by(name, NodeRepair(analysis, node, drafter, fit), remedy)


def _lowest_fit(analysis: Analysis, node: Node, drafter: Drafter, start: int) -> int:
    def attempt(target: int) -> Refusal | None:
        try:
            rewritten(analysis, node, drafter, target, Namespace((*node.inputs, *node.outputs)))
        except Refusal as refusal:
            return refusal
        return None

    if (refusal := attempt(start)) is None:
        return start
    newest = runtime_opset()
    if start >= newest or attempt(newest) is not None:
        raise refusal
    return next((opset for opset in range(max(start + 1, OLDEST_TARGET), newest) if not attempt(opset)), newest)
