"""What describes a format, and what its readers are handed."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

from graphkit.formats import pasted, wire
from graphkit.formats.stores import Source
from graphkit.ir import Dialect, Document

GLIMPSE_BYTES = 4096
# Characters that no text holds.
CONTROL = re.compile(r"[\x00-\x08\x0e-\x19]")


@dataclass(frozen=True, slots=True)
class ReadOptions:
    """The file that is being read, if any, and `gk.load`'s arguments."""

    path: Path | None = None
    opset: int | None = None
    graph: int = 0


class Binary:
    """Bytes, which may be too many to read at once. `head` holds the first few thousand.

    `fields` are the number and wire type of the first top-level fields, if the bytes are read as a protobuf message,
    and `damage` is why that fails.
    """

    def __init__(self, source: Source) -> None:
        self.source = source
        self.head = source.read(0, GLIMPSE_BYTES)
        self.fields: list[tuple[int, int]] = []
        self.damage: wire.WireError | None = None
        try:
            for number, wire_type, *_ in islice(wire.fields(source, 0, source.size), 100_000):
                self.fields.append((number, wire_type))
        except wire.WireError as error:
            self.damage = error
            if isinstance(error, wire.CutShortError):
                self.fields.append((error.number, wire.BYTES))


@dataclass(frozen=True)
class Text:
    """Decoded, with plain line ends and without colour codes. It may have prose around the model."""

    content: str

    @cached_property
    def unquoted(self) -> str:
        """With every string emptied: the text in which to look for a format's signs."""
        return pasted.without_strings(self.content)


SourceT = TypeVar("SourceT")
# Gives a Document, or None if the source is not of its format. Raises LoadError if it is, but cannot be read.
Reader: TypeAlias = Callable[[SourceT, ReadOptions], Any]


def _not_mine(source: Any, options: ReadOptions) -> None:
    return None


@dataclass(frozen=True, slots=True)
class Format:
    """All that graphkit knows of one format. The content decides which format a source has, never its suffix."""

    # What `Model.format` and `Document.format` hold.
    name: str
    # What a model of it is called, such as "Caffe2 net".
    title: str
    dialect: Dialect
    # Of the files that `gk.survey` takes for models, and that `write` is used for.
    suffixes: tuple[str, ...] = ()

    # These go by sure signs.
    read_binary: Reader[Binary] = _not_mine
    read_text: Reader[Text] = _not_mine
    read_object: Reader[Any] = _not_mine
    # These go by mere traces, which prose around a model of another format may hold. They are tried last.
    guess_binary: Reader[Binary] = _not_mine
    guess_text: Reader[Text] = _not_mine
    # For a format whose weights come in a second source, `init_net=`. Its readers then give whatever they have parsed,
    # and this makes the Document from that of the model and that of the weights, or None.
    assemble: Callable[[Any, Any], Document] | None = None
    # `write(document, path, external_data=...)`
    write: Callable[..., None] | None = None

    # Whether its readers apply `graph=` and `opset=` themselves.
    takes_options: bool = False
    # Whether a graph may list its weights among its inputs, without their numbers.
    weights_as_inputs: bool = False
    # Whether it marks each input that stands for a weight, so that none need be guessed.
    marks_weights: bool = False
    # The framework that alone writes it, named as in ONNX's `producer_name`.
    producer: str = ""
