"""Where checks, finding codes and passes are declared."""

import inspect
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, TypeAlias

from graphkit.infer.analysis import Analysis
from graphkit.ir import Document, Node, Patch
from graphkit.rewrite.finding import Finding

NodeCheck: TypeAlias = Callable[[Node, Analysis], Iterable[Finding]]
DocumentCheck: TypeAlias = Callable[[Analysis], Iterable[Finding]]
FinalCheck: TypeAlias = Callable[[Analysis, set[int]], Iterable[Finding]]
Run: TypeAlias = Callable[..., Iterable[Patch | Document | str]]


@dataclass(frozen=True, slots=True)
class Pass:
    name: str
    summary: str
    safe: bool
    run: Run | None
    repeats: bool
    built_in: bool
    infers: bool = False

    @property
    def options(self) -> dict[str, Any]:
        """Each option's default; `inspect.Parameter.empty` where it has none."""
        if self.run is None:
            return {}
        parameters = list(inspect.signature(self.run).parameters.values())[1:]
        return {parameter.name: parameter.default for parameter in parameters}


CODES: dict[str, str] = {}
GENERIC_CODES: set[str] = set()
PASSES: dict[str, Pass] = {}
NODE_CHECKS: dict[str, list[NodeCheck]] = defaultdict(list)
DOCUMENT_CHECKS: list[DocumentCheck] = []
DIALECT_FREE_CHECKS: list[DocumentCheck] = []
FINAL_CHECKS: list[FinalCheck] = []
USER_CHECKS: dict[str, DocumentCheck] = {}


def code(name: str, meaning: str, *, generic: bool = False) -> str:
    """Declares a finding code; the manual lists it with its meaning. A generic one yields to `Finding.superseding`."""
    CODES[name] = meaning
    if generic:
        GENERIC_CODES.add(name)
    return name


def define_pass(
    name: str,
    summary: str,
    *,
    safe: bool = True,
    run: Run | None = None,
    repeats: bool = True,
    built_in: bool = True,
    infers: bool = False,
) -> str:
    """Declares a pass. It applies the patches of `run(analysis, **options)`, or else of the findings that name it.

    Texts that `run` gives among its patches become the list of changes, or say why nothing changed. One that has
    already built its result, to try it out, may give that document instead of patches. One that `infers` by itself
    is handed the document in place of its analysis, runs once, and gives a document.

    A `safe` one never changes a result that the operators define, and has a place in `repairs.pipeline.FIX_ORDER`.
    """
    PASSES[name] = Pass(name, summary, safe, run, repeats, built_in, infers)
    return name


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
    """Runs once on each document, whatever its dialect."""
    DIALECT_FREE_CHECKS.append(check)
    return check


def final_check(check: FinalCheck) -> FinalCheck:
    """Runs last on each document of the ONNX dialect, and is told the uids of the nodes that have an error."""
    FINAL_CHECKS.append(check)
    return check
