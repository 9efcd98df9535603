"""What the parsers of the prints share: the cleaning of a paste, Python's literals, and the limits."""

import html
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeAlias, TypeVar

from onnx import TensorProto

from graphkit.errors import LoadError
from graphkit.formats.pasted import unwrap
from graphkit.formats.scanner import Scanner, token
from graphkit.ir import Attribute, dtypes
from graphkit.limits import MAX_NESTING, MAX_NODES

Plain: TypeAlias = int | float | str
T = TypeVar("T")

NUMBER = r"[-+]?+(?:(?:\d++\.?+\d*+|\.\d++)(?:e[-+]?+\d++)?+|inf|nan)"
QUOTED = r"""[ub]?+(?:'(?:[^'\\\n]++|\\.)*+'|"(?:[^"\\\n]++|\\.)*+")"""
# As little of a line as will do. It takes a run of spaces at once, or trailing ones would be scanned over and over.
WORDS = r"(?:[ \t]++|[^ \t\n])*?"
COMMA = token(",")
# Python 2 ends a long number with L, and NumPy 2 wraps its scalars.
_PLAIN = token(rf"(?:np\.\w++\()({NUMBER})\)|({NUMBER})L?+(?![\w.])|(True|False)\b|({QUOTED})")
_CLOSING_LINE = re.compile(r"(?m)^[ \t]*+\}")
_ESCAPE = re.compile(r"\\(x[\da-f]{2}|u[\da-f]{4}|U[\da-f]{8}|.)")
_ESCAPED = {"n": "\n", "r": "\r", "t": "\t"}
_LONGEST_INTEGER = 21
_TYPE_CODES = dict(TensorProto.DataType.items())


def as_printed(text: str, landmark: re.Pattern[str]) -> str:
    """Without fences, quote marks and HTML's entities."""
    if re.search(r"&(?:lt|quot|#x27|#39);", text) and not re.search(r"""<(?!/?(?:pre|code)\b)|%"|= '""", text):
        text = html.unescape(text)
    return unwrap(text, landmark)


def unquote(quoted: str) -> str:
    """A `repr` of a str, or of bytes, whose undecodable ones become surrogate escapes."""

    def unescape(found: re.Match[str]) -> str:
        escape = found[1]
        return chr(min(int(escape[1:], 16), sys.maxunicode)) if escape[1:] else _ESCAPED.get(escape, escape)

    text = _ESCAPE.sub(unescape, quoted.lstrip("ub")[1:-1])
    if quoted[0] == "b":
        return text.encode("latin-1", "replace").decode("utf-8", "surrogateescape")
    return text.encode("utf-8", "replace").decode()


def number_of(text: str) -> int | float:
    is_whole = text.lstrip("+-").isdecimal() and len(text) <= _LONGEST_INTEGER and text != "-0"
    return int(text) if is_whole else float(text)


class PrintScanner(Scanner):
    def __init__(self, text: str, position: int) -> None:
        super().__init__(text, position)
        self._depth = self._node_count = 0

    def unexpected(self, what: str) -> LoadError:
        """A print ends with a brace on a line of its own."""
        if _CLOSING_LINE.search(self.text, self.position):
            return super().unexpected(what)
        return self.error(f"{self.subject} is cut short: expected {what}")

    def plain(self) -> Plain:
        found = self.expect(_PLAIN, "a number or a string")
        if found[4]:
            return unquote(found[4])
        return int(found[3] == "True") if found[3] else number_of(found[1] or found[2])

    def items(self, read: Callable[[], T], closer: re.Pattern[str], what: str) -> list[T]:
        """What `read` gives for each item up to `closer`. A comma may follow the last."""
        items = []
        while not self.take(closer):
            items.append(read())
            if not self.take(COMMA):
                self.expect(closer, what)
                break
        return items

    def attribute_of(self, name: str, value: Any) -> Attribute:
        items = value if isinstance(value, list) else [value]
        if any(isinstance(item, int) and not -(2**63) <= item < 2**63 for item in items):
            raise self.error(f"the attribute {name!r} does not fit in 64 bits")
        try:
            return Attribute.of(name, value)
        except TypeError:
            raise self.error(f"the attribute {name!r} mixes values of several kinds") from None

    def dtype(self, name: str) -> str | None:
        if name not in _TYPE_CODES:
            raise self.error(f"{name!r} is not an element type that the installed onnx knows")
        return dtypes.from_onnx(_TYPE_CODES[name])

    def count_node(self) -> None:
        self._node_count += 1
        if self._node_count > MAX_NODES:
            raise self.past_limit(f"the model has more than {MAX_NODES:,} nodes")

    @contextmanager
    def nested(self) -> Iterator[None]:
        if self._depth > MAX_NESTING:
            raise self.past_limit(f"subgraphs are nested more than {MAX_NESTING} deep")
        self._depth += 1
        yield
        self._depth -= 1
