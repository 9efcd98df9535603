"""A document for the worker process, which reads the weights from the files that they already lie in."""

import io
import pickle
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from graphkit.errors import WeightsError
from graphkit.formats.stores import SourceFile
from graphkit.ir import Attribute, Document, Function, Graph, Node, ValueInfo, Wiring
from graphkit.ir.collector import collector_paused

# Their last field but for a node's uid is the message that they were read from, which repeats all that they hold.
_FIELDS = {
    kind: [name for name in kind.__dataclass_fields__ if name not in ("proto", "uid")]
    for kind in (Attribute, Document, Function, Graph, Node, ValueInfo)
}


@dataclass(frozen=True, slots=True)
class SharedDocument:
    data: bytes

    @collector_paused()
    def wiring(self) -> Wiring:
        """In the worker. Its `nodes()` and `values()` are in the same order as the caller's, so rows name them."""
        return Wiring(pickle.loads(self.data))


class _Pickler(pickle.Pickler):
    def __init__(self, stream: io.BytesIO) -> None:
        super().__init__(stream, pickle.HIGHEST_PROTOCOL)
        self.files: list[SourceFile] = []

    def reducer_override(self, item: Any) -> Any:
        if fields := _FIELDS.get(type(item)):
            return type(item), tuple([getattr(item, name) for name in fields])
        if isinstance(item, SourceFile) and item.is_at(item.path) and not item.problem():
            self.files.append(item)
            return SourceFile, (item.path,)
        return NotImplemented


@contextmanager
def shared(document: Document) -> Iterator[SharedDocument]:
    """Nothing is written. Raises WeightsError at the end if a file changed while the worker was reading it."""
    pickler = _Pickler(stream := io.BytesIO())
    pickler.dump(document)
    yield SharedDocument(stream.getvalue())
    for file in pickler.files:
        if file.problem() or not file.is_at(file.path):
            raise WeightsError(f"{file.path.name} changed while the model ran")
