"""One run of a module that graphkit cannot run itself: its steps as a graph, and their results in a temporary file."""

import mmap
import os
import re
import shutil
import tempfile
import weakref
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from itertools import takewhile
from typing import Any, NamedTuple

import numpy as np

from graphkit import limits
from graphkit.errors import GraphkitError
from graphkit.ir import Document, Graph, Node, ValueInfo
from graphkit.ir.stacks import Frame
from graphkit.runtime.stepping import Visit

# The operators of a stored tensor, and of handing a tensor's value to Python, as `if x.sum() > 0` does.
WEIGHT, PYTHON_READ = "Weight", "PythonRead"

_ALIGNMENT = 64
_RELEASE_BYTES = 2**27


class Place(NamedTuple):
    """A module's dotted name and class, and the user's line. Python sees nothing inside one that `is_opaque`."""

    module: str
    kind: str = ""
    frame: Frame | None = None
    is_opaque: bool = False

    @property
    def whereabouts(self) -> str:
        """Like `'layers.0.norm' (LayerNorm) at model.py:88`."""
        module = f"{self.module!r} ({self.kind})" if self.module else f"the forward of {self.kind or 'the module'}"
        return f"{module} at {self.frame.place}" if self.frame else module


class _Stored(NamedTuple):
    offset: int
    dtype: np.dtype
    shape: tuple[int, ...]


@dataclass
class Recording:
    """Stands in for a runtime: a step gives what it gave then, whatever its operands, or None if that was not kept.

    `places` has the calls around each node, outermost first, and `kinds` each module's class. `dropped` are the
    arguments that the export does not take, and `precision` is the coarsest float type that the module computes in.
    """

    path: str
    stored: dict[str, _Stored] = field(default_factory=dict)
    places: dict[str, tuple[Place, ...]] = field(default_factory=dict)
    kinds: Mapping[str, str] = field(default_factory=dict)
    dropped: set[str] = field(default_factory=set)
    precision: str = "float32"
    _read: int = 0

    def compute(self, visit: Visit) -> list[Any]:
        return [self._array(self.stored[name]) if name in self.stored else None for name in visit.node.outputs]

    def whole(self, *_arguments: Any) -> list[Any]:
        raise AssertionError("a recording has no subgraphs")

    def module(self, node: Node | None) -> str | None:
        """None for a weight."""
        return places[-1].module if node and (places := self.places.get(node.name)) else None

    def module_named(self, stated: str) -> str | None:
        """The module that an export means. It may have been inside a wrapper, and a second call is `relu_1`."""
        parts = stated.split(".")
        for skipped in range(len(parts)):
            for name in (whole := ".".join(parts[skipped:]), re.sub(r"_\d+(?=\.|$)", "", whole)):
                if name in self.kinds:
                    return name
        return None

    @cached_property
    def _memory(self) -> mmap.mmap:
        with open(self.path, "rb") as file:
            return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)

    def _array(self, stored: _Stored) -> np.ndarray:
        array = np.ndarray(stored.shape, stored.dtype, self._memory, stored.offset)
        self._read += array.nbytes
        if self._read > _RELEASE_BYTES and hasattr(mmap, "MADV_DONTNEED"):
            self._read = 0
            self._memory.madvise(mmap.MADV_DONTNEED)
        return array


class RecordingWriter:
    """Keeps the arrays that are named in `kept`, or else all until it `is_full`. The file lasts as long as this does.

    `inputs` and `outputs` map the export's ports to the values that they stand for.
    """

    def __init__(self, kept: set[str] | None = None) -> None:
        descriptor, path = tempfile.mkstemp(prefix="graphkit-")
        self._file = os.fdopen(descriptor, "wb")
        weakref.finalize(self, _discard, self._file, path)
        self.recording, self.is_full, self.is_partial = Recording(path), False, kept is not None
        self.inputs: dict[str, str] = {}
        self.outputs: dict[str, str] = {}
        self.feeds: dict[str, np.ndarray] = {}
        self._kept, self._room = kept, min(limits.MAX_RECORDED_BYTES, shutil.disk_usage(path).free // 2)
        self._nodes: list[Node] = []
        self._sizes: dict[str, int] = {}
        self._names = Counter[str]()
        self._written = 0

    def argument(self, name: str, array: np.ndarray, ports: Sequence[str]) -> str:
        """One that feeds none of the export's `ports` is a constant there."""
        if not ports:
            self.recording.dropped.add(name := self.weight(name, array))
            return name
        name = self._fresh(name)
        self.feeds[name] = array.copy()
        self.inputs |= dict.fromkeys(ports, name)
        return name

    def weight(self, name: str, array: np.ndarray | None) -> str:
        name = self._fresh(name)
        self._nodes.append(Node(WEIGHT, (), (name,), name=name))
        self._store(name, array)
        return name

    def step(
        self,
        call: str,
        op: str,
        operands: Sequence[str],
        results: Sequence[np.ndarray | None],
        places: tuple[Place, ...],
        attributes: Mapping[str, Any] | None = None,
    ) -> list[str]:
        """`call` is the framework's name for it, and `op` the nearest in ONNX. Gives the names of the results."""
        name, stored = self._fresh(f"{places[-1].module}/{call}".lstrip("/")), self.recording.stored
        names = [name, *(f"{name}:{place}" for place in range(1, len(results)))]
        self._nodes.append(Node.of(op, operands, names, name=name, **attributes or {}))
        self.recording.places[name] = places
        source, result = stored.get(operands[0]) if op == "Reshape" and operands else None, results[0]
        if source and result is not None and source.dtype == result.dtype:
            stored[name] = source._replace(shape=result.shape)
            return names
        for own, array in zip(names, results, strict=True):
            self._store(own, array)
        return names

    def output(self, port: str, name: str, array: np.ndarray) -> None:
        self.outputs[port] = name
        if name not in self.recording.stored and name not in self.feeds:
            self._write(name, array)

    def document(self) -> Document:
        self._write("", np.zeros(1))  # An empty file cannot be mapped.
        self._file.close()
        outputs = tuple(map(ValueInfo, dict.fromkeys(self.outputs.values())))
        return Document(Graph(tuple(self._nodes), tuple(map(ValueInfo, self.feeds)), outputs))

    def worth_keeping(self) -> set[str]:
        """What fits: first the values that pass between the outermost modules, and weights last."""
        places, depths = self.recording.places, dict.fromkeys(self._sizes, np.inf)
        writers = {name: node for node in self._nodes for name in node.outputs if node.name in places}
        for node in (node for node in self._nodes if node.name in places):
            for name in (name for name in node.inputs if name in writers and name in depths):
                depths[name] = min(depths[name], len(enclosing(places[writers[name].name], places[node.name])))
        kept, room = set(), self._room
        for name in sorted(depths, key=lambda name: (depths[name], self._sizes[name])):
            if self._sizes[name] <= room:
                kept.add(name)
                room -= self._sizes[name]
        return kept

    def _fresh(self, name: str) -> str:
        self._names[name] += 1
        return name if self._names[name] == 1 else f"{name}#{self._names[name]}"

    def _store(self, name: str, array: np.ndarray | None) -> None:
        if array is None:
            return
        self._sizes[name] = array.nbytes
        self.is_full |= self._kept is None and self._written + array.nbytes > self._room
        if not self.is_full and (self._kept is None or name in self._kept):
            self._write(name, array)

    def _write(self, name: str, array: np.ndarray) -> None:
        self.recording.stored[name] = _Stored(self._written, array.dtype, array.shape)
        try:
            self._written += self._file.write(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
            self._written += self._file.write(bytes(-self._written % _ALIGNMENT))
            self._file.flush()
        except OSError as error:
            raise GraphkitError(f"the module's values cannot be written to the temporary folder: {error}") from error


def enclosing(*calls: tuple[Place, ...]) -> tuple[Place, ...]:
    """The first one's calls, as far as all are in the same modules."""
    levels = takewhile(lambda level: len({place.module for place in level}) == 1, zip(*calls, strict=False))
    return tuple(level[0] for level in levels) or calls[0][:1]


def _discard(file: Any, path: str) -> None:
    with suppress(OSError):
        file.close()
    with suppress(OSError):
        os.unlink(path)
