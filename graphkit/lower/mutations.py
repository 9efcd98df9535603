"""In-place changes to tensors and lists, which ONNX values cannot undergo."""

from copy import copy
from typing import Any, TypeAlias

# By the id of an operand as it first was: that operand, and what it has become.
Changes: TypeAlias = dict[int, tuple[Any, Any]]


class Mutations:
    """Operands that are the same Python object are the same storage."""

    def __init__(self) -> None:
        self._origins: dict[int, tuple[Any, Any]] = {}  # Holding each object keeps its id from being reused.
        self._layers: list[Changes] = [{}]

    def rebind(self, old: Any, new: Any) -> Any:
        origin = self.origin(old)
        new = self.alias(copy(new), origin)
        self._layers[-1][id(origin)] = (origin, new)
        return new

    def current(self, operand: Any) -> Any:
        if not self._origins:
            return operand
        origin = self.origin(operand)
        operand = next((layer[id(origin)][1] for layer in reversed(self._layers) if id(origin) in layer), origin)
        if type(operand) in (list, tuple):
            members = [self.current(member) for member in operand]
            if any(new is not old for new, old in zip(members, operand, strict=True)):
                return self.alias(type(operand)(members), origin)
        return operand

    def open(self) -> None:
        """Starts a region whose changes `close` takes back."""
        self._layers.append({})

    def close(self) -> Changes:
        return self._layers.pop()

    def origin(self, operand: Any) -> Any:
        return self._origins.get(id(operand), (None, operand))[1]

    def alias(self, operand: Any, origin: Any) -> Any:
        self._origins[id(operand)] = (operand, origin)
        return operand
