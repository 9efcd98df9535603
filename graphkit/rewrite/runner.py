"""Running one pass, or every safe one."""

import inspect
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from graphkit import infer
from graphkit.errors import INTERNAL_ERROR, GraphkitError, bug_report
from graphkit.infer.analysis import Analysis
from graphkit.ir import Document, Node, Patch, Remark, apply_patches
from graphkit.ir.collector import collector_paused
from graphkit.messages import counted, did_you_mean, listed
from graphkit.rewrite import registry
from graphkit.rewrite.diagnosis import diagnose
from graphkit.rewrite.finding import Finding
from graphkit.rewrite.graph_edit import merged
from graphkit.rewrite.registry import Pass

# One round repairs all that can be seen; more are needed only where a repair uncovers another fault.
MAX_ROUNDS = 32
NOT_REPAIRED = registry.code("not-repaired", "`fix()` could not carry out a repair that a finding offers.")


@dataclass(frozen=True, slots=True)
class Change:
    pass_name: str
    message: str

    def __str__(self) -> str:
        return f"{self.pass_name}: {self.message}"


@dataclass(frozen=True, slots=True)
class Outcome:
    """`analysis` is the very object that was handed in if nothing changed."""

    analysis: Analysis
    changes: tuple[Change, ...] = ()


def list_passes() -> list[Pass]:
    """In the order that `fix()` tries them; the user's own come last."""
    return sorted(registry.PASSES.values(), key=lambda one: (not one.built_in, one.stage, one.order, one.name))


def apply_pass(analysis: Analysis, name: str, /, **options: Any) -> Outcome:
    """Runs a pass until it has no more to do."""
    chosen = _look_up(name)
    _check_options(chosen, options)
    if analysis.document.dialect != "onnx":
        raise GraphkitError(f"{name} works on ONNX operators; lower() this {analysis.document.format} graph first")
    changes: list[Change] = []
    for _ in range(MAX_ROUNDS if chosen.repeats else 1):
        step = _round(analysis, chosen, options, partial(_raise_failure, chosen))
        if step.analysis is analysis:
            break
        analysis = step.analysis
        changes += step.changes
    return Outcome(analysis, tuple(changes))


def fix(analysis: Analysis) -> Outcome:
    """Runs the safe passes that findings offer, earliest stage first, until none has work.

    A repair that cannot be carried out, say for want of weights, is left out; its finding stays, and another says why.
    """
    if analysis.document.dialect != "onnx":
        return Outcome(analysis)
    rounds_left = {one: MAX_ROUNDS for one in list_passes() if one.safe}
    changes: list[Change] = []
    while True:
        failures: list[Remark] = []
        offered = {found.fix for found in diagnose(analysis)}
        for one in [one for one, rounds in rounds_left.items() if rounds and one.name in offered]:
            step = _round(analysis, one, {}, partial(_note_failure, failures, one))
            if step.analysis is not analysis:
                rounds_left[one] -= 1
                analysis = step.analysis
                changes += step.changes
                break
        else:
            return Outcome(_with_failures(analysis, failures), tuple(changes))


def _raise_failure(chosen: Pass, error: Exception) -> None:
    if isinstance(error, GraphkitError):
        raise error
    if chosen.built_in:
        raise GraphkitError(bug_report(f"running {chosen.name}", error)) from error
    raise GraphkitError(f"{chosen.name} failed on this model: {type(error).__name__}: {error}") from error


def _note_failure(failures: list[Remark], chosen: Pass, error: Exception) -> None:
    if isinstance(error, GraphkitError):
        failures.append(Remark(NOT_REPAIRED, f"fix() could not carry out {chosen.name}: {error}", "warning"))
    else:
        failures.append(Remark(INTERNAL_ERROR, bug_report(f"running {chosen.name}", error), "warning"))


def _with_failures(analysis: Analysis, failures: list[Remark]) -> Analysis:
    """The failures of this `fix()` take the place of an earlier one's."""
    document = analysis.document
    kept = [remark for remark in document.remarks if remark.code not in (NOT_REPAIRED, INTERNAL_ERROR)]
    remarks = (*kept, *dict.fromkeys(failures))
    return analysis if remarks == document.remarks else infer.analyze(replace(document, remarks=remarks), analysis)


def _look_up(name: str) -> Pass:
    if not isinstance(name, str):
        raise GraphkitError(f"a pass is chosen by its name, not by a {type(name).__name__}; gk.passes() lists them")
    if name not in registry.PASSES:
        advice = did_you_mean(name, registry.PASSES) or "; gk.passes() lists them"
        raise GraphkitError(f"there is no pass called {name!r}{advice}")
    return registry.PASSES[name]


def _check_options(chosen: Pass, given: Mapping[str, Any]) -> None:
    known = chosen.options
    for option in given:
        if option not in known:
            advice = did_you_mean(option, known) or f"; it takes {listed(map(repr, known)) or 'none'}"
            raise GraphkitError(f"{chosen.name} has no option {option!r}{advice}")
    if missing := [repr(name) for name in known if known[name] is inspect.Parameter.empty and name not in given]:
        raise GraphkitError(f"{chosen.name} needs a value for {listed(missing)}")


@collector_paused()
def _round(
    analysis: Analysis, chosen: Pass, options: Mapping[str, Any], failed: Callable[[Exception], None]
) -> Outcome:
    """One batch of patches. What cannot be built goes to `failed`, and is skipped unless that raises."""
    # A fresh namespace, so that names do not depend on what was previewed or undone before.
    vars(analysis).pop("names", None)
    offers = list(_offers(analysis, chosen, failed)) if chosen.rewrite is None else []
    try:
        if chosen.rewrite is None:
            patches = merged(patch for _, patch in offers)
            messages = [found.remedy or found.message for found, _ in offers]
        else:
            patches = list(chosen.rewrite(analysis, **options))
            messages = _describe(analysis, chosen, patches, options)
        document = apply_patches(analysis.document, patches)
    except Exception as error:
        failed(error)
        return Outcome(analysis)
    finally:
        vars(analysis).pop("names", None)
    if _same(document, analysis.document):
        return Outcome(analysis)
    changes = tuple(Change(chosen.name, message) for message in dict.fromkeys(messages))
    return Outcome(infer.analyze(document, analysis), changes)


def _offers(analysis: Analysis, chosen: Pass, failed: Callable[[Exception], None]) -> Iterator[tuple[Finding, Patch]]:
    """The patches that will apply: one that replaces a node which an earlier one took waits for the next round."""
    taken: set[Node] = set()
    for found in diagnose(analysis):
        if found.fix != chosen.name or found.patch is None:
            continue
        try:
            patch = found.patch()
        except Exception as error:
            failed(error)
            continue
        replaced = [node for node, _ in patch.replacements]
        if taken.isdisjoint(replaced):
            taken.update(replaced)
            yield found, patch


def _describe(analysis: Analysis, chosen: Pass, patches: list[Patch], options: Mapping[str, Any]) -> list[str]:
    if not patches:
        return []
    if not options:
        repaired = [found.remedy or found.message for found in diagnose(analysis) if found.fix == chosen.name]
        if repaired:
            return repaired
    replacements = {node: new for patch in patches for node, new in patch.replacements}
    removed = sum(not new for new in replacements.values())
    inserted = sum(len(new) for patch in patches for _, new in patch.insertions)
    counts = {"rewrote": len(replacements) - removed, "removed": removed, "inserted": inserted}
    done = listed(f"{verb} {counted(count, 'node')}" for verb, count in counts.items() if count)
    settings = ", ".join(f"{name}={value!r}" for name, value in options.items())
    return [f"{done or 'changed declarations only'}{f' ({settings})' if settings else ''}"]


def _same(after: Document, before: Document) -> bool:
    fields = ("graph", "functions", "opsets", "ir_version", "remarks")
    return all(getattr(after, field) == getattr(before, field) for field in fields)
