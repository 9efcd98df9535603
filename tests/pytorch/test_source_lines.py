"""Real exports lead back to the modules and the lines of this file."""

import inspect
import io
import re

import pytest
import torch

import graphkit as gk
from graphkit.ir.placement import module_classes

pytestmark = pytest.mark.filterwarnings("ignore")


class Block(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.up, self.down = torch.nn.Linear(4, 8), torch.nn.Linear(8, 4)

    def forward(self, x):
        hidden = self.up(x)
        gated = torch.nn.functional.softmax(hidden, -1)
        return x + self.down(gated)


class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.stage = torch.nn.Sequential(Block(), Block())
        self.layers = torch.nn.ModuleList([Block(), Block(), Block()])

    def forward(self, x):
        x = self.stage(x)
        for layer in self.layers[:2]:
            x = layer(x)
        return x


BLOCKS = ["stage.0", "stage.1", "layers.0", "layers.1"]
EXAMPLE = (torch.ones(2, 4),)


def line_of(code):
    lines, first = inspect.getsourcelines(Block)
    return first + next(offset for offset, line in enumerate(lines) if code in line)


def legacy(net):
    file = io.BytesIO()
    torch.onnx.export(net, EXAMPLE, file, dynamo=False, verbose=True)  # Only then does it write the stacks.
    return file.getvalue()


EXPORTS = {
    "default": lambda net: torch.onnx.export(net, EXAMPLE, verbose=False).model_proto,
    "strict": lambda net: torch.export.export(net, EXAMPLE, strict=True),
    "program": lambda net: torch.export.export(net, EXAMPLE),
    "legacy": legacy,
    "trace": lambda net: torch.jit.trace(net, EXAMPLE),
}


@pytest.fixture(scope="module", params=EXPORTS)
def model(request):
    return gk.load(EXPORTS[request.param](Net().eval()))


def test_nodes_lead_back_to_their_module_and_line(model):
    for one in (model, gk.load(model.to_onnx()), gk.load(model.lower().apply("set_opset", version=12).to_onnx())):
        table = one.sources()[one.nodes()["op"].str.lower() == "softmax"]
        assert list(table["module"]) == BLOCKS
        assert set(zip(table["file"], table["line"], strict=True)) == {(__file__, line_of("softmax"))}


def test_scopes_are_spelled_alike_and_count_what_pytorch_does(model):
    costs = model.lower().costs(by="scope").set_index("scope")
    for name in ("stage", "stage/stage.0", "stage/stage.1/up", "layers.1", "layers.0/down"):
        module = Net().get_submodule(name.removeprefix("stage/").replace("/", "."))
        assert costs.loc[name, "parameters"] == sum(weight.numel() for weight in module.parameters())


def test_a_finding_in_a_torch_layer_gives_the_line_that_calls_it():
    net = Net().eval()
    net.layers[1].up.weight.data[0, 0] = float("nan")
    (found,) = gk.load(EXPORTS["program"](net)).lower().diagnose()
    assert found.message.endswith(f"(in layers.1.up at test_source_lines.py:{line_of('self.up(x)')})")


def test_torchs_layers_give_no_line_even_without_their_folders():
    nn = torch.nn

    class Layers(nn.Module):
        def __init__(self):
            super().__init__()
            self.image = nn.Sequential(
                *(nn.Conv2d(2, 4, 1), nn.BatchNorm2d(4), nn.InstanceNorm2d(4), nn.GroupNorm(2, 4), nn.PReLU()),
                *(nn.Upsample(scale_factor=2), nn.ZeroPad2d(1), nn.AvgPool2d(3), nn.ConvTranspose2d(4, 4, 1)),
                *(nn.PixelShuffle(2), nn.Dropout(), nn.Flatten(1, 2), nn.RMSNorm(4), nn.Linear(4, 4)),
            )
            self.both, self.lstm, self.cell = nn.Transformer(4, 2, 1, 1, 8), nn.LSTM(4, 4), nn.GRUCell(4, 4)

        def forward(self, x):
            x = self.image(x)
            return self.cell(self.lstm(self.both(x, x))[0][0])

    printed = str(torch.export.export(Layers().eval(), (torch.ones(2, 2, 2, 2),)))
    stripped = re.sub(r"(?<=# File: )\S*/", "", printed)
    assert "File: rnn.py" in stripped
    assert set(gk.load(stripped).sources()["file"].dropna()) == {"test_source_lines.py"}


@pytest.mark.parametrize("way", ["default", "program"])
def test_the_members_of_a_slice_have_their_true_names(way):
    class Sliced(Net):
        def forward(self, x):
            for layer in self.layers[1:]:
                x = layer(x)
            return self.stage[1:](x)

    net = Sliced().eval()
    net.alias = net.layers[0]  # PyTorch names the slices only in a model that shares a module.
    model = gk.load(EXPORTS[way](net))
    assert any("slice(1, " in text for node in model._document.graph.nodes for _, text in node.details)
    for one in (model, gk.load(model.to_onnx())):
        assert list(one.sources()[one.nodes()["op"].str.lower() == "softmax"]["module"]) == [
            "layers.1",
            "layers.2",
            "stage.1",
        ]
    assert module_classes(model._analysis.wiring)["layers.2"].endswith("Block")
