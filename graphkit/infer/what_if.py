"""What inference says of a graph, or of one node, if its inputs were other than they are."""

from collections.abc import Mapping
from dataclasses import replace

from graphkit.infer.analysis import Analysis
from graphkit.infer.engine import Engine
from graphkit.ir import Fact, Value
from graphkit.ir.built_in import opened
from graphkit.ir.collector import collector_paused


@collector_paused()
def supposing(analysis: Analysis, inputs: Mapping[Value, Fact]) -> Analysis:
    """The analysis of an ONNX graph with other facts for some inputs.

    Its document, wiring and values are the same objects, so a patch built from it applies to the original.
    """
    return Engine(analysis.wiring, analysis).analysis(inputs)


def allowing_empty_axes(analysis: Analysis) -> Analysis:
    """What holds even where an input's open axis is empty. Only that may be built into a model."""
    inputs = analysis.wiring.main.inputs
    facts = list(map(analysis.fact, inputs))
    loose = opened(facts)
    return analysis if loose == facts else supposing(analysis, dict(zip(inputs, loose, strict=True)))


def declarable(fact: Fact, allowing_empty: Fact) -> Fact:
    """Without the numbers that hold only for filled axes: a runtime would fold them into what reads the shape."""
    if fact.shape is None or allowing_empty.shape is None or fact.rank != allowing_empty.rank:
        return fact
    pairs = zip(fact.shape, allowing_empty.shape, strict=True)
    shape = tuple(None if isinstance(size, int) and size != loose else size for size, loose in pairs)
    return replace(fact, shape=shape)
