"""What is declared or known about one value."""

from dataclasses import dataclass
from typing import Any

from graphkit.ir.dims import Dim, Shape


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
    def numbers(self) -> tuple[Any, ...] | None:
        """The contents, flat, if every one of them is a known number."""
        is_known = not self.container and all(isinstance(item, int | float) for item in self.items or ())
        return self.items if is_known else None

    @property
    def tensor_shape(self) -> Shape | None:
        """As tables show it: a sequence or a map has no shape of its own."""
        return self.shape if not self.container or set(self.container) <= {"optional", "sparse"} else None

    def size(self, axis: int) -> Dim:
        """None if it is unknown, or there is no such axis."""
        shape = self.shape or ()
        return shape[axis] if -len(shape) <= axis < len(shape) else None

    def admits(self, sizes: tuple[int, ...]) -> bool:
        """Whether a tensor of this shape fits the declared one, in which a negative size is open."""
        shape = sizes if self.shape is None else self.shape
        fixed = (size == held for size, held in zip(shape, sizes, strict=False) if isinstance(size, int) and size >= 0)
        return len(shape) == len(sizes) and all(fixed)

    def join(self, other: "Fact") -> "Fact":
        """What is true of a value that is one or the other, such as the result of either of two branches."""
        if self == other:
            return self
        if self.container != other.container:
            # ONNX lets a branch or a body give a plain value where an optional one is expected.
            plain, wrapped = sorted((self, other), key=lambda fact: len(fact.container))
            if wrapped.container != ("optional", *plain.container):
                return UNKNOWN
            return Fact(plain.dtype, plain.shape, container=wrapped.container).join(wrapped)
        dtype = self.dtype if self.dtype == other.dtype else None
        if self.members == () or other.members == ():
            return Fact(dtype, (other if self.members == () else self).shape, container=self.container)
        items = _common(self.items, other.items) if dtype and self.shape == other.shape else None
        if items is not None and all(item is None for item in items):
            items = None
        members = None
        if self.members is not None and other.members is not None and len(self.members) == len(other.members):
            members = tuple(map(Fact.join, self.members, other.members))
        return Fact(dtype, _common(self.shape, other.shape), items, self.container, members)

    def __str__(self) -> str:
        text = self.dtype or "?"
        if self.shape is not None:
            text += f"[{','.join('?' if size is None else str(size) for size in self.shape)}]"
        for wrapper in reversed(self.container):
            text = wrapper if wrapper == "opaque" else f"{wrapper}<{text}>"
        return text


UNKNOWN = Fact()


def _common(left: tuple[Any, ...] | None, right: tuple[Any, ...] | None) -> tuple[Any, ...] | None:
    if left is None or right is None or len(left) != len(right):
        return None
    return tuple(a if a == b else None for a, b in zip(left, right, strict=True))
