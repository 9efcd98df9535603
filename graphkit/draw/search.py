"""Finding nodes, values and scopes by name, operator, dtype or shape, folded or not."""

import heapq
import re
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from graphkit.draw.labels import operator_text, type_text
from graphkit.draw.outline import Outline
from graphkit.draw.text import clip
from graphkit.draw.units import Group, unit_id
from graphkit.infer.size_labels import with_labels
from graphkit.ir import Fact, Node, Value
from graphkit.ir.collector import collector_paused

_FIELDS = ("name", "op", "dtype", "shape")


class _Entry(NamedTuple):
    """The fields are in lower case, with a line for each alternative; `text` is all of them."""

    unit: Node | Value | Group
    name: str
    op: str
    dtype: str
    shape: str
    text: str


_indexes: WeakKeyDictionary[Outline, list[_Entry]] = WeakKeyDictionary()


def search(outline: Outline, query: str, limit: int = 50) -> dict[str, Any]:
    """Every word must match; `op:`, `name:`, `dtype:` or `shape:` ties one to a field. Exact matches come first."""
    words = _words(query)
    if not words:
        return {"total": 0, "hits": []}
    if outline not in _indexes:
        _indexes[outline] = _index(outline)
    entries = _indexes[outline]
    for field, word in words:
        column = _Entry._fields.index(field)
        entries = [entry for entry in entries if word in entry[column]]  # type: ignore[operator]
    wanted = {word for _, word in words}
    best = heapq.nsmallest(
        limit, entries, key=lambda entry: (wanted.isdisjoint(entry.name.split("\n")), entry.op not in wanted)
    )
    return {"total": len(entries), "hits": [_hit(outline, entry.unit) for entry in best]}


def _words(query: str) -> list[tuple[str, str]]:
    words = []
    for word in re.sub(r",\s+", ",", query.lower()).split():
        field, _, rest = word.partition(":")
        field, word = (field, rest) if field in _FIELDS and rest[:1] not in ("", ":") else ("text", word)
        if re.fullmatch(r"\d+([x×]\d+)+", word) and field == "shape":
            word = re.sub("[x×]", ",", word)
        elif re.fullmatch(r"\([^()]*,[^()]*\)", word):
            word = f"[{word[1:-1].rstrip(',')}]"
        words.append((field, word))
    return words


@collector_paused()
def _index(outline: Outline) -> list[_Entry]:
    analysis = outline.analysis
    shapes: dict[object, str] = {None: ""}

    def shape_text(fact: Fact) -> str:
        if fact.shape not in shapes:
            shapes[fact.shape] = with_labels(analysis, Fact(None, fact.shape))[1:].replace(" ", "").lower()
        return shapes[fact.shape]

    def entry(unit: Node | Value | Group, name: str, op: str, values: list[Value]) -> _Entry:
        facts = [analysis.fact(value) for value in values]
        names = "\n".join([name, *(value.name for value in values)]).lower()
        dtypes, sizes = [fact.dtype or "" for fact in facts], [shape_text(fact) for fact in facts]
        text = "\n".join([names, op, *map(str.__add__, dtypes, sizes)])
        return _Entry(unit, names, op, "\n".join(dtypes), "\n".join(sizes), text)

    entries = [
        entry(group, f"{group.path}\n{group.title}", "", [])
        for group in outline.groups.values()
        if group.path and group.kind != "control"
    ]
    entries += [entry(value, "", "", [value]) for value in analysis.wiring.values() if value.producer is None]
    for node, written in analysis.wiring.writes.items():
        entries.append(entry(node, node.name, operator_text(node).lower(), [value for value in written if value]))
    return entries


def _hit(outline: Outline, unit: Node | Value | Group) -> dict[str, str]:
    analysis = outline.analysis
    if isinstance(unit, Group):
        kind, title, detail = "group", unit.path, "scope" if unit.kind == "scope" else "graph"
    elif isinstance(unit, Value):
        kind, title, detail = "value", unit.name, f"{unit.origin} {type_text(analysis, unit)}"
    else:
        types = [type_text(analysis, value) for value in analysis.wiring.writes[unit][:1] if value]
        kind, title, detail = "node", unit.handle, " ".join([operator_text(unit), *types])
    return {"id": unit_id(unit), "kind": kind, "title": clip(title, 120), "detail": clip(detail.strip(), 120)}
