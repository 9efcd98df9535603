"""`Tensor = onnx::Constant[value={1}]` shows neither a dtype nor a rank. Its consumers settle both."""

from graphkit.formats.implied import implied_dtypes, vector_operands
from graphkit.formats.jit.literals import Boxed, Inline, as_array
from graphkit.formats.jit.parser import Block, Statement
from graphkit.formats.remarks import about_values
from graphkit.ir import Attribute, Graph, Node, Remark, ValueInfo, dtypes


def type_constants(graph: Block, opset: int) -> list[Remark]:
    statements = [statement for statement in graph.all_statements() if statement.namespace == "onnx"]
    boxed = [
        (statement, value)
        for statement in statements
        if isinstance(value := statement.attributes.get("value"), Boxed) and len(statement.outputs) == 1
        if statement.op == "ConstantOfShape" or statement.outputs[0].type.dtype is None
    ]
    if not boxed:
        return []
    declared = graph.declarations()
    implied = _implied_dtypes(statements, declared, opset)
    vectors = _vectors(statements, declared)
    deduced = []
    for statement, value in boxed:
        output, is_fill = statement.outputs[0], statement.op == "ConstantOfShape"
        dtype = output.type.dtype or implied.get(output.name)
        if dtype is None or (isinstance(value.number, float) and not dtypes.is_float(dtype)):
            dtype = "float32" if is_fill or isinstance(value.number, float) else "int64"
        array = as_array([value.number], dtype)
        statement.attributes["value"] = Inline(
            array if is_fill or output.name in vectors else array.reshape(()), value.rounded
        )
        if output.type.dtype is None:
            deduced.append(output.name)
    return about_values("untyped-constant", "the TorchScript IR gives no type for {}; the use implies one", deduced)


def _implied_dtypes(statements: list[Statement], declared: dict[str, ValueInfo], opset: int) -> dict[str, str]:
    stated = {name: info.type.dtype for name, info in declared.items() if info.type.dtype}
    for statement in statements:
        if isinstance(value := statement.attributes.get("value"), Inline):
            for info in statement.outputs:
                stated.setdefault(info.name, value.array.dtype.name)
    return implied_dtypes(map(outline, statements), stated, opset)


def outline(statement: Statement) -> Node:
    """The statement's ports, its blocks' ports, and its attributes as they were printed."""
    plain = [Attribute(name, "undefined", value) for name, value in statement.attributes.items() if name != "onnx_name"]
    blocks = tuple(Graph((), tuple(one.inputs), tuple(map(ValueInfo, one.results))) for one in statement.blocks)
    outputs = tuple(info.name for info in statement.outputs)
    return Node(statement.op, tuple(statement.inputs), outputs, (*plain, Attribute("", "graphs", blocks)))


def _vectors(statements: list[Statement], declared: dict[str, ValueInfo]) -> set[str]:
    """The values that need an axis, and those that they get their rank from."""
    producers = {info.name: statement for statement in statements for info in statement.outputs}
    pending = [name for statement in statements for name in _vector_operands(statement, declared)]
    vectors: set[str] = set()
    while pending:
        name = pending.pop()
        if name not in vectors and (producer := producers.get(name)):
            vectors.add(name)
            source = producers.get(producer.inputs[0]) if producer.inputs else None
            if producer.op in ("Add", "Sub", "Mul", "Div", "Neg", "Cast", "Identity"):
                pending += producer.inputs
            elif producer.op == "Gather" and source and source.op == "Shape":
                pending += producer.inputs[1:]
    return vectors


def _vector_operands(statement: Statement, declared: dict[str, ValueInfo]) -> list[str]:
    if statement.op == "Concat":
        return statement.inputs
    if statement.op == "Unsqueeze" and isinstance(axes := statement.attributes.get("axes"), tuple):
        return statement.inputs if len(axes) in axes else []  # An axis past the new ones means that there was one.
    if statement.op == "Gather" and statement.inputs and statement.outputs:
        data = declared.get(statement.inputs[0])
        keeps_rank = (
            data is not None and data.type.rank is not None and data.type.rank == statement.outputs[0].type.rank
        )
        return statement.inputs[1:] if keeps_rank else []
    return vector_operands(statement.op, statement.inputs)
