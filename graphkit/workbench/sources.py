"""The files that a model came from, as they were then."""

import os
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

from graphkit.formats.fingerprints import Stamp, digest_of, is_sampled, stamp_of
from graphkit.formats.loading import path_of
from graphkit.formats.stores import Slice, SourceFile
from graphkit.ir import Document


@dataclass(frozen=True, slots=True)
class Source:
    """`name` is the file as the code spells it."""

    name: str
    path: Path
    stamp: Stamp
    digest: str

    @classmethod
    def at(cls, name: str, path: Path) -> "Source":
        return cls(name, path.absolute(), stamp_of(path), digest_of(path) or "")

    @property
    def change(self) -> str:
        """What has become of the file, to end a sentence with; "" if it is as it was."""
        if (stamp := stamp_of(self.path)) == self.stamp:
            return ""
        if stamp is None:
            return "is gone"
        if _digest_at(self.path, stamp) != self.digest:
            return "has changed"
        return "may have changed" if is_sampled(self.path) else ""

    def is_at(self, path: Path) -> bool:
        return os.path.realpath(path) == os.path.realpath(self.path)


@lru_cache(maxsize=64)
def _digest_at(path: Path, _stamp: Stamp) -> str | None:
    return digest_of(path)


def sources_of(source: Any, init_net: Any, document: Document, *, uploaded: bool = False) -> tuple[Source, ...]:
    """The model's file, its init net and its external data. The code names an upload without its folder."""
    main = path_of(source)
    named = {path: os.fsdecode(given) for given in (source, init_net) if (path := path_of(given)) and path.is_file()}
    if main in named:
        stores = (tensor.store for tensor in document.tensors())
        held = {store.source: None for store in stores if isinstance(store, Slice)}
        for path in (one.path for one in held if isinstance(one, SourceFile) and one.path != main.absolute()):
            named[path] = _beside(named[main], main, path)
    return tuple(Source.at(path.name if uploaded else name, path) for path, name in named.items())


def _beside(model_name: str, model: Path, data: Path) -> str:
    """From where the model is named, so that the code holds when both move."""
    folder = model.parent.resolve()
    return os.fspath(Path(model_name).parent / data.relative_to(folder) if data.is_relative_to(folder) else data)
