"""The text of `onnx.helper.printable_graph`, from onnx 1.1 on. Subgraphs follow their graph, each with its own."""

import re
from collections import defaultdict, deque
from dataclasses import dataclass, replace
from functools import cache
from itertools import pairwise
from typing import Any

import onnx
from google.protobuf import text_format

from graphkit.formats.onnx.prints.restoring import Untyped, restore
from graphkit.formats.onnx.prints.scanning import QUOTED, WORDS, PrintScanner, as_printed
from graphkit.formats.onnx.reader import read_type
from graphkit.formats.remarks import about_values
from graphkit.formats.scanner import token
from graphkit.ir import UNKNOWN, Attribute, Dim, Document, Fact, Graph, Node, Remark, Tensor, ValueInfo, symbol
from graphkit.ir.wiring import Wiring
from graphkit.ops.schema import onnx_operators

_WITH_DEFAULTS = "optional inputs with matching initializers"
_OPENING = rf"(?:\(|\( \) (?:{_WITH_DEFAULTS}|initializers) \(|\{{)[ \t]*+\n"
# Names are printed bare, and may hold anything but a line end. A gap may hold a reply's quote marks.
LANDMARK = re.compile(
    rf"(?<![\w.])graph[ \xa0](?:(?! graph ).){{0,300}}?[ \xa0]?+{_OPENING}[\s>]*+"
    r"(?:%[^\n]{0,999}?(?:\[(?:[A-Z]|Unknown type|\])|(?<! :) = \w++[\[(])|return(?: %|[ \t]*+\n))"
)
TRACE = re.compile(r"(?m)^[\s>]{0,99}+%[^\n:]{1,300}? = [A-Z]\w*+(?:\[\w++ = [^\n]{0,999}\])?\((?:%[^\n]*)?\)[ \t]*+$")
_HEADER = token(rf"graph(?: ({WORDS}))?? *+(?={_OPENING})")
_SECTION = token(rf"(?:({_WITH_DEFAULTS}|initializers) )?\(")
_PORT = token(r"%(.*)\[(?:([A-Z][A-Z\d]*+)(?:, (.*))?|Unknown type (\w++))?\][ \t]*+(?=\n)")
_OPERATOR = token(r"(?:%(.*?) = )??(?<![^\s])([A-Za-z_][\w.:]*+)(?=[\[(])")
_OPERANDS = re.compile(r"\((?:%(.*))?\)[ \t]*+(?=\n)")
_RETURN = token(rf"return(?: %({WORDS}))?[ \t]*+\n\s*+\}}")
_ATTRIBUTE = token(r"([^\s=\]]++) =")
_OMITTED = token(r"<(?:Sparse )?Tensor>|(?=[,\]])")  # Markdown takes `<Tensor>` for a tag, and drops it.
_OMITTED_LIST = token(r"\[<(Sparse )?Tensor>, \.\.\.\]")
_GRAPH_NAME = token(r"<graph ?(.*?)>(?=, |\]\(| \])")
_TYPE = token(rf"<Type Proto ((?:{QUOTED}|[\w\s:{{}}-])*+)>?")  # Its ">" starts a line, as a quote mark does.
_SCALAR, _SCALAR_END, _EMPTY = token(r"<Scalar Tensor \["), token(r"\]>"), token("<Unknown>")
_BODY, _CLOSE, _OPEN_SQUARE, _CLOSE_SQUARE = map(token, (r"\{", r"\)", r"\[", r"\]"))
_SHORTENED = re.compile(r"\.\.\.<\+len=\d+>\Z")
_CONTAINERS = {f"{name}_type": (name,) for name in ("sequence", "optional", "opaque")}
# Sizes are joined by "x", which their names may hold too: in one of these words, before "_", or at either end.
_WITH_X = (
    "aux|axes|axis|b?box|complex|context|ctx|example|exp|extra|flex|flux|idx|index|matrix|(?:soft|arg)?max|mix|next|"
    "onnx|pixel|prefix|proxy|suffix|text|vertex|voxel"
)
_SIZE = re.compile(
    rf"(-?\d{{1,18}}|\?)(?:x|\Z)|(x?+(?:(?:(?<![a-wyz])|(?=[A-Z]))(?i:{_WITH_X})|x(?=_|x[\d?]|\Z)|[^x])*+)(?:x|\Z)"
)


@dataclass(frozen=True, slots=True)
class _GraphName:
    name: str


def read_printable(text: str, opset: int | None) -> Document:
    text = as_printed(text, LANDMARK) + "\n"
    start = LANDMARK.search(text)
    before = start.start() if start else len(text)
    if start is None or re.search(r"\breturn\b.*+\s++\}\s*+\Z", text[max(before - 2000, 0) : before]):
        trace = TRACE.search(text)
        raise _Parser(text, trace.start() if trace else 0).error("the print's beginning, 'graph ... (', is missing")
    parser = _Parser(text, before)
    graph = parser.graph()
    remarks = parser.remarks()
    if LANDMARK.search(text, parser.position):
        remarks.append(Remark("several-models", "The text holds several graphs. Only the first was opened."))
    document = Document(graph, remarks=tuple(remarks), name=graph.name)
    return restore(document, opset, _unlisted(document, parser.lists_weights))


def _unlisted(document: Document, lists_weights: bool) -> list[str]:
    """The printer lists no initializers of a graph without inputs, and before onnx 1.7 none that is not an input."""
    wiring = Wiring(document)
    scopes = [scope for scope in wiring.scopes if not lists_weights or not scope.graph.inputs]
    read = [value for scope in scopes for node in scope.graph.nodes for value in wiring.reads[node]]
    return list(dict.fromkeys(value.name for value in read if value and value.origin == "undefined"))


@cache
def _domains() -> dict[str, str]:
    """The print shows no domains. These are of ONNX's own operators; the default one, sorted last, wins."""
    return {op: domain for domain, op in sorted(onnx_operators(), reverse=True)}


class _Parser(PrintScanner):
    subject = "the printed graph"

    def __init__(self, text: str, position: int) -> None:
        super().__init__(text, position)
        self.lists_weights = False
        self._noted: dict[str, list[str]] = defaultdict(list)

    def remarks(self) -> list[Remark]:
        noted = self._noted
        sizes = "the print joins named sizes with 'x', which a name may hold too; check the types of {}"
        graphs = "the node that writes {} has subgraphs of one name; they are taken in the order of their attributes"
        return [
            *about_values("ambiguous-print", sizes, noted["sizes"]),
            *about_values("ambiguous-print", f"{graphs}, and may be swapped", noted["graphs"], "warning"),
            *about_values("omitted-attribute", "the print shortens a string of {}", noted["strings"], "warning"),
        ]

    def graph(self) -> Graph:
        name = self.expect(_HEADER, "a subgraph, 'graph ... {'")[1] or ""
        inputs: list[ValueInfo] = []
        weights: list[Tensor] = []
        while section := self.take(_SECTION):
            self.lists_weights |= bool(section[1])
            while not self.take(_CLOSE):
                port = self._port()
                shape = port.type.shape
                sizes = tuple(size for size in shape or () if isinstance(size, int))
                # Old versions list under "initializers" inputs that have one, with the inputs' types.
                if section[1] != "initializers" or sizes != shape:
                    inputs.append(port)
                if section[1]:
                    weights.append(Tensor(port.name, port.type.dtype, sizes))
        self.expect(_BODY, "'{'")
        nodes = []
        while not (returned := self.take(_RETURN)):
            nodes.append(self._node())
        with self.nested():
            nodes = [self._with_subgraphs(node) for node in nodes]
        return Graph(tuple(nodes), tuple(inputs), tuple(map(ValueInfo, _names(returned[1]))), tuple(weights), name=name)

    def _port(self) -> ValueInfo:
        name, element, sizes, container = self.expect(_PORT, "a value such as '%x[FLOAT, 1x3]', or ')'").groups()
        if container:
            return ValueInfo(name, Fact(container=_CONTAINERS.get(container, ())))
        if not element:
            return ValueInfo(name, UNKNOWN)
        shape = None if sizes is None else () if sizes == "scalar" else self._shape(name, sizes)
        return ValueInfo(name, Fact(self.dtype(element), shape))

    def _shape(self, name: str, text: str) -> tuple[Dim, ...]:
        parts = [found.groups() for found in _SIZE.finditer(text) if found[0]]
        if any(a[1] and b[1] for a, b in pairwise(parts)):
            self._noted["sizes"].append(name)
        return tuple(symbol(word) if word else None if number in ("?", None) else int(number) for number, word in parts)

    def _node(self) -> Node:
        self.count_node()
        written, op = self.expect(_OPERATOR, "a node, or 'return' and '}'").groups()
        attributes = self.items(self._attribute, _CLOSE_SQUARE, "']'") if self.take(_OPEN_SQUARE) else []
        inputs = _names(self.expect(_OPERANDS, f"the operands of {op} in brackets")[1])
        node = Node(op, inputs, _names(written), tuple(attributes), domain=_domains().get(op, ""))
        for value in (one.value for one in attributes if one.kind.startswith("string")):
            if any(map(_SHORTENED.search, [value] if isinstance(value, str) else value)):
                self._noted["strings"].append(node.handle)
        return node

    def _attribute(self) -> Attribute:
        name = self.expect(_ATTRIBUTE, "an attribute")[1]
        if self.take(_OMITTED):
            return Attribute(name, "tensor", Untyped())
        if found := self.take(_OMITTED_LIST):
            return Attribute(name, "sparse_tensors" if found[1] else "tensors", (Tensor("", None, ()),))
        if self.take(_SCALAR):
            numbers = self.items(self.plain, _SCALAR_END, "']>'")  # None in raw data, and two if complex.
            return Attribute(name, "tensor", Untyped(True, numbers[0] if len(numbers) == 1 else None))
        if self.take(_EMPTY):
            return Attribute(name, "ints", ())
        is_list = self.take(_OPEN_SQUARE)
        items = self.items(self._item, _CLOSE_SQUARE, "']'") if is_list else [self._item()]
        if items and all(isinstance(item, _GraphName) for item in items):
            return Attribute(name, "undefined", tuple(items) if is_list else items[0])
        return self.attribute_of(name, items if is_list else items[0])

    def _item(self) -> Any:
        if found := self.take(_GRAPH_NAME):
            return _GraphName(found[1])
        if found := self.take(_TYPE):
            try:
                return read_type(text_format.Parse(found[1], onnx.TypeProto()))
            except (text_format.ParseError, RecursionError) as error:
                raise self.error("this is not a valid type", found.start(1)) from error
        return self.plain()

    def _with_subgraphs(self, node: Node) -> Node:
        """Attributes are printed sorted, and their graphs in the node's own order."""
        wanted = {
            position: one.value if isinstance(one.value, tuple) else (one.value,)
            for position, one in enumerate(node.attributes)
            if one.kind == "undefined"
        }
        if not wanted:
            return node
        found: dict[str, deque[Graph]] = defaultdict(deque)
        for _ in range(sum(map(len, wanted.values()))):
            graph = self.graph()
            found[graph.name.strip()].append(graph)
        if len(wanted) > 1 and any(len(graphs) > 1 for graphs in found.values()):
            self._noted["graphs"].append(node.handle)
        attributes = list(node.attributes)
        for position, names in wanted.items():
            graphs = []
            for name in (one.name.strip() for one in names):
                if not found[name]:
                    raise self.error(f"the subgraph {name!r} of {node.label} is missing; paste all of the print")
                graphs.append(found[name].popleft())
            one = attributes[position]
            attributes[position] = Attribute.of(one.name, graphs if isinstance(one.value, tuple) else graphs[0])
        return replace(node, attributes=tuple(attributes))


def _names(text: str | None) -> tuple[str, ...]:
    return () if text is None else tuple(text.split(", %"))
