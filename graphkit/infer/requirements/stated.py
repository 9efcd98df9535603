"""The conditions that a torch.export program states itself: its sizes' ranges, guards and assertions."""

from collections.abc import Iterator
from typing import NamedTuple

from graphkit.formats.export.arguments import arguments_of
from graphkit.formats.export.guards import guards_at
from graphkit.infer.analysis import Analysis
from graphkit.infer.call import scalar_of
from graphkit.infer.demands import Relation
from graphkit.infer.requirements.clauses import TRUE, clause_of
from graphkit.infer.requirements.comparisons import Comparison, names_in
from graphkit.infer.requirements.conditions import Requirement
from graphkit.infer.requirements.needs import input_names
from graphkit.ir import Dim, Expr, Fact, Node
from graphkit.ir.dims import dim_param, sub

_SIGNS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
_LEAST_TRACED = 2  # Export writes it for every open size, and the program runs at 1 all the same.


class _Stated(NamedTuple):
    condition: tuple[Dim, str, Dim]
    message: str
    nodes: tuple[Node, ...] = ()


def stated_conditions(analysis: Analysis) -> list[Requirement]:
    return [_requirement(one) for one in _stated(analysis)]


def intended_sizes(analysis: Analysis) -> tuple[tuple[Dim, str, Dim], ...]:
    """The same conditions, for the program's lowering to keep."""
    return tuple(one.condition for one in _stated(analysis))


def kept_conditions(lowering: Analysis) -> list[Requirement]:
    return [_requirement(_Stated(condition, "")) for condition in lowering.document.intended_sizes]


def _stated(analysis: Analysis) -> list[_Stated]:
    found = () if analysis.document.is_onnx else (*_ranges(analysis), *_guards(analysis), *_assertions(analysis))
    return list({one.condition: one for one in found}.values())


def _requirement(stated: _Stated) -> Requirement:
    left, sign, right = stated.condition
    gap = sub(right, left) if sign.startswith("<") else sub(left, right)
    relation: Relation = "==" if sign == "==" else "!=" if sign == "!=" else ">="
    clause = TRUE if gap is None else clause_of([Comparison(gap, relation, int(sign in ("<", ">")))])
    names = names_in(left, right)
    return Requirement(f"{left} {sign} {right}", "", stated.nodes, stated.message, names, clause=clause)


def _ranges(analysis: Analysis) -> Iterator[_Stated]:
    document = analysis.document
    stated = {info.name: info.type for info in document.graph.value_info} if document.size_ranges else {}
    for value in analysis.wiring.main.inputs:
        claims = stated.get(value.name, Fact()).shape or ()
        for claim, size in zip(claims, analysis.fact(value).shape or (), strict=False):
            if isinstance(claim, Expr) and isinstance(size, Expr):
                low, high = document.size_ranges.get(dim_param(claim), (None, None))
                if low is not None and low > _LEAST_TRACED:
                    yield _Stated((size, ">=", low), f"The program was exported for {size} from {low} up.")
                if high is not None:
                    yield _Stated((size, "<=", high), f"The program was exported for {size} up to {high}.")


def _guards(analysis: Analysis) -> Iterator[_Stated]:
    inputs = {value.name: analysis.fact(value) for value in analysis.wiring.main.inputs}
    for guard in guards_at(analysis.document.size_guards, inputs):
        if guard.holds is None:
            message = f"The program was exported for {guard.stated}; its ONNX model does not check that."
            yield _Stated(guard.condition, message)


def _assertions(analysis: Analysis) -> Iterator[_Stated]:
    names = set(input_names(analysis))
    for node in analysis.document.graph.nodes:
        test = analysis.wiring.operand(node, 0) if node.op == "_assert_scalar" else None
        if test is None or (comparison := test.producer) is None or comparison.op not in _SIGNS:
            continue
        arguments = arguments_of(comparison, list(map(scalar_of, analysis.inputs(comparison))))
        sides = [arguments.get("arg0"), arguments.get("arg1")]
        used = {name for side in sides if isinstance(side, Expr) for name in side.names}
        if used and used <= names and all(isinstance(side, int | Expr) for side in sides):
            left, sign, right = sides[0], _SIGNS[comparison.op], sides[1]
            message = f"The program asserts that {left} {sign} {right}; its ONNX model does not."
            yield _Stated((left, sign, right), message, (node,))
