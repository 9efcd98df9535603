"""Which module a wrong part of an export belongs to, and why it is wrong, where the first model is a recording."""

from graphkit.blame.attribution.explainer import ModuleExplainer
from graphkit.blame.attribution.sides import EXPORT

__all__ = ["EXPORT", "ModuleExplainer"]
