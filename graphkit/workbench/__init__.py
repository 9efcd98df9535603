"""The notebook interface: one widget in which to see, repair, edit and compare a model."""

from graphkit.workbench.widget import Workbench, inspect

__all__ = ["Workbench", "inspect"]
