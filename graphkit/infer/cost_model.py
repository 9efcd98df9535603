"""What each node costs, from the inferred shapes."""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from itertools import filterfalse

from graphkit.infer.amounts import least_amount
from graphkit.infer.analysis import Analysis, Memo, per_analysis
from graphkit.infer.multiply_adds import MacCounter
from graphkit.infer.parameters import CLASSICAL_DOMAIN, attribute_parameters, weights
from graphkit.ir import Dim, Fact, Node, Value, dtypes
from graphkit.ir.dims import ceildiv, mul, product, total
from graphkit.ir.module_names import enclosing_paths
from graphkit.ir.modules import module_path
from graphkit.ir.placement import module_paths

_COSTS = Memo[Node, "Cost"]()


@dataclass(frozen=True, slots=True)
class Cost:
    """`bytes` is the size of the results and `macs` the multiply-adds of one run; None where a shape is unknown."""

    parameters: int = 0
    bytes: Dim = 0
    macs: Dim = 0
    weight_bytes: int = 0

    def with_weights(self, count: int, stored: int) -> "Cost":
        return Cost(self.parameters + count, self.bytes, self.macs, self.weight_bytes + stored)


_FREE = Cost()


def _bytes(fact: Fact) -> Dim:
    if fact.members is not None:
        return total(map(_bytes, fact.members))
    if fact.container == ("opaque",):
        return 0
    if fact.dtype in (None, "object") or fact.shape is None or fact.container:
        return None
    bits, count = dtypes.bits(fact.dtype or ""), product(fact.shape)
    return mul(count, bits // 8) if bits % 8 == 0 else ceildiv(mul(count, bits), 8)


def costs(analysis: Analysis) -> dict[Node, Cost]:
    """Costs that add up to the model's: a weight counts at its first consumer, and a local function at each call.

    A node in a loop's body counts for one trip. Multiply-adds are those of products and convolutions.
    """
    wiring, facts, counter = analysis.wiring, analysis.facts, MacCounter(analysis)
    unweighted: dict[Node, Cost] = _COSTS.of(analysis)
    by_result: dict[Hashable, Cost] = {}  # Most nodes cost only their result, and large graphs repeat few of those.
    for node in filterfalse(unweighted.__contains__, wiring.nodes()):
        if node.op == "Constant" or wiring.scope_of[node].function is not None:
            unweighted[node] = _FREE
            continue
        written = wiring.writes[node]
        macs = counter.macs(node) if node.op in counter.ops else 0
        fact = facts.get(written[0]) if len(written) == 1 and written[0] is not None else None
        key = node if fact is None or fact.container else (fact.dtype, fact.shape, macs)
        if (cost := by_result.get(key)) is None:
            size = total(_bytes(analysis.fact(value)) for value in written if value is not None)
            cost = by_result[key] = Cost(0, size, macs)
        unweighted[node] = cost
    found = {node: unweighted[node] for node in wiring.nodes()}
    _add_weights(found, analysis)
    for node in [node for node in found if node.domain == CLASSICAL_DOMAIN]:
        found[node] = found[node].with_weights(*attribute_parameters(node))
    return found


def _add_weights(found: dict[Node, Cost], analysis: Analysis) -> None:
    sums: dict[Hashable, Cost] = {}
    for value, count, stored in weights(analysis.wiring):
        reader = _first_reader(analysis, value)
        key = id(found[reader]), count, stored  # Hashing a symbolic cost is slow; none is freed meanwhile.
        if key not in sums:
            sums[key] = found[reader].with_weights(count, stored)
        found[reader] = sums[key]


def _first_reader(analysis: Analysis, value: Value) -> Node:
    """Inside the subgraph, if the value is only handed to one."""
    node = value.consumers[0]
    if analysis.document.dialect.passes_captures and value.name in node.inputs:
        from_end = node.inputs.index(value.name) - len(node.inputs)
        for scope in analysis.wiring.children.get(node, ()):
            inner = scope.inputs[from_end] if -from_end <= len(scope.inputs) else None
            if inner and inner.consumers and analysis.fact(inner).shape == analysis.fact(value).shape:
                return _first_reader(analysis, inner)
    return node


def scope_costs(analysis: Analysis) -> dict[str, Cost]:
    """The cost of each module by its path, such as "encoder/layer.0", with all within it; "" is the whole."""
    return {path: _sum(listed) for path, listed in costs_within(analysis).items()}


@per_analysis
def costs_within(analysis: Analysis) -> dict[str, list[Cost]]:
    """The costs of the nodes in each module."""
    paths = module_paths(analysis.wiring)
    own: dict[str, list[Cost]] = {"": []}
    for node, cost in costs(analysis).items():
        own.setdefault(paths[node] or "", []).append(cost)
    # Constants, which are placed by their readers, often stand at the top; the other nodes give the order.
    stated = (path for node in costs(analysis) if (path := module_path(node) or "") in own)
    within: dict[str, list[Cost]] = {outer: [] for path in dict.fromkeys(stated) for outer in enclosing_paths(path)}
    for path, listed in own.items():
        for outer in enclosing_paths(path):
            within.setdefault(outer, []).extend(listed)
    return within


def least_total(listed: Iterable[Cost], field: str) -> int:
    """What these costs rank by together. Those that are unknown add nothing."""
    return sum(least_amount(getattr(cost, field)) for cost in listed)


def _sum(listed: Sequence[Cost]) -> Cost:
    """Symbolic additions are slow, and few distinct sizes occur."""

    def counted(sizes: list[Dim]) -> Dim:
        return total(mul(size, count) for size, count in Counter(sizes).items())

    return Cost(
        sum(cost.parameters for cost in listed),
        counted([cost.bytes for cost in listed]),
        counted([cost.macs for cost in listed]),
        sum(cost.weight_bytes for cost in listed),
    )
