"""Running a module and its export on the same inputs, and saying what that shows."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

from graphkit.errors import GraphkitError
from graphkit.infer.analysis import Analysis
from graphkit.messages import listed
from graphkit.pytorch.calls import Interface
from graphkit.pytorch.comparison import MODULE, Comparison, Trial
from graphkit.pytorch.judge import Judge
from graphkit.pytorch.outcomes import outcomes_of
from graphkit.runtime.base import Runtime
from graphkit.runtime.staging import OWN_RUNTIMES
from graphkit.runtime.tolerance import Tolerance
from graphkit.verification.model_runner import ModelRunner
from graphkit.verification.result import NotCompared, Verification, does_not_run, sentence
from graphkit.verification.verification import lowered, read_options
from graphkit.verification.workload import refuse_huge_results


def verify_module(
    module: Any,
    export: Analysis,
    *,
    inputs: Any,
    seed: int,
    sizes: Mapping[str, int] | None,
    rtol: float | None,
    atol: float | None,
    timeout: float,
    runtime: str | tuple[str, str],
) -> Verification:
    """An export that is not ONNX yet is converted first."""
    tolerance, runtimes = read_options(seed, sizes, rtol, atol, timeout, runtime)
    chosen = _of_export(runtimes)
    try:
        refuse_huge_results(runnable := lowered(export))
        found = _against_module(module, runnable, inputs, int(seed), sizes or {}, chosen, tolerance, float(timeout))
        return replace(found, before=export, after=export)
    except NotCompared as stop:
        warning = does_not_run(chosen, model=MODULE.model) if stop.refused else ""
        return Verification(export, export, "not compared", sentence(str(stop)), warning=warning)


def _of_export(runtimes: Sequence[Runtime]) -> Runtime:
    """The module may be on either side and needs none, so a runtime that was asked for is never passed over."""
    asked = {runtime.name: runtime for runtime in runtimes if runtime.name not in OWN_RUNTIMES}
    if len(asked) > 1:
        raise GraphkitError(f"PyTorch runs the module, so name one runtime for the export, not {listed(asked)}")
    return next(iter(asked.values()), runtimes[1])


def _against_module(
    module: Any,
    export: Analysis,
    inputs: Any,
    seed: int,
    sizes: Mapping[str, int],
    runtime: Runtime,
    tolerance: Tolerance,
    timeout: float,
) -> Verification:
    judge = Judge(module, seed)
    ports = {value.name: export.fact(value) for value in export.wiring.main.inputs if value.tensor is None}
    interface = Interface(judge.signature, ports)
    outcomes = outcomes_of(judge, interface, export, inputs, seed, sizes)
    ways = [interface.feedings(one.call) or [interface.forced(one.call) or {}] for one in outcomes]
    tolerance = replace(tolerance, precision=judge.precision(outcomes))
    with ExitStack() as stack:
        model = ModelRunner(export, list(dict.fromkeys(export.wiring.main.results)), runtime, timeout, stack)
        tried = []
        for feedings in zip(*ways, strict=False):
            trials = [Trial.of(interface, outcome, fed) for outcome, fed in zip(outcomes, feedings, strict=True)]
            tried.append(Comparison(judge, interface, model, trials, tolerance))
            if tried[-1].verification.status == "same":
                break
        return min(tried, key=lambda one: one.distance).concluded(is_open=min(map(len, ways)) > 1)
