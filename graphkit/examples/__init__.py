"""Small models to try graphkit on, most of them broken on purpose."""

from dataclasses import replace
from importlib import resources

from graphkit.errors import GraphkitError
from graphkit.formats import load_document
from graphkit.model import Model, Recipe, with_recipe

EXAMPLES = {
    "loop": "An ONNX Loop as PyTorch 1.0 exported it: an int64 condition, untyped body inputs, a float64 scalar",
    "constant_fill": "An ONNX model that makes ones with the retired ConstantFill",
    "classifier": "A small ONNX image classifier with four unrelated faults",
    "dynamic": "A sound ONNX model that computes its Reshape target at run time",
    "jit": "The TorchScript IR of a two-layer network",
    "netdef": "A Caffe2 net with its init net",
}


def _text(file_name: str) -> str:
    return (resources.files(__name__) / file_name).read_text(encoding="utf-8")


def example(name: str = "loop") -> Model:
    """One of the bundled models: "loop", "constant_fill", "classifier", "dynamic", "jit" or "netdef"."""
    if not isinstance(name, str) or name not in EXAMPLES:
        raise GraphkitError(f"there is no example {name!r}; choose from {', '.join(EXAMPLES)}")
    return with_recipe(_open(name), Recipe("example", name))


def _open(name: str) -> Model:
    if name == "netdef":
        net = load_document(_text("netdef.pbtxt"), init_net=_text("netdef_init.pbtxt"))
        return Model(replace(net, name=name)).with_inputs({"data": "float32[batch,1,8,8]"})
    return Model(replace(load_document(_text("jit.txt" if name == "jit" else f"{name}.onnxtxt")), name=name))
