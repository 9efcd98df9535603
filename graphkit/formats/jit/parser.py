"""The grammar of TorchScript IR. The result follows the text closely; `reader` makes a document of it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from graphkit.formats.jit.literals import Literal, read_literal
from graphkit.formats.jit.printed_types import fact_of
from graphkit.formats.scanner import Scanner, token
from graphkit.ir import ValueInfo
from graphkit.limits import MAX_NESTING, MAX_NODES


@dataclass(slots=True, eq=False)
class Statement:
    """One node. `namespace` is "" in IR from before March 2018, and "python" for `^name`."""

    outputs: list[ValueInfo]
    namespace: str
    op: str
    attributes: dict[str, Literal] = field(default_factory=dict)
    inputs: list[str] = field(default_factory=list)
    details: list[tuple[str, str]] = field(default_factory=list)
    blocks: list["Block"] = field(default_factory=list)
    subgraph: "Block | None" = None


@dataclass(slots=True, eq=False)
class Block:
    inputs: list[ValueInfo]
    statements: list[Statement] = field(default_factory=list)
    results: list[str] = field(default_factory=list)

    def walk(self, subgraphs: bool = False) -> Iterator["Block"]:
        """This block and those in it. They share one set of names, whereas each `with` subgraph has its own."""
        yield self
        for statement in self.statements:
            for block in statement.blocks:
                yield from block.walk(subgraphs)
            if subgraphs and statement.subgraph:
                yield from statement.subgraph.walk(subgraphs)

    def all_statements(self, subgraphs: bool = False) -> list[Statement]:
        return [statement for block in self.walk(subgraphs) for statement in block.statements]

    def declarations(self, subgraphs: bool = False) -> dict[str, ValueInfo]:
        infos = [info for block in self.walk(subgraphs) for info in block.inputs]
        infos += [info for statement in self.all_statements(subgraphs) for info in statement.outputs]
        return {info.name: info for info in infos}


# An exporter's names may hold colons and single spaces: "onnx::Conv_12", "my input".
_NAME_PART = r"(?:[^\s,()%:=]++|:(?!\s))++"
_VALUE = token(rf"%({_NAME_PART}(?: (?![:=%#-]){_NAME_PART})*+)")
_SIMPLE_TYPE = token(r":\s*+([\w.]++(?:\([^()%\n]*+\))?+(?:\[\]|\?)*+)(?![(\[<])")
_COLON = token(r":\s*+")
_TYPE_WORD = re.compile(r"[\w.<>?]*+")
_OPERATOR = token(r"\^([^\s(\[%]++)|(?:(\w++)::)?(\w++)")
_ATTRIBUTE_NAME = token(r"(\w++)\s*+=")
_CLASS_NAME = token(r"([\w:]++)\]")
_STAGE = token(r"-{3,}+\s*+stage\s++\d++\s*+-{3,}+")
_NOT_A_STATEMENT = r"(?![#%=}]|->|return\s?\(|block\d|-{3}|```)"
_SCOPE = token(rf",\s*+scope:(?:\s*+({_NOT_A_STATEMENT}[^\s;]++(?: {_NOT_A_STATEMENT}[^\s;]++)*+))?")
_USES = token(r",\s*+uses\s*+=\s*+\[(?:[^\[\]=]++|\[[^\[\]=]*+\])*+\]")
_WRAPPED_PATH = rf"(?:[^\n%#]{{1,1000}}+\n *+{_NOT_A_STATEMENT})??[^\n%]{{1,1000}}?"
_SOURCE = token(rf"#\s*+({_WRAPPED_PATH}:\d++:\d++)(?: ++{_NOT_A_STATEMENT}[^\n%]*+(?=\n))?")
_COMMENT = token(r"#(?![^\n]*?\s=\s[\w^])[^\n]*+")
_GRAPH = token(r"graph\s?\(")
_BLOCK = token(r"block(\d{1,4})\s?\(")
_WITH = token(r"with\s++([\w:]++)\s*+=")
_BODY = token(r"[:{]")
_RETURN, _YIELD = token(r"return\b"), token("->")
_OPEN, _CLOSE, _COMMA, _EQUALS, _SEMICOLON = map(token, (r"\(", r"\)", ",", "=", ";"))
_OPEN_SQUARE, _CLOSE_SQUARE, _CLOSE_BRACE = map(token, (r"\[", r"\]", r"\}"))
_NUMBERED = re.compile(r"(\w+)_\d+")
_BLOCK_COUNTS = {"If": 2, "Loop": 1}


class Parser(Scanner):
    subject = "the TorchScript IR"

    braces = False
    _node_count = 0

    def graph(self, depth: int = 0) -> Block:
        self.expect(_GRAPH, "'graph('")
        graph, self.braces = self._body(_RETURN, "'return'", depth)
        self.take(_SEMICOLON)
        self.take(_CLOSE_BRACE)
        self.take(_COMMENT)
        self._attach_subgraphs(graph, depth)
        return graph

    def _body(self, ending: re.Pattern[str], ending_name: str, depth: int) -> tuple[Block, bool]:
        if depth > MAX_NESTING:
            raise self.past_limit(f"graphs nest more than {MAX_NESTING} deep")
        block = Block(self._parameters())
        braces = self.expect(_BODY, "':' or '{'")[0].endswith("{")
        while not self.take(ending):
            if not (self.take(_COMMENT) or self.take(_STAGE)):
                block.statements.append(self._statement(ending_name, depth))
        block.results = self._operands()
        self.take(_COMMENT)
        return block, braces

    def _parameters(self) -> list[ValueInfo]:
        parameters = []
        while not self.take(_CLOSE):
            if not (self.take(_STAGE) or self.take(_COMMENT)):
                parameters.append(self._declaration(self.expect(_VALUE, "an input such as '%x : Tensor', or ')'")[1]))
                self.take(_COMMA)
        return parameters

    def _declaration(self, name: str) -> ValueInfo:
        start = self.position
        if simple := self.take(_SIMPLE_TYPE):
            spelling = simple[1]
        elif self.take(_COLON):
            start = self.position
            while self.take(_TYPE_WORD) and self.at_bracket("(["):
                self.bracketed()
            spelling = " ".join(self.text[start : self.position].split())
            if not spelling:
                raise self.unexpected("a type")
        else:
            return ValueInfo(name)
        try:
            return ValueInfo(name, fact_of(spelling), spelling)
        except ValueError as error:
            raise self.error(f"the type of %{name} is damaged: {error}", start) from error

    def _statement(self, ending_name: str, depth: int) -> Statement:
        self._node_count += 1
        if self._node_count > MAX_NODES:
            raise self.past_limit(f"the TorchScript IR has more than {MAX_NODES:,} nodes")
        outputs = []
        if not self.take(_EQUALS):
            outputs.append(self._declaration(self.expect(_VALUE, f"a node or {ending_name}")[1]))
            while not self.take(_EQUALS):
                self.expect(_COMMA, "'='")
                outputs.append(self._declaration(self.expect(_VALUE, "an output's name")[1]))
        python_name, namespace, op = self.expect(_OPERATOR, "an operator").groups()
        statement = Statement(outputs, "python" if python_name else namespace or "", python_name or op)
        if self.take(_OPEN_SQUARE):
            self._attributes(statement.attributes)
        if python_name and self.at_bracket("(") and (arguments := self.bracketed()[1:-1]):
            statement.attributes["arguments"] = " ".join(arguments.split())
        statement.inputs = self._operands()
        self._trailers(statement)
        self._blocks(statement, depth)
        return statement

    def _attributes(self, attributes: dict[str, Literal]) -> None:
        if class_name := self.take(_CLASS_NAME):  # CppOp[ConvForward]
            attributes["name"] = class_name[1]
            return
        while not self.take(_CLOSE_SQUARE):
            if attributes:
                self.expect(_COMMA, "',' or ']'")
            name = self.expect(_ATTRIBUTE_NAME, "an attribute such as 'axis=1'")[1]
            attributes[name] = read_literal(self)

    def _operands(self) -> list[str]:
        self.expect(_OPEN, "'('")
        names: list[str] = []
        while not self.take(_CLOSE):
            if names:
                self.expect(_COMMA, "',' or ')'")
            names.append(self.expect(_VALUE, "a value such as '%x'")[1])
        return names

    def _trailers(self, statement: Statement) -> None:
        self.take(_USES)
        if (scope := self.take(_SCOPE)) and scope[1]:
            statement.details.append(("scope", scope[1]))
        self.take(_SEMICOLON)
        if source := self.take(_SOURCE):
            statement.details.append(("source", " ".join(source[1].split())))
        else:
            self.take(_COMMENT)

    def _blocks(self, statement: Statement, depth: int) -> None:
        while (header := _BLOCK.match(self.text, self.position)) and int(header[1]) == len(statement.blocks):
            self.position = header.end()
            block, braces = self._body(_YIELD, "'->'", depth + 1)
            if braces:
                self.expect(_CLOSE_BRACE, "'}'")
                self.take(_COMMENT)
            statement.blocks.append(block)
        if statement.namespace in ("prim", "onnx") and len(statement.blocks) < _BLOCK_COUNTS.get(statement.op, 0):
            raise self.unexpected(f"block{len(statement.blocks)} of {statement.op}")

    def _attach_subgraphs(self, graph: Block, depth: int) -> None:
        """`prim::FusionGroup_0` is followed, after the graph, by `with prim::FusionGroup_0 = graph(...)`."""
        awaited = {
            f"{statement.namespace}::{statement.op}".removeprefix("::"): (statement, depth + level)
            for statement, level in _with_levels(graph, 1)
            if statement.namespace != "python" and _NUMBERED.fullmatch(statement.op)
        }
        while (header := _WITH.match(self.text, self.position)) and header[1] in awaited:
            statement, level = awaited.pop(header[1])
            self.position = header.end()
            statement.subgraph = self.graph(level)
            statement.op = statement.op.rpartition("_")[0]
        for name, (statement, _) in awaited.items():
            if statement.namespace in ("prim", ""):
                raise self.unexpected(f"'with {name} = graph(...)'")


def _with_levels(block: Block, level: int) -> Iterator[tuple[Statement, int]]:
    for statement in block.statements:
        yield statement, level
        for inner in statement.blocks:
            yield from _with_levels(inner, level + 1)
