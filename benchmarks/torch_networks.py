"""Small random PyTorch networks, and their exports. Needs torch and transformers, and torchvision for "resnet"."""

import io

import onnx
import torch
from torch import nn

NAMES = ("handwritten", "resnet", "llama", "bert", "vit", "fresh_bert", "fresh_gpt2", "fresh_llama")


class GatedBlock(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.norm, self.act = nn.LayerNorm(width), nn.GELU()
        self.up, self.down, self.gate = (
            nn.Linear(width, 2 * width),
            nn.Linear(2 * width, width),
            nn.Linear(width, width),
        )

    def forward(self, x):
        normed = self.norm(x)
        out = self.down(self.act(self.up(normed)))
        out = out * torch.sigmoid(self.gate(normed)) * 0.5
        out += x
        return out


class Handwritten(nn.Module):
    """With operators in place, a BatchNorm to fold, a layer that is called three times, and a fused fast path."""

    def __init__(self):
        super().__init__()
        first = nn.Conv2d(3, 8, 3, padding=1), nn.BatchNorm2d(8), nn.ReLU(inplace=True), nn.MaxPool2d(2)
        second = nn.Conv2d(8, 16, 3, padding=1), nn.GroupNorm(4, 16), nn.LeakyReLU(0.1, inplace=True)
        self.stem = nn.Sequential(*first, *second)
        self.blocks = nn.ModuleList(GatedBlock(16) for _ in range(3))
        self.shared = nn.Linear(16, 16)
        self.encoder = nn.TransformerEncoderLayer(16, 2, 32, batch_first=True)
        self.rnn, self.head = nn.GRU(16, 16, batch_first=True), nn.Linear(16, 10)

    def forward(self, x):
        x = self.stem(x).flatten(2).transpose(1, 2)
        for block in self.blocks:
            x = torch.tanh(self.shared(block(x)))
        x, _ = self.rnn(self.encoder(x))
        return self.head(x.mean(1)).softmax(-1)


class ByKeyword(nn.Module):
    """The legacy exporter passes every parameter of forward by position, which transformers does not take."""

    def __init__(self, net):
        super().__init__()
        self.net = net

    def forward(self, input_ids, attention_mask):
        return self.net(input_ids=input_ids, attention_mask=attention_mask).to_tuple()


def network(name):
    """The module and its arguments. A "fresh" one keeps its initial weights, with which many layers look alike."""
    torch.manual_seed(0)
    if name.startswith("fresh_"):
        module, arguments = _untrained(name.removeprefix("fresh_"), spread=0.02)
        return module.eval(), arguments
    module, arguments = _untrained(name, spread=0.15)
    for tensor in (tensor.data for tensor in module.parameters() if tensor.ndim == 1):
        tensor += torch.randn_like(tensor) * 0.1
    for tensor in (tensor for key, tensor in module.named_buffers() if "running" in key):
        tensor += torch.rand_like(tensor) * 0.3
    return module.eval(), arguments


def _untrained(name, spread):
    if name == "handwritten":
        return Handwritten(), (torch.randn(2, 3, 8, 8),)
    if name == "resnet":
        from torchvision.models.resnet import BasicBlock, ResNet

        return ResNet(BasicBlock, [2, 2, 1, 1], num_classes=10), (torch.randn(2, 3, 64, 64),)
    import transformers

    sizes = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 3, "num_attention_heads": 4}
    sizes["initializer_range"] = spread
    if name == "vit":
        config = transformers.ViTConfig(image_size=16, patch_size=4, num_labels=10, **sizes)
        return transformers.ViTForImageClassification(config), (torch.randn(2, 3, 16, 16),)
    if name == "gpt2":
        net = transformers.GPT2LMHeadModel(transformers.GPT2Config(vocab_size=100, use_cache=False, **sizes))
    elif name == "bert":
        net = transformers.BertModel(transformers.BertConfig(vocab_size=100, **sizes))
    else:
        config = transformers.LlamaConfig(vocab_size=100, num_key_value_heads=2, use_cache=False, **sizes)
        net = transformers.LlamaForCausalLM(config)
    return ByKeyword(net), (torch.randint(100, (2, 9)), (torch.arange(9) < torch.tensor([[9], [6]])).long())


def exported(module, arguments, exporter="legacy", **options):
    """As a ModelProto, from the "legacy" exporter or the "default" one."""
    if exporter == "default":
        return torch.onnx.export(module, arguments, verbose=False, **options).model_proto
    file = io.BytesIO()
    torch.onnx.export(module, arguments, file, dynamo=False, **options)
    return onnx.load_from_string(file.getvalue())
