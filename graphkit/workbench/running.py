"""Running, profiling and blaming the workbench's model, and what the Run panel shows of the results."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from graphkit.display.errors import Errors, suspect_item
from graphkit.display.run import birth_item, first_fault, later_births, opening_metric
from graphkit.display.sections import Json
from graphkit.display.sizes import sizes_text
from graphkit.display.verification import errors_if_different
from graphkit.draw import node_id
from graphkit.errors import GraphkitError
from graphkit.infer.size_labels import named_sizes
from graphkit.messages import compact_bytes, compact_seconds, counted
from graphkit.runtime.staging import DEFAULT_RUNTIME
from graphkit.verification.result import Verification, sentence
from graphkit.workbench.feeding import Feeding
from graphkit.workbench.replay import statement
from graphkit.workbench.results import RunReport
from graphkit.workbench.session import Session
from graphkit.workbench.wording import said

if TYPE_CHECKING:
    from graphkit.runs.activations import Activations
    from graphkit.runs.profiling import Profile


def run(
    session: Session, feeding: Feeding, progress: Callable[[int, int], None], runtime: str = DEFAULT_RUNTIME.name
) -> "Activations":
    """Colours the diagram by the result, and goes to the node that fails, or to where NaN is born."""
    from graphkit.runs import activations

    session.require_no_preview()
    options = feeding.options | _chosen(runtime)
    result = activations.run(session.analysis, **options, progress=progress, partial=True)
    _ = result.caveats  # They may take another run, and a Stop must come before the session changes.
    session.feeding = feeding
    code = statement("model.run", (), options | ({"partial": True} if result.needs_partial else {}), target="run")
    _show(
        session, "run", RunReport(result, statement=code, feeding=feeding), opening_metric(result), first_fault(result)
    )
    return result


def profile(session: Session, feeding: Feeding, optimize: bool, runtime: str = DEFAULT_RUNTIME.name) -> "Profile":
    from graphkit.runs import profiling

    session.require_no_preview()
    options: dict[str, Any] = feeding.options | ({"optimize": True} if optimize else {}) | _chosen(runtime)
    result = profiling.profile(session.analysis, **options)
    session.feeding = feeding
    session.act({"type": "select", "id": None})  # The table would turn to the selection, away from the slowest.
    code = statement("model.profile", (), options, target="profile")
    _show(session, "profile", RunReport(result, statement=code, feeding=feeding), "time", None)
    return result


def _chosen(runtime: str) -> dict[str, Any]:
    return {} if runtime == DEFAULT_RUNTIME.name else {"runtime": runtime}


def verify(session: Session, **options: Any) -> Verification:
    """Where the models differ, also colours the diagram by blame."""
    result = session.verify(**options)
    if session.preview is None and (errors := errors_if_different(result)):
        _show_errors(session, errors, session.divergent_item())
    return result


def blame(session: Session) -> Verification:
    """Finds the worst layers of the last verification, and goes to the first."""
    session.require_no_preview()
    if (result := session.verification) is None:
        raise GraphkitError("verify the model first")
    _ = result.suspects
    _show_errors(session, Errors.of(result), None)
    return result


def _show_errors(session: Session, errors: Errors, item: str | None) -> None:
    report = RunReport(errors, uses_baseline=True, statement="blame = result.blame()")
    worst = next(map(suspect_item, errors.suspects), None)
    _show(session, "blame", report, "blame" if errors.suspects else "error", item or worst)


def _show(session: Session, name: str, report: RunReport, metric: str, item: str | None) -> None:
    session.show_comparison(False)
    session.record(name, report)
    session.act({"type": "color_by", "value": metric})
    if session.resolve(item) is not None:
        session.act({"type": "reveal", "id": item})


def described(session: Session) -> Json:
    """The latest result comes first."""
    run, profile, cards = session.readings.run, session.readings.profile, []
    for name in reversed(session.runs):
        if name == "run" and run is not None:
            cards.append(_card(session, name, _run_lines(run)))
        elif name == "profile" and profile is not None:
            cards.append(_card(session, name, _profile_lines(profile)))
    return {
        "feeding": session.feeding.described(session.analysis),
        "cards": cards,
        "outdated": session.has_outdated_runs and not cards,
        "overflows": run is not None and any(map(_advises_float16, run.caveats)),
    }


def _advises_float16(caveat: str) -> bool:
    """The panel has a button in place of this advice."""
    return caveat.startswith('apply("to_float16"')


def _card(session: Session, name: str, lines: list[Json]) -> Json:
    """`inputs` says what it ran on, and `other_inputs` that the panel's have changed since."""
    report = session.runs[name]
    assert report.feeding is not None
    known = named_sizes(session.analysis)
    sizes = {name: number for name, number in report.value.sizes.items() if name in known and not known[name].node}
    inputs = " · ".join(filter(None, [report.feeding.source, sizes_text(sizes)]))
    is_earlier = not report.feeding.same(session.feeding)
    return {"title": name.capitalize(), "lines": lines, "inputs": inputs, "other_inputs": is_earlier}


def _line(message: str, item: str | None = None, tone: str = "") -> Json:
    return {"message": said(message), "item": item, "tone": tone}


def _run_lines(run: "Activations") -> list[Json]:
    fault, later = first_fault(run), later_births(run)
    lines = [_line(run.summary, fault, "error" if fault else "")]
    if later:
        more = f"More is born in {counted(len(later), 'place')}, next at {later[0].name}."
        lines.append(_line(more, birth_item(later[0]), "muted"))
    return lines + [_line(caveat, tone="muted") for caveat in run.caveats if not _advises_float16(caveat)]


def _profile_lines(profile: "Profile") -> list[Json]:
    whole, timed = profile.whole_seconds, {node: own for node, own in profile.seconds.items() if own > 0}
    lines = [_line(f"The kernels take {compact_seconds(whole)}; a plain run, {compact_seconds(profile.run_seconds)}.")]
    if slowest := max(timed, key=timed.__getitem__, default=None):
        lines.append(_line(f"The slowest is {slowest.label}, with {timed[slowest] / whole:.1%}.", node_id(slowest)))
    if (peak := profile.peak_node) is not None:
        lines.append(_line(f"Activations peak at {compact_bytes(profile.peak_bytes)}, at {peak.label}.", node_id(peak)))
    return lines + [_line(sentence(caveat), tone="muted") for caveat in profile.caveats]
