"""Declared shapes that the graph contradicts, and sizes written as negative numbers."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

from graphkit.infer import array_of
from graphkit.infer.analysis import Analysis, per_analysis
from graphkit.infer.what_if import allowing_empty_axes, declarable
from graphkit.ir import Dim, Expr, Fact, Graph, GraphEdit, Node, Patch, Scope, Shape, Value, ValueInfo
from graphkit.ir.dims import provably_differ, substitute
from graphkit.repairs.loading.view import believes
from graphkit.rewrite.finding import Finding, finding
from graphkit.rewrite.registry import code, define_pass, document_check

STALE_SHAPE = code("stale-shape", "A declared shape is not the one that the graph computes.")
NEGATIVE_DIM = code("negative-dim", "A declared size is negative, where an unknown size takes a name or nothing.")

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

    def finding(self, name: str, message: str, is_error: bool = False) -> Finding:
        producers = [self.value.producer] if self.value and self.value.producer else []
        return finding(name, message, *producers, values=[self.info.name], severity="error" if is_error else "warning")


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


def redeclare(shapes: Iterable[tuple[Declaration, Shape]]) -> Iterator[Patch]:
    by_graph: dict[Graph, dict[tuple[str, str], Shape]] = defaultdict(dict)
    for declaration, shape in shapes:
        by_graph[declaration.scope.graph][declaration.role, declaration.info.name] = shape

    def change(shapes: dict[tuple[str, str], Shape], role: str, info: ValueInfo) -> ValueInfo:
        shape = shapes.get((role, info.name))
        return info if shape is None else replace(info, type=replace(info.type, shape=shape))

    return (GraphEdit.redeclaring(graph, partial(change, shapes)).on(graph) for graph, shapes in by_graph.items())


def follows_inputs(analysis: Analysis, size: Dim) -> bool:
    """Whether the size is an expression in the sizes of the model's inputs alone."""
    origins = analysis.origins
    return isinstance(size, Expr) and all(name in origins and origins[name].node is None for name in size.names)


_allowing_empty_axes = per_analysis(allowing_empty_axes)


def _replacement(analysis: Analysis, declaration: Declaration, shape: Shape) -> Shape:
    """`shape`, without a new number that an empty input would make false."""
    loose = _allowing_empty_axes(analysis).fact(declaration.value)
    safe = declarable(Fact(shape=shape), loose).shape or ()
    if len(safe) != len(declaration.shape):
        return safe
    return tuple(old if old == new else size for old, new, size in zip(declaration.shape, shape, safe, strict=True))


def _writable(analysis: Analysis, scope: Scope) -> Callable[[Dim], Dim]:
    """Names that inference made up mean nothing in a file, and the model's own nothing in a function."""

    def size(dim: Dim) -> Dim:
        return dim if isinstance(dim, int) or (scope.function is None and follows_inputs(analysis, dim)) else None

    return size


def taken_branch(analysis: Analysis, node: Node) -> str | None:
    """The attribute that holds the branch which an If takes on every run."""
    condition = array_of(analysis.inputs(node)[0]) if (node.domain, node.op) == ("", "If") and node.inputs else None
    if condition is None or condition.size != 1:
        return None
    return "then_branch" if condition.item() else "else_branch"


def _never_runs(analysis: Analysis, scope: Scope) -> bool:
    if scope.owner is None or scope.parent is None:
        return False
    return taken_branch(analysis, scope.owner) not in (None, scope.attribute) or _never_runs(analysis, scope.parent)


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
                for size, next_size in zip(*shapes, strict=False):
                    if (
                        isinstance(size, Expr)
                        and not follows_inputs(analysis, size)
                        and provably_differ(size, next_size)
                    ):
                        names.add(str(size))
    return names


def _grows(analysis: Analysis, size: Dim) -> bool:
    return isinstance(size, Expr) and not _growing_sizes(analysis).isdisjoint(size.names)


@per_analysis
def _stale(analysis: Analysis) -> list[tuple[Declaration, Shape]]:
    """Each wrong declaration, with the shape to put in its place."""

    def is_wrong(claimed: Dim, actual: Dim) -> bool:
        if isinstance(claimed, int):
            varies = _grows(analysis, actual) or (follows_inputs(analysis, actual) and _once_large(actual) != claimed)
            return claimed >= 0 and (provably_differ(claimed, actual) or varies)
        return (
            follows_inputs(analysis, claimed) and follows_inputs(analysis, actual) and provably_differ(claimed, actual)
        )

    stale = []
    for declaration in declarations(analysis):
        fact, claimed = analysis.fact(declaration.value), declaration.shape
        if fact.shape is None or fact.shape == claimed or fact.container != declaration.info.type.container:
            continue
        if declaration.role == "inputs" and declaration.value and declaration.value.tensor:
            continue  # The check of weights finds a default that does not fit.
        writable = _writable(analysis, declaration.scope)
        if len(claimed) != len(fact.shape):
            shape = tuple(map(writable, fact.shape))
        else:
            shape = tuple(
                writable(new) if is_wrong(old, new) else old for old, new in zip(claimed, fact.shape, strict=True)
            )
        if shape != claimed and not _is_loop_control(declaration) and not _never_runs(analysis, declaration.scope):
            stale.append((declaration, shape))
    return stale


@document_check
def stale_shapes(analysis: Analysis) -> Iterator[Finding]:
    for declaration, shape in _stale(analysis):
        value, name = declaration.value, declaration.info.name
        assert value is not None
        source = f"{value.producer.label} gives" if value.producer else "it is"
        claimed, actual = declaration.info.type, analysis.fact(value)
        message = (
            f"{name!r} is declared {claimed}, but {source} {Fact(claimed.dtype, actual.shape, None, claimed.container)}"
        )
        # A runtime plans the nodes that follow by a declaration; of a final result's it only warns.
        misleads = bool(value.consumers) or declaration.scope.parent is not None or value.producer is None
        # It merges a subgraph's inputs and outer values strictly; of any other it drops a size that it knows better.
        scope = declaration.scope
        if misleads and value.scope is scope and (value.origin != "input" or scope is analysis.wiring.main):
            misleads = believes(analysis, value, declaration.shape, shape)
        # A size that grows in a Loop is right on the first trip, which may be the only one.
        misleads = misleads and not any(_grows(analysis, size) for size in actual.shape or ())
        remedy = f"declared {name!r} as {replace(claimed, shape=shape)}"
        yield declaration.finding(STALE_SHAPE, message, misleads).fixed_by("refresh_shapes", remedy=remedy)


def refresh_shapes(analysis: Analysis) -> Iterator[Patch]:
    return redeclare((one, _replacement(analysis, one, shape)) for one, shape in _stale(analysis))


define_pass("refresh_shapes", "Correct each declared shape that the graph contradicts.", run=refresh_shapes)


def _is_negative(size: Dim) -> bool:
    return isinstance(size, int) and size < 0


@per_analysis
def _negative(analysis: Analysis) -> list[tuple[Declaration, Shape]]:
    found = []
    for declaration in declarations(analysis):
        if any(map(_is_negative, claimed := declaration.shape)):
            actual, writable = analysis.fact(declaration.value).shape, _writable(analysis, declaration.scope)
            known = actual if actual is not None and len(actual) == len(claimed) else (None,) * len(claimed)
            pairs = zip(claimed, known, strict=True)
            found.append((declaration, tuple(writable(new) if _is_negative(old) else old for old, new in pairs)))
    return found


@document_check
def negative_dims(analysis: Analysis) -> Iterator[Finding]:
    for declaration, shape in _negative(analysis):
        name, claimed = declaration.info.name, declaration.info.type
        message = f"{name!r} is declared {claimed}; some tools read a negative size as unknown, and others refuse it"
        remedy = f"declared {name!r} as {replace(claimed, shape=shape)}"
        yield declaration.finding(NEGATIVE_DIM, message).fixed_by("name_negative_dims", remedy=remedy)


def name_negative_dims(analysis: Analysis) -> Iterator[Patch]:
    return redeclare((one, _replacement(analysis, one, shape)) for one, shape in _negative(analysis))


define_pass(
    "name_negative_dims", "Give a name to each size that is declared as a negative number.", run=name_negative_dims
)
