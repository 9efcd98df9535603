"""The built-in shape rules, a module for each family. Importing one registers its rules."""

from graphkit.infer.rules import (
    classical,
    containers,
    control,
    elementwise,
    indexing,
    layers,
    layout,
    microsoft,
    products,
    reductions,
    resizing,
    sources,
    windows,
)

__all__ = [
    "classical",
    "containers",
    "control",
    "elementwise",
    "indexing",
    "layers",
    "layout",
    "microsoft",
    "products",
    "reductions",
    "resizing",
    "sources",
    "windows",
]
