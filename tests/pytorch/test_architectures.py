"""Small random models from transformers convert with PyTorch's numbers, at other sizes than they were exported for."""

import pytest
import torch
import transformers as tr

import graphkit as gk
from tests.jit.helpers import assert_same, run

SMALL = {"vocab_size": 64, "hidden_size": 16, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 4}
DECODER = SMALL | {"num_key_value_heads": 2, "use_cache": False}
TOKENS = {"pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2, "use_cache": False}
WHISPER = {
    f"{part}_{key}": size
    for part in ("encoder", "decoder")
    for key, size in (("layers", 1), ("attention_heads", 2), ("ffn_dim", 8))
}


def text(more):
    mask = torch.ones(2 + more, 8 + 3 * more, dtype=torch.int64)
    mask[0, -2:] = 0
    return {"input_ids": torch.randint(3, 60, mask.shape), "attention_mask": mask}


def answer(more):
    return {"decoder_input_ids": torch.randint(3, 60, (2 + more, 5 + more))}


def images(more, growth=0):
    return {"pixel_values": torch.randn(2 + more, 3, 16 + growth * more, 16 + 2 * growth * more)}


# Each with its inputs: the example for 0, and larger ones for 1.
ARCHITECTURES = {
    "llama": (lambda: tr.LlamaForCausalLM(tr.LlamaConfig(**DECODER)), text),
    "mixtral": (lambda: tr.MixtralForCausalLM(tr.MixtralConfig(**DECODER, num_local_experts=4)), text),
    "gpt2": (lambda: tr.GPT2LMHeadModel(tr.GPT2Config(vocab_size=64, n_embd=16, n_layer=1, n_head=4, **TOKENS)), text),
    "bert": (lambda: tr.BertModel(tr.BertConfig(**SMALL)), text),
    "t5": (
        lambda: tr.T5Model(
            tr.T5Config(vocab_size=64, d_model=16, d_kv=4, d_ff=8, num_layers=1, num_heads=4, use_cache=False)
        ),
        lambda more: text(more) | answer(more),
    ),
    "whisper": (
        lambda: tr.WhisperModel(
            tr.WhisperConfig(
                vocab_size=64,
                d_model=16,
                num_mel_bins=8,
                max_source_positions=10,
                decoder_start_token_id=1,
                **WHISPER,
                **TOKENS,
            )
        ),
        lambda more: {"input_features": torch.randn(2 + more, 8, 20)} | answer(more),
    ),
    "vit": (lambda: tr.ViTModel(tr.ViTConfig(**SMALL, image_size=16, patch_size=4)), images),
    "swin": (
        lambda: tr.SwinModel(
            tr.SwinConfig(image_size=16, patch_size=2, embed_dim=8, depths=[2], num_heads=[2], window_size=4)
        ),
        images,
    ),
    "convnext": (
        lambda: tr.ConvNextModel(tr.ConvNextConfig(num_stages=2, hidden_sizes=[8, 16], depths=[1, 1])),
        lambda more: images(more, 8),
    ),
    "wav2vec2": (
        lambda: tr.Wav2Vec2Model(
            tr.Wav2Vec2Config(
                **SMALL,
                conv_dim=(8,),
                conv_stride=(4,),
                conv_kernel=(8,),
                num_conv_pos_embeddings=4,
                num_conv_pos_embedding_groups=2,
            )
        ),
        lambda more: {"input_values": torch.randn(2 + more, 100 + 57 * more)},
    ),
}
DECOMPOSED = ("bert", "convnext")  # Decomposing takes longer than exporting.


class FirstOutput(torch.nn.Module):
    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, inputs):
        return self.model(**inputs)[0]


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_an_archive_and_its_print_give_pytorchs_numbers(name, tmp_path):
    torch.manual_seed(0)
    build, make_inputs = ARCHITECTURES[name]
    module = FirstOutput(build()).eval().requires_grad_(False)
    for weight in module.parameters():  # Fresh biases are 0 and fresh matrices tiny, which would hide faults.
        weight += torch.randn_like(weight) / 5
    example, larger = make_inputs(0), make_inputs(1)
    open_sizes = {
        key: {axis: torch.export.Dim.AUTO for axis, size in enumerate(tensor.shape) if size != larger[key].shape[axis]}
        for key, tensor in example.items()
    }
    exported = torch.export.export(module, (example,), dynamic_shapes=[open_sizes])
    feeds, expected = [tensor.numpy() for tensor in larger.values()], [module(larger).numpy()]
    for program in [exported, exported.run_decompositions()] if name in DECOMPOSED else [exported]:
        torch.export.save(program, tmp_path / "model.pt2")
        printed = gk.load(str(program), weights=program.state_dict | program.constants)
        for model in (gk.load(tmp_path / "model.pt2"), printed):
            assert not [finding.message for finding in model.diagnose() if finding.severity != "note"]
            assert_same(run(model, feeds), expected)
