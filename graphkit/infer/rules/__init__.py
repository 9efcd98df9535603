"""The built-in shape rules, a module for each family. Importing one registers its rules."""

from graphkit.infer.rules import control

__all__ = ["control"]
