"""What onnx_ir, once a part of onnxscript, prints of a model or a graph. An ONNXProgram's print starts with it."""

import re
from collections import ChainMap
from dataclasses import dataclass, replace
from typing import Any

import onnx

from graphkit.formats.onnx.prints import ir_tensors
from graphkit.formats.onnx.prints.ir_tensors import Shown
from graphkit.formats.onnx.prints.restoring import as_kind, restore
from graphkit.formats.onnx.prints.scanning import COMMA, NUMBER, QUOTED, WORDS, PrintScanner, as_printed, unquote
from graphkit.formats.onnx.reader import domain_name
from graphkit.formats.remarks import about_values
from graphkit.formats.scanner import token
from graphkit.ir import (
    UNKNOWN,
    Attribute,
    Dim,
    Document,
    Fact,
    Function,
    Graph,
    Node,
    Remark,
    Tensor,
    ValueInfo,
    symbol,
)
from graphkit.ops.schema import nearest_signature

# A gap may hold a reply's quote marks.
LANDMARK = re.compile(r"(?<![\w.])graph\([\s>]*+name=[^\n]{0,999}+\n[\s>]*+inputs=\(")
TRACE = re.compile(r'%"[^\n]{0,999}?> \u2b05\ufe0f? [\w.]*+::\w|<[\s>]*+ir_version=\d++,\s*+\n')
_MODEL_FIELD = re.compile(r"\s*+(\w++)=(.*+)")
_OPSET = re.compile(rf"({QUOTED}): *+(\d{{1,9}})")
_GRAPH = token(r"graph\(\s*+name=(.*),[ \t]*+\n")
_FUNCTION = token(r"<\s*+opset_imports=(\{.*+)\s*+>?\s*+def ([^\s:]*+)::([^:(\n]++)(?::([^(\n]*+))?\(")
_FUNCTION_START = token(r"<\s*+(?:opset_imports\b|\w*+\s*+\Z)|def [\w.]*+::")
_INPUTS, _OUTPUTS, _INITIALIZERS = (token(rf"{name}=\(") for name in ("inputs", "outputs", "initializers"))
_PARAMETERS, _PARAMETER = token(r"attributes=\{"), token(r"([^\s:]++): ([A-Z_]++)( =)?")
_LIST_END, _BODY = token(r"\),"), token(r"\)\s*+\{")
# Names are printed in quotes, with nothing escaped.
_VALUE = token(r'%"(.*?)"<(?=[A-Z?])')
_TYPE = re.compile(r"((?:\w++\()*+)(\?|[A-Z][A-Z\d]*+|domain=.*?(?=\)))\)*+(?=,)")
_SHAPE = re.compile(r",(?:\?|\[(.*?)\])>")
_SIZE = re.compile(r"(?:[^,()]++|\((?:[^()]++|\((?:[^()]++|\([^()]*+\))*+\))*+\)|[()])++")
_TENSOR = token(r"(\w++)<([A-Z][A-Z\d]*+),\[([\d,]{0,999}+)\]>\(")
_TENSOR_BODY = re.compile(rf"{QUOTED}|[()%]")
_NO_NUMBERS = re.compile(r"\w++\(\.\.\.\)")
_NODE = token(r"(\d{1,9}) *+\| *+# ?(.*+)")
# The arrow may have lost its variation selector, or have been through another encoding.
_ARROW = r"(?:[^\x00-\x7f]|\?|<-++|\\u2b05\\ufe0f|:arrow_left:)*+"
_OPERATOR = token(rf"{_ARROW}\s*+([^\s:(]*+)::([^\s:(]++)(?::([^(\n]*+))?\(")
_OPERAND = token(r'None|%(anonymous:\d++)|%"(.*?)"(?=\{|, (?:%|None)|\)(?: \{|[ \t]*+(?:\n|\Z)))')
_NUMBERS = re.compile(rf"\{{((?:{QUOTED}|[^{{}}\n])*+)\}}")
_ATTRIBUTE = token(r"([^\s={}]++)=")
_REFERENCE = re.compile(rf"@([^\s,}}]++)|RefAttr\({QUOTED}, \w++, ref_attr_name=({QUOTED})\)")
_END = r"(?=, [^\s={}]++=|\}[ \t]*+(?:\n|\Z)|,?[ \t]*+\n)"
_SPELLED = re.compile(rf"(?:{QUOTED}|{NUMBER}|True|False|np\.\w++\({NUMBER}\)){_END}")
_BARE_STRING = re.compile(rf"({WORDS}){_END}")  # As onnx_ir 0.1.1 and onnxscript print one.
_REST_OF_LINE = re.compile(rf"({WORDS})(?=,?[ \t]*+\n)")
_TYPE_AND_SHAPE = token(r"TypeAndShape\(type=")
_SHAPE_REPR = re.compile(r", shape=(?:None|Shape\([\[(](.*?)[\])]\))\)(?=[,})\]])")
_SIZE_REPR = re.compile(rf"SymbolicDim\((?:None|({QUOTED})|(.*?))\)|(-?\d{{1,18}})")
_GRAPH_SUMMARY = token(r"[\[(]Graph\(")
_OPEN_LIST, _CLOSE_LIST, _OPEN_BRACE, _CLOSE_BRACE = re.compile(r"[\[(]"), token(r"[\])]"), token(r"\{"), token(r"\}")
_ADJOINING_BRACE, _CLOSE, _RETURN = re.compile(r"\{"), token(r"\)"), token(r"return\b")
_NEXT_VALUE, _NEXT_GRAPH = token("(?=%)"), token(r"(?=graph\()")
_AFTER_SUBGRAPH, _NONE = re.compile(r"\}|, [^\s=]++="), re.compile("None")
_CONTAINERS = {"Sequence": "sequence", "Optional": "optional", "SparseTensor": "sparse", "Opaque": "opaque"}
_NO_BEGINNING = "the print's beginning, with 'graph(' and the model's inputs, is missing"
_LONGEST_HEADER = 20_000


@dataclass(slots=True)
class _Held:
    """A weight or a Constant's value. The nodes that read it show the same numbers once more, unrounded."""

    shown: Shown


def read_ir_print(text: str, opset: int | None) -> Document:
    text = as_printed(text, LANDMARK)
    start = LANDMARK.search(text)
    if start is None:
        trace = TRACE.search(text)
        parser = _Parser(text, trace.start() if trace else 0)
        if trace and trace[0].startswith("<"):
            raise parser.error("the print is cut short: its graph is missing", len(text.rstrip()))
        raise parser.error(_NO_BEGINNING)
    header = _model_fields(text, start.start())
    parser = _Parser(text, start.start())
    parser.opsets = opsets = _opsets(header.get("opset_imports", ""))
    graph = parser.graph()
    if parser.take(_AFTER_SUBGRAPH):
        raise parser.error(_NO_BEGINNING, start.start())
    functions = parser.functions()
    message = "the print may have rounded the numbers of {}, so results can differ from the model's"
    remarks = about_values("rounded-constant", message, parser.rounded)
    if LANDMARK.search(text, parser.position):
        remarks.append(Remark("several-models", "The text holds several graphs. Only the first was opened."))
    version = re.match(r"\d{1,9}", header.get("ir_version", ""))
    proto = onnx.ModelProto()
    for name in ("producer_name", "producer_version", "domain"):
        if quoted := re.match(rf"(?!b){QUOTED}", header.get(name, "")):
            setattr(proto, name, unquote(quoted[0]))
    if number := re.match(r"\d{1,18}", header.get("model_version", "")):
        proto.model_version = int(number[0])
    document = Document(graph, opsets=opsets, ir_version=int(version[0]) if version else 0, functions=functions)
    return restore(replace(document, remarks=tuple(remarks), name=graph.name, proto=proto), opset)


def _model_fields(text: str, graph: int) -> dict[str, str]:
    """The lines such as `ir_version=10,` that stand just before the graph."""
    fields = {}
    for line in reversed(text[max(graph - _LONGEST_HEADER, 0) : graph].split("\n")):
        if found := _MODEL_FIELD.match(line):
            fields[found[1]] = found[2]
        elif line.strip() not in ("", ">"):
            break
    return fields


def _opsets(text: str) -> dict[str, int]:
    return {domain_name(unquote(domain)): int(version) for domain, version in _OPSET.findall(text)}


def _result(node: Node) -> str:
    return next(filter(None, node.outputs), node.handle)


def _size(text: str) -> Dim:
    return None if text == "None" else int(text) if re.fullmatch(r"-?\d{1,18}", text) else symbol(text)


class _Parser(PrintScanner):
    subject = "the printed model"

    def __init__(self, text: str, position: int) -> None:
        super().__init__(text, position)
        self.opsets: dict[str, int] = {}
        self.rounded: list[str] = []
        self._held: ChainMap[str, _Held | None] = ChainMap()

    def graph(self) -> Graph:
        name = self.expect(_GRAPH, "'graph(name=...'")[1]
        inputs, outputs = self._values(_INPUTS, "inputs"), self._values(_OUTPUTS, "outputs")
        weights = self.items(self._value, _LIST_END, "'),'") if self.take(_INITIALIZERS) else []
        return self._body("graph" if name.startswith("anonymous_graph:") else name, inputs, outputs, weights)

    def functions(self) -> tuple[Function, ...]:
        functions = []
        while found := self.take(_FUNCTION):
            self.opsets, name, overload = _opsets(found[1]), found[3], found[4] or ""
            inputs = self._values(_INPUTS, "inputs")
            parameters = self.items(self._parameter, _CLOSE_BRACE, "'}'") if self.take(_PARAMETERS) else []
            body = self._body(name, inputs, self._values(_OUTPUTS, "outputs"), [])
            functions.append(Function(name, domain_name(found[2]), body, self.opsets, tuple(parameters), overload))
        if self.take(_FUNCTION_START):
            raise self.error("the print is cut short or damaged in the head of a function")
        return tuple(functions)

    def _parameter(self) -> Attribute:
        name, kind, has_default = self.expect(_PARAMETER, "an attribute of the function").groups()
        if not has_default:
            return Attribute(name, "undefined", None)
        self.position += self.text.startswith(" ", self.position)
        if kind == "STRING":
            return Attribute(name, "string", self.expect(_REST_OF_LINE, "a string")[1])
        return as_kind(self._attribute_value(name, name, kind.lower()), kind.lower())

    def _values(self, opener: re.Pattern[str], what: str) -> list[ValueInfo]:
        self.expect(opener, f"'{what}=('")
        return [info for info, _ in self.items(self._value, _LIST_END, "'),'")]

    def _body(
        self, name: str, inputs: list[ValueInfo], outputs: list[ValueInfo], weights: list[tuple[ValueInfo, Shown]]
    ) -> Graph:
        self.expect(_BODY, "') {'")
        initializers = {info.name: _Held(shown) for info, shown in weights}
        self._held = self._held.new_child({**dict.fromkeys(port.name for port in inputs), **initializers})
        nodes: list[tuple[Node, _Held | None]] = []
        declared: list[ValueInfo] = []
        with self.nested():
            while not self.take(_RETURN):
                nodes.append(self._node(len(nodes), declared))
        self.items(self._value, _CLOSE_BRACE, "'}'")
        self._held = self._held.parents
        results = {port.name for port in outputs}
        return Graph(
            tuple(node.with_attrs(value=self._settled(_result(node), held)) if held else node for node, held in nodes),
            tuple(inputs),
            tuple(outputs),
            tuple(replace(self._settled(name, held), name=name) for name, held in initializers.items()),
            tuple(info for info in declared if info.name and info.name not in results and info.type.dtype),
            name,
        )

    def _settled(self, name: str, held: _Held) -> Tensor:
        if held.shown.rounded:
            self.rounded.append(name)
        return held.shown.tensor

    def _value(self) -> tuple[ValueInfo, Shown]:
        name = self.expect(_VALUE, "a value such as '%\"x\"<FLOAT,[1]>'")[1]
        fact = self._type()
        sizes = self.expect(_SHAPE, "a shape and '>'")[1]
        shape = None if sizes is None else tuple(map(_size, _SIZE.findall(sizes)))
        shown = Shown(Tensor(name, fact.dtype, tuple(size for size in shape or () if isinstance(size, int))))
        if self.take(_ADJOINING_BRACE):
            shown = shown if self.take(_NO_NUMBERS) else self._tensor()
            self.expect(_CLOSE_BRACE, "'}'")
        return ValueInfo(name, replace(fact, shape=shape)), shown

    def _type(self) -> Fact:
        wrappers, element = self.expect(_TYPE, "a type").groups()
        container = tuple(_CONTAINERS[name] for name in wrappers.split("(") if name in _CONTAINERS)
        return Fact(self.dtype(element) if element[0].isupper() else None, container=container)

    def _tensor(self) -> Shown:
        holder, element, sizes = self.expect(_TENSOR, "a tensor").groups()
        bare = Tensor("", self.dtype(element), tuple(int(size[:18]) for size in sizes.split(",") if size))
        start, depth = self.position, 1
        for found in _TENSOR_BODY.finditer(self.text, start):
            depth += (found[0] == "(") - (found[0] == ")")
            self.position = found.end()
            if depth == 0:
                content = "" if holder == "PackedTensor" else self.text[start : found.start()]
                return ir_tensors.from_repr(content, bare)
            if found[0] == "%":
                raise self.error("a tensor's bracket is never closed", start)
        self.position = len(self.text)
        raise self.unexpected("')'")

    def _node(self, number: int, declared: list[ValueInfo]) -> tuple[Node, _Held | None]:
        self.count_node()
        head = self.expect(_NODE, "a node's number, or 'return'")
        if int(head[1]) != number:
            raise self.error(f"node {number} should stand here, so lines are left out or repeated", head.start(1))
        infos = []
        while self.take(_NEXT_VALUE):
            infos.append(self._value()[0])
            self.take(COMMA)
        declared += infos
        domain, op, overload = self.expect(_OPERATOR, "an arrow and an operator").groups()
        name = "" if head[2].startswith(":anonymous_node:") else head[2].rstrip()
        inputs = tuple(self.items(self._operand, _CLOSE, "')'"))
        node = Node(op, inputs, tuple(info.name for info in infos), (), name, domain_name(domain))
        if overload:
            node = replace(node, details=(("overload", overload),), proto=onnx.NodeProto(overload=overload))
        held, rounded = None, len(self.rounded)
        if self.take(_OPEN_BRACE):
            node = replace(node, attributes=tuple(self.items(lambda: self._attribute(node), _CLOSE_BRACE, "'}'")))
            if op == "Constant" and isinstance(value := node.attr("value"), Tensor):
                held = _Held(Shown(value, len(self.rounded) > rounded))
                del self.rounded[rounded:]
        self._held.update(dict.fromkeys(node.outputs, held))
        return node, held

    def _operand(self) -> str:
        found = self.expect(_OPERAND, "an operand such as '%\"x\"'")
        name = found[1] or found[2] or ""
        numbers, held = self.take(_NUMBERS), self._held.get(name)
        if numbers and held and (held.shown.rounded or held.shown.tensor.proto is None):
            exact = ir_tensors.from_list(numbers[1], held.shown.tensor)
            held.shown = held.shown if exact is held.shown.tensor else Shown(exact)
        return name

    def _attribute(self, node: Node) -> Attribute:
        name = self.expect(_ATTRIBUTE, "an attribute")[1]
        signature = nearest_signature(node.domain, node.op, self.opsets.get(node.domain))
        return self._attribute_value(name, _result(node), signature.attributes.get(name) if signature else None)

    def _attribute_value(self, name: str, owner: str, kind: str | None) -> Attribute:
        text, position = self.text, self.position
        if found := self.take(_REFERENCE):
            return Attribute(name, "undefined", None, found[1] or unquote(found[2]))
        if self.take(_NEXT_GRAPH):
            return Attribute(name, "graph", self.graph())
        if _GRAPH_SUMMARY.match(text, position):
            raise self.error(f"the print leaves out the nodes of the graphs in {name!r}; open the model itself")
        spelled = _SPELLED.match(text, position)
        if kind != "string" and self.take(_OPEN_LIST):
            return self.attribute_of(name, self.items(lambda: self._item(owner), _CLOSE_LIST, "the list's end"))
        is_object = _TENSOR.match(text, position) or _TYPE_AND_SHAPE.match(text, position)
        if is_object or (spelled and (kind != "string" or spelled[0][-1] in "'\"")) or kind not in (None, "string"):
            return self.attribute_of(name, self._item(owner))
        return Attribute(name, "string", self.expect(_BARE_STRING, "the attribute's end")[1])

    def _item(self, owner: str) -> Any:
        if _TENSOR.match(self.text, self.position):
            tensor, rounded = self._tensor()
            self.rounded += [owner] * rounded
            return tensor
        if not self.take(_TYPE_AND_SHAPE):
            return self.plain()
        fact = UNKNOWN if self.take(_NONE) else self._type()
        sizes = self.expect(_SHAPE_REPR, "a shape")[1]
        parts = _SIZE_REPR.findall(sizes or "")
        shape = tuple(_size(unquote(quoted) if quoted else bare or number or "None") for quoted, bare, number in parts)
        return replace(fact, shape=None if sizes is None else shape)
