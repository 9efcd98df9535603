"""torch.fx's two lists of nodes: `print(graph)` and `graph.print_tabular()`."""

import math
import operator
import re
from collections.abc import Callable, Iterator

from graphkit.errors import LimitError
from graphkit.formats.export.lines import Lines
from graphkit.formats.export.nodes import FxGraph, ListArgument
from graphkit.formats.export.program import Argument, Call, Named, Ref, Target, target_of
from graphkit.formats.export.python_syntax import UnreadableError, argument, named
from graphkit.formats.export.stated_types import annotated_type, parse_expression
from graphkit.formats.pasted import STRING
from graphkit.limits import MAX_NESTING

_KINDS = "placeholder|get_attr|call_function|call_method|call_module"
LISTED = re.compile(rf"\[(?:num_|#)users=\d++\] = ({_KINDS})\[target=")
TABLE_HEAD = re.compile(r"\bopcode[ \t]++name[ \t]++target[ \t]++args[ \t]++kwargs\b")
_GRAPH_HEAD = re.compile(r"(?<![\w.])graph\(\)(?: -> .{1,200})?:$")
_NODE_NAME = re.compile(r"%(\w+) :")
_ROW = re.compile(rf"({_KINDS}|output)\s++(\w++)\s++(<.{{1,300}}?>|\S++)\s++(\(.*)")
_BETWEEN_CELLS = re.compile(rf"{STRING}|(\))\s++(?=\{{)")
_FUNCTION = re.compile(r"<(built-in function|built-in method|function|method) '?([\w.<>]+)'?( of .*)?.*>")
_HIGHER_ORDER = re.compile(r"cond|while_loop|map_impl|scan|invoke_subgraph|wrap_with_\w+|auto_functionalized\w*")

_BARE_WORDS = {"None": None, "True": True, "False": False, "Ellipsis": ...}
_NUMBER = re.compile(r"-?(?:inf|nan|\d+(\.\d+)?(e[+-]\d+)?)")
_DEVICE = re.compile(r"(?:cpu|cuda|meta|mps|xpu|xla|hpu|mtia)(?::\d+)?")
_PUNCTUATION = re.compile(r"[(\[{]|[)\]}]|,(?= |\))")
_KEY = re.compile(r"([^:]*): ")
_CLOSERS = {"(": ")", "[": "]", "{": "}"}
# Strings are printed without quotes. These operators take one that may hold commas and brackets.
_MESSAGE = re.compile(r"\((%\w+|True|False), (.*)\), kwargs = \{\}")
_EQUATION = re.compile(r"\(([\w ,.>-]+?)(?=, [%(\[])")


def find_lists(lines: Lines) -> Iterator[tuple[int, Callable[[Lines, int], FxGraph]]]:
    """The first line of each list, and its reader."""
    is_inside = False
    for number, line in enumerate(lines.stripped):
        if TABLE_HEAD.search(line):
            yield number + 1, _read_table
        elif line.startswith("return") or _GRAPH_HEAD.search(line):
            is_inside = False
        elif not is_inside and line.startswith("%") and (node := LISTED.search(line)):
            # An error message quotes a call, and nothing that it reads.
            is_inside = node[1] in ("placeholder", "get_attr")
            is_inside = is_inside or bool(_GRAPH_HEAD.search(lines.stripped[lines.previous(number)]))
            if is_inside:
                yield number, _read_graph


def _read_lines(lines: Lines, start: int, read_line: Callable[[FxGraph, str], bool]) -> FxGraph:
    graph = FxGraph()
    for number in range(start, len(lines.stripped)):
        try:
            if lines.stripped[number] and read_line(graph, lines.stripped[number]):
                return graph
        except UnreadableError as error:
            raise lines.unreadable(number, str(error)) from None
    raise lines.cut_short(len(lines.stripped) - 1)


def _read_graph(lines: Lines, start: int) -> FxGraph:
    return _read_lines(lines, start, _read_node)


def _read_table(lines: Lines, start: int) -> FxGraph:
    return _read_lines(lines, start, _read_row)


def _python(text: str) -> Argument:
    if (tree := parse_expression(text)) is None:
        raise UnreadableError
    return argument(tree)


def _read_node(graph: FxGraph, line: str) -> bool:
    """Whether it was the last."""
    if line.startswith("return "):
        graph.result = _python(line.removeprefix("return "))
        return True
    head, node = _NODE_NAME.match(line), LISTED.search(line)
    if head is None or node is None:
        raise UnreadableError
    name, kind = head[1], node[1]
    target, is_call, operands = line[node.end() :].partition("](args = ")
    if kind in ("placeholder", "get_attr") and "]" in target:
        name = graph.add(kind, name, target.partition("]")[0])  # type: ignore[arg-type]
    elif is_call and operands.endswith("})"):
        called = target_of(target) if kind == "call_function" else _member(kind, target)
        graph.calls.append(Call(name, called, *_operands(called, operands[:-1])))
    else:
        raise UnreadableError
    graph.state(annotated_type(name, line[head.end() : node.start()].strip().removeprefix('Tensor "')))
    return False


def _member(kind: str, name: str) -> Target:
    return Target("method" if kind == "call_method" else "module", "", name)


def _operands(target: Target, text: str) -> tuple[tuple[Argument, ...], dict[str, Argument]]:
    if "assert" in target.name and "metadata" not in target.name and (message := _MESSAGE.fullmatch(text)):
        return (_bare(message[1]), message[2]), {}
    equation = _EQUATION.match(text) if target.name == "einsum" else None
    scanner = _Scanner("(" + text[equation.end() + 2 :] if equation else text)
    args = scanner.value(0)
    scanner.expect(", kwargs = ")
    kwargs = scanner.value(0)
    if not (isinstance(args, tuple) and isinstance(kwargs, dict)):
        raise UnreadableError
    if target.name == "wrap_with_autocast" and args and isinstance(args[0], Named):
        return (args[0].text, *args[1:]), kwargs  # It takes the name of a device.
    return ((equation[1], *args) if equation else args), kwargs


class _Scanner:
    """Reads arguments as `print(graph)` has them: Python's, with `%` before a value and no quotes around a string."""

    def __init__(self, text: str) -> None:
        self._text, self._position = text, 0

    def _take(self, token: str) -> bool:
        is_there = self._text.startswith(token, self._position)
        self._position += len(token) * is_there
        return is_there

    def expect(self, token: str) -> None:
        if not self._take(token):
            raise UnreadableError

    def value(self, depth: int) -> Argument:
        if depth > MAX_NESTING:
            raise LimitError(f"an argument is nested more than {MAX_NESTING} deep")
        opener = self._text[self._position : self._position + 1]
        if opener not in _CLOSERS:
            return _bare(self._word())
        self._position += 1
        keys = []
        items: list[Argument] = []
        while not (self._take(",)") if items and opener == "(" else False) and not self._take(_CLOSERS[opener]):
            if items:
                self.expect(", ")
            keys.append(self._key() if opener == "{" else "")
            items.append(self.value(depth + 1))
        if len(items) == 1 and isinstance(items[0], complex) and self._text.endswith("j)", 0, self._position):
            return items[0]
        if opener == "{":
            return dict(zip(keys, items, strict=True))
        return ListArgument(items) if opener == "[" else tuple(items)

    def _key(self) -> str:
        if (key := _KEY.match(self._text, self._position)) is None:
            raise UnreadableError
        self._position = key.end()
        return key[1]

    def _word(self) -> str:
        start, depth = self._position, 0
        for mark in _PUNCTUATION.finditer(self._text, start):
            if mark[0] in _CLOSERS:
                depth += 1
            elif not depth:
                self._position = mark.start()
                return self._text[start : mark.start()]
            elif mark[0] != ",":
                depth -= 1
        raise UnreadableError


def _bare(word: str) -> Argument:
    if word.startswith("%") and word[1:].isidentifier():
        return Ref(word[1:])
    if word in _BARE_WORDS:
        return _BARE_WORDS[word]
    if _NUMBER.fullmatch(word) or word.startswith(("slice(", "torch.Size(")) or re.fullmatch(r"[\d.e+-]*\dj", word):
        return _python(word)
    if _DEVICE.fullmatch(word):
        return Named("device", word)
    return named(word) if word.startswith(("torch.", "aten.")) else word


def _read_row(graph: FxGraph, line: str) -> bool:
    """Whether it was the last."""
    if not line.strip("- "):
        return False
    row = _ROW.match(line)
    gap = row and next((gap for gap in _BETWEEN_CELLS.finditer(row[4]) if gap[1]), None)
    if row is None or gap is None:
        raise UnreadableError
    kind, name, target, cells = row.groups()
    args, kwargs = _python(cells[: gap.end()]), _python(cells[gap.end() :])
    if not (isinstance(args, tuple) and isinstance(kwargs, dict)):
        raise UnreadableError
    if kind == "output":
        graph.result = args[0] if args else None
    elif kind in ("placeholder", "get_attr"):
        graph.add(kind, name, target)  # type: ignore[arg-type]
    else:
        called = _tabulated_function(target) if kind == "call_function" else _member(kind, target)
        graph.calls.append(Call(name, called, args, kwargs))
    return kind == "output"


def _tabulated_function(text: str) -> Target:
    """A table shows `str(function)`. Where that does not tell its module, the namespace is left empty."""
    found = _FUNCTION.fullmatch(text)
    if found is None:
        if _HIGHER_ORDER.fullmatch(text):
            return Target("operator", "higher_order", text)
        return target_of(f"torch.ops.{text}") if "." in text else Target("function", "", text)
    kind, name, owner = found[1], found[2].rpartition(".")[2], found[3] or ""
    if kind == "built-in function":
        homes = (module.__name__ for module in (operator, math) if hasattr(module, name))
        return Target("function", next(homes, "builtins" if name in ("getattr", "len") else ""), name)
    is_torch = owner.startswith(" of type object") or name.startswith("sym_")
    return Target("method", "", name) if kind == "method" else Target("function", "torch" if is_torch else "", name)
