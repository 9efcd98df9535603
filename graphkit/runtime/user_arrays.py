"""The arrays that a user gives as inputs and as expected outputs."""

import os
import zipfile
import zlib
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.lib.npyio import NpzFile

from graphkit.errors import GraphkitError
from graphkit.formats.npz import with_sequences
from graphkit.infer.analysis import Analysis
from graphkit.ir import Fact, Value, dtypes
from graphkit.ir.binding import as_array
from graphkit.messages import did_you_mean


def opened(items: Any) -> Any:
    """With each path to an .npz or an .npy file, and each open .npz file, replaced by what it holds."""
    if isinstance(items, str | os.PathLike | NpzFile):
        return _read_file(items)
    if isinstance(items, list | tuple):
        return [_read_file(item) if _is_file(item) else item for item in items]
    if isinstance(items, Mapping):
        return {name: _read_file(item) if _is_file(item) else item for name, item in items.items()}
    return items


def _is_file(item: Any) -> bool:
    """Among other items, a text may be a string input's."""
    return isinstance(item, os.PathLike | NpzFile) or (isinstance(item, str) and item.endswith((".npz", ".npy")))


def _read_file(source: "str | os.PathLike[str] | NpzFile") -> Any:
    label = "the .npz file" if isinstance(source, NpzFile) else repr(os.fspath(source))
    try:
        if isinstance(source, NpzFile):
            return _unpacked(source)
        with open(os.path.expanduser(source), "rb") as file:
            if not file.read(6).startswith((b"PK", np.lib.format.MAGIC_PREFIX)):
                raise ValueError("it is not an .npz or an .npy file")
            file.seek(0)
            found = np.load(file, allow_pickle=False)
            return _unpacked(found) if isinstance(found, NpzFile) else found
    except (OSError, ValueError, EOFError, MemoryError, RuntimeError, zipfile.BadZipFile, zlib.error) as error:
        cause = "it holds pickled objects, which can run code" if "allow_pickle" in str(error) else error
        raise GraphkitError(f"cannot read arrays from {label}: {getattr(error, 'strerror', None) or cause}") from error


def _unpacked(file: NpzFile) -> dict[str, np.ndarray] | list[np.ndarray]:
    """Arrays that were saved without names are in order. Nothing is unpickled, however the file was opened."""
    if file.zip is None:
        raise ValueError("it has been closed")
    arrays = {}
    for member in file.zip.namelist():
        with file.zip.open(member) as stream:
            arrays[member.removesuffix(".npy")] = np.lib.format.read_array(stream, allow_pickle=False)
    is_unnamed = arrays and list(arrays) == [f"arr_{place}" for place in range(len(arrays))]
    return list(arrays.values()) if is_unnamed else arrays


def read_sets(inputs: Any, analysis: Analysis, read: Callable[[Any], dict[str, Any]]) -> list[dict[str, Any]]:
    """One set of the user's inputs, or a list of sets, each through `read`. A list that can be one set is that."""
    inputs, ports = opened(inputs), {value.name: value for value in analysis.wiring.main.inputs}
    if sequences := [name for name, value in ports.items() if "sequence" in analysis.fact(value).container]:
        inputs = _joined(inputs, [name for name in sequences if f"{name}.0" not in ports])
    count = sum(value.tensor is None for value in ports.values())
    if count == 1 and is_literal(inputs):
        with suppress(GraphkitError):
            return [read(inputs)]
        return [read([inputs])]
    if not _looks_like_sets(inputs, count):
        return [read(inputs)]
    takes_maps = any("map" in str(analysis.fact(value).container) for value in ports.values())
    if not any(isinstance(item, Mapping) and (not takes_maps or item.keys() <= ports.keys()) for item in inputs):
        with suppress(GraphkitError):
            return [read(inputs)]
    return [read(item) for item in inputs]


def _joined(items: Any, sequences: list[str]) -> Any:
    """An .npz file holds a sequence member by member."""
    if isinstance(items, list):
        return [_joined(item, sequences) if isinstance(item, Mapping) else item for item in items]
    return with_sequences(items, sequences) if isinstance(items, Mapping) else items


def is_literal(items: Any) -> bool:
    """Whether it is an array written as nested lists."""
    if not (isinstance(items, list | tuple) and items):
        return False
    return isinstance(items[0], int | float | str) or is_literal(items[0])


def _looks_like_sets(items: Any, count: int) -> bool:
    """Whether each item could be all the inputs of a model that takes `count`."""

    def is_set(item: Any) -> bool:
        if isinstance(item, list | tuple):
            return len(item) == count and all(hasattr(member, "shape") for member in item)
        return isinstance(item, Mapping) or (count == 1 and hasattr(item, "shape"))

    return isinstance(items, list | tuple) and bool(items) and all(map(is_set, items))


def by_name(items: Any, names: Sequence[str], role: str) -> dict[Any, Any]:
    if (items := opened(items)) is None:
        return {}
    if isinstance(items, Mapping):
        return dict(items)
    listed = items if isinstance(items, list | tuple) else [items]
    if len(listed) != len(names):
        raise GraphkitError(f"{role}= takes a dict of arrays, or a list with one for each of: {', '.join(names)}")
    return dict(zip(names, listed, strict=True))


def read_expected(expected: Any, analysis: Analysis, aliases: Mapping[str, Value]) -> dict[Value, Any]:
    """A key is an output's position, as a number or as text, or the name of any value of the main graph."""
    main = analysis.wiring.main
    names = [value.name for value in main.results]
    given = by_name(expected, names, "expected")
    positions = {str(place): value for place, value in enumerate(main.results)}
    known = {**aliases, **dict(zip(names, main.results, strict=True))}
    # Old exporters' outputs have numbers for names, so "0", "1", ... are positions unless all are names.
    if not all(key in known for key in given):
        known |= positions if all(str(key) in positions for key in given) else {**positions, **known}
    known = {value.name: value for value in main.values if value.producer} | known
    found = {}
    for key, item in given.items():
        if str(key) not in known:
            raise GraphkitError(f"there is no output {key!r}{did_you_mean(str(key), names)}")
        value = known[str(key)]
        found[value] = _as_result(item, analysis.fact(value).container, f"the expected {value.name!r}")
    if not found:
        raise GraphkitError("expected= holds no output")
    return found


def _as_result(item: Any, container: tuple[str, ...], role: str) -> Any:
    if isinstance(item, dict) or (item is None and "optional" in container):
        return item
    if "sequence" in container and isinstance(item, list | tuple):
        return [_as_result(member, (), role) for member in item]
    try:
        array = as_array(item)
    except (TypeError, ValueError, RuntimeError) as error:
        raise GraphkitError(f"{role} is not an array: {error}") from error
    if array.dtype == object and not all(isinstance(element, str | bytes) for element in array.flat):
        raise GraphkitError(f"{role} is not an array of numbers or of texts")
    return array.astype(str).astype(object) if array.dtype.kind in "OUST" else array


def as_input(item: Any, fact: Fact, name: str) -> Any:
    array = _as_result(item, fact.container, f"input {name!r}")
    if isinstance(array, list):
        return [as_input(member, Fact(fact.dtype), name) for member in array]
    if not isinstance(array, np.ndarray):
        return array
    if array.dtype.kind == "V" and array.dtype.name not in dtypes.ALL:
        array = _retyped_bytes(array, fact, name)
    array = array.astype(array.dtype.newbyteorder("="), copy=False) if not array.dtype.isnative else array
    found = Fact(array.dtype.name, array.shape)
    if fact.shape is not None and (
        len(fact.shape) != array.ndim
        or any(isinstance(size, int) and 0 <= size != n for size, n in zip(fact.shape, array.shape, strict=True))
    ):
        raise GraphkitError(f"input {name!r} is {fact}, but the array given is {found}")
    if fact.dtype in (None, found.dtype):
        return array
    if "object" not in (fact.dtype, found.dtype) and array.dtype.kind != "c":
        with np.errstate(all="ignore"):
            converted = array.astype(dtypes.to_numpy(fact.dtype or ""))
        if dtypes.is_float(fact.dtype) or np.array_equal(converted, array):
            return converted
    raise GraphkitError(f"input {name!r} is {fact}, which cannot hold the {found} given")


def _retyped_bytes(array: np.ndarray, fact: Fact, name: str) -> np.ndarray:
    """NumPy saves bfloat16, float8 and the like as bare bytes."""
    dtype = dtypes.to_numpy(fact.dtype or "object")
    if dtype.isbuiltin == 1 or dtype.itemsize != array.itemsize or array.dtype.names:
        raise GraphkitError(f"input {name!r} is {fact}, but the array given holds bytes of no known type")
    return array.view(dtype)
