"""Trying a model in a runtime, to catch the refusals that no check explains."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, tee

import numpy as np

from graphkit import infer
from graphkit.convert import convert
from graphkit.errors import GraphkitError
from graphkit.infer.analysis import Analysis
from graphkit.ir import Document, Node, Patch, Severity, Wiring, apply_patches, dtypes
from graphkit.messages import listed
from graphkit.repairs.weights.non_finite import NON_FINITE
from graphkit.rewrite.finding import Finding, finding
from graphkit.rewrite.locating import located
from graphkit.rewrite.registry import code
from graphkit.runtime.base import Failure, Feeds, Run, Runtime, Untested
from graphkit.runtime.inputs import Seeder
from graphkit.runtime.kernels import CPU
from graphkit.runtime.loops import endless_loop
from graphkit.runtime.size_constraints import Sizes
from graphkit.runtime.staging import DEFAULT_RUNTIME, DEFAULT_TIMEOUT, LOAD_ONLY, OWN_RUNTIMES, StagedModel, staged
from graphkit.verification.across.findings import NOT_TRIED, OF_ONNXRUNTIME, REFUSED, all_refusals
from graphkit.verification.rounding_check import overflows_on_large_inputs, spoiled_by_rounding
from graphkit.verification.runtime_causes import MARKER, failing_node, is_explained, seeded_cause

OPTIMISER = code("runtime-optimisation", "onnxruntime fails on the model only with its graph optimisations on.")
ALL_NAN = code("runtime-nan", "An output holds nothing but NaN when the runtime runs the model.")
REMARK = code("runtime-remark", "The runtime leaves nodes to the CPU, or computes in a narrower type than the model's.")


def try_in_runtime(
    analysis: Analysis,
    findings: Sequence[Finding],
    *,
    inputs: Sequence[Feeds] = (),
    sizes: Sizes | None = None,
    timeout: float = DEFAULT_TIMEOUT,
    runtime: Runtime = DEFAULT_RUNTIME,
) -> list[Finding]:
    """The findings to add to `findings`: none if the model runs, or if an error among them explains why not.

    It has to run on each set of `inputs`. What a set leaves out is seeded, with `sizes` for named dims.
    """
    if analysis.document.is_onnx:
        checks = [_RuntimeCheck(analysis, given, {} if sizes is None else sizes, timeout) for given in inputs or [{}]]
        with staged(_marked(analysis.wiring), runtime) as model:
            refused = dict.fromkeys(found for check in checks for found in check.findings(model, findings))
        return located(analysis.wiring, refused)
    try:
        converted = convert(analysis)
    except GraphkitError:
        return [finding(NOT_TRIED, "the graph cannot be lowered to ONNX, so it was not tried", severity="note")]
    if any(found.severity == "error" for found in findings):
        return []
    writers = {name: value.producer for value, name in converted.counterparts.items() if value.producer}
    lowered = infer.analyze(converted.document)
    refusals = try_in_runtime(lowered, (), inputs=inputs, sizes=sizes, timeout=timeout, runtime=runtime)
    return [_at_original_node(found, lowered, writers) for found in refusals]


def _at_original_node(found: Finding, lowered: Analysis, writers: dict[str, Node]) -> Finding:
    """A node that the lowering added belongs to the first original value that it leads to."""
    trail = [value for value in lowered.wiring.values() if value.name in found.values]
    for value in trail:
        if value.name not in writers and value.consumers and len(trail) < len(lowered.facts):
            trail += filter(None, lowered.wiring.writes[value.consumers[0]])
    nodes = [writers[value.name] for value in trail if value.name in writers][:1]
    return finding(found.code, f"after lowering, {found.message}", *nodes, severity=found.severity)


def _marked(wiring: Wiring) -> Document:
    """Nodes are named by their row, so that a message can be traced; equal names stay equal, as that is a fault."""
    markers: dict[object, str] = {}
    names = {
        node: markers.setdefault((wiring.scope_of[node], node.name or row), f"<node {row}>")
        for row, node in enumerate(wiring.nodes())
    }
    return apply_patches(wiring.document, (Patch.replace(node, replace(node, name=names[node])) for node in names))


class _RuntimeCheck:
    """The model on one set of given inputs, which may be empty."""

    def __init__(self, analysis: Analysis, given: Feeds, sizes: Sizes, timeout: float) -> None:
        self._analysis, self._given, self._timeout = analysis, given, timeout
        self._seeder = Seeder(analysis, given, sizes, {})
        self._inputs = "the inputs given" if given else "seeded inputs"
        if given and any(v.tensor is None and v.name not in given for v in analysis.wiring.main.inputs):
            self._inputs += ", with the others seeded"

    def findings(self, model: StagedModel, known: Sequence[Finding]) -> list[Finding]:
        rounds, obstacle = self._rounds()
        rounds, again, first = tee(rounds, 3)
        runs, failures = self._attempt(model, rounds, optimize=True)
        if runs:
            remarks = [
                finding(NOT_TRIED, f"nothing was tested: {text}", severity="warning")
                if isinstance(text, Untested)
                else finding(REMARK, self._unmarked(text), severity="note")
                for text in runs[0][1].remarks
            ]
            return remarks if any(found.code == NON_FINITE for found in known) else remarks + self._spoiled(model, runs)
        if failures[0].stage == "limit" or (obstacle and failures[0].stage == "run"):
            cause = obstacle or failures[0].message
            message = f"the model was not run to its end in {model.runtime.name}: {cause}"
            # Our own checks speak for onnxruntime. Of another runtime, the trial is all that is known.
            return [finding(NOT_TRIED, message, severity="note" if model.runtime.name in OWN_RUNTIMES else "warning")]
        has_levels = model.runtime.provider is not None and model.runtime.level is None
        runs, plain = self._attempt(model, again, optimize=False) if has_levels else ([], failures)
        optimiser_only = bool(runs) or (bool(obstacle) and plain[0].stage == "run")
        failures = failures if optimiser_only or plain[0].stage == "limit" else plain
        node = failing_node(self._analysis.wiring, failures[0].message)
        whole = self._refusal(model.runtime, node, failures, optimiser_only)
        if optimiser_only:
            return [whole]
        told = [] if is_explained(self._analysis.wiring, node, known) else [whole]
        return self._all_refusals(model.runtime, {} if obstacle else next(first)[0], known, told)

    def _spoiled(self, model: StagedModel, runs: list[tuple[Feeds, Run]]) -> list[Finding]:
        spoiled = []
        if model.runtime.provider == CPU:
            spoiled = spoiled_by_rounding(self._analysis, model, *runs[0], self._inputs, self._timeout)
            if not spoiled and not self._given:
                spoiled = overflows_on_large_inputs(self._analysis, model, runs[0][0], self._timeout)
        return [*spoiled, *self._nan_findings([run for _, run in runs])]

    def _all_refusals(
        self, runtime: Runtime, feeds: Feeds, known: Sequence[Finding], told: list[Finding]
    ) -> list[Finding]:
        """`told` is what the runtime said of the whole model, unless an error explains that."""
        is_cpu = runtime.provider == CPU
        errors = [found for found in known if found.severity == "error"]
        faults = [found for found in errors if found.code not in OF_ONNXRUNTIME]
        if any(not found.uids for found in errors) or (is_cpu and (faults or any(t.severity != "error" for t in told))):
            return told
        listed_uids = {uid for found in (*errors, *(told if is_cpu else ())) for uid in found.uids}
        refusals: list[Finding] = []
        notes: list[Finding] = []
        are_seeded = feeds.keys() != self._given.keys()
        for refusal, found in all_refusals(
            self._analysis, runtime, feeds, self._inputs, self._timeout, are_seeded=are_seeded
        ):
            if refusal is None:
                notes.append(found)
            elif listed_uids.isdisjoint(found.uids):
                refusals.append(found)
        if is_cpu:  # Our own checks cover what follows from a node that it does not know.
            rows = {node.uid: row for row, node in enumerate(self._analysis.wiring.nodes())}
            sure = [*told, *(found for found in refusals if found.severity == "error")]
            return sorted(sure, key=lambda found: [rows[uid] for uid in found.uids])
        return [*(refusals or told), *notes]

    def _unmarked(self, text: str) -> str:
        nodes = list(self._analysis.wiring.nodes())
        return MARKER.sub(lambda match: nodes[int(match[1])].handle if int(match[1]) < len(nodes) else match[0], text)

    def _rounds(self) -> tuple[Iterator[list[Feeds]], str]:
        """Trials, and why the model can only be loaded, if so."""
        rounds = self._seeder.rounds(0)
        try:
            first = next(rounds)
        except GraphkitError as error:
            return iter([LOAD_ONLY]), str(error)
        if endless := endless_loop(self._analysis, first[0]):
            return iter([LOAD_ONLY]), endless
        # Most models run on the first inputs, and one run is enough.
        return chain(filter(None, (first[:1], first[1:])), rounds), ""

    def _attempt(
        self, model: StagedModel, rounds: Iterable[list[Feeds]], *, optimize: bool
    ) -> tuple[list[tuple[Feeds, Run]], list[Failure]]:
        """Goes on until the model runs, and a round further if that gave NaN."""
        runs: list[tuple[Feeds, Run]] = []
        failures: list[Failure] = []
        for number, trials in enumerate(rounds):
            results = model.run(trials, timeout=self._timeout, optimize=optimize)
            if number == 0 and isinstance(results[0], Failure) and results[0].stage == "crash":
                (load,) = model.run(LOAD_ONLY, timeout=self._timeout, optimize=optimize)
                if isinstance(load, Failure) and load.stage == "crash":
                    return [], [replace(load, stage="load")]
            runs += [(feeds, run) for feeds, run in zip(trials, results, strict=True) if isinstance(run, Run)]
            failures += [result for result in results if isinstance(result, Failure)]
            if runs and (number or not _nan_outputs([run for _, run in runs])):
                break
            if any(failure.stage in ("load", "limit") for failure in failures):
                break
        return runs, failures

    def _nan_findings(self, runs: list[Run]) -> list[Finding]:
        results = [self._analysis.wiring.main.results[place] for place in _nan_outputs(runs)]
        if not results:
            return []
        names = listed(repr(value.name) for value in results)
        message = f"{names} {'holds' if len(results) == 1 else 'hold'} nothing but NaN on {self._inputs}"
        nodes = filter(None, [results[0].producer])
        return [finding(ALL_NAN, message, *nodes, values=[value.name for value in results], severity="warning")]

    def _refusal(self, runtime: Runtime, node: Node | None, failures: list[Failure], optimiser_only: bool) -> Finding:
        failure, said = failures[0], self._unmarked(failures[0].message)
        action = "refuses to load the model" if failure.stage == "load" else f"fails on {self._inputs}"
        message = f"{runtime.name} {action}{f' at {node.label}' if node else ''}"
        severity: Severity = "error"
        if optimiser_only:
            message += ", but only with its graph optimisations on (ORT_DISABLE_ALL avoids it)"
        elif failure.stage != "load" and (cause := seeded_cause(self._seeder.narrowed(), self._given, node, failures)):
            message, severity = f"{message}, perhaps because of {cause} (real inputs would settle it)", "warning"
        if failure.stage != "load" and (advice := self._seeder.size_advice()):
            said = f"{said.rstrip('. ')}.{advice}"
        located = [node] if node else []
        return finding(OPTIMISER if optimiser_only else REFUSED, f"{message}: {said}", *located, severity=severity)


def _nan_outputs(runs: list[Run]) -> list[int]:
    """The positions of the outputs that are all NaN in every run."""

    def is_nan(output: object) -> bool:
        if not isinstance(output, np.ndarray) or not dtypes.is_float(output.dtype.name):
            return False
        return output.size > 0 and bool(np.isnan(output).all())

    return [place for place in range(len(runs[0].outputs)) if all(is_nan(run.outputs[place]) for run in runs)]
