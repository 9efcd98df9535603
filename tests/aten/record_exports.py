"""Exports each case with the real PyTorch, and stores its prints and results in recorded.xz.

With `pip install torch==2.13.0 torchvision==0.28.0`, from the project's root:

    python -m tests.aten.record_exports        # The cases that are new or changed.
    python -m tests.aten.record_exports --all  # After a change to this file, or for another release.

The tests compare each program before and after `run_decompositions()`, at the example's sizes and at larger ones.
"""

import contextlib
import logging
import re
import sys
import warnings
from types import ModuleType

import numpy as np
import torch
import torchvision  # noqa: F401  # It registers its operators.
from torch import nn

from tests.aten.cases import RECORDING, all_cases, key, recording
from tests.jit.cases import input_names, write_recording
from tests.jit.record_torch import define, flat, sample


def as_module(body):
    """Its forward() has the function's own parameters, whose names the program keeps."""
    function, names = define(body), ", ".join(input_names(body))
    sys.modules[function.__module__] = home = ModuleType(function.__module__)  # Dynamo imports it, to trace a branch.
    vars(home).update(function.__globals__)
    namespace = {"function": function}
    exec(f"def forward(self, {names}): return function({names})", namespace)
    return type("Case", (nn.Module,), {"forward": namespace["forward"]})()


def tensors(arrays):
    return tuple(torch.from_numpy(array.copy()) for array in arrays)


def printed(program):
    """Without the comments, which hold paths."""
    return re.sub(r"\n *# (File|No stack|Annotation).*", "", str(program))


def exported(module, arrays):
    """With every size open that can be."""
    sizes = [dict.fromkeys(range(array.ndim), torch.export.Dim.AUTO) for array in arrays]
    try:
        return torch.export.export(module, tensors(arrays), dynamic_shapes=sizes)
    except Exception:
        return torch.export.export(module, tensors(arrays))


def compiled(module, arrays):
    """What a backend of torch.compile is handed. Its inputs come in the order of their first use."""
    graphs = []
    torch.compile(module, backend=lambda graph, _: graphs.append(graph) or graph, fullgraph=True)(*tensors(arrays))
    return printed(graphs[0].print_readable(print_output=False))


def grown(program, names, arrays):
    """Inputs in which each open size is twice the example's, if the program takes them."""
    ports = {node.name: node.meta["val"] for node in program.graph.nodes if node.op == "placeholder"}
    larger = []
    for name, array in zip(names, arrays, strict=True):
        shape = [
            size * (1 + (not str(stated).isdecimal()))
            for size, stated in zip(array.shape, ports[name].shape, strict=True)
        ]
        larger.append(np.resize([sample(name, seed) for seed in range(1, 1 + 2**array.ndim)], shape))
    with contextlib.suppress(Exception):
        program.module()(*tensors(larger))
        return [larger]
    return []


def record(group, body):
    module, names = as_module(body), input_names(body)
    inputs = [[sample(name, 0) for name in names]]
    if group == "traces":
        entry = {"prints": {"fx": str(torch.fx.symbolic_trace(module).graph)}, "weights": {}}
    elif group == "compiled":
        entry = {"prints": {"dynamo": compiled(module, inputs[0])}, "weights": {"dynamo": {}}}
    else:
        program = exported(module, inputs[0])
        inputs += grown(program, names, inputs[0])
        entry = {"prints": {"exported": printed(program)}, "weights": {}}
        forms = [program]
        with contextlib.suppress(Exception):  # PyTorch cannot decompose everything that it exports.
            forms.append(program.run_decompositions())
            entry["prints"]["core"] = printed(forms[-1])
        for name, form in zip(entry["prints"], forms, strict=True):
            lifted = form.graph_signature.inputs_to_lifted_tensor_constants
            entry["weights"][name] = {port: form.constants[target].numpy() for port, target in lifted.items()}
    if group == "branches":
        inputs += [[-array if array.dtype.kind == "f" else array for array in arrays] for arrays in inputs]
    inputs = [list(map(np.asarray, arrays)) for arrays in inputs]
    return entry | {"inputs": inputs, "outputs": [flat(module(*tensors(arrays))) for arrays in inputs]}


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    logging.disable(logging.ERROR)
    entries, kept = {}, {} if "--all" in sys.argv or not RECORDING.exists() else recording()
    for case in all_cases():
        torch.manual_seed(0)
        torch.compiler.reset()
        try:
            entries[key(*case)] = kept.get(key(*case)) or record(*case)
        except Exception as error:
            print(f"PyTorch cannot export {case[1]!r}: {error!r:.300}", flush=True)
    write_recording(entries, RECORDING)
