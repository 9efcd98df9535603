"""ONNX's three text encodings: protobuf text, JSON, and its own syntax."""

import json
import re
from itertools import accumulate
from typing import Any

import onnx
import onnx.parser
from google.protobuf import json_format

from graphkit.errors import LimitError, LoadError
from graphkit.formats.pasted import AFTER_LEAD, STRING, blank_outside, unwrap
from graphkit.formats.protobuf_text import isolate_message, parse_message
from graphkit.limits import MAX_NESTING

# Repeats are possessive, so that no text makes a search quadratic. A gap may hold a reply's quote marks.
_GAP = r"[\s>]*+"
_GRAPH_FIELD = "(?:node|name|input|output|initializer|value_?[iI]nfo|doc_?[sS]tring)"

# A landmark shows that the text holds a graph. A trace may also be prose about one, or what is left of a cut one.
JSON_LANDMARK = re.compile(rf'"graph"{_GAP}:{_GAP}\{{{_GAP}"{_GRAPH_FIELD}"')
JSON_TRACE = re.compile(
    rf'\{{{_GAP}"(?:ir_?[vV]ersion|graph|opset_?[iI]mport|producer_?[nN]ame|doc_?[sS]tring|domain|functions|configuration)"'
)
PROTOBUF_LANDMARK = re.compile(
    rf"""graph\s*+:?+\s*+[{{<]{_GAP}{_GRAPH_FIELD}\s*+(?::\s*+["']|:?+\s*+[{{<]{_GAP}\w++\s*+[:{{<])"""
)
PROTOBUF_TRACE = re.compile(
    r"""(?x)
    ^[> \t\xa0]*+ (?: graph \s*+:?+\s*+ [{<]
                    | ir_version \s*+:\s*+ \w++ \s*+ (?:\#.{0,200}+\s*+)? (?:producer_|opset_import\s*+\{|\Z) )
    | \bgraph \s*+:?+\s*+ \{ \s*+ (?:node|name|input) \s*+[:{]""",
    re.MULTILINE,
)
_BARE_GRAPH = re.compile(rf"node\s*+\{{(?:{_GAP}(?:input|output|name)\s*+:\s*+(?:{STRING}))*+{_GAP}op_type\s*+:")

_OWN_STRING = r'"(?:[^"\\]++|\\[\s\S])*+"?+'  # Unlike protobuf's, it may span lines.
_OWN_PORTS = r"\((?:[^()]++|\((?:[^()]++|\([^()]*+\))*+\))*+\)"
_OWN_NAME = r'(?:"[^"\n]*+"|[\w.-]++)'
OWN_LANDMARK = re.compile(rf"=>{_GAP}{_OWN_PORTS}{_GAP}(?:<\s*+[\w\"]|\{{)")
OWN_TRACE = re.compile(r"<\s*+(?:ir_version|opset_import|producer_name|domain|doc_string|model_version)\s*+:")
OWN_MODEL_START = re.compile(rf"<{_GAP}ir_version\s*+:\s*+\d++\s*+,")
_OWN_HEADER = re.compile(rf'{OWN_TRACE.pattern}(?:{_OWN_STRING}|[^<>"\\]++)*+>\s*+{_OWN_NAME}\s*+\(')
_OWN_GRAPH = re.compile(rf"{AFTER_LEAD}{_OWN_NAME}[ \t]*+{_OWN_PORTS}\s*+{OWN_LANDMARK.pattern}", re.MULTILINE)
_OWN_FUNCTION = re.compile(r"(?:\s|#.*)*+(?:<\s*+(?!ir_version)\w*+\s*+(?::|\Z)|[\w.]++\s*+[<(][^\n{]*?=>)")
_OWN_POSITION = re.compile(r"\[ParseError at position \(line: (\d+) column: (\d+)\)\]\n(?:Error context: .*\n)?")

# Until December 2018 these fields were enums, and printed by name.
_TYPE_CODES = dict(onnx.TensorProto.DataType.items())
_NAMED_TYPE = re.compile(rf"{STRING}|\b((?:elem|data|key)_type\s*:\s*)([A-Z]\w*)")
_JSON_STEP = re.compile(r"Failed to parse (\w+) field: ")
_JSON_TYPE_KEYS = {"elemType", "dataType", "keyType", "elem_type", "data_type", "key_type"}


def parse_protobuf_text(text: str) -> onnx.ModelProto:
    landmark = PROTOBUF_LANDMARK if PROTOBUF_LANDMARK.search(text) else PROTOBUF_TRACE
    return parse_message(
        _number_the_types(isolate_message(text, onnx.ModelProto.DESCRIPTOR, landmark)), onnx.ModelProto()
    )


def is_bare_graph(text: str) -> bool:
    """A node or a function holds nodes too, but names its own operands first."""
    found = _BARE_GRAPH.search(text)
    if found is None or PROTOBUF_TRACE.search(text):
        return False
    return not re.search(r'\b(?:input|output|op_type): "', text[: found.start()])


def parse_bare_graph(text: str) -> onnx.ModelProto:
    """`print(model.graph)`. Its opset and IR version stay unstated, which are findings with repairs."""
    model = onnx.ModelProto()
    parse_message(_number_the_types(isolate_message(text, model.graph.DESCRIPTOR, _BARE_GRAPH)), model.graph)
    return model


def _number_the_types(text: str) -> str:
    def number(match: re.Match[str]) -> str:
        if match[2] not in _TYPE_CODES:
            return match[0]
        return match[1] + str(_TYPE_CODES[match[2]]).ljust(len(match[2]))  # Padded, to keep the columns.

    return _NAMED_TYPE.sub(number, text)


def parse_json(text: str) -> onnx.ModelProto:
    def number_the_types(entries: dict[str, object]) -> dict[str, object]:
        for key in _JSON_TYPE_KEYS.intersection(entries):
            entries[key] = _TYPE_CODES.get(str(entries[key]), entries[key])
        return entries

    text = unwrap(text, JSON_LANDMARK if JSON_LANDMARK.search(text) else JSON_TRACE)
    decoder, end = json.JSONDecoder(object_hook=number_the_types), 0
    content: dict[str, Any] = {}
    try:
        # Other objects may stand before the model, such as a line of a log.
        while not isinstance(content.get("graph"), dict) and (start := JSON_TRACE.search(text, end)):
            content, end = decoder.raw_decode(text, start.start())
        return json_format.ParseDict(content, onnx.ModelProto())
    except json.JSONDecodeError as error:
        cause = "the JSON ends early" if error.pos >= len(text.rstrip()) else f"not valid JSON: {error.msg}"
        raise LoadError.at(error.lineno, error.colno, cause) from error
    except RecursionError as error:
        raise LimitError("the JSON is nested too deeply") from error
    except (json_format.ParseError, TypeError, ValueError, OverflowError) as error:
        cause = str(error).partition("\n")[0]
        if "Message too deep" in cause:  # From Python 3.14 on, the decoder itself gets through it.
            raise LimitError("the JSON is nested too deeply") from error
        place = "".join(f"{name}: " for name in _JSON_STEP.findall(cause))
        raise LoadError(f"this JSON is not an ONNX model: {place}{_JSON_STEP.sub('', cause)[:300]}") from error


def parse_own_syntax(text: str) -> onnx.ModelProto:
    text = _isolate_own_syntax(unwrap(text, OWN_LANDMARK if OWN_LANDMARK.search(text) else OWN_TRACE))
    # The parser is recursive C++, which deep nesting would crash.
    brackets = re.findall(rf"{_OWN_STRING}|#.*|([({{])|([)}}])", text)
    if max(accumulate(bool(opens) - bool(closes) for opens, closes in brackets), default=0) > MAX_NESTING + 8:
        raise LimitError(f"the text is nested more than {MAX_NESTING} deep")
    try:
        return onnx.parser.parse_model(text)
    except Exception as error:  # The binding turns C++ exceptions into assorted Python ones.
        detail = error.args[0] if error.args else ""
        detail = detail.decode(errors="replace") if isinstance(detail, bytes) else str(detail)
        if position := _OWN_POSITION.search(detail):
            raise LoadError.at(int(position[1]), int(position[2]), detail[position.end() :].strip()) from error
        raise LoadError(f"not valid ONNX text: {detail}") from error


def _isolate_own_syntax(text: str) -> str:
    graph = _OWN_GRAPH.search(text)
    before_graph = graph.end() if graph else len(text)
    first = _OWN_HEADER.search(text)
    if first is None or first.start() > before_graph:
        first = OWN_TRACE.search(text, 0, before_graph) or graph
    start, depth = first.start() if first else 0, 0
    for token in re.compile(rf"{_OWN_STRING}|#.*|=>|([{{(<])|([}})>])").finditer(text, start):
        depth += bool(token[1]) - bool(token[2])
        # Local functions follow the graph; anything else is prose.
        if token[0] == "}" and depth == 0 and not _OWN_FUNCTION.match(text, token.end()):
            return blank_outside(text, start, token.end())
    return blank_outside(text, start, len(text))
