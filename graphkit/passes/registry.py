"""Where checks, finding codes and passes are declared."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TypeAlias

from graphkit.infer.analysis import Analysis
from graphkit.ir import Node, Patch
from graphkit.passes.finding import Finding

NodeCheck: TypeAlias = Callable[[Node, Analysis], Iterable[Finding]]
DocumentCheck: TypeAlias = Callable[[Analysis], Iterable[Finding]]
Rewrite: TypeAlias = Callable[..., Iterable[Patch]]


@dataclass(frozen=True, slots=True)
class Pass:
    """Without `rewrite`, a pass applies the patches of the findings that name it. `fix()` runs only safe ones.

    `fix()` takes the passes of the lowest `stage` that has work: 0 structure, 1 operators and versions,
    2 element types, 3 shapes and declarations, 4 tidying.
    """

    name: str
    summary: str
    safe: bool
    stage: int
    rewrite: Rewrite | None = None


CODES: dict[str, str] = {}
PASSES: dict[str, Pass] = {}
NODE_CHECKS: dict[str, list[NodeCheck]] = defaultdict(list)
DOCUMENT_CHECKS: list[DocumentCheck] = []


def code(name: str, meaning: str) -> str:
    """Declares a finding code; the manual lists it with its meaning."""
    CODES[name] = meaning
    return name


def repair(name: str, summary: str, *, stage: int, safe: bool = True) -> str:
    """Declares a pass that applies the patches which findings offer under its name."""
    PASSES[name] = Pass(name, summary, safe, stage)
    return name


def rewrite(*, stage: int = 4, safe: bool = False) -> Callable[[Rewrite], Rewrite]:
    """Makes `function(analysis, **options) -> patches` a pass, named after it and summed up by its docstring."""

    def register(function: Rewrite) -> Rewrite:
        summary = " ".join((function.__doc__ or "").strip().split("\n\n")[0].split())
        PASSES[function.__name__] = Pass(function.__name__, summary, safe, stage, function)
        return function

    return register


def node_check(*ops: str) -> Callable[[NodeCheck], NodeCheck]:
    """Runs on each default-domain node of these operators, in graphs of the ONNX dialect."""

    def register(check: NodeCheck) -> NodeCheck:
        for op in ops:
            NODE_CHECKS[op].append(check)
        return check

    return register


def document_check(check: DocumentCheck) -> DocumentCheck:
    """Runs once on each document of the ONNX dialect."""
    DOCUMENT_CHECKS.append(check)
    return check
