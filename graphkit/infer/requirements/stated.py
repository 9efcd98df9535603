"""The conditions that a torch.export program states itself: its sizes' ranges, guards and assertions."""

from collections.abc import Iterator

from graphkit.formats.export.arguments import arguments_of
from graphkit.formats.export.guards import guards_at
from graphkit.infer.analysis import Analysis
from graphkit.infer.call import scalar_of
from graphkit.infer.requirements.conditions import Requirement
from graphkit.infer.requirements.needs import input_names
from graphkit.ir import Expr, Fact
from graphkit.ir.dims import dim_param

_SIGNS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
_LEAST_TRACED = 2  # Export writes it for every open size, and the program runs at 1 all the same.


def stated_conditions(analysis: Analysis) -> list[Requirement]:
    if analysis.document.is_onnx:
        return []
    return list(
        {row.condition: row for row in (*_ranges(analysis), *_guards(analysis), *_assertions(analysis))}.values()
    )


def _ranges(analysis: Analysis) -> Iterator[Requirement]:
    document = analysis.document
    stated = {info.name: info.type for info in document.graph.value_info} if document.size_ranges else {}
    for value in analysis.wiring.main.inputs:
        claims = stated.get(value.name, Fact()).shape or ()
        for claim, size in zip(claims, analysis.fact(value).shape or (), strict=False):
            if isinstance(claim, Expr) and isinstance(size, Expr):
                low, high = document.size_ranges.get(dim_param(claim), (None, None))
                if low is not None and low > _LEAST_TRACED:
                    yield _on_range(size, f">= {low}", f"from {low} up")
                if high is not None:
                    yield _on_range(size, f"<= {high}", f"up to {high}")


def _on_range(size: Expr, bound: str, words: str) -> Requirement:
    """No node sets it."""
    return Requirement(f"{size} {bound}", "", (), f"The program was exported for {size} {words}.", size.names)


def _guards(analysis: Analysis) -> Iterator[Requirement]:
    inputs = {value.name: analysis.fact(value) for value in analysis.wiring.main.inputs}
    for guard in guards_at(analysis.document.size_guards, inputs):
        if guard.holds is None:
            message = f"The program was exported for {guard.stated}; its ONNX model does not check that."
            yield Requirement(guard.condition, "", (), message, guard.names)


def _assertions(analysis: Analysis) -> Iterator[Requirement]:
    names = set(input_names(analysis))
    for node in analysis.document.graph.nodes:
        test = analysis.wiring.operand(node, 0) if node.op == "_assert_scalar" else None
        if test is None or (comparison := test.producer) is None or comparison.op not in _SIGNS:
            continue
        arguments = arguments_of(comparison, list(map(scalar_of, analysis.inputs(comparison))))
        sides = [arguments.get("arg0"), arguments.get("arg1")]
        used = {name for side in sides if isinstance(side, Expr) for name in side.names}
        if used and used <= names and all(isinstance(side, int | Expr) for side in sides):
            condition = f"{sides[0]} {_SIGNS[comparison.op]} {sides[1]}"
            message = f"The program asserts that {condition}; its ONNX model does not."
            yield Requirement(condition, "", (node,), message, frozenset(used))
