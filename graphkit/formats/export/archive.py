"""A `.pt2` archive: its programs' JSON, and the raw weights that lie beside it since PyTorch 2.9."""

import math
import re
import zipfile
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from graphkit.errors import LimitError, LoadError
from graphkit.formats.export import serialized
from graphkit.formats.export.program import Program
from graphkit.formats.export.remarks import choose_program
from graphkit.formats.export.serialized import entry
from graphkit.formats.export.weights import with_weights, without_weights
from graphkit.formats.export.zipped import SIGNATURE, Member, first_name, list_members, parse_json
from graphkit.formats.format import Binary
from graphkit.formats.stores import Source
from graphkit.ir import Tensor, dtypes
from graphkit.limits import MAX_ARCHIVE_GROWTH, MAX_FILL_BYTES

_OLD_PROGRAM = "serialized_exported_program.json"  # Until PyTorch 2.7.
_LANDMARKS = ("archive_format", _OLD_PROGRAM)
_FIRST_MEMBER = re.compile(
    rb"data/(?:weights/(?:weight_\d|\w+_weights_config)|aotinductor/)|/models/model\.json|serialized_exported_program"
)
_COMPILED = "data/aotinductor/"
_STRIDED = 7
_PICKLED = "are pickled, which graphkit never opens (torch.export.load does, and gk.load takes its result)"
_EMPTY = "have no numbers in the archive, as after an export with fake or meta tensors"
_FOREIGN = "are sparse, or of a type that ONNX lacks"


@dataclass(frozen=True, slots=True)
class _View:
    """One tensor of a storage that others may share. `start` and `strides` count elements."""

    member: Member
    dtype: str
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    start: int
    is_big_endian: bool

    @property
    def width(self) -> int:
        return dtypes.bits(self.dtype) // 8

    @property
    def size(self) -> int:
        return math.prod(self.shape) * self.width

    @property
    def span(self) -> int:
        """The bytes from its first element to its last."""
        steps = sum((size - 1) * stride for size, stride in zip(self.shape, self.strides, strict=True))
        return (steps + 1) * self.width

    @property
    def unpacked_size(self) -> int:
        """The bytes that reading it makes: a compressed storage is unpacked for each of its tensors."""
        return max(self.size, self.member.size * self.member.is_deflated)

    def problem(self) -> str | None:
        if self.size and (end := self.start * self.width + self.span) > self.member.size:
            return f"it needs {end:,} bytes of {self.member.name!r}, which holds {self.member.size:,}"
        return self.member.source.problem()

    def read(self) -> bytes:
        if not self.size:
            return b""
        data = self.member.read(self.start * self.width, self.span)
        strides = [stride * self.width * (size > 1) for size, stride in zip(self.shape, self.strides, strict=True)]
        elements: np.ndarray = np.ndarray(self.shape, f"V{self.width}", data, strides=strides)
        data = data if elements.flags.c_contiguous else elements.tobytes()
        if self.is_big_endian:
            return np.frombuffer(data, f"u{self.width // (1 + ('complex' in self.dtype))}").byteswap().tobytes()
        return data


def read_archive(binary: Binary, graph: int) -> Program | None:
    """None for other bytes, other zip files among them."""
    if not binary.head.startswith(SIGNATURE):
        return None
    entries = list_members(binary.source) or {}
    if roots := [name[: name.rfind("/") + 1] for name in entries if name.rpartition("/")[2] in _LANDMARKS]:
        root = min(roots, key=len)
        inside = {name.removeprefix(root): info for name, info in entries.items() if name.startswith(root)}
        return _Archive(binary.source, inside).program(graph)
    if any(_COMPILED in name for name in entries):
        raise _without_program(entries)
    # A list that was found may be that of a pickle inside, which is a zip file too.
    if _FIRST_MEMBER.search(first_name(binary.head)):
        raise LoadError("this torch.export archive is truncated or damaged: its list of members is not whole")
    return None


def read_extracted(text: str, graph: int) -> Program:
    """The JSON of a program, taken out of its archive."""
    choose_program("text", graph, 1)
    program = serialized.read_program(parse_json(text, "the text"))
    return without_weights(program, "lie beside this file in its archive")


def _without_program(entries: dict[str, zipfile.ZipInfo]) -> LoadError:
    if any(_COMPILED in name for name in entries):
        cause = "an AOTInductor package, which holds compiled code but no graph"
        return LoadError(f"this is {cause}; save the ExportedProgram itself with torch.export.save")
    return LoadError("this torch.export archive holds no program: there is no models/*.json in it")


class _Archive:
    def __init__(self, source: Source, entries: dict[str, zipfile.ZipInfo]) -> None:
        self._source, self._entries = source, entries

    def _member(self, name: str) -> Member:
        if name not in self._entries:
            raise LoadError(f"the archive is incomplete: it has no {name!r}")
        return Member.of(self._source, self._entries[name])

    def program(self, graph: int) -> Program:
        paths = {found[1]: name for name in self._entries if (found := re.fullmatch(r"models/([^/]+)\.json", name))}
        paths = paths or ({"model": _OLD_PROGRAM} if _OLD_PROGRAM in self._entries else {})
        if not paths:
            raise _without_program(self._entries)
        names = sorted(paths, key=lambda name: name != "model")  # The one that torch.export.load gives comes first.
        remarks = choose_program("archive", graph, len(names), names)
        program = serialized.read_program(self._member(paths[names[graph]]).json())
        return self._with_weights(replace(program, remarks=(*remarks, *program.remarks)), names[graph])

    def _with_weights(self, program: Program, model: str) -> Program:
        payloads: dict[str, tuple[str, Any]] = {}
        for kind in ("weights", "constants"):
            config = f"data/{kind}/{model}_{kind}_config.json"
            # Before PyTorch 2.9 there is one pickle in its place.
            if not self._entries.keys() & {f"data/{kind}/{model}.pt", _OLD_PROGRAM}:
                listed = entry(self._member(config).json(), "config", dict)
                payloads |= {target: (f"data/{kind}/", payload) for target, payload in listed.items()}
        is_big_endian = "byteorder" in self._entries and self._byte_order() == b"big"
        views = {
            name: self._view(is_big_endian, *payloads[role.target]) if role.target in payloads else _PICKLED
            for name, role in program.input_roles.items()
            if role.is_weight
        }
        stored = {name: view for name, view in views.items() if isinstance(view, _View)}
        self._check_growth(sum(view.unpacked_size for view in set(stored.values()) if not view.problem()))
        weights = {name: Tensor(name, view.dtype, view.shape, store=view) for name, view in stored.items()}
        return with_weights(program, weights, {name: why for name, why in views.items() if isinstance(why, str)})

    def _byte_order(self) -> bytes:
        member = self._member("byteorder")
        return member.read(0, min(member.size, len("little")))

    def _check_growth(self, size: int) -> None:
        if size > (limit := MAX_FILL_BYTES + MAX_ARCHIVE_GROWTH * self._source.size):
            raise LimitError(f"the archive's weights unpack to {size:,} bytes, over the limit of {limit:,}")

    def _view(self, is_big_endian: bool, folder: str, payload: Any) -> _View | str:
        """Or why the numbers cannot be had."""
        if entry(payload, "use_pickle", bool):
            return _PICKLED
        meta = entry(payload, "tensor_meta", dict)
        stated = serialized.tensor_type_of("", meta).type
        if stated.dtype is None or stated.shape is None or entry(meta, "layout", int) != _STRIDED:
            return _FOREIGN
        member = self._member(folder + entry(payload, "path_name", str))
        places = map(serialized.size_of, (meta.get("storage_offset"), *entry(meta, "strides", list)))
        start, *strides = _counts(member, tuple(places), len(stated.shape) + 1)
        shape = _counts(member, stated.shape, len(stated.shape))
        view = _View(member, stated.dtype, shape, tuple(strides), start, is_big_endian)
        return _EMPTY if view.size and not member.size else view


def _counts(member: Member, stated: tuple[Any, ...], length: int) -> tuple[int, ...]:
    if len(stated) != length or not all(isinstance(count, int) and count >= 0 for count in stated):
        raise LoadError(f"the archive is damaged: the sizes or strides of {member.name!r} are not valid")
    return stated
