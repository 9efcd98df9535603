"""Fields that Caffe2's schema lacks, as forks of it wrote. The net opens without them, and a warning names each."""

import re
from collections import Counter
from collections.abc import Iterable
from difflib import get_close_matches
from functools import lru_cache
from typing import Any

from google.protobuf.unknown_fields import UnknownFieldSet

from graphkit.formats.netdef.fields import top_field
from graphkit.formats.pasted import STRING
from graphkit.ir import Remark
from graphkit.messages import counted, listed

_STEP = re.compile(rf"{STRING}|#.*+|(?<![\w.])([A-Za-z_]\w*+)\s*+(?=[:{{<])|([{{<])|([}}>])")
_SHOWN = 60
# The fields that hold messages.
_INNER = {"NetDef": ("op", "arg"), "OperatorDef": ("arg",), "Argument": ("nets", "tensors", "qtensors")}
_SINGLE = {"NetDef": ("device_option",), "OperatorDef": ("device_option",), "Argument": ("n", "t")}


def blank_unknown_fields(text: str, descriptor: Any) -> tuple[str, list[Remark]]:
    """A name that is nearly one of the schema's stays, for the parser to refuse as a typing error."""
    kinds, inner, position, copied = [descriptor], None, 0, 0
    pieces: list[str] = []
    first: dict[tuple[str, str], str] = {}
    counts: Counter[tuple[str, str]] = Counter()
    while kinds and kinds[-1] and (step := _STEP.search(text, position)):
        position, name = step.end(), step[1]
        if step[2]:
            kinds.append(inner)
        elif step[3]:
            inner = kinds.pop()  # A list may go on with another.
        elif name in kinds[-1].fields_by_name:
            inner = kinds[-1].fields_by_name[name].message_type
        elif name:
            field = None if _is_mistyped(name, kinds[-1]) else top_field(text, step.start())
            if field is None or not field.is_whole:
                break
            spelled = text[step.start() : field.end]
            pieces += text[copied : step.start()], re.sub(".", " ", spelled)
            position = copied = field.end
            first.setdefault((kinds[-1].name, name), " ".join(spelled[: 9 * _SHOWN].split()))
            counts[kinds[-1].name, name] += 1
    shown = {key: f"`{spelled[:_SHOWN]}{'…' * (len(spelled) > _SHOWN)}`" for key, spelled in first.items()}
    return "".join([*pieces, text[copied:]]), _remarks((shown[key], key[0], count) for key, count in counts.items())


@lru_cache(maxsize=256)
def _is_mistyped(name: str, descriptor: Any) -> bool:
    known, name = list(descriptor.fields_by_name), name[:100].lower()
    return sorted(name) in map(sorted, known) or bool(get_close_matches(name, known, cutoff=0.8))


def unknown_numbers(net: Any) -> list[Remark]:
    """Of a binary net, which gives no names."""
    counts: Counter[tuple[str, int]] = Counter()
    pending = [net]
    while pending:
        message = pending.pop()
        kind = message.DESCRIPTOR.name
        if unknown := UnknownFieldSet(message):
            counts.update((kind, unknown[at].field_number) for at in range(len(unknown)))
        for name in _INNER.get(kind, ()):
            pending += getattr(message, name)
        pending += [getattr(message, name) for name in _SINGLE.get(kind, ()) if message.HasField(name)]
    return _remarks((f"number {number}", kind, count) for (kind, number), count in sorted(counts.items()))


def _remarks(fields: Iterable[tuple[str, str, int]]) -> list[Remark]:
    named = [f"{field} in {kind} ({counted(count, 'time')})" for field, kind, count in fields]
    if not named:
        return []
    message = (
        f"Caffe2's schema has no field {listed(named, 'or', limit=12)}. The net is read without, "
        "so it may compute something else than in the program that wrote it."
    )
    return [Remark("unknown-field", message, "warning")]
