"""Runtimes with planted faults. Each is onnxruntime on a model that it has first spoiled, or objects to."""

import os
import signal

import onnx
import onnxruntime

from graphkit import extend


def all_nodes(graph):
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            yield from all_nodes(attribute.g)


def planted(name, fault):
    """`fault(model)` may change the model or raise, and may give a function to call before each run."""

    @extend.runtime(name)
    def load(path):
        model = onnx.load(path)
        before_a_run = fault(model) or bool
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, 4
        session = onnxruntime.InferenceSession(model.SerializeToString(), options, providers=["CPUExecutionProvider"])
        return lambda feeds: [before_a_run(), session.run(None, feeds)][1]

    return name


def swapping(**ops):
    def fault(model):
        for node in all_nodes(model.graph):
            node.op_type = ops.get(node.op_type, node.op_type)

    return planted("swapping", fault)


def fused(graph, first, second):
    """The nodes of the second operator that read a result of the first which is no output."""
    inner = {node.output[0] for node in graph.node if node.op_type == first} - {port.name for port in graph.output}
    return [node for node in graph.node if node.op_type == second and node.input[0] in inner]


def fusing(first, second, into):
    def fault(model):
        for node in fused(model.graph, first, second):
            node.op_type = into

    return planted("fusing", fault)


def refusing(load=(), run=(), crash=(), together=None):
    """It never says which node it means."""

    def fault(model):
        ops = {node.op_type for node in all_nodes(model.graph)}
        if ops & set(crash):
            os.kill(os.getpid(), signal.SIGSEGV)
        if ops & set(load) or (together and fused(model.graph, *together)):
            raise ValueError("no")
        return lambda: ops & set(run) and 1 / 0

    return planted("refusing", fault)
