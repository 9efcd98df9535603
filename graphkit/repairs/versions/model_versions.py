"""An IR version or an opset that the runtime does not take, and converting to an opset of the user's choice."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from numbers import Integral

from onnx import helper

from graphkit.errors import GraphkitError
from graphkit.infer.analysis import Analysis
from graphkit.ir import DocumentEdit, Namespace, Node, Patch
from graphkit.ir.graph import FIRST_IR_WITH_PLAIN_WEIGHTS
from graphkit.messages import counted, listed
from graphkit.ops.schema import onnx_signature
from graphkit.ops.versions import newest_opset, refused_type, written_for
from graphkit.rewrite.finding import Finding, finding
from graphkit.rewrite.opsets.conversion import change_opset, convert_nodes, opset_at, runtime_opset, set_import
from graphkit.rewrite.opsets.translation import OLDEST_TARGET
from graphkit.rewrite.registry import code, define_pass, document_check
from graphkit.runtime import kernels

IR_VERSION = code("ir-version", "The IR version is missing, older than opset imports, or newer than the runtime takes.")
TOO_NEW = code("opset-too-new", "An imported opset is newer than the installed runtime takes.")
TOO_OLD = code("opset-too-old", "The opset is 6 or older, for which runtimes lack most kernels.")
FUNCTION_OPSET = code("function-opset", "A function imports an opset in which its operators differ from the model's.")
NOT_CONVERTIBLE = code("not-convertible", "A node keeps the model from moving to an opset that the runtime takes.")

SET_IR_VERSION = define_pass("set_ir_version", "Sets the model's IR version to one that the runtime takes.")
LOWER_OPSET = define_pass("lower_opset", "Converts the model down to the newest opset that the runtime takes.")
UPGRADE_OPSET = define_pass(
    "upgrade_old_opset", "Converts a model of opset 6 or older to opset 9, spelling out its old broadcasting rules."
)
ALIGN_FUNCTIONS = define_pass("align_function_opsets", "Converts local functions to the model's opset.")
HONOUR_FUNCTIONS = define_pass(
    "honour_function_opsets",
    "Makes functions compute what their own opset says, where the runtime reads them otherwise. The results change.",
    safe=False,
)

# Opset 9 is the first with integer constants and comparisons, which older files use anyway. Training needs 12, and
# a constant of unknown type 15.
_UPGRADE_TARGETS = (9, 12, 15)
_FIRST_IR_WITH_IMPORTS = 3


def ir_version_of(opset: int) -> int:
    """The IR version of the release that brought this opset."""
    return next((row[1] for row in helper.VERSION_TABLE if row[2] >= opset), helper.VERSION_TABLE[-1][1])


@document_check
def ir_version(analysis: Analysis) -> Iterator[Finding]:
    document = analysis.document
    stated = document.ir_version
    if stated > _FIRST_IR_WITH_IMPORTS and stated > (wanted := kernels.max_ir_version()):
        found = finding(IR_VERSION, f"the model has IR version {stated}, and the runtime takes {wanted} at most")
    elif stated <= 0:
        wanted = min(ir_version_of(document.opsets.get("", 1)), kernels.max_ir_version())
        found = finding(IR_VERSION, "the model states no IR version")
    elif stated < _FIRST_IR_WITH_IMPORTS and document.opsets:
        wanted = _FIRST_IR_WITH_IMPORTS
        message = f"the model imports opsets, which came with IR version {wanted}, but has IR version {stated}"
        found = finding(IR_VERSION, message, severity="warning")
    else:
        return
    patch = DocumentEdit(ir_version=wanted).patch
    yield found.fixed_by(SET_IR_VERSION, patch, f"set the IR version to {wanted}")


def _conversion(analysis: Analysis, found: Finding, name: str, *targets: int) -> Iterator[Finding]:
    """The finding with a conversion to the first target that works, or with the nodes that stand in the way."""
    refusals: dict[Node, str] = {}
    for target in targets:
        changed, refusals = convert_nodes(analysis, target, Namespace.of(analysis.document), {})
        if not refusals:
            remedy = f"converted to opset {target}, rewriting {counted(len(changed), 'node')}"
            yield found.fixed_by(name, partial(change_opset, analysis, target), remedy)
            return
    yield found
    for node, reason in refusals.items():
        message = f"{node.label} cannot be converted to opset {targets[-1]}: {reason}"
        yield finding(NOT_CONVERTIBLE, message, node, severity=found.severity)


@document_check
def opset_too_new(analysis: Analysis) -> Iterator[Finding]:
    stated, newest = analysis.document.opsets.get("", 0), runtime_opset()
    if stated > (kernels.max_opset() or newest):
        message = f"the model imports opset {stated}, and the runtime takes {newest} at most"
        if stated > newest_opset():
            message += f"; changes to operators after opset {newest_opset()} are unknown here"
        yield from _conversion(analysis, finding(TOO_NEW, message), LOWER_OPSET, newest)


@document_check
def other_domains_too_new(analysis: Analysis) -> Iterator[Finding]:
    """These have no converter, so an import is reduced only where that makes no difference to the nodes."""
    for domain, stated in analysis.document.opsets.items():
        if not domain or (newest := kernels.max_opset(domain)) is None:
            continue
        nodes = (node for node in analysis.wiring.nodes() if node.domain == domain)
        versions = {node: version for node in nodes if (version := onnx_signature(domain, node.op, stated))}
        dropped = {node: version.since for node, version in versions.items() if version.deprecated}
        wanted = min(newest, *(since - 1 for since in dropped.values()), stated)
        if wanted == stated:
            continue
        cause = f"which has dropped {next(iter(dropped)).op}" if dropped else f"and the runtime takes {newest} at most"
        found = finding(TOO_NEW, f"the model imports opset {stated} of {domain}, {cause}", *dropped)
        if newer := [node for node, version in versions.items() if version.since > wanted and node not in dropped]:
            yield finding(TOO_NEW, f"{found.message}; {newer[0].label} needs a later one than {wanted}", *newer)
        else:
            patch = partial(set_import, analysis.document, domain, wanted)
            yield found.superseding().fixed_by(LOWER_OPSET, patch, f"imported opset {wanted} of {domain}")


@document_check
def opset_too_old(analysis: Analysis) -> Iterator[Finding]:
    stated = analysis.document.opsets.get("", OLDEST_TARGET)
    if not 0 < stated < OLDEST_TARGET:
        return
    nodes = [node for node in analysis.wiring.nodes() if not node.domain]
    ops = {node.op for node in nodes if onnx_signature("", node.op, stated)} - {"Constant"}
    unserved = {op for op in ops if not kernels.kernels("", op, stated)}
    if unserved:
        message = f"the model has opset {stated}, at which the runtime has no kernel for {listed(sorted(unserved))}"
        found = finding(TOO_OLD, message, *(node for node in nodes if node.op in unserved))
    else:
        message = f"the model has opset {stated}, and runtimes promise to run only opset {OLDEST_TARGET} and later"
        found = finding(TOO_OLD, message, severity="warning")
    yield from _conversion(analysis, found, UPGRADE_OPSET, *_UPGRADE_TARGETS)


def differs_at(analysis: Analysis, node: Node, opset: int) -> bool:
    """Whether ONNX has another version of the node's operator there than at the opset that its graph imports."""
    own = 0 if node.domain else analysis.wiring.opset(node) or 0
    return own > 0 and onnx_signature("", node.op, own) is not onnx_signature("", node.op, opset)


@document_check
def function_opsets(analysis: Analysis) -> Iterator[Finding]:
    stated = analysis.document.opsets.get("", 0)
    if not analysis.document.functions or not OLDEST_TARGET <= stated <= runtime_opset():
        return
    scopes = (scope for scope in analysis.wiring.scopes if scope.opsets.get("", stated) != stated)
    differing = [
        node
        for scope in scopes
        for node in scope.graph.nodes
        if differs_at(analysis, node, stated) or (not node.domain and opset_at(analysis, node) > runtime_opset())
    ]
    if not differing:
        return
    scope = analysis.wiring.scope_of[differing[0]]
    message = (
        f"{differing[0].label} in {scope.path} is written for opset {scope.opsets['']}, but a runtime reads a "
        f"function at the model's opset {stated}, where that operator differs"
    )
    loads = all(opset_at(analysis, one) <= runtime_opset() and written_for(one, stated) == stated for one in differing)
    changes = loads and convert_nodes(analysis, stated, Namespace.of(analysis.document), {})[0]
    found = finding(FUNCTION_OPSET, message, *differing, severity="warning" if loads else "error")
    yield from _conversion(analysis, found, HONOUR_FUNCTIONS if changes else ALIGN_FUNCTIONS, stated)


def set_opset(analysis: Analysis, version: int) -> Iterator[Patch]:
    if isinstance(version, bool) or not isinstance(version, Integral) or not OLDEST_TARGET <= version <= newest_opset():
        raise GraphkitError(f"the opset is a number from {OLDEST_TARGET} to {newest_opset()}, not {version!r}")
    document, target = analysis.document, int(version)
    if document.opsets.get("", 0) <= 0:
        raise GraphkitError("the model imports no opset to convert from; apply add_opset_imports first")
    yield change_opset(analysis, target)
    if target != document.opsets[""]:
        yield DocumentEdit(ir_version=_matching_ir_version(analysis, target)).patch()


define_pass(
    "set_opset",
    "Converts the model, up or down, to the opset that you name, without changing what it computes.",
    run=set_opset,
    safe=False,
    repeats=False,
)


def _matching_ir_version(analysis: Analysis, opset: int) -> int:
    """A runtime that needs an older opset usually needs an older IR version too."""
    document = analysis.document
    if document.ir_version < FIRST_IR_WITH_PLAIN_WEIGHTS:  # Raising it would make each weight a default.
        return document.ir_version
    wanted = max(ir_version_of(opset), FIRST_IR_WITH_PLAIN_WEIGHTS)
    # Cast takes every dtype of its day, and Identity every container.
    cast, identity = onnx_signature("", "Cast", opset), onnx_signature("", "Identity", opset)
    assert cast is not None and identity is not None
    kinds = {replace(fact, shape=None, items=None, members=None) for fact in analysis.facts.values()}
    newer_types = any(refused_type(identity if fact.container else cast, [fact], []) for fact in kinds)
    return max(wanted, document.ir_version) if newer_types or document.functions else wanted
