"""Keeps a file's declarations in step with new input types."""

from dataclasses import replace

from graphkit.infer.analysis import Analysis
from graphkit.infer.driver import analyze
from graphkit.ir import Dim, Document, Fact, Graph, Patch, ValueInfo, apply_patches


def redeclare(old: Document, new: Document) -> Document:
    """Rewrites what the new inputs changed. A declaration that was wrong for another reason stays, to be found."""
    if not any(graph.value_info or any(port.type != Fact() for port in graph.outputs) for graph in new.graphs()):
        return new
    before = analyze(old)
    after = analyze(new, before)
    patches = []
    for old_scope, scope in zip(before.wiring.scopes, after.wiring.scopes, strict=True):
        moved = {
            value.name: (before.fact(earlier), after.fact(value))
            for earlier, value in zip(old_scope.values, scope.values, strict=True)
            if _type(before, earlier) != _type(after, value)
        }
        moved |= {
            value.name: (before.fact(earlier), after.fact(value))
            for earlier, value in zip(old_scope.results, scope.results, strict=True)
            if _type(before, earlier) != _type(after, value)
        }
        if moved.keys() & scope.declared.keys():
            patches.append(Patch.edit_graph(scope.graph, _Redeclaration(moved, scope.parent is not None)))
    return apply_patches(new, patches)


def _type(analysis: Analysis, value: object) -> tuple[object, ...]:
    fact = analysis.facts.get(value, Fact())  # type: ignore[call-overload]
    return fact.dtype, fact.shape


class _Redeclaration:
    def __init__(self, moved: dict[str, tuple[Fact, Fact]], inputs_too: bool) -> None:
        self._moved, self._inputs_too = moved, inputs_too

    def __call__(self, graph: Graph) -> Graph:
        inputs = tuple(map(self._info, graph.inputs)) if self._inputs_too else graph.inputs
        outputs, value_info = tuple(map(self._info, graph.outputs)), tuple(map(self._info, graph.value_info))
        return replace(graph, inputs=inputs, outputs=outputs, value_info=value_info)

    def _info(self, info: ValueInfo) -> ValueInfo:
        if info.name not in self._moved:
            return info
        (before, after), declared = self._moved[info.name], info.type
        dtype = after.dtype if declared.dtype and after.dtype and before.dtype != after.dtype else declared.dtype
        shape = declared.shape
        if shape is not None and before.shape != after.shape:
            if after.shape is None:
                shape = (None,) * len(shape)
            elif before.shape is None or not len(before.shape) == len(after.shape) == len(shape):
                shape = after.shape
            else:
                shape = tuple(map(_size, shape, before.shape, after.shape))
        return replace(info, type=replace(declared, dtype=dtype, shape=shape))


def _size(declared: Dim, before: Dim, after: Dim) -> Dim:
    return declared if before == after else after
