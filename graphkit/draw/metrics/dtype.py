"""The dtype of each node's first output."""

from graphkit.draw.metric import Metric
from graphkit.infer import Analysis
from graphkit.ir import Node

_COLORS = {
    "float32": "#77aadd",
    "float16": "#44bb99",
    "bfloat16": "#99ddff",
    "float64": "#ffaabb",
    "int64": "#eedd88",
    "int32": "#bbcc33",
    "int8": "#aaaa00",
    "uint8": "#aaaa00",
    "bool": "#ee8866",
}


def _dtypes(analysis: Analysis) -> dict[Node, str | None]:
    return {node: analysis.fact(analysis.wiring.first_output(node)).dtype for node in analysis.wiring.nodes()}


DTYPE = Metric("dtype", "dtype", _dtypes, colors=_COLORS)
