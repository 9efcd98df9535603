"""Declared shapes that the graph contradicts, and sizes written as negative numbers."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

from graphkit.infer.analysis import Analysis, per_analysis
from graphkit.infer.what_if import allowing_empty_axes, declarable
from graphkit.ir import Dim, Expr, Fact, GraphEdit, Patch, Scope, Shape, Value, ValueInfo
from graphkit.ir.dims import provably_differ, substitute
from graphkit.repairs.loading.view import load_view
from graphkit.repairs.queries import follows_inputs, never_runs
from graphkit.rewrite.finding import Finding, finding
from graphkit.rewrite.registry import code, define_pass, document_check

STALE_SHAPE = code("stale-shape", "A declared shape is not the one that the graph computes.")
NEGATIVE_DIM = code("negative-dim", "A declared size is negative, where an unknown size takes a name or nothing.")

REFRESH = define_pass("refresh_shapes", "Corrects each declared shape that the graph contradicts.")
NAME_NEGATIVE = define_pass("name_negative_dims", "Gives a name to each size that is declared as a negative number.")

_LARGE_SIZE = 2**30


@dataclass(frozen=True, slots=True)
class Declaration:
    scope: Scope
    role: Literal["inputs", "outputs", "value_info"]
    position: int
    info: ValueInfo
    value: Value | None

    @property
    def shape(self) -> Shape:
        return self.info.type.shape or ()

    def finding(self, name: str, objection: str, is_error: bool = False) -> Finding:
        message = f"{self.info.name!r} is declared {self.info.type}{objection}"
        producers = [self.value.producer] if self.value and self.value.producer else []
        return finding(name, message, *producers, values=[self.info.name], severity="error" if is_error else "warning")

    def with_shape(self, shape: Shape) -> Patch:
        edit, key = GraphEdit(), self.info.name if self.role == "value_info" else self.position
        getattr(edit, self.role)[key] = replace(self.info, type=replace(self.info.type, shape=shape))
        return edit.on(self.scope.graph)

    def remedy(self, shape: Shape) -> str:
        return f"declared {self.info.name!r} as {replace(self.info.type, shape=shape)}"


@per_analysis
def declarations(analysis: Analysis) -> list[Declaration]:
    """Every declaration that states a rank. One of a name that is written twice has no `value`."""
    found = []
    for scope in analysis.wiring.scopes:
        graph, named = scope.graph, []
        if graph.value_info:
            counts = Counter(value.name for value in scope.values)
            values = {value.name: value for value in (*scope.captures, *scope.values) if counts[value.name] <= 1}
            named = [values.get(info.name) for info in graph.value_info]
        for role, infos, meant in (
            ("inputs", graph.inputs, scope.inputs),
            ("outputs", graph.outputs, scope.results),
            ("value_info", graph.value_info, named),
        ):
            found += [
                Declaration(scope, role, position, info, value)  # type: ignore[arg-type]
                for position, (info, value) in enumerate(zip(infos, meant, strict=True))
                # Old exporters gave an untyped port an empty shape, which claims nothing.
                if info.type.shape or (info.type.shape is not None and info.type.dtype)
            ]
    return found


_allowing_empty_axes = per_analysis(allowing_empty_axes)


def _redeclared(analysis: Analysis, declaration: Declaration, shape: Shape) -> Patch:
    """Declares `shape`, without a new number that an empty input would make false."""
    loose = _allowing_empty_axes(analysis).fact(declaration.value)
    safe = declarable(Fact(shape=shape), loose).shape or ()
    if len(safe) == len(declaration.shape):
        safe = tuple(old if old == new else size for old, new, size in zip(declaration.shape, shape, safe, strict=True))
    return declaration.with_shape(safe)


def _writable(analysis: Analysis, scope: Scope, size: Dim) -> Dim:
    """Names that inference made up mean nothing in a file, and the model's own nothing in a function."""
    return size if isinstance(size, int) or (scope.function is None and follows_inputs(analysis, size)) else None


def _is_loop_control(declaration: Declaration) -> bool:
    """Runtimes hand a body its counter and condition as scalars or as vectors of one, whichever it declares."""
    scope, value = declaration.scope, declaration.value
    in_loop = scope.owner is not None and scope.owner.op == "Loop"
    return in_loop and value in (*scope.inputs[:2], *scope.results[:1]) and declaration.shape in ((), (1,))


def _once_large(size: Dim) -> Dim:
    """The first two of N rows are min(N, 2), and exporters rightly declare them as 2."""
    return substitute(size, dict.fromkeys(size.names, _LARGE_SIZE)) if isinstance(size, Expr) else size


@per_analysis
def _growing_sizes(analysis: Analysis) -> set[str]:
    """The names of carried sizes that a Loop's body provably changes on each trip."""
    names: set[str] = set()
    for scope in analysis.wiring.scopes:
        if scope.owner is not None and scope.owner.op == "Loop":
            for entering, leaving in zip(scope.inputs[2:], scope.results[1:], strict=False):
                shapes = analysis.fact(entering).shape or (), analysis.fact(leaving).shape or ()
                changed = (size for size, after in zip(*shapes, strict=False) if provably_differ(size, after))
                names.update(str(one) for one in changed if isinstance(one, Expr) and not follows_inputs(analysis, one))
    return names


def _grows(analysis: Analysis, size: Dim) -> bool:
    return isinstance(size, Expr) and not _growing_sizes(analysis).isdisjoint(size.names)


def _is_wrong(analysis: Analysis, claimed: Dim, actual: Dim) -> bool:
    if isinstance(claimed, int):
        varies = _grows(analysis, actual) or (follows_inputs(analysis, actual) and _once_large(actual) != claimed)
        return claimed >= 0 and (provably_differ(claimed, actual) or varies)
    return follows_inputs(analysis, claimed) and follows_inputs(analysis, actual) and provably_differ(claimed, actual)


def _corrected(analysis: Analysis, declaration: Declaration) -> Shape:
    """The declared shape, with what the graph contradicts put right."""
    fact, claimed = analysis.fact(declaration.value), declaration.shape
    if fact.shape is None or fact.shape == claimed or fact.container != declaration.info.type.container:
        return claimed
    if declaration.role == "inputs" and declaration.value and declaration.value.tensor:
        return claimed  # The check of weights finds a default that does not fit.
    writable = partial(_writable, analysis, declaration.scope)
    if len(claimed) != len(fact.shape):
        return tuple(map(writable, fact.shape))
    pairs = zip(claimed, fact.shape, strict=True)
    return tuple(writable(new) if _is_wrong(analysis, old, new) else old for old, new in pairs)


def _misleads_runtime(analysis: Analysis, declaration: Declaration, value: Value, correct: Shape) -> bool:
    scope = declaration.scope
    # A runtime plans the nodes that follow by a declaration; of a final result's it only warns.
    if not value.consumers and scope.parent is None and value.producer is not None:
        return False
    # It merges a subgraph's inputs and outer values strictly; of any other it drops a size that it knows better.
    if value.scope is scope and (value.origin != "input" or scope is analysis.wiring.main):
        believed, claimed = load_view(analysis).fact(value).shape, declaration.shape
        if believed is None or len(believed) != len(claimed):
            return False
        axes = zip(believed, claimed, correct, strict=False)
        if len(claimed) == len(correct) and not any(size == claim != right for size, claim, right in axes):
            return False
    # A size that grows in a Loop is right on the first trip, which may be the only one.
    return not any(_grows(analysis, size) for size in analysis.fact(value).shape or ())


@document_check
def stale_shapes(analysis: Analysis) -> Iterator[Finding]:
    for one in declarations(analysis):
        value, shape = one.value, _corrected(analysis, one)
        if value is None or shape == one.shape or _is_loop_control(one) or never_runs(analysis, one.scope):
            continue
        source = f"{value.producer.label} gives" if value.producer else "it is"
        actual = Fact(one.info.type.dtype, analysis.fact(value).shape, None, one.info.type.container)
        found = one.finding(STALE_SHAPE, f", but {source} {actual}", _misleads_runtime(analysis, one, value, shape))
        yield found.fixed_by(REFRESH, partial(_redeclared, analysis, one, shape), one.remedy(shape))


def _is_negative(size: Dim) -> bool:
    return isinstance(size, int) and size < 0


@document_check
def negative_dims(analysis: Analysis) -> Iterator[Finding]:
    for one in declarations(analysis):
        if not any(map(_is_negative, one.shape)):
            continue
        actual = analysis.fact(one.value).shape
        known = actual if actual is not None and len(actual) == len(one.shape) else (None,) * len(one.shape)
        pairs = zip(one.shape, known, strict=True)
        shape = tuple(_writable(analysis, one.scope, new) if _is_negative(old) else old for old, new in pairs)
        found = one.finding(NEGATIVE_DIM, "; some tools read a negative size as unknown, and others refuse it")
        yield found.fixed_by(NAME_NEGATIVE, partial(_redeclared, analysis, one, shape), one.remedy(shape))
