"""Small networks whose archives and prints hold what is hard to read. Importing this needs PyTorch."""

import math

import torch
from torch import nn
from torch.nn import functional


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear, self.norm = nn.Linear(4, 4), nn.LayerNorm(4)

    def forward(self, x):
        return functional.gelu(self.norm(self.linear(x)), approximate="tanh") + x


class Stack(nn.Module):
    def __init__(self):
        super().__init__()
        self.blocks = nn.ModuleList([Block(), Block()])
        self.register_buffer("scale", torch.rand(4))

    def forward(self, x):
        for block in self.blocks:
            x = block(x)
        best, places = (x * self.scale).topk(2, dim=-1)
        left, right = x.chunk(2, dim=1)
        joined = torch.cat([left, right.masked_fill(right < 0, -math.inf)], 0)
        return joined.reshape(x.shape[0] * 4), best.to(torch.float64), places


class Stored(nn.Module):
    """Each way in which a tensor may lie in its storage."""

    def __init__(self):
        super().__init__()
        whole = torch.randn(6, 4)
        self.first, self.tied = nn.Linear(4, 4, bias=False), nn.Linear(4, 4, bias=False)
        self.tied.weight = self.first.weight
        self.turned = nn.Parameter(torch.randn(4, 3).t())
        self.register_buffer("whole", whole)
        self.register_buffer("part", whole[2:5, 1::2])
        self.register_buffer("spread", torch.randn(1, 4).expand(3, 4))
        self.register_buffer("nothing", torch.zeros(0, 4))
        self.register_buffer("number", torch.tensor(7))
        self.register_buffer("brain", torch.randn(3, 2).to(torch.bfloat16).t())
        self.register_buffer("flags", torch.tensor([True, False, True]))
        self.register_buffer("passing", torch.randn(4), persistent=False)
        self.plain = torch.randn(4)

    def forward(self, x):
        held = self.turned, self.whole, self.part, self.spread, self.nothing, self.number, self.brain.float()
        return self.tied(self.first(x)) * self.passing + self.plain, ~self.flags, *(tensor * 2 for tensor in held)


class Branch(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = nn.Linear(4, 4)

    def forward(self, x):
        from functorch.experimental.control_flow import cond

        return cond(x.sum() > 0, lambda x: x.sin(), lambda x: x.cos(), [self.linear(x)])


class Wrapped(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = nn.Linear(4, 4)

    def forward(self, x):
        with torch.no_grad():
            y = self.linear(x)
            with torch.autocast("cpu", enabled=False):
                y = y.cos()
        return y + x


class Counter(nn.Module):
    """It changes a buffer, takes Python values, and returns a dict with a None in it."""

    def __init__(self):
        super().__init__()
        self.register_buffer("calls", torch.zeros(1))

    def forward(self, x, times=3, mode="floor"):
        self.calls.add_(1)
        return {"y": torch.div(x * times, 2, rounding_mode=mode) + self.calls, "none": None}


class Plain(nn.Module):
    """For torch.fx itself: submodules, methods, attributes, indexing and Python's operators."""

    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(4, 4), nn.ReLU())
        self.gain = nn.Parameter(torch.rand(4))

    def forward(self, x: torch.Tensor, bias=None):
        y = -((self.layers(x) * self.gain) ** 2)
        y = torch.einsum("ab,cb->ac", y[..., 1:, :], x).view(x.shape[1] // 4, -1)
        return functional.pad(torch.sigmoid(y), (1, 1), mode="replicate"), (-2) ** y.size(0), 1 - y.T


EXPORTED = {"stack": Stack, "stored": Stored, "branch": Branch, "wrapped": Wrapped, "counter": Counter}


def build(network):
    torch.manual_seed(0)
    return network().eval()


def export(name):
    module, x = build(EXPORTED[name]), torch.randn(3, 4)
    if name == "counter":
        program = torch.export.export(module, (x, 3, "floor"))
        return program.run_decompositions() if hasattr(program, "run_decompositions") else program
    if name == "stack" and hasattr(torch.export, "Dim"):
        return torch.export.export(module, (x,), dynamic_shapes=({0: torch.export.Dim("batch", min=2, max=64)},))
    return torch.export.export(module, (x,))
