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

_SINCE = "since it was opened"


@dataclass(frozen=True, slots=True)
class Source:
    """`name` is the file as the code spells it. An upload's `path` is where the code will look for a copy."""

    name: str
    path: Path
    stamp: Stamp
    digest: str
    is_upload: bool = False

    @property
    def change(self) -> str:
        """What has become of the file, to end a sentence with; "" if it is as it was."""
        if (stamp := stamp_of(self.path)) == self.stamp:
            return ""
        if stamp is None:
            return "has been moved or deleted"
        if _digest_at(self.path, stamp) != self.digest:
            return (
                "beside the notebook is not the file that was uploaded" if self.is_upload else f"has changed {_SINCE}"
            )
        return f"may have changed {_SINCE}" if is_sampled(self.path) and not self.is_upload else ""

    def is_at(self, path: Path) -> bool:
        return os.path.realpath(path) == os.path.realpath(self.path)


@lru_cache(maxsize=64)
def _digest_at(path: Path, _stamp: Stamp) -> str | None:
    return digest_of(path)


def sources_of(source: Any, init_net: Any, document: Document, *, uploaded: bool = False) -> tuple[Source, ...]:
    """The model's file, its init net and its external data. The code names an upload without its folder."""
    main = path_of(source)
    named = {path: os.fsdecode(given) for given in (source, init_net) if (path := path_of(given)) and path.is_file()}
    outdated = set()
    if main is not None and main in named:
        stores = (tensor.store for tensor in document.tensors())
        for held in dict.fromkeys(store.source for store in stores if isinstance(store, Slice)):
            if isinstance(held, SourceFile) and held.path != main.absolute():
                named[held.path] = _beside(named[main], main, held.path)
                # A model may have been loaded long before it is inspected.
                outdated |= {held.path} if held.problem() or not held.is_at(held.path) else set()
    return tuple(_source(name, path, uploaded, path in outdated) for path, name in named.items())


def _source(name: str, path: Path, is_upload: bool, is_outdated: bool) -> Source:
    if is_upload:
        return Source(path.name, Path(path.name).absolute(), None, digest_of(path) or "", is_upload=True)
    if is_outdated:
        return Source(name, path.absolute(), (), "")
    return Source(name, path.absolute(), stamp_of(path), digest_of(path) or "")


def _beside(model_name: str, model: Path, data: Path) -> str:
    """From where the model is named, so that the code holds when both move."""
    folder = model.parent.resolve()
    return os.fspath(Path(model_name).parent / data.relative_to(folder) if data.is_relative_to(folder) else data)
