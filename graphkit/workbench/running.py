"""Running, profiling and blaming the workbench's model, and what the Run panel shows of the results."""

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING

from graphkit.display.blame import blamed, suspect_item
from graphkit.display.run import first_birth, opening_metric
from graphkit.display.sections import Json
from graphkit.draw import node_id
from graphkit.draw.text import compact_bytes, compact_seconds
from graphkit.errors import GraphkitError
from graphkit.ir import Node
from graphkit.workbench.feeding import Feeding
from graphkit.workbench.paging import shortened
from graphkit.workbench.replay import statement
from graphkit.workbench.session import RunReport, Session

if TYPE_CHECKING:
    from graphkit.runs.activations import Activations
    from graphkit.runs.profiling import Profile

_LISTED = 5
_MAX_MESSAGE_LENGTH = 2000


def run(session: Session, feeding: Feeding, progress: Callable[[int, int], None]) -> "Activations":
    """Colours the diagram by the result, and goes to where NaN is born."""
    from graphkit.runs import activations

    result = activations.run(session.analysis, **feeding.options, progress=progress)
    session.feeding = feeding
    code = statement("model.run", (), feeding.options, target="run")
    _show(session, "run", RunReport(result, statement=code), opening_metric(result), first_birth(result))
    return result


def profile(session: Session, feeding: Feeding, optimize: bool) -> "Profile":
    from graphkit.runs import profiling

    options = feeding.options | ({"optimize": True} if optimize else {})
    result = profiling.profile(session.analysis, **options)
    session.feeding = feeding
    code = statement("model.profile", (), options, target="profile")
    _show(session, "profile", RunReport(result, statement=code), "time", None)
    return result


def blame(session: Session) -> None:
    """Finds the worst layers of the last verification, and goes to the first."""
    if (result := session.verification) is None:
        raise GraphkitError("verify the model first")
    blamed(result)
    report = replace(session.runs["verification"], marks={}, statement="blame = result.blame()")
    _show(session, "blame", report, "blame", next(map(suspect_item, result.suspects), None))


def _show(session: Session, name: str, report: RunReport, metric: str, item: str | None) -> None:
    session.show_comparison(False)
    session.record(name, report)
    session.act({"type": "color_by", "value": metric})
    if session.resolve(item) is not None:
        session.act({"type": "reveal", "id": item})


def described(session: Session) -> Json:
    run, profile = session.readings.run, session.readings.profile
    return {
        "feeding": session.feeding.described(session.analysis),
        "run": run and _run_lines(run),
        "profile": profile and _profile_lines(profile),
    }


def _line(message: str, node: Node | None = None, tone: str = "") -> Json:
    return {"message": shortened(message, _MAX_MESSAGE_LENGTH), "item": node and node_id(node), "tone": tone}


def _run_lines(run: "Activations") -> list[Json]:
    harmful = [birth for birth in run.births if not birth.harmless]
    lines = [_line(run.summary, harmful[0].node, "error") if harmful else _line(run.summary)]
    lines += [_line(birth.message, birth.node) for birth in harmful[1:_LISTED]]
    return lines + [_line(caveat, tone="muted") for caveat in run.caveats]


def _profile_lines(profile: "Profile") -> list[Json]:
    total = sum(profile.seconds.values())
    lines = [_line(f"The nodes take {compact_seconds(total)} in all.")]
    if total:
        slowest = max(profile.seconds, key=profile.seconds.__getitem__)
        lines.append(_line(f"The slowest is {slowest.label}, with {profile.seconds[slowest] / total:.0%}.", slowest))
    if profile.peak_node is not None:
        peak = f"Activations peak at {compact_bytes(profile.peak_bytes)}, at {profile.peak_node.label}."
        lines.append(_line(peak, profile.peak_node))
    return lines + [_line(caveat, tone="muted") for caveat in profile.caveats]
