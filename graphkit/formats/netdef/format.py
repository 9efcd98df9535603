"""How a Caffe2 NetDef is recognised, in bytes or text. Protobuf alone would accept much that is not one."""

import re
from itertools import takewhile
from typing import Any

from google.protobuf.message import DecodeError, Message

from graphkit.errors import LimitError, LoadError
from graphkit.formats import wire
from graphkit.formats.format import Binary, Format, ReadOptions, Text
from graphkit.formats.netdef.document import CAFFE2, Net, read_netdef
from graphkit.formats.netdef.quoted import mentions_operator, quoted_operators
from graphkit.formats.netdef.schema import DEVICES, net_class
from graphkit.formats.netdef.unknown_fields import blank_unknown_fields, unknown_numbers
from graphkit.formats.pasted import unwrap
from graphkit.formats.protobuf_text import isolate_message, parse_message
from graphkit.ir import Remark
from graphkit.limits import MAX_NESTING
from graphkit.messages import counted

_PROTOBUF_LIMIT = 2**31
_OPERATOR_FIELD, _ONNX_IR_VERSION = (2, wire.BYTES), (1, wire.VARINT)
_OPERATOR = re.compile(r"[A-Za-z_][\w:.]*")
# The repeats are possessive and bounded, so that no text makes the search quadratic.
_LANDMARK = re.compile(
    r"""\bop[ \t\xa0]{0,9}+:?\s{0,99}+\[?\s{0,99}+[{<](?:[\s>]|\#.{0,200}+){0,999}+"""
    r"""(?:(?:input|output|name|type|engine)\s{0,9}+:|(?:arg|device_option)\s{0,9}+[:{<])"""
    r"""|\bexternal_(?:in|out)put\s{0,9}+:\s{0,9}+["'\[]"""
)
_QUOTED_TYPE = re.compile(r'\btype: "')
_NAMED_DEVICE = re.compile(rf"(?m)(?:^|(?<=\s))(device_type: *)((?:PROTO_)?({'|'.join(DEVICES)}))\b")


def _read_binary(binary: Binary, options: ReadOptions) -> Net | None:
    fits = _OPERATOR_FIELD in binary.fields and _ONNX_IR_VERSION not in binary.fields and binary.damage is None
    size = binary.source.size
    net = parse_binary(binary.source.read(0, size)) if fits and size < _PROTOBUF_LIMIT else None
    return None if net is None else Net(net, unknown_numbers(net))


def parse_binary(data: bytes) -> Message | None:
    """None unless the bytes convincingly are a NetDef."""
    net: Any = net_class()()
    try:
        net.ParseFromString(data)
    except DecodeError as error:
        if "depth" in str(error).lower():
            raise LimitError(f"nets are nested more than {MAX_NESTING} deep") from error
        if _names_operators(net):  # What was parsed before the fault remains.
            place = f"at about its operator number {len(net.op):,}"
            # An older protobuf gives no cause.
            other = "" if ": " in str(error) else f", or its nets are nested more than {MAX_NESTING} deep"
            raise LoadError(f"this Caffe2 NetDef is damaged {place}{other}") from error
        return None
    return net if _names_operators(net) else None


def _names_operators(net: Any) -> bool:
    sample = net.op[:100]
    named = sum(isinstance(op.type, str) and _OPERATOR.fullmatch(op.type) is not None for op in sample)
    return 2 * named >= len(sample) > 0 and any(op.input or op.output for op in sample)


def _read_text(text: Text, options: ReadOptions) -> Net | None:
    landmark = _LANDMARK.search(text.unquoted)
    if landmark is None:
        return None
    # A quoted If or While holds nets of its own.
    before = text.unquoted[: landmark.start()]
    if re.search(r"\bn(?:ets)?\s*+\{", before) and mentions_operator(before):
        return _read_operators(text, options)
    return parse_text(text.content)


def parse_text(text: str) -> Net:
    message: Any = net_class()()
    net = _parse(isolate_message(text, message.DESCRIPTOR, _LANDMARK, any_field=True), message)
    if not message.op and not message.external_output:
        raise LoadError("this Caffe2 NetDef has no operators; the text may be truncated")
    return net


def _parse(text: str, message: Any) -> Net:
    # device_type was once an enum. Padding keeps the columns of later errors true.
    text = _NAMED_DEVICE.sub(lambda found: found[1] + str(DEVICES.index(found[3])).ljust(len(found[2])), text)
    try:
        return Net(parse_message(text, message), [])
    except LoadError:
        text, remarks = blank_unknown_fields(text, message.DESCRIPTOR)
        if not remarks:
            raise
    message.Clear()
    return Net(parse_message(text, message), remarks)


def _read_operators(text: Text, options: ReadOptions) -> Net | None:
    """A net of the first operator that is quoted, and of those that follow it with nothing between."""
    if not mentions_operator(text.content):
        return None
    content, net = unwrap(text.content, _QUOTED_TYPE), net_class()()
    quotes = quoted_operators(content, net.DESCRIPTOR.fields_by_name["op"].message_type.fields_by_name)
    if not quotes:
        return None
    count = 1 + len(list(takewhile(lambda quote: quote.follows_another, quotes[1:])))
    spelled = [" ".join(content[quote.start : quote.end].split()) for quote in quotes]
    # Each goes into braces on its own lines, so that an error gives the right one.
    pieces: list[str] = []
    end = 0
    for quote in quotes[:count]:
        pieces += "\n" * content.count("\n", end, quote.start), "op{", content[quote.start : quote.end], "}"
        end = quote.end
    _, remarks = _parse("".join(pieces), net)
    message = f"The text holds no net, but quotes {counted(count, 'operator')}, from which one was made."
    if others := set(spelled[count:]).difference(spelled[:count]):
        message += f" It quotes {len(others):,} more further down; paste one alone to open it."
    return Net(net, [Remark("quoted-operator", message), *remarks])


FORMAT = Format(
    "netdef",
    "Caffe2 net",
    CAFFE2,
    suffixes=(".pb", ".pbtxt", ".prototxt"),
    read_binary=_read_binary,
    read_text=_read_text,
    guess_text=_read_operators,
    assemble=read_netdef,
    weights_as_inputs=True,
)
