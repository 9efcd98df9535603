"""One self-contained HTML page about a model, to attach to a bug report."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from html import escape

from graphkit.diff import Comparison
from graphkit.display.blame import blame_html
from graphkit.display.comparison import values_html
from graphkit.display.comparison_state import ComparisonExplorer
from graphkit.display.explorer import Explorer
from graphkit.display.findings import FindingList
from graphkit.display.frozen import freeze, freeze_pair
from graphkit.display.page import page, viewer_html
from graphkit.display.readings import Readings
from graphkit.display.run import run_html
from graphkit.display.static_html import paragraph_html, table_html, text_html
from graphkit.display.verification import evidence_html
from graphkit.draw import Metric, Outline, View
from graphkit.draw.folding import towards
from graphkit.draw.paint import locate
from graphkit.infer.analysis import Analysis
from graphkit.messages import counted
from graphkit.rewrite.finding import Finding
from graphkit.verification import Verification

MAX_ROWS = 500


@dataclass(frozen=True, slots=True)
class Account:
    """How the model came to be. `facts` are lines with their leads, `history` is HTML, `sides` names the compared."""

    title: str = ""
    facts: Sequence[tuple[str, str]] = ()
    history: str = ""
    sides: str = ""
    code: str = ""
    findings_before: Sequence[Finding] = ()


def report_html(
    analysis: Analysis,
    findings: Iterable[Finding],
    comparison: Comparison | None = None,
    verification: Verification | None = None,
    readings: Readings | None = None,
    color_by: Metric | str = "family",
    account: Account | None = None,
) -> str:
    """What running showed, if anything; the findings; the diagram, opened towards the errors; and any comparison."""
    readings, account = readings or Readings(), account or Account()
    document, listed = analysis.document, FindingList(findings)
    outline = Outline(analysis)
    faulty = {leaf for finding in listed if finding.severity == "error" for leaf in locate(outline, finding)}
    opened = tuple(group.id for group in towards(outline, outline.root, faulty))
    explorer = Explorer(outline, listed, view=View(unfolded=opened[::-1], color_by=color_by), readings=readings)
    title = account.title or document.name or "model"
    opsets = [f"{domain or 'ai.onnx'} {version}" for domain, version in document.opsets.items()]
    parts = [
        f"<h1>{text_html(title)}</h1>",
        paragraph_html(" · ".join([document.format, *opsets, counted(len(analysis.wiring.reads), "node")])),
        *(paragraph_html(text, lead) for lead, text in account.facts),
        *_results(verification, readings),
        account.history,
        f"<h2>Findings{' now' if account.history else ''}</h2>",
        listed._repr_html_(MAX_ROWS),
        "<h2>Diagram</h2>",
        viewer_html(freeze(explorer), explorer.drawing.svg),
    ]
    if comparison is not None:
        parts += _before_and_after(ComparisonExplorer(comparison, account.findings_before, listed), account.sides)
    if account.code:
        parts.append(f"<h2>Code</h2><pre>{escape(account.code)}</pre>")
    return page(f"graphkit report: {title}", "\n".join(parts))


def _results(verification: Verification | None, readings: Readings) -> list[str]:
    return [
        f"<h2>Outputs</h2>{evidence_html(verification)}" if verification else "",
        blame_html(readings.errors) if readings.errors else "",
        f"<h2>Run</h2>{run_html(readings.run)}" if readings.run else "",
        paragraph_html(readings.profile.summary, lead="Profile.") if readings.profile else "",
    ]


def _before_and_after(pair: ComparisonExplorer, sides: str) -> list[str]:
    comparison = pair.comparison
    return [
        "<h2>Before and after</h2>",
        paragraph_html(sides) if sides else "",
        viewer_html(freeze_pair(pair), pair.before.drawing.svg, pair.after.drawing.svg),
        values_html(comparison, MAX_ROWS),
        table_html(comparison.nodes(), MAX_ROWS) if comparison.node_rows else "",
    ]
