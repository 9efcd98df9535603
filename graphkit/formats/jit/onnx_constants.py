"""`Tensor = onnx::Constant[value={1}]` shows neither a dtype nor a rank. Its consumers settle both."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from graphkit.formats.jit.literals import Boxed, Inline, as_array
from graphkit.formats.jit.parser import Block, Statement
from graphkit.formats.jit.remarks import about_values
from graphkit.ir import Remark, ValueInfo, dtypes
from graphkit.ops.schema import Signature, onnx_signature

_VECTOR_OPERANDS = {
    "ConstantOfShape": (0,),
    "Slice": (1, 2, 3, 4),
    "Pad": (1, 3),
    **dict.fromkeys(("Expand", "Reshape", "Split", "Squeeze", "Tile", "TopK", "Unsqueeze"), (1,)),
}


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
    implied = _spread_dtypes(statements, declared, opset)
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


def _spread_dtypes(statements: list[Statement], declared: dict[str, ValueInfo], opset: int) -> dict[str, str]:
    """Spreads the known types, nearest first, to the values that must share them."""
    known = {name: info.type.dtype for name, info in declared.items() if info.type.dtype}
    groups_of: dict[str, list[list[str]]] = defaultdict(list)
    for statement in statements:
        for group, dtype in _same_typed(statement, opset):
            for name in group:
                groups_of[name].append(group)
                if dtype:
                    known.setdefault(name, dtype)
    queue = list(known)
    for name in queue:
        for group in groups_of[name]:
            while group:
                if (other := group.pop()) not in known:
                    known[other] = known[name]
                    queue.append(other)
    return known


def _same_typed(statement: Statement, opset: int) -> Iterator[tuple[list[str], str | None]]:
    """Groups of values that have one dtype, each with that type if the node fixes it."""
    outputs = [info.name for info in statement.outputs]
    value = statement.attributes.get("value")
    if statement.op == "Loop" and statement.blocks:
        body = statement.blocks[0]
        ports = [info.name for info in body.inputs]
        yield [*statement.inputs[:1], *ports[:1]], "int64"
        yield [*statement.inputs[1:2], *ports[1:2], *body.results[:1]], "bool"
        for carried in zip(statement.inputs[2:], ports[2:], body.results[1:], outputs, strict=False):
            yield list(carried), None
    elif statement.op == "If":
        for merged in zip(outputs, *(block.results for block in statement.blocks), strict=False):
            yield list(merged), None
    elif statement.op == "Cast" and isinstance(code := statement.attributes.get("to"), int):
        yield outputs, dtypes.from_onnx(code)
    elif isinstance(value, Inline):
        yield outputs, value.array.dtype.name
    elif statement.op == "Pow":  # The exporter gives the exponent the base's type, though ONNX does not require it.
        yield [*statement.inputs, *outputs], None
    elif signature := onnx_signature("", statement.op, opset):
        yield from _by_signature(signature, statement.inputs, outputs)


def _by_signature(
    signature: Signature, inputs: list[str], outputs: list[str]
) -> Iterable[tuple[list[str], str | None]]:
    groups: dict[str, tuple[list[str], str | None]] = {}
    for names, formal_at in ((inputs, signature.input), (outputs, signature.output)):
        for position, name in enumerate(names):
            if name and (formal := formal_at(position)):
                only = min(formal.allowed) if len(formal.allowed) == 1 else None
                groups.setdefault(formal.variable, ([], only if only in dtypes.ALL else None))[0].append(name)
    return groups.values()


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
    positions = (1,) if statement.op.startswith("Reduce") else _VECTOR_OPERANDS.get(statement.op, ())
    return [name for position, name in enumerate(statement.inputs) if position in positions]
