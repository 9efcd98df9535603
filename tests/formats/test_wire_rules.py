"""Encodings that no exporter writes but protobuf accepts, with protobuf's own reading as the truth."""

import numpy as np
import onnx
import pytest
from onnx import AttributeProto, TensorProto, helper

import graphkit as gk
from graphkit.formats.wire import bytes_field

NUMBERS = np.arange(3000, dtype="float32").tobytes()
HEAD = TensorProto(dims=[3000], data_type=TensorProto.FLOAT).SerializeToString()
RAW = HEAD + bytes_field(9, NUMBERS)
OPEN, CLOSE = b"\x9b\x06", b"\x9c\x06"
# What a group holds belongs to no known field, whatever its number.
GROUP = OPEN + b"\x08\x01" + OPEN + CLOSE + b"".join(bytes_field(n, NUMBERS) for n in (1, 5, 7, 9)) + CLOSE


def stated(**fields):
    return AttributeProto(**fields).SerializeToString()


def encoded(attribute=None, node=b"", graph=b"", model=b""):
    attribute = attribute or stated(type=AttributeProto.TENSOR) + bytes_field(5, RAW)
    node += helper.make_node("Constant", [], ["y"]).SerializeToString()
    node += bytes_field(5, stated(name="value") + attribute)
    graph += helper.make_graph([], "g", [], [helper.make_tensor_value_info("y", 1, [3000])]).SerializeToString()
    start = onnx.ModelProto(ir_version=8, opset_import=[helper.make_opsetid("", 17)]).SerializeToString()
    return start + model + bytes_field(7, graph + bytes_field(1, node))


def holding(*parts, **fields):
    return encoded(stated(**{"type": AttributeProto.TENSOR, **fields}) + b"".join(bytes_field(5, p) for p in parts))


CASES = {
    "group in the model": encoded(model=GROUP),
    "group in the graph": encoded(graph=GROUP),
    "group in a node": encoded(node=GROUP),
    "group in an attribute": encoded(GROUP + bytes_field(5, RAW)),
    "group in a tensor": holding(GROUP + RAW),
    "floats in two parts": holding(HEAD + bytes_field(4, NUMBERS[:6000]), bytes_field(4, NUMBERS[6000:])),
    "floats with a short second part": holding(HEAD + bytes_field(4, NUMBERS[:-4]), bytes_field(4, NUMBERS[-4:])),
    "type changed by a second part": holding(HEAD + bytes_field(4, NUMBERS), b"\x10\x06"),
    "raw data twice": holding(RAW + bytes_field(9, NUMBERS[::-1])),
    "graph in two parts": encoded(model=bytes_field(7, bytes_field(5, RAW + bytes_field(8, b"w")))),
    "attribute's type twice": encoded(stated(type=4) + bytes_field(5, RAW) + stated(type=1)),
    "no type and two values": encoded(stated(f=1) + bytes_field(5, RAW)),
    "reference and value": holding(RAW, ref_attr_name="other"),
    "external and inline": holding(RAW + TensorProto(data_location=TensorProto.EXTERNAL).SerializeToString()),
}


@pytest.mark.parametrize("case", CASES)
def test_an_odd_encoding_reads_as_protobuf_reads_it(case):
    assert gk.load(CASES[case]).to_onnx() == onnx.ModelProto.FromString(CASES[case])


@pytest.mark.parametrize("damage", [OPEN, CLOSE, OPEN + b"\xa4\x06"], ids=["open", "never opened", "mismatched"])
def test_a_broken_group_is_a_clear_error(damage):
    with pytest.raises(gk.GraphkitError, match="damaged"):
        gk.load(encoded() + damage)
