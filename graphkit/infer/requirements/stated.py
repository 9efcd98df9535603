"""The conditions that a torch.export program states itself: its sizes' ranges, and its assertions about them."""

from collections.abc import Iterator
from typing import NamedTuple

from graphkit.formats.export.arguments import arguments_of
from graphkit.infer.analysis import Analysis
from graphkit.infer.call import scalar_of
from graphkit.infer.requirements.needs import input_names
from graphkit.ir import Expr, Fact
from graphkit.ir.dims import dim_param

_SIGNS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
_LEAST_TRACED = 2  # Export writes it for every open size, and the program runs at 1 all the same.


class Stated(NamedTuple):
    """A row of `Model.requirements()`."""

    condition: str
    when: str
    node: str
    message: str


def stated_conditions(analysis: Analysis) -> list[Stated]:
    return list({row.condition: row for row in (*_ranges(analysis), *_assertions(analysis))}.values())


def _ranges(analysis: Analysis) -> Iterator[Stated]:
    document = analysis.document
    stated = {info.name: info.type for info in document.graph.value_info} if document.size_ranges else {}
    for value in analysis.wiring.main.inputs:
        claims = stated.get(value.name, Fact()).shape or ()
        for claim, size in zip(claims, analysis.fact(value).shape or (), strict=False):
            if isinstance(claim, Expr) and isinstance(size, Expr):
                low, high = document.size_ranges.get(dim_param(claim), (None, None))
                if low is not None and low > _LEAST_TRACED:
                    yield Stated(f"{size} >= {low}", "", "", f"The program was exported for {size} from {low} up.")
                if high is not None:
                    yield Stated(f"{size} <= {high}", "", "", f"The program was exported for {size} up to {high}.")


def _assertions(analysis: Analysis) -> Iterator[Stated]:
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
            yield Stated(condition, "", node.handle, f"The program asserts that {condition}; its ONNX model does not.")
