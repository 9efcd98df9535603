"""TorchScript IR to the common model."""

from dataclasses import replace

from graphkit.errors import LoadError
from graphkit.formats.jit import pasted
from graphkit.formats.jit.constants import settle_constants
from graphkit.formats.jit.held_values import Held, Supplier
from graphkit.formats.jit.literals import Boxed, Inline, Literal
from graphkit.formats.jit.onnx_graphs import adapt_to_onnx, is_onnx_graph
from graphkit.formats.jit.parser import Block, Parser, Statement
from graphkit.ir import ONNX, Attribute, Dialect, Document, Graph, Node, Remark, ValueInfo

TORCHSCRIPT = Dialect(
    "jit",
    "TorchScript",
    domains=("aten", "prim", "quantized"),
    identity="alias",
    rules="graphkit.lower.aten",
    builder="graphkit.lower.aten.torchscript:TorchScriptBuilder",
)
# Before March 2018 no operator had a namespace. Lower-case ones were ATen's, and the rest ONNX's, but for these.
_OLD_PRIMITIVES = {
    *("Constant", "CppOp", "Eval", "FusionGroup", "GraphExecutor", "If", "Loop", "Print"),
    *("ReplaceIfUndef", "TensorTest", "Undefined"),
}
_ONNX_BLOCKS = {"If": ("then_branch", "else_branch"), "Loop": ("body",), "Scan": ("body",)}


def read_jit(text: str, *, opset: int | None = None, graph: int = 0, held: Held | None = None) -> Document:
    """Reads the graph numbered `graph`, from 0. `opset` is for a graph of onnx:: nodes."""
    text = pasted.as_printed(text)
    starts = pasted.graph_starts(text)
    if not starts:
        raise Parser(text, pasted.first_node(text) or 0).error("the IR's beginning, 'graph(%...', is missing")
    if not isinstance(graph, int) or not 0 <= graph < len(starts):
        raise LoadError(f"graph={graph!r} is out of range: the text holds {len(starts)}, numbered from 0")
    block, braces = _parse(pasted.without_log_prefix(text, starts[graph]), starts[graph])

    remarks = []
    if len(starts) > 1:
        message = f"the text holds {len(starts)} graphs, and this is graph={graph}; the last is graph={len(starts) - 1}"
        remarks.append(Remark("several-graphs", message))
    supplier = Supplier(block, held or Held())
    remarks += supplier.supply()
    document = Document(Graph(), "jit", TORCHSCRIPT, braces=braces)
    if is_onnx_graph(block):
        document = adapt_to_onnx(block, document, opset)
    remarks += settle_constants(block)
    main = replace(_graph(block, "graph", document.dialect, {}), initializers=tuple(supplier.initializers.values()))
    return replace(document, graph=main, remarks=(*remarks, *document.remarks))


def _parse(text: str, start: int) -> tuple[Block, bool]:
    parser = Parser(text, start)
    try:
        return parser.graph(), parser.braces
    except LoadError as error:
        rejoined = Parser(pasted.without_hard_wraps(text, start, parser.position), start)
        try:
            return rejoined.graph(), rejoined.braces
        except LoadError:
            raise error from None


def _graph(block: Block, name: str, dialect: Dialect, visible: dict[str, ValueInfo]) -> Graph:
    written = [info for statement in block.statements for info in statement.outputs]
    visible.update((info.name, info) for info in (*block.inputs, *written))
    nodes = tuple([_node(statement, dialect, visible) for statement in block.statements])
    outputs = tuple(visible.get(result) or ValueInfo(result) for result in block.results)
    returned = set(block.results)
    declared = [info for info in written if info.name not in returned and (dialect is not ONNX or info.type.dtype)]
    return Graph(nodes, tuple(block.inputs), outputs, value_info=tuple(declared), name=name)


def _node(statement: Statement, dialect: Dialect, visible: dict[str, ValueInfo]) -> Node:
    op = "FusionGroup" if statement.op == "fusion_group" else statement.op
    domain = statement.namespace or ("prim" if op in _OLD_PRIMITIVES else "onnx" if op[0].isupper() else "aten")
    block_names: tuple[str, ...] = ()
    if dialect is ONNX and domain == "onnx":
        domain, block_names = "", _ONNX_BLOCKS.get(op, ())
    node_name = str(statement.attributes.pop("onnx_name", ""))
    attributes = [_attribute(name, literal) for name, literal in statement.attributes.items()]
    for position, block in enumerate(statement.blocks):
        name = block_names[position] if position < len(block_names) else f"block{position}"
        attributes.append(Attribute(name, "graph", _graph(block, name, dialect, visible)))
    if statement.subgraph:
        attributes.append(Attribute("Subgraph", "graph", _graph(statement.subgraph, op, dialect, {})))
    outputs = tuple([info.name for info in statement.outputs])
    return Node(op, tuple(statement.inputs), outputs, tuple(attributes), node_name, domain, tuple(statement.details))


def _attribute(name: str, literal: Literal) -> Attribute:
    if isinstance(literal, Boxed):
        return Attribute.of(name, literal.number)
    return Attribute.of(name, literal.array if isinstance(literal, Inline) else literal)
