"""A runtime's refusals as findings, and the findings that hold only for onnxruntime's CPU provider."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import replace

from graphkit.errors import GraphkitError
from graphkit.infer.analysis import Analysis
from graphkit.ir import Severity
from graphkit.messages import counted, listed
from graphkit.rewrite.finding import Finding, finding
from graphkit.rewrite.registry import code
from graphkit.runtime.base import Feeds, Runtime
from graphkit.runtime.kernels import CPU
from graphkit.verification.across.parts import Parts
from graphkit.verification.across.refusals import Refusal, RefusalSearch

REFUSED = code(
    "runtime-refusal", "The runtime refuses to load or run a node or the model, and no other finding says why."
)
NOT_TRIED = code("runtime-not-tried", "The trial in the runtime could not be finished, or left nodes out.")

# The time limit is for one run of a model, and a search makes many.
RUNS_IN_A_SEARCH = 5
# These come from onnxruntime's own registry, or from what its CPU kernels are known to do.
OF_ONNXRUNTIME = frozenset(
    {
        *("no-kernel", "unknown-operator", "foreign-operator", "attribute-value", "operand-value", "operand-shape"),
        *("choice-spelling", "rnn-layout", "dilated-pool-padding", "outer-quantized-weights"),
        *("opset-too-new", "opset-too-old", "not-convertible", "ir-version"),
    }
)


def as_seen_from(runtime: Runtime, findings: Iterable[Finding]) -> list[Finding]:
    """On another runtime, onnxruntime's own limits are only notes. The trial shows whether the runtime shares them."""

    def marked(found: Finding) -> Finding:
        message = f"judged by onnxruntime's CPU provider, not by {runtime.name}: {found.message}"
        return replace(found, severity="note", message=message)

    return [marked(one) if runtime.provider != CPU and one.code in OF_ONNXRUNTIME else one for one in findings]


def all_refusals(
    analysis: Analysis, runtime: Runtime, feeds: Feeds, inputs: str, timeout: float, *, are_seeded: bool
) -> Iterator[tuple[Refusal | None, Finding]]:
    """For a model that the runtime fails on. `inputs` are words for the `feeds`. A note has no refusal."""
    with ExitStack() as stack:
        try:
            search = RefusalSearch(Parts(analysis, feeds, timeout, stack), runtime, RUNS_IN_A_SEARCH * timeout)
        except GraphkitError as error:
            yield None, _note(f"{runtime.name} may refuse more, as the model cannot be tried in parts: {error}")
            return
        refusals = search.refusals()
    for refusal in refusals:
        severity: Severity = "warning" if refusal.is_on_a_guess or (refusal.is_shared and are_seeded) else "error"
        nodes = (refusal.path[-1], *refusal.together)
        yield refusal, finding(REFUSED, described(runtime, refusal, inputs), *nodes, severity=severity)
    if search.obstacle:
        yield None, _note(f"{runtime.name} may refuse more, as the search was not finished: {search.obstacle}")
    if untried := dict.fromkeys(search.untried):
        some = (
            f"{counted(len(untried), 'node')}, for want of operands: {listed((one.label for one in untried), limit=3)}"
        )
        yield None, _note(f"{runtime.name} was not tried on {some}")


def _note(message: str) -> Finding:
    return finding(NOT_TRIED, message, severity="note")


def described(runtime: Runtime, refusal: Refusal, inputs: str) -> str:
    label, stage = refusal.path[-1].label, refusal.failure.stage
    action = {"load": f"refuses {label}", "crash": f"crashes at {label}"}.get(stage, f"fails on {inputs} at {label}")
    if refusal.together:
        action += f", together with {listed((node.label for node in refusal.together), limit=3)}"
    if refusal.is_on_a_guess:
        action += " (its operands' types are a guess, as they follow from an operator that is not known)"
    elif refusal.is_shared and runtime.provider != CPU:
        action += " (onnxruntime fails there too, so the inputs may be at fault)"
    return f"{runtime.name} {action}: {refusal.failure.message}"
