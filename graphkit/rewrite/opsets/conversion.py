"""Moves a whole model to another opset."""

from collections.abc import Mapping, Sequence

from graphkit.errors import GraphkitError
from graphkit.infer.analysis import Analysis
from graphkit.ir import Document, DocumentEdit, Namespace, Node, Patch
from graphkit.ir.editor import Batch
from graphkit.ir.traversal import needed_for
from graphkit.lower import find_rule
from graphkit.ops.schema import takes_any_attribute
from graphkit.ops.versions import history, newest_opset, written_for
from graphkit.rewrite.cleanup import orphans
from graphkit.rewrite.opsets.expansion import by_lowering
from graphkit.rewrite.opsets.normalization import with_one_dtype
from graphkit.rewrite.opsets.references import resolved
from graphkit.rewrite.opsets.translation import is_unaffected, translate
from graphkit.rewrite.rewriter import Refusal, Rewriter, RewriteRule
from graphkit.rewrite.view import inheriting
from graphkit.runtime import kernels
from graphkit.runtime.schemas import signature

_SHOWN_REFUSALS = 5


class OpsetError(GraphkitError):
    """Some nodes have no form at an opset."""

    def __init__(self, target: int, reasons: Mapping[Node, str]) -> None:
        shown = [f"{node.label}: {reason}" for node, reason in list(reasons.items())[:_SHOWN_REFUSALS]]
        more = f"; and {len(reasons) - len(shown):,} more" if len(reasons) > len(shown) else ""
        super().__init__(f"cannot convert to opset {target}. {'; '.join(shown)}{more}")
        self.reasons = reasons

    def __reduce__(self) -> tuple[type[GraphkitError], tuple[object, ...]]:
        return GraphkitError, self.args  # Nodes need not travel to another process.


def runtime_opset() -> int:
    """The newest opset that both the runtime and the installed onnx know."""
    return min(kernels.max_opset() or newest_opset(), newest_opset())


def opset_at(analysis: Analysis, node: Node) -> int:
    """Without an import, the runtime assumes its newest."""
    opset = analysis.wiring.scope_of[node].opsets.get("")
    return runtime_opset() if opset is None else opset


def as_written_for(opset: int) -> RewriteRule:
    """The rule that takes a node to mean what it does at `opset`."""

    def rule(node: Node, rewriter: Rewriter) -> Node | None:
        becomes_standard = node.op == "LayerNormalization" and rewriter.step_opset < 17 <= rewriter.target
        rewriter.step_opset = 17 if becomes_standard else opset
        return with_one_dtype(node, rewriter) if becomes_standard else node

    return rule


def is_retired(node: Node, opset: int) -> bool:
    """Whether this is one of the experimental operators that ONNX has withdrawn."""
    if node.op == "MeanVarianceNormalization":  # Its name went to another operator at opset 9.
        old_form = node.attribute("across_channels") or node.attribute("normalize_variance")
        return bool(old_form) or (opset < 9 and node.attribute("axes") is None)
    return not history(node.op) and find_rule("", node.op) is not None


def runs_at(node: Node, opset: int) -> bool:
    """Whether the runtime has a definition and a kernel of its own for the node, beyond what ONNX defines."""
    schema = kernels.runtime_schema("", node.op, opset)
    known = schema is not None and all(attribute.name in schema.attributes for attribute in node.attributes)
    if schema is not None and not known and (defined := signature("", node.op, opset)):
        known = takes_any_attribute(defined)
    return known and bool(kernels.kernels("", node.op, opset))


def rewritten(
    analysis: Analysis, node: Node, rule: RewriteRule, target: int | None = None, names: Namespace | None = None
) -> Sequence[Node]:
    """What takes the node's place at `target`, by default the opset that it has. Raises Refusal."""
    opset = opset_at(analysis, node)
    rewriter = Rewriter(analysis, node, names or analysis.names, opset if target is None else target)
    bound = resolved(node, analysis)
    nodes = translate(rule, bound, opset, rewriter)
    if len(nodes) == 1 and nodes[0] is bound:
        return [node]
    return inheriting(node, needed_for(node.outputs, nodes))


def change_opset(analysis: Analysis, target: int, rules: Mapping[Node, RewriteRule] | None = None) -> Patch:
    """The model at another opset of the default domain, with the same meaning. Raises OpsetError."""
    replacements, refusals = convert_nodes(analysis, target, analysis.names, rules or {})
    if refusals:
        raise OpsetError(target, refusals)
    return Patch.replace_all(replacements) + set_import(analysis.document, "", target)


def convert_nodes(
    analysis: Analysis, target: int, names: Namespace, rules: Mapping[Node, RewriteRule]
) -> tuple[dict[Node, Sequence[Node]], dict[Node, str]]:
    """The nodes that differ at `target`, and why the others that would have to cannot."""
    replacements: dict[Node, Sequence[Node]] = {}
    refusals: dict[Node, str] = {}
    for node in analysis.wiring.nodes():
        if node.domain or analysis.wiring.callee(node):
            continue
        rule = rules.get(node) or _conversion_rule(node, _source_opset(analysis, node, target), target)
        if rule is None:
            continue
        try:
            nodes = rewritten(analysis, node, rule, target, names)
        except Refusal as refusal:
            refusals[node] = str(refusal)
        else:
            if list(nodes) != [node]:
                replacements[node] = nodes
    dead = orphans(analysis.wiring, Batch([Patch.replace_all(replacements)]))[0] if refusals else ()
    return replacements, {node: reason for node, reason in refusals.items() if node not in dead}


def _source_opset(analysis: Analysis, node: Node, target: int) -> int:
    """The runtime reads a function at the model's opset, so that is the meaning to keep when the model moves."""
    own, stated = opset_at(analysis, node), analysis.document.opsets.get("", target)
    is_read_so = own != stated != target and 0 < stated <= runtime_opset() and written_for(node, stated) == stated
    return stated if is_read_so else own


def _conversion_rule(node: Node, opset: int, target: int) -> RewriteRule | None:
    """None for a node that stays as it is, which includes faults that the conversion neither causes nor cures."""
    if opset == target:
        return None
    if is_retired(node, opset):
        renamed = bool(history(node.op)) and opset < 9 <= target
        return by_lowering if renamed or (runs_at(node, opset) and not runs_at(node, target)) else None
    source = written_for(node, opset)
    was_the_runtimes = node.op == "LayerNormalization" and opset < source
    if source > max(opset, target) or (is_unaffected(node.op, source, target) and not was_the_runtimes):
        return None
    return as_written_for(source)


def set_import(document: Document, domain: str, version: int) -> Patch:
    """Changes one import, in each function that has it too."""
    functions = {(function, domain): version for function in document.functions if domain in function.opsets}
    return DocumentEdit({domain: version}, functions).patch()
