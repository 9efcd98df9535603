"""Runs torch_cases.toml in the real PyTorch, and stores its IR and results in recorded.xz.

With `pip install torch==2.13.0`, from the project's root:

    python -m tests.jit.record_torch        # The cases that are new or changed.
    python -m tests.jit.record_torch --all  # After a change to this file, or for another release.

A test fails when a case is not recorded, or when a rule is in no comparison. So after adding a rule, add a case and run
`record_schemas`, this, and `tests.aten.record_exports`. This also checks the tests' fake against torch's own objects.
"""

import contextlib
import io
import linecache
import math
import os
import sys
import tempfile
import textwrap
import warnings
import zlib
from pathlib import Path

import numpy as np
import onnx
import torch
from torch import nn

import graphkit as gk
from tests.jit.cases import INPUTS, RECORDING, all_cases, input_names, recording, write_recording
from tests.jit.fake_torch import rebuild


class Call(nn.Module):
    """Gives an overloaded forward() one signature."""

    def __init__(self, layer):
        super().__init__()
        self.layer = layer

    def forward(self, x):
        return self.layer(x)


class SelfAttention(Call):
    def forward(self, x):
        return self.layer(x, x, x, key_padding_mask=x[:, :, 0] > 1.5)


class Masked(Call):
    def forward(self, x):
        return self.layer(x, src_key_padding_mask=x[:, :, 0] > 1.5)


class Warp(nn.Module):
    def forward(self, x):
        return nn.functional.grid_sample(x, x)  # Holds a warning that align_corners is left out.


def encoder(**options):
    layer = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True, **options)
    return nn.TransformerEncoder(layer, 2, enable_nested_tensor=False)


def cnn():
    return nn.Sequential(
        *(nn.Conv2d(3, 4, 3, padding=1), nn.BatchNorm2d(4), nn.ReLU(inplace=True), nn.MaxPool2d(2)),
        *(nn.ConvTranspose2d(4, 4, 2, 2, bias=False), nn.GroupNorm(2, 4), nn.Upsample(scale_factor=2.0), nn.PReLU()),
        *(nn.InstanceNorm2d(4), nn.AdaptiveAvgPool2d(2), nn.Flatten(), nn.Dropout(), nn.Linear(16, 5), nn.Softmax(1)),
    )


def sample(name, seed):
    if isinstance(INPUTS[name], dict):
        return np.array(INPUTS[name]["values"], INPUTS[name]["dtype"])
    random = np.random.default_rng([seed, ord(name)])
    dtype, sizes = INPUTS[name][:-1].split("[")
    shape = [int(size) for size in sizes.split(",") if size]
    if name in "ij":
        return (random.integers(1, 6, shape) * random.choice([-1, 1], shape)).astype(dtype)
    if dtype.startswith("float"):
        return np.asarray(random.normal(size=shape), dtype)
    return random.integers(0, {"m": 2, "k": 3, "u": 200}[name], shape).astype(dtype)


def define(body):
    """The function with that body, whose source TorchScript can find."""
    source = f"def case({', '.join(input_names(body))}):\n{textwrap.indent(body, '    ')}\n"
    filename = f"case_{zlib.crc32(source.encode()):x}.py"
    linecache.cache[filename] = (len(source), None, source.splitlines(keepends=True), filename)
    namespace = {"torch": torch, "F": nn.functional, "math": math, "__name__": "cases"}
    exec(compile(source, filename, "exec"), namespace)
    return namespace["case"]


def flat(result):
    if isinstance(result, tuple | list):
        return [leaf for part in result for leaf in flat(part)]
    return [result.detach().numpy() if isinstance(result, torch.Tensor) else np.asarray(result)]


def without_paths(text):
    for root in (Path(torch.__file__).parents[1], Path(__file__).parents[2], Path(os.__file__).parent):
        text = text.replace(f"{root}{os.sep}", "")
    return text


def plain(value, names):
    """A tensor that is in the module's state is recorded by its name there."""
    if not isinstance(value, torch.Tensor):
        return [plain(item, names) for item in value] if isinstance(value, list | tuple) else value
    if id(value) in names:
        return {"name": names[id(value)]}
    array = (value.float() if value.dtype == torch.bfloat16 else value).detach().numpy()
    return {"tensor": array, "dtype": str(value.dtype)}


def nodes(block):
    for node in block.nodes():
        yield node
        for inner in node.blocks():
            yield from nodes(inner)


def attributes(module, graph, names):
    owners, found = {next(graph.inputs()).debugName(): ("", module._c)}, {}
    for node in nodes(graph):
        if node.kind() == "prim::GetAttr" and node.input().debugName() in owners:
            prefix, owner = owners[node.input().debugName()]
            path, value = prefix + node.s("name"), getattr(owner, node.s("name"))
            if isinstance(value, torch.ScriptModule):
                owners[node.output().debugName()] = (f"{path}.", value)
            else:
                found[path] = plain(value, names)
    return found


def describe(live, inputs=None):
    """What fake_torch needs to stand for the object."""
    graph = getattr(live, "inlined_graph", live)
    constants = {
        node.output().debugName(): plain(node.output().toIValue(), {})
        for node in nodes(graph)
        if node.kind() == "prim::Constant" and node.hasAttribute("value")
        if node.kindOf("value") == "t" or str(node.output().type()) == "List[Tensor]"
    }
    entry = {"print": without_paths(str(graph)), "constants": constants, "is_graph": graph is live, "declare": inputs}
    if isinstance(live, nn.Module):
        state = live.state_dict(keep_vars=True)
        entry["state"] = {name: tensor.detach().numpy() for name, tensor in state.items()}
        entry["attributes"] = attributes(live, graph, {id(tensor): name for name, tensor in state.items()})
    real, fake = (gk.load(source, inputs=inputs).to_onnx() for source in (live, rebuild(entry)))
    assert real == fake, "fake_torch.py no longer stands for torch's objects"
    return entry


def record_function(group, body, form):
    function = define(body)
    inputs = [[sample(name, seed) for name in input_names(body)] for seed in range(3 if group == "scripts" else 1)]

    def tensors(arrays):
        return tuple(torch.from_numpy(array.copy()) for array in arrays)

    if form == "traced":
        entry = describe(torch.jit.trace(function, tensors(inputs[0]), check_trace=False))
    else:
        function = torch.jit.script(function)
        graph = function.inlined_graph
        entry = {"print": without_paths(str(graph)), "ports": [port.debugName() for port in graph.inputs()]}
    torch.manual_seed(0)
    with torch.jit.optimized_execution(False):
        return entry | {"inputs": inputs, "outputs": [flat(function(*tensors(arrays))) for arrays in inputs]}


def module_and_input(body):
    torch.manual_seed(0)
    module, shape = eval(body)
    x = torch.randn(shape)
    module.eval()
    return module, x, {"inputs": [[x.numpy()]], "outputs": [flat(module(x))]}


def record_module(body, form):
    module, x, entry = module_and_input(body)
    with torch.set_grad_enabled(form != "traced without gradients"):
        live = torch.jit.script(module) if form == "scripted" else torch.jit.trace(module, x, check_trace=False)
    live = torch.jit.freeze(live) if form == "frozen" else live
    port = list(live.inlined_graph.inputs())[1].debugName()
    return entry | describe(live, {port: f"float32{list(x.shape)}"})


@contextlib.contextmanager
def captured_output(into):
    """The exporter prints from C++."""
    terminal = os.dup(1)
    os.dup2(into.fileno(), 1)
    try:
        yield
    finally:
        os.dup2(terminal, 1)
        os.close(terminal)


def record_export(body, opset):
    module, x, entry = module_and_input(body)
    saved = io.BytesIO()
    with tempfile.TemporaryFile("w+") as shown:
        with captured_output(shown):
            options = {"verbose": True, "dynamo": False, "opset_version": int(opset), "input_names": ["my input"]}
            torch.onnx.export(module, (x,), saved, **options)
        shown.seek(0)
        text = without_paths(shown.read())
    stored = onnx.load_from_string(saved.getvalue()).graph
    tensors = {tensor.name: tensor for tensor in stored.initializer}
    tensors |= {node.output[0]: node.attribute[0].t for node in stored.node if node.op_type == "Constant"}
    return entry | {
        "print": text,
        "state": {name: onnx.numpy_helper.to_array(tensor) for name, tensor in tensors.items()},
    }


def record_constant(body):
    array, graph = eval(body), torch.Graph()
    graph.registerOutput(graph.insertConstant(torch.from_numpy(array)))
    return describe(graph) | {"outputs": [[array]]}


def record(group, body, form):
    if group in ("modules", "exports"):
        return (record_module if group == "modules" else record_export)(body, form)
    return record_constant(body) if group == "constants" else record_function(group, body, form)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    entries, kept = {}, {} if "--all" in sys.argv or not RECORDING.exists() else recording()
    for name, case in all_cases().items():
        try:
            entries[name] = kept.get(name) or record(*case)
        except Exception as error:
            error.add_note(f"while recording {name}")
            raise
    write_recording(entries)
