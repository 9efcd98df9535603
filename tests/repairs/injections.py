"""Ways to break a random valid model without changing what it is meant to compute.

Each edits the model in place and says whether it found a place to do so.
"""

import numpy as np
from onnx import GraphProto, TensorProto, helper, numpy_helper

from tests.repairs.random_graphs import bodies, port


def nodes_of(model, *ops):
    return [(body, node) for body in bodies(model) for node in body.node if not ops or node.op_type in ops]


def some(random, items):
    return [item for item in items if random.random() < 0.6] or items[:1]


def insert_before(body, node, *new):
    position = list(body.node).index(node)
    for offset, one in enumerate(new):
        body.node.insert(position + offset, one)


def tensors_of(model):
    found = {node.output[0]: node.attribute[0].t for _, node in nodes_of(model, "Constant")}
    return found | {tensor.name: tensor for tensor in model.graph.initializer}


def retype(tensor, dtype):
    tensor.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(tensor).astype(dtype), tensor.name))


def rename(body, old, new):
    for node in body.node:
        node.input[:] = [new if name == old else name for name in node.input]
        node.output[:] = [new if name == old else name for name in node.output]
        for attribute in node.attribute:
            if attribute.HasField("g"):
                rename(attribute.g, old, new)
    for position, output in enumerate(body.output):
        if output == old:
            body.output[position] = new
        elif getattr(output, "name", None) == old:
            output.name = new


def loop_condition(model, random):
    loops = some(random, nodes_of(model, "Loop"))
    for _, loop in loops:
        retype(tensors_of(model)[loop.input[1]], np.int64)
        body = loop.attribute[0].g
        body.node.append(helper.make_node("Cast", [body.output[0].name], [f"{loop.name}_go"], to=TensorProto.INT64))
        body.output[0].CopyFrom(port(f"{loop.name}_go", TensorProto.INT64, ()))
        body.input[1].type.tensor_type.elem_type = TensorProto.INT64
    return loops


def untyped_ports(model, random):
    graphs = some(random, [body for body in bodies(model)[1:] if isinstance(body, GraphProto)])
    for graph in graphs:
        for info in (*graph.input, *graph.output):
            info.type.tensor_type.Clear()
    return graphs


def numeric_condition(model, random):
    users = some(random, nodes_of(model, "If", "Where"))
    for body, node in users:
        to = int(random.choice([TensorProto.INT64, TensorProto.UINT8, TensorProto.FLOAT]))
        insert_before(body, node, helper.make_node("Cast", [node.input[0]], [f"{node.name}_flag"], to=to))
        node.input[0] = f"{node.name}_flag"
    return users


def bool_mask(model, random):
    casts = some(random, [node for _, node in nodes_of(model, "Cast") if node.attribute[0].i == TensorProto.FLOAT])
    for node in casts:
        node.op_type = "Identity"
        del node.attribute[:]
    return casts


def double_constants(model, random):
    tensors = some(
        random, [one for one in tensors_of(model).values() if one.data_type == TensorProto.FLOAT and one.dims]
    )
    for tensor in tensors:
        retype(tensor, np.float64)
    return tensors


def int32_shapes(model, random):
    users = some(random, nodes_of(model, "Reshape", "Loop"))
    for _, node in users:
        retype(tensors_of(model)[node.input[node.op_type == "Reshape"]], np.int32)
    return users


def missing_kernel(model, random):
    """Asinh, and Sinh which undoes it, have no kernels for doubles."""
    users = some(random, nodes_of(model, "Sin"))
    for body, node in users:
        wide, result, one = (f"{node.name}_{part}" for part in ("wide", "result", "one"))
        steps = [
            helper.make_node("Cast", [node.input[0]], [wide], to=TensorProto.DOUBLE),
            helper.make_node("Asinh", [wide], [one]),
            helper.make_node("Sinh", [one], [result]),
            helper.make_node("Cast", [result], [f"{result}_narrow"], to=TensorProto.FLOAT),
        ]
        insert_before(body, node, *steps)
        node.input[0] = f"{result}_narrow"
    return users


def newer_dtype(model, random):
    """A float is compared with itself, which Equal allows from opset 11 on."""
    users = some(random, nodes_of(model, "Where"))
    for body, node in users:
        same, both = f"{node.name}_same", f"{node.name}_both"
        equal = helper.make_node("Equal", [node.input[1]] * 2, [same])
        insert_before(body, node, equal, helper.make_node("And", [node.input[0], same], [both]))
        node.input[0] = both
    return users


def wrong_declarations(model, random):
    ports = some(random, [body.output[-1] for body in bodies(model) if isinstance(body, GraphProto)])
    for info in ports:
        info.type.tensor_type.elem_type = int(random.choice([TensorProto.INT64, TensorProto.DOUBLE]))
    model.graph.value_info.append(port(model.graph.node[0].output[0], TensorProto.INT32))
    return True


def unsorted(model, random):
    for body in reversed(bodies(model)):
        nodes = [type(node).FromString(node.SerializeToString()) for node in body.node]
        del body.node[:]
        body.node.extend([nodes[-1], *(nodes[index] for index in random.permutation(len(nodes) - 1))])
    return True


def written_twice(model, random):
    """A value is copied in place, as `h = Identity(h)`."""
    for body, node in some(random, nodes_of(model)):
        body.node.insert(list(body.node).index(node) + 1, helper.make_node("Identity", node.output, node.output))
    return True


def shadowed(model, random):
    """A branch's result takes the name of the model's input; nothing in the branch comes after it."""
    branches = [one.g for node in model.graph.node if node.op_type == "If" for one in node.attribute]
    for graph in some(random, branches):
        rename(graph, graph.output[0].name, "x")
    return branches


def duplicate_names(model, random):
    for _, node in nodes_of(model):
        node.name = "layer" if random.random() < 0.7 else node.name
    model.graph.node[0].name = model.graph.node[1].name = "layer"
    return True


def weights_as_inputs(model, random):
    tensors = some(random, list(model.graph.initializer))
    model.graph.input.extend(port(tensor.name, tensor.data_type, tuple(tensor.dims)) for tensor in tensors)
    return tensors


def outer_result(model, random):
    """A branch's nodes are moved in front of its If."""
    users = nodes_of(model, "If")[-1:]
    for body, node in users:
        branch = node.attribute[int(random.integers(2))].g
        moved = [type(one).FromString(one.SerializeToString()) for one in branch.node]
        del branch.node[:]
        insert_before(body, node, *moved)
    return users


def dead_nodes(model, random):
    for body, node in some(random, nodes_of(model)):
        body.node.append(helper.make_node("Shape", node.output, [f"{node.output[0]}_shape"]))
        body.node.append(helper.make_node("Neg", [f"{node.output[0]}_shape"], [f"{node.output[0]}_dead"]))
    model.graph.initializer.append(numpy_helper.from_array(np.ones(3, np.float32), "spare"))
    return True


def float_attributes(model, random):
    users = some(random, nodes_of(model, "Gather"))
    for _, node in users:
        node.attribute[0].CopyFrom(helper.make_attribute("axis", 1.0))
    return users


REPAIRABLE = {
    loop_condition: "loop-condition-not-bool",
    untyped_ports: "untyped-value",
    numeric_condition: "condition-not-bool",
    bool_mask: "bool-in-arithmetic",
    double_constants: "mixed-dtypes",
    int32_shapes: "index-dtype",
    missing_kernel: "no-kernel",
    newer_dtype: "needs-newer-opset",
    wrong_declarations: "wrong-declared-dtype",
    unsorted: "unsorted-nodes",
    written_twice: "value-written-twice",
    shadowed: "value-written-twice",
    duplicate_names: "duplicate-node-name",
    weights_as_inputs: "initializer-as-input",
    outer_result: "returns-outer-value",
    dead_nodes: "dead-code",
    float_attributes: "attribute-type",
}


def to_half(model, *, left_alone=()):
    """Converts to float16 and declares every Cast's result so, but leaves the named nodes and weights as they are."""
    for name, tensor in tensors_of(model).items():
        if tensor.data_type == TensorProto.FLOAT and name not in left_alone:
            retype(tensor, np.float16)
    for body, node in nodes_of(model, "Cast"):
        body.value_info.append(port(node.output[0], TensorProto.FLOAT16))
        if node.output[0] not in left_alone:
            node.attribute[0].i = TensorProto.FLOAT16
    for body in bodies(model):
        for info in (*body.input, *body.output) if isinstance(body, GraphProto) else ():
            if info.type.tensor_type.elem_type == TensorProto.FLOAT:
                info.type.tensor_type.elem_type = TensorProto.FLOAT16
