"""What each node costs, from the inferred shapes."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import filterfalse

from graphkit.infer.amounts import least_amount
from graphkit.infer.analysis import Analysis, Memo, per_analysis
from graphkit.infer.call import ABSENT, Call, Undecided, operands_of
from graphkit.infer.engine import Engine
from graphkit.infer.parameters import CLASSICAL_DOMAIN, attribute_parameters, parameter_count, weight_of
from graphkit.infer.rules.products import einsum_sizes
from graphkit.ir import Dim, Fact, Function, Node, Shape, Value, dtypes
from graphkit.ir.dims import add, ceildiv, mul, product, total
from graphkit.ir.lists import list_items
from graphkit.ir.module_names import enclosing_paths
from graphkit.ir.placement import module_paths
from graphkit.ir.traversal import call_order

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


def _shape(fact: Fact) -> Shape:
    if fact.shape is None:
        raise Undecided
    return fact.shape


def _per_weight(weights: int) -> Callable[[Call, Sequence[Fact]], Dim]:
    """Each result element takes one filter, or one row, of the weights."""
    return lambda call, results: product(_shape(results[0]) + _shape(call.operand(weights))[1:])


def _transposed_conv(call: Call, results: Sequence[Fact]) -> Dim:
    return product(_shape(call.operand(0)) + _shape(call.operand(1))[1:])


def _torch_conv(call: Call, results: Sequence[Fact]) -> Dim:
    transposed = call.operand(6).items or (call.node.attr("transposed", 0),)
    return (_transposed_conv if transposed[0] else _per_weight(1))(call, results)


def _matrix_product(left: int) -> Callable[[Call, Sequence[Fact]], Dim]:
    def macs(call: Call, results: Sequence[Fact]) -> Dim:
        transposed = call.node.attr("transA") or call.node.attr("trans_a")
        rows = 0 if call.node.attr("transBatchA") else -2
        return product((*_shape(results[0]), _shape(call.operand(left))[rows if transposed else -1]))

    return macs


def _recurrent(call: Call, results: Sequence[Fact]) -> Dim:
    weights = add(product(_shape(call.operand(1))), product(_shape(call.operand(2))))
    return product((*_shape(call.operand(0))[:2], weights))


def _einsum(call: Call, results: Sequence[Fact]) -> Dim:
    if len(call.inputs) < 2:
        return 0
    found = einsum_sizes(call)
    return None if found is None else product((*found[0].values(), *found[1]))


def _attention(call: Call, results: Sequence[Fact], past_key: int | None = None) -> Dim:
    """The scores, then the weighted sum of the values. `past_key` is the position of that operand."""
    query = _shape(call.operand(0))
    past = ABSENT if past_key is None else call.operand(past_key)
    seen = add(_shape(call.operand(1))[-2], 0 if past is ABSENT else _shape(past)[-2])
    return mul(add(product(query), product(_shape(results[0]))), seen)


def _grouped_attention(call: Call, results: Sequence[Fact]) -> Dim:
    return product((2, *_shape(results[0]), _shape(results[1])[-2]))


def _projecting_attention(call: Call, results: Sequence[Fact]) -> Dim:
    tokens, past = _shape(call.operand(0))[:2], call.operand(4 if call.node.op == "Attention" else 8)
    seen = add(tokens[1], 0 if past is ABSENT else _shape(past)[-2])
    return add(product(tokens + _shape(call.operand(1))), product((2, *_shape(results[0]), seen)))


def _linear_model(call: Call, results: Sequence[Fact]) -> Dim:
    return mul(_shape(results[0])[0], len(list_items(call.node.attribute("coefficients"))))


def _uncounted(call: Call, results: Sequence[Fact]) -> Dim:
    """The operator multiplies, so none would be wrong."""
    return None


_MULTIPLIERS: list[tuple[str, str, Callable[[Call, Sequence[Fact]], Dim]]] = [
    ("", "Conv ConvInteger DeformConv", _per_weight(1)),
    ("", "QLinearConv", _per_weight(3)),
    ("", "ConvTranspose", _transposed_conv),
    ("", "MatMul MatMulInteger QLinearMatMul Gemm", _matrix_product(0)),
    ("", "RNN GRU LSTM", _recurrent),
    ("", "Einsum", _einsum),
    ("", "Attention", partial(_attention, past_key=4)),
    (CLASSICAL_DOMAIN, "LinearRegressor LinearClassifier", _linear_model),
    ("com.microsoft.nchwc", "Conv", _per_weight(1)),
    ("com.ms.internal.nhwc", "Conv", _per_weight(1)),
    ("com.ms.internal.nhwc", "QLinearConv", _per_weight(3)),
    ("com.ms.internal.nhwc", "ConvTranspose", _transposed_conv),
    ("com.ms.internal.nhwc", "QLinearConvTranspose", _uncounted),
    ("com.microsoft", "FusedConv NhwcConv NhwcFusedConv", _per_weight(1)),
    ("com.microsoft", "ConvTransposeWithDynamicPads", _transposed_conv),
    ("com.microsoft", "QLinearConv", _per_weight(3)),
    ("com.microsoft", "FusedGemm QGemm FusedMatMul TransposeMatMul GemmFastGelu MatMulNBits", _matrix_product(0)),
    ("com.microsoft", "DynamicQuantizeMatMul MatMulIntegerToFloat MatMulInteger16 MatMulBnb4", _matrix_product(0)),
    ("com.microsoft", "FusedMatMulActivation GemmFloat8 MatMulFpQ4 MatMulPacked QOrderedMatMul", _matrix_product(0)),
    ("com.microsoft", "MatMulBlockQuantizedFp4Weight MatMulBlockQuantizedFp8Weight", _matrix_product(0)),
    ("com.microsoft", "MatMulNBitsMlp MatMulNBitsQkv MatMulNBitsQLoRA SparseToDenseMatMul MoE QMoE", _uncounted),
    ("com.microsoft", "MoEPacked AttnLSTM CausalConvWithState VarlenCausalConvWithState WordConvEmbedding", _uncounted),
    ("com.microsoft", "DecoderAttention DecoderMaskedSelfAttention DecoderMaskedMultiHeadAttention", _uncounted),
    ("com.microsoft", "PackedAttention PackedMultiHeadAttention PagedAttention SparsePagedAttention", _uncounted),
    ("com.microsoft", "SparseAttention DynamicSparseAttention LinearAttention LongformerAttention", _uncounted),
    ("com.microsoft", "QOrderedAttention QOrderedLongformerAttention", _uncounted),
    ("com.microsoft", "DynamicQuantizeLSTM", _recurrent),
    ("com.microsoft", "MultiHeadAttention", partial(_attention, past_key=6)),
    ("com.microsoft", "GroupQueryAttention", _grouped_attention),
    ("com.microsoft", "Attention QAttention", _projecting_attention),
    ("caffe2", "Conv Conv1D Conv2D Conv3D ConvRelu Int8Conv Int8ConvRelu FC Int8FC", _per_weight(1)),
    ("caffe2", "ConvTranspose Int8ConvTranspose", _transposed_conv),
    ("caffe2", "MatMul BatchMatMul", _matrix_product(0)),
    ("aten", "conv1d conv2d conv3d linear", _per_weight(1)),
    ("aten", "_convolution convolution", _torch_conv),
    ("aten", "conv_transpose1d conv_transpose2d conv_transpose3d", _transposed_conv),
    ("aten", "matmul mm bmm mv dot", _matrix_product(0)),
    ("aten", "addmm baddbmm addmv", _matrix_product(1)),
    ("aten", "scaled_dot_product_attention", _attention),
]
_MACS = {(domain, op): macs for domain, ops, macs in _MULTIPLIERS for op in ops.split()}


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
    wiring, facts, counter = analysis.wiring, analysis.facts, _MacCounter(analysis)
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
    _add_weights(found, wiring.values())
    for node in [node for node in found if node.domain == CLASSICAL_DOMAIN]:
        found[node] = found[node].with_weights(*attribute_parameters(node))
    return found


def _add_weights(found: dict[Node, Cost], values: Iterable[Value]) -> None:
    sums: dict[Hashable, Cost] = {}
    for value in values:
        is_stored = value.tensor is not None or (value.producer is not None and value.producer.op == "Constant")
        if is_stored and value.consumers and (tensor := weight_of(value)) is not None:
            cost, count = found[value.consumers[0]], parameter_count(value, tensor)
            key = id(cost), count, tensor.nbytes  # Hashing a symbolic cost is slow; none is freed meanwhile.
            if key not in sums:
                sums[key] = cost.with_weights(count, tensor.nbytes)
            found[value.consumers[0]] = sums[key]


class _MacCounter:
    """Multiply-adds of nodes, and of the local functions that they call."""

    def __init__(self, analysis: Analysis) -> None:
        self._analysis, self._engine = analysis, Engine()
        self._known: dict[Hashable, Dim] = {}
        self.ops = {op for _, op in _MACS} | {function.name for function in analysis.document.functions}
        self._totals: dict[Function, Dim] = {}
        for function in call_order(analysis.wiring)[0]:
            self._totals[function] = total(self.macs(node) for graph in function.body.walk() for node in graph.nodes)

    def macs(self, node: Node) -> Dim:
        analysis, key = self._analysis, (node.domain, node.op)
        if callee := analysis.wiring.callee(node):
            return self._totals.get(callee)  # None for a function that calls itself.
        if key not in _MACS:
            return 0
        operands, results = operands_of(analysis, node), analysis.outputs(node)
        question = (key, node.attributes, *[(fact.shape, fact.items, fact is ABSENT) for fact in operands + results])
        if question not in self._known:
            try:
                macs = _MACS[key](Call(node, operands, analysis.wiring.scope_of[node].opsets, self._engine), results)
            except (Undecided, LookupError):
                macs = None
            self._known[question] = macs
        return self._known[question]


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
    within: dict[str, list[Cost]] = {}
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
