"""A domain that nodes use and that the model, or their function, does not import."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from graphkit.infer import analyze
from graphkit.infer.analysis import Analysis, per_analysis
from graphkit.ir import Document, DocumentEdit, Function, Node, Severity
from graphkit.messages import listed
from graphkit.ops.schema import onnx_signature
from graphkit.ops.versions import REDEFINED_AT, fits, history, written_for
from graphkit.repairs.versions.model_versions import differs_at, ir_version_of
from graphkit.rewrite.diagnosis import diagnose
from graphkit.rewrite.finding import Finding, finding
from graphkit.rewrite.opsets.conversion import runtime_opset
from graphkit.rewrite.registry import code, define_pass, document_check
from graphkit.runtime import kernels

MISSING_IMPORT = code("missing-opset-import", "Nodes use a domain for which no opset is imported.")
ADD_IMPORTS = define_pass(
    "add_opset_imports", "Imports each domain that nodes use, at the opset that their form and the IR version point to."
)


@per_analysis
def _unimported(analysis: Analysis) -> dict[tuple[Function | None, str], list[Node]]:
    users: dict[tuple[Function | None, str], list[Node]] = defaultdict(list)
    for scope in analysis.wiring.scopes:
        imported = {domain for domain, version in scope.opsets.items() if version > 0}
        for node in scope.graph.nodes:
            if node.domain not in imported:
                users[scope.function, node.domain].append(node)
    document, wiring = analysis.document, analysis.wiring
    # The runtime inlines functions, so the model must import what they use too, unless it can assume the version.
    reachable = wiring.called_functions()
    for node in filter(wiring.callee, wiring.nodes()) if reachable else ():
        if node.domain and node.domain not in document.opsets and wiring.scope_of[node].function in reachable:
            users[None, node.domain].append(node)
    for node in wiring.nodes() if "" not in document.opsets else ():
        if differs_at(analysis, node, runtime_opset()):
            users[None, ""].append(node)
    if not document.opsets:
        users.setdefault((None, ""), [])
    return users


@per_analysis
def _errors_as_assumed(analysis: Analysis) -> dict[int, Finding] | None:
    """By node, the errors if the model imported the newest version of each missing domain, as the runtime assumes.

    None unless the runtime fills every gap so: it does not for a function, nor for a model with no import at all.
    """
    document = analysis.document
    assumed = {}
    for function, domain in _unimported(analysis):
        newest = kernels.max_opset(domain)
        if function is not None or not document.opsets or domain in document.opsets or newest is None:
            return None
        assumed[domain] = newest
    findings = diagnose(analyze(replace(document, opsets={**document.opsets, **assumed}), analysis))
    return {found.uids[0]: found for found in reversed(findings) if found.severity == "error" and found.uids}


@per_analysis
def _deduced(analysis: Analysis) -> dict[str, int]:
    """One version for each domain: that which another part of the model imports, else that which its nodes fit."""
    document = analysis.document
    users: dict[str, list[Node]] = defaultdict(list)
    for (_, domain), nodes in _unimported(analysis).items():
        users[domain] += nodes
    imports = [*(function.opsets for function in document.functions), document.opsets]
    stated = {domain: version for opsets in imports for domain, version in opsets.items() if version > 0}
    return {domain: stated.get(domain) or _best_fit(document, domain, nodes) for domain, nodes in users.items()}


def _best_fit(document: Document, domain: str, nodes: Sequence[Node]) -> int:
    def form(node: Node) -> tuple[object, ...]:
        return node.op, tuple(map(bool, node.inputs)), len(node.outputs), *(one.name for one in node.attributes)

    defined = [node for node in nodes if history(node.op, domain)]
    examples, counts = {form(node): node for node in defined}, Counter(map(form, defined))

    def misfits(opset: int) -> int:
        return sum(counts[key] for key, node in examples.items() if not _fits(node, opset))

    return min(_candidates(document, domain), key=misfits)


def _fits(node: Node, opset: int) -> bool:
    version = onnx_signature(node.domain, node.op, opset)
    if version is None or version.deprecated or not fits(node, version):
        return False
    return bool(node.domain) or written_for(node, opset) == opset


def _candidates(document: Document, domain: str) -> list[int]:
    """Likeliest first."""
    newest_first = list(range((kernels.max_opset(domain) or 1) if domain else runtime_opset(), 0, -1))
    if domain or document.opsets or document.ir_version <= 0:  # The runtime opens these, and assumes its newest.
        return newest_first
    if document.ir_version < 3:  # Before there were imports, every model had opset 1.
        return newest_first[::-1]
    of_its_day = [opset for opset in newest_first if ir_version_of(opset) <= document.ir_version]
    return of_its_day + [opset for opset in reversed(newest_first) if opset not in of_its_day]


@document_check
def missing_imports(analysis: Analysis) -> Iterator[Finding]:
    for (function, domain), nodes in _unimported(analysis).items():
        version = _deduced(analysis)[domain]
        owner = "the model" if function is None else f"the function {function.name!r}"
        message = f"{owner} imports no opset of {domain or 'ONNX'}"
        remedy = f"imported opset {version} of {domain or 'ONNX'}"
        if nodes:
            message += f", which {nodes[0].label} uses; opset {version} fits its nodes best"
        if not domain and (depending := sorted(REDEFINED_AT.keys() & {node.op for node in nodes})):
            caveat = f"; what {listed(depending)} computes depends on that choice"
            message, remedy = message + caveat, remedy + caveat
        severity: Severity = "error"
        if (errors := _errors_as_assumed(analysis)) is not None:
            message += f"; onnxruntime assumes opset {kernels.max_opset(domain)}"
            if faulty := next((node for node in nodes if node.uid in errors), None):
                message += f", and then {errors[faulty.uid].message}"
            elif version == kernels.max_opset(domain):
                message, severity = f"{message}, but onnx.checker and other runtimes refuse the model", "warning"
        found = finding(MISSING_IMPORT, message, *nodes, severity=severity).superseding("unknown-operator")
        edit = DocumentEdit({domain: version}) if function is None else DocumentEdit({}, {(function, domain): version})
        yield found.fixed_by(ADD_IMPORTS, edit.patch, remedy)
