"""Choosing the float32 places: those that must be, and those that save Casts."""

from collections.abc import Collection

from graphkit.ir import Node, Value
from graphkit.repairs.precision.cut import smallest_side
from graphkit.repairs.precision.layout import CASTS, FIXED, HALF, Layout, Place, Port, is_quantizing

PRODUCTS = frozenset(
    ["MatMul", "Gemm", "Einsum", "Conv", "ConvTranspose", "DeformConv", "RNN", "GRU", "LSTM", "Attention"]
).union(["FusedConv", "FusedGemm", "FusedMatMul", "GroupQueryAttention", "MatMulNBits", "MultiHeadAttention"])
_MIN_LARGE_WEIGHT = 4096
# Stands for all that is float16 already.
_HALVED = Port(None, 0)


class Planner:
    """`heavy` places are float16 unless they have to be float32: products, readers of large weights, chosen ports."""

    def __init__(self, layout: Layout, required: Collection[Place], float16_ports: bool) -> None:
        self.layout = layout
        self._nets = [_net(layout, value) for value in layout.values if _can_be_cast(layout, value)]
        self._ties = [layout.places(value) for value in layout.values if layout.analysis.fact(value).container]
        self._required = [FIXED, *required, *(() if float16_ports else layout.model_ports)]
        self.heavy: list[Place] = [node for node in layout.nodes if _is_heavy(layout, node)]
        is_mixed = any(_HALVED in net for net in self._nets) or any(map(is_quantizing, layout.wiring.nodes()))
        # In a float32 model with no heavy node to pull at the cut, the fewest Casts would be none at all.
        pulled = self.heavy if is_mixed or any(node not in required for node in self.heavy) else layout.nodes
        ports = layout.model_ports if float16_ports else ()
        self._pulled = [_HALVED, *pulled, *ports]
        self.heavy += ports

    def wide(self, further: Collection[Place] = ()) -> frozenset[Place]:
        return frozenset(smallest_side(self._nets, self._ties, [*self._required, *further], self._pulled))


def _can_be_cast(layout: Layout, value: Value) -> bool:
    """A constant is stored in whichever dtype is needed."""
    return layout.source(value) is value and (value in layout.writer or value.constant is None)


def _net(layout: Layout, value: Value) -> list[Place]:
    casts = [node for node in (value.producer, *value.consumers) if node and node.op in CASTS]
    sides = (fact for node in casts for fact in (*layout.analysis.inputs(node)[:1], *layout.analysis.outputs(node)))
    return [*layout.places(value), *([_HALVED] if any(fact.dtype == HALF for fact in sides) else [])]


def weight_bytes(layout: Layout, node: Node) -> int:
    weights = (layout.source(value).constant for value in layout.wiring.reads[node] if value and value in layout.values)
    return sum(tensor.nbytes for tensor in weights if tensor)


def _is_heavy(layout: Layout, node: Node) -> bool:
    return node.op in PRODUCTS or weight_bytes(layout, node) >= 4 * _MIN_LARGE_WEIGHT
