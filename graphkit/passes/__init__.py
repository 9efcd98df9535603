"""Finding faults and repairing them. Each family of faults is a module here, loaded on first use."""

from graphkit.passes.custom import GraphView, graph_pass
from graphkit.passes.diagnosis import diagnose
from graphkit.passes.finding import Finding
from graphkit.passes.registry import Pass
from graphkit.passes.runner import Change, Outcome, apply_pass, fix, list_passes

__all__ = [
    "Change",
    "Finding",
    "GraphView",
    "Outcome",
    "Pass",
    "apply_pass",
    "diagnose",
    "fix",
    "graph_pass",
    "list_passes",
]
