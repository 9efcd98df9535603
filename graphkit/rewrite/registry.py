"""Where checks, finding codes and passes are declared."""

import inspect
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import wraps
from typing import Any, TypeAlias, TypeVar

from graphkit.infer.analysis import Analysis
from graphkit.ir import Node, Patch
from graphkit.rewrite.finding import Finding

NodeCheck: TypeAlias = Callable[[Node, Analysis], Iterable[Finding]]
DocumentCheck: TypeAlias = Callable[[Analysis], Iterable[Finding]]
Rewrite: TypeAlias = Callable[..., Iterable[Patch]]
T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class Pass:
    """Without `rewrite`, a pass applies the patches of the findings that name it. `fix()` runs only safe ones.

    `fix()` takes the pass of the lowest `stage` that has work: 0 structure, 1 operators and versions,
    2 element types, 3 shapes and declarations, 4 tidying. Within a stage, `order` and then the name decide.
    """

    name: str
    summary: str
    safe: bool
    stage: int
    rewrite: Rewrite | None = None
    order: int = 0
    repeats: bool = True
    built_in: bool = True

    @property
    def options(self) -> dict[str, Any]:
        """Each option's default; `inspect.Parameter.empty` where it has none."""
        if self.rewrite is None:
            return {}
        parameters = list(inspect.signature(self.rewrite).parameters.values())[1:]
        return {parameter.name: parameter.default for parameter in parameters}


CODES: dict[str, str] = {}
GENERIC_CODES: set[str] = set()
PASSES: dict[str, Pass] = {}
NODE_CHECKS: dict[str, list[NodeCheck]] = defaultdict(list)
DOCUMENT_CHECKS: list[DocumentCheck] = []
DIALECT_FREE_CHECKS: list[DocumentCheck] = []


def code(name: str, meaning: str, *, generic: bool = False) -> str:
    """Declares a finding code; the manual lists it with its meaning. A generic one yields to `Finding.superseding`."""
    CODES[name] = meaning
    if generic:
        GENERIC_CODES.add(name)
    return name


def repair(name: str, summary: str, *, stage: int, safe: bool = True, order: int = 0) -> str:
    """Declares a pass that applies the patches which findings offer under its name."""
    PASSES[name] = Pass(name, summary, safe, stage, order=order)
    return name


def rewrite(
    *, stage: int = 4, safe: bool = False, order: int = 0, repeats: bool = True
) -> Callable[[Rewrite], Rewrite]:
    """Makes `function(analysis, **options) -> patches` a pass, named after it and summed up by its docstring."""

    def register(function: Rewrite) -> Rewrite:
        PASSES[function.__name__] = Pass(function.__name__, summary_of(function), safe, stage, function, order, repeats)
        return function

    return register


def summary_of(function: Callable[..., Any]) -> str:
    return " ".join((function.__doc__ or "").strip().split("\n\n")[0].split())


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


def dialect_free_check(check: DocumentCheck) -> DocumentCheck:
    """Runs once on each document, JIT prints and NetDefs too."""
    DIALECT_FREE_CHECKS.append(check)
    return check


def per_analysis(compute: Callable[[Analysis], T]) -> Callable[[Analysis], T]:
    """Computes once for each analysis. The result refers to the analysis, so a weak table would keep both for ever."""
    key = f"{compute.__module__}.{compute.__qualname__}"

    @wraps(compute)
    def remembered(analysis: Analysis) -> T:
        kept = vars(analysis)
        if key not in kept:
            kept[key] = compute(analysis)
        result: T = kept[key]
        return result

    return remembered
