"""What needs the real PyTorch: its list of operators, and the layers that a live fx module calls."""

import pytest
import torch
from torch import nn

import graphkit as gk
from graphkit.lower import find_rule
from graphkit.ops.aten import base_name
from tests.jit.helpers import assert_same, run
from tests.jit.record_schemas import TABLE, render


def test_the_schemas_are_those_of_this_pytorch():
    assert TABLE.read_text(encoding="utf-8") == render(), "run python -m tests.jit.record_schemas"


def test_every_core_operator_has_a_rule():
    names = (name[6:].partition(".") for name in torch._C._dispatch_get_all_op_names() if name.startswith("aten::"))
    core = {
        op for op, _, form in names if torch.Tag.core in getattr(getattr(torch.ops.aten, op), form or "default").tags
    }
    assert len(core) > 150
    assert not {op for op in core if not (find_rule("aten", op) or find_rule("aten", base_name(op)))}


def layers():
    return nn.Sequential(
        *(nn.Conv2d(3, 4, 3, padding="same"), nn.BatchNorm2d(4, 0.1), nn.LeakyReLU(0.3, inplace=True), nn.MaxPool2d(2)),
        *(
            nn.ConvTranspose2d(4, 4, 3, 2, 1, 1, bias=False),
            nn.GroupNorm(2, 4),
            nn.Upsample(scale_factor=2),
            nn.PReLU(),
        ),
        *(nn.AvgPool2d(3, 2, 1, count_include_pad=False), nn.ELU(0.5), nn.PixelShuffle(2), nn.ReflectionPad2d(1)),
        *(nn.ZeroPad2d((1, 0, 2, 0)), nn.Dropout2d(), nn.Hardtanh(-0.5, 2), nn.AdaptiveAvgPool2d((2, 3)), nn.Flatten()),
        *(nn.Dropout(), nn.Linear(6, 6), nn.GELU("tanh"), nn.LayerNorm(6), nn.SiLU(), nn.RMSNorm(6), nn.Softplus(2)),
        *(nn.Identity(), nn.ReLU6(), nn.Unflatten(1, (2, 3)), nn.Conv1d(2, 2, 1), nn.Tanh(), nn.LogSoftmax(-1)),
    )


def test_the_layers_of_a_traced_module_convert():
    torch.manual_seed(0)
    module, x = layers().eval().requires_grad_(False), torch.randn(2, 3, 8, 8)
    model = gk.load(torch.fx.symbolic_trace(module))
    model = model.with_inputs({model._document.graph.inputs[0].name: "float32[n,3,8,8]"})
    assert_same(run(model, [x.numpy()]), [module(x).numpy()])


@pytest.mark.parametrize("layer", [nn.Conv1d(2, 2, 3, padding=1, padding_mode="circular"), nn.Softmax(), nn.Softmin(1)])
def test_a_layer_that_means_something_else_is_not_guessed(layer):
    assert "unknown-call" in [found.code for found in gk.load(torch.fx.symbolic_trace(nn.Sequential(layer))).diagnose()]


class Counter(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm = nn.BatchNorm1d(4)
        self.register_buffer("turns", torch.polar(torch.ones(2), torch.randn(2)))

    def forward(self, x, times, scale):
        pairs = torch.view_as_complex(self.norm(x).view(-1, 2, 2))
        return torch.view_as_real(pairs * self.turns).repeat(times, 1, 1) * scale, None


@pytest.mark.parametrize("decomposed", [False, True])
def test_state_numbers_and_complex_weights(decomposed):
    module, sizes = Counter(), ({0: torch.export.Dim.DYNAMIC}, torch.export.Dim.DYNAMIC, None)
    program = torch.export.export(module, (torch.randn(3, 4), 2, 0.5), dynamic_shapes=sizes)
    model, x = gk.load(program.run_decompositions() if decomposed else program), torch.randn(5, 4)
    found = [finding.code for finding in model.diagnose()]
    assert found.count("dropped-update") == 3
    assert {"training-mode", "fixed-input", "omitted-output"} <= set(found)
    assert_same(run(model, [x.numpy(), 3]), [module(x, 3, 0.5)[0].detach().numpy()])
