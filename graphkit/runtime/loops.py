"""Telling, without running it, that a model would loop past the limit."""

import math

import numpy as np

from graphkit.infer.analysis import Analysis
from graphkit.ir import Node, Value
from graphkit.ir.traversal import behind_identities
from graphkit.limits import MAX_VERIFY_LOOP_TRIPS
from graphkit.runtime.base import Feeds


def endless_loop(analysis: Analysis, feeds: Feeds) -> str:
    """Names a Loop that is sure to make too many trips, or gives "". Others are stopped as they run."""
    wiring = analysis.wiring
    trips = {wiring.main: 1.0}
    for scope in wiring.scopes:
        owner = scope.owner
        if owner is not None and owner.op == "Loop" and scope.parent in trips:
            trips[scope] = trips[scope.parent] * _least_trips(analysis, owner, feeds)
            if trips[scope] > MAX_VERIFY_LOOP_TRIPS:
                return f"{owner.label} makes more than {MAX_VERIFY_LOOP_TRIPS:,} trips"
    return ""


def _least_trips(analysis: Analysis, loop: Node, feeds: Feeds) -> float:
    count, condition, *_ = (*analysis.wiring.reads[loop], None, None)
    body = analysis.wiring.children[loop][0]
    if not body.results or not (condition is None or _number(analysis, condition, feeds)):
        return 0
    again = behind_identities(analysis.wiring, body.results[0])
    if again not in body.inputs[1:2] and not _number(analysis, again, feeds):
        return 0
    return math.inf if count is None else max(_number(analysis, count, feeds), 0)


def _number(analysis: Analysis, value: Value, feeds: Feeds) -> float:
    """0 where it is unknown."""
    fed = feeds.get(value.name) if value.scope is analysis.wiring.main and value.origin == "input" else None
    items = fed.reshape(-1)[:2].tolist() if isinstance(fed, np.ndarray) else analysis.fact(value).items or ()
    return float(items[0]) if len(items) == 1 and isinstance(items[0], int | float) else 0
