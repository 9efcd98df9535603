"""The public models that measurements use, from the Hugging Face hub's cache."""

from pathlib import Path

from huggingface_hub import hf_hub_download

PUBLIC_MODELS = {
    "minilm": ("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"),
    "piper": ("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"),
    "kokoro": ("onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model.onnx"),
}


def public_model(name: str) -> Path:
    """Downloads the model on first use."""
    return Path(hf_hub_download(*PUBLIC_MODELS[name]))


def minilm_int8() -> Path:
    return Path(hf_hub_download(PUBLIC_MODELS["minilm"][0], "onnx/model_quantized.onnx"))
