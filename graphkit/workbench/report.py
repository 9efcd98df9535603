"""A session as a report: what was wrong, what was done about it, and what was checked."""

from collections import Counter

from graphkit.display import FindingList
from graphkit.display.report import MAX_ROWS, Account, report_html
from graphkit.display.static_html import paragraph_html, rows_html, text_html
from graphkit.messages import counted
from graphkit.rewrite import Finding
from graphkit.workbench.history import HistoryStep
from graphkit.workbench.listing import source_warning
from graphkit.workbench.opening import name_of
from graphkit.workbench.session import Session
from graphkit.workbench.tables import TYPE_NEEDED
from graphkit.workbench.wording import reworded, reworded_findings, reworded_verdict

_LISTED_CHANGES = 100


def session_report(session: Session) -> str:
    readings, steps = session.readings, session.history.since_opening()
    color_by = readings.metrics.get(session.explorer.view.metric.name, "family")
    comparison = session.before_after.comparison if session.has_baseline else None
    first = reworded_findings(session.model_after(steps[0])) if len(steps) > 1 else None
    account = Account(
        title=session.lineage.label,
        facts=_facts(session, first),
        history="" if first is None else _faults_html(first, session) + _steps_html(steps[1:]),
        sides=f'"Before" is {session.labels[0]}; "after" is {session.labels[1]}.',
        code=session.code,
        findings_before=reworded_findings(session.before_after.before) if comparison else (),
    )
    verdict = session.verification and reworded_verdict(session.verification, session.verified_pair)
    return report_html(session.analysis, session.findings, comparison, verdict, readings, color_by, account)


def _facts(session: Session, first: list[Finding] | None) -> list[tuple[str, str]]:
    """The story in a few lines, each with its lead."""
    steps, now = session.history.since_opening(), FindingList(session.findings).summary()
    facts = [("Findings.", f"{now}.")]
    if first is not None:
        facts = [
            ("As opened.", f"{FindingList(first).summary()} in {name_of(session.model)}."),
            (f"After {counted(len(steps) - 1, 'step')}.", f"{now}."),
        ]
    if session.has_baseline or session.verification:
        facts.append(("Comparison.", f'"Before" is {session.labels[0]}.'))
    if session.verification:
        verdict = f'{session.verification.status.capitalize()}, against "before". See Outputs for what that covers.'
        facts.append(("Verdict.", f"{reworded(session.verification.warning)} {verdict}".lstrip()))
    elif session.has_baseline:
        facts.append(("Verdict.", 'None: the outputs were not verified against "before".'))
    if session.trial:
        facts.append(("onnxruntime.", reworded(session.trial.message)))
    if warning := source_warning(steps):
        facts.append(("Source.", warning))
    return facts


def _faults_html(first: list[Finding], session: Session) -> str:
    """A step may rename or reword a fault and leave it, so one is called gone only if none of its kind is left."""
    same, kinds = set(session.findings), Counter(found.code for found in session.findings)
    is_converted = session.converted_from() is not None

    def fate(found: Finding) -> str:
        if found in same:
            return "remains"
        if kinds[found.code]:
            return f"{kinds[found.code]:,} of this kind left"
        # What does not stop a conversion, such as missing weights, comes through it and is no longer looked for.
        stops_conversion = found.severity == "error" or found.code == TYPE_NEEDED
        return "not checked after the conversion" if is_converted and not stops_conversion else "gone"

    rows = [(found.severity, found.code, found.message, fate(found)) for found in first[:MAX_ROWS]]
    table = rows_html(("severity", "code", "message", "now"), rows, len(first) - MAX_ROWS) if rows else ""
    return f"<h2>Findings as opened</h2>{paragraph_html('', lead=FindingList(first).summary())}{table}"


def _steps_html(steps: list[HistoryStep]) -> str:
    def entry(step: HistoryStep) -> str:
        changes = [reworded(change) for change in step.changes[:_LISTED_CHANGES]]
        changes += [f"and {len(step.changes) - len(changes):,} more"] * (len(step.changes) > len(changes))
        items = "".join(f"<li>{text_html(change)}</li>" for change in changes)
        return f"<li><b>{text_html(step.label)}</b>{items and f'<ul>{items}</ul>'}</li>"

    return f"<h2>Steps</h2><ol>{''.join(map(entry, steps))}</ol>"
