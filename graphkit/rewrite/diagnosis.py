"""Every fault of a model at once, each at its cause."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

from graphkit.errors import INTERNAL_ERROR, GraphkitError, bug_report
from graphkit.infer.analysis import Analysis, per_analysis
from graphkit.ir import Node
from graphkit.ir.collector import collector_paused
from graphkit.rewrite import registry
from graphkit.rewrite.finding import Finding, finding
from graphkit.rewrite.locating import located

CHECK_FAILED = registry.code(
    "not-checked", "A part of the model is too malformed for one of the checks to read it.", generic=True
)
registry.code(
    INTERNAL_ERROR,
    "A check, a repair, a shape rule or a lowering crashed, and its work is missing. The message has the traceback.",
)
_SEVERITY_RANK = {"error": 0, "warning": 1, "note": 2}


def diagnose(analysis: Analysis) -> list[Finding]:
    """The loader's remarks, inference's conflicts and the checks' findings: errors first, then in graph order."""
    return list(_diagnosis(analysis))


@per_analysis
@collector_paused()
def _diagnosis(analysis: Analysis) -> list[Finding]:
    checked = list(_document_findings(analysis))
    checked += _node_findings(analysis, checked)
    hidden = _Hidden(checked)
    # A model that the runtime refuses must keep an error, so only another error can stand for one.
    by_errors = _Hidden([found for found in checked if found.severity == "error" or _names_codes(found)])

    def hiding(found: Finding) -> _Hidden:
        return by_errors if found.severity == "error" else hidden

    findings = [
        Finding(remark.code, remark.severity, remark.message, values=remark.values)
        for remark in analysis.document.remarks
    ]
    findings += [found for found in checked if not hiding(found).covers(found, found.code in registry.GENERIC_CODES)]
    findings += [found for found in _conflicts(analysis) if not hiding(found).covers_conflict(found)]
    if analysis.document.is_onnx:
        explained = {uid for found in findings if found.severity == "error" for uid in found.uids}
        findings += [found for check in registry.FINAL_CHECKS for found in _guarded(check, analysis, explained)]
    else:
        findings = [replace(found, fix=None, patch=None) if found.fix else found for found in findings]
    if analysis.document.functions:
        findings = _soften_uncalled(analysis, findings)
    place = {node.uid: index for index, node in enumerate(analysis.wiring.nodes())} if len(findings) > 1 else {}

    def rank(found: Finding) -> tuple[int, int, str]:
        return _SEVERITY_RANK[found.severity], place.get(found.uids[0], -1) if found.uids else -1, found.code

    return located(analysis.wiring, sorted(findings, key=rank))


def _names_codes(found: Finding) -> bool:
    return found.supersedes is not None and bool(found.supersedes.codes)


def _soften_uncalled(analysis: Analysis, findings: list[Finding]) -> list[Finding]:
    """The runtime never looks into a function that is not called."""
    reachable = {None, *analysis.wiring.called_functions()}
    idle = {node.uid for node, scope in analysis.wiring.scope_of.items() if scope.function not in reachable}
    return [
        replace(found, severity="warning") if found.severity == "error" and idle & set(found.uids[:1]) else found
        for found in findings
    ]


def _conflicts(analysis: Analysis) -> Iterator[Finding]:
    for conflict in dict.fromkeys(analysis.conflicts):
        nodes = () if conflict.node is None else (conflict.node,)
        yield finding(conflict.code, conflict.message, *nodes, values=conflict.values, severity=conflict.severity)


def _document_findings(analysis: Analysis) -> Iterator[Finding]:
    onnx_only = registry.DOCUMENT_CHECKS if analysis.document.is_onnx else []
    for check in (*registry.DIALECT_FREE_CHECKS, *onnx_only, *registry.USER_CHECKS.values()):
        yield from _guarded(check, analysis)


def _guarded(check: Callable[..., Iterable[Finding]], *arguments: object) -> Iterator[Finding]:
    try:
        yield from check(*arguments)
    except GraphkitError as error:
        yield finding(CHECK_FAILED, f"the check {check.__name__} stopped early: {error}", severity="warning")
    except Exception as error:
        yield finding(INTERNAL_ERROR, bug_report(f"running the check {check.__name__}", error), severity="warning")


def _node_findings(analysis: Analysis, earlier: list[Finding]) -> Iterator[Finding]:
    """A check may trust its node to keep to the schema; a crash at a node with no such error is the check's fault."""
    if not analysis.document.is_onnx:
        return
    checks = registry.NODE_CHECKS
    malformed = {uid for found in earlier if found.severity == "error" for uid in found.uids[:1]}
    for node in analysis.wiring.nodes():
        if node.op in checks and not node.domain:
            for check in checks[node.op]:
                try:
                    yield from check(node, analysis)
                except Exception as error:
                    yield _failed_check(check.__name__, node, error, node.uid in malformed)


def _failed_check(name: str, node: Node, error: Exception, malformed: bool) -> Finding:
    if malformed or isinstance(error, GraphkitError):
        return finding(CHECK_FAILED, f"the check {name} cannot read {node.label}: {error}", node, severity="warning")
    message = bug_report(f"running the check {name} on {node.label}", error)
    return finding(INTERNAL_ERROR, message, node, severity="warning")


class _Hidden:
    """What the findings supersede. Generic findings hide conflicts, but of each other only the codes they name."""

    def __init__(self, findings: list[Finding]) -> None:
        self._everywhere: set[str] = set()
        self._codes: dict[int, set[str]] = defaultdict(set)
        self._generic: set[int] = set()
        self._conflicts: set[int] = set()
        for found in findings:
            if (superseded := found.supersedes) is None:
                continue
            if not superseded.codes:
                self._conflicts.update(superseded.uids)
                if found.code not in registry.GENERIC_CODES:
                    self._generic.update(superseded.uids)
            elif not superseded.uids:
                self._everywhere.update(superseded.codes)
            else:
                for uid in superseded.uids:
                    self._codes[uid].update(superseded.codes)

    def covers(self, found: Finding, generic: bool) -> bool:
        if found.code in self._everywhere:
            return True
        if not found.uids:
            return False
        uid = found.uids[0]
        return found.code in self._codes.get(uid, ()) or (generic and uid in self._generic)

    def covers_conflict(self, found: Finding) -> bool:
        if found.code == INTERNAL_ERROR:
            return False
        return self.covers(found, generic=False) or (bool(found.uids) and found.uids[0] in self._conflicts)
