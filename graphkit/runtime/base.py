"""What is asked of a judge, and what comes back."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

Feeds: TypeAlias = Mapping[str, Any]
Judge: TypeAlias = Literal["onnxruntime", "reference"]
# A node's row among all nodes, and the position of one of its outputs. Unlike a name, it is never ambiguous.
Probe: TypeAlias = tuple[int, int]


@dataclass(frozen=True, slots=True)
class Failure:
    """A "limit" is a timeout, a stated limit or a shortage of the machine: it says nothing about the model's health."""

    stage: Literal["load", "run", "crash", "limit"]
    message: str


@dataclass(frozen=True, slots=True)
class Run:
    """An output is an array, a list for a sequence, a dict for a map, or None for an empty optional.

    `probes` holds what each probed value was, once for each time it was computed, in the order of first computing.
    """

    outputs: list[Any]
    probes: dict[Probe, list[Any]] = field(default_factory=dict)
    sample_by_sample: bool = False
