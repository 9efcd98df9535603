"""The ONNX graph that runs for a model, and which of the user's values and nodes its own stand for."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from graphkit import infer
from graphkit.convert import Converted, convert
from graphkit.errors import LoweringError
from graphkit.infer.analysis import Analysis, per_analysis
from graphkit.ir import Fact, Node, Value
from graphkit.ir.traversal import descendants
from graphkit.runtime.user_arrays import as_input, by_name


class Counterparts:
    """`onnx` is the model's own analysis, or that of its lowering.

    `rows` has, for each of the user's values that has a counterpart, its row in `onnx.wiring.values()`.
    `converted` is the lowering to use, by the user's values.
    """

    def __init__(self, analysis: Analysis, converted: Converted | None = None) -> None:
        converted = None if analysis.document.is_onnx else converted or convert(analysis)
        self.onnx = infer.analyze(converted.document) if converted else analysis
        self.values, self.nodes = list(self.onnx.wiring.values()), list(self.onnx.wiring.nodes())
        self.rows = {value: row for row, value in enumerate(self.values)}
        self.is_lowered = converted is not None
        if converted:
            named = {value.name: row for value, row in self.rows.items()}
            names = ((value, converted.counterparts.get(value)) for value in analysis.wiring.values())
            self.rows = {value: named[name] for value, name in names if name in named}

    @cached_property
    def _originals(self) -> dict[Value, Value]:
        """Of those that hold the same numbers, the first."""
        return {self.values[row]: value for value, row in reversed(self.rows.items())}

    def original_value(self, value: Value) -> Value:
        """A value that the lowering added belongs to the first of the user's that it leads to."""
        if value in self._originals:
            return self._originals[value]
        reached = descendants(self.onnx.wiring, [value], stop=self._originals.get, deep=True)
        return next((self._originals[one] for one in reached if one in self._originals), value)

    def original_node(self, node: Node) -> Node:
        result = self.onnx.wiring.first_output(node) if self.is_lowered else None
        return (result and self.original_value(result).producer) or node


counterparts = per_analysis(Counterparts)


def counterparts_for(analysis: Analysis, inputs: Any) -> Counterparts:
    """With as many of the user's values as can be computed from these inputs."""
    if analysis.document.is_onnx:
        return counterparts(analysis)
    typed = _typed(analysis, inputs)
    try:
        converted = convert(typed, keep_unused=True)
    except LoweringError:
        converted = convert(typed)
    own = dict(zip(typed.wiring.values(), analysis.wiring.values(), strict=True))
    names = {own[value]: name for value, name in converted.counterparts.items() if value in own}
    return Counterparts(analysis, replace(converted, counterparts=names))


def _typed(analysis: Analysis, inputs: Any) -> Analysis:
    """TorchScript and Caffe2 graphs leave inputs untyped, and the arrays given for them say what they are."""
    document, ports = analysis.document, analysis.wiring.main.inputs
    facts = {value: analysis.fact(value) for value in ports if value.tensor is None}
    untyped = [value for value, fact in facts.items() if None in (fact.dtype, fact.shape) and not fact.container]
    if inputs is None or not untyped:
        return analysis
    given = by_name(inputs, [value.name for value in facts], "inputs")
    declared = list(document.graph.inputs)
    for value in (value for value in untyped if value.name in given):
        array = as_input(item := given[value.name], facts[value], value.name)
        is_default = not hasattr(item, "dtype") and getattr(array, "dtype", None) == "float64"
        if isinstance(array, np.ndarray):
            fact = Fact(facts[value].dtype or ("float32" if is_default else array.dtype.name), array.shape)
            declared[value.position] = replace(declared[value.position], type=fact)
    return infer.analyze(replace(document, graph=replace(document.graph, inputs=tuple(declared))))
