"""Large graphs of plain operators, with others planted at chosen places."""

import numpy as np
import onnx
import onnxruntime
from onnx import helper

import graphkit as gk

FORMS = ("chain", "wide", "residual", "random")


def planted(form, count, ops):
    """`ops` maps a node's place to a unary operator; one that ONNX lacks goes into a domain of its own."""
    random, names, nodes = np.random.default_rng(0), ["x"], []
    for place in range(count - 1):
        reads = {
            "chain": names[-1:],
            "wide": names[-1:] if place % 4 else ["x"],
            "residual": names[-1:] if place % 4 < 3 else [names[-1], names[-4]],
            "random": [names[at] for at in random.integers(len(names), size=random.integers(1, 3))],
        }[form]
        op = ops.get(place, "Mean" if len(reads) > 1 else "Tanh")
        domain = "" if onnx.defs.has(op) else "custom"
        nodes.append(
            helper.make_node(op, reads if op == "Mean" else reads[:1], [f"v{place}"], f"n{place}", domain=domain)
        )
        names.append(f"v{place}")
    read = {name for node in nodes for name in node.input}
    nodes.append(helper.make_node("Sum", [name for name in names if name not in read], ["y"], "last"))
    x, y = (helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, ["batch", 4]) for name in "xy")
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("custom", 1)]
    return helper.make_model(helper.make_graph(nodes, "g", [x], [y]), opset_imports=opsets, ir_version=8)


def parsed(text, opset=17, more=""):
    return gk.load(f'<ir_version: 9, opset_import: ["": {opset}{more}]> {text}')


def ops(model):
    return list(model.nodes()["op"])


def has(*wanted):
    return lambda part: set(wanted) <= set(ops(part))


def in_onnxruntime(model, feeds):
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else str(model)
    return onnxruntime.InferenceSession(source, options, providers=["CPUExecutionProvider"]).run(None, dict(feeds))
