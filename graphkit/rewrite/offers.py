"""A rewrite rule as the repair of a finding. It writes for any opset, and is translated to the model's.

Such a repair may have to raise the opset, which touches the whole model, so a pass makes one patch of all its repairs.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from graphkit.infer.analysis import Analysis
from graphkit.ir import Namespace, Node, Patch
from graphkit.rewrite.finding import Finding
from graphkit.rewrite.opsets.conversion import change_opset, opset_at, rewritten, runtime_opset
from graphkit.rewrite.opsets.translation import OLDEST_TARGET
from graphkit.rewrite.rewriter import Refusal, RewriteRule


@dataclass(frozen=True, slots=True)
class NodeRepair:
    """`raises_to` is the opset that the model must move to, or 0. Called, it gives the patch for this node alone."""

    analysis: Analysis
    node: Node
    rule: RewriteRule
    raises_to: int = 0

    def __call__(self) -> Patch:
        return combined(self.analysis, [self])


def combined(analysis: Analysis, repairs: Sequence[NodeRepair]) -> Patch:
    rules = {repair.node: repair.rule for repair in repairs}
    if needed := max((repair.raises_to for repair in repairs), default=0):
        return change_opset(analysis, max(needed, analysis.document.opsets.get("", 0)), rules)
    return Patch.replace_all({node: rewritten(analysis, node, rule) for node, rule in rules.items()})


def offer(
    found: Finding, analysis: Analysis, node: Node, name: str, rule: RewriteRule, remedy: str, at_least: int = 0
) -> Finding:
    """The finding with the rule as its repair by the pass `name`, or with the reason why the rule refuses the node."""
    current = opset_at(analysis, node)
    try:
        fit = _lowest_fit(analysis, node, rule, max(current, min(at_least, runtime_opset())))
    except Refusal as refusal:
        return replace(found, message=f"{found.message}. It cannot be rewritten: {refusal}")
    if fit == current:
        return found.fixed_by(name, NodeRepair(analysis, node, rule), remedy)
    remedy += f", which takes raising the opset from {current} to at least {fit}"
    return found.fixed_by(name, NodeRepair(analysis, node, rule, fit), remedy)


def _lowest_fit(analysis: Analysis, node: Node, rule: RewriteRule, start: int) -> int:
    def attempt(target: int) -> Refusal | None:
        try:
            rewritten(analysis, node, rule, target, Namespace((*node.inputs, *node.outputs)))
        except Refusal as refusal:
            return refusal
        return None

    if (refusal := attempt(start)) is None:
        return start
    newest = runtime_opset()
    if start >= newest or attempt(newest) is not None:
        raise refusal
    return next((opset for opset in range(max(start + 1, OLDEST_TARGET), newest) if not attempt(opset)), newest)
