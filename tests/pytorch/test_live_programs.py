"""torch.export's and torch.fx's own objects, and archives as this PyTorch writes them."""

import io
import pickle

import numpy as np
import onnxruntime
import pytest
import torch
from torch import nn
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils.flop_counter import FlopCounterMode

import graphkit as gk
from graphkit.errors import LoadError
from graphkit.formats.export import live
from tests.formats.export import networks
from tests.formats.export.recordings import codes, origins, outline


def saved(program):
    buffer = io.BytesIO()
    torch.export.save(program, buffer)
    return buffer.getvalue()


def assert_computes(model, module, x):
    session = onnxruntime.InferenceSession(model.to_onnx().SerializeToString())
    results = session.run(None, {session.get_inputs()[0].name: x.numpy()})
    expected = [leaf for leaf in torch.utils._pytree.tree_leaves(module(x)) if leaf is not None]
    for result, wanted in zip(results, expected, strict=True):
        np.testing.assert_allclose(result, wanted.detach().numpy(), rtol=1e-4, atol=1e-5, strict=True)


@pytest.mark.parametrize("name", networks.EXPORTED)
def test_a_program_its_module_its_archive_and_its_print_agree_with_pytorch(name):
    program, x = networks.export(name), torch.randn(3, 4)
    state = {**program.state_dict, **program.constants}
    models = [
        *(gk.load(source) for source in (program, program.module(), saved(program))),
        *(gk.load(source, weights=state) for source in (str(program), program.graph, program.graph_module)),
    ]
    # Only the program itself tells a buffer's new value from an output.
    for model in models[:4] if name == "counter" else models:
        assert model.format == "export"
        assert_computes(model, networks.build(networks.EXPORTED[name]), x)
    assert origins(models[0]) == origins(models[2])


def test_a_traced_module_brings_its_weights():
    module, x = nn.Sequential(nn.Conv2d(2, 3, 3), nn.BatchNorm2d(3), nn.ReLU()).eval(), torch.randn(1, 2, 5, 5)
    traced = torch.fx.symbolic_trace(module)
    for source in (traced, traced.graph, make_fx(module)(x)):
        model = gk.load(source)
        assert_computes(model.with_inputs({model._document.graph.inputs[0].name: x.numpy()}), module, x)


def test_a_live_graph_and_its_print_are_read_alike():
    class Unheld(networks.Plain):
        def __init__(self):
            super().__init__()
            del self.layers
            self.layers = torch.relu

    traced = torch.fx.symbolic_trace(Unheld())
    assert outline(gk.load(traced)) == outline(gk.load(traced.code)) == outline(gk.load(str(traced.graph)))


def test_a_module_with_a_hook_is_not_taken_for_its_class():
    module = nn.Sequential(nn.ReLU())
    module[0].register_forward_hook(lambda module, inputs, output: output + 1)
    with pytest.raises(gk.GraphkitError):
        gk.load(torch.fx.symbolic_trace(module), inputs={"input": "float32[2]"}).to_onnx()


@pytest.mark.parametrize("change", [lambda weight: weight[1, 2].add_(1), lambda weight: weight.data.mul_(2)])
def test_small_weights_are_copied_and_large_ones_are_watched(change, monkeypatch):
    module, x = nn.Linear(40, 40).requires_grad_(False), torch.randn(2, 40)
    program, before = torch.export.export(module, (x,)), pickle.loads(pickle.dumps(module))
    copied = gk.load(program)
    monkeypatch.setattr(live, "_EAGER_BYTES", 0)
    shared = gk.load(program)
    assert_computes(shared, module, x)
    sent = gk.Model(pickle.loads(pickle.dumps(shared._document)))
    change(module.weight)
    assert_computes(copied, before, x)
    assert_computes(sent, before, x)
    with pytest.raises(gk.GraphkitError, match="changed"):
        shared.to_onnx()


def test_each_dtype_keeps_its_numbers():
    class Holder(nn.Module):
        def forward(self):
            return tuple(buffer.clone() for buffer in self.buffers())

    names = "bool uint8 int8 int16 int32 int64 uint16 uint32 uint64 float16 bfloat16 float64 complex64 complex128"
    module, numbers = Holder(), torch.tensor([[0, 1, 2], [4, 8, 16]])
    for name in (*names.split(), "float8_e4m3fn", "float8_e5m2", "float8_e4m3fnuz", "float8_e5m2fnuz"):
        module.register_buffer(f"{name}_", numbers.to(getattr(torch, name)).t())
    program = torch.export.export(module, ())
    for source in (program, saved(program)):
        tensors = gk.load(source)._document.graph.initializers
        assert [f"{tensor.dtype}_" for tensor in tensors] == list(module.state_dict())
        for tensor in tensors:
            assert tensor.numpy().tolist() == module.get_buffer(f"{tensor.dtype}_").tolist()


def test_meta_weights_are_inputs():
    program = torch.export.export(nn.Linear(2, 2, device="meta"), (torch.empty(1, 2, device="meta"),))
    for source in (program, saved(program)):
        assert "omitted-weights" in codes(gk.load(source))


def test_what_holds_no_graph_says_what_to_do():
    module, checkpoint = nn.Linear(2, 2), io.BytesIO()
    torch.save(module.state_dict(), checkpoint)
    for source in (module, checkpoint.getvalue()):
        with pytest.raises(LoadError, match=r"torch\.export\.export"):
            gk.load(source)


def test_a_state_dict_binds_weights_that_are_named_like_other_inputs():
    class Namesakes(nn.Module):
        def __init__(self):
            super().__init__()
            self.A, self.a, self.x = (nn.Parameter(torch.randn(4)) for _ in range(3))

        def forward(self, x):
            return x * self.A + self.a - 2 * self.x

    module, x = Namesakes(), torch.randn(3, 4)
    program = torch.export.export(module, (x,))
    for source in (str(program), program.module().code, torch.fx.symbolic_trace(module).code):
        assert_computes(gk.load(source, inputs={"x": x.numpy()}, weights=module.state_dict()), module, x)


@pytest.mark.parametrize("strict", [False, True])
def test_requirements_and_warnings_go_by_the_sizes_that_pytorch_takes(strict):
    class Guarded(nn.Module):
        def forward(self, flag, batch):
            x, y = batch["Rows"]
            return (x + 1 if x.shape[0] % 3 else x * 2), (y.sin() if y.shape[0] > x.shape[0] else y.cos())

    def inputs(rows, others):
        return True, {"Rows": [torch.ones(rows), torch.ones(others)]}

    def takes(*sizes):
        try:
            return bool(runnable(*inputs(*sizes)))
        except AssertionError:
            return False

    shapes = None, {"Rows": [{0: torch.export.Dim.AUTO}] * 2}
    program = torch.export.export(Guarded(), inputs(6, 8), dynamic_shapes=shapes, strict=strict)
    runnable, pairs = program.module(), [(rows, others) for rows in range(3, 8) for others in (4, 6, 9)]
    expected = [takes(*pair) for pair in pairs]
    assert any(expected) and not all(expected)
    for source in (program, saved(program)):
        model = gk.load(source, inputs={"batch_rows_0": "float32[a]", "batch_rows_1": "float32[b]"})
        claim = " and ".join(model.requirements()["condition"])
        assert [eval(claim, {"a": a, "b": b}) for a, b in pairs] == expected
        sized = (model.with_inputs({"a": a, "b": b}) for a, b in pairs)
        assert ["stated-type-mismatch" not in codes(one) for one in sized] == expected


def test_each_module_has_its_own_parameters_inside_regions_branches_and_loops():
    class Nested(nn.Module):
        def __init__(self):
            super().__init__()
            self.frozen, self.yes, self.no, self.step = (nn.Linear(4, 4) for _ in range(4))

        def forward(self, x):
            with torch.no_grad():
                x = self.frozen(x)
            x = torch.cond(x.sum() > 0, lambda x: torch.cond(x.max() > 1, self.yes, torch.sin, (x,)), self.no, (x,))
            return torch.while_loop(lambda i, x: i < 2, lambda i, x: (i + 1, self.step(x)), (torch.tensor(0), x))[1]

    module = nn.Sequential(Nested())
    program = torch.export.export(module, (torch.randn(3, 4),))
    for source in (program, saved(program), str(program)):
        model = gk.load(source)
        assert list(model.sources()["module"][model.nodes()["op"] == "linear"].sort_values()) == sorted(
            f"0.{name}" for name, _ in module[0].named_children()
        )
        costs = model.costs()
        assert list(costs["parameters"][costs["op"] == "linear"]) == [20] * 4


@pytest.mark.parametrize(
    "call",
    [
        lambda layers, x: layers["lstm"](x)[0],
        lambda layers, x: layers["gru"](x)[0],
        lambda layers, x: layers["cell"](x[0])[0],
        lambda layers, x: torch.einsum("...c,dc->...d", x, layers["cell"].weight_ih),
        lambda layers, x: torch.tensordot(x, x, ([0, 2], [0, 2])),
        lambda layers, x: torch.inner(x, layers["cell"].weight_ih),
        lambda layers, x: torch.linalg.matmul(x, x.mT),
    ],
)
def test_multiply_adds_are_those_that_pytorch_counts(call):
    class Caller(nn.ModuleDict):
        def forward(self, x):
            return call(self, x)

    layers = {"lstm": nn.LSTM(4, 6, 2, bidirectional=True), "gru": nn.GRU(4, 7, batch_first=True)}
    module, x = Caller(layers | {"cell": nn.LSTMCell(4, 2)}), torch.randn(3, 5, 4)
    with torch.backends.mkldnn.flags(enabled=False), FlopCounterMode(display=False) as counter:
        module(x)
    for source in (torch.export.export(module, (x,)), torch.jit.freeze(torch.jit.trace(module.eval(), x))):
        assert gk.load(source, inputs={"x": x.numpy()}).costs()["macs"].sum() == counter.get_total_flops() // 2
