"""The Python that torch.fx generates: `module.code`, `print(module)` and `print_readable()`."""

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from graphkit.errors import LimitError
from graphkit.formats.export.lines import Lines
from graphkit.formats.export.nodes import SUBGRAPH_NAME, FxGraph
from graphkit.formats.export.program import Argument, Call, Target, target_of
from graphkit.formats.export.python_syntax import UnreadableError, argument, dotted
from graphkit.formats.export.stated_types import annotated_type, parse_python
from graphkit.limits import MAX_NESTING

_DEFINITION = re.compile(r"[^#]*?\bdef forward\(")  # A comment may quote one.
# What no person writes: freeing a value, a tensor's type, the comments on stack traces, and flattening the inputs.
GENERATED = re.compile(
    r";[ \t]++\w++ = (?:\w++ = )*+None|: \"?(?:b8|b?[fiuc]\d\d?+\w*+)\[|# File: \S[^\n]{0,400}, code:"
    r"|# No stacktrace found|fx_pytree\.tree_flatten_spec"
)
CALLS_AN_OPERATOR = re.compile(r" = torch\.ops\.\w++\.\w++\.\w++\(")
_CLASS = re.compile(r"\bclass (\S+)\(torch\.nn\.Module\):$")
_RETURN = re.compile(r"return\b")
_READS_ATTRIBUTE = re.compile(r"\w+ = self\.(\w+)(?:;|$)")
_BARE_SCALAR_TYPE = re.compile(r"(?<=\w: )(\w+\[\])")  # PyTorch 2.1 does not quote types, and `f32[]` is no Python.
_TYPE_IN_TUPLE = re.compile(r": \"?\w++\[[^\[\]]*+\]\"?(?=,)")  # Nor is its `x: f32[3], = tree_flatten_spec(...)`.
_OPERATORS = {
    ast.Add: "add",
    ast.Sub: "sub",
    ast.Mult: "mul",
    ast.Div: "truediv",
    ast.FloorDiv: "floordiv",
    ast.Mod: "mod",
    ast.Pow: "pow",
    ast.MatMult: "matmul",
    ast.LShift: "lshift",
    ast.RShift: "rshift",
    ast.BitAnd: "and_",
    ast.BitOr: "or_",
    ast.BitXor: "xor",
    ast.Invert: "invert",
    ast.USub: "neg",
    ast.UAdd: "pos",
    ast.Eq: "eq",
    ast.NotEq: "ne",
    ast.Lt: "lt",
    ast.LtE: "le",
    ast.Gt: "gt",
    ast.GtE: "ge",
}


@dataclass
class Function:
    """Where one `forward` stands: from its `def` to its `return`, or to what interrupts it."""

    start: int
    end: int
    class_name: str
    children: dict[str, "Function"] = field(default_factory=dict)
    # The subgraphs that it names, and that have not been met yet.
    awaited: dict[str, None] = field(default_factory=dict)


def find_functions(lines: Lines) -> Iterator[Function]:
    """The outermost ones. A subgraph's class follows its parent, so that a paste without indentation is read too."""
    starts = [number for number, line in enumerate(lines.stripped) if _DEFINITION.match(line)]
    open_functions: list[Function] = []
    for start, limit in zip(starts, [*starts[1:], len(lines.stripped)], strict=False):
        function = _function(lines, start, limit)
        while open_functions and not _adopts(lines, open_functions[-1], function):
            open_functions.pop()
        if not open_functions:
            yield function
        elif len(open_functions) > MAX_NESTING:
            raise LimitError(f"subgraphs are nested more than {MAX_NESTING} deep")
        open_functions.append(function)


def _function(lines: Lines, start: int, limit: int) -> Function:
    last = next((number for number in range(start, limit) if _RETURN.match(lines.stripped[number])), limit - 1)
    header = _CLASS.search(lines.stripped[lines.previous(start)])
    read = (_READS_ATTRIBUTE.match(line) for line in lines.stripped[start:last])
    awaited = dict.fromkeys(found[1] for found in read if found)
    return Function(start, last + 1, header[1] if header else "", awaited=awaited)


def _follows_another(lines: Lines, function: Function) -> bool:
    return lines.stripped[lines.previous(lines.previous(function.start))].startswith(("return", "]", ")"))


def is_stray_subgraph(lines: Lines, function: Function) -> bool:
    """Of an outermost function. A terminal keeps only the end of a long print, where the subgraphs are."""
    return bool(SUBGRAPH_NAME.fullmatch(function.class_name)) and _follows_another(lines, function)


def _adopts(lines: Lines, parent: Function, child: Function) -> bool:
    is_indented = lines.indent(parent.end - 1) > lines.indent(parent.start)
    if not (parent.class_name and child.class_name and _follows_another(lines, child)):
        return False
    if is_indented and lines.indent(child.start) <= lines.indent(parent.start):
        return False
    name = child.class_name
    if name in ("GraphModule", "<lambda>"):  # Old releases do not name subgraphs, but print them in the order of use.
        name = next(filter(SUBGRAPH_NAME.fullmatch, parent.awaited), name)
    if name not in parent.awaited:
        return is_indented
    del parent.awaited[name]
    parent.children[name] = child
    return True


def read_function(lines: Lines, function: Function) -> FxGraph:
    reader = _Reader()
    reader.graph.children = {name: read_function(lines, child) for name, child in function.children.items()}
    number = function.start
    while number < function.end:
        line = lines.stripped[number]
        if line.startswith("#"):
            reader.comment(line)
        elif _RETURN.match(line) and lines.stripped[lines.previous(number)].endswith(", code:"):
            raise lines.error(number, "the comment above was wrapped, and its end passes for code")
        elif line:
            first = number
            statements, number = _statements(lines, number, is_header=number == function.start)
            try:
                if reader.read(statements):
                    return reader.graph
            except UnreadableError as error:
                raise lines.unreadable(first, str(error)) from None
        number += 1
    raise lines.cut_short(function.end - 1)


def _statements(lines: Lines, start: int, is_header: bool) -> tuple[list[ast.stmt], int]:
    """Those of one line, or of several if a bracket stays open; and the last line's number."""

    def parsed(text: str) -> list[ast.stmt] | None:
        text = f"{text[text.index('def forward(') :]}\n pass" if is_header else text
        if "tree_flatten_spec" in text:
            text = _TYPE_IN_TUPLE.sub("", text)
        return parse_python(text) or parse_python(_BARE_SCALAR_TYPE.sub(r'"\1"', text))

    if statements := parsed(lines.stripped[start]):
        return statements, start
    end = lines.closing(start)
    if end is not None and (statements := parsed("\n".join(lines.stripped[start : end + 1]))):
        return statements, end
    raise lines.unreadable(start)


class _Reader:
    def __init__(self) -> None:
        self.graph = FxGraph()
        self._defined: set[str] = set()
        self._stack_trace = ""

    def comment(self, line: str) -> None:
        if (place := line.find("File: ")) >= 0:
            self._stack_trace = line[place:]
        elif line == "#" or "No stacktrace" in line:
            self._stack_trace = ""

    def read(self, statements: list[ast.stmt]) -> bool:
        """Whether that was the function's end."""
        match statements:
            case [ast.FunctionDef(args=parameters)]:
                self._parameters(parameters)
            case [ast.Return(value=result)]:
                if result is None or (dotted(result) and ".".join(dotted(result)) not in self._defined):
                    raise UnreadableError("the result is missing or not defined")
                self.graph.result = argument(_unflattened(result))
                return True
            case [ast.AugAssign(target=left, op=op, value=right), named, *_]:
                self._in_place(named, f"i{_OPERATORS[type(op)].rstrip('_')}", left, right)
            case [ast.Assign(targets=[ast.Subscript(value=whole, slice=index)], value=part), named, *_]:
                self._in_place(named, "setitem", whole, index, part)
            case _:
                for statement in statements:
                    self._statement(statement)
        return False

    def _parameters(self, parameters: ast.arguments) -> None:
        for parameter in (*parameters.args, parameters.vararg, *parameters.kwonlyargs, parameters.kwarg):
            if parameter is not None and parameter.arg != "self":
                self._input(parameter.arg)
                self._annotate(parameter.arg, parameter.annotation)

    def _input(self, name: str) -> None:
        self._defined.add(name)
        self.graph.inputs.append(name)

    def _annotate(self, name: str, annotation: ast.expr | None) -> None:
        match annotation:
            case ast.Constant(value=str(text)):
                self.graph.state(annotated_type(name, text))
            case ast.expr():
                try:
                    self.graph.state(annotated_type(name, ast.unparse(annotation)))
                except (RecursionError, ValueError):
                    raise UnreadableError("a type is too large to read") from None

    def _statement(self, statement: ast.stmt) -> None:
        match statement:
            case ast.Assign(value=ast.Constant(value=None)) | ast.Pass():
                pass
            case ast.AnnAssign(target=ast.Name(id=name), annotation=annotation, value=value):
                self._annotate(name, annotation)
                if value is not None:
                    self._assign(name, value)
            case ast.Assign(targets=[ast.Name(id=name)], value=value):
                self._assign(name, value)
            case ast.Assign(targets=[ast.Tuple(elts=names)], value=ast.Call(func=function)) if dotted(function)[
                -1:
            ] == ["tree_flatten_spec"]:
                self.graph.inputs.clear()
                self._defined.clear()
                for flattened in names:
                    self._input("".join(dotted(flattened)) or "input")
            case _:
                raise UnreadableError("torch.fx writes no such statement")

    def _in_place(self, named: ast.stmt, operator: str, *operands: ast.expr) -> None:
        """fx writes `x += y;  iadd = x`."""
        match named:
            case ast.Assign(targets=[ast.Name(id=name)]):
                pass
            case ast.AnnAssign(target=ast.Name(id=name), annotation=annotation):
                self._annotate(name, annotation)
            case _:
                raise UnreadableError("torch.fx writes no such statement")
        self._define(name)
        self._call(name, Target("function", "operator", operator), tuple(map(argument, operands)))

    def _define(self, name: str) -> None:
        if name in self._defined:
            raise UnreadableError(f"{name!r} is assigned twice, which torch.fx never does")
        self._defined.add(name)

    def _assign(self, name: str, value: ast.expr) -> None:
        self._define(name)
        match dotted(value):
            case ["self", *path] if path:
                self.graph.attributes[name] = ".".join(path)
            case [other]:
                self.graph.aliases[name] = self.graph.aliases.get(other, other)
            case [other, attribute]:
                self._call(name, Target("function", "builtins", "getattr"), (argument(ast.Name(other)), attribute))
            case _ if isinstance(value, ast.Call):
                self._function_call(name, value)
            case _:
                operator, operands = _operation(value)
                self._call(name, Target("function", "operator", operator), tuple(map(argument, operands)))

    def _function_call(self, name: str, call: ast.Call) -> None:
        args = tuple([argument(item) for item in call.args])
        match dotted(call.func):
            case ["self", *path] if path:
                target = Target("module", "", ".".join(path))
            case [receiver, method] if receiver in self._defined:
                target, args = Target("method", "", method), (argument(ast.Name(receiver)), *args)
            case []:
                raise UnreadableError("torch.fx writes no such call")
            case parts:
                # A function from outside torch is imported under one name, such as `math_ceil`.
                target = target_of(re.sub(r"^(math|_?operator)_", r"\1.", ".".join(parts)))
        self._call(name, target, args, {word.arg or "kwargs": argument(word.value) for word in call.keywords})

    def _call(
        self, name: str, target: Target, args: tuple[Argument, ...], kwargs: dict[str, Argument] | None = None
    ) -> None:
        self.graph.calls.append(Call(name, target, args, kwargs or {}, stack_trace=self._stack_trace))


def _unflattened(result: ast.expr) -> ast.expr:
    match result:
        case ast.Call(func=ast.Attribute(attr="tree_unflatten"), args=[leaves, _]):
            return leaves
    return result


def _operation(tree: ast.expr) -> tuple[str, list[ast.expr]]:
    match tree:
        case ast.UnaryOp(op=ast.USub(), operand=ast.BinOp(left=ast.Constant() as base, op=ast.Pow(), right=power)):
            return "pow", [ast.UnaryOp(ast.USub(), base), power]  # fx writes (-2) ** x without brackets.
        case ast.BinOp(left=left, op=op, right=right) | ast.Compare(left=left, ops=[op], comparators=[right]) if (
            type(op) in _OPERATORS
        ):
            return _OPERATORS[type(op)], [left, right]
        case ast.UnaryOp(op=sign, operand=operand) if type(sign) in _OPERATORS:
            return _OPERATORS[type(sign)], [operand]
        case ast.Subscript(value=whole, slice=index):
            return "getitem", [whole, index]
    raise UnreadableError("torch.fx writes no such expression")
