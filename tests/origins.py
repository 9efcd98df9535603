"""Models whose nodes state their origins, in the words of PyTorch's default exporter."""

import onnx

import graphkit as gk
from tests.repairs.helpers import parse

LINEAR = (
    'File "/venv/lib/python3.12/site-packages/torch/nn/modules/linear.py", line 134, in forward\n    return F.linear()'
)


def state(node, modules, line=None, code="y = self.step(x)"):
    """`modules` are the calls below the model's own, each a dotted name and a class."""
    calls = [("", "app.Net"), *modules, ("add_7", "aten.add.Tensor")]
    stated = {
        "namespace": "/".join(f"{name}: {kind}" for name, kind in calls),
        "pkg.torch.onnx.class_hierarchy": repr([kind for _, kind in calls]),
        "pkg.torch.onnx.name_scopes": repr([name for name, _ in calls]),
        "pkg.torch.onnx.stack_trace": f'File "/app/model.py", line {line}, in forward\n    {code}\n  {LINEAR}'
        if line
        else "",
    }
    for key, value in stated.items():
        node.metadata_props.add(key=key, value=value)


def exported(text, modules, **options):
    """`modules` has a dotted name for each node's first output, or nothing. A node's line is its row, from 1."""
    proto = parse(text, **{"ir_version": 10, **options})
    for line, node in enumerate(proto.graph.node, 1):
        if (name := modules.get(node.output[0])) is not None:
            parts = name.split(".") if name else []
            names = [".".join(parts[:depth]) for depth in range(1, len(parts) + 1) if parts[depth - 1] != "layers"]
            state(
                node,
                [(one, "app.Block" if one[-1].isdigit() else f"app.{one.split('.')[-1].title()}") for one in names],
                line,
            )
    return proto


def layers(count=12):
    """Each layer is a MatMul and a Softmax in `attn`, and an Add of its own."""
    lines, modules = [], {}
    for at in range(count):
        lines += [
            f"m{at} = MatMul (h{at}, w) s{at} = Softmax (m{at}) r{at} = Relu (s{at}) h{at + 1} = Add (h{at}, r{at})"
        ]
        modules |= dict.fromkeys([f"m{at}", f"s{at}", f"r{at}"], f"body.layers.{at}.attn")
        modules[f"h{at + 1}"] = f"body.layers.{at}"
    text = f"g (float[n,3] h0) => (float[n,3] h{count}) <float[3,3] w = {{1,2,3,4,5,6,7,8,9}}> {{ {' '.join(lines)} }}"
    return gk.load(exported(text, modules))


def all_nodes(proto: onnx.ModelProto):
    pending = [*proto.graph.node, *(node for function in proto.functions for node in function.node)]
    for node in pending:
        pending += [inner for attribute in node.attribute for inner in attribute.g.node]
    return pending


def modules_of(model):
    return dict(zip(model.nodes()["outputs"].str[0], model.sources()["module"], strict=True))
