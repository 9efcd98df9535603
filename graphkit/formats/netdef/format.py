"""How a Caffe2 NetDef is recognised."""

from google.protobuf.message import Message

from graphkit.formats import wire
from graphkit.formats.format import Binary, Format, ReadOptions
from graphkit.formats.netdef.document import CAFFE2, read_netdef
from graphkit.formats.netdef.parsing import looks_like_netdef, parse_binary, parse_text

_PROTOBUF_LIMIT = 2**31
_OPERATOR, _ONNX_IR_VERSION = (2, wire.BYTES), (1, wire.VARINT)


def _read_binary(binary: Binary, options: ReadOptions) -> Message | None:
    fits = _OPERATOR in binary.fields and _ONNX_IR_VERSION not in binary.fields and binary.damage is None
    size = binary.source.size
    return parse_binary(binary.source.read(0, size)) if fits and size < _PROTOBUF_LIMIT else None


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
