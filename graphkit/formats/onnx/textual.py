"""ONNX's three text encodings: protobuf text, JSON, and its own syntax."""

import json
import re
from itertools import accumulate

import onnx
import onnx.parser
from google.protobuf import json_format

from graphkit.errors import LimitError, LoadError
from graphkit.formats.pasted import STRING, blank_outside, isolate_message, parse_message, unwrap
from graphkit.limits import MAX_NESTING

_MODEL_FIELDS = tuple(onnx.ModelProto.DESCRIPTOR.fields_by_name)
_PROTOBUF_TEXT = re.compile(
    r"""(?x)
    ^[> \t\xa0]* (?: graph \s*:?\s* [{<] | ir_version \s*:\s* \w+ \s* (?:\#.*\s*)? (?:producer_|opset_import\s*\{|\Z) )
    | \bgraph \s*:?\s* \{ \s* (?:node|name|input) \s*[:{]""",
    re.MULTILINE,
)
_JSON_START = re.compile(
    r'\{[\s>]*"(?:ir_?[vV]ersion|graph|opset_?[iI]mport|producer_?[nN]ame|doc_?[sS]tring|domain|functions)"'
)
_SIGNATURE_ARROW = re.compile(r"\)\s*=>\s*\(")
_OWN_HEADER = re.compile(r"<\s*(?:ir_version|opset_import|producer_name|domain|doc_string|model_version)\s*:")
_OWN_GRAPH = re.compile(r'^[ \t]*(?:"[^"\n]*"|[\w.-]+)[ \t]*\((?:[^()]|\([^()]*\))*+\)\s*=>', re.MULTILINE)
_OWN_POSITION = re.compile(r"\[ParseError at position \(line: (\d+) column: (\d+)\)\]\n(?:Error context: .*\n)?")

# Until December 2018 these fields were enums, and printed by name.
_TYPE_CODES = dict(onnx.TensorProto.DataType.items())
_NAMED_TYPE = re.compile(rf"{STRING}|\b((?:elem|data|key)_type\s*:\s*)([A-Z]\w*)")
_JSON_TYPE_KEYS = {"elemType", "dataType", "keyType", "elem_type", "data_type", "key_type"}


def looks_like_protobuf_text(text: str) -> bool:
    return bool(_PROTOBUF_TEXT.search(text))


def looks_like_json(text: str) -> bool:
    return bool(_JSON_START.search(text)) and not re.search(r'^\s*\{\s*"cells"', text)


def looks_like_own_syntax(text: str) -> bool:
    return bool(_OWN_HEADER.search(text) or (_SIGNATURE_ARROW.search(text) and _OWN_GRAPH.search(text)))


def parse_protobuf_text(text: str) -> onnx.ModelProto:
    def number_the_type(match: re.Match[str]) -> str:
        if match[2] not in _TYPE_CODES:
            return match[0]
        return match[1] + str(_TYPE_CODES[match[2]]).ljust(len(match[2]))  # Padded, to keep the columns.

    return parse_message(_NAMED_TYPE.sub(number_the_type, isolate_message(text, _MODEL_FIELDS)), onnx.ModelProto())


def parse_json(text: str) -> onnx.ModelProto:
    def number_the_types(entries: dict[str, object]) -> dict[str, object]:
        for key in _JSON_TYPE_KEYS.intersection(entries):
            entries[key] = _TYPE_CODES.get(str(entries[key]), entries[key])
        return entries

    text = unwrap(text, _JSON_START)
    start = _JSON_START.search(text)
    try:
        content, _ = json.JSONDecoder(object_hook=number_the_types).raw_decode(text, start.start() if start else 0)
        return json_format.ParseDict(content, onnx.ModelProto())
    except json.JSONDecodeError as error:
        cause = "the JSON ends early" if error.pos >= len(text.rstrip()) else f"not valid JSON: {error.msg}"
        raise LoadError.at(error.lineno, error.colno, cause) from error
    except RecursionError as error:
        raise LimitError("the JSON is nested too deeply") from error
    except (json_format.ParseError, TypeError, ValueError, OverflowError) as error:
        raise LoadError(f"this JSON is not an ONNX model: {str(error).splitlines()[0]}") from error


def parse_own_syntax(text: str) -> onnx.ModelProto:
    text = _isolate_own_syntax(unwrap(text, _OWN_HEADER if _OWN_HEADER.search(text) else _SIGNATURE_ARROW))
    # The parser is recursive C++, which deep nesting would crash.
    brackets = re.findall(rf"{STRING}|#.*|([({{])|([)}}])", text)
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
    first = _OWN_HEADER.search(text) or _OWN_GRAPH.search(text)
    start = end = first.start() if first else 0
    depth = 0
    for token in re.finditer(rf"{STRING}|#.*|[{{}}()]", text[start:]):
        depth += {"{": 1, "(": 1, "}": -1, ")": -1}.get(token[0], 0)
        if token[0] == "}" and depth == 0:
            end = start + token.end()
            # Local functions follow the graph; anything else is prose.
            if not re.compile(r"(?:\s|#.*)*+(?:<\s*\w+\s*:|>|,|[\w.]+\s*[<(][^\n]*=>)").match(text, end):
                return blank_outside(text, start, end)
    return blank_outside(text, start, len(text))
