"""Operators that ONNX has withdrawn or never had. `lower/retired` says what each of them means."""

from collections.abc import Iterator

from graphkit.infer.analysis import Analysis
from graphkit.ir import Node, dtypes
from graphkit.lower.retired.borrowed import BORROWED
from graphkit.ops.versions import history
from graphkit.repairs.queries import nodes_of
from graphkit.rewrite.finding import Finding, finding
from graphkit.rewrite.offers import offer
from graphkit.rewrite.opsets.conversion import is_retired, opset_at, runs_at
from graphkit.rewrite.opsets.expansion import by_lowering
from graphkit.rewrite.registry import code, define_pass, document_check
from graphkit.runtime import kernels

RETIRED = code("retired-operator", "The operator was experimental and is no longer part of ONNX.")
REPLACE_RETIRED = define_pass(
    "replace_retired_operators", "Writes each withdrawn experimental operator in standard operators."
)
FOREIGN = code("foreign-operator", "The operator is another library's, such as TensorFlow's Erfc, and ONNX lacks it.")
REPLACE_FOREIGN = define_pass(
    "replace_foreign_operators", "Writes each operator of TensorFlow, NumPy or PyTorch in standard operators."
)

_FILLS = ("ConstantFill", "ConstantLike")  # They have passes of their own.
# The runtime's kernels have no defaults for these, though its definitions call them optional.
_NEEDED = {
    "Crop": ("border",),
    "ImageScaler": ("bias",),
    "ParametricSoftplus": ("alpha", "beta"),
    "ScaledTanh": ("alpha", "beta"),
}


def _may_be_retired(domain: str, op: str) -> bool:
    return not domain and op not in _FILLS and (op == "MeanVarianceNormalization" or not history(op))


@document_check
def retired_operators(analysis: Analysis) -> Iterator[Finding]:
    for node in nodes_of(analysis, _may_be_retired):
        if is_retired(node, opset_at(analysis, node)):
            found = _finding(analysis, node).superseding()
            name = REPLACE_FOREIGN if found.code == FOREIGN else REPLACE_RETIRED
            yield offer(found, analysis, node, name, by_lowering, f"wrote {node.label} in standard operators")


def _finding(analysis: Analysis, node: Node) -> Finding:
    if node.op in BORROWED:
        return finding(FOREIGN, f"{node.label} is an operator of TensorFlow, NumPy or PyTorch that ONNX lacks", node)
    message = f"{node.label} is an experimental operator that ONNX has withdrawn"
    if node.op == "ATen":
        message = f"{node.label} calls PyTorch's {node.attr('operator')!r}, which only Caffe2 could run"
    if _still_runs(analysis, node):
        return finding(RETIRED, f"{message}; this runtime still runs it", node, severity="warning")
    return finding(RETIRED, message, node)


def _still_runs(analysis: Analysis, node: Node) -> bool:
    opset = opset_at(analysis, node)
    if not runs_at(node, opset) or not all(map(node.attribute, _NEEDED.get(node.op, ()))):
        return False
    dtype = analysis.inputs(node)[0].dtype if node.inputs else None
    served = {name for kernel in kernels.kernels("", node.op, opset) for name in kernel.types.get("T", ())}
    return dtype is None or f"tensor({dtypes.schema_name(dtype)})" in served
