"""PyTorch itself is the judge: of what an operator computes, and of how a graph is printed."""

import ast
import io
import linecache
import math
import re
import tomllib
from pathlib import Path

import numpy as np
import onnx
import pytest

import graphkit as gk
from tests.jit.helpers import assert_same, run

torch = pytest.importorskip("torch")
nn = torch.nn
pytestmark = pytest.mark.filterwarnings("ignore")

CASES = tomllib.loads(Path(__file__).with_name("torch_cases.toml").read_text(encoding="utf-8"))
INPUTS, EXPRESSIONS = CASES["inputs"], CASES["expressions"].splitlines()
WRITES, SCRIPTS = CASES["writes"], CASES["scripts"]


def sample(name, seed):
    random = np.random.default_rng([seed, ord(name)])
    dtype, sizes = INPUTS[name][:-1].split("[")
    shape = [int(size) for size in sizes.split(",") if size]
    if name in "ij":
        return (random.integers(1, 6, shape) * random.choice([-1, 1], shape)).astype(dtype)
    if dtype.startswith("float"):
        return np.asarray(random.normal(size=shape), dtype)
    return random.integers(0, {"m": 2, "k": 3, "u": 200}[name], shape).astype(dtype)


def define(body):
    """The function with that body, whose source TorchScript can find, and the names of its inputs."""
    used = {node.id for node in ast.walk(ast.parse(body)) if isinstance(node, ast.Name)}
    names = [name for name in INPUTS if name in used] or ["s"]
    source = f"def case({', '.join(names)}):\n" + "".join(f"    {line}\n" for line in body.splitlines())
    filename = f"case_{len(linecache.cache)}.py"
    linecache.cache[filename] = (len(source), None, source.splitlines(keepends=True), filename)
    namespace = {"torch": torch, "F": nn.functional, "math": math, "__name__": "cases"}
    exec(compile(source, filename, "exec"), namespace)
    return namespace["case"], names


def flat(result):
    if isinstance(result, tuple | list):
        return [leaf for part in result for leaf in flat(part)]
    return [result.detach().numpy() if isinstance(result, torch.Tensor) else result]


def check(body, form, seeds=(0,)):
    function, names = define(body)

    def arguments(seed):
        return tuple(torch.from_numpy(sample(name, seed)) for name in names)

    if form == "traced":
        model = gk.load(torch.jit.trace(function, arguments(0), check_trace=False))
    else:
        function = torch.jit.script(function)
        types = [INPUTS[name] for name in names]
        if form == "symbolic":
            types = [re.sub(r"(?<=\[)(\d)", r"size\1", text) for text in types]
        ports = [port.debugName() for port in function.inlined_graph.inputs()]
        model = gk.load(str(function.inlined_graph), inputs=dict(zip(ports, types, strict=True)))
    assert not [finding.message for finding in model.diagnose() if finding.severity != "note"]
    for seed in seeds:
        with torch.jit.optimized_execution(False):
            expected = flat(function(*arguments(seed)))
        assert_same(run(model, [sample(name, seed) for name in names]), expected)


@pytest.mark.parametrize("form", ["traced", "scripted"])
@pytest.mark.parametrize("expressions", EXPRESSIONS)
def test_operators(expressions, form):
    check(f"return {expressions}", form)


@pytest.mark.parametrize("form", ["traced", "scripted", "symbolic"])
@pytest.mark.parametrize("body", WRITES)
def test_writes_reach_every_alias(body, form):
    check(body, form)


@pytest.mark.parametrize("form", ["scripted", "symbolic"])
@pytest.mark.parametrize("body", SCRIPTS)
def test_control_flow_and_containers(body, form):
    check(body, form, seeds=range(3))


@pytest.mark.parametrize(
    "body",
    [
        "z = x.t().clone(); flat = z.reshape(-1); flat.add_(1); return z",
        "z = x.clone(); flat = z.flatten(); z.add_(1); return flat",
        "a = x + 1\nz = a if bool(x.sum() > 0) else y\nz.add_(1)\nreturn a",
        "a = x + 1\nz = a\nfor n in range(int(k.sum())):\n    z += 1\nreturn a",
        "rows = []\nfor n in range(int(k.sum())):\n    rows.append(x)\nx.add_(1)\nreturn torch.cat(rows)",
    ],
)
def test_a_write_that_may_reach_an_alias_is_refused(body):
    function, names = define(body)
    graph = torch.jit.script(function).graph
    types = {port.debugName(): INPUTS[name] for port, name in zip(graph.inputs(), names, strict=True)}
    with pytest.raises(gk.GraphkitError, match="through an alias"):
        gk.load(graph, inputs=types).to_onnx()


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


def encoder(**options):
    layer = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True, **options)
    return nn.TransformerEncoder(layer, 2, enable_nested_tensor=False)


def cnn():
    return nn.Sequential(
        *(nn.Conv2d(3, 4, 3, padding=1), nn.BatchNorm2d(4), nn.ReLU(inplace=True), nn.MaxPool2d(2)),
        *(nn.ConvTranspose2d(4, 4, 2, 2, bias=False), nn.GroupNorm(2, 4), nn.Upsample(scale_factor=2.0), nn.PReLU()),
        *(nn.InstanceNorm2d(4), nn.AdaptiveAvgPool2d(2), nn.Flatten(), nn.Dropout(), nn.Linear(16, 5), nn.Softmax(1)),
    )


MODULES = {
    "cnn": (cnn, (2, 3, 8, 8)),
    "lstm": (lambda: Call(nn.LSTM(8, 3, 2, batch_first=True, bidirectional=True)), (2, 5, 8)),
    "gru": (lambda: Call(nn.GRU(8, 3, 2)), (2, 5, 8)),
    "rnn": (lambda: Call(nn.RNN(8, 3, nonlinearity="relu", bias=False, bidirectional=True)), (5, 8)),
    "lstm cell": (lambda: nn.LSTMCell(8, 3), (2, 8)),
    "gru cell": (lambda: nn.GRUCell(8, 3), (2, 8)),
    "rnn cell": (lambda: nn.RNNCell(8, 3), (2, 8)),
    "attention": (lambda: SelfAttention(nn.MultiheadAttention(8, 2, batch_first=True)), (2, 5, 8)),
    "encoder": (lambda: Masked(encoder()), (2, 5, 8)),
    "pre-norm encoder": (lambda: Call(encoder(norm_first=True, activation="gelu")), (2, 5, 8)),
}


def module_and_input(name):
    torch.manual_seed(0)
    build, shape = MODULES[name]
    return build().eval(), torch.randn(shape)


@pytest.mark.parametrize("form", ["traced", "traced without gradients", "scripted", "frozen"])
@pytest.mark.parametrize("name", MODULES)
def test_live_modules_bring_their_weights(name, form):
    module, x = module_and_input(name)
    with torch.set_grad_enabled(form != "traced without gradients"):
        live = torch.jit.script(module) if form == "scripted" else torch.jit.trace(module, x, check_trace=False)
    live = torch.jit.freeze(live) if form == "frozen" else live
    port = list(live.inlined_graph.inputs())[1].debugName()
    model = gk.load(live, inputs={port: tuple(x.shape) if form.startswith("traced") else f"float32{list(x.shape)}"})
    assert_same(run(model, [x.numpy()]), flat(module(x)))
    if form != "frozen":
        assert {tensor.name for tensor in model.to_onnx().graph.initializer} <= set(module.state_dict())


@pytest.mark.parametrize("name", ["cnn", "lstm", "encoder"])
def test_a_pasted_module_takes_its_state_dict(name):
    module, x = module_and_input(name)
    text = str(torch.jit.trace(module, x, check_trace=False).inlined_graph)
    weights = {key: value.numpy() for key, value in module.state_dict().items()}
    assert_same(run(gk.load(text, weights=weights), [x.numpy()]), flat(module(x)))


def test_an_uncompiled_module_is_told_how_to_get_a_graph():
    with pytest.raises(gk.GraphkitError, match=r"torch\.jit\.trace"):
        gk.load(nn.ReLU())


@pytest.mark.parametrize("opset", [9, 11, 13, 17, 20])
@pytest.mark.parametrize("name", ["cnn", "gru"])
def test_the_exporters_print_runs(name, opset, capfd):
    module, x = module_and_input(name)
    saved = io.BytesIO()
    torch.onnx.export(module, (x,), saved, verbose=True, dynamo=False, opset_version=opset, input_names=["my input"])
    stored = onnx.load_from_string(saved.getvalue()).graph
    tensors = {tensor.name: tensor for tensor in stored.initializer}
    tensors |= {node.output[0]: node.attribute[0].t for node in stored.node if node.op_type == "Constant"}
    arrays = {"my input": x.numpy()} | {key: onnx.numpy_helper.to_array(tensor) for key, tensor in tensors.items()}
    model = gk.load(capfd.readouterr().out).fix()
    assert_same(run(model, {port.name: arrays[port.name] for port in model.to_onnx().graph.input}), flat(module(x)))


@pytest.mark.parametrize(
    "array",
    [
        np.array([1e-7, 2e-6], "float32"),
        np.arange(8.0).reshape(2, 2, 2, 1) * 1000.5,
        np.array([[1e-5, 1e6]], "float32"),
        np.arange(10).reshape(1, 10) * 10**7,
        np.linspace(-1, 1, 10).reshape(1, 10) * 1e-3,
        np.array([np.inf, np.nan, -np.inf], "float32"),
        np.array([True, False]),
        np.array([2**63 - 1, 3]),
        np.zeros((0, 3), "float32"),
        np.array([[7]], "int32"),
    ],
)
def test_small_tensors_read_back_as_printed(array):
    graph = torch.Graph()
    graph.registerOutput(graph.insertConstant(torch.from_numpy(array)))
    (found,) = run(gk.load(str(graph)), [])
    assert (found.dtype, found.shape) == (array.dtype, array.shape)
    np.testing.assert_allclose(found, array, rtol=1e-3)
    np.testing.assert_array_equal(run(gk.load(graph), [])[0], array)
