"""The built-in shape rules, a module for each family. Importing one registers its rules."""

from graphkit.infer.rules import (  # noqa: F401
    containers,
    control,
    elementwise,
    indexing,
    layers,
    layout,
    microsoft,
    onnx_ml,
    products,
    reductions,
    resizing,
    sources,
    windows,
)
