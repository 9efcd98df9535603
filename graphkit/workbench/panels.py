"""What the toolbar and the side panel show, as JSON."""

import re
from collections import Counter
from inspect import Parameter

import numpy as np

from graphkit.display.sections import Json
from graphkit.draw import node_id, value_id
from graphkit.draw.units import Port
from graphkit.examples import EXAMPLES
from graphkit.formats import format_of
from graphkit.infer.size_labels import with_labels
from graphkit.ir import Attribute, Document, Node, Severity, Value
from graphkit.ir.lists import list_items
from graphkit.messages import counted
from graphkit.model import Model, findings_of
from graphkit.repairs import list_passes
from graphkit.rewrite import Finding
from graphkit.verification import Verification
from graphkit.workbench import running
from graphkit.workbench.history import HistoryStep
from graphkit.workbench.opening import name_of
from graphkit.workbench.paging import shortened
from graphkit.workbench.session import Session
from graphkit.workbench.tables import TYPE_NEEDED, untyped_inputs
from graphkit.workbench.tabs import DEFAULT_TAB, TABS
from graphkit.workbench.wording import said

_SEVERITIES: tuple[Severity, ...] = ("error", "warning", "note")
_FEEDING_OPTIONS = {"inputs", "seed", "sizes"}
_FIRST_FINDINGS = 3
_MORE_FINDINGS = 25
_LISTED_CHANGES = 24
_LISTED_VALUES = 64
_MAX_MESSAGE_LENGTH = 2000


def summary(session: Session) -> Json:
    """Everything but the picture, the selection and the tables."""
    shown: Json = {"revision": session.revision, "state": session.state, "examples": EXAMPLES, "model": None}
    if not session.is_open:
        return shown
    history, verification = session.history, session.verification
    return shown | {
        "model": _model(session),
        "opening": session.openings,
        "tabs": [tab.described(session) for tab in TABS if tab.is_offered(session)],
        "default_tab": DEFAULT_TAB,
        "findings": _findings(session),
        "steps": [_step(step) for step in history.steps],
        "position": history.position,
        "comparing": session.comparing,
        "preview": session.preview and _step(session.preview.step) | {"errors": error_count(session.preview.model)},
        "baseline": {
            "choice": session.before.choice,
            "exists": session.has_baseline or session.preview is not None,
            "label": shortened(session.labels[0]),
            "after": shortened(session.labels[1]),
            "other": session.before.other and shortened(session.before.other.label_beside(session.lineage)),
        },
        "verification": verification and _verification(session, verification),
        "running": running.described(session),
    }


def _verification(session: Session, result: Verification) -> Json:
    texts = (result.warning, result.explanation, *result.caveats)
    warning, reason, *caveats = map(said, texts)
    return {
        "status": result.status,
        "warning": warning,
        "reason": reason,
        "caveats": caveats,
        "pair": said(session.verified_pair),
        "has_values": result.inquiry is not None and session.preview is None,
        "item": session.divergent_item(),
    }


def error_count(model: Model) -> int:
    return sum(found.severity == "error" for found in findings_of(model))


def _model(session: Session) -> Json:
    analysis = session.analysis
    document = analysis.document
    facts = [format_of(document).dialect.title]
    if document.is_onnx and "" in document.opsets:
        facts.append(f"opset {document.opsets['']}")
    facts.append(counted(len(analysis.wiring.reads), "node"))
    opening = session.history.since_opening()[0].opening
    assert opening is not None
    return {
        "name": shortened(name_of(session.model)),
        "facts": facts,
        "foreign": not document.is_onnx and document.dialect.title,
        "untyped": len(untyped_inputs(session)),
        "graphs": 1 if isinstance(opening.source, Model) else _graph_count(document),
        "graph": opening.options.get("graph", 0),
    }


def _graph_count(document: Document) -> int:
    """The loader's remark is the one trace of the other graphs in a text of TorchScript IR."""
    remarks = (remark.message for remark in document.remarks if remark.code == "several-graphs")
    count = re.search("[0-9]+", next(remarks, ""))
    return int(count[0]) if count else 1


def _step(step: HistoryStep) -> Json:
    changes = list(map(said, step.changes[:_LISTED_CHANGES]))
    return {"label": shortened(step.label), "changes": changes, "more": len(step.changes) - len(changes)}


def _kinds(session: Session) -> list[list[Finding]]:
    """Findings of one code and one repair go together, since a pass repairs them all at once."""
    kinds: dict[tuple[str, str, str | None], list[Finding]] = {}
    for found in session.findings:
        kinds.setdefault((found.severity, found.code, found.fix), []).append(found)
    return sorted(kinds.values(), key=lambda kind: _SEVERITIES.index(kind[0].severity))


def _findings(session: Session) -> Json:
    passes = {one.name: one for one in list_passes()}
    kinds = []
    for kind in _kinds(session):
        first = kind[0]
        repair = passes.get(first.fix or "")
        kinds.append(
            {
                "code": first.code,
                "severity": first.severity,
                "count": len(kind),
                "asks_for_types": first.code == TYPE_NEEDED,
                "fix": repair and {"name": repair.name, "summary": said(repair.summary), "safe": repair.safe},
                "findings": [_finding(session, found) for found in kind[:_FIRST_FINDINGS]],
            }
        )
    counts, trial = Counter(found.severity for found in session.findings), session.trial
    return {
        "counts": {severity: counts[severity] for severity in _SEVERITIES},
        "kinds": kinds,
        "trial": trial and {"message": said(trial.message), "tone": trial.tone},
    }


def more_findings(session: Session, kind: int, start: int) -> list[Json]:
    return [_finding(session, found) for found in _kinds(session)[kind][start : start + _MORE_FINDINGS]]


def _finding(session: Session, found: Finding) -> Json:
    if found.uids:
        item: str | None = node_id(found.uids[0])
    else:
        item = session.explorer.outline.find(found.values[0]) if found.values else None
    return {"message": said(with_labels(session.analysis, found.message)), "item": item}


def fed_passes() -> set[str]:
    """The passes that run the model, and so take the Run panel's inputs."""
    return {one.name for one in list_passes() if one.built_in and one.options.keys() >= _FEEDING_OPTIONS}


def passes(session: Session) -> list[Json]:
    offered, fed = Counter(found.fix for found in session.findings), fed_passes()
    return [
        {
            "name": one.name,
            "summary": said(one.summary),
            "safe": one.safe,
            "own": not one.built_in,
            "fed": one.name in fed,
            "findings": offered[one.name],
            "options": [
                {"name": name, "default": None if default is Parameter.empty else shortened(repr(default))}
                for name, default in one.options.items()
                if one.name not in fed or name not in _FEEDING_OPTIONS
            ],
        }
        for one in sorted(list_passes(), key=lambda one: one.name)
    ]


def picture(session: Session) -> tuple[Json | None, dict[str, str]]:
    """The scene, and apart from it its SVG, which is large and need not be sent again when the selection moves."""
    if not session.is_open:
        return None, {}
    paired = session.stage is not session.explorer
    scene = session.stage.scene()
    sides: Json = {side: scene[side] for side in ("before", "after", "overlay") if side in scene}
    markups = {key: canvas.pop("markup") for key, canvas in (sides or {"markup": scene}).items()}
    subject = session.before_after.revision if paired else session.openings
    return {"paired": paired, "subject": subject, "scene": scene}, markups


def selection(session: Session) -> Json | None:
    """The details of what is selected, and what the editing tools need to know of it."""
    details = session.stage.details() if session.is_open else None
    if details is None:
        return None
    editable = session.stage is session.explorer
    return {"details": details, "subject": _subject(session, details["id"]) if editable else None}


def _subject(session: Session, item: str) -> Json | None:
    analysis, subject = session.analysis, session.resolve(item)
    if isinstance(subject, Port):  # The tools act on what leaves the graph there.
        subject = subject.value or subject.node

    def described(values: list[Value]) -> list[Json]:
        return [
            {"id": value_id(value), "name": shortened(value.name), "rank": analysis.fact(value).rank or 0}
            for value in values[:_LISTED_VALUES]
        ]

    if isinstance(subject, Value):
        return {"id": value_id(subject), "node": None, "inputs": described([subject]), "outputs": described([subject])}
    if not isinstance(subject, Node):
        return None
    attributes = [
        {"name": shortened(attribute.name), "text": _editable(attribute)}
        for attribute in subject.attributes
        if not attribute.graphs
    ]
    computed = [value for value in analysis.wiring.reads[subject] if value is not None and not _is_constant(value)]
    written = [value for value in analysis.wiring.writes[subject] if value is not None]
    return {
        "id": node_id(subject),
        "node": {"name": shortened(subject.name), "attributes": attributes},
        "inputs": described(computed),
        "outputs": described(written),
    }


def _editable(attribute: Attribute) -> str:
    """A literal to start from, or "" where none is short and exact."""
    if len(list_items(attribute)) > _LISTED_VALUES:
        return ""
    value = attribute.value
    if attribute.kind.removesuffix("s") not in ("int", "float", "string") or value is None:
        return ""
    items = value if isinstance(value, tuple) else (value,)
    text = ", ".join(str(np.float32(item)) if isinstance(item, float) else repr(item) for item in items)
    return "" if len(text) > _MAX_MESSAGE_LENGTH else f"[{text}]" if isinstance(value, tuple) else text


def _is_constant(value: Value) -> bool:
    return value.tensor is not None or (value.producer is not None and not value.producer.inputs)
