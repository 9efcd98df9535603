"""Running two models on the same inputs, and saying honestly what that shows."""

from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import replace
from numbers import Integral, Real
from typing import Any

from graphkit import infer
from graphkit.convert import convert
from graphkit.diff.matching import Matching
from graphkit.errors import GraphkitError
from graphkit.formats.onnx.writer import PRODUCER
from graphkit.infer.analysis import Analysis
from graphkit.repairs import diagnose, fix
from graphkit.runtime.backends import runtime_named
from graphkit.runtime.backends.reference import RUNTIME as REFERENCE
from graphkit.runtime.base import Runtime
from graphkit.runtime.staging import DEFAULT_RUNTIME, DEFAULT_TIMEOUT
from graphkit.runtime.tolerance import Tolerance
from graphkit.verification.expected import against_expected
from graphkit.verification.model_pair import ModelPair
from graphkit.verification.original import against_original
from graphkit.verification.result import NotCompared, Verification, does_not_run, sentence
from graphkit.verification.workload import refuse_huge_results

_FINISH_CONVERSION = "finish_half_conversion"
_FIRST_WAS_LOWERED = "The first model ran as graphkit converts it, not in its own framework."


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
    runtime: str | tuple[str, str] = DEFAULT_RUNTIME.name,
) -> Verification:
    """Inputs that are not given are seeded, with `sizes` for named dims. `expected` outputs take `before`'s place."""
    tolerance, runtimes = read_options(seed, sizes, rtol, atol, timeout, runtime)
    try:
        runnable = lowered(after)
        for analysis in (before, runnable):
            refuse_huge_results(analysis)
        if expected is not None:
            found = against_expected(before, runnable, inputs, expected, runtimes[1], tolerance, float(timeout))
            return replace(found, after=after)
        if _would_check_itself(before, after):
            dialect = (after if before.document.is_onnx else before).document.dialect
            raise NotCompared(
                f"a {dialect.title} graph runs only as its own lowering, which cannot check itself; "
                "give inputs= and expected= from the original framework"
            )
        if (original := lowered(before, "first")) is not before:
            refuse_huge_results(original)

        def against(second: Analysis) -> Verification:
            with ExitStack() as stack:
                pair = ModelPair(original, second, runtimes, tolerance, float(timeout), stack)
                return against_original(pair, inputs, int(seed), sizes or {})

        found = replace(_as_declared(against(runnable), against), after=after)
        return found if original is before else replace(found, caveats=(*found.caveats, _FIRST_WAS_LOWERED))
    except NotCompared as stop:
        warning = does_not_run(runtimes[1]) if stop.refused else ""
        return Verification(before, after, "not compared", sentence(str(stop)), warning=warning)


def _would_check_itself(before: Analysis, after: Analysis) -> bool:
    """A foreign graph runs as its lowering, which says something only of ONNX that another exporter has made."""
    if before.document.is_onnx:
        return not after.document.is_onnx and Matching(before, after).is_lowering
    is_exported = after.document.is_onnx and getattr(after.document.proto, "producer_name", "") not in ("", PRODUCER)
    return not is_exported


def _as_declared(found: Verification, against: Callable[[Analysis], Verification]) -> Verification:
    """A converter may redeclare a Cast's result as float16 and leave the Cast as it was.

    The reference then goes on in float32, and misses the overflow that the model has as soon as it is made to run.
    """
    if found.status != "same" or not found.warning or found.judge == REFERENCE.name:
        return found
    if not any(one.fix == _FINISH_CONVERSION for one in diagnose(found.after)):
        return found
    finished = against(fix(found.after).analysis)
    caveat = "The second model was run with the float16 that it declares, as fix() leaves it."
    caveats = (caveat, *finished.caveats)
    return found if finished.status == "same" else replace(finished, warning=found.warning, caveats=caveats)


def read_options(
    seed: int, sizes: Mapping[str, int] | None, rtol: float | None, atol: float | None, timeout: float, runtime: object
) -> tuple[Tolerance, list[Runtime]]:
    _check_options(seed, sizes, rtol=rtol or 0, atol=atol or 0, timeout=timeout)
    return Tolerance(rtol, atol), _runtimes(runtime)


def _runtimes(runtime: object) -> list[Runtime]:
    """The first model's and the second's."""
    names = runtime if isinstance(runtime, tuple | list) else [runtime] * 2
    if len(names) != 2:
        raise GraphkitError(f"runtime= takes a name, or a pair with one for each model, not {runtime!r}")
    return list(map(runtime_named, names))


def _check_options(seed: int, sizes: Mapping[str, int] | None, **numbers: float) -> None:
    for name, number in numbers.items():
        if not isinstance(number, Real) or not float(number) >= 0:
            raise GraphkitError(f"{name}= takes a number that is not negative, not {number!r}")
    if not isinstance(seed, Integral) or seed < 0:
        raise GraphkitError(f"seed= takes a whole number that is not negative, not {seed!r}")
    if not isinstance(sizes, Mapping | None):
        raise GraphkitError(f"sizes= takes a dict from a dim's name to a number, not {sizes!r}")


def lowered(analysis: Analysis, side: str = "second") -> Analysis:
    if analysis.document.is_onnx:
        return analysis
    try:
        return infer.analyze(convert(analysis).document)
    except GraphkitError as error:
        raise NotCompared(f"the {side} model cannot be lowered to ONNX: {error}") from error
