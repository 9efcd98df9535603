"""A model's nodes, values and costs as DataFrames."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

from graphkit import infer
from graphkit.convert import convert
from graphkit.errors import GraphkitError
from graphkit.frames import from_rows
from graphkit.infer import Analysis
from graphkit.infer.amounts import RankedCost
from graphkit.infer.cost_model import costs_within, least_total
from graphkit.infer.given_sizes import with_sizes
from graphkit.infer.size_labels import named_sizes, origin_sentence
from graphkit.ir import Dim, Expr
from graphkit.ir.lookup import value_finder
from graphkit.ir.sources import placed_origin

if TYPE_CHECKING:
    import pandas as pd

    from graphkit.runs.profiling import Profile

# The fields of a Cost that tables list, with their titles in the workbench.
COST_COLUMNS = {
    "parameters": "Parameters",
    "weight_bytes": "Weight bytes",
    "bytes": "Output bytes",
    "macs": "Multiply-adds",
}


def nodes_table(analysis: Analysis) -> "pd.DataFrame":
    rows = (
        (node.name, node.op, node.domain, scope.path, node.inputs, node.outputs)
        for scope in analysis.wiring.scopes
        for node in scope.graph.nodes
    )
    return from_rows(rows, ("name", "op", "domain", "graph", "inputs", "outputs"))


def values_table(analysis: Analysis, sizes: Mapping[str, int] | None = None) -> "pd.DataFrame":
    analysis, rows = with_sizes(analysis, sizes), []
    for value in analysis.wiring.values():
        fact = analysis.fact(value)
        producer = None if value.producer is None else value.producer.handle
        rows.append((value.name, value.scope.path, fact.dtype, fact.tensor_shape, producer))
    return from_rows(rows, ("name", "graph", "dtype", "shape", "producer"))


def sources_table(analysis: Analysis) -> "pd.DataFrame":
    rows = []
    for node in analysis.wiring.nodes():
        origin = placed_origin(analysis.wiring, node)
        line = (frame.file, frame.line, frame.code or None) if (frame := origin.frame) else (None, None, None)
        rows.append((node.handle, origin.module, *line))
    return from_rows(rows, ("node", "module", "file", "line", "code"))


def sizes_table(analysis: Analysis) -> "pd.DataFrame":
    rows = (
        (size.label, size.name, size.node and size.node.handle, size.value, size.axis, origin_sentence(analysis, size))
        for size in named_sizes(analysis).values()
    )
    return from_rows(rows, ("label", "name", "node", "value", "axis", "origin"))


def costs_table(analysis: Analysis, by: str, sizes: Mapping[str, int] | None = None) -> "pd.DataFrame":
    analysis = with_sizes(analysis, sizes)
    if by == "scope":
        sums, parts = infer.scope_costs(analysis), costs_within(analysis)
        scopes = ((path, *_figures(cost, parts[path])) for path, cost in sums.items())
        return from_rows(scopes, ("scope", *COST_COLUMNS))
    if by != "node":
        raise GraphkitError(f'costs are by "node" or by "scope", not by {by!r}')
    scope_of, costs = analysis.wiring.scope_of, infer.costs(analysis)
    rows = ((node.handle, node.op, scope_of[node].path, *_figures(cost, [cost])) for node, cost in costs.items())
    return from_rows(rows, ("name", "op", "graph", *COST_COLUMNS))


def _figures(cost: infer.Cost, parts: list[infer.Cost]) -> Iterator[Dim]:
    for field in COST_COLUMNS:
        amount = getattr(cost, field)
        yield RankedCost(amount, least_total(parts, field)) if isinstance(amount, Expr) else amount


def profile_table(profile: "Profile", by: str) -> "pd.DataFrame":
    from graphkit.runs.profiling import table

    return table.profile_table(profile, by)


def explanation_table(analysis: Analysis, name: str, axis: int | None) -> "pd.DataFrame":
    named = [value for value in analysis.wiring.values() if value.name == name] or value_finder(analysis.wiring)(name)
    last_write = [value for value in named if value.scope is named[0].scope][-1]
    rows = (
        (step.value, step.node and step.node.handle, step.node and step.node.op, str(step.fact), step.axis, step.reason)
        for step in infer.explain(analysis, last_write, axis)
    )
    return from_rows(rows, ("value", "node", "op", "type", "axis", "reason"))


def counterparts_table(analysis: Analysis) -> "pd.DataFrame":
    values = list(analysis.wiring.values())
    is_onnx = analysis.document.is_onnx
    found = {value: value.name for value in values} if is_onnx else convert(analysis).counterparts
    rows = ((value.name, value.scope.path, str(analysis.fact(value)), found.get(value)) for value in values)
    return from_rows(rows, ("name", "graph", "type", "counterpart"))
