"""How often `verify(module, export).blame()` puts first the module in which a fault was planted.

    python -m benchmarks.planted_faults FOLDER [--each 2] [--seed 0] [NETWORK...]

FOLDER keeps the exports and a line for each fault, so that runs add up. The truth for a fault in the export is the
module that its node names; half of the exports then lose all names and metadata.
"""

import argparse
import ast
import copy
import itertools
import json
import random
import re
from collections import Counter, defaultdict
from functools import partial
from pathlib import Path

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper
from torch import nn

import graphkit as gk
from benchmarks.torch_networks import NAMES, exported, network
from graphkit.ir.module_names import module_name

OPERATORS = {"Relu": "Elu", "Tanh": "Identity", "Sigmoid": "HardSigmoid", "Add": "Sub", "Mul": "Add", "Erf": "Tanh"}
OPERATORS |= {"Gelu": "Relu", "Softmax": "LogSoftmax", "Neg": "Identity", "Sqrt": "Abs", "LeakyRelu": "Identity"}
ATTRIBUTES = {"epsilon": 0.1, "alpha": 0.4, "axis": -2, "pads": [2, 2, 0, 0], "linear_before_reset": 0}


def stripped(proto):
    """Without names or metadata."""
    proto, names = copy.deepcopy(proto), {"": ""}
    graph = proto.graph
    for value in (*graph.input, *graph.output, *graph.initializer):
        value.name = names.setdefault(value.name, f"v{len(names)}")
        del value.metadata_props[:]
    for node in graph.node:
        node.name = node.doc_string = ""
        for ports in (node.input, node.output):
            ports[:] = [names.setdefault(name, f"v{len(names)}") for name in ports]
        del node.metadata_props[:]
    del graph.value_info[:], graph.metadata_props[:]
    return proto


def faults(module, proto):
    """Each as its kind, the modules that may be blamed, and a function that plants it in copies of the two."""
    yield from _in_export(module, proto) if isinstance(proto, onnx.ModelProto) else ()
    for name, part in module.named_modules():
        tensors = [*dict(part.named_parameters(recurse=False)), *(key for key in part._buffers if "running" in key)]
        owners = {name}
        yield from (("stale weight", owners, partial(_retrain, name, key)) for key in tensors)
        for key in (key for key in ("eps", "variance_epsilon") if hasattr(part, key)):
            yield "other eps", owners, lambda net, _, name=name, key=key: setattr(net.get_submodule(name), key, 0.1)
        if re.search("ReLU|GELU|SiLU|Tanh", type(part).__name__):
            yield "other activation", owners, lambda net, _, name=name: net.set_submodule(name, nn.Softplus().eval())


def _in_export(module, proto):
    graph, modules = proto.graph, dict(module.named_modules())
    stored = {tensor.name: tensor for tensor in graph.initializer}
    stored |= {node.output[0]: node.attribute[0].t for node in graph.node if node.op_type == "Constant"}
    typed = (*onnx.shape_inference.infer_shapes(proto).graph.value_info, *graph.output)
    floats = {value.name for value in typed if value.type.tensor_type.elem_type == onnx.TensorProto.FLOAT}
    data = {value.name for value in graph.input}
    for row, node in enumerate(graph.node):
        data.update(node.output if node.op_type != "Shape" and data.intersection(node.input) else ())
        if node.output[0] not in data & floats or (name := _stated_module(node, modules)) is None:
            continue
        owners = {name, *_folded_with(name, modules)} if node.op_type == "Conv" else {name}
        # MultiheadAttention never calls its out_proj, but reads the weights itself.
        holders = owners | ({f"{name}.out_proj"} & modules.keys())
        for place, tensor in enumerate(map(stored.get, node.input)):
            if tensor and tensor.data_type == onnx.TensorProto.FLOAT:
                yield "weight", holders, partial(_change_weight, row, place, tensor)
        for item in node.attribute:
            is_changeable = {"axis": node.op_type == "Softmax", "pads": item.ints == [1] * 4}.get(item.name, True)
            if item.name in ATTRIBUTES and is_changeable:
                yield "attribute", owners, partial(_change_attribute, row, item.name)
        if node.op_type in OPERATORS:
            yield "operator", owners, partial(_change_operator, row)


def _stated_module(node, modules):
    if scopes := next((item.value for item in node.metadata_props if item.key.endswith("name_scopes")), None):
        names = ast.literal_eval(scopes)[-2:-1]
    else:
        name = module_name(node.name.rpartition("/")[0].strip("/"))
        names = [name, re.sub(r"_\d+$", "", name)] if node.name.startswith("/") else []
    return next((name for name in names if name in modules), None)


def _folded_with(name, modules):
    """One node stands for a Conv and the BatchNorm after it, and the exporters name it after either."""
    names = list(modules)
    around = names[max(names.index(name) - 1, 0) :][:3]
    for first, second in itertools.pairwise(around):
        if isinstance(modules[first], nn.Conv2d) and isinstance(modules[second], nn.BatchNorm2d):
            return first, second
    return ()


def _change_weight(row, place, tensor, _, proto):
    array, numbers = numpy_helper.to_array(tensor), np.random.default_rng(row)
    if array.size == 1:
        array = array * 1.5 if abs(array) > 1e-3 else array + 0.1
    else:
        array = array * 1.2 if row % 2 else array + numbers.normal(size=array.shape) * (min(array.std(), 1) or 1) * 0.3
    proto.graph.initializer.append(numpy_helper.from_array(np.asarray(array, "float32"), "planted"))
    proto.graph.node[row].input[place] = "planted"


def _change_attribute(row, name, _, proto):
    (item,) = (item for item in proto.graph.node[row].attribute if item.name == name)
    item.CopyFrom(helper.make_attribute(name, ATTRIBUTES[name]))


def _change_operator(row, _, proto):
    node = proto.graph.node[row]
    del node.attribute[len(node.attribute) if node.op_type == "Softmax" else 0 :]
    node.op_type = OPERATORS[node.op_type]


def _retrain(name, key, module, _):
    tensor = getattr(module.get_submodule(name), key).data
    noise = torch.randn_like(tensor) * (tensor.std() or 1) * 0.3
    tensor += noise.abs() if key == "running_var" else noise


def trials(module, arguments, export, each, chooser):
    """For `each` faults of every kind: what was planted, and the modules that were blamed, if the outputs showed it."""
    by_kind = defaultdict(list)
    for fault in faults(module, export):
        by_kind[fault[0]].append(fault)
    for kind, owners, plant in (one for own in by_kind.values() for one in chooser.sample(own, min(each, len(own)))):
        is_onnx = isinstance(export, onnx.ModelProto)
        changed, model = copy.deepcopy(module), copy.deepcopy(export) if is_onnx else export
        plant(changed, model)
        names = "stripped" if is_onnx and chooser.random() < 0.5 else "named"
        result = gk.verify(changed, stripped(model) if names == "stripped" else model, inputs=arguments)
        blamed = result.blame() if result.status == "different" else None
        found = {} if blamed is None else {"blamed": list(blamed["module"]), "evidence": list(blamed["evidence"][:2])}
        which = [item for item in getattr(plant, "args", ()) if isinstance(item, int | str)]
        yield {"kind": kind, "names": names, "planted": sorted(owners), "which": which, **found}


def _export(folder, name, exporter, module, arguments):
    path = folder / f"{name}_{exporter}.{'pt2' if exporter == 'pt2' else 'onnx'}"
    if exporter == "pt2":
        if not path.exists():
            torch.export.save(torch.export.export(module, arguments), path)
        return gk.load(path).lower()
    if not path.exists():
        ports = ["input_ids", "attention_mask"] if len(arguments) == 2 else []
        free = {"input_names": ports, "dynamic_axes": {port: {0: "batch", 1: "length"} for port in ports}}
        onnx.save(exported(module, arguments, exporter, **free if ports else {}), path)
    return onnx.load(path)


def summary(rows):
    rows = list(
        {
            str([row[key] for key in ("network", "exporter", "kind", "names", "planted", "which")]): row for row in rows
        }.values()
    )
    shown, first, alone = Counter(), Counter(), Counter()
    for row in (row for row in rows if "blamed" in row):
        for group in ("all", *(f"{key}: {row[key]}" for key in ("network", "exporter", "kind", "names"))):
            shown[group] += 1
            first[group] += any(name in row["planted"] for name in row["blamed"][:1])
            alone[group] += bool(row["blamed"]) and set(row["blamed"]) <= set(row["planted"])
    lines = [
        f"{group:28} {first[group]:4} of {shown[group]:4} first, {alone[group]:4} alone" for group in sorted(shown)
    ]
    return "\n".join([*lines, f"{len(rows) - shown['all']} more did not make the outputs differ"])


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("networks", nargs="*", default=NAMES)
    parser.add_argument("--each", type=int, default=2, help="faults of each kind, for each network and exporter")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_intermixed_args()
    options.folder.mkdir(exist_ok=True)
    log = options.folder / "faults.jsonl"
    with log.open("a") as file:
        for name in options.networks:
            module, arguments = network(name)
            for exporter in ("legacy", "default", "pt2"):
                export = _export(options.folder, name, exporter, module, arguments)
                each = options.each // 2 if exporter == "pt2" else options.each
                for row in trials(module, arguments, export, each, random.Random(f"{options.seed}{name}{exporter}")):
                    print(json.dumps({"network": name, "exporter": exporter, **row}), file=file, flush=True)
    print(summary(map(json.loads, log.read_text().splitlines())))


if __name__ == "__main__":
    main()
