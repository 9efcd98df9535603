"""Running passes: their patches are applied in batches, cleaned up after, and checked."""

import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeAlias

from graphkit import infer
from graphkit.errors import INTERNAL_ERROR, GraphkitError, bug_report
from graphkit.infer.analysis import Analysis
from graphkit.ir import Document, Node, Patch, Remark
from graphkit.ir.collector import collector_paused
from graphkit.ir.editor import Batch
from graphkit.ir.inheritance import with_inherited_origins
from graphkit.messages import counted, did_you_mean, listed
from graphkit.rewrite import registry
from graphkit.rewrite.cleanup import batched
from graphkit.rewrite.diagnosis import diagnose
from graphkit.rewrite.finding import Finding
from graphkit.rewrite.offers import NodeRepair, combined
from graphkit.rewrite.registry import Pass

# One round repairs all that can be seen; more are needed only where a repair uncovers another fault.
MAX_ROUNDS = 32
NOT_REPAIRED = registry.code("not-repaired", "`fix()` could not carry out a repair that a finding offers.")

OnFailure: TypeAlias = Callable[[Exception], None]


class DanglingValue(Exception):
    """A pass left a value that is read and that nothing defines."""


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


def apply_pass(analysis: Analysis, name: str, /, **options: Any) -> Outcome:
    """Runs a pass until it has no more to do."""
    chosen = _chosen(analysis.document, name, options)
    if direct := apply_without_analysis(analysis.document, name, options):
        document, said = direct
        return Outcome(analysis if document is analysis.document else infer.analyze(document, analysis), said)
    changes: list[Change] = []
    for _ in range(MAX_ROUNDS if chosen.repeats else 1):
        step = _round(analysis, chosen, options, partial(_raise_failure, chosen))
        if step.analysis is analysis:
            return Outcome(analysis, tuple(changes) or step.changes)
        analysis = step.analysis
        changes += step.changes
    return Outcome(analysis, tuple(changes))


def apply_without_analysis(
    document: Document, name: str, options: Mapping[str, Any]
) -> tuple[Document, tuple[Change, ...]] | None:
    """None for a pass that needs one. The others spare a model that is only saved two inferences."""
    chosen = _chosen(document, name, options)
    if not chosen.infers or chosen.run is None:
        return None
    try:
        _, whole, said = _by_kind(chosen.run(document, **options))
    except Exception as error:
        _raise_failure(chosen, error)
    return whole or document, tuple(Change(name, message) for message in said)


def _chosen(document: Document, name: str, options: Mapping[str, Any]) -> Pass:
    chosen = _look_up(name)
    _check_options(chosen, options)
    if not document.is_onnx:
        raise GraphkitError(f"{name} works on ONNX operators; lower() this {document.format} graph first")
    return chosen


def apply_offered(analysis: Analysis, names: Sequence[str]) -> Outcome:
    """Runs the first of these passes that a finding offers, again and again, until none has work.

    A repair that cannot be carried out, say for want of weights, is left out; its finding stays, and another says why.
    """
    if not analysis.document.is_onnx:
        return Outcome(analysis)
    rounds_left = {registry.PASSES[name]: MAX_ROUNDS for name in names}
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
    cause = error if isinstance(error, DanglingValue) else f"{type(error).__name__}: {error}"
    raise GraphkitError(f"{chosen.name} failed on this model: {cause}") from error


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
def _round(analysis: Analysis, chosen: Pass, options: Mapping[str, Any], failed: OnFailure) -> Outcome:
    """One batch of patches. What cannot be built goes to `failed`, and is skipped unless that raises."""
    offering = [] if options or not chosen.built_in else [one for one in diagnose(analysis) if one.fix == chosen.name]
    with analysis.naming():
        offers = {} if chosen.run else dict(_offers(offering, failed))
        try:
            results = chosen.run(analysis, **options) if chosen.run else _patches(analysis, offers.values())
            patches, whole, said = _by_kind(results)
            batch = batched(analysis.wiring, patches)
            if (document := whole or batch.applied_to(analysis.document)) is analysis.document:
                return Outcome(analysis, tuple(Change(chosen.name, message) for message in said))
            document = with_inherited_origins(analysis.document, document, _made_for(batch))
            after = infer.analyze(document, analysis)
            _check_defined(analysis, after)
        except Exception as error:
            failed(error)
            return Outcome(analysis)
    repaired = offering if chosen.run else [offering[index] for index in offers]
    messages = said or [found.remedy or found.message for found in repaired] or [_describe(batch, options)]
    return Outcome(after, tuple(Change(chosen.name, message) for message in dict.fromkeys(messages)))


def _made_for(batch: Batch) -> dict[int, Node]:
    """The node that each new one replaces or follows, by the new one's uid."""
    placed = (*batch.insertions.items(), *batch.replacements.items())
    return {node.uid: anchor for anchor, nodes in placed for node in nodes}


def _by_kind(results: Iterable[Patch | Document | str]) -> tuple[list[Patch], Document | None, list[str]]:
    """What a pass gave: its patches, a whole new document in their place, and its own words for the changes."""
    given = list(results)
    patches = [one for one in given if not isinstance(one, str | Document)]
    whole = next((one for one in given if isinstance(one, Document)), None)
    return patches, whole, [one for one in given if isinstance(one, str)]


def _offers(findings: list[Finding], failed: OnFailure) -> Iterator[tuple[int, Patch | NodeRepair]]:
    """The repairs that will apply: one that replaces a node which an earlier one took waits for the next round."""
    taken: set[Node] = set()
    for index, found in enumerate(findings):
        try:
            offer = found.patch if found.patch is None or isinstance(found.patch, NodeRepair) else found.patch()
        except Exception as error:
            failed(error)
            continue
        if offer is not None:
            replaced = [offer.node] if isinstance(offer, NodeRepair) else [node for node, _ in offer.replacements]
            if taken.isdisjoint(replaced):
                taken.update(replaced)
                yield index, offer


def _patches(analysis: Analysis, offers: Iterable[Patch | NodeRepair]) -> list[Patch]:
    rewrites = [offer for offer in offers if isinstance(offer, NodeRepair)]
    return [
        *(offer for offer in offers if isinstance(offer, Patch)),
        *([combined(analysis, rewrites)] if rewrites else []),
    ]


def _check_defined(before: Analysis, after: Analysis) -> None:
    known = {value.name for value in before.wiring.undefined}
    if lost := {repr(value.name) for value in after.wiring.undefined if value.name not in known}:
        raise DanglingValue(f"its nodes do not write {listed(sorted(lost))}, which the model still uses")


def _describe(batch: Batch, options: Mapping[str, Any]) -> str:
    removed = sum(not new for new in batch.replacements.values())
    inserted = sum(map(len, batch.insertions.values()))
    counts = {"rewrote": len(batch.replacements) - removed, "removed": removed, "inserted": inserted}
    done = listed(f"{verb} {counted(count, 'node')}" for verb, count in counts.items() if count)
    settings = ", ".join(f"{name}={value!r}" for name, value in options.items())
    return f"{done or 'changed declarations only'}{f' ({settings})' if settings else ''}"
