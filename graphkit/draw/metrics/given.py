"""The user's own numbers, by the names of nodes or values."""

import math
from collections import defaultdict
from collections.abc import Callable
from numbers import Real
from typing import Any

import numpy as np

from graphkit.draw.metric import Metric
from graphkit.draw.scales import fitted
from graphkit.draw.text import clip
from graphkit.errors import GraphkitError
from graphkit.infer.analysis import Analysis
from graphkit.ir import Node
from graphkit.messages import NameIndex, compact_number, compact_seconds, counted, did_you_mean, listed

_COMBINERS: dict[str, tuple[Callable[[Any], float], str]] = {
    "sum": (sum, "sum"),
    "max": (max, "largest"),
    "min": (min, "smallest"),
    "mean": (lambda amounts: sum(amounts) / len(amounts), "mean"),
}
# The column that stands for the table of a profile or of a blame.
_TABLE_COLUMNS = ("seconds", "harm")


def given_metric(analysis: Analysis, numbers: Any, combine: str = "sum") -> Metric:
    """From a mapping or a Series. NaN or None is no number, and a row without a name is for no node."""
    if not isinstance(combine, str) or combine not in _COMBINERS:
        raise GraphkitError(f"combine= takes {listed(map(repr, _COMBINERS), 'or')}, not {combine!r}")
    numbers, (combiner, word) = _one_column(numbers), _COMBINERS[combine]
    named = _nodes_by_name(analysis)
    found: dict[Node, list[float]] = defaultdict(list)
    unknown: list[str] = []
    shared: list[str] = []
    for name, number in numbers.items():
        if _is_missing(name):
            continue
        if not isinstance(name, str):
            advice = 'index a table by its names first, as in table.set_index("node")["seconds"]'
            raise GraphkitError(f"color_by needs names of nodes or values, not {name!r}: {advice}")
        amount, nodes = _number(name, number), named.get(name, ())
        if len(nodes) != 1:
            (shared if nodes else unknown).append(name)
        if nodes and not math.isnan(amount):
            found[nodes[0]].append(amount)
    if unknown and not found:
        advice = did_you_mean(unknown[0], NameIndex(named).around(unknown[0]))
        raise GraphkitError(f"no name in color_by, such as {unknown[0]!r}, is a node's or its result's{advice}")
    notes = [
        f"{counted(len(set(names)), 'name')} {fate}, such as {clip(names[0], 30)!r}"
        for names, fate in ((unknown, "of no node left out"), (shared, "of several nodes given to the first"))
        if names
    ]
    title = clip(numbers.name, 30) if isinstance(getattr(numbers, "name", None), str) else "Your numbers"
    notes.insert(0, f"{title}; a group shows the {word}")
    amounts = {node: amount for node, given in found.items() if not math.isnan(amount := combiner(given))}
    format = compact_seconds if title == "seconds" and min(amounts.values(), default=0) >= 0 else compact_number
    return Metric("given", title, lambda _: amounts, format, combiner, scale=fitted, notes=tuple(notes))


def _one_column(numbers: Any) -> Any:
    if getattr(numbers, "ndim", 1) == 1:
        return numbers
    for column in _TABLE_COLUMNS:
        if {"node", column} <= set(numbers.columns):
            return numbers.set_index("node")[column]
    raise GraphkitError('color_by takes one column of a table, as in table.set_index("name")["max"]')


def _is_missing(item: Any) -> bool:
    return item is None or type(item).__name__ == "NAType" or (isinstance(item, float) and math.isnan(item))


def _nodes_by_name(analysis: Analysis) -> dict[str, list[Node]]:
    """A value stands for its producer and a weight for its first consumer, unless a node has that name."""
    by_value: dict[str, list[Node]] = defaultdict(list)
    for value in analysis.wiring.values():
        if value.producer or (value.tensor and value.consumers):
            by_value[value.name].append(value.producer or value.consumers[0])
    by_node: dict[str, list[Node]] = defaultdict(list)
    for node in analysis.wiring.nodes():
        by_node[node.handle].append(node)
    return {**by_value, **by_node}


def _number(name: str, number: Any) -> float:
    if _is_missing(number):
        return math.nan
    is_scalar = getattr(number, "ndim", None) == 0 and np.asarray(number).dtype.kind not in "OSUcmM"
    if not (isinstance(number, Real) or is_scalar):
        raise GraphkitError(f"color_by needs a number for {name!r}, not a {type(number).__name__}")
    try:
        return float(number)
    except OverflowError:
        return math.inf if number > 0 else -math.inf
