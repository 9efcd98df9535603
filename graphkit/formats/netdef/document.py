"""A predict net and its init net as one document."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

from google.protobuf.message import Message

from graphkit.errors import LoadError
from graphkit.formats.netdef.fills import RANDOM_FILLS, fill_tensor, fill_type
from graphkit.formats.netdef.reader import read_net
from graphkit.formats.netdef.workspace import Names, Workspace
from graphkit.ir import UNKNOWN, Dialect, Document, Fact, Graph, Node, Remark, Tensor, ValueInfo
from graphkit.messages import listed

CAFFE2 = Dialect(
    "netdef",
    "Caffe2",
    domains=("caffe2",),
    identity="Copy",
    rules="graphkit.lower.caffe2",
    builder="graphkit.lower.caffe2.builder:Caffe2Builder",
    runs_in_order=True,
    fills_inputs=True,
    shows_domain=False,
)
REMARKS = {
    "random-weights": "The init net fills weights at random, so they are inputs until real ones are bound.",
    "placeholder-input": "The init net fills an input with a lone zero, which is not taken as a weight.",
    "unused-init-net": "The init net fills nothing that the predict net reads.",
    "init-net-alone": "The net only fills blobs: it is an init net, opened without its predict net.",
    "no-weights": "Layers of the net read weights that nothing fills: the init net is missing, or lacks them.",
    "quoted-operator": "The text holds operators but no net, as an error message does. They opened as a net.",
    "unknown-field": "The net has a field that Caffe2's schema lacks. It was read without it.",
    "outputs-deduced": "The net lists no external outputs, so the blobs that nothing reads are its outputs.",
}

# How the names of operators start whose operands after the first are weights.
_LAYERS = (
    "AffineChannel",
    "Conv",
    "ElementwiseLinear",
    "FC",
    "GroupNorm",
    "InstanceNorm",
    "LayerNorm",
    "PRelu",
    "SpatialBN",
)
# Operators whose outputs after the first only serve the gradient.
_WITH_BY_PRODUCTS = ("Concat", "DepthConcat", "Dropout", "LRN", "Reshape", "SpatialBN", "InstanceNorm", "LayerNorm")


@dataclass(slots=True)
class _Init:
    """What an init net provides: weights, the types of random blobs, and operators that compute the rest."""

    weights: dict[str, Tensor] = field(default_factory=dict)
    random: dict[str, Fact] = field(default_factory=dict)
    nodes: list[Node] = field(default_factory=list)


class Net(NamedTuple):
    """A NetDef, and what reading it had to say."""

    message: Message
    remarks: list[Remark]


def read_netdef(net: Net, init_net: Net | None) -> Document:
    workspace, predict = Workspace(), read_net(net.message)
    remarks = list(net.remarks)
    outputs = [port.name for port in predict.outputs] or _deduce_outputs(workspace, predict, remarks)
    flow = workspace.flow(predict)
    needed = flow.reads | {name: None for name in outputs if name not in flow.always}
    init = _Init()
    if init_net is not None:
        remarks += [replace(remark, message=f"In the init net: {remark.message}") for remark in init_net.remarks]
        init = _read_init(workspace, read_net(init_net.message), predict, needed, remarks)
    elif _only_fills(predict) and not predict.outputs:
        message = (
            "This net only fills blobs, as an init net does: open its predict net, and pass this one as init_net=."
        )
        remarks.append(Remark("init-net-alone", message))
    graph = replace(predict, nodes=(*init.nodes, *predict.nodes))
    inputs = _inputs(workspace, predict, init)
    remarks += _missing_weights(predict, set(inputs).difference(init.random), init_net is not None)
    graph = workspace.complete(graph, inputs, outputs, dict.fromkeys(init.weights))
    typed = tuple(ValueInfo(name, init.random.get(name, UNKNOWN)) for name in inputs)
    graph = replace(graph, inputs=typed, initializers=tuple(init.weights.values()))
    return Document(graph, "netdef", CAFFE2, remarks=tuple(remarks), name=predict.name)


def _inputs(workspace: Workspace, predict: Graph, init: _Init) -> list[str]:
    """Caffe2 takes unlisted blobs from the workspace, but refuses an operand that an incomplete list leaves out."""
    stated = dict.fromkeys(port.name for port in predict.inputs)
    refused = {name for node in predict.nodes for name in node.inputs} if stated else set()
    unlisted = [name for name in workspace.flow(predict).reads if name not in refused]
    provided = {*init.weights, *(name for node in init.nodes for name in node.outputs)}
    names = [name for name in (*stated, *unlisted) if name not in provided]
    return list(dict.fromkeys([*names, *init.random]))


def _missing_weights(predict: Graph, unfilled: set[str], has_init_net: bool) -> list[Remark]:
    nodes = (node for graph in predict.walk() for node in graph.nodes if _is_layer(node))
    names = tuple(dict.fromkeys(name for node in nodes for name in node.inputs[1:] if name in unfilled))
    if not names:
        return []
    cause = "The init net does not fill" if has_init_net else "With no init net, nothing fills"
    advice = "bind them with weights=" if has_init_net else "pass it as init_net=, or bind them with weights="
    message = f"{cause} the weights {_few(names)}, so they are inputs; {advice}."
    return [Remark("no-weights", message, "warning", names)]


def _is_layer(node: Node) -> bool:
    return node.op.removeprefix("Int8").startswith(_LAYERS) and not node.op.endswith("Gradient")


def _deduce_outputs(workspace: Workspace, predict: Graph, remarks: list[Remark]) -> list[str]:
    unread: Names = {}
    for node in predict.nodes:
        for name in workspace.node_flow(node).reads:
            unread.pop(name, None)
        unread.update(dict.fromkeys(filter(None, node.outputs[:1] if node.op in _WITH_BY_PRODUCTS else node.outputs)))
    if unread and not _only_fills(predict):
        message = f"The net lists no external_output, so the blobs that nothing reads are its outputs: {_few(unread)}."
        remarks.append(Remark("outputs-deduced", message))
    return list(unread)


def _only_fills(graph: Graph) -> bool:
    return bool(graph.nodes) and all(node.op.endswith("Fill") and not node.inputs for node in graph.nodes)


def _read_init(workspace: Workspace, net: Graph, predict: Graph, needed: Names, remarks: list[Remark]) -> _Init:
    unfilled = workspace.flow(net).reads
    if unfilled and not workspace.flow(predict).reads:
        raise LoadError(
            "the predict net and the init net are swapped: the one that fills the weights goes in init_net="
        )
    if unfilled and not any(map(fill_type, net.nodes)):
        raise LoadError(f"init_net= is not an init net: it fills no weights, and reads {_few(unfilled)}")
    init = _separate(workspace, net, needed)
    if not (init.weights or init.random or init.nodes):
        remarks.append(Remark("unused-init-net", "The init net fills no blob that the predict net reads.", "warning"))
    first_operands = {node.inputs[0] for node in predict.nodes if node.inputs}
    for name, tensor in list(init.weights.items()):
        if _is_placeholder(tensor, name in first_operands):
            del init.weights[name]
            init.random[name] = UNKNOWN
            message = f"The init net fills {name!r} with a lone zero only so that it exists; it is taken as an input."
            remarks.append(Remark("placeholder-input", message, values=(name,)))
    if random := tuple(name for name, fact in init.random.items() if fact is not UNKNOWN):
        message = f"The init net fills {_few(random)} at random, so they are inputs; bind trained ones with weights=."
        remarks.append(Remark("random-weights", message, "warning", random))
    return init


def _separate(workspace: Workspace, net: Graph, needed: Names) -> _Init:
    """Keeps only what the needed blobs depend on."""
    wanted, kept = set(needed), []
    for node in reversed(net.nodes):
        flow = workspace.node_flow(node)
        if not wanted.isdisjoint(flow.writes):
            wanted.difference_update(flow.always)
            wanted.update(flow.reads)
            kept.append(node)
    init, seen = _Init(), set[str]()
    for node in reversed(kept):
        fact = fill_type(node) if seen.isdisjoint(node.outputs) else None
        if fact is not None and node.op in RANDOM_FILLS:
            init.random[node.outputs[0]] = fact
        elif fact is not None and fact.dtype and (tensor := fill_tensor(node, fact.dtype, fact.shape)):
            init.weights[tensor.name] = tensor
        else:
            init.nodes.append(replace(node, details=(*node.details, ("net", "init"))))
        seen.update(node.inputs, node.outputs)
    return init


def _is_placeholder(tensor: Tensor, is_first_operand: bool) -> bool:
    """Caffe2's exporters fill each input with one zero: of shape (1, 1), or (1,) in the model zoo."""
    fits = tensor.shape == (1, 1) or (tensor.shape == (1,) and is_first_operand)
    return fits and tensor.dtype == "float32" and not tensor.problem() and not tensor.numpy().any()


def _few(names: Names | tuple[str, ...]) -> str:
    return listed(map(repr, names))
