"""The tabs under the canvas. The scripts know each `kind` of tab, but no tab."""

from typing import Any

from graphkit.workbench.session import Session
from graphkit.workbench.tables import untyped_inputs

DEFAULT_TAB = "values"


def tabs(session: Session) -> list[dict[str, Any]]:
    changes, needed = {"value_changes": "Values", "node_changes": "Nodes"}, len(untyped_inputs(session))
    return [
        _tab("changes", "Before / after", changes, kind="changes", empty="No node differs."),
        _tab("values", "Values", {"values": ""}),
        _tab("costs", "Costs", {"node_costs": "Nodes", "scope_costs": "Scopes"}),
        _tab("inputs", "Inputs", {"inputs": ""}, kind="inputs", empty="This graph has no inputs.", warnings=needed),
        *([_tab("counterparts", "Counterparts", {"counterparts": ""})] if session.converted_from() else []),
        _tab("verify", "Verify", {"verification": ""}, kind="verify", empty=""),
        _tab("code", "Code", {}, kind="code"),
    ]


def _tab(name: str, label: str, tables: dict[str, str], **more: Any) -> dict[str, Any]:
    """`tables` maps names in TABLES to their labels on the tab's switch."""
    listed = [{"name": table, "label": text} for table, text in tables.items()]
    defaults = {"kind": "tables", "empty": "Nothing to list.", "warnings": 0}
    return {"name": name, "label": label, "tables": listed} | defaults | more
