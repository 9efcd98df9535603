"""Tells whether two lowerings compute the same, whatever their values are called."""

from collections.abc import Iterable
from hashlib import blake2b
from typing import Any

from graphkit.ir import Graph, Node, Tensor
from graphkit.limits import MAX_FOLDED_BYTES
from graphkit.lower import Lowered


def fingerprint(lowered: Lowered) -> list[str]:
    """A digest of how each output is computed from the inputs and the weights."""
    digests: dict[str, str] = {}

    def results(nodes: Iterable[Node], outputs: Iterable[str], depth: int) -> list[str]:
        for node in nodes:
            attributes = [(one.name, described(one.value, depth)) for one in node.attributes]
            text = repr((node.op, [digests.get(name, name) for name in node.inputs], attributes))
            digest = blake2b(text.encode(), digest_size=16).hexdigest()
            digests.update((name, f"{digest}.{position}") for position, name in enumerate(node.outputs))
        return [digests.get(name, name) for name in outputs]

    def described(value: Any, depth: int) -> Any:
        if isinstance(value, Graph):
            digests.update((port.name, f"{depth}:{position}") for position, port in enumerate(value.inputs))
            return results(value.nodes, (port.name for port in value.outputs), depth + 1)
        if isinstance(value, Tensor):
            is_small = value.size <= MAX_FOLDED_BYTES and value.dtype != "object" and not value.problem()
            return value.dtype, value.shape, is_small and value.numpy().tobytes()
        return value

    return results(lowered.nodes, (wire.name for _, wire in lowered.outputs), 0)
