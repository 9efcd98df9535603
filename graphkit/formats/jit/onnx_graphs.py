"""What `torch.onnx.export(verbose=True)` prints is an ONNX graph, once what the text leaves out is put back."""

from dataclasses import replace

from graphkit.formats.implied import USUAL_OPSET, ir_version_for, settle_opset
from graphkit.formats.jit.literals import as_float
from graphkit.formats.jit.onnx_constants import outline, type_constants
from graphkit.formats.jit.parser import Block, Statement
from graphkit.ir import ONNX, Document
from graphkit.ops.schema import nearest_signature
from graphkit.ops.versions import history

_OPSET_WITH_BRACES = 9  # What PyTorch 1.0 wrote.
_RETIRED_FLOAT_ATTRIBUTES = {"alpha", "beta", "bias", "max", "min", "ratio", "scale", "scales", "value"}


def is_onnx_graph(graph: Block) -> bool:
    statements = graph.all_statements()
    if any(statement.namespace == "onnx" for statement in statements):
        return True
    # Without namespaces, Constant, If and Loop alone could as well be TorchScript's own.
    ops = {statement.op for statement in statements if not _is_none(statement)}
    return (
        not any(statement.namespace for statement in statements)
        and all(map(history, ops))
        and bool(ops - {"Constant", "If", "Loop"})
    )


def adapt_to_onnx(graph: Block, document: Document, opset: int | None) -> Document:
    """Rewrites `graph` in place, and returns the document with its dialect, versions and remarks."""
    _omit_nones(graph)
    statements = graph.all_statements()
    for statement in statements:
        statement.namespace = statement.namespace or "onnx"
    standard = [statement for statement in statements if statement.namespace == "onnx"]
    usual = _OPSET_WITH_BRACES if document.braces else USUAL_OPSET
    opset, remarks = settle_opset(map(outline, standard), opset, usual, "TorchScript IR")
    for statement in standard:
        _restore_floats(statement, opset)
    remarks += type_constants(graph, opset)
    opsets = {"": opset} | {statement.namespace: 1 for statement in statements if statement.namespace != "onnx"}
    return replace(document, dialect=ONNX, opsets=opsets, ir_version=ir_version_for(opset), remarks=tuple(remarks))


def _is_none(statement: Statement) -> bool:
    is_primitive = statement.namespace in ("prim", "") and statement.op in ("Constant", "Undefined", "None")
    return is_primitive and not statement.attributes and not statement.inputs


def _omit_nones(graph: Block) -> None:
    """The exporter spells an omitted operand as a None constant."""
    nones = {info.name for statement in graph.all_statements() if _is_none(statement) for info in statement.outputs}
    for block in graph.walk() if nones else ():
        block.statements = [statement for statement in block.statements if not _is_none(statement)]
        for statement in block.statements:
            statement.inputs = ["" if name in nones else name for name in statement.inputs]
            while statement.inputs and not statement.inputs[-1] and statement.op != "Loop":
                statement.inputs.pop()


def _restore_floats(statement: Statement, opset: int) -> None:
    """`alpha=1` is a float that was printed without its point."""
    signature = nearest_signature("", statement.op, opset)
    kinds = signature.attributes if signature else {}
    for name, value in statement.attributes.items():
        is_retired_float = name not in kinds and statement.op != "ATen" and name in _RETIRED_FLOAT_ATTRIBUTES
        if is_retired_float or kinds.get(name) in ("float", "floats"):
            statement.attributes[name] = as_float(value)
