"""A number or a category for each node, which a diagram can be coloured by."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from graphkit.draw.scales import Scale
from graphkit.infer.amounts import least_amount
from graphkit.infer.analysis import Analysis
from graphkit.ir import Expr, Node
from graphkit.messages import compact


@dataclass(frozen=True, eq=False)
class Metric:
    """`measure` gives each node an amount: a number, a symbolic size, or None where it is unknown.

    A folded group shows its nodes' amounts after `combine`, and `format` writes one out, with its unit.
    With `colors`, `measure` gives categories instead, the keys of `colors`, and a group shows its share of each.
    A node that is left out has no amount, or the category "other".

    Amounts are costs, of which zero or less is none, unless there is a `scale`: then any number has its colour.
    """

    name: str
    label: str
    measure: Callable[[Analysis], Mapping[Node, Any]]
    format: Callable[[Any], str] = compact
    combine: Callable[[Iterable[float]], float] = sum
    colors: Mapping[str, str] | None = None
    scale: Scale | None = None
    notes: tuple[str, ...] = ()


class Amount(NamedTuple):
    """Not `exact` where sizes are symbols or unknown: it is then what the known part comes to with open sizes at 1."""

    least: float
    exact: bool = True


def combined(metric: Metric, values: Sequence[Any]) -> Amount:
    """The amount of a group whose nodes have these values. On a scale, NaN stands for none."""
    if metric.scale is not None:
        return Amount(metric.combine(values) if values else math.nan)
    distinct = dict(zip(map(id, values), values, strict=True))  # Nodes share a few sizes, slow to hash.
    amounts = {key: _amount(value) for key, value in distinct.items()}
    least = metric.combine([amounts[key].least for key in map(id, values)] or [0])
    return Amount(least, all(amount.exact for amount in amounts.values()))


def _amount(value: Expr | float | None) -> Amount:
    if isinstance(value, Expr):
        return Amount(least_amount(value), exact=False)
    return Amount(max(value, 0)) if value is not None and abs(value) < math.inf else Amount(0, exact=False)
