"""The tables under the canvas."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from graphkit import infer
from graphkit.convert import convert
from graphkit.convert.size_conditions import size_conditions
from graphkit.diff.node_changes import operator_name
from graphkit.display.sizes import size_item, size_text, sizes_text
from graphkit.draw.metrics.costs import costs_of
from graphkit.infer.analysis import Analysis
from graphkit.infer.cost_model import costs_within, least_total
from graphkit.infer.size_labels import named_sizes, origin_sentence, with_labels
from graphkit.ir import Fact, Value
from graphkit.ir.module_names import scope_name
from graphkit.messages import compact_bytes, counted
from graphkit.model import analysis_of
from graphkit.tables import COST_COLUMNS
from graphkit.workbench.paging import Cell, Column, Table
from graphkit.workbench.renames import later_names
from graphkit.workbench.session import Session
from graphkit.workbench.wording import said

TYPE_NEEDED = "input-type-needed"
_FEW_INPUTS = 8
_LONGEST_SUM = 28


def _dtype(analysis: Analysis, value: Value | None) -> str | None:
    if value is None:
        return None
    fact = analysis.fact(value)
    return str(Fact(fact.dtype, container=fact.container)) if fact.container else fact.dtype or "?"


def _shape(analysis: Analysis, value: Value | None) -> str | None:
    if value is None:
        return None
    shape = analysis.fact(value).shape
    return "?" if shape is None else with_labels(analysis, Fact(shape=shape)).removeprefix("?")


def _source(value: Value) -> str:
    return operator_name(value.producer) if value.producer else value.origin


def value_changes(session: Session) -> Table:
    comparison = session.before_after.comparison
    before, after = comparison.before, comparison.after
    columns = [
        Column("Status", lambda row: row.status, "status"),
        Column("Value", lambda row: row.name, "name"),
        Column("dtype before", lambda row: _dtype(before, row.before), "before"),
        Column("dtype after", lambda row: _dtype(after, row.after), "after"),
        Column("Shape before", lambda row: _shape(before, row.before), "before"),
        Column("Shape after", lambda row: _shape(after, row.after), "after"),
    ]
    return Table(comparison.value_rows, columns, lambda row: (row.after, row.before), comparison.summary())


def node_changes(session: Session) -> Table:
    comparison = session.before_after.comparison
    columns = [
        Column("Status", lambda row: row.status, "status"),
        Column("Node", lambda row: (row.after or row.before).handle, "name"),
        Column("Operator", lambda row: operator_name(row.after or row.before)),
        Column("Changes", lambda row: "; ".join(row.changes)),
    ]
    return Table(comparison.node_rows, columns, lambda row: (row.after, row.before), comparison.summary())


def values(session: Session) -> Table:
    analysis = session.explorer.outline.analysis
    columns = [
        Column("Value", lambda value: value.name, "name"),
        Column("dtype", lambda value: _dtype(analysis, value), "code"),
        Column("Shape", lambda value: _shape(analysis, value), "code"),
        Column("From", _source),
    ]
    if len(analysis.wiring.scopes) > 1:
        columns.append(Column("Graph", lambda value: value.scope.path, "name"))
    # The first rows should not be hundreds of weights, which a graph without its weights has as inputs.
    main = analysis.wiring.main
    late = set(main.inputs) if sum(value.tensor is None for value in main.inputs) > _FEW_INPUTS else set()
    rows = sorted(analysis.wiring.values(), key=lambda value: value.tensor is not None or value in late)
    return Table(rows, columns)


def _costed(session: Session) -> tuple[Analysis, str]:
    """At the sizes that the user gave, or else at those of the last run; and the words for that."""
    if session.given_sizes:
        return session.explorer.outline.analysis, f"at {sizes_text(session.given_sizes)}"
    sized = session.readings.sized
    return (sized, "at the run's sizes") if sized else (session.analysis, "")


def _cost_columns(
    analysis: Analysis, costs: Mapping[Any, infer.Cost], parts: Callable[[Any], list[infer.Cost]]
) -> list[Column]:
    """A formula sorts by its least amount. A sum with an unknown part shows the rest, and says so."""

    def key(field: str, row: object) -> int | None:
        return least_total(parts(row), field) or (None if getattr(costs[row], field) is None else 0)

    def cell(field: str, row: object) -> Cell:
        if (size := getattr(costs[row], field)) is None:
            return f"≥{least:,} + ?" if (least := key(field, row)) else "?"
        if isinstance(size, int):
            return size
        formula = with_labels(analysis, size)
        is_cut = len(formula) > _LONGEST_SUM and " + " in formula  # Its first term alone would mislead.
        return f"≥{key(field, row):,}: {formula}" if is_cut else formula

    return [Column(title, partial(cell, field), "count", partial(key, field)) for field, title in COST_COLUMNS.items()]


def node_costs(session: Session) -> Table:
    analysis, at = _costed(session)
    costs = costs_of(analysis)
    columns = [Column("Node", lambda node: node.handle, "name"), Column("Operator", operator_name)]
    parameters = sum(cost.parameters for cost in costs.values())
    weights = compact_bytes(sum(cost.weight_bytes for cost in costs.values()))
    caption = f"{counted(parameters, 'parameter')} in {weights} of weights{f'; costs {at}' if at else ''}"
    return Table(list(costs), columns + _cost_columns(analysis, costs, lambda node: [costs[node]]), caption=caption)


def scope_costs(session: Session) -> Table:
    analysis, at = _costed(session)
    costs, outline = infer.scope_costs(analysis), session.explorer.outline
    columns = [Column("Scope", lambda scope: scope_name(scope) or "(whole model)", "name")]
    columns += _cost_columns(analysis, costs, costs_within(analysis).__getitem__)
    return Table(list(costs), columns, caption=at, item=lambda scope: outline.find(scope) if scope else None)


def sizes(session: Session) -> Table:
    analysis, given, seen = session.analysis, session.given_sizes, session.readings.sizes
    columns = [
        Column("Size", size_text, "code"),
        Column("What if", lambda size: given.get(size.label), "size_field"),
        *([Column("In the run", lambda size: seen.get(size.label), "count")] if seen else ()),
        Column("Origin", lambda size: origin_sentence(analysis, size), "prose"),
    ]
    caption = "A number here goes into the diagram, Values and Costs. The model stays as it is."
    rows = list(named_sizes(analysis).values())
    return Table(rows, columns, lambda size: (size.node,), caption, partial(size_item, analysis))


def size_requirements(session: Session) -> Table:
    found = size_conditions(session.analysis)
    columns = [
        Column("Condition", lambda one: one.condition, "code"),
        *([Column("When", lambda one: one.when)] if any(one.when for one in found.conditions) else ()),
        Column("Why", lambda one: one.message, "prose"),
    ]
    caption = found.caveat or "The model's sizes fit where all conditions hold."
    return Table(found.conditions, columns, lambda one: one.nodes, caption)


def untyped_inputs(session: Session) -> list[str]:
    return [name for found in session.findings if found.code == TYPE_NEEDED for name in found.values]


def inputs(session: Session) -> Table:
    analysis, needed = session.analysis, set(untyped_inputs(session))
    columns = [
        Column("Input", lambda value: value.name, "name"),
        Column("Type", lambda value: str(analysis.fact(value)), "type_field"),
        Column("Status", lambda value: "needed" if value.name in needed else None, "status"),
    ]
    rows = [
        value
        for value in analysis.wiring.main.inputs
        if value.tensor is None and "opaque" not in analysis.fact(value).container
    ]
    return Table(sorted(rows, key=lambda value: value.name not in needed), columns)


def counterparts(session: Session) -> Table:
    step, analysis = session.converted_from(), session.analysis
    original = analysis_of(session.model_after(step)) if step else analysis
    names = convert(original).counterparts if step else {}
    steps = session.history.since_opening()
    since = steps[steps.index(step) + 1 :] if step else []
    renamed = later_names((one.result.document() for one in since), names.values())
    named = {value.name: value for value in analysis.wiring.values()}
    now = {value: named[renamed[name]] for value, name in names.items() if renamed.get(name) in named}
    columns = [
        Column("Original value", lambda value: value.name, "name"),
        Column("Producer", _source),
        Column("ONNX value", lambda value: now[value].name if value in now else None, "name"),
        Column(
            "Type", lambda value: with_labels(analysis, analysis.fact(now[value])) if value in now else None, "code"
        ),
    ]
    if len(now) < len(names):
        columns.append(Column("Status", lambda value: None if value in now else "removed", "status"))
    rows = sorted(names, key=lambda value: value.producer is None)
    return Table(rows, columns, lambda value: (now.get(value),))


def verification(session: Session) -> Table:
    results = {value.name: value for value in session.analysis.wiring.main.results}

    def error(size: float | None) -> str | None:
        return None if size is None else f"{size:.3g}"

    columns = [
        Column("Status", lambda row: row.status, "status"),
        Column("Output", lambda row: row.name, "name"),
        Column("Largest error", lambda row: error(row.max_abs_error), "count", lambda row: row.max_abs_error),
        Column("Relative", lambda row: error(row.max_rel_error), "count", lambda row: row.max_rel_error),
        Column("Note", lambda row: said(row.note)),
    ]
    rows = session.verification.outputs if session.verification else ()
    return Table(rows, columns, lambda row: (results.get(row.name),))
