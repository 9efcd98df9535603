"""A model's nodes and values as DataFrames."""

from collections.abc import Iterable, Sequence
from typing import Any

import pandas as pd

from graphkit.infer import Analysis
from graphkit.ir import Fact, Shape


def frame(rows: Iterable[Sequence[Any]], columns: Sequence[str]) -> pd.DataFrame:
    """Cells stay Python objects, so that what is unknown is None rather than NaN."""
    return pd.DataFrame(list(rows), columns=list(columns), dtype=object)


def nodes_table(analysis: Analysis) -> pd.DataFrame:
    rows = (
        (node.name, node.op, node.domain, scope.path, node.inputs, node.outputs)
        for scope in analysis.wiring.scopes
        for node in scope.graph.nodes
    )
    return frame(rows, ("name", "op", "domain", "graph", "inputs", "outputs"))


def values_table(analysis: Analysis) -> pd.DataFrame:
    rows = []
    for value in analysis.wiring.values():
        fact = analysis.fact(value)
        producer = None if value.producer is None else value.producer.handle
        rows.append((value.name, value.scope.path, fact.dtype, _tensor_shape(fact), producer))
    return frame(rows, ("name", "graph", "dtype", "shape", "producer"))


def _tensor_shape(fact: Fact) -> Shape | None:
    """A sequence or a map has no shape of its own."""
    return fact.shape if set(fact.container) <= {"optional", "sparse"} else None
