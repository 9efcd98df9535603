"""Simplifying one file into another, as `trials` measures it. Each tool first simplifies a tiny model."""

import contextlib
import sys
from pathlib import Path

_TINY = '<ir_version: 8, opset_import: ["": 17]> g (float[n] x) => (float[n] y) { a = Identity(x) y = Relu(a) }'


def _node_count(graph):
    """In subgraphs too. Tools differ in whether a constant is a node, so none counts."""
    inner = (attribute.g for node in graph.node for attribute in node.attribute if attribute.HasField("g"))
    return sum(node.op_type != "Constant" for node in graph.node) + sum(map(_node_count, inner))


def _file_to_file(simplify, path):
    import onnx

    onnx.save(onnx.parser.parse_model(_TINY), "tiny.onnx")
    with contextlib.redirect_stdout(sys.stderr):
        simplify("tiny.onnx", "tiny.simple.onnx")
        yield
        simplify(path, "simple.onnx")
        yield
    result = {"nodes": _node_count(onnx.load("simple.onnx").graph), "bytes": Path("simple.onnx").stat().st_size}
    Path("simple.onnx").unlink()
    yield result


def simplify_graphkit(path):
    from graphkit import load

    return _file_to_file(lambda source, target: load(source).apply("simplify").save(target), path)


def simplify_onnxslim(path):
    from onnxslim import slim

    return _file_to_file(slim, path)


def simplify_onnxsim(path):
    import onnx
    from onnxsim import simplify

    return _file_to_file(lambda source, target: onnx.save(simplify(source)[0], target), path)
