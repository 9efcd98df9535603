"""Trying the model in onnxruntime: the findings that this adds, and in a sentence how it went."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from graphkit.messages import counted
from graphkit.model import Model, analysis_of, findings_of
from graphkit.rewrite import Finding
from graphkit.verification.across.findings import NOT_TRIED, REFUSED
from graphkit.verification.inputs import InputPairs
from graphkit.verification.result import sentence
from graphkit.verification.runtime_check import OPTIMISER, try_in_runtime
from graphkit.workbench.feeding import Feeding


@dataclass(frozen=True, slots=True)
class Trial:
    added: Sequence[Finding]
    message: str
    tone: Literal["good", "error", "muted"]


def try_model(model: Model, feeding: Feeding) -> Trial:
    known = set(findings_of(model))
    added = [found for found in model.diagnose(runtime=True, **feeding.options) if found not in known]
    obstacle, note = _obstacle(added), ""
    if obstacle is None and any(found.severity == "error" for found in known):
        # A refusal that an error explains is no finding of its own, so only a trial that knows of none shows it.
        analysis = analysis_of(model)
        sets = InputPairs(analysis, analysis).read_sets(feeding.inputs)
        obstacle = _obstacle(try_in_runtime(analysis, (), inputs=sets, sizes=feeding.sizes))
        note = " The errors found already explain that." if obstacle and obstacle.code == REFUSED else ""
    if obstacle is not None:
        message = obstacle.message if obstacle.message.startswith("onnxruntime") else sentence(obstacle.message)
        return Trial(added, f"{message.rstrip('. ')}.{note}", "muted" if obstacle.code == NOT_TRIED else "error")
    more = f" It added {counted(len(added), 'finding')}." if added else ""
    return Trial(added, f"onnxruntime loads the model and runs it on {feeding.source}.{more}", "good")


def _obstacle(findings: Sequence[Finding]) -> Finding | None:
    return next((found for found in findings if found.code in (REFUSED, OPTIMISER, NOT_TRIED)), None)
