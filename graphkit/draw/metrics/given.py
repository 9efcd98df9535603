"""The user's own numbers, by the names of nodes or values."""

import math
from collections import defaultdict
from numbers import Real
from typing import Any

import numpy as np

from graphkit.draw.metric import Metric
from graphkit.draw.scales import fitted
from graphkit.draw.text import clip
from graphkit.errors import GraphkitError
from graphkit.infer.analysis import Analysis
from graphkit.ir import Node
from graphkit.messages import NameIndex, counted, did_you_mean


def given_metric(analysis: Analysis, numbers: Any) -> Metric:
    """From a mapping or a Series. Numbers for one node add up, and NaN or None is no number."""
    if getattr(numbers, "ndim", 1) != 1:
        raise GraphkitError('color_by takes one column of a table, as in table.set_index("node")["seconds"]')
    named = _nodes_by_name(analysis)
    amounts: dict[Node, float] = defaultdict(float)
    unknown, shared = [], []
    for name, number in numbers.items():
        if not isinstance(name, str):
            advice = 'index a table by its names first, as in table.set_index("node")["seconds"]'
            raise GraphkitError(f"color_by needs names of nodes or values, not {name!r}: {advice}")
        amount, nodes = _number(name, number), named.get(name, ())
        if len(nodes) != 1:
            (shared if nodes else unknown).append(name)
        if nodes and not math.isnan(amount):
            amounts[nodes[0]] += amount
    if unknown and len(unknown) == len(numbers):
        advice = did_you_mean(unknown[0], NameIndex(named).around(unknown[0]))
        raise GraphkitError(f"no name in color_by, such as {unknown[0]!r}, is a node's or its result's{advice}")
    notes = [
        f"{counted(len(set(names)), 'name')} {fate}, such as {clip(names[0], 30)!r}"
        for names, fate in ((unknown, "of no node left out"), (shared, "of several nodes given to the first"))
        if names
    ]
    title = numbers.name if isinstance(getattr(numbers, "name", None), str) else "Your numbers"
    notes.insert(0, f"{clip(title, 30)}, summed on groups")
    return Metric("given", clip(title, 30), lambda _: amounts, "{:.4g}".format, scale=fitted, notes=tuple(notes))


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
    if number is None or type(number).__name__ == "NAType":
        return math.nan
    is_scalar = getattr(number, "ndim", None) == 0 and np.asarray(number).dtype.kind not in "OSUcmM"
    if not (isinstance(number, Real) or is_scalar):
        raise GraphkitError(f"color_by needs a number for {name!r}, not a {type(number).__name__}")
    try:
        return float(number)
    except OverflowError:
        return math.inf if number > 0 else -math.inf
