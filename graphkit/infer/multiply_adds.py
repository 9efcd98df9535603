"""The multiply-adds of a node's products, convolutions, recurrences and attention, from the inferred shapes."""

from collections.abc import Callable, Hashable, Sequence
from functools import partial

from graphkit.infer.analysis import Analysis
from graphkit.infer.call import ABSENT, Call, Undecided, operands_of
from graphkit.infer.engine import Engine
from graphkit.infer.parameters import CLASSICAL_DOMAIN
from graphkit.infer.rules.products import einsum_sizes
from graphkit.ir import Dim, Fact, Function, Node, Shape
from graphkit.ir.dims import add, mul, product, total
from graphkit.ir.lists import list_items
from graphkit.ir.traversal import call_order

_UNSEEN_MODULE = "module"  # The domain of an fx graph's call of a module, which may do any work.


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
    if len(call.inputs) == 1:
        return 0
    found = einsum_sizes(call)
    return None if found is None else product((*found[0].values(), *found[1]))


def _tensors(operands: Sequence[Fact]) -> list[Fact]:
    """TorchScript passes a list where torch.export passes its members."""
    flat = (member for fact in operands for member in (fact.members or (fact,)))
    return [fact for fact in flat if fact.container != ("opaque",)]


def _torch_recurrent(call: Call, results: Sequence[Fact]) -> Dim:
    """Each step of each sample passes through each matrix once. A cell's state, which comes first, has rank 2 too."""
    x, *others = map(_shape, _tensors(call.inputs))
    matrices = [product(shape) for shape in others if len(shape) == 2]
    if len(matrices) < 2:
        raise Undecided
    return mul(product(x[:-1]), total(matrices[-2:] if call.node.op.endswith("_cell") else matrices))


def _tensordot(call: Call, results: Sequence[Fact]) -> Dim:
    axes = call.operand(2).items if len(call.inputs) > 2 else call.integers("dims_self")
    if axes is None:
        return None
    summed = (_shape(call.operand(0))[axis] if isinstance(axis, int) else None for axis in axes)
    return product((*_shape(results[0]), *summed))


def _summed_products(call: Call, results: Sequence[Fact]) -> Dim:
    return product(_shape(call.operand(1)) + _shape(results[0])[-1:])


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
    ("aten", "conv1d conv2d conv3d _convolution_mode linear", _per_weight(1)),
    ("aten", "bilinear", _per_weight(2)),
    ("aten", "_convolution convolution", _torch_conv),
    ("aten", "conv_transpose1d conv_transpose2d conv_transpose3d", _transposed_conv),
    ("aten", "matmul linalg_matmul mm bmm mv dot vdot inner _int_mm _scaled_mm", _matrix_product(0)),
    ("aten", "addmm baddbmm addmv", _matrix_product(1)),
    ("aten", "addbmm", _summed_products),
    ("aten", "einsum", _einsum),
    ("aten", "tensordot", _tensordot),
    ("aten", "lstm gru rnn_tanh rnn_relu lstm_cell gru_cell rnn_tanh_cell rnn_relu_cell", _torch_recurrent),
    ("aten", "scaled_dot_product_attention _scaled_dot_product_flash_attention_for_cpu", _attention),
    ("aten", "_scaled_dot_product_flash_attention _scaled_dot_product_efficient_attention", _attention),
    ("aten", "_scaled_dot_product_cudnn_attention", _attention),
    ("aten", "_native_multi_head_attention _transformer_encoder_layer_fwd mkldnn_rnn_layer _cudnn_rnn", _uncounted),
    ("aten", "_trilinear _grouped_mm linalg_multi_dot conv_tbc convolution_backward", _uncounted),
    ("transformers", "grouped_mm_fallback", _uncounted),
    ("torchvision", "deform_conv2d", _per_weight(1)),
    ("higher_order", "flex_attention", _uncounted),
]
_MACS = {(domain, op): macs for domain, ops, macs in _MULTIPLIERS for op in ops.split()}


class MacCounter:
    """Multiply-adds of nodes, and of the local functions that they call."""

    def __init__(self, analysis: Analysis) -> None:
        self._analysis, self._engine = analysis, Engine()
        self._known: dict[Hashable, Dim] = {}
        self.ops = {op for _, op in _MACS} | {function.name for function in analysis.document.functions}
        if not analysis.document.is_onnx:
            self.ops |= {node.op for node in analysis.wiring.nodes() if node.domain == _UNSEEN_MODULE}
        self._totals: dict[Function, Dim] = {}
        for function in call_order(analysis.wiring)[0]:
            self._totals[function] = total(self.macs(node) for graph in function.body.walk() for node in graph.nodes)

    def macs(self, node: Node) -> Dim:
        analysis, key = self._analysis, (node.domain, node.op)
        if callee := analysis.wiring.callee(node):
            return self._totals.get(callee)  # None for a function that calls itself.
        if key not in _MACS:
            return None if node.domain == _UNSEEN_MODULE else 0
        operands, results = operands_of(analysis, node), analysis.outputs(node)
        opsets = analysis.wiring.scope_of[node].opsets
        if key == ("aten", "einsum") and node.attribute("equation") is None:
            node, operands = self._with_equation(node), _tensors(operands[1:2])
        facts = [(fact.shape, fact.items, fact.members, fact is ABSENT) for fact in operands + results]
        question = (key, node.attributes, *facts)
        if question not in self._known:
            try:
                macs = _MACS[key](Call(node, operands, opsets, self._engine), results)
            except (Undecided, LookupError):
                macs = None
            self._known[question] = macs
        return self._known[question]

    def _with_equation(self, einsum: Node) -> Node:
        """To TorchScript it is the first operand."""
        value = self._analysis.wiring.operand(einsum, 0)
        equation = value.producer.attr("value") if value and value.producer else None
        return Node.of("Einsum", (), einsum.outputs, equation=equation)
