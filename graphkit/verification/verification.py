"""Running two models on the same inputs, and saying honestly what that shows."""

from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import replace
from numbers import Integral, Real
from typing import Any

from graphkit import infer
from graphkit.convert import convert
from graphkit.diff.matching import Matching
from graphkit.errors import GraphkitError
from graphkit.infer.analysis import Analysis
from graphkit.runtime.staging import DEFAULT_TIMEOUT
from graphkit.verification.expected import against_expected
from graphkit.verification.original import against_original
from graphkit.verification.tolerance import Tolerance
from graphkit.verification.trials import ModelPair
from graphkit.verification.verdict import DOES_NOT_RUN, NotCompared, Verification, located, sentence
from graphkit.verification.workload import refuse_huge_results


def verify(
    before: Analysis,
    after: Analysis,
    *,
    inputs: Any = None,
    expected: Any = None,
    seed: int = 0,
    sizes: Mapping[str, int] | None = None,
    rtol: float | None = None,
    atol: float | None = None,
    timeout: float = DEFAULT_TIMEOUT,
) -> Verification:
    """Inputs that are not given are seeded, with `sizes` for named dims. `expected` outputs take `before`'s place."""
    _check_options(seed, sizes, rtol=rtol or 0, atol=atol or 0, timeout=timeout)
    tolerance = Tolerance(rtol, atol)
    try:
        runnable = _lowered(after)
        for analysis in (before, runnable):
            refuse_huge_results(analysis)
        if expected is not None:
            return _as_given(against_expected(before, runnable, inputs, expected, tolerance, float(timeout)), after)
        if before.document.dialect != "onnx" or (runnable is not after and Matching(before, after).is_lowering):
            raise NotCompared(
                "a TorchScript or Caffe2 graph runs only as its own lowering, which would be its own judge; "
                "give inputs= and expected= from the original framework"
            )
        with ExitStack() as stack:
            pair = ModelPair(before, runnable, tolerance, float(timeout), stack)
            return _as_given(against_original(pair, inputs, int(seed), sizes or {}), after)
    except NotCompared as stop:
        return Verification(before, after, "not compared", sentence(str(stop)), warning=DOES_NOT_RUN * stop.refused)


def _check_options(seed: int, sizes: Mapping[str, int] | None, **numbers: float) -> None:
    for name, number in numbers.items():
        if not isinstance(number, Real) or not float(number) >= 0:
            raise GraphkitError(f"{name}= takes a number that is not negative, not {number!r}")
    if not isinstance(seed, Integral) or seed < 0:
        raise GraphkitError(f"seed= takes a whole number that is not negative, not {seed!r}")
    if not isinstance(sizes, Mapping | None):
        raise GraphkitError(f"sizes= takes a dict from a dim's name to a number, not {sizes!r}")


def _lowered(analysis: Analysis) -> Analysis:
    if analysis.document.dialect == "onnx":
        return analysis
    try:
        return infer.analyze(convert(analysis).document)
    except GraphkitError as error:
        raise NotCompared(f"the second model cannot be lowered to ONNX: {error}") from error


def _as_given(verification: Verification, after: Analysis) -> Verification:
    """In terms of the second model as the user has it, where its lowering was run."""
    if verification.after is after:
        return verification
    named = [value for value in after.wiring.values() if value.name == verification.first_divergence][-1:]
    own = tuple(uid for value in named for uid in located(value)["divergent_uids"])
    return replace(verification, after=after, divergent_uids=own + verification.divergent_uids)
