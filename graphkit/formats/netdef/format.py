"""How a Caffe2 NetDef is recognised, in bytes or text. Protobuf alone would accept much that is not one."""

import re
from typing import Any

from google.protobuf.message import DecodeError, Message

from graphkit.errors import LimitError, LoadError
from graphkit.formats import wire
from graphkit.formats.format import Binary, Format, ReadOptions
from graphkit.formats.netdef.document import CAFFE2, read_netdef
from graphkit.formats.netdef.schema import DEVICES, net_class
from graphkit.formats.pasted import isolate_message, parse_message
from graphkit.limits import MAX_NESTING

_PROTOBUF_LIMIT = 2**31
_OPERATOR_FIELD, _ONNX_IR_VERSION = (2, wire.BYTES), (1, wire.VARINT)
_OPERATOR = re.compile(r"[A-Za-z_][\w:.]*")
# The repeats are possessive and bounded, so that no text makes the search quadratic.
_LANDMARK = re.compile(
    r"""\bop[ \t\xa0]{0,9}+:?\s{0,99}+\[?\s{0,99}+[{<](?:[\s>]|\#.{0,200}+){0,999}+"""
    r"""(?:(?:input|output|name|type|engine)\s{0,9}+:|(?:arg|device_option)\s{0,9}+[:{<])"""
    r"""|\bexternal_(?:in|out)put\s{0,9}+:\s{0,9}+["'\[]"""
)
_NAMED_DEVICE = re.compile(rf"(?m)(?:^|(?<=\s))(device_type: *)((?:PROTO_)?({'|'.join(DEVICES)}))\b")


def _read_binary(binary: Binary, options: ReadOptions) -> Message | None:
    fits = _OPERATOR_FIELD in binary.fields and _ONNX_IR_VERSION not in binary.fields and binary.damage is None
    size = binary.source.size
    return parse_binary(binary.source.read(0, size)) if fits and size < _PROTOBUF_LIMIT else None


def parse_binary(data: bytes) -> Message | None:
    """None unless the bytes convincingly are a NetDef."""
    net: Any = net_class()()
    try:
        net.ParseFromString(data)
    except DecodeError as error:
        if "depth" in str(error).lower():
            raise LimitError(f"nets are nested more than {MAX_NESTING} deep") from error
        if _names_operators(net):  # What was parsed before the fault remains.
            raise LoadError(f"this Caffe2 NetDef is damaged at about its operator number {len(net.op):,}") from error
        return None
    return net if _names_operators(net) else None


def _names_operators(net: Any) -> bool:
    sample = net.op[:100]
    named = sum(isinstance(op.type, str) and _OPERATOR.fullmatch(op.type) is not None for op in sample)
    return 2 * named >= len(sample) > 0 and any(op.input or op.output for op in sample)


def looks_like_netdef(text: str) -> bool:
    return _LANDMARK.search(text) is not None


def parse_text(text: str) -> Message:
    net: Any = net_class()()
    isolated = isolate_message(text, net.DESCRIPTOR, _LANDMARK)
    # device_type was once an enum. Padding keeps the columns of later errors true.
    isolated = _NAMED_DEVICE.sub(lambda found: found[1] + str(DEVICES.index(found[3])).ljust(len(found[2])), isolated)
    parsed: Message = parse_message(isolated, net)
    if not net.op and not net.external_output:
        raise LoadError("this Caffe2 NetDef has no operators; the text may be truncated")
    return parsed


FORMAT = Format(
    "netdef",
    "Caffe2 net",
    CAFFE2,
    suffixes=(".pb", ".pbtxt", ".prototxt"),
    read_binary=_read_binary,
    read_text=lambda text, options: parse_text(text.content) if looks_like_netdef(text.unquoted) else None,
    assemble=read_netdef,
    weights_as_inputs=True,
)
