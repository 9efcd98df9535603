"""Finding nodes, values and scopes by name, module, class, operator, dtype, shape or source line, folded or not."""

import heapq
import re
from collections.abc import Iterator
from functools import cache
from operator import attrgetter
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from graphkit.draw.labels import operator_text, type_text
from graphkit.draw.outline import Outline
from graphkit.draw.text import clip
from graphkit.draw.units import Group, unit_id
from graphkit.infer.size_labels import with_labels
from graphkit.ir import Fact, Node, Value
from graphkit.ir.collector import collector_paused
from graphkit.ir.module_names import enclosing_paths, module_name, paths_named, scope_name, short_class
from graphkit.ir.origins import stack_of
from graphkit.ir.placement import module_classes, module_paths
from graphkit.ir.sources import whereabouts

_FIELDS = {"name": "name", "op": "op", "dtype": "dtype", "shape": "shape", "module": "module", "class": "classes"}
_NUMBERED = re.compile(r"(.*[a-z])[ ._]?(\d+)")
_SOURCE_LINE = re.compile(r"[^/\\]+\.py(:\d+)?")


class _Module(NamedTuple):
    """In lower case: its path, each spelling, its own class, and those of all that it lies in."""

    path: str = ""
    spellings: str = ""
    kind: str = ""
    classes: str = ""


class _Entry(NamedTuple):
    """The fields are in lower case, with a line for each alternative. `text` is what a plain word is sought in."""

    unit: Node | Value | Group
    name: str
    op: str
    dtype: str
    shape: str
    text: str
    path: str
    module: str
    kind: str
    classes: str


_indexes: WeakKeyDictionary[Outline, list[_Entry]] = WeakKeyDictionary()


def search(outline: Outline, query: str, limit: int = 50) -> dict[str, Any]:
    """Every word must match; a prefix such as `op:` or `class:` ties one to a field. Exact matches come first."""
    words = _words(query)
    if not words:
        return {"total": 0, "hits": []}
    if outline not in _indexes:
        _indexes[outline] = _index(outline)
    index = entries = _indexes[outline]
    for field, word in _with_numbers_joined(words, index):
        matching = {id(entry) for entry in _matching(index, field, word)}
        entries = [entry for entry in entries if id(entry) in matching]
    wanted = {word for _, word in words}
    last = "".join(re.findall(r"\w+", query.lower().rpartition(":")[2])[-1:])

    def rank(entry: _Entry) -> tuple[bool, ...]:
        is_the_module = entry.kind in wanted or f"/{entry.path}".endswith((f"/{last}", f".{last}"))
        is_named = all(word in entry.name or word in entry.module for word in wanted if word.isdecimal())
        return wanted.isdisjoint(entry.name.split("\n")), entry.op not in wanted, not is_named, not is_the_module

    best = heapq.nsmallest(limit, entries, key=rank)
    return {"total": len(entries), "hits": [_hit(outline, entry.unit) for entry in best]}


def _with_numbers_joined(words: list[tuple[str, str]], index: list[_Entry]) -> list[tuple[str, str]]:
    """Makes one word of "layer 3", if the model has such a module."""
    joined: list[tuple[str, str]] = []
    for field, word in words:
        if joined and word.isdecimal() and field == "text" and _modules_numbered(index, f"{joined[-1][1]} {word}"):
            joined[-1] = ("module", f"{joined[-1][1]} {word}")
        else:
            joined.append((field, word))
    return joined


def _modules_numbered(index: list[_Entry], word: str) -> set[str]:
    """For "layer 3" or "layer.3": the spellings of all that lies in layer.3, layers.3 or layer3."""
    if not (parts := _NUMBERED.fullmatch(word)):
        return set()
    pattern = re.compile(rf"{re.escape(parts[1])}s?[._/]?{parts[2]}(?!\d)")
    return set(filter(pattern.search, {entry.module for entry in index}))


def _matching(index: list[_Entry], field: str, word: str) -> Iterator[_Entry]:
    """The entries that hold the word; failing those, the ones in a module that it names in another spelling."""
    found = _holding(index, field, word)
    yield from found
    if field == "text":
        yield from (entry for entry in index if entry.classes and f"\n{word}\n" in entry.classes)
    if field == "text" and _SOURCE_LINE.fullmatch(word):
        yield from (entry for entry in index if isinstance(entry.unit, Node) and _is_from(entry.unit, word))
    if field in ("text", "module") and not found:
        numbered = _modules_numbered(index, word)
        named = tuple(f"{path}/" for path in paths_named(word, (entry.path for entry in index)))
        yield from (entry for entry in index if entry.module in numbered or f"{entry.path}/".startswith(named))


def _holding(index: list[_Entry], field: str, word: str) -> list[_Entry]:
    """A number counts only as a whole: layer.1 is not layer.10, and 3 is not in 384. Nor is 32 in float32."""
    text_of = attrgetter(field)
    found = [entry for entry in index if word in text_of(entry)]
    if not word[-1].isdecimal():
        return found
    is_whole = re.compile(rf"{'(?<![0-9])' * word[0].isdecimal()}{re.escape(word)}(?![0-9])").search
    if word.isdecimal() and field == "text":
        return [entry for entry in found if any(map(is_whole, (entry.name, entry.module, entry.shape)))]
    whole = [entry for entry in found if is_whole(text_of(entry))]
    return whole if whole or word.isdecimal() else found  # float3 is on its way to float32.


def _is_from(node: Node, place: str) -> bool:
    """Whether any frame of the node's stack is in "model.py", or at "model.py:88"."""
    return any(place in (frame.file_name.lower(), frame.place.lower()) for frame in stack_of(node))


def _words(query: str) -> list[tuple[str, str]]:
    words = []
    for word in re.sub(r",\s+", ",", query.lower()).split():
        field, _, rest = word.partition(":")
        field, word = (_FIELDS[field], rest) if field in _FIELDS and rest[:1] not in ("", ":") else ("text", word)
        if re.fullmatch(r"\d+([x×]\d+)+", word) and field == "shape":
            word = re.sub("[x×]", ",", word)
        elif re.fullmatch(r"\([^()]*,[^()]*\)", word):
            word = f"[{word[1:-1].rstrip(',')}]"
        words.append((field, word))
    return words


@collector_paused()
def _index(outline: Outline) -> list[_Entry]:
    analysis = outline.analysis
    paths, classes = module_paths(analysis.wiring), module_classes(analysis.wiring)
    shapes: dict[object, str] = {None: ""}

    def shape_text(fact: Fact) -> str:
        if fact.shape not in shapes:
            shapes[fact.shape] = with_labels(analysis, Fact(None, fact.shape))[1:].replace(" ", "").lower()
        return shapes[fact.shape]

    @cache
    def module(path: str | None) -> _Module:
        if not path:
            return _Module()
        spellings = "\n".join(dict.fromkeys((path, scope_name(path), module_name(path))))
        kinds = [short_class(classes.get(outer, "")) for outer in enclosing_paths(path)]
        around = "\n".join(["", *kinds, ""]) if classes else ""
        return _Module(*map(str.lower, (path, spellings, kinds[-1], around)))

    def entry(unit: Node | Value | Group, name: str, op: str, values: list[Value], path: str | None) -> _Entry:
        facts, place = [analysis.fact(value) for value in values], module(path)
        names = "\n".join([name, *(value.name for value in values)]).lower()
        dtypes, sizes = [fact.dtype or "" for fact in facts], [shape_text(fact) for fact in facts]
        text = "\n".join([names, op, place.spellings, place.kind, *map(str.__add__, dtypes, sizes)])
        return _Entry(unit, names, op, "\n".join(dtypes), "\n".join(sizes), text, *place)

    entries = [
        entry(group, f"{group.path}\n{group.title}", "", [], group.path if group.kind == "scope" else None)
        for group in outline.groups.values()
        if group.path and group.kind != "control"
    ]
    entries += [entry(value, "", "", [value], None) for value in analysis.wiring.values() if value.producer is None]
    for node, written in analysis.wiring.writes.items():
        entries.append(entry(node, node.name, operator_text(node).lower(), list(filter(None, written)), paths[node]))
    return entries


def _hit(outline: Outline, unit: Node | Value | Group) -> dict[str, str]:
    analysis = outline.analysis
    if isinstance(unit, Group):
        kind, title, detail = "group", unit.path, "graph"
        if unit.kind == "scope":
            title, detail = scope_name(unit.path), short_class(module_classes(analysis.wiring).get(unit.path, "scope"))
    elif isinstance(unit, Value):
        kind, title, detail = "value", unit.name, f"{unit.origin} {type_text(analysis, unit)}"
    else:
        where = whereabouts(analysis.wiring, unit)
        types = [type_text(analysis, value) for value in analysis.wiring.writes[unit][:1] if value]
        kind, title, detail = "node", unit.handle, " ".join([operator_text(unit), *types, where])
    return {"id": unit_id(unit), "kind": kind, "title": clip(title, 120), "detail": clip(detail.strip(), 200)}
