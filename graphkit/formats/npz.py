"""Arrays to an .npz file that NumPy reads back without pickles."""

import zipfile
from collections.abc import Iterator, Mapping
from itertools import chain, starmap
from pathlib import Path
from typing import IO, Any

import numpy as np


def write_arrays(file: IO[bytes], items: Mapping[str, Any], comment: bytes = b"") -> None:
    """Not by `np.savez`, which takes an array named "file" for its own argument."""
    with zipfile.ZipFile(file, "w") as archive:
        archive.comment = comment
        for name, array in chain.from_iterable(starmap(_arrays, items.items())):
            with archive.open(f"{_storable(name)}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)


def _storable(name: str) -> str:
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in name)


def _arrays(name: str, item: Any) -> Iterator[tuple[str, np.ndarray]]:
    """A sequence's or a map's members are "name.0" and so on. Types that NumPy lacks go as float32."""
    if isinstance(item, list | dict) and item:
        for key, member in item.items() if isinstance(item, dict) else enumerate(item):
            yield from _arrays(f"{name}.{key}", member)
    elif item is not None and not isinstance(item, dict):
        array = np.asarray(item)
        # Not the array's own dtype: one that came from the worker is a copy, and no copy counts as built in.
        is_foreign = np.dtype(array.dtype.type).isbuiltin != 1 and array.dtype.kind not in "US"
        yield name, array.astype(str) if array.dtype == object else array.astype(np.float32) if is_foreign else array


def with_sequences(arrays: Mapping[str, Any], sequences: list[str]) -> dict[str, Any]:
    """The members of each of these sequences in a list again. An empty one was written as an empty array."""
    found = dict(arrays)
    for name in sequences:
        members: list[Any] = []
        while name not in arrays and (key := f"{name}.{len(members)}") in found:
            members.append(found.pop(key))
        if members or getattr(found.get(name), "shape", None) == (0,):
            found[name] = members
    return found


def comment_of(path: Path) -> bytes | None:
    try:
        with zipfile.ZipFile(path) as archive:
            return archive.comment
    except (OSError, zipfile.BadZipFile):
        return None
