import random

import onnx

import graphkit as gk
from tests.repairs.helpers import parse


def model(text, opset=17, ir_version=8):
    return gk.load(parse(text, opset, ir_version))


def graphs(graph):
    yield graph
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from graphs(attribute.g)


def renumbered(proto, seed):
    """A copy whose values are numbered at random, with each old name's number."""
    copy = onnx.ModelProto.FromString(proto.SerializeToString())
    parts = list(graphs(copy.graph))
    ports = [port for graph in parts for port in (*graph.input, *graph.output, *graph.initializer, *graph.value_info)]
    nodes = [node for graph in parts for node in graph.node]
    names = sorted({port.name for port in ports} | {name for node in nodes for name in node.output})
    numbers = dict(zip(names, map(str, random.Random(seed).sample(range(len(names)), len(names))), strict=True))
    for port in ports:
        port.name = numbers[port.name]
    for node in nodes:
        node.name = ""
        node.input[:] = [numbers.get(name, name) for name in node.input]
        node.output[:] = [numbers[name] for name in node.output]
    return copy, numbers
