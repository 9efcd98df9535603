"""The machinery behind checks and passes, built-in and users' alike. It knows no particular fault."""

from graphkit.rewrite.custom import GraphView, graph_pass
from graphkit.rewrite.finding import Finding
from graphkit.rewrite.registry import Pass
from graphkit.rewrite.runner import Change, Outcome

__all__ = ["Change", "Finding", "GraphView", "Outcome", "Pass", "graph_pass"]
