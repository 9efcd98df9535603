"""The same graph's facts for other input types."""

from collections.abc import Sequence
from dataclasses import replace

from graphkit.infer.analysis import Analysis
from graphkit.infer.driver import analyze
from graphkit.ir import Fact
from graphkit.ir.built_in import opened


def input_facts(analysis: Analysis) -> list[Fact]:
    return [analysis.fact(value) for value in analysis.wiring.main.inputs]


def with_input_facts(analysis: Analysis, facts: Sequence[Fact]) -> Analysis:
    """Keeps the document and its values, so that a patch built from the result applies to the original."""
    document, main = analysis.document, analysis.wiring.main
    ports = tuple(
        port if value.tensor is not None and fact == analysis.fact(value) else replace(port, type=fact)
        for port, value, fact in zip(document.graph.inputs, main.inputs, facts, strict=True)
    )
    other = analyze(replace(document, graph=replace(document.graph, inputs=ports)), analysis)
    pairs = zip(analysis.wiring.values(), other.wiring.values(), strict=True)
    return Analysis(
        document, analysis.wiring, {own: other.fact(twin) for own, twin in pairs}, other.conflicts, other.origins
    )


def allowing_empty_axes(analysis: Analysis) -> Analysis:
    """What holds even where an input's open axis is empty. Only that may be built into a model."""
    facts = input_facts(analysis)
    return analysis if (loose := opened(facts)) == facts else with_input_facts(analysis, loose)


def declarable(fact: Fact, allowing_empty: Fact) -> Fact:
    """Without the numbers that hold only for filled axes: a runtime would fold them into what reads the shape."""
    if fact.shape is None or allowing_empty.shape is None or fact.rank != allowing_empty.rank:
        return fact
    pairs = zip(fact.shape, allowing_empty.shape, strict=True)
    return replace(
        fact, shape=tuple(None if isinstance(size, int) and size != loose else size for size, loose in pairs)
    )
