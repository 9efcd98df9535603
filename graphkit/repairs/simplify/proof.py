"""Inference that takes nothing on trust, since what it finds is built into the model."""

from collections.abc import Sequence
from dataclasses import replace

from graphkit.infer.analysis import Analysis
from graphkit.infer.call import Call
from graphkit.infer.constants import is_overridable
from graphkit.infer.engine import Engine
from graphkit.infer.items import least
from graphkit.infer.symbols import Symbols
from graphkit.ir import UNKNOWN, Dim, Expr, Fact, Value, Wiring
from graphkit.ir.dims import fresh_symbol, product
from graphkit.ir.expr import exact_quotient


class _Distrustful(Symbols):
    def trusted(self, declared: Fact) -> Fact:
        return Fact(declared.dtype, container=declared.container)


class Prover(Engine):
    """Of the declarations it believes only the inputs' fixed sizes, which runtimes check.

    Each open axis of each input is a size of its own, and may be 0: nothing makes two axes of one name equal.
    """

    def __init__(self, wiring: Wiring, previous: Analysis | None = None) -> None:
        super().__init__(wiring, previous, _Distrustful())
        self.exact()

    def proven(self) -> Analysis:
        document, main = self.wiring.document, self.wiring.main
        inputs: dict[Value, Fact] = {}
        for place, (value, port) in enumerate(zip(main.inputs, main.graph.inputs, strict=True)):
            if value.tensor is None or is_overridable(value, document.ir_version):
                fact = port.type
                shape = fact.shape and tuple(
                    size if isinstance(size, int) and size >= 0 else None if fact.container else _open(place, axis)
                    for axis, size in enumerate(fact.shape)
                )
                inputs[value] = replace(fact, shape=shape)
        analysis = self.analysis(inputs)
        analysis.facts.update(dict.fromkeys(self._sometimes_omitted(), UNKNOWN))
        del self.functions  # It refers back, and would keep all this for the cycle collector.
        return analysis

    def _sometimes_omitted(self) -> list[Value]:
        """The inputs of functions that some call leaves an operand out of. Their facts tell only of the other calls."""
        wiring = self.wiring
        calls = [
            node
            for node in (wiring.reads if wiring.bodies else ())
            if (callee := wiring.callee(node)) and ("" in node.inputs or len(node.inputs) < len(callee.body.inputs))
        ]
        return [value for function in wiring.called_functions(calls) for value in wiring.bodies[function].inputs]

    def evaluate(self, call: Call) -> Sequence[Fact]:
        results = super().evaluate(call)
        if call.conflict is not None:
            return [UNKNOWN] * len(results)
        doubted = [demand.cases[0] for demand in call.demands if demand.kind == "assumption"]
        if not doubted or call.node.op == "Concat":  # ONNX requires of a Concat what its rule assumes.
            return results
        if call.node.op == "Reshape":
            doubted = [case for case in doubted if not _empties(case[0], call.inputs[0])]
            if doubted:
                sizes = {case[0] for case in doubted} | {-1}
                wanted = call.sizes("shape", 1) or ()
                return [_renamed(call, 0, results[0], [axis for axis, size in enumerate(wanted) if size in sizes])]
            return results
        return [_renamed(call, position, fact, range(fact.rank or 0)) for position, fact in enumerate(results)]


def _open(place: int, axis: int) -> Expr:
    return fresh_symbol(f"in{place}_{axis}")


def _empties(size: Dim, operand: Fact) -> bool:
    """Whether the size comes to 0 only for an empty operand.

    A Reshape then copies another size for it, and either fails or gives an empty tensor of a shape that nobody meant.
    """
    count = None if operand.shape is None else product(operand.shape)
    return isinstance(size, Expr) and least(size) >= 0 and count is not None and exact_quotient(count, size) is not None


def _renamed(call: Call, position: int, fact: Fact, axes: Sequence[int]) -> Fact:
    """With sizes of their own on those of these axes that are open."""
    shape = fact.shape and tuple(
        call.fresh(position, axis) if axis in axes and not isinstance(size, int) else size
        for axis, size in enumerate(fact.shape)
    )
    return Fact(fact.dtype, shape, container=fact.container)
