"""The common model of a graph, whatever format it came from."""

from graphkit.ir.conflicts import Conflict
from graphkit.ir.dialects import ONNX, Dialect
from graphkit.ir.dims import Dim, Expr, Shape, symbol
from graphkit.ir.editor import DocumentEdit, GraphEdit, Patch, apply_patches, map_subgraphs
from graphkit.ir.facts import UNKNOWN, Fact
from graphkit.ir.graph import Attribute, Document, Function, Graph, Node, Remark, Severity, ValueInfo
from graphkit.ir.names import Namespace
from graphkit.ir.tensors import Store, Tensor
from graphkit.ir.wiring import Scope, Value, Wiring

__all__ = [
    "ONNX",
    "UNKNOWN",
    "Attribute",
    "Conflict",
    "Dialect",
    "Dim",
    "Document",
    "DocumentEdit",
    "Expr",
    "Fact",
    "Function",
    "Graph",
    "GraphEdit",
    "Namespace",
    "Node",
    "Patch",
    "Remark",
    "Scope",
    "Severity",
    "Shape",
    "Store",
    "Tensor",
    "Value",
    "ValueInfo",
    "Wiring",
    "apply_patches",
    "map_subgraphs",
    "symbol",
]
