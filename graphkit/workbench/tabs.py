"""The tabs under the canvas, and the tables in each. The scripts know each `kind` of tab, but no tab and no table."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Literal

from graphkit.display.sections import Json
from graphkit.infer.size_labels import named_sizes
from graphkit.workbench import run_tables, tables
from graphkit.workbench.paging import Table
from graphkit.workbench.session import Session


@dataclass(frozen=True, slots=True)
class Tab:
    """`tables` are the functions that build its tables, by their labels on the tab's switch."""

    name: str
    label: str
    tables: Mapping[str, Callable[[Session], Table]]
    kind: Literal["tables", "changes", "inputs", "numbers", "verify", "blame", "code"] = "tables"
    empty: str = "Nothing to list."
    warnings: Callable[[Session], int] = lambda session: 0
    is_offered: Callable[[Session], object] = lambda session: True

    def described(self, session: Session) -> Json:
        return {
            "name": self.name,
            "label": self.label,
            "tables": [{"name": build.__name__, "label": label} for label, build in self.tables.items()],
            "kind": self.kind,
            "empty": self.empty,
            "warnings": self.warnings(session),
        }


DEFAULT_TAB = "values"
TABS = (
    Tab(
        "changes",
        "Before / after",
        {"Values": tables.value_changes, "Nodes": tables.node_changes},
        kind="changes",
        empty="No node differs.",
    ),
    Tab("values", "Values", {"": tables.values}),
    Tab("costs", "Costs", {"Nodes": tables.node_costs, "Scopes": tables.scope_costs}),
    Tab(
        "inputs",
        "Inputs",
        {"": tables.inputs},
        kind="inputs",
        empty="This graph has no inputs.",
        warnings=lambda session: len(tables.untyped_inputs(session)),
    ),
    Tab(
        "sizes",
        "Sizes",
        {"Named sizes": tables.sizes, "Requirements": tables.size_requirements},
        empty="No condition is known.",
        is_offered=lambda session: named_sizes(session.analysis),
    ),
    Tab("counterparts", "Counterparts", {"": tables.counterparts}, is_offered=Session.converted_from),
    Tab(
        "statistics",
        "Statistics",
        {"": run_tables.statistics},
        kind="numbers",
        is_offered=lambda session: session.readings.run,
    ),
    Tab(
        "time",
        "Time",
        {"Nodes": run_tables.node_times, "Scopes": run_tables.scope_times},
        is_offered=lambda session: session.readings.profile,
    ),
    Tab("verify", "Verify", {"": tables.verification}, kind="verify", empty=""),
    Tab(
        "blame",
        "Blame",
        {"Worst nodes": run_tables.suspects, "Values": run_tables.deviations},
        kind="blame",
        empty="No node does harm of its own.",
        is_offered=lambda session: session.readings.errors,
    ),
    Tab("code", "Code", {}, kind="code"),
)
TABLES = {build.__name__: build for tab in TABS for build in tab.tables.values()}
