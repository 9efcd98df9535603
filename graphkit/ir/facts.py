"""What is declared or known about one value."""

from dataclasses import dataclass
from typing import Any

from graphkit.ir.dims import Shape


@dataclass(frozen=True, slots=True)
class Fact:
    """Any field may be None, which means unknown.

    `items` is a small tensor's contents, flat and row-major; an item is a Python number, a symbolic size or None.
    `container` wraps the tensor that `dtype` and `shape` describe, outermost first: "sequence", "optional",
    "sparse", "map[<key dtype>]", or "opaque" for what is no tensor at all (a module, a string, a tuple).
    `members` are a sequence's or a tuple's elements, when their number is known.
    """

    dtype: str | None = None
    shape: Shape | None = None
    items: tuple[Any, ...] | None = None
    container: tuple[str, ...] = ()
    members: tuple["Fact", ...] | None = None

    @property
    def rank(self) -> int | None:
        return None if self.shape is None else len(self.shape)

    @property
    def tensor_shape(self) -> Shape | None:
        """As tables show it: a sequence or a map has no shape of its own."""
        return self.shape if not self.container or set(self.container) <= {"optional", "sparse"} else None

    def __str__(self) -> str:
        text = self.dtype or "?"
        if self.shape is not None:
            text += f"[{','.join('?' if size is None else str(size) for size in self.shape)}]"
        for wrapper in reversed(self.container):
            text = wrapper if wrapper == "opaque" else f"{wrapper}<{text}>"
        return text


UNKNOWN = Fact()
