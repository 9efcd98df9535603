"""Nodes written for another opset than the one that the model imports."""

from collections.abc import Hashable, Iterator
from functools import partial
from typing import Any

import numpy as np

from graphkit.infer import analyze
from graphkit.infer.analysis import Analysis, Memo, per_analysis
from graphkit.ir import Node, Patch, apply_patches, dtypes
from graphkit.messages import listed
from graphkit.ops.schema import Signature, onnx_signature
from graphkit.ops.versions import fits, history, written_for
from graphkit.repairs.queries import numbers_differ
from graphkit.rewrite.finding import Finding, finding
from graphkit.rewrite.offers import offer
from graphkit.rewrite.opsets.conversion import as_written_for, is_retired, opset_at, runs_at
from graphkit.rewrite.opsets.features import branch_results
from graphkit.rewrite.opsets.operands import MOVES
from graphkit.rewrite.opsets.translation import translate
from graphkit.rewrite.registry import code, define_pass, document_check, node_check
from graphkit.rewrite.rewriter import Refusal, Rewriter, RewriteRule, become, setting

ATTRIBUTE_VS_INPUT = code(
    "attribute-vs-input", "An argument is an attribute where the opset wants an input, or the reverse."
)
OTHER_FORM = code("form-of-other-opset", "A node has attributes, inputs or outputs of another version of its operator.")
SUPERSEDED = code(
    "superseded-operator", "ONNX has deprecated the operator in favour of another, as Upsample for Resize."
)
TOO_EARLY = code("operator-needs-newer-opset", "The operator came with a later opset than the model imports.")
EARLY_FEATURE = code(
    "feature-needs-newer-opset", "A node uses what only a later opset defines, such as a negative axis."
)
BRANCH_SHAPES = code("branch-shapes", "An If's branches give different shapes, which takes opset 11.")
SPATIAL = code("batchnorm-spatial", "BatchNormalization says spatial=0, but its parameters are per channel.")

MOVE_ARGUMENTS = define_pass(
    "attributes_to_inputs", "Gives each argument as the attribute or the input that the opset wants it to be."
)
RESPELL = define_pass("match_opset_form", "Rewrites nodes that are written for another opset than the model imports.")
REPLACE_SUPERSEDED = define_pass(
    "replace_deprecated_operators", "Replaces Upsample by a Resize that samples alike, and Scatter by ScatterElements."
)
RAISE_OPSET = define_pass(
    "raise_opset_for_operators", "Converts the model to the first opset that has all its operators."
)

_SUCCESSORS = {"Upsample": "Resize", "Scatter": "ScatterElements", "GroupNormalization": "its version of opset 21"}

# There they stack and unstack tensors, which no later opset would do for them.
_ALSO_TENSORFLOWS = ("Pack", "Unpack")
_IN_FORM = Memo[Node, Any]()


@document_check
def operator_forms(analysis: Analysis) -> Iterator[Finding]:
    sources: dict[Hashable, int] = {}  # A large graph repeats a few forms.
    sound = _IN_FORM.of(analysis)
    for scope in analysis.wiring.scopes:
        opset = scope.opsets.get("", 0)
        for node in scope.graph.nodes if opset > 0 else ():
            if node in sound or node.domain or analysis.wiring.callee(node):
                continue
            given = tuple(map(bool, node.inputs)) if "" in node.inputs else len(node.inputs)
            form = opset, node.op, given, len(node.outputs), node.attributes
            source = sources.get(form) or sources.setdefault(form, written_for(node, opset))
            if source != opset or node.op in _SUCCESSORS:
                yield from _form_findings(analysis, node, opset, source)
            else:
                sound[node] = True


def _form_findings(analysis: Analysis, node: Node, opset: int, source: int) -> Iterator[Finding]:
    if is_retired(node, opset):
        return
    current, rule = onnx_signature("", node.op, opset), partial(_from_form_of, source)
    if current is None and node.op in _ALSO_TENSORFLOWS and not any(fits(node, one) for one in history(node.op)):
        return
    if current is None:
        first = next(version.since for version in history(node.op) if not version.deprecated)
        message = f"{node.label} needs opset {first}, and the model imports opset {opset}"
        found = finding(TOO_EARLY, message, node, severity="warning" if runs_at(node, opset) else "error")
        yield offer(found.superseding(), analysis, node, RAISE_OPSET, rule, f"kept {node.label}", source)
    elif current.deprecated:
        if node.op == "GroupNormalization" and (not fits(node, current) or _scales_are_for(analysis, node) == 21):
            return  # The fault is reported, not the deprecation.
        # The runtime still runs the first GroupNormalization, though ONNX's checker refuses it.
        tolerated = node.op == "GroupNormalization" and source == opset
        message = f"{node.label} is deprecated at opset {opset}; {_SUCCESSORS[node.op]} took its place"
        found = finding(SUPERSEDED, message, node, severity="warning" if tolerated else "error").superseding()
        remedy = f"replaced {node.label} by {_SUCCESSORS[node.op]}"
        yield offer(found, analysis, node, REPLACE_SUPERSEDED, rule, remedy, 21 if tolerated else 0)
    elif source != opset:
        yield _misfit(analysis, node, current, opset, source, rule)


def _misfit(analysis: Analysis, node: Node, current: Signature, opset: int, source: int, rule: RewriteRule) -> Finding:
    boundary, moves = MOVES.get(node.op, (0, ()))
    as_attributes = [move.attribute for move in moves if opset >= boundary and node.attribute(move.attribute)]
    as_inputs = [move.attribute for move in moves if opset < boundary and any(node.inputs[move.position :][:1])]
    if as_attributes or as_inputs:
        given, wanted = ("an attribute", "an input") if as_attributes else ("an input", "an attribute")
        message = (
            f"{node.label} gives {listed(as_attributes or as_inputs)} as {given}, but at opset {opset} that is "
            f"{wanted}; it changed with opset {boundary}"
        )
        found = finding(ATTRIBUTE_VS_INPUT, message, node).superseding()
        return offer(found, analysis, node, MOVE_ARGUMENTS, rule, f"rewrote the arguments of {node.label}")
    strays = [attribute.name for attribute in node.attributes if attribute.name not in current.attributes]
    detail = f", which has no attribute {listed(strays, 'or')}" if strays else ""
    message = f"{node.label} has the form of opset {source}, and the model imports opset {opset}{detail}"
    found = finding(OTHER_FORM, message, node).superseding()
    return offer(found, analysis, node, RESPELL, rule, f"rewrote {node.label} from the form of opset {source}")


def _from_form_of(source: int, node: Node, rewriter: Rewriter) -> None:
    """Refuses a node that is still no better once converted: it has some other fault as well."""
    nodes = translate(as_written_for(source), node, rewriter.step_opset, rewriter)
    if any(written_for(one, rewriter.target) != rewriter.target for one in nodes):
        raise Refusal("it mixes the forms of several opsets")
    rewriter.add_all(nodes, rewriter.target)


def _has_early_negative_axis(node: Node, analysis: Analysis) -> bool:
    attribute = node.attribute("axis" if node.op == "Flatten" else "axes")
    if attribute is None or attribute.value is None or not 0 < opset_at(analysis, node) < 11:
        return False
    return attribute.kind in ("int", "ints") and bool((np.asarray(attribute.value) < 0).any())


@per_analysis
def _ignoring_negative_axes_fails(analysis: Analysis) -> bool:
    """The runtime's kernels honour such an axis, but it checks the model with shapes that ignore it."""
    patches = []
    for node in analysis.wiring.nodes():
        if node.op in ("Squeeze", "Unsqueeze") and not node.domain and _has_early_negative_axis(node, analysis):
            kept = [axis for axis in np.ravel(node.attr("axes")).tolist() if axis >= 0]
            new = node.with_attrs(axes=kept) if kept else become(node, "Identity", *node.inputs)
            patches.append(Patch.replace(node, new))
    return len(analyze(apply_patches(analysis.document, patches), analysis).conflicts) > len(analysis.conflicts)


@node_check("Flatten", "Squeeze", "Unsqueeze")
def negative_axis(node: Node, analysis: Analysis) -> Iterator[Finding]:
    if _has_early_negative_axis(node, analysis):
        message = f"{node.label} counts an axis from the back, which ONNX allows only from opset 11"
        refused = node.op == "Flatten" or _ignoring_negative_axes_fails(analysis)
        found = finding(EARLY_FEATURE, message, node, severity="error" if refused else "warning")
        yield offer(found, analysis, node, RESPELL, as_written_for(11), f"made the axes of {node.label} valid")


@node_check("BatchNormalization")
def per_channel_though_not_spatial(node: Node, analysis: Analysis) -> Iterator[Finding]:
    """MXNet wrote spatial=0 on every BatchNormalization, and the runtime takes it at its word."""
    if opset_at(analysis, node) not in (7, 8) or node.attr("spatial") != 0 or len(node.inputs) != 5:
        return
    data, scale = analysis.inputs(node)[:2]
    if scale.rank == 1 and data.rank not in (1, 2):
        message = (
            f"{node.label} has spatial=0, which needs a parameter for each activation, "
            f"but {node.inputs[1]!r} has one for each channel"
        )
        found = finding(SPATIAL, message, node, severity="error" if data.rank else "warning")
        yield offer(found, analysis, node, RESPELL, setting(spatial=None), f"removed spatial=0 from {node.label}")


def _scales_are_for(analysis: Analysis, node: Node) -> int | None:
    """The opset of the GroupNormalization that takes this many scales: 18 for each group, 21 for each channel."""
    shapes, groups = [fact.shape or () for fact in analysis.inputs(node)], node.attr("num_groups")
    if len(shapes) != 3 or len(shapes[1]) != 1 or not isinstance(groups, int) or groups <= 0:
        return None
    (count,), channels = shapes[1], shapes[0][1] if len(shapes[0]) > 1 else None
    if not isinstance(count, int) or count == 1:  # One scale broadcasts at either opset.
        return None
    if count == groups:
        return 18 if isinstance(channels, int) and channels > count and channels % count == 0 else None
    return 21 if count % groups == 0 and (count == channels or not isinstance(channels, int)) else None


@node_check("GroupNormalization")
def scales_of_the_other_version(node: Node, analysis: Analysis) -> Iterator[Finding]:
    opset, source = opset_at(analysis, node), _scales_are_for(analysis, node)
    if source is not None and opset >= 18 and (source < 21) != (opset < 21):
        has, needs = ("group", "channel") if source < 21 else ("channel", "group")
        message = f"{node.label} has a scale for each {has}, but at opset {opset} it takes one for each {needs}"
        found = finding(OTHER_FORM, message, node, values=node.inputs[1:]).superseding()
        remedy = f"rewrote {node.label} from the form of opset {source}"
        yield offer(found, analysis, node, RESPELL, as_written_for(source), remedy, 21)


@node_check("Mod")
def floored_float_remainder(node: Node, analysis: Analysis) -> Iterator[Finding]:
    is_float = bool(node.inputs) and dtypes.is_float(analysis.inputs(node)[0].dtype)
    fmod = node.attribute("fmod")
    if is_float and 10 <= opset_at(analysis, node) < 28 and (fmod is None or fmod.value == 0):
        message = f"{node.label} takes the remainder of floats with fmod=0, which ONNX allows only from opset 28"
        remedy = f"computed {node.label} from fmod=1, with the divisor's sign"
        yield offer(finding(EARLY_FEATURE, message, node), analysis, node, RESPELL, as_written_for(28), remedy)


@node_check("If")
def branch_shapes(node: Node, analysis: Analysis) -> Iterator[Finding]:
    opset = opset_at(analysis, node)
    for first, second in branch_results(analysis, node) if opset < 11 else ():
        if first.shape is not None and second.shape is not None and numbers_differ(first.shape, second.shape):
            message = f"the branches of {node.label} give {first} and {second}; at opset {opset} they must agree"
            found, remedy = finding(BRANCH_SHAPES, message, node), f"kept {node.label}"
            yield offer(found, analysis, node, RAISE_OPSET, as_written_for(opset), remedy, 11)
            return
