"""How TorchScript IR is recognised, as text and as a live object."""

from graphkit.formats.format import Format, ReadOptions, Text
from graphkit.formats.jit.live import read_live
from graphkit.formats.jit.pasted import graph_starts, looks_like_jit
from graphkit.formats.jit.reader import TORCHSCRIPT, read_jit
from graphkit.ir import Document


def _read_text(text: Text, options: ReadOptions) -> Document | None:
    has_header = "graph" in text.unquoted and graph_starts(text.unquoted)
    return read_jit(text.content, opset=options.opset, graph=options.graph) if has_header else None


def _guess_text(text: Text, options: ReadOptions) -> Document | None:
    return read_jit(text.content, opset=options.opset, graph=options.graph) if looks_like_jit(text.content) else None


FORMAT = Format(
    "jit",
    "TorchScript IR",
    TORCHSCRIPT,
    suffixes=(".expect",),
    read_text=_read_text,
    read_object=lambda source, options: read_live(source, opset=options.opset),
    guess_text=_guess_text,
    takes_options=True,
    weights_as_inputs=True,
    producer="pytorch",
)
