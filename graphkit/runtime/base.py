"""What a runtime is, what is asked of it, and what comes back."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeAlias

from graphkit.errors import GraphkitError

Feeds: TypeAlias = Mapping[str, Any]
# A node's row among all nodes, and the position of one of its outputs. Unlike a name, it is never ambiguous.
Probe: TypeAlias = tuple[int, int]


@dataclass(frozen=True, slots=True)
class Failure:
    """A "limit" is a timeout, a stated limit or a shortage of the machine: it says nothing about the model's health."""

    stage: Literal["load", "run", "crash", "limit"]
    message: str


class Refused(GraphkitError):
    """The runtime takes no such node, whatever its operands' sizes and numbers."""


class Untested(str):
    """A remark that the runtime computed none of the model, so that the run shows nothing of it."""

    __slots__ = ()


@dataclass(frozen=True, slots=True)
class Run:
    """An output is an array, a list for a sequence, a dict for a map, or None for an empty optional.

    `probes` holds what each probed value was, once for each time it was computed, in the order of first computing.
    `remarks` are what the runtime did otherwise than asked, such as leaving nodes to the CPU.
    """

    outputs: list[Any]
    probes: dict[Probe, list[Any]] = field(default_factory=dict)
    sample_by_sample: bool = False
    remarks: tuple[str, ...] = ()

    @property
    def is_untested(self) -> bool:
        return any(isinstance(remark, Untested) for remark in self.remarks)


class LayerTime(NamedTuple):
    """One of a runtime's own kernels. `sources` is a text that holds the names of the nodes that it was made from."""

    kind: str
    sources: str
    seconds: float


@dataclass(frozen=True, slots=True)
class Runtime:
    """`load(path, probes, optimize)` opens an ONNX file, in the worker process, and gives a function that runs it.

    Both raise GraphkitError where the runtime refuses the model, and LimitError for a cause that is not the model's.
    `start()` raises if the runtime cannot work on this machine. `open_counted(path)` gives a function from inputs to
    outputs that also has `layer_times()`. Only onnxruntime has a `provider`; a `level` overrules `optimize`.
    If it `has_stand_ins`, `verify` rounds its float16 exactly, and gives what it refuses to the reference evaluator.
    """

    name: str
    load: Callable[[Path, Sequence[Probe], bool], Callable[[Feeds], Run]]
    start: Callable[[], None] | None = None
    open_counted: Callable[[Path], Any] | None = None
    provider: str | None = None
    level: str | None = None
    has_stand_ins: bool = False
