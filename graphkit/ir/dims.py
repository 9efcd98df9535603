"""Sizes: a number, a symbolic expression, or None where nothing is known."""

from dataclasses import dataclass
from typing import TypeAlias


@dataclass(frozen=True, slots=True)
class Expr:
    """A size that is not a plain number. Its `str()` is a Python expression."""

    name: str

    def __str__(self) -> str:
        return self.name


Dim: TypeAlias = int | Expr | None
Shape: TypeAlias = tuple[Dim, ...]


def symbol(name: str) -> Expr:
    """The size that a file or a user calls `name`."""
    return Expr(name)


def dim_param(size: Expr) -> str:
    """How a file spells this size: a symbol's own name, or the expression."""
    return size.name
