"""The machinery behind checks and passes, built-in and users' alike. It knows no particular fault."""

from graphkit.rewrite.custom import graph_check, graph_pass
from graphkit.rewrite.finding import Finding
from graphkit.rewrite.pattern import Pattern
from graphkit.rewrite.registry import Pass
from graphkit.rewrite.runner import Change, Outcome
from graphkit.rewrite.view import GraphView

__all__ = ["Change", "Finding", "GraphView", "Outcome", "Pass", "Pattern", "graph_check", "graph_pass"]
