"""The ONNX graph that runs for a model, and which of the user's values and nodes its own stand for."""

from functools import cached_property

from graphkit import infer
from graphkit.convert.conversion import Converted, convert
from graphkit.infer.analysis import Analysis, per_analysis
from graphkit.ir import Node, Value
from graphkit.ir.traversal import descendants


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
