"""What a model of any format requires of its inputs' sizes, at the user's own nodes."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

from graphkit import frames
from graphkit.convert.counterparts import counterparts
from graphkit.errors import GraphkitError
from graphkit.infer.analysis import Analysis, per_analysis
from graphkit.infer.requirements import Requirement, Requirements, requirements
from graphkit.infer.requirements.stated import stated_conditions
from graphkit.ir import Node

if TYPE_CHECKING:
    import pandas as pd


class SizeConditions(NamedTuple):
    """A `caveat` says why other sizes may fail too, first at the node `gap`."""

    conditions: list[Requirement]
    caveat: str
    gap: Node | None

    def table(self) -> "pd.DataFrame":
        rows = [(one.condition, one.when, one.node.handle if one.nodes else "", one.message) for one in self.conditions]
        if self.caveat:
            rows.append(("True", "", self.gap.handle if self.gap else "", self.caveat))
        table = frames.from_rows(rows, ["condition", "when", "node", "message"])
        table.attrs["complete"] = not self.caveat
        return table


@per_analysis
def size_conditions(analysis: Analysis) -> SizeConditions:
    """What the operators of its ONNX graph demand, and then what a program states itself."""
    found, original = _of_operators(analysis)
    conditions = [replace(one, nodes=tuple(dict.fromkeys(map(original, one.nodes)))) for one in found.conditions]
    known = {one.condition for one in conditions if not one.when}
    conditions += [one for one in stated_conditions(analysis) if one.condition not in known]
    return SizeConditions(conditions, found.caveat, found.first_gap and original(found.first_gap))


def _of_operators(analysis: Analysis) -> tuple[Requirements, Callable[[Node], Node]]:
    if not analysis.document.is_onnx:
        with suppress(GraphkitError):
            lowered = counterparts(analysis)
            return requirements(lowered.onnx), lowered.original_node
    return requirements(analysis), lambda node: node
